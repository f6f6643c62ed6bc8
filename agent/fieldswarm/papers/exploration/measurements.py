"""What the estimators are given, and the standard units in which they work."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from fieldswarm.arrays import Floats, Ints
from fieldswarm.errors import InputError

# No reading is trusted beyond this share of the field's spread, since the bases fit a real field no better.
MISFIT = 0.03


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
