"""Samples as the estimator sees them: in order along their tracks, and merged into as many blocks as it can afford."""

from dataclasses import dataclass

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.swarm.records import Samples

UNMERGED = 3500  # up to this many samples are each a block; beyond, blocks grow as the root of their number
BLOCKS_A_SPACING = 4  # along lanes, detail much finer than the distance between them adds little
GAP_STRIDES = 4  # a longer step between two samples is a break in the track
PASS_SPACINGS = 4
FEWEST_PASSES = 10
MOST_PASSES = 100
_ENOUGH = 4000  # values for a quantile


def some(values: Floats) -> Floats:
    """An even selection of a bounded size. Its step is odd, since neighbouring rows often alternate."""
    return values[:: len(values) // _ENOUGH * 2 + 1]


def median(values: Floats) -> float:
    """Quick however many there are; 0 of none."""
    return float(np.median(some(values))) if len(values) else 0.0


def lengths(vectors: Floats) -> Floats:
    return np.asarray(np.sqrt(vectors[..., 0] ** 2 + vectors[..., 1] ** 2))


class Tracks:
    """Some rows of the samples, each robot's in the order of its track. Step `i` leads from reading `i` to the next."""

    def __init__(self, samples: Samples, rows: Ints, corner: Floats) -> None:
        """`rows` are ordered by robot, and then by time."""
        points = samples.points.take(rows, 0)
        half = len(rows) // 2
        apart_m = lengths(some(points[half : 2 * half]) - some(points[:half]))
        extent_m = float(np.quantile(apart_m, 0.99)) if half else 0.0  # most rows may be from a mooring
        # Readings that are hardly nearer to the next than to any other have no track. They are put in strips.
        self.scattered = _stride_m(lengths(np.diff(points, axis=0))) > extent_m / 6
        if self.scattered:
            in_strip = int(len(rows) / np.sqrt(_budget(len(rows))))
            strips = points[:, 1].argsort().argsort() // in_strip
            order = np.lexsort((points[:, 0] * (1 - strips % 2 * 2), strips, samples.robots[rows]))
            rows = rows[order]
            points = points[order]
        self.rows = rows
        self.points = points - corner
        self.values = samples.values[rows]
        self.robots = samples.robots[rows]
        self.names = samples.names

        times_s = (samples.utc_s if np.isfinite(samples.utc_s).all() else samples.times_s)[rows]
        self.timed = bool(np.isfinite(times_s).all() and np.ptp(times_s) > 0)
        self.times_s = times_s - times_s.min() if self.timed else rows.astype(float)
        periods_s = np.diff(self.times_s)
        self.period_s = median(periods_s[periods_s > 0]) or 1.0

        same_robot = self.robots[1:] == self.robots[:-1]
        self.steps_m = lengths(np.diff(self.points, axis=0))
        self.stride_m = _stride_m(self.steps_m[same_robot]) or 1.0
        longest_m = GAP_STRIDES * self.stride_m
        self.joined = same_robot & (self.steps_m <= longest_m)
        if not self.scattered:
            self.joined &= (periods_s >= 0) & (periods_s <= GAP_STRIDES**2 * self.period_s)
        self.odometer_m = np.r_[0, np.where(self.joined, self.steps_m, longest_m).cumsum()]
        self.length_m = max(float(self.odometer_m[-1]), self.stride_m)

        # A pass is so long that only other passes are near its middle, so each of the two is found from the other.
        marks_m = np.linspace(0, self.odometer_m[-1], len(some(self.values)))
        marks = self.points[np.searchsorted(self.odometer_m, marks_m)]
        tree = _native.PointTree(marks)
        self.pass_m = self.length_m / FEWEST_PASSES
        for _ in range(2):
            others = tree.nearest_apart(np.arange(len(marks)), self.own_pass(len(marks)), np.inf, 1)[:, 0]
            self.spacing_m = max(float(np.quantile(lengths(marks[others] - marks), 0.75)), self.stride_m)
            passes = np.clip(self.length_m / (PASS_SPACINGS * self.spacing_m), FEWEST_PASSES, MOST_PASSES)
            self.pass_m = float(self.length_m / passes)

    def own_pass(self, count: int) -> int:
        """Of so many marks, evenly along the tracks: how many to either side of one are on its own pass."""
        return 0 if self.scattered else int(count * self.pass_m / self.length_m / 2)

    def __len__(self) -> int:
        return len(self.values)

    def places_before(self, lag_s: float) -> Floats:
        """Where the robot was this long before each reading. Beyond a stretch's end it is taken to drive straight."""
        if not lag_s:
            return self.points
        first, last = stretch_ends(self.joined)
        clock_s = np.r_[0, np.where(self.joined, np.diff(self.times_s), 1).cumsum()]
        known_s = np.clip(clock_s - lag_s, clock_s[first], clock_s[last])
        places = np.column_stack([np.interp(known_s, clock_s, side) for side in self.points.T])
        return np.asarray(places + rates(self.points, self.times_s, self.joined) * (clock_s - lag_s - known_s)[:, None])

    def block_starts(self, cuts: Bools) -> Ints:
        """The first reading of each block. None reaches over a break, or over one of the steps in `cuts`."""
        budget = _budget(len(self))
        along_lanes = BLOCKS_A_SPACING * self.length_m / self.spacing_m
        budget = max(UNMERGED, np.clip(along_lanes, budget / 2, budget))
        cells = self.odometer_m // (self.length_m / budget)
        return np.flatnonzero(np.r_[True, (np.diff(cells) > 0) | cuts | ~self.joined])


def _budget(count: int) -> float:
    return min(count, float(np.sqrt(UNMERGED * count)))


def _stride_m(steps_m: Floats) -> float:
    """The usual step. Steps count by their length, so that time spent at anchor does not."""
    moved_m = np.sort(some(steps_m[steps_m > 0]))
    if not len(moved_m):
        return 0.0
    weights = np.minimum(moved_m, np.quantile(moved_m, 0.99)).cumsum()
    return float(moved_m[np.searchsorted(weights, weights[-1] / 2)])


def stretch_ends(joined: Bools) -> tuple[Ints, Ints]:
    """The first and the last row of each row's unbroken stretch."""
    ends = np.r_[-1, np.flatnonzero(~joined), len(joined)]
    sizes = np.diff(ends)
    return (ends[:-1] + 1).repeat(sizes), ends[1:].repeat(sizes)


def rates(columns: Floats, times_s: Floats, joined: Bools) -> Floats:
    """How fast each column changes at each row, from the rows beside it on its stretch."""
    first, last = stretch_ends(joined)
    rows = np.arange(len(columns))
    before = np.maximum(rows - 2, first)
    after = np.minimum(rows + 2, last)
    spans_s = times_s[after] - times_s[before]
    return np.asarray((columns[after] - columns[before]) / np.where(spans_s > 0, spans_s, np.inf)[:, None])


@dataclass(frozen=True, eq=False)
class Blocks:
    """Each is the mean of one or more readings that follow one another. They are in the order of the tracks."""

    points: Floats
    values: Floats
    robots: Ints
    times_s: Floats
    odometer_m: Floats  # along all tracks, one after another
    counts: Floats  # of readings
    joined: Bools  # to the one before
    scatter: Floats  # the variance of its readings, beyond the usual noise
    slopes: Floats  # the field's gradient there, once it is known

    @classmethod
    def of(cls, tracks: Tracks, starts: Ints, values: Floats, scatter: Floats) -> "Blocks":
        return cls(
            means(tracks.points, starts),
            _middles(values, starts),
            tracks.robots[starts],
            means(tracks.times_s, starts),
            means(tracks.odometer_m, starts) + tracks.scattered * starts * tracks.length_m,  # these share no error
            np.diff(starts, append=len(tracks)).astype(float),
            np.r_[False, tracks.joined][starts],
            means(scatter, starts),
            np.zeros((len(starts), 2)),
        )

    def __len__(self) -> int:
        return len(self.values)

    def select(self, which: Bools | Ints | slice) -> "Blocks":
        return Blocks(*(column[which] for column in vars(self).values()))

    def join(self, other: "Blocks") -> "Blocks":
        return Blocks(*map(np.concatenate, zip(vars(self).values(), vars(other).values(), strict=True)))


def _middles(values: Floats, starts: Ints) -> Floats:
    """The means. Where a robot lingered, readings are many and some are odd, so there the median is taken."""
    middles = means(values, starts)
    counts = np.diff(starts, append=len(values))
    for block in np.flatnonzero(counts > 3 * np.median(counts)).tolist():
        ordered = np.sort(values[starts[block] : starts[block] + counts[block]])
        middles[block] = ordered[len(ordered) // 2]
    return middles


def means(column: Floats, starts: Ints) -> Floats:
    """Of the rows from each start to the next."""
    return np.asarray((np.add.reduceat(column, starts).T / np.diff(starts, append=len(column))).T)
