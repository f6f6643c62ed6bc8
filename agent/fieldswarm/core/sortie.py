"""One robot's part in one mission, once it knows where it is: work, sample, and come home."""

import math

from fieldswarm.arrays import Point
from fieldswarm.core.method import Context, Method
from fieldswarm.core.method_host import MethodHost
from fieldswarm.core.outbox import Outbox
from fieldswarm.navigation.body import Body
from fieldswarm.navigation.following import STILL
from fieldswarm.navigation.homing import Homing
from fieldswarm.navigation.pilot import Pilot
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.membership import ABSENT_S, Membership
from fieldswarm_bridge.protocols import Pose, Sensed, Velocity

_HOME_RETRY_S = 2.0


class Sortie:
    def __init__(
        self,
        method: type[Method],
        context: Context,
        body: Body,
        pose: Pose,
        home: Point,
        log: Log,
        membership: Membership,
        outbox: Outbox,
    ) -> None:
        self._table, self._sensor = context.mission.mission, context.mission.sensor
        self._membership = membership
        self.pilot = Pilot(body, context.grid, membership, pose, home, self._table.return_home)
        self.host = MethodHost(method, context, self.pilot, log, membership, outbox)
        self._homing = Homing(body)
        self.homeward = ""  # why
        self.resting = False  # it has nothing left to do but give way
        self._must_return = False  # for lack of time or charge, and so even if it is cut off
        self._sent_home_at_s = -math.inf

    def go_home(self, reason: str) -> None:
        self.homeward = self.homeward or reason
        self.host.in_charge = False

    def think(self, now_s: float, time_s: float, pose: Pose, sensed: Sensed) -> None:
        """Decide whether to go on working, and if so let the method steer."""
        work_left_s = self._table.end_s - time_s
        if self._table.return_home:
            membership = self._membership
            crew = [peer for peer in membership.peers.values() if peer.beat.mission == membership.mission]
            any_absent = any(membership.silence_s(peer) > ABSENT_S for peer in crew)
            work_left_s -= self._homing.reserve_s(len(crew) + 1, any_absent)
            if self.host.finished:
                self.go_home("the goal is met")
        if not self._must_return:
            self._check_reserves(now_s, time_s, pose, work_left_s, sensed.battery_share)
        if self.homeward:
            self._head_home(time_s, pose)
        elif self.host.finished or sensed.sensor_fault:
            self.resting = self.host.finished
            if self.pilot.navigator.goals:
                self.host.follow([])
        elif self.host.show_records():
            moving_share = self._sensor.period_s / (self._sensor.period_s + (self._sensor.settle_s or 0.0))
            self.host.steer(time_s, max(0.0, work_left_s) * moving_share, pose)

    def drive(self, now_s: float, time_s: float, pose: Pose, measuring: bool) -> Velocity:
        velocity = self.pilot.drive(now_s, time_s, pose, self._must_return)
        if measuring:
            return STILL
        if self._membership.linked(now_s):
            self._homing.note_drive(pose, velocity, self.pilot.navigator)
        return velocity

    def _check_reserves(
        self, now_s: float, time_s: float, pose: Pose, work_left_s: float, battery_share: float | None
    ) -> None:
        endurance_s = self._homing.endurance_s(time_s, battery_share)
        deadline_s = work_left_s if self._table.return_home else math.inf
        available_s = min(endurance_s, deadline_s)
        if available_s < math.inf and self._homing.must_leave(
            time_s, pose, available_s, lambda: self.pilot.route_home(now_s, (pose.x_m, pose.y_m))
        ):
            self._must_return = True
            self.go_home("the battery is low" if endurance_s < deadline_s else "the time is nearly up")

    def _head_home(self, time_s: float, pose: Pose) -> None:
        navigator = self.pilot.navigator
        near = self.pilot.near_home((pose.x_m, pose.y_m))
        self.resting = near and navigator.idle
        # Once there, it may be asked to make room for a peer, and then has to come back.
        first = math.isinf(self._sent_home_at_s)
        if first or (not near and not navigator.goals and time_s - self._sent_home_at_s >= _HOME_RETRY_S):
            self._sent_home_at_s, self.resting = time_s, False
            self.host.follow([self.pilot.home], must_arrive=True)
