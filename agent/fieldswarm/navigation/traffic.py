"""Reads peers' beats as things to steer around."""

from collections.abc import Collection
from math import dist

from fieldswarm.navigation.claim import Neighbour
from fieldswarm.navigation.paths import Lane
from fieldswarm.navigation.way_home import unpack
from fieldswarm.swarm.membership import Membership
from fieldswarm.swarm.messages import Stance


def neighbours(membership: Membership, reach_m: float) -> list[Neighbour]:
    """A silent peer may be anywhere on its claim or its ways home, so each of those counts as one."""
    found = []
    for name, peer, stance in membership.placed():
        gap_m, claim = apart_m(reach_m, stance), stance.claim
        if membership.silent(peer) or peer.beat.stance is None:
            paths = claim, *map(unpack, stance.ways_home)
            found += [Neighbour(name, path, path, gap_m, False, stance.home) for path in paths]
        else:
            binding = claim[: max(1, stance.granted)] if membership.name < name else claim
            movable = peer.beat.movable
            want = stance.want if movable else ()
            found.append(Neighbour(name, claim, binding, gap_m, movable, stance.home, want, stance.rank))
    return found


def rival_ways(membership: Membership, reach_m: float, informed: Collection[str]) -> list[Lane]:
    """The ways home that take precedence over this robot's, which the `informed` peers have acknowledged."""
    return [
        (unpack(way), apart_m(reach_m, stance))
        for name, _, stance in membership.placed()
        if name < membership.name or name not in informed
        for way in stance.ways_home
    ]


def wished_ways(membership: Membership, reach_m: float) -> list[Lane]:
    """Of the peers whose ways yield to this robot's. One that has found none all the way would like to go straight."""
    lanes: list[Lane] = []
    for name, _, stance in membership.placed():
        if name > membership.name:
            gap_m = apart_m(reach_m, stance)
            way = unpack(stance.ways_home[-1]) if stance.ways_home else stance.claim
            lanes.append((way if dist(way[-1], stance.home) < 1.5 * gap_m else (*stance.claim, stance.home), gap_m))
    return lanes


def apart_m(reach_m: float, stance: Stance) -> float:
    """A robot with no mission has not been told its size, and is taken to be like this one."""
    return reach_m + (stance.reach_m or reach_m)
