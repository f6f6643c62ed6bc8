"""A robot's standing in one mission: its clock, its orders, and whether it may move."""

import math
from collections.abc import Iterable
from math import dist

from msgspec.structs import replace

from fieldswarm.arrays import Point
from fieldswarm.core.events import Identity, Memo
from fieldswarm.core.keeper import Keeper
from fieldswarm.core.method import Context, Method
from fieldswarm.core.methods import find_method
from fieldswarm.core.outbox import Outbox
from fieldswarm.core.sampling import Sampler
from fieldswarm.core.sortie import Sortie
from fieldswarm.mapping.live_map import LiveMap
from fieldswarm.navigation.body import Body
from fieldswarm.navigation.following import STILL, wrap
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.reckoning import Reckoning
from fieldswarm.swarm.commands import State
from fieldswarm.swarm.log import track_period_s
from fieldswarm.swarm.membership import SILENT_S, UNLINKED_S, Membership
from fieldswarm.swarm.messages import Beat, Chunk, Orders
from fieldswarm.swarm.records import Kind
from fieldswarm.swarm.replica import Replica
from fieldswarm.swarm.start import Start
from fieldswarm_bridge.protocols import Pose, Sensed, Velocity

OVERTIME_S = 600.0  # that a late robot may go on making for home
CLOCK_TOLERANCE_S = 0.5
_ROLL_CALL_S = 2.0


