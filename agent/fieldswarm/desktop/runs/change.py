"""What changed between two surveys of one site, as far as the readings of both show it."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import shapely

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid, fill, free_centres, map_cells
from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.desktop.runs.differences import FAR, aligned, find_differences
from fieldswarm.desktop.runs.quantities import metres_down
from fieldswarm.desktop.runs.result import estimate_at, read_map
from fieldswarm.desktop.runs.run import Run
from fieldswarm.desktop.runs.significance import USUAL_RADIUS, Evidence, Kriged
from fieldswarm.errors import InputError
from fieldswarm.mapping import _native
from fieldswarm.mapping.estimate import estimate_map
from fieldswarm.mapping.map_estimate import MapEstimate
from fieldswarm.swarm.records import Samples

_MOST_CELLS = 40_000
_LEANING = 1.5  # deviations; ground that leans so far the same way belongs to the change beside it
_CLEAR = 3.0  # deviations, for what is tested only once
_POWER = 1.64  # deviations beyond the threshold, so that a change of that size is found more often than not
_EDGE = 3.0  # spacings; a volume includes so wide an edge, where a change is too thin to be outlined
# No crossing shows what all the soundings of a survey share: the error of a gauge or a draught, and of sound's speed.
_LEVEL_ERROR_M = 0.02
_SCALE_ERROR = 0.01


@dataclass(frozen=True)
class Change:
    difference: Grid  # after minus before, without the change of level; NaN where the surveys are not compared
    deviation: Grid
    significant: Grid  # 1 where the value rose, -1 where it fell, 0 elsewhere
    detectable: Grid  # the least change that would have been found, if it were `detectable_over_m2` large
    site: Area  # the earlier survey's, on the grids' cells
    places: Floats  # where readings were compared
    figures: dict[str, Any]


def find_change(before: Run, after: Run, level: float | None = None, exact_positions: bool = False) -> Change:
    """Each run has one channel. For depths, `level` is how far the water rose; by default the surveys tell."""
    site = map_cells(before.area, 100, _MOST_CELLS)
    evidence, ground, cells, moved_m = _compare(before, after, site, exact_positions)
    spacing_m = evidence.found.spacing_m
    if down := metres_down(before.mission.sensor, ground.values[np.isfinite(ground.values)]):
        kriged, levels = _without_level(evidence, ground, down, level)
    else:
        kriged = evidence.kriged(evidence.found.values, evidence.covariance)
        levels = {}
    points = free_centres(cells)
    cell_m2 = cells.cell_m**2
    difference, deviation = kriged.at(points)
    nearest, apart_m = _nearest(evidence.places, points)

    def volume(part: Bools) -> tuple[float, float]:
        """Of the water that was gained there, and its deviation. Between tracks, the outline is a guess too."""
        assert down
        if not part.any():
            return 0.0, 0.0
        area_m2 = cell_m2 * int(part.sum())
        mean = float(difference[part].mean())
        outline_m2 = 2 * np.sqrt(np.pi * area_m2) * np.maximum(apart_m[part] - spacing_m, 0).mean()
        deviation_m3 = abs(down) * np.hypot(area_m2 * kriged.deviation_of_mean(points[part]), outline_m2 * mean)
        return down * area_m2 * mean, float(deviation_m3)

    patches = _patches(cells, difference, deviation, kriged)
    signs = np.zeros(len(points))
    edged_signs = np.zeros(len(points))
    changes = []
    for patch, edged in zip(patches, _with_edges(patches, points, _EDGE * spacing_m), strict=True):
        signs[patch] = edged_signs[edged] = np.sign(difference[patch][0])
        change = _described(points[patch], difference[patch], kriged, cells)
        if down:
            change["volume_m3"], change["volume_deviation_m3"] = volume(edged)
        changes.append(change)
    unseen = evidence.deviations_of_discs(kriged.covariance)[nearest]
    least = (evidence.threshold + _POWER) * float(np.median(unseen))
    unseen[np.isinf(unseen)] = np.nan
    detectable = (evidence.threshold + _POWER) * unseen
    # Kriging takes the change to be small where none was found, but one too small to be found may lie there.
    deviation = np.fmax(deviation, unseen)
    figures: dict[str, Any] = {
        "significant": bool(changes),
        "changes": sorted(changes, key=lambda change: -abs(change["mean_change"]) * change["area_m2"]),
        "compared_m2": len(points) * cell_m2,
        "not_compared_m2": np.count_nonzero(site.free & ~cells.free) * cell_m2,
        "increased_m2": np.count_nonzero(signs > 0) * cell_m2,
        "decreased_m2": np.count_nonzero(signs < 0) * cell_m2,
        "places_compared": len(evidence.places),
        "files_moved_m": moved_m,
        "detectable_change": least if np.isfinite(least) else None,
        "detectable_over_m2": np.pi * (USUAL_RADIUS * spacing_m) ** 2,
        **levels,
    }
    if down:
        for name, part in {"gained": edged_signs * down > 0, "lost": edged_signs * down < 0}.items():
            volume_m3, figures[f"volume_{name}_deviation_m3"] = volume(part)
            figures[f"volume_{name}_m3"] = abs(volume_m3)
        figures["volume_change_m3"], figures["volume_change_deviation_m3"] = volume(np.ones(len(points), bool))
    else:
        figures["mean_change"] = difference.mean()
        figures["mean_change_deviation"] = kriged.deviation_of_mean(points)
    return Change(
        difference=fill(cells, difference),
        deviation=fill(cells, deviation),
        significant=fill(cells, signs),
        detectable=fill(cells, detectable),
        site=site,
        places=evidence.places,
        figures=figures,
    )


def _compare(before: Run, after: Run, site: Area, exact_positions: bool) -> tuple[Evidence, Grid, Area, float]:
    """The differences of the readings, the mean of the maps, the ground that they speak for, and the files' shift."""
    sensor = before.mission.sensor
    points = free_centres(site)
    shared = after.area.contains(_moved(points, before.area, after.area))
    if not shared.any():
        raise InputError("the two surveys do not overlap; check that they are of one site, in one frame")
    old, old_readings = _survey(before, site)
    new, new_readings = _survey(after, site)
    means = (old.mean + new.mean) / 2
    ground = fill(site, np.where(shared, means, np.nan))
    width_m = float(np.sqrt(shared.sum())) * site.cell_m
    moved_m = 0.0
    if not exact_positions:
        old_readings, new_readings, moved_m = aligned(old_readings, new_readings, ground, width_m)
    if moved_m:  # files that lay apart made false slopes
        maps = [estimate_map(sensor, before.area, readings, points).mean for readings in (old_readings, new_readings)]
        ground = fill(site, np.where(shared, np.mean(maps, axis=0), np.nan))
    found = find_differences(old_readings, new_readings, ground, width_m, moved_m, exact_positions)
    resolution = 1e-4 * means[shared].std() + 1e-9 * np.abs(means[shared]).max() + 1e-30
    down = metres_down(sensor, means[shared])
    bed = replace(ground, values=ground.values * down) if down else None
    evidence = Evidence(found, resolution, bed)
    sparser_m = max(_line_spacing_m(readings, points[shared]) for readings in (old_readings, new_readings))
    reach_m = max(min(sparser_m, FAR * width_m), _EDGE * found.spacing_m)
    compared = np.zeros_like(site.free)
    compared[site.free] = shared & (_nearest(evidence.places, points)[1] <= reach_m)
    return evidence, ground, replace(site, free=compared), moved_m


