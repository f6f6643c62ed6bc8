"""How a robot moves, and the margins that follow."""

import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from fieldswarm.arrays import Point
from fieldswarm.config.mission import FleetTable
from fieldswarm.navigation._native import Learner
from fieldswarm.navigation.paths import bearing, between, wrap
from fieldswarm_bridge.protocols import PLAIN_FIX_M, Pose, Velocity

STILL = Velocity()
HORIZON_S = 10.0  # of driving reserved at a time: enough to outlast a peer's falling silent
_REACTION_S = 3.0  # to find its ground and a route, and to reserve that
STALE_POSE_S = 1.5  # allows a receiver that gives one fix a second
SLOW = 0.5  # of its speed, where a silent peer may lie
PASSING = 4  # reaches: the room in which two robots pass, and so what counts as near a robot or a launch
USUAL_FLOW = 0.2  # of its speed: the current that a boat allows for until it finds a stronger one


@dataclass(frozen=True)
class Vehicle:
    fleet: FleetTable  # with its devices' own figures and what it has learnt, where those are worse
    period_s: float = 0.1  # of the control loop; a daemon's usual one, for what is worked out before the launch
    loiter_m: float | None = None  # within which the drive keeps its place by itself
    before_learning: FleetTable | None = None
    flow_m_s: float = 0.0  # the strongest current, with its gusts, that it has met lately
    widest_m: float = math.inf  # that what it has learnt may make its margin

    @property
    def told(self) -> FleetTable:
        return self.before_learning or self.fleet

    @cached_property
    def drifts(self) -> bool:
        return self.fleet.drive == "boat"

    @cached_property
    def steering_s(self) -> float:
        """The time over which an error is steered out. A drive with no stated response is judged by its run-on."""
        fleet = self.fleet
        lag_s = fleet.response_s * (2 if fleet.drive == "holonomic" else 0.5) or min(fleet.run_on_s, 1.5)
        return max(self.period_s, lag_s)

    @cached_property
    def delay_s(self) -> float:
        return self.fleet.response_s + self.steering_s

    @cached_property
    def radian_s(self) -> float:
        """That its tightest turn takes at full speed."""
        return max(1 / self.fleet.turn_rate_rad_s, self.fleet.turn_radius_m / self.fleet.speed_m_s)

    @cached_property
    def quarter_turn_s(self) -> float:
        return self.fleet.response_s + math.pi / 2 * self.radian_s

    @cached_property
    def margin_m(self) -> float:
        """How far from its path the follower lets the robot get."""
        fleet = self.fleet
        speed_m_s = self.fleet.speed_m_s
        lag_m = speed_m_s * (self.steering_s / 2 if fleet.drive == "holonomic" else 0.3 * self.delay_s)
        # A current carries a boat this far while it turns a right angle.
        drift_m = USUAL_FLOW * speed_m_s * math.pi / 2 / fleet.turn_rate_rad_s if self.drifts else 0.0
        further_drift_m = max(0.0, self.flow_m_s - USUAL_FLOW * speed_m_s) * self.quarter_turn_s
        least_m = max(fleet.radius_m / 4, speed_m_s * self.period_s / 2, self.loiter_m or 0.0)
        told_m = self.told_margin_m if self.before_learning else 0.0
        needed_m = max(least_m, max(lag_m, drift_m, 0.6 * fleet.turn_radius_m) + further_drift_m)
        return max(told_m, min(needed_m, self.widest_m))

    @cached_property
    def tolerance_m(self) -> float:
        """The same for its fix, which also wanders while the robot itself stays on its path."""
        return self.margin_m + min(self.margin_m, self.fleet.position_error_m / 3)

    @cached_property
    def told_margin_m(self) -> float:
        """Without anything that it has learnt."""
        return Vehicle(self.told, self.period_s, self.loiter_m).margin_m

    @cached_property
    def reach_m(self) -> float:
        """No part of the robot is further than this from its path."""
        return self.fleet.radius_m + self.fleet.position_error_m + self.margin_m

    @cached_property
    def launch_room_m(self) -> float:
        """From the shore. Before it has learnt, its turn may take twice as long, in a current of half its speed."""
        return self.reach_m + self.fleet.speed_m_s * self.quarter_turn_s * self.drifts

    @cached_property
    def worse_fix_m(self) -> float:
        """What a boat's reach may grow by without the radio, which carries its RTK corrections."""
        return max(0.0, PLAIN_FIX_M - self.fleet.position_error_m) if self.drifts else 0.0

    @cached_property
    def parking_s(self) -> float:
        """What a trip takes beyond its driving, to set out and to come to rest."""
        return 2 * self.delay_s + _REACTION_S

    @cached_property
    def slack_s(self) -> float:
        """How far it may fall behind its turn on the way home. It may have waited facing any way."""
        return self.parking_s + self.turning_s(math.pi)

    @cached_property
    def arrival_m(self) -> float:
        return 0.5 * self.margin_m

    @cached_property
    def window_m(self) -> float:
        """How much further along its path the robot may be found than in the last control period."""
        return 2 * self.fleet.speed_m_s * self.steering_s + 3 * self.margin_m

    @cached_property
    def cruising_radius_m(self) -> float:
        """Of the tightest turn that needs no slowing down, with a little in hand for steering."""
        return 0.0 if self.fleet.drive == "holonomic" else 1.2 * self.fleet.speed_m_s * self.radian_s

    def ground_speed(self, heading_rad: float, current: Point) -> float:
        """The most that it makes good along this course, leaning into the current."""
        cos = math.cos(heading_rad)
        sin = math.sin(heading_rad)
        top_m_s = self.fleet.speed_m_s
        along = current[0] * cos + current[1] * sin
        across = current[1] * cos - current[0] * sin
        return max(top_m_s / 10, along + math.sqrt(max(0.0, top_m_s**2 - across**2)))

    def turning_s(self, angle_rad: float) -> float:
        """The time that a corner costs, which is next to nothing for a slight bend."""
        if self.fleet.drive == "holonomic":
            return self.fleet.response_s * abs(math.sin(angle_rad / 2))
        pivot_s = abs(angle_rad) * self.cruising_radius_m / self.fleet.speed_m_s + self.delay_s
        return pivot_s * abs(math.sin(angle_rad / 2))

    def driving_s(self, path: Sequence[Point], heading_rad: float, current: Point) -> float:
        time_s = 0.0
        for a, b in pairwise(path):
            course_rad = bearing(a, b)
            time_s += self.turning_s(wrap(course_rad - heading_rad)) + math.dist(a, b) / self.ground_speed(
                course_rad, current
            )
            heading_rad = course_rad
        return time_s


