"""Runs a method on a robot: feeds it the log, shows it the team, and announces its plans."""

import math
from collections.abc import Callable, Sequence
from typing import TypeVar

from fieldswarm.arrays import Point
from fieldswarm.core.method import Context, Method, Situation, Teammate
from fieldswarm.core.outbox import Outbox
from fieldswarm.navigation.pilot import Pilot
from fieldswarm.swarm.log import Log, StreamKey
from fieldswarm.swarm.membership import ABSENT_S, Membership
from fieldswarm.swarm.messages import MAX_PLAN_WAYPOINTS, AskPlan, MethodNote, Plan
from fieldswarm_bridge.protocols import Pose

RECORDS_PER_TICK = 2_000  # of a backlog, so that the control period holds
PLAN_REPAIR_S = 1.0
T = TypeVar("T")


class MethodHost:
    def __init__(
        self, kind: type[Method], context: Context, pilot: Pilot, log: Log, membership: Membership, outbox: Outbox
    ) -> None:
        self._name, self._pilot, self._log, self._membership, self._outbox = (
            context.name, pilot, log, membership, outbox,
        )  # fmt: skip
        self.finished = False
        self.in_charge = True  # of the waypoints
        self.plan = Plan(log.mission, membership.boot % 2**32, ())
        self._shown: dict[StreamKey, int] = {}
        self._asked_at_s = self._repeated_at_s = -math.inf
        self.method = kind(context, self)

    def drive(self, waypoints: Sequence[Point]) -> None:
        if self.in_charge:
            self.follow([(float(x), float(y)) for x, y in waypoints])

    def run_job(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        self._outbox.run_job(work, then)

    def send(self, payload: bytes) -> None:
        self._outbox.send(MethodNote(self._log.mission, payload))

    def finish(self) -> None:
        self.finished = True

    def follow(self, waypoints: list[Point], must_arrive: bool = False) -> None:
        """Drive these waypoints, and tell the peers."""
        waypoints = waypoints[:MAX_PLAN_WAYPOINTS]
        self._pilot.navigator.drive(waypoints, must_arrive)
        self.plan = Plan(self.plan.mission, self.plan.version + 1, tuple(waypoints))
        self._outbox.send(self.plan)

    def repeat_plan(self, time_s: float) -> None:
        if time_s - self._repeated_at_s >= PLAN_REPAIR_S / 2:
            self._repeated_at_s = time_s
            self._outbox.send(self.plan)

    def show_records(self) -> bool:
        """Returns whether the method has now seen them all."""
        budget = RECORDS_PER_TICK
        for key, stream in self._log.streams.items():
            start = max(self._shown.get(key, 0), stream.first)
            if start < stream.end and budget > 0:
                records = stream.between(start, start + budget)
                self._shown[key], budget = start + len(records), budget - len(records)
                self.method.observe(key[0], records)
        return budget > 0

    def steer(self, time_s: float, work_left_s: float, pose: Pose) -> None:
        goals = tuple(self._pilot.navigator.goals)
        me = Teammate(self._name, (pose.x_m, pose.y_m), pose.heading_rad, self._pilot.home, goals)
        team = [me]
        for name, peer in self._membership.heard(ABSENT_S).items():
            beat, stance = peer.beat, peer.stance
            if beat.working and stance is not None:
                team.append(Teammate(name, stance.claim[0], stance.heading_rad, stance.home, peer.waypoints()))
                lacks_plan = beat.plan_left and (peer.plan is None or peer.plan.version != beat.plan_version)
                if lacks_plan and time_s - self._asked_at_s >= PLAN_REPAIR_S:
                    self._asked_at_s = time_s
                    self._outbox.send(AskPlan(self._log.mission, name))
        team.sort(key=lambda mate: mate.name)
        self.method.steer(Situation(time_s, work_left_s, me, team))
