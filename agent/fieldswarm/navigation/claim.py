"""The ground that a robot has announced, and the rule that keeps two robots' ground apart.

A robot drives only on granted ground. To get more it proposes an extension under a new token, and waits
until every peer that it hears has sent a beat acknowledging that token. Such a beat shows the peer's own
claim as it stood after seeing the proposal, and from then on the peer keeps off it. So whatever part of the
proposal is clear of those claims is safe. When two proposals cross in flight, the robot whose name sorts
first keeps its own. Giving ground back needs no one's consent.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import clear_length
from fieldswarm.navigation.paths import Lane, split


@dataclass(frozen=True)
class Neighbour:
    """Another robot, as navigation sees it."""

    name: str
    claim: Sequence[Point]
    binding: Sequence[Point]  # the claim, less a proposal that must yield to ours
    apart_m: float  # the distance to keep from it
    movable: bool  # it will give way if asked
    home: Point
    want: Sequence[Point] = ()
    rank: float = 0.0

    @property
    def lane(self) -> Lane:
        return self.claim, self.apart_m


def fixed_lanes(neighbours: Sequence[Neighbour]) -> list[Lane]:
    """The ground of the robots that will not give way."""
    return [other.lane for other in neighbours if not other.movable]


class Claim:
    def __init__(self, place: Point, token: int) -> None:
        self.granted = [place]  # from where the robot is
        self.proposed: list[Point] = []  # on from the granted end
        self.token = token

    @property
    def points(self) -> list[Point]:
        return self.granted + self.proposed

    def propose(self, extension: Sequence[Point]) -> None:
        self.proposed = list(extension)
        self.renew()

    def renew(self) -> None:
        """Have the peers acknowledge the stance afresh."""
        self.token += 1

    def grant(self, neighbours: Sequence[Neighbour]) -> bool:
        """Take what is still clear of an acknowledged proposal. Returns whether that was all of it."""
        path = [self.granted[-1], *self.proposed]
        taken, refused = split(path, clear_length(path, [(other.binding, other.apart_m) for other in neighbours]))
        self.granted += taken[1:]
        self.proposed = []
        return len(refused) == 1

    def release(self, keep_m: float) -> None:
        self.granted, self.proposed = split(self.granted, keep_m)[0], []

    def reseat(self, place: Point) -> None:
        """The robot is not where it claimed: it was carried, pushed or piloted."""
        self.granted, self.proposed = [place], []
        self.renew()
