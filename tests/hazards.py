"""Sites with things that their outline does not show: shoals, and obstacles."""

import numpy as np

from fieldswarm.area.grid import free_centres
from fieldswarm.navigation.grid import InflatedGrid
from surveys import waves

MIN_DEPTH_M = 1.5
CELL_M = 2.0
CELLS = 80
LAUNCH = [(68.0, 12.0), (80.0, 12.0), (92.0, 12.0)]


def shoal_bed(seed):
    """Depths in a basin 160 m wide, with up to three shoals and perhaps a shelf. No slope exceeds 1 in 2."""
    random = np.random.default_rng(seed)
    points = (np.stack(np.meshgrid(*[np.arange(CELLS)] * 2), -1).reshape(-1, 2) + 0.5) * CELL_M
    depths = 6 + 1.2 * np.tanh(waves(seed, 14)(points * 100 / (CELLS * CELL_M)))
    for _ in range(random.integers(1, 4)):
        centre = random.uniform((20, 70), (140, 145))
        top_m = random.uniform(2, 10)
        slope = random.uniform(0.15, 0.5)
        depths = np.minimum(depths, 0.1 + slope * np.maximum(np.linalg.norm(points - centre, axis=1) - top_m, 0))
    if random.random() < 0.5:
        depths = np.minimum(
            depths, 0.1 + random.uniform(0.15, 0.5) * np.maximum(points[:, 0] - random.uniform(0, 15), 0)
        )
    return depths.reshape(CELLS, CELLS)


def obstacles(area, starts, seed, count, radius_m):
    """Where a robot could otherwise drive, away from the launch."""
    places = free_centres(InflatedGrid.of(area, radius_m).reachable(starts[0]))
    places = places[np.linalg.norm(places[:, None] - starts, axis=2).min(1) > 5 * radius_m]
    return [{"at": at, "radius_m": radius_m} for at in np.random.default_rng(seed).choice(places, count).tolist()]
