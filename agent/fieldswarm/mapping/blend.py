"""Plain interpolations, which share the map with the Gaussian process as far as they predict held-out track better.

The process takes all errors to be Gaussian, and its kernel is learnt mostly from readings that lie side by side.
Real logs break both. So some interpolations learn no kernel, and some average only the middle half of the readings.
"""

from dataclasses import replace
from itertools import combinations_with_replacement

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import FIT_NEIGHBOURS, Hyper, Row, around
from fieldswarm.mapping.model import Model
from fieldswarm.mapping.readings import MOST_PASSES

# The plain kernel is the same everywhere and in all directions, and has no error that a track shares.
PLAIN = {Hyper.SLOPE: 0.9, Hyper.LENGTH: 2, Hyper.TREND: 3, Hyper.DRIFT: -np.inf, Hyper.POSITION: -np.inf}
NOISES = 0.007, 2  # under close and wide weights: variances, over that of the change in a reference length
MOST_TESTS = 1000
LEAST_GAIN = 0.01  # of the error, that a whole share must remove
LEAST_SHARE = 0.1  # that is worth working out
STRETCHES = 40  # of track; the tests on one err alike
DRAWS = 200
MEMBERS = 5  # the process, and the interpolations of `_estimates`
_MIXES = np.eye(MEMBERS)[list(combinations_with_replacement(range(MEMBERS), MEMBERS))].mean(1)


class Blend:
    """`shares` are those of the plain interpolations. The process has the rest."""

    def __init__(self, model: Model) -> None:
        self._model = model
        overall = np.array([PLAIN.get(which, 0.0) for which in Hyper])
        self._kernel = replace(model.kernel, overall=overall, local=np.zeros_like(model.kernel.local))
        self._learnt_sites = model.kernel.reading_sites(model.blocks)
        self._plain_sites = self._kernel.reading_sites(model.blocks)
        self.shares = self._choose()

    def _choose(self) -> Floats:
        """Each test leaves out the shortest pass. Like the map, the process may not use that track's own error.

        The best mix may owe its place to a few stretches. So they are weighted at random, and the winners averaged.
        """
        model = self._model
        blocks = model.blocks
        count = int(model.used.sum())
        rows = np.arange(0, count, count // MOST_TESTS + 1)
        own = 0 if model.tracks.scattered else count // MOST_PASSES // 2
        near = model.tree.nearest_apart(rows, own, model.kernel.reference_m, FIT_NEIGHBOURS)
        errors = np.abs(_MIXES @ self._estimates(blocks.points[rows], near) - blocks.values[rows])
        losses = np.sqrt(errors) * blocks.counts[rows]  # in which the few wrong readings count little
        by_stretch = losses @ np.eye(STRETCHES)[rows * STRETCHES // count]
        usual = (by_stretch @ np.random.default_rng(0).exponential(size=(STRETCHES, DRAWS))) ** 2
        winners = (usual * (1 + LEAST_GAIN * (1 - _MIXES[:, :1]))).argmin(0)
        return np.asarray(_MIXES[winners, 1:].mean(0))

    def departures(self, places: Floats, distances_m: Floats, mean: Floats) -> Floats:
        """From the process's `mean`. They fade beyond a spacing from any reading, since no test reached so far."""
        model = self._model
        tested = np.minimum(2 - distances_m / model.tracks.spacing_m, 1)
        rows = np.flatnonzero((tested > 0) & (self.shares.sum() > LEAST_SHARE))
        departures = np.zeros(len(places))
        if len(rows):
            plain = self._estimates(places[rows], around(model.kernel, model.tree, places[rows]))[1:]
            departures[rows] = tested[rows] * (self.shares @ (plain - mean[rows]))
        return departures

    def _estimates(self, places: Floats, near: Ints) -> Floats:
        """The process; the mean under close weights; and the middle half under the process's, close and wide ones."""
        blocks = self._model.blocks
        near = np.take_along_axis(near, blocks.values[near].argsort(1), 1)
        weights = [_weights(self._learnt_sites, self._model.kernel.field_sites(places), near)]
        targets = self._kernel.field_sites(places, np.zeros((len(self._kernel.local), len(places))))
        sites = self._plain_sites.copy()
        for noise in NOISES:
            sites[Row.NOISE] = noise * blocks.counts.mean() / blocks.counts
            weights.append(_weights(sites, targets, near))
        values = blocks.values[near]
        process, close = (np.einsum("ij,ij->i", own, values) for own in weights[:2])
        close /= weights[1].sum(1) + 1e-300
        return np.array([process, close, *(_mean_of_middle_half(values, own) for own in weights)])


def _weights(readings: Floats, targets: Floats, near: Ints) -> Floats:
    groups = np.column_stack([near, readings.shape[1] + np.arange(len(near))])
    return _native.regress(np.hstack([readings, targets]), groups)[0]


def _mean_of_middle_half(ascending: Floats, weights: Floats) -> Floats:
    sums = np.maximum(weights, 0).cumsum(1)
    beyond = np.clip(1.5 - 2 * sums[:, :-1] / (sums[:, -1:] + 1e-300), 0, 1)  # the share of it above each step
    return np.asarray(ascending[:, 0] + np.einsum("ij,ij->i", beyond, np.diff(ascending)))
