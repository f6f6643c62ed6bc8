"""Two plain interpolations, which share the map with the Gaussian process as far as they predict held-out track better.

The process takes all errors to be Gaussian, and its kernel is learnt mostly from readings that lie side by side.
Real logs break both. The plain ones learn nothing: one follows every reading, and one takes the middle of many.
"""

from dataclasses import replace

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import FIT_NEIGHBOURS, Hyper, around
from fieldswarm.mapping.model import Model
from fieldswarm.mapping.readings import MOST_PASSES

# Their kernel is the same everywhere and in all directions, and has no error that a track shares.
PLAIN = {Hyper.SLOPE: 0.9, Hyper.LENGTH: 2, Hyper.TREND: 3, Hyper.DRIFT: -np.inf, Hyper.POSITION: -np.inf}
NOISES = 0.007, 2  # of the close one and of the robust one: variances, over that of the change in a reference length
MOST_TESTS = 1000
LEAST_GAIN = 0.02  # of the error, that a whole share must remove
_STEPS = np.linspace(0, 1, 11)
_SHARES = np.array([(close, robust) for close in _STEPS for robust in _STEPS if close + robust < 1 + 1e-9])


class Blend:
    """`shares` are those of the close interpolation and of the robust one. The process has the rest."""

    def __init__(self, model: Model) -> None:
        self._model = model
        overall = np.array([PLAIN.get(which, 0.0) for which in Hyper])
        self._kernel = replace(model.kernel, overall=overall, local=np.zeros_like(model.kernel.local))
        self._sites = self._kernel.reading_sites(model.bases)
        self.shares = self._choose()

    def _choose(self) -> Floats:
        """Each test leaves out the shortest pass. Like the map, the process may not use that track's own error."""
        model = self._model
        bases = model.bases
        count = int(model.used.sum())
        rows = np.arange(0, count, count // MOST_TESTS + 1)
        own = 0 if model.tracks.scattered else count // MOST_PASSES // 2
        near = model.tree.nearest_apart(rows, own, model.kernel.reference_m, FIT_NEIGHBOURS)
        places = bases.points[rows]
        weights = _weights(model.kernel.reading_sites(bases), model.kernel.field_sites(places), near)
        process = (weights * bases.values[near]).sum(1)
        errors = np.abs(process + _SHARES @ (self._plain(places, near) - process) - bases.values[rows])
        usual = np.sqrt(errors).mean(1) ** 2  # in which the few wrong readings count little
        return np.asarray(_SHARES[(usual * (1 + LEAST_GAIN * _SHARES.sum(1))).argmin()])

    def departures(self, places: Floats, distances_m: Floats, mean: Floats) -> Floats:
        """From the process's `mean`. The tests say nothing of ground that is over a spacing from any reading."""
        model = self._model
        tested = np.minimum(2 - distances_m / model.tracks.spacing_m, 1)
        rows = np.flatnonzero((tested > 0) & self.shares.any())
        departures = np.zeros(len(places))
        if len(rows):
            plain = self._plain(places[rows], around(model.kernel, model.tree, places[rows]))
            departures[rows] = tested[rows] * (self.shares @ (plain - mean[rows]))
        return departures

    def _plain(self, places: Floats, near: Ints) -> Floats:
        bases = self._model.bases
        targets = self._kernel.field_sites(places, np.zeros((len(self._kernel.local), len(places))))
        sites = self._sites.copy()
        found = []
        for noise, average in zip(NOISES, (_mean, _mean_of_middle_half), strict=True):
            sites[-1] = noise * bases.counts.mean() / bases.counts
            found.append(average(bases.values[near], _weights(sites, targets, near)))
        return np.array(found)


def _weights(readings: Floats, targets: Floats, near: Ints) -> Floats:
    groups = np.column_stack([near, readings.shape[1] + np.arange(len(near))])
    return _native.regress(np.hstack([readings, targets]), groups)[0]


def _mean(values: Floats, weights: Floats) -> Floats:
    return np.asarray((weights * values).sum(1) / (weights.sum(1) + 1e-300))


def _mean_of_middle_half(values: Floats, weights: Floats) -> Floats:
    order = values.argsort(1)
    sums = np.maximum(np.take_along_axis(weights, order, 1), 0).cumsum(1)
    quarter = sums[:, -1:] / 4
    middle = np.diff(np.clip(sums, quarter, 3 * quarter), prepend=quarter)
    return _mean(np.take_along_axis(values, order, 1), middle)
