"""Differences between readings of two surveys at nearly one place, and the kinds of error that they may have.

Where a survey crosses its own track nothing has changed, so those places are compared too: they tell a tide, an
offset or a wrong position from a change of the ground.
"""

from dataclasses import dataclass, replace

import numpy as np

from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.desktop.runs.result import evenly, read_map, rms
from fieldswarm.errors import InputError
from fieldswarm.mapping import _native
from fieldswarm.swarm.records import Samples

_MOST_PLACES = 800  # the cost of learning the errors grows with the cube
_NEAR = 1 / 80  # of the site's width: readings this near are at nearly one place
FAR = 1 / 15  # of it: readings further apart say nothing of each other
_AS_CLOSE = 1.2  # times a gap
_MOST_OWN_CROSSINGS = 100  # of each survey
_PASS_SPACINGS = 4  # readings further apart along a track than so many squares are of different passes
_WANDER_PASSES = 10  # the slow part of a position's error lasts so many passes
_SLOPE_ERROR = 0.3  # of a slope: the maps give neither its size nor its direction exactly
_ALIGNMENTS = 6  # rounds, since moving a file changes where its tracks meet the others
_WORTH_ALIGNING = 0.7  # of the disagreement, that may be left
_REWEIGHTINGS = 6
_TIDE_S = 3600.0  # a level holds about this long


@dataclass(frozen=True)
class Differences:
    """After minus before, one for each square in which the surveys meet; then those of each survey with itself."""

    points: Floats
    values: Floats
    between: Bools  # which are of the two surveys
    spacing_m: float  # the side of the squares
    errors: Floats  # a covariance for each kind of error, but for its size
    disagreements: Floats  # the same for patches in which the surveys differ for no known cause
    misalignment: Floats  # the covariance from where each file truly lies, which a short one hardly shows


@dataclass(frozen=True)
class _Tracks:
    """Of both surveys, track after track."""

    points: Floats
    residuals: Floats  # less the map, which allows for the slope between two readings
    later: Bools
    sources: Ints
    files: int  # how many sources there are
    times_s: Floats
    along_m: Floats  # distance driven
    headings: Floats  # unit vectors
    stride_m: float

    @property
    def surveys(self) -> tuple[Ints, Ints]:
        return np.flatnonzero(~self.later), np.flatnonzero(self.later)


@dataclass(frozen=True)
class _Pairs:
    ends: Ints  # rows of two readings; a value is the second less the first
    values: Floats
    scatter: Floats  # of the differences that a value is the median of


def find_differences(
    before: Samples, after: Samples, ground: Grid, width_m: float, moved_m: float, exact: bool
) -> Differences:
    """`ground` is a map from both surveys, `width_m` is the site's, and `moved_m` how far aligning moved the files.

    `exact` positions have no error of their own.
    """
    readings = _readings(before, after, ground, width_m)
    ends = _nearest(readings, *readings.surveys, max(FAR * width_m, readings.stride_m))
    if not len(ends):
        raise InputError("no ground was surveyed both times; compare surveys whose tracks overlap")
    ends, reach_m = _closest(readings, ends, max(_NEAR * width_m, readings.stride_m))
    spacing_m = max(reach_m, ground.cell_m)
    middles = readings.points[ends].mean(1)
    while len(np.unique(squares(middles, spacing_m))) > _MOST_PLACES:
        spacing_m *= 1.1
    pairs = _with_own_crossings(readings, ends, spacing_m, _MOST_OWN_CROSSINGS)
    points = readings.points[pairs.ends].mean(1)
    between = np.diff(readings.later[pairs.ends]).ravel()
    passes = distances_m(points, points) / (_PASS_SPACINGS * spacing_m)
    disagreements = np.exp(-(np.array([2 * passes, passes / 2]) ** 2)) * np.outer(between, between)
    errors = _errors(readings, pairs, ground, spacing_m, exact)
    by_shift = _by_shift(readings, pairs.ends, ground) * moved_m
    return Differences(points, pairs.values, between, spacing_m, errors, disagreements, by_shift @ by_shift.T)


