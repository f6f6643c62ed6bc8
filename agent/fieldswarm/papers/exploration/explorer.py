"""The paper's loop (its Figure 4) as a mission method: measure, estimate together, choose goals, drive."""

from collections import deque
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property
from math import dist, hypot
from typing import ClassVar

import msgspec
import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats, Point
from fieldswarm.config.mission import Mission
from fieldswarm.config.world import WorldTable, by_channel
from fieldswarm.core.method import Context, Host, MapEstimate, Method, Situation
from fieldswarm.papers.exploration.bases import Bases
from fieldswarm.papers.exploration.central_map import central_map
from fieldswarm.papers.exploration.consensus import Consensus, Steps, averaging_gains, gather, job
from fieldswarm.papers.exploration.criteria import Candidates, criterion_for, default_rule
from fieldswarm.papers.exploration.estimators import ADMM_SOE, ADMM_SOF, DRARD_SOE, DRARD_SOF, Estimate, Estimator
from fieldswarm.papers.exploration.goals import Report, choose_goals, drivable_candidates
from fieldswarm.papers.exploration.readings import pool_readings, sensor_noise, usable_rows
from fieldswarm.papers.exploration.splits import Seat
from fieldswarm.swarm.records import Kind, Records, Samples

_REMEMBERED_MISSES = 16
_MAX_ATTEMPTS = 8
_DETOUR_FACTOR = 3.0
_SPARE_S = 15.0
_GOALS_APART_RADII = 4.0


class _Phase(Enum):
    MEASURING = auto()
    ESTIMATING = auto()
    DRIVING = auto()


