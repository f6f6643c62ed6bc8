"""Turns a path and a pose into a velocity."""

import math
from math import dist

from fieldswarm.arrays import Point
from fieldswarm.navigation.body import Body
from fieldswarm.navigation.paths import between, length, split
from fieldswarm_bridge.protocols import Pose, Velocity

STILL = Velocity()


def wrap(angle_rad: float) -> float:
    return (angle_rad + math.pi) % math.tau - math.pi


def bearing(a: Point, b: Point) -> float:
    return math.atan2(b[1] - a[1], b[0] - a[0])


def driving_time_s(body: Body, path: list[Point], heading_rad: float) -> float:
    time_s = length(path) / body.fleet.speed_m_s
    if body.fleet.drive == "differential":
        for index in range(1, len(path)):
            turn_rad = wrap(bearing(path[index - 1], path[index]) - heading_rad)
            time_s += abs(turn_rad) / body.fleet.turn_rate_rad_s + body.response_s
            heading_rad += turn_rad
    return time_s


class Follower:
    def __init__(self, body: Body) -> None:
        fleet = body.fleet
        self._body, self._speed_m_s, self._response_s = body, fleet.speed_m_s, body.response_s
        self._holonomic = fleet.drive == "holonomic"
        self.stride_m = fleet.speed_m_s * body.response_s
        self._arrival_m = 0.6 * body.margin_m
        # Turning through this angle at full speed swings out by half the margin; more is done on the spot.
        self._gentle_rad = min(0.5, math.sqrt(body.margin_m * fleet.turn_rate_rad_s / fleet.speed_m_s))

    def project(self, path: list[Point], here: Point) -> None:
        """Move the path's first point up to the robot."""
        if len(path) > 1 and path[0] != path[1]:
            (ax, ay), (bx, by) = path[:2]
            along = ((here[0] - ax) * (bx - ax) + (here[1] - ay) * (by - ay)) / dist(path[0], path[1]) ** 2
            if along > 0:
                path[0] = between(path[0], path[1], min(along, 1.0))

    def follow(self, path: list[Point], pose: Pose, pace: float = 1.0) -> tuple[Velocity, list[Point]]:
        """The velocity, and the corners that it disposes of, which leave the path."""
        here = pose.x_m, pose.y_m
        if len(path) == 1 and dist(here, path[0]) <= self._arrival_m:
            return STILL, []
        if self._holonomic:
            return self._slide(path, here, pose.heading_rad, pace)
        return self._steer(path, here, pose.heading_rad, pace)

    def _slide(self, path: list[Point], here: Point, heading_rad: float, pace: float) -> tuple[Velocity, list[Point]]:
        passed, ahead_m = [], self.stride_m * pace
        if len(path) > 1:
            # After a corner is disposed of, a sluggish robot is still on its way to it.
            ahead_m = max(ahead_m - max(0.0, dist(here, path[0]) - self._arrival_m), ahead_m / 2)
        while len(path) > 1 and (piece_m := dist(path[0], path[1])) <= ahead_m:
            ahead_m -= piece_m
            del path[0]
            passed.append(path[0])
        aim = split(path[:2], ahead_m)[1][0]
        speed_m_s = min(self._speed_m_s * pace, dist(here, aim) / self._response_s)
        angle_rad = bearing(here, aim) - heading_rad
        return Velocity(speed_m_s * math.cos(angle_rad), speed_m_s * math.sin(angle_rad)), passed

    def _steer(self, path: list[Point], here: Point, heading_rad: float, pace: float) -> tuple[Velocity, list[Point]]:
        passed = []
        while len(path) > 1 and dist(path[0], path[1]) <= self._arrival_m:
            del path[0]
            passed.append(path[0])
        if len(path) == 1 and dist(here, path[0]) <= self._arrival_m:
            return STILL, passed
        aim = split(path[:2], 2 * max(self.stride_m, self._body.margin_m))[1][0]
        error_rad = wrap(bearing(here, aim) - heading_rad)
        limit_rad_s = self._body.fleet.turn_rate_rad_s
        turn_rad_s = max(-limit_rad_s, min(limit_rad_s, error_rad / self._response_s))
        if abs(error_rad) > self._gentle_rad:
            return Velocity(0.0, 0.0, turn_rad_s), passed
        run_m = dist(here, path[min(1, len(path) - 1)])
        if len(path) > 2 and abs(wrap(bearing(path[1], path[2]) - heading_rad)) < self._gentle_rad / 2:
            run_m += dist(path[1], path[2])
        return Velocity(min(self._speed_m_s * pace, run_m / self._response_s), 0.0, turn_rad_s), passed
