"""The paper's four estimators (its Table 1): one agent's part, a whole team in one process, and the central answer."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.errors import InputError
from fieldswarm.papers.exploration._native import Admm, Lasso
from fieldswarm.papers.exploration.bases import Bases
from fieldswarm.papers.exploration.consensus import Steps, job, run_in_lockstep, team_sum
from fieldswarm.papers.exploration.measurements import Measurements, Units
from fieldswarm.papers.exploration.sparse import HYPERPRIOR, PASSES, reweight, unexplained
from fieldswarm.papers.exploration.splits import ExampleSplit, FeatureSplit, Progress, Seat

LASSO_PENALTY = 2.0  # μ, for a field of unit spread
MAX_ROUNDS = 20_000
# ADMM stops once its step is this share of the dual, and the weights have settled as the split demands.
_TOLERANCE = 1e-3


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
    progress: tuple[Progress, ...] = field(default=(), repr=False)  # one for each pass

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
        gram, moments = design.T @ design, targets @ design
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
            team.append(self.as_agent(bases, known, Seat(agent, agents), progress, max_rounds))
        return run_in_lockstep(team)

    def as_agent(
        self, bases: Bases, known: Measurements, seat: Seat, earlier: Sequence[Progress], max_rounds: int
    ) -> Steps[Estimate]:
        """Algorithms 1 and 2. Each pass carries on from the same pass of the earlier estimate, if there is one."""
        kind = FeatureSplit if self.splits_features else ExampleSplit
        split: FeatureSplit | ExampleSplit = yield from kind.agree(bases, known, seat, self.preconditioned)
        passes = self.passes if self.is_bayesian else 1
        penalties = np.full(len(split.gram), np.sqrt(HYPERPRIOR) if self.is_bayesian else LASSO_PENALTY)
        progress: list[Progress] = []
        rounds, converged = 0, True
        for number in range(passes):
            start = earlier[number] if earlier else progress[-1] if progress else None
            admm = split.start(penalties, start)
            allowed = max(1, (max_rounds - rounds) // (passes - number))
            used, settled = yield from _iterate(admm, split.weight_tolerance, allowed)
            rounds, converged = rounds + used, converged and settled
            progress.append(Progress(admm.weights(), admm.dual(), split.keys))
            variances = np.abs(admm.weights()) / penalties
            if number + 1 < passes:
                penalties = np.sqrt((yield from job(partial(unexplained, split.gram, variances))) + HYPERPRIOR)
        if not self.splits_features:
            return Estimate(bases, split.units, admm.weights(), variances, split.gram, rounds, converged, (*progress,))
        # The strips' γ stand in for H, d and v of (49) to (51), which are M² floats and more.
        placed = np.zeros((2, len(bases)))
        placed[:, bases.strip(*seat)] = admm.weights(), variances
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
