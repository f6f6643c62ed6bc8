"""Gaussian bases (57) in any number of dimensions, the measurements that they are fitted to, and standard units."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats, Ints
from fieldswarm.errors import InputError

PAPER_COUNT = 560
# Smaller features are set to zero: their products would be denormal numbers, which slow BLAS badly.
_SMALLEST_EXPONENT = -40.0
_SMALLEST_OVERLAP = 1e-15  # far pairs are left out, or a winding area's midpoints would fill all that it encloses
# No reading is trusted beyond this share of the field's spread, since the bases fit a real field no better.
MISFIT = 0.03


@dataclass(frozen=True, eq=False)
class Bases:
    centres: Floats  # ordered along the longest side, so that a run of them is a strip
    width: float

    def __len__(self) -> int:
        return len(self.centres)

    @classmethod
    def over_box(cls, low: ArrayLike, high: ArrayLike, count: int = PAPER_COUNT) -> "Bases":
        """About `count` bases on a grid whose pitch is their width."""
        sides = np.subtract(high, low, dtype=float)
        pitch = float((sides.prod() / count) ** (1 / len(sides)))
        shape = np.maximum(1, np.round(sides / pitch)).astype(int)
        corner = np.add(low, (sides - shape * pitch) / 2)
        return cls._on_grid(np.argwhere(np.ones(shape)), corner, pitch)

    @classmethod
    def over_area(cls, area: Area, count: int = PAPER_COUNT) -> "Bases":
        """At most `count` bases, one for each square of the grid that holds free ground."""
        rows, columns = (np.flatnonzero(area.free.any(axis)) for axis in (1, 0))
        free = area.free[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
        corner = np.add(area.origin, np.array([columns[0], rows[0]]) * area.cell_m)
        pitch = np.sqrt(np.count_nonzero(free) / count)
        while True:
            used = free
            for axis, side in enumerate(free.shape):
                used = np.logical_or.reduceat(used, np.arange(0, side - 1e-6, pitch).astype(int), axis)
            if used.sum() <= count:
                return cls._on_grid(np.argwhere(used.T), corner, float(pitch * area.cell_m))
            pitch *= max(1.002, (used.sum() / count) ** 0.4)

    @classmethod
    def _on_grid(cls, squares: Ints, corner: Floats, pitch: float) -> "Bases":
        order = np.argsort(squares[:, np.ptp(squares, axis=0).argmax()], kind="stable")
        return cls(corner + (squares[order] + 0.5) * pitch, pitch)

    def design(self, points: Floats) -> Floats:
        """Φ: a row for each point and a column for each basis."""
        return _gaussians(points, self.centres, self.width)

    def strip(self, agent: int, agents: int) -> slice:
        return slice(agent * len(self) // agents, (agent + 1) * len(self) // agents)

    def pack_gram(self, points: Floats, precisions: Floats) -> Floats:
        """D = ΦᵀΛΦ (24) in about 4N floats on a plane grid, without loss. Packed forms add as the matrices do.

        The product of two Gaussians is a narrower one at their midpoint, and a grid has few midpoints.
        """
        return precisions @ _gaussians(points, self._midpoints[0], self.width / np.sqrt(2))

    def unpack_gram(self, packed: Floats) -> Floats:
        _, which, overlaps = self._midpoints
        return np.asarray(packed[which] * overlaps)

    @cached_property
    def _midpoints(self) -> tuple[Floats, Ints, Floats]:
        """The distinct midpoints, which of them each pair has, and the height of each pair's product."""
        overlaps = _gaussians(self.centres, self.centres, self.width * np.sqrt(2))
        overlaps[overlaps < _SMALLEST_OVERLAP] = 0
        one, other = np.nonzero(np.triu(overlaps))
        midpoints = (self.centres[one] + self.centres[other]) / 2
        rounded = np.round((midpoints - self.centres[0]) / self.width * 1e6).astype(np.int64)
        _, first, distinct = np.unique(rounded, axis=0, return_index=True, return_inverse=True)
        which = np.zeros(overlaps.shape, np.int64)
        which[one, other] = which[other, one] = distinct.ravel()
        return midpoints[first], which, overlaps


def _gaussians(points: Floats, centres: Floats, width: float) -> Floats:
    # Measured from a centre, since the squares of map coordinates would lose the digits that matter.
    near = (points - centres[:1].sum(0)) / width
    far = (centres - centres[:1].sum(0)) / width
    exponents = near @ far.T
    exponents -= (near**2).sum(1)[:, None] / 2
    exponents -= (far**2).sum(1) / 2
    return np.asarray(np.exp(exponents, out=np.zeros_like(exponents), where=exponents > _SMALLEST_EXPONENT))


class Units(NamedTuple):
    """The field's mean and spread. Estimators see (value − offset) / scale."""

    offset: float
    scale: float

    @classmethod
    def from_sums(cls, sums: Floats) -> "Units":
        count, total, squares, noise = sums / max(sums[0], 1)
        variance = max(squares - total**2, noise, 1e-12 * squares)
        return cls(float(total), float(np.sqrt(variance)) if count and variance > 0 else 1.0)

    def precision(self, noise: ArrayLike) -> Floats:
        """λ of readings with this standard deviation."""
        return np.asarray(1 / np.maximum(np.divide(noise, self.scale), MISFIT) ** 2)


@dataclass(frozen=True, eq=False)
class Measurements:
    points: Floats
    values: Floats
    noise: Floats  # the standard deviation of each
    keys: Ints  # ascending; a measurement keeps its key from one estimate to the next, for warm starts

    def __len__(self) -> int:
        return len(self.values)

    @classmethod
    def of(cls, points: ArrayLike, values: ArrayLike, noise: ArrayLike) -> "Measurements":
        """`noise` is one standard deviation, or one for each value."""
        places, readings, spread = (np.asarray(array, float) for array in (points, values, noise))
        if places.ndim != 2 or readings.shape != places.shape[:1] or spread.shape not in ((), readings.shape):
            raise InputError(f"points {places.shape}, values {readings.shape}: give a row of coordinates a value")
        if not all(np.isfinite(array).all() for array in (places, readings, spread)) or (spread < 0).any():
            raise InputError("points, values and noise must be finite, and noise not negative; drop the others")
        return cls(places, readings, np.broadcast_to(spread, readings.shape), np.arange(len(readings)))

    @classmethod
    def pooled(cls, points: Floats, values: Floats, noise: float, cell_m: float) -> "Measurements":
        """Average the readings within each square. A stop gives one measurement, and the area bounds their number."""
        squares = np.floor(points / cell_m).astype(np.int64)
        keys, which, counts = np.unique(squares @ [1 << 32, 1], return_inverse=True, return_counts=True)
        x, y, means = (np.bincount(which, column, len(keys)) / counts for column in (*points.T, values))
        return cls(np.column_stack([x, y]), means, noise / np.sqrt(counts), keys.astype(np.int64))

    def select(self, rows: Ints | slice) -> "Measurements":
        return Measurements(self.points[rows], self.values[rows], self.noise[rows], self.keys[rows])

    def sums(self) -> Floats:
        """What `Units` needs, in a form that adds over agents."""
        return np.array([len(self), self.values.sum(), self.values @ self.values, self.noise @ self.noise])

    def whiten(self, design: Floats, units: Units) -> tuple[Floats, Floats]:
        """Λ^½Φ and Λ^½y."""
        root = np.sqrt(units.precision(self.noise))
        return design * root[:, None], (self.values - units.offset) / units.scale * root
