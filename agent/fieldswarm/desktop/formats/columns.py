"""Finds the places, times and values among a table's columns, and asks where that is in doubt."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.config.mission import SensorTable
from fieldswarm.desktop.formats.cells import angles, numbers
from fieldswarm.desktop.formats.clocks import DATED_S, times_s
from fieldswarm.desktop.formats.tables import (
    METRES_PER,
    ColumnName,
    InputTable,
    LeftOut,
    matches,
    usual_unit,
    with_role,
)
from fieldswarm.errors import InputError
from fieldswarm.swarm.records import Samples

USE = "use"  # the heading of `Samples.use`
LEVELS = "subtracted_level"  # and of `Samples.levels`
_NO_DATA = (-9999, -99999, -999.25, -32768)
_MAX_MAGNITUDE = 1e30  # beyond it a number marks a gap
_MAX_SOURCES = 1000  # a column with more is a counter, and the file is one source
_ENOUGH_ROWS = 10_000  # to tell what kind of numbers a column holds
_SITE_DEG = 0.2  # the width of the largest usual site


class Columns(NamedTuple):
    """What the user says, where a table does not settle it: columns by name or number, and how times are written."""

    x: str | None = None
    y: str | None = None
    longitude: str | None = None
    latitude: str | None = None
    time: str | None = None
    confidence: str | None = None
    time_unit: str | None = None  # a key of SECONDS_PER
    date_order: str | None = None  # `dmy` or `mdy`

    def find(self, headings: list[ColumnName], role: str) -> list[int]:
        name = getattr(self, role)
        return matches(headings, name) if name else with_role(headings, role)

    def position(self, headings: list[ColumnName], prefer_metres: bool = False) -> tuple[str, str] | None:
        """The roles of the two columns that give the place: the user's, or else a pair that is plainly named."""

        def clarity(pair: tuple[str, str]) -> tuple[bool, bool]:
            return any(getattr(self, role) for role in pair), any(heading.names(pair[0]) for heading in headings)

        pairs = [("longitude", "latitude"), ("x", "y")][:: -1 if prefer_metres else 1]
        found = [(x, y) for x, y in pairs if [] != self.find(headings, x) != self.find(headings, y) != []]
        return max(found, key=clarity, default=None)

    def are_named_in(self, value: str | None, headings: list[ColumnName]) -> bool:
        """Whether a line is the header. A column's number would fit any line, so only names count."""
        by_name = Columns(*(None if name and name.isdigit() else name for name in self))
        value_named = value and not value.isdigit() and by_name != self and matches(headings, value)
        return bool(by_name.position(headings) or value_named)


USUAL = Columns()
ROLES = Columns._fields[:-2]


@dataclass(frozen=True)
class FileLog:
    """One quantity from one file."""

    path: Path
    samples: Samples  # the times are the file's own, and the points are (longitude, latitude) if geographic
    lines: Ints
    geographic: bool
    sensor: SensorTable
    left_out: list[LeftOut]
    timed: bool  # if not, the times only number the rows
    origin: Path  # the same for the channels of one run
    first_s: float | None = None  # in a run folder, the mission's time at the first row

    @property
    def dated(self) -> bool:
        return bool(self.samples.times_s[0] > DATED_S)

    def with_samples(self, **columns: Any) -> "FileLog":
        return replace(self, samples=replace(self.samples, **columns))


