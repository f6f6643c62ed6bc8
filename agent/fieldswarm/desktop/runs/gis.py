"""The results of a run that has a place on the Earth, as files that a GIS opens."""

from pathlib import Path
from typing import Any

import contourpy
import msgspec
import numpy as np
import rasterio

from fieldswarm.area.frame import Frame
from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Floats
from fieldswarm.config.mission import SensorTable
from fieldswarm.desktop.report.axes import round_steps
from fieldswarm.swarm.records import Samples

_MOST_CONTOUR_STEPS = 15


def write_geotiff(grid: Grid, path: Path, frame: Frame, sensor: SensorTable) -> None:
    """Also writes the .prj file that places the ASCII grid of the same name."""
    rows, columns = grid.values.shape
    crs = rasterio.CRS.from_user_input(frame.crs)
    placing = rasterio.Affine(grid.cell_m, 0, grid.origin[0], 0, -grid.cell_m, grid.origin[1] + rows * grid.cell_m)
    with rasterio.open(
        path, "w", "GTiff", columns, rows, 1, crs, placing, "float32", nodata=np.nan, compress="deflate"
    ) as file:
        file.write(grid.values[::-1].astype(np.float32), 1)
        file.descriptions, file.units = [sensor.name], [sensor.unit]
    path.with_suffix(".prj").write_text(crs.to_wkt(version="WKT1_ESRI"), encoding="utf-8")


def write_contours(grid: Grid, path: Path, frame: Frame, sensor: SensorTable) -> None:
    features = []
    if min(grid.values.shape) > 1:
        y, x = ((np.arange(side) + 0.5) * grid.cell_m for side in grid.values.shape)
        tracer = contourpy.contour_generator(x + grid.origin[0], y + grid.origin[1], np.ma.masked_invalid(grid.values))
        for level in round_steps(np.nanmin(grid.values), np.nanmax(grid.values), _MOST_CONTOUR_STEPS):
            properties = {"value": float(f"{level:.12g}"), "name": sensor.name, "unit": sensor.unit}
            features += [_line(np.asarray(line), frame, properties) for line in tracer.lines(level)]
    _write_features(path, features)


def write_tracks(tracks: Samples, path: Path, frame: Frame) -> None:
    lines = {name: tracks.points[tracks.robots == index] for index, name in enumerate(tracks.names)}
    _write_features(path, [_line(line, frame, {"robot": name}) for name, line in lines.items() if len(line) > 1])


def _line(points: Floats, frame: Frame, properties: dict[str, Any]) -> dict[str, Any]:
    geometry = {"type": "LineString", "coordinates": frame.degrees(points).round(8).tolist()}
    return {"type": "Feature", "properties": properties, "geometry": geometry}


def _write_features(path: Path, features: list[dict[str, Any]]) -> None:
    path.write_bytes(msgspec.json.encode({"type": "FeatureCollection", "features": features}))
