"""A fit to the samples: the bases, the kernel, each robot's offset and the samples that are not believed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import Kernel, Trait
from fieldswarm.mapping.learning import coarse_to_fine, first_kernel, improve_local, improve_overall, predict_last
from fieldswarm.mapping.offsets import learn_offsets
from fieldswarm.mapping.readings import Readings, basis_groups
from fieldswarm.mapping.screening import Screen

PADDING = 0.02  # of the area's longer side
CAUTION = 1.2  # on the variance, for the kernel being an estimate too
NEIGHBOURS = 20  # from which one reading is predicted
# The steps of a fit. Offsets are learnt and samples judged after each round.
ROUNDS = (
    (improve_overall,) * 5 + (improve_local,) * 2,
    (improve_overall, improve_local) * 2,
)


@dataclass(frozen=True, eq=False)
class Model:
    """Inside it, places count from `corner`, and values from `level` in units of `spread`."""

    corner: Floats
    size_m: Floats
    level: float
    spread: float
    bases: Readings  # without offsets and rejected samples
    tree: _native.PointTree
    kernel: Kernel
    offsets: Floats  # for each robot, in the sensor's unit
    offset_doubts: Floats  # their expected squared errors
    rejected: Bools  # for each sample
    owners: Ints  # the basis that each went into, or -1

    @property
    def error_variance(self) -> float:
        return self.kernel.variance_of(Trait.NOISE) + self.kernel.variance_of(Trait.DRIFT)

    def distances_m(self, points: Floats) -> Floats:
        """From each point to the nearest basis."""
        places = points - self.corner
        nearest = self.tree.around(np.column_stack([places, np.zeros(len(places))]), 1e3 * self.size_m.max(), 1)
        return np.asarray(np.hypot(*(self.bases.points[nearest[:, 0]] - places).T))

    def in_sensor_units(self, mean: Floats, variance: Floats) -> tuple[Floats, Floats]:
        """The field's mean and standard deviation."""
        return self.level + self.spread * mean, self.spread * np.sqrt(CAUTION * variance + self._unseen_variance)

    @cached_property
    def _unseen_variance(self) -> float:
        # Detail this faint cannot be told from noise; and if no robot is without offset, the level is in doubt.
        least_offset = np.abs(self.offsets[self.bases.robots]).min() / self.spread
        return float(2 * self.error_variance / np.sqrt(self.bases.counts.sum()) + least_offset**2)


def fit(area: Area, points: Floats, values: Floats, robots: Ints) -> Model:
    """Needs at least one sample. Each robot's samples come in the order in which it took them."""
    padding_m = PADDING * max(area.size_m)
    corner, size_m = np.array(area.origin) - padding_m, np.array(area.size_m) + 2 * padding_m
    readings = Readings.along_tracks(points - corner, values, robots)
    screen = Screen(readings.points, values)
    rejected, offsets = screen.suspects, np.zeros(robots.max() + 1)
    level, spread = _level_and_spread(values, rejected)
    readings = replace(readings, values=(values - level) / spread)
    cells = basis_groups(readings, size_m.max())
    tested = screen.worth_testing(np.bincount(cells)[cells] == 1)

    def believed() -> tuple[Readings, Ints]:
        """The bases, and the one that each sample went into, or -1."""
        used = np.bincount(cells, ~rejected) > 0
        owners = np.where(rejected, -1, (np.cumsum(used) - 1)[cells])
        bases = readings.select(~rejected).merged(owners[~rejected])
        return replace(bases, values=bases.values - offsets[bases.robots]), owners

    bases, owners = believed()
    tree, kernel = _native.PointTree(bases.points), first_kernel(bases.points, size_m)
    groups = coarse_to_fine(tree)
    for steps in ROUNDS:
        for step in steps:
            kernel = step(kernel, bases, groups)
        present = offsets
        offsets, doubts = learn_offsets(kernel, bases, groups, present)
        bases = replace(bases, values=bases.values + (present - offsets)[bases.robots])
        targets = readings.select(tested)
        mean, variance = predict_nearby(kernel, bases, tree, kernel.reading_sites(targets), owners[tested])
        verdict = screen.verdict(
            tested, spread * (targets.values - offsets[targets.robots] - mean), spread * np.sqrt(variance)
        )
        if not (np.array_equal(verdict, rejected) or verdict.all()):
            rejected = verdict
            bases, owners = believed()
            tree = _native.PointTree(bases.points)
            groups = groups if steps is ROUNDS[-1] else coarse_to_fine(tree)
    return Model(corner, size_m, level, spread, bases, tree, kernel, offsets * spread, doubts, rejected, owners)


def predict_nearby(
    kernel: Kernel, bases: Readings, tree: _native.PointTree, targets: Floats, without: Ints | None = None
) -> tuple[Floats, Floats]:
    """The mean and variance at the target sites from the bases near each, perhaps without one of them."""
    squares = np.column_stack([targets[:2].T * kernel.reference_m, np.zeros(targets.shape[1])])
    neighbours = tree.around(squares, kernel.reference_m, NEIGHBOURS)
    if without is not None:
        neighbours[neighbours == without[:, None]] = -1
    groups = np.column_stack([neighbours, len(bases) + np.arange(len(squares))])
    return predict_last(np.hstack([kernel.reading_sites(bases), targets]), bases.values, groups)


def _level_and_spread(values: Floats, suspects: Bools) -> tuple[float, float]:
    # Clipping keeps a run of codes such as -9999 from setting the scale.
    usual = np.clip(values[~suspects], *np.quantile(values[~suspects], [0.005, 0.995]))
    level = float(np.median(usual))
    least = 1e-12 * abs(level)
    return level, next((spread for part in (usual, values) if (spread := float(part.std())) > least), abs(level) or 1.0)
