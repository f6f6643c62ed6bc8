"""A robot's size and agility, and the margins that follow from them."""

from dataclasses import dataclass
from functools import cached_property

from fieldswarm.config.mission import FleetTable


@dataclass(frozen=True)
class Hardware:
    """What the host knows of the robot, whatever the mission."""

    control_period_s: float = 0.1
    pose_error_m: float = 0.0
    run_on_s: float = 0.0  # how long the drive keeps going when its host dies
    max_stall_s: float = 5.0  # a longer step of the host's clock is a jump, not time gone by


@dataclass(frozen=True)
class Body:
    fleet: FleetTable
    hardware: Hardware

    @cached_property
    def margin_m(self) -> float:
        """How far from its announced path the robot's centre may turn out to be."""
        speed_m_s, hardware = self.fleet.speed_m_s, self.hardware
        tracking_m = max(self.fleet.radius_m / 4, speed_m_s * hardware.control_period_s / 2)
        return tracking_m + hardware.pose_error_m + speed_m_s * hardware.run_on_s

    @cached_property
    def reach_m(self) -> float:
        return self.fleet.radius_m + self.margin_m

    @cached_property
    def response_s(self) -> float:
        """The time over which an error is steered out; a sluggish drive would swing about a shorter one."""
        return max(self.hardware.control_period_s, min(self.hardware.run_on_s, 1.5))

    @cached_property
    def home_tolerance_m(self) -> float:
        return self.fleet.radius_m * 2.5 + 2 * self.margin_m
