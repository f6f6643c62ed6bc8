"""Plans a team's routes over the lines that are still needed, from the log and the ground as they are now."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property, partial
from itertools import pairwise

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats
from fieldswarm.core.method import Context, Situation
from fieldswarm.mapping.live_map import MapSnapshot
from fieldswarm.mapping.surface import UpdatedSurface
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import bearing, length, split
from fieldswarm.navigation.sweep import Driver, Line, as_line, dots, through
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.survey.anomalies import find_anomalies
from fieldswarm.survey.cells import resampled
from fieldswarm.survey.extras import falls, worthiest
from fieldswarm.survey.lines import WHOLE_SITE, Progress, Survey
from fieldswarm.survey.proposal import LEAST_RENEWAL_S, PLANS, Proposal, Request
from fieldswarm.survey.revisits import doubted_lines
from fieldswarm.survey.routes import cut, driving_s, finest_that_fits, routes_over, with_way_home
from fieldswarm.survey.sharing import CAUTION, Division, LinesOn, Sharing
from fieldswarm.swarm.messages import MAX_PLAN_WAYPOINTS
from fieldswarm.swarm.records import Kind, Samples

REFIT_BEYOND = 1.15  # the misfit of work and time at which a spacing that it chose itself is chosen again
LINES_SHARE = 0.75  # of the time, for lanes whose spacing is not given, if the rest goes where the map is unsure
SETTLING_S = 30.0  # after a change in the team, by when the logs have been exchanged
WAYPOINT_SPACINGS = 2.0  # between waypoints, so that a robot is soon back on its line after a detour
LEAST_SHARE = 0.02  # of the site; on less, a silent robot just keeps to its route
FAINT = 3.0  # times `anomaly_over`, under which an anomaly's place rests on few readings
PATIENCE = 1 / 3  # of the time that is left, for which a robot waits for the others, and then stays away
RADIO_SHARE = 0.8  # of the radio's range, within which it waits
PACE = 1.1  # the time that a route takes, over its length at full speed
EXTRA_SPACINGS = 4.0  # the longest piece of a lane that is chosen or left as a whole
SECOND_PASS_S = 60.0


class LinePlanner:
    def __init__(self, context: Context, uses_map: bool) -> None:
        self._context = context
        self._uses_map = uses_map
        self._mission = context.mission
        self._survey: Survey | None = None
        self._grid: InflatedGrid | None = None
        self._site = self._open = self._usable = context.area
        # Robots that may be silent for long meet within the radio's range, to learn what is left and to share it.
        self._meets = self._mission.silence_s == math.inf and bool(self._mission.mission.specification)
        self._stays_until_s = self._returns_at_s = -math.inf

    def plan(self, request: Request) -> Proposal | None:
        """None if these robots have no line to drive."""
        situation = request.situation
        time_s = situation.time_s
        self._look_at_ground(situation)
        if situation.me.plan and self._is_too_soon(request):
            return Proposal(2, time_s, time_s + LEAST_RENEWAL_S, {})
        job = _Job(self._context, request, self._open, self._usable, self._uses_map)
        survey = self._survey_at(self._spacing_m(request, job))
        regions, routes, _ = self._divide(job, survey, job.progress(survey))
        if not routes:
            return None
        wait_s = min(situation.end_s / PLANS, min(map(length, routes.values())) / self._mission.fleet.speed_m_s)
        if time_s < self._stays_until_s:
            wait_s = min(wait_s, self._stays_until_s - time_s)
        # Regions are hard to make even while the robots crowd the launch, and must be before the link is lost.
        if job.divided:
            wait_s = min(wait_s, max(SETTLING_S, time_s / 4))
        if request.afresh and situation.linked and not request.alone and time_s > SETTLING_S:
            wait_s = min(wait_s, SETTLING_S)
        step_m = WAYPOINT_SPACINGS * survey.site.spacing_m
        routes = {name: _with_waypoints(job.kept[name] + route[1:], step_m) for name, route in routes.items()}
        packed = {name: bytes(region) for name, region in regions.items() if name in routes}
        return Proposal(2, time_s, time_s + max(wait_s, LEAST_RENEWAL_S), routes, survey.site.spacing_m, packed)

    def _divide(self, job: "_Job", survey: Survey, progress: Progress) -> Division:
        """The lines that are asked for come first. Then come those that tell most, near the link if others need it."""
        request = job.request
        time_s = request.situation.time_s
        lines = survey.left(progress)
        crossings = job.crossings(survey, progress, lines)
        awaits = self._has_unseen_work(survey, progress) and not self._stays_until_s <= time_s < self._returns_at_s

        def asked(usable: Area, drivers: Sequence[Driver]) -> list[Line]:
            return (lines if usable is self._usable else survey.left(replace(progress, usable=usable))) + crossings

        def extras(range_m: float, usable: Area, drivers: Sequence[Driver]) -> list[Line]:
            return job.extras(survey, replace(progress, usable=usable), drivers, range_m)

        if (division := job.share(survey, lines + crossings, asked, awaits)).routes:
            self._stays_until_s = self._returns_at_s = -math.inf
            return division
        # If they all have the link again in good time, none has to wait for its turn on the way home.
        reserve_m = 2 * request.link.range_m * (self._meets and request.link.lost_s is not None)
        left_out = request.alone and len(request.situation.team) > 1
        worth_leaving = job.range_m > 3 * reserve_m or not request.situation.linked
        if not self._meets or (worth_leaving and not (awaits or left_out)):
            division = job.share(survey, survey.between(progress), partial(extras, job.range_m - reserve_m), False)
        if division.routes or not self._meets:
            return division
        return self._near_the_link(job, survey, progress, awaits)

    def _is_too_soon(self, request: Request) -> bool:
        """Whether a new plan would know less than the routes that the robots have."""
        situation = request.situation
        has_region = bool(request.regions.get(situation.me.name))
        if self._usable.free_m2 < LEAST_SHARE * self._site.free_m2 and not has_region:
            return True
        if not situation.linked:
            # At the edge of the radio's range, two plans that lead opposite ways would keep it there.
            return situation.time_s - (request.link.lost_s or 0.0) < situation.end_s / PLANS / 3
        streams = request.snapshot.streams
        current = {
            key[0] for key, rows in streams.items() if (rows["time_s"][-1:] > situation.time_s - SETTLING_S).any()
        }
        return any(mate.name not in current for mate in situation.team)  # its log is still on the way

    def _has_unseen_work(self, survey: Survey, progress: Progress) -> bool:
        """Only the link can tell whether silent robots have done theirs, and give their ground to others if not."""
        gaps = survey.gaps(progress)
        unseen_m2 = replace(gaps, free=gaps.free & ~resampled(self._usable, gaps)).free_m2
        confined = self._usable.free_m2 < WHOLE_SITE * self._open.free_m2
        return self._meets and confined and unseen_m2 > survey.site.spacing_m**2 / 8

    def _near_the_link(self, job: "_Job", survey: Survey, progress: Progress, awaits: bool) -> Division:
        """Robots wait for each other there, since one that comes back learns all from those that it meets."""
        request = job.request
        situation = request.situation
        # It would be shut in, if it were in the region of a robot that then fell silent.
        others = request.regions_of(mate for mate in situation.team if mate.name not in job.so_far)
        grid = situation.grid.without(Ground.join(others.values()))
        spacing_m = survey.site.spacing_m
        nearest = grid.snap(request.link.launch)
        if awaits and situation.time_s >= self._returns_at_s:
            trip_s = length(through(situation.grid, [situation.me.position, nearest])) / self._mission.fleet.speed_m_s
            self._stays_until_s = situation.time_s + trip_s + PATIENCE * max(0.0, situation.work_left_s - trip_s)
            self._returns_at_s = self._stays_until_s + PATIENCE * (situation.end_s - self._stays_until_s)
        radius_m = max(RADIO_SHARE * request.link.range_m, math.dist(request.link.launch, nearest) + 2 * spacing_m)
        near = replace(
            progress, usable=grid.within(Ground([request.link.launch], radius_m + grid.clearance_m)).passable
        )
        range_m = job.range_m + 2 * radius_m
        lines = job.extras(survey, near, job.drivers, range_m) or survey.between(replace(near, track=np.empty((0, 2))))
        return Sharing(survey, situation.grid, job.drivers, job.so_far).mingled(lines or [[nearest]])

    def _look_at_ground(self, situation: Situation) -> None:
        grid, home = situation.grid, situation.me.home
        if grid is self._grid:
            return
        site = self._context.grid
        if self._grid is None:
            self._site = site.reachable(home)
        if grid.clearance_m != site.clearance_m:
            site = InflatedGrid.of(site.area, grid.clearance_m)
        self._grid = grid
        self._usable = grid.passable
        self._open = site.without_zones(situation.zones).reachable(situation.me.position)

    def _survey_at(self, spacing_m: float) -> Survey:
        if self._survey is None or self._survey.site.spacing_m != spacing_m:
            context = self._context
            self._survey = Survey(self._mission, context.area, self._site, context.earlier, spacing_m)
        return self._survey

    def _spacing_m(self, request: Request, job: "_Job") -> float:
        situation = request.situation
        if asked_m := self._mission.mission.line_spacing_m:
            return asked_m
        share = LINES_SHARE if self._uses_map else 1.0
        if self._mission.mission.target_uncertainty:  # the end may come at any time, so it works from coarse to fine
            if request.spacing_m:
                return request.spacing_m
            share = 1 / 4
        time_s = max(situation.work_left_s, 1.0) * share
        load = partial(self._load, job, time_s)
        if request.spacing_m:
            settled = request.alone or not request.afresh or situation.work_left_s < situation.end_s / 4
            if settled or not situation.linked or 1 / REFIT_BEYOND < load(request.spacing_m) < REFIT_BEYOND:
                return request.spacing_m
        range_m = self._mission.fleet.speed_m_s * time_s * len(situation.team)
        return finest_that_fits(load, self._context.area, self._site.free_m2 / range_m)

    def _load(self, job: "_Job", time_s: float, spacing_m: float) -> float:
        survey = self._survey_at(spacing_m)
        return job.needed_s(survey, survey.left(job.progress(survey))) / time_s


class _Job:
    """One request, with what does not depend on the spacing."""

    def __init__(self, context: Context, request: Request, open_ground: Area, usable: Area, uses_map: bool) -> None:
        self.request = request
        self.range_m = request.situation.work_left_s * context.mission.fleet.speed_m_s
        self.divided = False  # whether the regions were found wanting
        self._uses_map = uses_map
        self._context = context
        self._open = open_ground
        self._usable = usable
        mission, situation = context.mission, request.situation
        lead_m = mission.fleet.speed_m_s * request.lead_s
        self.kept = {mate.name: [mate.position, *mate.plan] for mate in situation.team}
        self.drivers, self.so_far = [], {}
        for mate in request.movers:
            kept, self.so_far[mate.name] = split(self.kept[mate.name], lead_m)
            self.kept[mate.name] = kept
            heading_rad = bearing(*kept[-2:]) if kept[1:] else mate.heading_rad
            self.drivers.append(Driver(kept[-1], mate.home if mission.mission.return_home else None, heading_rad))
        snapshot = request.snapshot
        by_stream = {f"{key}": rows for key, rows in snapshot.streams.items()}
        self._samples = Samples.gather(by_stream, Kind.SAMPLE).after(snapshot.earlier)
        self._soundings = snapshot.samples(mission.depth_channel)[0] if mission.fleet.min_depth_m else Samples()

    def progress(self, survey: Survey) -> Progress:
        site, channel = survey.site, self._context.mission.planned_channels[0]
        samples = _believed(self._samples.of_channel(channel), self.request.snapshot, channel, site.spacing_m / 6)
        stride_m = site.fleet.speed_m_s * self._context.mission.channels[channel].period_s
        promised = [dots(path, site.cell_m / 2) for path in self.kept.values() if path[1:]]
        track = np.concatenate([site.track(samples, stride_m), *promised])
        return Progress(site.workable(self._open, self._soundings), self._usable, track)

    def share(self, survey: Survey, lines: list[Line], lines_on: LinesOn, awaits: bool) -> Division:
        """`lines` are all that there are, and `lines_on` gives those that some robots should drive on some ground."""
        request = self.request
        situation = request.situation
        regions = request.regions_of(request.movers)
        sharing = Sharing(survey, situation.grid, self.drivers, self.so_far)
        if not lines:
            return Division({}, {}, [])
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
        if wanted and division.lengths_m[-1] * PACE > self.range_m and self._context.mission.mission.specification:
            # No robot should go far for a scrap while whole lanes are left.
            lengths_m = np.array([length(line) + survey.site.spacing_m for line in wanted])
            return sharing.mingled(worthiest(wanted, lengths_m, self.drivers, self.range_m) or wanted)
        return division

    @cached_property
    def _maps(self) -> list[UpdatedSurface]:
        channels = self._context.mission.planned_channels if self._uses_map else []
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
        situation, vehicle = self.request.situation, Vehicle(self._context.mission.fleet, 0.1)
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
        for largest in math.inf, FAINT * over:
            chosen = survey.crossings([own for own in anomalies if abs(own.size) < largest], progress)
            if chosen and self.needed_s(survey, lines + chosen) * CAUTION < self.request.situation.work_left_s:
                return chosen
        return [] if lines else chosen or survey.crossings(anomalies, progress)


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


def _with_waypoints(route: Line, step_m: float) -> Line:
    legs = [as_line(dots(leg, step_m)[1:]) for leg in pairwise(route)]
    return [route[0], *(point for leg in legs for point in leg)][:MAX_PLAN_WAYPOINTS]
