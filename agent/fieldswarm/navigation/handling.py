"""Tells a boat that someone has lifted out from one that a current has carried off."""

import math

from fieldswarm.arrays import Point
from fieldswarm.navigation.vehicle import HORIZON_S, Vehicle
from fieldswarm_bridge.protocols import Velocity

_HOLDING_SHARE = 2 / 3  # of its speed; more than any current that it is made for
_ABEAM_PATIENCE = 3  # times as long for a rudder boat beside its place, since it cannot edge sideways


class Handling:
    """Afloat, a boat holds its place at part throttle, or gets nearer to it once it has turned round."""

    def __init__(self, vehicle: Vehicle, station: Point) -> None:
        self._vehicle = vehicle  # as it was afloat: in someone's hands it would learn that it hardly turns
        self._station = station
        self._furthest_m = 0.0  # since it last got nearer
        self._in_vain_s = 0.0

    def is_lifted(self, place: Point, command: Velocity) -> bool:
        """Call it once in each control period."""
        vehicle = self._vehicle
        away_m = math.dist(place, self._station)
        gentle = command.forward_m_s < _HOLDING_SHARE * vehicle.fleet.speed_m_s
        holds = gentle and away_m < vehicle.margin_m
        abeam = gentle and away_m < vehicle.margin_m + vehicle.fleet.turn_radius_m
        self._furthest_m = max(self._furthest_m, away_m)
        self._in_vain_s += vehicle.period_s / (_ABEAM_PATIENCE if abeam else 1)
        if holds or not any(command) or away_m < self._furthest_m - vehicle.arrival_m:
            self._furthest_m = away_m
            self._in_vain_s = 0.0
        return self._in_vain_s > HORIZON_S + vehicle.turning_s(math.pi)
