"""What a log's reader is asked, and what it finds."""

from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fieldswarm.arrays import Floats, Ints

MAX_LOG_BYTES = 200_000_000
DAY_S = 86_400


class Columns(NamedTuple):
    """Names that the user gave, where the usual ones do not settle it."""

    value: str | None = None
    x: str | None = None
    y: str | None = None
    longitude: str | None = None
    latitude: str | None = None


class LeftOut(NamedTuple):
    path: Path
    line: int
    reason: str


@dataclass(frozen=True)
class Log:
    path: Path
    lines: Ints
    times_s: Floats
    sources: list[str]  # who took each sample
    places: Floats  # rows of (longitude, latitude) if geographic, or else of (x, y)
    geographic: bool
    values: Floats
    name: str
    unit: str
    left_out: list[LeftOut]
    timed: bool = True


def numbered(sources: list[str]) -> tuple[tuple[str, ...], Ints]:
    """The distinct names in order, and each source's place among them."""
    places = {name: place for place, name in enumerate(sorted(set(sources)))}
    return tuple(places), np.fromiter(map(places.__getitem__, sources), np.int64, len(sources))
