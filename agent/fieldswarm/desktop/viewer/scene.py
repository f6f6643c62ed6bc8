"""What the page shows, as JSON. Places are in metres from the map's south-west corner."""

import io
import warnings
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal

import msgspec
import numpy as np
import shapely

from fieldswarm.area.area import Area
from fieldswarm.area.grid import cropped, fill, free_centres, map_cells
from fieldswarm.arrays import Floats, Point
from fieldswarm.config.mission import Mission
from fieldswarm.desktop.report.colours import PATROL_SCHEMES, palette
from fieldswarm.desktop.runs.gis import zone_outlines
from fieldswarm.desktop.runs.run import Run
from fieldswarm.desktop.runs.specification import check_specification
from fieldswarm.desktop.runs.wording import page_title
from fieldswarm.errors import InputError
from fieldswarm.mapping.map_estimate import MapEstimate
from fieldswarm.swarm.messages import Zone

_MAX_CELLS_SHOWN = 90_000
_MAX_LINE_POINTS = 1500  # the newest are shown
_PATROL_TRAIL = 20  # sensor periods; whole tracks would hide a patrol's map
_BACKGROUND_PIXELS = 2048
_NO_VALUE = 65535
Limits = tuple[float, float]


class RobotView(msgspec.Struct, kw_only=True):
    name: str
    colour: str
    state: str
    details: list[str] = []
    trouble: str = ""  # a sentence for the top of the page
    lost: bool = False  # its place is only the last that is known
    place: Point | None = None
    heading_rad: float | None = None
    home: Point | None = None
    route: list[Point] = []


class ZoneView(msgspec.Struct):
    name: str
    source: str
    rings: list[list[Point]]


class Notice(msgspec.Struct):
    text: str
    kind: Literal["alarm", "warning", "news"] = "news"


class Scene(msgspec.Struct, kw_only=True):
    title: str = "fieldswarm"
    note: str = ""
    live: bool = True
    mission: str = ""  # when it changes, the page starts afresh
    channels: list[str] = []
    time_s: float = 0.0
    duration_s: float | None = None
    robots: list[RobotView] = []
    zones: list[ZoneView] = []
    notices: list[Notice] = []
    ended: bool = False
    concluded: str = ""  # the path of a rehearsal's report, once it is written and the server is about to go
    unsaved: bool = False  # whether to offer to save the result
    report: bool = False  # whether there is one to open
    # An order repeats these. They show how old the page's knowledge was, and any halt since then voids the tickets.
    stamp_s: float = 0.0
    tickets: dict[str, str] = {}


class PictureLayer(msgspec.Struct):
    name: str
    title: str
    unit: str
    palette: list[list[int]]
    limits: Limits  # of the colours
    low: float
    step: float
    counts: bytes  # uint16 steps above `low`, row by row from the south


class Picture(msgspec.Struct):
    version: int
    origin: Point
    cell_m: float
    rows: int
    columns: int
    corners_deg: list[Point] | None  # longitude and latitude: south-west, south-east, north-west, north-east
    background: list[Point] | None  # the south-west and north-east corners of the user's image
    cells: bytes  # 0 outside the area, 1 not surveyed, 2 surveyed, 3 a gap by the line spacing
    layers: list[PictureLayer]


