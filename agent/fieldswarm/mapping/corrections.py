"""A sensor's systematic errors, learnt from where tracks cross or run near one another.

Offsets, a tide and an error by heading are linear, so generalised least squares finds them. A lag moves the
samples, so it is found by a search of the likelihood. Most sensors are right, so each needs clear evidence.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import TAIL, Hyper, Kernel
from fieldswarm.mapping.readings import Owners, Readings, Tracks

# The log of the Bayes factor that an error needs, in each round of a fit. At first the kernel has taken it
# for the field's roughness, so a hint is followed up, and must become clear once it is learnt again.
NEEDED = (0.25, 2.5, 8.0)
PRIOR_ODDS = 0.1  # that a survey has an error of one kind
USUAL_SIZE = 0.2  # of such an error, in the field's spread
USUAL_LAG = 2.0  # sensor periods, or seconds if that is more
SIZES = (0.02, 0.06, USUAL_SIZE, 0.6)
TIDE_NODES = 20
TIDE_LENGTHS = (0.7, 0.3, 0.12)  # over which the level changes, as shares of the survey's time
OTHER_PASS = 3.0  # a sample is of another pass if it is this much further along the track than straight
MOST_ROBOTS = 256
MOST_OWN_HEADINGS = 8  # in a larger fleet, robots share one error by heading
MOST_TERMS = 3500
LEAST_SAMPLES = 60
FADING_STEPS = 64


@dataclass(frozen=True, eq=False)
class Corrections:
    """In units of the field's spread."""

    offsets: Floats  # for each robot
    tide: Floats = field(default_factory=lambda: np.zeros(TIDE_NODES))  # at even steps of the survey's time
    heading: Floats = field(default_factory=lambda: np.zeros((1, 2)))  # heading east and north; by robot, or for all
    lag_s: float = 0.0
    lag_variance: float = 0.0  # in seconds squared
    # The expected squares of what is left: of each robot's offset, and of a tide.
    offset_risks: Floats = field(default_factory=lambda: np.zeros(1))
    tide_risk: float = 0.0

    def __bool__(self) -> bool:
        return bool(self.lag_s or self.offsets.any() or self.tide.any() or self.heading.any())


