"""Takes a robot through its waypoints, reserving its path as it goes.

THE YIELDING RULE is priority inheritance. A robot that has to wait takes the time as its rank, and announces the
route that it wants. Robots of later rank keep off that route. One that is on it leaves, and inherits the rank while
it does, so that it can move others in turn. One that cannot leave takes precedence, until it is out.
"""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import dist
from typing import Any, NamedTuple

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.follower import Follower
from fieldswarm.navigation.grid import NO_GROUND, InflatedGrid
from fieldswarm.navigation.paths import bearing, length, project, split, towards
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.routing import Route, RouteRequest
from fieldswarm.navigation.vehicle import STILL, PoseBuffer, Vehicle
from fieldswarm.swarm.membership import Membership
from fieldswarm.swarm.messages import MAX_PATH_POINTS, NO_RANK, Zone
from fieldswarm_bridge.protocols import Pose, Velocity

HORIZON_S = 10.0  # of driving reserved at a time: enough to outlast a peer's falling silent
REVIEW_S = 0.4
PATIENCE_S = 1.5  # before a waiting robot takes a rank, and between its tries at a way round
GIVE_UP_S = 45.0  # before it skips the waypoint
_NEXT_RANK = 1e-3

RunJob = Callable[[Callable[[], Any], Callable[[Any], None]], None]


class _Neighbour(NamedTuple):
    rank: float
    name: str
    path: Ground  # with what it has asked for
    want: Ground


