"""The square cells that a patrol counts its effort in, numbered row by row from the south-west."""

import math
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Bools, Floats, Ints, Point
from fieldswarm.config.mission import Mission
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.patrol._native import ffi, lib

MAX_CELLS = 12_000
_SUBCELLS = 4  # along a cell's side, to find a place to stand in one that is partly closed
_MIN_REACH = 2  # cells in the footprint's radius
_MAX_REACH = 6
_DIRECTIONS = ((0, 1), (1, 0), (0, -1), (-1, 0), (1, 1), (1, -1), (-1, -1), (-1, 1))  # as patrol.h orders them
_C_TYPES: dict[Any, Any] = {np.dtype(np.float64): ffi.typeof("double[]"), np.dtype(np.intc): ffi.typeof("int[]")}


def pointer(array: NDArray[Any]) -> Any:
    """To a contiguous array of float64 or int32. It keeps the array alive."""
    return ffi.from_buffer(_C_TYPES[array.dtype], array)


class Struct:
    """A struct of the C core, which allocates nothing. It keeps the arrays and structs that it points to alive."""

    def __init__(self, name: str, **fields: Any) -> None:
        self._fields = {
            key: pointer(value) if isinstance(value, np.ndarray) else value for key, value in fields.items()
        }
        plain = {key: value.c if isinstance(value, Struct) else value for key, value in self._fields.items()}
        self.c: Any = ffi.new(f"struct {name} *", plain)


def patrol_area(mission: Mission, area: Area) -> Area:
    """The area in the patrol's cells: a period's drive, or the multiple or share of it that suits the footprint."""
    cell_m = mission.fleet.speed_m_s * mission.sensor.period_s
    footprint_m = mission.sensor.footprint_m
    if footprint_m:
        multiple = math.ceil(footprint_m / _MAX_REACH / cell_m - 1e-9)
        cell_m *= multiple / math.ceil(_MIN_REACH * cell_m / footprint_m - 1e-9)
    rows, columns = (np.flatnonzero(area.free.any(axis)) for axis in (1, 0))
    fewest = math.ceil(math.sqrt((np.ptp(rows) + 1) * (np.ptp(columns) + 1) / MAX_CELLS))
    merged = max(fewest, round((mission.patrol.cell_m or cell_m) / area.cell_m))
    south = rows[0] // merged * merged
    west = columns[0] // merged * merged
    free = area.free[south : rows[-1] + 1, west : columns[-1] + 1]
    for axis, side in enumerate(free.shape):
        free = np.logical_or.reduceat(free, np.arange(0, side, merged), axis)
    origin = area.origin[0] + int(west) * area.cell_m, area.origin[1] + int(south) * area.cell_m
    return Area(free, origin, merged * area.cell_m, area.frame)


