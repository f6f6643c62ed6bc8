"""Gives each robot what it would need if the radio failed now: spare ground to work on, and a turn on the way home.

Any one robot works this out for all that it hears. The ground is only advice: each still has to reserve its part.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial

from fieldswarm.arrays import Point
from fieldswarm.config.mission import USUAL_SILENCE_S, Mission
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import NO_GROUND, InflatedGrid
from fieldswarm.navigation.membership import BEAT_PERIOD_S, Membership, Peer, parse_ground
from fieldswarm.navigation.navigator import Navigator, Search
from fieldswarm.navigation.paths import length, split
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.scheduling import Absentee, Applicant, Scheduler
from fieldswarm.navigation.timetable import Timetable
from fieldswarm.navigation.vehicle import HORIZON_S, PASSING
from fieldswarm.swarm.messages import NEVER_S, Allotment, Holding, Message, Turn

SHORTEST_PERIOD_S = 2.5  # of the timetable, once robots are about to leave their work
LONGEST_PERIOD_S = 10.0
_ANSWER_S = 1.5 * BEAT_PERIOD_S
SQUARES = 3000  # that the site is cut into, for shares and for shallows
_STAGES = 8  # in which the routes grow
_RENEWALS = 4  # of an allotment, within the time that it has to last
SPINE = 1.0  # the most of a route that is laid out, in widths of the site


@dataclass(frozen=True)
class Needs:
    """What each robot should get."""

    soon_m: float  # of its route, which it will have driven or reserved before the next allotment
    silent_m: float  # of its route, to work on in silence
    share_m2: float  # to adapt in, where its route does not last that long; infinite for all around its whole route


class Allotter:
    """The first by name of the robots that can move makes the allotments, and every robot asks for its part."""

    def __init__(
        self,
        mission: Mission,
        navigator: Navigator,
        reservation: Reservation,
        membership: Membership,
        timetable: Timetable,
        search: Search,
        send: Callable[[Message], None],
    ) -> None:
        self._mission = mission
        self._navigator = navigator
        self._reservation = reservation
        self._membership = membership
        self._timetable = timetable
        self._search = search
        self._send = send
        self._searching: Callable[[], bool] = bool
        self.regions: Mapping[str, Ground] = {}  # that the method has chosen
        self._names: list[str] = []  # of the last applicants
        self._grounds: dict[str, Ground] = {}
        self._divided_s = self._check_at_s = -math.inf
        self._period_s = min(LONGEST_PERIOD_S, mission.silence_s / _RENEWALS)

    def hear(self, allotment: Allotment) -> None:
        if allotment.time_s <= self._timetable.made_s or self._reservation.alone:
            self._timetable.note(allotment.turns)
            return
        self._timetable.hear(allotment.time_s, allotment.turns)
        if allotment.grounds:
            self._divided_s = allotment.time_s
            self._grounds = {name: parse_ground(raw) for name, raw in allotment.grounds.items()}
            self._reservation.offer(self._grounds.get(self._membership.name, NO_GROUND))

    def tick(self, time_s: float, holding: Callable[[], Holding], works: bool, current: Point) -> None:
        if self._reservation.alone:
            return
        self._timetable.settle()
        if time_s < self._check_at_s or self._searching():
            return
        membership = self._membership
        navigator = self._navigator
        timetable = self._timetable
        self._check_at_s = time_s + max(1.0, len(membership.peers) / 4)
        heard = membership.heard()
        peers = {
            name: (peer, held)
            for name, peer, held in membership.placed()
            if name in heard and peer.beat.movable and held.speed_m_s and not held.alone
        }
        # One that has restarted, or missed a message, first gets the latest timetable from a peer.
        editions_s = {name: held.timetable_s for name, (_, held) in peers.items()}
        if any((made_s, membership.name) > (timetable.made_s, name) for name, made_s in editions_s.items()):
            return
        if any(made_s < timetable.made_s for made_s in editions_s.values()) and time_s > timetable.made_s + _ANSWER_S:
            self._send(Allotment(membership.mission, timetable.made_s, {}, timetable.latest))
        if any(name < membership.name for name in peers):
            return
        applicants = [_applicant(membership.name, holding(), tuple(navigator.goals), works, self._reservation.spare)]
        applicants += [
            _applicant(name, held, peer.waypoints(), peer.beat.working, Ground.join([peer.spare, peer.asked_spare]))
            for name, (peer, held) in sorted(peers.items())
        ]
        divide = time_s - self._divided_s >= self._period_s or not all(map(self._is_on_its_ground, applicants))
        leaves_s = {turn.robot: turn.leave_s for turn in timetable.latest}
        called = any(robot.due_s < leaves_s.get(robot.name, NEVER_S) for robot in applicants)
        # The time that a robot has to spare can shrink twice as fast as the clock runs.
        first_s = min(leaves_s.get(robot.name, NEVER_S) for robot in applicants)
        lasts_s = SHORTEST_PERIOD_S if called else max(SHORTEST_PERIOD_S, (first_s - timetable.made_s) / _RENEWALS)
        names = [robot.name for robot in applicants]
        if divide or time_s - timetable.made_s >= lasts_s or names != self._names or self._has_left_a_start(applicants):
            self._names = names
            self._allot(max(time_s, timetable.made_s + 1e-3), applicants, divide, current)

    def _allot(self, time_s: float, applicants: list[Applicant], divide: bool, current: Point) -> None:
        navigator = self._navigator
        names = {robot.name for robot in applicants}
        absent = {name: peer for name, peer, _ in self._membership.placed() if name not in names}
        unseen = {name: turns for name, _, turns in self._timetable.unseen() if name in absent}
        kept = [turn for name, peer in absent.items() for turn in self._timetable.turns_of(name, peer)]
        absentees = [_absentee(absent[name], turns) for name, turns in unseen.items()]
        parked = Ground.join(peer.claimed(False) for name, peer in absent.items() if name not in unseen or peer.halted)
        silent = Ground.join(absent[name].claimed(True) for name in unseen)
        keep_off = Ground.join(peer.claimed(False) for peer in absent.values())
        grid = navigator.zoned
        scheduler = partial(
            Scheduler, grid, navigator.vehicle, current, applicants, absentees, parked, time_s, navigator.bed
        )
        needs = self._needs(applicants)
        regions = self.regions
        known = self._grounds
        # A robot that has the whole site to itself needs no turn.
        queues = bool(absent or applicants[1:]) or self._mission.silence_s < math.inf

        def work() -> tuple[dict[str, Ground], list[Turn]]:
            grounds = allot(grid.without(silent), applicants, needs, keep_off, regions) if divide else {}
            return grounds, kept + (scheduler().make_turns(grounds or known) if queues else [])

        self._searching = self._search(work, partial(self._allotted, time_s))

    def _has_left_a_start(self, applicants: Sequence[Applicant]) -> bool:
        """Whether some robot could no longer get back to the start of its way on ground that it holds."""
        starts = {turn.robot: Ground(turn.way[:1]) for turn in self._timetable.latest}
        return any(
            Ground.join([robot.spare, Ground(robot.path, robot.reach_m)]).gap(starts[robot.name]) > -robot.reach_m / 2
            for robot in applicants
            if robot.name in starts
        )

    def _is_on_its_ground(self, robot: Applicant) -> bool:
        return self._grounds.get(robot.name, NO_GROUND).gap(Ground(robot.path[-1:], 0.0)) < -robot.reach_m

    def _needs(self, applicants: Sequence[Applicant]) -> Needs:
        mission = self._mission
        speed_m_s = self._navigator.vehicle.fleet.speed_m_s
        soon_m = speed_m_s * (HORIZON_S + self._period_s)
        silent_m = speed_m_s * (mission.silence_s + self._period_s)
        swath_m = self._navigator.site.area.free_m2 / (len(applicants) * speed_m_s * mission.mission.end_s)
        share_m2 = silent_m * max(swath_m, 1e-9)
        if sight_m := mission.sensor.footprint_m:
            # For a short silence a patrol gets only what its peers could watch from outside, should it be dead.
            beyond_m = speed_m_s * max(0.0, mission.silence_s - USUAL_SILENCE_S)
            share_m2 = max(share_m2, 2 * sight_m * (sight_m + beyond_m))
        return Needs(soon_m, silent_m, share_m2)

    def _allotted(self, time_s: float, result: tuple[dict[str, Ground], list[Turn]]) -> None:
        grounds, turns = result
        packed = {name: bytes(ground) for name, ground in grounds.items()}
        # It too waits for the broker's copy, or it alone might follow a timetable that it could no longer send.
        self._send(Allotment(self._membership.mission, time_s, packed, tuple(turns)))


def _applicant(name: str, held: Holding, plan: Sequence[Point], works: bool, spare: Ground) -> Applicant:
    return Applicant(name, held.path, plan, held.home, held.reach_m, works, held.due_s, held.speed_m_s, spare)


def _absentee(peer: Peer, turns: Sequence[Turn]) -> Absentee:
    """If it has lost the ground at the start of its way, it will cross to there all the same."""
    held = Ground.join([peer.claimed(True), peer.lapsed])
    place = peer.holding.path[-1:] if peer.holding else ()
    steps = (Ground([*place, turn.way[0]], peer.reach_m) for turn in turns if held.gap(Ground(turn.way[:1])) > 0)
    return Absentee(turns, Ground.join([held, *steps]), peer.last_seen)


def allot(
    grid: InflatedGrid, applicants: Sequence[Applicant], needs: Needs, keep_off: Ground, regions: Mapping[str, Ground]
) -> dict[str, Ground]:
    """In order of importance: what is about to be driven, the method's regions, ways home, later routes, shares."""
    layout = _Layout(grid, applicants, keep_off)
    for robot in applicants:
        layout.extend_route(robot, needs.soon_m)
    chosen = {
        own.name: layout.take(own, regions[own.name]) for own in applicants if own.works and regions.get(own.name)
    }
    applicants = [robot for robot in applicants if robot.name not in chosen]
    if not applicants:
        return chosen
    keep_off = Ground.join([keep_off, *chosen.values()])
    for robot in applicants:
        layout.lay_way_home(robot)
    # All routes grow together, so that no robot is hemmed in from the start.
    spine_m = SPINE * math.sqrt(grid.area.free_m2)
    if needs.share_m2 == math.inf:
        spine_m = max(length(robot.plan) for robot in applicants) + needs.soon_m
    longest_m = min(needs.silent_m, spine_m)
    for stage in range(1, _STAGES + 1) if longest_m > 2 * needs.soon_m else [_STAGES]:
        for robot in filter(lambda robot: robot.works, applicants):
            layout.extend_route(robot, longest_m * stage / _STAGES)
    grounds = [layout.ground(robot, grid.slack_m) for robot in applicants]
    quotas_m2 = [
        needs.share_m2
        if robot.works and (needs.share_m2 == math.inf or length(layout.routes[robot.name]) < 0.9 * needs.silent_m)
        else 0.0
        for robot in applicants
    ]
    if any(quotas_m2):
        pitch_m = max(grid.cell_m, math.sqrt(grid.area.free_m2 / SQUARES))
        homes = [Ground([robot.home], robot.reach_m) for robot in applicants if robot.due_s < NEVER_S]
        shares = grid.grow_shares([*grounds, Ground.join([keep_off, *homes])], [*quotas_m2, 0.0], pitch_m)
        grounds = [Ground.join(parts) for parts in zip(grounds, shares, strict=False)]
    return chosen | {robot.name: ground for robot, ground in zip(applicants, grounds, strict=True)}


