"""Parallel lanes over an area, joined into one path and shared between robots."""

import math
from collections.abc import Sequence

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Point
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length, split

Piece = tuple[Point, Point]
_ROUTES_TRIED = 6  # of the nearest lane ends as the crow flies


def breadth_m(ground: Area, axis: int) -> float:
    """Across lanes that run along x (axis 0) or y (axis 1)."""
    used = np.flatnonzero(ground.free.any(1 - axis))
    return float(used[-1] + 1 - used[0]) * ground.cell_m


def lane_pieces(ground: Area, lanes: int, axis: int, inset: float = 0.0) -> list[Piece]:
    """Each free stretch of each lane, shortened at both ends by `inset` lane spacings."""
    free = ground.free.T if axis else ground.free
    spacing = breadth_m(ground, axis) / ground.cell_m / lanes
    pieces = []
    for line in np.unique((free.any(1).argmax() + spacing * (np.arange(lanes) + 0.5)).astype(int)):
        for first, after in np.flatnonzero(np.diff(free[line], prepend=False, append=False)).reshape(-1, 2):
            trim = min(int(spacing * inset), (after - first - 1) // 2)
            ends = np.array([[line, first + trim], [line, after - 1 - trim]])
            a, b = ground.centres(ends[:, ::-1] if axis else ends).tolist()
            pieces.append(((a[0], a[1]), (b[0], b[1])))
    return pieces


def join(grid: InflatedGrid, pieces: Sequence[Piece], start: Point | None = None) -> list[Point]:
    """One path over all the pieces, going on each time to the nearest end."""
    ends = np.array(pieces).reshape(-1, 2)
    left, path = np.ones(len(ends), bool), [start or pieces[0][0]]
    while left.any():
        crow_m = np.where(left, np.hypot(*(ends - path[-1]).T), np.inf)
        best_m, best, way = math.inf, int(crow_m.argmin()), None
        for end in np.argsort(crow_m)[:_ROUTES_TRIED].tolist():
            route = grid.route(path[-1], pieces[end // 2][end % 2]) if crow_m[end] < best_m else None
            if route and length(route) < best_m:
                best_m, best, way = length(route), end, route
        left[[best, best ^ 1]] = False
        if way:
            path += [*way[1:], pieces[best // 2][1 - best % 2]]
    return path


def share_out(
    grid: InflatedGrid, path: list[Point], starts: Sequence[Point], homes: Sequence[Point] | None, budget_m: float
) -> tuple[list[list[Point]], bool]:
    """Consecutive parts of the path, one for each start and each within the budget; and whether they cover it."""

    def transit_m(a: Point, b: Point) -> float:
        route = grid.route(a, b)
        return length(route) if route else math.inf

    parts: list[list[Point]] = [[] for _ in starts]
    waiting = list(range(len(starts)))
    while waiting and len(path) > 1:
        out_m, robot = min((transit_m(starts[robot], path[0]), robot) for robot in waiting)
        waiting.remove(robot)
        taken_m = min(budget_m - out_m, length(path) + 1e-6)
        while homes and taken_m > 0:
            excess_m = out_m + taken_m + transit_m(split(path, taken_m)[1][0], homes[robot]) - budget_m
            if excess_m <= 0:
                break
            taken_m -= max(excess_m / 2, budget_m / 200)
        if taken_m > 0:
            parts[robot], path = split(path, taken_m)
    return parts, len(path) == 1
