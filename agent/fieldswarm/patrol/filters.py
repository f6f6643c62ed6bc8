"""Kernel adaptive filters on plain arrays, with the kernel exp(−d² / 2·bandwidth²) and a prior mean of zero."""

import numpy as np
from numpy.typing import ArrayLike

from fieldswarm.arrays import Floats
from fieldswarm.errors import InputError
from fieldswarm.patrol._native import lib
from fieldswarm.patrol.cells import Struct, pointer

MAX_STORED = 20_000  # 1.6 GB for an exact KRLS
_VECTORS = ("weights", "kernels", "projection", "gain")


class KernelFilter:
    def __init__(self, kind: int, dimensions: int, bandwidth: float, slots: int, **settings: float) -> None:
        if dimensions < 1 or not 2 <= slots <= MAX_STORED:
            raise InputError(f"a filter needs at least one dimension, and room for 2 to {MAX_STORED} samples")
        if not (bandwidth > 0 and settings.get("regulariser", 1) > 0 and 0 < settings.get("step_size", 1) < 2):
            raise InputError("the bandwidth and the regulariser must be above 0, and the step size between 0 and 2")
        self._dimensions = dimensions
        self._bandwidth = bandwidth
        entries = lib.triangle_entries(slots)
        self.struct = Struct(
            "filter",
            kind=kind,
            dimensions=dimensions,
            slots=slots,
            centres=np.zeros((dimensions, slots)),
            reduction=_aligned_zeros(entries * (kind != lib.FILTER_KLMS)),
            inverse=_aligned_zeros(entries * (kind in (lib.FILTER_THRESHOLD, lib.FILTER_BUDGET))),
            **{name: _aligned_zeros(slots + 8) for name in _VECTORS},
            **settings,
        )

    def __len__(self) -> int:
        """How many samples are stored."""
        state = self.struct.c
        return int(min(state.used, state.slots - (state.kind == lib.FILTER_BUDGET)))

    def update(self, inputs: ArrayLike, values: ArrayLike) -> None:
        """Learn from one sample, or from rows of them in order."""
        rows = self._scaled(inputs)
        wanted = np.ascontiguousarray(values, float).ravel()
        if len(rows) != len(wanted) or not np.isfinite(wanted).all():
            raise InputError(f"{len(rows)} inputs need as many finite values")
        learnt = lib.filter_update(self.struct.c, pointer(rows), pointer(wanted), len(rows))
        if learnt < len(rows):
            raise InputError(f"the exact filter is full at {len(self)} samples; raise `capacity`, or use a budget")

    def predict(self, inputs: ArrayLike) -> tuple[Floats, Floats]:
        """The mean and the variance, which is 1 far from every sample."""
        rows = self._scaled(inputs)
        means, variances = np.empty((2, len(rows)))
        lib.filter_predict(self.struct.c, pointer(rows), len(rows), pointer(means), pointer(variances))
        return means, variances

    def _scaled(self, inputs: ArrayLike) -> Floats:
        rows = np.array(inputs, float, order="C", ndmin=2) / self._bandwidth
        if rows.shape[1:] != (self._dimensions,) or not np.isfinite(rows).all():
            raise InputError(f"each input must be a row of {self._dimensions} finite numbers")
        return np.asarray(rows)


def klms(
    dimensions: int, bandwidth: float, *, step_size: float = 0.2, threshold: float = 0.02, budget: int = 1000
) -> KernelFilter:
    """A sample is merged into the nearest one stored if that leaves less than `threshold` of its variance.

    Once the budget is used up, the oldest sample hands its weight to its nearest neighbour.
    """
    return KernelFilter(lib.FILTER_KLMS, dimensions, bandwidth, budget, step_size=step_size, threshold=threshold)


def krls(
    dimensions: int, bandwidth: float, *, regulariser: float = 1.0, budget: int = 200, time_input: int = -1
) -> KernelFilter:
    """Stores the most novel samples, and projects the others on them. It favours recent ones along `time_input`."""
    if not -1 <= time_input < dimensions:
        raise InputError(f"`time_input` must be one of the {dimensions} inputs, counted from 0")
    return KernelFilter(
        lib.FILTER_BUDGET, dimensions, bandwidth, budget + 1, regulariser=regulariser, fading_input=time_input
    )


def threshold_krls(
    dimensions: int, bandwidth: float, threshold: float, *, regulariser: float = 1.0, capacity: int = 2000
) -> KernelFilter:
    """Stores a sample, while there is room, if the stored ones leave more than `threshold` of its variance."""
    return KernelFilter(
        lib.FILTER_THRESHOLD, dimensions, bandwidth, capacity, regulariser=regulariser, threshold=threshold
    )


def exact_krls(dimensions: int, bandwidth: float, *, regulariser: float = 1.0, capacity: int = 2000) -> KernelFilter:
    return KernelFilter(lib.FILTER_EXACT, dimensions, bandwidth, capacity, regulariser=regulariser)


def _aligned_zeros(count: int) -> Floats:
    """On a cache line, so that no vector load straddles two."""
    padded = np.zeros(count + 8)
    return padded[-padded.ctypes.data % 64 // 8 :][:count]
