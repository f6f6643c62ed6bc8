"""What robots log, and the table of samples that is read from it."""

import math
import struct
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from enum import IntEnum
from typing import Any, Literal, NamedTuple

import msgspec
import numpy as np
from numpy.typing import NDArray

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.swarm.messages import MalformedError

# The same bytes are stored and sent.
RECORD = np.dtype([
    ("time_s", "<f8"), ("x_m", "<f8"), ("y_m", "<f8"), ("value", "<f8"),
    ("confidence", "<f2"), ("channel", "u1"), ("kind", "u1"),
])  # fmt: skip
RECORD_LAYOUT = struct.Struct("<4de2B")
Records = NDArray[Any]
MAX_VALUE = 1e30
BLIND = 1  # as a track's channel: the robot was there, but was not reading its sensor
AT_HOME = "it is at home"  # ends the reason of a robot that finished there
_TEXT_LAYOUT = struct.Struct("<d24s3xB")  # a record with text in place of x, y and the value
_TEXT_BYTES = 24


class Kind(IntEnum):
    SAMPLE = 0  # a reading or an event at this place
    TRACK = 1  # the robot was here, and the value is its heading; a patrol logs one each sensor period
    CLOCK = 2  # the value is the UTC at this mission time, from the robot's GNSS
    EVENT = 3  # a piece of a `LoggedEvent`, which is a line of JSON


class LoggedEvent(NamedTuple):
    """A row of events.csv."""

    time_s: float
    robot: str  # of an order, whom it is for: nobody, if the whole fleet. A robot's own log leaves out its name
    kind: Literal["state", "order", "link"]
    event: str
    reason: str = ""
    zone: str = ""  # of a `keep-out`: its `Zone`, as JSON

    def as_records(self) -> list[bytes]:
        cells = self._replace(time_s=round(self.time_s, 2))
        line = msgspec.json.encode(cells if self.zone else cells[:-1]) + b"\n"
        pieces = (line[at : at + _TEXT_BYTES].ljust(_TEXT_BYTES) for at in range(0, len(line), _TEXT_BYTES))
        return [_TEXT_LAYOUT.pack(self.time_s, piece, Kind.EVENT) for piece in pieces]


def events_in(records: Records) -> Iterator[LoggedEvent]:
    raw = records[records["kind"] == Kind.EVENT].tobytes()
    for line in b"".join(piece for _, piece, _ in _TEXT_LAYOUT.iter_unpack(raw)).splitlines():
        with suppress(ValueError):  # a patrol may have forgotten the line's beginning
            yield msgspec.json.decode(line, type=LoggedEvent)


def last_time_s(raw: bytes) -> float:
    return float(RECORD_LAYOUT.unpack(raw[-RECORD.itemsize :])[0])


def parse_records(raw: bytes) -> Records:
    if len(raw) % RECORD.itemsize:
        raise MalformedError("records are cut short")
    for time_s, x_m, y_m, value, _, _, kind in RECORD_LAYOUT.iter_unpack(raw):
        in_range = abs(x_m) + abs(y_m) < 1e12 and abs(value) <= MAX_VALUE and kind <= Kind.CLOCK
        if not (abs(time_s) < 1e12 and (in_range or kind == Kind.EVENT)):
            raise MalformedError("a record is out of range")
    return np.frombuffer(raw, RECORD)


def _no_numbers() -> Floats:
    return np.empty(0)


def _no_indices() -> Ints:
    return np.empty(0, np.int64)