def advance(pose: Pose, motion: Velocity, current: Point, duration_s: float) -> Pose:
    heading_rad = pose.heading_rad + motion.turn_rad_s * duration_s / 2
    cos = math.cos(heading_rad)
    sin = math.sin(heading_rad)
    return Pose(
        pose.time_s + duration_s,
        pose.x_m + (motion.forward_m_s * cos - motion.left_m_s * sin + current[0]) * duration_s,
        pose.y_m + (motion.forward_m_s * sin + motion.left_m_s * cos + current[1]) * duration_s,
        pose.heading_rad + motion.turn_rad_s * duration_s,
    )


class PoseBuffer:
    """Where the robot is now and was lately, how it is moving, and what current carries it."""

    def __init__(self) -> None:
        self.pose: Pose | None = None  # the last fix, carried forward to now; None if it is stale
        self.motion = STILL
        self.current: Point = (0.0, 0.0)  # without the gusts
        self.learner: Learner | None = None
        self._fixes: deque[Pose] = deque(maxlen=300)
        self._fleet: FleetTable | None = None

    def learner_for(self, vehicle: Vehicle) -> Learner:
        """It starts afresh only if it is told of another hull."""
        fleet = vehicle.told
        if self.learner is None or (fleet is not self._fleet and self._fleet and _hull(fleet) != _hull(self._fleet)):
            self.learner = Learner(fleet.drive == "holonomic", vehicle.drifts, *_hull(fleet))
            if self._fixes:
                self.learner.see(*self._fixes[-1], fleet.position_error_m)
        self._fleet = fleet
        return self.learner

    def update(self, now_s: float, fix: Pose | None) -> None:
        learner = self.learner
        # A fix dated ahead would never go stale, and would shut out the true ones.
        usable = fix and fix.time_s < now_s + 0.25 and abs(fix.x_m) + abs(fix.y_m) + abs(fix.heading_rad) < 1e9
        if fix and usable and (not self._fixes or fix.time_s > self._fixes[-1].time_s + 1e-6):
            self._fixes.append(fix)
            if learner and self._fleet:
                learner.see(*fix, self._fleet.position_error_m)
                self.current = learner.current()
        if not self._fixes or now_s - self._fixes[-1].time_s > STALE_POSE_S:
            self.pose = None
        else:
            self.pose = Pose(now_s, *(learner.pose(now_s) if learner else self._fixes[-1][1:]))

    def command(self, now_s: float, velocity: Velocity, vehicle: Vehicle, over_ground: bool = False) -> Velocity:
        """Takes a velocity through the water, and returns the one to send to the drive."""
        learner = self.learner_for(vehicle)
        along_m_s = learner.command(now_s, *velocity, over_ground)
        self.motion = Velocity(*learner.velocity(now_s + vehicle.period_s))
        return velocity._replace(forward_m_s=velocity.forward_m_s + along_m_s) if along_m_s else velocity

    def reaches(self, time_s: float) -> bool:
        return bool(self._fixes) and self._fixes[-1].time_s >= time_s - 1e-6

    def at(self, time_s: float) -> Point | None:
        """Between the fixes on either side; None if they are too far apart to tell."""
        later = None
        for pose in reversed(self._fixes):
            if abs(pose.time_s - time_s) <= 1e-6:
                return pose.x_m, pose.y_m
            if pose.time_s < time_s:
                if later is None or later.time_s - pose.time_s > 2 * STALE_POSE_S:
                    return None
                share = (time_s - pose.time_s) / (later.time_s - pose.time_s)
                return between((pose.x_m, pose.y_m), (later.x_m, later.y_m), share)
            later = pose
        return None


def _hull(fleet: FleetTable) -> tuple[float, float, float, float]:
    return fleet.speed_m_s, fleet.turn_rate_rad_s, fleet.response_s, fleet.turn_radius_m
