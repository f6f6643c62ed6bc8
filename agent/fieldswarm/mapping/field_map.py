"""A map that grows sample by sample."""

from array import array

import numpy as np
from numpy.typing import ArrayLike

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools, Floats
from fieldswarm.errors import InputError
from fieldswarm.mapping.fitting import REFIT_GROWTH, fit
from fieldswarm.mapping.surface import WILD, Surface, UpdatedSurface
from fieldswarm.swarm.records import Samples

MAX_SAMPLES = 5_000_000
MAX_MAGNITUDE = {"points": 1e12, "values": 1e100}  # so that cell numbers and sums of squares cannot overflow
BULK = 0.05  # for this share of new samples at once, a refit is cheaper than their updates
MOST_POSTERIORS = 160
SURPRISES = 0.005  # this share of samples that the model cannot explain brings the refit forward


class FieldMap:
    """An estimate of a scalar field over an area, with nothing to tune.

    New samples enter by rank-1 updates, and the model is learnt anew whenever their number has grown by 15 %.
    Either happens in `predict`, so adding is free.
    """

    def __init__(self, area: Area) -> None:
        if not isinstance(area, Area):
            raise InputError(f"a FieldMap needs an Area, not {type(area).__name__}; use Area.load(path)")
        self.area = area
        self._rows = array("d")  # x, y and value of each sample
        self._fitted = self._absorbed = self._held_back = 0
        self._surface: UpdatedSurface | None = None
        self._asked = np.empty((0, 2))
        self._answer = np.empty((2, 0))
        self._additions = np.empty((0, 0))

    def __len__(self) -> int:
        return len(self._rows) // 3

    def add(self, points: ArrayLike, values: ArrayLike) -> None:
        """Take rows of (x, y) in the area's frame and a value for each, or one point and one value."""
        places = _checked_points(points)
        readings = _checked_numbers(values, "values").ravel()
        if len(places) != len(readings):
            raise InputError(f"there are {len(places)} points and {len(readings)} values; give one value a point")
        if len(self) + len(readings) > MAX_SAMPLES:
            raise InputError(f"a map holds at most {MAX_SAMPLES:,} samples; average them or split the survey")
        self._rows.frombytes(np.column_stack([places, readings]).tobytes())

    def predict(self, points: ArrayLike) -> tuple[Floats, Floats]:
        """The field's mean and standard deviation at rows of (x, y). With no samples they are 0 and infinity."""
        places = _checked_points(points)
        if not len(self):
            return np.zeros(len(places)), np.full(len(places), np.inf)
        changed = None
        few = len(self) - self._absorbed <= max(1000, BULK * self._fitted)
        if self._surface is not None and few and len(self) <= REFIT_GROWTH * self._fitted:
            points, values = self._samples(self._absorbed)
            # A wild sample waits for the next fit, which can tell a spike from a peak.
            usual = np.abs(self._surface.surprises(points, values)) < 2 * WILD
            self._held_back += int(np.count_nonzero(~usual))
            self._surface.add(points[usual], values[usual])
            changed = self._surface.boxes_behind()
            if self._held_back > 1 + SURPRISES * self._fitted:
                changed = None
        if self._surface is None or changed is None:
            self._surface = None  # so that the old and the new are never both in memory
            model = fit(self.area, Samples(np.zeros(len(self)), np.zeros(len(self), np.int64), *self._samples(0)))
            self._surface = UpdatedSurface(Surface(model), MOST_POSTERIORS)
            self._fitted = len(self)
            self._held_back = 0
        self._absorbed = len(self)
        self._surface.catch_up(list(self._surface.behind))
        fitted = self._surface.surface
        stale = np.arange(len(places))
        if changed is None or not np.array_equal(places, self._asked):
            self._asked = places.copy()
            self._answer = np.empty((2, len(places)))
            self._additions = fitted.additions(places - fitted.model.corner)
        elif len(changed) <= 16:
            stale = np.flatnonzero(self._within(changed, self._surface))
        self._answer[:, stale] = fitted.predict(places[stale], self._surface.lattices, self._additions[:, stale])
        return self._answer[0].copy(), self._answer[1].copy()

    def _samples(self, first: int) -> tuple[Floats, Floats]:
        rows = np.frombuffer(self._rows[3 * first :]).reshape(-1, 3)
        return rows[:, :2], rows[:, 2]

    def _within(self, boxes: Floats, surface: UpdatedSurface) -> Bools:
        low = surface.model.corner
        high = surface.model.corner + surface.model.size_m
        x, y = (np.clip(self._asked[:, axis], low[axis], high[axis]) for axis in (0, 1))
        within = np.zeros(len(x), bool)
        for (west, south), (east, north) in boxes:
            within |= (x >= west) & (x <= east) & (y >= south) & (y <= north)
        return within


def _checked_numbers(given: ArrayLike, name: str) -> Floats:
    try:
        numbers = np.asarray(given, float)
    except (TypeError, ValueError) as error:
        raise InputError(f"`{name}` must be an array of numbers: {error}") from error
    usable = np.abs(numbers) < MAX_MAGNITUDE[name]
    if isinstance(given, np.ma.MaskedArray):
        usable &= ~np.ma.getmaskarray(given)
    if not usable.all():
        row = np.argwhere(~np.atleast_1d(usable))[0, 0]
        raise InputError(f"`{name}` has a missing or impossibly large number in row {row}; leave such rows out")
    return numbers


def _checked_points(points: ArrayLike) -> Floats:
    places = _checked_numbers(points, "points")
    if places.shape not in ((0,), (2,)) and (places.ndim != 2 or places.shape[1] != 2):
        raise InputError(f"`points` must be rows of (x, y), but its shape is {places.shape}")
    return places.reshape(-1, 2)
