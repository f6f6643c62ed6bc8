"""Stretches of track that the map wants measured again.

What might be real or a fault gets a second pass. And routes that leave the least variance never cross, so without
tie lines an offset, a tide or a lag could pass for the shape of the field.
"""

from dataclasses import dataclass

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.mapping.live_map import LEAST_SAMPLES, MapSnapshot
from fieldswarm.mapping.readings import lengths
from fieldswarm.survey.quadrature import lane_variances
from fieldswarm.swarm.records import Samples

TOLERATED = 0.04  # what an unknown error may add to the variance between lanes
STRIDES = 3  # the length of a tie line
MOST_DETOUR = 2.0  # spacings
MOST_DOUBTS = 200
DOUBTS_IN_PLAN = 3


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
    model = surface.model
    raw = model.raw
    worth_m = MOST_DETOUR * spacing_m
    wanted = [Revisit(None, line[None], worth_m) for line in doubted_lines(snapshot, channel)]

    sound = np.cumsum(~(raw.joined & model.used))
    firsts = np.flatnonzero((sound[STRIDES:] == sound[:-STRIDES]) & model.used[:-STRIDES])
    lines = raw.points[np.c_[firsts, firsts + STRIDES]] + model.corner
    tolerated = TOLERATED * lane_variances(model.kernel, spacing_m, stride_m)[0]
    risks = {name: own for name, own in model.risks.items() if own.mean() > tolerated and len(firsts)}
    if "offset" in risks:
        for worst in np.argsort(-np.bincount(raw.robots, risks["offset"]))[:2].tolist():  # one may have been lost
            wanted.append(Revisit(model.tracks.names[worst], lines[raw.robots[firsts] != worst], worth_m))
    # A tide shows against old tracks, and a lag on slopes.
    if "tide" in risks:
        wanted.append(Revisit(None, lines[raw.times_s[firsts] < raw.times_s.max() / 2], worth_m))
    elif "lag" in risks:
        wanted.append(Revisit(None, lines[risks["lag"][firsts] > np.median(risks["lag"])], worth_m))
    return [revisit for revisit in wanted if len(revisit.lines)]


def doubted_lines(snapshot: MapSnapshot, channel: int) -> list[Floats]:
    """Over the top of each patch that has had no second pass, the largest first."""
    if (surface := snapshot.fit.surface(channel)) is None:
        return []
    model = surface.model
    doubts = model.doubts
    stride_m = model.tracks.stride_m
    patches = sorted(doubts.patches(), key=lambda patch: -abs(doubts.errors[patch[0]]))[:MOST_DOUBTS]
    samples = snapshot.all_samples(channel)[0] if patches else Samples()
    lines = []
    for patch in patches:
        top = doubts.points[patch[0]] + model.corner
        over = samples.select(np.flatnonzero(lengths(samples.points - top) < stride_m))
        if len(over) and np.ptp(over.times_s) < 10 * model.tracks.period_s and not np.ptp(over.robots):
            along = doubts.points[patch.max()] - doubts.points[patch.min()]
            along = along / lengths(along) if along.any() else np.array([1.0, 0.0])
            lines.append(top + np.outer([-1, 1], along) * STRIDES * stride_m / 2)
    return lines[:DOUBTS_IN_PLAN]
