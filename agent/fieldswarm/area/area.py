"""Where robots may drive."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import ClassVar

import numpy as np

from fieldswarm.area.frame import Frame
from fieldswarm.arrays import Bools, Floats, Ints, Point
from fieldswarm.errors import InputError

MAX_CELLS = 25_000_000
MAX_SIDE_M = 100_000


@dataclass(frozen=True, eq=False)
class Area:
    """Free space as square cells in a metric frame. Row 0 is south."""

    free: Bools
    origin: Point  # the south-west corner
    cell_m: float
    frame: Frame | None = None  # None where the area has no place on the Earth
    load: ClassVar[Callable[[str | Path], "Area"]]  # the package supplies it, since the readers are the desktop's

    def __post_init__(self) -> None:
        if self.free.ndim != 2 or not 0 < self.cell_m < np.inf:
            raise InputError("an area needs a two-dimensional grid, and cells of a size above 0")
        if self.free.size > MAX_CELLS:
            raise InputError(f"an area of {self.free.size:,} cells, where {MAX_CELLS:,} fit; crop or coarsen it")

    @classmethod
    def rectangle(cls, width_m: float, height_m: float) -> "Area":
        """An open area from (0, 0), with at least 100 cells along its longer side and 20 along its shorter."""
        if not all(0.001 <= side_m <= MAX_SIDE_M for side_m in (width_m, height_m)):
            raise InputError(
                f"an area of {width_m:g} by {height_m:g} m: give sides from 1 mm to {MAX_SIDE_M // 1000} km"
            )
        cell_m = float(10 ** np.floor(np.log10(min(max(width_m, height_m) / 100, min(width_m, height_m) / 20))))
        rows, columns = (int(side / cell_m + 1e-6) for side in (height_m, width_m))
        if rows * columns > MAX_CELLS:
            raise InputError(f"an area of {width_m:g} by {height_m:g} m is too long for its width; split it in parts")
        return cls(np.ones((rows, columns), bool), (0.0, 0.0), cell_m)

    @property
    def size_m(self) -> Point:
        return self.free.shape[1] * self.cell_m, self.free.shape[0] * self.cell_m

    @cached_property
    def free_m2(self) -> float:
        return np.count_nonzero(self.free) * self.cell_m**2

    def cells(self, points: Floats) -> Ints:
        """The (row, column) under each point, inside the grid or not."""
        return np.asarray(np.floor((points - np.array(self.origin)) / self.cell_m)[..., ::-1], np.int64)

    def centres(self, cells: Ints) -> Floats:
        return np.asarray(self.origin + (cells[..., ::-1] + 0.5) * self.cell_m)

    def contains(self, points: Floats) -> Bools:
        cells = self.cells(points)
        inside = np.clip(cells, 0, np.array(self.free.shape) - 1)
        return np.asarray((cells == inside).all(-1) & self.free[inside[..., 0], inside[..., 1]])
