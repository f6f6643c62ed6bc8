"""Turns a path and a pose into a velocity that keeps the robot within its margin of the path."""

import math
from math import dist

from fieldswarm.arrays import Point
from fieldswarm.navigation.paths import bearing, length, project, split, towards, wrap
from fieldswarm.navigation.vehicle import STILL, PoseBuffer, Vehicle, advance
from fieldswarm_bridge.protocols import Pose, Velocity

SWING = 0.7  # of the margin, which a turn may use


class Follower:
    def __init__(self, vehicle: Vehicle, poses: PoseBuffer) -> None:
        self._vehicle, self._fleet, self._poses = vehicle, vehicle.fleet, poses
        self.intended_m_s = 0.0  # along the path
        self._stroke = 1.0  # ahead or astern, in a three-point turn
        self._least_error_rad = math.pi  # of its heading, in this stroke

    def follow(self, path: list[Point], pose: Pose, limit_m_s: float) -> Velocity:
        """The path begins abreast of the robot, which stops at its end and stays there."""
        vehicle, here = self._vehicle, (pose.x_m, pose.y_m)
        left_m, self.intended_m_s = length(path), 0.0
        if left_m <= vehicle.arrival_m and (vehicle.drifts or dist(here, path[-1]) <= vehicle.arrival_m):
            return self._stay(path[-1], pose) if vehicle.drifts and vehicle.loiter_m is None else STILL
        if self._fleet.drive != "holonomic":
            path = path if left_m > vehicle.arrival_m else [here, path[-1]]
            velocity = self._steer(path, pose, limit_m_s)
            return (
                velocity if vehicle.drifts or self._fleet.turn_radius_m else self._within_margin(path, pose, velocity)
            )
        limit_m_s = min(limit_m_s, self._fleet.speed_m_s)
        aim = split(path, limit_m_s * vehicle.steering_s)[1][0]
        speed_m_s = self.intended_m_s = min(limit_m_s, dist(here, aim) / vehicle.steering_s)
        angle_rad = bearing(here, aim) - pose.heading_rad
        return Velocity(speed_m_s * math.cos(angle_rad), speed_m_s * math.sin(angle_rad))

    def _steer(self, path: list[Point], pose: Pose, limit_m_s: float) -> Velocity:
        vehicle, (east, north) = self._vehicle, self._poses.current
        course_rad = bearing(path[0], path[1])
        making_m_s = self._poses.motion.forward_m_s * math.cos(course_rad - pose.heading_rad)
        making_m_s = max(0.0, making_m_s + east * math.cos(course_rad) + north * math.sin(course_rad))
        speed_m_s, coming_rad = self._look_ahead(path, making_m_s)
        speed_m_s = min(speed_m_s, limit_m_s, vehicle.ground_speed(course_rad, (east, north)))
        # Both courses lead back to the path, and lean into the current.
        rejoin_m = max(2 * vehicle.delay_s * speed_m_s, 2 * vehicle.margin_m)
        courses_rad = [bearing(pose[1:3], towards(path[0], angle, rejoin_m)) for angle in (course_rad, coming_rad)]
        headings_rad = [
            math.atan2(speed_m_s * math.sin(angle) - north, speed_m_s * math.cos(angle) - east) for angle in courses_rad
        ]
        # A boat backs over a short or slow way, and against a current that would carry it on too fast.
        astern = math.cos(headings_rad[0] - pose.heading_rad) < 0 and (vehicle.drifts or self._fleet.turn_radius_m)
        short = dist(path[0], path[1]) < vehicle.reach_m and (
            len(path) == 2 or math.cos(bearing(path[1], path[2]) - course_rad) < 0.7
        )
        slow = limit_m_s <= self._fleet.speed_m_s / 2
        way = -1 if astern and (short or slow or math.cos(courses_rad[0] - pose.heading_rad) > 0.5) else 1
        headings_rad = [angle + math.pi * (way < 0) for angle in headings_rad]
        error_rad, course_rad = min(
            (abs(wrap(heading_rad - pose.heading_rad)), angle)
            for heading_rad, angle in zip(headings_rad, courses_rad, strict=True)
        )
        if self._fleet.turn_radius_m * (1 - math.cos(error_rad)) > SWING * vehicle.margin_m:
            return self._three_point_turn(path, pose, headings_rad[1])
        turning_m_s = min(speed_m_s, self._turning_speed(error_rad))
        speed_m_s = turning_m_s if error_rad < math.pi / 2 else 0.0
        self.intended_m_s = speed_m_s * math.cos(error_rad)
        forward_m_s = speed_m_s * math.cos(course_rad - pose.heading_rad)
        forward_m_s -= east * math.cos(pose.heading_rad) + north * math.sin(pose.heading_rad)
        if self._fleet.turn_radius_m and error_rad > math.pi / 3:  # a rudder turns it only under way
            forward_m_s = way * max(way * forward_m_s, turning_m_s / 2)
        return self._velocity(forward_m_s, pose, headings_rad[1])

    def _within_margin(self, path: list[Point], pose: Pose, velocity: Velocity) -> Velocity:
        """A rover that is about to stray, as in a tight turn of several short legs, all but pivots."""
        vehicle = self._vehicle
        ahead = advance(pose, velocity, (0.0, 0.0), vehicle.steering_s)[1:3]
        nearest = split(path, project(path, ahead, self._fleet.speed_m_s * vehicle.steering_s + vehicle.reach_m))[1][0]
        if dist(ahead, nearest) <= max(SWING * vehicle.margin_m, dist(pose[1:3], path[0])):
            return velocity
        self.intended_m_s /= 8
        return Velocity(velocity.forward_m_s / 8, 0.0, velocity.turn_rad_s)

    def _look_ahead(self, path: list[Point], making_m_s: float) -> tuple[float, float]:
        """The speed that the coming corners allow, and the course to turn to now, since a turn takes time to begin."""
        vehicle, fleet, swing_m = self._vehicle, self._fleet, SWING * self._vehicle.margin_m
        glide_m, speed_m_s, away_m = fleet.response_s * making_m_s, math.inf, 0.0
        course_rad = coming_rad = bearing(path[0], path[1])
        for index in range(1, len(path)):
            away_m += dist(path[index - 1], path[index])
            if index == len(path) - 1:
                return min(speed_m_s, max(0.0, away_m - glide_m) / vehicle.steering_s), coming_rad
            if away_m > 2 * fleet.speed_m_s * vehicle.delay_s + vehicle.cruising_radius_m + vehicle.margin_m:
                break
            turning, following_m = coming_rad == course_rad, dist(path[index], path[index + 1]) + vehicle.margin_m
            angle_rad = abs(wrap(-course_rad + (course_rad := bearing(path[index], path[index + 1])))) + 1e-9
            corner_m_s = min(self._turning_speed(angle_rad / 2), fleet.turn_rate_rad_s * following_m / angle_rad)
            speed_m_s = min(
                speed_m_s,
                max(
                    corner_m_s,
                    (away_m - 1.5 * (glide_m - fleet.response_s * min(corner_m_s, making_m_s))) / vehicle.steering_s,
                ),
            )
            lead_m = making_m_s * (vehicle.delay_s - vehicle.period_s / 2 + angle_rad / 2 / fleet.turn_rate_rad_s)
            if turning and away_m <= max(swing_m, min(lead_m, glide_m + swing_m / math.tan(angle_rad / 4))):
                coming_rad = course_rad
        return speed_m_s, coming_rad

    def _turning_speed(self, angle_rad: float) -> float:
        """At which a turn through this angle swings out by the allowed share of the margin."""
        vehicle = self._vehicle
        swing_s = (1 - math.cos(angle_rad)) / self._fleet.turn_rate_rad_s + vehicle.delay_s * math.sin(angle_rad) / 2
        return SWING * vehicle.margin_m / (swing_s + 1e-9)

    def _stay(self, place: Point, pose: Pose) -> Velocity:
        """Lie along the current, bow or stern to it, and push against it."""
        vehicle, (east, north) = self._vehicle, self._poses.current
        glided = towards(pose[1:3], pose.heading_rad, self._fleet.response_s * self._poses.motion.forward_m_s)
        settle_s = 2 * vehicle.delay_s + 1 / self._fleet.turn_rate_rad_s
        east = (place[0] - glided[0] - self._fleet.response_s * east) / settle_s - east
        north = (place[1] - glided[1] - self._fleet.response_s * north) / settle_s - north
        thrust_m_s, angle_rad = math.hypot(east, north), math.atan2(north, east) - pose.heading_rad
        error_rad = wrap(2 * angle_rad) / 2
        sideways = abs(thrust_m_s * math.sin(angle_rad)) * settle_s / vehicle.margin_m
        if self._fleet.turn_radius_m and sideways > SWING:
            return self._three_point_turn([place], pose, pose.heading_rad + error_rad)
        return self._velocity(
            thrust_m_s * math.cos(angle_rad), pose, pose.heading_rad + error_rad * min(1.0, 4 * sideways)
        )

    def _three_point_turn(self, path: list[Point], pose: Pose, heading_rad: float) -> Velocity:
        """A rudder needs way on, so go ahead and astern in turn, each until the margin is nearly used."""
        vehicle, (east, north), lag_s = self._vehicle, self._poses.current, self._fleet.response_s
        stop = towards(pose[1:3], pose.heading_rad, lag_s * self._poses.motion.forward_m_s)
        stop = stop[0] + lag_s * east, stop[1] + lag_s * north
        nearest = split(path, project(path, stop, 2 * vehicle.reach_m))[1][0]
        outwards = math.cos(bearing(nearest, stop) - pose.heading_rad)
        error_rad = wrap(heading_rad - pose.heading_rad)
        self._least_error_rad = min(self._least_error_rad, abs(error_rad))
        if dist(nearest, stop) > SWING * vehicle.margin_m and outwards * self._stroke > 0.3:
            self._stroke, self._least_error_rad = -self._stroke, math.pi
        elif self._stroke < 0 and abs(error_rad) > self._least_error_rad + 0.3:  # some hulls do not steer astern
            self._stroke = 1.0
        turn_rad_s = math.copysign(self._fleet.turn_rate_rad_s, error_rad)
        return Velocity(self._stroke * self._fleet.speed_m_s / 2, 0.0, turn_rad_s)

    def _velocity(self, forward_m_s: float, pose: Pose, heading_rad: float) -> Velocity:
        fleet = self._fleet
        coasting_rad = fleet.response_s * self._poses.motion.turn_rad_s  # how far it would yet turn by itself
        turn_rad_s = (wrap(heading_rad - pose.heading_rad) - coasting_rad) / self._vehicle.steering_s
        return Velocity(
            max(-fleet.speed_m_s / 2, min(fleet.speed_m_s, forward_m_s)),
            0.0,
            max(-fleet.turn_rate_rad_s, min(fleet.turn_rate_rad_s, turn_rad_s)),
        )
