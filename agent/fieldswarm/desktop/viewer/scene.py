"""What the page shows, as JSON. Places are in metres from the map's south-west corner."""

from typing import Any, Protocol

import msgspec
import numpy as np
import shapely

from fieldswarm.area.area import Area
from fieldswarm.area.grid import cropped, fill, map_cells
from fieldswarm.arrays import Floats, Point
from fieldswarm.config.mission import Mission
from fieldswarm.desktop.report.colours import palette
from fieldswarm.swarm.commands import Action

_MAX_CELLS_SHOWN = 90_000
_MAX_LINE_POINTS = 3000  # the newest are shown


class RobotView(msgspec.Struct, kw_only=True):
    name: str
    state: str
    details: list[str] = []
    alarm: bool = False
    place: Point | None = None
    heading_rad: float | None = None
    track: list[Point] = []
    route: list[Point] = []


class Scene(msgspec.Struct, kw_only=True):
    title: str
    note: str
    live: bool
    ended: bool = False
    time_s: float = 0.0
    duration_s: float | None = None
    robots: list[RobotView] = []


class Layer(msgspec.Struct):
    title: str
    unit: str
    palette: list[list[int]]
    limits: tuple[float, float]
    values: bytes  # float32 above the lower limit, row by row from the south; NaN outside the area


class Picture(msgspec.Struct):
    origin: Point
    cell_m: float
    rows: int
    columns: int
    layers: list[Layer]


class Stage(Protocol):
    """A fleet at work, or a finished run. Only a finished run heeds `time_s`."""

    def scene(self, time_s: float) -> Scene: ...

    def picture(self, time_s: float) -> Picture | None: ...

    def command(self, action: Action) -> str:
        """Says who answered."""


class Easel:
    """The cells that the page draws an area on."""

    def __init__(self, mission: Mission, area: Area) -> None:
        self.mission = mission
        self.title = "Patrol" if mission.mission.kind == "patrol" else f"Map of {mission.sensor.name}"
        cells = map_cells(area, max_free_cells=_MAX_CELLS_SHOWN)
        extent = cropped(fill(cells, np.zeros(np.count_nonzero(cells.free))))
        self.cells = Area(np.isfinite(extent.values), extent.origin, extent.cell_m)

    def picture(
        self, mean: Floats, deviation: Floats, others: dict[str, Floats], limits: tuple[float, float] | None = None
    ) -> Picture:
        """Each array has a value for each free cell."""
        unit = self.mission.sensor.unit
        layers = [
            self._layer("Estimate", unit, "viridis", mean, limits),
            self._layer("Uncertainty (1σ)", unit, "magma", deviation, (0.0, float(np.percentile(deviation, 99.5)))),
            *(self._layer(title, "", "viridis", values, None) for title, values in others.items()),
        ]
        rows, columns = self.cells.free.shape
        return Picture(self.cells.origin, self.cells.cell_m, rows, columns, layers)

    def blank(self) -> Picture:
        """The bare area, before there are samples."""
        zeros = np.zeros(np.count_nonzero(self.cells.free))
        return self.picture(zeros, zeros, {})

    def place(self, point: Any) -> Point:
        return float(point[0] - self.cells.origin[0]), float(point[1] - self.cells.origin[1])

    def line(self, points: Floats) -> list[Point]:
        if len(points) > 2:
            line = shapely.simplify(shapely.linestrings(points), self.cells.cell_m / 4, preserve_topology=False)
            points = shapely.get_coordinates(line)[-_MAX_LINE_POINTS:]
        return [(x, y) for x, y in (points.reshape(-1, 2) - self.cells.origin).round(3).tolist()]

    def _layer(self, title: str, unit: str, colours: str, values: Floats, limits: tuple[float, float] | None) -> Layer:
        limits = limits or (float(np.nanmin(values)), float(np.nanmax(values)))
        above = fill(self.cells, values - limits[0]).values.astype("<f4")
        return Layer(title, unit, palette(colours).tolist(), limits, above.tobytes())
