"""Who steps aside when robots block each other.

A robot that is stuck announces the way it wants, with a rank: the time at which it got stuck. Juniors keep
out of a senior's way, and leave it if they are in it. One that leaves borrows the senior's rank, so that it
can move others in turn. One with nowhere to go takes precedence instead, and the senior backs off.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import covered
from fieldswarm.navigation.claim import Neighbour
from fieldswarm.navigation.paths import Lane, length
from fieldswarm.navigation.roads import Roads

NO_RANK = 1e10
_BERTH = 1.05  # so that a slight change in the senior's way does not move the junior again
_STEP = 1e-3  # between a rank and one borrowed from it


@dataclass(frozen=True)
class Retreat:
    path: list[Point]
    rank: float
    cornered: bool = False


def seniors(name: str, rank: float, neighbours: Sequence[Neighbour]) -> list[Neighbour]:
    return [other for other in neighbours if other.want and (other.rank, other.name) < (rank, name)]


def wanted_lanes(robots: Sequence[Neighbour]) -> list[Lane]:
    return [(other.want, other.apart_m) for other in robots]


def pusher(place: Point, robots: Sequence[Neighbour]) -> Neighbour | None:
    """The most senior of these robots whose way runs over the place."""
    pushing = (other for other in robots if covered(place, wanted_lanes([other])))
    return min(pushing, key=lambda other: (other.rank, other.name), default=None)


def plan_retreat(
    roads: Roads, name: str, place: Point, senior: Neighbour, neighbours: Sequence[Neighbour]
) -> Retreat | None:
    rank = senior.rank + _STEP
    above = seniors(name, rank, neighbours)
    wanted = [([*other.want, *other.beyond], _BERTH * other.apart_m) for other in above]
    fixed = [other.lane for other in neighbours if not other.movable]
    pushing = roads.refuge(place, fixed + [other.lane for other in above], wanted)
    if pushing is not None:
        # Some extra distance is cheaper than moving other robots.
        reach_m = math.sqrt(2) * length(pushing) + 3 * senior.apart_m
        return Retreat(roads.refuge(place, [other.lane for other in neighbours], wanted, reach_m) or pushing, rank)
    if not senior.movable:
        return None
    past = roads.refuge(place, fixed, [*wanted, (senior.want[:1], 4 * senior.apart_m)])
    return Retreat(past, senior.rank - 2 * _STEP, cornered=True) if past else None
