"""The baseline for any kind of mission: drive to one random place after another."""

import zlib

import numpy as np

from fieldswarm.arrays import Ints
from fieldswarm.core.method import Context, Host, Method, Situation


class Wandering(Method):
    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        self._random = np.random.default_rng([context.seed, zlib.crc32(context.name.encode())])
        self._cells: Ints | None = None
        self._surveying = False

    def steer(self, situation: Situation) -> None:
        grid = self.context.grid
        if not self._surveying:
            self._surveying = True
            self.host.run_job(lambda: _spread(grid.reachable(situation.me.home).free), self._surveyed)
        if self._cells is not None and len(situation.me.plan) < 2:
            places = grid.passable.centres(self._random.choice(self._cells, 4)).tolist()
            self.host.drive([*situation.me.plan, *places])

    def _surveyed(self, cells: Ints) -> None:
        self._cells = cells


def _spread(free: np.typing.NDArray[np.bool_]) -> Ints:
    """An even sample of the free cells, small enough to keep."""
    flat = np.flatnonzero(free)
    return np.column_stack(np.unravel_index(flat[np.linspace(0, len(flat) - 1, 50_021).astype(int)], free.shape))