def read_columns(table: InputTable, value: str | None, columns: Columns, prefer_metres: bool, has_crs: bool) -> FileLog:
    chosen = [table.named(name) for name in columns[: len(ROLES)] if name]
    stated = has_crs or bool(columns.x or columns.y)
    if not table.has_header and len(table.columns) == 3 and not chosen:
        columns = columns._replace(x="1", y="2")
    if (pair := columns.position(table.headings, prefer_metres)) is None:
        raise InputError(
            f"{table.path}: no header names a latitude and longitude, or an x and y; name the columns, or number "
            "them from 1, as in --latitude 1 --longitude 2 --value 3, or with --x and --y"
        )
    axes = [_axis(table, columns, role) for role in pair]
    geographic = pair[0] == "longitude"
    places = _degrees(table, axes) if geographic else _metres(table, axes, stated, has_crs)
    use, levels = (matches(table.headings, name)[:1] for name in (USE, LEVELS))
    column = table.named(value) if value else value_column(table, [*axes, *chosen, *use, *levels])
    if column in use:
        raise InputError(f"{table.path}: the column `use` says which readings to keep; choose another --value")
    values = table.numbers(column)
    name = table.headings[column].name if table.has_header else "value"
    east, north = np.abs(places).T
    faults = {
        "no position": ~(east + north < _MAX_MAGNITUDE) | (geographic & (east + north == 0)),
        "a position off the Earth": geographic & ((east > 360) | (north > 90)),
        "no value": ~is_value(values),
        "the instrument's mark of an invalid reading": _invalid(table, name) | _invalid(table, "position"),
    }
    kept = np.ones(len(values), bool)
    left_out = list(table.left_out)
    for reason, faulty in faults.items():
        left_out += [LeftOut(table.path, line, reason) for line in table.lines[kept & faulty].tolist()]
        kept &= ~faulty
    names, sources = _sources(table)
    clock_s = times_s(table, columns.time, [*axes, column], columns.time_unit, columns.date_order)
    samples = Samples(
        np.arange(len(values), dtype=float) if clock_s is None else clock_s, sources, places, values, names,
        confidence=_confidence(table, columns, column),
        use=_use(table, use[0], kept) if use else np.empty(0),
        levels=np.nan_to_num(table.numbers(levels[0])) if levels else np.empty(0),
    ).select(kept)  # fmt: skip
    sensor = SensorTable(name=name, unit=usual_unit(table.unit(column)), period_s=1.0)
    return FileLog(
        table.path, samples, table.lines[kept], geographic, sensor, left_out, clock_s is not None, table.path
    )


def is_value(values: Floats) -> Bools:
    return (np.abs(values) < _MAX_MAGNITUDE) & ~np.isin(values, _NO_DATA)


def _only(table: InputTable, candidates: list[int], option: str) -> int:
    if len(candidates) > 1:
        names = [table.headings[at].text for at in candidates]
        raise InputError(
            f"{table.path}: which column is the {option}: {', '.join(names)}? Say so, as in --{option} '{names[0]}'"
        )
    return candidates[0]


def _axis(table: InputTable, columns: Columns, role: str) -> int:
    """A towed sensor's position is as likely to be meant as the boat's. Its values tell it from `wind_lat`."""
    found = columns.find(table.headings, role)
    if role in ("longitude", "latitude") and not getattr(columns, role):
        mentions = [at for at, heading in enumerate(table.headings) if heading.mentions(role)]
        seen = {at: angles(table.sample(at)) for at in mentions}
        own = np.where(seen[found[0]] == 0, np.nan, seen[found[0]])
        found = [at for at in mentions if at in found or (np.abs(seen[at] - own) < _SITE_DEG).mean() > 0.1]
    return _only(table, found, role)


def value_column(table: InputTable, taken: list[int]) -> int:
    headings = table.headings
    free = [at for at, heading in enumerate(headings) if at not in taken and not heading.has_role]
    numeric = [at for at in free if np.isfinite(numbers(table.sample(at), table.mark, table.unit(at))).any()]
    candidates = (
        [at for at in free if headings[at].words == {"value"}]
        or [at for at in numeric if not headings[at].is_bystander]
        or [at for at in numeric if headings[at].words]
    )
    if not candidates:
        raise InputError(f"{table.path}: no column of numbers to map, beside the position; name one with --value")
    return _only(table, candidates, "value")


