"""A fit to the samples: the bases, the kernel, the sensor's errors and the samples that are not believed."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.corrections import Calibration, Corrections, position_shifts
from fieldswarm.mapping.kernel import (
    FIT_NEIGHBOURS,
    PRIORS,
    Hyper,
    Kernel,
    coarse_to_fine,
    improve_local,
    improve_overall,
    predict_last,
)
from fieldswarm.mapping.readings import SHORT_LOG, Owners, Readings, Tracks, basis_cells, median
from fieldswarm.mapping.screening import Screen
from fieldswarm.mapping.shore import Trend, blurred_outline, shoaling, water_edge
from fieldswarm.swarm.records import Samples

PADDING = 0.02  # of the area's longer side
CAUTION = 1.4  # on the variance, for the kernel being an estimate too
NEIGHBOURS = 20  # from which one reading is predicted
# The steps of a fit. After each round the sensor's errors are learnt and the samples judged.
# The last round is only for a survey in which that changed something.
ROUNDS = (
    (improve_overall,) * 5 + (improve_local,),
    (improve_overall, improve_local) * 2,
    (improve_overall, improve_overall, improve_local),
)
REFINING_ROUNDS = ((improve_overall,) * 3, (improve_overall,) * 2, (improve_overall, improve_local))
CHECKED = (16, 48, 112, 240)  # the coarsest bases are checked in parts that end here
SMEAR = 0.35  # a slow sensor also blurs what it lags behind, about as if this share of the lag were left
# Distances from the samples count in radii of the surveyed ground. From this one on, the deviation grows by so
# many of the field's spreads a radius, up to a limit.
UNSEEN_FROM, UNSEEN_RATE, MOST_REACH = 0.07, 2.3, 25.0
SLOPE_STEP = 0.25  # reference lengths
ASTRAY = 0.15, 0.4  # the least share that position has in a reading's error, and in that of its prediction
UNTESTED = 0.5  # of the trend's change from the nearest sample, which is added to the deviation
FLAT = 0.03  # of the depth; a bed with less spread has only waves to show a lag by
HAZARD_SHARE = 0.15  # of the depth, by which a sounding must be shallower than its surroundings to be a hazard
HAZARD_DEVIATIONS = 5.0  # of the sensor's error, likewise


@dataclass(frozen=True)
class Known:
    """What the surveyor knows beside the samples."""

    trusted: tuple[str, ...] = ()  # the robots or logs that have no offset
    shoreline: bool = False  # the value is 0 on the area's outline
    steady_level: bool = False  # there is no tide, or it has been taken from the values
    without: tuple[str, ...] = ()  # the corrections, or the screening, that are to be left out


@dataclass(frozen=True, eq=False)
class Model:
    """Inside it, places count from `corner`, and values from `level` in units of `spread`."""

    corner: Floats
    size_m: Floats
    level: float
    spread: float
    is_depth: bool
    tracks: Tracks  # whose order the next three keep
    readings: Readings  # corrected
    owners: Ints  # the basis that each went into, or -1 if it was rejected
    causes: dict[str, Bools]  # of rejections that needed no model
    corrections: Corrections
    bases: Readings
    tree: _native.PointTree
    kernel: Kernel
    hazards: Ints  # the readings that might be of a rock, believed or not
    hazard_radius_m: float
    trend: Trend | None = None  # which the bases are without
    astray: bool = False  # the logged positions were clearly off, and the bases have been moved

    def trend_at(self, places: Floats) -> Floats:
        return self.trend.at(places) if self.trend else np.zeros(len(places))

    @property
    def error_variance(self) -> float:
        return self.kernel.variance_of(Hyper.NOISE) + self.kernel.variance_of(Hyper.DRIFT) + self.position_variance

    @property
    def position_variance(self) -> float:
        """What the error of a position adds to a reading's, on the usual slope."""
        return 2 * self.kernel.variance_of(Hyper.POSITION) * (self.kernel.reference_m * self.slope) ** 2

    @cached_property
    def datum_variance(self) -> float:
        """Of errors that large parts share: what is left of a tide and of offsets, and the level if all have one."""
        found = self.corrections
        robots = np.minimum(self.bases.robots, len(found.offsets) - 1)
        left = np.abs(found.offsets[robots]).min() ** 2 + found.tide_risk * found.tide.any()
        return float(left + (2 * found.offset_risks[robots].mean() if found.offsets.any() else 0))

    @cached_property
    def slope(self) -> float:
        """The map's root-mean-square slope along one axis, at the bases."""
        return float(np.sqrt(np.mean(self.bases.slopes**2)))

    @property
    def rate(self) -> float:
        """How fast the field changes under a robot."""
        return self.slope * self.tracks.stride_m / self.tracks.period_s

    @cached_property
    def _extent_m(self) -> float:
        """The radius of the ground over which the field's spread was seen."""
        across, along = np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(self.bases.points.T, bias=True))))
        return float(max(np.sqrt(along * max(across, along / 10)), self.size_m.max() / 1000))

    @cached_property
    def _shortfalls(self) -> Floats:
        """Rows of log variances, and of the factors by which the kernel understates each.

        It is learnt mostly from short distances, so it is checked on the coarsest bases.
        """
        bases = self.bases.select(self.tree.coarsest(2 * CHECKED[-1]))
        groups = coarse_to_fine(_native.PointTree(bases.points))
        mean, variance = predict_last(self.kernel.reading_sites(bases), bases.values, groups)
        squares = np.minimum((bases.values - mean) ** 2 / variance, 50)
        parts = np.split(np.argsort(-variance), [size for size in CHECKED if 2 * size <= len(bases)])
        rows = [(np.log(variance[part]).mean(), max(squares[part].mean(), 1)) for part in parts[::-1]]
        return np.transpose([(rows[0][0] - 3, 1), *rows])

    def distances_m(self, points: Floats) -> Floats:
        """From each point to the nearest basis."""
        return _nearest(self.tree, self.bases.points, points - self.corner)[1]

    def unseen_variances(self, points: Floats) -> Floats:
        """Two rows. Beyond the samples a field ranges more widely than among them, and most of all a patchy one.
        And that the bed follows its trend is known only where there are samples.
        """
        places = points - self.corner
        nearest, distances_m = _nearest(self.tree, self.bases.points, places)
        variance, extent_m = np.zeros(len(places)), self._extent_m
        far = np.flatnonzero(distances_m > UNSEEN_FROM * extent_m)
        reach, origins = distances_m[far] / extent_m, self.bases.points[nearest[far]]
        # Between tracks the kernel is right. Points further out in about the same direction tell which this is.
        out = np.maximum(reach, 0.7)
        ways = (places[far] - origins) @ [1, 1j] * out / reach * np.exp([[-0.4j], [0j], [0.4j]])
        further = (origins + np.stack([ways.real, ways.imag], -1)).reshape(-1, 2)
        openness = _nearest(self.tree, self.bases.points, further)[1].reshape(3, -1).mean(0) / extent_m / out / 0.95
        variance[far] = (UNSEEN_RATE * np.minimum(reach - UNSEEN_FROM, MOST_REACH) * openness**2) ** 2
        untested = self.trend_at(self.bases.points[nearest]) - self.trend_at(places)
        return np.array([variance * self._patchiness, (UNTESTED * untested) ** 2])

    @cached_property
    def _patchiness(self) -> float:
        squares = (self.bases.values - self.bases.values.mean()) ** 2
        return float(np.clip(np.mean(squares**2) / (3 * np.mean(squares) ** 2 + 1e-300), 1, 20) ** 1.5)

    def in_sensor_units(self, points: Floats, mean: Floats, variance: Floats, unseen: Floats) -> tuple[Floats, Floats]:
        """The field's mean and standard deviation, with what the kernel does not allow for."""
        variance = np.maximum(variance, 1e-30)
        variance *= np.interp(np.log(variance), *self._shortfalls)
        faint = 2 * self.error_variance / np.sqrt(self.bases.counts.sum())  # detail that cannot be told from noise
        faint += (self.position_variance + self.kernel.variance_of(Hyper.DRIFT)) / 4  # little of these averages out
        if lag_s := self.corrections.lag_s:
            faint += (SMEAR * lag_s * self.rate) ** 2
        variance = CAUTION * variance + unseen + faint + self.datum_variance
        mean, deviation = (
            self.level + self.spread * (mean + self.trend_at(points - self.corner)),
            self.spread * np.sqrt(variance),
        )
        mean = np.maximum(mean, 0) if self.is_depth else mean
        return mean, self.cover(self.hazard_soundings, points, mean, deviation)

    @cached_property
    def hazard_soundings(self) -> Floats:
        """Rows of x, y and depth, in the user's frame and unit."""
        found = self.readings.select(self.hazards)
        return np.column_stack([found.points + self.corner, np.maximum(self.level + self.spread * found.values, 0)])

    def hazard_patches(self) -> list[Floats]:
        """The soundings that follow one another, the shallowest patch first."""
        soundings = self.hazard_soundings
        apart = np.hypot(*np.diff(soundings[:, :2], axis=0).T) > 3 * self.hazard_radius_m
        patches = np.split(soundings, np.flatnonzero(apart) + 1) if len(soundings) else []
        return sorted(patches, key=lambda patch: patch[:, 2].min())

    def cover(self, soundings: Floats, points: Floats, mean: Floats, deviation: Floats) -> Floats:
        """Deviations that are wide enough for each of these soundings to be real."""
        if not len(soundings):
            return deviation
        nearest, distances_m = _nearest(_native.PointTree(soundings[:, :2]), soundings[:, :2], points)
        fading = np.exp(-(np.minimum(distances_m / self.hazard_radius_m, 9) ** 2) / 2)
        return np.asarray(np.hypot(deviation, np.maximum(mean - soundings[nearest, 2], 0) * fading))

    def stand_out(self, depths: Floats, around: Floats) -> Bools:
        """Whether soundings are clearly shallower than the ground around them."""
        least = np.maximum(HAZARD_SHARE * around, HAZARD_DEVIATIONS * self.spread * self.error_variance**0.5)
        return np.asarray(around - depths > least)


