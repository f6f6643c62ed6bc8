"""A field that does not change: the file's, or a made-up one."""

from functools import cached_property

import numpy as np

from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Point
from fieldswarm.desktop.runs.run import Review
from fieldswarm.desktop.simulation.worlds.fields import fill_gaps, make_up_field
from fieldswarm.desktop.simulation.worlds.world import World
from fieldswarm_bridge.protocols import Reading


class StaticWorld(World):
    @cached_property
    def _truth(self) -> Grid:
        return self.field or make_up_field(self.area, self.mission.sensor.unit, self.random)

    @cached_property
    def _filled(self) -> Grid:
        return fill_gaps(self._truth)

    def sense(self, time_s: float, positions: dict[int, Point]) -> dict[int, list[Reading]]:
        values = self._filled.at(np.array(list(positions.values())).reshape(-1, 2))
        values += self.random.normal(0, self.table.noise, len(values))
        return {robot: [Reading(time_s, value)] for robot, value in zip(positions, values.tolist(), strict=True)}

    def review(self) -> Review:
        return Review(truth=self._truth)


WORLD = StaticWorld