class Explorer(Method):
    ESTIMATOR: ClassVar[Estimator]

    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        mission = context.mission
        self._estimator = self._configured(mission)
        self._noise = sensor_noise(mission)
        self._consensus = Consensus(context.name, mission.paper.topology, host)
        self._stop_s = mission.paper.readings * (mission.sensor.period_s + (mission.sensor.settle_s or 0))
        # Long enough for the slowest teammate to arrive and measure.
        self._patience_s = self._drive_limit_s(hypot(*context.area.size_m)) + self._stop_s
        self._readings: dict[str, list[Floats]] = {}
        self._missed: deque[int] = deque(maxlen=_REMEMBERED_MISSES)
        self._phase = _Phase.MEASURING
        self._until_s: float | None = None  # when the phase must end; None until it has begun
        self._goal: int | None = None
        self._team: list[str] = []
        self._attempts = 0  # at the present estimate
        self.estimate: Estimate | None = None
        self._estimated_by: list[str] = []

    # These two take a while on a large map, and are first used in jobs.
    @cached_property
    def _bases(self) -> Bases:
        return Bases.over_area(self.context.area, self.context.mission.paper.bases)

    @cached_property
    def _candidates(self) -> Candidates:
        return drivable_candidates(self._bases, self.context.grid)

    def observe(self, robot: str, records: Records) -> None:
        if self._estimator.splits_features or robot == self.context.name:
            samples = records[records["kind"] == Kind.SAMPLE]
            if len(samples):
                rows = np.column_stack([samples["x_m"], samples["y_m"], samples["value"]])
                self._readings.setdefault(robot, []).append(rows)

    def receive(self, time_s: float, sender: str, payload: bytes) -> None:
        self._consensus.receive(time_s, sender, payload)

    def steer(self, situation: Situation) -> None:
        if self._phase is _Phase.DRIVING:
            self._watch_drive(situation)
        elif self._phase is _Phase.MEASURING:
            if self._until_s is None:
                self._until_s = situation.time_s + self._stop_s
            elif situation.time_s >= self._until_s:
                self._phase = _Phase.ESTIMATING
        if self._phase is _Phase.ESTIMATING:
            self._keep_estimating(situation)

    def _keep_estimating(self, situation: Situation) -> None:
        team, consensus = [mate.name for mate in situation.team], self._consensus
        is_stalled = consensus.is_running and situation.time_s > consensus.heard_at_s + self._patience_s
        if consensus.is_running and team == self._team and not is_stalled:
            consensus.tick(situation.time_s)
            return
        self._team, self._attempts = team, self._attempts + 1
        if is_stalled or self._attempts > _MAX_ATTEMPTS:
            # The robots disagree on the team or on the log. One estimate made alone keeps this one moving.
            team = [self.context.name]
        consensus.begin(situation.time_s, team, self._plan(team, situation.me.position), self._set_off)

    def _plan(self, team: list[str], position: Point) -> Steps[tuple[list[str], Estimate, int | None]]:
        mission, seat = self.context.mission, Seat(team.index(self.context.name), len(team))
        held = {robot: np.concatenate(parts) for robot, parts in self._readings.items()}
        self._readings = {robot: [rows] for robot, rows in held.items()}
        earlier = self.estimate.progress if self.estimate and team == self._estimated_by else ()
        own = Report(position, list(self._missed), {robot: len(rows) for robot, rows in held.items()})
        facts = yield from gather(msgspec.msgpack.encode(own))
        reports = [msgspec.msgpack.decode(facts[name], type=Report) for name in team]
        if self._estimator.splits_features:
            held = {robot: rows[: min(each.held.get(robot, 0) for each in reports)] for robot, rows in held.items()}
        rows = [usable_rows(held[robot], mission) for robot in sorted(held)]
        if self._estimator.splits_features or seat.number == 0:
            rows.append(np.column_stack([self.context.earlier.points, self.context.earlier.values]))
        known = yield from job(lambda: pool_readings(rows, self._noise, self._bases))
        iterations = mission.paper.max_rounds // max(len(averaging_gains(mission.paper.topology, len(team))), 1)
        estimate = yield from self._estimator.as_agent(self._bases, known, seat, earlier, iterations)

        def choose() -> int | None:
            rule, noise = (
                mission.paper.criterion or default_rule(self._estimator),
                self._noise / mission.paper.readings**0.5,
            )
            criterion = criterion_for(self._estimator, estimate, known, self._candidates, noise, rule)
            apart_m = _GOALS_APART_RADII * mission.fleet.radius_m
            return choose_goals(
                criterion, rule, self._candidates, reports, seat.number + 1, self.context.grid, apart_m
            )[-1]

        return team, estimate, (yield from job(choose))

    def _set_off(self, plan: tuple[list[str], Estimate, int | None]) -> None:
        self._estimated_by, self.estimate, self._goal = plan
        self._phase, self._until_s = _Phase.DRIVING, None
        self._attempts = 0

    def _watch_drive(self, situation: Situation) -> None:
        position = situation.me.position
        if self._goal is None:
            self._missed.clear()
        else:
            x, y = self._candidates.points[self._goal].tolist()
            if self._until_s is None:
                route = self.context.grid.route(position, (x, y)) or []
                self._until_s = situation.time_s + self._drive_limit_s(sum(map(dist, route, route[1:])))
                self.host.drive([(x, y)])
                return
            if situation.me.plan:
                if situation.time_s < self._until_s:
                    return
                self.host.drive([])
            if dist(position, (x, y)) > self._bases.width:
                self._missed.append(self._goal)
        self._phase, self._until_s = _Phase.MEASURING, None

    def _drive_limit_s(self, length_m: float) -> float:
        return _DETOUR_FACTOR * length_m / self.context.mission.fleet.speed_m_s + _SPARE_S

    @classmethod
    def _configured(cls, mission: Mission) -> Estimator:
        return replace(cls.ESTIMATOR, preconditioned=mission.paper.preconditioned, passes=mission.paper.passes)

    @classmethod
    def check(cls, mission: Mission) -> None:
        sensor_noise(mission)

    @classmethod
    def rehearse(cls, mission: Mission, world: WorldTable) -> Mission:
        noise = by_channel(world.noise, mission, 0.0)[0] if mission.sensor.noise is None else mission.sensor.noise
        return mission.with_channels(msgspec.structs.replace(mission.sensor, noise=noise), *mission.channels[1:])

    @classmethod
    def estimate_map(
        cls, mission: Mission, area: Area, samples: Samples, tracks: Samples, points: Floats
    ) -> MapEstimate:
        return central_map(cls._configured(mission), mission, area, samples, points)


class DrardSoe(Explorer):
    """Sparse Bayesian learning, split over examples: the exploration paper's Algorithm 2."""

    ESTIMATOR = DRARD_SOE


class DrardSof(Explorer):
    """Sparse Bayesian learning, split over features: the exploration paper's Algorithm 1."""

    ESTIMATOR = DRARD_SOF


class AdmmSoe(Explorer):
    """A LASSO split over examples: a baseline of the exploration paper."""

    ESTIMATOR = ADMM_SOE


class AdmmSof(Explorer):
    """A LASSO split over features: a baseline of the exploration paper."""

    ESTIMATOR = ADMM_SOF
