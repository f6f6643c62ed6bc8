"""What a survey will take: its lines, the fleet's time for them, and routes that need no radio."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from itertools import cycle, islice

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Point
from fieldswarm.config.mission import MAX_ROBOTS, Mission
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length, split
from fieldswarm.navigation.sweep import Driver, Line, dots, runs, simplified, through
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.survey.lines import Progress, Survey
from fieldswarm.survey.regions import share_apart, strip_m
from fieldswarm.survey.routes import OVERHEAD, driving_s, finest_that_fits, routes_over, with_way_home
from fieldswarm.survey.sharing import Sharing
from fieldswarm.swarm.records import Samples

MENDING_ROUNDS = 2


class Forecast:
    def __init__(
        self,
        mission: Mission,
        area: Area,
        earlier: Samples,
        starts: Sequence[Point],
        current: Point = (0.0, 0.0),
        soundings: Samples | None = None,
    ) -> None:
        """`soundings` show the shallows, which boats go round or are slow in. By default the earlier ones do."""
        self._soundings = earlier.of_channel(mission.depth_channel) if soundings is None else soundings
        self.mission = mission
        self._earlier = earlier
        self._current = current
        self._vehicle = Vehicle(mission.fleet)
        grid = InflatedGrid.of(area, self._vehicle.reach_m)
        self.starts = starts
        self.grid = grid.reached_from(grid.snap(starts[0]))
        self._reachable = self.grid.passable
        swath_m = self.grid.free_m2 / (len(starts) * mission.fleet.speed_m_s * mission.mission.end_s)
        self._lay_out(mission.mission.line_spacing_m or finest_that_fits(self._load, area, swath_m))

    def _lay_out(self, spacing_m: float) -> None:
        mission = self.mission
        earlier = self._earlier
        self.survey = Survey(mission, self.grid.area, self._reachable, earlier, spacing_m)
        site = self.survey.site
        workable = site.workable(self._reachable, self._soundings)
        self.progress = Progress(workable, self._reachable, site.track(earlier.of_channel(mission.planned_channels[0])))
        self.lines = self.survey.left(self.progress)

    def _load(self, spacing_m: float) -> float:
        self._lay_out(spacing_m)
        return self._longest_s(self._fleet_routes(self.starts)) / self.mission.mission.end_s

    def _drivers(self, starts: Sequence[Point]) -> list[Driver]:
        return [Driver(start, start if self.mission.mission.return_home else None) for start in starts]

    def _fleet_routes(self, starts: Sequence[Point]) -> list[Line]:
        drivers = self._drivers(starts)
        routes = routes_over(self.lines, self.survey.site, self.grid, drivers)
        return [with_way_home(self.grid, route, driver.home) for route, driver in zip(routes, drivers, strict=True)]

    def _longest_s(self, routes: Sequence[Line]) -> float:
        """A search takes only so many lines, and the rest take their time too."""
        left_out = max(1.0, sum(map(length, self.lines)) / (sum(map(length, routes)) or math.inf))
        bed = self.progress.workable.bed(self._current)
        return max(self.driving_s(route) * bed.slowing(route) for route in routes) * left_out

    def driving_s(self, route: Line) -> float:
        return driving_s(self._vehicle, route, self._current)

    @cached_property
    def fleet_routes(self) -> list[Line]:
        """As robots with fieldswarm on board would set out to drive them."""
        mingled = self._fleet_routes(self.starts)
        table = self.mission.mission
        if not (self.mission.silence_s == math.inf and table.line_spacing_m and self.starts[1:] and self.lines):
            return mingled
        # They try again and again for even regions, first at the launch and then once they have room.
        routes = self._in_regions([route[:1] for route in mingled])
        if routes and max(map(length, routes)) < OVERHEAD * max(map(length, mingled)):
            return routes
        later = self._in_regions([split(route, len(mingled) * strip_m(self.grid))[0] for route in mingled])
        apart = [own for own in (routes, later) if own]
        return min(apart, key=self._longest_s, default=mingled)

    def _in_regions(self, ways_out: Sequence[Line]) -> list[Line]:
        """There are none if the robots would rather mingle."""
        table = self.mission.mission
        ways = {str(robot): way for robot, way in enumerate(ways_out)}
        drivers = [Driver(way[-1], way[0] if table.return_home else None) for way in ways.values()]
        sharing = Sharing(self.survey, self.grid, drivers, {name: way[-1:] for name, way in ways.items()})
        nothing = np.zeros_like(self._reachable.free)
        regions, routes, *_ = sharing.afresh(self.lines, self._lines_on, nothing)
        if not regions:
            return []
        return [
            with_way_home(self.grid, way + routes.get(name, [])[1:], driver.home)
            for (name, way), driver in zip(ways.items(), drivers, strict=True)
        ]

    def _lines_on(self, usable: Area, drivers: Sequence[Driver]) -> list[Line]:
        return self.survey.left(replace(self.progress, usable=usable))

    @cached_property
    def needed_s(self) -> float:
        return self._longest_s(self.fleet_routes) * (OVERHEAD if self.mission.mission.line_spacing_m else 1.0)

    @cached_property
    def robots_needed(self) -> int | None:
        """From the same launch. None if no fleet is large enough."""
        end_s = self.mission.mission.end_s
        slower = self.needed_s / (self._longest_s(self._fleet_routes(self.starts)) or math.inf)  # in regions
        count = math.ceil(sum(map(length, self.lines)) / self.mission.fleet.speed_m_s / end_s) or 1
        count = max(count, len(self.starts) + 1) if self.needed_s > end_s else count
        while count <= MAX_ROBOTS:
            if (
                count == len(self.starts)
                or self._longest_s(self._fleet_routes(list(islice(cycle(self.starts), count)))) * slower <= end_s
            ):
                return count
            count += 1 + count // 12
        return None

    def longest_silence_s(self, range_m: float) -> float:
        """That a robot spends beyond this distance from the first start."""
        longest_s = 0.0
        for route in self.fleet_routes:
            track = dots(route, self.survey.site.cell_m)
            beyond = np.hypot(*(track - self.starts[0]).T) > range_m
            share = max((run.stop - run.start for run in runs(beyond)), default=0) / len(track)
            longest_s = max(longest_s, share * self.driving_s(route))
        return longest_s

    def separate_routes(self) -> list[Line]:
        """Each keeps to a region of its own, from its start and back, so they may be driven at any pace."""
        site = self.survey.site
        drivers = self._drivers(self.starts)
        if not self.lines:
            return [[start] for start in self.starts]
        shares = share_apart(self.survey, self.lines, self.grid, drivers, 2 * self.grid.clearance_m)
        routes = [share.route for share in shares]
        lines = [list(share.lines) for share in shares]
        # Lines that fell between two regions leave gaps, which are closed from either side.
        for robot in MENDING_ROUNDS * sorted(range(len(shares)), key=lambda robot: shares[robot].length_m):
            track = [dots(line, site.cell_m / 2) for own in lines for line in own]
            progress = replace(
                self.progress, usable=shares[robot].grid.passable, track=np.concatenate([self.progress.track, *track])
            )
            if more := self.survey.closing(progress):
                lines[robot] += more
                routes[robot] = routes_over(lines[robot], site, shares[robot].grid, [drivers[robot]])[0]
        finished = []
        for route, share, driver in zip(routes, shares, drivers, strict=True):
            whole = with_way_home(share.grid, route, driver.home) if route[1:] else route
            whole = through(self.grid, [*whole, driver.home]) if driver.home and route[1:] else whole
            finished.append(simplified(np.array(whole), self.grid.cell_m / 10))
        return finished

    def gaps(self, routes: Sequence[Line]) -> Area:
        site = self.survey.site
        track = np.concatenate([self.progress.track, *(dots(route, site.cell_m / 2) for route in routes)])
        return site.where(site.beyond_reach_m(self.progress.workable, track) > site.tolerance_m)
