"""When to turn for home: in time for the mission's end, and while the battery can still get there."""

import math
from collections.abc import Callable
from math import dist

from fieldswarm.arrays import Point
from fieldswarm.navigation.body import Body
from fieldswarm.navigation.following import driving_time_s
from fieldswarm.navigation.navigator import Navigator
from fieldswarm_bridge.protocols import Pose, Velocity

BATTERY_RESERVE = 0.15
_BATTERY_CAUTION = 1.5  # the way home may drain this much faster than the work did
_BATTERY_SMOOTHING_S = 5.0  # voltage sags under load
_DETOUR_ALLOWANCE = 1.08
_PACE_MEMORY_S = 180.0
_LONGEST_REORDERING_S = 30.0
_REMEASURE_S = 5.0  # a peer that falls silent can lengthen the trip at a stroke


class Homing:
    def __init__(self, body: Body) -> None:
        self._body = body
        self._trip_s, self._trip_at_s = 0.0, -math.inf
        self._asked_m = self._made_m = 20 * body.fleet.speed_m_s
        self._leg_start: Pose | None = None
        self._leg_asked_m = 0.0
        self._first_battery: tuple[float, float] | None = None
        self._battery, self._battery_at_s = 1.0, 0.0

    def reserve_s(self, robots: int, any_absent: bool) -> float:
        """Time to queue at a shared launch point, and to lose a few beats."""
        fleet = self._body.fleet
        turn_s = math.pi / fleet.turn_rate_rad_s if fleet.drive == "differential" else 0.0
        queue_s = robots * (1.0 + turn_s + 5 * self._body.reach_m / fleet.speed_m_s)
        # An absent robot's ground can leave a single way in, so that the others arrive in the wrong order.
        reordering_s = min(queue_s, _LONGEST_REORDERING_S) if any_absent else 0.0
        # In a large block of robots, those that are parked must make way for those that belong further in.
        return 6.0 + queue_s * max(1.0, robots / 10) + reordering_s

    def note_drive(self, pose: Pose, velocity: Velocity, navigator: Navigator) -> None:
        """Learn the real pace: traffic, a current or a tired motor make a robot slower than it was told."""
        speed_m_s, start = self._body.fleet.speed_m_s, self._leg_start or pose
        if pose.time_s - start.time_s >= 1.0:
            fade = math.exp(-self._leg_asked_m / speed_m_s / _PACE_MEMORY_S)
            made_m = 0.0 if navigator.retreating else min(self._leg_asked_m, dist(start[1:3], pose[1:3]))
            self._asked_m, self._made_m = self._asked_m * fade + self._leg_asked_m, self._made_m * fade + made_m
            start, self._leg_asked_m = pose, 0.0
        self._leg_start = start
        # Turning on the spot is already in the trip's time.
        if navigator.goals and (velocity.forward_m_s or not velocity.turn_rad_s):
            self._leg_asked_m += speed_m_s * self._body.hardware.control_period_s

    def must_leave(
        self, time_s: float, pose: Pose, available_s: float, find_route: Callable[[], list[Point] | None]
    ) -> bool:
        """Whether the trip home would take all of the available time."""
        # Since it was last measured the trip has grown at most as fast as time, give or take a turn.
        grown_s = time_s - self._trip_at_s
        longest_s = self._trip_s + 2 * grown_s + math.pi / self._body.fleet.turn_rate_rad_s
        if grown_s >= (0.5 if longest_s > available_s else _REMEASURE_S):
            route = find_route()
            nominal_s = driving_time_s(self._body, route, pose.heading_rad) if route else 0.0
            slowness = self._asked_m / max(self._made_m, 0.2 * self._asked_m)
            self._trip_s, self._trip_at_s = nominal_s * _DETOUR_ALLOWANCE * slowness, time_s
        return self._trip_s >= available_s

    def endurance_s(self, time_s: float, battery_share: float | None) -> float:
        """How long a trip the battery allows, at the drain seen so far."""
        if battery_share is None:
            return math.inf
        if self._first_battery is None or battery_share > self._battery + 0.3:  # or a fresh one was fitted
            self._first_battery, self._battery = (time_s, battery_share), battery_share
        weight = min(1.0, (time_s - self._battery_at_s) / _BATTERY_SMOOTHING_S)
        self._battery, self._battery_at_s = self._battery + weight * (battery_share - self._battery), time_s
        since_s, first = self._first_battery
        spare, used = self._battery - BATTERY_RESERVE, first - self._battery
        if spare <= 0:
            return 0.0
        return spare * max(time_s - since_s, 60.0) / used / _BATTERY_CAUTION if used > 0 else math.inf
