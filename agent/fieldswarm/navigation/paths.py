"""Polylines as short lists of points, which plain Python handles faster than NumPy."""

import math
from collections.abc import Sequence
from itertools import accumulate
from math import dist

from fieldswarm.arrays import Point

EXACT = 1e-3  # the share of a length that rounding may change
BARELY = 0.99  # of its reach: a robot that has stopped at the edge of some ground is not on it


def wrap(angle_rad: float) -> float:
    return (angle_rad + math.pi) % math.tau - math.pi


def bearing(a: Point, b: Point) -> float:
    return math.atan2(b[1] - a[1], b[0] - a[0])


def towards(point: Point, heading_rad: float, distance_m: float) -> Point:
    return point[0] + distance_m * math.cos(heading_rad), point[1] + distance_m * math.sin(heading_rad)


def length(path: Sequence[Point]) -> float:
    return sum(map(dist, path, path[1:]))


def distances(path: Sequence[Point]) -> list[float]:
    """How far along the path each of its points is."""
    return list(accumulate(map(dist, path, path[1:]), initial=0.0))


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


def project(path: Sequence[Point], point: Point, within_m: float) -> float:
    """How far along the path's first `within_m` it comes nearest to the point. Of equals, the furthest."""
    along_m = 0.0
    best_m = 0.0
    least_m = math.inf
    for index in range(1, len(path)):
        (ax, ay) = path[index - 1]
        (bx, by) = path[index]
        if piece_m := math.hypot(bx - ax, by - ay):
            foot_m = ((point[0] - ax) * (bx - ax) + (point[1] - ay) * (by - ay)) / piece_m
            foot_m = max(0.0, min(foot_m, piece_m, within_m - along_m))
            away_m = math.hypot(
                ax + (bx - ax) * foot_m / piece_m - point[0], ay + (by - ay) * foot_m / piece_m - point[1]
            )
            if away_m <= least_m + 1e-9:
                best_m = along_m + foot_m
                least_m = away_m
        if (along_m := along_m + piece_m) >= within_m:
            break
    return best_m
