"""How a simulated robot really moves. It shares no code with the robot's own model of that."""

import cmath
import math

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.config.mission import FleetTable
from fieldswarm.config.world import WorldTable
from fieldswarm.desktop.simulation.water import Water
from fieldswarm_bridge.protocols import Pose, Velocity

STILL = Velocity()
LONGEST_STEP_S = 0.25
IDLE_DRAIN = 0.2  # of the battery's drain at cruising speed


class Body:
    """When commands cease it runs on, and then keeps its place until it is next driven, as an autopilot would.

    A boat that is lost, or whose battery is flat, drifts until it reaches the edge of the area.
    """

    def __init__(
        self, fleet: FleetTable, world: WorldTable, area: Area, water: Water, start: Pose, lost_at_s: float
    ) -> None:
        self._fleet = world.vehicle.in_place_of(fleet)
        self._run_on_s = fleet.run_on_s - fleet.response_s
        self._world = world
        self._area = area
        self._water = water
        self._floats = fleet.drive == "boat"
        self.lost_at_s = lost_at_s
        self.off_since_s = math.inf  # when its motors were switched off, if they still are
        self.battery_share = None if world.battery_s is None else 1.0
        self.pose = start
        self.track = [start]
        self.first_bump: Pose | None = None  # against one of the world's obstacles
        self._command = self._motion = STILL
        self._expires_s = -math.inf
        self._adrift = self._at_rest_for_good = False

    def command(self, time_s: float, velocity: Velocity, timeout_s: float) -> None:
        fleet = self._fleet
        # With a point at every change of course, straight lines between the points are the true track.
        if fleet.response_s or abs(velocity[2]) > 0.01 or math.dist(velocity, self._command) > 1e-3 * fleet.speed_m_s:
            self.mark()
        self._adrift = self._floats and (self._adrift or time_s <= 0 or velocity != STILL or velocity.off)
        self.off_since_s = min(self.off_since_s, time_s) if velocity.off else math.inf
        self._command = velocity
        self._expires_s = time_s + max(timeout_s, self._run_on_s)

    def roll(self, time_s: float) -> None:
        self._drain(time_s)
        self._drive(min(time_s, self.lost_at_s))
        if self._floats and time_s > self.lost_at_s:
            self._drift(time_s)
        self._wait(time_s)

    def mark(self) -> None:
        if self.pose.time_s > self.track[-1].time_s + 1e-3:
            self.track.append(self.pose)

    def _drain(self, time_s: float) -> None:
        if self.battery_share and self._world.battery_s and time_s > self.pose.time_s:
            effort = math.hypot(*self._motion[:2]) / self._fleet.speed_m_s
            used = (IDLE_DRAIN + (1 - IDLE_DRAIN) * effort) * (time_s - self.pose.time_s) / self._world.battery_s
            self.battery_share = max(0.0, self.battery_share - used)
            if not self.battery_share:
                self.lost_at_s = min(self.lost_at_s, time_s)

    def _drive(self, until_s: float) -> None:
        while (now_s := self.pose.time_s) < until_s - 1e-9:
            expired = now_s >= self._expires_s - 1e-9
            if expired and (self._adrift or self._command is not STILL):
                self._command = STILL
                self._adrift = False
                self.mark()
            if not (self._adrift or any(self._command) or max(map(abs, self._motion)) > 1e-6):
                break
            self._step(min(until_s - now_s, LONGEST_STEP_S, math.inf if expired else self._expires_s - now_s))
        self._wait(until_s)

    def _drift(self, until_s: float) -> None:
        self._command = STILL
        self._adrift = True
        while not self._at_rest_for_good and self.pose.time_s < until_s - 1e-9:
            self._step(min(until_s - self.pose.time_s, LONGEST_STEP_S))
            self._at_rest_for_good = not self._area.contains(np.array(self.pose[1:3]))

    def _wait(self, until_s: float) -> None:
        if until_s > self.pose.time_s:
            self.pose = Pose(until_s, *self.pose[1:])

    def _step(self, step_s: float) -> None:
        time_s, x_m, y_m, heading_rad = self.pose
        forward, left, turn = self._motion = self._respond(step_s)
        velocity = complex(forward, left) * cmath.rect(1, heading_rad + turn * step_s / 2)
        if self._adrift:
            velocity += self._water.flow(time_s)
        place = x_m + velocity.real * step_s, y_m + velocity.imag * step_s
        for obstacle in self._world.obstacles:
            touching_m = obstacle.radius_m + self._fleet.radius_m
            if math.dist(place, obstacle.at) < min(touching_m, math.dist((x_m, y_m), obstacle.at)):
                place = x_m, y_m
                self.first_bump = self.first_bump or self.pose
        self.pose = Pose(time_s + step_s, *place, heading_rad + turn * step_s)

    def _respond(self, step_s: float) -> Velocity:
        """The velocity through the water, or over the floor, a step later."""
        fleet = self._fleet
        motion = self._motion
        forward, left, turn = self._command
        if fleet.drive == "holonomic":
            scale = fleet.speed_m_s / max(math.hypot(forward, left), fleet.speed_m_s)
            forward *= scale
            left *= scale
        else:
            forward = max(-fleet.speed_m_s / 2, min(fleet.speed_m_s, forward))
        most_rad_s = fleet.turn_rate_rad_s
        if fleet.turn_radius_m:
            most_rad_s = min(most_rad_s, abs(motion[0] if fleet.response_s else forward) / fleet.turn_radius_m)
        turn = max(-most_rad_s, min(most_rad_s, turn))
        kept = math.exp(-step_s / fleet.response_s) if fleet.response_s else 0.0
        return Velocity(
            forward + kept * (motion[0] - forward), left + kept * (motion[1] - left), turn + kept * (motion[2] - turn)
        )
