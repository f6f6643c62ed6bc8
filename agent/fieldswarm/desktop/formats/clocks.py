"""The times of a table's rows."""

import re
import warnings
from contextlib import suppress

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.desktop.formats.cells import Cells, numbers
from fieldswarm.desktop.formats.tables import SECONDS_PER, InputTable, with_role
from fieldswarm.errors import InputError

DAY_S = 86_400
DATED_S = 5e8  # a later time is counted from 1970
_SPREADSHEET_EPOCH_DAYS = 25_569  # a spreadsheet counts days, and this is its 1 January 1970
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?([.,:]\d+)?\s*([AP]M)?(?:\s*(?:UTC|GMT)?([-+])(\d\d):?(\d\d))?", re.I)
_EITHER_ORDER = re.compile(r"\b(\d\d?)[-/](\d\d?)[-/]\d+")


def times_s(
    table: InputTable, name: str | None, taken: list[int], unit: str | None, order: str | None, is_gauge: bool = False
) -> Floats | None:
    """Seconds since 1970 from any column that has dates, or else the first clock's own. Gaps are interpolated."""
    headings = table.headings
    dates = with_role(headings, "date")
    candidates = [*with_role(headings, "time"), *dates] if table.has_header else range(len(headings))
    undated = doubt = None
    for column in [table.named(name)] if name else [at for at in candidates if at not in taken]:
        cells = table.columns[column]
        days = next((table.columns[at] for at in dates if at != column), None)
        by_clock = any(":" in cell for cell in table.sample(column))
        is_sure = by_clock or bool(name) or headings[column].names("time")
        try:
            if by_clock:
                if days is not None and max(map(len, table.sample(column))) < len("2025-06-03 13:59"):
                    cells = np.array([str(day).removesuffix(".0") + " " for day in days], object) + cells
                times = _clock_s(cells, order)
            else:
                times = _count_s(table, column, days, unit, is_gauge, is_sure)
            if is_gauge and np.isnan(times).all():  # it may be read once a day
                times = _clock_s(np.array([f"{cell} 00:00" for cell in cells]), order)
        except ValueError as question:  # a later column may settle it
            doubt = doubt or InputError(f"{table.path}: `{headings[column].text}`: {question}")
            continue
        dated = (times > DATED_S) & (times < 8 * DATED_S)
        if 2 * dated.sum() > np.isfinite(times).sum():
            return _filled(np.where(dated, times, np.nan))
        if undated is None and is_sure and np.isfinite(times).any():
            undated = _filled(times)
    if doubt:
        raise doubt
    return undated


def _filled(times: Floats) -> Floats:
    known = np.isfinite(times)
    return np.interp(np.arange(len(times)), np.flatnonzero(known), times[known])


def _count_s(
    table: InputTable, column: int, days: Cells | None, unit: str | None, is_gauge: bool, is_sure: bool
) -> Floats:
    heading = table.headings[column]
    scale = SECONDS_PER[unit] if unit else heading.scale(SECONDS_PER)
    times = numbers(table.columns[column], table.mark, heading.unit) * (scale or 1)
    known = times[np.isfinite(times)]
    if not len(known):
        return times
    if days is not None and not scale and 0 <= known.min() <= known.max() < 1:  # a spreadsheet's share of the day
        return _from_days_s(times + np.floor(numbers(days, table.mark)))
    usual = np.median(known)
    step = abs(np.median(np.diff(known))) if len(known) > 1 else 0
    counts_days = step < (1 if is_gauge else 1e-3) or heading.words & {"date", "datetime"}
    if 30_000 < usual < 60_000 and step and counts_days and not scale:
        return _from_days_s(times)
    # hhmmss, since no count of seconds would skip from 59 to 100 each time
    if usual < 240_000 and (known % 100 < 60).all() and len(set(known % 100)) > 10 and np.ptp(known) > 200:
        of_day_s = known // 10_000 * 3600 + known // 100 % 100 * 60 + known % 100
        times[np.isfinite(times)] = np.unwrap(of_day_s, period=DAY_S)
        return times
    per_s = next((per_s for per_s in (1e9, 1e6, 1e3) if usual > per_s * DATED_S), 1)  # since 1970, in a finer unit
    # A count since switch-on may be in milli- or microseconds, and would then last for months.
    too_slow = step / per_s > DAY_S if usual > DATED_S else step >= 10 and step * len(known) > DAY_S / 2
    if too_slow and is_sure and not (scale or is_gauge):
        raise ValueError(f"it rises by {step:g} a row; say in what unit, as in --time-unit ms, or name it `time_ms`")
    return times / per_s


def _from_days_s(days: Floats) -> Floats:
    return np.round((days - _SPREADSHEET_EPOCH_DAYS) * DAY_S, 3)


def _clock_s(cells: Cells, order: str | None) -> Floats:
    """Since 1970 where the cells have clear dates, and otherwise since the first midnight."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # that zones are converted
        return np.asarray((cells.astype("datetime64[ms]") - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    clocks = {row: match for row, cell in enumerate(cells) if (match := _CLOCK.search(cell))}
    # A spreadsheet shows a time with fractions of a second as mm:ss.s.
    hourless = not any(match[3] for match in clocks.values()) and any(
        match[4] or int(match[1]) > 24 for match in clocks.values()
    )
    of_day_s = np.array([_time_of_day_s(match, hourless) for match in clocks.values()])
    dates = [match.string.replace(match[0], "").strip(" TZ_,") for match in clocks.values()]
    times = np.full(len(cells), np.nan)
    if not hourless and (days_s := _days_s(set(dates), order)):
        times[list(clocks)] = of_day_s + [days_s.get(date, np.nan) for date in dates]
    else:
        times[list(clocks)] = np.unwrap(of_day_s, period=3600 if hourless else DAY_S)
    return times


def _time_of_day_s(clock: re.Match[str], hourless: bool) -> float:
    first, second, third, fraction, half, sign, zone_h, zone_min = clock.groups("0")
    hour = int(first) if half == "0" else int(first) % 12 + 12 * (half.upper() == "PM")
    whole_s = int(first) * 60 + int(second) if hourless else hour * 3600 + int(second) * 60 + int(third)
    return whole_s + float(f"0.{fraction[1:]}") - int(f"{sign}1") * (int(zone_h) * 3600 + int(zone_min) * 60)


def _days_s(dates: set[str], order: str | None) -> dict[str, float]:
    """The midnight of each readable date. A log of one unclear date does without it, as its times stay in order."""
    from dateutil.parser import parse

    pairs = {date: (int(match[1]), int(match[2])) for date in dates if (match := _EITHER_ORDER.search(date))}
    unclear = [date for date, pair in pairs.items() if pair[0] != pair[1]]
    if unclear and not order and max(map(max, pairs.values())) <= 12:
        if len(pairs) == 1:
            return {}
        raise ValueError(f"which is the month in {min(unclear)}? Say --date-order dmy or mdy, or write the year first")
    day_first = order == "dmy" or any(first > 12 for first, _ in pairs.values())
    days_s = {}
    for date in dates:
        with suppress(ValueError, OverflowError):
            if re.fullmatch(r"\d{5}", date):
                days_s[date] = (float(date) - _SPREADSHEET_EPOCH_DAYS) * DAY_S
            elif len(re.findall(r"\d+|[a-z]{3,}", date, re.I)) >= 3 or re.fullmatch(r"\d{8}", date):
                day = parse(date, dayfirst=not re.match(r"\d{4}", date) and (day_first or "." in date))
                days_s[date] = float(np.datetime64(day.date(), "s").astype(float))
    return days_s
