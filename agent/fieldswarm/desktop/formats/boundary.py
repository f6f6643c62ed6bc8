"""Turns drawn zones into free cells, or into rings to keep out of."""

import math
import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pyproj import Transformer
from rasterio import Affine, features

from fieldswarm.area.area import MAX_SIDE_M, Area
from fieldswarm.area.frame import Frame, utm_crs
from fieldswarm.arrays import Point
from fieldswarm.config.settings import suggest
from fieldswarm.desktop.formats.occupancy import read_occupancy
from fieldswarm.desktop.formats.zones import DrawnShape, read_zones
from fieldswarm.errors import InputError, InputWarning

_MIN_CELLS = 250  # along the longer side
_MAX_CELLS = 2000
_NAMES_SHOWN = 12
_MIN_CELLS_ACROSS = 60  # a narrow site
_MAX_SLIP = 0.001  # of a polygon's area
_MIN_FILL = 0.01  # polygons that fill less of their extent are separate sites


def read_boundary(path: Path, choice: str | None, radius_m: float | None) -> Area:
    """`choice` names the polygon to survey, where the file holds several sites."""
    zones = _chosen(path, read_zones(path), choice)
    if not _in_degrees(zones):
        raise InputError(f"{path}: its coordinates are not longitude, latitude; export it with its coordinate system")
    corners = shapely.get_coordinates(next(zone.shape for zone in zones if zone.role != "exclusion"))
    crs = utm_crs(*np.quantile(corners, 0.5, axis=0, method="nearest"))
    project = Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform
    zones = [zone.in_metres(lambda degrees: np.column_stack(project(*degrees.T))) for zone in zones]
    _check_one_site(path, zones)
    free = _free_shape(path, zones)
    if len(names := list(dict.fromkeys(zone.name for zone in zones if zone.role == "survey"))) > 1 and not choice:
        message = (
            f"The polygons of {path.name} were joined into one site: {', '.join(names[:_NAMES_SHOWN])}. "
            f"To take one alone, give its name, as in '{path.name}#{names[0]}'."
        )
        warnings.warn(message, InputWarning, 1)
    return _rasterize(free, crs, radius_m)


def read_keep_out(path: Path, area: Area) -> list[list[Point]]:
    """The zones of a vector file or a Nav2 mask, as rings in the area's frame, without holes and not closed."""
    site = shapely.box(*area.origin, *np.add(area.origin, area.size_m))
    if path.suffix.lower() in (".yaml", ".yml"):
        mask = read_occupancy(path, mask=True)
        outlines = features.shapes(mask.free.astype("uint8"), ~mask.free, transform=_placing(mask))
        shapes = [shapely.geometry.shape(outline) for outline, _ in outlines]
    else:
        zones = read_zones(path)
        zones = [
            zone.in_metres(area.frame.points if area.frame and _in_degrees(zones) else lambda points: points)
            for zone in zones
        ]
        if any(zone.role == "exclusion" for zone in zones):  # then the file may hold the site too
            zones = [
                zone
                for zone in zones
                if zone.role == "exclusion" or zone.shape.intersection(site).area < area.free_m2 / 2
            ]
        shapes = [shapely.make_valid(zone.shape, method="structure") for zone in zones if zone.role != "fence"]
    if not (shapes := [shape for shape in shapes if shape.intersects(site)]):
        raise InputError(
            f"{path}: it holds no zone to keep out of that lies in the area; check that both are of one site"
        )
    return [ring for shape in shapes for ring in _rings(shape)]


def without(area: Area, rings: list[list[Point]]) -> Area:
    """The area without each cell that a ring touches."""
    blocked = features.rasterize(
        map(shapely.Polygon, rings), area.free.shape, transform=_placing(area), all_touched=True
    )
    return replace(area, free=area.free & (blocked == 0))


def _rings(shape: Any) -> Iterator[list[Point]]:
    """A polygon with a hole is cut in two through it."""
    for part in shapely.get_parts(shape):
        if part.area > 0 and part.interiors:
            west, south, east, north = part.bounds
            x = shapely.Polygon(part.interiors[0]).representative_point().x
            for left, right in ((west, x), (x, east)):
                yield from _rings(part.intersection(shapely.box(left, south, right, north)))
        elif part.area > 0:
            yield part.exterior.coords[:-1]


def _placing(area: Area) -> Any:
    return Affine(area.cell_m, 0, area.origin[0], 0, area.cell_m, area.origin[1])


def _in_degrees(zones: list[DrawnShape]) -> bool:
    return bool((np.abs(shapely.get_coordinates([zone.shape for zone in zones])) <= (360, 85)).all())


