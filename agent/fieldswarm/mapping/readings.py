"""Samples as the estimator sees them, and their merging into a number of bases that it can afford."""

from dataclasses import dataclass

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints

UNMERGED = 2000  # up to this many samples are each a basis; beyond, bases grow as the root of their number


@dataclass(frozen=True, eq=False)
class Readings:
    points: Floats
    values: Floats
    robots: Ints
    odometer_m: Floats  # how far its robot had driven
    counts: Floats  # how many samples each is the mean of

    @classmethod
    def along_tracks(cls, points: Floats, values: Floats, robots: Ints) -> "Readings":
        """From samples that are in each robot's order."""
        order = np.argsort(robots, kind="stable")
        odometer_m = np.zeros(len(values))
        odometer_m[order[1:]] = np.cumsum(np.hypot(*np.diff(points[order], axis=0).T))
        return cls(points, values, robots, odometer_m, np.ones(len(values)))

    def __len__(self) -> int:
        return len(self.values)

    def select(self, which: Bools | Ints | slice) -> "Readings":
        return Readings(
            self.points[which], self.values[which], self.robots[which], self.odometer_m[which], self.counts[which]
        )

    def merged(self, groups: Ints) -> "Readings":
        counts = np.bincount(groups, self.counts)

        def mean(column: Floats) -> Floats:
            return np.asarray(np.bincount(groups, column * self.counts) / counts)

        robots = np.empty(len(counts), np.int64)
        robots[groups] = self.robots
        points = np.column_stack([mean(self.points[:, 0]), mean(self.points[:, 1])])
        return Readings(points, mean(self.values), robots, mean(self.odometer_m), np.asarray(counts, float))


def basis_groups(readings: Readings, extent_m: float) -> Ints:
    """For each reading its basis: one robot's readings in one cell, the cells as small as the budget allows."""
    budget = max(UNMERGED, 1.25 * np.sqrt(UNMERGED * len(readings)))
    cell_m = extent_m / max(2000, len(readings) / 4)
    groups = np.arange(len(readings))
    while len(readings) > budget:
        cells = np.floor(readings.points / cell_m).astype(np.int64)
        cells -= cells.min(0)
        keys = (cells[:, 0] * (cells[:, 1].max() + 1) + cells[:, 1]) * (readings.robots.max() + 1) + readings.robots
        distinct, inverse = np.unique(keys, return_inverse=True)
        groups = inverse[groups]
        if len(distinct) <= budget or cell_m > extent_m:
            break
        readings = readings.merged(inverse)
        cell_m *= max(1.1, np.sqrt(len(distinct) / budget))
    return groups
