"""Where home is, and how far away."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.bed import UNSOUNDED_SHARE, Bed
from fieldswarm.navigation.grid import NO_GROUND, InflatedGrid
from fieldswarm.navigation.membership import Membership
from fieldswarm.navigation.navigator import Navigator, Search
from fieldswarm.navigation.paths import length
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.scheduling import PACE
from fieldswarm.navigation.timetable import Timetable
from fieldswarm.navigation.vehicle import PASSING, SLOW, PoseBuffer, Vehicle
from fieldswarm_bridge.protocols import Pose

TOO_FAR_ROUND = 2.0  # rather than go round a silent peer this many times as far or as long, it waits or crosses
_PACE_MEMORY_S = 120.0
_REMEASURE_S = 5.0  # a peer that falls silent can lengthen the trip at a stroke


class _Trip(NamedTuple):
    driving_s: float  # in deep water
    slowing: float  # by the bed
    barred: list[Point]
    shortcut: list[Point]


class Homing:
    def __init__(
        self,
        navigator: Navigator,
        reservation: Reservation,
        membership: Membership,
        timetable: Timetable,
        poses: PoseBuffer,
        home: Point,
        search: Search,
    ) -> None:
        self._navigator = navigator
        self._reservation = reservation
        self._membership = membership
        self._timetable = timetable
        self._poses = poses
        self._search = search
        self.launch = self.home = home
        self._best_share = UNSOUNDED_SHARE if navigator.vehicle.fleet.min_depth_m else 1.0
        self.speed_share = self._best_share  # that traffic, shallows and the like have lately left it
        self.trip_s = 0.0
        self._trip_at_s = -math.inf
        self.barred: list[Point] = []  # the end of the way, where that is beyond the ground that it can use
        self.shortcut: list[Point] = []  # over ground that it cannot use, if its own way is far round
        self._searching: Callable[[], bool] = bool

    @property
    def at_home(self) -> bool:
        pose = self._poses.pose
        return self.is_home(pose[1:3] if pose else self._reservation.route[0])

    def is_home(self, place: Point) -> bool:
        fleet = self._navigator.vehicle.told
        return math.dist(place, self.home) <= fleet.home_radius_m - fleet.position_error_m

    def launch_from(self, place: Point) -> None:
        if place != self.launch:
            self.launch = self.home = place

    def note_pace(self) -> None:
        """In each control period in which it means to drive."""
        navigator = self._navigator
        vehicle = navigator.vehicle
        if navigator.goals and not navigator.lane:
            share = min(self._best_share, navigator.free_speed_m_s / vehicle.fleet.speed_m_s)
            self.speed_share += (share - self.speed_share) * vehicle.period_s / _PACE_MEMORY_S
            self.speed_share = max(self.speed_share, SLOW)

    def update(self, now_s: float, pose: Pose, current: Point, goal: Point, available_s: float) -> None:
        """Keep `trip_s`, which is to the goal, fresh enough; and `home` clear of the peers' homes."""
        navigator = self._navigator
        vehicle = navigator.vehicle
        # Since it was last measured the trip has grown at most as fast as time, give or take a turn.
        age_s = now_s - self._trip_at_s
        pressing = self.trip_s + 2 * age_s + vehicle.turning_s(math.pi) > available_s
        if age_s < (0.5 if pressing else _REMEASURE_S) or self._searching():
            return
        self._trip_at_s = now_s
        navigator.berths, taken = self._peers_places()
        if not navigator.confined and taken.gap(Ground([self.launch], vehicle.reach_m)) >= 0:
            self.home = self.launch
        if not navigator.confined and taken.gap(Ground([self.home], vehicle.reach_m)) < 0:
            closed = Ground.join([navigator.berths, taken])
            beside = partial(_place_beside, self.launch, closed, navigator.site, vehicle)
            self._searching = self._search(beside, self._moved_home)
        else:
            grids = navigator.grid, navigator.zoned, navigator.site
            standing = Ground.join([navigator.parked, *self._resting()])
            trip = partial(_trip, grids, navigator.bed, standing, vehicle, pose, current, goal)
            self._searching = self._search(trip, self._measured)

    def _resting(self) -> list[Ground]:
        """The peers that would have to leave their homes to give way."""
        return [peer.last_seen for peer in self._membership.heard().values() if peer.beat.resting]

    def _peers_places(self) -> tuple[Ground, Ground]:
        """Their homes; and the places to leave to them: earlier names' homes, and any that cannot give way."""
        membership = self._membership
        reach_m = self._navigator.vehicle.reach_m
        homes = {
            name: Ground([held.home], max(reach_m, peer.reach_m))
            for name, peer, held in membership.placed()
            if peer.beat.mission == membership.mission
        }
        lying = (peer.last_seen for peer in membership.peers.values() if peer.halted or membership.silent(peer))
        earlier = (home for name, home in homes.items() if name < membership.name)
        unseen = (Ground(turn.way[-1:], turn.reach_m) for *_, turns in self._timetable.unseen() for turn in turns)
        return Ground.join(homes.values()), Ground.join([*earlier, *lying, *unseen])

    def _moved_home(self, place: Point | None) -> None:
        self.home = place or self.home

    def _measured(self, trip: _Trip) -> None:
        driving_s, slowing, self.barred, self.shortcut = trip
        self.trip_s = driving_s * max(slowing, 1 / self.speed_share) / PACE
        if self.home != self.launch and self.barred[-1:] == [self.home] and not self._navigator.confined:
            # In place of its launch, any place that is about as near to that will do. So will the edge of a crowd,
            # since robots that made each other leave their places might never settle.
            reach_m = self._navigator.vehicle.reach_m
            near_m = min(math.dist(self.home, self.launch) + reach_m, PASSING * reach_m)
            crowd = sum(peer.gap(Ground(self.barred, reach_m)) < 0 for peer in self._resting())
            if math.dist(self.barred[0], self.launch) < near_m + 2 * reach_m * crowd:
                self.home = self.barred[0]


def _place_beside(launch: Point, closed: Ground, site: InflatedGrid, vehicle: Vehicle) -> Point | None:
    """A boat needs as much room to keep its place as to be launched, so it takes that if any is near."""
    inset_m = vehicle.launch_room_m - vehicle.reach_m
    route = site.inset(inset_m).refuge(launch, NO_GROUND, closed)
    if not route or length(route) > PASSING * vehicle.reach_m + inset_m:
        route = site.refuge(launch, NO_GROUND, closed)
    return route[-1] if route else None


def _trip(
    grids: Sequence[InflatedGrid],
    bed: Bed,
    parked: Ground,
    vehicle: Vehicle,
    pose: Pose,
    current: Point,
    goal: Point,
) -> _Trip:
    """The first grid is the usable ground, and each of the others closes less."""
    usable, *wider = grids

    def open_way(start: Point) -> list[Point]:
        for grid, around in product(wider, (parked, NO_GROUND)):
            if (way := grid.route(start, goal, around)) and way[-1] == goal:
                return bed.quickest(grid, way, parked)
        return [start, goal]

    here = pose[1:3]
    route = bed.quickest(usable, usable.route(here, goal, parked) or [here], parked)
    barred = open_way(route[-1]) if route[-1] != goal else []  # it may yet be given that ground
    whole = route + barred[1:]
    fair_m = length(whole) / TOO_FAR_ROUND
    shortcut = way if math.dist(here, goal) < fair_m and length(way := open_way(here)) < fair_m else []
    return _Trip(vehicle.driving_s(whole, pose.heading_rad, current), bed.slowing(whole), barred, shortcut)
