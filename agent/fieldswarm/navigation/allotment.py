"""Divides the free ground into each robot's spare ground: enough to work on and get home if the radio failed now.

Any one robot works this out for all that it hears. It is only advice: each still has to reserve its part.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial

from fieldswarm.arrays import Point
from fieldswarm.config.mission import USUAL_SILENCE_S, Mission
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import NO_GROUND, InflatedGrid
from fieldswarm.navigation.navigator import HORIZON_S, Navigator, RunJob
from fieldswarm.navigation.paths import bearing, length, split, towards
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.swarm.membership import Membership, parse_ground
from fieldswarm.swarm.messages import Allotment, Message

LONGEST_PERIOD_S = 10.0
SQUARES = 3000  # that the site is cut into, for shares
SPINE = 1.0  # the most of a route that is laid out, in widths of the site
LONGEST_DETOUR = 1.3
ORDERS_TRIED = 5


@dataclass(frozen=True)
class Applicant:
    name: str
    path: Sequence[Point]  # that it holds
    plan: Sequence[Point]
    home: Point
    reach_m: float
    works: bool


@dataclass(frozen=True)
class Needs:
    """What each robot should get."""

    soon_m: float  # of its route, which it will have driven or reserved before the next allotment
    silent_m: float  # of its route, to work on in silence
    share_m2: float  # to adapt in, where its route does not last that long
    homeward_m: float  # of the way home


class Allotter:
    """The first by name of the robots that can move makes the allotments, and every robot asks for its part."""

    def __init__(
        self,
        mission: Mission,
        navigator: Navigator,
        reservation: Reservation,
        membership: Membership,
        search: RunJob,
        send: Callable[[Message], None],
    ) -> None:
        self._mission, self._navigator, self._reservation, self._membership = (
            mission,
            navigator,
            reservation,
            membership,
        )
        self._search, self._send = search, send
        self._grounds: dict[str, Ground] = {}
        self._made_s = self._check_at_s = -math.inf
        self._period_s = min(LONGEST_PERIOD_S, mission.silence_s / 4)

    def hear(self, allotment: Allotment) -> None:
        if allotment.time_s > self._made_s:
            self._made_s = allotment.time_s
            self._grounds = {name: parse_ground(raw) for name, raw in allotment.grounds.items()}
            self._reservation.offer(self._grounds.get(self._membership.name, NO_GROUND))

    def tick(self, time_s: float, home: Point, works: bool) -> None:
        if time_s < self._check_at_s or self._reservation.alone:
            return
        membership, navigator, vehicle = self._membership, self._navigator, self._navigator.vehicle
        self._check_at_s = time_s + max(1.0, len(membership.peers) / 4)
        peers = {name: peer for name, peer in membership.heard().items() if peer.beat.movable}
        if any(name < membership.name for name in peers):
            return
        applicants = [
            Applicant(membership.name, self._reservation.path, tuple(navigator.goals), home, vehicle.reach_m, works)
        ]
        applicants += [
            Applicant(name, held.path + held.asked, peer.waypoints(), held.home, peer.reach_m, peer.beat.working)
            for name, peer in sorted(peers.items())
            if (held := peer.holding)
        ]
        if 0 <= time_s - self._made_s < self._period_s and all(map(self._is_on_its_ground, applicants)):
            return
        parked = (peer.claimed(False) for name, peer, _ in membership.placed() if name not in peers)
        self._check_at_s, check_at_s = math.inf, self._check_at_s
        work = partial(allot, navigator.open_ground, applicants, self._needs(applicants), Ground.join(parked))
        self._search(work, partial(self._allotted, max(time_s, self._made_s + 1e-3), check_at_s))

    def _is_on_its_ground(self, robot: Applicant) -> bool:
        return self._grounds.get(robot.name, NO_GROUND).gap(Ground(robot.path[-1:], 0.0)) < -robot.reach_m

    def _needs(self, applicants: Sequence[Applicant]) -> Needs:
        mission, speed_m_s = self._mission, self._navigator.vehicle.fleet.speed_m_s
        soon_m = speed_m_s * (HORIZON_S + self._period_s)
        silent_m = speed_m_s * (mission.silence_s + self._period_s)
        swath_m = self._navigator.site.area.free_m2 / (len(applicants) * speed_m_s * mission.mission.end_s)
        share_m2 = silent_m * max(swath_m, 1e-9)
        if sight_m := mission.sensor.footprint_m:
            # For a short silence a patrol gets only what its peers could watch from outside, should it be dead.
            beyond_m = speed_m_s * max(0.0, mission.silence_s - USUAL_SILENCE_S)
            share_m2 = max(share_m2, 2 * sight_m * (sight_m + beyond_m))
        returning = mission.mission.return_home or not all(robot.works for robot in applicants)
        return Needs(soon_m, silent_m, share_m2, math.inf if returning else speed_m_s * HORIZON_S)

    def _allotted(self, time_s: float, check_at_s: float, grounds: dict[str, Ground]) -> None:
        self._check_at_s = check_at_s
        allotment = Allotment(self._membership.mission, time_s, {name: bytes(part) for name, part in grounds.items()})
        self._send(allotment)
        self.hear(allotment)


def allot(grid: InflatedGrid, applicants: Sequence[Applicant], needs: Needs, keep_off: Ground) -> dict[str, Ground]:
    """In order of importance: the ground that is about to be driven, the ways home, the later routes, the shares."""
    layout = _Layout(grid, applicants, keep_off)
    for robot in applicants:
        layout.extend_route(robot, needs.soon_m)
    layout.lay_ways_home(needs.homeward_m)
    # A long route is only a share's spine, and all advance together, so that none is hemmed in from the start.
    longest_m = min(needs.silent_m, SPINE * math.sqrt(grid.area.free_m2))
    for stage in range(1, 9) if longest_m > 2 * needs.soon_m else [8]:
        for robot in applicants:
            layout.extend_route(robot, longest_m * stage / 8)
    grounds = [layout.ground(robot, grid.slack_m) for robot in applicants]
    quotas_m2 = [
        needs.share_m2 if robot.works and length(layout.routes[robot.name]) < 0.9 * needs.silent_m else 0.0
        for robot in applicants
    ]
    if any(quotas_m2):
        pitch_m = max(grid.cell_m, math.sqrt(grid.area.free_m2 / SQUARES))
        shares = grid.grow_shares([*grounds, keep_off], [*quotas_m2, 0.0], pitch_m)
        grounds = [Ground.join(parts) for parts in zip(grounds, shares, strict=False)]
    return {robot.name: ground for robot, ground in zip(applicants, grounds, strict=True)}


class _Layout:
    """Lines for all robots that keep clear of each other."""

    def __init__(self, grid: InflatedGrid, applicants: Sequence[Applicant], keep_off: Ground) -> None:
        self._grid, self._applicants, self._keep_off = grid, applicants, keep_off
        self.routes = {robot.name: list(robot.path) for robot in applicants}
        self._goals = {robot.name: _beyond_path(robot) if robot.works else [] for robot in applicants}
        self._ways: dict[str, list[Point]] = {}
        self._last_steps: dict[str, list[Point]] = {}

    def ground(self, robot: Applicant, extra_m: float) -> Ground:
        lines = self.routes[robot.name], self._ways.get(robot.name, ())
        # Homes may lie too close together for a line of whole cells, so the last step is only as wide as it must be.
        last_step = Ground(self._last_steps.get(robot.name, ()), robot.reach_m + extra_m - self._grid.slack_m / 2)
        return Ground.join([*(Ground(line, robot.reach_m + extra_m) for line in lines), last_step])

    def _others(self, robot: Applicant) -> Ground:
        extra_m = 2.1 * self._grid.slack_m + robot.reach_m - self._grid.clearance_m
        others = [other for other in self._applicants if other is not robot]
        return Ground.join([self._keep_off, *(self.ground(other, extra_m) for other in others)])

    def extend_route(self, robot: Applicant, until_m: float) -> None:
        """Along its plan, leaving out the waypoints that lie behind another's line."""
        route, goals, others = self.routes[robot.name], self._goals[robot.name], None
        while goals and (room_m := until_m - length(route)) > self._grid.cell_m:
            others = others or self._others(robot)
            direct = self._grid.route(route[-1], goals[0]) or route[-1:]
            clear_m = others.clear_length(direct, self._grid.clearance_m)
            if clear_m < room_m:
                goals.pop(0)
                route += split(direct, clear_m)[0][1:] if not goals or until_m < 8 * robot.reach_m else []
                continue
            route += split(direct, room_m)[0][1:]
            if length(direct) <= room_m:
                goals.pop(0)

    def lay_ways_home(self, longest_m: float) -> None:
        """One after another. If a robot gets none, or one that leads round the others, try again with it first."""
        order, tries = list(self._applicants), []
        steps = {robot.name: self._last_step(robot) for robot in order if longest_m == math.inf}
        for left in reversed(range(ORDERS_TRIED)):
            # The last try keeps no home free in advance, since in a narrow place that may shut everyone out.
            self._last_steps = dict(steps) if left else {}
            self._ways = {name: step[:1] for name, step in self._last_steps.items()}
            detours = {robot.name: self._lay_way(robot, steps.get(robot.name, []), longest_m) for robot in order}
            cost = list(detours.values()).count(math.inf), sum(filter(math.isfinite, detours.values())), -left
            tries.append((cost, self._ways, self._last_steps))
            if max(detours.values()) <= LONGEST_DETOUR:
                break
            order.sort(key=lambda robot: -max(detours[robot.name], LONGEST_DETOUR))
        _, self._ways, self._last_steps = min(tries)

    def _last_step(self, robot: Applicant) -> list[Point]:
        """To home, from the nearest place offshore that is well clear of the others' homes."""
        grid, home = self._grid, robot.home
        taken = Ground.join(
            Ground([other.home], other.reach_m + 2.5 * grid.slack_m) for other in self._applicants if other is not robot
        )
        if taken.gap(Ground([home], robot.reach_m)) > 0:
            return [home]
        open_water = grid.wide.snap(home)
        offshore = towards(home, bearing(home, robot.path[0] if open_water == home else open_water), robot.reach_m / 2)
        return [(grid.refuge(offshore, NO_GROUND, taken, 2 * robot.reach_m) or [home])[-1], home]

    def _lay_way(self, robot: Applicant, last_step: list[Point], longest_m: float) -> float:
        """Returns its length over that of the direct way; infinite if it does not get there."""
        grid, others, start = self._grid, self._others(robot), robot.path[0]
        goal, direct = (last_step or [robot.home])[0], grid.route(start, robot.home) or [start]
        way = grid.route(start, goal, others) if longest_m == math.inf else None
        if way is None:
            self._ways[robot.name] = split(direct, min(longest_m, others.clear_length(direct, grid.clearance_m)))[0]
            return 1.0 if longest_m < math.inf else math.inf
        detour = length(way) / (length(direct) + 4 * robot.reach_m)
        # If the robot dies, a way that keeps off the walls shuts nobody in.
        wide = grid.wide.route(start, goal, others) if len(way) > 2 else None
        if wide and wide[-1] == way[-1] and length(wide) < LONGEST_DETOUR * length(way):
            way = wide
        self._ways[robot.name] = way
        if math.dist(way[-1], goal) > robot.reach_m / 2:
            return math.inf
        self._last_steps[robot.name] = last_step
        return detour


def _beyond_path(robot: Applicant) -> list[Point]:
    """The waypoints that its held path does not already pass."""
    goals, path = list(robot.plan), Ground(robot.path, robot.reach_m)
    while goals and path.gap(Ground(goals[:1], 0.0)) < 0:
        goals.pop(0)
    return goals or list(robot.plan[-1:])