class Calibration:
    def __init__(self, tracks: Tracks, trusted: Bools, steady_level: bool, flat: bool) -> None:
        self._tracks, self._trusted, self._flat = tracks, trusted, flat
        self._moving = not tracks.scattered and len(tracks) >= LEAST_SAMPLES and tracks.stride_m > 0
        self._tidal = tracks.timed and not steady_level and len(tracks) >= LEAST_SAMPLES
        self._heading_sets = len(trusted) if len(trusted) <= MOST_OWN_HEADINGS else 1
        # Long pauses, as between days, are shortened, so that the nodes fall where the samples are.
        marks_s = np.unique(np.r_[tracks.times_s[:: len(tracks) // 2000 + 1], 0, tracks.times_s.max()])
        gaps_s = np.diff(marks_s)
        busy_s = np.sort(gaps_s)[: int(0.98 * len(gaps_s)) + 1].sum()
        clock = np.r_[0, np.minimum(gaps_s, busy_s / 4).cumsum()]
        self._clock = marks_s, clock * (TIDE_NODES - 1.000001) / (clock[-1] or 1)
        self._needed = NEEDED[0]

    def _phases(self, rows: Ints | slice) -> Floats:
        """The samples' times, in tide nodes."""
        return np.asarray(np.interp(self._tracks.times_s[rows], *self._clock))

    def _headings(self, rows: Ints) -> Floats:
        """Unit vectors, shorter where the robot hardly moved."""
        velocities, least = self._tracks.velocities(rows), 0.2 * self._tracks.stride_m / self._tracks.period_s or 1.0
        return np.asarray(velocities / np.maximum(np.hypot(*velocities.T), least)[:, None])

    def errors(self, found: Corrections) -> Floats:
        """What has to be taken from each sample."""
        robots = self._tracks.robots
        errors = found.offsets[robots]
        if found.tide.any():
            errors += np.interp(self._phases(slice(None)), np.arange(TIDE_NODES), found.tide)
        if found.heading.any():
            errors += (self._headings(np.arange(len(robots))) * found.heading[robots % len(found.heading)]).sum(1)
        return errors

    def learn(
        self, kernel: Kernel, bases: Readings, groups: Ints, owners: Owners, present: Corrections, turn: int
    ) -> Corrections:
        """`bases` have had the `present` corrections."""
        if not (self._moving or self._tidal or len(present.offsets) > 1):
            return present
        self._needed = NEEDED[turn]
        groups, sites = groups[:: -(-len(groups) // MOST_TERMS)], kernel.reading_sites(bases)
        # Along one pass a sensor's error cannot be told from the field, so only terms that compare passes count.
        other = np.abs(bases.odometer_m[groups] - bases.odometer_m[groups[:, -1:]]) >= OTHER_PASS * _apart_m(
            bases, groups
        )
        other |= bases.robots[groups] != bases.robots[groups[:, -1:]]
        groups = groups[((other & (groups >= 0)) * np.abs(whitening(sites, groups)[0]))[:, :-1].sum(1) > 0.05]
        if self._moving and len(groups) and not self._flat:
            rates = (
                _means(owners, list(enumerate(self._tracks.velocities(_middles(owners)).T)), 2).T / kernel.reference_m
            )
            lag_s, variance = self._lag_s(sites, rates, bases.values, groups, present.lag_s)
            sites[:2] -= (lag_s - present.lag_s) * rates
            present = replace(present, lag_s=lag_s, lag_variance=variance)
        return self._linear(sites, bases, groups, owners, present)

    def _lag_s(self, sites: Floats, rates: Floats, values: Floats, groups: Ints, now_s: float) -> tuple[float, float]:
        """The lag, by a climb from the present one, and its variance. `rates` says how fast the sites move."""
        columns = np.column_stack([values, (rates / (np.hypot(*rates) + 1e-300)).T])

        def terms(lag_s: float) -> Floats:
            """On an even slope a lag looks like an error by heading, so that is fitted afresh for each."""
            weights, deviations = whitening(np.vstack([sites[:2] - (lag_s - now_s) * rates, sites[2:]]), groups)
            white = _native.combine_rows(columns, groups, weights / deviations[:, None])
            surprise, headings = white[:, 0], white[:, 1:]
            surprise -= headings @ np.linalg.solve(headings.T @ headings + np.eye(2), surprise.clip(-4, 4) @ headings)
            return np.asarray(-np.log(deviations) - (TAIL + 1) / 2 * np.log1p(surprise**2 / TAIL))

        usual_s = USUAL_LAG * max(self._tracks.period_s, 1.0)
        step_s = 0.15 / (np.sqrt(2 * np.mean(rates**2)) + 1e-9)
        earlier, later = terms(now_s - step_s), terms(now_s + step_s)
        gains = later - earlier
        variance = float(1 / ((gains**2).sum() / (2 * step_s) ** 2 + usual_s**-2))
        if not now_s and gains.sum() ** 2 <= 2 * (self._needed + 1.5) * (gains**2).sum():
            return 0.0, variance
        lags_s, totals = [now_s - step_s, now_s, now_s + step_s], [earlier.sum(), terms(now_s).sum(), later.sum()]
        unshifted = terms(0.0).sum() if now_s else totals[1]
        if gains.sum() < 0:
            lags_s, totals = lags_s[::-1], totals[::-1]
        while totals[-1] > totals[-2] and len(totals) < 9:
            lags_s.append(lags_s[-1] + 1.5 * (lags_s[-1] - lags_s[-2]))
            totals.append(terms(lags_s[-1]).sum())
        curve = np.polyfit((np.array(lags_s[-3:]) - lags_s[-2]) / step_s, totals[-3:], 2)
        if totals[-1] > totals[-2] or curve[0] >= 0:
            return now_s, variance
        peak = float(np.clip(-curve[1] / curve[0] / 2, -4, 4))
        lag_s = float(lags_s[-2] + step_s * peak)
        needed = self._needed + np.log1p((lag_s / usual_s) ** 2)
        return (lag_s if np.polyval(curve, peak) > unshifted + needed else 0.0), variance

    def _design(self, sites: Floats, bases: Readings, groups: Ints, rows: Floats, robots: int) -> tuple[Floats, Floats]:
        """The whitened columns of each robot's offset and of `rows`, and the whitened values."""
        weights, deviations = whitening(sites, groups)
        white = weights / deviations[:, None]
        places = np.arange(len(groups))[:, None] * robots + bases.robots[groups] % max(robots, 1)
        by_robot = np.bincount(places.ravel(), white.ravel(), len(groups) * robots)[: len(groups) * robots]
        design = np.column_stack([by_robot.reshape(len(groups), robots), _native.combine_rows(rows, groups, white)])
        # A tide shows between passes that are near in place and far apart in time. Else it looks like a slope.
        phases = (rows[:, :TIDE_NODES] @ np.arange(TIDE_NODES))[groups]
        returns = np.abs(phases - phases[:, -1:]) > TIDE_NODES / 5
        returns &= _apart_m(bases, groups) < np.ptp(bases.points, axis=0).min() / 10
        distant = (np.abs(weights) * returns).sum(1) > 0.05
        # So it does where lanes were driven in order, and the time nearly everywhere follows from the place.
        crossing = distant & (np.abs((weights * phases).sum(1)) > TIDE_NODES / 10)
        distant = distant if crossing.sum() > distant.sum() / 10 else crossing
        design[~distant, robots : robots + TIDE_NODES] = 0
        return design, np.clip(np.einsum("ij,ij->i", white, bases.values[groups]), -4, 4)

    def _linear(
        self, sites: Floats, bases: Readings, groups: Ints, owners: Owners, present: Corrections
    ) -> Corrections:
        robots, sets = len(present.offsets), self._heading_sets
        own = robots if 1 < robots <= MOST_ROBOTS else 0  # the columns: offsets, then the tide, then headings
        tide, heading = slice(own, own + TIDE_NODES), slice(own + TIDE_NODES, None)
        middles = _middles(owners)
        phases, (east, north) = self._phases(middles), self._headings(middles).T
        node, column = phases.astype(np.int64), TIDE_NODES + 2 * (self._tracks.robots[middles] % sets)
        entries = [(node, node + 1 - phases), (node + 1, phases - node), (column, east), (column + 1, north)]
        rows = _means(owners, entries, TIDE_NODES + 2 * sets)
        design, surprise = self._design(sites, bases, groups, rows, own)
        before = np.r_[present.offsets[:own], present.tide, np.broadcast_to(present.heading, (sets, 2)).ravel()]
        selection = _Selection(design.T @ design, design.T @ (surprise + design @ before))

        # An effect is a list of alternatives, each the root of a prior covariance. A tide has no mean.
        columns, shares = np.eye(design.shape[1]), bases.counts @ rows[:, :TIDE_NODES] / bases.counts.sum()
        tides = [columns[:, tide] @ (root - shares @ root) for root in _TIDE_ROOTS]
        headings = [columns[:, heading] @ np.tile(np.eye(2), (sets, 1)), columns[:, heading]]
        shapes = {"tide": tides * self._tidal, "heading": headings * self._moving}
        effects = {name: [size * root for root in roots for size in SIZES] for name, roots in shapes.items() if roots}
        free = np.flatnonzero(~self._trusted[:own]).tolist()
        if self._trusted.any():  # to trust some logs is to doubt the others
            selection.include(columns[:, free])
            free = []
        free = selection.choose(effects, {"tide": self._needed, "heading": NEEDED[-1], "offset": self._needed}, free)

        found, variances = selection.solve()
        sampled = np.bincount(bases.robots, minlength=robots) > 0
        offsets, risks = np.zeros((2, robots))
        offsets[:own], risks[:own] = found[:own], variances[:own]
        risks[free] = [selection.risks(USUAL_SIZE * columns[:, [robot]]).sum() for robot in free]
        # Only differences can be seen. The datum is the trusted logs' or the median robot's, at the mean level.
        offsets -= 0 if self._trusted.any() else np.median(offsets[sampled])
        datum = bases.counts * (self._trusted[bases.robots] | (not self._trusted[bases.robots].any()))
        level = found[tide] - np.average(rows[:, :TIDE_NODES] @ found[tide], weights=datum)
        left = variances if level.any() else selection.risks(USUAL_SIZE * tides[1]) * self._tidal
        return replace(
            present, offsets=offsets * sampled, tide=level, heading=found[heading].reshape(-1, 2),
            offset_risks=risks * sampled, tide_risk=float(shares @ left[tide]),
        )  # fmt: skip


def _apart_m(bases: Readings, groups: Ints) -> Floats:
    """From each group's last member."""
    x, y = (side[groups] - side[groups[:, -1:]] for side in bases.points.T.copy())
    return np.asarray(np.sqrt(x * x + y * y))


def whitening(sites: Floats, groups: Ints) -> tuple[Floats, Floats]:
    """The weights that give the error in predicting each group's last member, and that error's deviation."""
    weights, variance = _native.regress(sites, groups)
    return np.column_stack([-weights, np.ones(len(groups))]), np.sqrt(variance)


def position_shifts(kernel: Kernel, bases: Readings, groups: Ints) -> Floats:
    """From each basis's logged position to its likeliest. Slopes show the error, and the track nearby shares it."""
    sites = kernel.reading_sites(bases)
    weights, deviations = whitening(sites, groups)
    surprise = np.clip(np.einsum("ij,ij->i", weights, bases.values[groups]) / deviations, -4, 4)
    pulls = np.bincount(groups.ravel() % len(bases), (weights * (surprise / deviations)[:, None]).ravel(), len(bases))
    # The errors' covariance along the tracks is applied as a convolution, on steps that skip the gaps.
    marks, steps = np.unique(np.round(FADING_STEPS * sites[-2]), return_inverse=True)
    steps = np.minimum(np.diff(marks, prepend=marks[0]), FADING_STEPS).astype(np.int64).cumsum()[steps]
    fading = kernel.variance_of(Hyper.POSITION) * kernel.reference_m**2 * np.bartlett(2 * FADING_STEPS + 1) ** 2
    return np.column_stack(
        [np.convolve(np.bincount(steps, pulls * side), fading)[steps + FADING_STEPS] for side in bases.slopes.T]
    )


def _middles(owners: Owners) -> Ints:
    return np.asarray(owners.firsts + owners.lengths // 2)


def _means(owners: Owners, entries: Sequence[tuple[Ints | int, Floats]], width: int) -> Floats:
    """A row for each basis: the mean of its runs' rows, whose entries are given as (column, value)."""
    size, firsts = (len(owners.counts) + 1) * width, (owners.of_runs + 1) * width
    places, values = zip(*((firsts + column, owners.lengths * values) for column, values in entries), strict=True)
    sums = np.bincount(np.concatenate(places), np.concatenate(values), size)
    return np.asarray(sums.reshape(-1, width)[1:] / owners.counts[:, None])


class _Selection:
    """Bayesian least squares that takes in one group of unknowns after another, each as the root of its prior."""

    def __init__(self, information: Floats, pull: Floats) -> None:
        self._all = information, pull
        self._information, self._pull = information, pull  # what the groups so far leave unexplained
        self._roots = [np.empty((len(pull), 0))]

    def choose(self, effects: dict[str, list[Floats]], needed: dict[str, float], singles: list[int]) -> list[int]:
        """Takes in the effects and single unknowns that are clear, best first. Returns the other singles."""
        columns = np.eye(len(self._pull))
        while True:
            options = [(self._evidence(root) - needed[name], name, root) for name in effects for root in effects[name]]
            best = -1
            if len(singles) > 1:
                squares = self._pull[singles] ** 2 / (self._information.diagonal()[singles] + 1)
                best = singles[int(squares.argmax())]
                options.append((squares.max() / 2 - needed["offset"] - np.log(len(singles)), "", columns[:, [best]]))
            margin, name, root = max(options, key=lambda option: option[0], default=(0.0, "", columns))
            if margin <= 0:
                return singles
            self.include(root)
            effects.pop(name, None)
            singles = [single for single in singles if name or single != best]

    def include(self, root: Floats) -> None:
        shared = self._information @ root
        gain = np.linalg.solve(self._precision(root), shared.T).T
        self._information, self._pull = self._information - gain @ shared.T, self._pull - gain @ (self._pull @ root)
        self._roots.append(root)

    def moments(self, root: Floats) -> tuple[Floats, Floats]:
        """The means and variances that one more group would have."""
        covariance = root @ np.linalg.solve(self._precision(root), root.T)
        return covariance @ self._pull, covariance.diagonal()

    def risks(self, root: Floats) -> Floats:
        """The expected squares of a group that is left out."""
        mean, variance = self.moments(root)
        return np.asarray((mean**2 + variance) / (1 + np.exp(min(-self._evidence(root), 50)) / PRIOR_ODDS))

    def solve(self) -> tuple[Floats, Floats]:
        return _Selection(*self._all).moments(np.hstack(self._roots))

    def _precision(self, root: Floats) -> Floats:
        return np.eye(root.shape[1]) + root.T @ self._information @ root

    def _evidence(self, root: Floats) -> float:
        """The log of the Bayes factor."""
        precision, pull = self._precision(root), self._pull @ root
        return float(pull @ np.linalg.solve(precision, pull) - np.linalg.slogdet(precision)[1]) / 2


def _tide_root(length: float) -> Floats:
    times = np.linspace(0, 1, TIDE_NODES) / length
    covariance = np.exp(-((times - times[:, None]) ** 2) / 2) + 1e-8 * np.eye(TIDE_NODES)
    return np.asarray(np.linalg.cholesky(covariance), float)


_TIDE_ROOTS = [_tide_root(length) for length in TIDE_LENGTHS]
