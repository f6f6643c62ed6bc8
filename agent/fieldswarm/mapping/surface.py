"""The posterior over the whole area, as tiles that each depend on a bounded number of bases."""

from array import array

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.mapping import _native
from fieldswarm.mapping.model import Model
from fieldswarm.mapping.screening import WILD

BASES_IN_TILE = 40
BASES_PER_SOLVE = 128
MOST_LIVE_TILES = 160  # whose covariance is kept for rank-1 updates, at 0.55 MB each
_STEPS = np.arange(-_native.TILE_MARGIN, _native.TILE_STEPS + _native.TILE_MARGIN + 1) / _native.TILE_STEPS
_UNIT_NODES = np.stack(np.meshgrid(_STEPS, _STEPS), -1).reshape(-1, 2)


class Surface:
    def __init__(self, model: Model) -> None:
        self.model = model
        bases, size_m = model.bases, model.size_m
        # Empty ground is tiled too, finely enough to take the samples that may come before the next fit.
        largest_side_m = max(size_m.max() / 64, 10 * np.sqrt(size_m.prod() / len(bases)))
        self._quilt = _native.Quilt((size_m[0], size_m[1]), bases.points, BASES_IN_TILE, largest_side_m)
        self.tiles = self._quilt.tiles()
        self._members = model.tree.around(self.tiles, 0.0, min(BASES_PER_SOLVE, len(bases)))
        self._sites = model.kernel.wary_of_drift().reading_sites(bases)
        self._means, self._variances = np.empty((2, len(self.tiles), len(_UNIT_NODES)))
        for first in range(0, len(self.tiles), 32):
            nodes = self._node_sites(self.tiles[first : first + 32])
            for tile in range(first, first + len(nodes)):
                self._means[tile], self._variances[tile] = self._solve(tile, nodes[tile - first], joint=False)
        self.held_back = 0  # samples that `absorb` has left for the next fit
        self._live: dict[int, _native.Posterior] = {}
        # Rows of (x, y, value), one buffer a tile: many small arrays would fragment the heap between posteriors.
        self._absorbed: dict[int, array[float]] = {}

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        """The mean and its standard deviation."""
        model = self.model
        places = points - model.corner
        mean, variance = self._quilt.read(self._means, self._variances, places)
        beyond = np.flatnonzero((places < 0) | (places > model.size_m)) // 2
        if len(beyond):  # doubt grows with the distance from the last tile
            gap_m = np.hypot(*(places[beyond] - np.clip(places[beyond], 0, model.size_m)).T)
            variance[beyond] += 2 * gap_m / (gap_m + 4 * model.kernel.reference_m)
        return model.in_sensor_units(mean, variance)

    def absorb(self, points: Floats, values: Floats) -> Floats:
        """Condition on further samples by rank-1 updates. Returns the boxes (low, high) in which the map changed."""
        model = self.model
        places, values = points - model.corner, (values - model.level) / model.spread
        # A wild sample waits for the next fit, which can tell a spike from a peak.
        mean, variance = self._quilt.read(self._means, self._variances, places)
        usable = ((places >= 0) & (places <= model.size_m)).all(1)
        usable &= np.abs(values - mean) < 2 * WILD * np.sqrt(variance + model.error_variance)
        places, values = places[usable], values[usable]
        self.held_back += len(usable) - len(values)
        tiles, samples = self._quilt.tiles_over(places)
        touched = np.unique(tiles)
        for tile in touched.tolist():
            own = samples[tiles == tile]
            posterior = self._posterior(tile)
            self._update(posterior, tile, places[own], values[own])
            self._absorbed.setdefault(tile, array("d")).frombytes(np.column_stack([places[own], values[own]]).tobytes())
            self._means[tile], self._variances[tile] = posterior.mean(), posterior.variances()
        corners, sides = self.tiles[touched, :2], self.tiles[touched, 2:]
        return np.stack([model.corner + corners + step * sides for step in _STEPS[[1, -2]]], 1)

    def _node_sites(self, tiles: Floats) -> Floats:
        nodes = tiles[:, None, :2] + tiles[:, None, 2:] * _UNIT_NODES
        sites = self.model.kernel.field_sites(nodes.reshape(-1, 2))
        return sites.reshape(len(sites), len(tiles), -1).swapaxes(0, 1)

    def _solve(self, tile: int, nodes: Floats, joint: bool) -> tuple[Floats, Floats]:
        members = self._members[tile]
        return _native.condition(self._sites[:, members], self.model.bases.values[members], nodes, joint)

    def _posterior(self, tile: int) -> _native.Posterior:
        """The tile's joint posterior, rebuilt if it was the least recently used when room ran out."""
        posterior = self._live.pop(tile, None)
        if posterior is None:
            posterior = _native.Posterior(*self._solve(tile, self._node_sites(self.tiles[[tile]])[0], joint=True))
            rows = np.array(self._absorbed.get(tile, [])).reshape(-1, 3)
            self._update(posterior, tile, rows[:, :2], rows[:, 2])
            if len(self._live) == MOST_LIVE_TILES:
                del self._live[next(iter(self._live))]
        self._live[tile] = posterior
        return posterior

    def _update(self, posterior: _native.Posterior, tile: int, places: Floats, values: Floats) -> None:
        for first in range(0, len(values), 1024):
            rows = self._quilt.lattice_rows(tile, places[first : first + 1024])
            posterior.update(rows, values[first : first + 1024], self.model.error_variance)
