"""When to turn for home: in time for the mission's end, and while the battery can still get there."""

import math
from collections.abc import Iterable
from functools import partial

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import NO_GROUND, InflatedGrid
from fieldswarm.navigation.navigator import Navigator, RunJob
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.swarm.membership import Membership
from fieldswarm_bridge.protocols import Pose

BATTERY_RESERVE = 0.15
_BATTERY_CAUTION = 1.5  # the way home may drain this much faster than the work did
_BATTERY_SMOOTHING_S = 5.0  # voltage sags under load
_DETOUR_ALLOWANCE = 1.05
_REMEASURE_S = 5.0  # a peer that falls silent can lengthen the trip at a stroke


def reserve_s(vehicle: Vehicle, home: Point, others: Iterable[Point]) -> float:
    """Time to park, and to queue behind the robots whose homes are beside this one."""
    beside = sum(math.dist(home, other) < 8 * vehicle.reach_m for other in others)
    passing_s = 2 * vehicle.reach_m / vehicle.fleet.speed_m_s + vehicle.turning_s(math.pi / 2) / 2
    return 5.0 + vehicle.fleet.run_on_s + beside * passing_s


class Homing:
    def __init__(self, navigator: Navigator, membership: Membership, home: Point, search: RunJob) -> None:
        self._navigator, self._membership, self._search = navigator, membership, search
        self.launch = self.home = home
        self.trip_s, self._trip_at_s = 0.0, -math.inf
        self.reserve_s = 0.0
        self._searching = False
        self._first_battery: tuple[float, float] | None = None
        self._battery, self._battery_at_s = 1.0, 0.0

    def launch_from(self, place: Point) -> None:
        if place != self.launch:
            self.launch = self.home = place

    def update(self, now_s: float, pose: Pose, current: Point, available_s: float) -> None:
        """Keep `trip_s` fresh enough, and `home` clear of the peers' homes."""
        # Since it was last measured the trip has grown at most as fast as time, give or take a turn.
        age_s, vehicle = now_s - self._trip_at_s, self._navigator.vehicle
        pressing = self.trip_s + 2 * age_s + vehicle.turning_s(math.pi) > available_s
        if age_s < (0.5 if pressing else _REMEASURE_S) or self._searching:
            return
        self._trip_at_s, self._searching = now_s, True
        homes, name = self._peers_homes(), self._membership.name
        self.reserve_s = reserve_s(vehicle, self.home, homes.values())
        crowded = any(
            other < name and math.dist(self.home, home) < 2.02 * vehicle.reach_m for other, home in homes.items()
        )
        taken = Ground.join(Ground([home], 1.05 * vehicle.reach_m) for home in homes.values()) if crowded else NO_GROUND
        work = partial(
            _find_way,
            self._navigator.site,
            self._navigator.grid,
            pose[1:3],
            self.launch if crowded else self.home,
            taken,
        )
        self._search(work, partial(self._found, pose, current))

    def _found(self, pose: Pose, current: Point, found: tuple[Point, list[Point]]) -> None:
        self.home, self._searching = found[0], False
        self.trip_s = _DETOUR_ALLOWANCE * self._navigator.vehicle.driving_s(found[1], pose.heading_rad, current)

    def _peers_homes(self) -> dict[str, Point]:
        mission = self._membership.mission
        return {name: held.home for name, peer, held in self._membership.placed() if peer.beat.mission == mission}

    def endurance_s(self, time_s: float, battery_share: float | None) -> float:
        """How long a trip the battery allows, at the drain seen so far."""
        if battery_share is None:
            return math.inf
        if self._first_battery is None or battery_share > self._battery + 0.3:  # or a fresh one was fitted
            self._first_battery, self._battery = (time_s, battery_share), battery_share
        weight = min(1.0, (time_s - self._battery_at_s) / _BATTERY_SMOOTHING_S)
        self._battery, self._battery_at_s = self._battery + weight * (battery_share - self._battery), time_s
        since_s, first = self._first_battery
        spare, used = self._battery - BATTERY_RESERVE, first - self._battery
        if spare <= 0:
            return 0.0
        return spare * max(time_s - since_s, 60.0) / used / _BATTERY_CAUTION if used > 0 else math.inf


def _find_way(
    site: InflatedGrid, grid: InflatedGrid, here: Point, home: Point, taken: Ground
) -> tuple[Point, list[Point]]:
    """A home beside this one that is off the taken ground, and the route there."""
    if taken:
        home = (site.refuge(home, NO_GROUND, taken) or [home])[-1]
    route = grid.route(here, home) or [here]
    # Where the ground that it can use ends short of home, it may yet be given the rest.
    return home, route + (site.route(route[-1], home) or [home])[1:] if route[-1] != home else route
