"""A robot's state in one mission: its clock and orders, and the one gate that lets it move."""

import math
from collections.abc import Iterable
from enum import IntEnum
from functools import partial
from typing import NamedTuple

from fieldswarm.arrays import Point
from fieldswarm.core.events import Checkpoint, Identity, Outbox
from fieldswarm.core.executor import MissionExecutor
from fieldswarm.core.fitting import lack_of_room
from fieldswarm.core.log_writer import LogWriter
from fieldswarm.core.method import Context
from fieldswarm.core.preparation import Preparation
from fieldswarm.core.recording import Recording
from fieldswarm.core.sampling import Sampler
from fieldswarm.core.zone_sender import ZoneSender
from fieldswarm.navigation.battery import Battery
from fieldswarm.navigation.grid import NO_GROUND
from fieldswarm.navigation.handling import Handling
from fieldswarm.navigation.membership import ABSENT_S, SILENT_S, UNLINKED_S, Membership
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.timetable import Timetable
from fieldswarm.navigation.vehicle import STILL, PoseBuffer, Vehicle
from fieldswarm.swarm.commands import State
from fieldswarm.swarm.messages import Beat, Chunk, Order
from fieldswarm.swarm.orders import FLEET, Orders, checksum_of
from fieldswarm.swarm.replica import Replica
from fieldswarm.swarm.start import Start
from fieldswarm.swarm.zones import Zones
from fieldswarm_bridge.protocols import OFF, Pose, Sensed, Velocity

OVERTIME_S = 600.0  # that a late robot may go on making for home
CLOCK_TOLERANCE_S = 0.5
_ROLL_CALL_S = 2.0
_CLEAR_THE_WAY = "see to that, or clear the way and `resume`"


class Permit(IntEnum):
    MOTORS_OFF = 0
    HOLD_POSITION = 1
    RETURN_ONLY = 2  # it may go home and give way, but not survey
    WORK = 3


class Standing(NamedTuple):
    permit: Permit
    state: State
    reason: str = ""


_hold = partial(Standing, Permit.HOLD_POSITION)
_return_only = partial(Standing, Permit.RETURN_ONLY)