class _Layout:
    """Lines for all robots that keep clear of each other."""

    def __init__(self, grid: InflatedGrid, applicants: Sequence[Applicant], keep_off: Ground) -> None:
        self._grid = grid
        self._applicants = applicants
        self._keep_off = keep_off
        self._ways: dict[str, list[Point]] = {}
        self.routes = {robot.name: list(robot.path) for robot in applicants}
        self._goals = {robot.name: _beyond_path(robot) for robot in applicants}

    def ground(self, robot: Applicant, extra_m: float) -> Ground:
        lines = self.routes[robot.name], self._ways.get(robot.name, ())
        return Ground.join(Ground(line, robot.reach_m + extra_m) for line in lines)

    def take(self, robot: Applicant, region: Ground) -> Ground:
        """Its lines so far, and as much of the region as the others leave."""
        others = (self.ground(other, 0.0) for other in self._applicants if other is not robot)
        region = region.without(Ground.join([self._keep_off, *others]))
        self._keep_off = Ground.join([self._keep_off, region])
        return Ground.join([self.ground(robot, self._grid.slack_m), region])

    def lay_way_home(self, robot: Applicant) -> None:
        """As far as the direct one is free, so that on open water no share lies between another and its home."""
        if robot.due_s < NEVER_S and (direct := self._grid.route(robot.path[0], robot.home)):
            homes = (Ground([other.home], other.reach_m) for other in self._applicants if other is not robot)
            others = Ground.join([self._others(robot), *homes])
            self._ways[robot.name] = split(direct, others.clear_length(direct, self._grid.clearance_m))[0]

    def _others(self, robot: Applicant) -> Ground:
        extra_m = 2.1 * self._grid.slack_m + robot.reach_m - self._grid.clearance_m
        others = [other for other in self._applicants if other is not robot]
        return Ground.join([self._keep_off, *(self.ground(other, extra_m) for other in others)])

    def extend_route(self, robot: Applicant, until_m: float) -> None:
        """Along its plan, leaving out the waypoints that lie behind another's line."""
        route = self.routes[robot.name]
        goals = self._goals[robot.name]
        others = None
        while goals and (room_m := until_m - length(route)) > self._grid.cell_m:
            others = others or self._others(robot)
            direct = self._grid.route(route[-1], goals[0]) or route[-1:]
            clear_m = others.clear_length(direct, self._grid.clearance_m)
            if clear_m < room_m:
                goals.pop(0)
                route += split(direct, clear_m)[0][1:] if not goals or until_m < 2 * PASSING * robot.reach_m else []
                continue
            route += split(direct, room_m)[0][1:]
            if length(direct) <= room_m:
                goals.pop(0)


def _beyond_path(robot: Applicant) -> list[Point]:
    """The waypoints that its held path does not already pass."""
    goals = list(robot.plan)
    path = Ground(robot.path, robot.reach_m)
    while goals and path.gap(Ground(goals[:1], 0.0)) < 0:
        goals.pop(0)
    return goals or list(robot.plan[-1:])
