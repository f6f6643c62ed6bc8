"""Learns the kernel and the robots' offsets from the readings.

The likelihood is Vecchia's: each reading is predicted from its nearest coarser ones, which costs the same for
each however many there are. Every term of it belongs to a place, so Fisher scoring on the terms near a place
gives the traits there.
"""

from dataclasses import replace

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import Kernel, Lattice, Trait
from fieldswarm.mapping.readings import Readings

NEIGHBOURS = 16
MOST_TERMS = 1500  # enough to settle the overall traits
MOST_NODES = 192  # along a side of the lattice
NUDGE = 1e-3
TAIL = 8.0  # degrees of freedom of a term's Student distribution, which bounds the pull of one reading
PRIOR_MEAN = np.array([-1.0, 0.0, 0.0, 1.0, 0.5, -2.5, -4.0, 1.0, 0.0])
PRIOR_DEVIATION = np.array([2.0, 0.4, 0.4, 0.6, 0.5, 2.0, 1.0, 0.7, 0.5])
# For each trait that varies: its prior deviation, and the width in pitches over which evidence is pooled.
LOCAL = [(0.7, 1.5), (0.5, 2.5), (0.5, 2.5)]
WIDE = 0.1
ROUNDS = (5, 5)


class Likelihood:
    def __init__(self, readings: Readings) -> None:
        self.readings = readings
        self.tree = _native.PointTree(readings.points)
        neighbours = self.tree.nearest_coarser(NEIGHBOURS)
        self.groups = np.column_stack([neighbours, np.arange(len(readings))])

    def slopes(self, kernel: Kernel, values: Floats, groups: Ints, which: range) -> tuple[Floats, Floats]:
        """For each term, a pair of residuals and their Jacobian: scoring is least squares on these."""
        traits = kernel.traits(self.readings.points)
        known = values[groups[:, :-1]]

        def predict(nudged: Floats) -> tuple[Floats, Floats]:
            weights, variance = _native.regress(kernel.reading_sites(self.readings, nudged), groups)
            return np.einsum("ij,ij->i", weights, known), variance

        mean, variance = predict(traits)
        jacobian = np.empty((len(which), 2, len(groups)))
        for trait in which:
            traits[trait] += NUDGE
            saved = kernel.overall[trait]
            if len(which) == len(Trait):
                kernel.overall[trait] += NUDGE
            new_mean, new_variance = predict(traits)
            kernel.overall[trait] = saved
            traits[trait] -= NUDGE
            jacobian[trait] = (new_mean - mean) / np.sqrt(variance), np.log(new_variance / variance) / np.sqrt(2)
        surprise = (values[groups[:, -1]] - mean) / np.sqrt(variance)
        trust = (TAIL + 3) / (TAIL + surprise**2)
        return np.array([trust * surprise, (trust * surprise**2 - 1) / np.sqrt(2)]), jacobian / NUDGE


def first_kernel(points: Floats, size_m: Floats) -> Kernel:
    inside = np.clip(points, 0, size_m)
    low, span = inside.min(0), np.ptp(inside, axis=0)
    if len(points) < 30:
        span = np.maximum(span, size_m / 4)
    span = np.maximum(span, max(span.max() / 10, size_m.max() / 1000))
    spacing_m = float(np.sqrt(span.prod() / len(points)))
    pitch_m = max(spacing_m, span.max() / MOST_NODES)
    columns, rows = (span / pitch_m).astype(int) + 10
    lattice = Lattice(low - 4 * pitch_m, pitch_m, (columns, rows))
    return Kernel(2 * spacing_m, PRIOR_MEAN, lattice, np.zeros((len(LOCAL), columns * rows)))


def improve_overall(likelihood: Likelihood, kernel: Kernel, values: Floats) -> Kernel:
    stride = -(-len(values) // MOST_TERMS)
    residuals, jacobian = likelihood.slopes(kernel, values, likelihood.groups[::stride], range(len(Trait)))
    jacobian = jacobian.reshape(len(Trait), -1)
    precision = PRIOR_DEVIATION**-2
    pull = jacobian @ residuals.ravel() + precision * (PRIOR_MEAN - kernel.overall)
    information = jacobian @ jacobian.T + np.diag(precision)
    damping = 2.0
    while np.abs(step := np.linalg.solve(information + damping * np.eye(len(Trait)), pull)).max() > 1:
        damping *= 2
    return replace(kernel, overall=kernel.overall + step)


def improve_local(likelihood: Likelihood, kernel: Kernel, values: Floats) -> Kernel:
    residuals, jacobian = likelihood.slopes(kernel, values, likelihood.groups, range(len(LOCAL)))
    nodes, weights = kernel.lattice.stencil(likelihood.readings.points)
    local = kernel.local.copy()
    for trait, (deviation, width) in enumerate(LOCAL):
        information = (jacobian[trait] ** 2).sum(0)
        pull = (jacobian[trait] * residuals).sum(0) + information * (local[trait][nodes] * weights).sum(0)
        spread = [np.bincount(nodes.ravel(), (weights * term).ravel(), local.shape[1]) for term in (pull, information)]
        grids = np.array(spread, float).reshape(2, *kernel.lattice.shape)
        pooled_pull, pooled_information = (_blur(grids, width) + WIDE * _blur(grids, 3 * width)).reshape(2, -1)
        local[trait] += np.clip(pooled_pull / (pooled_information + deviation**-2) - local[trait], -0.7, 0.7)
    return replace(kernel, local=local)


def _blur(grids: Floats, width: float) -> Floats:
    across, up = (
        np.exp(-0.5 * np.minimum((np.subtract.outer(*[np.arange(n)] * 2) / width) ** 2, 200)) for n in grids.shape[1:]
    )
    return np.asarray(across @ grids @ up)


def learn(likelihood: Likelihood, kernel: Kernel, values: Floats) -> Kernel:
    for _ in range(ROUNDS[0]):
        kernel = improve_overall(likelihood, kernel, values)
    for round_ in range(ROUNDS[1]):
        kernel = improve_local(likelihood, kernel, values)
        if round_ % 2:
            kernel = improve_overall(likelihood, kernel, values)
    return kernel
