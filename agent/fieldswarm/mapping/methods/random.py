"""Maps along random legs."""

from fieldswarm.mapping.base import MappingMethod
from fieldswarm.wandering import Wandering


class RandomMapping(Wandering, MappingMethod):
    pass


METHOD = RandomMapping
