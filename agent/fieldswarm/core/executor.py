"""Carries a mission out, once the robot knows where it is: runs the method until it is time to return, and drives."""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

from msgspec.structs import replace

from fieldswarm.arrays import Point
from fieldswarm.core.events import Outbox
from fieldswarm.core.hazards import HazardWatch
from fieldswarm.core.headway import Headway
from fieldswarm.core.method import Context, Method, Situation, Teammate
from fieldswarm.core.returning import LOW_BATTERY, RETRY_S, Returning
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.allotment import Allotter
from fieldswarm.navigation.battery import Battery
from fieldswarm.navigation.homing import Homing
from fieldswarm.navigation.membership import ABSENT_S, TOKENS, Membership
from fieldswarm.navigation.navigator import Navigator
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.timetable import Timetable
from fieldswarm.navigation.vehicle import PoseBuffer, Vehicle
from fieldswarm.swarm.commands import State
from fieldswarm.swarm.log import StreamKey
from fieldswarm.swarm.messages import MAX_PLAN_WAYPOINTS, AskPlan, Holding, MethodNote, Plan
from fieldswarm.swarm.orders import Orders
from fieldswarm.swarm.records import Kind
from fieldswarm.swarm.zones import Zones
from fieldswarm_bridge.protocols import Pose, Sensed, Velocity

RECORDS_PER_TICK = 2_000  # of a backlog, so that the control period holds
PLAN_REPAIR_S = 1.0
_CALLED = "the operator called it home"
_BLIND = "its sounder is dead, so it keeps to water that boats have travelled"
T = TypeVar("T")