def _nearest(tree: _native.PointTree, members: Floats, points: Floats) -> tuple[Ints, Floats]:
    nearest = tree.nearest(points)
    return nearest, np.hypot(*(members[nearest] - points).T)


def fit(area: Area, samples: Samples, depths: bool = False, known: Known = Known()) -> Model:
    """Needs at least one sample. Each robot's samples come in the order in which it took them."""
    padding_m = PADDING * max(area.size_m)
    corner, size_m = np.array(area.origin) - padding_m, np.array(area.size_m) + 2 * padding_m
    tracks, depths = Tracks(samples, corner), depths and bool(np.sign(samples.values).sum() > 0)
    screen, robots = Screen(tracks, depths), tracks.robots.max() + 1
    rejected, found = screen.suspects, Corrections(np.zeros(robots))
    trusted = np.isin(np.arange(robots), [index for index, name in enumerate(samples.names) if name in known.trusted])
    level, spread = _level_and_spread(tracks.values, rejected)
    calibration = Calibration(tracks, trusted, known.steady_level, flat=depths and spread < FLAT * level)
    readings = tracks.readings(level, spread)
    cells, tested, around = basis_cells(tracks), screen.worth_testing(), np.empty(0)

    owners = Owners(cells, ~rejected)
    bases = readings.merged(owners)
    kernel, tree = Kernel.first(bases.points, size_m), _native.PointTree(bases.points)
    groups = coarse_to_fine(tree)
    changed, causes = True, screen.causes
    for turn, steps in enumerate(ROUNDS):
        # Rough slopes will do, unless each sample is tested against them or the error of position is growing.
        exact = len(tracks) <= SHORT_LOG or kernel.overall[Hyper.POSITION] > PRIORS[Hyper.POSITION][0] + 0.3
        if exact or not turn:
            near = _around(kernel, tree, bases.points) if exact else groups
            bases = replace(bases, slopes=_slopes(kernel, bases, near))
            readings = replace(readings, slopes=np.r_[bases.slopes, [[0, 0]]].take(owners.each(), 0))
        for step in steps:
            kernel = step(kernel, bases, groups)
        if changed or len(tracks) <= SHORT_LOG:  # else there is nothing new to calibrate on
            present, found = found, calibration.learn(kernel, bases, groups, owners, found, turn)
        if changed := bool(found or present):
            corrected = tracks.readings(level, spread, found.lag_s)
            readings = replace(corrected, values=corrected.values - calibration.errors(found), slopes=readings.slopes)
            bases = readings.merged(owners)
            tree = _native.PointTree(bases.points) if found.lag_s != present.lag_s else tree
        targets = readings.select(tested)
        mean, variance = predict_nearby(kernel, bases, tree, kernel.reading_sites(targets), owners.each()[tested])
        verdict = screen.verdict(tested, spread * (targets.values - mean), spread * np.sqrt(variance), spread)
        if found.lag_s:
            ashore = area.contains(tracks.points + corner) & ~area.contains(readings.points + corner)
            ashore &= ashore.mean() < 0.5  # else the area is too narrow to tell by
            causes, verdict = screen.causes | {"their lag puts them outside the area": ashore}, verdict | ashore
        around = around if turn else mean  # from before any suspect is let in
        changes = int(np.count_nonzero(verdict != rejected))
        changed |= changes > 0.002 * len(tracks)
        done = turn == len(ROUNDS) - 1 or (turn > 0 and not changed)
        if changes and (changed or done or len(tracks) <= SHORT_LOG):
            rejected, owners = verdict, Owners(cells, ~verdict)
            bases = readings.merged(owners)
            tree = _native.PointTree(bases.points)
            groups = coarse_to_fine(tree)
        if done:
            break

    model = Model(
        corner, size_m, level, spread, depths, tracks, readings, owners.each(), causes, found, bases, tree,
        kernel, tested[:0], max(min(2 * tracks.stride_m, kernel.reference_m / 2), area.cell_m),
    )  # fmt: skip
    if depths:
        odd = rejected[tested] | np.isin(tested, screen.peaks)
        model = replace(model, hazards=_hazards(model, tested[odd], around[odd]))
    return _refined(model, groups, area, known)


