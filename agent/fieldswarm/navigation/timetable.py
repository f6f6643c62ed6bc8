"""The shared way home, which robots without the radio take in turn.

While they have the link, robots agree on a turn for each: a way from where it is to its home, and the time at which it
may first reach each point of that. A robot that has lost the link goes back to the start of its way before anyone
needs its ground, and then keeps just behind those times. If it falls too far behind, it waits clear of the others' ways
and takes the same turn again, after the whole queue. Robots that still have the link give way to it, unseen.
"""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import pairwise
from math import dist
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground, time_differences
from fieldswarm.navigation.grid import NO_GROUND, InflatedGrid
from fieldswarm.navigation.paths import distances, project, split
from fieldswarm.navigation.yielding import Neighbour
from fieldswarm.swarm.membership import Membership, Peer
from fieldswarm.swarm.messages import MAX_STREAMS, Turn

TRIES = 3  # at its turn, that the peers with the link allow for
_FIRST_RANK = -1e9
_PLACES_TRIED = 50
_KEPT = 6  # of each robot's turns, since it may have missed the latest


class Lane(NamedTuple):
    """What a robot may use for one move of its turn."""

    way: Sequence[Point]
    turning_room: Ground  # of its spare ground, that no other way crosses
    parked: Ground  # of the peers that should be home, if it has missed its turn and so comes after them


class Timetable:
    """A robot follows a new one only once every robot in it has said that it heard it."""

    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self._turns: dict[str, list[Turn]] = {}
        self.made_s = self.agreed_s = 0.0
        self.latest: tuple[Turn, ...] = ()
        self.agreed: tuple[Turn, ...] = ()

    def hear(self, made_s: float, turns: tuple[Turn, ...]) -> None:
        self.made_s = made_s
        self.latest = turns
        known = self._turns
        # Its maker may have restarted, and forgotten the turns of those that it cannot hear.
        self._turns = {name: known[name] for name, _, _ in self.unseen() if name in known}
        for turn in turns:
            earlier = (old for old in known.get(turn.robot, ()) if old.made_s < turn.made_s)
            known[turn.robot] = self._turns[turn.robot] = [*earlier, turn][-_KEPT:]

    def settle(self) -> None:
        if self.agreed_s < self.made_s:
            heard_s = {name: holding.timetable_s for name, _, holding in self._membership.placed()}
            asked = (turn.robot for turn in self.latest if turn.made_s == self.made_s)
            if all(heard_s.get(name, math.inf) >= self.made_s for name in asked):
                self.agreed_s = self.made_s
                self.agreed = self.latest

    def restore(self, turns: tuple[Turn, ...]) -> None:
        """From the disk, or from the mission before."""
        self.hear(max([0.0, *(turn.made_s for turn in turns if turn.robot == self._membership.name)]), turns)
        self.agreed_s = self.made_s
        self.agreed = turns

    def own(self, turns: Sequence[Turn]) -> Turn | None:
        return next((turn for turn in reversed(turns) if turn.robot == self._membership.name), None)

    def turns_of(self, name: str, peer: Peer) -> list[Turn]:
        """The one that it last said that it would follow, and any that it may have taken since."""
        turns = self._turns.get(name, [])
        if peer.removed or peer.holding is None:
            return []
        agreed = sum(turn.made_s <= peer.holding.agreed_s for turn in turns)
        return turns[max(0, agreed - 1) :]

    def of_the_silent(self, earlier_s: float = 0.0) -> tuple[Turn, ...]:
        """Their turns, on a clock that began this much later."""
        silent = (
            self.turns_of(name, peer) for name, peer, _ in self._membership.placed() if self._membership.silent(peer)
        )
        return tuple(
            replace(
                turn,
                made_s=turn.made_s - earlier_s,
                times_s=tuple(time_s - earlier_s for time_s in turn.times_s),
                back_s=turn.back_s - earlier_s,
            )
            for turns in silent
            for turn in turns
        )

    def unseen(self) -> Iterator[tuple[str, Peer, list[Turn]]]:
        """The peers that follow their turns, whatever the others do."""
        for name, peer, holding in self._membership.placed():
            if holding.alone or self._membership.silent(peer):
                yield name, peer, [_as_taken(turn, peer.spare, peer.reach_m) for turn in self.turns_of(name, peer)]

    def due_through(self, time_s: float, place: Ground) -> list[Turn]:
        """The turns of unseen peers that have yet to pass here."""
        turns = (turn for _, _, turns in self.unseen() for turn in turns if time_s < turn.times_s[-1] + turn.slack_s)
        return [turn for turn in turns if turn.way[1:] and Ground(turn.way, turn.reach_m).gap(place) < 0]

    def neighbours(self, time_s: float, ahead_s: float) -> Iterator[Neighbour]:
        """Where the unseen peers should be by their turns. Each has the right of way."""
        for name, _, turns in self.unseen():
            for turn in turns:
                for try_s in _tries_s(turn, time_s, ahead_s):
                    path = _stretch(turn, try_s - 2 * turn.slack_s, try_s + turn.slack_s / 2)
                    want = _stretch(turn, try_s - turn.slack_s, try_s + ahead_s)
                    yield Neighbour(_FIRST_RANK, name, Ground(path, turn.reach_m), turn.reach_m, want, want)


