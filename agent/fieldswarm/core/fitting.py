"""Decides what vehicle a robot takes itself to be, and so how wide its margins are.

That is the worst of the mission's figures, its devices' own, and what it has learnt by driving.
"""

import dataclasses
import math
from collections.abc import Collection
from functools import cache, partial

import numpy as np
from msgspec.structs import replace

from fieldswarm.area.area import Area
from fieldswarm.arrays import Point
from fieldswarm.config.mission import FleetTable
from fieldswarm.navigation import findings
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.membership import Membership
from fieldswarm.navigation.vehicle import PoseBuffer, Vehicle
from fieldswarm.swarm.messages import Zone
from fieldswarm_bridge.protocols import Sensed

_NOTICE_S = 60.0
_STEADY_S = 30.0  # before margins narrow again
_REVIEW_S = 2.0


class Fitting:
    def __init__(self, stated: FleetTable, period_s: float, poses: PoseBuffer) -> None:
        self._stated = stated
        self._poses = poses
        self.vehicle = Vehicle(stated, period_s)
        self.limits: tuple[object, ...] = ()  # the devices', as last seen
        self.advice: list[str] = []  # renewed seldom, so that it does not fill the daemon's log
        self._best_error_m = math.inf  # of its fixes in this mission
        self._changed_at_s = self._review_at_s = self._told_at_s = self._advised_at_s = -math.inf
        self._doubted_at_s = -math.inf

    def review(self, now_s: float, sensed: Sensed, may_widen: bool) -> Vehicle | None:
        """The vehicle to change to, if any. Without leave, what it learns does not widen its margin."""
        limits = sensed.pose_error_m, sensed.run_on_s, sensed.top_speed_m_s, sensed.loiter_radius_m
        if limits != self.limits:
            self.limits = limits
            self._changed_at_s = now_s
            self._best_error_m = min(self._best_error_m, sensed.pose_error_m)
        elif now_s < self._review_at_s:
            return None
        self._review_at_s = now_s + _REVIEW_S
        present = self.vehicle
        wanted = self._as_told(sensed)
        if learner := self._poses.learner:
            if now_s - self._advised_at_s >= _STEADY_S:
                self._advised_at_s = now_s
                self.advice = findings.advice(learner, present.told)
            wanted = findings.as_learnt(wanted, learner, math.inf if may_widen else present.margin_m)
        told_anew = (wanted.told, wanted.loiter_m) != (present.told, present.loiter_m)
        if not told_anew and all(
            map(partial(math.isclose, rel_tol=findings.WORTH_TELLING), _figures(wanted), _figures(present))
        ):
            return None
        if wanted.reach_m < present.reach_m and now_s - self._changed_at_s < _STEADY_S:
            return None
        self._changed_at_s = now_s
        if told_anew:
            self._told_at_s = now_s
        return wanted

    def doubt(self, now_s: float) -> Vehicle | None:
        """Its way home is barred. The vehicle to fit to the site again, if what it has learnt may be the cause."""
        if self.vehicle.margin_m <= self.vehicle.told_margin_m or now_s - self._doubted_at_s < _STEADY_S:
            return None
        self._doubted_at_s = now_s
        return self.vehicle

    def put_off(self, now_s: float) -> None:
        self._review_at_s = now_s + _STEADY_S

    def first(self, now_s: float, sensed: Sensed) -> Vehicle:
        """Before it has driven."""
        self.review(now_s, sensed, False)
        return self._as_told(sensed)

    def notices(self, now_s: float) -> list[str]:
        """Where its own devices are worse than the mission file says, and so than what was rehearsed."""
        own = self.vehicle.told
        stated = self._stated
        if own.position_error_m > max(stated.position_error_m, self._best_error_m):
            return [f"its fix is good to only {own.position_error_m:.3g} m, as when RTK is lost; check the corrections"]
        return [
            f"its own `{key}` is {getattr(own, key):.3g}, and the mission was rehearsed with {getattr(stated, key):.3g}"
            for key in ("position_error_m", "run_on_s", "speed_m_s")
            if getattr(own, key) != getattr(stated, key) and now_s - self._told_at_s <= _NOTICE_S
        ]

    def _as_told(self, sensed: Sensed) -> Vehicle:
        stated = self._stated
        fleet = replace(
            stated,
            position_error_m=max(stated.position_error_m, sensed.pose_error_m),
            run_on_s=max(stated.run_on_s, sensed.run_on_s),
            speed_m_s=min(stated.speed_m_s, sensed.top_speed_m_s or math.inf),
        )
        return Vehicle(fleet, self.vehicle.period_s, sensed.loiter_radius_m)


def _figures(vehicle: Vehicle) -> tuple[float, ...]:
    """Those that routes, reservations and the time to turn for home depend on."""
    return vehicle.margin_m, vehicle.fleet.speed_m_s, vehicle.cruising_radius_m, vehicle.delay_s


def fit_to_site(
    wanted: Vehicle, present: Vehicle, area: Area, zones: Collection[Zone], ends: list[Point]
) -> tuple[Vehicle, InflatedGrid]:
    """What it has learnt never keeps it so wide that it is cut off. `ends` are where it is, and its home."""
    grid_for = cache(partial(InflatedGrid.of, area))
    if not ends or wanted.margin_m <= wanted.told_margin_m:
        return wanted, grid_for(wanted.reach_m)
    as_before = dataclasses.replace(wanted, widest_m=present.margin_m) if wanted.margin_m > present.margin_m else wanted
    as_told = dataclasses.replace(wanted, widest_m=wanted.told_margin_m)
    for vehicle in wanted, as_before, as_told:
        if _joins(grid_for(vehicle.reach_m).without_zones(zones), ends):
            return vehicle, grid_for(vehicle.reach_m)
    # No margin gets it past the zones, so it only has to fit once they are lifted.
    vehicle = wanted if _joins(grid_for(wanted.reach_m), ends) else as_before
    return vehicle, grid_for(vehicle.reach_m)


def lack_of_room(vehicle: Vehicle, area: Area, launch: Point, membership: Membership) -> list[str]:
    """What a boat's operator should know of its launch. A rover can leave any place where it fits."""
    if not vehicle.drifts:
        return []
    room_m = vehicle.launch_room_m
    radii_m = np.linspace(0, room_m, 32)
    angles_rad = np.linspace(0, math.tau, len(radii_m), endpoint=False)
    rings = np.add(launch, radii_m[:, None, None] * np.column_stack([np.cos(angles_rad), np.sin(angles_rad)]))
    ashore_m = radii_m[~area.contains(rings).all(1)]
    notices = [f"its launch is {m:.0f} m from the shore, and needs {math.ceil(room_m)} m" for m in ashore_m[:1]]
    apart_m = 2 * vehicle.reach_m
    for name, peer, holding in membership.placed():
        if not membership.silent(peer) and (gap_m := math.dist(launch, holding.path[0])) < apart_m:
            notices.append(f"its launch is {gap_m:.0f} m from {name}, and needs {math.ceil(apart_m)} m")
    return notices


def _joins(grid: InflatedGrid, ends: list[Point]) -> bool:
    return all(map(grid.admits, ends)) and grid.reached_from(grid.snap(ends[0])).fits(grid.snap(ends[1]))
