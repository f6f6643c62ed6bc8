"""A fit to the samples: the bases, the kernel, each robot's offset and the samples that are not believed."""

from dataclasses import dataclass

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import Kernel, Trait
from fieldswarm.mapping.learning import Likelihood, first_kernel, learn
from fieldswarm.mapping.readings import Readings, basis_groups

PADDING = 0.02  # of the area's longer side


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
    rejected: Bools  # for each sample

    @property
    def error_variance(self) -> float:
        return self.kernel.noise_variance() + float(np.exp(2 * self.kernel.overall[Trait.DRIFT]))


def fit(area: Area, points: Floats, values: Floats, robots: Ints) -> Model:
    """Needs at least one sample. Each robot's samples come in the order in which it took them."""
    padding_m = PADDING * max(area.size_m)
    corner, size_m = np.array(area.origin) - padding_m, np.array(area.size_m) + 2 * padding_m
    level = float(np.median(values))
    spread = float(values.std()) or abs(level) or 1.0
    readings = Readings.along_tracks(points - corner, (values - level) / spread, robots)
    bases = readings.merged(basis_groups(readings, size_m.max()))
    likelihood = Likelihood(bases)
    kernel = learn(likelihood, first_kernel(bases.points, size_m), bases.values)
    return Model(
        corner,
        size_m,
        level,
        spread,
        bases,
        likelihood.tree,
        kernel,
        np.zeros(robots.max() + 1),
        np.zeros(len(values), bool),
    )
