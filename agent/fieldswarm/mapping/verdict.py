"""What becomes of readings that jumped: the other passes confirm them, contradict them, or cannot say."""

from dataclasses import dataclass
from enum import Enum, auto
from functools import cached_property

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.first_look import FirstLook
from fieldswarm.mapping.model import Doubts, nearest
from fieldswarm.mapping.readings import lengths
from fieldswarm.mapping.screening import stretches

CONFIRMED = 0.8  # of the other passes' say, that bears a run out
ALONE = 1 / 3  # with less, no other pass saw the like
SHEER = 3  # a fault's jumps and its error are of one size, within this factor
WRONG = 3  # deviations
SLACK = 3  # blocks, by which a run's ends are uncertain
ECHO_SHARE = 0.4  # of a sounding: an error of this size is far likelier an echo than a sheer hole
HAZARD_SHARE = 0.15  # of the depth, by which a sounding must be shallower than its surroundings to be a hazard
CHANCE = 0.01  # that faults make such a row across the passes
MOST_FAULTS = 2  # that do not yet speak against the sensor


class Finding(Enum):
    REAL = auto()
    SPIKE = auto()
    CONTRADICTED = auto()
    ALONE = auto()  # no other pass saw it, and none came near enough to contradict it
    SEEN_TWICE = auto()  # which a sensor with many faults may do by chance
    UNCLEAR = auto()  # other passes partly bear it out
    HALF_SHEER = auto()  # it is alone, but built up at one end, as a real drop may


