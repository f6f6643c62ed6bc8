"""What is believed about a field before its values are seen: how rough it is, where, and in which direction.

The kernel is a trend plus four scales of detail, each a third of the one before. It is learnt by Fisher
scoring on Vecchia's likelihood: each block is predicted from its nearest coarser ones, which costs the same for
each however many there are. Every term belongs to a place, so the terms near a place give the values there.
"""

from dataclasses import dataclass, replace
from enum import IntEnum, auto
from functools import lru_cache

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping._native import SCALES
from fieldswarm.mapping.readings import Blocks


class Hyper(IntEnum):
    """The kernel's hyperparameters. All but the slope are logarithms, and values are in units of their spread."""

    ROUGHNESS = 0  # how much the detail changes over the reference length
    STRETCH_X = auto()  # features are longer along x than along y
    STRETCH_DIAGONAL = auto()  # or along the rising diagonal than across it
    SLOPE = auto()  # how fast amplitude falls with scale: 0.5 is a Brownian surface, and above 2 is smooth
    LENGTH = auto()  # of the coarsest detail, in reference lengths
    TREND = auto()
    NOISE = auto()
    DRIFT = auto()  # error that neighbouring readings of one track share
    DRIFT_LENGTH = auto()
    POSITION = auto()  # the error of a position along one axis, in reference lengths; it wanders as the drift does


class Row:
    """The features of a site, as native/mapping/kriging.h lists them."""

    PLACE = slice(0, 2)
    SHAPE = slice(2, 5)
    TREND = SHAPE.stop  # its amplitude, and then those of the detail
    DETAIL = slice(TREND + 1, TREND + SCALES)
    DRIFT = DETAIL.stop
    SLOPE = slice(DRIFT + 1, DRIFT + 3)
    ODOMETER = SLOPE.stop
    NOISE = ODOMETER + 1


LEAST_NOISE_VARIANCE = 1e-7
FIT_NEIGHBOURS = 16
SLOPE_STEP = 0.25  # reference lengths
MOST_NODES = 192  # along a side of the lattice
TAIL = 8  # degrees of freedom of a term's Student distribution, which bounds the pull of one reading
PRIORS = {  # mean and deviation
    Hyper.ROUGHNESS: (-1.0, 2.0),
    Hyper.STRETCH_X: (0.0, 0.2),
    Hyper.STRETCH_DIAGONAL: (0.0, 0.2),
    Hyper.SLOPE: (1, 0.6),
    Hyper.LENGTH: (0.5, 1),
    Hyper.TREND: (0.0, 0.5),
    Hyper.NOISE: (-2.5, 2.0),
    Hyper.DRIFT: (-4.0, 1),
    Hyper.DRIFT_LENGTH: (1, 0.2),  # a drift as long as a lane would take the field's shape for its own
    Hyper.POSITION: (-5.0, 1.0),
}
# For each hyperparameter that varies: its prior deviation, and the width in pitches over which evidence is pooled.
LOCAL = [(0.7, 1.5), (0.5, 2.5), (0.5, 2.5)]
LOCAL_STEP = 0.7  # the most by which one round changes them
WIDE_SHARE = 0.1  # of evidence from three times as far, which speaks for ground between tracks
_SHRINKS = 3.0 ** np.arange(SCALES - 1)[:, None]
# Rough ground has shorter features and stronger fine detail. Scaling the coarse detail too would print the
# outline of each rough patch into the map.
_SHORTENING = 0.5
_ROUGHENING = np.array([[0.0], [0.5], [1.0], [1.0]])


@dataclass(frozen=True, eq=False)
class Lattice:
    """Nodes on which hyperparameters vary from place to place."""

    corner: Floats
    pitch_m: float
    shape: tuple[int, int]  # along x and y

    def stencil(self, points: Floats) -> tuple[Ints, Floats]:
        """The four nodes around each point as flat indices, and their bilinear weights."""
        x, y = (
            np.clip((points[:, axis] - self.corner[axis]) / self.pitch_m, 0, self.shape[axis] - 1.000001)
            for axis in (0, 1)
        )
        column = x.astype(np.int64)
        row = y.astype(np.int64)
        east = x - column
        north = y - row
        nodes = column * self.shape[1] + row + np.array([[0], [1], [self.shape[1]], [self.shape[1] + 1]])
        return nodes, np.array([(1 - east) * (1 - north), (1 - east) * north, east * (1 - north), east * north])

    def spread(self, stencil: tuple[Ints, Floats], terms: Floats | float) -> Floats:
        """The sums of some points' terms at the nodes."""
        sums = np.bincount(stencil[0].ravel(), (stencil[1] * terms).ravel(), self.shape[0] * self.shape[1])
        return sums.astype(float).reshape(self.shape)


