"""A LASSO split over features: a baseline of the exploration paper."""

from fieldswarm.mapping.paper.estimators import ADMM_SOF
from fieldswarm.mapping.paper.explorer import Explorer


class AdmmSof(Explorer):
    ESTIMATOR = ADMM_SOF


METHOD = AdmmSof
