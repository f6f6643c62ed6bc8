"""What the readings of each single cell say of its wait, taken as base + slope × the share of time watched.

The slope is common to all cells, and is learnt from cells read at several shares. Where readings come in whole steps
of some size, each bounds the base on both sides, and a cell that has crossed a step is known far more finely.
"""

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints

_MAX_REMEMBERED = 100  # readings in a cell's mean
_SURPRISE_DEVIATIONS = 4.0
_TOLERATED_SURPRISES = 0.03  # of the readings, before they count as a change of the world
# Between shares closer than this, a step in the readings says more of rounding than of the slope.
_TELLING_SHARE = 0.03
_SLOPE_PRIOR = 0.01  # squared shares' worth of belief in no slope


class CellWaits:
    def __init__(self, cells: int, footprint: int) -> None:
        self._footprint = max(footprint, 13)  # amounts of evidence are reckoned in these
        self.counts, self._mean_wait, self._mean_share, self._last_wait = np.zeros((4, cells))
        # The (wait, share) readings that bound each base most tightly.
        self._floors, self._ceilings = np.zeros((2, 2, cells))
        self._share_squares, self._share_products = _SLOPE_PRIOR, 0.0
        self._repeats, self._alarm = 0, 0.0
        self.noise_variance, self.resolution = 0.0, np.inf

    @property
    def slope(self) -> float:
        return max(self._share_products, 0.0) / self._share_squares

    @property
    def is_stepped(self) -> bool:
        """Whether rounding, and not noise, is what scatters the readings."""
        return bool(2 * self.noise_variance < self.resolution**2 < np.inf)

    @property
    def has_changed(self) -> bool:
        """Whether so many readings have contradicted their cells' past that the world is another one."""
        return self._alarm > self._footprint

    def bases(self) -> Floats:
        return np.asarray(self._mean_wait - self.slope * self._mean_share)

    def bounds(self) -> tuple[Floats, Floats]:
        """Of each base, if the readings are stepped."""
        lows = self._floors[0] - self.slope * self._floors[1] - self.resolution / 2
        highs = self._ceilings[0] - self.slope * self._ceilings[1] + self.resolution / 2
        return np.minimum(lows, highs), np.maximum(lows, highs)

    def learn(self, cells: Ints, waits: Floats, shares: Floats) -> None:
        counts = self.counts[cells]
        steps = np.abs(waits - self._last_wait[cells])[counts > 0]
        self.resolution = steps.min(initial=self.resolution, where=steps > 1e-6 * np.abs(waits).max())
        self._last_wait[cells] = waits
        share_gaps, wait_gaps = shares - self._mean_share[cells], waits - self._mean_wait[cells]
        slope_doubt = np.sqrt(self.noise_variance / self._share_squares)
        surprises = self._surprises(counts, wait_gaps - self.slope * share_gaps, slope_doubt * np.abs(share_gaps))
        counts[surprises] = 0

        worth = counts / (counts + 1) * share_gaps**2 / (share_gaps**2 + _TELLING_SHARE**2)
        self._share_squares += float(worth @ share_gaps**2)
        self._share_products += float(worth @ (share_gaps * wait_gaps))
        self.counts[cells] = np.minimum(counts + 1, _MAX_REMEMBERED)
        self._mean_share[cells] += share_gaps / (counts + 1)
        self._mean_wait[cells] += wait_gaps / (counts + 1)
        for (old_waits, old_shares), side in ((self._floors, 1), (self._ceilings, -1)):
            # A recent reading leans less on the slope, so it wins a near tie.
            drift = shares - old_shares[cells]
            gain = side * (waits - old_waits[cells] - self.slope * drift) + slope_doubt * np.abs(drift)
            tighter = (counts == 0) | (gain >= 0)
            old_waits[cells[tighter]], old_shares[cells[tighter]] = waits[tighter], shares[tighter]

    def forget(self) -> None:
        """The cells, but not the slope and the noise."""
        self.counts[:], self._alarm = 0, 0.0

    def _surprises(self, counts: Floats, misses: Floats, doubts: Floats) -> Bools:
        """The readings that contradict their cell's past. It also learns the noise, and sounds the alarm."""
        limits = _SURPRISE_DEVIATIONS * (np.sqrt(self.noise_variance * (1 + 1 / np.maximum(counts, 1))) + doubts)
        if self._repeats < 4 * self._footprint:
            limits[:] = np.inf
        elif self.is_stepped:
            limits = np.maximum(limits, 1.1 * self.resolution)
        surprises: Bools = (counts > 0) & (np.abs(misses) > limits)
        if repeats := int(np.count_nonzero(counts)):
            self._repeats += repeats
            squares = counts / (counts + 1) @ np.minimum(np.abs(misses), limits) ** 2
            memory = max(repeats, min(self._repeats / 2, 40 * self._footprint))
            self.noise_variance += (squares - repeats * self.noise_variance) / memory
            self._alarm = max(0.0, self._alarm + np.count_nonzero(surprises) - _TOLERATED_SURPRISES * repeats)
        return surprises
