"""A smooth field through what is known of single cells. A sweep costs the same however much has been seen."""

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.patrol._native import lib
from fieldswarm.patrol.cells import Cells
from fieldswarm.patrol.structs import pointer


class Surface:
    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self.values = np.zeros(len(cells))
        self._bends, self._unbound = np.zeros((2, len(cells)))

    def relax(self, lows: Floats, highs: Floats, firmness: Floats, pull: Floats, sweeps: int) -> None:
        """`firmness` from 0 to 1 holds a cell within its bounds; `pull` draws it to their middle, against bending."""
        arrays = map(pointer, (lows, highs, firmness, pull))
        lib.grid_smooth(self._cells.struct.c, *arrays, sweeps, pointer(self.values), pointer(self._bends))

    def draw_to(self, targets: Floats, pull: Floats, sweeps: int) -> None:
        self.relax(targets, targets, self._unbound, pull, sweeps)