@dataclass(frozen=True, eq=False)
class Kernel:
    reference_m: float
    overall: Floats  # one for each hyperparameter
    lattice: Lattice
    local: Floats  # how the first three hyperparameters depart from `overall`: a row each, on the flattened lattice

    @classmethod
    def first(cls, points: Floats, size_m: Floats, spacing_m: float) -> "Kernel":
        """`spacing_m` is that of as many points spread evenly over the surveyed ground."""
        inside = np.clip(points, 0, size_m)
        low = inside.min(0)
        span = np.ptp(inside, axis=0)
        spacing_m = max(spacing_m, size_m.max() / 10_000)
        pitch_m = max(spacing_m, span.max() / MOST_NODES)
        columns, rows = (span / pitch_m).astype(int) + 10
        lattice = Lattice(low - 4 * pitch_m, pitch_m, (columns, rows))
        overall = np.array([PRIORS[which][0] for which in Hyper])
        return cls(2 * spacing_m, overall, lattice, np.zeros((len(LOCAL), columns * rows)))

    def variance_of(self, which: Hyper) -> float:
        return float(np.exp(2 * self.overall[which])) + LEAST_NOISE_VARIANCE

    def departures(self, points: Floats) -> Floats:
        nodes, weights = self.lattice.stencil(points)
        return np.asarray(np.einsum("tij,ij->tj", self.local.take(nodes, axis=1), weights))

    def field_sites(self, points: Floats, departures: Floats | None = None) -> Floats:
        """A column of features for the field itself at each point."""
        rougher, along_x, diagonal = self.departures(points) if departures is None else departures
        overall = self.overall
        sites = np.zeros((Row.NOISE + 1, len(points)))
        sites[Row.PLACE] = points.T / self.reference_m
        trend_length = 3 * np.exp(overall[Hyper.LENGTH] - _SHORTENING * rougher)
        along_x = along_x + overall[Hyper.STRETCH_X]
        diagonal = diagonal + overall[Hyper.STRETCH_DIAGONAL]
        stretch = np.sqrt(along_x**2 + diagonal**2 + 1e-18)
        even = np.cosh(stretch)
        odd = np.sinh(stretch) / stretch
        sites[Row.SHAPE] = even + odd * along_x, odd * diagonal, even - odd * along_x
        sites[Row.SHAPE] *= trend_length**2 / 2
        sites[Row.TREND] = np.exp(overall[Hyper.TREND])
        sites[Row.DETAIL] = np.sqrt(self._powers()[0]) * np.exp(overall[Hyper.ROUGHNESS] + _ROUGHENING * rougher)
        sites[Row.TREND : Row.DRIFT] *= trend_length
        return sites

    def reading_sites(self, blocks: Blocks, departures: Floats | None = None) -> Floats:
        """The same for readings, which also have errors."""
        sites = self.field_sites(blocks.points, departures)
        fading_m = self.reference_m * np.exp(self.overall[Hyper.DRIFT_LENGTH])
        sites[Row.DRIFT] = np.exp(self.overall[Hyper.DRIFT])
        sites[Row.SLOPE] = np.exp(self.overall[Hyper.POSITION]) * self.reference_m * blocks.slopes.T
        sites[Row.ODOMETER] = blocks.odometer_m / fading_m + blocks.robots  # no two robots share a drift
        sites[Row.NOISE] = (self.variance_of(Hyper.NOISE) + blocks.scatter) / blocks.counts + LEAST_NOISE_VARIANCE
        return sites

    def chain_rule(self) -> tuple[Floats, Floats]:
        """The derivatives of kriging.h's log-parameters by each overall hyperparameter, and by each local one.

        Those for stretch are exact only where features are round.
        """
        length, stretch_x, stretch_diagonal, drift, position, drift_length, noise = range(SCALES, SCALES + 7)
        rates = np.zeros((len(Hyper), noise + 1))
        detail = slice(1, SCALES)
        rates[Hyper.TREND, 0] = rates[Hyper.ROUGHNESS, detail] = rates[Hyper.DRIFT, drift] = 2
        rates[Hyper.POSITION, position] = 2
        rates[Hyper.STRETCH_X, stretch_x] = rates[Hyper.STRETCH_DIAGONAL, stretch_diagonal] = 1
        rates[Hyper.LENGTH, length] = rates[Hyper.DRIFT_LENGTH, drift_length] = 1
        rates[Hyper.NOISE, noise] = 2 - 4 / (1 + self.variance_of(Hyper.NOISE) / LEAST_NOISE_VARIANCE)
        powers, changes = (column.ravel() for column in self._powers())
        log_shrinks = np.log(_SHRINKS.ravel())
        rates[Hyper.SLOPE, detail] = 2 * ((powers * changes) @ log_shrinks - log_shrinks)
        rates[Hyper.LENGTH, detail] = 2 * (powers * changes) @ (1 - changes)
        local = rates[: len(self.local)].copy()
        local[Hyper.ROUGHNESS, detail] = 2 * _ROUGHENING.ravel()
        local[Hyper.ROUGHNESS, length] = -_SHORTENING
        return rates, local

    def _powers(self) -> tuple[Floats, Floats]:
        """Each scale's variance, and the share of it that changes over the reference length."""
        powers = _SHRINKS ** (-2 * self.overall[Hyper.SLOPE])
        changes = _SHRINKS**2 / (_SHRINKS**2 + 6 * np.exp(2 * self.overall[Hyper.LENGTH]))
        # Fixing the whole change keeps roughness apart from slope and length.
        return powers / (powers * changes).sum(), changes