def without_moves_made(turn: Turn, time_s: float, place: Point) -> Turn:
    """For a robot that has restarted, or had the link again, in the middle of its turn."""
    first = point = 0
    for way, times_s in _moves(turn):
        if times_s[0] <= time_s and Ground(way, turn.reach_m).gap(Ground([place])) < 0:
            first = point
        point += len(way)
    return replace(turn, way=turn.way[first:], times_s=turn.times_s[first:])


def from_own_ground(turn: Turn, holds: Callable[[Point], bool]) -> Turn:
    """The rest of a turn, from the last place on the robot's own ground that it passes before others need that."""
    way, times_s = _moves(turn)[0]
    along_m = distances(way)
    free_m = float(np.interp(turn.back_s, times_s, along_m))
    places_m = np.arange(free_m, 0, -max(turn.reach_m, free_m / _PLACES_TRIED)).tolist()
    start_m = next((place_m for place_m in places_m if holds(split(way, place_m)[1][0])), 0.0)
    rest = split(way, start_m)[1]
    start_s = float(np.interp(start_m, along_m, times_s))
    later = len(way) - len(rest) + 1
    back_s = min(turn.back_s, start_s) if turn.way[later:] else turn.back_s
    return replace(turn, way=(rest[0], *turn.way[later:]), times_s=(start_s, *turn.times_s[later:]), back_s=back_s)


def _follows(other: Turn, turn: Turn) -> bool:
    """Whether the other robot comes to some part of this way after this one."""
    apart_m = 2 * (other.reach_m + turn.reach_m)
    return time_differences(other.way, other.times_s, turn.way, turn.times_s, apart_m)[1] > 0


@lru_cache(maxsize=MAX_STREAMS)  # every review of the traffic asks again
def _as_taken(turn: Turn, spare: Ground, reach_m: float) -> Turn:
    return from_own_ground(turn, lambda place: spare.gap(Ground([place])) <= -reach_m)


def _moves(turn: Turn) -> list[tuple[Sequence[Point], Sequence[float]]]:
    """A way that repeats a point waits there, and begins a new move."""
    way = turn.way
    firsts = [index for index in range(len(way)) if index == 0 or way[index] == way[index - 1]]
    return [(way[first:after], turn.times_s[first:after]) for first, after in pairwise([*firsts, len(way)])]


def _tries_s(turn: Turn, time_s: float, ahead_s: float) -> Iterator[float]:
    """The time now, by the clock of each try that the robot may be making."""
    if time_s + ahead_s >= turn.back_s:
        yield time_s
    for missed in range(1, TRIES):
        try_s = time_s - missed * turn.again_s
        if turn.times_s[0] < try_s < turn.times_s[-1]:
            yield try_s


