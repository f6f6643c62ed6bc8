"""Keeps a boat in water of `min_depth_m`, by its own sounder and by the live map."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import replace
from itertools import islice
from statistics import median

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import fill, free_centres
from fieldswarm.arrays import Floats, Ints, Point
from fieldswarm.core.sampling import SOONEST
from fieldswarm.mapping.cells import cell_of, covering, depth_inside, nearest_point, resampled
from fieldswarm.mapping.live_map import MapSnapshot, streams_of, thinned_samples
from fieldswarm.mapping.screening import FAULT_DEVIATIONS, RunningScreen
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.allotment import SQUARES
from fieldswarm.navigation.bed import DEEP, UNSOUNDED_SHARE, Bed
from fieldswarm.navigation.follower import CREEP
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import bearing, project, split, towards
from fieldswarm.navigation.sweep import as_line
from fieldswarm.navigation.track import MOST_REMEMBERED, Track
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.records import Kind, Samples
from fieldswarm_bridge.protocols import Reading

STEEPEST = 0.5  # the slope of the bed that a boat is ready for
FLOOR = 0.65  # of the least depth, where it must have stopped
COMFORT = 1.4  # of the least depth, under which a boat is slow: it backs off to there, and keeps off such a shelf
SPEAKS_FOR = 3  # steps of the lattice, around a sounding
SHELVES = (0.8, 0.4)  # of its speed: a way home goes round water that leaves a boat less, if that is quicker
LONGEST_DOUBT_S = 45.0  # after which an unlikely depth is believed
_NOISE = 0.15  # of the least depth: what noise may add to the change between readings
_FINE_M = 0.02  # a sounder that shows changes this small does not repeat itself unless it is stuck
_TRACK_POINTS = 16  # over which it may back off
_BED_CELLS = 40_000  # at most


class Sounder:
    """A bound on the depth under the boat. It shrinks with the distance from the last reading that is believed."""

    def __init__(self, vehicle: Vehicle, period_s: float) -> None:
        self.vehicle = vehicle  # as it has been learnt so far
        self._period_s = period_s
        self._least_m = vehicle.fleet.min_depth_m or 0.0
        self.launch_depth_m: float | None = None
        self.depth_m = 0.0  # the last that it believed
        self._since_m = self._since_last_m = 0.0  # driven since then, and since the last reading
        self._latest_m = math.nan  # the last reading, believed or not
        self._screen = RunningScreen(is_depth=True, usual_confidence=1.0)
        self.track = Track()
        self._slope = 0.0
        self._fine = self._coarse = self._doubted = False
        self._at_s = self._believed_at_s = -math.inf
        self._doubted_s = 0.0  # of running time

    @property
    def dead(self) -> bool:
        """It has given nothing, not even an unlikely depth, that the boat could go on by."""
        return self._doubted_s > LONGEST_DOUBT_S + 5 * self._period_s

    def update(self, time_s: float, place: Point, driven_m: float, readings: Iterable[Reading], onward: bool) -> None:
        if onward and self.depth_m:
            self.track.extend(place, self.vehicle.reach_m, self.depth_m)
        self._since_m += driven_m
        self._since_last_m += driven_m
        self._doubted_s += self.vehicle.period_s
        for reading in readings:
            if time_s - self._at_s > SOONEST * self._period_s:
                self._take(reading, time_s)

    def recall(self, soundings: Iterable[tuple[Point, float]]) -> None:
        """After a restart it needs its way back to deep water, without the shallows that it backed out of."""
        for place, depth_m in soundings:
            if depth_m >= self._least_m:
                self.track.extend(place, self.vehicle.reach_m, depth_m)

    def _take(self, reading: Reading, time_s: float) -> None:
        """It is screened as for the map. The prediction is the last depth, to within what the steepest bed can do."""
        depth_m = reading.value
        change_m = abs(depth_m - self._latest_m)
        overdue = time_s - self._believed_at_s > LONGEST_DOUBT_S
        self._fine |= 0 < change_m < _FINE_M
        self._coarse |= overdue and change_m == 0
        if not depth_m > 0 or (change_m == 0 and (self._fine or not self._coarse)):  # a repeat may be no news
            return
        if overdue:
            self._screen = RunningScreen(is_depth=True, usual_confidence=1.0)
        noise_m = _NOISE * max(self._least_m, self.depth_m / 3)
        possible_m = STEEPEST * self._since_last_m + noise_m
        surprise = FAULT_DEVIATIONS * (depth_m - (self.depth_m or depth_m)) / possible_m
        readings = np.array([[depth_m], [reading.confidence], [1.0]])
        (believed,), (doubted,) = self._screen.take(readings, np.array([surprise]))
        # A false depth grounds a boat, so it also waits for one that is steady, and that the bed can have reached.
        too_deep = depth_m > self.depth_m + 1.3 * STEEPEST * self._since_m + noise_m
        if believed and not overdue and (too_deep or (self._doubted and change_m > possible_m)):
            believed = False
            doubted = True
        if not (believed or doubted):
            return
        self._at_s = time_s
        self._latest_m = depth_m
        self._since_last_m = 0.0
        self._doubted = doubted
        if believed:
            # The slope is averaged over twice the margin, since a slow boat's readings differ mostly by noise.
            rise_m = min(self.depth_m - depth_m, STEEPEST * self._since_m + noise_m) if self.depth_m else 0.0
            baseline_m = 2 * max(self._since_m, self.vehicle.margin_m)
            self._slope = min(STEEPEST, self._slope + (rise_m - self._slope * self._since_m) / baseline_m)
            self.depth_m = depth_m
            self.launch_depth_m = self.launch_depth_m or depth_m
            self._since_m = 0.0
            self._believed_at_s = time_s
            self._doubted_s = 0.0

    def safe_speed_m_s(self, least_m: float, flow_m_s: float = 0.0) -> float:
        """From which it can stop in time, with the flow on its beam. It may always creep on from a fresh depth."""
        vehicle = self.vehicle
        bound_m = min(self.depth_m - STEEPEST * self._since_m, self._latest_m if self._doubted else math.inf)
        fresh = self.depth_m and not self._doubted and self._since_m < vehicle.margin_m / 4
        # If its computer dies it runs on for longer, which is allowed for on the slope that it has lately sounded.
        rise_s = max(STEEPEST * vehicle.delay_s, abs(self._slope) * (vehicle.fleet.run_on_s + vehicle.fleet.response_s))
        speed_m_s = (bound_m - FLOOR * least_m) / (rise_s + STEEPEST * vehicle.period_s)
        return max(speed_m_s - flow_m_s, CREEP * vehicle.fleet.speed_m_s if fresh else 0.0)

    def way_back(self, least_m: float, flow_m_s: float = 0.0) -> list[Point]:
        """Along its track to deeper water, if it is about to have too little; otherwise empty."""
        slope = max(0.0, self._slope)
        least_m += slope * flow_m_s * self.vehicle.quarter_turn_s  # the flow carries it on while it turns to face that
        if self._since_m or self.depth_m - slope * 2 * self.vehicle.margin_m >= least_m:
            return []
        track = list(islice(reversed(self.track.points), _TRACK_POINTS))
        track = track[1:] or track  # the last point is hardly a step back
        wanted_m = min(COMFORT * least_m, max((depth_m for _, depth_m in track), default=0.0))
        if wanted_m < self.depth_m + _NOISE * least_m:  # it was launched in the shallows, and has met nothing better
            return []
        count = 1 + next(index for index, (_, depth_m) in enumerate(track) if depth_m >= wanted_m)
        for _ in range(count):
            self.track.points.pop()
        return [place for place, _ in track[:count]]

    def off_its_track(self, centre: Point, here: Point, room_m: float) -> Point:
        """The centre of a shoal, moved off the deep water that it passed earlier, which may be its only way back."""
        earlier = islice(reversed(self.track.points), _TRACK_POINTS, None)
        deep = [place for place, depth_m in earlier if depth_m >= COMFORT * self._least_m]
        if not (covered := [place for place in deep if math.dist(place, centre) < room_m]):
            return centre
        leg = sorted(covered, key=lambda place: math.dist(place, here))[:2]
        abreast = split(leg, project(leg, here, math.inf))[1][0]
        moved = towards(abreast, bearing(abreast, here), room_m)
        is_behind = math.cos(bearing(here, moved) - bearing(here, centre)) < -0.5
        return centre if is_behind else moved


def latest_soundings(log: Log, robot: str, channel: int, records: int = MOST_REMEMBERED) -> list[tuple[Point, float]]:
    """The places and depths among this many of the robot's last records, oldest first."""
    tails = [own.between(own.end - records, own.end) for key, own in log.streams.items() if key[0] == robot]
    return [
        ((x_m, y_m), value)
        for _, x_m, y_m, value, _, own, kind in sorted(row for tail in tails for row in tail.tolist())
        if kind == Kind.SAMPLE and own == channel and value > 0
    ]


