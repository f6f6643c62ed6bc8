"""Puts the team's records back into sensor periods, in the order of time."""

import heapq
import itertools
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.patrol.cells import Cells
from fieldswarm.swarm.records import BLIND, Kind, Records


class Observation(NamedTuple):
    """What one robot saw in one sensor period."""

    period: int
    robot: str
    cell: int | None  # where it was; None for readings that came apart from their track record
    cells: Ints  # of its readings
    values: Floats


class Periods:
    """Sorts observations by time, since a catch-up brings one robot's whole log after another's."""

    def __init__(self, cells: Cells, period_s: float) -> None:
        self._cells = cells
        self._period_s = period_s
        self._waiting: list[tuple[int, int, Observation]] = []
        self._order = itertools.count()

    def __len__(self) -> int:
        return len(self._waiting)

    def add(self, robot: str, records: Records) -> None:
        """Records come a few at a time, and for so few plain Python is quicker than NumPy."""
        observations: list[tuple[float, int | None, list[int], list[float]]] = []
        for time_s, x_m, y_m, value, _, channel, kind in records.tolist():
            if kind == Kind.TRACK:
                observations.append((time_s, None if channel == BLIND else self._cells.at((x_m, y_m)), [], []))
            elif kind == Kind.SAMPLE and (cell := self._cells.holding(x_m, y_m)) is not None:  # it may lie outside
                observations = observations or [(time_s, None, [], [])]
                observations[-1][2].append(cell)
                observations[-1][3].append(value)
        for time_s, stand, cells, values in observations:
            seen = Observation(
                round(time_s / self._period_s), robot, stand, np.array(cells, np.int64), np.array(values)
            )
            heapq.heappush(self._waiting, (seen.period, next(self._order), seen))

    def take(self, most: int) -> Iterator[list[Observation]]:
        """The observations of each of the earliest periods."""
        for _ in range(most):
            if not self._waiting:
                return
            observations = []
            period = self._waiting[0][0]
            while self._waiting and self._waiting[0][0] == period:
                observations.append(heapq.heappop(self._waiting)[2])
            yield observations


class Effort:
    """How often each cell has been watched, since the earliest record that is known."""

    def __init__(self, cells: Cells) -> None:
        self._cells = cells
        self.counts = np.zeros(len(cells))
        self._first: int | None = None
        self.latest = self._observations = 0

    @property
    def steps(self) -> int:
        return self.latest - (self._first or 0) + 1

    @property
    def robots(self) -> float:
        """How many have been at work, on average."""
        return max(self._observations / self.steps, 1)

    def add(self, observations: list[Observation]) -> None:
        for seen in observations:
            self._first = seen.period if self._first is None else min(self._first, seen.period)
            self.latest = max(self.latest, seen.period)
            if seen.cell is not None:
                self._cells.watch(seen.cell, self.counts)
                self._observations += 1
