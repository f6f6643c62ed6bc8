"""Lines that are to be driven: cutting them to the ground, and sharing them between robots as routes."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from fieldswarm.arrays import Bools, Floats, Point
from fieldswarm.navigation import _native
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import bearing, length
from fieldswarm.navigation.vehicle import Vehicle

Line = list[Point]
MOST_LINES = 1000  # in one search, whose memory grows with their square
MOVES_A_LINE = 1500
MOST_MOVES = 400_000
TURN_COST = 0.5  # of the arc at cruising speed, since most corners are cut


@dataclass(frozen=True)
class Driver:
    start: Point
    home: Point | None = None  # None if it need not return
    heading_rad: float = math.nan
    lines: Sequence[int] = ()  # those that it drives so far, in order


def as_line(points: Floats) -> Line:
    return [(x, y) for x, y in points.tolist()]


def dots(line: ArrayLike, step_m: float) -> Floats:
    """Evenly along a line, with both ends, and at most this far apart."""
    points = np.asarray(line) @ (1, 1j)
    along_m = np.r_[0, np.abs(np.diff(points)).cumsum()]
    places = np.interp(np.linspace(0, along_m[-1], int(along_m[-1] / step_m) + 2), along_m, points)
    return np.column_stack([places.real, places.imag])


def runs(chosen: Bools) -> list[slice]:
    changes = np.flatnonzero(np.diff(chosen, prepend=False, append=False))
    return [slice(first, after) for first, after in changes.reshape(-1, 2).tolist()]


def simplified(points: Floats, tolerance_m: float) -> Line:
    """The few points whose line stays within the tolerance of them all, by Douglas and Peucker's method."""
    places = points @ (1, 1j)
    kept = {0, len(places) - 1}
    spans = [(0, len(places) - 1)]
    while spans:
        first, last = spans.pop()
        offsets = places[first : last + 1] - places[first]
        chord = offsets[-1]
        shares = np.clip((offsets * chord.conjugate()).real / (abs(chord) ** 2 or 1.0), 0, 1)
        away_m = np.abs(offsets - shares * chord)
        if away_m.max() > tolerance_m:
            farthest = first + int(away_m.argmax())
            kept.add(farthest)
            spans += [(first, farthest), (farthest, last)]
    return as_line(points[sorted(kept)])


def share_lines(
    grid: InflatedGrid, vehicle: Vehicle, lines: Sequence[Line], drivers: Sequence[Driver], effort: float = 1.0
) -> list[Line]:
    """A route from each driver's start, without the way home. Together they drive every line, in about equal times."""
    ports = [port for line in lines for port in (_port(line), _port(line[::-1]))]
    for driver in drivers:
        ports += [(*driver.start, driver.heading_rad), (*(driver.home or driver.start), math.nan)]
    lengths_m = [length(line) for line in lines]
    unplaced = 1 - sum(len(driver.lines) for driver in drivers) / max(len(lines), 1)
    entries = _native.share_lines(
        grid.cells,
        ports,
        lengths_m,
        [driver.lines for driver in drivers],
        drivers[0].home is not None,
        TURN_COST * vehicle.cruising_radius_m,
        vehicle.fleet.turn_radius_m,
        int(effort * (0.15 + 0.85 * unplaced) * min(MOST_MOVES, MOVES_A_LINE * len(lines), 30 * len(lines) ** 2)),
        (0.03 + 0.3 * unplaced) * sum(lengths_m) / max(len(lines), 1) + grid.cell_m,
        0,
    )
    routes = []
    for driver, ports_entered in zip(drivers, entries, strict=True):
        stops = [point for port in ports_entered for point in lines[port // 2][:: -1 if port % 2 else 1]]
        routes.append(through(grid, [driver.start, *stops]))
    return routes


def through(grid: InflatedGrid, stops: Sequence[Point]) -> Line:
    """The route from the first stop through the others, without those that cannot be reached."""
    route = [stops[0]]
    for stop in stops[1:]:
        if stop != route[-1]:
            route += [stop] if grid.visible(route[-1], stop) else (grid.route(route[-1], stop) or [])[1:]
    return route


def _port(line: Line) -> tuple[float, float, float]:
    return *line[0], math.nan if len(line) < 2 or line[0] == line[1] else bearing(line[1], line[0])
