"""When to turn for home: in time for the mission's end, and while the battery can still get there."""

import math
from collections.abc import Collection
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
_DETOUR_ALLOWANCE = 1.03
_SHOAL_DELAY = 0.15  # the share of the way home that goes in backing off shoals which nobody has met yet
_PARKING_S = 10.0  # down to half of this in a very short mission
_REMEASURE_S = 5.0  # a peer that falls silent can lengthen the trip at a stroke


def reserve_s(
    vehicle: Vehicle, duration_s: float, home: Point, others: Collection[Point], narrows: bool = False
) -> float:
    """Time to park, and to queue behind the robots whose homes are beside this one, or behind all at narrows."""
    beside = sum(math.dist(home, other) < 8 * vehicle.reach_m for other in others)
    queue = max(beside, beside**2 / 6, narrows * len(others))  # over six do not fit in a row, and block each other
    passing_s = 2 * vehicle.reach_m / vehicle.fleet.speed_m_s + vehicle.turning_s(math.pi / 2) / 2
    return min(_PARKING_S, max(_PARKING_S / 2, duration_s / 12)) + queue * passing_s


class Homing:
    def __init__(
        self, navigator: Navigator, membership: Membership, home: Point, duration_s: float, search: RunJob
    ) -> None:
        self._duration_s = duration_s
        self._navigator, self._membership, self._search = navigator, membership, search
        self.launch = self.home = home
        self.trip_s, self._trip_at_s = 0.0, -math.inf
        self.reserve_s = 0.0
        self.barred: list[Point] = []  # the end of the way home, where that is beyond the ground that it can use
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
        mission, name, reach_m = self._membership.mission, self._membership.name, vehicle.reach_m
        peers = {other: held for other, peer, held in self._membership.placed() if peer.beat.mission == mission}
        homes, site = [held.home for held in peers.values()], self._navigator.site
        self._navigator.berths = parked = Ground.join(Ground([home], 1.01 * reach_m) for home in homes)
        if any(other < name and math.dist(self.home, held.home) < 2.01 * reach_m for other, held in peers.items()):
            self._search(partial(site.refuge, self.launch, NO_GROUND, parked), self._moved_home)
            return
        trip = partial(_trip, site, self._navigator.grid, vehicle, pose, current, self.home, homes)
        farthest = max(
            [pose[1:3], *(held.path[0] for held in peers.values())], key=partial(math.dist, home := self.home)
        )

        def measure() -> tuple[float, list[Point], float]:
            narrows = bool(homes) and not site.wide.route(farthest, home)
            return *trip(), reserve_s(vehicle, self._duration_s, home, homes, narrows)

        self._search(measure, self._measured)

    def _moved_home(self, route: list[Point] | None) -> None:
        self.home, self._searching = route[-1] if route else self.home, False

    def _measured(self, found: tuple[float, list[Point], float]) -> None:
        trip_s, self.barred, self.reserve_s = found
        # Ground given up has to be driven again, so time spent giving way counts twice.
        delay_share = self._navigator.delay_share + _SHOAL_DELAY * bool(self._navigator.vehicle.fleet.min_depth_m)
        self.trip_s = trip_s / max(0.2, 1 - 2 * delay_share)
        self._searching = False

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


def _trip(
    site: InflatedGrid,
    grid: InflatedGrid,
    vehicle: Vehicle,
    pose: Pose,
    current: Point,
    home: Point,
    other_homes: list[Point],
) -> tuple[float, list[Point]]:
    """The time that it takes, and the part of the way that is not on `grid`."""
    route = grid.route(pose[1:3], home) or [pose[1:3]]
    barred = []
    if route[-1] != home:  # the ground that it can use ends short of home, but it may yet be given the rest
        barred = site.route(route[-1], home) or [route[-1], home]
        route += barred[1:]
    trip_s, reach_m = _DETOUR_ALLOWANCE * vehicle.driving_s(route, pose.heading_rad, current), vehicle.reach_m
    passed = [other for other in other_homes if Ground(route, reach_m).gap(Ground([other], reach_m)) < 0]
    if passed and not grid.route(pose[1:3], home, Ground.join(Ground([other], reach_m) for other in other_homes)):
        # The robots that are parked in the only way there have to move off, and come back.
        trip_s += (4 + 4 * len(passed)) * reach_m / vehicle.fleet.speed_m_s + 2 * vehicle.turning_s(math.pi)
    return trip_s, barred