def _some(places: Floats) -> Floats:
    """Enough of the rows that have a fix."""
    places = places[:: len(places) // _ENOUGH_ROWS + 1]
    return np.asarray(places[np.isfinite(places).all(1) & places.any(1)])


def _degrees(table: InputTable, axes: list[int]) -> Floats:
    places = np.column_stack([table.checked(axis, angles(table.columns[axis])) for axis in axes])
    sizes = np.abs(_some(places))
    if 2 * np.sum(sizes > 1e5) > sizes.size and not (sizes % 1).any():  # MAVLink's whole 1e-7 degrees
        places /= 1e7
    elif 2 * np.sum((sizes > (360, 180)).any(1) & (sizes % 100 < 60).all(1)) > len(sizes):  # NMEA's ddmm.mm
        places = np.trunc(places / 100) + np.fmod(places, 100) / 60
    # Some loggers give the hemisphere a column of its own, after the angle.
    for angle, axis, negative in zip(places.T, axes, "WS", strict=True):
        sides = set(map(str.upper, table.sample(min(axis + 1, len(table.columns) - 1))))
        if negative in sides and sides <= {*"NSEW", ""}:
            flipped = np.array([cell.strip().upper() == negative for cell in table.columns[axis + 1]])
            angle[flipped] = -np.abs(angle[flipped])
    return places


def _metres(table: InputTable, axes: list[int], stated: bool, has_crs: bool) -> Floats:
    """A coordinate system has its own unit."""
    x, y = (table.headings[axis] for axis in axes)
    places = np.column_stack([table.numbers(axis) for axis in axes])
    if len(known := _some(places)) and not stated and not x.scale(METRES_PER):
        low, high = np.percentile(known, [10, 90], axis=0)
        if 1 < np.abs(high).max() <= 180 and np.abs(high).min() <= 90 and (high - low < _SITE_DEG).all():
            one, other = (f"'{table.headings[axis].text}'" if table.has_header else axis + 1 for axis in axes)
            raise InputError(
                f"{table.path}: are `{x.text}` and `{y.text}` degrees or metres? Say so with --longitude {one} "
                f"--latitude {other}, with --latitude {one} --longitude {other}, or with --x {one} --y {other}"
            )
    return places if has_crs else places * (x.scale(METRES_PER) or 1, y.scale(METRES_PER) or 1)


def _invalid(table: InputTable, name: str) -> Bools:
    """By a flag such as `DepthValid`."""
    for column in matches(table.headings, f"{name} valid"):
        return np.array([str(cell).strip().upper() in ("F", "FALSE", "0", "0.0") for cell in table.columns[column]])
    return np.zeros(len(table.lines), bool)


def _use(table: InputTable, column: int, kept: Bools) -> Floats:
    cells = table.columns[column]
    use = numbers(cells, table.mark)
    for row in np.flatnonzero(kept & (use != 0) & (use != 1)).tolist():
        if str(cells[row]).strip():
            raise table.refusal(column, row, "is not 1, which keeps a reading, or 0, which leaves it out, or empty")
    return use


def _sources(table: InputTable) -> tuple[tuple[str, ...], Ints]:
    for column in with_role(table.headings, "source"):
        cells = table.columns[column].tolist()
        if len(distinct := set(cells)) <= _MAX_SOURCES:
            words = [str(cell).strip().removesuffix(".0").removeprefix("'") or table.path.stem for cell in distinct]
            spelt = [f"{table.headings[column].text} {word}" if word.isdigit() else word for word in words]
            names, indices = np.unique(spelt, return_inverse=True)
            index_of = dict(zip(distinct, indices.tolist(), strict=True))
            return tuple(names.tolist()), np.fromiter(map(index_of.__getitem__, cells), np.int64)
    return (table.path.stem,), np.zeros(len(table.lines), np.int64)


def _confidence(table: InputTable, columns: Columns, value: int) -> Floats:
    """From 0 to 1. Beside a depth and other quantities, it is the depth's."""
    depths = [at for at, heading in enumerate(table.headings) if SensorTable(name=heading.name, period_s=1).is_depth]
    for column in columns.find(table.headings, "confidence"):
        if column != value and (value in depths or not depths or columns.confidence):
            confidence = table.numbers(column)
            percent = "%" in table.headings[column].text or (confidence > 1).any()
            return np.where(confidence >= 0, np.minimum(confidence / (100 if percent else 1), 1), np.nan)
    return np.empty(0)
