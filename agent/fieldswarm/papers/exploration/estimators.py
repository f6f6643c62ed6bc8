"""The paper's four estimators (its Table 1): one agent's part, a whole team in one process, and the central answer.

A LASSO is shared among agents by examples or by features. Each split sets up one agent's ADMM, which runs in C++.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.errors import InputError
from fieldswarm.papers.exploration._native import Admm, ExampleAdmm, FeatureAdmm, Lasso
from fieldswarm.papers.exploration.bases import Bases, Measurements, Units
from fieldswarm.papers.exploration.consensus import Steps, job, run_in_lockstep, team_sum
from fieldswarm.papers.exploration.sparse import HYPERPRIOR, PASSES, inverse_root, reweight, unexplained

# A measurement where strips meet must yield far more than one inside a strip, which concerns one agent alone.
_INNER_COMPLIANCE = 3.0
_SEAM_COMPLIANCE = 2.0
# The fit to the measurements settles long before the map between them does. So the more bases have no measurement
# within their width, the stiller the weights must stand.
_BLIND_WEIGHT_TOLERANCE = 3e-5
_RIDGE_SHARE = 1e-6
LASSO_PENALTY = 2.0  # μ, for a field of unit spread
MAX_ROUNDS = 20_000
# ADMM stops once its step is this share of the dual, and the weights have settled as the split demands.
_TOLERANCE = 1e-3


class Agent(NamedTuple):
    """An agent's place in its team."""

    number: int
    agents: int


class AdmmState(NamedTuple):
    """Where an ADMM stopped, in terms that stay meaningful when measurements are added."""

    weights: Floats
    dual: Floats
    keys: Ints  # of the dual's entries


@dataclass(frozen=True, eq=False)
class ExampleSplit:
    """SOE: the agent's own measurements, and every basis."""

    units: Units
    gram: Floats  # the team's D
    metric: Floats
    response: Floats
    moments: Floats
    agents: int
    weight_tolerance: float = 1.0  # each round solves for all the weights at once, so they never lag the fit

    @classmethod
    def agree(cls, bases: Bases, own: Measurements, member: Agent, preconditioned: bool) -> Steps["ExampleSplit"]:
        sums = yield from team_sum(own.sums())
        units = Units.from_sums(sums)
        precisions = units.precision(own.noise)
        packed = yield from job(lambda: bases.pack_gram(own.points, precisions))
        total = yield from team_sum(np.append(packed, np.sqrt(precisions).sum()))

        def factorise() -> "ExampleSplit":
            gram = bases.unpack_gram(total[:-1])
            identity = np.eye(len(bases))
            if preconditioned:
                metric = gram / np.sqrt(member.agents) + _RIDGE_SHARE * (1 + gram.diagonal().mean()) * identity
            else:
                metric = max(total[-1], 1) / len(bases) * identity
            root = inverse_root(bases.unpack_gram(packed) + metric)
            design, targets = own.whiten(bases.design(own.points), units)
            return cls(units, gram, metric, metric @ (root.T @ root), targets @ design, member.agents)

        return (yield from job(factorise))

    @property
    def keys(self) -> Ints:
        return np.arange(len(self.gram))

    def start(self, penalties: Floats, earlier: AdmmState | None) -> ExampleAdmm:
        weights, dual = earlier[:2] if earlier else np.zeros((2, len(penalties)))
        state = self.metric @ weights + dual
        return ExampleAdmm(self.metric, self.response, self.moments, self.agents, penalties, weights, state)


