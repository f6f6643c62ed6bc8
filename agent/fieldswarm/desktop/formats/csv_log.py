"""Samples from a table, however it was saved."""

import csv
import re
from itertools import compress
from pathlib import Path

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.desktop.formats.csv_cells import angles, clock_times_s, decimal_mark, numbers
from fieldswarm.desktop.formats.csv_header import METRES_PER, SECONDS_PER, Header, Heading, find_header, rows_of
from fieldswarm.desktop.formats.log import Columns, LeftOut, Log
from fieldswarm.errors import InputError

_REMARK = re.compile(r"#(?!N/A|[A-Z/0]+[!?]|#+$)|```")  # but not a spreadsheet's #VALUE!
_UNITS_ROW = re.compile(r"(?!n/?a|nan|null|none)[(\[]?([^\W\d][\w/ :]{0,14}|[°%].?|-?)[)\]]?", re.I)
_NO_DATA = (-9999, -99999, -999.25, -32768)
_MAX_MAGNITUDE = 1e30  # beyond it a number marks a gap
_SAMPLED_ROWS = 2000  # enough to tell how a table spells its numbers
_MAX_SOURCES = 1000  # a column with more is a counter, and the file is one source
_EPOCH_S = 1e8  # a larger time is counted from 1970


def read_csv_log(path: Path, text: str, columns: Columns, prefer_metres: bool = False) -> Log:
    try:
        table = _Table(path, text.split("\n"), columns)
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}); look for a quote that is never closed") from error
    position = table.header.position(columns, prefer_metres)
    assert position is not None  # the header was found by it
    *axes, geographic = position
    value = table.header.named(columns.value) if columns.value else table.value_column(axes)
    name, unit = table.labelled(value).name_and_unit()
    values = table.numbers(value, unit)
    places = table.degrees(axes) if geographic else table.metres(axes, confirmed=bool(columns.x or columns.y))

    faults = {
        "more cells than the header": np.fromiter(map(len, table.rows), int) > len(table.header.headings),
        "no position": ~(np.abs(places) < _MAX_MAGNITUDE).all(1) | (geographic & (places == 0).all(1)),
        "a position off the Earth": geographic & (np.abs(places) > (360, 90)).any(1),
        "no value": ~(np.abs(values) < _MAX_MAGNITUDE) | np.isin(values, _NO_DATA),
    }
    kept, left_out = np.ones(len(values), bool), []
    for reason, faulty in faults.items():
        left_out += [LeftOut(path, line, reason) for line in table.lines[kept & faulty].tolist()]
        kept &= ~faulty
    sources = list(compress(table.sources(), kept.tolist()))
    clock_s = table.times_s(value)
    times_s = np.arange(len(sources), dtype=float) if clock_s is None else clock_s[kept]
    return Log(
        path, table.lines[kept], times_s, sources, places[kept], geographic, values[kept], name, unit, left_out,
        timed=clock_s is not None,
    )  # fmt: skip


