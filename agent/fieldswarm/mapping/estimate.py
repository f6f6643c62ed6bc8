"""The finished map of one channel, and what its own samples say of it, since a real survey has no truth."""

from dataclasses import replace
from functools import partial

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.scatter import scatter
from fieldswarm.arrays import Floats
from fieldswarm.config.mission import SensorTable
from fieldswarm.mapping import _native, findings
from fieldswarm.mapping.fitting import fit
from fieldswarm.mapping.kernel import FIT_NEIGHBOURS, LEAST_NOISE_VARIANCE, Row, around, predict_last
from fieldswarm.mapping.map_estimate import MapEstimate
from fieldswarm.mapping.model import Known, Model, nearest
from fieldswarm.mapping.surface import Surface
from fieldswarm.swarm.records import Samples

__all__ = ["Known", "estimate_map"]

POINTS_AT_ONCE = 8000  # spares a robot's memory
SUM_POINTS = 1500  # at which the errors' correlation is worked out
FEWEST_LANES = 6  # across the area, that can be said to survey it


def estimate_map(
    sensor: SensorTable,
    area: Area,
    samples: Samples,
    points: Floats,
    known: Known = Known(),  # noqa: B008
) -> MapEstimate:
    if (samples.use == 0).all():
        return MapEstimate(np.full(len(points), np.nan), np.full(len(points), np.nan), np.ones(len(samples), bool))
    model = fit(area, samples, sensor.is_depth, known)
    surface = Surface(model)
    parts = np.array_split(points, len(points) // POINTS_AT_ONCE + 1)
    mean, deviation = np.hstack([surface.predict(part) for part in parts])

    side_m = area.free_m2**0.5
    near_m = max(min(model.tracks.spacing_m, side_m / FEWEST_LANES / 2), area.cell_m)
    readings = model.raw.points[model.used] + model.corner
    tree = _native.PointTree(readings)
    even = scatter(area, side_m / 32, np.random.default_rng(0))
    surveyed, evenly = (nearest(tree, readings, own)[1] <= near_m for own in (points, even))
    figures = findings.figures(model) | {"surveyed_share": float(evenly.mean()), "surveyed_within_m": near_m}

    rejected = np.zeros(len(samples), bool)
    rejected[np.concatenate(list(model.left_out.values()))] = True
    times_s = samples.times_s[model.tracks.rows][(model.raw.counts.cumsum() - 1).astype(np.int64)]
    return MapEstimate(
        mean,
        deviation,
        rejected,
        figures=figures,
        hindsight=partial(_map_at_time, model, times_s[model.used]),
        warnings=findings.warnings(surface, figures, sensor, len(samples)),
        surveyed=surveyed,
        deviation_of_sums=partial(_deviation_of_sums, model, points, deviation),
    )


def _map_at_time(model: Model, times_s: Floats, time_s: float, points: Floats) -> tuple[Floats, Floats]:
    """Uses only the blocks up to a time, but the kernel, corrections and rejections that were learnt from all."""
    blocks = model.blocks.select(np.flatnonzero(times_s <= time_s))
    if not len(blocks):
        return np.full(len(points), np.nan), np.full(len(points), np.nan)
    early = replace(model, blocks=blocks, tree=_native.PointTree(blocks.points))
    places = points - model.corner
    sites = np.hstack([model.kernel.reading_sites(blocks), model.kernel.field_sites(places)])
    groups = np.column_stack([around(model.kernel, early.tree, places), len(blocks) + np.arange(len(places))])
    mean, variance = predict_last(sites, blocks.values, groups)
    distances_m = early.nearest(places)[1]
    return early.in_sensor_units(places, distances_m, mean, variance, early.unseen_variance(distances_m))


def _deviation_of_sums(model: Model, points: Floats, deviation: Floats, weights: Floats) -> Floats:
    """For each row of weights on the points, the standard deviation of the map's weighted sum.

    Some of the points stand for those around them. Each of these is conditioned on the nearest blocks and on
    the coarser ones among them, which gives a sparse factor of the errors' covariance.
    """
    weights = np.atleast_2d(weights)
    kernel = model.kernel
    blocks = model.blocks
    places = points[np.random.default_rng(0).choice(len(points), min(len(points), SUM_POINTS), False)] - model.corner
    tree = _native.PointTree(places)
    count = len(places)
    coarser = tree.nearest_coarser(FIT_NEIGHBOURS // 2)
    near = around(kernel, model.tree, places)
    sites = np.hstack([kernel.field_sites(places), kernel.reading_sites(blocks)])
    sites[Row.NOISE, :count] = LEAST_NOISE_VARIANCE
    groups = np.column_stack([np.where(near < 0, -1, near + count), np.arange(count)])
    factors, innovations = _native.regress(sites, np.column_stack([coarser, groups]))

    shared = model.spread * np.sqrt(model.datum_variance)
    local = np.sqrt(np.maximum(deviation**2 - shared**2, 0))
    owners = tree.nearest(points - model.corner)
    loads = np.column_stack([np.bincount(owners, row * local, count + 1) for row in weights]).astype(float)
    loads[:-1] /= np.sqrt(_native.regress(sites, groups)[1])[:, None]  # only the correlation is the kernel's
    for row in tree.coarsest(count)[::-1].tolist():
        loads[coarser[row]] += factors[row, : FIT_NEIGHBOURS // 2, None] * loads[row]
    return np.asarray(np.hypot(np.sqrt(innovations @ loads[:-1] ** 2), shared * weights.sum(1)))