@dataclass(frozen=True, eq=False)
class FeatureSplit:
    """SOF: every measurement, and the agent's own strip of bases."""

    units: Units
    gram: Floats  # the strip's block of D
    columns: Floats
    weighted_gram: Floats
    targets: Floats
    compliance: Floats
    team_compliance: Floats
    keys: Ints
    weight_tolerance: float

    @classmethod
    def agree(cls, bases: Bases, shared: Measurements, member: Agent, preconditioned: bool) -> Steps["FeatureSplit"]:
        units = Units.from_sums(shared.sums())
        precisions = units.precision(shared.noise)
        strip = Bases(bases.centres[bases.strip(*member)], bases.width)
        design, targets = yield from job(lambda: shared.whiten(strip.design(shared.points), units))
        reach = np.linalg.norm(design, axis=1) + 1e-9
        unmeasured = np.count_nonzero(~(design > np.exp(-0.5) * np.sqrt(precisions)[:, None]).any(0))
        total = yield from team_sum(np.concatenate([reach, reach**2, [unmeasured]]))
        team_reach, team_squares = np.split(total[:-1], 2)
        weight_tolerance = _BLIND_WEIGHT_TOLERANCE * (len(bases) / (1 + round(total[-1]))) ** 2

        def factorise() -> "FeatureSplit":
            stiffness = np.sqrt(precisions) * len(bases) / max(len(shared), 1)
            if preconditioned:
                seam = np.maximum(1 - team_squares / team_reach**2, 0)
                team_compliance = _INNER_COMPLIANCE + _SEAM_COMPLIANCE * seam * stiffness
                compliance = team_compliance * reach / team_reach
            else:
                compliance = stiffness / 2
                team_compliance = stiffness / 2 * member.agents
            softened = design / np.sqrt(compliance)[:, None]
            columns = np.ascontiguousarray(design.T)
            grams = (design.T @ design, softened.T @ softened)
            return cls(
                units, grams[0], columns, grams[1], targets, compliance, team_compliance, shared.keys, weight_tolerance
            )

        return (yield from job(factorise))

    def start(self, penalties: Floats, earlier: AdmmState | None) -> FeatureAdmm:
        weights = np.zeros(len(penalties))
        dual = np.zeros(len(self.keys))
        if earlier:
            weights = earlier.weights
            _, now, before = np.intersect1d(self.keys, earlier.keys, assume_unique=True, return_indices=True)
            dual[now] = earlier.dual[before]
        state = weights @ self.columns + self.compliance * dual
        problem = self.columns, self.weighted_gram, self.targets, self.compliance, self.team_compliance
        return FeatureAdmm(*problem, penalties, weights, state)


@dataclass(frozen=True, eq=False)
class Estimate:
    """Weights and variances are in standard units."""

    bases: Bases
    units: Units
    weights: Floats
    variances: Floats  # γ
    gram: Floats | None  # D, which no agent of a split over features has
    rounds: int = 0  # of ADMM, over all passes
    converged: bool = True
    progress: tuple[AdmmState, ...] = field(default=(), repr=False)  # one for each pass

    def predict(self, points: Floats) -> Floats:
        return self.units.offset + self.units.scale * (self.bases.design(points) @ self.weights)


