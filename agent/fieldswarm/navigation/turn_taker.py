"""Follows one robot's turn on the way home, a move at a time.

A robot that cannot keep its turn waits clear of the others' ways, and takes the same turn after the whole queue.
That is so when it falls behind, when its own ground does not lead to its way, when that is closed, and when a peer
may hold a newer turn that clashes with it.
"""

import math
from collections.abc import Collection, Iterable, Mapping, Sequence
from math import dist

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground, time_differences
from fieldswarm.navigation.grid import NO_GROUND, InflatedGrid
from fieldswarm.navigation.membership import Peer
from fieldswarm.navigation.paths import distances, project, split
from fieldswarm.navigation.timetable import Lane, clash, moves_of
from fieldswarm.swarm.messages import Turn


class TurnTaker:
    def __init__(
        self,
        turn: Turn,
        others: Collection[Turn],
        spare: Ground,
        peers: Mapping[str, Peer],
        grid: InflatedGrid,
        place: Point,
    ) -> None:
        """`others` are all the turns that the peers may hold, and `grid` is its own ground."""
        self.turn = turn
        self._others = others
        self._claims = claims = {name: peer.claimed(True) for name, peer in peers.items()}
        self._halted = Ground.join(peer.last_seen for peer in peers.values() if peer.halted)
        with_turns = {other.robot for other in others}
        self._standing = [claim for name, claim in claims.items() if name not in with_turns]
        self._shared = _ways(other for other in others if other.way[1:])
        self._following = _ways(other for other in others if other.way[1:] and _follows(other, turn))
        self._spare = spare
        self._moves = [move for move in moves_of(turn) if move[0][1:]] or moves_of(turn)[:1]
        self._along_m = 0.0
        self._tries = 1
        self._fell_behind = False  # and so waits wherever it is
        self._lane: tuple[object, Lane] | None = None  # with what it was made for
        self.waiting_place = turn.way[0]
        self.recalled = False  # to its waiting place
        self.under_way = False
        self._newer = [other for other in others if other.made_s > turn.made_s]
        if any(clash(turn, other) for other in self._newer):
            self.go_last(grid, place, stranded=False)

    def go_last(self, grid: InflatedGrid, place: Point, stranded: bool) -> bool:
        """Returns whether it had yet to choose this, and has room to wait aside."""
        if self._tries > 1:
            return False
        ways = _ways(self._others)
        stays = [place] if ways.gap(Ground([place], self.turn.reach_m)) >= 0 else None
        refuge = grid.refuge(grid.snap(self.turn.way[0]), NO_GROUND, ways)
        if aside := (stays or refuge) if stranded else (refuge or stays):
            self.waiting_place = aside[-1]
            # A newer queue may last longer than its own. Peers with the link do not wait for a third try, or a
            # dead robot could keep them out for very long.
            self._tries = 2 + any(clash(self.turn, other, 1) for other in self._newer)
        return bool(aside)

    @property
    def done(self) -> bool:
        return not (self._moves and (self.under_way or self.turn.way[1:] or self._tries > 1))

    def set_out_if_due(self, time_s: float, stranded_s: float) -> None:
        """`stranded_s` is the drive to its waiting place, if its own ground does not lead there."""
        if stranded_s:
            self.under_way = time_s + stranded_s >= self.turn.back_s
        else:
            self.under_way = not self.done and self._by_this_try(time_s) >= self.turn.times_s[0]

    def is_early(self, time_s: float) -> bool:
        """Whether it may only get to its waiting place."""
        return not self._fell_behind and self._by_this_try(time_s) < self._moves[0][1][0]

    def waypoints(self, time_s: float) -> Sequence[Point]:
        way = self._moves[0][0]
        return [self.waiting_place] if self.is_early(time_s) else split(way, self._along_m)[1][1:] or way[-1:]

    def place_aside(self, time_s: float, grid: InflatedGrid, place: Point) -> Point:
        """Where to wait while its way is closed: clear of the others' ways, or beside those that have shut it out."""
        nearest = grid.snap(self._moves[0][0][-1])
        if self.lane(time_s).parked and self.is_shut_out(nearest, self.turn.way[-1], grid.clearance_m):
            return nearest
        return self.off_the_ways(grid, place)

    def off_the_ways(self, grid: InflatedGrid, place: Point) -> Point:
        return (grid.refuge(place, NO_GROUND, self._shared) or [place])[-1]

    def is_shut_out(self, place: Point, home: Point, reach_m: float) -> bool:
        """Whether this place lies beside its home, with only its neighbours' homes in between."""
        crowd = Ground.join(Ground(other.way[-1:], other.reach_m + 2 * reach_m) for other in self._others)
        return bool(crowd) and crowd.inside_length(place, home, 0.0) > dist(place, home) - reach_m

    def lane(self, time_s: float) -> Lane:
        """The same object for as long as nothing changes."""
        at_work = {other.robot for other in self._others if time_s < other.back_s + other.slack_s}
        to_come = [other for other in self._others if time_s < other.times_s[-1] + other.slack_s]
        still_own = time_s < self.turn.back_s
        stage = len(self._moves), len(at_work), len(to_come), self._tries > 1, still_own
        if self._lane is None or self._lane[0] != stage:
            arrived = Ground.join(Ground(one.way[-1:], one.reach_m) for one in self._others if one not in to_come)
            claims = (claim for name, claim in self._claims.items() if name in at_work)
            occupied = Ground.join([arrived, self._halted, _ways(to_come), *claims])
            parked = arrived if self._tries > 1 else NO_GROUND
            room = self._spare if still_own else self._spare.without(_ways(self._others))
            waiting = [Ground([end], one.reach_m) for one in self._others for end in (one.way[0], one.way[-1])]
            self._lane = stage, Lane(self._moves[0][0], room, parked, occupied, waiting + self._standing)
        return self._lane[1]

    def finish_move(self) -> None:
        self.waiting_place = self._moves.pop(0)[0][-1]
        self._along_m = 0.0

    def licence_m(self, time_s: float, place: Point, reach_m: float) -> float:
        """How much further it may drive by now."""
        if self.is_early(time_s):
            return math.inf
        turn = self.turn
        way, times_s = self._moves[0]
        along_m = distances(way)
        time_s = self._by_this_try(time_s)
        front_m = float(np.interp(time_s, times_s, along_m))
        rest = split(way, self._along_m)[1]
        self._along_m += project(rest, place, max(0.0, front_m - self._along_m))
        # The peers that have the link allow it twice the slack.
        queued = self._following.gap(Ground(rest, reach_m)) < 0
        late = time_s - np.interp(self._along_m, along_m, times_s) > turn.slack_s * (1 if queued else 2)
        nearly_there = dist(place, way[-1]) < reach_m
        # If its own fix has got worse, so may the others' have.
        room = Ground([place], 2 * reach_m - turn.reach_m)
        if late and not nearly_there and self._tries == 1 and self._shared.gap(room) > 0:
            self._tries += 1
            self._fell_behind = True
            return 0.0
        if time_s >= times_s[-1]:
            return math.inf
        # One that is off its way, at the start or round a zone, may come back to it.
        off_m = dist(place, split(way, self._along_m)[1][0])
        return front_m - self._along_m + off_m if front_m > self._along_m else 0.0

    def _by_this_try(self, time_s: float) -> float:
        return time_s - (self._tries - 1) * self.turn.again_s


def _ways(turns: Iterable[Turn]) -> Ground:
    return Ground.join(Ground(turn.way, turn.reach_m) for turn in turns)


def _follows(other: Turn, turn: Turn) -> bool:
    """Whether the other robot comes to some part of this way after this one."""
    apart_m = 2 * (other.reach_m + turn.reach_m)
    return time_differences(other.way, other.times_s, turn.way, turn.times_s, apart_m)[1] > 0
