"""Learns the kernel from the bases.

The likelihood is Vecchia's: each basis is predicted from its nearest coarser ones, which costs the same for
each however many there are. Every term of it belongs to a place, so Fisher scoring on the terms near a place
gives the traits there.
"""

from dataclasses import replace
from functools import lru_cache

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import Kernel, Lattice, Trait
from fieldswarm.mapping.readings import Readings

NEIGHBOURS = 16
MOST_TERMS = 2000  # enough to settle the overall traits
MOST_NODES = 192  # along a side of the lattice
TAIL = 8.0  # degrees of freedom of a term's Student distribution, which bounds the pull of one reading
PRIORS = {  # mean and deviation
    Trait.ROUGHNESS: (-1.0, 2.0),
    Trait.STRETCH_X: (0.0, 0.4),
    Trait.STRETCH_DIAGONAL: (0.0, 0.4),
    Trait.SLOPE: (1.0, 0.6),
    Trait.LENGTH: (0.5, 0.5),
    Trait.TREND: (0.0, 0.5),
    Trait.NOISE: (-2.5, 2.0),
    Trait.DRIFT: (-4.0, 1.0),
    Trait.DRIFT_LENGTH: (1.0, 0.7),
}
# For each trait that varies: its prior deviation, and the width in pitches over which evidence is pooled.
LOCAL = [(0.7, 1.5), (0.5, 2.5), (0.5, 2.5)]
WIDE_SHARE = 0.1  # of evidence from three times as far, which speaks for ground between tracks


def first_kernel(points: Floats, size_m: Floats) -> Kernel:
    inside = np.clip(points, 0, size_m)
    low, span = inside.min(0), np.ptp(inside, axis=0)
    span = np.maximum(span, max(span.max() / 10, size_m.max() / (4 if len(points) < 30 else 1000)))
    spacing_m = float(np.sqrt(span.prod() / len(points)))
    pitch_m = max(spacing_m, span.max() / MOST_NODES)
    columns, rows = (span / pitch_m).astype(int) + 10
    lattice = Lattice(low - 4 * pitch_m, pitch_m, (columns, rows))
    overall = np.array([PRIORS[trait][0] for trait in Trait])
    return Kernel(2 * spacing_m, overall, lattice, np.zeros((len(LOCAL), columns * rows)))


def coarse_to_fine(tree: _native.PointTree) -> Ints:
    """For each basis a row of its nearest coarser bases, and then itself."""
    neighbours = tree.nearest_coarser(NEIGHBOURS)
    return np.column_stack([neighbours, np.arange(len(neighbours))])


def predict_last(sites: Floats, values: Floats, groups: Ints) -> tuple[Floats, Floats]:
    """The mean and variance of each group's last reading, given its others."""
    weights, variance = _native.regress(sites, groups)
    return np.einsum("ij,ij->i", weights, values[groups[:, :-1]]), variance


def improve_overall(kernel: Kernel, bases: Readings, groups: Ints) -> Kernel:
    groups = groups[:: -(-len(groups) // MOST_TERMS)]
    residuals, jacobian = _linearise(kernel.reading_sites(bases), bases.values, groups, kernel.knob_rates()[0])
    jacobian = jacobian.reshape(len(Trait), -1)
    expected, deviation = np.array([PRIORS[trait] for trait in Trait]).T
    pull = jacobian @ residuals.ravel() + (expected - kernel.overall) / deviation**2
    information = jacobian @ jacobian.T + np.diag(deviation**-2)
    damping = 2.0
    while np.abs(step := np.linalg.solve(information + damping * np.eye(len(Trait)), pull)).max() > 1:
        damping *= 2
    return replace(kernel, overall=kernel.overall + step)


def improve_local(kernel: Kernel, bases: Readings, groups: Ints) -> Kernel:
    departures = kernel.departures(bases.points)
    sites = kernel.reading_sites(bases, departures)
    residuals, jacobian = _linearise(sites, bases.values, groups, kernel.knob_rates()[1])
    nodes, weights = kernel.lattice.stencil(bases.points)

    def pooled(terms: Floats, width: float) -> Floats:
        grid = np.bincount(nodes.ravel(), (weights * terms).ravel(), kernel.local.shape[1]).astype(float)
        grid = grid.reshape(kernel.lattice.shape)
        return np.ravel(_blur(grid, width) + WIDE_SHARE * _blur(grid, 3 * width))

    wanted = np.empty_like(kernel.local)
    for trait, (deviation, width) in enumerate(LOCAL):
        information = (jacobian[trait] ** 2).sum(0)
        pull = (jacobian[trait] * residuals).sum(0) + information * departures[trait]
        wanted[trait] = pooled(pull, width) / (pooled(information, width) + deviation**-2)
    return replace(kernel, local=kernel.local + np.clip(wanted - kernel.local, -0.7, 0.7))


def _linearise(sites: Floats, values: Floats, groups: Ints, knob_rates: Floats) -> tuple[Floats, Floats]:
    """Two residuals a term, and their Jacobian by each trait. A step of Fisher scoring is least squares on these."""
    means, variances = _native.linearise(sites, values, groups)
    deviation = np.sqrt(variances[0])
    jacobian = np.stack([knob_rates @ means[1:] / deviation, knob_rates @ variances[1:] / variances[0] / np.sqrt(2)], 1)
    surprise = (values[groups[:, -1]] - means[0]) / deviation
    trust = (TAIL + 3) / (TAIL + surprise**2)
    return np.array([trust * surprise, (trust * surprise**2 - 1) / np.sqrt(2)]), jacobian


def _blur(grid: Floats, width: float) -> Floats:
    return _bell(grid.shape[0], width) @ grid @ _bell(grid.shape[1], width)


@lru_cache(8)  # as many as one fit uses
def _bell(count: int, width: float) -> Floats:
    steps = np.arange(count)
    return np.asarray(np.exp(-np.minimum((steps / width) ** 2 / 2, 100))[np.abs(steps - steps[:, None])])
