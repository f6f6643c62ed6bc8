"""The two ways to share a LASSO among agents. Each sets up one agent's ADMM; the iterations are in C++."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.papers.exploration._native import ExampleAdmm, FeatureAdmm
from fieldswarm.papers.exploration.bases import Bases
from fieldswarm.papers.exploration.consensus import Steps, job, team_sum
from fieldswarm.papers.exploration.measurements import Measurements, Units
from fieldswarm.papers.exploration.sparse import inverse_root

# A measurement where strips meet must yield far more than one inside a strip, which concerns one agent alone.
_INNER_COMPLIANCE = 3.0
_SEAM_COMPLIANCE = 2.0
# The fit to the measurements settles long before the map between them does. So the more bases have no measurement
# within their width, the stiller the weights must stand.
_BLIND_WEIGHT_TOLERANCE = 3e-5
_RIDGE_SHARE = 1e-6


class Seat(NamedTuple):
    """An agent's place in its team."""

    number: int
    agents: int


class Progress(NamedTuple):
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
    def agree(cls, bases: Bases, own: Measurements, seat: Seat, preconditioned: bool) -> Steps["ExampleSplit"]:
        sums = yield from team_sum(own.sums())
        units = Units.from_sums(sums)
        precisions = units.precision(own.noise)
        packed = yield from job(lambda: bases.pack_gram(own.points, precisions))
        total = yield from team_sum(np.append(packed, np.sqrt(precisions).sum()))

        def factorise() -> "ExampleSplit":
            gram, identity = bases.unpack_gram(total[:-1]), np.eye(len(bases))
            if preconditioned:
                metric = gram / np.sqrt(seat.agents) + _RIDGE_SHARE * (1 + gram.diagonal().mean()) * identity
            else:
                metric = max(total[-1], 1) / len(bases) * identity
            root = inverse_root(bases.unpack_gram(packed) + metric)
            design, targets = own.whiten(bases.design(own.points), units)
            return cls(units, gram, metric, metric @ (root.T @ root), targets @ design, seat.agents)

        return (yield from job(factorise))

    @property
    def keys(self) -> Ints:
        return np.arange(len(self.gram))

    def start(self, penalties: Floats, earlier: Progress | None) -> ExampleAdmm:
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
    def agree(cls, bases: Bases, shared: Measurements, seat: Seat, preconditioned: bool) -> Steps["FeatureSplit"]:
        units = Units.from_sums(shared.sums())
        precisions = units.precision(shared.noise)
        strip = Bases(bases.centres[bases.strip(*seat)], bases.width)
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
                compliance, team_compliance = stiffness / 2, stiffness / 2 * seat.agents
            softened = design / np.sqrt(compliance)[:, None]
            columns, grams = np.ascontiguousarray(design.T), (design.T @ design, softened.T @ softened)
            return cls(
                units, grams[0], columns, grams[1], targets, compliance, team_compliance, shared.keys, weight_tolerance
            )

        return (yield from job(factorise))

    def start(self, penalties: Floats, earlier: Progress | None) -> FeatureAdmm:
        weights, dual = np.zeros(len(penalties)), np.zeros(len(self.keys))
        if earlier:
            weights = earlier.weights
            _, now, before = np.intersect1d(self.keys, earlier.keys, assume_unique=True, return_indices=True)
            dual[now] = earlier.dual[before]
        state = weights @ self.columns + self.compliance * dual
        problem = self.columns, self.weighted_gram, self.targets, self.compliance, self.team_compliance
        return FeatureAdmm(*problem, penalties, weights, state)
