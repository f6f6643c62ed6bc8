"""The simulated robots' bodies and sensors, in their world. Simulation and emulation share it."""

import math
import random
from importlib import import_module

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.config.world import WorldTable
from fieldswarm.desktop.scenario import Scenario
from fieldswarm.desktop.simulation.rehearsal import control_period_s, rehearsed_mission, robot_names
from fieldswarm.desktop.simulation.sensor_faults import SensorFaults
from fieldswarm.desktop.simulation.worlds.world import World
from fieldswarm.navigation.paths import wrap
from fieldswarm.navigation.vehicle import STILL, Vehicle, advance
from fieldswarm.swarm.records import RECORD, Kind, Samples
from fieldswarm_bridge.protocols import Pose, Reading, Sensed, Velocity

WANDER_S = 30.0  # over which a position's error changes
HEADING_NOISE_RAD = 0.03


class Body:
    """When commands cease it runs on, and then keeps its place until it is next driven, as an autopilot would."""

    def __init__(
        self, vehicle: Vehicle, world: WorldTable, start: Point, lost_at_s: float, chance: random.Random
    ) -> None:
        self._vehicle, self._world, self._chance, self.lost_at_s = vehicle, world, chance, lost_at_s
        self.pose = Pose(0.0, *start, chance.uniform(0, math.tau) if vehicle.drifts else 0.0)
        self.track, self.readings = [self.pose], list[Reading]()
        self._command = self._motion = STILL
        self._expires_s, self._adrift = -math.inf, False
        self._error, self._error_at_s = (0.0, 0.0), -math.inf

    def command(self, time_s: float, velocity: Velocity, timeout_s: float) -> None:
        fleet = self._vehicle.fleet
        # With a point at every change of course, straight lines between the points are the true track.
        if fleet.response_s or abs(velocity[2]) > 0.01 or math.dist(velocity, self._command) > 1e-3 * fleet.speed_m_s:
            self.mark()
        self._adrift = self._vehicle.drifts and (self._adrift or time_s <= 0 or velocity != STILL or velocity.off)
        self._command, self._expires_s = velocity, time_s + max(timeout_s, fleet.run_on_s - fleet.response_s)

    def roll(self, time_s: float) -> None:
        vehicle = self._vehicle
        while (now_s := self.pose.time_s) < (until_s := min(time_s, self.lost_at_s)) - 1e-9:
            if now_s >= self._expires_s - 1e-9 and (self._adrift or self._command is not STILL):
                self._command, self._adrift = STILL, False
                self.mark()
            if not (self._adrift or any(self._command) or max(map(abs, self._motion)) > 1e-6):
                break
            step_s = min(until_s - now_s, 0.25, self._expires_s - now_s if now_s < self._expires_s - 1e-9 else math.inf)
            self._motion = vehicle.respond(self._motion, self._command, step_s)
            moved = advance(self.pose, self._motion, self._world.current_m_s if self._adrift else (0.0, 0.0), step_s)
            for obstacle in self._world.obstacles:
                away_m = math.dist(moved[1:3], obstacle.at)
                if away_m < min(obstacle.radius_m + vehicle.fleet.radius_m, math.dist(self.pose[1:3], obstacle.at)):
                    moved = Pose(moved.time_s, *self.pose[1:3], moved.heading_rad)
            self.pose = moved
        if time_s > self.pose.time_s:
            self.pose = Pose(time_s, *self.pose[1:])

    def mark(self) -> None:
        if self.pose.time_s > self.track[-1].time_s + 1e-3:
            self.track.append(self.pose)

    def fix(self, time_s: float) -> Pose:
        """The pose that the robot believes."""
        _, x_m, y_m, heading_rad = self.pose
        if worst_m := self._vehicle.fleet.position_error_m:
            kept, gauss = math.exp((self._error_at_s - time_s) / WANDER_S), self._chance.gauss
            east, north = (
                kept * error + gauss(0, worst_m / 3 * math.sqrt(max(0, 1 - kept**2))) for error in self._error
            )
            scale = worst_m / max(worst_m, math.hypot(east, north))
            self._error, self._error_at_s = (east * scale, north * scale), time_s
            x_m, y_m, heading_rad = x_m + east * scale, y_m + north * scale, heading_rad + gauss(0, HEADING_NOISE_RAD)
        return Pose(time_s, x_m, y_m, heading_rad)


class Plant:
    def __init__(self, scenario: Scenario, seed: int, timeout_s: float) -> None:
        """`timeout_s` is the drives' own, if they have no longer run-on."""
        table, mission = scenario.world, rehearsed_mission(scenario)
        self._table, self._mission, self._timeout_s = table, mission, timeout_s
        kind: type[World] = import_module(f"fieldswarm.desktop.simulation.worlds.{table.kind}").WORLD
        self.world = kind(table, mission, scenario.area, scenario.fields, scenario.folder, seed)
        self.names = robot_names(len(table.starts))
        self.moving_until_s = 0.0
        vehicle, chance = Vehicle(mission.fleet, control_period_s(scenario)), random.Random(f"bodies {seed}")
        self.bodies = [
            Body(
                vehicle,
                table,
                start,
                min((f.at_s for f in table.faults if f.kind == "loss" and f.robot == number), default=math.inf),
                chance,
            )
            for number, start in enumerate(table.starts, 1)
        ]
        self._outages = [
            [f for f in table.faults if f.robot == number and f.kind in ("late-join", "crash", "power-cut")]
            for number in range(1, len(self.names) + 1)
        ]
        self._sensors = [
            SensorFaults(table.faults, robot, seed, mission.mission.end_s) for robot in range(len(self.names))
        ]
        self._period_s, self._periods = min(channel.period_s for channel in mission.channels), 0

    def lost(self, robot: int, time_s: float) -> bool:
        return time_s >= self.bodies[robot].lost_at_s

    def outage(self, robot: int, time_s: float) -> tuple[bool, int]:
        """Whether the robot's daemon is down, and how many times its power has been cut."""
        down, power_cuts = self.lost(robot, time_s), 0
        for fault in self._outages[robot]:
            down |= time_s < fault.at_s if fault.kind == "late-join" else fault.strikes(robot, time_s)
            power_cuts += fault.kind == "power-cut" and time_s >= fault.at_s
        return down, power_cuts

    def in_range(self, robot: int) -> bool:
        range_m = self._table.radio_range_m
        return range_m is None or math.dist(self.bodies[robot].pose[1:3], self._table.starts[0]) <= range_m

    def sense(self, robot: int, time_s: float) -> Sensed:
        body = self._body_at(robot, time_s)
        readings, body.readings = tuple(body.readings), []
        return Sensed(body.fix(time_s), readings)

    def command(self, robot: int, time_s: float, velocity: Velocity) -> None:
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

    def _body_at(self, robot: int, time_s: float) -> Body:
        """After the world's steps that are due."""
        while (due_s := self._periods * self._period_s) <= time_s + 1e-9:
            self._periods += 1
            for body in self.bodies:
                body.roll(due_s)
                body.mark()
            if due_s < self._mission.mission.end_s:
                places = {i: body.pose[1:3] for i, body in enumerate(self.bodies) if not self.lost(i, due_s)}
                for index, readings in self.world.sense(due_s, places).items():
                    body, spoil = self.bodies[index], self._sensors[index].spoil
                    # Sensor faults strike the first channel, whose readings have no name.
                    body.readings += [each if each.channel else spoil(each, body.pose.heading_rad) for each in readings]
        self.bodies[robot].roll(time_s)
        return self.bodies[robot]