def _chosen(path: Path, zones: list[DrawnShape], choice: str | None) -> list[DrawnShape]:
    zones = [zone._replace(name=zone.name or str(number)) for number, zone in enumerate(zones, 1)]
    if all(zone.role == "exclusion" for zone in zones):
        raise InputError(f"{path}: it holds no polygon to survey; draw the site as a polygon, or as a line that closes")
    if choice is None:
        return zones
    sites = [zone for zone in zones if zone.role == "survey"]
    chosen = [zone for zone in sites if zone.name.casefold() == choice.casefold()]
    chosen = chosen or [zone for zone in sites if choice.casefold() in map(str.casefold, zone.attributes)]
    if not chosen:
        raise InputError(f"{path}: no polygon is named `{choice}`; {suggest(choice, (zone.name for zone in sites))}")
    return chosen + [zone for zone in zones if zone.role != "survey"]


def _check_one_site(path: Path, zones: list[DrawnShape]) -> None:
    sites = [zone for zone in zones if zone.role == "survey"] or [zone for zone in zones if zone.role == "fence"]
    west, south, east, north = shapely.total_bounds([zone.shape for zone in sites])
    too_wide = not max(east - west, north - south) <= MAX_SIDE_M
    sparse = sum(zone.shape.area for zone in sites) < _MIN_FILL * (east - west) * (north - south)
    names = list(dict.fromkeys(zone.name for zone in sites))
    if len(names) > 1 and (too_wide or sparse):
        raise InputError(
            f"{path}: its {len(sites)} polygons are separate sites ({', '.join(names[:_NAMES_SHOWN])}); "
            f"choose one, as in '{path.name}#{names[0]}'"
        )
    if too_wide:
        raise InputError(f"{path}: the site is over {MAX_SIDE_M // 1000} km wide; look for a stray vertex")


def _free_shape(path: Path, zones: list[DrawnShape]) -> Any:
    zones = [zone._replace(shape=_valid(path, zone)) for zone in zones if math.isfinite(zone.shape.length)]
    zones.sort(key=lambda zone: -zone.shape.area)  # so that of nested contours the outermost is advised
    named = [zone for zone in zones if zone.role == "survey"]
    surveys, fences, exclusions = (
        [zone.shape for zone in zones if zone.role == role] for role in ("survey", "fence", "exclusion")
    )
    for outer, inner in shapely.STRtree(surveys).query(np.array(surveys, object), "intersects").T:
        small = surveys[inner]
        large = surveys[outer]
        if small.area < 0.99 * large.area and small.intersection(large).area > small.area / 2:
            raise InputError(
                f"{path}: polygon `{named[inner].name}` lies inside `{named[outer].name}`, and may be an obstacle or "
                f"the site; put 'exclusion' in its name, or choose the site, as in '{path.name}#{named[outer].name}'"
            )
    # An autopilot may enforce every inclusion fence at once.
    free = shapely.intersection_all([*fences, *([shapely.union_all(surveys)] if surveys else [])])
    free = free.difference(shapely.union_all(exclusions))
    if not free.area > 0:
        raise InputError(f"{path}: no ground is inside every fence and outside every exclusion zone; redraw them")
    return free


def _valid(path: Path, zone: DrawnShape) -> Any:
    """A slip of the mouse is mended. An outline that really crosses itself has no clear inside."""
    outline = shapely.make_valid(shapely.Polygon(zone.shape.exterior))
    loops = sorted(part.area for piece in shapely.get_parts(outline) for part in shapely.get_parts(piece))
    if sum(loops[:-1]) > _MAX_SLIP * sum(loops):
        raise InputError(f"{path}: the outline of polygon `{zone.name}` crosses itself; put its corners in order")
    return shapely.make_valid(zone.shape, method="structure", keep_collapsed=False)


def _rasterize(shape: Any, crs: str | None, wanted_cell_m: float | None) -> Area:
    """For a robot, a cell is free only if all of it is, so no zone is too thin to count. For a map, its centre is."""
    shape = shapely.multipolygons([part for part in shapely.get_parts(shape) if part.area > 0])
    west, south, east, north = shape.bounds
    side_m = max(east - west, north - south)
    cell_m = min(side_m / _MIN_CELLS, 2 * shape.area / shape.length / _MIN_CELLS_ACROSS, wanted_cell_m or math.inf)
    cell_m = float(f"{max(side_m / _MAX_CELLS, cell_m):.2g}")
    origin = round(math.floor(west / cell_m) * cell_m, 6), round(math.floor(south / cell_m) * cell_m, 6)
    size = math.ceil((north - origin[1]) / cell_m), math.ceil((east - origin[0]) / cell_m)
    placing = Affine(cell_m, 0, origin[0], 0, cell_m, origin[1])
    inside = features.rasterize([shape], size, transform=placing, dtype="uint8")
    edge = features.rasterize([shape.boundary], size, transform=placing, dtype="uint8", all_touched=True)
    return Area(
        inside > edge * (wanted_cell_m != 0),
        origin,
        cell_m,
        Frame.fit(crs, origin, (east - west, north - south)) if crs else None,
    )
