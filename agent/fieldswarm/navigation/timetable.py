"""The shared way home, which robots without the radio take in turn.

While they have the link, robots agree on a turn for each: a way from where it is to its home, and the time at which it
may first reach each point of that. A robot that has lost the link goes back to the start of its way before anyone
needs its ground, and then keeps just behind those times. Robots that still have the link give way to it, unseen.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache
from itertools import chain, pairwise, product, takewhile
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground, time_differences
from fieldswarm.navigation.membership import Membership, Peer
from fieldswarm.navigation.paths import distances, split
from fieldswarm.navigation.yielding import UNSEEN_RANK, Neighbour
from fieldswarm.swarm.messages import MAX_STREAMS, Turn

_PLACES_TRIED = 50
_KEPT = 6  # of each robot's turns, since it may have missed the latest


class Lane(NamedTuple):
    """What a robot may use for one move of its turn."""

    way: Sequence[Point]
    turning_room: Ground  # of its spare ground, that no other way crosses by now
    parked: Ground  # of the peers that should be home, if it has missed its turn and so comes after them
    occupied: Ground  # where the peers may be meanwhile, which a detour keeps off
    waiting: Sequence[Ground]  # where they stand before and after their turns, or if they have none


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
        # Its maker may have restarted, and forgotten the turns of those that it cannot hear.
        names = {turn.robot for turn in turns} | {name for name, _, _ in self.unseen()}
        self._turns = {name: known for name, known in self._turns.items() if name in names}
        self.note(turns)

    def note(self, turns: Sequence[Turn]) -> None:
        """A robot that can take no part in a timetable may yet have to keep clear of those that follow it."""
        for turn in turns:
            known = {one.made_s: one for one in (*self._turns.get(turn.robot, ()), turn)}
            self._turns[turn.robot] = [known[made_s] for made_s in sorted(known)[-_KEPT:]]

    def settle(self) -> None:
        if self.agreed_s < self.made_s:
            asked = {turn.robot for turn in self.latest if turn.made_s == self.made_s}
            answers = [holding for name, _, holding in self._membership.placed() if name in asked]
            # One that has had all the answers stands for those that this robot has missed.
            vouched = any(holding.agreed_s == self.made_s for holding in answers)
            if vouched or all(holding.timetable_s >= self.made_s for holding in answers):
                self.agreed_s = self.made_s
                self.agreed = self.latest

    def restore(self, turns: tuple[Turn, ...]) -> None:
        """From the disk, or from the mission before."""
        turns = tuple(sorted(turns, key=lambda turn: turn.made_s))
        self.hear(max([0.0, *(turn.made_s for turn in turns if turn.robot == self._membership.name)]), turns)
        self.agreed_s = self.made_s
        self.agreed = turns

    def own(self, turns: Sequence[Turn]) -> Turn | None:
        return next((turn for turn in reversed(turns) if turn.robot == self._membership.name), None)

    def safest_turn(self, others: Sequence[Turn]) -> Turn | None:
        """Its agreed one; unless the peers may have agreed on a newer one, which is safe whichever they follow."""
        agreed = self.own(self.agreed)
        latest = self.own(self.latest)
        if agreed and latest and any(clash(agreed, other) for other in others if other.made_s > agreed.made_s):
            rivals = (other for other in others if other not in self.latest)
            return agreed if any(clash(latest, other) for other in rivals) else latest
        return agreed

    def to_follow(self) -> tuple[Turn, ...]:
        """All that a robot without the radio needs after a crash, the newer turns that may clash with its own too."""
        others = self.of_the_others()
        return tuple(filter(None, (*others, self.safest_turn(others))))

    def turns_of(self, name: str, peer: Peer) -> list[Turn]:
        """The one that it last said that it would follow, and any that it may have taken since."""
        turns = self._turns.get(name, [])
        if peer.removed or peer.holding is None:
            return []
        agreed = sum(turn.made_s <= peer.holding.agreed_s for turn in turns)
        return turns[max(0, agreed - 1) :]

    def of_the_others(self) -> list[Turn]:
        """All that the peers may hold. As the radio fails, some may just have taken up a timetable and some not."""
        known = [turn for name, peer, _ in self._membership.placed() for turn in self.turns_of(name, peer)]
        return [turn for turn in dict.fromkeys([*self.agreed, *known]) if turn.robot != self._membership.name]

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
                turns = () if peer.awaits_order else self.turns_of(name, peer)
                taken = (_as_taken(turn, peer.announced_spare, peer.reach_m) for turn in turns)
                yield name, peer, list(chain.from_iterable(taken))

    def due_through(self, time_s: float, place: Ground) -> list[Turn]:
        """The turns of unseen peers that have yet to pass here."""
        turns = (turn for _, _, turns in self.unseen() for turn in turns if time_s < turn.times_s[-1] + turn.slack_s)
        return [turn for turn in turns if turn.way[1:] and Ground(turn.way, turn.reach_m).gap(place) < 0]

    def arrived(self, time_s: float) -> Ground:
        """The homes of the unseen peers whose turns are over."""
        turns = (turn for _, _, turns in self.unseen() for turn in turns if time_s > turn.times_s[-1])
        return Ground.join(Ground(turn.way[-1:], turn.reach_m) for turn in turns)

    def neighbours(self, time_s: float, ahead_s: float, squeeze_m: float = 0.0) -> Iterator[Neighbour]:
        """Where the unseen peers should be by their turns. Each has the right of way. One at home gets less room."""
        for name, _, turns in self.unseen():
            for turn in turns:
                for try_s in _tries_s(turn, time_s, ahead_s):
                    path = _stretch(turn, try_s - 2 * turn.slack_s, try_s + turn.slack_s / 2)
                    want = _stretch(turn, try_s - turn.slack_s, try_s + ahead_s)
                    is_home = try_s > turn.times_s[-1] and not path[1:]
                    yield Neighbour(
                        UNSEEN_RANK, name, Ground(path, turn.reach_m - squeeze_m * is_home), turn.reach_m, want, want
                    )


def without_moves_made(turn: Turn, time_s: float, place: Point) -> Turn:
    """For a robot that has restarted, or had the link again, in the middle of its turn."""
    first = point = 0
    for way, times_s in moves_of(turn):
        if times_s[0] <= time_s and Ground(way, turn.reach_m).gap(Ground([place])) < 0:
            first = point
        point += len(way)
    return replace(turn, way=turn.way[first:], times_s=turn.times_s[first:])


def from_own_ground(turn: Turn, holds: Callable[[Point], bool], unbroken: bool = False) -> Turn:
    """The rest of a turn, from the last place on the robot's own ground that it passes before others need that."""
    way, times_s = moves_of(turn)[0]
    along_m = distances(way)
    free_m = float(np.interp(turn.back_s, times_s, along_m))
    places_m = np.arange(free_m, 0, -max(turn.reach_m, free_m / _PLACES_TRIED)).tolist()
    chosen = takewhile if unbroken else filter
    start_m = max(chosen(lambda place_m: holds(split(way, place_m)[1][0]), reversed(places_m)), default=0.0)
    rest = split(way, start_m)[1]
    start_s = float(np.interp(start_m, along_m, times_s))
    later = len(way) - len(rest) + 1
    back_s = min(turn.back_s, start_s) if turn.way[later:] else turn.back_s
    return replace(turn, way=(rest[0], *turn.way[later:]), times_s=(start_s, *turn.times_s[later:]), back_s=back_s)


