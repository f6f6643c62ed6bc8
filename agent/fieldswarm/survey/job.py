"""One request to the line planner: what the robots have covered, and the routes over any lines."""

import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools, Floats, Point
from fieldswarm.core.method import Context
from fieldswarm.mapping.cells import resampled
from fieldswarm.mapping.live_map import MapSnapshot
from fieldswarm.mapping.surface import UpdatedSurface
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.homing import TOO_FAR_ROUND
from fieldswarm.navigation.paths import bearing, length, split
from fieldswarm.navigation.sweep import Driver, Line, as_line, dots, through
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.survey.anomalies import find_anomalies
from fieldswarm.survey.coverage import Site
from fieldswarm.survey.extras import falls, worthiest
from fieldswarm.survey.lines import Progress, Survey
from fieldswarm.survey.proposal import Request
from fieldswarm.survey.revisits import doubted_lines
from fieldswarm.survey.routes import OVERHEAD, cut, driving_s, routes_over, with_way_home
from fieldswarm.survey.sharing import CAUTION, Division, LinesOn, Sharing
from fieldswarm.swarm.records import Kind, Samples

FAINT = 3.0  # times `anomaly_over`, under which an anomaly's place rests on few readings
EXTRA_SPACINGS = 4.0  # the longest piece of a lane that is chosen or left as a whole
SECOND_PASS_S = 60.0


