"""Finds the ground that the area's file does not warn of: obstacles, and shallow water."""

import math
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.core.events import Outbox
from fieldswarm.core.method import Context
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid, zone_edges
from fieldswarm.navigation.membership import Membership
from fieldswarm.navigation.navigator import Navigator
from fieldswarm.navigation.paths import bearing, towards
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.track import Track
from fieldswarm.navigation.vehicle import PASSING, SLOW, PoseBuffer, advance
from fieldswarm.swarm.messages import MAX_ZONES, Zone, ZoneList
from fieldswarm.swarm.zones import Zones
from fieldswarm_bridge.protocols import Pose, Sensed

if TYPE_CHECKING:
    from fieldswarm.core.shallows import Sounder

SHALLOWS_PERIOD_S = 30.0
SHALLOWS_GROWTH = 0.05  # of the time so far, if that is longer: an older map changes more slowly
OBSTACLE_LIFE_S = 300.0  # after which the ground is tried again
PUSH_S = 2.0  # of driving that gets it nowhere, beyond its own lag, before a robot takes itself to be blocked
_MOST_NEW_ZONES = 8  # in one control period


class HazardWatch:
    def __init__(
        self,
        context: Context,
        navigator: Navigator,
        reservation: Reservation,
        membership: Membership,
        poses: PoseBuffer,
        zones: Zones,
        outbox: Outbox,
    ) -> None:
        self._context = context
        self._navigator = navigator
        self._reservation = reservation
        self._membership = membership
        self._poses = poses
        self._zones = zones
        self._outbox = outbox
        self._from: tuple[Point, Point] | None = None  # where it last got on, and where it should be by now
        self._trouble = ""
        self._trouble_until_s = -math.inf
        self._count = 0
        self._mapped_at_s = 0.0
        self._checked_grid = navigator.grid  # for whether guesses have shut it in
        self._track = Track()
        self._leaving = False
        self._sounder: Sounder | None = None
        self._searching: Callable[[], bool] = bool
        if context.mission.fleet.min_depth_m:
            from fieldswarm.core import shallows

            self._channel = context.mission.depth_channel
            self._sounder = shallows.Sounder(
                navigator.vehicle, min(1.0, context.mission.channels[self._channel].period_s)
            )
            self._sounder.recall(shallows.latest_soundings(context.log, context.name, self._channel))
            self._track = self._sounder.track

    def trouble(self, time_s: float) -> str:
        return self._trouble if time_s < self._trouble_until_s else ""

    @property
    def blind(self) -> bool:
        """Its sounder is dead, so it keeps to water that boats have travelled."""
        return bool(self._sounder and self._sounder.dead)

    def watch(self, time_s: float, pose: Pose, sensed: Sensed, home: Point) -> float:
        """Close the ground that it finds, and return the speed that is safe here."""
        if felt := self._felt(time_s, pose):
            self._close_obstacle(time_s, *felt, felt=True)
            if self._leaving:  # the way that it came by is open no more
                self._track.points.clear()
                if self._navigator.vehicle.drifts:
                    self._navigator.retrace([])
        for seen in self._seen(sensed) if sensed.obstacles else ():
            self._close_obstacle(time_s, *seen, felt=False)
        if self._sounder:
            return self._sound(self._sounder, time_s, pose, sensed, home)
        if not self._navigator.retracing:
            self._track.extend(pose[1:3], self._navigator.vehicle.reach_m)
        self._leave_if_shut_in(home)
        return math.inf

    @property
    def _flow_m_s(self) -> float:
        return max(0.0, self._poses.learner_for(self._navigator.vehicle).strongest_flow())

    def _new_name(self) -> str:
        self._count += 1
        return f"{self._context.name}/{self._membership.boot % 2**16:x}/{self._count}"

    def _close_obstacle(self, time_s: float, centre: Point, radius_m: float, felt: bool) -> None:
        until_s = time_s + OBSTACLE_LIFE_S
        self._close(Zone(self._new_name(), time_s, "obstacle", ((centre,),), radius_m, until_s, felt=felt))

    def _close(self, zone: Zone) -> None:
        if len(self._zones.all) < 0.9 * MAX_ZONES:  # the rest are the operator's
            self._zones.merge([zone], zone.at_s)
            self._outbox.send(ZoneList(self._membership.mission, (zone,)))

    def _sound(self, sounder: "Sounder", time_s: float, pose: Pose, sensed: Sensed, home: Point) -> float:
        navigator = self._navigator
        table = self._context.mission.channels[self._channel]
        here = pose[1:3]
        vehicle = navigator.vehicle
        names = {(table.source or table.name).casefold(), *([] if self._channel else [""])}
        moved = advance(pose, self._poses.motion, self._poses.current, vehicle.period_s)
        depths = (reading for reading in sensed.readings if reading.channel.casefold() in names)
        sounder.vehicle = vehicle
        sounder.update(time_s, here, math.dist(here, moved[1:3]), depths, not navigator.retracing)
        if sounder.dead:
            return self._keep_to_travelled_water()
        navigator.known_water = None
        least_m = vehicle.fleet.min_depth_m or 0.0
        flow_m_s = self._flow_m_s
        if math.dist(here, home) < PASSING * vehicle.reach_m:  # it was launched here, however shallow that is
            least_m = min(least_m, 0.8 * (sounder.launch_depth_m or least_m))
        if not navigator.retracing and (way := sounder.way_back(least_m, flow_m_s)):
            centre = towards(here, bearing(way[0], here), 2 * vehicle.reach_m - vehicle.margin_m)
            centre = sounder.off_its_track(centre, here, 2 * (vehicle.reach_m + navigator.site.slack_m))
            self._close(Zone(self._new_name(), time_s, "shallows", ((centre,),), vehicle.reach_m))
            navigator.retrace(way, Ground([centre], vehicle.reach_m))
            self._map_shallows(time_s, home, at_once=True)
        self._leave_if_shut_in(home)
        self._map_shallows(time_s, home)
        backs_off = navigator.retracing and not self._leaving
        speed_m_s = max(sounder.safe_speed_m_s(least_m, flow_m_s), SLOW * vehicle.fleet.speed_m_s * backs_off)
        if speed_m_s < vehicle.fleet.speed_m_s / 20:
            self._trouble = "it waits for a depth that it can trust"
            self._trouble_until_s = time_s + vehicle.delay_s
        return speed_m_s

    def _leave_if_shut_in(self, home: Point) -> None:
        """It came through the ground that has since been closed on a guess, so it may go back through that."""
        navigator = self._navigator
        reservation = self._reservation
        if self._leaving:
            if self._barred().clear_length(reservation.path, navigator.vehicle.reach_m) < math.inf:
                navigator.retrace([])
            if not navigator.retracing:
                self._leaving = False
                navigator.renew_ground()
        if navigator.grid is self._checked_grid or navigator.retracing or navigator.lane or self._searching():
            return
        self._checked_grid = navigator.grid

        def leave(homeward: InflatedGrid) -> None:
            is_shut_in = not homeward.fits(navigator.grid.snap(reservation.route[0]))
            is_free = not (navigator.retracing or navigator.lane)
            if is_shut_in and is_free and (way := self._track.way_to(homeward, self._barred())):
                navigator.retrace(way)
                self._leaving = True

        if any(map(_is_guess, self._zones.all)):
            # Shallows are worth leaving for the rest of its own ground; an obstacle only if it bars every way home.
            own = reservation.spare if navigator.confined and self._sounder else None
            self._searching = self._outbox.search(partial(_homeward, navigator.zoned, own, home), leave)

    def _barred(self) -> Ground:
        return zone_edges([zone for zone in self._zones.all if not _is_guess(zone)])

    def _keep_to_travelled_water(self) -> float:
        from fieldswarm.core.shallows import travelled_water

        navigator = self._navigator
        if navigator.known_water is None and not self._searching():
            work = partial(travelled_water, self._context.log.snapshot(), navigator.site)
            self._searching = self._outbox.search(work, partial(setattr, navigator, "known_water"))
        return SLOW * navigator.vehicle.fleet.speed_m_s if navigator.keeps_to_known_water else 0.0

    def _map_shallows(self, time_s: float, home: Point, at_once: bool = False) -> None:
        """Now and then, each works out the bed. One closes shallows for all, as does any that has just turned away."""
        from fieldswarm.core.shallows import likely_bed, shallow_places

        def found(places: list[Point]) -> None:
            rings = tuple((place,) for place in places[:MAX_ZONES])
            known = next((zone.rings for zone in self._zones.all if zone.name == "shallows"), ())
            if len(set(rings) ^ set(known)) > len(known) / 10:
                self._close(Zone("shallows", time_s, "shallows", rings))

        context = self._context
        membership = self._membership
        period_s = 0.0 if at_once else max(SHALLOWS_PERIOD_S, SHALLOWS_GROWTH * time_s)
        if time_s - self._mapped_at_s < period_s:
            return
        self._mapped_at_s = time_s
        navigator = self._navigator
        soundings = context.log.snapshot(), context.earlier, self._channel
        bed = partial(likely_bed, *soundings, navigator.site, navigator.vehicle, self._flow_m_s)
        self._outbox.run_job(bed, partial(setattr, navigator, "bed"))
        if context.live_map and (
            at_once
            or self._reservation.alone
            or all(name > membership.name for name, peer in membership.heard().items() if peer.beat.working)
        ):
            homes = [home, *(held.home for _, _, held in membership.placed())]
            least_m = navigator.vehicle.fleet.min_depth_m or 0.0
            places = partial(shallow_places, context.live_map.snapshot(), self._channel, navigator.site, least_m, homes)
            self._outbox.run_job(places, found)

    def _felt(self, time_s: float, pose: Pose) -> tuple[Point, float] | None:
        """A robot that drives and gets nowhere has met something, just ahead."""
        vehicle = self._navigator.vehicle
        fleet = vehicle.fleet
        if not (driving := self._navigator.follower.driving):
            return None
        start, expected = self._from or (pose[1:3], pose[1:3])
        attainable = driving._replace(forward_m_s=min(driving.forward_m_s, fleet.speed_m_s))
        reckoned = Pose(time_s, *expected, pose.heading_rad)
        expected = advance(reckoned, attainable, self._poses.current, vehicle.period_s)[1:3]
        self._from = start, expected
        enough_m = fleet.speed_m_s * (PUSH_S + 2 * vehicle.delay_s) + 2 * fleet.position_error_m
        if math.dist(start, pose[1:3]) > enough_m / 4:
            self._from = None
        if self._from is None or math.dist(start, expected) < enough_m:
            return None
        # If it has met something here before, that is larger than it thought.
        radius_m = 2 * fleet.radius_m
        spot = Ground([pose[1:3]], 2 * vehicle.reach_m)
        radius_m *= (
            1
            + min(2, sum(zone.source == "obstacle" and zone_edges([zone]).gap(spot) < 0 for zone in self._zones.all))
            / 2
        )
        centre = towards(pose[1:3], bearing(start, expected), fleet.radius_m + radius_m)
        self._from = None
        self._trouble_until_s = time_s + 5 * PUSH_S
        self._trouble = "something blocks it at ({:.1f}, {:.1f}); it is trying another way".format(*centre)
        if not vehicle.drifts:  # any way but back may meet the same thing again
            behind = towards(pose[1:3], bearing(expected, start), fleet.radius_m)
            self._navigator.retrace([self._navigator.site.snap(behind)])
        return centre, radius_m

    def _seen(self, sensed: Sensed) -> list[tuple[Point, float]]:
        """A scanner also sees walls, peers and what is already known."""
        vehicle = self._navigator.vehicle
        found = list[tuple[Point, float]]()
        known = [zone_edges([zone for zone in self._zones.all if zone.source == "obstacle" and not zone.felt])]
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


def _is_guess(zone: Zone) -> bool:
    return zone.felt or zone.source == "shallows"


def _homeward(zoned: InflatedGrid, own: Ground | None, home: Point) -> InflatedGrid:
    """The part of a robot's ground that comes nearest to its home."""
    ground = zoned if own is None else zoned.within(own)
    return ground.reached_from(ground.snap(home))
