"""A run's map, at its end or at any time before."""

import time
from dataclasses import dataclass, replace

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid, fill, free_centres
from fieldswarm.arrays import Floats, Ints
from fieldswarm.core.method import MapEstimate
from fieldswarm.core.methods import find_method
from fieldswarm.desktop.runs.run import Run

_PROGRESS_SHARES = (0.1, 0.25, 0.5, 0.75, 0.175, 0.375, 0.625, 0.875)  # the most telling first
_PROGRESS_BUDGET_S = 1.5
_PROGRESS_POINTS = 1000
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


def estimate_at(run: Run, points: Floats, until_s: float = np.inf) -> MapEstimate:
    """What the mission's method makes of the log up to a time. Earlier samples come first."""
    own, tracks = (records.select(records.times_s <= until_s) for records in (run.samples, run.tracks))
    method = find_method(run.mission.mission.kind, run.mission.mission.method)
    return method.estimate_map(run.mission, run.area, own.after(run.earlier), tracks, points)


def result_on(run: Run, cells: Area, until_s: float = np.inf) -> Result:
    estimate = estimate_at(run, free_centres(cells), until_s)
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
    """Rows of (time, samples, mean deviation, rms error or NaN): as many as a short wait allows."""
    points, truth = known_truth(run) or (free_centres(result.cells), np.empty(0))
    chosen = evenly(len(points), _PROGRESS_POINTS)
    points = points[chosen]

    def row(time_s: float, mean: Floats, deviation: Floats) -> tuple[float, ...]:
        error = rms(mean - truth[chosen]) if len(truth) else np.nan
        return time_s, float(np.sum(run.samples.times_s <= time_s)), float(np.nanmean(deviation)), error

    def refitted(time_s: float, points: Floats) -> tuple[Floats, Floats]:
        estimate = estimate_at(run, points, time_s)
        return estimate.mean, estimate.deviation

    rows = [row(end_s(run), read_map(result.mean, points), read_map(result.deviation, points))]
    started_s = time.process_time()
    for time_s in end_s(run) * np.array(_PROGRESS_SHARES):
        if time.process_time() - started_s < _PROGRESS_BUDGET_S and np.sum(run.samples.times_s <= time_s) > 3:
            rows.append(row(time_s, *(result.estimate.hindsight or refitted)(time_s, points)))
    return np.array(sorted(rows))
