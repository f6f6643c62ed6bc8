"""Reads an area or a grid from whichever kind of file holds it."""

from dataclasses import replace
from pathlib import Path

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.frame import Frame
from fieldswarm.area.grid import Grid
from fieldswarm.config.mission import SensorTable
from fieldswarm.desktop.formats.depths import positive_down
from fieldswarm.desktop.formats.rasters import MAX_RASTER_BYTES, read_raster
from fieldswarm.desktop.formats.text import read_text
from fieldswarm.errors import InputError

_RASTERS = (".asc", ".txt", ".tif", ".tiff")
_OCCUPANCY_MAPS = (".yaml", ".yml")
_BOUNDARIES = (
".geojson", ".json", ".kml", ".kmz", ".shp", ".gpkg", ".gpx", ".gml", ".fgb", ".zip",
    ".plan", ".poly", ".fen", ".fence", ".waypoints",
)  # fmt: skip


def read_area(path: Path, radius_m: float | None = None, crs: str | None = None) -> Area:
    """`site.kml#Pond` picks one polygon.

    `radius_m`, a robot's, sets how fine a boundary's cells are; it is 0 where nothing drives.
    `crs` places a raster that does not say where it lies.
    """
    choice = None
    if not path.exists() and "#" in path.name:
        name, _, choice = path.name.partition("#")
        path = path.parent / name
    suffix = path.suffix.lower()
    if suffix == ".txt" and read_text(path, MAX_RASTER_BYTES).lstrip().startswith("QGC WPL"):
        suffix = ".fence"
    if suffix in _RASTERS:
        grid, frame = read_raster(path, None, crs)
        area = Area(np.isfinite(grid.values), grid.origin, grid.cell_m, frame)
    elif suffix in _OCCUPANCY_MAPS:
        from fieldswarm.desktop.formats.occupancy import read_occupancy

        area = read_occupancy(path)
    elif suffix in _BOUNDARIES:
        from fieldswarm.desktop.formats.boundary import read_boundary

        area = read_boundary(path, choice, radius_m)
    else:
        if suffix in (".pgm", ".png"):
            raise InputError(f"{path}: a picture has no scale; name the YAML file that describes it")
        kinds = ", ".join(_RASTERS + _OCCUPANCY_MAPS + _BOUNDARIES)
        raise InputError(f"{path}: not a kind of file that holds an area; use one of {kinds}")
    if not area.free.any():
        raise InputError(f"{path}: no cell is free; check its thresholds, or draw a wider site")
    return area


def read_grid(path: Path, frame: Frame | None = None) -> Grid:
    """A raster's values. One that has a place on the Earth is brought into `frame`, if that is given."""
    if path.suffix.lower() not in _RASTERS:
        raise InputError(f"{path}: not a raster; use one of {', '.join(_RASTERS)}")
    return read_raster(path, frame)[0]


def read_field(path: Path, frame: Frame | None, sensor: SensorTable) -> Grid:
    """What a rehearsal's sensor is to read."""
    grid = read_grid(path, frame)
    return replace(grid, values=positive_down(grid.values, sensor, path))
