"""Tells changes from errors, among the differences of two surveys.

    difference = level + change(place) + the sum of the errors of each kind

The size of each kind of error is learnt from the differences, by restricted maximum likelihood. A change is an oval,
or a layer on the deeper bed, whose differences stand out from those errors even without any one meeting of two tracks.
Since the errors are correlated, the readings of one pass do not count as independent. Its outline is then kriged.
"""

from dataclasses import dataclass, replace
from itertools import combinations, product

import numpy as np
from numpy.typing import NDArray

from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Floats
from fieldswarm.desktop.runs.differences import Differences, distances_m, squares
from fieldswarm.desktop.runs.result import evenly, read_map

_SIGNIFICANT = 5.5  # deviations, since thousands of shapes are tried
_RADII = (1.5, 2.2, 3.3, 5.0, 7.5, 11.0, 17.0, 25.0)  # in spacings; a thin, wide layer shows only in a wide oval
_AXES = (1, *(1.8 * 1j ** (np.arange(4) / 2)))  # a disc, and a long oval in each of four directions
_LAYERS = 17  # depths at which a layer may begin or end
USUAL_RADIUS = 5.0  # of the change whose least thickness is reported
_MEETING = 1.2  # spacings; the places this near one another may all come from one meeting of two tracks
_MOST_SHAPES = 200
_OUTLYING = 3.0  # deviations
_ROUNDS = 5  # of learning, before each search
_SEARCHES = 2
_FREE = 100.0  # a variance so many times that of the values restricts nothing
# A change is no oval: within so many radii it may depart by this share of the height, over so many spacings.
_SURROUNDINGS = 1.5
_UNEVENNESS = 0.5
_SMOOTHNESS = 4.0
_POINTS_AT_ONCE = 600
_SHAPES_AT_ONCE = 100
_COLUMNS_AT_ONCE = 128


@dataclass(frozen=True)
class Oval:
    centre: Floats
    radius_m: float
    axis: complex = 1  # the long one's direction, and its length in radii; the area is that of the disc
    height: float = 0.0

    def at(self, points: Floats) -> Floats:
        return np.asarray(_ovals(self.centre[None], points, self.radius_m, self.axis)[0])

    def around(self, points: Floats) -> Floats:
        if np.isinf(self.radius_m):  # all the ground changed alike
            return np.zeros(len(points))
        return replace(self, radius_m=_SURROUNDINGS * self.radius_m).at(points)


@dataclass(frozen=True)
class Layer:
    """Silt settles in the deep: it begins at one depth, and has its full height from another."""

    bed: Grid
    depths: Floats
    height: float = 0.0

    def at(self, points: Floats) -> Floats:
        return np.interp(np.nan_to_num(read_map(self.bed, points)), self.depths, (0, 1))

    around = at


Shape = Oval | Layer


