"""What mapping methods share: the default estimator's chart."""

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats
from fieldswarm.mapping.model import fit
from fieldswarm.mapping.surface import Surface
from fieldswarm.method import Chart, Method
from fieldswarm.mission.tables import Mission
from fieldswarm.swarm.records import Samples


class MappingMethod(Method):
    @classmethod
    def chart(cls, mission: Mission, area: Area, samples: Samples, tracks: Samples, points: Floats) -> Chart:
        if not len(samples):
            return Chart(np.zeros(len(points)), np.ones(len(points)), np.zeros(0, bool))
        model = fit(area, samples.points, samples.values, samples.robots)
        return Chart(*Surface(model).predict(points), model.rejected)
