"""Turns a survey's lines into a route for each robot, and finds the spacing that fits a time."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Point
from fieldswarm.mapping.cells import nearest_point, resampled
from fieldswarm.navigation._native import Ground, SearchGrid
from fieldswarm.navigation.follower import CREEP
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import bearing, length, split
from fieldswarm.navigation.sweep import MOST_LINES, Driver, Line, dots, share_lines, through
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.survey.coverage import Site, finest_spacing_m

PIECES_A_ROBOT = 6  # at least, so that the shares can be made even
OVERHEAD = 1.1  # the time that a fleet takes for its routes, with detours and second tries, over that at full speed
SPACINGS_TRIED = 6
WIDEST = 2.5  # times the spacing that robots could reach if they lost no time between lanes
MOST_LANES = 200  # across the area, if the spacing is left to the planner


def routes_over(
    lines: Sequence[Line],
    site: Site,
    grid: InflatedGrid,
    drivers: Sequence[Driver],
    so_far: Sequence[Line] = (),
    effort: float = 1.0,
) -> list[Line]:
    """The search sets out from the routes so far, so that robots keep to them unless there is a better way."""
    longest_m = max(sum(map(length, lines)) / (PIECES_A_ROBOT * len(drivers)), 2 * site.spacing_m)
    pieces = [piece for line in lines for piece in cut(line, longest_m)]
    pieces.sort(key=lambda piece: min(math.dist(piece[0], driver.start) for driver in drivers))
    del pieces[MOST_LINES:]
    if pieces and so_far:
        planned = [dots(route, site.cell_m) for route in so_far]
        owners = np.repeat(np.arange(len(planned)), [len(own) for own in planned])
        middles = np.array([split(piece, length(piece) / 2)[1][0] for piece in pieces])
        nearest, away_m = nearest_point(site.cells, np.concatenate(planned), middles)
        known = [index for index in np.argsort(nearest).tolist() if away_m[index] < site.spacing_m]
        drivers = [
            replace(driver, lines=[index for index in known if owners[nearest[index]] == number])
            for number, driver in enumerate(drivers)
        ]
    routes = share_lines(grid, Vehicle(site.fleet), pieces, drivers, effort)
    return _off_the_banks(routes, pieces, grid, site.edge_band_m) if site.edge_band_m else routes


def _off_the_banks(routes: list[Line], lines: list[Line], grid: InflatedGrid, room_m: float) -> list[Line]:
    """The shortest way between two lines grazes every headland, where a boat would have to feel its way."""
    fixed = {point for line in lines for point in line}
    legs = {frozenset(leg) for line in lines for leg in pairwise(line)}
    offshore = grid.inset(room_m)

    def moved(corner: Point) -> Point:
        further = offshore.snap(corner)
        return further if math.dist(corner, further) < 2 * room_m and grid.visible(corner, further) else corner

    found = []
    for route in routes:
        stops = list(route)
        ends = [index for index, point in enumerate(route) if point in fixed or not index]
        for first, last in pairwise(ends if offshore.free_m2 else ()):
            is_join = frozenset((route[first], route[last])) not in legs
            if is_join and length(route[first : last + 1]) > 4 * room_m:
                stops[first + 1 : last] = map(moved, route[first + 1 : last])
        found.append(through(grid, stops))
    return found


def round_shoals(route: Line, lines: Sequence[Line], grid: InflatedGrid, shoals: Area, spacing_m: float) -> Line:
    """A zone closes only the spot where a boat turned away, and the shortest way may pass on its landward side.

    A join between two of the lines is replaced whole, since the way round may lead off in another direction.
    """
    if not shoals.free.any():
        return route
    ground = grid.passable
    free = ground.free & ~resampled(shoals, ground)
    if not free.any():
        return route
    deep = replace(grid, cells=SearchGrid(free, ground.origin, ground.cell_m, 0.0))
    on_lines = Ground.join(Ground(line, grid.cell_m) for line in lines)
    found = route[:1]
    stops = []  # since the last that it kept
    for stop, after in pairwise(route[1:] + route[-1:]):
        stops.append(stop)
        goal = deep.snap(stop)
        is_close = max(math.dist(stop, found[-1]), math.dist(stop, after)) < spacing_m
        is_shallow = math.dist(goal, stop) > spacing_m / 3 or (is_close and not deep.fits(stop))
        if stop != after and (is_shallow or on_lines.gap(Ground([stop])) > 0):
            continue
        direct = [found[-1], *stops]
        creeping_m = np.count_nonzero(shoals.contains(dots(direct, shoals.cell_m))) * shoals.cell_m
        way = (deep.route(found[-1], goal) if creeping_m else None) or []
        arrives = way and math.dist(way[-1], goal) < spacing_m / 3
        found += way[1:] if arrives and length(way) < length(direct) + creeping_m / CREEP + 3 * spacing_m else stops
        stops = []
    return found


def cut(line: Line, longest_m: float) -> list[Line]:
    count = int(length(line) // longest_m) + 1
    piece_m = length(line) / count
    pieces = []
    for _ in range(count - 1):
        piece, line = split(line, piece_m)
        pieces.append(piece)
    return [*pieces, line]


def with_way_home(grid: InflatedGrid, route: Line, home: Point | None) -> Line:
    return route if home is None else route[:-1] + through(grid, [route[-1], home])


def driving_s(vehicle: Vehicle, route: Line, current: Point) -> float:
    """Corners are rounded, so they cost about half of what a turn on the spot would."""
    legs = [(a, b) for a, b in pairwise(route) if a != b]
    straight_s = sum(vehicle.driving_s(leg, bearing(*leg), current) for leg in legs)
    return (straight_s + vehicle.driving_s(route, 0.0, current)) / 2


def finest_that_fits(load: Callable[[float], float], area: Area, swath_m: float) -> float:
    """The spacing whose `load`, the time needed over the time that there is, comes nearest to 1 from below.

    `swath_m` is the ground over the distance that can be driven.
    """
    least_m = max(finest_spacing_m(area), math.sqrt(area.free_m2) / MOST_LANES)
    # If the far ground is out of reach in the time, no spacing fits, and the near ground should still get lanes.
    most_m = max(least_m, min(math.hypot(*area.size_m), WIDEST * swath_m))
    too_fine_m = 0.0
    enough_m = math.inf
    spacing_m = 1.25 * swath_m
    for _ in range(SPACINGS_TRIED):
        spacing_m = float(min(max(spacing_m, least_m), most_m))
        found = load(spacing_m)
        if found <= 1:
            enough_m = spacing_m
        else:
            too_fine_m = spacing_m
        if 0.96 < found <= 1 or enough_m == least_m or too_fine_m == most_m:
            break
        spacing_m *= max(found, 0.25) * 1.02
        if not too_fine_m < spacing_m < enough_m:
            spacing_m = math.sqrt(too_fine_m * enough_m)
    return float(enough_m if enough_m < math.inf else min(spacing_m, most_m))
