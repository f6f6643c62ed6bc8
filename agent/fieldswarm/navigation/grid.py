"""Where a robot's centre may be, and the shortest ways through it."""

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fieldswarm.area.area import Area
from fieldswarm.arrays import Ints, Point
from fieldswarm.errors import InputError
from fieldswarm.navigation import _native
from fieldswarm.navigation._native import Ground
from fieldswarm.swarm.messages import Zone

CELLS_PER_CLEARANCE = 6
MAX_REFINED_CELLS = 1_500_000
NO_GROUND = Ground()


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


def zone_edges(zones: Collection[Zone]) -> Ground:
    return Ground.join(Ground([*ring, ring[0]], zone.radius_m) for zone in zones for ring in zone.rings)


@dataclass(frozen=True, eq=False)
class InflatedGrid:
    """The cells that keep a clearance from every wall. It never changes, so jobs share it with the control loop."""

    area: Area
    clearance_m: float
    cell_m: float
    cells: _native.SearchGrid

    @classmethod
    def of(cls, area: Area, clearance_m: float) -> "InflatedGrid":
        # Coarse cells are divided, so that robots can pass each other in a corridor one cell wide.
        wanted = math.ceil(CELLS_PER_CLEARANCE * area.cell_m / clearance_m - 1e-9)
        parts = max(1, min(wanted, math.isqrt(MAX_REFINED_CELLS // area.free.size)))
        fine = area.free.repeat(parts, 0).repeat(parts, 1) if parts > 1 else area.free
        cell_m = area.cell_m / parts
        return cls(area, clearance_m, cell_m, _native.SearchGrid(fine, area.origin, cell_m, clearance_m))

    @property
    def passable(self) -> Area:
        return replace(self.area, free=self.cells.mask(), cell_m=self.cell_m)

    @cached_property
    def free_m2(self) -> float:
        return self.cells.count_free() * self.cell_m**2

    @property
    def slack_m(self) -> float:
        """How much wider than a robot its ground must be to hold an unbroken line of whole cells."""
        return 1.5 * self.cell_m

    def inset(self, inset_m: float) -> "InflatedGrid":
        """Routes keep this much further from the walls, except to get from their starts and to their goals."""
        return replace(self, cells=self.cells.inset(inset_m)) if inset_m else self

    def without_zones(self, zones: Collection[Zone]) -> "InflatedGrid":
        """A robot that finds itself in a zone may cross it to leave, unless it marks something solid."""
        solid, others = ([zone for zone in zones if (zone.source == "obstacle") == wanted] for wanted in (True, False))
        rings = [ring for zone in others for ring in zone.rings if len(ring) > 2]
        edges = zone_edges(others)
        zoned = replace(self, cells=self.cells.without_zones(edges, rings)) if edges else self
        return zoned.without(zone_edges(solid))

    def without(self, ground: Ground) -> "InflatedGrid":
        return replace(self, cells=self.cells.without(ground)) if ground else self

    def within(self, ground: Ground) -> "InflatedGrid":
        return replace(self, cells=self.cells.within(ground))

    def reached_from(self, point: Point) -> "InflatedGrid":
        return replace(self, cells=self.cells.reached_from(point))

    def reachable(self, point: Point) -> Area:
        return self.reached_from(self.snap(point)).passable

    def snap(self, point: Point) -> Point:
        """The nearest place where the robot fits."""
        return self.cells.snap(point)

    def fits(self, point: Point) -> bool:
        return self.cells.visible(point, point)

    def admits(self, point: Point) -> bool:
        """Whether a robot can set out from here. From further off, its way to the free cells might cross anything."""
        if self.fits(point):
            return True
        limit_m = 2 * (self.clearance_m + self.cell_m)
        area = self.area
        if not all(-limit_m <= point[axis] - area.origin[axis] <= area.size_m[axis] + limit_m for axis in (0, 1)):
            return False
        nearest = self.snap(point)
        return math.dist(point, nearest) <= limit_m and self.fits(nearest)

    def visible(self, a: Point, b: Point) -> bool:
        return self.cells.visible(a, b)

    def route(self, start: Point, goal: Point, traffic: Ground = NO_GROUND) -> list[Point] | None:
        """An any-angle route with both ends. Where the goal is closed or taken, it ends as near as it can."""
        return self.cells.route(start, goal, traffic) or None

    def refuge(self, start: Point, traffic: Ground, wanted: Ground, reach_m: float = math.inf) -> list[Point] | None:
        """A route to the nearest place off the wanted ground."""
        return self.cells.refuge(start, traffic, wanted, reach_m) or None

    def grow_shares(self, seeds: Sequence[Ground], quotas_m2: Sequence[float], pitch_m: float) -> list[Ground]:
        """Ground around each seed, of even size and clear of the others, made of squares of this side."""
        return self.cells.grow_shares(seeds, quotas_m2, pitch_m, self.clearance_m + self.slack_m + pitch_m / 2)
