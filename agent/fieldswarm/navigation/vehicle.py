"""How a robot moves, and the margins that follow. The follower, the planner and the simulator all use this model."""

import cmath
import math
from collections import deque
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

from fieldswarm.arrays import Point
from fieldswarm.config.mission import FleetTable
from fieldswarm.navigation.paths import bearing, between, wrap
from fieldswarm_bridge.protocols import Pose, Velocity

STILL = Velocity()
STALE_POSE_S = 1.5  # allows a receiver that gives one fix a second
CURRENT_MEMORY_S = 12.0


@dataclass(frozen=True)
class Vehicle:
    fleet: FleetTable  # with the robot's own speed, position error and run-on, where those are worse
    period_s: float  # of the control loop
    loiter_m: float | None = None  # within which the drive keeps its place by itself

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
    def margin_m(self) -> float:
        """How far from its path the follower lets the robot get."""
        fleet, speed_m_s = self.fleet, self.fleet.speed_m_s
        lag_m = speed_m_s * (self.steering_s / 2 if fleet.drive == "holonomic" else 0.3 * self.delay_s)
        # A current of a fifth of its speed carries a boat this far while it turns a right angle.
        drift_m = speed_m_s / 5 * math.pi / 2 / fleet.turn_rate_rad_s if self.drifts else 0.0
        least_m = max(fleet.radius_m / 4, speed_m_s * self.period_s / 2, self.loiter_m or 0.0)
        return max(least_m, lag_m, drift_m, 0.6 * fleet.turn_radius_m)

    @cached_property
    def reach_m(self) -> float:
        """No part of the robot is further than this from its path."""
        return self.fleet.radius_m + self.fleet.position_error_m + self.margin_m

    @cached_property
    def arrival_m(self) -> float:
        return 0.5 * self.margin_m

    @cached_property
    def cruising_radius_m(self) -> float:
        """Of the tightest turn that needs no slowing down, with a little in hand for steering."""
        fleet = self.fleet
        return (
            0.0
            if fleet.drive == "holonomic"
            else 1.2 * max(fleet.turn_radius_m, fleet.speed_m_s / fleet.turn_rate_rad_s)
        )

    def respond(self, motion: Velocity, command: Velocity, step_s: float) -> Velocity:
        """The velocity through the water, or over the floor, a step later."""
        fleet, (forward, left, turn) = self.fleet, command
        top_m_s, top_rad_s = fleet.speed_m_s, fleet.turn_rate_rad_s
        if fleet.drive == "holonomic":
            scale = top_m_s / max(math.hypot(forward, left), top_m_s)
            forward, left = forward * scale, left * scale
        else:
            forward, left = max(-top_m_s / 2, min(top_m_s, forward)), 0.0
        if fleet.turn_radius_m:
            top_rad_s = min(top_rad_s, abs(motion[0] if fleet.response_s else forward) / fleet.turn_radius_m)
        turn = max(-top_rad_s, min(top_rad_s, turn))
        kept = math.exp(-step_s / fleet.response_s) if fleet.response_s else 0.0
        return Velocity(
            forward + kept * (motion[0] - forward), left + kept * (motion[1] - left), turn + kept * (motion[2] - turn)
        )

    def ground_speed(self, heading_rad: float, current: Point) -> float:
        """The most that it makes good along this course, leaning into the current."""
        cos, sin, top_m_s = math.cos(heading_rad), math.sin(heading_rad), self.fleet.speed_m_s
        along, across = current[0] * cos + current[1] * sin, current[1] * cos - current[0] * sin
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
    cos, sin = math.cos(heading_rad), math.sin(heading_rad)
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
        self.current: Point = (0.0, 0.0)
        self._fixes: deque[Pose] = deque(maxlen=300)
        self._motions: deque[tuple[float, Velocity]] = deque(maxlen=300)
        self._watched_s = 2.0  # for the current; the first guess, still water, counts for this much
        self._drifting = self._over_ground = False

    def update(self, now_s: float, fix: Pose | None) -> None:
        # A fix dated ahead would never go stale, and would shut out the true ones.
        usable = fix and fix.time_s < now_s + 0.25 and abs(fix.x_m) + abs(fix.y_m) + abs(fix.heading_rad) < 1e9
        if fix and usable and (not self._fixes or fix.time_s > self._fixes[-1].time_s + 1e-6):
            self._fixes.append(fix)
        before, self.pose = self.pose, self._reckon(now_s)
        if self._drifting and before and self.pose:
            step_s = self.pose.time_s - before.time_s
            expected = advance(before, self.motion, self.current, step_s)
            self._watched_s = min(CURRENT_MEMORY_S, self._watched_s + step_s)
            carried_m = complex(self.pose.x_m - expected.x_m, self.pose.y_m - expected.y_m)
            if self._over_ground:  # such a drive hides the current along its heading
                ahead = cmath.rect(1, self.pose.heading_rad)
                carried_m -= ahead * (carried_m / ahead).real
            current = complex(*self.current) + carried_m / self._watched_s
            self.current = current.real, current.imag

    def command(self, now_s: float, velocity: Velocity, vehicle: Vehicle, over_ground: bool = False) -> Velocity:
        """Takes a velocity through the water, and returns the one to send to the drive."""
        self.motion = vehicle.respond(self.motion, velocity, vehicle.period_s)
        self._motions.append((now_s, self.motion))
        # Told nothing, a boat may be moored, carried, piloted or loitering, none of which shows the current.
        self._drifting, self._over_ground = vehicle.drifts and velocity != STILL, over_ground
        if not (over_ground and self._drifting and self.pose):
            return velocity
        along_m_s = (complex(*self.current) / cmath.rect(1, self.pose.heading_rad)).real
        return velocity._replace(forward_m_s=velocity.forward_m_s + along_m_s)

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

    def _reckon(self, now_s: float) -> Pose | None:
        if not self._fixes or now_s - self._fixes[-1].time_s > STALE_POSE_S:
            return None
        pose, spells, until_s = self._fixes[-1], [], now_s
        for since_s, motion in reversed(self._motions):
            if until_s <= pose.time_s + 1e-6:
                break
            spells.append((motion, until_s - max(since_s, pose.time_s)))
            until_s = since_s
        for motion, duration_s in reversed(spells):
            pose = advance(pose, motion, self.current if self._drifting else (0.0, 0.0), duration_s)
        return pose
