"""Samples as the estimator sees them: in order along their tracks, and merged into as many bases as it can afford."""

from dataclasses import dataclass

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.swarm.records import Samples

UNMERGED = 3500  # up to this many samples are each a basis; beyond, bases grow as the root of their number
SHORT_LOG = 2000  # up to this many, each is tested against the rest
BASES_A_SPACING = 3.0  # along lanes, for each distance between them
GAP_STRIDES = 4  # a longer step between two samples is a break in the track


def median(values: Floats) -> float:
    """Of an even selection, which is quick however many there are; 0 of none."""
    return float(np.median(values[:: len(values) // 5000 * 2 + 1])) if len(values) else 0.0


class Tracks:
    """Samples ordered by robot, and then by time. Step `i` leads from sample `i` to the next."""

    def __init__(self, samples: Samples, corner: Floats) -> None:
        in_order = (samples.robots[1:] >= samples.robots[:-1]).all()
        self.order = slice(None) if in_order else np.argsort(samples.robots.astype(np.int32), kind="stable")
        self.points, self.values = samples.points[self.order] - corner, samples.values[self.order]
        self.robots, self.confidence = samples.robots[self.order], samples.confidence[self.order]
        known = self.confidence[np.isfinite(self.confidence)]
        self.names, self.usual_confidence = (
            samples.names,
            float(np.quantile(known[:: len(known) // 5000 * 2 + 1].astype(float), 0.9)) if len(known) else 0.0,
        )
        self.steps_m = np.sqrt(np.diff(self.points[:, 0]) ** 2 + np.diff(self.points[:, 1]) ** 2)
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

    def velocities(self, rows: Ints) -> Floats:
        """At these samples, over up to two steps to either side."""
        first, last = self._stretches(rows)
        before, after = np.maximum(rows - 2, first), np.minimum(rows + 2, last)
        spans_s = np.maximum(self.times_s[after] - self.times_s[before], self.period_s)
        return np.asarray((self.points.take(after, 0) - self.points.take(before, 0)) / spans_s[:, None])

    def _stretches(self, rows: Ints) -> tuple[Ints, Ints]:
        """The first and the last sample of each one's unbroken stretch."""
        ends = np.r_[-1, np.flatnonzero(~self.joined), len(self) - 1]
        stretches = np.searchsorted(ends, rows)
        return ends[stretches - 1] + 1, ends[stretches]

    def places_before(self, lag_s: float) -> Floats:
        """Where the robot was this long before each sample. Beyond a stretch's end it is taken to drive straight."""
        if not lag_s:
            return self.points
        first, last = self._stretches(rows := np.arange(len(self)))
        clock_s = np.r_[0, np.where(self.joined, np.diff(self.times_s), 1).cumsum()]
        known_s = np.clip(clock_s - lag_s, clock_s[first], clock_s[last])
        places = np.column_stack([np.interp(known_s, clock_s, side) for side in self.points.T])
        return np.asarray(places + self.velocities(rows) * (clock_s - lag_s - known_s)[:, None])

    def readings(self, level: float, spread: float, lag_s: float = 0.0) -> "Readings":
        ones = np.broadcast_to(1.0, len(self))
        values, level_ground = (self.values - level) / spread, np.broadcast_to(0.0, self.points.shape)
        return Readings(self.places_before(lag_s), values, self.robots, self.odometer_m, ones, level_ground)


@dataclass(frozen=True, eq=False)
class Readings:
    points: Floats
    values: Floats
    robots: Ints
    odometer_m: Floats  # how far its robot had driven
    counts: Floats  # how many samples each is the mean of
    slopes: Floats  # the field's gradient there, once it is known

    def __len__(self) -> int:
        return len(self.values)

    def select(self, which: Bools | Ints | slice) -> "Readings":
        return Readings(*(column[which] for column in vars(self).values()))

    def join(self, other: "Readings") -> "Readings":
        return Readings(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))

    def merged(self, owners: "Owners") -> "Readings":
        """Of readings that each count once."""
        firsts = np.empty(len(owners.counts) + 1, np.int64)
        firsts[owners.of_runs] = owners.firsts
        x, y, values, odometer_m = map(owners.mean, (*self.points.T, self.values, self.odometer_m))
        robots, slopes = self.robots[firsts[:-1]], self.slopes[firsts[:-1]]
        return Readings(np.column_stack([x, y]), values, robots, odometer_m, owners.counts, slopes)


class Owners:
    """The basis that each reading goes into, or -1. Sums go by runs of readings with one owner, which is quicker."""

    def __init__(self, cells: Ints, kept: Bools) -> None:
        self.firsts = np.flatnonzero(np.r_[True, (cells[1:] != cells[:-1]) | (kept[1:] != kept[:-1])])
        self.lengths, cells, kept = np.diff(self.firsts, append=len(cells)), cells[self.firsts], kept[self.firsts]
        self.of_runs = np.where(kept, (np.cumsum(np.bincount(cells, kept) > 0) - 1)[cells], -1)
        self.counts = np.bincount(self.of_runs + 1, self.lengths)[1:].astype(float)

    def each(self) -> Ints:
        return np.repeat(self.of_runs, self.lengths)

    def run_sums(self, column: Floats) -> Floats:
        return np.asarray(np.add.reduceat(column, self.firsts))

    def mean(self, column: Floats) -> Floats:
        return np.asarray(np.bincount(self.of_runs + 1, self.run_sums(column))[1:] / self.counts)


def basis_cells(tracks: Tracks) -> Ints:
    """For each reading its basis: one robot's readings in one cell, the cells as small as the budget allows."""
    count, (x, y) = len(tracks), tracks.points.T
    budget = max(UNMERGED, 0.95 * np.sqrt(UNMERGED * count))
    if count <= UNMERGED:
        return np.arange(count)
    some = tracks.points[np.random.default_rng(0).integers(count, size=int(budget))]
    (west, south), size_m = some.min(0), np.ptp(some, axis=0)
    # Along lanes, detail much finer than the distance between them adds little.
    length_m = tracks.steps_m[tracks.joined].sum()
    if 0 < length_m * tracks.stride_m < size_m.prod():
        budget = max(UNMERGED, np.clip(BASES_A_SPACING * length_m**2 / size_m.prod(), budget / 2, budget))
    if count <= budget:
        return np.arange(count)
    gaps_m = np.hypot(*(some[_native.PointTree(some).nearest_apart(np.arange(999), 0, 1)[:, 0]] - some[:999]).T)
    cell_m = max(2 * float(np.mean(np.minimum(gaps_m, np.quantile(gaps_m, 0.9)))), size_m.max() / 1e6, 1e-9)
    while True:
        columns, rows = (((side - low) / cell_m).astype(np.int64) for side, low in ((x, west), (y, south)))
        keys = ((columns << 24) + rows) * (tracks.robots[-1] + 1) + tracks.robots
        firsts = np.flatnonzero(np.r_[True, keys[1:] != keys[:-1]])
        distinct, cells = np.unique(keys[firsts], return_inverse=True)
        if len(distinct) <= budget or cell_m > size_m.max():
            return np.repeat(cells, np.diff(firsts, append=count))
        cell_m *= max(1.1, (len(distinct) / budget) ** 0.8)