class MissionState:
    def __init__(
        self,
        identity: Identity,
        log_id: int,
        mission_id: str,
        start: Start,
        payload: bytes,
        membership: Membership,
        reservation: Reservation,
        outbox: Outbox,
        stored: Iterable[Chunk] | None = None,
    ) -> None:
        """It begins unsure of the clock and waiting for `resume`; `stored` is None for a new mission."""
        self.id = mission_id
        self.start = start
        self.payload = payload
        self.identity = identity
        self.membership = membership
        self.reservation = reservation
        self._outbox = outbox
        self._table = start.mission.mission
        membership.join(mission_id, start.removed)
        membership.call_roll(start.robots, ABSENT_S, SILENT_S)
        reservation.reset()
        self.replica = Replica(mission_id, (identity.name, log_id), outbox.send, stored or ())
        self.writer = LogWriter(self.replica, payload if stored is None else None, self._table.keep_s)
        self.poses = PoseBuffer()
        self.battery = Battery()
        self.sampler = Sampler(start.mission, self.poses)
        self.orders = Orders(identity.name, identity.boot)
        self.owes_orders = False  # to a peer or the operator, who lacks some
        self.zones = Zones()
        self.zone_sender = ZoneSender(self.zones, membership, outbox)
        self.timetable = Timetable(membership)
        self.time_s = 0.0
        self.sure = False
        self.awaits_resume = True
        self.finished_at_s: float | None = None
        self.home: Point | None = None
        self.last_home: Point | None = None  # from an earlier mission; it stays home if this area has it
        self.error: Exception | None = None  # of the preparation or the method
        self.failure = ""
        parts = self.replica.log, self.poses, self.zones, membership, reservation, outbox
        self._preparation = Preparation(identity, start, *parts)
        self._fitting = self._preparation.fitting
        self._recording = Recording(start.mission, self.replica, (identity.name, log_id), self.sampler)
        self.last_logged_s = self._recording.last_logged_s
        self.executor: MissionExecutor | None = None
        self.standing = Standing(Permit.HOLD_POSITION, "preparing")
        self._sensed = Sensed(None)
        self._launch_notices: list[str] = []
        self._let_go = False  # of its place after the mission, since someone has lifted it from the water
        self._handling: Handling | None = None
        self._knows_launch = False

    @property
    def finished(self) -> bool:
        return self.finished_at_s is not None

    @property
    def vehicle(self) -> Vehicle:
        return self._fitting.vehicle

    @property
    def context(self) -> Context | None:
        return self._preparation.context

    @property
    def distance_m(self) -> float:
        return self._recording.distance_m

    @property
    def end_s(self) -> float:
        return self._table.end_s + self.orders.extension_s

    def begin(self) -> None:
        """On the operator's own fresh `start`."""
        self.sure = True
        self.awaits_resume = False
        self.membership.call_roll(self.start.robots, _ROLL_CALL_S, 0.0 if self.start.robots else SILENT_S)

    def is_alone(self, now_s: float) -> bool:
        """Only its turn lets it be on a silent peer's ground, so it keeps to that until it is off."""
        driving = self.standing.permit >= Permit.RETURN_ONLY
        return not self.membership.informed(now_s) or bool(driving and self.executor and self.executor.trespasses)

    def was_alone(self, checkpoint: Checkpoint) -> bool:
        return bool(checkpoint.spare or self.timetable.own(checkpoint.turns))

    def take_orders(self, orders: Iterable[Order]) -> None:
        table = self.orders
        arrived = table.arrived
        calls_home = table.times_given("home")
        removals = table.times_given("remove")
        was_removed = self.identity.name in table.removed
        table.merge(orders)
        self.membership.remove(table.removed)
        freed = {order.robot for order in table.since(arrived) if order.action in ("resume", "home")}
        for name, peer in self.membership.peers.items():
            peer.awaits_order &= freed.isdisjoint((FLEET, name))
        if table.arrived > arrived:
            self.owes_orders = True
            self.writer.hurry()  # or a crash could forget a halt
        if table.times_given("remove") > removals:
            self.reservation.set_spare(NO_GROUND)  # its peers have shared that out
        if self.executor is None or table.stopped or self.identity.name in table.removed:
            return
        if table.times_given("home") > calls_home or (was_removed and table.home):
            self.finished_at_s = None
            self.executor.set_out_again(self.time_s)
        elif was_removed:
            self.finished_at_s = None

    def needs_order(self, home: bool) -> bool:
        """Whether `home`, or else `resume`, would do anything here but undo another order."""
        executor = self.executor
        if home:
            return not (self.finished and executor and executor.at_home)
        waits = self.awaits_resume or not self.sure or self._asks_to_excuse()
        return waits or bool(executor and executor.needs_battery and not self.orders.fleet_home)

    def wake(self) -> None:
        """On the operator's own fresh `resume` or `home`, which no peer can pass on."""
        if self._asks_to_excuse():
            self.membership.excuse_overdue()
        self.sure = True
        self.awaits_resume = False
        if self.executor is not None:
            self.executor.forget_reserves()

    def _asks_to_excuse(self) -> bool:
        """Whether its status says that `resume` gives up on the overdue peers. If not, one may be meant for a pause."""
        return any(_CLEAR_THE_WAY in text for text in (self.standing.reason, *self._confinement()))

    def _confinement(self) -> list[str]:
        """While a robot may work, the reason in its status does not name the overdue peers."""
        return [self._why_overdue()] if self.standing.permit == Permit.WORK and self.membership.overdue() else []

    def orders_to_tell(self) -> tuple[Order, ...]:
        """For the next beat."""
        owed = self.owes_orders
        self.owes_orders = False
        return self.orders.all if owed else self.orders.standing

    def learn(self, now_s: float, beat: Beat) -> None:
        """Take the orders and the clock from a peer. Delay only makes a clock look slow, so the later wins."""
        if beat.all_orders != self.orders.checksum:
            self.take_orders(beat.orders)
            self.owes_orders = True
        if beat.zones != self.zones.checksum:
            self.zone_sender.send(now_s)
        # Without the peer's extensions, its clock could seem to be past the end.
        if beat.time_s is None or beat.all_orders not in (self.orders.checksum, checksum_of(beat.orders)):
            return
        if not self.sure:
            self.sure, self.time_s = True, max(beat.time_s, self.last_logged_s())
        elif beat.time_s > self.time_s + CLOCK_TOLERANCE_S:
            self.time_s = beat.time_s

    def fail(self, error: Exception) -> None:
        """The method broke. Driving does not depend on it, so the robot can still come home."""
        self.error = error
        self.failure = str(error) if self.executor is None else f"the method failed: {error!r}"
        if self.executor is None:
            self.finished_at_s = self.time_s
        else:
            self.executor.failure = self.executor.homeward = self.failure

    def tick(self, now_s: float, sensed: Sensed) -> Velocity:
        self._sensed = sensed
        self.poses.update(now_s, sensed.pose)
        self.zones.lapse(self.time_s)
        pose = self.poses.pose
        context = self.context
        if self.executor is None and pose and context and not self.error and context.grid.admits(pose[1:3]):
            self._set_out(context, pose)
        self._preparation.review(now_s, sensed, self.executor, self.finished)
        if self.executor and not self._knows_launch and (track := self._recording.recovered_track()):
            self.home = next(filter(self.executor.navigator.site.admits, track), self.executor.homing.home)
            self.executor.homing.launch_from(self.home)
            self._knows_launch = True
        # Ground that is on the disk could be used after a crash, so it cannot be given away yet.
        stored = self.writer.safe_checkpoint
        self.reservation.linked = self.membership.linked(now_s)
        self.reservation.set_alone(self.is_alone(now_s) or bool(stored and self.was_alone(stored)))
        self._check_end()
        self.standing = self._gate(now_s, sensed)
        self._log(now_s, sensed)
        return self.poses.command(now_s, self._drive(now_s, sensed), self.vehicle, sensed.over_ground)

    def regate(self, now_s: float) -> bool:
        """After an order, between control periods. Returns whether it must halt."""
        before = self.standing.permit
        self.standing = self._gate(now_s, self._sensed)
        return self.standing.permit < min(before, Permit.RETURN_ONLY)

    def notices(self, now_s: float) -> list[str]:
        """Where it is not the robot that the mission file describes."""
        if self.finished:
            return self._fitting.advice
        at_launch = self._launch_notices if self.executor and self.executor.at_home else []
        in_the_way = (
            self.executor.peers_due_here() if self.executor and self.standing.permit < Permit.RETURN_ONLY else []
        )
        return at_launch + in_the_way + self._confinement() + self._fitting.notices(now_s) + self._fitting.advice

    def _gate(self, now_s: float, sensed: Sensed) -> Standing:
        """The table of mission states. The first row that applies decides."""
        orders = self.orders
        executor = self.executor
        pose = self.poses.pose
        membership = self.membership
        if orders.stopped:
            return Standing(Permit.MOTORS_OFF, "stopped", self.failure)
        if self.identity.name in orders.removed:
            return _hold("stopped", "the operator removed it from this mission")
        if self.finished:
            shortfall = self.failure or (executor.shortfall if executor else "")
            let_go = "it could not keep its place, as if lifted out, so its motors are off" * self._let_go
            waits = "it restarted, and waits for `home`" * bool(shortfall and self.awaits_resume)
            return _hold("stopped" if shortfall else "done", "; ".join(filter(None, (shortfall, waits, let_go))))
        if self.awaits_resume:
            unplaced = membership.overdue() and f"; {self._why_alone(now_s)}"
            return _hold("held", f"it restarted or joined late, and waits for `resume`{unplaced or ''}")
        if not self.sure:
            return _hold("held", "it restarted, and waits for a peer to say that the mission still runs, or `resume`")
        if now_s - membership.rivals.get(self.identity.name, -math.inf) < UNLINKED_S:
            return _hold("held", f"another robot is also named {self.identity.name}; rename one")
        if pose is None:
            return _hold("held", "it has no fresh pose") if self._fitting.limits else _hold("preparing")
        if executor.navigator.is_lost(pose) if executor else self.context and not self.context.grid.admits(pose[1:3]):
            place = f"({pose.x_m:.1f}, {pose.y_m:.1f})"
            return _hold("held", f"it is at {place}, outside the area or where it does not fit; move it")
        if sensed.drive_fault:
            return _hold("held", sensed.drive_fault)
        if orders.paused:
            return _hold("paused")
        disk_fault = self.writer.fault(now_s)
        if executor is None or not self.writer.has_mission:
            return _hold("held" if disk_fault else "preparing", disk_fault)
        has_ground = self.reservation.spare or self.reservation.held_m
        if self.reservation.alone and not has_ground and self.time_s < self.end_s:
            why = self._why_alone(now_s)
            if not (why and self.timetable.agreed):
                return _hold("held" if why else "preparing", why)
        if executor.spent:
            return _hold("home", executor.homeward)
        if executor.homeward:
            return _return_only(*executor.describe_return(self._why_alone(now_s)))
        if executor.silence_over:
            return _return_only("held", self._why_alone(now_s) or "it has been out of touch for too long")
        if fault := disk_fault or (sensed.sensor_fault and f"the sensor failed: {sensed.sensor_fault}"):
            return _return_only("held", fault)
        return Standing(Permit.WORK, "held" if (trouble := executor.trouble()) else "working", trouble)

    def _why_overdue(self) -> str:
        """With a turn it can get home without new ground, so it is not let onto ground that a peer may hold."""
        overdue = self.membership.overdue()
        keeps = f"it keeps to its own ground until {overdue[0]} is heard or removed"
        advice = keeps if self.timetable.own(self.timetable.agreed) else _CLEAR_THE_WAY
        return f"it does not know where {', '.join(overdue)} is; {advice}"

    def _why_alone(self, now_s: float) -> str:
        if self.membership.overdue():
            return self._why_overdue()
        if not self.membership.linked(now_s):
            return "it cannot hear the broker"
        others = ", ".join(self.membership.outvoted_by())
        return (
            others and f"{others} may be at work on another broker; it keeps to its own ground until you `remove` them"
        )

    def _drive(self, now_s: float, sensed: Sensed) -> Velocity:
        executor = self.executor
        pose = self.poses.pose
        permit = self.standing.permit
        if executor is None:
            return OFF if permit == Permit.MOTORS_OFF else STILL
        if not self.finished:
            self._handling = None
            self._let_go = False
        if permit >= Permit.RETURN_ONLY and pose is not None:
            try:
                executor.decide(self.time_s, self.end_s, pose, sensed, permit == Permit.WORK, self.sampler.moving_share)
            except Exception as error:
                self.fail(error)
            measuring = permit == Permit.WORK and self.sampler.wants_stillness(now_s)
            return executor.move(self.time_s, pose, sensed, measuring)
        # A boat that has just been switched on, at its launch or after its mission, may be in someone's hands.
        ashore = self.awaits_resume and (executor.at_home or self.finished)
        lost = bool(pose and executor.navigator.is_lost(pose))
        steers = permit == Permit.HOLD_POSITION and pose is not None and not (ashore or sensed.drive_fault or lost)
        velocity = executor.navigator.halt(pose, steers)
        if pose and self.finished and self.vehicle.drifts:
            self._handling = self._handling or Handling(self.vehicle, self.reservation.path[-1])
            self._let_go |= lost or self._handling.is_lifted(pose[1:3], velocity)
        return OFF if permit == Permit.MOTORS_OFF or self._let_go else velocity

    def _set_out(self, context: Context, pose: Pose) -> None:
        kept = self.last_home if self.last_home and context.grid.admits(self.last_home) else None
        self.home = self.home or kept or (pose.x_m, pose.y_m)
        self.reservation.stand_at((pose.x_m, pose.y_m))
        if not self.distance_m:
            self._launch_notices = lack_of_room(self.vehicle, context.area, (pose.x_m, pose.y_m), self.membership)
        swarm = self.membership, self.reservation, self.orders, self.zones, self.timetable, self._outbox
        try:
            self.executor = MissionExecutor(
                self._preparation.method, context, self.vehicle, self.poses, self.battery, self.home, *swarm
            )
        except Exception as error:
            self.fail(error)

    def _log(self, now_s: float, sensed: Sensed) -> None:
        executor = self.executor
        running = self.sure and not self.finished
        # A robot that is paused or parked may be in someone's hands.
        sampling = (
            running and executor is not None and not (self.orders.paused or self.awaits_resume or executor.resting)
        )
        if running:
            self._recording.note_track(self.time_s, self.poses.pose, sensed, sampling)
        if sampling:
            self._recording.note_samples(now_s, self.time_s, self.end_s, sensed)
        else:
            self.sampler.rest()

    def _check_end(self) -> None:
        executor = self.executor
        dismissed = self.orders.stopped or self.identity.name in self.orders.removed
        if self.finished or not (self.sure or dismissed):
            return
        returning = executor is not None and (self._table.return_home or bool(executor.homeward) or self.orders.home)
        last_s = max(self.end_s, executor.set_out_s) + OVERTIME_S if executor and returning else self.end_s - 1e-6
        over = dismissed or self.time_s >= last_s
        if not over and executor and executor.resting and not self.orders.paused:
            # It stays ready to give way until nobody else is on the move.
            waits = executor.may_work_again or self.reservation.alone
            over = not executor.may_be_in_the_way and (self.time_s >= self.end_s or not waits)
        if over:
            self.finished_at_s = self.time_s
