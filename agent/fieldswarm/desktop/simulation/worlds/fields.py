"""Fields for a rehearsal that has no truth file, or one with gaps."""

import math

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Floats
from fieldswarm.navigation._native import nearest_true

_MAX_CELLS = 90_000
_TESLA_UNITS = {"µT": 1.0, "μT": 1.0, "uT": 1.0, "nT": 1e3}
_EARTH_FIELD = np.array([0.0, 20.0, -45.8])  # µT, 50 in all, dipping as in central Europe


def fill_gaps(grid: Grid) -> Grid:
    """Each gap takes the value of its nearest cell."""
    return Grid(grid.values.ravel()[nearest_true(np.isfinite(grid.values))], grid.origin, grid.cell_m)


def make_up_field(area: Area, unit: str, random: np.random.Generator) -> Grid:
    """Buried dipoles if the unit is magnetic, and otherwise a lake bed."""
    step = math.ceil(math.sqrt(area.free.size / _MAX_CELLS))
    free = area.free[step // 2 :: step, step // 2 :: step]
    cell_m = area.cell_m * step
    rows, columns = np.indices(free.shape)
    side = math.sqrt(max(1, int(free.sum())))
    points = np.stack([columns, rows], axis=-1) / side  # the free area is now about 1 by 1
    sites = random.choice(points[free] if free.any() else points[0], 24)
    if unit in _TESLA_UNITS:
        values = _dipoles(points, sites, random) * _TESLA_UNITS[unit]
    else:
        shore = np.unravel_index(nearest_true(~np.pad(free, 1))[1:-1, 1:-1], np.add(free.shape, 2))
        values = _lake_bed(points, np.hypot(rows + 1 - shore[0], columns + 1 - shore[1]) / side, sites, random)
    return Grid(np.where(free, values, np.nan), area.origin, cell_m)


def _dipoles(points: Floats, sites: Floats, random: np.random.Generator) -> Floats:
    total = np.broadcast_to(_EARTH_FIELD, (*points.shape[:2], 3)).copy()
    for site in sites[:14]:
        depth = random.uniform(0.07, 0.16)
        offset = np.dstack([points - site, np.full(points.shape[:2], depth)])
        reach = np.linalg.norm(offset, axis=-1, keepdims=True)
        moment = random.normal(0, 3.5, 3) * depth**3
        total += (3 * offset * (offset @ moment)[..., None] / reach**2 - moment) / reach**3
    return np.asarray(np.linalg.norm(total, axis=-1))


def _lake_bed(points: Floats, offshore: Floats, sites: Floats, random: np.random.Generator) -> Floats:
    relief = np.zeros(offshore.shape)
    for site in sites:
        width = random.uniform(0.03, 0.16)
        relief += random.normal(0, 0.22) * np.exp(-((points - site) ** 2).sum(-1) / (2 * width**2))
    return np.asarray(0.5 + 9 * (1 - np.exp(-offshore / 0.15)) * np.exp(relief))
