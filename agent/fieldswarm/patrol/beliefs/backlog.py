"""Sweeping: a reading says what has piled up in a cell, watching clears it, and the largest pile is to stay small.

Each cell's growth is learnt from what is found after each absence, and what a visit clears from readings in a row.
"""

from typing import Any

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.patrol.beliefs.belief import Belief, Need
from fieldswarm.patrol.cells import Cells
from fieldswarm.patrol.surface import Surface

P: dict[str, Any] = {"power": 4, "dwell": 1, "left": 0.3, "mem": 0.5, "pull": 1, "ahead": 0, "bonus": 1}


class BacklogBelief(Belief):
    def __init__(self, cells: Cells) -> None:
        super().__init__(cells)
        self._growth = Surface(cells)
        self._found, self._gained, self._waited = np.zeros((3, len(cells)))
        self._seen_at = np.full(len(cells), -np.inf)
        self._cleared = 0.0  # the most that one step has been seen to take away

    def learn(self, period: int, cells: Ints, values: Floats) -> None:
        gaps = period - self._seen_at[cells]
        self._cleared = (self._found[cells] - values).max(initial=self._cleared, where=gaps == 1)
        # Nothing is known to have piled up before the patrol began.
        is_first = np.isinf(gaps)
        gaps[is_first] = self.effort.steps
        back = gaps > 1
        gains, revisited = (values - self._left(cells))[back], cells[back]
        kept = np.exp(-gaps[back] / (P["mem"] * self.tour_steps * 10))
        self._gained[revisited] = kept * self._gained[revisited] + gains
        self._waited[revisited] = kept * self._waited[revisited] + gaps[back]
        self._found[cells[gaps >= 0]], self._seen_at[cells[gaps >= 0]] = values[gaps >= 0], period

    def _left(self, cells: Ints | slice) -> Floats:
        return np.maximum(self._found[cells] - self._cleared, 0)

    def settle(self, sweeps: int) -> None:
        rates = self._gained / np.maximum(self._waited, 1)
        self._growth.draw_to(rates, P["pull"] * (10 * self._waited / self.tour_steps) ** 2, sweeps)

    def need(self, steps_left: float) -> Need:
        backlog, _ = self.estimate()
        backlog = np.maximum(backlog + P["ahead"] * self.tour_steps * self._growth.values, 0)
        growth = self._growth.values[self.cells.free]
        # Growth may begin anywhere, so no cell is trusted to stay much slower than the fastest.
        backlog = np.maximum(backlog, P.get("floor", 0.05) * growth.max() * self._absence())
        weights = (backlog / (backlog[self.cells.free].max() or 1.0)) ** P["power"]
        return Need(weights + P["bonus"] * np.isinf(self._seen_at), P["dwell"] * (self.cells.reach + 1), P["left"])

    def estimate(self) -> tuple[Floats, Floats]:
        piled = np.maximum(self._growth.values, 0) * self._absence()
        return self._left(slice(None)) + piled, piled * self._absence() / (self._waited + self._absence() + 1)

    def _absence(self) -> Floats:
        return np.asarray(np.minimum(self.effort.latest - self._seen_at, self.effort.steps))