@lru_cache(maxsize=MAX_STREAMS)  # every review of the traffic asks again
def _as_taken(turn: Turn, spare: Ground, reach_m: float) -> list[Turn]:
    """Where its ground is in pieces, a peer cannot tell whether it can get to the later ones."""

    def holds(place: Point) -> bool:
        return spare.gap(Ground([place])) <= -reach_m

    return list(dict.fromkeys(from_own_ground(turn, holds, unbroken) for unbroken in (True, False)))


def moves_of(turn: Turn) -> list[tuple[Sequence[Point], Sequence[float]]]:
    """A way that repeats a point waits there, and begins a new move."""
    way = turn.way
    firsts = [index for index in range(len(way)) if index == 0 or way[index] == way[index - 1]]
    return [(way[first:after], turn.times_s[first:after]) for first, after in pairwise([*firsts, len(way)])]


def clash(turn: Turn, other: Turn, missed: int = 0) -> bool:
    """Whether the two would meet, on time or a little behind it, and counting their waits at either end.

    After `missed` tries the first robot sets out later, has waited aside, and goes round those that are home.
    """
    turn = replace(turn, times_s=[time_s + missed * turn.again_s for time_s in turn.times_s])
    first_s = min(turn.times_s[0], other.times_s[0])
    last_s = max(turn.times_s[-1], other.times_s[-1])

    def legs(one: Turn) -> list[tuple[Sequence[Point], Sequence[float]]]:
        way = one.way[0], *one.way, one.way[-1]
        return list(zip(pairwise(way), pairwise((first_s, *one.times_s, last_s)), strict=True))

    pairs = product(legs(turn)[1:], legs(other)[:-1]) if missed else product(legs(turn), legs(other))
    spans_s = (time_differences(*a, *b, turn.reach_m + other.reach_m) for a, b in pairs)
    return any(least_s < turn.slack_s / 2 and most_s > -turn.slack_s / 2 for least_s, most_s in spans_s)


def enters_s(way: Sequence[Point], times_s: Sequence[float], reach_m: float, ground: Ground) -> float:
    """When a robot on this way first meets the ground; infinite if it never does."""
    met_m = 0.0 if ground.gap(Ground(way[:1], reach_m)) < 0 else ground.clear_length(way, reach_m)
    return time_at(way, times_s, met_m)


def time_at(way: Sequence[Point], times_s: Sequence[float], along_m: float) -> float:
    return float(np.interp(along_m, distances(way), times_s)) if along_m < math.inf else math.inf


def _tries_s(turn: Turn, time_s: float, ahead_s: float) -> Iterator[float]:
    """The time now, by the clock of each try that the robot may be making."""
    if time_s + ahead_s >= turn.back_s:
        yield time_s
    if turn.times_s[0] - ahead_s < time_s - turn.again_s < turn.times_s[-1] + turn.slack_s:
        yield time_s - turn.again_s


def _stretch(turn: Turn, from_s: float, until_s: float) -> list[Point]:
    if until_s <= turn.times_s[0] or from_s >= turn.times_s[-1]:
        return [turn.way[0 if until_s <= turn.times_s[0] else -1]]
    first_m, last_m = np.interp([from_s, until_s], turn.times_s, distances(turn.way)).tolist()
    return split(split(turn.way, last_m)[0], first_m)[1] if first_m < last_m else split(turn.way, first_m)[1][:1]
