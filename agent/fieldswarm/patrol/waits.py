"""Intruders: a reading says how long one waited before trying a cell, and the shortest wait is to be raised.

Every constant here is a pure number: waits are measured by their own spread or by what the team's effort adds,
lengths by the footprint, and times by a tour of the area or by the patrol's age.
"""

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.patrol.belief import Belief, Need, SmoothField
from fieldswarm.patrol.cells import Cells

_MIDDLE_PULL = 0.007  # towards the middle of a cell's bounds, where smoothness leaves a choice
_BEND_SPREADS = 0.08  # how much the field is expected to bend from cell to cell
_CAUTION = 0.025  # the share of the way to its lower bound at which a base is planned for
_UNEXPLORED_SPREADS = 2.0  # how far below the estimate unexplored ground might lie
_EXPLORED_SHARE = 0.25  # of the cells around, read lately, for ground to count as explored
_FRESH_TOURS = 20.0
_PATIENCE_READINGS = 4.0
# It plans for the field at a later time, so that a robot finishes one weak region before it drives to the next.
_LOOK_AHEAD = 0.66  # of the patrol's age, and of the time left
_TEMPERATURE_NOW = 0.08  # of the mean rise that the team's effort brings
_TEMPERATURE_AHEAD = 2.5
_DWELL_REACHES = 1.3
_DWELL_AHEAD = 0.04
_LEFTOVER = 0.22
_MAX_REMEMBERED = 100  # readings in a cell's mean
_SURPRISE_DEVIATIONS = 4.0
_TOLERATED_SURPRISES = 0.03  # of the readings, before they count as a change of the world
# Two readings whose shares are closer than this differ mostly by rounding, so they count little for the slope.
_TELLING_SHARE = 0.03
_SLOPE_PRIOR = 0.01  # a ridge penalty, which draws the slope towards zero


class CellWaits:
    def __init__(self, cells: int, footprint: int) -> None:
        self._footprint = max(footprint, 13)  # the unit in which numbers of readings are judged
        self.counts, self._mean_wait, self._mean_share, self._last_wait = np.zeros((4, cells))
        # The (wait, share) readings that bound each base most tightly.
        self._floors, self._ceilings = np.zeros((2, 2, cells))
        self._share_squares = _SLOPE_PRIOR
        self._share_products = 0.0
        self._repeats = 0
        self._alarm = 0.0
        self.noise_variance = 0.0
        self.resolution = np.inf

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
        share_gaps = shares - self._mean_share[cells]
        wait_gaps = waits - self._mean_wait[cells]
        slope_doubt = np.sqrt(self.noise_variance / self._share_squares)
        surprises = self._surprises(counts, wait_gaps - self.slope * share_gaps, slope_doubt * np.abs(share_gaps))
        counts[surprises] = 0

        weight = counts / (counts + 1) * share_gaps**2 / (share_gaps**2 + _TELLING_SHARE**2)
        self._share_squares += float(weight @ share_gaps**2)
        self._share_products += float(weight @ (share_gaps * wait_gaps))
        self.counts[cells] = np.minimum(counts + 1, _MAX_REMEMBERED)
        self._mean_share[cells] += share_gaps / (counts + 1)
        self._mean_wait[cells] += wait_gaps / (counts + 1)
        for (old_waits, old_shares), side in ((self._floors, 1), (self._ceilings, -1)):
            # A recent reading leans less on the slope, so it wins a near tie.
            drift = shares - old_shares[cells]
            gain = side * (waits - old_waits[cells] - self.slope * drift) + slope_doubt * np.abs(drift)
            tighter = (counts == 0) | (gain >= 0)
            old_waits[cells[tighter]] = waits[tighter]
            old_shares[cells[tighter]] = shares[tighter]

    def forget(self) -> None:
        """What is known of each cell. The slope and the noise are kept."""
        self.counts[:] = 0
        self._alarm = 0.0

    def _surprises(self, counts: Floats, misses: Floats, doubts: Floats) -> Bools:
        """The readings that contradict their cell's past. It counts them, and learns the noise."""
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


