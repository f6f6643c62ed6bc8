"""Finds the ground that the area's file does not warn of: obstacles, and shallow water."""

import math
from collections.abc import Sequence

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.core.method import Context
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.navigator import Navigator
from fieldswarm.navigation.paths import bearing, towards
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.swarm.membership import Membership
from fieldswarm.swarm.messages import MAX_ZONES, Zone
from fieldswarm_bridge.protocols import Pose, Sensed

OBSTACLE_LIFE_S = 300.0  # after which the ground is tried again
PUSH_S = 2.0  # of driving that gets it nowhere, beyond its own lag, before a robot takes itself to be blocked
_MOST_NEW_ZONES = 8  # in one control period


class Lookout:
    def __init__(
        self, context: Context, navigator: Navigator, reservation: Reservation, membership: Membership
    ) -> None:
        self._context, self._navigator, self._reservation, self._membership = (
            context,
            navigator,
            reservation,
            membership,
        )
        self._from: tuple[Point, Point] | None = None  # where it last got on, and where it should be by now
        self._blocked: tuple[float, Point] | None = None
        self._count = 0

    def trouble(self, time_s: float) -> str:
        if self._blocked is None or time_s - self._blocked[0] > 5 * PUSH_S:
            return ""
        return "something blocks it at ({:.1f}, {:.1f}); it is trying another way".format(*self._blocked[1])

    def watch(self, time_s: float, pose: Pose, sensed: Sensed, zones: Sequence[Zone]) -> tuple[list[Zone], float]:
        """New zones, and the speed that is safe here."""
        discs = self._felt(time_s, pose) + (self._seen(sensed, zones) if sensed.obstacles else [])
        found = [self._zone(time_s, "obstacle", *disc) for disc in discs]
        return found[: MAX_ZONES // 2 - len(zones)] if len(zones) < MAX_ZONES // 2 else [], math.inf

    def _zone(self, time_s: float, source: str, centre: Point, radius_m: float) -> Zone:
        self._count += 1
        name = f"{self._context.name}/{self._membership.boot % 2**16:x}/{self._count}"
        if source == "obstacle":
            return Zone(name, time_s, "obstacle", ((centre,),), radius_m, time_s + OBSTACLE_LIFE_S)
        return Zone(name, time_s, "shallows", ((centre,),), radius_m)

    def _felt(self, time_s: float, pose: Pose) -> list[tuple[Point, float]]:
        """A robot that drives and gets nowhere has met something, just ahead."""
        vehicle, route = self._navigator.vehicle, self._reservation.route
        fleet, step_m = vehicle.fleet, self._navigator.follower.intended_m_s * vehicle.period_s
        if not (step_m and route[1:]):
            return []
        self._from = self._from or (pose[1:3], pose[1:3])
        start, expected = self._from = self._from[0], towards(self._from[1], bearing(*route[:2]), step_m)
        enough_m = fleet.speed_m_s * (PUSH_S + 2 * vehicle.delay_s) + 2 * fleet.position_error_m
        if math.dist(start, pose[1:3]) > enough_m / 4:
            self._from = None
        if self._from is None or math.dist(start, expected) < enough_m:
            return []
        centre = towards(pose[1:3], bearing(start, expected), 3 * fleet.radius_m)
        self._from, self._blocked = None, (time_s, centre)
        return [(centre, 2 * fleet.radius_m)]

    def _seen(self, sensed: Sensed, zones: Sequence[Zone]) -> list[tuple[Point, float]]:
        """A scanner also sees walls, peers and what is already known."""
        vehicle, found = self._navigator.vehicle, list[tuple[Point, float]]()
        known = [Ground(zone.rings[0], zone.radius_m) for zone in zones if zone.source == "obstacle" and zone.rings]
        peers = Ground.join(Ground(held.path[:2], peer.reach_m) for _, peer, held in self._membership.placed())
        discs = [disc for disc in sensed.obstacles[:1000] if abs(disc[0]) + abs(disc[1]) < 1e9 and 0 <= disc[2] < 1e4]
        error_m = vehicle.fleet.position_error_m + vehicle.margin_m
        for x_m, y_m, radius_m in discs:
            around = np.array([x_m, y_m]) + error_m * np.array([[0, 0], [1, 0], [0, 1], [-1, 0], [0, -1]])
            spot = Ground([(x_m, y_m)], 0.0)
            is_new = Ground.join(known).gap(spot) > -radius_m and peers.gap(spot) > 0
            if is_new and self._context.area.contains(around).all() and len(found) < _MOST_NEW_ZONES:
                found.append(((x_m, y_m), radius_m + vehicle.margin_m))
                known.append(Ground([found[-1][0]], found[-1][1]))
        return found
