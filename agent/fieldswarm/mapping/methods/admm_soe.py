"""A LASSO split over examples: a baseline of the exploration paper."""

from fieldswarm.mapping.paper.estimators import ADMM_SOE
from fieldswarm.mapping.paper.explorer import Explorer


class AdmmSoe(Explorer):
    ESTIMATOR = ADMM_SOE


METHOD = AdmmSoe
