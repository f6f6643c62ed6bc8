"""Many robots that launch side by side, in tight places."""

import math

import numpy as np

from fieldswarm import Area
from fieldswarm.navigation.grid import InflatedGrid
from missions import area_of, scenario

RADIUS_M = 0.2


def crowd(area, robots, drive, method, duration_s, near=None):
    """The fleet starts in a block, by default in the roomiest part of the area."""
    roomy = next(r for c in (2.0, 1.5, 1.0, 0.5) if (r := InflatedGrid.of(area, c)).passable.free.any()).passable
    cells = np.argwhere(roomy.free)
    near = near or tuple(roomy.centres(cells[len(cells) // 2]))
    ground = InflatedGrid.of(area, 2 * RADIUS_M).reachable(near)
    lattice = sorted(
        ((near[0] + 0.8 * i, near[1] + 0.8 * j) for i in range(-8, 9) for j in range(-8, 9)),
        key=lambda p: math.dist(p, near),
    )
    starts = [(float(x), float(y)) for x, y in lattice if ground.contains(np.array((x, y)))][:robots]
    fleet = {"drive": drive, "speed_m_s": 0.5, "radius_m": RADIUS_M, "turn_rate_rad_s": 2.0}
    return scenario(area, mission={"duration_s": duration_s, "method": method}, fleet=fleet, starts=starts)


def corridor(drive, method):
    """Two rooms joined by a passage one robot wide."""
    area = area_of(*["......########......"] * 3, "." * 20, *["......########......"] * 3, cell_m=0.7)
    return crowd(area, 6, drive, method, 400, near=(2.0, 2.4))


def cells(drive, method):
    """Dead ends off a hall, each one robot wide."""
    area = area_of(*[".##.##.##.##."] * 4, *["." * 13] * 4, cell_m=0.7)
    return crowd(area, 6, drive, method, 400, near=(4.5, 1.0))


def huge_floor():
    """4,000 cells each way, of rooms 10 m wide."""
    rooms = np.ones((4000, 4000), bool)
    for line in range(200, 4000, 200):
        rooms[line : line + 3] = rooms[:, line : line + 3] = False
    for line in range(80, 4000, 200):
        rooms[line : line + 40] = rooms[:, line : line + 40] = True
    return Area(rooms, (0.0, 0.0), 0.05)


DRAWN = {"corridor": corridor, "cells": cells}