class SurveyJob:
    """It holds what does not depend on the spacing."""

    def __init__(self, context: Context, request: Request, open_ground: Area, usable: Area, uses_map: bool) -> None:
        self.request = request
        self.range_m = request.situation.work_left_s * context.mission.fleet.speed_m_s
        self.divided = False  # whether the regions were found wanting
        self._uses_map = uses_map
        self._context = context
        self._open = open_ground
        self._usable = usable
        mission = context.mission
        situation = request.situation
        lead_m = mission.fleet.speed_m_s * request.lead_s
        self.kept = {mate.name: [mate.position, *mate.plan] for mate in situation.team}
        self.drivers = []
        self.so_far = {}
        for mate in request.movers:
            kept, self.so_far[mate.name] = split(self.kept[mate.name], lead_m)
            self.kept[mate.name] = kept
            heading_rad = bearing(*kept[-2:]) if kept[1:] else mate.heading_rad
            end = self._end(kept[-1], mate.home) if mission.mission.return_home else None
            self.drivers.append(Driver(kept[-1], end, heading_rad))
        snapshot = request.snapshot
        by_stream = {f"{key}": rows for key, rows in snapshot.streams.items()}
        self._samples = Samples.gather(by_stream, Kind.SAMPLE).after(snapshot.earlier)
        self._soundings = snapshot.samples(mission.depth_channel)[0] if mission.fleet.min_depth_m else Samples()

    def _end(self, start: Point, home: Point) -> Point:
        """One that a silent peer has cut off from home works where it is, until its turn."""
        situation = self.request.situation
        if not situation.linked or length(through(situation.grid, [start, home])) <= self.range_m:
            return home
        direct = through(self._context.grid.without_zones(situation.zones), [start, home])
        return start if length(direct) < self.range_m / TOO_FAR_ROUND else home

    def progress(self, survey: Survey) -> Progress:
        site = survey.site
        channel = self._context.mission.planned_channels[0]
        samples = _believed(self._samples.of_channel(channel), self.request.snapshot, channel, site.spacing_m / 6)
        stride_m = site.fleet.speed_m_s * self._context.mission.channels[channel].period_s
        promised = [dots(path, site.cell_m / 2) for path in self.kept.values() if path[1:]]
        track = np.concatenate([site.track(samples, stride_m), *promised])
        workable = site.workable(self._open, self._soundings)
        deserted = self._deserted(site)
        # A boat spends longest along the banks, and once it is dead it drifts there.
        if deserted is not None and survey.table.edge_line:
            workable = workable.without_banks(deserted)
        return Progress(workable, self._usable, track, deserted)

    def _deserted(self, site: Site) -> Bools | None:
        """What lost robots held out of the radio's range. One that died there likely lies on one of its own lines."""
        situation = self.request.situation
        absent = self.request.regions.keys() - {mate.name for mate in situation.team}
        regions = (self.request.regions[name] for name in absent)
        freed = Ground.join(own for own in regions if situation.grid.within(own).free_m2 > (2 * site.spacing_m) ** 2)
        if not freed:
            return None
        # The gaps just outside a region would be closed from a lane within it.
        grid = self._context.grid.within(freed.widened(site.spacing_m))
        link = self.request.link
        return resampled(grid.without(Ground([link.launch], link.range_m)).passable, site.cells)

    def in_reach(self, lines: list[Line], reserve_m: float) -> list[Line]:
        """No robot leaves the link for a line from which it would be called back before it got there."""
        link = self.request.link
        if not (reserve_m and self.request.situation.linked):
            return lines
        away_m = max(link.range_m, (self.range_m - reserve_m) / CAUTION / 2)
        return [line for line in lines if min(math.dist(link.launch, point) for point in line) < away_m]

    def share(self, survey: Survey, progress: Progress, lines: list[Line], lines_on: LinesOn, awaits: bool) -> Division:
        """`lines` are all that there are, and `lines_on` gives those that some robots should drive on some ground."""
        request = self.request
        situation = request.situation
        regions = request.regions_of(request.movers)
        sharing = Sharing(survey, situation.grid, self.drivers, self.so_far)
        if not lines:
            return Division({}, {})
        if situation.linked and self._context.mission.silence_s == math.inf:
            if not (request.alone and situation.team[1:]):
                taken = self._open.free & ~self._usable.free
                division = sharing.best(regions, lines, lines_on, self.range_m, awaits, taken)
                self.divided = sharing.divided
                return division
            if awaits or request.regions_of(situation.team):
                return sharing.within(regions, lines, lines_on)
        wanted = lines_on(self._usable, self.drivers)
        division = sharing.mingled(wanted)
        bed = progress.workable.bed(situation.current_m_s)
        range_m = self.range_m / max(map(bed.slowing, division.routes.values()), default=1.0)
        if wanted and division.longest_m * OVERHEAD > range_m and self._context.mission.mission.specification:
            # No robot should go far for a scrap while whole lanes are left.
            lengths_m = np.array([length(line) + survey.site.spacing_m for line in wanted])
            return sharing.mingled(worthiest(wanted, lengths_m, self.drivers, range_m / OVERHEAD) or wanted)
        return division

    @cached_property
    def _maps(self) -> list[UpdatedSurface]:
        """A search has no use for them: they are least sure around what has been found already."""
        mission = self._context.mission
        channels = mission.planned_channels if self._uses_map and not mission.mission.anomaly_over else []
        return [surface for channel in channels if (surface := self.request.snapshot.surface(channel))]

    def extras(self, survey: Survey, progress: Progress, drivers: Sequence[Driver], range_m: float) -> list[Line]:
        """As many lanes between the lanes as fit the range, and a second pass over what the map doubts."""
        site = survey.site
        lines = [piece for line in survey.between(progress) for piece in cut(line, EXTRA_SPACINGS * site.spacing_m)]
        if not lines:
            return []
        worth = falls(lines, site, progress.track, self._maps)
        for channel in self._context.mission.planned_channels if self._maps else []:
            doubted = [
                as_line(line)
                for line in doubted_lines(self.request.snapshot, channel)
                if progress.usable.contains(line).all()
            ]
            lines += doubted
            worth = np.append(worth, [worth.max()] * len(doubted))
        return worthiest(lines, worth, drivers, range_m / CAUTION)

    def needed_s(self, survey: Survey, lines: list[Line]) -> float:
        situation = self.request.situation
        vehicle = Vehicle(self._context.mission.fleet)
        found = routes_over(lines, survey.site, situation.grid, self.drivers, list(self.so_far.values()), effort=0.3)
        routes = zip(found, self.drivers, strict=True)
        whole = [with_way_home(situation.grid, route, driver.home) for route, driver in routes]
        return max(driving_s(vehicle, route, situation.current_m_s) for route in whole)

    def crossings(self, survey: Survey, progress: Progress, lines: list[Line]) -> list[Line]:
        """Lanes come first. If there is no time for all anomalies, the faint ones need it most."""
        mission = self._context.mission
        if not (over := mission.mission.anomaly_over):
            return []
        samples = self._samples.of_channel(channel := mission.planned_channels[0])
        samples = samples.select(samples.values > 0) if mission.channels[channel].is_depth else samples
        anomalies = find_anomalies(samples, over, survey.site.spacing_m, faint=True)
        anomalies.sort(key=lambda own: (abs(own.size) > FAINT * over, -abs(own.size)))
        wanted = survey.crossings(anomalies, progress)
        count = len(wanted)
        while count and self.needed_s(survey, lines + wanted[:count]) * CAUTION > self.request.situation.work_left_s:
            count = 2 * count // 3
        return wanted[:count] if count or lines else wanted


def _believed(samples: Samples, snapshot: MapSnapshot, channel: int, side_m: float) -> Samples:
    """Without the squares in which the map leaves readings out, until they have had a second pass."""

    def squares(points: Floats) -> Floats:
        return np.asarray((points // side_m) @ (1, 1j))

    if (surface := snapshot.fit.surface(channel)) is None:
        return samples
    spoilt = np.flatnonzero(np.isin(squares(samples.points), squares(surface.model.left_out_points)))
    if not len(spoilt):
        return samples
    _, firsts, groups = np.unique(squares(samples.points[spoilt]), return_index=True, return_inverse=True)
    times_s = samples.times_s[spoilt]
    again = np.bincount(groups, times_s > times_s[firsts][groups] + SECOND_PASS_S) > 0
    kept = np.ones(len(samples), bool)
    kept[spoilt] = again[groups]
    return samples.select(kept)