class Navigator:
    def __init__(
        self,
        vehicle: Vehicle,
        site: InflatedGrid,
        reservation: Reservation,
        membership: Membership,
        poses: PoseBuffer,
        search: RunJob,
    ) -> None:
        self._reservation, self._membership, self._poses, self._search = reservation, membership, poses, search
        self.goals: list[Point] = []
        self.rank = NO_RANK
        self.waits_for = ""  # the peer in its way
        self._marks_m: list[float] = []  # the odometer's reading at each goal that is on the route
        self._must_arrive = self._searching = self._halted = False
        self._stale = True  # the route was made for other goals or other ground
        self._yield_rank: float | None = None  # set while the route leads to a refuge
        self._rejoins_m = -math.inf  # on the odometer: the end of the way back from where it was pushed
        self._now_s, self._search_s = 0.0, 0.0
        self._waiting_since_s = math.inf
        self._review_at_s = self._detour_at_s = -math.inf
        self.refit(vehicle, site)

    def refit(self, vehicle: Vehicle, site: InflatedGrid) -> None:
        self.vehicle, self.site, self.follower = vehicle, site, Follower(vehicle, self._poses)
        self.open_ground = self.grid = site  # without zones and silent robots; and the part that it can use now
        self._closures: object = None  # what `grid` was made for
        self._horizon_m = vehicle.fleet.speed_m_s * HORIZON_S
        self._reservation.reach_m = vehicle.reach_m
        self._reservation.token += 1

    @property
    def idle(self) -> bool:
        return not self.goals and self._yield_rank is None and length(self._reservation.route) <= self.vehicle.arrival_m

    @property
    def waited_s(self) -> float:
        return max(0.0, self._now_s - self._waiting_since_s)

    def announced_want(self) -> tuple[list[Point], float]:
        rank = self.rank if self._yield_rank is None else self._yield_rank
        want_m = 2 * self._horizon_m + 4 * self.vehicle.reach_m
        return [] if rank == NO_RANK else split(self._reservation.route, want_m)[0][:MAX_PATH_POINTS], rank

    def drive(self, waypoints: Sequence[Point], must_arrive: bool = False) -> None:
        """Replace the waypoints. Unless it must arrive, the robot skips one that stays out of reach."""
        self.goals, self._marks_m, self._must_arrive = list(waypoints), [], must_arrive
        self._stale, self._review_at_s = True, -math.inf

    def halt(self, pose: Pose | None, keeps_station: bool) -> Velocity:
        """Give back the path beyond its stopping place, and keep the waypoints."""
        keeps_station &= self.vehicle.drifts
        if not (self._halted and keeps_station):
            self._reservation.release(self.vehicle.fleet.response_s * abs(self._poses.motion.forward_m_s))
        self._halted, self._waiting_since_s, self.rank, self._yield_rank = True, math.inf, NO_RANK, None
        self._stale, self.follower.intended_m_s = True, 0.0
        if pose is None:
            return STILL
        self._locate(pose, keeps_station)
        return self.follower.follow(self._reservation.path, pose, math.inf) if keeps_station else STILL

    def move(self, now_s: float, pose: Pose, home: Point, zones: Collection[Zone], limit_m_s: float) -> Velocity:
        self._now_s, self._halted = now_s, False
        self._locate(pose, True)
        if now_s >= self._review_at_s:
            self._review_at_s = now_s + REVIEW_S
            self._review(pose, home, zones)
        path = self._reservation.path
        if self.vehicle.fleet.run_on_s and path[1:]:
            limit_m_s = min(limit_m_s, self._room_to_run_on_m(path) / self.vehicle.fleet.run_on_s)
        return self.follower.follow(path, pose, limit_m_s)

    def is_lost(self, pose: Pose) -> bool:
        """Whether it is out of the free ground, with no known way back."""
        return self._rejoins_m <= self._reservation.odometer_m and not self.site.admits(pose[1:3])

    def _locate(self, pose: Pose, steering: bool) -> None:
        reservation, vehicle, here = self._reservation, self.vehicle, (pose.x_m, pose.y_m)
        stride_m = vehicle.fleet.speed_m_s * vehicle.steering_s
        if reservation.held_m:
            route = reservation.route
            driven_m = project(route, here, min(reservation.held_m, 2 * stride_m + 3 * vehicle.margin_m))
            if route[2:] and vehicle.fleet.drive != "holonomic" and dist(route[0], route[1]) <= vehicle.arrival_m / 2:
                driven_m = max(driven_m, min(dist(route[0], route[1]), reservation.held_m))
            reservation.advance(driven_m)
        while self._marks_m and self._marks_m[0] <= reservation.odometer_m + vehicle.arrival_m:
            del self._marks_m[0], self.goals[0]
        place = reservation.route[0]
        if dist(here, place) > vehicle.margin_m + stride_m + vehicle.fleet.position_error_m / 3:
            self._rejoins_m = max(self._rejoins_m, reservation.odometer_m)
            way_back_m = dist(here, place) + self._rejoins_m - reservation.odometer_m
            nudged = steering and self.site.visible(here, place)
            if way_back_m < 8 * vehicle.reach_m and (nudged or not self.site.fits(here)):
                reservation.lead_back_from(here)
            else:
                reservation.stand_at(here)
                self._marks_m, self._rejoins_m, self._stale, self._yield_rank = [], -math.inf, True, None

    def _room_to_run_on_m(self, path: list[Point]) -> float:
        """If its computer died now, the robot would go straight on. It must stop short of walls and peers."""
        reservation, vehicle = self._reservation, self.vehicle
        run_m, course_rad = 1.5 * vehicle.fleet.speed_m_s * vehicle.fleet.run_on_s, bearing(path[0], path[1])
        if (clear_m := dist(path[0], path[1])) < run_m:
            own = reservation.held if reservation.alone else Ground(path, vehicle.reach_m + reservation.room_m)
            blocked_m = own.inside_length(path[0], towards(path[0], course_rad, run_m), vehicle.reach_m * 0.999)
            for step_m in (blocked_m - clear_m) / 2, (blocked_m - clear_m) / 4, (blocked_m - clear_m) / 4:
                if self.grid.visible(path[1], towards(path[0], course_rad, clear_m + step_m)):
                    clear_m += step_m
        return clear_m + vehicle.margin_m

    def _review(self, pose: Pose, home: Point, zones: Collection[Zone]) -> None:
        reservation, membership, vehicle = self._reservation, self._membership, self.vehicle
        silent = [peer for _, peer, _ in membership.placed() if membership.silent(peer)]
        neighbours, parked = self._look_around()
        if not reservation.alone:
            taken = [peer.claimed(True) for peer in silent]
            near = Ground.join([parked, *taken, *(other.path for other in neighbours)])
            room_m = Ground(reservation.path, vehicle.reach_m).gap(near) / 2 if vehicle.fleet.run_on_s else 0.0
            reservation.room_m = max(0.0, min(room_m, vehicle.fleet.speed_m_s * vehicle.fleet.run_on_s))
            parked = Ground.join([parked, *taken])
        # A robot can turn up on its path, if it was just switched on or has drifted.
        standing = Ground.join(
            Ground(held.path[:1], peer.reach_m)
            for _, peer, held in membership.placed()
            if not membership.silent(peer) or not reservation.alone
        )
        if (
            clear_m := Ground.join([parked, standing]).clear_length(reservation.path, 0.99 * vehicle.reach_m)
        ) < math.inf:
            reservation.release(clear_m)
        if self._searching:
            return
        closures = (
            tuple(zones),
            reservation.spare
            if reservation.alone
            else [(peer, peer.holding and peer.holding.token, peer.removed) for peer in silent],
        )
        if closures != self._closures:
            for peer in silent:
                reservation.make_way_for(peer)
            own, taken_ground = (
                reservation.spare if reservation.alone else None,
                Ground.join(peer.claimed(True) for peer in silent),
            )
            self._run(
                partial(_close, self.site, tuple(zones), taken_ground, own, reservation.path, home),
                partial(self._closed, closures),
            )
        elif not reservation.asking and not self._give_way(neighbours, parked):
            self._go_on(pose, neighbours, parked)

    def _look_around(self) -> tuple[list[_Neighbour], Ground]:
        """The heard peers nearby that will give way, most senior first, and the ground of those that will not."""
        membership, neighbours, parked = self._membership, [], []
        place, range_m = self._reservation.route[0], 3 * self._horizon_m + 8 * self.vehicle.reach_m
        for name, peer, holding in () if self._reservation.alone else membership.placed():
            if not membership.silent(peer) and dist(place, holding.path[0]) < range_m:
                if peer.beat.movable and peer.beat.mission == membership.mission:
                    neighbours.append(
                        _Neighbour(holding.rank, name, peer.claimed(False), Ground(holding.want, holding.reach_m))
                    )
                else:
                    parked.append(peer.claimed(False))
        return sorted(neighbours), Ground.join(parked)

    def _run(self, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        def done(began_s: float, result: Any) -> None:
            self._searching, self._search_s, self._review_at_s = False, self._now_s - began_s, -math.inf
            then(result)

        self._searching = True
        self._search(work, partial(done, self._now_s))

    def _closed(self, closures: object, grids: tuple[InflatedGrid, InflatedGrid]) -> None:
        if grids[1].clearance_m == self.site.clearance_m:
            self._closures, (self.open_ground, self.grid) = closures, grids
            self._stale, self._yield_rank = True, None

    def _seniors(self, neighbours: list[_Neighbour], rank: float) -> list[_Neighbour]:
        return [other for other in neighbours if other.want and other[:2] < (rank, self._membership.name)]

    def _give_way(self, neighbours: list[_Neighbour], parked: Ground) -> bool:
        """Returns whether it has begun to search for a refuge."""
        reservation, reach_m = self._reservation, self.vehicle.reach_m
        want, rank = self.announced_want()
        if self._yield_rank is not None and (
            len(reservation.route) == 1
            or length(reservation.route) <= self.vehicle.arrival_m
            or self.waited_s > 4 * PATIENCE_S
        ):
            self._yield_rank, self._stale, self._waiting_since_s, rank = None, True, math.inf, self.rank
        if (
            self.rank != NO_RANK
            and self._yield_rank is None
            and not any(other.path.gap(Ground(want, 2 * reach_m)) < 0 for other in neighbours)
        ):
            self.rank = rank = NO_RANK
        resting_place = Ground(
            reservation.path[-1:] if self._yield_rank is None else reservation.route[-1:], 0.99 * reach_m
        )
        pusher = next((other for other in self._seniors(neighbours, rank) if other.want.gap(resting_place) < 0), None)
        if pusher is None:
            return False
        seniors = self._seniors(neighbours, pusher.rank + _NEXT_RANK)
        above = Ground.join([parked, *(other.path for other in seniors)])
        wanted = Ground.join(other.want for other in seniors)
        onward = reservation.route
        if (
            self._yield_rank is None
            and above.clear_length(onward, reach_m) == math.inf
            and wanted.gap(Ground(onward[-1:], reach_m)) > 0
        ):
            self.rank = pusher.rank + _NEXT_RANK  # its own route leads out
            return False
        keep_m = min(reservation.held_m, self._lead_m())
        reservation.release(keep_m)
        everyone = Ground.join([parked, *(other.path for other in neighbours)])
        search = partial(
            _find_refuge,
            self.grid,
            split(reservation.route, keep_m)[0][-1],
            (everyone, above, parked),
            wanted,
            self._horizon_m,
        )
        self._run(search, partial(self._retreat, reservation.odometer_m + keep_m, pusher.rank, seniors[0].rank))
        return True

    def _retreat(
        self, from_m: float, pusher_rank: float, first_rank: float, found: tuple[list[Point], bool] | None
    ) -> None:
        self._review_at_s = self._now_s + (0 if found else REVIEW_S)
        if found and self._splice(from_m, found[0]):
            self._marks_m, self._waiting_since_s = [], math.inf
            self._yield_rank = first_rank - _NEXT_RANK if found[1] else pusher_rank + _NEXT_RANK

    def _lead_m(self) -> float:
        """How much path it uses up while a new route is found and reserved."""
        vehicle = self.vehicle
        speed_m_s = math.hypot(*self._poses.motion[:2]) + math.hypot(*self._poses.current)
        return speed_m_s * (vehicle.delay_s + vehicle.period_s + self._search_s)

    def _go_on(self, pose: Pose, neighbours: list[_Neighbour], parked: Ground) -> None:
        reservation, vehicle = self._reservation, self.vehicle
        if self._yield_rank is None:
            unrouted = len(self._marks_m) < len(self.goals)
            if self._stale or (unrouted and length(reservation.route) < 3 * self._horizon_m):
                self._route(pose, parked)
                if self._searching or self._stale:
                    return
        path, ahead = split(reservation.route, reservation.held_m)
        more_m = min(self._horizon_m - reservation.held_m, length(ahead))
        if reservation.held_m > 0.7 * self._horizon_m or more_m <= 0:
            self._waiting_since_s = math.inf
            return
        end = Ground(path[-1:], 0.99 * vehicle.reach_m)
        wants = [other.want for other in self._seniors(neighbours, self.announced_want()[1]) if other.want.gap(end) > 0]
        traffic = Ground.join([*wants, *(other.path for other in neighbours)])
        clear_m = Ground.join([parked, traffic]).clear_length(ahead, vehicle.reach_m)
        if clear_m >= more_m or reservation.held_m + clear_m > 2 * vehicle.arrival_m:
            self._waiting_since_s = math.inf
        else:
            self._wait(ahead, neighbours)
        if clear_m < more_m and self._yield_rank is None and self._now_s >= self._detour_at_s:
            self._detour_at_s = self._now_s + PATIENCE_S
            self._route(pose, parked, traffic or parked)
        elif clear_m >= min(more_m, vehicle.arrival_m):
            reservation.extend(min(more_m, clear_m))

    def _wait(self, ahead: list[Point], neighbours: list[_Neighbour]) -> None:
        self._waiting_since_s = min(self._waiting_since_s, self._now_s)
        places = [(dist(ahead[0], holding.path[0]), name) for name, _, holding in self._membership.placed()]
        self.waits_for = min(places)[1] if places else ""
        if self.waited_s > GIVE_UP_S and self.goals and not self._must_arrive:
            self.drive(self.goals[1:])
            self._waiting_since_s, self.rank = math.inf, NO_RANK
        elif self.waited_s >= PATIENCE_S and neighbours:
            self.rank = min(self.rank, self._now_s)

    def _route(self, pose: Pose, parked: Ground, traffic: Ground = NO_GROUND) -> None:
        """Add to the route; or make it anew, if it is stale or there is traffic to go round."""
        reservation, odometer_m = self._reservation, self._reservation.odometer_m
        if self._stale or traffic:
            keep_m, first = min(reservation.held_m, self._lead_m()), 0
        else:  # from before its last corner, so that this can be rounded
            keep_m, first = max(reservation.held_m, length(reservation.route[:-1])), max(0, len(self._marks_m) - 1)
        keep_m = min(max(keep_m, self._rejoins_m - odometer_m), length(reservation.route))
        if (
            reservation.alone
            and not self.grid.fits(split(reservation.route, keep_m)[0][-1])
            and self.site.fits(reservation.path[-1])
            and self.grid.fits(reservation.path[-1])
        ):
            keep_m = reservation.held_m
        first = max(first, sum(mark_m < odometer_m + keep_m - self.vehicle.arrival_m for mark_m in self._marks_m))
        kept, goals = split(reservation.route, keep_m)[0], list[Point]()
        # Going back for a waypoint that it has all but passed would cost a robot that steers a whole turn.
        while (
            first + 1 < len(self.goals)
            and Ground(kept, self.vehicle.cruising_radius_m).gap(Ground([self.goals[first]])) < 0
        ):
            first += 1
        for goal in self.goals[first:]:
            if goals[1:] and length([kept[-1], *goals]) > 4 * self._horizon_m:
                break
            goals.append(goal)
        heading_rad = bearing(*kept[-2:]) if keep_m > self.vehicle.arrival_m else pose.heading_rad
        detour_m = self.vehicle.fleet.speed_m_s * (2 * PATIENCE_S + self.waited_s) + 8 * self.vehicle.reach_m * (
            self.waited_s > 0
        )
        request = RouteRequest(
            self.vehicle, self.grid, kept[-1], heading_rad, goals, parked, traffic, detour_m, self._must_arrive
        )
        then = partial(self._routed, self.goals, len(self.goals) - first, odometer_m + keep_m, kept[-1])
        if request.needs_search:
            self._run(request.search, then)
        else:
            then(request.search())

    def _routed(self, goals: list[Point], goals_left: int, from_m: float, start: Point, route: Route | None) -> None:
        first = len(self.goals) - goals_left
        if route is None or goals is not self.goals or first < 0 or not self._splice(from_m, route.points):
            return
        self._marks_m = (self._marks_m + [from_m] * first)[:first] + [from_m + mark_m for mark_m in route.marks_m]
        self._stale = False
        if goals_left and not route.marks_m:  # there is no way out from here
            self._review_at_s, self._stale = self._now_s + PATIENCE_S, True
            self._waiting_since_s, self.waits_for = min(self._waiting_since_s, self._now_s), ""

    def _splice(self, from_m: float, points: list[Point]) -> bool:
        """Unless the robot has passed the place where the new route begins."""
        reservation = self._reservation
        keep_m = from_m - reservation.odometer_m
        if dist(split(reservation.route, keep_m)[0][-1], points[0]) > self.vehicle.margin_m / 100:
            return False
        reservation.redirect(max(0.0, keep_m), points)
        return True


def _close(
    site: InflatedGrid, zones: Collection[Zone], silent: Ground, own: Ground | None, path: list[Point], home: Point
) -> tuple[InflatedGrid, InflatedGrid]:
    """The ground that is open to the team, and the part that this robot can use. If it is alone, that is its own."""
    zoned = site.without_zones(zones)
    if own is not None:
        grid = zoned.within(own)
        return zoned, grid.reached_from(next((point for point in path if grid.fits(point)), path[0]))
    if site.fits(path[0]) and not zoned.fits(path[0]) and zoned.fits(site.snap(home)):
        zoned = zoned.reached_from(site.snap(home))  # so that it leaves a zone on the side of home
    open_ground = zoned.without(silent)
    return open_ground, open_ground.reached_from(path[0])


def _find_refuge(
    grid: InflatedGrid, start: Point, traffic: tuple[Ground, Ground, Ground], wanted: Ground, near_m: float
) -> tuple[list[Point], bool] | None:
    """Nearby and around everyone, or else through juniors, or else through seniors too; and whether it is the last."""
    for choice, ground in enumerate(traffic):
        if route := grid.refuge(start, ground, wanted, math.inf if choice else near_m):
            return route, choice == 2
    return None
