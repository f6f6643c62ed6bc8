"""Values on square cells, the cells that a map is drawn on, and writing them. Row 0 is south."""

import math
from dataclasses import dataclass
from pathlib import Path

import msgspec
import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats, Point

_MIN_SIDE_CELLS = 200
_MAX_FREE_CELLS = 1_000_000
_DIGITS = 10  # of the range of the values in a file


@dataclass(frozen=True, eq=False)
class Grid:
    values: Floats  # NaN where there is no data
    origin: Point  # the south-west corner
    cell_m: float

    def at(self, points: Floats) -> Floats:
        """Read bilinearly between cell centres, holding the edge value beyond them."""
        last = np.array(self.values.shape[::-1]) - 1
        place = np.clip((points - self.origin) / self.cell_m - 0.5, 0, last)
        low = place.astype(np.int64)
        left, bottom = low.T
        right, top = np.minimum(low + 1, last).T
        east, north = (place - low).T
        south_row = self.values[bottom, left] * (1 - east) + self.values[bottom, right] * east
        north_row = self.values[top, left] * (1 - east) + self.values[top, right] * east
        return np.asarray(south_row * (1 - north) + north_row * north)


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


def rounded(values: Floats) -> Floats:
    """To far finer than their range, however far that lies from zero."""
    known = values[np.isfinite(values)]
    span = float(np.ptp(known) or abs(known[0])) if len(known) else 1.0
    return values.round(_DIGITS - 1 - math.floor(math.log10(max(span, 1e-100))))


def write_asc(grid: Grid, path: Path) -> None:
    """As an ESRI ASCII grid."""
    rows, columns = grid.values.shape
    nodata = -1e38 if (grid.values < -9998).any() else -9999
    header = (
        f"ncols {columns}\nnrows {rows}\nxllcorner {float(grid.origin[0])!r}\nyllcorner {float(grid.origin[1])!r}\n"
        f"cellsize {float(grid.cell_m)!r}\nNODATA_value {nodata}\n"
    )
    with path.open("wb") as file:
        file.write(header.encode())
        # The JSON encoder is several times as fast as `repr`.
        for row in np.where(np.isfinite(grid.values), rounded(grid.values), nodata)[::-1]:
            file.write(msgspec.json.encode(row.tolist())[1:-1].replace(b",", b" ") + b"\n")