class _Table:
    def __init__(self, path: Path, lines: list[str], columns: Columns) -> None:
        self.header: Header = find_header(path, lines, columns)
        self.rows, numbered = [], []
        for number, row in rows_of(lines[self.header.line :], self.header.delimiter):
            while row and not row[-1].strip():
                row.pop()
            if row and not _REMARK.match(row[0]):
                self.rows.append(tuple(row))  # which the garbage collector soon stops visiting
                numbered.append(self.header.line + number)
        self._units: dict[int, str] = {}
        if self.rows and len(self.rows[0]) > 1 and all(_UNITS_ROW.fullmatch(cell.strip()) for cell in self.rows[0]):
            self._units = {column: cell.strip("()[] -") for column, cell in enumerate(self.rows.pop(0))}
            del numbered[0]
        self.lines = np.array(numbered, np.int64)
        self._step = len(self.rows) // _SAMPLED_ROWS + 1
        self._mark = decimal_mark(cell for row in self.rows[:: self._step] for cell in row)

    def labelled(self, column: int) -> Heading:
        """With its unit, where a row under the header gives that."""
        heading = self.header.headings[column]
        unit = self._units.get(column)
        return Heading.of(f"{heading.text} ({unit})") if unit and not heading.name_and_unit()[1] else heading

    def cells(self, column: int, step: int = 1) -> list[str]:
        return [row[column].strip() if column < len(row) else "" for row in self.rows[::step]]

    def numbers(self, column: int, unit: str = "") -> Floats:
        cells = self.cells(column)
        mark = decimal_mark(cells[:: self._step]) or self._mark
        if mark is None and (doubtful := next((cell for cell in cells if "," in cell), None)):
            if self.header.delimiter != ";":
                raise InputError(
                    f"{self.header.path}: line {self.lines[cells.index(doubtful)]}: the comma in `{doubtful}` may "
                    "mark decimals or thousands; save the numbers with a decimal point and no grouping"
                )
            mark = ","
        return numbers(cells, mark or ".", unit)

    def value_column(self, axes: list[int]) -> int:
        headings = self.header.headings
        free = [at for at, heading in enumerate(headings) if at not in axes and heading.role is None]
        numeric = [at for at in free if np.isfinite(numbers(self.cells(at, self._step), self._mark or ".")).any()]
        candidates = (
            [at for at in free if headings[at].words == {"value"}]
            or [at for at in numeric if not headings[at].is_bystander]
            or [at for at in numeric if headings[at].words]
        )
        if not self.rows:
            raise InputError(f"{self.header.path}: no rows under the header; check the file")
        if not candidates:
            raise InputError(
                f"{self.header.path}: no column of numbers to map, beside the position; name one with --value"
            )
        return self.header.only(candidates, "value")

    def degrees(self, axes: list[int]) -> Floats:
        places = np.column_stack([angles(self.cells(axis)) for axis in axes])
        if np.mean(np.abs(places) > 1e5) > 0.5 and not np.nansum(places % 1):  # MAVLink's whole 1e-7 degrees
            places /= 1e7
        # Some loggers give the hemisphere a column of its own, after the angle.
        for angle, axis, (positive, negative) in zip(places.T, axes, (("E", "W"), ("N", "S")), strict=True):
            sides = np.array([cell.upper() for cell in self.cells(axis + 1)], object)
            if np.isin(sides, (positive, negative, "")).all():
                angle[sides == negative] = -np.abs(angle[sides == negative])
        return places

    def metres(self, axes: list[int], confirmed: bool) -> Floats:
        x, y = (self.header.headings[axis] for axis in axes)
        places = np.column_stack([self.numbers(axis) * self.labelled(axis).scale(METRES_PER) for axis in axes])
        known = places[np.isfinite(places).all(1)]
        if len(known) and not confirmed and not x.words & {"m", *METRES_PER}:
            low, high = np.percentile(known, [10, 90], axis=0)
            if (np.abs(high) <= (180, 90)).all() and np.abs(high).max() > 1 and (high - low < 0.2).all():
                raise InputError(
                    f"{self.header.path}: are `{x.text}` and `{y.text}` degrees or metres? Say so with "
                    f"--longitude '{x.text}' --latitude '{y.text}', or with --x '{x.text}' --y '{y.text}'"
                )
        return places

    def sources(self) -> list[str]:
        stem = self.header.path.stem
        for column in self.header.with_role("source"):
            cells, label = [cell.removeprefix("'") for cell in self.cells(column)], self.header.headings[column].text
            if len(set(cells)) <= _MAX_SOURCES:
                return [f"{label} {cell}" if cell.isdigit() else cell or stem for cell in cells]
        return [stem] * len(self.rows)

    def times_s(self, value_column: int) -> Floats | None:
        """Time only orders the samples, so a row without one is kept."""
        rows = np.arange(len(self.rows), dtype=float)
        for column in sorted(set(self.header.with_role("time")) - {value_column}):
            cells = self.cells(column)
            by_clock = any(":" in cell for cell in cells[:: self._step])
            times_s = clock_times_s(cells) if by_clock else numbers(cells, self._mark or ".")
            if (known := np.isfinite(times_s)).any():
                times_s = np.interp(rows, rows[known], times_s[known]) * self.labelled(column).scale(SECONDS_PER)
                while np.median(times_s) > 1000 * _EPOCH_S:  # unlabelled milli-, micro- or nanoseconds
                    times_s /= 1000
                relative = not by_clock and 0 <= times_s.min() <= _EPOCH_S
                return np.asarray(times_s if relative else times_s - times_s.min())
        return None
