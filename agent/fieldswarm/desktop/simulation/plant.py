"""The simulated robots' bodies and sensors, in their world. Simulation and emulation share it."""

import math
from dataclasses import dataclass, field
from importlib import import_module

import numpy as np

from fieldswarm.desktop.scenario import Scenario
from fieldswarm.desktop.simulation.rehearsal import robot_names
from fieldswarm.desktop.simulation.sensor_faults import SensorFaults
from fieldswarm.desktop.simulation.worlds.world import World
from fieldswarm.navigation.following import STILL, wrap
from fieldswarm.navigation.reckoning import advance
from fieldswarm.swarm.records import RECORD, Kind, Samples
from fieldswarm_bridge.protocols import Pose, Reading, Sensed, Velocity


@dataclass
class _Vehicle:
    pose: Pose
    velocity: Velocity = STILL
    expires_s: float = -math.inf
    readings: list[Reading] = field(default_factory=list)
    track: list[Pose] = field(default_factory=list)

    def roll(self, time_s: float) -> None:
        if self.velocity is not STILL:
            self.pose = advance(self.pose, self.velocity, max(0.0, min(time_s, self.expires_s) - self.pose.time_s))
            if time_s > self.expires_s:
                self.mark()
                self.velocity = STILL
        self.pose = Pose(max(time_s, self.pose.time_s), *self.pose[1:])

    def mark(self) -> None:
        if self.pose.time_s >= 0 and (not self.track or self.pose.time_s > self.track[-1].time_s + 1e-3):
            self.track.append(self.pose)


class Plant:
    def __init__(self, scenario: Scenario, seed: int, timeout_s: float) -> None:
        """`timeout_s` is the drives' own: they stop that long after their last command."""
        table, self._mission, self._timeout_s = scenario.world, scenario.mission, timeout_s
        kind: type[World] = import_module(f"fieldswarm.desktop.simulation.worlds.{table.kind}").WORLD
        self.world = kind(table, scenario.mission, scenario.area, scenario.field, scenario.folder, seed)
        self.names = robot_names(len(table.starts))
        self.moving_until_s = 0.0
        self._vehicles = [_Vehicle(Pose(-math.inf, x_m, y_m, 0.0)) for x_m, y_m in table.starts]
        self._faults = table.faults
        self._lost_at_s = [
            min((f.at_s for f in table.faults if f.kind == "loss" and f.robot == number), default=math.inf)
            for number in range(1, len(self.names) + 1)
        ]
        self._sensors = [
            SensorFaults(table.faults, robot, seed, self._mission.mission.end_s) for robot in range(len(self.names))
        ]
        self._periods = 0

    def lost(self, robot: int, time_s: float) -> bool:
        return time_s >= self._lost_at_s[robot]

    def outage(self, robot: int, time_s: float) -> tuple[bool, int]:
        """Whether the robot's daemon is down, and how many times its power has been cut."""
        down, power_cuts = self.lost(robot, time_s), 0
        for fault in self._faults:
            if fault.robot == robot + 1:
                down |= fault.kind == "late-join" and time_s < fault.at_s
                down |= fault.kind in ("crash", "power-cut") and fault.strikes(robot, time_s)
                power_cuts += fault.kind == "power-cut" and time_s >= fault.at_s
        return down, power_cuts

    def pose(self, robot: int, time_s: float) -> Pose:
        self._catch_up(time_s)
        self._vehicles[robot].roll(time_s)
        return self._vehicles[robot].pose

    def sense(self, robot: int, time_s: float) -> Sensed:
        pose, vehicle = self.pose(robot, time_s), self._vehicles[robot]
        readings, vehicle.readings = tuple(vehicle.readings), []
        return Sensed(pose, readings)

    def command(self, robot: int, time_s: float, velocity: Velocity) -> None:
        vehicle, fleet = self._vehicles[robot], self._mission.fleet
        self.pose(robot, time_s)
        forward, left, turn = velocity
        left = left if fleet.drive == "holonomic" else 0.0
        scale = min(1.0, fleet.speed_m_s / (math.hypot(forward, left) or 1.0))
        turn = max(-fleet.turn_rate_rad_s, min(fleet.turn_rate_rad_s, turn))
        moving = (forward or left or turn) and not self.lost(robot, time_s)
        velocity = Velocity(forward * scale, left * scale, turn) if moving else STILL
        # With a point at every change of course, straight lines between the points are the true track.
        if math.dist(velocity, vehicle.velocity) > 1e-3 * fleet.speed_m_s or abs(turn) > 0.01:
            vehicle.mark()
        vehicle.velocity, vehicle.expires_s = velocity, min(time_s + self._timeout_s, self._lost_at_s[robot])
        if moving:
            self.moving_until_s = time_s + self._timeout_s

    def tracks(self, end_s: float) -> Samples:
        by_robot = {}
        for robot, (name, vehicle) in enumerate(zip(self.names, self._vehicles, strict=True)):
            self.pose(robot, end_s)
            vehicle.mark()
            rows = [
                (*pose[:3], wrap(pose[3]), math.nan, 0, Kind.TRACK)
                for pose in vehicle.track
                if pose.time_s <= end_s + 1e-6
            ]
            by_robot[name] = np.array(rows, RECORD)
        return Samples.gather(by_robot, Kind.TRACK)

    def _catch_up(self, time_s: float) -> None:
        """Run the world's steps that are due."""
        while (due_s := self._periods * self._mission.sensor.period_s) <= time_s + 1e-9:
            self._periods += 1
            for vehicle in self._vehicles:
                vehicle.roll(due_s)
                vehicle.mark()
            if due_s >= self._mission.mission.end_s:
                continue
            places = {i: v.pose[1:3] for i, v in enumerate(self._vehicles) if not self.lost(i, due_s)}
            for robot, readings in self.world.sense(due_s, places).items():
                vehicle = self._vehicles[robot]
                vehicle.readings += [self._sensors[robot].spoil(each, vehicle.pose.heading_rad) for each in readings]
