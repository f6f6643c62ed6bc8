"""Divides a site by a flow. Each robot is a spring, the work drains the water, and a robot gets what it waters.

Such basins hold just the work that their springs supply. They are joined to their springs, and they lie side by
side even where all robots set out from one slipway and have to pass the same narrows.
"""

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints

TOLERANCE = 1e-4  # of the potential's residual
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
        self._springs = self._number(springs)
        self._potential = np.zeros(len(own))

    def _number(self, cells: Ints) -> Ints:
        return np.asarray(self._numbers[cells[:, 0] + 1, cells[:, 1] + 1])

    def basins(self, work: Floats, quotas: Floats) -> Ints:
        """The robot for each free cell, in the order of the rows; -1 where the water stands still."""
        supply = -work / work.sum()
        supply[self._springs] += quotas / quotas.sum()
        self._solve(supply)
        east, west, north, south = self._potential[self._beside] - self._potential
        robots = np.full(len(work), -1)
        robots[self._springs] = np.arange(len(quotas))
        owners = robots.copy()
        # A drop from each cell goes upstream. Within a cell its velocity changes evenly from side to side.
        drops = np.arange(len(work))
        y, x = self._cells.T + 0.5
        at = drops
        stays = np.zeros(len(work), int)
        for _ in range(int(4 * sum(self._numbers.shape) / STEP)):
            stays = (stays + 1) * (robots[at] >= 0)  # another's water may flow through a spring's cell
            going = stays * STEP < 2
            owners[drops[~going]] = robots[at[~going]]
            drops, at, x, y, stays = (column[going] for column in (drops, at, x, y, stays))
            if not len(drops):
                break
            row, column = self._cells[at].T
            u = (x - column) * (east + west)[at] - west[at]
            v = (y - row) * (north + south)[at] - south[at]
            scale = STEP / (np.hypot(u, v) + 1e-30)
            x, y = x + scale * u, y + scale * v
            entered = self._numbers[(y + 1).astype(int), (x + 1).astype(int)]
            x = np.where(entered < 0, x.clip(column + 0.05, column + 0.95), x)
            y = np.where(entered < 0, y.clip(row + 0.05, row + 0.95), y)
            at = np.where(entered < 0, at, entered)
        return owners

    def _solve(self, supply: Floats) -> None:
        """By conjugate gradients, from the last potential."""

        def outflow(potential: Floats) -> Floats:
            return np.asarray(4 * potential - potential[self._beside].sum(0))

        residual = supply - outflow(self._potential)
        direction = residual
        for _ in supply:
            if (size := residual @ residual) <= TOLERANCE**2 * (supply @ supply):
                return
            change = outflow(direction)
            step = size / (direction @ change)
            self._potential += step * direction
            residual = residual - step * change
            direction = residual + (residual @ residual) / size * direction
