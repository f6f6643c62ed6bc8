"""The places at which a plan's doubt is counted, and how much each matters."""

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats
from fieldswarm.mapping.kernel import Trait
from fieldswarm.mapping.surface import Surface

PER_SPACING = 2.2
LEAST = 16
RIM = 6.0  # a map extrapolates at the area's edge, so doubt there counts up to this much more
RELIEF = 0.4  # the power with which the map's own variation speaks for variation not yet seen
OUT_OF_REACH = 0.1  # or robots would pace along the nearest wall
RING = 0.35
_GOLDEN = (3 - 5**0.5) / 2
_COMPASS = np.column_stack([np.cos(np.arange(8) * np.pi / 4), np.sin(np.arange(8) * np.pi / 4)])


def scatter(area: Area, pitch_m: float, random: np.random.Generator) -> Floats:
    """Evenly spread points in the area. They form no rows, which a route would learn to follow."""
    while True:
        columns, rows = (np.arange(-1, int(side / pitch_m) + 1) for side in area.size_m)
        east, north, phase = random.random(3)
        x = columns + (_GOLDEN * rows[:, None] + east) % 1
        y = rows[:, None] + (_GOLDEN * columns + phase) % 1 / 2 + north
        points = np.column_stack([x.ravel(), y.ravel()]) * pitch_m + area.origin
        points, pitch_m = points[area.contains(points)], pitch_m / 2
        if len(points) >= LEAST:
            return np.asarray(points)


def weigh(points: Floats, spacing_m: float, area: Area, reachable: Area, surface: Surface | None) -> Floats:
    ring = points[:, None] + RING * spacing_m * _COMPASS
    weights = 1 + RIM * (1 - area.contains(ring).mean(1))
    remote = np.flatnonzero(~reachable.contains(points))
    around = points[remote, None] + spacing_m * np.concatenate([_COMPASS / 2, _COMPASS])
    weights[remote[~reachable.contains(around).any(1)]] *= OUT_OF_REACH
    if surface is not None:
        model = surface.model
        weights *= np.exp(2 * model.kernel.departures(points - model.corner)[Trait.ROUGHNESS])
        relief = surface.predict(ring[:, ::2].reshape(-1, 2))[0].reshape(len(points), -1).var(1) / model.spread**2
        weights *= (relief / (relief.mean() + 1e-12) + 0.3) ** RELIEF
    return np.asarray(weights)
