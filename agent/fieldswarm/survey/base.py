"""What mapping methods share: the default estimator."""

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats
from fieldswarm.config.mission import Mission
from fieldswarm.core.method import Method, Wandering
from fieldswarm.mapping.map_estimate import MapEstimate
from fieldswarm.swarm.records import Samples


class MappingMethod(Method):
    @classmethod
    def estimate_map(
        cls, mission: Mission, area: Area, samples: Samples, tracks: Samples, points: Floats
    ) -> MapEstimate:
        from fieldswarm.mapping.estimate import estimate_map  # a robot needs it only once it has finished

        return estimate_map(mission.sensor, area, samples, points)


class RandomMapping(Wandering, MappingMethod):
    pass