@dataclass(frozen=True, eq=False)
class Samples:
    """The one table of samples, a row for each, ordered by time. Tracks use it too, with headings as values.

    The columns after `names` may be left out.
    """

    times_s: Floats = field(default_factory=_no_numbers)  # since the mission's start
    robots: Ints = field(default_factory=_no_indices)  # indices into `names`
    points: Floats = field(default_factory=lambda: np.empty((0, 2)))
    values: Floats = field(default_factory=_no_numbers)
    names: tuple[str, ...] = ()
    channels: Ints = field(default_factory=_no_indices)  # indices into the mission's channels
    utc_s: Floats = field(default_factory=_no_numbers)  # since 1970; NaN where it is unknown
    confidence: Floats = field(default_factory=_no_numbers)  # the sensor's own, from 0 to 1; NaN where it gives none
    use: Floats = field(default_factory=_no_numbers)  # the surveyor's word: 1 keeps, 0 leaves out, NaN says nothing
    levels: Floats = field(default_factory=_no_numbers)  # the water level that has been taken from each value

    def __post_init__(self) -> None:
        for column, default in _DEFAULTS.items():
            if not len(getattr(self, column)):
                object.__setattr__(self, column, np.broadcast_to(default, len(self)))

    def __len__(self) -> int:
        return len(self.values)

    def select(self, which: Bools | Ints | slice) -> "Samples":
        if isinstance(which, np.ndarray) and which.dtype == bool and which.all():
            return self
        return Samples(names=self.names, **{column: getattr(self, column)[which] for column in _COLUMNS})

    def by_time(self) -> "Samples":
        """In order of time, with the robots that have rows in order of name, each name once."""
        used = np.flatnonzero(np.bincount(self.robots, minlength=len(self.names)))
        names = sorted({self.names[robot] for robot in used})
        robots = np.zeros(len(self.names), np.int64)
        robots[used] = [names.index(self.names[robot]) for robot in used]
        named = replace(self, names=tuple(names), robots=robots[self.robots])
        return named if (np.diff(self.times_s) >= 0).all() else named.select(np.argsort(self.times_s, kind="stable"))

    def of_channel(self, channel: int) -> "Samples":
        return self.select(self.channels == channel)

    def of_robot(self, name: str) -> "Samples":
        return self.select(self.robots == (self.names.index(name) if name in self.names else -1))

    def as_records(self, kind: Kind) -> Records:
        records = np.empty(len(self), RECORD)
        records["time_s"] = self.times_s
        records["value"] = self.values
        records["kind"] = kind
        records["x_m"], records["y_m"] = self.points.T
        records["confidence"] = self.confidence
        records["channel"] = self.channels
        return records

    @classmethod
    def join(cls, parts: Sequence["Samples"]) -> "Samples":
        """One part's rows after another's. Each part keeps its own robots."""
        columns = {column: np.concatenate([getattr(part, column) for part in parts]) for column in _COLUMNS}
        firsts = np.cumsum([0, *(len(part.names) for part in parts[:-1])])
        columns["robots"] += np.repeat(firsts, [len(part) for part in parts])
        return cls(names=tuple(name for part in parts for name in part.names), **columns)

    def after(self, earlier: "Samples") -> "Samples":
        """With an earlier mission's samples in front, at negative times."""
        if not len(earlier):
            return self
        columns = {column: getattr(earlier, column) for column in _COLUMNS}
        columns["times_s"] = earlier.times_s - earlier.times_s.max() - 1
        both = Samples.join([self, Samples(names=tuple(f"{name} (earlier)" for name in earlier.names), **columns)])
        return both.select(np.roll(np.arange(len(both)), len(earlier)))

    @classmethod
    def gather(cls, by_robot: dict[str, Records], kind: Kind, start_utc_s: float | None = None) -> "Samples":
        """Dated by each robot's own GNSS, or else by a peer's, or else by the operator's clock at the start."""
        clocks = {name: records[records["kind"] == Kind.CLOCK] for name, records in by_robot.items()}
        fleet_clock = np.sort(np.concatenate([np.empty(0, RECORD), *clocks.values()]), order="time_s")
        parts = [cls()]
        for name in sorted(by_robot):
            rows = by_robot[name][by_robot[name]["kind"] == kind]
            clock = clocks[name]
            times_s = rows["time_s"]
            clock = clock if len(clock) else fleet_clock
            utc_s = times_s + (math.nan if start_utc_s is None else start_utc_s)
            if len(clock):
                latest = np.maximum(np.searchsorted(clock["time_s"], times_s, "right") - 1, 0)
                utc_s = times_s + (clock["value"] - clock["time_s"])[latest]
            points = np.column_stack([rows["x_m"], rows["y_m"]])
            robots = np.zeros(len(rows), np.int64)
            values = rows["value"]
            channels = rows["channel"]
            confidence = rows["confidence"]
            parts.append(cls(times_s, robots, points, values, (name,), channels, utc_s, confidence))
        unsorted = cls.join(parts)
        return unsorted.select(np.argsort(unsorted.times_s, kind="stable"))


_DEFAULTS = {"channels": 0, "utc_s": math.nan, "confidence": math.nan, "use": math.nan, "levels": 0.0}
_COLUMNS = ("times_s", "robots", "points", "values", *_DEFAULTS)
