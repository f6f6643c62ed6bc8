"""Divides a site by a flow. Each robot is a spring, the work drains the water, and a robot gets what it waters.

Such basins hold just the work that their springs supply. They are joined to their springs, and they lie side by
side even where all robots set out from one slipway and have to pass the same narrows.
"""

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints

TOLERANCE = 3e-4  # of the potential's residual
ALL_BUT_SHUT = 0.02
STEP = 0.6  # cells
_SIDES = ((0, 1), (0, -1), (1, 0), (-1, 0))  # east, west, north and south, in rows and columns


class Flow:
    def __init__(self, free: Bools, springs: Ints) -> None:
        """The free cells must all be joined. `springs` has a row and a column for each robot."""
        self._cells = np.argwhere(free)
        own = np.arange(len(self._cells))
        self._numbers = np.full(np.add(free.shape, 2), -1)
        self._numbers[1:-1, 1:-1][free] = own
        beside = np.array([self._number(self._cells + side) for side in _SIDES])
        self._beside = np.where(beside < 0, own, beside)  # nothing flows through a wall
        self._openness = np.ones(beside.shape)
        self._springs = self._number(springs)
        self.potential = np.zeros(len(own))  # it falls downstream

    def _number(self, cells: Ints) -> Ints:
        return np.asarray(self._numbers[cells[:, 0] + 1, cells[:, 1] + 1])

    def basins(self, work: Floats, quotas: Floats) -> Ints:
        """The robot for each free cell, in the order of the rows; -1 where the water stands still."""
        self._openness[:] = 1
        supply = -work / work.sum()
        supply[self._springs] += quotas / quotas.sum()
        self._solve(supply)
        # Water that ran through another's spring would be taken for that robot's, so it is led round.
        for _ in range(2):
            sides, springs = np.nonzero(self._inflows(self.potential)[:, self._springs] > 0)
            cells = self._springs[springs]
            self._openness[sides, cells] = self._openness[sides ^ 1, self._beside[sides, cells]] = ALL_BUT_SHUT
            self._solve(supply)
        east, west, north, south = self._inflows(self.potential)
        robots = np.full(len(work), -1)
        robots[self._springs] = np.arange(len(quotas))
        owners = robots.copy()
        # A drop from each cell goes upstream. Within a cell its velocity changes evenly from side to side.
        drops = np.arange(len(work))
        y, x = self._cells.T + 0.5
        at = drops
        for _ in range(int(4 * sum(self._numbers.shape) / STEP)):
            owners[drops] = robots[at]
            drops, at, x, y = (column[robots[at] < 0] for column in (drops, at, x, y))
            if not len(drops):
                break
            row, column = self._cells[at].T
            u = (x - column) * (east + west)[at] - west[at]
            v = (y - row) * (north + south)[at] - south[at]
            scale = STEP / (np.hypot(u, v) + 1e-30)
            x = x + scale * u
            y = y + scale * v
            entered = self._numbers[(y + 1).astype(int), (x + 1).astype(int)]
            x = np.where(entered < 0, x.clip(column + 0.05, column + 0.95), x)
            y = np.where(entered < 0, y.clip(row + 0.05, row + 0.95), y)
            at = np.where(entered < 0, at, entered)
        return owners

    def _inflows(self, potential: Floats) -> Floats:
        return np.asarray(self._openness * (potential[self._beside] - potential))

    def _solve(self, supply: Floats) -> None:
        """By conjugate gradients, from the last potential."""
        residual = supply + self._inflows(self.potential).sum(0)
        direction = residual
        for _ in supply:
            if (size := residual @ residual) <= TOLERANCE**2 * (supply @ supply):
                return
            change = -self._inflows(direction).sum(0)
            step = size / (direction @ change)
            self.potential += step * direction
            residual = residual - step * change
            direction = residual + (residual @ residual) / size * direction
