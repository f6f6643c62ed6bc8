"""Each block as the other passes predict it. The screening, the corrections and the deviation are all judged by this.

Readings that follow one another share their errors, so they say little about whether a map is right.
"""

from dataclasses import dataclass

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import FIT_NEIGHBOURS, Kernel
from fieldswarm.mapping.readings import Blocks, Tracks


def other_passes(tracks: Tracks, tree: _native.PointTree, count: int, kernel: Kernel) -> Ints:
    """For each of the blocks a row of those on other passes that say most about it, and then itself."""
    own = tracks.own_pass(count)
    rows = np.arange(count)
    return np.column_stack([tree.nearest_apart(rows, own, kernel.reference_m, FIT_NEIGHBOURS), rows])


def among(groups: Ints, believed: Bools) -> Ints:
    """The groups without their neighbours that are not believed."""
    kept = np.where(np.r_[believed, False][groups], groups, -1)
    kept[:, -1] = groups[:, -1]
    return kept


def gaps_m(blocks: Blocks, groups: Ints) -> Floats:
    """From the last block of each group to the others."""
    x, y = (side[groups[:, :-1]] - side[groups[:, -1:]] for side in blocks.points.T.copy())
    return np.where(groups[:, :-1] < 0, np.inf, np.sqrt(x * x + y * y))


@dataclass(frozen=True, eq=False)
class HeldOut:
    """The last block of each group, predicted from the others."""

    groups: Ints
    weights: Floats  # that give the error of the prediction
    deviations: Floats  # of that error
    nearest: Ints  # of the others
    apart_m: Floats  # from that
    shares: Floats  # of an independent test, since predictions from far away err alike over a long stretch

    @classmethod
    def of(cls, kernel: Kernel, blocks: Blocks, groups: Ints, step_m: float) -> "HeldOut":
        """`step_m` is the length of track that each group stands for."""
        weights, variances = _native.regress(kernel.reading_sites(blocks), groups)
        gaps = gaps_m(blocks, groups)
        apart_m = gaps.min(1)
        nearest = groups[np.arange(len(groups)), gaps.argmin(1)]
        weights = np.column_stack([-weights, np.ones(len(groups))])
        return cls(groups, weights, np.sqrt(variances), nearest, apart_m, step_m / np.maximum(apart_m, step_m))

    def weight_of(self, members: Bools) -> Floats:
        """How much some of each group's members count in its error."""
        return np.asarray(np.einsum("ij,ij->i", np.abs(self.weights), members))

    def differences(self, values: Floats) -> Floats:
        """From the nearest of the others, which is the plainest prediction."""
        return np.asarray(values[self.groups[:, -1]] - values[self.nearest])

    def errors(self, columns: Floats) -> Floats:
        """For one value of each block, or for a row of values."""
        errors = _native.combine_rows(columns.reshape(len(columns), -1), self.groups, self.weights)
        return errors.reshape(len(errors), *columns.shape[1:])
