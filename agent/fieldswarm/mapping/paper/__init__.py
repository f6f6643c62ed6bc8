"""The exploration paper: Manss, Kuehner and Shutin (2022). Equation numbers are its own."""

from fieldswarm.mapping.paper.bases import Bases
from fieldswarm.mapping.paper.criteria import Candidates, criterion_for
from fieldswarm.mapping.paper.estimators import ADMM_SOE, ADMM_SOF, DRARD_SOE, DRARD_SOF, Estimate, Estimator
from fieldswarm.mapping.paper.measurements import Measurements
from fieldswarm.mapping.paper.sparse import sparse_bayes, weighted_lasso

__all__ = [
    "ADMM_SOE", "ADMM_SOF", "DRARD_SOE", "DRARD_SOF", "Bases", "Candidates", "Estimate", "Estimator",
    "Measurements", "criterion_for", "sparse_bayes", "weighted_lasso",
]  # fmt: skip
