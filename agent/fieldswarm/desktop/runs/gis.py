"""A run's maps and tracks, as files that a GIS or a CAD program opens."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

import contourpy
import msgspec
import numpy as np

from fieldswarm.area.frame import Frame
from fieldswarm.area.grid import Grid, rounded, write_asc
from fieldswarm.arrays import Floats
from fieldswarm.config.mission import SensorTable
from fieldswarm.desktop.runs.quantities import multiples, round_step
from fieldswarm.swarm.messages import Zone

_USUAL_CONTOURS = 12
MOST_CONTOURS = 500


@dataclass(frozen=True)
class Wishes:
    """What the client asks for."""

    crs: str | None = None  # of the GeoTIFFs and the XYZ file, if not the area's
    interval: float | None = None  # between contours; a channel that it would give too many has its own
    thresholds: tuple[float, ...] = ()

    def contour_interval(self, low: float, high: float) -> float:
        if self.interval and (high - low) / self.interval <= MOST_CONTOURS:
            return self.interval
        return round_step(high - low, _USUAL_CONTOURS)


def contours(grid: Grid, interval: float) -> dict[float, list[Floats]]:
    if min(grid.values.shape) < 2 or np.isnan(grid.values).all():
        return {}
    y, x = ((np.arange(side) + 0.5) * grid.cell_m for side in grid.values.shape)
    tracer = contourpy.contour_generator(x + grid.origin[0], y + grid.origin[1], np.ma.masked_invalid(grid.values))
    low = np.nanmin(grid.values)
    high = np.nanmax(grid.values)
    return {
        level: list(map(np.asarray, tracer.lines(level))) for level in multiples(low, high, interval) if level > low
    }


def write_grids(
    grids: dict[str, Grid], folder: Path, frame: Frame | None, sensor: SensorTable, crs: str | None
) -> None:
    """Each as an ASCII grid and a GeoTIFF, and the first as XYZ."""
    for name, grid in grids.items():
        write_asc(grid, folder / f"{name}.asc")
        if frame:
            _write_geotiff(grid, folder / f"{name}.tif", frame, sensor, crs)
    name, grid = next(iter(grids.items()))
    rows, columns = np.nonzero(np.isfinite(grid.values))
    x = grid.origin[0] + (columns + 0.5) * grid.cell_m
    y = grid.origin[1] + (rows + 0.5) * grid.cell_m
    digits = 4
    if frame and crs and crs != frame.crs:
        from pyproj import Transformer

        x, y = Transformer.from_crs(frame.crs, crs, always_xy=True).transform(x, y)
        digits = 8
    table = x.round(digits), y.round(digits), rounded(grid.values[rows, columns])
    encoded = msgspec.json.Encoder().encode_lines(zip(*(column.tolist() for column in table), strict=True))
    (folder / f"{name}.xyz").write_bytes(encoded.translate(bytes.maketrans(b",", b" "), b"[]"))


def _write_geotiff(grid: Grid, path: Path, frame: Frame, sensor: SensorTable, crs: str | None) -> None:
    """Also writes the .prj file that places the ASCII grid of the same name."""
    import rasterio.warp

    values = grid.values[::-1]
    west, south = grid.origin
    own = rasterio.CRS.from_user_input(frame.crs)
    placing = rasterio.Affine(grid.cell_m, 0, west, 0, -grid.cell_m, south + len(values) * grid.cell_m)
    if crs and crs != frame.crs:
        values, placing = rasterio.warp.reproject(
            values, src_transform=placing, src_crs=own, dst_crs=crs, src_nodata=np.nan, dst_nodata=np.nan,
            resampling=rasterio.warp.Resampling.bilinear,
        )  # fmt: skip
        values = values[0]
    known = np.append(values[np.isfinite(values)], [] if np.isfinite(values).any() else 0)
    kind = "float64" if 0 < np.ptp(known) < 1e-3 * np.abs(known).max() else "float32"
    with rasterio.open(
        path, "w", "GTiff", *values.shape[::-1], 1, crs or own, placing, kind, np.nan, compress="deflate", zlevel=1
    ) as file:
        file.write(values.astype(kind), 1)
        file.descriptions = [sensor.name]
        file.units = [sensor.unit]
    path.with_suffix(".prj").write_text(own.to_wkt(version="WKT1_ESRI"), encoding="utf-8")


def write_contours(grid: Grid, interval: float, path: Path, frame: Frame, sensor: SensorTable) -> None:
    labels = {"name": sensor.name, "unit": sensor.unit}
    traced = contours(grid, interval).items()
    write_lines(path, frame, [(line, {"value": level} | labels) for level, lines in traced for line in lines])


def zone_outlines(zone: Zone) -> list[Floats]:
    import shapely

    shapes = [shapely.Polygon(ring) if len(ring) > 2 else shapely.MultiPoint(ring).convex_hull for ring in zone.rings]
    widened = shapely.buffer(shapely.make_valid(shapes), max(zone.radius_m, 0.01), quad_segs=3)
    return [np.array(part.exterior.coords) for part in shapely.get_parts(widened)]


def write_lines(path: Path, frame: Frame, lines: list[tuple[Floats, dict[str, Any]]]) -> None:
    features = [
        {
            "type": "Feature",
            "properties": properties,
            "geometry": {"type": "LineString", "coordinates": frame.degrees(points).round(8).tolist()},
        }
        for points, properties in lines
        if len(points) > 1
    ]
    path.write_bytes(msgspec.json.encode({"type": "FeatureCollection", "features": features}))
