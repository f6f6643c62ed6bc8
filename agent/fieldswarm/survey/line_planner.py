"""Plans a team's routes over the lines that are still needed, from the log and the ground as they are now."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import pairwise

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.core.method import Context, Situation
from fieldswarm.mapping.cells import resampled
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length
from fieldswarm.navigation.sweep import Driver, Line, as_line, dots, through
from fieldswarm.survey.job import SurveyJob
from fieldswarm.survey.lines import WHOLE_SITE, Progress, Survey
from fieldswarm.survey.proposal import LEAST_RENEWAL_S, LEAST_SHARE, PLANS, Proposal, Request
from fieldswarm.survey.routes import finest_that_fits, round_shoals
from fieldswarm.survey.sharing import Division, Sharing
from fieldswarm.swarm.messages import MAX_PLAN_WAYPOINTS

REFIT_BEYOND = 1.15  # the misfit of work and time at which a spacing that it chose itself is chosen again
LINES_SHARE = 0.75  # of the time, for lanes whose spacing is not given, if the rest goes where the map is unsure
SETTLING_S = 30.0  # after a change in the team, by when the logs have been exchanged
WAYPOINT_SPACINGS = 2.0  # between waypoints, so that a robot is soon back on its line after a detour
PATIENCE = 1 / 3  # of the time that is left, for which a robot waits for the others, and then stays away
RADIO_SHARE = 0.8  # of the radio's range, within which it waits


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
            return request.unchanged()
        job = SurveyJob(self._context, request, self._open, self._usable, self._uses_map)
        survey = self._survey_at(self._spacing_m(request, job))
        progress = job.progress(survey)
        regions, routes, *_, lines = self._divide(job, survey, progress)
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
        shoals = progress.workable.near_shoals
        shoals = replace(shoals, free=shoals.free | survey.tails(progress).free)
        for name, route in routes.items():
            whole = job.kept[name] + route[1:]
            if self._mission.fleet.min_depth_m:
                grid = situation.grid.within(regions[name]) if regions.get(name) else situation.grid
                whole = round_shoals(whole, lines, grid, shoals, survey.site.spacing_m)
            routes[name] = _with_waypoints(whole, step_m)
        packed = {name: bytes(region) for name, region in regions.items() if name in routes}
        return Proposal(2, time_s, time_s + max(wait_s, LEAST_RENEWAL_S), routes, survey.site.spacing_m, packed)

    def _divide(self, job: SurveyJob, survey: Survey, progress: Progress) -> Division:
        """The lines that are asked for come first. Then come those that tell most, near the link if others need it."""
        request = job.request
        time_s = request.situation.time_s
        # If they all have the link again in good time, none has to wait for its turn on the way home.
        reserve_m = 2 * request.link.range_m * (self._meets and request.link.lost_s is not None)
        lines = job.in_reach(survey.left(progress), reserve_m)
        crossings = job.crossings(survey, progress, lines)
        awaits = self._has_unseen_work(survey, progress) and not self._stays_until_s <= time_s < self._returns_at_s

        def asked(usable: Area, drivers: Sequence[Driver]) -> list[Line]:
            if usable is self._usable:
                return lines + crossings
            return job.in_reach(survey.left(replace(progress, usable=usable)), reserve_m) + crossings

        def extras(range_m: float, usable: Area, drivers: Sequence[Driver]) -> list[Line]:
            return job.extras(survey, replace(progress, usable=usable), drivers, range_m)

        if (division := job.share(survey, progress, lines + crossings, asked, awaits)).routes:
            self._stays_until_s = self._returns_at_s = -math.inf
            return division
        left_out = request.alone and len(request.situation.team) > 1
        worth_leaving = job.range_m > 3 * reserve_m or not request.situation.linked
        if not self._meets or (worth_leaving and not (awaits or left_out)):
            division = job.share(
                survey, progress, survey.between(progress), partial(extras, job.range_m - reserve_m), False
            )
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
            just_lost = situation.time_s - (request.link.lost_s or 0.0) < situation.end_s / PLANS / 3
            return just_lost and not request.for_hazard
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

    def _near_the_link(self, job: SurveyJob, survey: Survey, progress: Progress, awaits: bool) -> Division:
        """Robots wait for each other there, since one that comes back learns all from those that it meets."""
        request = job.request
        situation = request.situation
        spacing_m = survey.site.spacing_m
        grid = situation.grid
        # It would be shut in, if it were in the region of a robot that then fell silent, or in a corner behind that.
        if others := request.regions_of(mate for mate in situation.team if mate.name not in job.so_far):
            left = grid.without(Ground.join(others.values()))
            if (roomy := left.inset(spacing_m / 2)).free_m2:
                grid = left.reached_from(roomy.snap(situation.me.position))
        launch = request.link.launch
        nearest = grid.snap(launch)
        if awaits and situation.time_s >= self._returns_at_s:
            trip_s = length(through(situation.grid, [situation.me.position, nearest])) / self._mission.fleet.speed_m_s
            self._stays_until_s = situation.time_s + trip_s + PATIENCE * max(0.0, situation.work_left_s - trip_s)
            self._returns_at_s = self._stays_until_s + PATIENCE * (situation.end_s - self._stays_until_s)

        def is_room(lines: list[Line]) -> bool:
            """On less, it would only turn round and round in one place."""
            return sum(map(length, lines)) > 2 * spacing_m

        least_m = max(RADIO_SHARE * request.link.range_m, math.dist(launch, nearest) + 2 * spacing_m)
        for radius_m in (
            least_m + np.geomspace(spacing_m, spacing_m + math.hypot(*grid.area.size_m), 6) - spacing_m
        ).tolist():
            near = grid.within(Ground([launch], radius_m + grid.clearance_m))
            if not job.drivers[1:] and near.fits(job.drivers[0].start):  # the rest may lie beyond a silent peer
                near = near.reached_from(job.drivers[0].start)
            around = replace(progress, usable=near.passable)
            lines = job.extras(survey, around, job.drivers, job.range_m + 2 * radius_m)
            if not is_room(lines):
                lines += survey.between(replace(around, track=np.empty((0, 2))))
            if is_room(lines) or near.free_m2 == grid.free_m2:
                break
        is_there = all(grid.fits(driver.start) for driver in job.drivers)
        sharing = Sharing(survey, grid if is_there else situation.grid, job.drivers, job.so_far)
        return sharing.mingled(lines or [[nearest]])

    def _look_at_ground(self, situation: Situation) -> None:
        grid = situation.grid
        home = situation.me.home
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

    def _spacing_m(self, request: Request, job: SurveyJob) -> float:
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

    def _load(self, job: SurveyJob, time_s: float, spacing_m: float) -> float:
        survey = self._survey_at(spacing_m)
        return job.needed_s(survey, survey.left(job.progress(survey))) / time_s


def _with_waypoints(route: Line, step_m: float) -> Line:
    legs = [as_line(dots(leg, step_m)[1:]) for leg in pairwise(route)]
    return [route[0], *(point for leg in legs for point in leg)][:MAX_PLAN_WAYPOINTS]
