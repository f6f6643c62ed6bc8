"""Numbers, angles and times as people, instruments and spreadsheets spell them. What cannot be read is NaN."""

import math
import re
import warnings
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldswarm.arrays import Floats

Cells = NDArray[Any]  # of text, or of floats where they are known to be plain numbers
DAY_S = 86_400
SPREADSHEET_EPOCH_DAYS = 25_569  # a spreadsheet counts days, and this is its 1 January 1970

_SIGNS = str.maketrans("−–－．", "---.")
_PLAIN = _SIGNS | str.maketrans("", "", " \u00a0\u202f\u2009'’")
# A mark is surely decimal unless it could be grouping thousands, as in 1,234.
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{2,3}})*[{mark}]\d{{3}}") for mark in ".,"}
NUMBER = re.compile(r"([-+]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?)([^\d]{0,6})")
_ANGLE = re.compile(r"([NSEW]?)\s*([-+]?)(\d[\d.]*)(?:[^\d.]+(\d[\d.]*)(?:[^\d.]+(\d[\d.]*))?)?[^\dNSEW]*([NSEW]?)")
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?([.,:]\d+)?\s*([AP]M)?(?:\s*(?:UTC|GMT)?([-+])(\d\d):?(\d\d))?", re.I)


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """The mark that most cells prove, or None if none proves either."""
    votes = {".": 0, ",": 0}
    for cell in cells:
        if match := NUMBER.fullmatch(str(cell).translate(_PLAIN)):
            mark = max(votes, key=match[1].rfind)
            votes[mark] += match[1].count(mark) == 1 and not _GROUPED[mark].fullmatch(match[1])
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def numbers(cells: Cells, mark: str = ".", unit: str = "") -> Floats:
    """A cell may end in the column's unit, or in whatever the first such cell ends in."""
    grouping = "," if mark == "." else "."

    def number(cell: str) -> float:
        nonlocal unit
        if not (match := NUMBER.fullmatch(_signed(cell.translate(_PLAIN)))):
            return math.nan
        digits, unit = match[1], unit or match[2]
        if grouping in digits and _GROUPED[grouping].fullmatch(digits.partition(mark)[0]):
            digits = digits.replace(grouping, "")
        return _float(digits.replace(",", ".")) if match[2] in ("", unit) else math.nan

    return _each(cells, number) if mark == "." else np.array([number(cell) for cell in cells])


def angles(cells: Cells) -> Floats:
    """Decimal degrees, or degrees, minutes and seconds, with a sign or a hemisphere."""

    def angle(cell: str) -> float:
        cell = _signed(cell[:40].strip().upper().translate(_SIGNS)).replace(",", ".")
        if not math.isnan(plain := _float(cell)) or not (match := _ANGLE.fullmatch(cell)):
            return plain
        size = sum(_float(part or "0") / 60**power for power, part in enumerate(match.groups()[2:5]))
        return -size if {match[1], match[2], match[6]} & {"-", "S", "W"} else size

    return _each(cells, angle)


def _signed(cell: str) -> str:
    """Accountants' formats write -1.5 as (1.5) or 1.5-."""
    return f"-{cell.strip('()-')}" if cell.endswith("-") or cell[:1] + cell[-1:] == "()" else cell


def _each(cells: Cells, read: Callable[[str], float]) -> Floats:
    """`read` gets the cells that are not plain numbers."""
    with suppress(ValueError):
        return cells.astype(float)
    values = np.array([_float(cell) for cell in cells])
    values[np.isnan(values)] = [read(cell) for cell in cells[np.isnan(values)]]
    return values


def _float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def clock_times_s(cells: Cells) -> Floats:
    """Seconds since 1970 where the cells prove their dates, and otherwise since the first midnight."""
    with suppress(ValueError), warnings.catch_warnings(action="ignore"):  # that zones are converted
        return np.asarray((cells.astype("datetime64[ms]") - np.datetime64(0, "s")) / np.timedelta64(1, "s"))
    clocks = {row: match for row, cell in enumerate(cells) if (match := _CLOCK.search(cell))}
    # A spreadsheet shows a time with fractions of a second as mm:ss.s.
    hourless = not any(match[3] for match in clocks.values()) and any(
        match[4] or int(match[1]) > 24 for match in clocks.values()
    )
    times_s, rows = np.full(len(cells), np.nan), list(clocks)
    times_s[rows] = [_time_of_day_s(match, hourless) for match in clocks.values()]
    dates = [(match.string[: match.start()] + match.string[match.end() :]).strip(" TZ_,") for match in clocks.values()]
    days_s = None if hourless else _days_s(dates)
    if days_s is None:
        times_s[rows] = np.unwrap(times_s[rows], period=3600 if hourless else DAY_S)
    else:
        times_s[rows] += days_s
    return times_s


def _time_of_day_s(clock: re.Match[str], hourless: bool) -> float:
    first, second, third, fraction, half, sign, zone_h, zone_min = clock.groups("0")
    hour = int(first) if half == "0" else int(first) % 12 + 12 * (half.upper() == "PM")
    whole_s = int(first) * 60 + int(second) if hourless else hour * 3600 + int(second) * 60 + int(third)
    return whole_s + float(f"0.{fraction[1:]}") - int(f"{sign}1") * (int(zone_h) * 3600 + int(zone_min) * 60)


def _days_s(dates: list[str]) -> Floats | None:
    """Day and month are read in the order that keeps the dates closest. If neither does, only their gaps are known."""
    from dateutil.parser import parse

    def midnight_s(date: str, day_first: bool) -> float:
        day_first = not re.match(r"\d{4}", date) and (day_first or "." in date)
        with suppress(ValueError, OverflowError):
            if re.fullmatch(r"\d{5}", date):
                return (int(date) - SPREADSHEET_EPOCH_DAYS) * DAY_S
            if len(re.findall(r"\d+|[a-z]{3,}", date, re.I)) >= 3 or re.fullmatch(r"\d{8}", date):
                return float(np.datetime64(parse(date, dayfirst=day_first).date(), "s").astype(float))
        return math.nan

    distinct, which = np.unique(dates, return_inverse=True)
    one, other = np.array([[midnight_s(date, order) for date in distinct[:1000]] for order in (False, True)])
    if len(distinct) > 1000 or not len(which) or np.isnan(one[which]).mean() > 0.5:
        return None
    spans = [np.nanmax(days) - np.nanmin(days) for days in (one, other)]
    if spans[0] == spans[1] and not np.array_equal(one, other, equal_nan=True):
        one -= np.nanmin(one)
    return np.asarray((one if spans[0] <= spans[1] else other)[which])