def _stretch(turn: Turn, from_s: float, until_s: float) -> list[Point]:
    first_m, last_m = np.interp([from_s, until_s], turn.times_s, distances(turn.way)).tolist()
    return split(split(turn.way, last_m)[0], first_m)[1] if first_m < last_m else split(turn.way, first_m)[1][:1]


class TurnTaker:
    """Follows one robot's turn, a move at a time."""

    def __init__(self, turn: Turn, others: Collection[Turn], spare: Ground) -> None:
        self.turn = turn
        self._others = [other for other in others if other.robot != turn.robot]
        self._shared = Ground.join(Ground(other.way, other.reach_m) for other in self._others if other.way[1:])
        later = (other for other in self._others if other.way[1:] and _follows(other, turn))
        self._following = Ground.join(Ground(other.way, other.reach_m) for other in later)
        self._turning_room = spare.without(Ground.join(Ground(other.way, other.reach_m) for other in self._others))
        self._moves = [move for move in _moves(turn) if move[0][1:]]
        self._along_m = 0.0
        self._tries = 1
        self._lane: Lane | None = None
        self.recalled = False  # to the start of its way
        self.under_way = False

    @property
    def done(self) -> bool:
        return not self._moves

    @property
    def move(self) -> Sequence[Point]:
        """Empty when it has made them all."""
        return self._moves[0][0] if self._moves else ()

    @property
    def ahead(self) -> list[Point]:
        return split(self.move, self._along_m)[1][1:] or list(self.move[-1:])

    def approach_from(self, place: Point, speed_m_s: float) -> None:
        """Add a first move from here, off its own ground, that gets it to the start of its way in time."""
        turn = self.turn
        way = place, turn.way[0]
        times_s = turn.back_s - dist(*way) / speed_m_s, turn.back_s
        self.turn = replace(turn, way=way + turn.way, times_s=times_s + turn.times_s)
        self._moves.insert(0, (way, times_s))

    def place_aside(self, grid: InflatedGrid, place: Point) -> Point:
        return (grid.refuge(place, NO_GROUND, self._shared) or [place])[-1]

    def lane(self, time_s: float) -> Lane:
        """The same object for as long as nothing changes."""
        arrived = [other for other in self._others if other.times_s[-1] <= time_s and self._tries > 1]
        parked = Ground.join(Ground(other.way[-1:], other.reach_m) for other in arrived)
        if self._lane is None or self._lane.way != self.move or len(self._lane.parked) != len(parked):
            self._lane = Lane(self.move, self._turning_room, parked)
        return self._lane

    def may_set_out(self, time_s: float, place: Point) -> bool:
        near = Ground(self.turn.way, 2 * self.turn.reach_m).gap(Ground([place])) < 0
        return near and time_s >= self.turn.times_s[0]

    def finish_move(self) -> None:
        del self._moves[:1]
        self._along_m = 0.0

    def licence_m(self, time_s: float, place: Point, reach_m: float) -> float:
        """How much further it may drive by now."""
        turn = self.turn
        way, times_s = self._moves[0]
        along_m = distances(way)
        time_s -= (self._tries - 1) * turn.again_s
        front_m = float(np.interp(time_s, times_s, along_m))
        rest = split(way, self._along_m)[1]
        self._along_m += project(rest, place, max(0.0, front_m - self._along_m))
        # The peers that have the link allow it twice the slack.
        queued = self._following.gap(Ground(rest, reach_m)) < 0
        late = time_s - np.interp(self._along_m, along_m, times_s) > turn.slack_s * (1 if queued else 2)
        nearly_there = along_m[-1] - self._along_m < reach_m
        # If its own fix has got worse, so may the others' have.
        room = Ground([place], 2 * reach_m - turn.reach_m)
        if late and not nearly_there and (queued or self._tries < TRIES) and self._shared.gap(room) > 0:
            self._tries += 1
            return 0.0
        if time_s >= times_s[-1]:
            return math.inf
        # One that is off its way, at the start or round a zone, may come back to it.
        off_m = dist(place, split(way, self._along_m)[1][0])
        return front_m - self._along_m + off_m if front_m > self._along_m else 0.0
