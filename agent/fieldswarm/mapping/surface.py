"""The posterior over the whole area, as tiles that each depend on a bounded number of blocks."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import islice

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.mapping import _native
from fieldswarm.mapping.blend import Blend
from fieldswarm.mapping.kernel import LEAST_NOISE_VARIANCE
from fieldswarm.mapping.model import Model, Spots
from fieldswarm.mapping.readings import lengths

WILD = 5.0  # deviations
BLOCKS_IN_TILE = 40
BLOCKS_PER_SOLVE = 96
TILES_AT_ONCE = 32
SAMPLES_AT_ONCE = 1024
_STEPS = np.arange(-_native.TILE_MARGIN, _native.TILE_STEPS + _native.TILE_MARGIN + 1) / _native.TILE_STEPS
_UNIT_NODES = np.stack(np.meshgrid(_STEPS, _STEPS), -1).reshape(-1, 2)


class Surface:
    """It never changes, so threads may share it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        blocks = model.blocks
        size_m = model.size_m
        # Empty ground is tiled too, finely enough to take the samples that may come before the next fit.
        largest_side_m = max(size_m.max() / 64, 10 * np.sqrt(size_m.prod() / len(blocks)))
        self.tree = _native.TileTree((size_m[0], size_m[1]), blocks.points, BLOCKS_IN_TILE, largest_side_m)
        self.tiles = self.tree.tiles()
        self._members = model.tree.around(self.tiles, 0.0, min(BLOCKS_PER_SOLVE, len(blocks)))
        self._sites = model.kernel.reading_sites(blocks)

    @cached_property
    def lattices(self) -> Floats:
        """The means and the variances at each tile's nodes."""
        lattices = np.empty((2, len(self.tiles), len(_UNIT_NODES)))
        for first in range(0, len(self.tiles), TILES_AT_ONCE):
            for tile, nodes in enumerate(self._node_sites(self.tiles[first : first + TILES_AT_ONCE]), first):
                lattices[:, tile] = self._solve(tile, nodes, joint=False)
        return lattices

    def read(self, places: Floats, lattices: Floats | None = None) -> tuple[Floats, Floats]:
        """The posterior mean and variance, perhaps from lattices that later samples have changed."""
        means, variances = self.lattices if lattices is None else lattices
        return self.tree.read(means, variances, places)

    @cached_property
    def blend(self) -> Blend:
        return Blend(self.model)

    @cached_property
    def misses(self) -> Floats:
        """How far the blend lies from each block that it was made of."""
        blocks = self.model.blocks
        mean = self.read(blocks.points)[0]
        return np.asarray(blocks.values - mean - self.blend.departures(blocks.points, np.zeros(len(blocks)), mean))

    @cached_property
    def contradicts(self) -> bool:
        """Whether it fits its own readings worse than the other passes do. Then the plain map is given instead."""
        model = self.model
        own = np.abs(self.misses[: np.count_nonzero(model.used)])
        return not own.mean() <= model.plain_error + LEAST_NOISE_VARIANCE**0.5 * 10

    @cached_property
    def _spots(self) -> tuple[Spots, ...]:
        """What is too sharp for the kernel and is drawn as it was read, and what the deviation must cover."""
        model = self.model
        blocks = model.blocks
        doubts = model.doubts
        missed = np.abs(self.misses) > WILD * model.scale * model.error_variance**0.5
        drawn = missed & (self.misses**2 > WILD * blocks.scatter)
        drawn[np.isin(np.flatnonzero(model.used), doubts.rows).nonzero()] = True
        rows = np.flatnonzero(drawn)
        others = model.tree.nearest_apart(rows, model.tracks.own_pass(len(blocks)), np.inf, 1)[:, 0]
        drawn[rows] = (others < 0) | (lengths(blocks.points[others] - blocks.points[rows]) > model.radius_m)
        return (
            Spots(blocks.points[drawn], self.misses[drawn], model.step_m),
            Spots(blocks.points[missed], self.misses[missed], model.radius_m),
            Spots(doubts.points, doubts.errors, model.radius_m),
        )

    def additions(self, places: Floats) -> Floats:
        """Rows of what the posterior lacks in the mean and in the variance, and then the distance to a reading.

        Of each there is a part that stays, and one given over the posterior's variance, so that new samples cut it.
        """
        model = self.model
        nearest, distances_m = model.nearest(places)
        mean, variance = self.read(places)
        unseen = model.unseen_variance(distances_m) / (variance**2 + 1e-30)
        if self.contradicts:
            plain = model.blocks.values[nearest] - mean
            return np.array(np.broadcast_arrays(plain, 0, model.held_out_error**2, unseen, distances_m))
        drawn, missed, doubted = self._spots
        covered = np.maximum(missed.at(places) ** 2, doubted.at(places) ** 2)
        blended = self.blend.departures(places, distances_m, mean) / (np.abs(variance) + 1e-30)
        return np.array([drawn.at(places, distances_m), blended, covered, unseen, distances_m])

    def predict(
        self, points: Floats, lattices: Floats | None = None, additions: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The map and its standard deviation."""
        places = points - self.model.corner
        mean, variance = self.read(places, lattices)
        drawn, blended, covered, unseen, distances_m = self.additions(places) if additions is None else additions
        mean = mean + drawn + blended * np.abs(variance)
        return self.model.in_sensor_units(places, distances_m, mean, variance, covered + unseen * variance**2)

    def joint_posterior(self, tile: int) -> _native.Posterior:
        return _native.Posterior(*self._solve(tile, self._node_sites(self.tiles[[tile]])[0], joint=True))

    def _node_sites(self, tiles: Floats) -> Floats:
        nodes = tiles[:, None, :2] + tiles[:, None, 2:] * _UNIT_NODES
        sites = self.model.kernel.field_sites(nodes.reshape(-1, 2))
        return sites.reshape(len(sites), len(tiles), -1).swapaxes(0, 1)

    def _solve(self, tile: int, nodes: Floats, joint: bool) -> tuple[Floats, Floats]:
        members = self._members[tile]
        return _native.condition(self._sites.take(members, 1), self.model.blocks.values[members], nodes, joint)


class UpdatedSurface:
    """A surface with later samples, which enter each tile by rank-1 updates when it is read or caught up."""

    def __init__(self, surface: Surface, most_posteriors: int) -> None:
        """The covariance is kept for this many tiles, at 0.55 MB each."""
        self.surface = surface
        self.model = surface.model
        self.lattices = surface.lattices.copy()
        self.behind: dict[int, int] = {}  # tiles with waiting samples, oldest first, and how many each has taken
        self._most_posteriors = most_posteriors
        self._posteriors: dict[int, _native.Posterior] = {}
        # Rows of (x, y, value), one buffer a tile: many small arrays would fragment the heap between posteriors.
        self._rows: defaultdict[int, array[float]] = defaultdict(lambda: array("d"))

    def surprises(self, points: Floats, values: Floats) -> Floats:
        """How many deviations each sample lies from the fit."""
        model = self.model
        places = points - model.corner
        mean, variance = self.surface.read(places)
        errors = values - model.level - model.spread * (mean + model.trend_at(places))
        return np.asarray(errors / (model.spread * model.scale * np.sqrt(variance + model.error_variance)))

    def add(self, points: Floats, values: Floats) -> None:
        model = self.model
        places = points - model.corner
        values = (values - model.level) / model.spread - model.trend_at(places)
        rows = np.column_stack([places, values])[((places >= 0) & (places <= model.size_m)).all(1)]
        tiles, samples, _ = self.surface.tree.tiles_over(rows[:, :2])
        for tile in dict.fromkeys(tiles.tolist()):
            self.behind.setdefault(tile, len(self._rows[tile]) // 3)
            self._rows[tile].frombytes(rows[samples[tiles == tile]].tobytes())

    def catch_up(self, tiles: Iterable[int]) -> None:
        for tile in tiles:
            taken = self.behind.pop(tile)
            posterior = self._posteriors.pop(tile, None)
            if posterior is None:
                if len(self._posteriors) == self._most_posteriors:
                    del self._posteriors[next(iter(self._posteriors))]  # the least recently used
                taken = 0
                posterior = self.surface.joint_posterior(tile)
            for first in range(3 * taken, len(self._rows[tile]), 3 * SAMPLES_AT_ONCE):
                rows = np.reshape(self._rows[tile][first : first + 3 * SAMPLES_AT_ONCE], (-1, 3))
                weights = self.surface.tree.lattice_rows(tile, rows[:, :2])
                posterior.update(weights, rows[:, 2], self.model.error_variance)
            self._posteriors[tile] = posterior
            self.lattices[:, tile] = posterior.mean(), posterior.variances()

    def keep_up(self, may_rebuild: bool) -> None:
        """Catches up the tiles whose covariance is kept, and perhaps the one that has waited longest."""
        self.catch_up([tile for tile in self._posteriors if tile in self.behind])
        self.catch_up(list(islice(self.behind, int(may_rebuild))))

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        if self.behind:
            read = np.unique(self.surface.tree.tiles_over(points - self.model.corner)[0])
            self.catch_up(tile for tile in read.tolist() if tile in self.behind)
        return self.surface.predict(points, self.lattices)

    def boxes_behind(self) -> Floats:
        """The corners (low, high) of the ground that the waiting samples will change."""
        tiles = self.surface.tiles[list(self.behind)]
        return np.stack([self.model.corner + tiles[:, :2] + step * tiles[:, 2:] for step in _STEPS[[1, -2]]], 1)
