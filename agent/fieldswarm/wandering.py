"""The baseline for any kind of mission: drive to one random place after another."""

import zlib

import numpy as np

from fieldswarm.arrays import Ints
from fieldswarm.method import Briefing, Host, Method, Situation


class Wandering(Method):
    def __init__(self, briefing: Briefing, host: Host) -> None:
        super().__init__(briefing, host)
        self._random = np.random.default_rng([briefing.seed, zlib.crc32(briefing.name.encode())])
        self._cells: Ints | None = None
        self._surveying = False

    def steer(self, situation: Situation) -> None:
        roads = self.briefing.roads
        if not self._surveying:
            self._surveying = True
            self.host.think(lambda: _spread(roads.reachable(situation.me.home).free), self._surveyed)
        if self._cells is not None and len(situation.me.plan) < 2:
            places = roads.passable.centres(self._random.choice(self._cells, 4)).tolist()
            self.host.drive([*situation.me.plan, *places])

    def _surveyed(self, cells: Ints) -> None:
        self._cells = cells


def _spread(free: np.typing.NDArray[np.bool_]) -> Ints:
    """An even sample of the free cells, small enough to keep."""
    flat = np.flatnonzero(free)
    return np.column_stack(np.unravel_index(flat[np.linspace(0, len(flat) - 1, 50_021).astype(int)], free.shape))
