"""The finished map of one channel, and what its own samples say of it, since a real survey has no truth."""

from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats
from fieldswarm.config.mission import SensorTable
from fieldswarm.core.method import MapEstimate
from fieldswarm.mapping import _native, quadrature
from fieldswarm.mapping.kernel import LEAST_NOISE_VARIANCE, Hyper
from fieldswarm.mapping.model import NEIGHBOURS, Known, Model, fit, predict_nearby
from fieldswarm.mapping.readings import GAP_STRIDES, Owners
from fieldswarm.mapping.surface import Surface
from fieldswarm.swarm.records import Samples

__all__ = ["Known", "estimate_map"]

POINTS_AT_ONCE = 8000  # spares a robot's memory
FOLDS = 5
STRETCHES = 100
ENOUGH = 500  # held-out readings
MOST_CROSSOVER_LEGS = 5000
MOST_HAZARDS = 100  # that are listed
SUM_POINTS = 1500  # at which the errors' correlation is worked out
# Ground is not surveyed where the deviation, or its part for lying beyond the samples, is this share of the spread.
GUESS, BEYOND = 0.7, 0.1
NEARLY_ALL = 0.9


def estimate_map(
    sensor: SensorTable,
    area: Area,
    samples: Samples,
    points: Floats,
    known: Known = Known(),  # noqa: B008
) -> MapEstimate:
    if not len(samples):
        return MapEstimate(np.full(len(points), np.nan), np.full(len(points), np.nan), np.zeros(0, bool))
    model = fit(area, samples, sensor.is_depth, known)
    even = quadrature.scatter(area, area.free_m2**0.5 / 32, np.random.default_rng(0))
    everywhere = np.concatenate([points, even])
    parts = [slice(first, first + POINTS_AT_ONCE) for first in range(0, len(everywhere) or 1, POINTS_AT_ONCE)]
    beyond, untested = np.hstack([model.unseen_variances(everywhere[part]) for part in parts])
    mean, variance = Surface(model).solve_at(everywhere - model.corner)
    unseen = beyond + untested
    mean, deviation = np.hstack([model.in_sensor_units(everywhere[p], mean[p], variance[p], unseen[p]) for p in parts])
    # Next to a sample the ground is surveyed, however noisy the sensor or rough the field.
    surveyed = (deviation < GUESS * model.spread) & (beyond < BEYOND**2)
    near_m = max(min(2 * model.tracks.stride_m, model.kernel.reference_m), area.cell_m)
    surveyed[~surveyed] = model.distances_m(everywhere[~surveyed]) < near_m
    rejected = np.empty(len(samples), bool)
    rejected[model.tracks.order] = model.owners < 0
    figures = _accuracy(model) | _faults(model) | {"surveyed_share": float(surveyed[len(points) :].mean())}
    mean, deviation, surveyed = mean[: len(points)], deviation[: len(points)], surveyed[: len(points)]
    return MapEstimate(
        mean, deviation, rejected, {}, figures, partial(_map_at_time, model, samples.times_s[model.tracks.order]),
        _warnings(model, figures, sensor), surveyed, partial(_deviation_of_sums, model, points, deviation),
    )  # fmt: skip


def _accuracy(model: Model) -> dict[str, Any]:
    """Errors are root-mean-square, in the sensor's unit."""
    raw, corrected = _crossover_differences(model)
    figures = {"sensor_noise": model.spread * model.kernel.variance_of(Hyper.NOISE) ** 0.5, "crossovers": len(raw)}
    if len(model.bases) >= 4 * FOLDS:
        figures["cross_validated_error"] = _cross_validated_error(model)
    if len(raw):
        figures["crossover_difference"] = float(np.sqrt(np.mean(raw**2)))
        if not np.allclose(raw, corrected, atol=1e-9 * model.spread):
            figures["crossover_difference_without_offsets"] = float(np.sqrt(np.mean(corrected**2)))
    return figures


def _faults(model: Model) -> dict[str, Any]:
    """Only those that were found."""
    found, spread, kernel = model.corrections, model.spread, model.kernel
    figures = {
        "offsets": found.offsets.any()
        and dict(zip(model.tracks.names, (spread * found.offsets).tolist(), strict=False)),
        "lag_s" if model.tracks.timed else "lag_readings": float(found.lag_s),
        "tide_range": float(spread * np.ptp(found.tide)),
        "heading_error": float(spread * np.hypot(*found.heading.T).max()),
        "position_error_m": model.astray and kernel.reference_m * kernel.variance_of(Hyper.POSITION) ** 0.5,
        "hazards": _hazards(model),
    }
    return {name: value for name, value in figures.items() if value}


