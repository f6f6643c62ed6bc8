"""Finds the places, times and values among a table's columns."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.desktop.formats.cells import DAY_S, SPREADSHEET_EPOCH_DAYS, angles, clock_times_s, numbers
from fieldswarm.desktop.formats.tables import METRES_PER, SECONDS_PER, Heading, LeftOut, Table, matches, with_role
from fieldswarm.errors import InputError
from fieldswarm.swarm.records import Samples

DATED_S = 5e8  # a later time is counted from 1970
_NO_DATA = (-9999, -99999, -999.25, -32768)
_MAX_MAGNITUDE = 1e30  # beyond it a number marks a gap
_MAX_SOURCES = 1000  # a column with more is a counter, and the file is one source
_ENOUGH_ROWS = 10_000  # to tell what kind of numbers a column holds
_RANGES = {"depth", "distance", "range"}


class Columns(NamedTuple):
    """Names or numbers that the user gave, where the usual headings do not settle it."""

    x: str | None = None
    y: str | None = None
    longitude: str | None = None
    latitude: str | None = None
    time: str | None = None
    confidence: str | None = None

    def find(self, headings: list[Heading], role: str) -> list[int]:
        name = getattr(self, role)
        return matches(headings, name) if name else with_role(headings, role)

    def position(self, headings: list[Heading], prefer_metres: bool = False) -> tuple[str, str] | None:
        """The roles of the two columns that give the place: the user's, or else the most plainly named."""

        def doubt(pair: tuple[str, str]) -> int:
            given = any(getattr(self, role) for role in pair)
            return -1 if given else sum(headings[self.find(headings, role)[0]].doubt(role) or 0 for role in pair)

        pairs = [("longitude", "latitude"), ("x", "y")][:: -1 if prefer_metres else 1]
        found = [(x, y) for x, y in pairs if [] != self.find(headings, x) != self.find(headings, y) != []]
        return min(found, key=doubt, default=None)

    def are_named_in(self, value: str | None, headings: list[Heading]) -> bool:
        """Whether a line is the header. A column's number would fit any line, so only names count."""
        by_name = Columns(*(None if name and name.isdigit() else name for name in self))
        value_named = value and not value.isdigit() and by_name != self and matches(headings, value)
        return bool(by_name.position(headings) or value_named)


USUAL = Columns()


@dataclass(frozen=True)
class Log:
    """One quantity from one file."""

    path: Path
    samples: Samples  # the times are the file's own, and the points are (longitude, latitude) if geographic
    lines: Ints
    geographic: bool
    name: str
    unit: str
    left_out: list[LeftOut]
    timed: bool  # if not, the times only number the rows
    origin: Path  # the same for the channels of one run

    @property
    def dated(self) -> bool:
        return bool(self.samples.times_s[0] > DATED_S)

    def with_samples(self, **columns: Any) -> "Log":
        return replace(self, samples=replace(self.samples, **columns))


def read_columns(table: Table, value: str | None, columns: Columns, prefer_metres: bool, has_crs: bool) -> Log:
    chosen, stated = [table.named(name) for name in filter(None, columns)], has_crs or bool(columns.x or columns.y)
    if not table.has_header and len(table.columns) == 3 and not chosen:
        columns = columns._replace(x="1", y="2")
    if (pair := columns.position(table.headings, prefer_metres)) is None:
        raise InputError(
            f"{table.path}: no header names a latitude and longitude, or an x and y; name the columns, or number "
            "them from 1, as in --latitude 1 --longitude 2 --value 3, or with --x and --y"
        )
    axes, geographic = [_only(table, columns.find(table.headings, role), role) for role in pair], pair[0] == "longitude"
    places = _degrees(table, axes) if geographic else _metres(table, axes, stated, has_crs)
    column = table.named(value) if value else value_column(table, [*axes, *chosen])
    values, clock_s = table.numbers(column), times_s(table, columns.time, [*axes, column])
    east, north = np.abs(places).T
    faults = {
        "no position": ~(east + north < _MAX_MAGNITUDE) | (geographic & (east + north == 0)),
        "a position off the Earth": geographic & ((east > 360) | (north > 90)),
        "no value": ~is_value(values),
    }
    kept, left_out = np.ones(len(values), bool), list(table.left_out)
    for reason, faulty in faults.items():
        left_out += [LeftOut(table.path, line, reason) for line in table.lines[kept & faulty].tolist()]
        kept &= ~faulty
    names, sources = _sources(table)
    times = np.arange(len(values), dtype=float) if clock_s is None else clock_s
    samples = Samples(times, sources, places, values, names, confidence=_confidence(table, columns, column))
    name, unit = table.headings[column].name_and_unit() if table.has_header else ("value", "")
    path, timed = table.path, clock_s is not None
    return Log(path, samples.select(kept), table.lines[kept], geographic, name, unit, left_out, timed, path)


