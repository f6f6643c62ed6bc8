"""What the area's outline says of the depths.

Boats keep off the bank, where a bed changes most. So the way in which the bed shoals towards the outline is learnt
from the whole survey, if it does so. A surveyor may also know that the outline is the water's edge.
"""

from dataclasses import dataclass

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats
from fieldswarm.mapping.kernel import Lattice, blur
from fieldswarm.mapping.readings import Blocks

MOST_NODES = 160  # along a side
WIDTH = 0.7  # over which the outline is blurred, in units of the area over its perimeter
USUAL_RISE = 8.0  # from land to open water, in the field's spread
EDGE_NOISE = 0.1  # likewise, since an outline is never exactly at the water's edge
MOST_EDGE_POINTS = 1500


@dataclass(frozen=True, eq=False)
class Trend:
    """Values on a lattice, in the model's frame and units."""

    lattice: Lattice
    values: Floats

    def at(self, places: Floats) -> Floats:
        nodes, weights = self.lattice.stencil(places)
        return np.asarray((self.values[nodes] * weights).sum(0))


def blurred_outline(area: Area, corner: Floats, places: Floats) -> Trend:
    """It follows the share of free ground around, as a bed does that shoals evenly. Its mean at the places is 0."""
    every = -(-max(area.free.shape) // MOST_NODES)
    free = np.pad(area.free.T, [(every, 2 * every - side % every) for side in area.free.T.shape])
    shares = free.reshape(len(free) // every, every, -1, every).mean((1, 3))
    width = WIDTH * shares.sum() / np.hypot(*np.gradient(shares)).sum()
    pitch_m = every * area.cell_m
    lattice = Lattice(area.origin - corner - pitch_m / 2, pitch_m, (shares.shape[0], shares.shape[1]))
    values = USUAL_RISE * blur(shares, width).ravel() / (2 * np.pi * width**2)
    return Trend(lattice, values - Trend(lattice, values).at(places).mean())


def water_edge(area: Area, corner: Floats, pitch_m: float, value: float, after: Blocks) -> Blocks:
    """Blocks on the edges between free cells and the rest. They share no error with any track."""
    free = np.pad(area.free, 1)
    edges = [np.argwhere(np.diff(free, axis=axis)) - 1 + 0.5 * np.eye(2)[axis] for axis in (0, 1)]
    points = area.origin + (np.concatenate(edges)[:, ::-1] + 0.5) * area.cell_m - corner
    pitch_m = max(pitch_m, len(points) * area.cell_m / MOST_EDGE_POINTS)
    points = points[np.unique(np.floor(points / pitch_m) @ [1, 1j], return_index=True)[1]]
    ones = np.ones(len(points))
    odometer_m = (after.odometer_m.max() + max(area.size_m)) * (ones.cumsum() + 1)
    robots = np.zeros(len(points), np.int64)
    return Blocks(points, value * ones, robots, 0 * ones, odometer_m, ones, ones < 0, EDGE_NOISE**2 * ones, 0 * points)
