"""The grid that a map is drawn on, and writing it. A robot uses this, so it needs no desktop library."""

import math
from pathlib import Path

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid
from fieldswarm.area.numerals import spelt_row
from fieldswarm.arrays import Floats

_MIN_SIDE_CELLS = 200
_MAX_FREE_CELLS = 1_000_000
_DIGITS = 10  # of the largest value in a file


def map_cells(area: Area, min_side_cells: int = _MIN_SIDE_CELLS, max_free_cells: int = _MAX_FREE_CELLS) -> Area:
    """The area on the map's cells. A cell splits into an odd number of parts, so that its centre stays a centre."""
    merge = math.ceil(math.sqrt(np.count_nonzero(area.free) / max_free_cells))
    if merge > 1:
        free = np.pad(area.free, [(0, -side % merge) for side in area.free.shape])
        free = np.asarray(free.reshape(len(free) // merge, merge, -1, merge).any(axis=(1, 3)))
        return Area(free, area.origin, area.cell_m * merge, area.frame)
    split = math.ceil(min_side_cells / max(area.free.shape)) | 1
    return Area(area.free.repeat(split, 0).repeat(split, 1), area.origin, area.cell_m / split, area.frame)


def free_centres(cells: Area) -> Floats:
    return cells.centres(np.argwhere(cells.free))


def fill(cells: Area, values: Floats) -> Grid:
    """The grid that has `values` at `free_centres(cells)`."""
    grid = np.full(cells.free.shape, np.nan)
    grid[cells.free] = values
    return Grid(grid, cells.origin, cells.cell_m)


def cropped(grid: Grid) -> Grid:
    """Without the empty margin."""
    rows, columns = (np.flatnonzero(np.isfinite(grid.values).any(axis)) for axis in (1, 0))
    if not len(rows):
        return grid
    origin = grid.origin[0] + float(columns[0]) * grid.cell_m, grid.origin[1] + float(rows[0]) * grid.cell_m
    return Grid(grid.values[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1], origin, grid.cell_m)


def write_asc(grid: Grid, path: Path) -> None:
    rows, columns = grid.values.shape
    lowest = np.min(grid.values, initial=0, where=np.isfinite(grid.values))
    nodata = -9999 if lowest > -9998 else -1e38
    header = (
        f"ncols {columns}\nnrows {rows}\nxllcorner {float(grid.origin[0])!r}\nyllcorner {float(grid.origin[1])!r}\n"
        f"cellsize {float(grid.cell_m)!r}\nNODATA_value {nodata}\n"
    )
    largest = np.max(np.abs(grid.values), initial=1e-100, where=np.isfinite(grid.values))
    values = grid.values.round(_DIGITS - 1 - math.floor(math.log10(largest)))
    with path.open("wb") as file:
        file.write(header.encode())
        file.writelines(spelt_row(row) + b"\n" for row in np.where(np.isfinite(values), values, nodata)[::-1])