class Cells:
    def __init__(self, area: Area, mission: Mission) -> None:
        """`area` is already in the patrol's cells."""
        self.area = area
        self.free = area.free.ravel()
        self.rows, self.columns = area.free.shape
        self.reach = min(round((mission.sensor.footprint_m or 0) / area.cell_m), self.rows + self.columns)
        self.footprint = 2 * self.reach * (self.reach + 1) + 1
        self.stride = mission.fleet.speed_m_s * mission.sensor.period_s / area.cell_m  # cells driven in a period
        self.free_count = int(np.count_nonzero(self.free))
        self._links = np.full((len(self), len(_DIRECTIONS)), np.inf)
        self._stands = self.centres
        self._watched_from = np.arange(len(self))
        self._site = self._links, self._stands, self._watched_from  # before any ground closed
        self.usable = self.watchable = self.free  # where a robot can stand now, and what it sees from there
        floats = {name: np.zeros(len(self)) for name in ("distances", "earnings")}
        ints = {name: np.zeros(len(self), np.intc) for name in ("previous", "queue", "is_queued")}
        shape = {"rows": self.rows, "columns": self.columns, "reach": self.reach}
        self.struct = Struct("grid", links=self._links, **shape, **floats, **ints)

    @classmethod
    def of(cls, mission: Mission, area: Area) -> "Cells":
        return cls(patrol_area(mission, area), mission)

    def __len__(self) -> int:
        return len(self.free)

    @cached_property
    def centres(self) -> Floats:
        return self.area.centres(np.argwhere(np.ones_like(self.area.free)))

    def tour_steps(self, robots: float) -> float:
        """The periods between visits if the robots shared out parallel lanes, with no turn or detour to pay for."""
        return max(1.0, self.free_count / (robots * min((2 * self.reach + 1) * self.stride, self.footprint)))

    def at(self, point: Point) -> int:
        """The nearest cell, for a point outside too."""
        (west_m, south_m) = self.area.origin
        cell_m = self.area.cell_m
        column = (point[0] - west_m) // cell_m
        row = (point[1] - south_m) // cell_m
        return int(min(max(row, 0), self.rows - 1) * self.columns + min(max(column, 0), self.columns - 1))

    def holding(self, x_m: float, y_m: float) -> int | None:
        """The cell of a point, if it has one."""
        (west_m, south_m) = self.area.origin
        cell_m = self.area.cell_m
        column = (x_m - west_m) // cell_m
        row = (y_m - south_m) // cell_m
        return int(row * self.columns + column) if 0 <= row < self.rows and 0 <= column < self.columns else None

    def under(self, points: Floats) -> Ints:
        rows, columns = np.clip(self.area.cells(points), 0, (self.rows - 1, self.columns - 1)).T
        return np.asarray(rows * self.columns + columns)

    def within(self, point: Point, radius_cells: float) -> Bools:
        east, north = (np.subtract(point, self.area.origin) / self.area.cell_m - 0.5).tolist()
        across = (np.arange(self.columns) - east) ** 2
        up = (np.arange(self.rows) - north) ** 2
        return np.asarray(across < radius_cells**2 - up[:, None]).ravel()

    def as_grid(self, values: Floats, masked: bool = True) -> Grid:
        shown = np.where(self.free, values, np.nan) if masked else values
        return Grid(shown.reshape(self.rows, self.columns), self.area.origin, self.area.cell_m)

    def watch(self, cell: int, counts: Floats) -> None:
        """Add 1 throughout the footprint of a robot in this cell."""
        lib.grid_watch(self.struct.c, cell, pointer(counts))

    def footprint_sums(self, weights: Floats) -> Floats:
        sums = np.empty(len(self))
        lib.grid_footprint_sums(self.struct.c, pointer(weights), pointer(sums))
        return sums

    def blur(self, values: Floats) -> Floats:
        """A weighted mean over twice the footprint's radius."""
        return self.footprint_sums(self.footprint_sums(values)) / self.footprint**2

    def link(self, grid: InflatedGrid) -> None:
        """Find where a robot can stand in each cell, and how far it has to drive to the cells around."""
        self._stands = np.array([grid.snap((x, y)) for x, y in self.centres.tolist()])
        fits = self.under(self._stands) == np.arange(len(self))
        stands = [(x, y) for x, y in self._stands.tolist()]
        self._lay_lanes(grid, stands)
        for cell in range(len(self)):
            for direction, (up, across) in enumerate(_DIRECTIONS):
                row = cell // self.columns + up
                column = cell % self.columns + across
                other = row * self.columns + column
                if not (0 <= row < self.rows and 0 <= column < self.columns and fits[other]):
                    continue
                if fits[cell] and other < cell:
                    self._links[cell, direction] = self._links[other, direction ^ 2]
                elif self.free[cell]:  # a robot may cut across the corner of a cell in which it has no stand
                    ends = stands[cell], stands[other]
                    route = ends if grid.visible(*ends) else grid.route(*ends)
                    if route is not None:
                        length = sum(map(math.dist, route, route[1:])) / self.area.cell_m
                        self._links[cell, direction] = max(length, math.hypot(up, across))
        self._site = self._links.copy(), self._stands, self._watched_from

    def stands_on(self, grid: InflatedGrid) -> tuple[Floats, Bools]:
        """A stand for each cell on the ground that is open now, and whether there is one."""
        offsets = ((np.argwhere(np.ones((_SUBCELLS, _SUBCELLS))) + 0.5) / _SUBCELLS - 0.5) * self.area.cell_m
        choices = np.concatenate([self._site[1][:, None], self.centres[:, None] + offsets], axis=1)
        fits = grid.passable.contains(choices)
        fits[self.under(self._site[1]) != np.arange(len(self))] = False
        return choices[np.arange(len(self)), fits.argmax(1)], np.asarray(fits.any(1))

    def restrict(self, stands: Floats, usable: Bools, detour: float) -> None:
        """A step into a closed cell counts `detour` times its length."""
        links, _, watched_from = self._site
        seen = self.free & (self.footprint_sums(usable.astype(float)) > 0)
        self._stands = stands
        self.usable = usable
        self.watchable = seen if seen.any() else self.free
        ends = np.arange(len(self))[:, None] + np.dot(_DIRECTIONS, (self.columns, 1))
        self._links[:] = links * np.where(usable.take(ends, mode="clip"), 1, detour)
        self._watched_from = np.where(np.append(usable, True)[watched_from], watched_from, np.arange(len(self)))

    def _lay_lanes(self, grid: InflatedGrid, stands: list[Point]) -> None:
        """Give each cell to the place on a lane from which it is watched, or else to the nearest stand."""
        lanes = math.ceil(self.rows / (2 * self.reach + 1))
        rows, columns = np.divmod(np.arange(len(self)), self.columns)
        lane_rows = ((np.floor((rows + 0.5) * lanes / self.rows) + 0.5) * self.rows / lanes).astype(int)
        on_lane = lane_rows * self.columns + columns
        nearest = self.under(self._stands)
        sees = [grid.visible(stand, stands[other]) for stand, other in zip(stands, on_lane.tolist(), strict=True)]
        watched_from = np.where((nearest[on_lane] == on_lane) & sees, on_lane, nearest)
        gaps = np.abs(watched_from // self.columns - rows) + np.abs(watched_from % self.columns - columns)
        self._watched_from = np.where(gaps <= self.reach, watched_from, len(self))

    def lane_sums(self, weights: Floats) -> Floats:
        """Like `footprint_sums`, for robots that keep to parallel lanes and so leave no slivers between them."""
        return np.asarray(np.bincount(self._watched_from, weights, len(self) + 1)[:-1], np.float64)

    def stand(self, cell: int) -> Point:
        x, y = self._stands[cell].tolist()
        return x, y

    def best_way(self, start: int, gains: Floats, dwell: float) -> list[int]:
        """The cells after `start` on the way that earns most for its length, with `dwell` cells' time at its end."""
        way = np.empty(len(self), np.intc)
        length = lib.grid_best_way(self.struct.c, start, pointer(gains), dwell, pointer(way))
        return [*way[:length][::-1].tolist()]