def _refined(model: Model, groups: Ints, area: Area, known: Known) -> Model:
    """Moves the bases to where they were most likely taken, and takes from them a trend towards the outline.

    Each is done only if the data show the need, and the kernel is learnt again for what is left.
    """
    kernel, bases, tree, trend = model.kernel, model.bases, model.tree, None
    astray = model.position_variance > ASTRAY[0] * model.error_variance and (
        model.position_variance > ASTRAY[1] * median(_native.regress(kernel.reading_sites(bases), groups[::5])[1])
    )
    shoals = known.shoreline or (model.is_depth and not area.free.all())  # a rectangle is no shore
    if not (astray or shoals):
        return model
    if known.shoreline:
        bases = bases.join(
            water_edge(area, model.corner, kernel, -model.level / model.spread, model.tracks.robots[-1] + 1)
        )
        tree = _native.PointTree(bases.points)
        groups = coarse_to_fine(tree)
    outline, left = shoals and blurred_outline(area, model.corner), bases
    for turn, steps in enumerate(REFINING_ROUNDS):
        moved = bases
        if astray:
            shifts = position_shifts(kernel, left, groups)
            slopes = _slopes(kernel, left, _around(kernel, tree, left.points))
            slopes += trend.slopes(bases.points + shifts) if trend else 0
            # The kernel still counts the whole error, so the value moves along the slope with the place.
            values = bases.values + (slopes * shifts).sum(1)
            moved = replace(bases, points=bases.points + shifts, values=values, slopes=slopes)
            tree = _native.PointTree(moved.points)
        trend = shoaling(outline, kernel, moved, groups, turn) if outline else None
        if not (trend or astray or known.shoreline):
            return model
        left = replace(moved, values=moved.values - trend.at(moved.points)) if trend else moved
        for step in steps:
            kernel = step(kernel, left, groups)
    return replace(model, bases=left, tree=tree, kernel=kernel, trend=trend, astray=astray)