def is_value(values: Floats) -> Bools:
    return (np.abs(values) < _MAX_MAGNITUDE) & ~np.isin(values, _NO_DATA)


def _only(table: Table, candidates: list[int], option: str) -> int:
    if len(candidates) > 1:
        names = [table.headings[at].text for at in candidates]
        raise InputError(
            f"{table.path}: which column is the {option}: {', '.join(names)}? Say so, as in --{option} '{names[0]}'"
        )
    return candidates[0]


def value_column(table: Table, taken: list[int]) -> int:
    headings = table.headings
    free = [at for at, heading in enumerate(headings) if at not in taken and not heading.has_role]
    numeric = [at for at in free if np.isfinite(numbers(table.sample(at), table.mark or ".")).any()]
    candidates = (
        [at for at in free if headings[at].words == {"value"}]
        or [at for at in numeric if not headings[at].is_bystander]
        or [at for at in numeric if headings[at].words]
    )
    if not candidates:
        raise InputError(f"{table.path}: no column of numbers to map, beside the position; name one with --value")
    return _only(table, candidates, "value")


def _degrees(table: Table, axes: list[int]) -> Floats:
    places = np.column_stack([angles(table.columns[axis]) for axis in axes])
    sizes = np.abs(places[:: len(places) // _ENOUGH_ROWS + 1])
    sizes = sizes[np.isfinite(sizes).all(1) & sizes.any(1)]
    if 2 * np.sum(sizes > 1e5) > sizes.size and not (sizes % 1).any():  # MAVLink's whole 1e-7 degrees
        places /= 1e7
    elif 2 * np.sum((sizes > (360, 180)).any(1) & (sizes % 100 < 60).all(1)) > len(sizes):  # NMEA's ddmm.mm
        places = np.trunc(places / 100) + np.fmod(places, 100) / 60
    # Some loggers give the hemisphere a column of its own, after the angle.
    for angle, axis, negative in zip(places.T, axes, "WS", strict=True):
        beside = table.sample(min(axis + 1, len(table.columns) - 1))
        if negative in (sides := {str(cell).strip().upper() for cell in beside}) and sides <= {*"NSEW", ""}:
            flipped = np.array([cell.strip().upper() == negative for cell in table.columns[axis + 1]])
            angle[flipped] = -np.abs(angle[flipped])
    return places


def _metres(table: Table, axes: list[int], stated: bool, has_crs: bool) -> Floats:
    """A coordinate system has its own unit."""
    x, y = (table.headings[axis] for axis in axes)
    places = np.column_stack([table.numbers(axis) for axis in axes])
    known = places[:: len(places) // _ENOUGH_ROWS + 1]
    known = known[np.isfinite(known).all(1) & known.any(1)]
    if len(known) and not stated and not x.words & METRES_PER.keys():
        low, high = np.percentile(known, [10, 90], axis=0)
        if 1 < np.abs(high).max() <= 180 and np.abs(high).min() <= 90 and (high - low < 0.2).all():
            one, other = (f"'{x.text}'", f"'{y.text}'") if table.has_header else (axes[0] + 1, axes[1] + 1)
            raise InputError(
                f"{table.path}: are `{x.text}` and `{y.text}` degrees or metres? Say so with --longitude {one} "
                f"--latitude {other}, with --latitude {one} --longitude {other}, or with --x {one} --y {other}"
            )
    return places if has_crs else places * (x.scale(METRES_PER), y.scale(METRES_PER))


def _sources(table: Table) -> tuple[tuple[str, ...], Ints]:
    for column in with_role(table.headings, "source"):
        cells = table.columns[column].tolist()
        if len(distinct := set(cells)) <= _MAX_SOURCES:
            label, words = table.headings[column].text, [str(cell).strip().removesuffix(".0") for cell in distinct]
            spelt = [
                f"{label} {word}" if word.isdigit() else word.removeprefix("'") or table.path.stem for word in words
            ]
            names, indices = np.unique(spelt, return_inverse=True)
            index_of = dict(zip(distinct, indices.tolist(), strict=True))
            return tuple(names.tolist()), np.fromiter(map(index_of.__getitem__, cells), np.int64)
    return (table.path.stem,), np.zeros(len(table.lines), np.int64)


def _confidence(table: Table, columns: Columns, value: int) -> Floats:
    """From 0 to 1. Beside a depth and other quantities, it is the depth's."""
    ranges = [at for at, heading in enumerate(table.headings) if heading.words & _RANGES]
    for column in columns.find(table.headings, "confidence"):
        if column != value and (value in ranges or not ranges or columns.confidence):
            confidence = table.numbers(column)
            percent = "%" in table.headings[column].text or (confidence > 1).any()
            return np.where(confidence >= 0, np.minimum(confidence / (100 if percent else 1), 1), np.nan)
    return np.empty(0)


def times_s(table: Table, name: str | None, taken: list[int], least_step_s: float = 1e-3) -> Floats | None:
    """Seconds since 1970 from any column that has dates, or else the first clock's own. Gaps are interpolated.

    Numbers that rise by less than the least step are a spreadsheet's days.
    """
    headings, undated = table.headings, None
    candidates = (
        [*with_role(headings, "time"), *with_role(headings, "date")] if table.has_header else range(len(headings))
    )
    for column in [table.named(name)] if name else [at for at in candidates if at not in taken]:
        by_clock = any(":" in str(cell) for cell in table.sample(column))
        times = _clock_s(table, column) if by_clock else _count_s(table, column, least_step_s)
        known, dated = np.isfinite(times), (times > DATED_S) & (times < 8 * DATED_S)
        if 2 * dated.sum() > known.sum():
            return _filled(times, dated)
        if undated is None and known.any() and (by_clock or name or headings[column].doubt("time") == 0):
            undated = _filled(times, known)
    return undated


def _clock_s(table: Table, column: int) -> Floats:
    """A time of day goes with the date in another column."""
    cells, dates = table.columns[column], [at for at in with_role(table.headings, "date") if at != column]
    if dates and max(map(len, table.sample(column))) < len("2025-06-03 13:59"):
        days = (str(day).removesuffix(".0") for day in table.columns[dates[0]])
        cells = np.array([f"{day} {cell}" for day, cell in zip(days, cells, strict=True)], object)
    return clock_times_s(cells)


def _count_s(table: Table, column: int, least_step_s: float) -> Floats:
    times = numbers(table.columns[column], table.mark or ".") * table.headings[column].scale(SECONDS_PER)
    first = times[np.isfinite(times)][:_ENOUGH_ROWS]
    usual, step = (float(np.median(part)) if len(part) else 0.0 for part in (first, np.diff(first)))
    heading, dates = table.headings[column], [at for at in with_role(table.headings, "date") if at != column]
    if dates and len(first) and 0 <= first.min() <= first.max() < 1:  # a share of the day
        times = times + np.floor(numbers(table.columns[dates[0]], table.mark or "."))
        usual, step = float(np.median(times[:_ENOUGH_ROWS])), 1e-9
    if 30_000 < usual < 60_000 and step and (abs(step) < least_step_s or heading.words & {"date", "datetime"}):
        return np.round((times - SPREADSHEET_EPOCH_DAYS) * DAY_S, 3)
    # hhmmss, since no count of seconds would skip from 59 to 100 each time
    if usual < 240_000 and len(set(first % 100)) > 10 and (first % 100 < 60).all() and np.ptp(first) > 200:
        whole = times[known := np.isfinite(times)]
        times[known] = np.unwrap(whole // 10_000 * 3600 + whole // 100 % 100 * 60 + whole % 100, period=DAY_S)
    # Since 1970 in milli-, micro- or nanoseconds, unlabelled.
    return times / next((unit for unit in (1e9, 1e6, 1e3) if usual > unit * DATED_S), 1)


def _filled(times: Floats, known: Bools) -> Floats:
    return times if known.all() else np.interp(np.arange(len(times)), np.flatnonzero(known), times[known])
