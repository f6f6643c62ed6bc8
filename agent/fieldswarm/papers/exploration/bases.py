"""Gaussian bases (57), in any number of dimensions."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats, Ints

PAPER_COUNT = 560
# Smaller features are set to zero: their products would be denormal numbers, which slow BLAS badly.
_SMALLEST_EXPONENT = -40.0
_SMALLEST_OVERLAP = 1e-15  # far pairs are left out, or a winding area's midpoints would fill all that it encloses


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
    near, far = (points - centres[:1].sum(0)) / width, (centres - centres[:1].sum(0)) / width
    exponents = near @ far.T
    exponents -= (near**2).sum(1)[:, None] / 2
    exponents -= (far**2).sum(1) / 2
    return np.asarray(np.exp(exponents, out=np.zeros_like(exponents), where=exponents > _SMALLEST_EXPONENT))
