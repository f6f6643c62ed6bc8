"""A changing field: a reading is its value and noise, and the map of it is to stay current.

Each cell has a Kalman filter of its own. How fast the field changes is learnt, place by place, from how far readings
have moved after an absence. A field is smooth, so an observation also refreshes the ground around its footprint.
"""

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.patrol.belief import Belief, Need, SmoothField
from fieldswarm.patrol.cells import Cells

_MEMORY_TOURS = 20.0
_NOISE_MEMORY_FOOTPRINTS = 1000
_OVERALL_TOURS = 0.3  # how much the whole area's rate counts in each cell's, as time spent waiting there
_LEAST_RATE = 0.05  # of the overall one, so that ground which starts to drift is noticed
_REFRESH_WATCHED = 0.3  # what a step of watching takes off the logarithm of staleness
_REFRESH_AROUND = 7.0
_BEND_SPREADS = 0.1  # how much the field is expected to bend from cell to cell
_MAP_SWEEPS = 300
_RATE_POWER = 0.8  # below 1, since the rates are known only roughly
_DWELL_REACHES = 3.5
_LEFTOVER = 0.1
_CLAIM_FOOTPRINTS = 3.0


class DriftBelief(Belief):
    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self._field = SmoothField(cells)
        self._mean, self._variance, self._last_value, self._moved, self._waited = np.zeros((5, len(cells)))
        self._seen_at = np.full(len(cells), -np.inf)
        self._rates = np.zeros(len(cells))  # variance gained in a step
        self._noise_variance = self._repeats = 0.0
        self._staleness = np.full(len(cells), self.tour_steps)
        self._counted = np.zeros(len(cells))
        self._aged_at = 0

    def learn(self, period: int, cells: Ints, values: Floats) -> None:
        gaps = np.maximum(period - self._seen_at[cells], 0)
        if repeats := np.count_nonzero(gaps <= 1):
            squares = np.sum((values - self._last_value[cells])[gaps <= 1] ** 2) / 2
            self._repeats = min(self._repeats + repeats, _NOISE_MEMORY_FOOTPRINTS * self.cells.footprint)
            self._noise_variance += (squares - repeats * self._noise_variance) / self._repeats
        is_first = np.isinf(gaps)
        misses = values - self._mean[cells]
        gaps[is_first] = 0
        back = gaps > 1
        revisited = cells[back]
        kept = np.exp(-gaps[back] / (_MEMORY_TOURS * self.tour_steps))
        # After a short absence the noise hides the drift, so longer ones count for more.
        moved = misses[back] ** 2 - self._noise_variance - self._variance[revisited]
        weight = gaps[back] / (gaps[back] + self.tour_steps)
        self._moved[revisited] = kept * self._moved[revisited] + weight * moved
        self._waited[revisited] = kept * self._waited[revisited] + weight * gaps[back]

        doubt = self._variance[cells] + self._rates[cells] * gaps + 1e-300
        gains = np.where(is_first, 1, doubt / (doubt + self._noise_variance))
        self._mean[cells] += gains * misses
        self._variance[cells] = gains * self._noise_variance
        self._last_value[cells] = values
        self._seen_at[cells] = np.maximum(self._seen_at[cells], period)

    def smooth(self, sweeps: int) -> None:
        moved = self.cells.blur(self._moved)
        waited = self.cells.blur(self._waited)
        overall = max(moved.sum(), 0) / (waited.sum() + 1)
        trust = _OVERALL_TOURS * self.tour_steps
        self._rates = np.maximum((moved + overall * trust) / (waited + trust), _LEAST_RATE * overall)

    def need(self, steps_left: float) -> Need:
        cells = self.cells
        effort = self.effort
        watched = effort.counts - self._counted
        self._counted = effort.counts.copy()
        refreshed = _REFRESH_WATCHED * watched + _REFRESH_AROUND * cells.footprint_sums(watched) / cells.footprint
        self._staleness = (self._staleness + effort.latest - self._aged_at) * np.exp(-refreshed)
        self._aged_at = effort.latest
        weights = self._staleness * (self._rates**_RATE_POWER if self._rates.any() else 1.0)
        return Need(weights, _DWELL_REACHES * (cells.reach + 1), _LEFTOVER, _CLAIM_FOOTPRINTS)

    def estimate(self) -> tuple[Floats, Floats]:
        known = np.isfinite(self._seen_at)
        spread = float(self._mean[known].std()) if known.any() else 0.0
        variance = self._variance + self._rates * np.where(known, self.effort.latest - self._seen_at, 0)
        pull = known * (_BEND_SPREADS * spread) ** 2 / (variance + (1e-3 * spread) ** 2 + 1e-300)
        self._field.values[:] = np.where(known, self._mean, self._mean[known].mean() if known.any() else 0)
        self._field.draw_to(self._mean, pull, _MAP_SWEEPS)
        return self._field.values, np.where(known, np.sqrt(variance), spread)