@dataclass(frozen=True, eq=False)
class Witnesses:
    """What the other passes say of each block."""

    first: FirstLook
    groups: Ints  # for each, the blocks of other passes around it, and then itself
    gaps_m: Floats  # to each of those
    errors: Floats  # against the other passes, without their own suspects
    deviations: Floats

    @cached_property
    def _alike(self) -> Bools:
        """Which of those around each block are off in the same way."""
        own = self.errors[:, None]
        return (self.groups[:, :-1] >= 0) & (self.errors[self.groups[:, :-1]] * own > own**2 / SHEER)

    @cached_property
    def support(self) -> Floats:
        """The share of those around each block that bear it out. The nearest have the most say."""
        weights = (self.gaps_m + self.first.step_m / 2) ** -4
        return np.asarray((weights * self._alike).sum(1) / (weights.sum(1) + 1e-300))

    @cached_property
    def clear_m(self) -> Floats:
        """How near another pass came to each block without seeing the like."""
        return np.where(self.support < ALONE, self.gaps_m.min(1), np.inf)

    def in_rows(self, odd: Bools) -> Bools:
        """Which odd blocks line up with like ones on pass after pass, as on a narrow trench or a pipeline.

        The more runs a log has, the longer a row must be.
        """
        blocks = self.first.blocks
        spacing_m = self.first.tracks.spacing_m
        runs = stretches(odd)
        by_chance = len(runs) * spacing_m / self.first.tracks.length_m  # that a run lies where a row would go on
        if len(runs) < 3 or by_chance > 0.5:
            return np.zeros(len(odd), bool)
        centres = np.array([blocks.points[first:after].mean(0) for first, after in runs])
        sizes = np.array([np.median(self.errors[first:after]) for first, after in runs])
        along_m = blocks.odometer_m[runs[:, 0]]
        tree = _native.PointTree(centres)

        def follows(one: Ints, other: Ints) -> Bools:
            step_m = lengths(centres[other] - centres[one])
            alike = sizes[one] * sizes[other] > np.maximum(sizes[one] ** 2, sizes[other] ** 2) / SHEER
            turned = np.abs(along_m[other] - along_m[one]) > 1.5 * step_m
            return np.asarray(alike & turned & (step_m > spacing_m / 2) & (step_m < 3 * spacing_m))

        near = tree.nearest_apart(np.arange(len(runs)), 0, np.inf, 2)
        rows = np.array([np.arange(len(runs)).repeat(2), near.ravel()])
        rows = rows[:, follows(*rows)]
        while rows.size and len(runs) * by_chance ** (len(rows) - 2) > CHANCE:
            found, miss_m = nearest(tree, centres, 2 * centres[rows[-1]] - centres[rows[-2]])
            rows = np.vstack([rows, found])[:, (miss_m < spacing_m / 2) & follows(rows[-1], found)]
        return odd & np.isin((odd & np.diff(odd, prepend=False)).cumsum() - 1, rows)

    def examine(self, first: int, after: int, numbers: Ints) -> Finding:
        """`numbers` gives each suspect the number of its run, and the others 0."""
        run = slice(first, after)
        errors = np.abs(self.errors[run])
        error, most = np.quantile(errors, [0.5, 0.9])
        surprise = np.median(errors / self.deviations[run])
        support = np.median(self.support[run])
        ends = np.add.outer([first, after], np.arange(-SLACK, SLACK + 1))
        way = np.sign(np.median(self.errors[run]))
        leaps = (way * self.first.leaps.take(ends, mode="clip") * [[1], [-1]]).max(1)  # away from the rest, and back
        sheer = most / SHEER < leaps.max() < (SHEER + 1) * error
        others = np.count_nonzero(np.unique(numbers[self.groups[run, :-1][self._alike[run]]]))
        if not sheer or surprise < WRONG / 2 or (support > 0.5 and others > 1):
            return Finding.REAL
        if support > CONFIRMED:
            return Finding.SEEN_TWICE if others else Finding.REAL
        alone = support < ALONE and surprise > WRONG
        hidden = ~self.first.blocks.joined.take([first, after], mode="wrap")
        if not (hidden | (leaps > errors[[0, -1]] / SHEER)).all():
            return Finding.HALF_SHEER if alone else Finding.REAL
        # One reading at a break has no neighbour on that side. It may be of a cliff, if the field reaches that far.
        low, high = self.first.range
        if self.first.blocks.counts[run].sum() == 1 and not (
            hidden.any() and low < self.first.blocks.values[first] < high
        ):
            return Finding.SPIKE
        if not alone:
            return Finding.UNCLEAR
        # A feature is about as wide as it is long, so passes this near should have seen it.
        along_m = self.first.blocks.odometer_m[run]
        near = self.clear_m[run] < np.minimum(along_m - along_m[0], along_m[-1] - along_m) / 2
        return Finding.CONTRADICTED if near.any() else Finding.ALONE

    def judge(self, suspects: Bools, is_depth: bool) -> tuple[Bools, Bools]:
        """Which blocks are believed, and which might be real or a fault."""
        kept = self.first.kept
        findings: dict[tuple[int, int], Finding] = {}
        lined_up = self.in_rows(suspects | self.first.by_jumps | self.first.spikes)
        found = lined_up.copy()
        # A suspect by its jumps alone may lie within a longer run that turns out to be real.
        for runs in (suspects, self.first.by_jumps):
            numbers = np.diff(runs, prepend=False).cumsum() * runs
            for first, after in stretches(runs).tolist():
                if (
                    not found[first:after].any()
                    and (finding := self.examine(first, after, numbers)) is not Finding.REAL
                ):
                    findings[first, after] = finding
                    found[first:after] = True

        # A spike is real if the other passes predict it, or have it too.
        values = self.first.blocks.values
        sound = np.flatnonzero(self.first.believed)
        heights = np.abs(values - np.interp(np.arange(len(values)), sound, values[sound]))
        believed = ~self.first.spikes | (self.support > ALONE) | (np.abs(self.errors) < heights / SHEER)
        believed |= lined_up

        # What might be either is left out only if the sensor has like faults elsewhere. A proven one counts twice.
        # An unproven one counts only against a sounder, which can follow weed or an echo.
        counts = np.array([self.first.blocks.counts[first:after].sum() for first, after in findings])
        sizes = np.array([np.abs(self.errors[first:after]).max() for first, after in findings])
        weights = {Finding.CONTRADICTED: 2, Finding.ALONE: int(is_depth)}
        faults = np.array([weights.get(finding, 0) for finding in findings.values()])
        too_deep = self.errors - ECHO_SHARE * (values + self.first.level / self.first.spread)
        unconfirmed = np.zeros(len(suspects), bool)
        for ((first, after), finding), count, size in zip(findings.items(), counts, sizes, strict=True):
            elsewhere = faults[(sizes > size / SHEER) & (counts >= count / 2 * (finding is Finding.HALF_SHEER))]
            unconfirmed[first:after] = finding not in (Finding.SPIKE, Finding.CONTRADICTED)
            echo = is_depth and finding is Finding.ALONE and np.median(too_deep[first:after]) > 0
            if not unconfirmed[first] or echo or elsewhere.sum() > MOST_FAULTS:
                around = slice(max(first - SLACK, 0), after + SLACK)
                believed[around] &= kept[around] | (np.abs(self.errors[around]) < 2 * WRONG * self.deviations[around])
                believed[first:after] = False
            elif finding is Finding.SEEN_TWICE:
                unconfirmed[first:after] = False
        return believed & ~self.first.coded, unconfirmed

    def doubts(self, believed: Bools, unconfirmed: Bools, points: Floats, values: Floats, is_depth: bool) -> Doubts:
        """What is listed: the unconfirmed, and what was left out but might be real. The blocks are as corrected."""
        first = self.first
        tracks = first.tracks
        shallow = is_depth & (-self.errors > HAZARD_SHARE * (values - self.errors + first.level / first.spread))
        # A shallow sounding might be a rock unless another pass went over the very place.
        passed_over = self.clear_m < min(tracks.stride_m / 2, tracks.spacing_m / 8)
        # Where readings lie as far apart as passes do, even those before and after a spike cannot contradict it.
        lone = first.spikes & (tracks.spacing_m < 2 * tracks.stride_m)
        rows = np.flatnonzero(unconfirmed | ((shallow | lone) & ~(believed | first.coded | passed_over)))
        return Doubts(rows, points[rows], values[rows], self.errors[rows], shallow[rows])