class MissionExecutor:
    """It is also its method's `Host`."""

    def __init__(
        self,
        method: type[Method],
        context: Context,
        vehicle: Vehicle,
        poses: PoseBuffer,
        battery: Battery,
        home: Point,
        membership: Membership,
        reservation: Reservation,
        orders: Orders,
        zones: Zones,
        timetable: Timetable,
        outbox: Outbox,
    ) -> None:
        mission = context.mission
        self._context = context
        self._table = mission.mission
        self._poses = poses
        self._membership = membership
        self._reservation = reservation
        self._outbox = outbox
        self._orders = orders
        self._zones = zones
        self._timetable = timetable
        self.navigator = navigator = Navigator(
            vehicle, context.grid, reservation, membership, poses, timetable, outbox.search
        )
        self.homing = homing = Homing(navigator, reservation, membership, timetable, poses, home, outbox.search)
        self.allotter = Allotter(mission, navigator, reservation, membership, timetable, outbox.search, outbox.send)
        self._hazards = HazardWatch(context, navigator, reservation, membership, poses, zones, outbox)
        self._returning = Returning(
            mission, navigator, homing, battery, reservation, membership, timetable, self.drive_to
        )
        self._headway = Headway(navigator, homing, self._hazards, reservation, membership, poses, zones)
        self.plan = Plan(membership.mission, membership.boot % TOKENS, ())
        self.failure = self.homeward = ""  # why
        self.silence_over = self.working = False
        self.set_out_s = self._time_s = 0.0
        self._goal_met = self._overdue = False
        self._shown: dict[StreamKey, int] = {}
        self._asked_at_s = self._repeated_at_s = -math.inf
        self.method = method(context, self)

    def drive_to(self, waypoints: Sequence[Point], must_arrive: bool = False) -> None:
        """And tell the peers."""
        waypoints = [(float(x), float(y)) for x, y in waypoints[:MAX_PLAN_WAYPOINTS]]
        if not all(abs(x) + abs(y) < 1e9 for x, y in waypoints):
            raise ValueError("a waypoint is not a pair of finite numbers")
        self.navigator.drive(waypoints, must_arrive)
        if tuple(waypoints) != self.plan.waypoints:
            self.plan = Plan(self.plan.mission, self.plan.version + 1, tuple(waypoints))
            self._outbox.send(self.plan)

    def drive(self, waypoints: Sequence[Point]) -> None:
        if self._returning.destination is None:
            self.drive_to(waypoints)

    def share_ground(self, regions: Mapping[str, Ground]) -> None:
        self.allotter.regions = regions

    def run_job(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        self._outbox.run_job(work, then)

    def send(self, payload: bytes) -> None:
        self._outbox.send(MethodNote(self.plan.mission, payload))

    def finish(self) -> None:
        self._goal_met = True

    def repeat_plan(self, now_s: float) -> None:
        if now_s - self._repeated_at_s >= PLAN_REPAIR_S / 2:
            self._repeated_at_s = now_s
            self._outbox.send(self.plan)

    def set_out_again(self, time_s: float) -> None:
        self.set_out_s = time_s
        self._returning.destination = None
        self.homeward = self.homeward or _CALLED

    def forget_reserves(self) -> None:
        """The operator has given it more time, or says that it has a fresh battery."""
        self._returning.reserve_low = ""

    @property
    def needs_battery(self) -> bool:
        return self._returning.reserve_low == LOW_BATTERY

    @property
    def spent(self) -> bool:
        """Whether it is home with too little charge to give way and come back."""
        returning = self._returning
        parked = self.at_home and self.navigator.idle and not returning.queues
        return parked and self.needs_battery and returning.endurance_s <= self.navigator.vehicle.parking_s

    @property
    def at_home(self) -> bool:
        return self.homing.at_home

    @property
    def resting(self) -> bool:
        """Whether it has nothing left to do but give way."""
        if self._returning.queues or not (self.at_home if self.homeward else self._goal_met):
            return False
        settled = self.navigator.idle and not (self.homeward and self._returning.may_get_nearer(self.homing.home))
        return settled or self._overdue or self.spent

    @property
    def trespasses(self) -> bool:
        """Whether its turn has taken it onto a silent peer's ground."""
        reservation = self._reservation
        if reservation.licence_m is None or not self._returning.queues:
            return False
        silent = Ground.join(peer.claimed(True) for _, peer, _ in self._timetable.unseen())
        return silent.gap(Ground(reservation.route[:1], reservation.reach_m)) < 0

    @property
    def may_be_in_the_way(self) -> bool:
        """Of a peer that is still on the move."""
        if self._reservation.alone:
            return False
        if any(peer.beat.movable and not peer.beat.resting for peer in self._membership.heard().values()):
            return True
        return bool(self.peers_due_here())

    def peers_due_here(self) -> list[str]:
        """A warning of each silent peer whose way home leads through this place."""
        place = Ground(self._reservation.route[:1], self._reservation.reach_m)
        starts_s = {turn.robot: turn.times_s[0] for turn in self._timetable.due_through(self._time_s, place)}
        return [
            f"it is in the way of {name}, which is silent and sets out at {start_s:.0f} s; resume it, or move it"
            for name, start_s in starts_s.items()
        ]

    def holding(self, linked: bool = True) -> Holding:
        navigator = self.navigator
        pose = self._poses.pose
        want, rank = navigator.announced_want()
        return replace(
            self._reservation.announce(linked, pose.heading_rad if pose else 0.0),
            home=self.homing.home,
            want=tuple(want),
            rank=rank,
            due_s=0.0 if self._wants_home() else self._returning.planned_s,
            speed_m_s=navigator.vehicle.fleet.speed_m_s * self.homing.speed_share,
            timetable_s=self._timetable.made_s,
            agreed_s=self._timetable.agreed_s,
        )

    @property
    def may_work_again(self) -> bool:
        """Whether it came home for a fresh battery or a sounder, or on an order of its own that `resume` undoes."""
        called = self._orders.home or self.homeward == _CALLED  # the second outlasts `resume` by a control period
        return not (self._orders.fleet_home or self._goal_met) and (called or self.needs_battery or self._hazards.blind)

    @property
    def shortfall(self) -> str:
        if self.at_home or not (self.homeward or self._table.return_home):
            return ""
        return f"it is not home, but {math.dist(self._reservation.route[0], self.homing.home):.0f} m from it"

    def describe_return(self, why_alone: str) -> tuple[State, str]:
        if self.resting:
            return "home", self.homeward
        if trouble := self.trouble():
            return "held", f"{self.shortfall or 'it is nearly home'}; {trouble}"
        if self._returning.queues:
            return (
                "homing",
                f"{self.homeward}; it takes its turn on the way home, since {why_alone or 'it is out of touch'}",
            )
        return "homing", self.homeward

    def trouble(self) -> str:
        return self._headway.trouble(self._time_s, bool(self.homeward))

    def decide(
        self, time_s: float, end_s: float, pose: Pose, sensed: Sensed, may_work: bool, moving_share: float
    ) -> None:
        """Whether to go on working; and if so, let the method steer."""
        self._time_s = time_s
        self._overdue = end_s <= time_s < end_s + RETRY_S
        returning = self._returning
        goal, work_left_s = returning.review(
            time_s, end_s, pose, self._poses.current, sensed.battery_share, bool(self.homeward)
        )
        self.homeward = self._wants_home() or returning.why
        self.silence_over = returning.silence_over
        self.working = may_work and not (self.homeward or self._goal_met or self.silence_over)
        if self.homeward or self.silence_over:
            halted = self._headway.still_s > RETRY_S and self._reservation.held_m <= self.navigator.vehicle.arrival_m
            returning.steer(pose, bool(self.homeward), halted)
            return
        if returning.destination is not None or (self.navigator.goals and not self.working):
            returning.destination = None
            self.drive_to([])
        if live_map := self._context.live_map:
            live_map.update(time_s, self.navigator.site, self.homing.home)
            self._goal_met |= live_map.target_met
        if self.working and self._show_records():
            self._steer(pose, goal, max(0.0, work_left_s) * moving_share, end_s)

    def move(self, time_s: float, pose: Pose, sensed: Sensed, measuring: bool) -> Velocity:
        navigator = self.navigator
        limit_m_s = self._hazards.watch(time_s, pose, sensed, self.homing.home)
        velocity = navigator.move(time_s, pose, self.homing.home, self._zones.all, 0.0 if measuring else limit_m_s)
        if not measuring:
            self.homing.note_pace()
        self.allotter.tick(time_s, self.holding, self.working, self._poses.current)
        self._reservation.settle()
        # A patrol may watch from one place, and a robot in the queue waits for its time.
        watches = self._table.kind == "patrol" and not navigator.hemmed_in
        may_stand = self._returning.queues if self.homeward else watches or not self.working
        waits = may_stand and (navigator.idle or self._reservation.licence_m == 0)
        self._headway.watch(waits or measuring or self.resting)
        return velocity

    def _wants_home(self) -> str:
        """Why it should be home at once, whatever the time."""
        if self.failure:
            return self.failure
        if self._orders.home:
            return _CALLED
        if self.needs_battery:
            return LOW_BATTERY
        if self._goal_met and self._table.return_home:
            return "the goal is met"
        return _BLIND if self._hazards.blind else ""

    def _show_records(self) -> bool:
        """Returns whether the method has now seen them all."""
        budget = RECORDS_PER_TICK
        if type(self.method).observe is not Method.observe:
            for key, stream in self._context.log.streams.items():
                start = max(self._shown.get(key, 0), stream.first)
                if start < stream.end and budget > 0:
                    records = stream.between(start, start + budget)
                    self._shown[key] = start + len(records)
                    budget -= len(records)
                    if len(placed := records[records["kind"] != Kind.EVENT]):
                        self.method.observe(key[0], placed)
        return budget > 0

    def _steer(self, pose: Pose, goal: Point, work_left_s: float, end_s: float) -> None:
        navigator = self.navigator
        time_s = self._time_s
        team = [me := Teammate(self._context.name, pose[1:3], pose.heading_rad, goal, tuple(navigator.goals))]
        for name, peer in () if navigator.confined else self._membership.heard(ABSENT_S).items():
            beat = peer.beat
            holding = peer.holding
            if beat.working and holding is not None:
                team.append(Teammate(name, holding.path[0], holding.heading_rad, holding.home, peer.waypoints()))
                lacks_plan = beat.plan_left and (peer.plan is None or peer.plan.version != beat.plan_version)
                if lacks_plan and time_s - self._asked_at_s >= PLAN_REPAIR_S:
                    self._asked_at_s = time_s
                    self._outbox.send(AskPlan(self.plan.mission, name))
        team.sort(key=lambda mate: mate.name)
        current = self._poses.current
        linked = not navigator.confined
        self.method.steer(
            Situation(time_s, work_left_s, me, team, navigator.grid, end_s, current, linked, self._zones.all)
        )
