"""Turns a path and a pose into a velocity. native/navigation/follower.h says how."""

from math import dist

from fieldswarm.arrays import Point
from fieldswarm.navigation import _native
from fieldswarm.navigation.grid import NO_GROUND, InflatedGrid
from fieldswarm.navigation.paths import length
from fieldswarm.navigation.vehicle import STILL, PoseBuffer, Vehicle
from fieldswarm_bridge.protocols import Pose, Velocity

CREEP = 1 / 6  # of its speed, at which a boat that may not go on keeps its place


class Follower:
    def __init__(self, vehicle: Vehicle, poses: PoseBuffer) -> None:
        self._vehicle = vehicle
        self._poses = poses
        self._planner = _native.Follower()
        self._waiting_at: Point | None = None
        self.grid: InflatedGrid | None = None  # if it must stray, it keeps to this and off the peers' ground
        self.bounds: InflatedGrid | None = None  # that it must not run out of, if its computer dies
        self.others = NO_GROUND
        self.driving: Velocity | None = None  # what it last commanded, unless that was only to keep its place

    def follow(self, path: list[Point], pose: Pose, limit_m_s: float, further_m: float = 0.0) -> Velocity:
        """The path begins abreast of the robot, which stops at its end and stays there. Its route may go further."""
        vehicle = self._vehicle
        self.driving = None
        self._waiting_at = None if limit_m_s > 0 else self._waiting_at or path[0]
        if self._waiting_at:
            path = [self._waiting_at]
            limit_m_s = CREEP * vehicle.fleet.speed_m_s
        arrived = length(path) <= vehicle.arrival_m
        if arrived:
            path = path[-1:]
            further_m = 0.0
            there = self._waiting_at or dist(pose[1:3], path[0]) <= vehicle.arrival_m
            if vehicle.loiter_m is not None if vehicle.drifts else there:
                return STILL
        command = self._planner.follow(
            self._poses.learner_for(vehicle),
            pose.time_s,
            path,
            further_m,
            limit_m_s,
            vehicle.tolerance_m,
            vehicle.steering_s,
            vehicle.window_m,
            vehicle.period_s,
            vehicle.fleet.run_on_s,
            vehicle.reach_m - vehicle.margin_m,
            self.others,
            self.grid.cells if self.grid else None,
            self.bounds.cells if self.bounds else None,
        )
        velocity = Velocity(*command)
        self.driving = None if arrived else velocity
        return velocity
