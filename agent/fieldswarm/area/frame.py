"""Ties an area's metric frame to the Earth.

The desktop fits cubics to the real projection, so a robot converts its fixes with no GIS library.
"""

import math

import msgspec
import numpy as np

from fieldswarm.arrays import Floats, Point

_TERMS = 10
_BLOCK = 4096
_MIN_REACH_M = 2000.0
METRES_PER_DEGREE = 111_320.0


class Frame(msgspec.Struct, frozen=True):
    crs: str  # `EPSG:32615`, or WKT
    centre_deg: Point  # longitude, latitude
    centre_m: Point
    reach_deg: Point  # the fit holds this far from the centre
    reach_m: float
    to_metres: tuple[Point, ...]
    to_degrees: tuple[Point, ...]

    def __post_init__(self) -> None:
        if not len(self.to_metres) == len(self.to_degrees) == _TERMS or min(*self.reach_deg, self.reach_m) <= 0:
            raise ValueError("the frame's polynomials are malformed")

    @classmethod
    def fit(cls, crs: str, origin: Point, size_m: Point) -> "Frame":
        """The frame of the rectangle with this south-west corner, in a projection whose unit is the metre."""
        from pyproj import Transformer

        unproject = Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
        x = origin[0] + size_m[0] / 2
        y = origin[1] + size_m[1] / 2
        longitude, latitude = unproject(x, y)
        reach_m = max(*size_m, _MIN_REACH_M)
        north_deg = reach_m / METRES_PER_DEGREE
        reach_deg = north_deg / math.cos(math.radians(latitude)), north_deg
        metres = np.mgrid[-1:1:9j, -1:1:9j].reshape(2, -1).T
        degrees = _wrapped(np.column_stack(unproject(*(metres * reach_m + (x, y)).T)) - (longitude, latitude))
        degrees /= reach_deg
        return cls(crs, (longitude, latitude), (x, y), reach_deg, reach_m, _fit(degrees, metres), _fit(metres, degrees))

    def points(self, degrees: Floats) -> Floats:
        """Rows of (longitude, latitude) as points."""
        scaled = _wrapped(degrees - self.centre_deg) / self.reach_deg
        return np.asarray(_cubic(scaled, self.to_metres) * self.reach_m + self.centre_m)

    def degrees(self, points: Floats) -> Floats:
        """Points as rows of (longitude, latitude)."""
        scaled = (points - self.centre_m) / self.reach_m
        return _wrapped(_cubic(scaled, self.to_degrees) * self.reach_deg + self.centre_deg)

    def project(self, longitude: float, latitude: float, bearing_deg: float) -> tuple[float, float, float]:
        """A fix, with its bearing clockwise from true north, as x, y and a heading anticlockwise from x."""
        here, northward = self.points(np.array([(longitude, latitude), (longitude, latitude + 1e-5)]))
        north_rad = math.atan2(northward[1] - here[1], northward[0] - here[0])
        return float(here[0]), float(here[1]), math.remainder(north_rad - math.radians(bearing_deg), math.tau)


def utm_crs(longitude: float, latitude: float) -> str:
    return f"EPSG:{(32601 if latitude >= 0 else 32701) + int((longitude + 180) // 6) % 60}"


def _wrapped(degrees: Floats) -> Floats:
    return np.asarray(degrees - 360 * np.rint(degrees / 360))


def _terms(scaled: Floats) -> list[Floats]:
    """Only the linear terms grow beyond the fit, so a distant fix can never fold back into the area."""
    x, y = np.clip(scaled, -2, 2).T
    xx = x * x
    xy = x * y
    yy = y * y
    return [np.ones_like(x), *scaled.T, xx, xy, yy, xx * x, xx * y, x * yy, y * yy]


def _cubic(scaled: Floats, factors: tuple[Point, ...]) -> Floats:
    """In blocks that fit the processor's cache."""
    rows = scaled.reshape(-1, 2)
    blocks = [np.array(_terms(rows[first : first + _BLOCK])).T @ factors for first in range(0, len(rows) or 1, _BLOCK)]
    return np.concatenate(blocks).reshape(scaled.shape)


def _fit(source: Floats, target: Floats) -> tuple[Point, ...]:
    return tuple((float(a), float(b)) for a, b in np.linalg.lstsq(np.array(_terms(source)).T, target)[0])
