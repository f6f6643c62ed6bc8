"""Routes that keep to a region each, for robots that have no radio or may lose it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np
from numpy.typing import NDArray

from fieldswarm.area.grid import free_centres
from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.navigation._native import SearchGrid, spread_owners
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length
from fieldswarm.navigation.sweep import Driver, Line, dots, runs, simplified
from fieldswarm.survey.basins import Flow
from fieldswarm.survey.cells import cell_of, nearest_point
from fieldswarm.survey.coverage import Site
from fieldswarm.survey.routes import routes_over, with_way_home

SQUARES = 4000  # that the ground is cut into
IDLE_WORK = 0.02  # of the mean, in a square without lines, so that it too belongs to somebody
APART_WORTH = 1.7  # how much longer a fleet's routes may be, if they keep to a region each
TAIL = 1.5  # spacings: the least room that a region needs beside its neighbours
EVEN = 1.04  # the longest route over the mean, at which the shares are left as they are

Owners = NDArray[np.int32]  # of the grid's cells: a robot's number, -1 for nobody, or -2 if closed


@dataclass(frozen=True)
class Share:
    grid: InflatedGrid  # the robot's region
    lines: list[Line]
    route: Line  # without the way home
    length_m: float  # with it


def team_routes(
    lines: Sequence[Line],
    site: Site,
    grid: InflatedGrid,
    drivers: Sequence[Driver],
    apart: bool,
    so_far: Sequence[Line] = (),
) -> list[Line]:
    """With `apart`, routes mingle only if that saves much, since a silent robot keeps to the ground around its own."""
    mingled = routes_over(lines, site, grid, drivers, so_far)
    if not (apart and lines and drivers[1:]):
        return mingled
    longest_m = max(
        length(with_way_home(grid, route, driver.home)) for route, driver in zip(mingled, drivers, strict=True)
    )
    shares = share_apart(site, lines, grid, drivers, 0.0, rounds=4)
    return [share.route for share in shares] if _cost_m(lines, shares) < APART_WORTH * longest_m else mingled


def share_apart(
    site: Site, lines: Sequence[Line], grid: InflatedGrid, drivers: Sequence[Driver], apart_m: float, rounds: int
) -> list[Share]:
    """The most even of several rounds, each of which gives less ground to those whose routes were longer.

    The regions lie `apart_m` from each other. Where the ground is too narrow for that, one robot gets it all.
    """
    dotted = [dots(line, site.cell_m) for line in lines]
    starts = np.array([grid.snap(driver.start) for driver in drivers])
    regions = _Regions(grid, starts, apart_m, site)
    work = regions.count(np.concatenate(dotted))
    quotas_m = np.full(len(drivers), sum(map(len, dotted)) * site.cell_m / len(drivers))
    tries = []
    for _ in range(rounds):
        shares = []
        for own, driver in zip(regions.grids(work, quotas_m), drivers, strict=True):
            ground = own.passable
            pieces = [simplified(line[run], site.cell_m / 4) for line in dotted for run in runs(ground.contains(line))]
            route = routes_over(pieces, site, own, [driver], effort=0.5)[0]
            shares.append(Share(own, pieces, route, length(with_way_home(grid, route, driver.home))))
        tries.append(shares)
        lengths_m = np.array([share.length_m for share in shares])
        if lengths_m.max() <= EVEN * lengths_m.mean():
            break
        quotas_m = np.maximum(quotas_m + 0.9 * (lengths_m.mean() - lengths_m), quotas_m / 3)
    return min(tries, key=lambda shares: _cost_m(lines, shares))


def _cost_m(lines: Sequence[Line], shares: Sequence[Share]) -> float:
    """The longest route, if the lines that lie between the regions were shared out too."""
    lost_m = sum(map(length, lines)) - sum(length(line) for share in shares for line in share.lines)
    return max(share.length_m for share in shares) + 2 * lost_m / len(shares)


class _Regions:
    def __init__(self, grid: InflatedGrid, starts: Floats, apart_m: float, site: Site) -> None:
        self._tail_m = TAIL * site.spacing_m
        # Hulls never touch, unless the starts themselves are that close.
        room_m = min((math.dist(a, b) for a, b in combinations(starts, 2)), default=math.inf) / 3 - grid.cell_m
        self._least_inset_m = max(0.0, min(site.fleet.radius_m + site.fleet.position_error_m / 2, apart_m / 2, room_m))
        self._grid = grid
        self._passable = passable = grid.passable
        self._starts = starts
        self._apart_m = apart_m
        # A square is free if any part of it is, so that no narrow way is lost.
        merge = max(1, round(math.sqrt(grid.free_m2 / SQUARES) / grid.cell_m))
        free = np.pad(passable.free, [(0, -side % merge) for side in passable.free.shape])
        free = np.asarray(free.reshape(len(free) // merge, merge, -1, merge).any(axis=(1, 3)))
        self._squares = replace(passable, free=free, cell_m=merge * grid.cell_m)
        self._centres = centres = free_centres(self._squares)
        springs: list[int] = []
        for start in starts:
            away_m = np.hypot(*(centres - start).T)
            away_m[springs] = np.inf
            springs.append(int(away_m.argmin()))
        self._flow = Flow(free, np.argwhere(free)[springs])

    def count(self, points: Floats) -> Floats:
        counts = np.zeros(self._squares.free.shape)
        np.add.at(counts, cell_of(self._squares, points), 1)
        return np.asarray(counts[self._squares.free] + IDLE_WORK * len(points) / len(self._centres))

    def grids(self, work: Floats, quotas: Floats) -> list[InflatedGrid]:
        """What a robot cannot reach within its basin goes to a neighbour that can."""
        passable = self._passable
        nobody = np.where(passable.free, -1, -2).astype(np.int32)
        robots = self._without_tails(self._flow.basins(work, quotas))
        # Squares are too coarse to part robots that stand close together, so there the nearest robot decides.
        away_m = np.linalg.norm(self._centres[:, None] - self._starts, axis=2)
        seeded = passable.contains(self._centres) & (away_m.min(1) > self._squares.cell_m)
        owners = nobody.copy()
        owners[cell_of(passable, self._centres[seeded])] = robots[seeded]
        reached_m2 = 0.0
        while True:
            owners[cell_of(passable, self._starts)] = np.arange(len(self._starts))
            owners = spread_owners(np.pad(owners, 1, constant_values=-2))[1:-1, 1:-1]
            grids = [self._region(owners, robot) for robot in range(len(self._starts))]
            before_m2, reached_m2 = reached_m2, sum(grid.free_m2 for grid in grids)
            if reached_m2 <= 1.01 * before_m2 or reached_m2 > 0.99 * self._grid.free_m2:
                return grids
            owners = nobody.copy()
            for robot, grid in enumerate(grids):
                owners[grid.cells.mask()] = robot

    def _without_tails(self, robots: Ints) -> Ints:
        """A basin thins out downstream, where it would be all border. Upstream its thin part is the way in."""
        for robot in range(len(self._starts)):
            own = robots == robot
            foreign = ~own & (robots >= 0)
            room_m = nearest_point(self._squares, self._centres[foreign], self._centres)[1]
            core = np.flatnonzero(own & (room_m > self._tail_m))
            nearest, away_m = nearest_point(self._squares, self._centres[core], self._centres)
            if len(core):
                downstream = self._flow.potential < self._flow.potential[core[nearest]]
                robots = np.where(own & downstream & (away_m > self._tail_m + self._squares.cell_m), -1, robots)
        return robots

    def _region(self, owners: Owners, robot: int) -> InflatedGrid:
        """Near its start it may come closer to the others, if it could not get out otherwise."""
        grid, start = self._grid, self._starts[robot]
        fan_m = len(self._starts) * (self._apart_m + self._squares.cell_m)
        (south, north), (west, east) = cell_of(self._passable, np.array([start - fan_m, start + fan_m]))
        near = np.s_[south : north + 1, west : east + 1]
        free = self._clear_of_others(owners, robot, self._apart_m / 2)
        options = []
        for inset_m in np.unique(np.linspace(self._least_inset_m, self._apart_m / 2, 4))[::-1].tolist():
            free[near] = self._clear_of_others(owners[near], robot, inset_m)
            fits = free[cell_of(self._passable, start[None])].item()  # or it would cross another's to get there
            own = replace(grid, cells=SearchGrid(free & fits, grid.area.origin, grid.cell_m, 0.0))
            options.append(own.reached_from((start[0], start[1])))
            beyond = options[-1].cells.mask()
            beyond[near] = False
            if beyond.any() or options[-1].free_m2 > 0.8 * np.count_nonzero(owners == robot) * grid.cell_m**2:
                return options[-1]
        return options[0]

    def _clear_of_others(self, owners: Owners, robot: int, inset_m: float) -> Bools:
        if not inset_m:
            return np.asarray(owners == robot)
        margin = math.ceil(inset_m / self._grid.cell_m)  # so that the grid's own edge is no border
        not_foreign = np.pad((owners == robot) | (owners < 0), margin, constant_values=True)
        clear = SearchGrid(not_foreign, (0, 0), self._grid.cell_m, inset_m).mask()
        return np.asarray(clear[margin:-margin, margin:-margin] & (owners == robot))
