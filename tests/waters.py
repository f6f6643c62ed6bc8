"""Large made-up waters, each a day's survey for a few boats with a short radio."""

import numpy as np
import tomli_w
from scipy import ndimage

from fieldswarm.area.grid import Grid, write_asc

CELL_M = 4.0
FLEET = {
    "drive": "boat",
    "speed_m_s": 1.5,
    "radius_m": 0.75,
    "turn_rate_rad_s": 0.5,
    "response_s": 1.5,
    "position_error_m": 2.5,
    "run_on_s": 5.0,
    "min_depth_m": 0.6,
}


def places(width_m, height_m):
    y, x = (np.mgrid[: height_m / CELL_M, : width_m / CELL_M] + 0.5) * CELL_M
    return x + 1j * y


def ripple(random, like, length_m):
    """Smooth noise with a deviation of 1."""
    noise = ndimage.gaussian_filter(random.normal(size=like.shape), length_m / CELL_M)
    return noise / noise.std()


def bed(random, water, slope, deepest_m):
    """It falls from 0.2 m at the shore, with a slope that varies along the bank."""
    labels = ndimage.label(water)[0]
    water = labels == np.bincount(labels[water]).argmax()
    offshore_m = (ndimage.distance_transform_edt(water) - 0.5) * CELL_M
    slopes = slope * np.exp(0.35 * ripple(random, water, 50))
    depths_m = 0.2 + deepest_m * np.tanh(slopes * offshore_m / deepest_m) * (1 + 0.08 * ripple(random, water, 20))
    return np.where(water, depths_m, np.nan)


def river(random):
    """It winds, and is about 130 m wide. The launch is a third of the way along."""
    at = places(1300, 640)
    x = np.linspace(90, 1210, 300)
    middle = x + 1j * (320 + 190 * np.sin(x / 95))
    away_m = np.abs(at[..., None] - middle).min(-1)
    return bed(random, away_m < 64 + 7 * ripple(random, at, 35), 0.14, 5), middle[100] - 60j


def basins(random):
    """Two, with narrows between them that are about 50 m wide."""
    at = places(1240, 600)
    ragged_m = 12 * ripple(random, at, 35)
    water = (np.abs(at - (290 + 300j)) < 250 + ragged_m) | (np.abs(at - (960 + 310j)) < 222 + ragged_m)
    water |= (np.abs(at.imag - 270 - 0.08 * (at.real - 600)) < 25) & (np.abs(at.real - 620) < 200)
    return bed(random, water, 0.12, 8), 120 + 130j


def lagoon(random):
    """Its banks shelve gently. It has three islands, and a shoal that the outline does not show."""
    at = places(920, 660)
    ragged_m = 13 * ripple(random, at, 35)
    water = np.hypot((at.real - 460) / 1.45, at.imag - 330) < 281 + ragged_m
    for centre, radius_m in (300 + 400j, 42), (560 + 200j, 30), (680 + 400j, 36):
        water &= np.abs(at - centre) > radius_m + ragged_m / 3
    depths_m = bed(random, water, 0.04, 3.5)
    return depths_m * (1 - 0.93 * np.exp(-(np.abs((at - (480 + 380j)) / 45) ** 2))), 200 + 110j


# The boats, the spacing, the time, the radio's range and the current.
JOBS = {
    river: (3, 25, 7800, 400, (0.1, 0.03)),
    basins: (4, 30, 9000, 300, (-0.05, 0.08)),
    lagoon: (3, 25, 10200, 250, (0.07, -0.07)),
}


def starts_near(depths_m, launch, count):
    """In a row, 12 m apart, where the water is first over 1.3 m deep and 16 m from the shore."""
    fit = (depths_m > 1.3) & (ndimage.distance_transform_edt(np.isfinite(depths_m)) * CELL_M > 16)
    options = (np.argwhere(fit) + 0.5) @ (1j, 1) * CELL_M
    starts = []
    for place in options[np.argsort(np.abs(options - launch))].tolist():
        if all(abs(place - other) >= 12 for other in starts):
            starts.append(place)
        if len(starts) == count:
            break
    return [[start.real, start.imag] for start in starts]


def write_job(folder, water, seed):
    """A mission file and its bed. The seed shapes the shore."""
    boats, spacing_m, duration_s, range_m, current_m_s = JOBS[water]
    depths_m, launch = water(np.random.default_rng(seed))
    name = f"{water.__name__}-{seed}"
    write_asc(Grid(depths_m, (0.0, 0.0), CELL_M), folder / f"{name}.asc")
    asked = {"line_spacing_m": spacing_m, "cross_line_spacing_m": 10 * spacing_m, "edge_line": True}
    tables = {
        "mission": {"duration_s": duration_s, **asked},
        "area": {"raster": f"{name}.asc"},
        "fleet": FLEET,
        "sensor": {"name": "depth", "unit": "m", "period_s": 1.0},
        "world": {
            "field": f"{name}.asc",
            "noise": 0.03,
            "starts": starts_near(depths_m, launch, boats),
            "current_m_s": current_m_s,
            "radio_range_m": range_m,
        },
    }
    (folder / f"{name}.toml").write_text(tomli_w.dumps(tables))
    return folder / f"{name}.toml"