class Evidence:
    """The differences, with their errors learnt."""

    def __init__(self, found: Differences, resolution: float, bed: Grid | None) -> None:
        """`resolution` is the least error, since two logs may agree to the last digit. `bed` is for depths."""
        self.found = found
        self.places = found.points[found.between]
        self.middle = float(np.median(found.values[found.between]))
        values = found.values - self.middle * found.between
        self._least = resolution**2 + 1e-8 * np.mean(found.values**2)
        self.free = _FREE * (values.var() + self._least)
        # Student's t, for errors that are learnt from few passes.
        self.threshold = _SIGNIFICANT * (1 + (_SIGNIFICANT**2 + 1) / len(self.places))
        self._lay_shapes(bed)
        self.covariance = self._learn_errors(values)

    def _learn_errors(self, values: Floats) -> Floats:
        """Their covariance. What the last search found is left free, so that a change does not pass for an error."""
        found = self.found
        patterns = np.concatenate([found.errors, found.disagreements])
        typical = np.einsum("kii->k", patterns) / len(values)
        typical[typical <= 0] = np.inf
        sizes = (np.median(values**2) + self._least) / typical
        between = np.outer(found.between, found.between)
        level = self.free * between
        change = np.zeros_like(level)
        own = np.full(len(values), self._least)
        for search in range(_SEARCHES + 1):
            for _ in range(_ROUNDS):
                shared = np.tensordot(sizes, patterns, 1) + found.misalignment
                precision = np.linalg.inv(shared + np.diag(own) + level + change)
                loads = precision @ values
                sizes = sizes * np.abs(patterns @ loads @ loads) / np.maximum(np.tensordot(patterns, precision), 1e-300)
                sizes = np.minimum(sizes, self.free / typical)  # rounding drives one that no difference shows
                # A place that the others do not predict gets a variance of its own, and so sets no size.
                variances = 1 / np.diag(precision)
                own = np.maximum((loads * variances / _OUTLYING) ** 2 - (variances - own), self._least)
            # At first the disagreements hold the changes too, and do not count as errors.
            kinds = len(patterns) if search else len(found.errors)
            shared = np.tensordot(sizes[:kinds], patterns[:kinds], 1) + found.misalignment
            if search < _SEARCHES:
                # Until a change is left free, its places pass for outliers, so the first search allows for none.
                outliers = own if search else np.full_like(own, self._least)
                shapes = self.search(values, shared + np.diag(outliers) + level)
                change = _prior(shapes, found.points, found.points, found.spacing_m, 0) * between
        return np.asarray(shared + np.diag(own))

    def _lay_shapes(self, bed: Grid | None) -> None:
        spacing_m = self.found.spacing_m
        self._candidates: list[Shape] = [Oval(self.places[0], np.inf)]
        rows = [np.ones(len(self.places))]
        for radius_m, axis in product(spacing_m * np.array(_RADII), _AXES):
            centres = self.places[np.unique(squares(self.places, radius_m / 3), return_index=True)[1]]
            self._candidates += [Oval(centre, radius_m, axis) for centre in centres]
            rows.append(_ovals(centres, self.places, radius_m, axis))
        if bed:
            depths = np.nanquantile(bed.values, np.linspace(0, 1, _LAYERS))
            layers = [Layer(bed, np.array(ends)) for ends in combinations(np.unique(depths), 2)]
            self._candidates += layers
            rows += [layer.at(self.places) for layer in layers]
        self._rows = np.vstack(rows)
        self._meetings = 1.0 * (distances_m(self.places, self.places) < _MEETING * spacing_m)

    def search(self, values: Floats, covariance: Floats) -> list[Shape]:
        """The most significant shape, then that of what it leaves unexplained, and so on."""
        count = len(self.places)
        precision = np.linalg.inv(covariance)
        loads = (precision @ values)[:count]
        precision = precision[:count, :count]
        rows = self._rows
        meetings = self._meetings
        weights = _quadratic_forms(rows, precision)
        weighted_meetings = meetings @ precision
        meeting_weights = (weighted_meetings * meetings).sum(1)
        tiny = 1e-6 * np.abs(weights) + 1e-300
        shapes: list[Shape] = []
        while len(shapes) < _MOST_SHAPES:
            sums = rows @ loads
            tried = np.flatnonzero(sums**2 > self.threshold**2 * np.maximum(weights, tiny))
            tried = tried[np.argsort(-(sums[tried] ** 2) / weights[tried], kind="stable")]
            for batch in np.array_split(tried, len(tried) // _SHAPES_AT_ONCE + 1):  # the first seldom fails
                overlaps = rows[batch] @ weighted_meetings.T
                shares = overlaps / meeting_weights
                rest = (sums[batch, None] - shares * (meetings @ loads)) * np.sign(sums[batch, None])
                rest_weights = np.maximum(weights[batch, None] - shares * overlaps, tiny[batch, None])
                passed = batch[(rest > self.threshold * np.sqrt(rest_weights)).all(1)]  # without each meeting in turn
                if len(passed):
                    break
            else:
                break
            best = passed[0]
            shapes.append(replace(self._candidates[best], height=sums[best] / weights[best]))
            # The shape's height becomes free, though not quite, so that no weight falls to 0.
            step = precision @ rows[best] / np.sqrt(weights[best] * (1 + 1 / _FREE**2))
            loads = loads - step * sums[best] / np.sqrt(weights[best])
            precision = precision - np.outer(step, step)
            weights = weights - (rows @ step) ** 2
            meeting_weights = meeting_weights - (meetings @ step) ** 2
            weighted_meetings -= np.outer(meetings @ step, step)
        return shapes

    def kriged(self, values: Floats, covariance: Floats) -> "Kriged":
        usual = float(np.sqrt(np.quantile(np.diag(self.covariance), 0.25))) / 2
        return Kriged(self.found, values, covariance, self.search(values, covariance), usual)

    def deviations_of_discs(self, covariance: Floats) -> Floats:
        """For each place, that of the height of a disc of the usual radius around it, without its best meeting."""
        count = len(self.places)
        precision = np.linalg.inv(covariance)[:count, :count]
        shapes = _ovals(self.places, self.places, USUAL_RADIUS * self.found.spacing_m)
        weights = _quadratic_forms(shapes, precision)
        overlaps = shapes @ precision @ self._meetings.T
        lost = (overlaps**2 / _quadratic_forms(self._meetings, precision)).max(1)
        rest = weights - lost
        met_once = rest < weights / _FREE
        return np.where(met_once, np.inf, 1 / np.sqrt(np.abs(rest) + 1e-300))


class Kriged:
    """The change anywhere. It may be large around the shapes, and elsewhere `usual`, which is less than an error."""

    def __init__(
        self, found: Differences, values: Floats, covariance: Floats, shapes: list[Shape], usual: float
    ) -> None:
        self.shapes = shapes
        self._found = found
        self._usual = usual
        self.covariance = covariance
        self.precision = np.linalg.inv(covariance + self._with_places(found.points) * found.between[:, None])
        self.loads = self.precision @ values

    def _between(self, points: Floats, others: Floats) -> Floats:
        return _prior(self.shapes, points, others, self._found.spacing_m, self._usual)

    def _with_places(self, points: Floats) -> Floats:
        return np.asarray(self._between(points, self._found.points) * self._found.between)

    def at(self, points: Floats) -> tuple[Floats, Floats]:
        """The change and its deviation."""
        means = []
        variances = []
        for part in np.array_split(points, len(points) // _POINTS_AT_ONCE + 1):
            shared = self._with_places(part)
            heights, amplitudes = _heights(self.shapes, part)
            means.append(shared @ self.loads)
            prior = (heights**2).sum(0) + amplitudes**2 + self._usual**2
            variances.append(prior - _quadratic_forms(shared, self.precision))
        return np.concatenate(means), np.sqrt(np.maximum(np.concatenate(variances), 0))

    def deviation_of_mean(self, points: Floats) -> float:
        if not len(points):
            return 0.0
        points = points[evenly(len(points), _POINTS_AT_ONCE)]
        shared = self._with_places(points).mean(0)
        return float(np.sqrt(max(self._between(points, points).mean() - shared @ self.precision @ shared, 0)))


def _quadratic_forms(rows: NDArray[np.floating], matrix: NDArray[np.floating]) -> Floats:
    """Each row times the matrix times that row. Folding the matrix on its diagonal saves nearly half of the work."""
    forms = np.zeros(len(rows))
    for start in range(0, len(matrix), _COLUMNS_AT_ONCE):
        band = slice(start, start + _COLUMNS_AT_ONCE)
        folded = np.vstack([matrix[:start, band] + matrix[band, :start].T, matrix[band, band]])
        forms += np.einsum("ij,ij->i", rows[:, : band.stop] @ folded, rows[:, band])
    return forms


def _ovals(centres: Floats, points: Floats, radius_m: float, axis: complex = 1) -> Floats:
    """A row for each centre: 1 inside, and 0 outside, with a soft edge."""
    to_disc = np.array([1, 1j]) / axis
    to_disc = np.column_stack([to_disc.real, to_disc.imag * abs(axis) ** 2]) / radius_m
    squared = distances_m(centres @ to_disc, points @ to_disc) ** 2
    return np.asarray(1 / (1 + squared * squared * squared))  # NumPy's powers above 2 are slow


def _heights(shapes: list[Shape], points: Floats) -> tuple[Floats, Floats]:
    """Each shape's heights, and how far the change may depart from them."""
    heights = np.reshape([shape.height * shape.at(points) for shape in shapes], (-1, len(points)))
    around = [abs(shape.height) * shape.around(points) * _UNEVENNESS for shape in shapes]
    return heights, np.max([np.zeros(len(points)), *around], axis=0)


def _prior(shapes: list[Shape], points: Floats, others: Floats, spacing_m: float, usual: float) -> Floats:
    heights, amplitudes = _heights(shapes, points)
    other_heights, other_amplitudes = _heights(shapes, others)
    apart = distances_m(points, others) / (_SMOOTHNESS * spacing_m)
    uneven = np.outer(amplitudes, other_amplitudes) + usual**2
    return np.asarray(heights.T @ other_heights + uneven * (1 + apart) * np.exp(-apart))