def aligned(before: Samples, after: Samples, ground: Grid, width_m: float) -> tuple[Samples, Samples, float]:
    """Each file moved as a whole to where it agrees best with the others, of either survey; and how far, as a rule.

    A receiver can be off by metres all day, which on a slope hides a change. Shifts can also be fitted to noise, or to
    a change, so they are made only if they remove much of the disagreement.
    """
    near_m = _NEAR * width_m
    span = np.abs(np.r_[before.values, after.values]).max()  # as the prior of a file's level, it leaves that free
    shifts = np.zeros((len(before.names) + len(after.names), 2))
    moved = before, after
    misfits = []
    for _ in range(_ALIGNMENTS):
        readings = _readings(*moved, ground, width_m)
        ends = _nearest(readings, *readings.surveys, max(near_m / 4, readings.stride_m))
        if len(ends) < 3 * len(shifts):
            return before, after, 0.0
        pairs = _with_own_crossings(readings, ends, near_m, _MOST_PLACES)
        by_level = _by_level(readings, pairs.ends) * span
        by_shift = _by_shift(readings, pairs.ends, ground)
        misfits.append(_robust_fit(by_level, pairs.values, span)[1])
        unmoved = pairs.values + by_shift @ shifts.ravel()
        amounts, _ = _robust_fit(np.hstack([by_shift * near_m, by_level]), unmoved, span)
        shifts = near_m * amounts[: shifts.size].reshape(-1, 2)
        moved = (
            replace(before, points=before.points + shifts[before.robots]),
            replace(after, points=after.points + shifts[len(before.names) + after.robots]),
        )
    if misfits[-1] >= _WORTH_ALIGNING * misfits[0]:
        return before, after, 0.0
    return *moved, rms(np.hypot(*shifts.T))


def _by_level(readings: _Tracks, ends: Ints) -> Floats:
    """How each difference depends on the level of each file."""
    return np.diff(np.eye(readings.files)[readings.sources[ends]], axis=1)[:, 0]


def _by_shift(readings: _Tracks, ends: Ints, ground: Grid) -> Floats:
    """The same for each file's error east and north."""
    slopes = _slopes(ground, readings.points[ends].mean(1))
    return np.reshape(_by_level(readings, ends)[:, :, None] * slopes[:, None], (len(ends), -1))


def _robust_fit(design: Floats, values: Floats, span: float) -> tuple[Floats, float]:
    """Amounts that are expected to be about 1, and the usual error. A change, or a bad reading, counts little."""
    errors = values - np.median(values)
    for _ in range(_REWEIGHTINGS):
        usual = 2 * np.median(np.abs(errors)) + 1e-6 * span + 1e-30
        weighted = design.T / (usual**2 + errors**2)
        amounts = np.linalg.lstsq(weighted @ design + np.eye(len(weighted)), weighted @ values)[0]
        errors = values - design @ amounts
    return np.asarray(amounts), float(usual)


def distances_m(points: Floats, others: Floats) -> Floats:
    """A row for each point."""
    return np.asarray(np.abs(np.subtract.outer(points @ (1, 1j), others @ (1, 1j))))


def _readings(before: Samples, after: Samples, ground: Grid, width_m: float) -> _Tracks:
    both = Samples.join([before, after])
    both = both.select(np.lexsort((both.times_s, both.robots)))
    residuals = both.values - read_map(ground, both.points)
    both = both.select(np.isfinite(residuals))
    steps = np.diff(both.points, axis=0, prepend=both.points[:1])
    strides_m = np.hypot(*steps.T)
    moved = np.flatnonzero(strides_m)
    headings = np.zeros_like(steps)
    if len(moved):  # a position that is repeated keeps the heading
        nearest = moved[np.minimum(np.searchsorted(moved, np.arange(len(steps))), len(moved) - 1)]
        headings = steps[nearest] / strides_m[nearest, None]
    return _Tracks(
        points=both.points,
        residuals=residuals[np.isfinite(residuals)],
        later=both.robots >= len(before.names),
        sources=both.robots,
        files=len(both.names),
        times_s=both.times_s,
        along_m=np.cumsum(strides_m),
        headings=headings,
        stride_m=min(float(np.median(strides_m[moved])), 2 * FAR * width_m) if len(moved) else 0.0,
    )