def latest_depth_m(log: Log, robot: str, channel: int) -> float:
    """The middle one of the robot's last few soundings; infinite if it has none."""
    depths_m = [depth_m for _, depth_m in latest_soundings(log, robot, channel, 8)]
    return float(median(depths_m[-3:] or [math.inf]))


def speed_shares(vehicle: Vehicle, depths_m: Floats, flow_m_s: float) -> Floats:
    """Of its speed, that `Sounder` leaves a boat over a gentle bed of these depths, with a reading every second."""
    fleet = vehicle.fleet
    room_m = (depths_m - FLOOR * (fleet.min_depth_m or 0.0)) / STEEPEST
    stopping_s = vehicle.delay_s + vehicle.period_s + 0.5
    return np.clip((room_m / stopping_s - flow_m_s) / fleet.speed_m_s, CREEP, 1)


def sloping_m(cells: Area, offshore_m: Floats, soundings: Samples, nearest: Ints) -> Floats:
    """The depth of each free cell, if the bed falls evenly from the shore to its nearest sounding."""
    sounded_at_m = offshore_m[cell_of(cells, soundings.points[nearest])]
    return np.asarray(soundings.values[nearest] * offshore_m[cells.free] / sounded_at_m)


def likely_bed(log: Log, earlier: Samples, channel: int, site: InflatedGrid, vehicle: Vehicle, flow_m_s: float) -> Bed:
    soundings = thinned_samples(streams_of(log), channel, earlier)[0]
    soundings = soundings.select(soundings.values > 0)
    if not len(soundings):
        return DEEP
    cells = covering(site.area, max(site.clearance_m, math.sqrt(math.prod(site.area.size_m) / _BED_CELLS)))
    water = replace(cells, free=resampled(site.area, cells))
    centres = free_centres(cells)
    nearest, away_m = nearest_point(cells, soundings.points, centres)
    depths_m = sloping_m(cells, depth_inside(water) + cells.cell_m / 2, soundings, nearest)
    shares = speed_shares(vehicle, depths_m, flow_m_s)
    shares = np.minimum(shares, np.where(away_m > SPEAKS_FOR * cells.cell_m, UNSOUNDED_SHARE, 1))
    radius_m = max(0.0, cells.cell_m - site.clearance_m)
    shelves = (as_line(centres[water.free.ravel() & (shares < share)]) for share in SHELVES)
    return Bed(fill(cells, 1 / shares), [Ground.join(Ground([at], radius_m) for at in shelf) for shelf in shelves])


