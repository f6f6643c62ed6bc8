"""The paper's loop (its Figure 4) as a mission method: measure, estimate together, choose goals, drive."""

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from enum import Enum, auto
from functools import cached_property, partial
from math import dist, hypot
from typing import ClassVar

import msgspec
import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats, Point
from fieldswarm.config.mission import Mission
from fieldswarm.config.world import WorldTable, by_channel
from fieldswarm.core.method import Context, Host, Method, Situation
from fieldswarm.errors import InputError
from fieldswarm.mapping.map_estimate import MapEstimate
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.papers.exploration.bases import Bases, Measurements
from fieldswarm.papers.exploration.consensus import Consensus, Steps, averaging_gains, gather, job
from fieldswarm.papers.exploration.criteria import Candidates, Criterion, Rule, criterion_for, default_rule
from fieldswarm.papers.exploration.estimators import (
    ADMM_SOE,
    ADMM_SOF,
    DRARD_SOE,
    DRARD_SOF,
    Agent,
    Estimate,
    Estimator,
)
from fieldswarm.papers.exploration.sparse import covariance_root
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.records import Samples

# All unexplored ground scores alike, so among goals this close to the best a robot takes the nearest.
_TIE_SHARE = 0.01
_STILL_STRIDES = 0.1
CRITERION_LAYER = "D-optimality criterion"
_CHUNK = 1024
# A pruned basis has no variance, so the posterior is surest where nobody has been. With this much added to each
# basis of a plane grid, unexplored ground has the field's own spread.
_UNEXPLORED_VARIANCE = 1 / np.pi
_REMEMBERED_MISSES = 16
_MAX_ATTEMPTS = 8
_DETOUR_FACTOR = 3.0
_SPARE_S = 15.0
_GOALS_APART_RADII = 4.0


class Report(msgspec.Struct, array_like=True):
    """What a robot tells its team before an estimate."""

    position: Point
    missed: list[int]  # candidates that it lately failed to reach
    held: dict[str, int]  # how many of each robot's samples it has


def drivable_candidates(bases: Bases, grid: InflatedGrid) -> Candidates:
    """The bases' centres, each moved to where a robot fits, if that is near."""
    points = np.array([grid.snap((x, y)) for x, y in bases.centres.tolist()])
    near = np.flatnonzero(np.linalg.norm(points - bases.centres, axis=1) < bases.width)
    return Candidates(points[near], near)


def choose_goals(
    criterion: Criterion,
    rule: Rule,
    candidates: Candidates,
    reports: Sequence[Report],
    turns: int,
    grid: InflatedGrid,
    apart_m: float,
) -> list[int | None]:
    """A candidate for each of the first `turns` robots, `apart_m` from every robot and every other goal."""
    points = candidates.points
    distances_m = np.array([np.linalg.norm(points - report.position, axis=1) for report in reports])
    is_open = distances_m.min(0) > apart_m
    goals: list[int | None] = []
    for report, away_m in zip(reports[:turns], distances_m, strict=False):
        allowed = is_open & grid.reachable(report.position).contains(points)
        allowed &= ~np.isin(np.arange(len(points)), report.missed)
        if not allowed.any():
            goals.append(None)
            continue
        scores = criterion.scores(rule)
        best = allowed & (scores >= (1 - _TIE_SHARE) * scores[allowed].max())
        goal = int(np.where(best, away_m, np.inf).argmin())
        goals.append(goal)
        criterion.pretend(goal)
        is_open &= np.linalg.norm(points - points[goal], axis=1) > apart_m
    return goals


def sensor_noise(mission: Mission) -> float:
    if mission.sensor.noise is None:
        raise InputError(f"`{mission.mission.method}` needs `noise` in [sensor]; add one reading's standard deviation")
    return mission.sensor.noise


def _rows(samples: Samples) -> Floats:
    return np.column_stack([samples.points, samples.values])


def usable_rows(rows: Floats, mission: Mission) -> Floats:
    """Of one robot's readings in order: all of them, or those of its stops alone."""
    if mission.paper.en_route or len(rows) == 0:
        return rows
    stride_m = mission.fleet.speed_m_s * mission.sensor.period_s
    stayed = np.linalg.norm(np.diff(rows[:, :2], axis=0), axis=1) < _STILL_STRIDES * stride_m
    return np.asarray(rows[np.append(stayed, False) | np.append(False, stayed)])


def pool_readings(parts: Sequence[Floats], noise: float, bases: Bases) -> Measurements:
    rows = np.concatenate([np.empty((0, 3)), *parts])
    rows = rows[np.isfinite(rows).all(1)]
    return Measurements.pooled(rows[:, :2], rows[:, 2], noise, bases.width / 2)