def _nearest(readings: _Tracks, firsts: Ints, seconds: Ints, reach_m: float) -> Ints:
    """Each reading of either group with the nearest of the other, unless that is too far or has a much nearer one."""
    if not (len(firsts) and len(seconds)):
        return np.empty((0, 2), np.int64)
    points = readings.points
    to_seconds = seconds[_native.PointTree(points[seconds]).nearest(points[firsts])]
    to_firsts = firsts[_native.PointTree(points[firsts]).nearest(points[seconds])]
    ends = np.column_stack([np.r_[firsts, to_firsts], np.r_[to_seconds, seconds]])
    gaps_m = _gaps_m(readings, ends)
    least_m = np.zeros(len(points))
    least_m[np.r_[firsts, seconds]] = gaps_m
    return np.asarray(ends[gaps_m <= np.minimum(reach_m, _AS_CLOSE * least_m[ends].min(1) + 2 * readings.stride_m)])


def _closest(readings: _Tracks, ends: Ints, least_m: float) -> tuple[Ints, float]:
    """The closest pairs, and how close they are. Where lines run side by side and never meet, wider pairs stand in."""
    gaps_m = _gaps_m(readings, ends)
    reach_m = max(least_m, _AS_CLOSE * float(np.quantile(gaps_m, 0.25)))
    middles = readings.points[ends].mean(1)
    close = middles[gaps_m <= reach_m]
    away_m = np.hypot(*(close[_native.PointTree(close).nearest(middles)] - middles).T)
    standing_in = (gaps_m <= 2 * least_m) & (away_m > _PASS_SPACINGS * reach_m)
    return ends[(gaps_m <= reach_m) | standing_in], reach_m


def _gaps_m(readings: _Tracks, ends: Ints) -> Floats:
    return np.asarray(np.hypot(*(readings.points[ends[:, 1]] - readings.points[ends[:, 0]]).T))


def squares(points: Floats, side_m: float) -> Floats:
    return np.asarray(np.floor(points / side_m) @ (1, 1j))


def _one_a_square(readings: _Tracks, ends: Ints, side_m: float, most: int) -> _Pairs:
    """The closest pair in each square. Its value is the median of the pairs of those passes that are about as close."""
    if not len(ends):
        return _Pairs(ends, np.empty(0), np.empty(0))
    gaps_m = _gaps_m(readings, ends)
    square_of = np.unique(squares(readings.points[ends].mean(1), side_m), return_inverse=True)[1]
    counts = np.bincount(square_of)
    closest = np.lexsort((gaps_m, square_of))[np.cumsum(counts) - counts]
    rivals = closest[square_of]
    apart_m = np.abs(readings.along_m[ends] - readings.along_m[ends[rivals]]).max(1)
    alike = (apart_m <= side_m) & (gaps_m <= gaps_m[rivals] + 2 * readings.stride_m)
    values, scatter = _medians_and_deviations(np.diff(readings.residuals[ends[alike]]).ravel(), square_of[alike])
    kept = evenly(len(closest), most)
    return _Pairs(ends[closest][kept], values[kept], scatter[kept])


