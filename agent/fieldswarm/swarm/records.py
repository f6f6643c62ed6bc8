"""What robots log, and the log's content as plain arrays."""

import struct
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.swarm.messages import MalformedError

# The same bytes are stored and sent.
RECORD = np.dtype([("time_s", "<f8"), ("x_m", "<f8"), ("y_m", "<f8"), ("value", "<f8"), ("kind", "u1")])
RECORD_LAYOUT = struct.Struct("<4dB")
Records = NDArray[Any]
MAX_VALUE = 1e30


class Kind(IntEnum):
    SAMPLE = 0  # a reading or an event at this place
    TRACK = 1  # the robot was here, and the value is its heading; a patrol logs one each sensor period


def last_time_s(raw: bytes) -> float:
    return float(RECORD_LAYOUT.unpack(raw[-RECORD.itemsize :])[0])


def parse_records(raw: bytes) -> Records:
    if len(raw) % RECORD.itemsize:
        raise MalformedError("records are cut short")
    for time_s, x_m, y_m, value, kind in RECORD_LAYOUT.iter_unpack(raw):
        if not (abs(time_s) + abs(x_m) + abs(y_m) < 1e12 and abs(value) <= MAX_VALUE and kind <= Kind.TRACK):
            raise MalformedError("a record is out of range")
    return np.frombuffer(raw, RECORD)


@dataclass(frozen=True, eq=False)
class Samples:
    """Records of one kind from many robots, ordered by time and then by robot."""

    times_s: Floats = field(default_factory=lambda: np.empty(0))
    robots: Ints = field(default_factory=lambda: np.empty(0, np.int64))  # indices into `names`
    points: Floats = field(default_factory=lambda: np.empty((0, 2)))
    values: Floats = field(default_factory=lambda: np.empty(0))
    names: tuple[str, ...] = ()

    def __len__(self) -> int:
        return len(self.values)

    def select(self, which: Bools | Ints | slice) -> "Samples":
        return Samples(self.times_s[which], self.robots[which], self.points[which], self.values[which], self.names)

    @classmethod
    def gather(cls, by_robot: dict[str, Records], kind: Kind) -> "Samples":
        names = tuple(sorted(by_robot))
        parts = [by_robot[name][by_robot[name]["kind"] == kind] for name in names]
        rows = np.concatenate([np.empty(0, RECORD), *parts])
        robots = np.repeat(np.arange(len(names)), [len(part) for part in parts])
        unsorted = cls(rows["time_s"], robots, np.column_stack([rows["x_m"], rows["y_m"]]), rows["value"], names)
        return unsorted.select(np.argsort(unsorted.times_s, kind="stable"))