def _without_level(evidence: Evidence, ground: Grid, down: float, level: float | None) -> tuple[Kriged, dict[str, Any]]:
    """The change of a bed, and the figures of the water's level."""
    found = evidence.found
    between = 1.0 * found.between
    together = np.outer(between, between)
    depths = np.nan_to_num(read_map(ground, found.points)) * between
    covariance = evidence.covariance + _SCALE_ERROR**2 * np.outer(depths, depths)
    kriged = evidence.kriged(found.values - evidence.middle * between, covariance + evidence.free * together)
    weight = between @ kriged.precision @ between
    shown = np.sign(down) * (evidence.middle + between @ kriged.loads / weight)
    deviation = np.sqrt(max(1 / weight - evidence.free, 0))
    figures = {"level_shown": shown, "level_shown_deviation": deviation}
    if level is None:
        return kriged, figures | {"level_change": shown, "level_change_deviation": deviation}
    gauge_error = _LEVEL_ERROR_M / abs(down)
    figures["level_contradicted"] = bool(abs(shown - level) > _CLEAR * np.hypot(deviation, gauge_error))
    kriged = evidence.kriged(found.values - level * np.sign(down) * between, covariance + gauge_error**2 * together)
    return kriged, figures | {"level_change": level, "level_change_deviation": 0.0}


