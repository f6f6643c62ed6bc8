"""What is believed about a field before its values are seen: how rough it is, where, and in which direction.

The kernel is a trend plus four scales of detail, each a third of the one before.
"""

from dataclasses import dataclass, replace
from enum import IntEnum

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.mapping._native import SCALES
from fieldswarm.mapping.readings import Readings


class Trait(IntEnum):
    """The kernel's parameters. All but the slope are logarithms, and values are in units of their spread."""

    ROUGHNESS = 0  # how much the detail changes over the reference length
    STRETCH_X = 1  # features are longer along x than along y
    STRETCH_DIAGONAL = 2  # or along the rising diagonal than across it
    SLOPE = 3  # how fast amplitude falls with scale: 0.5 is a Brownian surface, and above 2 is smooth
    LENGTH = 4  # of the coarsest detail, in reference lengths
    TREND = 5
    NOISE = 6
    DRIFT = 7  # error that neighbouring readings of one track share
    DRIFT_LENGTH = 8


LEAST_NOISE_VARIANCE = 1e-7
_SHRINKS = 3.0 ** np.arange(SCALES - 1)[:, None]
# Rough ground has shorter features and stronger fine detail. Scaling the coarse detail too would print the
# outline of each rough patch into the map.
_SHORTENING = 0.5
_ROUGHENING = np.array([[0.0], [0.5], [1.0], [1.0]])


@dataclass(frozen=True, eq=False)
class Lattice:
    """Nodes on which traits vary from place to place."""

    corner: Floats
    pitch_m: float
    shape: tuple[int, int]  # along x and y

    def stencil(self, points: Floats) -> tuple[Ints, Floats]:
        """The four nodes around each point as flat indices, and their bilinear weights."""
        x, y = (
            np.clip((points[:, axis] - self.corner[axis]) / self.pitch_m, 0, self.shape[axis] - 1.000001)
            for axis in (0, 1)
        )
        column, row = x.astype(np.int64), y.astype(np.int64)
        east, north = x - column, y - row
        nodes = column * self.shape[1] + row + np.array([[0], [1], [self.shape[1]], [self.shape[1] + 1]])
        return nodes, np.array([(1 - east) * (1 - north), (1 - east) * north, east * (1 - north), east * north])


@dataclass(frozen=True, eq=False)
class Kernel:
    reference_m: float
    overall: Floats  # one for each trait
    lattice: Lattice
    local: Floats  # how the first three traits depart from `overall`: a row each, on the flattened lattice

    def variance_of(self, trait: Trait) -> float:
        return float(np.exp(2 * self.overall[trait])) + LEAST_NOISE_VARIANCE

    def wary_of_drift(self) -> "Kernel":
        """For prediction, most of the drift counts as plain noise.

        Real drift comes in bursts. A model that is sure of its smoothness reads each burst as a slope of the
        field, and draws a map that leaves the samples behind.
        """
        overall, drift = self.overall.copy(), self.variance_of(Trait.DRIFT)
        overall[Trait.NOISE] = np.log(self.variance_of(Trait.NOISE) + 0.75 * drift) / 2
        overall[Trait.DRIFT] = np.log(0.25 * drift) / 2
        return replace(self, overall=overall)

    def departures(self, points: Floats) -> Floats:
        nodes, weights = self.lattice.stencil(points)
        return np.asarray(np.einsum("tij,ij->tj", self.local.take(nodes, axis=1), weights))

    def field_sites(self, points: Floats, departures: Floats | None = None) -> Floats:
        """The features that native/mapping/kriging.h lists, for the field itself."""
        rougher, along_x, diagonal = self.departures(points) if departures is None else departures
        overall = self.overall
        sites = np.zeros((8 + SCALES, len(points)))
        sites[:2] = points.T / self.reference_m
        trend_length = 3 * np.exp(overall[Trait.LENGTH] - _SHORTENING * rougher)
        along_x, diagonal = along_x + overall[Trait.STRETCH_X], diagonal + overall[Trait.STRETCH_DIAGONAL]
        stretch = np.sqrt(along_x**2 + diagonal**2 + 1e-18)
        even, odd = np.cosh(stretch), np.sinh(stretch) / stretch
        sites[2:5] = even + odd * along_x, odd * diagonal, even - odd * along_x
        sites[2:5] *= trend_length**2 / 2
        sites[5] = np.exp(overall[Trait.TREND])
        sites[6 : 5 + SCALES] = np.sqrt(self._powers()[0]) * np.exp(overall[Trait.ROUGHNESS] + _ROUGHENING * rougher)
        sites[5 : 5 + SCALES] *= trend_length
        return sites

    def reading_sites(self, readings: Readings, departures: Floats | None = None) -> Floats:
        """The same for readings, which also have errors."""
        sites = self.field_sites(readings.points, departures)
        fading_m = self.reference_m * np.exp(self.overall[Trait.DRIFT_LENGTH])
        sites[-3] = np.exp(self.overall[Trait.DRIFT])
        sites[-2] = readings.odometer_m / fading_m + readings.robots  # no two robots share a drift
        sites[-1] = self.variance_of(Trait.NOISE) / readings.counts + LEAST_NOISE_VARIANCE
        return sites

    def knob_rates(self) -> tuple[Floats, Floats]:
        """How fast each knob of native/mapping/kriging.h turns with each overall trait, and with each local one.

        A stretch knob stretches the plane. Where features are already long, that is only nearly its trait's effect.
        """
        length, stretch_x, stretch_diagonal, drift, drift_length, noise = range(SCALES, SCALES + 6)
        rates, detail = np.zeros((len(Trait), noise + 1)), slice(1, SCALES)
        rates[Trait.TREND, 0] = rates[Trait.ROUGHNESS, detail] = rates[Trait.DRIFT, drift] = 2
        rates[Trait.STRETCH_X, stretch_x] = rates[Trait.STRETCH_DIAGONAL, stretch_diagonal] = 1
        rates[Trait.LENGTH, length] = rates[Trait.DRIFT_LENGTH, drift_length] = 1
        rates[Trait.NOISE, noise] = 2 - 4 / (2 + np.exp(2 * self.overall[Trait.NOISE]) / LEAST_NOISE_VARIANCE)
        powers, changes = (column.ravel() for column in self._powers())
        log_shrinks = np.log(_SHRINKS.ravel())
        rates[Trait.SLOPE, detail] = 2 * ((powers * changes) @ log_shrinks - log_shrinks)
        rates[Trait.LENGTH, detail] = 2 * (powers * changes) @ (1 - changes)
        local = rates[: len(self.local)].copy()
        local[Trait.ROUGHNESS, detail], local[Trait.ROUGHNESS, length] = 2 * _ROUGHENING.ravel(), -_SHORTENING
        return rates, local

    def _powers(self) -> tuple[Floats, Floats]:
        """Each scale's variance, and the share of it that changes over the reference length."""
        powers = _SHRINKS ** (-2 * self.overall[Trait.SLOPE])
        changes = _SHRINKS**2 / (_SHRINKS**2 + 6 * np.exp(2 * self.overall[Trait.LENGTH]))
        # Fixing the whole change keeps roughness apart from slope and length.
        return powers / (powers * changes).sum(), changes
