"""What the area's outline says of the depths.

Boats keep off the bank, where a bed changes most. So the way in which the bed shoals towards the outline is learnt
from the whole survey, if it does so. A surveyor may also know that the outline is the water's edge.
"""

from dataclasses import dataclass

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.corrections import MOST_TERMS, NEEDED, whitening
from fieldswarm.mapping.kernel import Hyper, Kernel, Lattice, blur
from fieldswarm.mapping.readings import Readings

MOST_NODES = 160  # along a side
WIDTH = 0.7  # over which the outline is blurred, in units of the area over its perimeter
PRIOR = 8.0  # the deviation of the blurred outline's weight
EDGE_NOISE = 0.1  # of the field's spread, since an outline is never exactly at the water's edge
MOST_EDGE_POINTS = 1500


@dataclass(frozen=True, eq=False)
class Trend:
    """Values on a lattice, in the model's frame and units."""

    lattice: Lattice
    values: Floats

    def at(self, places: Floats) -> Floats:
        nodes, weights = self.lattice.stencil(places)
        return np.asarray((self.values[nodes] * weights).sum(0))

    def slopes(self, places: Floats) -> Floats:
        steps = self.lattice.pitch_m / 2 * np.eye(2)
        return (
            np.column_stack([self.at(places + step) - self.at(places - step) for step in steps]) / self.lattice.pitch_m
        )


def blurred_outline(area: Area, corner: Floats) -> Trend:
    """The share of free ground around each place. It has the shape of a bed that shoals evenly."""
    every = -(-max(area.free.shape) // MOST_NODES)
    free = np.pad(area.free.T, [(every, 2 * every - side % every) for side in area.free.T.shape])
    shares = free.reshape(len(free) // every, every, -1, every).mean((1, 3))
    width, pitch_m = WIDTH * shares.sum() / np.hypot(*np.gradient(shares)).sum(), every * area.cell_m
    lattice = Lattice(area.origin - corner - pitch_m / 2, pitch_m, (shares.shape[0], shares.shape[1]))
    return Trend(lattice, blur(shares, width).ravel() / (2 * np.pi * width**2))


def shoaling(outline: Trend, kernel: Kernel, bases: Readings, groups: Ints, turn: int) -> Trend | None:
    """The multiple of the outline that fits the bases, if there is evidence that the bed rises to it."""
    groups, column = groups[:: -(-len(groups) // MOST_TERMS)], outline.at(bases.points)
    weights, deviations = whitening(kernel.reading_sites(bases), groups)
    columns = np.c_[bases.values, column - column.mean()]
    surprise, design = _native.combine_rows(columns, groups, weights / deviations[:, None]).T
    precision, pull = design @ design + PRIOR**-2, surprise.clip(-4, 4) @ design
    if pull <= 0 or pull**2 / precision / 2 - np.log(PRIOR * precision**0.5) < NEEDED[turn]:
        return None
    return Trend(outline.lattice, pull / precision * (outline.values - column.mean()))


def water_edge(area: Area, corner: Floats, kernel: Kernel, value: float, robot: int) -> Readings:
    """Readings on the edges between free cells and the rest, as if from one more robot."""
    free = np.pad(area.free, 1)
    edges = [np.argwhere(np.diff(free, axis=axis)) - 1 + 0.5 * np.eye(2)[axis] for axis in (0, 1)]
    points = area.origin + (np.concatenate(edges)[:, ::-1] + 0.5) * area.cell_m - corner
    pitch_m = max(kernel.reference_m / 2, len(points) * area.cell_m / MOST_EDGE_POINTS)
    points = points[np.unique(np.floor(points / pitch_m) @ [1, 1j], return_index=True)[1]]
    ones, odometer_m = np.ones(len(points)), np.arange(len(points)) * 1e3 * kernel.reference_m
    counts = ones * kernel.variance_of(Hyper.NOISE) / EDGE_NOISE**2
    return Readings(points, value * ones, np.full(len(points), robot), odometer_m, counts, 0 * points)
