"""The way that a robot may take home when it is cut off, and can ask nobody's consent.

It learns nothing more once it is cut off, and any peer may then stop or die wherever it is. So a way is safe
only if no peer ever sets a wheel on it. Three rules see to that:

1. A way counts once every peer that the robot hears has acknowledged it.
2. A peer's claim is granted either with the robot's acknowledgement, so that the robot knows of it, or while
   the robot is silent, and then it keeps wholly off the robot's ways.
3. The robot sets off only if its way is clear of every claim that it knows of, and of the ways of peers that
   could be setting off too. Of two robots that know each other's ways, the name that sorts first keeps its own.

While all are heard, ways hinder nobody: a robot whose way has been crossed just announces another. Ways keep
to ground where a peer can pass on either side, so that a dead robot's way shuts nobody in.
"""

import math
from collections.abc import Sequence
from functools import lru_cache
from math import dist

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import clear_length, covered
from fieldswarm.navigation.claim import Neighbour
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import Lane, split
from fieldswarm.swarm.messages import MAX_WAY_POINTS, WayHome

_ROUNDING = 0.01  # of a robot's reach: ways are announced in single precision
_BERTHS = (2.5, 2.0, 1.5)  # times the distance that robots must keep apart


def pack(points: Sequence[Point]) -> WayHome:
    return WayHome(points[0], (np.array(points[1:]) - points[0]).astype("<f4").tobytes())


@lru_cache(maxsize=128)
def unpack(way: WayHome) -> tuple[Point, ...]:
    offsets = np.nan_to_num(np.frombuffer(way.offsets, "<f4", len(way.offsets) // 8 * 2)).reshape(-1, 2)
    return way.start, *((way.start[0] + x, way.start[1] + y) for x, y in offsets.clip(-1e9, 1e9).tolist())


def plan_way(
    roads: InflatedGrid,
    claim: Sequence[Point],
    home: Point,
    neighbours: Sequence[Neighbour],
    rivals: Sequence[Lane],
    wishes: Sequence[Lane],
) -> WayHome | None:
    """Along the claim, and on to as near home as wide roads and the rival ways allow. It spares wishes if it can."""
    wide, start = roads.wide, claim[-1]
    goal = wide.snap(home)
    if dist(start, home) <= dist(goal, home) or dist(start, wide.snap(start)) > 2 * wide.clearance_m:
        return None
    ground = [other.lane for other in neighbours]
    ground += [([other.home, wide.snap(other.home)], other.apart_m) for other in neighbours]
    direct = wide.route(start, goal)
    if direct is None:
        return None
    route = _around(wide, direct, [*ground, *rivals, *wishes])
    if wishes and (route is None or dist(route[-1], goal) > roads.clearance_m):
        route = _around(wide, direct, [*ground, *rivals])
    if route is None and rivals and (route := wide.route(start, goal, ground)):
        route = split(route, clear_length(route, [_widened(lane, [start]) for lane in rivals]))[0]
    if route is None or not 1 < len(route) <= MAX_WAY_POINTS - len(claim) or not roads.visible(start, route[1]):
        return None
    return pack([*claim, *route[1:]]) if dist(route[-1], home) < dist(start, home) else None


def onward(way: WayHome, place: Point, reach_m: float, taken: Sequence[Lane]) -> list[Point] | None:
    """The rest of the way from a place on it; None if the place is off it, or the rest is not wholly clear."""
    points = unpack(way)
    lanes = [(path, apart_m * (1 - _ROUNDING)) for path, apart_m in taken]
    for index in reversed(range(len(points) - 1)):
        if covered(place, [(points[index : index + 2], reach_m * _ROUNDING)]):
            # The whole piece counts: a peer that is beside it, even behind, may move along it.
            clear = not covered(points[index], lanes) and clear_length(points[index:], lanes) == math.inf
            return [place, *points[index + 1 :]] if clear else None
    return None


def shuts_in(roads: InflatedGrid, ways: Sequence[WayHome], neighbours: Sequence[Neighbour]) -> bool:
    """Whether a loop in one way, or the gap between two, would hold a neighbour."""
    paths = [unpack(way) for way in ways]
    ring = [*paths[0], *(point for path in paths[1:] for point in reversed(path))]
    return any(
        roads.route(other.claim[-1], other.home, [(path, other.apart_m) for path in paths]) is None
        for other in neighbours
        if other.movable and _surrounds(ring, other.claim[-1]) != _surrounds(ring, other.home)
    )


def _surrounds(ring: Sequence[Point], point: Point) -> bool:
    x, y = point
    sides = zip(ring, [*ring[1:], ring[0]], strict=True)
    crossed = ((ay > y) != (by > y) and x < ax + (y - ay) * (bx - ax) / (by - ay) for (ax, ay), (bx, by) in sides)
    return sum(crossed) % 2 == 1


def _around(wide: InflatedGrid, direct: list[Point], lanes: list[Lane]) -> list[Point] | None:
    """Lanes move, and other ways need room, so it gives them a berth if it can."""
    start, goal = direct[0], direct[-1]
    berths = [_widened(lane, [start, goal]) for lane in lanes]
    if clear_length(direct, berths) == math.inf:
        return direct
    return wide.route(start, goal, berths) or wide.route(start, goal, lanes)


def _widened(lane: Lane, spared: Sequence[Point]) -> Lane:
    wider = ((lane[0], berth * lane[1]) for berth in _BERTHS)
    return next((one for one in wider if not any(covered(point, [one]) for point in spared)), lane)
