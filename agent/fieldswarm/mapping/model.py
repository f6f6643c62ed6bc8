"""A fitted model, and how its posterior becomes a map in the sensor's unit. docs/mapping.md has the equations."""

from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.corrections import Correction
from fieldswarm.mapping.kernel import Hyper, Kernel
from fieldswarm.mapping.readings import Blocks, Tracks, lengths, median
from fieldswarm.mapping.shore import Trend


@dataclass(frozen=True)
class Known:
    """What the surveyor knows beside the samples."""

    trusted: tuple[str, ...] = ()  # the robots or logs that have no offset
    shoreline: bool = False  # the value is 0 on the area's outline
    steady_level: bool = False  # there is no tide, or it has been taken from the values
    without: tuple[str, ...] = ()  # the corrections, or the screening, that are to be left out
    forced: tuple[str, ...] = ()  # the corrections that are to be made, whatever held-out passes say


@dataclass(frozen=True, eq=False)
class Doubts:
    """The blocks that might be real or a fault, in the order of the tracks."""

    rows: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    points: Floats = field(default_factory=lambda: np.empty((0, 2)))
    values: Floats = field(default_factory=lambda: np.empty(0))
    errors: Floats = field(default_factory=lambda: np.empty(0))  # against the other passes
    shallow: Bools = field(default_factory=lambda: np.empty(0, bool))  # a possible hazard

    def patches(self) -> list[Ints]:
        """Those that follow one another. Each patch begins with the one that stands out most."""
        patches = np.split(np.arange(len(self.rows)), np.flatnonzero(np.diff(self.rows) > 2) + 1)
        return [patch[np.argsort(-np.abs(self.errors[patch]))] for patch in patches if len(patch)]


