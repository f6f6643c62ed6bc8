"""Sparse Bayesian learning, split over examples: the exploration paper's Algorithm 2."""

from fieldswarm.mapping.paper.estimators import DRARD_SOE
from fieldswarm.mapping.paper.explorer import Explorer


class DrardSoe(Explorer):
    ESTIMATOR = DRARD_SOE


METHOD = DrardSoe
