"""Splits a text table into columns, and tells what their headings mean."""

import csv
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.config.settings import suggest
from fieldswarm.desktop.formats.cells import NUMBER, Cells, decimal_mark, numbers
from fieldswarm.errors import InputError

_CAMEL_CASE = re.compile(r"(?<=[a-z]{2})(?=[A-Z])|(?<=[A-Z]{2})(?=[A-Z][a-z]{2})")
_FULL_WIDTH = {"\uff08": "(", "\uff09": ")", "\uff0d": "-", "\uff0e": "."}  # as East Asian keyboards type them
_MAX_TITLE_LINES = 200
_SAMPLED_ROWS = 200  # enough to tell how a table is spelt
_DELIMITERS = "\t;|, "
_REMARK = re.compile(r"#(?!N/A|[A-Z/0]+[!?]|#+$)")  # but not a spreadsheet's #VALUE!
_UNITS_ROW = re.compile(r"(?!n/?a|nan|null|none)[(\[]?([^\W\d][\w/ :.]{0,14}|[°%\ufffd].{0,5}|-?)[)\]]?", re.I)
METRES_PER = {"m": 1.0, "mm": 0.001, "cm": 0.01, "dm": 0.1, "km": 1000.0, "ft": 0.3048, "feet": 0.3048}
SECONDS_PER = {
    "s": 1.0, "sec": 1.0, "seconds": 1.0, "ms": 1e-3, "millis": 1e-3, "us": 1e-6, "usec": 1e-6, "ns": 1e-9, "min": 60.0,
}  # fmt: skip
_ROLES = {
    "longitude": {"lon", "long", "lng", "longitude"},
    "latitude": {"lat", "latitude"},
    "x": {"x", "easting", "east"},
    "y": {"y", "northing", "north"},
    "time": {"t", "time", "timestamp", "datetime", "stamp", "utc", "epoch", "elapsed", "seconds", "millis"},
    "date": {"date"},
    "source": {"robot", "vehicle", "boat", "rover", "device", "run", "session"},
    "confidence": {"confidence", "conf"},
}
# Words that may stand beside a role's without changing its meaning, as in `gps_lat_deg`.
_FILLERS = {
    "metres", "meters", "utm", "pos", "position", "pose", "local", "coord", "coordinate", "point", "header", "field",
    "gps", "gnss", "abs", "deg", "degrees", "dd", "decimal", "wgs", "wgs84", "84", "e7", "n", "e", "percent",
    "date", "unix", "iso", "boot", "id", "name", "hh", "ss", "yyyy", *METRES_PER, *SECONDS_PER,
}  # fmt: skip
# Columns that a logger adds, and that are the value only if nothing else can be.
_BYSTANDERS = {
    "id", "fid", "index", "no", "n", "row", "seq", "sequence", "line", "track", "sample", "unnamed", "day",
    "rejected", "heading", "hdg", "course", "cog", "yaw", "pitch", "roll", "sog", "hdop", "vdop", "pdop", "sats",
    "satellites", "fix", "accuracy", "quality", "zone", "battery", "rad", "num", "0", "vessel", "counter", "record",
}  # fmt: skip
_UNITS = {"ut": "µT", "μt": "µT", "degc": "°C", "metres": "m", "meters": "m", "feet": "ft"} | {
    unit.lower(): unit
    for unit in "m cm mm ft µT nT dB dBm ppm ppb V mV °C Pa hPa lux µS/cm mS/cm mg/L NTU".split()  # noqa: SIM905
}
_LABEL = re.compile(
    rf"(.+?)[\s_]*[(\[]([^)\]]*)[)\]]|(.+?)(?:[_ ](?:in[_ ])?|(?-i:(?<=[a-z])(?:In)?(?=[A-Z])))({'|'.join(_UNITS)})",
    re.I,
)


def usual_unit(unit: str) -> str:
    return _UNITS.get(unit.lower(), unit)


class NoRowsError(InputError):
    pass


class LeftOut(NamedTuple):
    path: Path
    line: int
    reason: str