def shallow_places(
    snapshot: MapSnapshot, channel: int, site: InflatedGrid, least_m: float, homes: Sequence[Point]
) -> list[Point]:
    """Where the map expects too little water beside a shallow sounding, on a lattice too fine to pass through."""
    samples = snapshot.samples(channel)[0]
    shoal = samples.points[samples.values < COMFORT * least_m]
    if not len(shoal) or (surface := snapshot.surface(channel)) is None:
        return []
    area = site.area
    pitch_m = max(1.3 * site.clearance_m, math.sqrt(area.free_m2 / SQUARES))
    steps = np.arange(-SPEAKS_FOR, SPEAKS_FOR + 1)
    around = np.stack(np.meshgrid(steps, steps), -1).reshape(-1, 2)
    cells = np.unique(np.round(shoal / pitch_m), axis=0)[:, None] + around[np.hypot(*around.T) <= SPEAKS_FOR]
    points = np.unique(cells.reshape(-1, 2), axis=0) * pitch_m
    points = points[area.contains(points)]
    points = points[surface.predict(points)[0] < least_m]
    # No boat's track is closed, since that may be its only way back.
    passed = np.concatenate([np.reshape(homes, (-1, 2)), samples.points[samples.values > least_m]]) @ [1, 1j]
    free_m = site.clearance_m + 2 * site.slack_m
    return [(x_m, y_m) for x_m, y_m in points.tolist() if np.abs(passed - complex(x_m, y_m)).min() > free_m]


def travelled_water(log: Log, site: InflatedGrid) -> Ground:
    """Where the fleet's boats have been, and so found water enough."""
    tracks = log.tracks()
    lines = []
    for robot in range(len(tracks.names)):
        line: list[Point] = []
        for x_m, y_m in tracks.points[tracks.robots == robot].tolist():
            if not line or math.dist(line[-1], (x_m, y_m)) > site.slack_m:
                line.append((x_m, y_m))
        lines.append(Ground(line, site.clearance_m + 2 * site.slack_m))
    return Ground.join(lines)
