"""Finds what really lies across a way, so that a robot blames no other peer or zone."""

import math
from collections.abc import Collection, Sequence

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import zone_edges
from fieldswarm.swarm.membership import Membership
from fieldswarm.swarm.messages import Zone

_SLACK = 1.25  # of the reach, since the grid's cells close a little more than that


def peer_in_the_way(membership: Membership, way: Sequence[Point], reach_m: float, silent_only: bool = False) -> str:
    """The first along the way that holds or wants a part of it."""
    grounds = {
        name: Ground.join([peer.claimed(membership.silent(peer)), Ground(holding.want, peer.reach_m)])
        for name, peer, holding in membership.placed()
        if membership.silent(peer) or not silent_only
    }
    return _first_met(grounds, way, reach_m)


def zone_in_the_way(zones: Collection[Zone], way: Sequence[Point], reach_m: float) -> str:
    return _first_met({zone.name: zone_edges([zone]) for zone in zones}, way, reach_m)


def _first_met(grounds: dict[str, Ground], way: Sequence[Point], reach_m: float) -> str:
    met = ((ground.clear_length(way, _SLACK * reach_m), name) for name, ground in grounds.items())
    along_m, name = min(met, default=(math.inf, ""))
    return name if along_m < math.inf else ""
