"""Tells spikes and dropouts from real narrow peaks.

Suspects are found without a model and left out of the first fit, so that they cannot teach it to expect them.
The verdict is the model's: a spike is far from what its neighbours predict, and stands alone. A real peak has
shoulders.
"""

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native

NEIGHBOURS = 8
LEAST_SAMPLES = 12
SUSPICIOUS = 4.0  # robust deviations from the neighbours' median
WILD = 6.0  # deviations from the model's prediction
UNUSUAL = 2.5
GLITCHY = 0.005  # real fields have up to this share of wild samples, so with fewer the proof must be stronger
SHOULDER = 0.04  # of the peak's height
LEAST_CATCHES = 3  # of one exact value, before it counts as the code for a lost reading
_CHUNK = 50_000


class Screen:
    def __init__(self, points: Floats, values: Floats) -> None:
        self._values = values
        self._neighbours = np.zeros((len(values), NEIGHBOURS), np.int32)
        self.suspects, self._least = np.zeros(len(values), bool), 0.0
        self._real = np.zeros(len(values), bool)  # once a peak is in the fit, its shoulders no longer stand out
        if len(values) < LEAST_SAMPLES:
            return
        distinct, codes, repeats = np.unique(values, return_inverse=True, return_counts=True)
        # One step of a coarse sensor is no surprise.
        self._least = float(np.diff(distinct).min()) / 2 if len(distinct) > 1 else 0.0
        for part in np.array_split(np.arange(len(values)), len(values) // _CHUNK + 1):
            self._neighbours[part] = part[0] + _native.PointTree(points[part]).nearest_others(NEIGHBOURS)
            around = values[self._neighbours[part]]
            middle = _row_medians(around)
            departure = np.abs(values[part] - middle)
            usual = np.maximum(_row_medians(np.abs(around - middle[:, None])), max(np.median(departure), self._least))
            self.suspects[part] = departure > SUSPICIOUS * 1.48 * usual
        # A run of dropouts hides from its own median, but its value has been caught elsewhere.
        caught = np.bincount(codes, self.suspects)
        self.suspects |= ((caught >= LEAST_CATCHES) & (caught >= 0.1 * repeats))[codes]
        self.suspects &= not self.suspects.all()

    def worth_testing(self, alone: Bools) -> Ints:
        """Suspects, their neighbours, and samples that are a basis on their own."""
        tested = (self.suspects | alone) & (len(alone) >= LEAST_SAMPLES)
        tested[self._neighbours[self.suspects]] = True
        return np.flatnonzero(tested)

    def verdict(self, tested: Ints, residuals: Floats, deviations: Floats) -> Bools:
        """Which samples to reject, given how far the tested ones lie from what the others predict."""
        values = self._values
        height, surprise = np.zeros((2, len(values)))
        height[tested], surprise[tested] = residuals, np.abs(residuals) / np.maximum(deviations, self._least)
        wild = np.flatnonzero(surprise > WILD)
        near, sign = self._neighbours[wild], np.sign(height[wild, None])
        # A lost reading repeats one value exactly, which no peak does.
        leaning = (surprise[near] > UNUSUAL) & (values[near] != values[wild, None])
        leaning &= sign * height[near] > SHOULDER * np.abs(height[wild, None])
        peaks = leaning[:, :4].sum(1) >= 2
        self._real[wild[peaks]] = self._real[near[peaks][leaning[peaks]]] = True
        # On a cliff the prediction is poor, but some trusted neighbour lies beyond the sample.
        passed = (sign * (values[near] - values[wild, None]) >= 0) & (
            sign * height[near] < np.abs(height[wild, None]) / 2
        )
        rejected = np.zeros(len(values), bool)
        rejected[wild] = ~self._real[wild] & ~passed[:, :4].any(1)
        if rejected.sum() < max(3, GLITCHY * len(values)):
            rejected[wild] &= (surprise[wild] > 2 * WILD) & ~leaning[:, :4].any(1)
        # Once a value is known to stand for a lost reading, less evidence will do.
        codes, counts = np.unique(values[rejected], return_counts=True)
        return np.asarray(rejected | (np.isin(values, codes[counts >= LEAST_CATCHES]) & (surprise > UNUSUAL)))


def _row_medians(rows: Floats) -> Floats:
    ordered = np.sort(rows)
    return np.asarray(ordered[:, NEIGHBOURS // 2 - 1] + ordered[:, NEIGHBOURS // 2]) / 2
