"""What a robot makes of its learner's estimates: the vehicle to plan with, and what to tell the operator."""

import math

from msgspec.structs import replace

from fieldswarm.config.mission import FleetTable
from fieldswarm.navigation._native import Learner
from fieldswarm.navigation.vehicle import Vehicle

LEARNT = "it has learnt that "
WORTH_TELLING = 0.2  # the share by which a figure must be worse than the file's, and a margin must change
_SURE = 2.0  # deviations
_UNNOTICED_S = 0.25  # a lag that any drive has
_UNNOTICED_RAD = math.radians(4)


def worse_than_told(learner: Learner, told: FleetTable) -> dict[str, float]:
    """The keys of [fleet] that are surely too hopeful, with their true values."""
    findings = learner.findings()
    worse = {}
    for key, unnoticed in ("response_s", _UNNOTICED_S), ("turn_radius_m", told.radius_m):
        value, deviation = findings[key]
        stated = max(getattr(told, key), unnoticed)
        if value - _SURE * deviation > stated and value > (1 + WORTH_TELLING) * stated:
            worse[key] = value
    for key in "speed_m_s", "turn_rate_rad_s":
        value, deviation = findings[key]
        stated = getattr(told, key)
        if value + _SURE * deviation < stated and value < (1 - WORTH_TELLING) * stated:
            worse[key] = value
    return worse


def as_learnt(vehicle: Vehicle, learner: Learner, widest_m: float) -> Vehicle:
    told = vehicle.told
    fleet = replace(told, **worse_than_told(learner, told))
    return Vehicle(fleet, vehicle.period_s, vehicle.loiter_m, told, learner.strongest_flow(), widest_m)


def advice(learner: Learner, told: FleetTable) -> list[str]:
    sentences = [
        f"{LEARNT}`{key}` is about {value:.2g}, and not {getattr(told, key):.3g}; change it in [fleet]"
        for key, value in worse_than_told(learner, told).items()
    ]
    error_rad, deviation_rad = learner.findings()["compass_error_rad"]
    if abs(error_rad) > max(_UNNOTICED_RAD, (_SURE + 1) * deviation_rad):
        side = "anticlockwise" if error_rad > 0 else "clockwise"
        sentences.append(f"{LEARNT}its compass reads {math.degrees(abs(error_rad)):.0f}° {side}; calibrate it")
    return sentences
