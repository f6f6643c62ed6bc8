"""ESRI ASCII grids and GeoTIFFs, brought to square metric cells."""

import math
import re
import warnings
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from fieldswarm.area.area import MAX_CELLS
from fieldswarm.area.frame import Frame, utm_crs
from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Floats
from fieldswarm.desktop.formats.text import check_size, read_text
from fieldswarm.errors import InputError, InputWarning

MAX_RASTER_BYTES = 500_000_000
_HEADER_LINE = re.compile(r"\s*(ncols|nrows|[xy]llc(?:orner|enter)|cellsize|d[xy]|nodata_value)\s+(\S+)", re.I)
_USUAL_NODATA = -9999.0  # where a file names none
_HUGE = 1e30  # the ends of the 32-bit range mark gaps too, and the header may round them otherwise
_MAX_SCALE_ERROR = 0.001  # UTM's own, within its zone
_MAX_OWN_SCALE_ERROR = 0.005  # a raster keeps its own system up to here, since places in a mission are given in it
_MAX_DATUM_ERROR_M = 1.0

# Values with the first row north, GDAL's six placing coefficients (a, b, c, d, e, f), and the CRS if known.
Placed = tuple[Floats, tuple[float, ...], str | None]


def read_raster(path: Path, frame: Frame | None = None, stated_crs: str | None = None) -> tuple[Grid, Frame | None]:
    """The raster in `frame`, or else in its own projection if that is metric, or else in UTM."""
    values, placing, crs = _read_tiff(path) if path.suffix.lower() in (".tif", ".tiff") else _read_ascii(path)
    crs = crs or stated_crs
    values[~(np.abs(values) < _HUGE)] = np.nan
    if np.isnan(values).all():
        raise InputError(f"{path}: no cell holds data; check its nodata value")
    width, shear_x, west, shear_y, height, north = placing
    if crs is None and abs(width) < 0.002 and abs(west) <= 360 and abs(north) <= 90 and max(abs(west), abs(north)) > 2:
        raise InputError(f"{path}: cells of {width:g} look like degrees; add its .prj file, or use a GeoTIFF")
    target = crs and (frame.crs if frame else _own_metric_crs(path, crs, west, north))
    if target != crs or shear_x or shear_y or width <= 0 or not math.isclose(width, -height, rel_tol=1e-6):
        grid = _warp(path, (values, placing, crs), target)
    else:
        grid = Grid(np.ascontiguousarray(values[::-1]), (west, round(north - len(values) * width, 9)), width)
    rows, columns = grid.values.shape
    return grid, Frame.fit(target, grid.origin, (columns * grid.cell_m, rows * grid.cell_m)) if target else None


def check_cells(path: Path, rows: float, columns: float) -> None:
    if not (rows >= 1 and columns >= 1 and rows * columns <= MAX_CELLS):
        raise InputError(f"{path}: {columns:g} x {rows:g} cells, where 1 to {MAX_CELLS:,} fit; crop or coarsen it")


def _read_ascii(path: Path) -> Placed:
    text = read_text(path, MAX_RASTER_BYTES)
    # One cell holds one number, so a comma between digits is decimal unless points are.
    text = text.replace(",", " " if "." in text else ".")
    header = {}
    start = 0
    try:
        while line := _HEADER_LINE.match(text, start):
            header[line[1].lower()] = float(line[2])
            start = line.end()
        rows = header["nrows"]
        columns = header["ncols"]
        width, height = (header[key] if key in header else header["cellsize"] for key in ("dx", "dy"))
        west = header["xllcenter"] - width / 2 if "xllcenter" in header else header["xllcorner"]
        south = header["yllcenter"] - height / 2 if "yllcenter" in header else header["yllcorner"]
        check_cells(path, rows, columns)
        values = np.concatenate([np.empty(0), *(np.array(row.split(), float) for row in text[start:].splitlines())])
    except KeyError as error:
        raise InputError(f"{path}: the header lacks `{error.args[0]}`; is this an ESRI ASCII grid?") from error
    except InputError:
        raise
    except ValueError as error:
        raise InputError(f"{path}: {error}; a grid holds numbers only") from error
    if not (width > 0 and height > 0 and math.isfinite(width + height + west + south)):
        raise InputError(f"{path}: `cellsize` must be above 0 and the corner finite; correct the header")
    if len(values) != int(rows) * int(columns):
        raise InputError(f"{path}: {len(values)} values for {columns:g} x {rows:g} cells; is the file cut short?")
    values[values == header.get("nodata_value", _USUAL_NODATA)] = np.nan
    return values.reshape(int(rows), -1), (width, 0, west, 0, -height, south + rows * height), _projection_beside(path)


def _read_tiff(path: Path) -> Placed:
    import rasterio

    check_size(path, 20 * MAX_RASTER_BYTES)
    try:
        with warnings.catch_warnings(action="ignore"), rasterio.open(path, driver="GTiff") as file:
            check_cells(path, file.height, file.width)
            if file.transform.is_identity:
                raise InputError(f"{path}: the picture has no coordinates; export it as a GeoTIFF")
            values = file.read(1, masked=True).astype(float).filled(np.nan)
            if file.nodata is None:
                values[values == _USUAL_NODATA] = np.nan
            values = values * file.scales[0] + file.offsets[0]
            return values, tuple(file.transform)[:6], crs_name(path, file.crs.to_wkt()) if file.crs else None
    except rasterio.errors.RasterioError as error:
        raise InputError(f"{path}: not a readable GeoTIFF ({error}); export it again") from error


