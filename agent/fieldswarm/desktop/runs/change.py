"""What changed between two surveys of one site."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid, fill, free_centres, map_cells
from fieldswarm.arrays import Bools, Floats
from fieldswarm.desktop.runs.quantities import metres_down
from fieldswarm.desktop.runs.result import Result, estimate_at, evenly
from fieldswarm.desktop.runs.run import Run
from fieldswarm.errors import InputError

_MOST_CELLS = 40_000
_SCALES = (0.015, 0.04, 0.1)  # of the site's width: a thin, wide layer shows only in a wide average
_PROBES = 12  # at which an average's deviation is worked out, for each scale
# In deviations, for each scale. Hundreds of places are tested, and one survey may cross a rock that the other missed.
_SIGNIFICANT = np.array([[8.0], [4.5], [4.5]])
_LEANING = 2.5  # deviations
_MARGIN = 0.1  # of the ground around a cell: with this much in a patch, the cell belongs to it


@dataclass(frozen=True)
class Change:
    cells: Area
    difference: Grid  # after minus before, without the change of level; NaN where either survey is a guess
    deviation: Grid
    significant: Grid  # 1 where the value rose, -1 where it fell, 0 elsewhere
    figures: dict[str, Any]


def find_change(before: Run, after: Run, level: float | None = None) -> Change:
    """Each run has one channel. For depths, `level` is how far the water rose; by default the surveys tell."""
    cells = map_cells(before.area, 100, _MOST_CELLS)
    shared = cells.free.copy()
    shared[cells.free] = after.area.contains(_moved(free_centres(cells), before.area, after.area))
    if not shared.any():
        raise InputError("the two surveys do not overlap; check that they are of one site, in one frame")
    cells = replace(cells, free=shared)
    points = free_centres(cells)
    old, new = (Result(estimate_at(run, _moved(points, before.area, run.area)), cells) for run in (before, after))
    seen, raw = old.surveyed & new.surveyed, new.estimate.mean - old.estimate.mean
    if not seen.any():
        raise InputError("no ground was surveyed both times; compare surveys whose tracks overlap")
    deviation = np.maximum(np.hypot(old.estimate.deviation, new.estimate.deviation), 1e-9 * np.abs(raw).max() + 1e-30)
    weights = seen / deviation**2
    down = metres_down(before.mission.sensor, old.estimate.mean)
    learnt = level is None and down is not None

    def deviations(rows: Floats) -> Floats:
        return np.asarray(np.hypot(old.deviation_of_sums(rows), new.deviation_of_sums(rows)))

    averages = _Averages(cells, weights)
    offset = (level or 0) * np.sign(down or 1)
    if learnt:
        offset = _commonest(averages.of(raw)[1][seen], deviation[seen], np.abs(old.estimate.mean[seen]))
    noise = averages.deviations(deviations, weights / weights.sum() * learnt)
    for _ in range(3):  # the level is that of the unchanged ground, and the changes are counted from the level
        signs = _patches(averages, (averages.of(raw) - offset) / noise, seen)
        steady = weights * (signs == 0) if (seen & (signs == 0)).any() else weights
        offset = float(np.average(raw, weights=steady)) if learnt else offset

    difference, cell_m2 = raw - offset, cells.cell_m**2
    levelling = steady / steady.sum() * learnt
    parts = np.array([signs > 0, signs < 0, seen], float)
    *part_deviations, level_deviation = deviations(np.vstack([parts - np.outer(parts.sum(1), levelling), levelling]))
    figures: dict[str, Any] = {"compared_m2": seen.sum() * cell_m2, "significant": bool(signs.any())}
    figures |= {"increased_m2": parts[0].sum() * cell_m2, "decreased_m2": parts[1].sum() * cell_m2}
    if down:
        figures |= {"level_change": offset * np.sign(down), "level_change_deviation": level_deviation}
        for name, part in {"gained": int(down < 0), "lost": int(down > 0), "change": 2}.items():
            volume_m3 = down * cell_m2 * parts[part] @ difference
            figures[f"volume_{name}_m3"] = volume_m3 if name == "change" else abs(volume_m3)
            figures[f"volume_{name}_deviation_m3"] = abs(down) * cell_m2 * part_deviations[part]
    else:
        figures |= {"mean_change": difference[seen].mean(), "mean_change_deviation": part_deviations[2] / seen.sum()}
    grids = (fill(cells, np.where(seen, values, np.nan)) for values in (difference, deviation, signs))
    return Change(cells, next(grids), next(grids), next(grids), figures)


def _moved(points: Floats, source: Area, target: Area) -> Floats:
    if source.frame and target.frame and source.frame.crs != target.frame.crs:
        return target.frame.points(source.frame.degrees(points))
    return points


def _commonest(values: Floats, deviations: Floats, depths: Floats) -> float:
    """The mode, so that wide silt does not pass for a lower level. Shallows count most, as silt settles in the deep."""
    chosen = np.argsort(depths)[evenly(len(values), 2000)]
    candidates, widths = np.quantile(values, np.linspace(0, 1, 201)), deviations[chosen] / 2
    density = np.exp(-(((values[chosen] - candidates[:, None]) / widths) ** 2) / 2) / widths
    return float(candidates[(density @ np.linspace(1, 0, len(chosen))).argmax()])


class _Averages:
    """Weighted Gaussian averages around each cell, a row for each scale."""

    def __init__(self, cells: Area, weights: Floats) -> None:
        self.cells, self._weights = cells, weights
        self._widths = np.maximum(np.array(_SCALES) * np.sqrt(np.count_nonzero(weights)), 0.5)  # in cells
        self._totals = np.array([self.blurred(weights, scale) for scale in range(len(_SCALES))]) + 1e-300

    def blurred(self, values: Floats, scale: int) -> Floats:
        down, across = (
            np.exp(-((np.subtract.outer(np.arange(side), np.arange(side)) / self._widths[scale]) ** 2) / 2)
            for side in self.cells.free.shape
        )
        return np.asarray((down @ np.nan_to_num(fill(self.cells, values).values) @ across)[self.cells.free])

    def of(self, values: Floats) -> Floats:
        return np.asarray([self.blurred(values * self._weights, scale) for scale in range(len(_SCALES))] / self._totals)

    def deviations(self, of_sums: Any, levelling: Floats) -> Floats:
        """Of each average, less the level. It goes as one over the root of its weight, and probes give the factor."""
        cells, seen = np.argwhere(self.cells.free), np.flatnonzero(self._weights)
        probes = seen[evenly(len(seen), _PROBES)]
        gaps = ((cells - cells[probes, None]) ** 2).sum(-1)
        rows = np.exp(-gaps / (2 * self._widths[:, None, None] ** 2)) * self._weights / self._totals[:, probes, None]
        found = of_sums(rows.reshape(-1, len(cells)) - levelling).reshape(len(_SCALES), -1)
        return np.asarray(np.sqrt(np.mean(found**2 * self._totals[:, probes], 1, keepdims=True) / self._totals))


def _patches(averages: _Averages, scores: Floats, seen: Bools) -> Floats:
    """Each significant place, with the ground that leans the same way and a margin, so that thin edges count."""
    free, cores = averages.cells.free, []
    for sign in (1, -1):
        significant = sign * scores > _SIGNIFICANT
        leaning, patch = np.zeros((2, *free.shape), bool)
        leaning[free] = seen & ((sign * scores[1] > _LEANING) | significant[0])
        patch[free] = significant.any(0) & leaning[free]
        while True:
            grown = np.pad(patch, 1)
            grown = leaning & (patch | grown[:-2, 1:-1] | grown[2:, 1:-1] | grown[1:-1, :-2] | grown[1:-1, 2:])
            if (grown == patch).all():
                break
            patch = grown
        cores.append(patch[free])
    raised, lowered = (
        averages.blurred(core.astype(float), 1) / averages.blurred(np.ones(len(seen)), 1) for core in cores
    )
    within = seen & ((np.maximum(raised, lowered) > _MARGIN) | cores[0] | cores[1])
    return np.asarray(np.sign(raised - lowered) * within)