class MapView:
    """The cells that the page draws a mission's area on."""

    def __init__(self, mission: Mission, area: Area, background: Path | None) -> None:
        self.mission = mission
        self._frame = area.frame
        self._background = background
        self.patrol = mission.mission.kind == "patrol"
        self.channels = [channel.name for channel in mission.channels]
        self.title = page_title(f"{'patrol' if self.patrol else 'map'} of {', '.join(self.channels)}", mission)
        cells = map_cells(area, max_free_cells=_MAX_CELLS_SHOWN)
        extent = cropped(fill(cells, np.zeros(np.count_nonzero(cells.free))))
        self.cells = Area(np.isfinite(extent.values), extent.origin, extent.cell_m)
        self.points = free_centres(self.cells)
        self._size_m = np.array(self.cells.size_m)
        self._surroundings = np.array([(-0.5, -0.5), (1.5, 1.5)]) * self._size_m

    def picture(
        self,
        version: int,
        channel: int,
        estimate: MapEstimate | None,
        fixed: Mapping[str, Limits],
        run: Run | None = None,
    ) -> Picture:
        """The bare area if there is no estimate yet. A layer that `fixed` names keeps those limits."""
        marks = np.ones(len(self.points))
        if estimate is not None:
            marks += True if estimate.surveyed is None else estimate.surveyed
        if run and estimate and self.mission.mission.line_spacing_m:
            rejected = None if estimate.rejected is None else estimate.rejected[len(run.earlier) :]
            check = check_specification(run, rejected)
            marks[replace(check.ground, free=check.gaps).contains(self.points)] = 3
        corners = self.cells.origin + self._size_m * [(0, 0), (1, 0), (0, 1), (1, 1)]
        return Picture(
            version,
            self.cells.origin,
            self.cells.cell_m,
            self.cells.free.shape[0],
            self.cells.free.shape[1],
            self._frame.degrees(corners).tolist() if self._frame else None,
            self._surroundings.tolist() if self._background else None,
            np.nan_to_num(fill(self.cells, marks).values).astype(np.uint8).tobytes(),
            self._layers(channel, estimate, fixed) if estimate else [],
        )

    def place(self, point: Any) -> Point:
        return float(point[0] - self.cells.origin[0]), float(point[1] - self.cells.origin[1])

    def coordinates(self, point: Any) -> str:
        if self._frame is None:
            return f"x {point[0]:.1f} m, y {point[1]:.1f} m"
        longitude, latitude = self._frame.degrees(np.array(point, float))
        return f"{latitude:.6f}, {longitude:.6f}"

    def line(self, points: Any) -> list[Point]:
        points = np.array(points, float).reshape(-1, 2)
        if len(points) > 2:
            line = shapely.simplify(shapely.linestrings(points), self.cells.cell_m / 4, preserve_topology=False)
            points = shapely.get_coordinates(line)[-_MAX_LINE_POINTS:]
        return [(x, y) for x, y in (points - self.cells.origin).round(2).tolist()]

    def zone(self, zone: Zone) -> ZoneView:
        return ZoneView(zone.name, zone.source, list(map(self.line, zone_outlines(zone))))

    def track(self, times_s: Floats, points: Floats) -> list[Point]:
        recent = times_s >= times_s.max(initial=0) - _PATROL_TRAIL * self.mission.sensor.period_s
        return self.line(points[recent] if self.patrol else points)

    def background(self) -> bytes | None:
        """The user's image around the area, as WebP. Without a CRS, it is taken to be in the area's frame."""
        if self._background is None:
            return None
        import rasterio
        from PIL import Image
        from rasterio.vrt import WarpedVRT

        (west, south), (east, north) = self._surroundings + self.cells.origin
        width, height = np.maximum(1, self._size_m / self._size_m.max() * _BACKGROUND_PIXELS).astype(int).tolist()
        placing = rasterio.transform.from_bounds(west, south, east, north, width, height)
        with rasterio.open(self._background) as image:
            crs = self._frame.crs if self._frame else image.crs or "EPSG:3857"
            has_alpha = rasterio.enums.ColorInterp.alpha in image.colorinterp
            grid = {"crs": crs, "transform": placing, "width": width, "height": height}
            with WarpedVRT(image, src_crs=image.crs or crs, add_alpha=not has_alpha, **grid) as warped:
                bands = warped.read([1, 2, 3] if image.count >= 3 else [1, 1, 1])
                mask = warped.read(warped.count) > 0
            if image.colorinterp[0] == rasterio.enums.ColorInterp.palette:
                bands = np.array([colour[:3] for colour in image.colormap(1).values()], np.uint8).T[:, bands[0]]
        if bands.dtype != np.uint8 and mask.any():
            bands = np.nan_to_num(np.interp(bands, np.nanpercentile(bands[:, mask], (2, 98)), (0, 255)))
        Image.fromarray(np.dstack([*bands, 255 * mask]).astype(np.uint8)).save(file := io.BytesIO(), "WEBP", method=0)
        return file.getvalue()

    def _layers(self, channel: int, estimate: MapEstimate, fixed: Mapping[str, Limits]) -> list[PictureLayer]:
        """Wherever a map shows a need, darker is needier."""
        sensor = self.mission.channels[channel]
        title = sensor.name
        unit = sensor.unit
        scheme = "water" if sensor.is_depth else "field"
        readings = self.mission.patrol.readings or "waits"
        if self.patrol:
            scheme = PATROL_SCHEMES[readings]
        if self.patrol and readings == "waits":
            title = "How long an intruder waits; darker needs a visit"
            unit = "periods"
        elif self.patrol and readings == "backlog":
            title = "What has piled up; darker needs a visit"
        layers = [
            (sensor.name, title, unit, scheme, estimate.mean),
            ("uncertainty", "Uncertainty, one deviation; darker is less sure", unit, "need", estimate.deviation),
            *(
                ("watched", "Share of the time watched; darker is watched less", "%", "safety", 100 * shares)
                for shares in estimate.layers.values()
                if self.patrol
            ),
        ]
        made = []
        for index, (name, title, unit, scheme, values) in enumerate(layers):
            known = values[np.isfinite(values)] if np.isfinite(values).any() else np.zeros(1)
            low = float(known.min())
            high = float(known.max())
            limits = fixed.get(title) or ((0.0, float(np.percentile(known, 99.5))) if index else (low, high))
            step = (high - low) / (_NO_VALUE - 1) or 1.0
            counts = np.nan_to_num(fill(self.cells, (values - low) / step).values, nan=_NO_VALUE, posinf=_NO_VALUE)
            colours = palette(scheme, 64).tolist()
            made.append(PictureLayer(name, title, unit, colours, limits, low, step, counts.astype("<u2").tobytes()))
        return made


def check_background(path: Path) -> Path:
    import rasterio

    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path.absolute(), driver="GTiff") as image:
            placed = not image.transform.is_identity
    except rasterio.errors.RasterioError as error:
        raise InputError(f"{path}: not a readable GeoTIFF; export one from your GIS") from error
    if not placed:
        raise InputError(f"{path}: nothing says where this image lies; export it as a GeoTIFF with coordinates")
    return path.absolute()
