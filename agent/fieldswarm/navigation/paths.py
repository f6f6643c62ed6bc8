"""Polylines as short lists of points, which plain Python handles faster than NumPy."""

from collections.abc import Sequence
from math import dist

from fieldswarm.arrays import Point

Lane = tuple[Sequence[Point], float]  # a path, and the distance to keep from it


def length(path: Sequence[Point]) -> float:
    return sum(map(dist, path, path[1:]))


def between(a: Point, b: Point, share: float) -> Point:
    return a[0] + (b[0] - a[0]) * share, a[1] + (b[1] - a[1]) * share


def split(path: Sequence[Point], along_m: float) -> tuple[list[Point], list[Point]]:
    """The path up to this distance along it, and the rest. They share the point of the cut."""
    for index in range(1, len(path)):
        if along_m <= 0:
            return list(path[:index]), list(path[index - 1 :])
        piece_m = dist(path[index - 1], path[index])
        if along_m < piece_m:
            cut = between(path[index - 1], path[index], along_m / piece_m)
            return [*path[:index], cut], [cut, *path[index:]]
        along_m -= piece_m
    return list(path), list(path[-1:])