def _hazards(model: Model) -> list[dict[str, float]]:
    """The shallowest sounding of each patch, the shallowest patches first."""
    tops = [(patch[patch[:, 2].argmin()].tolist(), len(patch)) for patch in model.hazard_patches()[:MOST_HAZARDS]]
    return [{"x_m": x_m, "y_m": y_m, "value": depth, "readings": count} for (x_m, y_m, depth), count in tops]


def _warnings(model: Model, figures: dict[str, Any], sensor: SensorTable) -> tuple[str, ...]:
    def amount(value: float) -> str:
        return f"{np.format_float_positional(value, 2, fractional=False, trim='-')} {sensor.unit}".strip()

    sentences, left, total = [], model.owners < 0, len(model.owners)
    causes = model.causes | {"they jumped away from the readings before, after and beside them": left}
    for cause, flagged in causes.items():
        if count := np.count_nonzero(flagged & left):
            sentences.append(f"{count:,} of {total:,} readings were left out of the map because {cause}.")
            left = left & ~flagged
    for (name, offset), risk in zip(figures.get("offsets", {}).items(), model.corrections.offset_risks, strict=False):
        if abs(offset) > 2 * model.spread * risk**0.5:
            way = "high" if offset > 0 else "low"
            sentences.append(f"{name} read {amount(abs(offset))} too {way} beside the others. The map is corrected.")
    if lag := figures.get("lag_s") or figures.get("lag_readings"):
        late = f"{abs(lag):.1f} {'s' if model.tracks.timed else 'rows'} {'later' if lag > 0 else 'earlier'}"
        sentences.append(
            f"Readings came {late} than their positions, as from a delay, a slow sensor or one mounted away from the "
            "antenna. The map is corrected."
        )
    least = 0.002 * abs(model.level) * model.is_depth  # finer than any sounder
    if (size := figures.get("tide_range", 0)) > least:
        what = "The water level moved" if model.is_depth else "All readings drifted"
        sentences.append(f"{what} by {amount(size)} during the survey. The map is corrected to the mean level.")
    if (size := figures.get("heading_error", 0)) > least:
        sentences.append(f"Readings changed with the heading, by up to {amount(size)}. The map is corrected.")
    if size := figures.get("position_error_m"):
        sentences.append(f"Readings on slopes show that positions were about {size:.2g} m off. The map allows for it.")
    if hazards := figures.get("hazards"):
        sentences.append(
            f"Possible hazards: at {len(hazards)}{'+' * (len(hazards) == MOST_HAZARDS)} place(s) the sounder read far "
            f"less than the ground around, from a rock, weed or fish. The shallowest is "
            f"{amount(hazards[0]['value'])} at x = {hazards[0]['x_m']:.1f}, y = {hazards[0]['y_m']:.1f}."
        )
    if (share := figures["surveyed_share"]) < NEARLY_ALL:
        sentences.append(f"Only {share:.0%} of the area was surveyed. Elsewhere the map is a guess.")
    return tuple(sentences)


def _map_at_time(model: Model, times_s: Floats, time_s: float, points: Floats) -> tuple[Floats, Floats]:
    """Uses only the samples up to a time, but the kernel, corrections and rejections that were learnt from all."""
    taken = (times_s <= time_s) & (model.owners >= 0)
    if not taken.any():
        return np.full(len(points), np.nan), np.full(len(points), np.nan)
    bases, kernel = model.readings.merged(Owners(np.maximum(model.owners, 0), taken)), model.kernel.for_prediction()
    bases, tree = replace(bases, values=bases.values - model.trend_at(bases.points)), _native.PointTree(bases.points)
    mean, variance = predict_nearby(kernel, bases, tree, kernel.field_sites(points - model.corner))
    early = replace(model, bases=bases, tree=tree)
    return early.in_sensor_units(points, mean, variance, early.unseen_variances(points).sum(0))


