"""Finds what really lies across a way, so that a robot blames no other peer or zone."""

from collections.abc import Collection, Iterable, Sequence

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import zone_edges
from fieldswarm.navigation.membership import Membership
from fieldswarm.navigation.paths import BARELY
from fieldswarm.swarm.messages import Zone

_SLACK = 1.25  # of the reach, since the grid's cells close a little more than that


def silent_peer_in_the_way(membership: Membership, way: Sequence[Point], reach_m: float) -> str:
    grounds = ((name, peer.claimed(True)) for name, peer, _ in membership.placed() if membership.silent(peer))
    return first_met(grounds, way, reach_m)


def zone_in_the_way(zones: Collection[Zone], way: Sequence[Point], reach_m: float) -> str:
    """The way goes round any zone that it can, so only one that it cuts counts."""
    return first_met(((zone.name, zone_edges([zone])) for zone in zones), way, BARELY * reach_m / _SLACK)


def first_met(grounds: Iterable[tuple[str, Ground]], way: Sequence[Point], reach_m: float) -> str:
    """Ground that it only skirts comes last."""
    width_m = _SLACK * reach_m
    swept = Ground(way, width_m)
    met = ((ground.clear_length(way, width_m), name) for name, ground in grounds if ground.gap(swept) < 0)
    return min(met, default=(0.0, ""))[1]