def central_map(estimator: Estimator, mission: Mission, area: Area, samples: Samples, points: Floats) -> MapEstimate:
    """The map of a finished mission: what the team's estimate converges to, worked out from the log."""
    bases = Bases.over_area(area, mission.paper.bases)
    noise = sensor_noise(mission)
    rows = _rows(samples)
    parts = [usable_rows(rows[samples.robots == robot], mission) for robot in np.unique(samples.robots)]
    known = pool_readings(parts, noise, bases)
    estimate = estimator.centrally(bases, known, max(len(parts), 1))
    assert estimate.gram is not None
    _, root = covariance_root(estimate.gram, estimate.variances + _UNEXPLORED_VARIANCE)
    rule = mission.paper.criterion or default_rule(estimator)
    stop_noise = noise / mission.paper.readings**0.5
    scores = criterion_for(estimator, estimate, known, Candidates.at_centres(bases), stop_noise, rule).scores(rule)

    mean, deviation, criterion = np.empty((3, len(points)))
    for first in range(0, len(points), _CHUNK):
        chunk = slice(first, first + _CHUNK)
        design = bases.design(points[chunk])
        near = np.flatnonzero(design.any(0))
        mean[chunk] = design @ estimate.weights
        deviation[chunk] = np.linalg.norm(design[:, near] @ root[:, near].T, axis=1)
        criterion[chunk] = scores[design.argmax(1)]
    offset, scale = estimate.units
    figures = {"bases": len(bases), "active_bases": int(np.count_nonzero(estimate.weights)), "measurements": len(known)}
    return MapEstimate(offset + scale * mean, scale * deviation, layers={CRITERION_LAYER: criterion}, figures=figures)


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
        self._timeout_s = self._drive_limit_s(hypot(*context.area.size_m)) + self._stop_s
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
        team = [mate.name for mate in situation.team]
        consensus = self._consensus
        is_stalled = consensus.is_running and situation.time_s > consensus.heard_at_s + self._timeout_s
        if consensus.is_running and team == self._team and not is_stalled:
            consensus.tick(situation.time_s)
            return
        self._team = team
        self._attempts += 1
        if is_stalled or self._attempts > _MAX_ATTEMPTS:
            # The robots disagree on the team or on the log. One estimate made alone keeps this one moving.
            team = [self.context.name]
        consensus.begin(situation.time_s, team, self._plan(team, situation.me.position), self._set_off)

    def _plan(self, team: list[str], position: Point) -> Steps[tuple[list[str], Estimate, int | None]]:
        mission = self.context.mission
        member = Agent(team.index(self.context.name), len(team))
        held = yield from job(partial(self._readings, self.context.log.snapshot()))
        earlier = self.estimate.progress if self.estimate and team == self._estimated_by else ()
        own = Report(position, list(self._missed), {robot: len(rows) for robot, rows in held.items()})
        facts = yield from gather(msgspec.msgpack.encode(own))
        reports = [msgspec.msgpack.decode(facts[name], type=Report) for name in team]
        if self._estimator.splits_features:
            held = {robot: rows[: min(each.held.get(robot, 0) for each in reports)] for robot, rows in held.items()}
        rows = [usable_rows(held[robot], mission) for robot in sorted(held)]
        if self._estimator.splits_features or member.number == 0:
            rows.append(_rows(self.context.earlier.of_channel(0)))
        known = yield from job(lambda: pool_readings(rows, self._noise, self._bases))
        iterations = mission.paper.max_rounds // max(len(averaging_gains(mission.paper.topology, len(team))), 1)
        estimate = yield from self._estimator.as_agent(self._bases, known, member, earlier, iterations)

        def choose() -> int | None:
            rule = mission.paper.criterion or default_rule(self._estimator)
            noise = self._noise / mission.paper.readings**0.5
            criterion = criterion_for(self._estimator, estimate, known, self._candidates, noise, rule)
            apart_m = _GOALS_APART_RADII * mission.fleet.radius_m
            return choose_goals(
                criterion, rule, self._candidates, reports, member.number + 1, self.context.grid, apart_m
            )[-1]

        return team, estimate, (yield from job(choose))

    def _readings(self, log: Log) -> dict[str, Floats]:
        """Of the first channel, by robot. In a split over examples, a robot uses only its own."""
        samples = log.samples().of_channel(0)
        everyone = self._estimator.splits_features
        robots = [(index, name) for index, name in enumerate(samples.names) if everyone or name == self.context.name]
        return {name: _rows(samples)[samples.robots == index] for index, name in robots}

    def _set_off(self, plan: tuple[list[str], Estimate, int | None]) -> None:
        self._estimated_by, self.estimate, self._goal = plan
        self._phase = _Phase.DRIVING
        self._until_s = None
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
        self._phase = _Phase.MEASURING
        self._until_s = None

    def _drive_limit_s(self, length_m: float) -> float:
        return _DETOUR_FACTOR * length_m / self.context.mission.fleet.speed_m_s + _SPARE_S

    @classmethod
    def _configured(cls, mission: Mission) -> Estimator:
        return replace(cls.ESTIMATOR, preconditioned=mission.paper.preconditioned, passes=mission.paper.passes)

    @classmethod
    def check(cls, mission: Mission) -> None:
        for channel in range(len(mission.channels)):
            sensor_noise(mission.for_channel(channel))

    @classmethod
    def rehearse(cls, mission: Mission, world: WorldTable) -> Mission:
        pairs = zip(mission.channels, by_channel(world.noise, mission, 0.0), strict=True)
        return mission.with_channels(
            *(msgspec.structs.replace(each, noise=noise) if each.noise is None else each for each, noise in pairs)
        )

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
