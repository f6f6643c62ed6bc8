"""The quadrature points at which a plan's remaining variance is counted, and the weight of each."""

from collections.abc import Sequence

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.scatter import COMPASS, within_reach
from fieldswarm.arrays import Floats
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import LEAST_NOISE_VARIANCE, Hyper, Kernel
from fieldswarm.mapping.surface import UpdatedSurface

PER_SPACING = 2.2
# A map extrapolates at the area's edge, so variance there counts more: the more, the smoother the field.
RIM = 1.8  # before anything is known
RIM_GAIN = 2.2
MOST_RIM = 3.6
RIM_RINGS = (0.5, 0.8, 1.2)  # spacings; a way is closed if all three are outside, so an island is no edge
# The powers with which three signs speak for what lies between tracks.
ROUGHNESS_POWER = 2.4
RELIEF_POWER = 0.4
EXTREMITY_POWER = 0.35  # far from the usual value, as in a plume or on a shoal, the field changes most
RELIEF_RING = 0.9  # spacings
OUT_OF_REACH = 0.1  # or robots would pace along the nearest wall


def weigh(
    points: Floats,
    spacing_m: float,
    area: Area,
    reachable: Area,
    channels: Sequence[tuple[UpdatedSurface | None, float]],
) -> Floats:
    """`channels` has each one's map and the distance between its samples. They all count alike."""
    open_ways = np.any([area.contains(points[:, None] + ring * spacing_m * COMPASS) for ring in RIM_RINGS], 0)
    reach = np.where(within_reach(points, reachable, spacing_m), 1, OUT_OF_REACH)
    weights = [reach * _weights(points, spacing_m, 1 - open_ways.mean(1), *channel) for channel in channels]
    return np.asarray(sum(own / own.mean() for own in weights))


def _weights(points: Floats, spacing_m: float, edge: Floats, surface: UpdatedSurface | None, stride_m: float) -> Floats:
    weights = np.ones(len(points))
    rim = RIM
    if surface is not None:
        between, beyond, noiseless = lane_variances(surface.model.kernel, spacing_m, stride_m)
        rim = min(RIM_GAIN * (beyond / between - 1), MOST_RIM)
        # Where noise and not detail limits the map, quiet ground needs nearly as many samples as rough.
        weights = _variability(points, spacing_m, surface) ** (0.25 + 0.75 * noiseless / between)
    return np.asarray(weights * (1 + rim * edge))


def _variability(points: Floats, spacing_m: float, surface: UpdatedSurface) -> Floats:
    """How much the field may vary between tracks at each point, up to a common factor."""
    model = surface.model
    ring = points[:, None] + RELIEF_RING * spacing_m * COMPASS[::2]
    mean, deviation = np.reshape(surface.predict(ring.reshape(-1, 2)), (2, len(points), -1)) / model.spread
    relief = mean.var(1)
    unknown = 1 - np.exp(-2 * deviation.mean(1) ** 2)
    weights = np.exp(ROUGHNESS_POWER * model.kernel.departures(points - model.corner)[Hyper.ROUGHNESS])
    weights *= (relief / (relief.mean() + 1e-12) + 0.3) ** RELIEF_POWER
    weights *= (1 + (mean.mean(1) - np.median(mean)) ** 2) ** EXTREMITY_POWER
    # Unseen ground looks flat, but is as likely to be rough as any.
    return np.asarray(weights + unknown * np.maximum(np.average(weights, weights=1.001 - unknown) - weights, 0))


def lane_variances(kernel: Kernel, spacing_m: float, stride_m: float) -> tuple[float, float, float]:
    """The variance midway between parallel lanes, as far beyond the last lane, and midway with a perfect sensor."""
    step_m = max(stride_m, spacing_m / 2)
    x, y = np.meshgrid((np.arange(4) - 1.5) * spacing_m, (np.arange(6) - 2.5) * step_m)
    points = np.column_stack([np.r_[x.ravel(), 0, 2 * spacing_m], np.r_[y.ravel(), 0, 0]])
    round_ = np.zeros((3, len(points))) - [[0], *kernel.overall[[Hyper.STRETCH_X, Hyper.STRETCH_DIAGONAL], None]]
    sites = kernel.field_sites(points, round_)
    lanes = sites[:, :-2]
    targets = sites[:, -2:]
    nothing = np.zeros(len(points) - 2)
    lanes[-1] = LEAST_NOISE_VARIANCE
    noiseless = _native.condition(lanes, nothing, targets, False)[1][0]
    lanes[-1] += (kernel.variance_of(Hyper.NOISE) + 0.75 * kernel.variance_of(Hyper.DRIFT)) * stride_m / step_m
    between, beyond = np.maximum(_native.condition(lanes, nothing, targets, False)[1], 1e-12)
    return between, max(beyond, between), min(max(noiseless, 0), between)
