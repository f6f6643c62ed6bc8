"""Works out the timetable by which robots would come home if the radio failed now.

First the robots are moved home one at a time, and one that stands in another's way steps aside. Then these moves are
timed: each is as late as its robot's deadline allows, and stays behind the earlier moves wherever it meets them.
"""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations, filterfalse, pairwise, product
from math import dist

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground, time_differences
from fieldswarm.navigation.bed import DEEP, Bed
from fieldswarm.navigation.grid import NO_GROUND, InflatedGrid
from fieldswarm.navigation.paths import bearing, length, split
from fieldswarm.navigation.timetable import enters_s, time_at
from fieldswarm.navigation.vehicle import SLOW, Vehicle
from fieldswarm.swarm.messages import MAX_PLAN_WAYPOINTS, NEVER_S, Turn

PACE = 0.9  # of its speed, so that a robot which falls behind can catch up


@dataclass(frozen=True, eq=False)
class Applicant:
    name: str
    path: Sequence[Point]  # that it holds
    plan: Sequence[Point]
    home: Point
    reach_m: float
    works: bool
    due_s: float  # at home
    speed_m_s: float
    spare: Ground


@dataclass(frozen=True)
class Absentee:
    """A robot that cannot be given a new turn."""

    turns: Sequence[Turn]  # that it may hold
    ground: Ground  # on which it may be, until its turn
    last_seen: Ground  # where it lies if it is dead


@dataclass(eq=False)
class _Move:
    robot: Applicant
    way: list[Point]
    times_s: list[float]  # from its start
    due_s: float
    start_s: float = 0.0