@dataclass(frozen=True, eq=False)
class Model:
    """Inside it, places count from `corner`, and values from `level` in units of `spread`."""

    corner: Floats
    size_m: Floats
    level: float
    spread: float
    is_depth: bool
    usual_confidence: dict[str, float]  # by source
    has_datum: bool  # some source is known to have no offset
    tracks: Tracks

    raw: Blocks  # all, as they were logged
    used: Bools
    left_out: dict[str, Ints]  # rows of the samples, by cause
    left_out_points: Floats  # in the user's frame
    doubts: Doubts
    corrections: dict[str, Correction]  # those that the passes show
    errors: dict[str, Floats]  # the size of each of those at each raw block
    risks: dict[str, Floats]  # the square of what may be left there, of each that was looked for
    lag_s: float
    trend: Trend | None

    blocks: Blocks  # those that are used, corrected and without the trend; then any on the water's edge
    tree: _native.PointTree
    kernel: Kernel
    scale: float  # of the kernel's deviations, so that they cover held-out passes
    held_out_error: float  # root-mean-square
    plain_error: float  # the mean difference from the nearest reading of another pass
    step_m: float  # between blocks, and at least a cell

    @property
    def radius_m(self) -> float:
        """Of the ground that one block speaks for."""
        return 2 * self.step_m

    def trend_at(self, places: Floats) -> Floats:
        return self.trend.at(places) if self.trend else np.zeros(len(places))

    def applied(self, name: str) -> Floats:
        """What a correction took from each raw block."""
        return self.errors[name] if name in self.errors and self.corrections[name].applied else np.zeros(len(self.raw))

    @cached_property
    def latest_errors(self) -> dict[str, float]:
        """What has to be taken from each robot's next readings, in the sensor's unit."""
        errors = self.spread * (self.applied("offset") + self.applied("tide")[self.raw.times_s.argmax()])
        by_robot = dict(zip(self.raw.robots.tolist(), errors.tolist(), strict=True))
        return {name: by_robot.get(robot, 0.0) for robot, name in enumerate(self.tracks.names)}

    @cached_property
    def track_variance(self) -> float:
        """Of the error that readings along a track share, on the usual slope."""
        rise = self.kernel.reference_m**2 * np.mean(lengths(self.blocks.slopes) ** 2)
        return float(self.kernel.variance_of(Hyper.DRIFT) + self.kernel.variance_of(Hyper.POSITION) * rise)

    @property
    def error_variance(self) -> float:
        return self.kernel.variance_of(Hyper.NOISE) + self.track_variance

    @cached_property
    def datum_variance(self) -> float:
        """Of errors that large parts share."""
        uncorrected = np.mean(np.square(sum(errors - self.applied(name) for name, errors in self.errors.items())))
        datum = median(self.applied("offset") ** 2) + np.mean(self.applied("tide") ** 2)
        return float(uncorrected + datum * (not self.has_datum))  # any source, and any moment, may be right

    @cached_property
    def _blur_variance(self) -> float:
        """A slow sensor also blurs what it lags behind."""
        return float(np.mean((self.applied("lag") / 3) ** 2))

    def nearest(self, places: Floats) -> tuple[Ints, Floats]:
        """The block nearest to each place, and its distance."""
        return nearest(self.tree, self.blocks.points, places)

    def unseen_variance(self, distances_m: Floats) -> Floats:
        """Further out than any pass was tested, the field may range as widely as it did over as much ground."""
        return np.asarray((2 * np.maximum(distances_m - self.tracks.spacing_m, 0) / self._extent_m) ** 2)

    @cached_property
    def _extent_m(self) -> float:
        """The radius of the ground over which the field's spread was seen."""
        across, along = np.sqrt(np.abs(np.linalg.eigvalsh(np.cov(self.blocks.points.T, bias=True))))
        return float(max(np.sqrt(along * max(across, along / 10)), self.size_m.max() / 1000))

    @cached_property
    def _limits(self) -> tuple[Floats, Floats]:
        """The readings' range, and how far the map may go beyond: as their last tenth does, so not through a floor."""
        low, lowish, highish, high = np.quantile(
            self.blocks.values + self.trend_at(self.blocks.points), [0, 0.1, 0.9, 1]
        )
        dry = -self.level / self.spread
        below = low - lowish
        if low >= dry:  # no reading is negative, so neither is the map; a bed may shoal all the way
            below = dry - low if self.is_depth else max(below, dry - low)
        return np.array([[low], [high]]), np.array([[below], [high - highish]])

    def in_sensor_units(
        self, places: Floats, distances_m: Floats, mean: Floats, variance: Floats, further: Floats
    ) -> tuple[Floats, Floats]:
        """The map and its deviation, from the distance to a reading, the posterior and any further variance."""
        variance = self.scale**2 * (np.maximum(variance, 0) + self.track_variance)
        variance += self._blur_variance + self.datum_variance + further
        ends, margins = self._limits
        limits = ends + margins * np.minimum(2 * distances_m / self.tracks.spacing_m, 1)  # none at a reading
        mean = np.clip(mean + self.trend_at(places), *limits)
        return self.level + self.spread * mean, self.spread * np.sqrt(variance)


def nearest(tree: _native.PointTree, members: Floats, places: Floats) -> tuple[Ints, Floats]:
    found = tree.nearest(places)
    return found, lengths(members.take(found, 0) - places)


class Spots:
    """Values that hold at some places, and fade away from them."""

    def __init__(self, places: Floats, values: Floats, radius_m: float) -> None:
        self._places = places
        self._values = values
        self._radius_m = radius_m
        self._tree = _native.PointTree(places)

    def at(self, places: Floats, others_m: Floats | None = None) -> Floats:
        """With `others_m`, the distances to the nearest reading, they also give way to other readings."""
        if not len(self._values):
            return np.zeros(len(places))
        found, distances_m = nearest(self._tree, self._places, places)
        shares = np.exp(-(np.minimum(distances_m / self._radius_m, 9) ** 2) / 2)
        if others_m is not None:
            shares *= ((others_m + 1e-9) / (distances_m + 1e-9)) ** 4
        return np.asarray(shares * self._values[found])