@dataclass(frozen=True)
class Estimator:
    is_bayesian: bool  # R-ARD, or else one LASSO with a fixed penalty
    splits_features: bool
    preconditioned: bool = True
    passes: int = PASSES

    def centrally(self, bases: Bases, measurements: Measurements, agents: int = 1) -> Estimate:
        """What a team of this size converges to."""
        _check_dimensions(bases, measurements)
        units = Units.from_sums(measurements.sums())
        design, targets = measurements.whiten(bases.design(measurements.points), units)
        gram = design.T @ design
        moments = targets @ design
        if self.is_bayesian:
            count = agents if self.splits_features else 1
            strips = [bases.strip(agent, count) for agent in range(count)]
            return Estimate(bases, units, *reweight(gram, moments, strips, self.passes), gram)
        weights = Lasso(gram, np.zeros(len(bases))).solve(moments, np.full(len(bases), LASSO_PENALTY))
        return Estimate(bases, units, weights, np.abs(weights) / LASSO_PENALTY, gram)

    def as_team(
        self,
        bases: Bases,
        measurements: Measurements,
        agents: int,
        *,
        owners: Ints | None = None,
        earlier: Sequence[Estimate] = (),
        max_rounds: int = MAX_ROUNDS,
    ) -> list[Estimate]:
        """Each agent's estimate. `owners` says who took each measurement; by default they took turns."""
        _check_dimensions(bases, measurements)
        taken_by = np.arange(len(measurements)) % max(agents, 1) if owners is None else np.asarray(owners)
        if agents < 1 or taken_by.shape != (len(measurements),) or not np.isin(taken_by, range(agents)).all():
            raise InputError(f"each measurement needs an owner from 0 to {agents - 1}")
        if len(earlier) not in (0, agents):
            raise InputError("`earlier` must come from a team of the same size")
        team = []
        for agent in range(agents):
            known = measurements if self.splits_features else measurements.select(np.flatnonzero(taken_by == agent))
            progress = earlier[agent].progress if earlier else ()
            team.append(self.as_agent(bases, known, Agent(agent, agents), progress, max_rounds))
        return run_in_lockstep(team)

    def as_agent(
        self, bases: Bases, known: Measurements, member: Agent, earlier: Sequence[AdmmState], max_rounds: int
    ) -> Steps[Estimate]:
        """Algorithms 1 and 2. Each pass carries on from the same pass of the earlier estimate, if there is one."""
        kind = FeatureSplit if self.splits_features else ExampleSplit
        split: FeatureSplit | ExampleSplit = yield from kind.agree(bases, known, member, self.preconditioned)
        passes = self.passes if self.is_bayesian else 1
        penalties = np.full(len(split.gram), np.sqrt(HYPERPRIOR) if self.is_bayesian else LASSO_PENALTY)
        progress: list[AdmmState] = []
        rounds = 0
        converged = True
        for number in range(passes):
            start = earlier[number] if earlier else progress[-1] if progress else None
            admm = split.start(penalties, start)
            allowed = max(1, (max_rounds - rounds) // (passes - number))
            used, settled = yield from _iterate(admm, split.weight_tolerance, allowed)
            rounds += used
            converged &= settled
            progress.append(AdmmState(admm.weights(), admm.dual(), split.keys))
            variances = np.abs(admm.weights()) / penalties
            if number + 1 < passes:
                penalties = np.sqrt((yield from job(partial(unexplained, split.gram, variances))) + HYPERPRIOR)
        if not self.splits_features:
            return Estimate(bases, split.units, admm.weights(), variances, split.gram, rounds, converged, (*progress,))
        # The strips' γ stand in for H, d and v of (49) to (51), which are M² floats and more.
        placed = np.zeros((2, len(bases)))
        placed[:, bases.strip(*member)] = admm.weights(), variances
        weights, variances = np.split((yield from team_sum(placed.ravel())), 2)
        return Estimate(bases, split.units, weights, variances, None, rounds, converged, (*progress,))


def _iterate(admm: Admm, weight_tolerance: float, max_rounds: int) -> Steps[tuple[int, bool]]:
    for rounds in range(1, max_rounds + 1):
        total = yield admm.message()
        admm.advance(total)
        step, dual, change, weights = total[-4:].tolist()
        if step <= _TOLERANCE**2 * dual and change <= weight_tolerance**2 * weights:
            return rounds, True
    return max_rounds, False


def _check_dimensions(bases: Bases, measurements: Measurements) -> None:
    if measurements.points.shape[1] != bases.centres.shape[1]:
        raise InputError(f"the bases have {bases.centres.shape[1]} coordinates; give the points as many")


DRARD_SOE = Estimator(is_bayesian=True, splits_features=False)
DRARD_SOF = Estimator(is_bayesian=True, splits_features=True)
ADMM_SOE = Estimator(is_bayesian=False, splits_features=False)
ADMM_SOF = Estimator(is_bayesian=False, splits_features=True)
