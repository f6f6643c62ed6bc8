"""The interface of a simulated world. `worlds/<kind>.py` names its class `WORLD`."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Point
from fieldswarm.config.mission import Mission
from fieldswarm.config.world import WorldTable, by_channel
from fieldswarm.desktop.runs.run import Review
from fieldswarm_bridge.protocols import Reading


class World:
    def __init__(
        self, table: WorldTable, mission: Mission, area: Area, fields: Sequence[Grid | None], folder: Path, seed: int
    ) -> None:
        """`fields` has each channel's file, gaps and all; `folder` is where the table's other paths start."""
        self.table = table
        self.mission = mission
        self.area = area
        self.fields = fields
        self.folder = folder
        self.noises = by_channel(table.noise, mission, 0.0)
        self.random = np.random.default_rng([seed, 1])

    def sense(self, time_s: float, positions: dict[int, Point]) -> dict[int, list[Reading]]:
        """Advance by the shortest sensor period, and give what each working robot reads, noise included."""
        raise NotImplementedError

    def review(self) -> Review:
        """What only the world knows of the mission so far."""
        raise NotImplementedError