def crs_name(source: object, definition: str) -> str | None:
    """`EPSG:32615` or WKT, or None for a system that has no place on the Earth."""
    import pyproj

    try:
        crs = pyproj.CRS(definition).to_2d()
    except pyproj.exceptions.CRSError as error:
        raise InputError(
            f"{source}: the coordinate system is unknown or unreadable; give one like EPSG:32615"
        ) from error
    if not (crs.is_projected or crs.is_geographic):
        return None
    return f"EPSG:{code}" if (code := crs.to_epsg()) else crs.to_wkt()


def metric_crs(wanted: str | None, longitude: float, latitude: float) -> str:
    """The wanted system if at this place it is as true to the metre as UTM, or else UTM."""
    if wanted and abs(_area_error(wanted, longitude, latitude)) < 2 * _MAX_SCALE_ERROR:
        return wanted
    return utm_crs(longitude, latitude)


def _area_error(crs: str, longitude: float, latitude: float) -> float:
    """The share by which areas are too large here. It is infinite where shapes are mirrored or stretched."""
    from pyproj import Geod, Transformer

    longitudes, latitudes, _ = Geod(ellps="WGS84").fwd([longitude] * 3, [latitude] * 3, [0, 90, 0], [0, 1, 1])
    x, y = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(longitudes, latitudes)
    east = complex(x[1] - x[0], y[1] - y[0])
    north = complex(x[2] - x[0], y[2] - y[0])
    return abs(east * north) - 1 if abs(north - 1j * east) < 2 * _MAX_OWN_SCALE_ERROR else math.inf


def warn_of_datum(source: str, crs: str, longitude: float, latitude: float) -> None:
    """Robots and logs give WGS 84, and PROJ may know the shift from another datum only roughly."""
    from pyproj import CRS, Transformer
    from pyproj.exceptions import ProjError

    if not (abs(longitude) <= 180 and abs(latitude) <= 90):
        return
    shift = Transformer.from_crs("EPSG:4326", crs, always_xy=True)
    shift.transform(longitude, latitude)
    error_m = shift.accuracy
    if error_m < 0:  # PROJ chooses among several shifts by the place
        with suppress(ProjError):
            error_m = shift.get_last_used_operation().accuracy
    if not 0 <= error_m <= _MAX_DATUM_ERROR_M:
        known = f"known only to {error_m:g} m" if error_m > 0 else "of unknown accuracy"
        message = (
            f"The shift from the datum of {source} ({CRS(crs).name}) to WGS 84 is {known}, so its places may be off "
            "against a GNSS receiver's. Where that matters, convert it to WGS 84 with your own survey's parameters."
        )
        warnings.warn(message, InputWarning, 1)


def _own_metric_crs(path: Path, crs: str, x: float, y: float) -> str:
    from pyproj import Transformer

    longitude, latitude = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(x, y)
    if not (math.isfinite(longitude) and abs(latitude) < 89):
        raise InputError(f"{path}: its corner ({x:g}, {y:g}) has no place in its coordinate system; correct that")
    warn_of_datum(path.name, crs, longitude, latitude)
    error = _area_error(crs, longitude, latitude)
    if not abs(error) < 2 * _MAX_OWN_SCALE_ERROR:
        return utm_crs(longitude, latitude)
    if abs(error) > 2 * _MAX_SCALE_ERROR:
        message = (
            f"The projection of {path.name} makes areas and volumes {100 * abs(error):.1f} % too "
            f"{'large' if error > 0 else 'small'} here. For true ones, convert it to {utm_crs(longitude, latitude)}."
        )
        warnings.warn(message, InputWarning, 1)
    return crs


def _projection_beside(path: Path) -> str | None:
    for projection in filter(Path.exists, map(path.with_suffix, (".prj", ".PRJ"))):
        definition = read_text(projection, 10**6)
        if definition.lstrip().lower().startswith("projection"):  # Arc/Info's form, which only GDAL reads
            import rasterio

            with suppress(rasterio.errors.RasterioError), rasterio.open(path, driver="AAIGrid") as file:
                definition = file.crs.to_wkt() if file.crs else definition
        return crs_name(projection, definition)
    return None


def _warp(path: Path, source: Placed, target: str | None) -> Grid:
    from rasterio import Affine, warp

    values, placing, crs = source
    # A local raster needs only squaring, for which any one projection on both sides will do.
    systems: dict[str, Any] = {"src_crs": crs or "EPSG:3857", "dst_crs": target or "EPSG:3857"}
    rows, columns = values.shape
    corners = np.reshape(placing, (2, 3)) @ [(0, columns, columns, 0), (0, 0, rows, rows), (1, 1, 1, 1)]
    outline = np.array(warp.transform(*systems.values(), *corners)).T
    cell_m = float(min(math.dist(outline[0], outline[1]) / columns, math.dist(outline[1], outline[2]) / rows))
    west, south = outline.min(0).tolist()
    shape = np.ceil(np.ptp(outline, axis=0)[::-1] / cell_m - 1e-6)
    check_cells(path, *shape)
    warped = np.full(shape.astype(int), np.nan)
    warp.reproject(
        values,
        warped,
        src_transform=Affine(*placing),
        dst_transform=Affine(cell_m, 0, west, 0, -cell_m, south + len(warped) * cell_m),
        src_nodata=np.nan,
        dst_nodata=np.nan,
        resampling=warp.Resampling.bilinear,
        **systems,
    )
    return Grid(np.ascontiguousarray(warped[::-1]), (west, south), cell_m)
