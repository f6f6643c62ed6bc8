"""Finds what really lies across a way, so that a robot blames no other peer or zone."""

import math
from collections.abc import Collection, Iterable, Sequence

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import zone_edges
from fieldswarm.navigation.membership import Membership
from fieldswarm.swarm.messages import Zone

_SLACK = 1.25  # of the reach, since the grid's cells close a little more than that


def silent_peer_in_the_way(membership: Membership, way: Sequence[Point], reach_m: float) -> str:
    grounds = ((name, peer.claimed(True)) for name, peer, _ in membership.placed() if membership.silent(peer))
    return first_met(grounds, way, reach_m)


def zone_in_the_way(zones: Collection[Zone], way: Sequence[Point], reach_m: float) -> str:
    return first_met(((zone.name, zone_edges([zone])) for zone in zones), way, reach_m)


def first_met(grounds: Iterable[tuple[str, Ground]], way: Sequence[Point], reach_m: float) -> str:
    met = ((ground.clear_length(way, _SLACK * reach_m), name) for name, ground in grounds)
    along_m, name = min(met, default=(math.inf, ""))
    return name if along_m < math.inf else ""
