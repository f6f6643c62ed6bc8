"""How good a map is, judged from its own samples, since a real survey has no truth."""

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.mapping import _native
from fieldswarm.mapping.model import Model, predict_nearby
from fieldswarm.swarm.records import Samples

FOLDS = 5
STRETCHES = 100
ENOUGH = 2000  # held-out readings
MOST_CROSSOVER_SAMPLES = 50_000
_GAP_STRIDES = 5  # a longer step between two samples is a break in the track


def cross_validated_error(model: Model) -> float | None:
    """The rms error in predicting stretches of track from the rest. It includes the sensor's noise."""
    bases = model.bases
    if len(bases) < 4 * FOLDS:
        return None
    along_tracks = np.argsort(np.lexsort((bases.odometer_m, bases.robots)))
    folds = along_tracks // np.clip(len(bases) // STRETCHES, 4, 20) % FOLDS
    errors, kernel = np.empty(0), model.kernel.wary_of_drift()
    for fold in range(FOLDS):
        if len(errors) < ENOUGH:
            held, rest = bases.select(folds == fold), bases.select(folds != fold)
            mean, _ = predict_nearby(kernel, rest, _native.PointTree(rest.points), kernel.reading_sites(held))
            errors = np.r_[errors, held.values - mean]
    return model.spread * float(np.sqrt(np.mean(errors**2)))


def crossover_differences(samples: Samples, model: Model) -> tuple[Floats, Floats]:
    """Where two tracks cross, the difference of their readings: raw, and with the offsets taken away."""
    believed = samples.select(np.flatnonzero(~model.rejected)[:MOST_CROSSOVER_SAMPLES])
    track = believed.select(np.argsort(believed.robots, kind="stable"))
    steps = np.diff(track.points, axis=0)
    strides_m = np.hypot(*steps.T)
    moving = (np.diff(track.robots) == 0) & (strides_m > 0)
    if moving.sum() < 2:
        return np.empty(0), np.empty(0)
    legs = np.flatnonzero(moving & (strides_m < _GAP_STRIDES * np.median(strides_m[moving])))
    near = _native.PointTree(track.points[legs] + steps[legs] / 2).nearest_others(12)
    robots, others = track.robots[legs], legs[near]
    later = (others > legs[:, None] + _GAP_STRIDES) | (robots[near] > robots[:, None])
    rows, columns = np.nonzero(later & (near >= 0))
    a, b = legs[rows], others[rows, columns]
    apart, turn = track.points[b] - track.points[a], _cross(steps[a], steps[b])
    turn[turn == 0] = np.nan
    along_a, along_b = _cross(apart, steps[b]) / turn, _cross(apart, steps[a]) / turn
    meet = (along_a >= 0) & (along_a < 1) & (along_b >= 0) & (along_b < 1)
    rises = np.diff(track.values)
    raw = (track.values[a] + along_a * rises[a] - track.values[b] - along_b * rises[b])[meet]
    return raw, raw - (model.offsets[track.robots[a]] - model.offsets[track.robots[b]])[meet]


def _cross(a: Floats, b: Floats) -> Floats:
    return np.asarray(a[:, 0] * b[:, 1] - a[:, 1] * b[:, 0])