class Duty:
    def __init__(
        self,
        identity: Identity,
        log_id: int,
        mission_id: str,
        start: Start,
        payload: bytes,
        membership: Membership,
        outbox: Outbox,
        stored: Iterable[Chunk] | None = None,
    ) -> None:
        """It begins unsure of the clock and waiting for `resume`; `stored` is None for a new mission."""
        self.id, self.start, self.payload = mission_id, start, payload
        self._identity, self._membership, self._outbox = identity, membership, outbox
        self._table = start.mission.mission
        self._body = Body(start.mission.fleet, identity.hardware)
        membership.join(mission_id, start.removed)
        membership.call_roll(start.robots)
        self.replica = Replica(mission_id, (identity.name, log_id), outbox.send, stored or ())
        self.keeper = Keeper(self.replica, payload if stored is None else None, self._table.keep_s)
        self.reckoning = Reckoning()
        self._sampler = Sampler(start.mission, self.reckoning)
        self.orders = Orders()
        self.time_s = 0.0
        self.sure, self.awaits_resume, self.finished = False, True, False
        self.home: Point | None = None
        self.pose: Pose | None = None
        self.distance_m = 0.0
        self.error: Exception | None = None  # of the preparation or the method
        self.failure = ""
        self.hold_reason = ""
        self.context: Context | None = None
        self.sortie: Sortie | None = None
        self._method: type[Method] = Method
        self._sensor_fault = ""
        self._listening_until_s = membership.link_s + SILENT_S
        self._tracked_period = -1
        self._tracked_at: Point | None = None
        outbox.run_job(self._prepare, self._prepared)

    def _prepare(self) -> tuple[type[Method], Context]:
        start, area = self.start, self.start.area.unpack()
        grid = InflatedGrid(area, self._body.reach_m)
        if self._table.return_home:
            _ = grid.wide  # built here, beside the control loop
        earlier, log, live_map = start.earlier_samples(), self.replica.log, None
        if self._table.kind == "map":
            live_map = LiveMap(start.mission, area, earlier, log, self._outbox.run_job, self._identity.simulated)
        context = Context(self._identity.name, start.mission, area, grid, start.seed, earlier, log, live_map)
        return find_method(self._table.kind, self._table.method), context

    def _prepared(self, result: tuple[type[Method], Context]) -> None:
        self._method, self.context = result

    def begin(self) -> None:
        """On the operator's own fresh `start`."""
        self.sure, self.awaits_resume = True, False
        self._membership.call_roll(self.start.robots, _ROLL_CALL_S)
        if self.start.robots:
            self._listening_until_s = -math.inf

    def recall(self, memo: Memo, host_now_s: float) -> None:
        crashed_only = memo.machine_boot == self._identity.machine_boot
        self.orders, self.finished, self.home = memo.orders, memo.finished, memo.home
        self.awaits_resume = memo.awaits_resume or not crashed_only
        self.time_s = max(
            self._last_logged_s(), host_now_s - memo.clock_offset_s if crashed_only and not memo.finished else 0.0
        )
        self.sure = memo.finished
        tracks = self.replica.log.by_robot().get(self._identity.name)
        if tracks is not None:
            points = tracks[tracks["kind"] == Kind.TRACK][["x_m", "y_m"]].tolist()
            self.distance_m = sum(map(dist, points, points[1:]))
        self._membership.call_roll((*self.start.robots, *memo.placed_peers))
        for witness in memo.silent_peers:
            self._membership.hear_witness(witness)

    def memo(self, host_now_s: float) -> Memo:
        offset_s = 0.0 if self.finished else round(host_now_s - self.time_s, 1)
        silent, placed = tuple(self._membership.witnesses()), tuple(name for name, *_ in self._membership.placed())
        standing = self.orders, self.awaits_resume, self.finished, self.home
        return Memo(self.id, self._identity.machine_boot, offset_s, *standing, silent, placed)

    def obey(self, action: str) -> None:
        if action in ("pause", "resume"):
            at_s = max(self.time_s, self.orders.paused_at_s + 1e-3)
            self.orders = replace(self.orders, paused=action == "pause", paused_at_s=at_s)
        elif action == "home":
            self.obey("resume")
            self.orders = replace(self.orders, homing=True)
            self._heed_call_home()
        elif action == "stop":
            self.orders = replace(self.orders, stopped=True)
        if action == "resume":
            self.sure, self.awaits_resume = True, False
            self._membership.excuse_overdue()

    def learn(self, beat: Beat) -> None:
        """Take the orders and the clock from a peer. Delay only makes a clock look slow, so the later wins."""
        self.orders = self.orders.merge(beat.orders)
        if beat.time_s is None:
            return
        if not self.sure:
            self.sure, self.time_s = True, max(beat.time_s, self._last_logged_s())
        elif beat.time_s > self.time_s + CLOCK_TOLERANCE_S:
            self.time_s = beat.time_s

    @property
    def halted(self) -> bool:
        return self.finished or self.orders.stopped or self.orders.paused or bool(self.hold_reason)

    @property
    def working(self) -> bool:
        """Whether peers can count on it for a share of the work. A pause changes nobody's share."""
        sortie = self.sortie
        busy = sortie is not None and not (sortie.homeward or sortie.host.finished)
        return busy and not (self.finished or self.hold_reason or self._sensor_fault)

    def describe(self, now_s: float) -> tuple[State, str]:
        sortie = self.sortie
        if self.orders.stopped or self.finished:
            return "stopped" if self.orders.stopped else "done", self.failure
        if self.hold_reason:
            return "held", self.hold_reason
        if self.orders.paused or sortie is None:
            return "paused" if self.orders.paused else "preparing", ""
        if self._listening(now_s):
            return "preparing", ""
        if sortie.homeward:
            return "home" if sortie.resting else "homing", self.failure or sortie.homeward
        if not self._membership.linked(now_s):
            return "held", "it cannot hear the broker"
        return ("held", f"the sensor failed: {self._sensor_fault}") if self._sensor_fault else ("working", "")

    def tick(self, now_s: float, sensed: Sensed) -> Velocity:
        if sensed.pose is not None:
            self.reckoning.fix(now_s, sensed.pose)
        pose = self.pose = self.reckoning.now(now_s)
        self._sensor_fault = sensed.sensor_fault
        self.hold_reason = self._why_hold(now_s, sensed)
        if self.sortie is None and pose and self.context and not (self.error or self._misplaced(pose)):
            self._set_out(self.context, pose)
        self._heed_call_home()
        self._log(now_s, sensed)
        self._check_end()
        velocity = self._drive(now_s, sensed)
        self.reckoning.command(now_s, velocity)
        return velocity

    def fail(self, error: Exception) -> None:
        """The method broke. Driving does not depend on it, so the robot can still come home."""
        self.error = error
        self.failure = str(error) if self.sortie is None else f"the method failed: {error!r}"
        if self.sortie is None:
            self.finished = True
        else:
            self.sortie.go_home(self.failure)

    def _heed_call_home(self) -> None:
        if self.orders.homing and self.sortie is not None:
            self.sortie.go_home("the operator called it home")

    def _set_out(self, context: Context, pose: Pose) -> None:
        self.home = self.home or (pose.x_m, pose.y_m)
        swarm = self.replica.log, self._membership, self._outbox
        try:
            self.sortie = Sortie(self._method, context, self._body, pose, self.home, *swarm)
        except Exception as error:
            self.fail(error)

    def _drive(self, now_s: float, sensed: Sensed) -> Velocity:
        sortie, pose = self.sortie, self.pose
        if sortie is None:
            return STILL
        if self.halted or pose is None or not self.keeper.has_mission or self._listening(now_s):
            return sortie.pilot.hold(pose)
        try:
            if self.context and (live_map := self.context.live_map) and not self.error:
                live_map.update(self.time_s, self.context.grid, sortie.pilot.home)
                sortie.host.finished |= live_map.target_met
            sortie.think(now_s, self.time_s, pose, sensed)
        except Exception as error:
            self.fail(error)
        measuring = self.working and self._sampler.wants_stillness(now_s)
        return sortie.drive(now_s, self.time_s, pose, measuring)

    def _why_hold(self, now_s: float, sensed: Sensed) -> str:
        if overdue := ", ".join(self._membership.overdue()):
            return f"it does not know where {overdue} is; see to that, or clear the way and `resume`"
        if self.awaits_resume:
            return "it restarted or joined late, and waits for `resume`"
        if not self.sure:
            return "it restarted, and waits to hear from a peer that the mission still runs, or for `resume`"
        if now_s - self._membership.rivals.get(self._identity.name, -math.inf) < UNLINKED_S:
            return f"another robot is also named {self._identity.name}; rename one"
        if self.pose is None:
            return "it has no fresh pose"
        return self._misplaced(self.pose) or sensed.drive_fault or self.keeper.fault(now_s)

    def _misplaced(self, pose: Pose) -> str:
        if self.context is None or self.context.grid.admits((pose.x_m, pose.y_m)):
            return ""
        return f"it stands at ({pose.x_m:.1f}, {pose.y_m:.1f}), outside the area or where it does not fit; move it"

    def _listening(self, now_s: float) -> bool:
        """Before it takes new ground, a robot gives every peer the time to say where it is."""
        membership = self._membership
        return membership.linked(now_s) and (membership.listening or membership.link_s < self._listening_until_s)

    def _log(self, now_s: float, sensed: Sensed) -> None:
        pose, sortie = self.pose, self.sortie
        if not self.sure or self.finished or self.orders.stopped:
            return
        period = int(self.time_s / track_period_s(self.start.mission) + 1e-6)
        if pose is not None and period > self._tracked_period:
            here = pose.x_m, pose.y_m
            self.distance_m += dist(here, self._tracked_at or here)
            self._tracked_period, self._tracked_at = period, here
            self.replica.record(Kind.TRACK, self.time_s, *here, wrap(pose.heading_rad))
        # A robot that is paused or parked may be in someone's hands.
        if self.orders.paused or self.awaits_resume or sortie is None or sortie.resting:
            self._sampler.rest()
            return
        for time_s, x_m, y_m, value in self._sampler.take(now_s, sensed.readings):
            taken_s = self.time_s - (now_s - time_s)
            if 0 <= taken_s <= self._table.end_s:
                self.replica.record(Kind.SAMPLE, taken_s, x_m, y_m, value)

    def _check_end(self) -> None:
        sortie, over_s = self.sortie, self.time_s - self._table.end_s
        if self.finished or not (self.sure or self.orders.stopped):
            return
        returning = self._table.return_home or (sortie is not None and bool(sortie.homeward))
        if self.orders.stopped or over_s >= (OVERTIME_S if returning and sortie else -1e-6):
            self.finished = True
        elif sortie is not None and sortie.resting and not self.orders.paused:
            # It stays ready to give way until nobody else is on the move.
            peers = [peer.beat for peer in self._membership.heard().values()]
            self.finished = all(beat.resting or not (beat.movable or beat.working) for beat in peers)

    def _last_logged_s(self) -> float:
        streams = (stream for (robot, _), stream in self.replica.log.streams.items() if robot == self._identity.name)
        return max(
            (float(t) for stream in streams for t in stream.between(stream.end - 1, stream.end)["time_s"]), default=0.0
        )
