"""Who gives way to whom. The one rule is priority inheritance.

A robot that has to wait takes the time as its rank, and announces the route that it wants. Robots of later rank keep
off that route. One that is on it leaves, and inherits the rank while it does, so that it can move others in turn. One
that cannot leave takes precedence, until it is out.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.membership import Membership
from fieldswarm.navigation.paths import BARELY, EXACT, length, split

NEXT_RANK = 1e-3
UNSEEN_RANK = -1e9  # of a peer that follows its turn
FIRST_HEARD_RANK = UNSEEN_RANK + NEXT_RANK / 2


class Neighbour(NamedTuple):
    rank: float
    name: str
    path: Ground  # with what it has asked for
    reach_m: float
    want: Sequence[Point]
    intent: Sequence[Point]  # its path, and on through its waypoints

    @property
    def can_wait(self) -> bool:
        """While the robot in its way waits for others to move."""
        return self.rank != UNSEEN_RANK


class Traffic:
    """The peers nearby that are heard, at one moment."""

    def __init__(self, name: str, neighbours: Sequence[Neighbour], parked: Ground, reach_m: float) -> None:
        self._name = name
        self._reach_m = reach_m
        self.neighbours = sorted(neighbours, key=lambda other: other[:2])  # which will give way, most senior first
        self.parked = parked  # the ground of those that will not
        self.paths = Ground.join([parked, *(other.path for other in neighbours)])

    @classmethod
    def around(
        cls, membership: Membership, place: Point, range_m: float, reach_m: float, unseen: Sequence[Neighbour]
    ) -> "Traffic":
        neighbours = [other for other in unseen if other.want[1:]]
        parked = [other.path for other in unseen if not other.want[1:]]
        for name, peer, holding in membership.placed():
            if membership.silent(peer) or math.dist(place, holding.path[0]) > range_m:
                continue
            if peer.beat.movable and peer.beat.mission == membership.mission:
                intent = *holding.path, *holding.asked, *peer.waypoints()[:3]
                neighbours.append(
                    Neighbour(holding.rank, name, peer.claimed(False), peer.reach_m, holding.want, intent)
                )
            else:
                parked.append(peer.claimed(False))
        return cls(membership.name, neighbours, Ground.join(parked), reach_m)

    def seniors(self, rank: float) -> list[Neighbour]:
        return [other for other in self.neighbours if other.want and other[:2] < (rank, self._name)]

    def gives_way_to(self, rank: float | None) -> bool:
        """Whether some neighbour has inherited this rank, and so is leaving its holder's way."""
        return rank is not None and any(other.can_wait and other.rank == rank + NEXT_RANK for other in self.neighbours)

    def pusher(self, place: Point, rank: float) -> Neighbour | None:
        """The most senior robot that wants to get through this place."""
        spot = Ground([place], self._reach_m)
        return next(
            (other for other in self.seniors(rank) if spot.clear_length(other.want, other.reach_m) < math.inf), None
        )

    def to_keep_off(self, ahead: Sequence[Point], rank: float, within_m: float) -> Ground:
        """Every path, the seniors' wants, and the way on of a robot that it will have to wait for in any case."""
        spot = Ground(ahead[:1], BARELY * self._reach_m)
        soon = split(ahead, within_m)[0]
        ways = [Ground(other.want, (1 + EXACT) * other.reach_m) for other in self.seniors(rank)] + [
            Ground(split(other.intent, 2 * within_m)[0], other.reach_m)
            for other in self.neighbours
            if other.rank <= rank and other.path.clear_length(soon, self._reach_m) < math.inf
        ]
        return Ground.join([self.paths, *(way for way in ways if way.gap(spot) > 0)])

    def leads_out(self, route: Sequence[Point], pusher: Neighbour) -> bool:
        """Whether a robot can get out of the pusher's way just by driving on."""
        above, wanted = self._above(pusher)
        is_clear = (above if pusher.can_wait else self.paths).clear_length(route, self._reach_m) == math.inf
        return is_clear and wanted.gap(Ground(route[-1:], self._reach_m)) > 0

    def find_refuge(
        self, grid: InflatedGrid, start: Point, pusher: Neighbour, near_m: float, arrival_m: float
    ) -> tuple[list[Point], float] | None:
        """A route and its rank: nearby and round everyone, or else through juniors, or else through seniors."""
        above, wanted = self._above(pusher)
        inherited = pusher.rank + NEXT_RANK
        first = self.neighbours[0].rank - NEXT_RANK
        for around, reach_m, rank in (
            (self.paths, near_m if pusher.can_wait else math.inf, inherited),
            (above, math.inf, inherited),
            (self.parked, math.inf, first),
        ):
            if route := grid.refuge(start, around, wanted, reach_m):
                if length(route) <= arrival_m:  # it would count as there already, and never move
                    route = grid.refuge(start, around, wanted.widened(arrival_m), reach_m) or route
                return route, rank
        return None

    def _above(self, pusher: Neighbour) -> tuple[Ground, Ground]:
        seniors = self.seniors(pusher.rank + NEXT_RANK)
        return Ground.join([self.parked, *(other.path for other in seniors)]), Ground.join(
            Ground(other.want, other.reach_m) for other in seniors
        )
