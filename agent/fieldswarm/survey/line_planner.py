"""Plans a team's routes over the lines that are still needed, from the log and the ground as they are now."""

import math
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats
from fieldswarm.core.method import Context, Situation
from fieldswarm.mapping.live_map import MapSnapshot
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import bearing, length, split
from fieldswarm.navigation.sweep import Driver, Line, as_line, dots, through
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.survey.anomalies import find_anomalies
from fieldswarm.survey.lines import Progress, Survey
from fieldswarm.survey.proposal import LEAST_RENEWAL_S, PLANS, Proposal, Request
from fieldswarm.survey.regions import team_routes
from fieldswarm.survey.routes import driving_s, finest_that_fits, routes_over, with_way_home
from fieldswarm.swarm.messages import MAX_PLAN_WAYPOINTS
from fieldswarm.swarm.records import Kind, Samples

REFIT_BEYOND = 1.15  # the misfit of work and time at which a spacing that it chose itself is chosen again
LINES_SHARE = 0.75  # of the time, for lanes whose spacing is not given, if the rest goes where the map is unsure
SETTLING_S = 30.0  # after a change in the team, by when the logs have been exchanged
WAYPOINT_SPACINGS = 2.0  # between waypoints, so that a robot is soon back on its line after a detour
LEAST_SHARE = 0.02  # of the site; on less, a silent robot just keeps to its route
CAUTION = 1.2  # on the time that the lanes need, before any of the rest is given to anomalies
FAINT = 3.0  # times `anomaly_over`, under which an anomaly's place rests on few readings
UNEVEN = 1.25  # the longest route over the shortest
SECOND_PASS_S = 60.0


class LinePlanner:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._mission = context.mission
        self._survey: Survey | None = None
        self._grid: InflatedGrid | None = None
        self._site = self._open = self._usable = context.area
        self._reported_s = 0.0  # when it last had the link, or had looked for it at home

    def plan(self, request: Request, fill_in: bool) -> Proposal | None:
        """None if these robots have no line to drive. With `fill_in`, lanes between the lanes come last."""
        situation = request.situation
        time_s, me = situation.time_s, situation.me
        self._look_at_ground(situation)
        self._reported_s = max(self._reported_s, time_s - request.silent_s)
        # At the edge of the radio's range, two plans that lead opposite ways would keep it there.
        if me.plan and not situation.linked and request.silent_s < (keeps_s := situation.end_s / PLANS / 3):
            return Proposal(2, time_s, time_s + max(keeps_s - request.silent_s, LEAST_RENEWAL_S), {})
        if me.plan and self._usable.free_m2 < LEAST_SHARE * self._site.free_m2:
            return Proposal(2, time_s, time_s + LEAST_RENEWAL_S, {})
        job = _Job(self._context, request, self._open, self._usable)
        survey = self._survey_at(self._spacing_m(request, job, fill_in))
        progress = job.progress(survey)
        lines = survey.left(progress)
        lines += job.crossings(survey, progress, lines)
        if not lines and time_s - self._reported_s > situation.work_left_s / 3:
            # Only the link can tell whether the rest has been done, and give this robot the ground if not.
            way = through(situation.grid, [me.position, me.home])
            if (
                survey.left(replace(progress, usable=self._open))
                and length(way) > 2 * self._mission.fleet.home_radius_m
            ):
                return Proposal(2, time_s, time_s + situation.end_s / PLANS, {me.name: way})
            self._reported_s = time_s
        if fill_in and not lines:
            lines = survey.between(progress)
        routes = {
            name: _with_waypoints(job.kept[name] + route[1:], WAYPOINT_SPACINGS * survey.site.spacing_m)
            for name, route in job.routes(survey, lines).items()
            if lines and route[1:]
        }
        if not routes:
            return None
        wait_s = min(situation.end_s / PLANS, min(map(length, routes.values())) / self._mission.fleet.speed_m_s)
        if request.afresh and situation.linked and not request.alone and time_s > SETTLING_S:
            wait_s = min(wait_s, SETTLING_S)
        # Regions are hard to make even while the robots crowd the launch, and must be before the link is lost.
        lengths_m = [length(routes.get(mate.name, [])) for mate in request.movers]
        if self._mission.silence_s == math.inf and max(lengths_m) > UNEVEN * min(lengths_m):
            wait_s = min(wait_s, max(SETTLING_S, time_s / 2))
        return Proposal(2, time_s, time_s + max(wait_s, LEAST_RENEWAL_S), routes, survey.site.spacing_m)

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

    def _spacing_m(self, request: Request, job: "_Job", fill_in: bool) -> float:
        situation = request.situation
        if asked_m := self._mission.mission.line_spacing_m:
            return asked_m
        share = 1.0 if fill_in else LINES_SHARE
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

    def __init__(self, context: Context, request: Request, open_ground: Area, usable: Area) -> None:
        self.request = request
        self._context = context
        self._open = open_ground
        self._usable = usable
        mission, situation = context.mission, request.situation
        lead_m = mission.fleet.speed_m_s * request.lead_s
        self.kept = {mate.name: [mate.position, *mate.plan] for mate in situation.team}
        self.drivers, self._so_far = [], {}
        for mate in request.movers:
            kept, self._so_far[mate.name] = split(self.kept[mate.name], lead_m)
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

    def routes(self, survey: Survey, lines: list[Line], roughly: bool = False) -> dict[str, Line]:
        grid, so_far = self.request.situation.grid, list(self._so_far.values())
        if roughly:
            found = routes_over(lines, survey.site, grid, self.drivers, so_far, effort=0.3)
        else:
            found = team_routes(
                lines, survey.site, grid, self.drivers, self._context.mission.silence_s == math.inf, so_far
            )
        return dict(zip(self._so_far, found, strict=True))

    def needed_s(self, survey: Survey, lines: list[Line]) -> float:
        situation, vehicle = self.request.situation, Vehicle(self._context.mission.fleet, 0.1)
        routes = zip(self.routes(survey, lines, roughly=True).values(), self.drivers, strict=True)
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
