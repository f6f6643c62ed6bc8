"""Sweeping: a reading says what has piled up in a cell, watching clears it, and the largest pile is to stay small.

Each cell's growth is learnt from what is found after each absence, and what a visit clears from readings in a row.
"""

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.patrol.belief import Belief, Need, SmoothField
from fieldswarm.patrol.cells import Cells

_MEMORY_TOURS = 5.0
_FIRM_TOURS = 0.1  # of absence, after which a cell's own growth counts as much as its neighbours'
_AHEAD_TOURS = 0.2  # about the time that it takes to get there
_LEAST_GROWTH = 0.05  # of the fastest: growth may begin anywhere, so no cell is trusted to stay slower
_URGENCY = 8  # the power of a backlog that is worth clearing; a high one favours the largest
_LEFTOVER = 0.05
_LEAST_CURIOSITY = 0.02
# Chasing the largest pile wastes driving. It pays only if the fastest growth is this many times the mean.
_EVEN_GROWTH = 2.4
_OVERDUE_TOURS = 3.0


class BacklogBelief(Belief):
    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self._growth = SmoothField(cells)
        self._found, self._gained, self._waited = np.zeros((3, len(cells)))
        self._seen_at, self._watched_at = np.full((2, len(cells)), -np.inf)
        self._counted = np.zeros(len(cells))
        self._cleared = 0.0  # the most that one step has been seen to take away

    def learn(self, period: int, cells: Ints, values: Floats) -> None:
        gaps = period - self._seen_at[cells]
        self._cleared = (self._found[cells] - values).max(initial=self._cleared, where=gaps == 1)
        # Nothing is known to have piled up before the patrol began.
        is_first = np.isinf(gaps)
        gaps[is_first] = self.effort.steps
        back = gaps > 1
        gains = (values - self._left(cells))[back]
        revisited = cells[back]
        kept = np.exp(-gaps[back] / (_MEMORY_TOURS * self.tour_steps))
        self._gained[revisited] = kept * self._gained[revisited] + gains
        self._waited[revisited] = kept * self._waited[revisited] + gaps[back]
        self._found[cells[gaps >= 0]] = values[gaps >= 0]
        self._seen_at[cells[gaps >= 0]] = period

    def _left(self, cells: Ints | slice) -> Floats:
        return np.maximum(self._found[cells] - self._cleared, 0)

    def smooth(self, sweeps: int) -> None:
        rates = self._gained / np.maximum(self._waited, 1)
        self._growth.draw_to(rates, (self._waited / (_FIRM_TOURS * self.tour_steps)) ** 2, sweeps)

    def need(self, steps_left: float) -> Need:
        cells = self.cells
        effort = self.effort
        growth = self._growth.values
        # A watched cell is cleared whether or not the sensor says anything of it.
        self._watched_at[effort.counts > self._counted] = effort.latest
        self._counted = effort.counts.copy()
        self._found[self._watched_at > self._seen_at + 1] = 0
        growth = np.maximum(growth, _LEAST_GROWTH * max(growth[cells.watchable].max(), 0))
        backlog = self._left(slice(None)) + growth * (self._absence() + _AHEAD_TOURS * self.tour_steps)
        weights = (backlog / (backlog[cells.watchable].max() or 1.0)) ** _URGENCY
        fastest = growth[cells.watchable].max()
        # The rim of a lane is watched for one step only.
        in_lanes = bool(self._cleared > fastest * self.tour_steps)
        is_even = in_lanes and bool(fastest < _EVEN_GROWTH * growth[cells.watchable].mean())
        # A fixed round can miss the same cell every time.
        is_even &= bool(backlog[cells.watchable].max() < _OVERDUE_TOURS * fastest * self.tour_steps)
        dwell_cells = 1 if in_lanes else cells.reach + 1
        return Need(weights + self._unexplored(), dwell_cells, _LEFTOVER, in_lanes=in_lanes, is_even=is_even)

    def _unexplored(self) -> Floats:
        """Unseen ground is as urgent as the largest pile, but a sliver between tracks is judged by its neighbours."""
        unseen = (self.effort.counts == 0) & self.cells.free
        return np.asarray(unseen * np.maximum(self.cells.blur(unseen.astype(float)) ** 2, _LEAST_CURIOSITY))

    def estimate(self) -> tuple[Floats, Floats]:
        piled = np.maximum(self._growth.values, 0) * self._absence()
        return self._left(slice(None)) + piled, piled * self._absence() / (self._waited + self._absence() + 1)

    def _absence(self) -> Floats:
        visited_at = np.maximum(self._seen_at, self._watched_at)
        return np.asarray(np.minimum(self.effort.latest - visited_at, self.effort.steps))
