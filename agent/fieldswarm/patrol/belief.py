"""The interface between what a robot has learnt and where it goes."""

from typing import NamedTuple

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.patrol._native import lib
from fieldswarm.patrol.cells import Cells, pointer
from fieldswarm.patrol.observations import Effort, Observation


class Need(NamedTuple):
    weights: Floats  # what it is worth to watch each cell
    dwell_cells: float  # for how long a place stays worth watching, as a distance that could be driven instead
    leftover: float  # the share of its worth that ground keeps when a peer is bound for it
    claim_footprints: float = 1.6  # the radius of that ground, around the peer's aim
    in_lanes: bool = False  # whether every single cell must be met in its turn
    is_even: bool = False  # whether a fixed round of the whole area serves best


class Belief:
    """Its state is a few numbers for each cell, whatever the patrol's age."""

    def __init__(self, cells: Cells) -> None:
        self.cells = cells
        self.effort = Effort(cells)

    @property
    def tour_steps(self) -> float:
        """How long the team would take to watch every cell once. Times are reckoned in these."""
        return self.cells.tour_steps(self.effort.robots)

    def absorb(self, observations: list[Observation]) -> None:
        """One period's observations."""
        self.effort.add(observations)
        values = np.concatenate([seen.values for seen in observations])
        if len(values):
            self.learn(observations[0].period, np.concatenate([seen.cells for seen in observations]), values)

    def learn(self, period: int, cells: Ints, values: Floats) -> None:
        raise NotImplementedError

    def smooth(self, sweeps: int) -> None:
        """Spread what is known to the cells around."""
        raise NotImplementedError

    def need(self, steps_left: float) -> Need:
        """`steps_left` are those worth planning for."""
        raise NotImplementedError

    def estimate(self) -> tuple[Floats, Floats]:
        """What a reading in each cell would show now, and its standard deviation."""
        raise NotImplementedError


class SmoothField:
    """A smooth field through what is known of single cells. A sweep costs the same however much has been seen."""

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
