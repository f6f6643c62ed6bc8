"""What mapping methods share: the default estimator's chart."""

from typing import Any

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats
from fieldswarm.config.mission import Mission
from fieldswarm.core.method import MapEstimate, Method
from fieldswarm.core.wandering import Wandering
from fieldswarm.mapping.hindsight import Hindsight
from fieldswarm.mapping.kernel import Trait
from fieldswarm.mapping.model import Model, fit
from fieldswarm.mapping.surface import Surface
from fieldswarm.mapping.validation import cross_validated_error, crossover_differences
from fieldswarm.swarm.records import Samples


class MappingMethod(Method):
    @classmethod
    def estimate_map(
        cls, mission: Mission, area: Area, samples: Samples, tracks: Samples, points: Floats
    ) -> MapEstimate:
        if not len(samples):
            return MapEstimate(np.full(len(points), np.nan), np.full(len(points), np.nan), np.zeros(0, bool))
        model = fit(area, samples.points, samples.values, samples.robots)
        mean, deviation = Surface(model).predict(points)
        return MapEstimate(mean, deviation, model.rejected, {}, _figures(samples, model), Hindsight(model, samples))


def _figures(samples: Samples, model: Model) -> dict[str, Any]:
    """Errors are root-mean-square, in the sensor's unit."""
    raw, corrected = crossover_differences(samples, model)
    figures: dict[str, Any] = {
        "sensor_noise": model.spread * model.kernel.variance_of(Trait.NOISE) ** 0.5,
        "crossovers": len(raw),
    }
    if (error := cross_validated_error(model)) is not None:
        figures["cross_validated_error"] = error
    if len(raw):
        figures["crossover_difference"] = float(np.sqrt(np.mean(raw**2)))
    if model.offsets.any():
        figures["offsets"] = dict(zip(samples.names, model.offsets.tolist(), strict=False))
        if len(raw):
            figures["crossover_difference_without_offsets"] = float(np.sqrt(np.mean(corrected**2)))
    return figures


class RandomMapping(Wandering, MappingMethod):
    pass
