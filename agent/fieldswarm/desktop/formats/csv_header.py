"""Finds a table's header, and what its columns mean."""

import csv
import re
from collections.abc import Iterator
from itertools import repeat
from pathlib import Path
from typing import NamedTuple

from fieldswarm.config.settings import suggest
from fieldswarm.desktop.formats.log import Columns
from fieldswarm.errors import InputError

_MAX_TITLE_LINES = 200
_DELIMITERS = (",", ";", "\t", "|", " ")
METRES_PER = {"mm": 0.001, "cm": 0.01, "km": 1000.0, "ft": 0.3048, "feet": 0.3048}
SECONDS_PER = {"ms": 1e-3, "us": 1e-6, "usec": 1e-6, "ns": 1e-9, "min": 60.0}
_ROLES = {
    "longitude": {"lon", "long", "lng", "longitude"},
    "latitude": {"lat", "latitude"},
    "x": {"x", "easting", "east"},
    "y": {"y", "northing", "north"},
    "time": {"t", "time", "timestamp", "datetime", "stamp", "utc", "epoch", "elapsed", "seconds"},
    "source": {"robot", "vehicle", "boat", "rover", "device", "run", "session"},
}
# Words that may stand beside a role's without changing its meaning, as in `gps_lat_deg`.
_FILLERS = {
    "m", "metres", "meters", "utm", "pos", "position", "pose", "local", "coord", "coordinate", "point", "header",
    "gps", "gnss", "deg", "degrees", "dd", "decimal", "wgs", "wgs84", "84", "e7", "n", "e",
    "s", "sec", "date", "unix", "iso", "boot", "id", "name", *METRES_PER, *SECONDS_PER,
}  # fmt: skip
# Columns that a logger adds, and that are the value only if nothing else can be.
_BYSTANDERS = {
    "id", "fid", "index", "no", "n", "row", "seq", "sequence", "line", "track", "sample", "unnamed", "date", "day",
    "rejected", "heading", "hdg", "course", "cog", "yaw", "pitch", "roll", "sog", "hdop", "vdop", "pdop", "sats",
    "satellites", "fix", "accuracy", "quality", "zone", "battery", "rad", "num", "0",
}  # fmt: skip
_UNITS = {"ut": "µT", "μt": "µT", "degc": "°C", "metres": "m", "meters": "m", "feet": "ft"} | {
    unit.lower(): unit
    for unit in ("m", "cm", "mm", "ft", "µT", "nT", "dB", "dBm", "ppm", "ppb", "V", "mV", "°C", "Pa", "hPa", "lux")
}
_LABEL = re.compile(rf"(.+?)\s*[(\[]([^)\]]*)[)\]]|(.+)[_ ]({'|'.join(_UNITS)})", re.I)


def usual_unit(unit: str) -> str:
    return _UNITS.get(unit.lower(), unit)


class Heading(NamedTuple):
    text: str
    words: frozenset[str]

    @classmethod
    def of(cls, cell: str) -> "Heading":
        text = cell.strip().lstrip("#%").strip()
        return cls(text, frozenset(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", text).casefold())))

    @property
    def role(self) -> str | None:
        for role, names in _ROLES.items():
            if self.words & names and self.words <= _FILLERS | names:
                return role
        return None

    @property
    def is_bystander(self) -> bool:
        return self.words <= _BYSTANDERS | _FILLERS and bool(self.words & _BYSTANDERS or not self.words)

    def scale(self, units: dict[str, float]) -> float:
        return next((units[word] for word in sorted(self.words) if word in units), 1.0)

    def name_and_unit(self) -> tuple[str, str]:
        match = _LABEL.fullmatch(self.text[:200])
        name, unit = (match[1] or match[3], match[2] or match[4] or "") if match else (self.text, "")
        return name[:100], usual_unit(unit)[:100]


class Header(NamedTuple):
    path: Path
    line: int
    delimiter: str
    headings: list[Heading]

    def named(self, name: str) -> int:
        exact = [at for at, heading in enumerate(self.headings) if heading.text == name]
        alike = [at for at, heading in enumerate(self.headings) if heading.words == Heading.of(name).words]
        if len(found := exact or alike) > 1:
            raise InputError(f"{self.path}: {len(found)} columns are named `{name}`; rename one")
        if not found:
            raise InputError(f"{self.path}: no column `{name}`; {suggest(name, (h.text for h in self.headings))}")
        return found[0]

    def with_role(self, role: str) -> list[int]:
        return [at for at, heading in enumerate(self.headings) if heading.role == role]

    def only(self, candidates: list[int], option: str) -> int:
        if len(candidates) > 1:
            names = [self.headings[at].text for at in candidates]
            raise InputError(
                f"{self.path}: which column is the {option}: {', '.join(names)}? Say so, as in --{option} '{names[0]}'"
            )
        return candidates[0]

    def position(self, columns: Columns, prefer_metres: bool) -> tuple[int, int, bool] | None:
        """The two columns of a place, and whether they are in degrees."""
        pairs = [("longitude", "latitude"), ("x", "y")][:: -1 if prefer_metres else 1]
        for pair in sorted(pairs, key=lambda pair: not any(getattr(columns, role) for role in pair)):
            found = [[self.named(name)] if (name := getattr(columns, role)) else self.with_role(role) for role in pair]
            if all(found):
                return self.only(found[0], pair[0]), self.only(found[1], pair[1]), pair[0] == "longitude"
        return None


def rows_of(lines: list[str], delimiter: str) -> Iterator[tuple[int, list[str]]]:
    """Each row with the line that it ends on, counted from 1."""
    reader = csv.reader(map(str.lstrip, lines, repeat(" ")), delimiter=delimiter, skipinitialspace=True)
    return ((reader.line_num, row) for row in reader)


def find_header(path: Path, lines: list[str], columns: Columns) -> Header:
    """The first line that names both coordinates. Any lines above it are a title."""
    given = {role: Heading.of(name).words for role, name in columns._asdict().items() if name}
    for number, line in enumerate(lines[:_MAX_TITLE_LINES], 1):
        for delimiter in _DELIMITERS:
            cells = next(rows_of([line], delimiter), (0, []))[1]
            headings = [Heading.of(cell) for cell in cells[cells[:1] == ["#"] and delimiter == " " :]]
            roles = {heading.role for heading in headings}
            roles |= {role for role, words in given.items() if any(words == heading.words for heading in headings)}
            followed_by_numbers = any(re.match(r"[^A-Za-z]*\d", below) for below in lines[number : number + 1])
            if ({"x", "y"} <= roles or {"longitude", "latitude"} <= roles) and (
                delimiter != " " or followed_by_numbers
            ):
                return Header(path, number, delimiter, headings)
    first = next((line.strip()[:80] for line in lines if line.strip()), "")
    raise InputError(
        f"{path}: no header names a latitude and longitude, or an x and y (the file begins `{first}`); "
        "add a header row, or name the columns with --latitude and --longitude, or --x and --y"
    )
