"""What a client asks of a map: extremes, peaks, areas above levels, and volumes, each with its deviation."""

import math
from collections.abc import Sequence
from statistics import NormalDist
from typing import Any

import numpy as np

from fieldswarm.area.grid import fill, free_centres
from fieldswarm.arrays import Floats
from fieldswarm.config.mission import SensorTable
from fieldswarm.desktop.formats.tables import METRES_PER, usual_unit
from fieldswarm.desktop.runs.result import Result

_MOST_LEVELS = 11
_MOST_PEAKS, _PEAKS_TRIED = 5, 60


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


def measure_map(result: Result, sensor: SensorTable, thresholds: Sequence[float]) -> dict[str, Any]:
    """For summary.json. Extremes and peaks are of the surveyed ground, and areas and volumes of the whole map."""
    estimate, points = result.estimate, free_centres(result.cells)
    mean, cell_m2 = estimate.mean, result.cells.cell_m**2
    down = metres_down(sensor, mean)
    seen = np.flatnonzero(result.surveyed)

    def spot(at: int) -> dict[str, float]:
        place = {"value": mean[at], "deviation": estimate.deviation[at], "x_m": points[at, 0], "y_m": points[at, 1]}
        return {key: float(value) for key, value in place.items()}

    figures: dict[str, Any] = {"area_m2": len(mean) * cell_m2, "accuracy_95": _accuracy_95(estimate.deviation[seen])}
    figures |= {"lowest": spot(seen[mean[seen].argmin()]), "highest": spot(seen[mean[seen].argmax()])}
    sign = -1 if down and down < 0 else 1
    figures["peaks"] = list(map(spot, _peaks(result, sign)))
    low, high = (min(mean.min(), 0), max(mean.max(), 0)) if down else (mean.min(), mean.max())
    levels = sorted({*multiples(low, high, round_step(high - low, _MOST_LEVELS)), *thresholds, *[0.0] * bool(down)})[
        ::sign
    ]

    # The chance that each cell is beyond a level, and how fast it grows with the map there: to first order these
    # are the weights of the map's errors in the volume and in the area. tanh is within 0.02 of the normal curve.
    deviation = np.maximum(estimate.deviation, 1e-12 * (high - low) + 1e-30).astype(np.float32)
    beyond = np.array([sign * (mean - level) for level in levels], np.float32).reshape(-1, len(mean))
    chances = (1 + np.tanh(0.85 * beyond / deviation)) / 2
    slopes = 1.7 * chances * (1 - chances) / deviation
    if down:  # all that is mapped is under water
        chances[levels.index(0)], slopes[levels.index(0)] = 1, 0
    deviations = cell_m2 * result.deviation_of_sums(np.vstack([slopes, chances] if down else [slopes]))
    # An area also errs by whole cells, and by as much as its expected size differs from the one on the chart.
    expected, drawn = chances.sum(1, dtype=float), np.count_nonzero((beyond > 0) | (chances == 1), axis=1)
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
    return (
        figures
        | {key: rows[levels.index(0)][key] for key in ("volume_m3", "volume_deviation_m3")}
        | {"stage_storage": rows}
    )


def _accuracy_95(deviations: Floats) -> float:
    """The distance from the truth that 95 % of the map is within."""
    spread = np.quantile(deviations[:: len(deviations) // 10_000 + 1], np.linspace(0.005, 0.995, 100))
    return float(
        np.quantile(np.outer(spread, [abs(NormalDist().inv_cdf(0.5 + (at + 0.5) / 400)) for at in range(200)]), 0.95)
    )


def _peaks(result: Result, sign: int) -> list[int]:
    """Summits that a dip of more than three deviations parts from every higher one, the highest first."""
    free = result.cells.free
    heights, deviations = sign * result.mean.values, result.deviation.values
    seen = fill(result.cells, np.where(result.surveyed, heights[free], np.nan)).values
    padded = np.pad(np.where(np.isnan(seen), -np.inf, seen), 1, constant_values=-np.inf)
    around = np.maximum.reduce([padded[:-2], padded[1:-1], padded[2:]])
    summits = np.flatnonzero((seen >= np.maximum.reduce([around[:, :-2], around[:, 1:-1], around[:, 2:]]))[free])
    summits = summits[np.argsort(-heights[free][summits])][:_PEAKS_TRIED]
    cells, peaks = np.argwhere(free)[summits], []
    for at, cell in enumerate(cells):
        ways = np.linspace(cell, cells[:at], 100).round().astype(int)
        dips = heights[*cell] - np.nanmin(heights[ways[..., 0], ways[..., 1]], axis=0)
        if (dips > 3 * deviations[*cell]).all():
            peaks.append(int(summits[at]))
    return peaks[:_MOST_PEAKS]