class Scheduler:
    def __init__(
        self,
        grid: InflatedGrid,
        vehicle: Vehicle,
        current: Point,
        robots: Sequence[Applicant],
        absentees: Sequence[Absentee],
        parked: Ground,
        now_s: float,
        bed: Bed = DEEP,
    ) -> None:
        self._bed = bed
        self._grid = grid
        self._offshore = grid.inset(vehicle.worse_fix_m)
        self._vehicle = vehicle
        self._current = current
        self._robots = robots
        self._absentees = absentees
        self._now_s = now_s
        turns = [turn for absentee in absentees for turn in absentee.turns]
        self._fixed = [turn for turn in turns if now_s < turn.times_s[-1] + turn.slack_s]
        self._awaited = Ground.join(Ground(turn.way, turn.reach_m) for turn in self._fixed)
        self._closed = Ground.join([parked, *(Ground(turn.way[-1:], turn.reach_m) for turn in turns)])
        self._doubtful = Ground.join(absentee.ground for absentee in absentees)
        self._places: dict[Applicant, Point] = {}  # after the moves so far
        self._slack_s = vehicle.slack_s
        self._room_m = 2 * vehicle.worse_fix_m  # between two robots, since both fixes may be worse by then

    def make_turns(self, grounds: Mapping[str, Ground]) -> list[Turn]:
        """`grounds` is the spare ground that the robots are about to ask for."""
        moves = self._one_at_a_time(())
        leaves_s, again_s = self._set_times(moves)
        # Only the times show who would still be waiting for its turn when an absentee comes through.
        if caught := [robot for robot in self._robots if self._is_caught(robot, moves)]:
            moves = self._one_at_a_time(caught)
            leaves_s, again_s = self._set_times(moves)
        turns = (self._turn(robot, moves, grounds, leaves_s.get(robot, NEVER_S), again_s) for robot in self._robots)
        return [turn for turn in turns if len(turn.way) <= MAX_PLAN_WAYPOINTS and turn.times_s[0] < NEVER_S]

    def _is_caught(self, robot: Applicant, moves: list[_Move]) -> bool:
        stays = _Move(robot, [robot.path[-1]], [0.0], robot.due_s, start_s=NEVER_S)
        own = [move for move in moves if move.robot is robot] or [stays] * (robot.due_s < NEVER_S)
        return any(move.start_s > self._leave_by_s(move) for move in own)

    def _set_times(self, moves: list[_Move]) -> tuple[dict[Applicant, float], float]:
        """Returns when each robot has to leave its work, and the time from one try at a turn to the next."""
        meetings = {(a, b): self._meeting(a, b) for a, b in combinations(moves, 2)}
        lags_s = {(a, b): self._lag_s(a, b, most_s) for (a, b), (_, most_s) in meetings.items()}
        for index, move in reversed(list(enumerate(moves))):
            in_time_s = move.due_s - self._slack_s - move.times_s[-1]
            latest_s = min([in_time_s, *(later.start_s - lags_s[move, later] for later in moves[index + 1 :])])
            move.start_s = self._before_absentees(move, latest_s)
        leaves_s = {move.robot: move.start_s - self._times_s(move.robot, move.robot.path)[-1] for move in moves}
        leaves_s = {robot: leave_s for robot, leave_s in leaves_s.items() if robot.due_s < NEVER_S}
        for index, move in enumerate(moves):
            behind_s = (earlier.start_s + lags_s[earlier, move] for earlier in moves[:index])
            move.start_s = self._after_absentees(move, max(move.start_s, self._earliest_s(move), *behind_s))
        queues_s = [b.start_s - a.start_s - least_s for (a, b), (least_s, _) in meetings.items() if a.due_s == b.due_s]
        queues_s += [last_s - move.start_s for move in moves if move.due_s for _, last_s in self._barred_s(move)]
        return leaves_s, max([0.0, *queues_s]) + 2 * self._slack_s

    def _turn(
        self, robot: Applicant, moves: list[_Move], grounds: Mapping[str, Ground], leave_s: float, again_s: float
    ) -> Turn:
        own = [move for move in moves if move.robot is robot]
        ground = Ground.join([robot.spare, grounds.get(robot.name, robot.spare)])
        crossings_s = [
            move.start_s + enters_s(move.way, move.times_s, move.robot.reach_m + self._room_m, ground)
            for move in moves
            if move.robot is not robot
        ]
        crossings_s += [enters_s(turn.way, turn.times_s, turn.reach_m + self._room_m, ground) for turn in self._fixed]
        back_s = min([robot.due_s - self._slack_s if robot.due_s < NEVER_S else NEVER_S, *crossings_s])
        way = [point for move in own for point in move.way] or [robot.path[-1]]
        times_s = [move.start_s + time_s for move in own for time_s in move.times_s] or [back_s]
        timing = robot.due_s, back_s, leave_s, self._slack_s, again_s
        return Turn(robot.name, self._now_s, tuple(way), tuple(times_s), robot.reach_m, *timing)

    def _one_at_a_time(self, first_aside: Iterable[Applicant]) -> list[_Move]:
        self._places = {robot: robot.path[-1] for robot in self._robots}
        moves: list[_Move] = []
        for robot in first_aside:
            if aside := self._way_aside(robot, self._awaited):
                moves.append(self._move(robot, aside, robot.due_s))
        waiting = [robot for robot in self._robots if robot.due_s < NEVER_S]
        homes = {robot: robot.home for robot in waiting}
        ways = {
            robot: self._route(robot, self._discs(homes, robot, self._room_m), NO_GROUND) or self._direct(robot)
            for robot in waiting
        }
        passed = {robot: self._met(homes, robot, ways[robot], self._room_m) for robot in waiting}
        waiting.sort(key=lambda robot: (robot.due_s, length(ways[robot])))

        def shuts_out(robot: Applicant) -> bool:
            return any(robot in passed[other] and other.due_s <= robot.due_s for other in waiting)

        def urgency(robot: Applicant) -> tuple[float, bool]:
            """Of those that are due together, one for which nobody has to step aside goes first."""
            return robot.due_s, bool(self._met(self._places, robot, ways[robot], self._room_m))

        put_off: set[Applicant] = set()
        displaced: set[frozenset[Applicant]] = set()  # pairs, or two that shut each other out would take turns for ever
        due_s = 0.0
        while waiting:
            robot = min(list(filterfalse(shuts_out, waiting)) or waiting[:1], key=urgency)
            waiting.remove(robot)
            due_s = max(due_s, robot.due_s)
            if self._is_home(robot, self._places[robot]):
                continue
            way = self._way_home(robot, homes, waiting)
            follows = self._doubtful.clear_length(way, robot.reach_m) < math.inf
            if follows and (aside := self._way_aside(robot, self._awaited)):
                moves.append(self._move(robot, aside, due_s))  # it has to let the absentees go first
                way = self._way_home(robot, homes, waiting)
            way = self._short_of_neighbours(robot, way)
            for other in self._met(self._places, robot, way, self._room_m):
                pair = frozenset([robot, other])
                returns = other in homes and other not in waiting
                if not (returns and pair in displaced) and (
                    aside := self._way_aside(other, Ground(way, robot.reach_m))
                ):
                    moves.append(self._move(other, aside, due_s))
                    if returns:
                        displaced.add(pair)
                        waiting.append(other)
            if self._met(self._places, robot, way, 0.0) and waiting and robot not in put_off:
                put_off.add(robot)
                waiting.append(robot)
                continue
            others = Ground.join([self._closed, self._discs(self._places, robot, 0.0)])
            clear_m = others.clear_length(way, robot.reach_m)
            if min(clear_m, length(way)) > self._vehicle.arrival_m:
                moves.append(self._move(robot, split(way, clear_m)[0], due_s))
        return moves

    def _way_home(self, robot: Applicant, homes: Mapping[Applicant, Point], waiting: list[Applicant]) -> list[Point]:
        """It keeps clear of as much as it can: at best of every robot, home and absentee."""
        standing = self._discs(self._places, robot, self._room_m)
        everything = Ground.join([standing, self._discs(homes, robot, self._room_m)])
        last_seen = Ground.join(absentee.last_seen for absentee in self._absentees)
        arrived = {other: place for other, place in self._places.items() if other not in waiting}
        way = self._route(
            robot,
            Ground.join([everything, last_seen]),
            Ground.join([standing, last_seen]),
            standing,
            self._discs(arrived, robot, self._room_m),
            self._discs(arrived, robot, 0.0),
            NO_GROUND,
        )
        if way is None:
            return self._direct(robot)
        # One that has halted unseen is on its ground, and most likely on its last path, where it was to wait.
        ends = Ground.join(Ground([end], robot.reach_m + self._grid.slack_m) for end in (way[0], way[-1]))
        paths = Ground.join(Ground(other.path, other.reach_m) for other in self._robots if other is not robot)
        vacated = self._discs({other: other.path[-1] for other in self._robots}, robot, 0.0)
        choices = (self._doubtful, NO_GROUND), (paths.without(ends), last_seen), (vacated.without(ends), last_seen)
        for ground, known in choices:
            if ground.clear_length(way, robot.reach_m) < math.inf:
                around = self._route(robot, Ground.join([everything, ground, known]))
                if around and length(around) < length(way) / SLOW:
                    return around
        return way

    def _short_of_neighbours(self, robot: Applicant, way: list[Point]) -> list[Point]:
        """Nobody has to leave its home to let another drive the very last of the way."""
        at_home = {other: place for other, place in self._places.items() if self._is_home(other, place)}
        clear_m = self._discs(at_home, robot, 0.0).clear_length(way, robot.reach_m)
        short = split(way, clear_m - self._vehicle.arrival_m)[0]
        return short if dist(short[-1], robot.home) < self._vehicle.told.home_radius_m / 2 else way

    def _is_home(self, robot: Applicant, place: Point) -> bool:
        return dist(place, robot.home) <= 2 * self._vehicle.arrival_m

    def _way_aside(self, robot: Applicant, wanted: Ground) -> list[Point] | None:
        others = Ground.join([self._closed, self._discs(self._places, robot, 0.0)])
        for grid, room_m in (self._offshore, self._room_m), (self._grid, 0.0):
            if aside := grid.refuge(self._places[robot], others, wanted.widened(room_m)):
                return aside if length(aside) > self._vehicle.arrival_m / 2 else None
        return None

    def _route(self, robot: Applicant, *preferences: Ground) -> list[Point] | None:
        """Home, round the first of these grounds that leaves a way."""
        wider_m = robot.reach_m - self._grid.clearance_m
        grids: list[InflatedGrid] = list(dict.fromkeys([self._offshore, self._grid]))
        for grid, ground in product(grids, preferences):
            closed = Ground.join([self._closed, ground]).widened(wider_m)
            way = grid.route(self._places[robot], robot.home, closed)
            if way and self._is_home(robot, way[-1]):
                return self._bed.quickest(grid, way, closed)
        return None

    def _direct(self, robot: Applicant) -> list[Point]:
        """Where it is shut out, it gets as near as it can along this."""
        start = self._places[robot]
        return self._grid.route(start, robot.home) or [start]

    def _disc(self, other: Applicant, place: Point, robot: Applicant, room_m: float) -> Ground:
        """With room to spare, as far as that leaves the robot's own start and home free."""
        nearest_m = min(dist(place, robot.home), dist(place, self._places[robot]))
        free_m = nearest_m - robot.reach_m - other.reach_m - self._grid.slack_m
        return Ground([place], other.reach_m + max(0.0, min(room_m, free_m)))

    def _discs(self, places: Mapping[Applicant, Point], robot: Applicant, room_m: float) -> Ground:
        return Ground.join(self._disc(other, at, robot, room_m) for other, at in places.items() if other is not robot)

    def _met(
        self, places: Mapping[Applicant, Point], robot: Applicant, way: list[Point], room_m: float
    ) -> list[Applicant]:
        """Those whose places lie on the way. The furthest comes first, since it may have to make room for the rest."""
        met_m = {
            other: self._disc(other, place, robot, room_m).clear_length(way, robot.reach_m)
            for other, place in places.items()
            if other is not robot
        }
        return sorted((other for other in met_m if met_m[other] < math.inf), key=met_m.__getitem__, reverse=True)

    def _move(self, robot: Applicant, way: list[Point], due_s: float) -> _Move:
        """It is slow from where it first meets an absentee's ground, until it has left the last."""
        self._places[robot] = way[-1]
        before, rest = split(way, self._doubtful.clear_length(way, robot.reach_m))
        after, slow = split(rest[::-1], self._doubtful.clear_length(rest[::-1], robot.reach_m))
        way = before + slow[::-1][1:] + after[::-1][1:]
        steps_s = np.diff(self._times_s(robot, way), prepend=0.0)
        slower = robot.speed_m_s / (SLOW * self._vehicle.fleet.speed_m_s)  # its own pace may be as slow already
        steps_s[len(before) : len(before) + len(slow) - 1] *= max(1.0, slower)
        return _Move(robot, way, steps_s.cumsum().tolist(), due_s)

    def _times_s(self, robot: Applicant, way: Sequence[Point]) -> list[float]:
        usual = self._vehicle.fleet.speed_m_s / robot.speed_m_s
        times_s = [0.0]
        for index, leg in enumerate(pairwise(way)):
            heading_rad = bearing(*way[max(0, index - 1) :][:2])
            slowness = max(usual, self._bed.slowing(leg)) / PACE
            times_s.append(times_s[-1] + slowness * self._vehicle.driving_s(leg, heading_rad, self._current))
        return times_s

    def _differences(
        self, move: _Move, way: Sequence[Point], times_s: Sequence[float], reach_m: float
    ) -> tuple[float, float]:
        """The move meets this way unless it starts before the first of these times, or after the second."""
        apart_m = move.robot.reach_m + reach_m + self._room_m + self._grid.cell_m / 2
        least_s, most_s = time_differences(move.way, move.times_s, way, times_s, apart_m)
        return -most_s - self._slack_s, -least_s + self._slack_s

    def _meeting(self, first: _Move, second: _Move) -> tuple[float, float]:
        return self._differences(second, first.way, first.times_s, first.robot.reach_m)

    def _lag_s(self, first: _Move, second: _Move, behind_s: float) -> float:
        return first.times_s[-1] + self._slack_s if first.robot is second.robot else behind_s

    def _earliest_s(self, move: _Move) -> float:
        """Every robot first drives to the end of the path that it holds."""
        after_s = self._times_s(move.robot, move.robot.path)[-1]
        for other in self._robots:
            if other is not move.robot and other.path[1:]:
                times_s = self._times_s(other, other.path)
                after_s = max(after_s, self._differences(move, other.path, times_s, other.reach_m)[1])
        return self._now_s + after_s

    def _barred_s(self, move: _Move) -> list[tuple[float, float]]:
        """The times at which it must not start, in order."""
        spans = []
        for absentee in self._absentees:
            for turn in absentee.turns:
                met_m = absentee.ground.clear_length(move.way, move.robot.reach_m)
                reached_s = time_at(move.way, move.times_s, met_m)
                spans.append((-math.inf, turn.back_s + turn.slack_s - reached_s))
                way = turn.way[0], *turn.way
                spans.append(self._differences(move, way, (turn.back_s, *turn.times_s), turn.reach_m))
        if self._is_home(move.robot, move.way[-1]):  # where it stays
            spans += [(-math.inf, last_s - move.times_s[-1]) for _, last_s in self._passing_s(move.robot, move.way[-1])]
        return sorted(spans)

    def _passing_s(self, robot: Applicant, place: Point) -> list[tuple[float, float]]:
        """The spans of time in which absentees have yet to come through this place."""
        waiting = _Move(robot, [place], [0.0], 0.0)
        beside_m = self._grid.cell_m / 2 + self._vehicle.arrival_m / 2  # too little to step aside for
        spans_s = (self._differences(waiting, turn.way, turn.times_s, turn.reach_m - beside_m) for turn in self._fixed)
        return [(first_s, last_s) for first_s, last_s in spans_s if self._now_s < last_s]

    def _leave_by_s(self, move: _Move) -> float:
        """It cannot wait on an absentee's way."""
        return min((first_s for first_s, _ in self._passing_s(move.robot, move.way[0])), default=math.inf)

    def _before_absentees(self, move: _Move, start_s: float) -> float:
        start_s = min(start_s, self._leave_by_s(move))
        for first_s, last_s in sorted(self._barred_s(move), key=lambda span: -span[1]):
            if self._now_s < first_s < start_s < last_s:
                start_s = first_s
        return start_s

    def _after_absentees(self, move: _Move, start_s: float) -> float:
        later_s = start_s
        for first_s, last_s in self._barred_s(move):
            if first_s < later_s < last_s:
                later_s = last_s
        return later_s if later_s <= self._leave_by_s(move) else start_s
