"""The weighted LASSO (19) and R-ARD on one machine, on plain arrays."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike

from fieldswarm.arrays import Floats, Ints
from fieldswarm.errors import InputError
from fieldswarm.papers.exploration._native import Lasso

# ζ, the rate of an exponential prior on γ, for a field of unit spread. Without it a basis far from all data has
# no penalty, and fits the data with its tail and a huge weight.
HYPERPRIOR = 1.0
PASSES = 3


def weighted_lasso(design: ArrayLike, targets: ArrayLike, penalties: ArrayLike) -> Floats:
    """The exact minimum of ½‖Aw − b‖² + Σ t|w|."""
    matrix, wanted = _checked(design, targets)
    limits = np.ascontiguousarray(np.broadcast_to(penalties, matrix.shape[1:]), float)
    if not (limits > 0).all():
        raise InputError("every penalty must be above zero")
    return Lasso(matrix.T @ matrix, np.zeros(len(limits))).solve(wanted @ matrix, limits)


def sparse_bayes(design: ArrayLike, targets: ArrayLike, noise: float, passes: int = PASSES) -> tuple[Floats, Floats]:
    """R-ARD's weights and their prior variances γ, for targets of zero mean and features of height 1."""
    matrix, wanted = _checked(design, targets)
    if not noise > 0:
        raise InputError("`noise` must be above zero")
    scale = max(float(wanted.std()), noise)
    gram = (matrix.T @ matrix) * (scale / noise) ** 2
    moments = wanted @ matrix * (scale / noise**2)
    weights, variances = reweight(gram, moments, [slice(None)], passes)
    return weights * scale, variances * scale**2


def reweight(
    gram: Floats, moments: Floats, strips: Sequence[slice], passes: int, hyperprior: float = HYPERPRIOR
) -> tuple[Floats, Floats]:
    """R-ARD from D and r. With several strips z is the bound (21), as splitting over features has it."""
    lasso = Lasso(gram, np.zeros(len(moments)))
    z = np.full(len(moments), HYPERPRIOR)
    for number in range(passes):
        weights = lasso.solve(moments, np.sqrt(z))
        variances = np.abs(weights) / np.sqrt(z)
        if number + 1 < passes:
            z = np.concatenate([unexplained(gram[part, part], variances[part]) for part in strips]) + hyperprior
    return weights, variances


def unexplained(gram: Floats, variances: Floats) -> Floats:
    """z (26): what the data say of each basis, pruned or not, that the active ones do not explain."""
    active, root = covariance_root(gram, variances)
    explained = root @ gram[active]
    return np.asarray(np.maximum(gram.diagonal() - np.einsum("ij,ij->j", explained, explained), 0))


def covariance_root(gram: Floats, variances: Floats) -> tuple[Ints, Floats]:
    """The active bases, and R with Σ_w = RᵀR on them (12). It never divides by γ, which is mostly zero."""
    active = np.flatnonzero(variances > 0)
    spread = np.sqrt(variances[active])
    scaled = gram[active][:, active] * np.outer(spread, spread) + np.eye(len(active))
    return active, inverse_root(scaled) * spread


def inverse_root(matrix: Floats) -> Floats:
    """L⁻¹ for a positive definite LLᵀ. NumPy has no triangular solve, and its general inverse is far slower."""
    return _invert_triangle(np.asarray(np.linalg.cholesky(matrix), np.float64))


def _invert_triangle(lower: Floats) -> Floats:
    if len(lower) <= 32:
        return np.asarray(np.linalg.inv(lower), np.float64)
    half = len(lower) // 2
    inverse = np.zeros_like(lower)
    inverse[:half, :half] = first = _invert_triangle(lower[:half, :half])
    inverse[half:, half:] = second = _invert_triangle(lower[half:, half:])
    inverse[half:, :half] = -second @ (lower[half:, :half] @ first)
    return inverse


def _checked(design: ArrayLike, targets: ArrayLike) -> tuple[Floats, Floats]:
    matrix = np.asarray(design, float)
    wanted = np.asarray(targets, float)
    if matrix.ndim != 2 or wanted.shape != matrix.shape[:1]:
        raise InputError(f"design {matrix.shape}, targets {wanted.shape}: give one row for each target")
    if not np.isfinite(wanted @ matrix).all():
        raise InputError("the design and the targets must be finite; drop the other rows")
    return matrix, wanted
