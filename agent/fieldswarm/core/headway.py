"""Notices that a robot is not getting on with its job, and finds the true reason."""

import math

from fieldswarm.core.hazards import HazardWatch
from fieldswarm.navigation.hindrances import silent_peer_in_the_way, zone_in_the_way
from fieldswarm.navigation.homing import Homing
from fieldswarm.navigation.membership import Membership
from fieldswarm.navigation.navigator import Navigator
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.vehicle import PoseBuffer
from fieldswarm.swarm.zones import Zones

STUCK_S = 15.0  # without progress, beyond the time that turning round takes
_HEMMED_IN = " on the ground that the silence leaves it"


class Headway:
    def __init__(
        self,
        navigator: Navigator,
        homing: Homing,
        hazards: HazardWatch,
        reservation: Reservation,
        membership: Membership,
        poses: PoseBuffer,
        zones: Zones,
    ) -> None:
        self._navigator = navigator
        self._homing = homing
        self._hazards = hazards
        self._reservation = reservation
        self._membership = membership
        self._poses = poses
        self._zones = zones
        self.still_s = 0.0  # of the time in which it was free to drive, since it last got any further
        self._reached_m = 0.0  # on the odometer

    def watch(self, means_to_stand: bool) -> None:
        vehicle = self._navigator.vehicle
        odometer_m = self._reservation.odometer_m
        self.still_s += vehicle.period_s
        if means_to_stand or odometer_m > self._reached_m + vehicle.arrival_m:
            self.still_s = 0.0
            self._reached_m = odometer_m

    def trouble(self, time_s: float, homeward: bool) -> str:
        """The table of reasons. The first row that applies decides, and none does while all is well."""
        navigator = self._navigator
        vehicle = navigator.vehicle
        pose = self._poses.pose
        current_m_s = math.hypot(*self._poses.current)
        current = f" in a current of {current_m_s:.1f} m/s" * (current_m_s > vehicle.fleet.speed_m_s / 2)
        if astray := pose and navigator.astray(pose):
            return f"{astray}, and is making its way back{current}"
        if blocked := self._hazards.trouble(time_s):
            return blocked
        if not homeward and navigator.hemmed_in and navigator.grid.free_m2 < vehicle.reach_m**2:
            return f"it finds nowhere to go{_HEMMED_IN}"
        if self.still_s <= STUCK_S + vehicle.turning_s(math.pi):
            return ""
        if self._reservation.held_m > vehicle.arrival_m:
            return f"it makes no headway{current}"
        if navigator.waited_s:
            if not (peer := navigator.peer_in_the_way()):
                return "it finds no way on from here"
            silent = self._membership.silent(self._membership.peers[peer])
            return f"it waits until {peer} is heard or removed" if silent else f"{peer} is in its way"
        if not (homeward and self._homing.barred):
            return "it finds nowhere to go" + _HEMMED_IN * navigator.hemmed_in
        nearest = "it is as near as it can safely get"
        if zone := zone_in_the_way(self._zones.all, self._homing.barred, vehicle.reach_m):
            return f"{nearest}, while the zone `{zone}` is closed"
        if navigator.confined:
            return f"{nearest}, since it keeps to its own ground while it is out of touch"
        if peer := silent_peer_in_the_way(self._membership, self._homing.barred, vehicle.reach_m):
            return f"{nearest}, until {peer} is heard or removed"
        return f"{nearest}, since it does not fit through the rest of the way"
