"""Intruders: a reading says how long one waited before trying a cell, and the shortest wait is to be raised.

A cell's wait is taken as a base of its own plus a slope times the share of time that it has been watched. Both are
learnt. Where readings come in whole steps of some size, each bounds the base from both sides, and a cell that
has been read at several levels of effort is known far more finely than the step.
"""

from typing import Any

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.patrol.beliefs.belief import Belief, Need
from fieldswarm.patrol.cells import Cells
from fieldswarm.patrol.surface import Surface

P: dict[str, Any] = {
    "pull": 0.02,
    "pess": 0.03,
    "t0": 0.1,
    "t1": 1.5,
    "d0": 1.5,
    "d1": 0.05,
    "look": 0.7,
    "left": 0.35,
    "bonus": 1,
    "stale": 20,
    "bend": 0.1,
    "near": 2,
    "cap": 30,
    "share": 0.7,
    "gap": 0.1,
}
_SURPRISE_DEVIATIONS = 4.0
_TOLERATED_SURPRISES = 0.03


class WaitBelief(Belief):
    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self._base = Surface(cells)
        self._seen, self._mean_wait, self._mean_share, self._last_wait, self._seen_at = np.zeros((5, len(cells)))
        # The readings that bound each base most tightly, each with the share of time watched by then.
        self._floor_wait, self._floor_share, self._ceiling_wait, self._ceiling_share = np.zeros((4, len(cells)))
        self._lows, self._highs = np.zeros((2, len(cells)))
        self._share_squares = self._share_products = self._noise_variance = self._repeats = self._alarm = 0.0
        self._resolution, self._spread = np.inf, 0.0

    @property
    def _slope(self) -> float:
        return max(self._share_products, 0.0) / (self._share_squares + 0.01)

    @property
    def _is_stepped(self) -> bool:
        return bool(2 * self._noise_variance < self._resolution**2 < np.inf)

    def learn(self, period: int, cells: Ints, values: Floats) -> None:
        if self._resolution == np.inf and not self._seen.any():
            self._base.values[:] = values.mean()
        shares, seen = self.effort.counts[cells] / self.effort.steps, self._seen[cells]
        steps = np.abs(values - self._last_wait[cells])[seen > 0]
        self._resolution = steps.min(initial=self._resolution, where=steps > 1e-6 * np.abs(values).max())
        share_gaps, wait_gaps = shares - self._mean_share[cells], values - self._mean_wait[cells]
        misses = wait_gaps - self._slope * share_gaps
        slope_doubt = self._slope_doubt()
        tolerance = _SURPRISE_DEVIATIONS * (
            np.sqrt(self._noise_variance * (1 + 1 / np.maximum(seen, 1))) + slope_doubt * np.abs(share_gaps)
        )
        if self._repeats < 4 * self.cells.footprint:
            tolerance[:] = np.inf
        elif self._is_stepped:
            tolerance = np.maximum(tolerance, 1.1 * self._resolution)
        surprising = (seen > 0) & (np.abs(misses) > tolerance)
        worth = seen / (seen + 1)
        if repeats := np.count_nonzero(seen):
            self._repeats += repeats
            squares = worth @ np.minimum(np.abs(misses), tolerance) ** 2
            self._noise_variance += (squares - repeats * self._noise_variance) / max(
                repeats, min(self._repeats / 2, 40 * self.cells.footprint)
            )
        seen[surprising] = worth[surprising] = 0
        worth *= share_gaps**2 / (share_gaps**2 + P["gap"] ** 2)
        self._share_squares += float(worth @ share_gaps**2)
        self._share_products += float(worth @ (share_gaps * wait_gaps))

        self._seen[cells] = np.minimum(seen + 1, P["cap"])
        self._mean_share[cells] += share_gaps / (seen + 1)
        self._mean_wait[cells] += wait_gaps / (seen + 1)
        self._last_wait[cells], self._seen_at[cells] = values, period
        for waits, then, side in (
            (self._floor_wait, self._floor_share, 1),
            (self._ceiling_wait, self._ceiling_share, -1),
        ):
            drift = shares - then[cells]
            tighter = (seen == 0) | (
                side * (values - waits[cells] - self._slope * drift) + slope_doubt * np.abs(drift) >= 0
            )
            waits[cells[tighter]], then[cells[tighter]] = values[tighter], shares[tighter]

        self._alarm = max(0.0, self._alarm + np.count_nonzero(surprising) - _TOLERATED_SURPRISES * repeats)
        if self._alarm > self.cells.footprint:
            self._seen[:], self._alarm = 0, 0.0

    def _slope_doubt(self) -> float:
        return float(np.sqrt(self._noise_variance / (self._share_squares + 0.01)))

    def settle(self, sweeps: int) -> None:
        known, slope = self._seen > 0, self._slope
        if not known.any():
            return
        middles = self._mean_wait - slope * self._mean_share
        self._spread = float(np.sqrt(middles[known].var() + self._noise_variance)) or 1.0
        if self._is_stepped:
            floors = self._floor_wait - slope * self._floor_share - self._resolution / 2
            ceilings = self._ceiling_wait - slope * self._ceiling_share + self._resolution / 2
            self._lows, self._highs = np.minimum(floors, ceilings), np.maximum(floors, ceilings)
            pull = (
                known
                * P["pull"]
                * self._resolution**2
                / ((self._highs - self._lows) ** 2 + (0.1 * self._resolution) ** 2)
            )
            self._base.relax(self._lows, self._highs, known.astype(float), pull, sweeps)
        else:
            variances = (self._noise_variance + (1e-3 * self._spread) ** 2) / np.maximum(self._seen, 1)
            deviations = np.sqrt(variances)
            self._lows, self._highs = middles - deviations, middles + deviations
            pull = known * (P["bend"] * self._spread) ** 2 / variances
            self._base.draw_to(middles, pull, sweeps)

    def need(self, steps_left: float) -> Need:
        cells, steps, known = self.cells, self.effort.steps, self._seen > 0
        tour_steps = self.tour_steps
        freshness = np.where(
            known, np.clip(2 - (self.effort.latest - self._seen_at) / (P["stale"] * tour_steps), 0, 1), 0.0
        )
        unexplored = np.maximum(1 - cells.footprint_sums(freshness) / cells.footprint * P["near"], 0) * (1 - freshness)
        if not known.any():
            return Need(1.0 / (1 + self.effort.counts), cells.reach + 1, P["left"])
        ahead = min(P["look"] * (steps + tour_steps), P["share"] * steps_left)
        slope = max(self._slope, self._spread / 2)
        base = self._base.values - known * P["pess"] * np.maximum(self._base.values - self._lows, 0)
        levels = base + slope * self.effort.counts / (steps + ahead)
        lift = slope * self.effort.robots * cells.footprint / cells.free_count
        temperature = lift * (P["t0"] + P["t1"] * ahead / (steps + ahead))
        weights = np.exp(np.clip((levels[known].min() - levels) / temperature, -50, 0))
        dwell = P["d0"] * (cells.reach + 1) + P["d1"] * ahead * cells.stride
        return Need(weights + P["bonus"] * unexplored, dwell, P["left"])

    def estimate(self) -> tuple[Floats, Floats]:
        mean = self._base.values + self._slope * self.effort.counts / self.effort.steps
        return mean, np.where(
            self._seen > 0, np.hypot((self._highs - self._lows) / np.sqrt(12), 0.05 * self._spread), self._spread
        )