def _survey(run: Run, cells: Area) -> tuple[MapEstimate, Samples]:
    """The run's map on the cells, and the readings that it believes, in the cells' frame."""
    estimate = estimate_at(run, _moved(free_centres(cells), cells, run.area))
    readings = run.samples.after(run.earlier)
    believed = np.isfinite(readings.values)
    if estimate.rejected is not None:
        believed &= ~estimate.rejected
    readings = readings.select(believed)
    return estimate, replace(readings, points=_moved(readings.points, run.area, cells))


def _moved(points: Floats, source: Area, target: Area) -> Floats:
    if source.frame and target.frame and source.frame.crs != target.frame.crs:
        return target.frame.points(source.frame.degrees(points))
    return points


def _nearest(among: Floats, points: Floats) -> tuple[Ints, Floats]:
    """For each point, which is the nearest, and how far."""
    rows = _native.PointTree(among).nearest(points)
    return rows, np.hypot(*(among[rows] - points).T)


def _line_spacing_m(readings: Samples, points: Floats) -> float:
    """The distance between the survey's lines, which is four times the usual distance to one."""
    hull = shapely.convex_hull(shapely.linestrings(np.vstack([readings.points, readings.points[:1]])))
    inside = shapely.contains_xy(hull, *points.T)
    return 4 * float(np.median(_nearest(readings.points, points[inside])[1])) if inside.any() else 0.0


def _patches(cells: Area, difference: Floats, deviation: Floats, kriged: Kriged) -> list[Bools]:
    """Each is connected ground that leans the way of a significant shape on it."""
    from rasterio.features import rasterize, shapes

    points = free_centres(cells)
    leaning = np.zeros(cells.free.shape, np.int16)
    leaning[cells.free] = np.sign(difference) * (np.abs(difference) > _LEANING * deviation)
    seeds = np.zeros(len(points), bool)
    for shape in kriged.shapes:
        core = shape.at(points) > 0.5
        if core.any() and difference[core].mean() / shape.height > 0.5:  # or it only mends another's outline
            seeds |= core & (leaning[cells.free] == np.sign(shape.height))
    if not seeds.any():
        return []
    outlines = [(outline, number) for number, (outline, _) in enumerate(shapes(leaning, leaning != 0), 1)]
    numbers = rasterize(outlines, leaning.shape, dtype="int32")[cells.free]
    patches = [numbers == number for number in np.unique(numbers[seeds])]
    return [part for part in patches if abs(difference[part].mean()) > _CLEAR * kriged.deviation_of_mean(points[part])]


def _with_edges(patches: list[Bools], points: Floats, edge_m: float) -> list[Bools]:
    """Each patch with the ground that is near it, and nearer to no other."""
    if not patches:
        return []
    numbers, members = np.nonzero(patches)
    nearest, away_m = _nearest(points[members], points)
    return [(numbers[nearest] == number) & (away_m <= edge_m) for number in range(len(patches))]


def _described(points: Floats, difference: Floats, kriged: Kriged, cells: Area) -> dict[str, float]:
    centre = np.average(points, axis=0, weights=np.abs(difference))
    place = points[np.hypot(*(points - centre).T).argmin()]  # the middle of a ring or a bend is not on it
    change = {"x_m": place[0], "y_m": place[1]}
    if cells.frame:
        change["longitude"], change["latitude"] = cells.frame.degrees(place)
    change["area_m2"] = len(points) * cells.cell_m**2
    change["mean_change"] = difference.mean()
    change["mean_change_deviation"] = kriged.deviation_of_mean(points)
    change["largest_change"] = difference[np.abs(difference).argmax()]
    return {key: float(value) for key, value in change.items()}
