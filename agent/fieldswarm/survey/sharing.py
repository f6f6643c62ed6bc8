"""Shares the lines between robots that may have to work in silence, and so keep to a region each."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from statistics import fmean
from typing import NamedTuple

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import free_centres
from fieldswarm.arrays import Bools
from fieldswarm.mapping.cells import resampled
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length
from fieldswarm.navigation.sweep import Driver, Line, as_line, dots
from fieldswarm.survey.lines import Survey
from fieldswarm.survey.regions import Share, grounds_of, share_apart, strip_m
from fieldswarm.survey.routes import OVERHEAD, routes_over, with_way_home

CAUTION = 1.2  # on the time that routes need, before they are counted on
UNEVEN = 0.06  # of the distance that a robot can yet drive: by how much a route may be longer than the mean
SHORTEST_GAIN = 8  # spacings, that new regions must be able to save
FEW = 0.1  # of the lanes that the open ground would take, which one robot drives if it has the time
APART_WORTH = 1.3  # how much longer a fleet's routes may be, if they keep to a region each


LinesOn = Callable[[Area, Sequence[Driver]], list[Line]]  # those that these robots should drive on this ground


class Division(NamedTuple):
    regions: dict[str, Ground]
    routes: dict[str, Line]  # of the robots that have work, without the way home
    longest_m: float = 0.0  # with it, and with a share of the lines that no region holds
    mean_m: float = 0.0
    lines: Sequence[Line] = ()  # that the routes drive


@dataclass
class Sharing:
    survey: Survey
    grid: InflatedGrid
    drivers: Sequence[Driver]
    so_far: Mapping[str, Line]  # each driver's route, by its name
    divided: bool = False  # whether the regions were found wanting

    def best(
        self,
        regions: dict[str, Ground],
        lines: list[Line],
        lines_on: LinesOn,
        range_m: float,
        awaits: bool,
        taken: Bools,
    ) -> Division:
        """Regions change only for a clear gain. With `awaits`, the robots on the `taken` cells may yet come to help."""
        site = self.survey.site
        kept = self.within(regions, lines, lines_on)
        busy = bool(kept.routes)
        few = sum(map(length, lines)) < FEW * self.grid.free_m2 / site.spacing_m
        if awaits and few and not busy:
            return kept
        if few and not busy:
            kept = self.within(self._for_one(lines, taken), lines, lines_on)
        kept_m = kept.longest_m
        uneven_m = max(UNEVEN * range_m, SHORTEST_GAIN * site.spacing_m)
        if kept.routes and (kept_m - kept.mean_m < uneven_m or (few and kept_m * CAUTION < range_m)):
            return kept
        self.divided = True
        fresh = self.afresh(lines, lines_on, taken, range_m)
        fresh_m = fresh.longest_m
        if awaits and fresh_m * CAUTION > range_m:
            return kept
        if busy and fresh_m * (1 if fresh.regions else self._apart_worth) > (1 - UNEVEN) * kept_m:
            return kept
        return fresh

    def afresh(self, lines: list[Line], lines_on: LinesOn, taken: Bools, range_m: float = math.inf) -> Division:
        """Routes mingle if some robot gets no room, or if regions cost too much and the range cannot spare that."""
        apart_m = strip_m(self.grid) - 2 * self._overlap_m
        shares = share_apart(self.survey, lines, self.grid, self.drivers, apart_m)
        apart = self.within(dict(zip(self.so_far, grounds_of(shares, self.grid, taken), strict=True)), lines, lines_on)
        # A robot with no room could not move at all, once the others had fallen silent.
        has_room = all(share.grid.free_m2 > self.survey.site.spacing_m**2 for share in shares)
        if has_room and self.survey.table.specification and apart.longest_m * OVERHEAD < range_m:
            return apart
        mingled = self.mingled(lines_on(self.grid.passable, self.drivers))
        return apart if has_room and apart.longest_m < self._apart_worth * mingled.longest_m else mingled

    def within(self, regions: dict[str, Ground], lines: list[Line], lines_on: LinesOn) -> Division:
        site = self.survey.site
        routes = {}
        driven = []
        lengths_m = []
        held = np.zeros_like(site.cells.free)
        for (name, so_far), driver in zip(self.so_far.items(), self.drivers, strict=True):
            lengths_m.append(0.0)
            if regions.get(name):
                grid = self.grid.within(regions[name].widened(self._overlap_m))
                grid = grid.reached_from(grid.snap(driver.start))
                share = Share.within(grid, lines_on(grid.passable, [driver]), site, driver, [so_far])
                held |= resampled(grid.passable, site.cells)
                if share.route[1:]:
                    routes[name] = share.route
                    driven += share.lines
                    lengths_m[-1] = share.length_m
        places = np.concatenate([dots(line, site.cell_m) for line in lines])
        outside = site.distances_m(free_centres(site.where(held)), places) > strip_m(self.grid)
        outside_m = 2 * np.count_nonzero(outside) * site.cell_m / len(self.drivers)
        return Division(regions, routes, max(lengths_m) + float(outside_m), fmean(lengths_m), driven)

    def mingled(self, lines: list[Line]) -> Division:
        found = routes_over(lines, self.survey.site, self.grid, self.drivers, list(self.so_far.values()))
        homes = (driver.home for driver in self.drivers)
        lengths_m = [length(with_way_home(self.grid, *own)) for own in zip(found, homes, strict=True)]
        routes = {name: route for name, route in zip(self.so_far, found, strict=True) if route[1:]}
        return Division({}, routes, max(lengths_m), fmean(lengths_m), lines)

    @property
    def _apart_worth(self) -> float:
        """Of robots that mingle, the first to lose the link shuts the others out, which a specification cannot risk."""
        return APART_WORTH**2 if self.survey.table.specification else APART_WORTH

    @property
    def _overlap_m(self) -> float:
        """With no specification, nobody comes back for the strips between the regions, so routes run into them."""
        return 0.0 if self.survey.table.specification else strip_m(self.grid) / 2

    def _for_one(self, lines: list[Line], taken: Bools) -> dict[str, Ground]:
        """The nearest robot gets the ground around them all. A border between two might leave the same gaps again."""
        grid = self.grid
        site = self.survey.site
        name, driver = min(
            zip(self.so_far, self.drivers, strict=True), key=lambda own: math.dist(own[1].start, lines[0][0])
        )
        share = Share.within(grid, lines, site, driver)
        # With the straight way back from each part of the route, or one shoal on that would shut it in.
        places = as_line(dots(share.route, site.spacing_m))
        ways = [share.route, *([driver.start, place] for place in places)]
        around = Ground.join(Ground(way, strip_m(grid) + site.spacing_m) for way in ways)
        shares = [replace(share, grid=grid.within(around)), Share(grid.without(around), [], [], 0.0)]
        return {name: grounds_of(shares, grid, taken)[0]}
