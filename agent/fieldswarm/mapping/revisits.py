"""Stretches of track that the map wants measured again.

Routes that leave the least variance never cross, so without a tie line one sensor's offset could pass for a
slope of the field.
"""

from dataclasses import dataclass

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.mapping.live_map import LEAST_SAMPLES, MapSnapshot
from fieldswarm.mapping.quadrature import lane_variances

TOLERATED = 0.04  # what an unknown offset may add to the variance between lanes
STRIDES = 3  # the length of a tie line
MOST_DETOUR = 2.0  # spacings


@dataclass(frozen=True, eq=False)
class Revisit:
    """Driving any one of the lines, either way, meets it."""

    robot: str | None  # None for any
    lines: Floats  # of shape (lines, 2 ends, 2)
    most_detour_m: float  # what it is worth


def wanted_revisits(snapshot: MapSnapshot, channel: int, spacing_m: float, stride_m: float) -> list[Revisit]:
    """The most valuable first."""
    surface = snapshot.fit.surface(channel)
    if surface is None or len(surface.model.tracks) < LEAST_SAMPLES:
        return []
    model, samples = surface.model, snapshot.fit.samples(channel)
    risks = model.corrections.offset_risks * np.bincount(samples.robots) / len(samples)
    worst = int(risks.argmax())
    track = samples.select(np.argsort(samples.robots, kind="stable"))
    firsts = np.flatnonzero((track.robots[:-STRIDES] == track.robots[STRIDES:]) & (track.robots[STRIDES:] != worst))
    if not len(firsts) or risks[worst] <= TOLERATED * lane_variances(model.kernel, spacing_m, stride_m)[0]:
        return []
    return [Revisit(samples.names[worst], track.points[np.c_[firsts, firsts + STRIDES]], MOST_DETOUR * spacing_m)]
