"""Routes that keep to a region each, for robots that have no radio or may lose it."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import combinations, pairwise

import numpy as np
from numpy.typing import NDArray

from fieldswarm.area.grid import free_centres
from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.core.shallows import COMFORT
from fieldswarm.mapping.cells import cell_of, depth_inside, nearest_point, outlines, patches, resampled
from fieldswarm.navigation._native import Ground, SearchGrid, nearest_true, spread_owners
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length
from fieldswarm.navigation.sweep import Driver, Line, as_line, dots, runs, simplified
from fieldswarm.survey.basins import Flow
from fieldswarm.survey.coverage import Site
from fieldswarm.survey.lines import Survey
from fieldswarm.survey.routes import routes_over, with_way_home

SQUARES = 4000  # that the ground is cut into
IDLE_WORK = 0.02  # of the mean, in a square without lines, so that it too belongs to somebody
ROUNDS = 5
TAIL = 1.5  # spacings: the least room that a region needs beside its neighbours
GENTLE_BANK = 0.05  # the slope that regions allow for, where a boat has to pass along a bank
EVEN = 1.04  # the longest route over the mean, at which the shares are left as they are

Owners = NDArray[np.int32]  # of the grid's cells: a robot's number, -1 for nobody, or -2 if closed


@dataclass(frozen=True)
class Share:
    grid: InflatedGrid  # the robot's region
    lines: list[Line]
    route: Line  # without the way home
    length_m: float  # with it

    @classmethod
    def within(
        cls, grid: InflatedGrid, lines: Sequence[Line], site: Site, driver: Driver, so_far: Sequence[Line] = ()
    ) -> "Share":
        """The parts of the lines that lie on this grid, and a route over them."""
        ground = grid.passable
        dotted = [dots(line, site.cell_m) for line in lines]
        pieces = [simplified(line[run], site.cell_m / 4) for line in dotted for run in runs(ground.contains(line))]
        route = routes_over(pieces, site, grid, [driver], so_far, effort=1.0 if so_far else 0.5)[0]
        return cls(grid, pieces, route, length(with_way_home(grid, route, driver.home)))


def share_apart(
    survey: Survey, lines: Sequence[Line], grid: InflatedGrid, drivers: Sequence[Driver], apart_m: float
) -> list[Share]:
    """The most even of several rounds, each of which gives less ground to those whose routes were longer.

    The regions lie `apart_m` from each other. Where the ground is too narrow for that, one robot gets it all.
    """
    site = survey.site
    regions = _Regions(grid, np.array([grid.snap(driver.start) for driver in drivers]), apart_m, survey)
    work = regions.count(np.concatenate([dots(line, site.cell_m) for line in lines]))
    quotas_m = np.full(len(drivers), sum(map(length, lines)) / len(drivers) + site.cell_m)
    steps_m = np.zeros(len(drivers))
    best: list[Share] = []
    least_m = math.inf
    for _ in range(ROUNDS):
        grids = regions.grids(work, quotas_m + steps_m)
        shares = [Share.within(own, lines, site, driver) for own, driver in zip(grids, drivers, strict=True)]
        if (cost_m := _cost_m(lines, shares)) >= least_m:
            steps_m /= 2  # far lines bring a long trip with them, and a thin basin breaks off, so a step can overshoot
            continue
        best = shares
        least_m = cost_m
        lengths_m = np.array([share.length_m for share in shares])
        if lengths_m.max() <= EVEN * lengths_m.mean():
            break
        quotas_m = quotas_m + steps_m
        steps_m = np.maximum((lengths_m.mean() - lengths_m) / 2, -quotas_m / 2)
    return best


def _cost_m(lines: Sequence[Line], shares: Sequence[Share]) -> float:
    """The longest route, if the lines that lie between the regions were shared out too."""
    lost_m = sum(map(length, lines)) - sum(length(line) for share in shares for line in share.lines)
    return max(share.length_m for share in shares) + 2 * lost_m / len(shares)


def strip_m(grid: InflatedGrid) -> float:
    """Between two regions whose robots each hold all of their own."""
    return 2 * (grid.clearance_m + grid.slack_m) + grid.cell_m


def grounds_of(shares: Sequence[Share], grid: InflatedGrid, taken: Bools) -> list[Ground]:
    """What each robot has to hold to use its region: all that is nearer to it than to another, less `taken` cells."""
    fine = grid.passable
    pitch_m = max(math.sqrt(grid.free_m2 / SQUARES), 2 * grid.cell_m)
    depth_m = strip_m(grid) / 2 + pitch_m / 2
    owners = np.full(fine.free.shape, -1)
    for robot, share in enumerate(shares):
        owners[share.grid.cells.mask()] = robot
    margin = math.ceil(2 * depth_m / grid.cell_m)  # so that the grid's own edge is no border
    owners = np.pad(owners, margin, constant_values=-1)
    owners = owners.ravel()[nearest_true(owners >= 0)]
    x_m, y_m = np.subtract(fine.origin, margin * grid.cell_m).tolist()
    # Ground reaches over the shore, so the land beside taken cells is taken too.
    taken = np.pad(taken, margin)
    taken = taken.ravel()[nearest_true(taken | np.pad(fine.free, margin))]
    clear = depth_inside(replace(fine, free=~taken)) > pitch_m / 2 + 2 * grid.cell_m
    grounds = []
    for robot, share in enumerate(shares):
        own = replace(fine, free=owners == robot, origin=(x_m, y_m))
        core = replace(own, free=clear & (depth_inside(own) > depth_m))
        lines = [simplified(ring, 0.8 * grid.cell_m) for ring in outlines(core)]
        for row in range(0, len(core.free), int(pitch_m / grid.cell_m)):
            ends = (np.array([(row, run.start), (row, run.stop - 1)]) for run in runs(core.free[row]))
            lines += [as_line(core.centres(pair)) for pair in ends]
        wide = Ground.join(Ground(line, depth_m - grid.cell_m) for line in lines)
        narrows = [leg for leg in pairwise(share.route) if wide.inside_length(*leg, grid.clearance_m) < math.dist(*leg)]
        grounds.append(Ground.join([wide, *(Ground(leg, grid.clearance_m + grid.slack_m) for leg in narrows)]))
    return grounds


def _box(cells: Bools, margin: int) -> tuple[slice, ...]:
    """The rows and the columns that hold them, or all if there are none."""
    spans = (np.asarray(cells.any(axis)) for axis in (1, 0))
    return tuple(slice(max(0, span.argmax() - margin), len(span) - span[::-1].argmax() + margin) for span in spans)


class _Regions:
    def __init__(self, grid: InflatedGrid, starts: Floats, apart_m: float, survey: Survey) -> None:
        self._site = site = survey.site
        self._bank_m = COMFORT * (site.fleet.min_depth_m or 0.0) / GENTLE_BANK
        self._spacing_m = site.spacing_m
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
        self._fan_m = len(starts) * (apart_m + self._squares.cell_m)  # within which the robots spread out
        self._centres = centres = free_centres(self._squares)
        springs: list[int] = []
        for start in starts:
            away_m = np.hypot(*(centres - start).T)
            away_m[springs] = np.inf
            springs.append(int(away_m.argmin()))
        self._flow = Flow(free, np.argwhere(free)[springs])
        self._laid = survey.lanes.lay(site.where(resampled(passable, site.cells)))

    def count(self, points: Floats) -> Floats:
        counts = np.zeros(self._squares.free.shape)
        np.add.at(counts, cell_of(self._squares, points), 1)
        return np.asarray(counts[self._squares.free] + IDLE_WORK * len(points) / len(self._centres))

    def grids(self, work: Floats, quotas: Floats) -> list[InflatedGrid]:
        """What a robot cannot reach within its basin goes to a neighbour that can."""
        passable = self._passable
        nobody = np.where(passable.free, -1, -2).astype(np.int32)
        robots = self._without_tails(self._flow.basins(work, quotas))
        centres = self._laid.centres
        # Squares are too coarse to part robots that stand close together, so there the nearest robot decides.
        away_m = np.abs((centres @ (1, 1j))[:, None] - self._starts @ (1, 1j)).min(1)
        seeded = away_m > self._squares.cell_m
        owners = nobody.copy()
        owners[cell_of(passable, centres[seeded])] = self._by_lanes(
            robots, away_m > len(self._starts) * self._spacing_m
        )[seeded]
        reached_m2 = 0.0
        while True:
            owners = self._spread(owners)
            if self._bank_m and (kept := self._without_ledges(owners)) is not owners:
                owners = self._spread(kept)
            grids = [self._region(owners, robot) for robot in range(len(self._starts))]
            before_m2 = reached_m2
            reached_m2 = sum(grid.free_m2 for grid in grids)
            if reached_m2 <= 1.01 * before_m2 or reached_m2 > 0.99 * self._grid.free_m2:
                return grids
            owners = nobody.copy()
            for robot, grid in enumerate(grids):
                owners[grid.cells.mask()] = robot

    def _spread(self, owners: Owners) -> Owners:
        owners[cell_of(self._passable, self._starts)] = np.arange(len(self._starts))
        return spread_owners(np.pad(owners, 1, constant_values=-2))[1:-1, 1:-1]

    def _without_ledges(self, owners: Owners) -> Owners:
        """A boat gets no ground that it could reach only between a neighbour and a bank, since a shoal may bar that."""
        site = self._site
        centres = self._laid.centres
        cells = cell_of(site.cells, centres)
        robots = owners[cell_of(self._passable, centres)]
        half_m = self._apart_m / 2
        for robot, start in enumerate(self._starts):
            own = robots == robot
            room_m = site.distances_m(centres[(robots >= 0) & ~own], centres)
            offshore_m = site.offshore_m[cells] - np.maximum(half_m - room_m, 0)  # once it keeps its distance
            ledge = (offshore_m < self._bank_m) & (room_m < self._bank_m + half_m)
            launch = np.hypot(*(centres - start).T) < self._fan_m
            ways = np.zeros_like(site.cells.free)
            ways[cells] = own & (launch | ~ledge)
            sure = np.zeros_like(ways)
            for patch in patches(site.where(ways), centres[own & launch]):
                sure |= patch.free
            # It keeps a corner where a border meets a bank, and ground that no neighbour could take over.
            beyond = own & (site.distances_m(free_centres(site.where(sure)), centres) > 2 * self._bank_m)
            if sure.any() and (room_m[beyond] < 2 * site.cell_m).any():
                robots[own & ~sure[cells]] = -1
                owners = np.where((owners == robot) & ~resampled(site.where(sure), self._passable), -1, owners)
        return owners

    def _by_lanes(self, robots: Ints, may_change: Bools) -> Ints:
        """Each cell goes with its stretch of lane, so that borders run between lanes. Narrow ways stay as they are."""
        squares = self._squares
        laid = self._laid
        owners = np.full(squares.free.shape, -1)
        owners[squares.free] = robots
        wide = np.zeros_like(squares.free)
        for robot in range(len(self._starts)):
            core = depth_inside(replace(squares, free=(owners == robot) | (owners < 0))) > self._spacing_m
            core &= owners == robot
            wide |= (owners == robot) & (depth_inside(replace(squares, free=~core)) < TAIL * self._spacing_m)
        way = np.column_stack([laid.directions.real, laid.directions.imag]) * self._spacing_m
        along = np.array([owners[cell_of(squares, laid.feet + step * way)] for step in np.linspace(-1.5, 1.5, 7)])
        votes = np.array([np.count_nonzero(along == robot, 0) for robot in range(len(self._starts))])
        own = cell_of(squares, laid.centres)
        return np.where(may_change & wide[own] & votes.any(0), votes.argmax(0), owners[own])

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
        grid = self._grid
        start = self._starts[robot]
        (south, north), (west, east) = cell_of(self._passable, np.array([start - self._fan_m, start + self._fan_m]))
        near = np.s_[south : north + 1, west : east + 1]
        around = _box(owners == robot, math.ceil(self._apart_m / grid.cell_m))
        free = np.zeros(owners.shape, bool)
        free[around] = self._clear_of_others(owners[around], robot, self._apart_m / 2)
        options = []
        for inset_m in np.unique(np.linspace(self._least_inset_m, self._apart_m / 2, 4))[::-1].tolist():
            free[near] = self._clear_of_others(owners[near], robot, inset_m)
            reached = np.zeros_like(free)
            if free[cell_of(self._passable, start[None])].item():  # or it would cross another's to get there
                x_m, y_m = np.add(grid.area.origin, (around[1].start * grid.cell_m, around[0].start * grid.cell_m))
                cells = SearchGrid(free[around], (x_m, y_m), grid.cell_m, 0.0)
                reached[around] = cells.reached_from((start[0], start[1])).mask()
            options.append(reached)
            count = np.count_nonzero(reached)
            if count > min(np.count_nonzero(reached[near]), 0.8 * np.count_nonzero(owners[around] == robot)):
                break
        else:
            reached = options[0]
        return replace(grid, cells=SearchGrid(reached, grid.area.origin, grid.cell_m, 0.0))

    def _clear_of_others(self, owners: Owners, robot: int, inset_m: float) -> Bools:
        if not inset_m:
            return np.asarray(owners == robot)
        margin = math.ceil(inset_m / self._grid.cell_m)  # so that the grid's own edge is no border
        not_foreign = np.pad((owners == robot) | (owners < 0), margin, constant_values=True)
        clear = SearchGrid(not_foreign, (0, 0), self._grid.cell_m, inset_m).mask()
        return np.asarray(clear[margin:-margin, margin:-margin] & (owners == robot))
