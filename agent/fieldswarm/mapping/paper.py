"""The exploration paper: Manss, Kuehner and Shutin (2022). Equation numbers are its own."""

from fieldswarm.papers.exploration.bases import Bases, Measurements
from fieldswarm.papers.exploration.criteria import Candidates, criterion_for
from fieldswarm.papers.exploration.estimators import ADMM_SOE, ADMM_SOF, DRARD_SOE, DRARD_SOF, Estimate, Estimator
from fieldswarm.papers.exploration.sparse import sparse_bayes, weighted_lasso

__all__ = [
    "ADMM_SOE", "ADMM_SOF", "DRARD_SOE", "DRARD_SOF", "Bases", "Candidates", "Estimate", "Estimator",
    "Measurements", "criterion_for", "sparse_bayes", "weighted_lasso",
]  # fmt: skip
