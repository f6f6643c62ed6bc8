"""What a client asks of a map: extremes, peaks, areas above levels, and volumes, each with its deviation."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from fieldswarm.area.grid import free_centres
from fieldswarm.arrays import Floats, Ints
from fieldswarm.config.mission import SensorTable
from fieldswarm.desktop.formats.tables import METRES_PER, usual_unit
from fieldswarm.desktop.runs.result import Result
from fieldswarm.mapping import _native

_MOST_LEVELS = 11
_MOST_PEAKS = 200  # that are listed


def round_step(span: float, most: float) -> float:
    """The least of 1, 2 or 5 times a power of ten that cuts the span into at most so many parts."""
    least = max(span / most, 1e-30)
    return next(step for digit in (1, 2, 5, 10) if (step := digit * 10.0 ** math.floor(math.log10(least))) >= least)


def multiples(low: float, high: float, step: float) -> list[float]:
    if high - low <= 1e-12 * abs(high):
        return []
    return [float(f"{count * step:.14g}") for count in range(math.ceil(low / step), math.floor(high / step) + 1)]


def metres_down(sensor: SensorTable, values: Floats) -> float | None:
    """For depths, the metres of water in one unit of the values, which some programs give negative."""
    scale = METRES_PER.get(usual_unit(sensor.unit) or "m") if sensor.is_depth else None
    return scale and math.copysign(scale, np.median(values[:: len(values) // 1000 + 1]))


def measure_map(
    result: Result, sensor: SensorTable, thresholds: Sequence[float], soundings: Floats | None = None
) -> dict[str, Any]:
    """For summary.json. Extremes and peaks are of the surveyed ground, and areas and volumes of the whole map.

    Those of a depth are taken at the `soundings`, since a bank or a hole beside them is drawn and not measured.
    """
    estimate = result.estimate
    points = free_centres(result.cells)
    mean = estimate.mean
    cell_m2 = result.cells.cell_m**2
    down = metres_down(sensor, mean)
    seen = np.flatnonzero(result.surveyed)

    def spot(at: int) -> dict[str, float]:
        place = {"value": mean[at], "deviation": estimate.deviation[at], "x_m": points[at, 0], "y_m": points[at, 1]}
        return {key: float(value) for key, value in place.items()}

    figures: dict[str, Any] = {"area_m2": len(mean) * cell_m2, "accuracy_95": _accuracy_95(estimate.deviation[seen])}
    if down and soundings is not None and len(inside := soundings[result.cells.contains(soundings)]):
        seen = seen[np.unique(_native.PointTree(points[seen]).nearest(inside))]
    figures |= {"lowest": spot(seen[mean[seen].argmin()]), "highest": spot(seen[mean[seen].argmax()])}
    sign = -1 if down and down < 0 else 1
    peaks = _peaks(result, seen, sign)
    figures["peaks"] = list(map(spot, peaks[:_MOST_PEAKS]))
    figures["peaks_found"] = len(peaks)
    low, high = (min(mean.min(), 0), max(mean.max(), 0)) if down else (mean.min(), mean.max())
    wanted = {*multiples(low, high, round_step(high - low, _MOST_LEVELS)), *thresholds}
    levels = sorted(wanted | {0.0} if down else wanted, reverse=sign < 0)

    # The chance that each cell is beyond a level, and how fast it grows with the map there: to first order these
    # are the weights of the map's errors in the volume and in the area. tanh is within 0.02 of the normal curve.
    deviation = np.maximum(estimate.deviation, 1e-12 * (high - low) + 1e-30).astype(np.float32)
    beyond = np.array([sign * (mean - level) for level in levels], np.float32).reshape(-1, len(mean))
    chances = (1 + np.tanh(0.85 * beyond / deviation)) / 2
    slopes = 1.7 * chances * (1 - chances) / deviation
    if down:  # all that is mapped is under water
        chances[levels.index(0)] = 1
        slopes[levels.index(0)] = 0
    deviations = cell_m2 * result.deviation_of_sums(np.vstack([slopes, chances] if down else [slopes]))
    # An area also errs by whole cells, and by as much as its expected size differs from the one on the chart.
    expected = chances.sum(1, dtype=float)
    drawn = np.count_nonzero((beyond > 0) | (chances == 1), axis=1)
    edge_variance = (chances * (1 - chances)).sum(1) + (expected - drawn) ** 2
    deviations[: len(levels)] = np.hypot(deviations[: len(levels)], cell_m2 * np.sqrt(edge_variance))
    rows = []
    for at, level in enumerate(levels):
        row = {"level": level, "area_m2": cell_m2 * expected[at], "area_deviation_m2": deviations[at]}
        if down:
            water = (
                deviation / 1.7 * np.logaddexp(0, 1.7 * beyond[at] / deviation) if level else np.maximum(sign * mean, 0)
            )
            row["volume_m3"] = abs(down) * cell_m2 * water.sum(dtype=float)
            row["volume_deviation_m3"] = abs(down) * deviations[len(levels) + at]
        rows.append({key: float(value) for key, value in row.items()})
    if not down:
        return figures | {"areas_above": rows}
    full = rows[levels.index(0)]
    return figures | {key: full[key] for key in ("volume_m3", "volume_deviation_m3")} | {"stage_storage": rows}


def _accuracy_95(deviations: Floats) -> float:
    """The distance from the truth that 95 % of the map is within."""
    spread = np.quantile(deviations[:: len(deviations) // 10_000 + 1], np.linspace(0.005, 0.995, 100))
    return float(
        np.quantile(np.outer(spread, [abs(NormalDist().inv_cdf(0.5 + (at + 0.5) / 400)) for at in range(200)]), 0.95)
    )


def _peaks(result: Result, seen: Ints, sign: int) -> list[int]:
    """Summits among the `seen` cells that a dip of over three deviations parts from every higher one, highest first."""
    heights = sign * result.estimate.mean
    order = np.argsort(heights, kind="stable")
    ranks = np.empty(len(order), np.int64)  # unlike heights, they have no ties
    ranks[order] = np.arange(len(order))
    grid = np.full(np.add(result.cells.free.shape, 2), -1)
    grid[1:-1, 1:-1][result.cells.free] = ranks

    # A hill is the ground from which the steepest way up leads to one top.
    around = np.maximum.reduce([grid[:-2], grid[1:-1], grid[2:]])
    tops = np.maximum.reduce([around[:, :-2], around[:, 1:-1], around[:, 2:]])[result.cells.free][order]
    while (tops[tops] != tops).any():
        tops = tops[tops]
    summits = np.full(len(order), -1)
    np.maximum.at(summits, tops[ranks[seen]], ranks[seen])

    # Hills are joined at their saddles, from the highest down. There the lower summit's dip is known.
    joined = {top: top for top in np.unique(tops).tolist()}
    peaks = []
    for saddle, *hills in _saddles(grid, tops).tolist():
        lower, higher = sorted((_root(joined, hill) for hill in hills), key=lambda hill: summits[hill])
        if lower == higher:
            continue
        joined[lower] = higher
        cell = order[summits[lower]]
        if heights[cell] - heights[order[saddle]] > 3 * result.estimate.deviation[cell]:
            peaks.append(summits[lower])
    peaks += [summits[hill] for hill, parent in joined.items() if hill == parent]
    return [int(order[rank]) for rank in sorted(peaks, reverse=True) if rank >= 0]


def _saddles(ranks: Ints, tops: Ints) -> Ints:
    """Rows of the rank of the highest way between two hills that touch, and their tops. The highest come first."""
    ways = []
    for ones, others in (
        (ranks[1:], ranks[:-1]),
        (ranks[:, 1:], ranks[:, :-1]),
        (ranks[1:, 1:], ranks[:-1, :-1]),
        (ranks[1:, :-1], ranks[:-1, 1:]),
    ):
        border = (np.minimum(ones, others) >= 0) & (tops[ones] != tops[others])
        ends = np.column_stack([ones[border], others[border]])
        ways.append(np.column_stack([ends.min(1), np.sort(tops[ends])]))
    rows = np.concatenate(ways)
    rows = rows[np.argsort(-rows[:, 0])]
    return rows[np.sort(np.unique(rows[:, 1] * len(tops) + rows[:, 2], return_index=True)[1])]


def _root(joined: dict[int, int], hill: int) -> int:
    while joined[hill] != hill:
        joined[hill] = joined[joined[hill]]
        hill = joined[hill]
    return hill