def _medians_and_deviations(values: Floats, groups: Ints) -> tuple[Floats, Floats]:
    counts = np.bincount(groups)
    firsts = np.cumsum(counts) - counts
    ordered = values[np.lexsort((values, groups))]
    medians = (ordered[firsts + (counts - 1) // 2] + ordered[firsts + counts // 2]) / 2
    means = np.bincount(groups, values) / counts
    return medians, np.sqrt(np.bincount(groups, (values - means[groups]) ** 2) / counts)


def _with_own_crossings(readings: _Tracks, ends: Ints, spacing_m: float, most_own: int) -> _Pairs:
    parts = [_one_a_square(readings, ends, spacing_m, _MOST_PLACES)]
    parts += [_own_crossings(readings, rows, spacing_m, most_own) for rows in readings.surveys]
    return _Pairs(*(np.concatenate([getattr(part, name) for part in parts]) for name in ("ends", "values", "scatter")))


def _own_crossings(readings: _Tracks, rows: Ints, spacing_m: float, most: int) -> _Pairs:
    """The track is cut into stretches, and alternate ones are searched for each other, which finds half of them."""
    pass_m = _PASS_SPACINGS * spacing_m
    odd = readings.along_m[rows] // pass_m % 2 == 1
    ends = _nearest(readings, rows[odd], rows[~odd], readings.stride_m)
    ends = ends[np.ptp(readings.along_m[ends], axis=1) > pass_m]
    return _one_a_square(readings, ends, spacing_m, most)


def _errors(readings: _Tracks, pairs: _Pairs, ground: Grid, spacing_m: float, exact: bool) -> Floats:
    ends = pairs.ends
    middles = readings.points[ends].mean(1)
    slopes = _slopes(ground, middles)
    # A position's error also counts on a ridge or in a hollow, where the slope itself is 0.
    around = [_slopes(ground, middles + spacing_m * np.array(way)) for way in ((1, 0), (0, 1), (-1, 0), (0, -1))]
    steepness = np.sqrt(np.square([slopes, *around]).sum(2).mean(0))
    steepness = np.hypot(steepness, _unmapped_relief(readings, ends, spacing_m) / spacing_m)
    steep = np.outer(steepness, steepness)
    spacings = distances_m(middles, middles) / spacing_m
    downhill = slopes @ slopes.T + _SLOPE_ERROR**2 * steep * np.exp(-spacings / _PASS_SPACINGS)
    climbs = (slopes[:, None] * readings.headings[ends]).sum(2)
    # A tide far slower than a survey could be of any height, which would leave the level unknown.
    earlier_s, later_s = (np.ptp(readings.times_s[readings.later == later]) for later in (False, True))
    tide_s = np.clip(np.where(readings.later, later_s, earlier_s) / 2, 1, _TIDE_S)
    one_pass, wander, source, tide, lag = np.zeros((5, len(ends), len(ends)))
    for one, other in np.ndindex(2, 2):
        a = ends[:, one, None]
        b = ends[:, other]
        sign = 1 if one == other else -1
        same_survey = sign * (readings.later[a] == readings.later[b])
        same_source = sign * (readings.sources[a] == readings.sources[b])
        passes = np.abs(readings.along_m[a] - readings.along_m[b]) / (_PASS_SPACINGS * spacing_m)
        one_pass += same_source * np.exp(-passes)
        wander += same_source * np.exp(-passes / _WANDER_PASSES)
        source += same_source
        tide += same_survey * np.exp(-(((readings.times_s[a] - readings.times_s[b]) / tide_s[a]) ** 2) / 2)
        lag += same_survey * np.outer(climbs[:, one], climbs[:, other])
    gaps_m = _gaps_m(readings, ends)
    unmapped = np.outer(gaps_m, gaps_m) * np.exp(-spacings)
    of_readings = [np.eye(len(ends)), np.diag(pairs.scatter**2), one_pass]
    of_levels = [source, tide]
    of_positions = [np.diag(steepness**2), one_pass * steep, one_pass * downhill, wander * downhill, source * downhill]
    of_cliffs = one_pass * steep**2  # a map smooths them, so errors grow faster than its slope
    of_the_ground_between = [unmapped, unmapped * steep]
    if exact:
        of_positions = []
    return np.array([*of_readings, *of_levels, *of_positions, of_cliffs, lag, *of_the_ground_between])


def _unmapped_relief(readings: _Tracks, ends: Ints, reach_m: float) -> Floats:
    """How far the rougher of each pair's tracks departs from the map nearby, as it does at a cliff."""
    windows = np.searchsorted(readings.along_m, readings.along_m[ends.ravel(), None] + (-reach_m, reach_m), "right")
    reliefs = [readings.residuals[start:stop].std() for start, stop in windows]
    return np.asarray(np.reshape(reliefs, ends.shape).max(1))


def _slopes(ground: Grid, points: Floats) -> Floats:
    steps = np.eye(2) * ground.cell_m
    rises = [read_map(ground, points + step / 2) - read_map(ground, points - step / 2) for step in steps]
    return np.asarray(np.nan_to_num(np.column_stack(rises)) / ground.cell_m)
