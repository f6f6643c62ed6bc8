"""Patrols along random legs."""

from fieldswarm.patrol.base import PatrolMethod
from fieldswarm.wandering import Wandering


class RandomPatrol(Wandering, PatrolMethod):
    pass


METHOD = RandomPatrol
