"""The posterior over the whole area, as tiles that each depend on a bounded number of bases."""

from array import array
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from itertools import islice, pairwise

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.mapping import _native
from fieldswarm.mapping.model import Model
from fieldswarm.mapping.screening import WILD

BASES_IN_TILE = 40
BASES_PER_SOLVE = 96
_STEPS = np.arange(-_native.TILE_MARGIN, _native.TILE_STEPS + _native.TILE_MARGIN + 1) / _native.TILE_STEPS
_UNIT_NODES = np.stack(np.meshgrid(_STEPS, _STEPS), -1).reshape(-1, 2)


class Surface:
    """It never changes, so threads may share it."""

    def __init__(self, model: Model) -> None:
        self.model = model
        bases, size_m = model.bases, model.size_m
        # Empty ground is tiled too, finely enough to take the samples that may come before the next fit.
        largest_side_m = max(size_m.max() / 64, 10 * np.sqrt(size_m.prod() / len(bases)))
        self.tree = _native.TileTree((size_m[0], size_m[1]), bases.points, BASES_IN_TILE, largest_side_m)
        self.tiles = self.tree.tiles()
        self._members = model.tree.around(self.tiles, 0.0, min(BASES_PER_SOLVE, len(bases)))
        self._sites = model.kernel.for_prediction().reading_sites(bases)

    @cached_property
    def lattices(self) -> Floats:
        """The means and the variances at each tile's nodes."""
        lattices = np.empty((2, len(self.tiles), len(_UNIT_NODES)))
        for first in range(0, len(self.tiles), 32):
            for tile, nodes in enumerate(self._node_sites(self.tiles[first : first + 32]), first):
                lattices[:, tile] = self._solve(tile, nodes, joint=False)
        return lattices

    def predict(
        self, points: Floats, lattices: Floats | None = None, unseen_rates: Floats | None = None
    ) -> tuple[Floats, Floats]:
        """The mean and its standard deviation, perhaps from lattices that later samples have changed."""
        means, variances = self.lattices if lattices is None else lattices
        mean, variance = self.tree.read(means, variances, points - self.model.corner)
        rates = self.unseen_rates(points) if unseen_rates is None else unseen_rates
        return self.model.in_sensor_units(points, mean, variance, rates * variance**2)

    def unseen_rates(self, points: Floats) -> Floats:
        """The variance for lying beyond the samples, over the square of the kernel's, so that new samples cut both."""
        variance = self.tree.read(self.lattices[0], self.lattices[1], points - self.model.corner)[1]
        return np.asarray(self.model.unseen_variances(points).sum(0) / (variance**2 + 1e-30))

    def solve_at(self, places: Floats) -> tuple[Floats, Floats]:
        """The mean and variance in the model's units. For few places, it is quicker to do without the lattices."""
        if 3 * len(places) > len(self.tiles) * len(_UNIT_NODES):
            return self.tree.read(self.lattices[0], self.lattices[1], places)
        places = np.clip(places, 0, self.model.size_m)
        tiles, rows, shares = self.tree.tiles_over(places)
        order = np.argsort(tiles, kind="stable")
        rows, shares, ends = rows[order], shares[order], np.bincount(tiles).cumsum().tolist()
        sites, solved = self.model.kernel.field_sites(places), np.empty((2, len(rows)))
        for tile, (first, after) in enumerate(pairwise([0, *ends])):
            if first < after:
                solved[:, first:after] = self._solve(tile, sites.take(rows[first:after], 1), joint=False)
        mean, variance = (np.bincount(rows, shares * part) / np.bincount(rows, shares) for part in solved)
        return mean, variance

    def joint_posterior(self, tile: int) -> _native.Posterior:
        return _native.Posterior(*self._solve(tile, self._node_sites(self.tiles[[tile]])[0], joint=True))

    def _node_sites(self, tiles: Floats) -> Floats:
        nodes = tiles[:, None, :2] + tiles[:, None, 2:] * _UNIT_NODES
        sites = self.model.kernel.field_sites(nodes.reshape(-1, 2))
        return sites.reshape(len(sites), len(tiles), -1).swapaxes(0, 1)

    def _solve(self, tile: int, nodes: Floats, joint: bool) -> tuple[Floats, Floats]:
        members = self._members[tile]
        return _native.condition(self._sites.take(members, 1), self.model.bases.values[members], nodes, joint)


class UpdatedSurface:
    """A surface with later samples, which enter each tile by rank-1 updates when it is read or caught up."""

    def __init__(self, surface: Surface, most_posteriors: int) -> None:
        """The covariance is kept for this many tiles, at 0.55 MB each."""
        self.surface, self.model, self.lattices = surface, surface.model, surface.lattices.copy()
        self.held_back = 0  # samples that are left for the next fit
        self.behind: dict[int, int] = {}  # tiles with waiting samples, oldest first, and how many each has taken
        self._most_posteriors = most_posteriors
        self._posteriors: dict[int, _native.Posterior] = {}
        # Rows of (x, y, value), one buffer a tile: many small arrays would fragment the heap between posteriors.
        self._rows: defaultdict[int, array[float]] = defaultdict(lambda: array("d"))

    def add(self, points: Floats, values: Floats) -> None:
        model, tree = self.model, self.surface.tree
        places, values = points - model.corner, (values - model.level) / model.spread
        values -= model.trend_at(places)
        # A wild sample waits for the next fit, which can tell a spike from a peak. Soundings come screened.
        mean, variance = tree.read(self.surface.lattices[0], self.surface.lattices[1], places)
        usable = ((places >= 0) & (places <= model.size_m)).all(1)
        usable &= model.is_depth | (np.abs(values - mean) < 2 * WILD * np.sqrt(variance + model.error_variance))
        rows = np.column_stack([places, values])[usable]
        self.held_back += len(usable) - len(rows)
        tiles, samples, _ = tree.tiles_over(rows[:, :2])
        for tile in dict.fromkeys(tiles.tolist()):
            self.behind.setdefault(tile, len(self._rows[tile]) // 3)
            self._rows[tile].frombytes(rows[samples[tiles == tile]].tobytes())

    def catch_up(self, tiles: Iterable[int]) -> None:
        for tile in tiles:
            taken, posterior = self.behind.pop(tile), self._posteriors.pop(tile, None)
            if posterior is None:
                if len(self._posteriors) == self._most_posteriors:
                    del self._posteriors[next(iter(self._posteriors))]  # the least recently used
                taken, posterior = 0, self.surface.joint_posterior(tile)
            for first in range(3 * taken, len(self._rows[tile]), 3 * 1024):
                rows = np.reshape(self._rows[tile][first : first + 3 * 1024], (-1, 3))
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
