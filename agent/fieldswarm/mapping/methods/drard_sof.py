"""Sparse Bayesian learning, split over features: the exploration paper's Algorithm 1."""

from fieldswarm.mapping.paper.estimators import DRARD_SOF
from fieldswarm.mapping.paper.explorer import Explorer


class DrardSof(Explorer):
    ESTIMATOR = DRARD_SOF


METHOD = DrardSof
