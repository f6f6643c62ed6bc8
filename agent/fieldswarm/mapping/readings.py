"""Samples as the estimator sees them: in order along their tracks, and merged into as many bases as it can afford."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.swarm.records import Samples

UNMERGED = 2000  # up to this many samples are each a basis; beyond, bases grow as the root of their number
GAP_STRIDES = 4  # a longer step between two samples is a break in the track


def median(values: Floats) -> float:
    """Of an even selection, which is quick however many there are; 0 of none."""
    return float(np.median(values[:: len(values) // 5000 * 2 + 1])) if len(values) else 0.0


class Tracks:
    """Samples ordered by robot, and then by time. Step `i` leads from sample `i` to the next."""

    def __init__(self, samples: Samples, corner: Floats) -> None:
        self.order = np.argsort(samples.robots, kind="stable")
        self.points, self.values = samples.points[self.order] - corner, samples.values[self.order]
        self.robots, self.confidence = samples.robots[self.order], samples.confidence[self.order].astype(float)
        known = self.confidence[np.isfinite(self.confidence)]
        self.names, self.usual_confidence = samples.names, float(np.quantile(known, 0.9)) if len(known) else 0.0
        self.steps = np.diff(self.points, axis=0)
        self.steps_m = np.sqrt(self.steps[:, 0] ** 2 + self.steps[:, 1] ** 2)
        self.odometer_m = np.r_[0, self.steps_m.cumsum()]
        same_robot = self.robots[1:] == self.robots[:-1]
        self.times_s = (samples.utc_s if np.isfinite(samples.utc_s).all() else samples.times_s)[self.order]
        self.timed = bool(np.isfinite(self.times_s).all() and np.ptp(self.times_s) > 0)
        self.times_s = self.times_s - self.times_s.min() if self.timed else np.arange(len(self), dtype=float)
        periods_s = np.diff(self.times_s)
        self.period_s = median(periods_s[same_robot & (periods_s > 0)]) or 1.0
        moved_m = self.steps_m[same_robot & (self.steps_m > 0)]
        # Weighted by length, so that time spent at anchor does not count.
        moved_m = np.sort(moved_m[:: len(moved_m) // 5000 * 2 + 1])
        weights = np.minimum(moved_m, moved_m[int(0.9 * len(moved_m))]).cumsum() if len(moved_m) else moved_m
        self.stride_m = float(moved_m[np.searchsorted(weights, weights[-1] / 2)]) if len(moved_m) else 0.0
        half = len(self) // 2
        apart_m = median(np.hypot(*(self.points[half : 2 * half] - self.points[:half])[:: half // 999 + 1].T))
        self.scattered = self.stride_m > 0.4 * apart_m  # the order of the rows says nothing
        self.joined = same_robot & (self.steps_m <= GAP_STRIDES * self.stride_m) & (not self.scattered)
        self.joined &= (periods_s >= 0) & (periods_s <= 10 * self.period_s)

    def __len__(self) -> int:
        return len(self.values)

    @cached_property
    def velocities(self) -> Floats:
        """Over up to two steps to either side."""
        first, last = self._stretches
        rows = np.arange(len(self))
        before, after = np.maximum(rows - 2, first), np.minimum(rows + 2, last)
        spans_s = np.maximum(self.times_s[after] - self.times_s[before], self.period_s)
        return np.asarray((self.points.take(after, 0) - self.points.take(before, 0)) / spans_s[:, None])

    @cached_property
    def _stretches(self) -> tuple[Ints, Ints]:
        """The first and the last sample of each sample's unbroken stretch."""
        ends = np.r_[np.flatnonzero(~self.joined), len(self) - 1]
        lengths = np.diff(ends, prepend=-1)
        return np.repeat(ends - lengths + 1, lengths), np.repeat(ends, lengths)

    def places_before(self, lag_s: float) -> Floats:
        """Where the robot was this long before each sample. Beyond a stretch's end it is taken to drive straight."""
        if not lag_s:
            return self.points
        first, last = self._stretches
        clock_s = np.r_[0, np.where(self.joined, np.diff(self.times_s), 1).cumsum()]
        known_s = np.clip(clock_s - lag_s, clock_s[first], clock_s[last])
        places = np.column_stack([np.interp(known_s, clock_s, side) for side in self.points.T])
        return np.asarray(places + self.velocities * (clock_s - lag_s - known_s)[:, None])

    def readings(self, level: float, spread: float, lag_s: float = 0.0) -> "Readings":
        ones = np.broadcast_to(1.0, len(self))
        return Readings(
            self.places_before(lag_s), (self.values - level) / spread, self.robots, self.odometer_m, ones, ones
        )


@dataclass(frozen=True, eq=False)
class Readings:
    points: Floats
    values: Floats
    robots: Ints
    odometer_m: Floats  # how far its robot had driven
    counts: Floats  # how many samples each is the mean of
    slopes: Floats  # of the field there, over its root mean square

    def __len__(self) -> int:
        return len(self.values)

    def select(self, which: Bools | Ints | slice) -> "Readings":
        return Readings(*(column[which] for column in vars(self).values()))

    def join(self, other: "Readings") -> "Readings":
        return Readings(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def merged(self, groups: Ints) -> "Readings":
        """The mean of each group. A reading in group -1 is left out."""
        counts = np.bincount(groups + 1, self.counts)[1:].astype(float)

        def mean(column: Floats) -> Floats:
            return np.asarray(np.bincount(groups + 1, column * self.counts)[1:] / counts)

        robots = np.empty(len(counts) + 1, np.int64)
        robots[groups] = self.robots
        points = np.column_stack([mean(self.points[:, 0]), mean(self.points[:, 1])])
        return Readings(points, mean(self.values), robots[:-1], mean(self.odometer_m), counts, mean(self.slopes))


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


def renumbered(groups: Ints, kept: Bools) -> Ints:
    """The groups of the kept readings, numbered without gaps, and -1 for the rest."""
    return np.where(kept, (np.cumsum(np.bincount(groups, kept) > 0) - 1)[groups], -1)
