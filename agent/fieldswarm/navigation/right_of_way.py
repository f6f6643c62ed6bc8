"""Who steps aside when robots block each other.

A robot that is stuck announces the way it wants, with a rank: the time at which it got stuck. Juniors keep
out of a senior's way, and leave it if they are in it. One that leaves borrows the senior's rank, so that it
can move others in turn. One with nowhere to go takes precedence instead, and the senior backs off. One
that is going the same way just goes on, with the borrowed rank.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import clear_length, covered
from fieldswarm.navigation.claim import Neighbour, fixed_lanes
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import Lane, length, split

NO_RANK = 1e10
_BERTH = 1.05  # so that a slight change in the senior's way does not move the junior again
_STEP = 1e-3  # between a rank and one borrowed from it


@dataclass(frozen=True)
class Retreat:
    path: list[Point]
    rank: float
    cornered: bool = False  # it goes on even if no senior is left


def seniors(name: str, rank: float, neighbours: Sequence[Neighbour]) -> list[Neighbour]:
    return [other for other in neighbours if other.want and (other.rank, other.name) < (rank, name)]


def wanted_lanes(robots: Sequence[Neighbour]) -> list[Lane]:
    return [(other.want, other.apart_m) for other in robots]


def pusher(place: Point, robots: Sequence[Neighbour]) -> Neighbour | None:
    """The most senior of these robots whose way runs over the place."""
    pushing = (other for other in robots if covered(place, wanted_lanes([other])))
    return min(pushing, key=lambda other: (other.rank, other.name), default=None)


def leads(leg: Sequence[Point], senior: Neighbour) -> bool:
    """Whether a robot's own way takes it away from the senior, as at the head of a queue."""
    ahead = split(leg, 4 * senior.apart_m)[0]
    return length(ahead) > senior.apart_m and clear_length(ahead, [senior.lane]) == math.inf


def borrowed(senior: Neighbour) -> float:
    return senior.rank + _STEP


def shuffle(roads: InflatedGrid, place: Point, neighbours: Sequence[Neighbour], turn: float) -> Retreat | None:
    """Any short step that is open, to loosen a knot of robots that stand too tight for a route."""
    lanes = [other.lane for other in neighbours]
    for step_m in (2 * roads.clearance_m, roads.clearance_m / 2):
        for angle_rad in (math.tau * (turn + count / 16) for count in range(16)):
            path = [place, (place[0] + step_m * math.cos(angle_rad), place[1] + step_m * math.sin(angle_rad))]
            if roads.visible(*path) and clear_length(path, lanes) == math.inf:
                return Retreat(path, NO_RANK, cornered=True)
    return None


def plan_retreat(
    roads: InflatedGrid, name: str, place: Point, senior: Neighbour, neighbours: Sequence[Neighbour]
) -> Retreat | None:
    rank = borrowed(senior)
    above = seniors(name, rank, neighbours)
    wanted = [(other.want, _BERTH * other.apart_m) for other in above]
    fixed = fixed_lanes(neighbours)
    pushing = roads.refuge(place, fixed + [other.lane for other in above], wanted)
    if pushing is not None:
        # Some extra distance is cheaper than moving other robots.
        reach_m = math.sqrt(2) * length(pushing) + 3 * senior.apart_m
        return Retreat(roads.refuge(place, [other.lane for other in neighbours], wanted, reach_m) or pushing, rank)
    past = roads.refuge(place, fixed, [*wanted, (senior.want[:1], 4 * senior.apart_m)])
    return Retreat(past, senior.rank - 2 * _STEP, cornered=True) if past else None
