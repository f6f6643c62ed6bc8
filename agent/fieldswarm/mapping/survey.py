"""The samples that a robot plans from."""

from array import array
from dataclasses import dataclass

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.swarm.records import Kind, Records, Samples


@dataclass(frozen=True, eq=False)
class Survey:
    """Ordered by robot, and then along its track."""

    points: Floats
    values: Floats
    robots: Ints  # indices into `names`
    names: tuple[str, ...]  # empty for a robot of an earlier mission
    every: int  # one sample in this many was kept


class Notebook:
    def __init__(self, earlier: Samples) -> None:
        rows = np.column_stack([earlier.points, earlier.values])
        self._earlier = [rows[earlier.robots == robot] for robot in np.unique(earlier.robots)]
        self._rows: dict[str, array[float]] = {}  # x, y and value

    def add(self, robot: str, records: Records) -> None:
        samples = records[records["kind"] == Kind.SAMPLE]
        if len(samples):
            rows = np.column_stack([samples["x_m"], samples["y_m"], samples["value"]])
            self._rows.setdefault(robot, array("d")).frombytes(rows.tobytes())

    def survey(self, most: int) -> Survey:
        """A copy for a job to read, thinned so that a plan costs no more late in a long mission."""
        names = sorted(self._rows)
        parts = [*(np.frombuffer(self._rows[name]).reshape(-1, 3) for name in names), *self._earlier]
        every = sum(map(len, parts)) // most + 1
        parts = [part[::every] for part in parts]
        rows = np.concatenate([np.empty((0, 3)), *parts])
        robots = np.repeat(np.arange(len(parts)), [len(part) for part in parts])
        return Survey(rows[:, :2], rows[:, 2], robots, (*names, *[""] * len(self._earlier)), every)