class ColumnName(NamedTuple):
    text: str
    words: frozenset[str]
    name: str
    unit: str

    @classmethod
    def of(cls, cell: str) -> "ColumnName":
        text = cell.strip().lstrip("#%").strip()[:100]
        text = re.sub(r"\ufffd(?=[STg]\b)", "µ", re.sub(r"\ufffd(?=[CF]\b)", "°", text))  # lost from Latin-1
        words = frozenset(re.findall(r"[^\W_]+", _CAMEL_CASE.sub(" ", text).casefold()))
        if label := _LABEL.fullmatch(text):
            return cls(text, words, label[1] or label[3], usual_unit(label[2] or label[4] or ""))
        return cls(text, words, text, "")

    def mentions(self, role: str) -> bool:
        return bool(self.words & _ROLES[role])

    def names(self, role: str) -> bool:
        """`gps_lat_deg` names the latitude, and `wind_lat` only mentions it."""
        return self.mentions(role) and self.words <= _FILLERS | _ROLES[role]

    @property
    def is_bystander(self) -> bool:
        return self.words <= _BYSTANDERS | _FILLERS and bool(self.words & _BYSTANDERS or not self.words)

    @property
    def has_role(self) -> bool:
        return any(map(self.names, _ROLES))

    def scale(self, units: dict[str, float]) -> float | None:
        return next((units[word] for word in sorted(self.words) if word in units), None)


def matches(headings: list[ColumnName], name: str) -> list[int]:
    """The columns that a user means: by heading, by heading without its spelling or unit, or by number."""

    def plain(text: str) -> str:  # a file in another encoding has lost its other letters
        return re.sub(r"[^a-z0-9]", "", text.lower()) or text

    return (
        [at for at, heading in enumerate(headings) if heading.text == name]
        or [at for at, heading in enumerate(headings) if plain(heading.text) == plain(name)]
        or [at for at, heading in enumerate(headings) if plain(heading.name) == plain(name)]
        or [at for at in range(len(headings)) if name == str(at + 1)]
    )


def with_role(headings: list[ColumnName], role: str) -> list[int]:
    """The columns that name a role, or else mention it. That is too little for words as common as `x` and `run`."""
    named = [at for at, heading in enumerate(headings) if heading.names(role)]
    if named or role in ("x", "y", "source"):
        return named
    return [at for at, heading in enumerate(headings) if heading.mentions(role)]


