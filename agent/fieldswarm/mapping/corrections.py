"""A sensor's systematic errors. One is corrected only if that predicts held-out passes better.

Each is a few columns, whose amounts are found by least squares on the errors of held-out passes. To test it, the
amounts are learnt again without some passes, and tried on those.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from fieldswarm.arrays import Bools, Floats
from fieldswarm.mapping.passes import HeldOut
from fieldswarm.mapping.readings import Blocks, Tracks, lengths, rates

USUAL_SIZE = 0.2  # of an error, in the field's spread
TIDE_WAVES = np.arange(1, 9)  # half waves over the survey's time
PAUSE_S = 3 * 3600
MOST_ROBOTS = 256
PRIOR_ODDS = 0.1  # that a survey has an error of one kind
FOLDS = 5
CLEAR = 2.5  # standard errors, by which the passes must gain
OFFSET_CLEAR = 2.0  # since only the few passes along a border show an offset
# The share of the error that a correction must remove. A wandering position on a slope can mimic less.
LEAST_GAIN = {"lag": 0.3, "offset": 0.5, "heading": 0.6}
HALF_EXPLAINED = 10  # a correction with so many free amounts must remove half of the error, and one with fewer less


@dataclass(frozen=True, eq=False)
class Correction:
    amounts: Floats  # of its columns
    error_before: float  # the mean error of the held-out passes that show it, without it and with it
    error_after: float
    applied: bool  # if not, the passes show it, but it explains too little


def sensor_columns(tracks: Tracks, blocks: Blocks, trusted: Bools) -> dict[str, Floats]:
    """The errors that add to a reading, with a row for each block. Their amounts are about 1."""
    found: dict[str, Floats] = {}
    if 1 < len(trusted) <= MOST_ROBOTS:
        found["offset"] = np.diag(np.where(trusted, 0, USUAL_SIZE))[blocks.robots]
    if tracks.timed:
        angles = np.pi * np.outer(_phases(blocks.times_s), TIDE_WAVES)
        waves = USUAL_SIZE * np.hstack([np.cos(angles), np.sin(angles)]) / np.tile(TIDE_WAVES, 2) ** 2
        marks_s = np.unique(blocks.times_s)
        resumed_s = marks_s[1:][np.diff(marks_s) > PAUSE_S][: len(TIDE_WAVES)]  # the level may be another by then
        waves = np.hstack([waves, USUAL_SIZE * (blocks.times_s[:, None] >= resumed_s)])
        datum = blocks.counts * (trusted[blocks.robots] | (not trusted[blocks.robots].any()))
        found["tide"] = waves - np.average(waves, 0, datum)
    if not tracks.scattered:
        velocities = rates(blocks.points, blocks.times_s, blocks.joined[1:])
        slow_m_s = tracks.stride_m / tracks.period_s / 2
        found["heading"] = USUAL_SIZE * velocities / np.maximum(lengths(velocities), slow_m_s)[:, None]
    return found


def _phases(times_s: Floats) -> Floats:
    """From 0 to 1 over the survey. Long pauses, as between days, are shortened."""
    marks_s, which = np.unique(times_s, return_inverse=True)
    gaps_s = np.diff(marks_s, prepend=marks_s[0])
    busy_s = np.minimum(gaps_s, np.quantile(gaps_s, 0.99)).sum()
    clock_s = np.minimum(gaps_s, busy_s / len(TIDE_WAVES)).cumsum()
    return np.asarray(clock_s[which] / (clock_s[-1] or 1))


def _freedom(name: str, amounts: Floats) -> float:
    if name == "offset":  # those that agree with the rest do not count
        sizes = np.abs(amounts - np.median(amounts))
        return float(sizes.sum() ** 2 / (sizes @ sizes + 1e-300))
    return 0 if name == "shore" else len(amounts)  # the shore's shape changes no reading


class Trial:
    """Least squares on the errors of held-out passes, in units of their deviations."""

    def __init__(
        self, held: HeldOut, tracks: Tracks, blocks: Blocks, values: Floats, columns: dict[str, Floats]
    ) -> None:
        self._held = held
        self._errors = held.errors(values) / held.deviations
        self._columns = {name: held.errors(own) / held.deviations[:, None] for name, own in columns.items()}
        passes = (blocks.odometer_m // tracks.pass_m).astype(np.int64)[held.groups]
        self._passes = np.unique(passes[:, -1], return_inverse=True)[1]
        self._folds = passes[:, -1] % FOLDS
        # A held-out pass must not come back as the neighbour of another.
        self._learnt_from = [held.weight_of(passes % FOLDS == fold) < 0.5 for fold in range(FOLDS)]
        # Lanes are driven in order, so away from crossings a tide is just one more shape that the field may have.
        robots = blocks.robots[held.groups]
        self._showing = {
            "tide": held.apart_m < max(tracks.spacing_m / 4, tracks.stride_m / 2),
            "offset": held.weight_of(robots != robots[:, -1:]) > 0.5,
        }

    def choose(self, given: Collection[str], provisional: bool) -> dict[str, Correction]:
        """The corrections that are given, and those that are clear. `provisional` ones need to explain less."""
        clear = [name for name in self._columns if name in given]
        left = self._cross_validated(clear)
        while tried := {name: self._cross_validated([*clear, name]) for name in self._columns if name not in clear}:
            scores = {name: self._clearness(name, left, after) for name, after in tried.items()}
            best = max(scores, key=scores.__getitem__)
            if scores[best] < 1 / (1 + provisional):
                break
            clear.append(best)
            left = tried[best]

        found = {}
        for name, amounts in self._amounts(clear).items():
            without = self._cross_validated([other for other in clear if other != name])
            before, after = (self._mean(name, errors) for errors in (without, left))
            least = LEAST_GAIN.get(name, 0)
            needed = max(_freedom(name, amounts) / HALF_EXPLAINED, least / (1 - least))
            likely = before >= after * (1 + needed / 4) or name in given
            enough = before >= after * (1 + needed) or name in given or provisional
            if likely:
                found[name] = Correction(amounts, before, after, enough)
        for name, amounts in self._amounts([name for name in found if found[name].applied]).items():
            found[name] = Correction(amounts, found[name].error_before, found[name].error_after, True)
        return found

    def risks(self, columns: dict[str, Floats], applied: Collection[str]) -> dict[str, Floats]:
        """The square of what may be left of each error at each block. It is large while a hint awaits more passes."""
        return {name: self._risk(name, own, name in applied) for name, own in columns.items()}

    def _risk(self, name: str, columns: Floats, applied: bool) -> Floats:
        design, weights = self._weighted([name])
        weights = weights * self._showing.get(name, 1)
        centred = columns - columns.mean(0)  # what all share cannot be seen
        covariance = np.linalg.inv(design.T * weights @ design + np.eye(design.shape[1]))
        variance = (centred @ covariance * centred).sum(1)
        hint = (centred @ self._solve(design, weights)) ** 2 - CLEAR**2 * variance
        return np.asarray(variance if applied else PRIOR_ODDS * variance + np.maximum(hint, 0))

    def _mean(self, name: str, errors: Floats) -> float:
        weights = self._held.shares * self._showing.get(name, 1) / self._held.deviations + 1e-30
        return float(np.average(np.abs(errors) * self._held.deviations, weights=weights))

    def _solve(self, design: Floats, weights: Floats) -> Floats:
        weighted = design.T * weights
        return np.asarray(np.linalg.solve(weighted @ design + np.eye(len(weighted)), weighted @ self._errors), float)

    def _weighted(self, names: list[str]) -> tuple[Floats, Floats]:
        """The columns, and weights under which a large error counts by its size and not by its square."""
        design = np.hstack([np.empty((len(self._errors), 0)), *(self._columns[name] for name in names)])
        weights = self._held.shares / np.hypot(1, self._errors)
        for _ in range(2):
            weights = self._held.shares / np.hypot(1, self._errors - design @ self._solve(design, weights))
        return design, weights

    def _amounts(self, names: list[str]) -> dict[str, Floats]:
        ends = np.cumsum([self._columns[name].shape[1] for name in names], dtype=int)
        return dict(zip(names, np.split(self._solve(*self._weighted(names)), ends), strict=False))

    def _cross_validated(self, names: list[str]) -> Floats:
        if not names:
            return self._errors
        design, weights = self._weighted(names)
        amounts = np.array([self._solve(design, weights * rows) for rows in self._learnt_from])
        return np.asarray(self._errors - np.einsum("ij,ij->i", design, amounts[self._folds]))

    def _clearness(self, name: str, before: Floats, after: Floats) -> float:
        """The passes' gain, in units of what makes it clear."""
        gains = self._held.shares * self._showing.get(name, 1) * (np.hypot(1, before) - np.hypot(1, after))
        by_pass = np.bincount(self._passes, gains)
        needed = OFFSET_CLEAR if name == "offset" else CLEAR
        return float(by_pass.sum() / np.sqrt(by_pass.var() * (len(by_pass) + 1) + 1) / needed)
