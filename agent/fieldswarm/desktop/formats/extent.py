"""Draws an area around logged samples, leaving strays outside."""

import math

import numpy as np
import shapely

from fieldswarm.area.area import MAX_SIDE_M, Area
from fieldswarm.area.frame import Frame
from fieldswarm.arrays import Floats, Ints
from fieldswarm.desktop.formats.columns import FileLog
from fieldswarm.desktop.formats.rasters import metric_crs
from fieldswarm.errors import InputError

_CELLS = 400  # along the longer side
_MARGIN = 0.04  # of the longer side
_MOST_POINTS = 50_000
_LONE_SIDE_M = 25.0  # stands in where every sample is from one spot
_MIN_GROUP_SHARE = 0.2  # of the largest group; a smaller one, far away, is stray
_MIN_GNSS_REACH_M = 50.0
_MAX_REACHES = 40  # groups farther apart than this are separate sites


def area_around(logs: list[FileLog], wanted_crs: str | None) -> Area:
    """The convex hull of the samples, and a margin."""
    first = logs[0]
    for log in logs:
        if log.geographic != first.geographic:
            raise InputError(f"{first.path} and {log.path}: one is in degrees, and one in metres; give an --area")
    points = np.concatenate([log.samples.points for log in logs])
    crs = None
    points = points[:: len(points) // _MOST_POINTS or 1]  # neighbours in a long log are far closer than the margin
    points = points[np.isfinite(points).all(1)]
    if first.geographic:
        from pyproj import Transformer

        crs = metric_crs(wanted_crs, *np.quantile(points, 0.5, axis=0, method="nearest"))
        points = np.column_stack(Transformer.from_crs("EPSG:4326", crs, always_xy=True).transform(*points.T))
        points = points[np.isfinite(points).all(1)]
    reach_m = max(_reach_m(points), _MIN_GNSS_REACH_M if crs else 0.01)
    groups = _groups(points, reach_m)
    largest = max(map(len, groups))
    groups = [group for group in groups if len(group) >= _MIN_GROUP_SHARE * largest]
    points = np.concatenate(groups)
    side_m = float(np.ptp(points, axis=0).max())
    if side_m > MAX_SIDE_M or (len(groups) > 1 and side_m > _MAX_REACHES * reach_m):
        raise InputError(
            f"{first.path}: the samples are spread over {side_m / 1000:.1f} km, too far for one map; "
            "map one site at a time, or choose one with --area"
        )
    side_m = side_m or _LONE_SIDE_M
    hull = shapely.convex_hull(shapely.linestrings(np.vstack([points, points[:1]])))
    return _convex_area(shapely.get_coordinates(hull.buffer(_MARGIN * side_m)), side_m / _CELLS, crs)


def _convex_area(ring: Floats, cell_m: float, crs: str | None) -> Area:
    """The cells whose centres are inside. GDAL would take longer to load than a small map takes to fit."""
    cell_m = float(f"{cell_m:.2g}")
    west, south = (float(f"{math.floor(edge / cell_m) * cell_m:.14g}") for edge in ring.min(0))
    width_m, height_m = (ring.max(0) - (west, south)).tolist()
    x, y = (np.arange(0.5, side_m / cell_m) * cell_m for side_m in (width_m, height_m))
    rows = shapely.linestrings([[(west, south + north), (west + width_m, south + north)] for north in y])
    left, _, right, _ = shapely.bounds(shapely.intersection(rows, shapely.polygons(ring))).T[..., None] - west
    frame = Frame.fit(crs, (west, south), (width_m, height_m)) if crs else None
    return Area((x >= left) & (x <= right), (west, south), cell_m, frame)


def _distinct(points: Floats) -> tuple[Floats, Ints]:
    """As `np.unique` of rows with its inverse, which is several times quicker on complex numbers."""
    distinct, inverse = np.unique(points @ (1, 1j), return_inverse=True)
    return np.column_stack([distinct.real, distinct.imag]), inverse


def _reach_m(points: Floats) -> float:
    """How far apart two samples of one survey may lie with nothing between. A long stay counts once."""
    places, _ = _distinct(points)
    return 1.5 * float(np.median(np.linalg.norm(places - np.median(places, axis=0), axis=1)))


def _groups(points: Floats, reach_m: float) -> list[Floats]:
    """The points, split where their squares of side `reach_m` do not touch."""
    squares, square_of = _distinct(np.floor(points / reach_m))
    unseen = {(x, y): at for at, (x, y) in enumerate(squares.tolist())}
    group_of = np.empty(len(squares), np.int64)
    while unseen:
        square, group = unseen.popitem()
        group_of[group] = group
        frontier = [square]
        for x, y in frontier:
            for neighbour in [(x + east, y + north) for east in (-1, 0, 1) for north in (-1, 0, 1)]:
                if neighbour in unseen:
                    group_of[unseen.pop(neighbour)] = group
                    frontier.append(neighbour)
    labels = group_of[square_of]
    order = np.argsort(labels, kind="stable")
    return np.split(points[order], np.flatnonzero(np.diff(labels[order])) + 1)
