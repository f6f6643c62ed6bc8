"""A field that does not change: the file's, or a made-up one."""

import math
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
    def _truths(self) -> list[Grid]:
        channels = zip(self.fields, self.mission.channels, strict=True)
        return [field or make_up_field(self.area, channel.unit, self.random) for field, channel in channels]

    @cached_property
    def _filled(self) -> list[Grid]:
        return [fill_gaps(truth) for truth in self._truths]

    def sense(self, time_s: float, positions: dict[int, Point]) -> dict[int, list[Reading]]:
        places = np.array(list(positions.values())).reshape(-1, 2)
        channels = self.mission.channels
        step_s = min(channel.period_s for channel in channels)
        readings: dict[int, list[Reading]] = {robot: [] for robot in positions}
        for index, channel in enumerate(channels):
            if (time_s + 1e-6) % channel.period_s >= step_s:
                continue
            name = (channel.source or channel.name) if index or channel.direction else ""
            values = self._filled[index].at(places) + self.random.normal(0, self.noises[index], len(places))
            for robot, value in zip(positions, values.tolist(), strict=True):
                vector = [value if axis == channel.direction else math.nan for axis in ("east", "north", "up")]
                along = (vector[0], vector[1], vector[2]) if channel.direction else None
                readings[robot].append(Reading(time_s, math.nan if along else value, channel=name, vector=along))
        return readings

    def review(self) -> Review:
        return Review(truth=self._truths[0], further_truths=tuple(self._truths[1:]))


WORLD = StaticWorld
