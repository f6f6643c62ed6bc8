"""Route searches. They only read what they are given, so they can run beside the control loop."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from math import dist
from typing import NamedTuple

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.bed import DEEP, Bed
from fieldswarm.navigation.grid import NO_GROUND, InflatedGrid
from fieldswarm.navigation.paths import bearing, length, towards, wrap
from fieldswarm.navigation.vehicle import PASSING, Vehicle

ARC_STEP_RAD = 0.35
SHUFFLING = 3.0  # how many times as long a turn takes by going ahead and astern, as along an arc


class Route(NamedTuple):
    points: list[Point]
    marks_m: list[float]  # how far along it each goal is passed


@dataclass(frozen=True)
class RouteRequest:
    vehicle: Vehicle
    grid: InflatedGrid
    start: Point
    heading_rad: float  # on reaching the start
    goals: Sequence[Point]
    parked: Ground  # of robots that will not give way
    berths: Ground = NO_GROUND  # to go round if it can
    traffic: Ground = NO_GROUND  # to go round, if that adds no more than `detour_m`
    detour_m: float = 0.0
    must_arrive: bool = False
    doubtful: Ground = NO_GROUND  # where a silent robot may lie; it goes round that too, if there is a way
    bed: Bed = DEEP

    @property
    def needs_search(self) -> bool:
        line = [self.start, *self.goals]
        in_the_way = Ground.join([self.parked, self.doubtful, self.berths])
        blocked = self.traffic or in_the_way.clear_length(line, self.vehicle.reach_m) < math.inf
        return bool(blocked or self.bed.shelves) or not all(self.grid.visible(a, b) for a, b in pairwise(line))

    def search(self) -> Route | None:
        """None if it was asked to go round traffic, and cannot."""
        if self.doubtful:
            around = Ground.join([self.parked, self.doubtful])
            has_way = all(self._gets_as_near(goal, around) for goal in self.goals[:1])
            return replace(self, parked=around if has_way else self.parked, doubtful=NO_GROUND).search()
        points = [self.start]
        ends = []
        detoured = False
        # Only home is driven to where the robot does not quite fit, since it has stood there.
        snapped = len(self.goals) - self.must_arrive
        for goal in [*map(self.grid.snap, self.goals[:snapped]), *self.goals[snapped:]]:
            if (leg := self._leg(points[-1], goal)) is None:
                break
            if self.traffic.clear_length(leg, self.vehicle.reach_m) < math.inf:
                detour = self._detour(leg)
                if detour is None and not detoured:
                    return None
                leg = detour or leg
                detoured = True
            points += [point for before, point in pairwise(leg) if point != before]
            ends.append(len(points) - 1)
        points, along_m = self._rounded(points)
        return Route(points, [along_m[end] for end in ends])

    def _gets_as_near(self, goal: Point, around: Ground) -> bool:
        """Whether there is a way round this ground; and if it must arrive, one that ends no further from the goal."""
        way = self.grid.route(self.start, goal, around)
        if not (way and self.must_arrive):
            return bool(way)
        direct = self.grid.route(self.start, goal, self.parked) or way
        return dist(way[-1], goal) <= dist(direct[-1], goal) + self.vehicle.arrival_m

    def _leg(self, start: Point, goal: Point) -> list[Point] | None:
        """Where a parked robot shuts the way, it leads up to that robot."""
        leg = self._way(start, goal, self.parked) or self._way(start, goal, NO_GROUND)
        if leg and self.berths.clear_length(leg, self.vehicle.reach_m) < math.inf:
            around = self._way(start, goal, Ground.join([self.parked, self.berths]))
            if (
                around
                and length(around) < length(leg) + PASSING * self.vehicle.reach_m
                and (around[-1] == leg[-1] or not self.must_arrive)
            ):
                return around
        return leg

    def _way(self, start: Point, goal: Point, traffic: Ground) -> list[Point] | None:
        way = self.grid.route(start, goal, traffic)
        return way and self.bed.quickest(self.grid, way, traffic)

    def _detour(self, leg: list[Point]) -> list[Point] | None:
        detour = self._way(leg[0], leg[-1], Ground.join([self.parked, self.traffic]))
        if detour is None or (short_m := dist(detour[-1], leg[-1])) > (0 if self.must_arrive else self.detour_m):
            return None
        around_s, direct_s = (self.vehicle.driving_s(way, self.heading_rad, (0.0, 0.0)) for way in (detour, leg))
        return detour if (around_s - direct_s) * self.vehicle.fleet.speed_m_s + short_m / 2 <= self.detour_m else None

    def _rounded(self, corners: list[Point]) -> tuple[list[Point], list[float]]:
        """With arcs wherever there is room, so that the robot keeps its speed; and how far along each corner is."""
        radius_m = self.vehicle.cruising_radius_m
        others = Ground.join([self.parked, self.traffic])

        def is_clear(line: list[Point]) -> bool:
            visible = all(self.grid.visible(a, b) for a, b in pairwise(line))
            return visible and others.clear_length(line, self.vehicle.reach_m) == math.inf

        points = corners[:1]
        along_m = [0.0]
        for index in range(len(corners) - 1):
            corner, after = corners[index : index + 2]
            heading_rad = bearing(*points[-2:]) if points[1:] else self.heading_rad
            arc = _fillet(points[-2], corner, after, radius_m) if index and radius_m else None
            if arc and is_clear(arc):
                points[-1:] = arc
                along_m[-1] = length(points) - length(arc) / 2
            elif self.vehicle.fleet.turn_radius_m:
                points += _turn_towards(corner, heading_rad, after, radius_m, is_clear)
            points.append(after)
            along_m.append(length(points))
        return points, along_m


def _arc(start: Point, heading_rad: float, turn_rad: float, radius_m: float) -> list[Point]:
    side_rad = math.copysign(math.pi / 2, turn_rad)
    steps = math.ceil(abs(turn_rad) / ARC_STEP_RAD)
    centre = towards(start, heading_rad + side_rad, radius_m)
    return [towards(centre, heading_rad - side_rad + turn_rad * step / steps, radius_m) for step in range(1, steps + 1)]


def _fillet(before: Point, corner: Point, after: Point, radius_m: float) -> list[Point] | None:
    """An arc that cuts the corner, unless it would cut off much."""
    heading_rad = bearing(before, corner)
    turn_rad = wrap(bearing(corner, after) - heading_rad)
    cut_m = radius_m * math.tan(abs(turn_rad) / 2)
    if abs(turn_rad) < ARC_STEP_RAD or cut_m >= min(dist(before, corner), 0.7 * dist(corner, after), 2.5 * radius_m):
        return None
    start = towards(corner, heading_rad, -cut_m)
    return [start, *_arc(start, heading_rad, turn_rad, radius_m)]


def _turn_towards(
    start: Point, heading_rad: float, goal: Point, radius_m: float, is_clear: Callable[[list[Point]], bool]
) -> list[Point]:
    """The shorter arc that ends facing the goal, for a robot that cannot pivot; none if it is no help."""
    turns_rad = []
    for side in (1, -1):
        centre = towards(start, heading_rad + side * math.pi / 2, radius_m)
        if dist(centre, goal) > radius_m:
            leaving_rad = bearing(centre, goal) + side * math.asin(radius_m / dist(centre, goal))
            turns_rad.append(side * (side * (leaving_rad - heading_rad) % math.tau))
    error_rad = abs(wrap(bearing(start, goal) - heading_rad))
    if error_rad > 2 * ARC_STEP_RAD:
        for turn_rad in sorted(turns_rad, key=abs):
            if abs(turn_rad) < SHUFFLING * error_rad and is_clear(
                [start, *(arc := _arc(start, heading_rad, turn_rad, radius_m)), goal]
            ):
                return arc
    return []