class WaitBelief(Belief):
    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self.waits = CellWaits(len(cells), cells.footprint)
        self._base = SmoothField(cells)
        self._counts_when_seen, self._lows, self._highs = np.zeros((3, len(cells)))
        self._seen_at = np.full(len(cells), -np.inf)
        self._spread = 0.0
        self._readings = 0

    def learn(self, period: int, cells: Ints, values: Floats) -> None:
        # The intruder chose to go at some time between the last step and this one.
        shares = np.maximum(self.effort.counts[cells] - 0.5, 0) / (self.effort.steps - 0.5)
        self.waits.learn(cells, values, shares)
        self._readings += len(values)
        self._note_seen(cells, period)
        if self.waits.has_changed:
            self.waits.forget()
            self._seen_at[:] = -np.inf

    def _note_seen(self, cells: Ints, period: int) -> None:
        self._seen_at[cells] = period
        self._counts_when_seen[cells] = self.effort.counts[cells]

    def smooth(self, sweeps: int) -> None:
        waits = self.waits
        known = np.sign(self.waits.counts)
        if not known.any():
            return
        bases = waits.bases()
        if not self._spread:
            self._base.values[:] = bases[known > 0].mean()
        self._spread = float(np.sqrt(bases[known > 0].var() + waits.noise_variance)) or 1.0
        if waits.is_stepped:
            self._lows, self._highs = waits.bounds()
            pull = known * _MIDDLE_PULL / (((self._highs - self._lows) / waits.resolution) ** 2 + 0.01)
            self._base.relax(self._lows, self._highs, known, pull, sweeps)
        else:
            deviations = np.sqrt((waits.noise_variance + (1e-3 * self._spread) ** 2) / np.maximum(waits.counts, 1))
            self._lows = bases - deviations
            self._highs = bases + deviations
            self._base.draw_to(bases, known * (_BEND_SPREADS * self._spread / deviations) ** 2, sweeps)

    def need(self, steps_left: float) -> Need:
        cells = self.cells
        effort = self.effort
        known = self.waits.counts > 0
        if not known[cells.watchable].any():
            return Need(1 / (1 + effort.counts) ** 2, cells.reach + 1, _LEFTOVER)
        ahead = _LOOK_AHEAD * min(effort.steps + self.tour_steps, steps_left)
        # If watching seemed to do nothing, every robot would stand on the weakest cell for ever.
        slope = max(self.waits.slope, self._spread / 2)
        base = self._base.values - known * _CAUTION * np.maximum(self._base.values - self._lows, 0)
        levels = base + slope * effort.counts / (effort.steps + ahead)
        rise = slope * effort.robots * cells.footprint / cells.free_count
        temperature = rise * (_TEMPERATURE_NOW + _TEMPERATURE_AHEAD * ahead / (effort.steps + ahead))
        unexplored = self._unexplored()
        shortfalls = levels[known & cells.watchable].min() - levels + _UNEXPLORED_SPREADS * self._spread * unexplored
        weights = np.exp(np.clip(shortfalls / temperature, -50, 0)) + unexplored**2
        return Need(weights, _DWELL_REACHES * (cells.reach + 1) + _DWELL_AHEAD * ahead * cells.stride, _LEFTOVER)

    def estimate(self) -> tuple[Floats, Floats]:
        mean = self._base.values + self.waits.slope * self.effort.counts / self.effort.steps
        own = np.where(self.waits.counts > 0, (self._highs - self._lows) / np.sqrt(12), self._spread / 4)
        return mean, np.hypot(own, 2 * self._spread * self._unexplored())

    def _unexplored(self) -> Floats:
        """From 0 where cells have been read lately to 1 far from any."""
        cells = self.cells
        effort = self.effort
        # Where intruders are rare, a cell is given up on once it has had several readings' worth of watching.
        patience = _PATIENCE_READINGS * effort.counts.sum() / (self._readings + 1)
        in_vain = effort.counts - self._counts_when_seen > patience
        self._note_seen(np.flatnonzero(in_vain), effort.latest)
        fresh = np.clip(2 - (effort.latest - self._seen_at) / (_FRESH_TOURS * self.tour_steps), 0, 1)
        return np.asarray(np.maximum(1 - cells.blur(fresh) / _EXPLORED_SHARE, 0) * (1 - fresh))
