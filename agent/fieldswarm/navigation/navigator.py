"""Takes a robot through its waypoints: keeps a route ahead of it, reserves that as it goes, and gives way."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from math import dist
from typing import Any

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.bed import DEEP
from fieldswarm.navigation.follower import Follower
from fieldswarm.navigation.grid import NO_GROUND, InflatedGrid, zone_edges
from fieldswarm.navigation.hindrances import first_met
from fieldswarm.navigation.membership import Membership, Peer
from fieldswarm.navigation.paths import bearing, length, project, split, towards
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.routing import Route, RouteRequest
from fieldswarm.navigation.timetable import Lane, Timetable
from fieldswarm.navigation.usable import Closures, usable_ground
from fieldswarm.navigation.vehicle import HORIZON_S, PASSING, SLOW, STILL, USUAL_FLOW, PoseBuffer, Vehicle
from fieldswarm.navigation.yielding import FIRST_HEARD_RANK, NEXT_RANK, Neighbour, Traffic
from fieldswarm.swarm.messages import MAX_PATH_POINTS, NO_RANK, Zone
from fieldswarm_bridge.protocols import Pose, Velocity

RENEWAL = 0.7  # of the horizon, under which it asks for more path
REVIEW_S = 0.4
PATIENCE_S = 1.5  # before a waiting robot takes a rank, and between its tries at a way round
_BLOCKED_S = 4 * PATIENCE_S  # before it gives up a refuge, or a way back
GIVE_UP_S = 45.0  # before it skips the waypoint
_COMPASS_RAD = np.linspace(0, math.tau, 8, endpoint=False).tolist()

Search = Callable[[Callable[[], Any], Callable[[Any], None]], Callable[[], bool]]  # as `Outbox.search`


class Navigator:
    def __init__(
        self,
        vehicle: Vehicle,
        site: InflatedGrid,
        reservation: Reservation,
        membership: Membership,
        poses: PoseBuffer,
        timetable: Timetable,
        search: Search,
    ) -> None:
        self._timetable = timetable
        self._reservation = reservation
        self._membership = membership
        self._poses = poses
        self._search = search
        self.goals: list[Point] = []
        self.rank = NO_RANK
        self._turn_lasts_m = 0.0  # on the odometer; its rank ends at the first goal beyond, so that nobody starves
        self.retreats = 0
        self.berths = NO_GROUND  # the peers' homes, which it goes round if it can
        self.parked = NO_GROUND  # of the peers nearby that will not give way
        self.free_speed_m_s = math.inf  # at which traffic and hazards let it get on just now
        self.spare_charge_s = math.inf  # beyond the trip home; it limits a detour round traffic
        self.known_water: Ground | None = None  # that it must keep to, while it cannot sound
        self.bed = DEEP  # until soundings show otherwise
        self.lane: Lane | None = None  # while it takes its turn on the way home
        self._marks_m: list[float] = []  # the odometer's reading at each goal that is on the route
        self._must_arrive = self._halted = False
        self._searching: Callable[[], bool] = bool
        self._others = NO_GROUND  # that peers nearby hold
        self._lapsed = NO_GROUND  # where silent peers may lie
        self._squeeze_m = 0.0  # how much nearer than usual it may pass the homes of silent peers, which shut it in
        self._stale = True  # the route was made for other goals or other ground
        self._yield_rank: float | None = None  # set while the route leads to a refuge
        self._rejoins_m = -math.inf  # on the odometer: the end of the way back from where it was pushed
        self._pushed = False  # if not, it goes back of its own accord
        self._hazard = NO_GROUND  # that it goes back from
        self._now_s = 0.0
        self._search_s = 0.0
        self._waiting_since_s = math.inf
        self._waits_in_vain = False  # for long, and nobody is leaving its way
        self._review_at_s = self._detour_at_s = -math.inf
        self._offshore = site.inset(vehicle.launch_room_m - vehicle.reach_m)
        self._driven_s = 0.0
        self.refit(vehicle, site)

    def refit(self, vehicle: Vehicle, site: InflatedGrid) -> None:
        self.vehicle = vehicle
        self.site = site
        self.follower = Follower(vehicle, self._poses)
        self.zoned = self.grid = site  # without zones; and the part of that which it can use now
        self._closures: Closures | None = None  # what `grid` was made for
        self.confined = False  # `grid` is its own ground alone
        self._horizon_m = vehicle.fleet.speed_m_s * HORIZON_S
        self._reservation.resize(vehicle.reach_m, site.slack_m)

    @property
    def idle(self) -> bool:
        return not self.goals and self._yield_rank is None and length(self._reservation.route) <= self.vehicle.arrival_m

    @property
    def has_ground(self) -> bool:
        """Whether `grid` is the one for its present lane and known water."""
        made = self._closures
        return made is not None and made.known_water is self.known_water and self.lane in (None, made.own)

    @property
    def hemmed_in(self) -> bool:
        """Whether most of the site is closed to it, since it or a peer is silent."""
        someone_silent = self.confined or bool(self._closures and self._closures.peers)
        return someone_silent and self.grid.free_m2 < self.zoned.free_m2 / 2

    @property
    def keeps_to_known_water(self) -> bool:
        return self.known_water is not None and self.has_ground and not self._stale

    @property
    def waited_s(self) -> float:
        return max(0.0, self._now_s - self._waiting_since_s)

    def announced_want(self) -> tuple[list[Point], float]:
        rank = self.rank if self._yield_rank is None else self._yield_rank
        if rank == NO_RANK:
            return [], rank
        turn_ends_m = next((mark_m for mark_m in self._marks_m if mark_m >= self._turn_lasts_m), math.inf)
        want_m = min(2 * self._horizon_m + PASSING * self.vehicle.reach_m, turn_ends_m - self._reservation.odometer_m)
        # Beyond a robot that will not or cannot give way, it would only keep others off ground that it cannot reach.
        want_m = min(want_m, self.parked.clear_length(self._reservation.route, self.vehicle.reach_m))
        if self._waits_in_vain:
            want_m = min(want_m, 2 * self.vehicle.reach_m)
        return split(self._reservation.route, want_m)[0][:MAX_PATH_POINTS], rank

    def drive(self, waypoints: Sequence[Point], must_arrive: bool = False) -> None:
        """Replace the waypoints. Unless it must arrive, the robot skips one that stays out of reach."""
        self.goals = list(waypoints)
        self._marks_m = []
        self._must_arrive = must_arrive
        self._stale = True
        self._review_at_s = -math.inf

    def retrace(self, track: Sequence[Point], hazard: Ground = NO_GROUND) -> None:
        """Go back through these places before anything else."""
        self._hazard = hazard
        reservation = self._reservation
        reservation.redirect(reservation.odometer_m, [reservation.route[0], *track])
        self._pushed = False
        self.follower = Follower(self.vehicle, self._poses)  # one that has stalled is ready to stray
        self._rejoins_m = reservation.odometer_m + length(reservation.route)
        self._waiting_since_s = math.inf
        self._yield_rank = None
        self.drive(self.goals, self._must_arrive)

    def renew_ground(self) -> None:
        """Work `grid` out again. It holds only what the robot could reach before it crossed a zone."""
        self._closures = None

    @property
    def retracing(self) -> bool:
        return self._rejoins_m > self._reservation.odometer_m + self.vehicle.arrival_m

    @property
    def _backs_off_m(self) -> float:
        """What is left of its way back from a hazard; infinite if it is on none."""
        return self._rejoins_m - self._reservation.odometer_m if self.retracing and not self._pushed else math.inf

    def halt(self, pose: Pose | None, keeps_station: bool) -> Velocity:
        """Give back the path beyond its stopping place, and keep the waypoints."""
        keeps_station &= self.vehicle.drifts
        if not (self._halted and keeps_station):
            self._reservation.release(self.vehicle.fleet.response_s * abs(self._poses.motion.forward_m_s))
        self._halted = True
        self._waiting_since_s = math.inf
        self.rank = NO_RANK
        self._yield_rank = None
        self._stale = True
        self.follower.driving = None
        if pose is None:
            return STILL
        self._locate(pose, keeps_station)
        return self._follow(self._reservation.path, pose, math.inf) if keeps_station else STILL

    def move(self, now_s: float, pose: Pose, home: Point, zones: Collection[Zone], limit_m_s: float) -> Velocity:
        self._now_s = now_s
        self._halted = False
        self._driven_s += self.vehicle.period_s
        self._locate(pose, True)
        if now_s >= self._review_at_s:
            self._review_at_s = now_s + REVIEW_S
            self._review(pose, home, zones)
        path = self._reservation.path
        if self._lapsed and self._lapsed.gap(Ground(path[:1], self.vehicle.reach_m)) < 0:
            limit_m_s = min(limit_m_s, SLOW * self.vehicle.fleet.speed_m_s)
        held_up = self.retracing or self._yield_rank is not None or self._waiting_since_s < math.inf
        self.free_speed_m_s = 0.0 if held_up else limit_m_s
        further_m = max(0.0, length(self._reservation.route) - self._reservation.held_m)
        return self._follow(path, pose, limit_m_s, further_m)

    def astray(self, pose: Pose) -> str:
        """How it is not where it should be, if so."""
        here = pose.x_m, pose.y_m
        if not self.site.fits(here):
            rim = [towards(here, angle_rad, self.vehicle.fleet.radius_m) for angle_rad in _COMPASS_RAD]
            if not self.site.area.contains(np.array(rim)).all():
                return "it is over the edge of the area"
        path = self._reservation.path
        most_m = self.vehicle.tolerance_m
        off_path = dist(here, path[0]) > most_m and Ground(path).gap(Ground([here])) > most_m
        return "it has been carried off its ground" if off_path or (self._pushed and self.retracing) else ""

    def peer_in_the_way(self) -> str:
        """The first along its route that it has to keep off."""
        membership = self._membership
        grounds = [(name, peer.claimed(membership.silent(peer))) for name, peer, _ in membership.placed()]
        grounds += [(other.name, other.path) for other in self._unseen()]
        seniors = self._traffic().seniors(self.announced_want()[1])
        grounds += [(other.name, Ground(other.want, other.reach_m)) for other in seniors]
        return first_met(grounds, self._reservation.route, self.vehicle.reach_m)

    def is_lost(self, pose: Pose) -> bool:
        """Whether it is out of the free ground, with no known way back."""
        return self._rejoins_m <= self._reservation.odometer_m and not self.site.admits(pose[1:3])

    def _follow(self, path: list[Point], pose: Pose, limit_m_s: float, further_m: float = 0.0) -> Velocity:
        # The zone that it has just closed lies where it guessed the hazard, and only its own track is known to be safe.
        # So it may be within its margin of that zone, but keeps its hull out, as it does of a peer's ground.
        backs_off = self._backs_off_m < math.inf
        self.follower.grid = self.site if backs_off else self.zoned
        self.follower.bounds = self.follower.grid if backs_off or self.lane else self.grid
        self.follower.others = Ground.join([self._others, self._hazard]) if backs_off else self._others
        return self.follower.follow(path, pose, limit_m_s, further_m)

    def _locate(self, pose: Pose, steering: bool) -> None:
        reservation = self._reservation
        vehicle = self.vehicle
        here = (pose.x_m, pose.y_m)
        stride_m = vehicle.fleet.speed_m_s * vehicle.steering_s
        if reservation.held_m:
            route = reservation.route
            driven_m = project(route, here, min(reservation.held_m, vehicle.window_m))
            if (
                route[2:] and dist(here, route[1]) <= vehicle.arrival_m / 2
            ):  # or it might never quite pass a sharp corner
                driven_m = max(driven_m, min(dist(route[0], route[1]), reservation.held_m))
            reservation.advance(driven_m)
        while self._marks_m and self._marks_m[0] <= reservation.odometer_m + vehicle.arrival_m:
            if self._marks_m[0] >= self._turn_lasts_m:
                self.rank = NO_RANK
            del self._marks_m[0], self.goals[0]
        if self.rank == NO_RANK:
            self._turn_lasts_m = reservation.odometer_m + self._horizon_m
        place = reservation.route[0]
        if dist(here, place) > vehicle.tolerance_m + stride_m:
            self._rejoins_m = max(self._rejoins_m, reservation.odometer_m)
            way_back_m = dist(here, place) + self._rejoins_m - reservation.odometer_m
            nudged = steering and self.site.visible(here, self.site.snap(place))
            if way_back_m < 2 * PASSING * vehicle.reach_m and (nudged or not self.site.fits(here)):
                onward_m = min(reservation.held_m, vehicle.window_m)
                if nudged and self.zoned.visible(here, split(reservation.route, onward_m)[1][0]):
                    reservation.advance(onward_m)  # so that it rejoins its path at a slant
                reservation.lead_back_from(here)
                self._pushed = True
            else:
                reservation.stand_at(here)
                self._marks_m = []
                self._rejoins_m = -math.inf
                self._stale = True
                self._yield_rank = None

    def _review(self, pose: Pose, home: Point, zones: Collection[Zone]) -> None:
        reservation = self._reservation
        membership = self._membership
        vehicle = self.vehicle
        fixed = [peer for _, peer, _ in membership.placed() if self._closes_ground(peer)]
        taken = Ground.join(peer.claimed(membership.silent(peer)) for peer in fixed)
        self._lapsed = Ground.join(peer.lapsed for peer in fixed)
        if self._squeeze_m or self.waited_s:
            self._squeeze_if_shut_in()
        traffic = self._traffic()
        self.parked = traffic.parked
        self._waits_in_vain = self.waited_s > GIVE_UP_S and not traffic.gives_way_to(self.rank)
        reservation.keep_clear(Ground.join([traffic.parked, taken]))
        reservation.room_m = vehicle.fleet.run_on_s * math.hypot(*self._poses.motion[:2])
        self._others = Ground.join([traffic.paths, taken])
        if reservation.alone and not self.lane:
            self._others = membership.claims()
        if self._searching():
            return
        spare = reservation.spare if self._must_arrive else reservation.working_ground
        own = self.lane or spare if reservation.alone else None
        of_peers = [(peer.holding and peer.holding.token, peer.removed, not peer.lapsed) for peer in fixed]
        closures = Closures(self.known_water, zones, own, of_peers)
        if closures != self._closures:
            reservation.release(zone_edges(zones).clear_length(reservation.path, vehicle.reach_m))
            for peer in fixed:
                reservation.make_way_for(peer)
            work = partial(usable_ground, self.site, closures, taken, reservation.path, home)
            self._run(work, partial(self._ground_changed, closures))
        elif not reservation.asking and not self._give_way(traffic):
            self._go_on(pose, traffic, taken)

    def _closes_ground(self, peer: Peer) -> bool:
        """A silent peer does. A robot that is alone has allowed for those, but not for one that it hears has halted."""
        if not self._reservation.alone:
            return self._membership.silent(peer)
        return self._reservation.linked and peer.halted and not self._membership.silent(peer)

    def _unseen(self) -> list[Neighbour]:
        """With enough notice to drive its path, even where it has to go slowly, turn round and get out of their way."""
        driving_s = HORIZON_S / (SLOW if self._lapsed else 1.0) + HORIZON_S
        notice_s = driving_s + self.vehicle.turning_s(math.pi)
        return list(self._timetable.neighbours(self._now_s, notice_s, self._squeeze_m))

    def _traffic(self) -> Traffic:
        reach_m = self.vehicle.reach_m
        if self._reservation.alone:
            # It cannot ask anyone to give way, but a peer that it still hears may have turned up on its ground.
            heard = self._membership.in_earshot() if self._reservation.linked else ()
            parked = Ground.join([self.lane.parked if self.lane else NO_GROUND, *(peer.last_seen for peer in heard)])
            return Traffic(self._membership.name, [], parked, reach_m)
        range_m = 3 * self._horizon_m + 2 * PASSING * reach_m
        unseen = self._unseen()
        return Traffic.around(self._membership, self._reservation.route[0], range_m, reach_m, unseen)

    def _run(self, work: Callable[[], Any], then: Callable[[Any], None]) -> None:
        def done(began_s: float, result: Any) -> None:
            self._search_s = self._now_s - began_s
            self._review_at_s = -math.inf
            then(result)

        self._searching = self._search(work, partial(done, self._now_s))

    def _ground_changed(self, closures: Closures, grids: tuple[InflatedGrid, InflatedGrid]) -> None:
        if grids[1].clearance_m == self.site.clearance_m:
            self._closures = closures
            self.confined = closures.own is not None
            self.zoned, self.grid = grids
            self._stale = True
            self._yield_rank = None

    def _give_way(self, traffic: Traffic) -> bool:
        """Returns whether it has begun to search for a refuge."""
        reservation = self._reservation
        vehicle = self.vehicle
        arrived = length(reservation.route) <= vehicle.arrival_m
        patience_s = GIVE_UP_S if traffic.gives_way_to(self._yield_rank) else _BLOCKED_S
        if self._yield_rank is not None and (arrived or self.waited_s > patience_s):
            self._yield_rank = None
            self._stale = True
            self._waiting_since_s = math.inf
        if self.retracing and self.waited_s > _BLOCKED_S:  # the way back has closed, and a route may find another
            self._rejoins_m = -math.inf
            self._stale = True
        if self._backs_off_m < math.inf:
            return False
        want, rank = self.announced_want()
        yielding = self._yield_rank is not None
        if want and not yielding and (arrived or traffic.paths.gap(Ground(want, 2 * vehicle.reach_m)) > 0):
            self.rank = rank = NO_RANK  # it is through
        if not traffic.neighbours or not (
            pusher := traffic.pusher((reservation.route if yielding else reservation.path)[-1], rank)
        ):
            return False
        if not yielding and self.waited_s <= _BLOCKED_S and traffic.leads_out(reservation.route, pusher):
            self.rank = pusher.rank + NEXT_RANK
            return False
        reservation.release(self._lead_m())
        search = partial(
            traffic.find_refuge, self.grid, reservation.path[-1], pusher, self._horizon_m, vehicle.arrival_m
        )
        self._run(search, partial(self._retreat, pusher.name, reservation.odometer_m + reservation.held_m))
        return True

    def _retreat(self, pusher: str, from_m: float, found: tuple[list[Point], float] | None) -> None:
        if found is None:
            peer = self._membership.peers.get(pusher)
            if peer and self._membership.silent(peer):  # it will not stop, so its ground is safer than its way
                peer.lapse()
            self._review_at_s = self._now_s + REVIEW_S
        elif self._reservation.redirect(from_m, found[0]):
            self._marks_m = []
            self._waiting_since_s = math.inf
            self._yield_rank = found[1]
            self._rejoins_m = min(self._rejoins_m, from_m)
            self.retreats += 1

    def _lead_m(self) -> float:
        """How much path it uses up while a new route is found and reserved."""
        speed_m_s = math.hypot(*self._poses.motion[:2]) + math.hypot(*self._poses.current)
        return speed_m_s * (self.vehicle.delay_s + self.vehicle.period_s + self._search_s)

    def _go_on(self, pose: Pose, traffic: Traffic, taken: Ground) -> None:
        reservation = self._reservation
        vehicle = self.vehicle
        yielding = self._yield_rank is not None
        runs_short = len(self._marks_m) < len(self.goals) and length(reservation.route) < 3 * self._horizon_m
        # It goes back whether or not there is a way on from there.
        backs_first = reservation.held_m + vehicle.arrival_m < self._backs_off_m < math.inf
        if not (yielding or (backs_first and self.known_water is None)) and (self._stale or runs_short):
            self._route(pose, traffic)
            if self._searching() or self._stale:
                return
        ahead = split(reservation.route, reservation.held_m)[1]
        allowed_m = self._horizon_m if reservation.licence_m is None else min(self._horizon_m, reservation.licence_m)
        allowed_m = min(allowed_m, self._backs_off_m)  # or a route that turns back on itself would be cut short
        more_m = min(allowed_m - reservation.held_m, length(ahead))
        if (
            reservation.held_m > RENEWAL * self._horizon_m
            or more_m <= 0
            or self._is_too_soon_for(split(ahead, more_m)[0])
        ):
            self._waiting_since_s = math.inf
            return
        rank = self.announced_want()[1]
        if yielding and self.waited_s >= PATIENCE_S:  # the senior that bars its retreat may be waiting for it
            rank = min(rank, FIRST_HEARD_RANK)
        in_the_way = traffic.to_keep_off(ahead, rank, self._horizon_m)
        clear_m = Ground.join([in_the_way, taken]).clear_length(ahead, vehicle.reach_m)
        free_m = reservation.held_m + clear_m if clear_m < more_m else math.inf
        self._waiting_since_s = min(self._waiting_since_s, self._now_s) if free_m <= 2 * vehicle.arrival_m else math.inf
        if self.waited_s > GIVE_UP_S and self.goals and not self._must_arrive:
            self.drive(self.goals[1:])
            self._waiting_since_s = math.inf
            self.rank = NO_RANK
        elif self.waited_s >= PATIENCE_S:
            self.rank = min(self.rank, self._now_s)
        if free_m < RENEWAL * self._horizon_m and not yielding and self._now_s >= self._detour_at_s:
            self._detour_at_s = self._now_s + PATIENCE_S
            # One that has parked since the route was made will not give way, so any way round it will do.
            self._stale |= traffic.parked.clear_length(ahead, vehicle.reach_m) <= clear_m
            self._route(pose, traffic, NO_GROUND if self._stale else in_the_way)
        elif clear_m >= min(more_m, vehicle.arrival_m):
            reservation.extend(min(more_m, clear_m))

    def _squeeze_if_shut_in(self) -> None:
        """A silent peer stays at its home for good. To get by, it gives up its own margin, little by little."""
        margin_m = self.vehicle.margin_m
        near = Ground(self._reservation.route[:1], self.vehicle.reach_m + 2 * margin_m)
        if not self._must_arrive or self._timetable.arrived(self._now_s).gap(near) > 0:
            self._squeeze_m = 0.0
        elif self.waited_s > _BLOCKED_S:
            self._squeeze_m = min(margin_m, self._squeeze_m + margin_m * REVIEW_S / _BLOCKED_S)

    def _is_too_soon_for(self, way: list[Point]) -> bool:
        """A gentle start: a boat keeps its launch's room until it knows the current, and in a strong one its hull."""
        vehicle = self.vehicle
        strong = math.hypot(*self._poses.current) > USUAL_FLOW * vehicle.fleet.speed_m_s
        learning_s = vehicle.slack_s if strong else vehicle.parking_s
        if not vehicle.drifts or self._must_arrive or self._driven_s > learning_s:
            return False
        before_m, after_m = (dist(place, self._offshore.snap(place)) for place in (way[0], way[-1]))
        return after_m > before_m + vehicle.arrival_m

    def _route(self, pose: Pose, traffic: Traffic, in_the_way: Ground = NO_GROUND) -> None:
        """Add to the route; or make it anew, if it is stale or there is traffic to go round."""
        reservation = self._reservation
        vehicle = self.vehicle
        odometer_m = self._reservation.odometer_m
        if self._stale or in_the_way:
            keep_m = min(reservation.held_m, self._lead_m())
            first = 0
        else:  # from before its last corner, so that this can be rounded
            keep_m = max(reservation.held_m, length(reservation.route[:-1]))
            first = max(0, len(self._marks_m) - 1)
        kept = split(reservation.route, max(keep_m, self._rejoins_m - odometer_m))[0]
        if reservation.alone and not (self.lane or self.grid.fits(kept[-1])):
            kept = max(kept, reservation.path, key=length)  # which leads onto its ground, and to the start of its way
        from_m = odometer_m + length(kept)
        passed = Ground(kept, vehicle.cruising_radius_m)
        first = max(first, sum(mark_m < from_m - vehicle.arrival_m for mark_m in self._marks_m))
        # Going back for a waypoint that it has all but passed would cost a robot that steers a whole turn.
        while first + 1 < len(self.goals) and passed.gap(Ground([self.goals[first]])) < 0:
            first += 1
        goals = self.goals[
            first : first + max(2, len(split([kept[-1], *self.goals[first:]], 4 * self._horizon_m)[0]) - 1)
        ]
        heading_rad = bearing(*kept[-2:]) if length(kept) > vehicle.arrival_m else pose.heading_rad
        detour_s = 2 * PATIENCE_S + min(self.waited_s, self.spare_charge_s)
        detour_m = vehicle.fleet.speed_m_s * detour_s + PASSING * vehicle.reach_m
        request = RouteRequest(
            vehicle,
            self.grid,
            kept[-1],
            heading_rad,
            goals,
            traffic.parked,
            self.berths,
            in_the_way,
            detour_m,
            self._must_arrive,
            Ground.join(peer.last_seen for peer in self._membership.peers.values() if peer.gone),
            self.bed if self._must_arrive and not self.lane else DEEP,
        )
        then = partial(self._routed, self.goals, len(self.goals) - first, from_m)
        if request.needs_search:
            self._run(request.search, then)
        else:
            then(request.search())

    def _routed(self, goals: list[Point], goals_left: int, from_m: float, route: Route | None) -> None:
        first = len(self.goals) - goals_left
        if route and goals is self.goals and first >= 0 and self._reservation.redirect(from_m, route.points):
            self._marks_m = (self._marks_m + [from_m] * first)[:first] + [from_m + mark_m for mark_m in route.marks_m]
            self._stale = bool(goals_left and not route.marks_m)
            self._rejoins_m = min(self._rejoins_m, from_m)
            if self._stale:  # there is no way out from here
                self._review_at_s = self._now_s + PATIENCE_S
                self._waiting_since_s = min(self._waiting_since_s, self._now_s)
