"""What the map would have been earlier, without a new fit."""

from dataclasses import replace

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.mapping import _native
from fieldswarm.mapping.model import Model, predict_nearby
from fieldswarm.mapping.readings import Readings
from fieldswarm.swarm.records import Samples


class Hindsight:
    """Uses only the samples up to a time, but the kernel, offsets and rejections that were learnt from all."""

    def __init__(self, model: Model, samples: Samples) -> None:
        self._model, self._samples = model, samples

    def __call__(self, time_s: float, points: Floats) -> tuple[Floats, Floats]:
        """The mean and its deviation."""
        model, samples = self._model, self._samples
        taken = (samples.times_s <= time_s) & ~model.rejected
        if not taken.any():
            return np.full(len(points), np.nan), np.full(len(points), np.nan)
        values = (samples.values - model.offsets[samples.robots] - model.level) / model.spread
        owners = model.owners[taken]
        readings = Readings(
            samples.points[taken] - model.corner, values[taken], samples.robots[taken],
            model.bases.odometer_m[owners], np.ones(len(owners)),
        )  # fmt: skip
        bases = readings.merged((np.cumsum(np.bincount(owners) > 0) - 1)[owners])
        kernel = model.kernel.wary_of_drift()
        targets = kernel.field_sites(points - model.corner)
        mean, variance = predict_nearby(kernel, bases, _native.PointTree(bases.points), targets)
        return replace(model, bases=bases).in_sensor_units(mean, variance)
