"""Stretches of track that the map wants measured again.

A possible hazard gets a second pass. And routes that leave the least variance never cross, so without tie lines
an offset, a tide or a lag could pass for the shape of the field.
"""

from dataclasses import dataclass

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.mapping.corrections import PRIOR_ODDS
from fieldswarm.mapping.live_map import LEAST_SAMPLES, MapSnapshot
from fieldswarm.mapping.model import Model
from fieldswarm.mapping.quadrature import lane_variances
from fieldswarm.swarm.records import Samples

TOLERATED = 0.04  # what an unknown error may add to the variance between lanes
STRIDES = 3  # the length of a tie line
MOST_DETOUR = 2.0  # spacings
MOST_HAZARDS, HAZARDS_IN_PLAN = 200, 3


@dataclass(frozen=True, eq=False)
class Revisit:
    """Driving any one of the lines, either way, meets it."""

    robot: str | None  # None for any
    lines: Floats  # of shape (lines, 2 ends, 2)
    most_detour_m: float  # what it is worth


def wanted_revisits(snapshot: MapSnapshot, channel: int, spacing_m: float, stride_m: float) -> list[Revisit]:
    """The most valuable first."""
    surface = snapshot.fit.surface(channel)
    if surface is None or len(surface.model.tracks) < LEAST_SAMPLES:
        return []
    model, worth_m = surface.model, MOST_DETOUR * spacing_m
    tracks, found, tolerated = (
        model.tracks,
        model.corrections,
        TOLERATED * lane_variances(model.kernel, spacing_m, stride_m)[0],
    )
    wanted = [Revisit(None, line[None], worth_m) for line in _hazard_lines(snapshot, channel, model)]

    sound = np.r_[0, np.cumsum(~tracks.joined | (model.owners[1:] < 0) | (model.owners[:-1] < 0))]
    firsts = np.flatnonzero(sound[STRIDES:] == sound[:-STRIDES])
    lines = tracks.points[np.c_[firsts, firsts + STRIDES]] + model.corner
    risks = found.offset_risks * np.bincount(tracks.robots) / len(tracks)
    if risks.max() > tolerated:
        worst = int(risks.argmax())
        wanted.append(Revisit(tracks.names[worst], lines[tracks.robots[firsts] != worst], worth_m))
    # A tide shows against old tracks, and a lag on slopes.
    slopes = np.hypot(*model.bases.slopes[model.owners[firsts]].T)
    if found.tide_risk > tolerated:
        wanted.append(Revisit(None, lines[tracks.times_s[firsts] < tracks.times_s.max() / 2], worth_m))
    elif len(firsts) and (1 if found.lag_s else PRIOR_ODDS) * found.lag_variance * model.rate**2 > tolerated:
        wanted.append(Revisit(None, lines[slopes > np.median(slopes)], worth_m))
    return [revisit for revisit in wanted if len(revisit.lines)]


def _hazard_lines(snapshot: MapSnapshot, channel: int, model: Model) -> list[Floats]:
    """Over the top of each possible hazard that has had no second pass, the shallowest first."""
    lines, patches, stride_m = [], model.hazard_patches()[:MOST_HAZARDS], model.tracks.stride_m
    samples = snapshot.all_samples(channel)[0] if patches else Samples()
    for patch in patches:
        top = patch[patch[:, 2].argmin(), :2]
        over = np.flatnonzero(np.hypot(*(samples.points - top).T) < stride_m)
        if (
            len(over)
            and np.ptp(samples.times_s[over]) < 10 * model.tracks.period_s
            and not np.ptp(samples.robots[over])
        ):
            along = patch[-1, :2] - patch[0, :2] if len(patch) > 1 else np.array([1.0, 0.0])
            lines.append(top + np.outer([-1.5, 1.5], along) * stride_m / (np.hypot(*along) or 1))
    return lines[:HAZARDS_IN_PLAN]
