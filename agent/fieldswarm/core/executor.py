"""Carries a mission out, once the robot knows where it is: runs the method, drives, and comes home."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from typing import TypeVar

from msgspec.structs import replace

from fieldswarm.arrays import Point
from fieldswarm.core.events import Outbox
from fieldswarm.core.hazards import HazardWatch
from fieldswarm.core.method import Context, Method, Situation, Teammate
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.allotment import Allotter
from fieldswarm.navigation.hindrances import peer_in_the_way, zone_in_the_way
from fieldswarm.navigation.homing import BATTERY_CAUTION, Homing
from fieldswarm.navigation.navigator import Navigator
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.timetable import Timetable, TurnTaker
from fieldswarm.navigation.vehicle import PoseBuffer, Vehicle
from fieldswarm.swarm.commands import State
from fieldswarm.swarm.log import StreamKey
from fieldswarm.swarm.membership import ABSENT_S, UNLINKED_S, Membership
from fieldswarm.swarm.messages import MAX_PLAN_WAYPOINTS, NEVER_S, AskPlan, Holding, MethodNote, Plan
from fieldswarm.swarm.orders import Orders
from fieldswarm.swarm.zones import Zones
from fieldswarm_bridge.protocols import Pose, Sensed, Velocity

RECORDS_PER_TICK = 2_000  # of a backlog, so that the control period holds
PLAN_REPAIR_S = 1.0
STUCK_S = 15.0  # without progress, after which it no longer says that it is working
_RETRY_S = 2.0
_SHORTEST_OUTING_S = 60.0
_CALLED = "the operator called it home"
_OUT_OF_TIME, _LOW_BATTERY = "the time is nearly up", "the battery is low"
T = TypeVar("T")


class MissionExecutor:
    """It is also its method's `Host`."""

    def __init__(
        self,
        method: type[Method],
        context: Context,
        vehicle: Vehicle,
        poses: PoseBuffer,
        home: Point,
        membership: Membership,
        reservation: Reservation,
        orders: Orders,
        zones: Zones,
        timetable: Timetable,
        outbox: Outbox,
    ) -> None:
        self._context, self._table, self._poses = context, context.mission.mission, poses
        self._membership, self._reservation, self._outbox = membership, reservation, outbox
        self._orders, self._zones = orders, zones
        self._timetable = timetable
        search = outbox.search
        self.navigator = Navigator(vehicle, context.grid, reservation, membership, poses, timetable, search)
        self.homing = Homing(self.navigator, membership, home, search)
        self.allotter = Allotter(
            context.mission, self.navigator, reservation, membership, timetable, search, outbox.send
        )
        self.turn_taker: TurnTaker | None = None  # while it is alone
        self._due_s = NEVER_S  # at home
        self._hazards = HazardWatch(context, self.navigator, reservation, membership, poses, zones, outbox)
        self.plan = Plan(membership.mission, membership.boot % 2**32, ())
        self.failure = self.homeward = ""  # why
        self.silence_over = self.working = False
        self.set_out_s = 0.0
        self._goal_met = self._overdue = False
        self._reserve_low = ""  # for lack of time or charge, until the operator gives it more
        self._extension_s = orders.extension_s
        self._destination: Point | None = None  # set while the method is not in charge
        self._attempt: object = None
        self._linked_places: deque[Point] = deque([home], maxlen=round(2 * UNLINKED_S / vehicle.period_s))
        self._time_s = self._informed_at_s = self._busy_at_s = 0.0
        self._shown: dict[StreamKey, int] = {}
        self._extended_at_s = self._asked_at_s = self._repeated_at_s = self._sent_at_s = -math.inf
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
        if self._destination is None:
            self.drive_to(waypoints)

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
        self.set_out_s, self._sent_at_s, self._destination = time_s, -math.inf, None
        self.homeward = self.homeward or _CALLED

    def forget_reserves(self) -> None:
        """The operator has given it more time, or says that it has a fresh battery."""
        self._reserve_low = ""

    @property
    def needs_battery(self) -> bool:
        return self._reserve_low == _LOW_BATTERY

    @property
    def at_home(self) -> bool:
        pose, vehicle = self._poses.pose, self.navigator.vehicle
        place = pose[1:3] if pose else self._reservation.route[0]
        fleet = vehicle.told
        return math.dist(place, self.homing.home) <= fleet.home_radius_m - fleet.position_error_m

    @property
    def resting(self) -> bool:
        """Whether it has nothing left to do but give way."""
        settled = self.navigator.idle and not (self.homeward and self._may_get_nearer(self.homing.home))
        if self.turn_taker and not self.turn_taker.done:
            return False
        return (settled or self._overdue) and (self.at_home if self.homeward else self._goal_met)

    @property
    def may_be_in_the_way(self) -> bool:
        """Of a peer that is still on the move."""
        if self._reservation.alone:
            return False
        place = Ground(self._reservation.route[:1], self._reservation.reach_m)
        beats = (peer.beat for peer in self._membership.heard().values())
        return any(beat.movable and not beat.resting for beat in beats) or self._timetable.is_in_a_way(
            self._time_s, place
        )

    def holding(self, linked: bool = True) -> Holding:
        navigator = self.navigator
        pose = self._poses.pose
        want, rank = navigator.announced_want()
        return replace(
            self._reservation.announce(linked, pose.heading_rad if pose else 0.0),
            home=self.homing.home,
            want=tuple(want),
            rank=rank,
            due_s=self._due_s,
            speed_m_s=navigator.vehicle.fleet.speed_m_s * navigator.speed_share,
            timetable_s=self._timetable.made_s,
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

    def describe_return(self) -> tuple[State, str]:
        if self.resting:
            return "home", self.homeward
        if trouble := self.trouble():
            return "held", f"{self.shortfall or 'it is nearly home'}; {trouble}"
        if self.turn_taker and not self.turn_taker.done:
            return "homing", f"{self.homeward}; without the radio, it takes its turn on the way home"
        return "homing", self.homeward

    def trouble(self) -> str:
        """The table of reasons why it is not getting on with its job. The first row that applies decides."""
        navigator = self.navigator
        pose = self._poses.pose
        still_s = self._time_s - self._busy_at_s
        if astray := pose and navigator.astray(pose):
            return f"{astray}, and is making its way back"
        if blocked := self._hazards.trouble(self._time_s):
            return blocked
        if navigator.waited_s > STUCK_S:
            peer = peer_in_the_way(self._membership, self._reservation.route, navigator.vehicle.reach_m)
            return f"{peer} is in its way" if peer else "it finds no way on from here"
        if navigator.stalled_s > STUCK_S + navigator.vehicle.turning_s(math.pi):
            return self._why_no_headway()
        if self.turn_taker and self.turn_taker.recalled and not self.turn_taker.done:
            return ""
        if self.homeward and not navigator.waited_s and still_s > 2 * _RETRY_S and self.homing.barred:
            return self._why_short_of_home()
        return "it finds nowhere to go" if self._table.kind == "map" and still_s > 4 * STUCK_S else ""

    def _why_no_headway(self) -> str:
        current_m_s = math.hypot(*self._poses.current)
        strong = current_m_s > self.navigator.vehicle.fleet.speed_m_s / 2
        return "it makes no headway" + f" in a current of {current_m_s:.1f} m/s" * strong

    def _why_short_of_home(self) -> str:
        navigator = self.navigator
        barred = self.homing.barred
        nearest = "it is as near as it can safely get"
        if zone := zone_in_the_way(self._zones.all, barred, navigator.vehicle.reach_m):
            return f"{nearest}, while the zone `{zone}` is closed"
        if navigator.confined:
            return f"{nearest}, since it keeps to its own ground while it is out of touch"
        if peer := peer_in_the_way(self._membership, barred, navigator.vehicle.reach_m, silent_only=True):
            return f"{nearest}, until {peer} is heard or removed"
        return f"{nearest}, since it does not fit through the rest of the way"

    def decide(
        self, time_s: float, end_s: float, pose: Pose, sensed: Sensed, may_work: bool, moving_share: float
    ) -> None:
        """Whether to go on working; and if so, let the method steer."""
        self._time_s, self._overdue, reservation = time_s, end_s <= time_s < end_s + _RETRY_S, self._reservation
        self._note_link()
        goal, work_left_s = self._check_reserves(pose, end_s, sensed.battery_share)
        if not reservation.alone:
            self._informed_at_s = time_s
            self._linked_places.append(reservation.route[0])
        taker = self.turn_taker
        recalled = bool(taker and taker.recalled)
        too_long = time_s - self._informed_at_s + UNLINKED_S > self._context.mission.max_silence_s
        self.silence_over = reservation.alone and (too_long or recalled or not reservation.spare)
        called = _CALLED if self._orders.home else ""
        done = "the goal is met" if self._goal_met and self._table.return_home else ""
        turn_due = self._why_due(end_s) if recalled and self._due_s < NEVER_S else ""
        blind = "its sounder is dead, so it keeps to water that boats have travelled" * self._hazards.blind
        self.homeward = self.failure or called or self._reserve_low or done or blind or turn_due
        if self.homeward not in ("", _OUT_OF_TIME, turn_due):
            self._due_s = 0.0
        self.working = may_work and not (self.homeward or self._goal_met or self.silence_over)
        if taker and (recalled or self.homeward):
            self._take_turn(taker, pose)
            return
        if self.homeward or self.silence_over:
            self._cross_lapsed_ground()
            self._head_for(self.homing.home if self.homeward else self._linked_places[0])
            return
        if self._destination is not None or (self.navigator.goals and not self.working):
            self._destination = None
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
        self.allotter.tick(time_s, self.holding, self.working, self._poses.current)
        self._reservation.settle()
        if navigator.follower.intended_m_s or self.resting or measuring:
            self._busy_at_s = time_s
        return velocity

    def _note_link(self) -> None:
        turn = self._timetable.own
        if not self._reservation.alone:
            self.turn_taker = self.navigator.lane = None
        elif turn and self.turn_taker is None:
            self.turn_taker = TurnTaker(turn, self._timetable.latest)

    def _check_reserves(self, pose: Pose, end_s: float, battery_share: float | None) -> tuple[Point, float]:
        """Notes if time or charge runs out. Returns where its work should end, and the time left for that."""
        if self._orders.extension_s != self._extension_s and not self.needs_battery:
            self.forget_reserves()
            self._extended_at_s = self._time_s
        self._extension_s = self._orders.extension_s
        homing = self.homing
        time_s = self._time_s
        parking_s = self.navigator.vehicle.parking_s
        flat_s = time_s + homing.endurance_s(time_s, battery_share) - (BATTERY_CAUTION - 1) * homing.trip_s
        self._due_s = min(NEVER_S, max(0.0, flat_s), end_s if self._table.return_home else math.inf)
        taker = self.turn_taker
        if taker and not taker.under_way:
            goal = taker.turn.way[0]
            left_s = min(taker.turn.back_s, flat_s) - parking_s - time_s
            homing.update(time_s, pose, self._poses.current, goal, math.inf if taker.recalled else left_s)
            taker.recalled |= homing.trip_s >= left_s
            return goal, left_s
        left_s = self._due_s - parking_s - time_s
        if self._due_s < NEVER_S or self.homeward:
            homing.update(time_s, pose, self._poses.current, homing.home, math.inf if self.homeward else left_s)
        spare_s = left_s - homing.trip_s
        queue_s = 0.0
        if (turn := self._timetable.own) and turn.made_s > self._extended_at_s and turn.leave_s < NEVER_S:
            spare_s = min(spare_s, turn.leave_s - time_s)
            queue_s = max(0.0, self._due_s - turn.slack_s - turn.times_s[-1]) * (self._due_s == end_s)
        if not self._reserve_low and spare_s <= 0:
            self._reserve_low = self._why_due(end_s)
        elif self._reserve_low == _OUT_OF_TIME and spare_s > homing.trip_s + _SHORTEST_OUTING_S:
            self._reserve_low = ""  # what made the way home look long has passed
        return homing.home, end_s - time_s - (parking_s + queue_s if self._table.return_home else 0.0)

    def _why_due(self, end_s: float) -> str:
        return _LOW_BATTERY if self._due_s < end_s or not self._table.return_home else _OUT_OF_TIME

    def _take_turn(self, taker: TurnTaker, pose: Pose) -> None:
        navigator = self.navigator
        here = pose[1:3]
        taker.recalled = True
        halted = self._time_s - self._busy_at_s > _RETRY_S
        if not taker.under_way:
            self._head_for(taker.turn.way[0])
            taker.under_way = not taker.done and taker.may_set_out(self._time_s, here, halted)
        if not taker.under_way or taker.done:
            return
        self._reservation.licence_m = licence_m = taker.licence_m(self._time_s, here, navigator.vehicle.reach_m)
        lane = taker.lane(self._time_s)
        if navigator.lane is None or navigator.lane.way != lane.way:
            self._destination = lane.way[-1]
            self.drive_to(taker.ahead, must_arrive=True)
        elif navigator.idle and licence_m == math.inf:
            taker.finish_move()
        navigator.lane = lane

    def _cross_lapsed_ground(self) -> None:
        """A silent peer that bars its way home does so only until that peer should have left."""
        if not (self.homeward and self.homing.barred) or self._reservation.alone:
            return
        name = peer_in_the_way(self._membership, self.homing.barred, self._reservation.reach_m, silent_only=True)
        if peer := self._membership.peers.get(name):
            turns = self._timetable.turns_of(name, peer)
            if peer.removed or (turns and all(self._time_s > turn.back_s + turn.slack_s for turn in turns)):
                peer.lapse()

    def _head_for(self, place: Point) -> None:
        navigator = self.navigator
        again = navigator.idle and self._may_get_nearer(place) and self._time_s - self._sent_at_s >= _RETRY_S
        if place != self._destination or again:
            self._destination, self._sent_at_s, self._attempt = (
                place,
                self._time_s,
                (navigator.grid, navigator.retreats),
            )
            self.drive_to([place], must_arrive=True)

    def _may_get_nearer(self, place: Point) -> bool:
        """Once near home, only if it has had to give way, or been given other ground, since its last try."""
        navigator = self.navigator
        away = math.dist(self._reservation.route[0], place) > 2 * navigator.vehicle.arrival_m
        return away and ((navigator.grid, navigator.retreats) != self._attempt or not self.at_home)

    def _show_records(self) -> bool:
        """Returns whether the method has now seen them all."""
        budget = RECORDS_PER_TICK
        if type(self.method).observe is not Method.observe:
            for key, stream in self._context.log.streams.items():
                start = max(self._shown.get(key, 0), stream.first)
                if start < stream.end and budget > 0:
                    records = stream.between(start, start + budget)
                    self._shown[key], budget = start + len(records), budget - len(records)
                    self.method.observe(key[0], records)
        return budget > 0

    def _steer(self, pose: Pose, goal: Point, work_left_s: float, end_s: float) -> None:
        navigator, time_s = self.navigator, self._time_s
        team = [me := Teammate(self._context.name, pose[1:3], pose.heading_rad, goal, tuple(navigator.goals))]
        for name, peer in () if navigator.confined else self._membership.heard(ABSENT_S).items():
            beat, holding = peer.beat, peer.holding
            if beat.working and holding is not None:
                team.append(Teammate(name, holding.path[0], holding.heading_rad, holding.home, peer.waypoints()))
                lacks_plan = beat.plan_left and (peer.plan is None or peer.plan.version != beat.plan_version)
                if lacks_plan and time_s - self._asked_at_s >= PLAN_REPAIR_S:
                    self._asked_at_s = time_s
                    self._outbox.send(AskPlan(self.plan.mission, name))
        team.sort(key=lambda mate: mate.name)
        self.method.steer(Situation(time_s, work_left_s, me, team, navigator.grid, end_s, self._poses.current))
