"""Points that stand for an area, where a map is summed."""

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools, Floats

LEAST = 16
_GOLDEN = (3 - 5**0.5) / 2
COMPASS = np.column_stack([np.cos(np.arange(8) * np.pi / 4), np.sin(np.arange(8) * np.pi / 4)])


def scatter(area: Area, pitch_m: float, random: np.random.Generator) -> Floats:
    """Evenly spread points in the area. They form no rows, which a route would learn to follow."""
    while True:
        columns, rows = (np.arange(-1, int(side / pitch_m) + 1) for side in area.size_m)
        east, north, phase = random.random(3)
        x = columns + (_GOLDEN * rows[:, None] + east) % 1
        y = rows[:, None] + (_GOLDEN * columns + phase) % 1 / 2 + north
        points = np.column_stack([x.ravel(), y.ravel()]) * pitch_m + area.origin
        points = points[area.contains(points)]
        pitch_m /= 2
        if len(points) >= LEAST:
            return np.asarray(points)


def within_reach(points: Floats, reachable: Area, distance_m: float) -> Bools:
    """Whether a robot can come about this near."""
    near = reachable.contains(points)
    around = points[~near, None] + distance_m * np.concatenate([COMPASS / 2, COMPASS])
    near[~near] = reachable.contains(around).any(1)
    return near
