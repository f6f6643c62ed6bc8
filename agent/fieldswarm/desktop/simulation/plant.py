"""The simulated robots' bodies and sensors, in their world. Simulation and emulation share it."""

import math
import random
from importlib import import_module

import numpy as np

from fieldswarm.desktop.runs.run import Review
from fieldswarm.desktop.scenario import Scenario
from fieldswarm.desktop.simulation.body import Body
from fieldswarm.desktop.simulation.mishaps import find_mishaps
from fieldswarm.desktop.simulation.receiver import Receiver
from fieldswarm.desktop.simulation.rehearsal import rehearsed_mission, robot_names
from fieldswarm.desktop.simulation.sensor_faults import SensorFaults
from fieldswarm.desktop.simulation.water import Water
from fieldswarm.desktop.simulation.worlds.world import World
from fieldswarm.navigation.paths import wrap
from fieldswarm.swarm.records import RECORD, Kind, Samples
from fieldswarm_bridge.guard import DriveGuard
from fieldswarm_bridge.protocols import Pose, Reading, Sensed, Velocity


class Plant:
    def __init__(self, scenario: Scenario, seed: int, timeout_s: float) -> None:
        """`timeout_s` is the drives' own, if they have no longer run-on."""
        table = scenario.world
        mission = rehearsed_mission(scenario)
        self._table = table
        self._mission = mission
        self._timeout_s = timeout_s
        kind: type[World] = import_module(f"fieldswarm.desktop.simulation.worlds.{table.kind}").WORLD
        self.world = kind(table, mission, scenario.area, scenario.fields, scenario.folder, seed)
        self.names = robot_names(len(table.starts))
        self.moving_until_s = 0.0
        self._area = scenario.area
        chance = random.Random(f"bodies {seed}")
        water = Water(table, seed)
        self.bodies: list[Body] = []
        for number, start in enumerate(table.starts, 1):
            pose = Pose(0.0, *start, chance.uniform(0, math.tau) if mission.fleet.drive == "boat" else 0.0)
            lost_at_s = min((f.at_s for f in table.faults if f.kind == "loss" and f.robot == number), default=math.inf)
            self.bodies.append(Body(mission.fleet, table, scenario.area, water, pose, lost_at_s))
        robots = range(len(self.names))
        self._receivers = [Receiver(table, robot, mission.fleet.position_error_m, chance) for robot in robots]
        self._guards = [DriveGuard() for _ in robots]
        self._readings: list[list[Reading]] = [[] for _ in robots]
        self._outages = [
            [f for f in table.faults if f.robot == number and f.kind in ("late-join", "crash", "power-cut")]
            for number in range(1, len(self.names) + 1)
        ]
        self._sensors = [
            SensorFaults(table.faults, robot, seed, mission.mission.end_s) for robot in range(len(self.names))
        ]
        self._period_s = min(channel.period_s for channel in mission.channels)
        self._periods = 0

    def lost(self, robot: int, time_s: float) -> bool:
        return time_s >= self.bodies[robot].lost_at_s

    def outage(self, robot: int, time_s: float) -> tuple[bool, int]:
        """Whether the robot's daemon is down, and how many times its power has been cut."""
        down = self.lost(robot, time_s)
        power_cuts = 0
        for fault in self._outages[robot]:
            down |= time_s < fault.at_s if fault.kind == "late-join" else fault.strikes(robot, time_s)
            power_cuts += fault.kind == "power-cut" and time_s >= fault.at_s
        return down, power_cuts

    def in_range(self, robot: int) -> bool:
        range_m = self._table.radio_range_m
        return range_m is None or math.dist(self.bodies[robot].pose[1:3], self._table.starts[0]) <= range_m

    def sense(self, robot: int, time_s: float) -> Sensed:
        body = self._body_at(robot, time_s)
        receiver = self._receivers[robot]
        guard = self._guards[robot]
        readings = tuple(self._readings[robot])
        self._readings[robot].clear()
        pose = receiver.fix(time_s, body.pose)
        guard.see(pose[1:])
        fault = guard.fault(time_s)
        return Sensed(pose, readings, body.battery_share, drive_fault=fault, pose_error_m=receiver.worst_m)

    def command(self, robot: int, time_s: float, velocity: Velocity) -> None:
        velocity = self._guards[robot].allow(time_s, velocity, self._mission.fleet.drive == "holonomic")
        self._body_at(robot, time_s).command(time_s, velocity, self._timeout_s)
        if any(velocity):
            self.moving_until_s = time_s + self._timeout_s

    def tracks(self, end_s: float) -> Samples:
        by_robot = {}
        for robot, name in enumerate(self.names):
            (body := self._body_at(robot, end_s)).mark()
            rows = [(*p[:3], wrap(p[3]), math.nan, 0, Kind.TRACK) for p in body.track if p.time_s <= end_s + 1e-6]
            by_robot[name] = np.array(rows, RECORD)
        return Samples.gather(by_robot, Kind.TRACK)

    def mishaps(self, end_s: float, review: Review) -> tuple[str, ...]:
        """Call `tracks` first, which brings the bodies up to that time."""
        mission = self._mission
        truths = review.truth, *review.further_truths
        bed = truths[mission.depth_channel] if mission.mission.kind == "map" else None
        return find_mishaps(dict(zip(self.names, self.bodies, strict=True)), end_s, mission.fleet, self._area, bed)

    def _body_at(self, robot: int, time_s: float) -> Body:
        """After the world's steps that are due."""
        while (due_s := self._periods * self._period_s) <= time_s + 1e-9:
            self._periods += 1
            for body in self.bodies:
                body.roll(due_s)
                body.mark()
            # A late boat still needs its sounder, but a patrol is scored only until the end.
            if due_s < self._mission.mission.end_s or self._mission.fleet.min_depth_m:
                places = {i: body.pose[1:3] for i, body in enumerate(self.bodies) if not self.lost(i, due_s)}
                for index, readings in self.world.sense(due_s, places).items():
                    heading_rad = self.bodies[index].pose.heading_rad
                    spoil = self._sensors[index].spoil
                    # Sensor faults strike the first channel, whose readings have no name.
                    self._readings[index] += [each if each.channel else spoil(each, heading_rad) for each in readings]
        self.bodies[robot].roll(time_s)
        return self.bodies[robot]