def _deviation_of_sums(model: Model, points: Floats, deviation: Floats, weights: Floats) -> Floats:
    """For each row of weights on the points, the standard deviation of the map's weighted sum.

    Some of the points stand for those around them. Each of these is conditioned on the nearest bases and on
    the coarser ones among them, which gives a sparse factor of the errors' covariance.
    """
    weights, kernel, bases = np.atleast_2d(weights), model.kernel.for_prediction(), model.bases
    places = points[np.random.default_rng(0).choice(len(points), min(len(points), SUM_POINTS), False)] - model.corner
    tree, count = _native.PointTree(places), len(places)
    coarser = tree.nearest_coarser(NEIGHBOURS // 2)
    near = model.tree.around(np.column_stack([places, np.zeros(count)]), kernel.reference_m, NEIGHBOURS)
    sites = np.hstack([kernel.field_sites(places), kernel.reading_sites(bases)])
    sites[-1, :count] = LEAST_NOISE_VARIANCE
    groups = np.column_stack([np.where(near < 0, -1, near + count), np.arange(count)])
    factors, innovations = _native.regress(sites, np.column_stack([coarser, groups]))

    shared = model.spread * np.sqrt(model.datum_variance)
    local, nearest = np.sqrt(np.maximum(deviation**2 - shared**2, 0)), tree.nearest(points - model.corner)
    loads = np.column_stack([np.bincount(nearest, row * local, count + 1) for row in weights]).astype(float)
    loads[:-1] /= np.sqrt(_native.regress(sites, groups)[1])[:, None]  # only the correlation is the kernel's
    for row in tree.coarsest(count)[::-1].tolist():
        loads[coarser[row]] += factors[row, : NEIGHBOURS // 2, None] * loads[row]
    return np.asarray(np.hypot(np.sqrt(innovations @ loads[:-1] ** 2), shared * weights.sum(1)))


def _cross_validated_error(model: Model) -> float:
    """The rms error in predicting stretches of track from the rest. It includes the sensor's noise."""
    bases = model.bases
    along_tracks = np.argsort(np.lexsort((bases.odometer_m, bases.robots)))
    folds = along_tracks // np.clip(len(bases) // STRETCHES, 4, 20) % FOLDS
    errors, kernel = np.empty(0), model.kernel.for_prediction()
    for fold in range(FOLDS):
        if len(errors) < ENOUGH:
            held = bases.select((folds == fold) & (bases.robots < len(model.corrections.offsets)))  # not the shore
            held, rest = held.select(slice(None, None, len(held) // ENOUGH or 1)), bases.select(folds != fold)
            mean, _ = predict_nearby(kernel, rest, _native.PointTree(rest.points), kernel.reading_sites(held))
            errors = np.r_[errors, held.values - mean]
    return model.spread * float(np.sqrt(np.mean(errors**2)))


def _crossover_differences(model: Model) -> tuple[Floats, Floats]:
    """Where two tracks cross, the difference of their readings: raw, and with the corrections to values."""
    tracks, every = model.tracks, min(len(model.tracks) // MOST_CROSSOVER_LEGS + 1, 4)
    rows = np.arange(0, len(tracks), every)[: 3 * MOST_CROSSOVER_LEGS]
    breaks = np.r_[0, np.cumsum(~tracks.joined | (model.owners[1:] < 0) | (model.owners[:-1] < 0))][rows]
    points = tracks.points[rows]
    steps = np.diff(points, axis=0)
    legs = np.flatnonzero((np.diff(breaks) == 0) & steps.any(1))
    if len(legs) < 2:
        return np.empty(0), np.empty(0)
    near = _native.PointTree(points[legs] + steps[legs] / 2).nearest_apart(np.arange(len(legs)), GAP_STRIDES, 4)
    own, columns = np.nonzero(near > np.arange(len(legs))[:, None])
    a, b = legs[own], legs[near[own, columns]]
    apart, turn = points[b] - points[a], _cross(steps[a], steps[b])
    turn[turn == 0] = np.nan
    along_a, along_b = _cross(apart, steps[b]) / turn, _cross(apart, steps[a]) / turn
    meet = (along_a >= 0) & (along_a < 1) & (along_b >= 0) & (along_b < 1)
    at_a, at_b, numbers = every * (a + along_a)[meet], every * (b + along_b)[meet], np.arange(len(tracks))
    raw, corrected = (
        np.interp(at_a, numbers, values) - np.interp(at_b, numbers, values)
        for values in (tracks.values, model.spread * model.readings.values)
    )
    return raw, corrected


def _cross(a: Floats, b: Floats) -> Floats:
    return np.asarray(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0])