def coarse_to_fine(tree: _native.PointTree) -> Ints:
    """For each block a row of its nearest coarser blocks, and then itself."""
    neighbours = tree.nearest_coarser(FIT_NEIGHBOURS)
    return np.column_stack([neighbours, np.arange(len(neighbours))])


def around(kernel: Kernel, tree: _native.PointTree, places: Floats) -> Ints:
    """The blocks that say most about each place."""
    return tree.around(np.column_stack([places, np.zeros(len(places))]), kernel.reference_m, FIT_NEIGHBOURS)


def slopes(kernel: Kernel, blocks: Blocks, values: Floats, near: Ints) -> Floats:
    """The gradient of the values at each block, from those near it."""
    sites = kernel.reading_sites(blocks)
    field = sites.copy()
    field[Row.DRIFT :] = 0
    groups = np.column_stack([near, len(blocks) + np.arange(len(blocks))])
    rises = _native.rises(np.hstack([sites, field]), np.tile(values, 2), groups, SLOPE_STEP)
    return rises / (2 * SLOPE_STEP * kernel.reference_m)


def predict_last(sites: Floats, values: Floats, groups: Ints) -> tuple[Floats, Floats]:
    """The mean and variance of each group's last reading, given its others."""
    weights, variance = _native.regress(sites, groups)
    return np.einsum("ij,ij->i", weights, values[groups[:, :-1]]), variance


def improve_overall(kernel: Kernel, blocks: Blocks, groups: Ints) -> Kernel:
    residuals, jacobian = _linearise(kernel.reading_sites(blocks), blocks.values, groups, kernel.chain_rule()[0])
    jacobian = jacobian.reshape(len(Hyper), -1)
    expected, deviation = np.array([PRIORS[which] for which in Hyper]).T
    pull = jacobian @ residuals.ravel() + (expected - kernel.overall) / deviation**2
    information = jacobian @ jacobian.T + np.diag(deviation**-2)
    damping = 2.0
    while np.abs(step := np.linalg.solve(information + damping * np.eye(len(Hyper)), pull)).max() > 1:
        damping *= 2
    return replace(kernel, overall=kernel.overall + step)


def improve_local(kernel: Kernel, blocks: Blocks, groups: Ints) -> Kernel:
    departures = kernel.departures(blocks.points)
    sites = kernel.reading_sites(blocks, departures)
    residuals, jacobian = _linearise(sites, blocks.values, groups, kernel.chain_rule()[1])
    stencil = kernel.lattice.stencil(blocks.points[groups[:, -1]])
    departures = departures[:, groups[:, -1]]

    def pooled(terms: Floats, width: float) -> Floats:
        grid = kernel.lattice.spread(stencil, terms)
        return np.ravel(blur(grid, width) + WIDE_SHARE * blur(grid, 3 * width))

    wanted = np.empty_like(kernel.local)
    for which, (deviation, width) in enumerate(LOCAL):
        information = (jacobian[which] ** 2).sum(0)
        pull = (jacobian[which] * residuals).sum(0) + information * departures[which]
        wanted[which] = pooled(pull, width) / (pooled(information, width) + deviation**-2)
    return replace(kernel, local=kernel.local + np.clip(wanted - kernel.local, -LOCAL_STEP, LOCAL_STEP))


def _linearise(sites: Floats, values: Floats, groups: Ints, rates: Floats) -> tuple[Floats, Floats]:
    """Two residuals a term, and their Jacobian. A step of Fisher scoring is least squares on these."""
    means, variances = _native.linearise(sites, values, groups)
    deviation = np.sqrt(variances[0])
    jacobian = np.stack([rates @ means[1:] / deviation, rates @ variances[1:] / variances[0] / np.sqrt(2)], 1)
    surprise = (values[groups[:, -1]] - means[0]) / deviation
    trust = (TAIL + 3) / (TAIL + surprise**2)
    return np.array([trust * surprise, (trust * surprise**2 - 1) / np.sqrt(2)]), jacobian


def blur(grid: Floats, width: float) -> Floats:
    return _bell(grid.shape[0], width) @ grid @ _bell(grid.shape[1], width)


@lru_cache(8)  # as many as one fit uses
def _bell(count: int, width: float) -> Floats:
    steps = np.arange(count)
    return np.asarray(np.exp(-np.minimum((steps / width) ** 2 / 2, 100))[np.abs(steps - steps[:, None])])
