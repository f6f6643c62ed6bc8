"""What is believed about a field before its values are seen: how rough it is, where, and in which direction."""

from dataclasses import dataclass
from enum import IntEnum

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.mapping._native import SCALES
from fieldswarm.mapping.readings import Readings


class Trait(IntEnum):
    """The kernel's parameters. All but the slope are logarithms, and values are in units of their spread."""

    ROUGHNESS = 0  # how much the field changes over the reference length
    STRETCH_X = 1  # features are longer along x than along y
    STRETCH_DIAGONAL = 2  # or along the rising diagonal than across it
    SLOPE = 3  # how fast amplitude falls with scale: 0.5 is a Brownian surface, and above 2 is smooth
    LENGTH = 4  # of the coarsest scale, in reference lengths
    NOISE = 5
    DRIFT = 6  # error that neighbouring readings of one track share
    DRIFT_LENGTH = 7
    TREND = 8


SHORTEN = 0.5
CALM = np.array([[1], [0.5], [0], [0]])
LEAST_NOISE_VARIANCE = 1e-7
_SHRINKS = 3.0 ** np.arange(SCALES - 1)[:, None]


@dataclass(frozen=True, eq=False)
class Lattice:
    """Nodes on which traits vary from place to place."""

    corner: Floats
    pitch_m: float
    shape: tuple[int, int]  # along x and y

    def stencil(self, points: Floats) -> tuple[Ints, Floats]:
        """The four nodes around each point as flat indices, and their bilinear weights."""
        place = np.clip((points - self.corner) / self.pitch_m, 0, np.array(self.shape) - 1.000001).T
        low = place.astype(np.int64)
        east, north = place - low
        nodes = low[0] * self.shape[1] + low[1] + np.array([[0], [1], [self.shape[1]], [self.shape[1] + 1]])
        return nodes, np.array([(1 - east) * (1 - north), (1 - east) * north, east * (1 - north), east * north])


@dataclass(frozen=True, eq=False)
class Kernel:
    reference_m: float
    overall: Floats  # one for each trait
    lattice: Lattice
    local: Floats  # the first few traits' departures from `overall`, a row each, on the flattened lattice

    def traits(self, points: Floats) -> Floats:
        traits = np.repeat(self.overall[:, None], len(points), 1)
        nodes, weights = self.lattice.stencil(points)
        for trait, departures in enumerate(self.local):
            traits[trait] += np.einsum("ij,ij->j", departures[nodes], weights)
        return traits

    def noise_variance(self) -> float:
        return float(np.exp(2 * self.overall[Trait.NOISE]) + LEAST_NOISE_VARIANCE)

    def field_sites(self, points: Floats, traits: Floats | None = None) -> Floats:
        """The features that native/mapping/kriging.h lists, for the field itself."""
        traits = self.traits(points) if traits is None else traits
        sites = np.zeros((8 + SCALES, len(points)))
        sites[:2] = points.T / self.reference_m
        departure = traits[Trait.ROUGHNESS] - self.overall[Trait.ROUGHNESS]
        usual_squared = np.exp(2 * traits[Trait.LENGTH])
        length_squared = 9 * usual_squared * np.exp(-2 * SHORTEN * departure)
        along_x, diagonal = traits[Trait.STRETCH_X], traits[Trait.STRETCH_DIAGONAL]
        stretch = np.sqrt(along_x**2 + diagonal**2 + 1e-18)
        even, odd = np.cosh(stretch) * length_squared / 2, np.sinh(stretch) / stretch * length_squared / 2
        sites[2], sites[3], sites[4] = even + odd * along_x, odd * diagonal, even - odd * along_x
        powers = np.exp(-2 * np.log(_SHRINKS) * traits[Trait.SLOPE])
        # Fixing the change over the reference length keeps roughness apart from slope and length.
        change = (powers * _SHRINKS**2 / (_SHRINKS**2 + 6 * usual_squared)).sum(0)
        roughness = traits[Trait.ROUGHNESS] - CALM * departure
        sites[6 : 5 + SCALES] = np.sqrt(powers * (np.exp(2 * roughness) * length_squared / change))
        sites[5] = np.exp(traits[Trait.TREND]) * np.sqrt(length_squared)
        return sites

    def reading_sites(self, readings: Readings, traits: Floats | None = None) -> Floats:
        """The same for readings, which also have errors."""
        traits = self.traits(readings.points) if traits is None else traits
        sites = self.field_sites(readings.points, traits)
        sites[-3] = np.exp(traits[Trait.DRIFT])
        sites[-2] = readings.odometer_m / self.reference_m * np.exp(-traits[Trait.DRIFT_LENGTH]) + readings.robots
        sites[-1] = np.exp(2 * traits[Trait.NOISE]) / readings.counts + LEAST_NOISE_VARIANCE
        return sites
