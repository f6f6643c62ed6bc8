"""Keeps a boat in water of `min_depth_m`, by its own sounder and by the live map."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from fieldswarm.arrays import Floats, Ints, Point
from fieldswarm.area.area import Area
from fieldswarm.navigation._native import nearest_true
from fieldswarm.mapping.live_map import MapSnapshot
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm_bridge.protocols import Reading

STEEPEST = 0.5  # the slope of the bed that a boat is ready for
FLOOR = 0.65  # of the least depth, where it must have stopped
COMFORT = 1.4  # of the least depth, under which the map closes ground, since a boat is slow there
SHELF_REACHES = 20  # how far along a shore a sounding speaks
LONGEST_DOUBT = 45  # readings in a row, after which an unlikely depth is believed
_JUMP = 0.15  # of the least depth: what noise may add to the change between readings


class Sounder:
    """A bound on the depth under the boat. It shrinks with the distance from the last reading that is believed."""

    def __init__(self, vehicle: Vehicle, period_s: float) -> None:
        self._vehicle, self._period_s = vehicle, period_s
        self._least_m = vehicle.fleet.min_depth_m or 0.0
        self.launch_depth_m: float | None = None
        self.depth_m = 0.0  # the last that it believed
        self._since_m = self._since_last_m = 0.0  # driven since then, and since the last reading
        self._last_m, self._doubts, self._slope = math.nan, 0, 0.0
        self._at_s = -math.inf

    def update(self, time_s: float, driven_m: float, readings: Iterable[Reading]) -> None:
        self._since_m, self._since_last_m = self._since_m + driven_m, self._since_last_m + driven_m
        for reading in readings:
            if reading.value > 0 and not reading.confidence < 0.5 and time_s - self._at_s > 0.75 * self._period_s:
                self._at_s = time_s
                self._take(reading.value)

    def _take(self, depth_m: float) -> None:
        """A run of bad readings begins with a jump that no bed explains, or repeats itself; it ends with another."""
        noise_m, last_m, step_m = _JUMP * max(self._least_m, depth_m / 3), self._last_m, self._since_last_m
        jumped = abs(depth_m - last_m) > 1.3 * STEEPEST * step_m + noise_m
        ended = jumped or depth_m != last_m and abs(depth_m - self.depth_m) < 2 * noise_m
        likely = abs(depth_m - self.depth_m) <= 1.3 * STEEPEST * self._since_m + noise_m
        suspect = not (ended and likely) if self._doubts else jumped or depth_m == last_m
        self._last_m, self._since_last_m = depth_m, 0.0
        self._doubts = self._doubts + 1 if suspect and self._doubts < LONGEST_DOUBT / self._period_s else 0
        if not self._doubts:
            slope = (self.depth_m - depth_m) / max(self._since_m, 4 * noise_m)
            self._slope = (self._slope + min(slope, STEEPEST)) / 2
            self.depth_m, self._since_m = depth_m, 0.0
            self.launch_depth_m = self.launch_depth_m or depth_m

    def limits(self, least_m: float) -> tuple[float, bool]:
        """The speed from which it can stop in time, and whether it should turn away now."""
        vehicle = self._vehicle
        bound_m = min(self.depth_m - STEEPEST * self._since_m, self._last_m if self._doubts else math.inf)
        speed_m_s = max(0.0, bound_m - FLOOR * least_m) / STEEPEST / (vehicle.delay_s + vehicle.period_s)
        coming_m = self.depth_m - max(0.0, self._slope) * 2 * vehicle.margin_m
        if self.depth_m and not self._doubts and self._since_m < vehicle.margin_m / 4 and self._slope <= 0:
            speed_m_s = max(speed_m_s, vehicle.fleet.speed_m_s / 6)  # it may always creep towards deeper water
        return speed_m_s, bool(self.depth_m) and not self._since_m and coming_m < least_m and self._slope > 0


def shallow_places(
    snapshot: MapSnapshot, channel: int, site: InflatedGrid, least_m: float, homes: Sequence[Point]
) -> list[Point]:
    """Where the map expects too little water, on a lattice too fine to pass through. No boat's track is among them."""
    if (surface := snapshot.surface(channel)) is None:
        return []
    area, reach_m = site.area, site.clearance_m
    pitch_m = max(1.3 * reach_m, math.sqrt(area.free_m2 / 3000))
    x, y = np.meshgrid(
        *(origin + np.arange(pitch_m / 2, side, pitch_m) for origin, side in zip(area.origin, area.size_m, strict=True))
    )
    points = np.column_stack([x.ravel(), y.ravel()])
    points = points[area.contains(points)]
    mean, deviation = surface.predict(points)
    samples, slow_m = snapshot.samples(channel)[0], COMFORT * least_m
    samples = samples.select(slice(None, None, len(samples) // 2000 + 1))
    # A shelf runs along a shore much further than the map can see, so soundings as far offshore speak for it too.
    shore = np.stack(np.unravel_index(nearest_true(~np.pad(area.free, 1)), np.add(area.free.shape, 2)), -1)
    offshore_m, sounded_m = (_offshore_m(area, shore, places) for places in (points, samples.points))
    passed = np.concatenate([np.reshape(homes, (-1, 2)), samples.points[samples.values > least_m]])
    places = []
    for index in np.flatnonzero(mean - 2 * deviation < slow_m):
        near = np.hypot(*(samples.points - points[index]).T) < SHELF_REACHES * reach_m
        alike = samples.values[near & (np.abs(sounded_m - offshore_m[index] - reach_m / 2) < reach_m)]
        expected_m = np.median(alike) if len(alike) > 4 and deviation[index] > least_m / 5 else mean[index]
        if expected_m < slow_m and np.hypot(*(passed - points[index]).T).min() > reach_m + 2 * site.slack_m:
            places.append((float(points[index, 0]), float(points[index, 1])))
    return places


def _offshore_m(area: Area, shore: Ints, points: Floats) -> Floats:
    cells = np.clip(area.cells(points) + 1, 0, np.array(shore.shape[:2]) - 1)
    return np.asarray(np.hypot(*(shore[cells[:, 0], cells[:, 1]] - cells).T) * area.cell_m)
