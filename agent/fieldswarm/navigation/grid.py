"""Where a robot's centre may be, and the shortest ways through it."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fieldswarm.area.area import Area
from fieldswarm.arrays import Ints, Point
from fieldswarm.errors import InputError
from fieldswarm.navigation import _native
from fieldswarm.navigation.paths import Lane

MAX_REFINED_CELLS = 1_500_000


def shortest_path(free: ArrayLike, start: Sequence[int], goal: Sequence[int]) -> Ints:
    """The (row, column) cells of an optimal 8-connected path that cuts no corner, both ends included.

    The result has no rows if no path exists.
    """
    grid = np.asarray(free, bool)
    if grid.ndim != 2:
        raise InputError(f"`free` must be a two-dimensional grid, not one of shape {grid.shape}")
    for name, cell in (("start", start), ("goal", goal)):
        if len(cell) != 2 or not all(at % 1 == 0 and 0 <= at < size for at, size in zip(cell, grid.shape, strict=True)):
            raise InputError(f"{name} {tuple(cell)} is not a (row, column) of this {grid.shape} grid")
        if not grid[int(cell[0]), int(cell[1])]:
            raise InputError(f"{name} {tuple(cell)} is a blocked cell; choose a free one")
    return _native.shortest_path(grid, (int(start[0]), int(start[1])), (int(goal[0]), int(goal[1])))


class InflatedGrid:
    """Read-only once built, so jobs may share it with the control loop."""

    def __init__(self, area: Area, clearance_m: float) -> None:
        # Coarse cells are divided, so that robots can pass each other in a corridor one cell wide.
        wanted = math.ceil(3 * area.cell_m / clearance_m - 1e-9) if clearance_m < 2 * area.cell_m else 1
        parts = max(1, min(wanted, math.isqrt(MAX_REFINED_CELLS // area.free.size)))
        fine = area.free.repeat(parts, 0).repeat(parts, 1) if parts > 1 else area.free
        self.area, self.clearance_m, self.cell_m = area, clearance_m, area.cell_m / parts
        self._grid = _native.SearchGrid(fine, area.origin, self.cell_m, clearance_m)

    @cached_property
    def passable(self) -> Area:
        return replace(self.area, free=self._grid.mask(), cell_m=self.cell_m)

    @cached_property
    def wide(self) -> "InflatedGrid":
        """Where another robot has room to pass on either side."""
        return InflatedGrid(self.passable, 2 * (self.clearance_m + self.cell_m))

    def reachable(self, point: Point) -> Area:
        return replace(self.area, free=self._grid.component(self.snap(point)), cell_m=self.cell_m)

    def snap(self, point: Point) -> Point:
        """The nearest place where the robot fits."""
        return self._grid.snap(point)

    def admits(self, point: Point) -> bool:
        """Whether a robot can set out from here. From further off, the way to the road might cross anything."""
        if self.visible(point, point):
            return True
        limit_m, area = 2 * (self.clearance_m + self.cell_m), self.area
        if not all(-limit_m <= point[axis] - area.origin[axis] <= area.size_m[axis] + limit_m for axis in (0, 1)):
            return False
        nearest = self.snap(point)
        return math.dist(point, nearest) <= limit_m and self.visible(nearest, nearest)

    def visible(self, a: Point, b: Point) -> bool:
        return self._grid.visible(a, b)

    def route(self, start: Point, goal: Point, around: Sequence[Lane] = ()) -> list[Point] | None:
        """An any-angle route with both ends. If a lane covers the goal, it ends as near as it can."""
        return self._grid.route(start, goal, around) or None

    def refuge(
        self, start: Point, around: Sequence[Lane], wanted: Sequence[Lane], reach_m: float = math.inf
    ) -> list[Point] | None:
        """A route to the nearest place outside the wanted lanes."""
        return self._grid.refuge(start, around, wanted, reach_m) or None