@dataclass(frozen=True)
class InputTable:
    path: Path
    headings: list[ColumnName]
    columns: list[Cells]
    lines: Ints  # of each row, counted from 1
    left_out: list[LeftOut] = field(default_factory=list)
    mark: str | None = "."  # the decimal mark, where the table proves one
    has_header: bool = True

    def named(self, name: str) -> int:
        if len(found := matches(self.headings, name)) > 1:
            raise InputError(f"{self.path}: {len(found)} columns are named `{name}`; give the number of one")
        if not found:
            raise InputError(f"{self.path}: no column `{name}`; {suggest(name, (h.text for h in self.headings))}")
        return found[0]

    def sample(self, column: int) -> Cells:
        cells = self.columns[column][:: len(self.lines) // _SAMPLED_ROWS + 1]
        return np.array([str(cell).strip() for cell in cells], object)

    def unit(self, column: int) -> str:
        """The heading's, or else the one that follows the numbers in the cells."""
        written = (match[2] for match in map(NUMBER.fullmatch, self.sample(column)) if match)
        return self.headings[column].unit or next(written, None) or ""

    def numbers(self, column: int) -> Floats:
        cells = self.columns[column]
        mark = decimal_mark(self.sample(column)) or self.mark if cells.dtype == object else "."
        if mark is None and (doubtful := [row for row, cell in enumerate(cells) if "," in cell]):
            raise self.refusal(column, doubtful[0], "has a comma that may mark decimals or thousands; use a point")
        return self.checked(column, numbers(cells, mark, self.unit(column)))

    def checked(self, column: int, values: Floats) -> Floats:
        """A stray unreadable cell is a gap. To lose just the negative ones would bias the rest."""
        for row in np.flatnonzero(np.isnan(values)).tolist():
            if re.fullmatch(r"\([\d.,]+\)|[\d.,]+-", str(self.columns[column][row]).strip()):
                raise self.refusal(column, row, "cannot be read; save negative numbers with the minus in front")
        return values

    def refusal(self, column: int, row: int, why: str) -> InputError:
        cell = self.columns[column][row]
        return InputError(f"{self.path}: line {self.lines[row]}: `{cell}` in `{self.headings[column].text}` {why}")


def read_table(path: Path, text: str, is_header: Callable[[list[ColumnName]], bool]) -> InputTable:
    """Lines above the header are a title. Without a header the columns are known by their numbers."""
    for wide, plain in _FULL_WIDTH.items():
        text = text.replace(wide, plain)
    lines = text.rstrip().split("\n")
    try:
        first, delimiter, names = _find_header(lines, is_header)
        columns, numbered, overlong = _split(lines[first:], delimiter, len(names))
    except csv.Error as error:
        raise InputError(f"{path}: not a table ({error}); look for a quote that is never closed") from error
    headings = list(map(ColumnName.of, names))
    if first and len(numbered) and all(_UNITS_ROW.fullmatch(str(cells[0]).strip()) for cells in columns):
        for at, heading in enumerate(headings):
            if (unit := columns[at][0].strip("()[] -")) and not heading.unit:
                words = heading.words | {unit.lower()} & _FILLERS
                headings[at] = ColumnName.of(f"{heading.text} ({unit})")._replace(words=words)
        columns = [cells[1:] for cells in columns]
        numbered = numbered[1:]
    left_out = [LeftOut(path, first + line, "more cells than the header") for line in overlong]
    if not len(numbered):
        raise NoRowsError(f"{path}: no rows under the header{first_cause(left_out)}; check the file")
    mark = decimal_mark(cell for cells in columns for cell in cells[:: len(cells) // _SAMPLED_ROWS + 1])
    mark = mark or ("," if delimiter == ";" else None)
    return InputTable(path, headings, columns, numbered + first, left_out, mark, first > 0)


def first_cause(left_out: list[LeftOut]) -> str:
    return f" (line {left_out[0].line}: {left_out[0].reason})" if left_out else ""


def _rows(lines: list[str], delimiter: str) -> Iterator[tuple[int, tuple[str, ...]]]:
    """Each row that is no remark, with the line that it ends on, and without its last empty cells."""
    reader = csv.reader((line.lstrip(" ") for line in lines), delimiter=delimiter, skipinitialspace=True)
    for row in reader:
        while row and not row[-1].strip():
            row.pop()
        if row and not _REMARK.match(row[0]):
            yield reader.line_num, tuple(row)  # which the garbage collector soon stops visiting


def _find_header(lines: list[str], is_header: Callable[[list[ColumnName]], bool]) -> tuple[int, str, list[str]]:
    """The header's line, the delimiter and the names. A header as wide as the rows comes before any other."""
    body = lines[len(lines) // 2 :: len(lines) // 40 + 1]
    widths = {mark: sorted(len(row) for line in body for _, row in _rows([line], mark)) or [0] for mark in _DELIMITERS}
    usual = {delimiter: counts[len(counts) // 2] for delimiter, counts in widths.items()}
    found = []
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        for delimiter in _DELIMITERS:
            text = re.sub(r" +(?=[(\[])", "", line) if delimiter == " " else line
            names = next(csv.reader([text.lstrip("#/ ").rstrip(" ")], delimiter=delimiter, skipinitialspace=True))
            width = len([name for name in names if name.strip()])
            in_words = 2 * sum(bool(NUMBER.fullmatch(name)) for name in names) < width
            if in_words and width > 1 and is_header(list(map(ColumnName.of, names))):
                misfit = not 1 < usual[delimiter] <= width, delimiter == " " and usual[" "] != width
                found.append((misfit, number, delimiter, names))
    if found:
        return min(found, key=lambda header: header[:2])[1:]
    delimiter = next((delimiter for delimiter in _DELIMITERS if usual[delimiter] > 1), ",")
    return 0, delimiter, [f"column {number + 1}" for number in range(max(widths[delimiter]) or 1)]


def _split(lines: list[str], delimiter: str, width: int) -> tuple[list[Cells], Ints, list[int]]:
    """The columns, each row's line, and the lines that have too many cells."""
    if len(lines) > _SAMPLED_ROWS and delimiter != ";":  # NumPy splits a regular table several times as fast
        sample = [row for _, row in _rows(lines[:: len(lines) // _SAMPLED_ROWS], delimiter)]
        by_column = zip_longest(*sample, fillvalue="")
        plain = [all(re.fullmatch(r"[-+.\deE]*\d", cell) for cell in cells) for cells in by_column]
        kinds = np.dtype([("", float if is_plain else object) for is_plain in plain])
        with suppress(ValueError), warnings.catch_warnings(action="ignore"):
            rows = np.loadtxt(lines, kinds, None, None if delimiter == " " else delimiter, quotechar='"')
            if len(plain) == width and len(rows) == len(lines) and any(plain):
                return [rows[name] for name in kinds.names or ()], np.arange(len(lines)) + 1, []
    split = dict(_rows(lines, delimiter))
    overlong = [line for line, row in split.items() if len(row) > width]
    for line in overlong:
        del split[line]
    columns = zip_longest([""] * width, *split.values(), fillvalue="")
    return [np.array(cells, object)[1:] for cells in columns], np.fromiter(split, np.int64), overlong
