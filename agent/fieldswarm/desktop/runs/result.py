"""A run's map, at its end or at any time before."""

import sys
from dataclasses import dataclass, replace

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid, fill, free_centres
from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.core.method import find_method
from fieldswarm.desktop.runs.run import Run
from fieldswarm.mapping.map_estimate import MapEstimate

_PROGRESS_SHARES = (0.1, 0.2, 0.35, 0.5, 0.75, 1.0)
_PROGRESS_POINTS = 600
_GOLDEN = (5**0.5 - 1) / 2


@dataclass(frozen=True)
class Result:
    estimate: MapEstimate  # its `rejected` is for the run's own samples
    cells: Area

    @property
    def mean(self) -> Grid:
        return fill(self.cells, self.estimate.mean)

    @property
    def deviation(self) -> Grid:
        return fill(self.cells, self.estimate.deviation)

    @property
    def surveyed(self) -> Bools:
        """All of it, if the method cannot tell."""
        told = self.estimate.surveyed
        return told if told is not None and told.any() else np.ones(len(self.estimate.mean), bool)

    def deviation_of_sums(self, weights: Floats) -> Floats:
        """Of the map's sum with each row of weights. If the method cannot tell, errors are taken to go together."""
        if self.estimate.deviation_of_sums is None or not len(weights):
            return np.asarray(np.abs(weights) @ self.estimate.deviation)
        return self.estimate.deviation_of_sums(weights)


def estimate_at(run: Run, points: Floats, until_s: float = np.inf) -> MapEstimate:
    """What the mission's method makes of the log up to a time. Earlier samples come first."""
    own, tracks = (
        rows if until_s == np.inf else rows.select(rows.times_s <= until_s) for rows in (run.samples, run.tracks)
    )
    own = replace(own, points=own.points.round(6))  # as the folder holds them, so that a redraw gives the same map
    if run.known:
        from fieldswarm.mapping.estimate import estimate_map

        own = own if run.timed else replace(own, times_s=np.zeros(len(own)))
        return estimate_map(run.mission.sensor, run.area, own.after(run.earlier), points, run.known)
    # A run or a message must not choose what code runs, so a user's method is used only if the user has loaded it.
    table = run.mission.mission
    known = ":" not in table.method or table.method.partition(":")[0] in sys.modules
    method = find_method(table.kind, table.method if known else "adaptive")
    return method.estimate_map(run.mission, run.area, own.after(run.earlier), tracks, points)


def result_on(run: Run, cells: Area) -> Result:
    estimate = estimate_at(run, free_centres(cells))
    rejected = None if estimate.rejected is None else estimate.rejected[len(run.earlier) :]
    return Result(replace(estimate, rejected=rejected), cells)


def end_s(run: Run) -> float:
    return float(max(records.times_s.max(initial=0) for records in (run.samples, run.tracks)))


def known_truth(run: Run) -> tuple[Floats, Floats] | None:
    """The centres of the truth's cells that lie in the area, and their values."""
    truth = run.review.truth
    if truth is None:
        return None
    cells = Area(np.isfinite(truth.values), truth.origin, truth.cell_m)
    points = free_centres(cells)
    inside = run.area.contains(points)
    return (points[inside], truth.values[cells.free][inside]) if inside.any() else None


def read_map(grid: Grid, points: Floats) -> Floats:
    """Bilinearly, from those of the four nearest cells that hold data."""
    known = np.isfinite(grid.values)
    total, weight = (
        Grid(values, grid.origin, grid.cell_m).at(points) for values in (np.where(known, grid.values, 0), 1.0 * known)
    )
    return np.asarray(total / np.where(weight > 0, weight, np.nan))


def rms(values: Floats) -> float:
    return float(np.sqrt(np.nanmean(values**2)))


def evenly(count: int, most: int) -> Ints:
    """At most so many of `count` indices, in order. Their steps vary, so on a grid they form no columns."""
    strata = np.arange(min(count, most))
    return ((strata + strata * _GOLDEN % 1) * (count / len(strata))).astype(np.int64)


def progress(run: Run, result: Result) -> Floats:
    """Rows of (time, mean deviation, rms error or NaN), for an estimate that has hindsight."""
    assert result.estimate.hindsight
    points, truth = known_truth(run) or (free_centres(result.cells), np.full(len(result.estimate.mean), np.nan))
    chosen = evenly(len(points), _PROGRESS_POINTS)
    rows = []
    for time_s in end_s(run) * np.array(_PROGRESS_SHARES):
        mean, deviation = result.estimate.hindsight(time_s, points[chosen])
        rows.append((time_s, deviation.mean(), np.sqrt(np.mean((mean - truth[chosen]) ** 2))))
    return np.array(rows)