def predict_nearby(
    kernel: Kernel, bases: Readings, tree: _native.PointTree, targets: Floats, without: Ints | None = None
) -> tuple[Floats, Floats]:
    """The mean and variance at the target sites from the bases near each, perhaps without one of them."""
    neighbours = _around(kernel, tree, targets[:2].T * kernel.reference_m, NEIGHBOURS)
    if without is not None:
        neighbours[neighbours == without[:, None]] = -1
    used, neighbours = np.unique(neighbours, return_inverse=True)
    neighbours = np.where(used < 0, -1, np.arange(len(used)))[neighbours].reshape(-1, NEIGHBOURS)
    groups, near = np.column_stack([neighbours, len(used) + np.arange(len(neighbours))]), bases.select(used)
    return predict_last(np.hstack([kernel.reading_sites(near), targets]), near.values, groups)


def _around(kernel: Kernel, tree: _native.PointTree, places: Floats, count: int = FIT_NEIGHBOURS) -> Ints:
    """The bases that say most about each place."""
    return tree.around(np.column_stack([places, np.zeros(len(places))]), kernel.reference_m, count)


def _slopes(kernel: Kernel, bases: Readings, near: Ints) -> Floats:
    """The map's gradient at each basis, from those near it."""
    sites = np.hstack([kernel.for_prediction().reading_sites(bases), kernel.field_sites(bases.points)])
    groups = np.column_stack([near, len(bases) + np.arange(len(bases))])
    return _native.rises(sites, np.tile(bases.values, 2), groups, SLOPE_STEP) / (2 * SLOPE_STEP * kernel.reference_m)


def _hazards(model: Model, rows: Ints, around: Floats) -> Ints:
    """Those of the rows that stand out from the values around, unless another pass found the bed at that very place."""
    found = model.readings.select(rows)
    shallow = model.stand_out(*(model.level + model.spread * np.array([found.values, around])))
    nearest, apart_m = _nearest(model.tree, model.bases.points, found.points)
    other, stride_m = model.bases.select(nearest), model.tracks.stride_m
    cleared = (apart_m < stride_m / 2) & (np.abs(other.odometer_m - found.odometer_m) > 10 * stride_m)
    cleared &= other.values > (found.values + around) / 2
    return np.asarray(rows[shallow & ~cleared & (model.tracks.values[rows] > 0)])


def _level_and_spread(values: Floats, suspects: Bools) -> tuple[float, float]:
    # Clipping keeps a run of codes such as -9999 from setting the scale.
    usual = values[~suspects][:: len(values) // 50_000 * 2 + 1]
    usual = np.clip(usual, *np.quantile(usual, [0.005, 0.995]))
    level = float(np.median(usual))
    least = 1e-12 * abs(level)
    return level, next((spread for part in (usual, values) if (spread := float(part.std())) > least), abs(level) or 1.0)
