"""D-optimality: how much a measurement at each candidate would shrink the weights' covariance."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.papers.exploration._native import ExampleTerms, feature_terms
from fieldswarm.papers.exploration.bases import Bases, Measurements
from fieldswarm.papers.exploration.estimators import LASSO_PENALTY, Estimate, Estimator
from fieldswarm.papers.exploration.sparse import HYPERPRIOR, covariance_root, inverse_root

Rule = Literal["measurement", "feature"]  # (37), or (45) with a new basis at the candidate

_SMOOTHING = 0.2  # ε, which rounds the LASSO's corner so that it has a covariance
_VARIANCE_FLOOR = 0.1  # (37) sees active bases only, and without this scores unexplored ground lowest


@dataclass(frozen=True, eq=False)
class Candidates:
    points: Floats
    bases: Ints  # the new feature of each is a second copy of this basis

    @classmethod
    def at_centres(cls, bases: Bases) -> "Candidates":
        return cls(bases.centres, np.arange(len(bases)))


class Criterion:
    """Scores candidates in standard units. `precision` is λ̃, that of the measurement to come."""

    def __init__(self, bases: Bases, candidates: Candidates, precision: float) -> None:
        self._precision = precision
        self._rows = bases.design(candidates.points)
        self._heights = self._rows[:, candidates.bases]

    def terms(self) -> tuple[Floats, Floats, Floats]:
        """(f − 1)/λ̃, q and e."""
        raise NotImplementedError

    def pretend(self, candidate: int) -> None:
        """Count a measurement there as taken; its value does not matter."""
        raise NotImplementedError

    def scores(self, rule: Rule) -> Floats:
        """The fall in log|Σ_w|. The paper's (46) adds log q to the feature rule, which rewards measured spots."""
        variance, evidence, novelty = self.terms()
        if rule == "feature":
            variance = variance + novelty**2 / np.maximum(evidence, HYPERPRIOR)
        return np.log1p(self._precision * np.maximum(variance, 0))


class ExampleCriterion(Criterion):
    """The SOE form (37), (47), (48), which needs only the team's D."""

    def __init__(self, bases: Bases, variances: Floats, gram: Floats, candidates: Candidates, precision: float) -> None:
        super().__init__(bases, candidates, precision)
        active, root = covariance_root(gram, variances)
        evidence = HYPERPRIOR + gram.diagonal()[candidates.bases]
        prior = np.array([np.zeros(len(evidence)), evidence, self._heights.diagonal()])
        self._terms = ExampleTerms(root.T @ root, self._rows[:, active], gram[candidates.bases][:, active], prior)

    def terms(self) -> tuple[Floats, Floats, Floats]:
        return self._terms.terms()

    def pretend(self, candidate: int) -> None:
        self._terms.pretend(candidate, self._heights[candidate], self._precision)


class FeatureCriterion(Criterion):
    """The SOF form (49) to (56), among the measurements. `design` is Λ^½Φ."""

    def __init__(
        self, bases: Bases, variances: Floats, design: Floats, candidates: Candidates, precision: float
    ) -> None:
        super().__init__(bases, candidates, precision)
        self._variances = variances
        self._design = design
        self._new_bases = candidates.bases

    def terms(self) -> tuple[Floats, Floats, Floats]:
        weighted = self._design * self._variances
        root = inverse_root(np.eye(len(weighted)) + weighted @ self._design.T)
        evidence = np.full(len(self._rows), HYPERPRIOR)
        prior = np.array([self._rows**2 @ self._variances, evidence, self._heights.diagonal()])
        return feature_terms(root.T @ root, self._rows @ weighted.T, self._design.T[self._new_bases], prior)

    def pretend(self, candidate: int) -> None:
        self._design = np.vstack([self._design, np.sqrt(self._precision) * self._rows[candidate]])


def default_rule(estimator: Estimator) -> Rule:
    return "feature" if estimator.is_bayesian else "measurement"


def criterion_for(
    estimator: Estimator, estimate: Estimate, known: Measurements, candidates: Candidates, noise: float, rule: Rule
) -> Criterion:
    """The criterion of an agent that made this estimate from `known`, for readings with this noise."""
    bases = estimate.bases
    variances = estimate.variances
    gram = estimate.gram
    if rule == "measurement" and estimator.is_bayesian:
        variances = variances + _VARIANCE_FLOOR
    elif rule == "measurement":
        variances = (estimate.weights**2 + _SMOOTHING**2) ** 1.5 / (LASSO_PENALTY * _SMOOTHING**2)
    precision = float(estimate.units.precision(noise))
    if gram is None:
        design, _ = known.whiten(bases.design(known.points), estimate.units)
        # The forms agree, and the SOF one costs M³.
        if len(known) <= len(bases):
            return FeatureCriterion(bases, variances, design, candidates, precision)
        gram = design.T @ design
    return ExampleCriterion(bases, variances, gram, candidates, precision)
