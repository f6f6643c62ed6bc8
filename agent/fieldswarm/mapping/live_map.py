"""The map that a robot keeps while it works.

A job fits it to the log each time the mission has run 15 % longer. Later samples enter by rank-1 updates.
"""

import hashlib
import math
from bisect import bisect_right
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING, Any
from weakref import WeakValueDictionary

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.scatter import scatter, within_reach
from fieldswarm.arrays import Floats, Point
from fieldswarm.config.mission import Mission
from fieldswarm.mapping.fitting import REFIT_GROWTH, fit
from fieldswarm.mapping.model import Spots
from fieldswarm.mapping.readings import lengths
from fieldswarm.mapping.screening import FAULT_DEVIATIONS, RunningScreen
from fieldswarm.mapping.surface import Surface, UpdatedSurface
from fieldswarm.swarm.log import Log, StreamKey
from fieldswarm.swarm.records import RECORD, Kind, Records, Samples

if TYPE_CHECKING:
    from fieldswarm.navigation.grid import InflatedGrid

LEAST_REFIT_S = 5.0
DELIVERY_S = 2.0  # a fit waits this long for its last samples, so that peers fit the same ones
MOST_SAMPLES = 12_000  # of a channel in one fit; more are thinned, which bounds the memory
MOST_SAMPLES_FOR_TARGET = 200_000
MOST_WAITING_RECORDS = 2000  # a longer backlog, as after a silence, is left to a fit
LEAST_SAMPLES = 30  # to judge a field's roughness by
MOST_POSTERIORS = 8  # tiles whose covariance is kept
TICKS_A_REBUILD = 5  # of a covariance that was not kept, which takes as long as fifty updates
TARGET_MARGIN = 0.95  # the first estimate to fall below a target tends to be a lucky one
MOST_COVERED = 2000

Streams = dict[StreamKey, Records]
# Simulated robots share a process, and mostly fit the same samples.
_surfaces: WeakValueDictionary[bytes, Surface] = WeakValueDictionary()


def streams_of(log: Log) -> Streams:
    """These are views, which stay valid because records never change."""
    return {key: stream.between(stream.first, stream.end) for key, stream in log.streams.items()}


def thinned_samples(streams: Streams, channel: int, earlier: Samples, most: int = MOST_SAMPLES) -> tuple[Samples, int]:
    """One channel's samples, thinned to at most about `most`, and one in how many was kept."""
    earlier = earlier.of_channel(channel)
    own = {key: (rows["kind"] == Kind.SAMPLE) & (rows["channel"] == channel) for key, rows in streams.items()}
    every = (len(earlier) + sum(map(np.count_nonzero, own.values()))) // most + 1
    by_robot: dict[str, Records] = {}
    for key in sorted(streams):
        rows = streams[key][np.flatnonzero(own[key])[::every]]
        by_robot[key[0]] = np.concatenate([by_robot.get(key[0], np.empty(0, RECORD)), rows])
    earlier = earlier.select(np.sort(np.argsort(earlier.robots, kind="stable")[::every]))
    return Samples.gather(by_robot, Kind.SAMPLE).after(earlier), every


class ChannelMap:
    """One channel's fit, and the records that came after it."""

    def __init__(self, surface: Surface, channel: int, most_posteriors: int) -> None:
        self.updated = UpdatedSurface(surface, most_posteriors)
        self.model = surface.model
        self._channel = channel
        self._screens: dict[StreamKey, RunningScreen] = {}
        self._last_points: dict[StreamKey, Floats] = {}
        self._doubts: deque[list[float]] = deque(maxlen=MOST_COVERED)  # x, y and value

    def add(self, key: StreamKey, rows: Records) -> None:
        """A reading that is doubted waits for the next fit. Until then the deviation covers any that the map misses."""
        model = self.model
        rows = rows[(rows["kind"] == Kind.SAMPLE) & (rows["channel"] == self._channel)]
        if not len(rows):
            return
        points = np.column_stack([rows["x_m"], rows["y_m"]])
        values = rows["value"] - model.latest_errors.get(key[0], 0.0)
        steps_m = lengths(np.diff(points, axis=0, prepend=self._last_points.get(key, points[:1])))
        self._last_points[key] = points[-1:]
        if key not in self._screens:
            self._screens[key] = RunningScreen(model.is_depth, model.usual_confidence.get(key[0], 0.0))
        surprises = self.updated.surprises(points, values)
        readings = np.array([rows["value"], rows["confidence"], steps_m / model.tracks.stride_m])
        believed = self._screens[key].take(readings, surprises)[0]
        self.updated.add(points[believed], values[believed])
        surprising = (np.abs(surprises) > FAULT_DEVIATIONS) & ((rows["value"] != 0) | (not model.is_depth))
        self._doubts.extend(np.column_stack([points, values])[surprising].tolist())

    def predict(self, points: Floats) -> tuple[Floats, Floats]:
        doubts = np.reshape(self._doubts, (-1, 3))
        margin_m = 3 * self.model.radius_m
        low = points.min(0, initial=np.inf) - margin_m
        high = points.max(0, initial=-np.inf) + margin_m
        doubts = doubts[((doubts[:, :2] > low) & (doubts[:, :2] < high)).all(1)]
        mean, deviation = self.updated.predict(np.concatenate([points, doubts[:, :2]]))
        covered = Spots(doubts[:, :2], doubts[:, 2] - mean[len(points) :], self.model.radius_m).at(points)
        return mean[: len(points)], np.hypot(deviation[: len(points)], covered)


class Fit:
    """The channels' surfaces from the beginning of each stream. Each is worked out when it is first asked for."""

    def __init__(
        self, mission: Mission, area: Area, earlier: Samples, streams: Streams, reachable: Callable[[], Area]
    ) -> None:
        self.mission = mission
        self.area = area
        self.earlier = earlier
        self.streams = streams
        self._reachable = reachable
        self._surfaces: dict[int, Surface | None] = {}

    def surface(self, channel: int) -> Surface | None:
        if channel not in self._surfaces:
            most = MOST_SAMPLES_FOR_TARGET if self.mission.mission.target_uncertainty else MOST_SAMPLES
            samples = thinned_samples(self.streams, channel, self.earlier, most)[0]
            self._surfaces[channel] = self._shared_surface(samples, channel) if len(samples) else None
        return self._surfaces[channel]

    def _shared_surface(self, samples: Samples, channel: int) -> Surface:
        depths = self.mission.channels[channel].is_depth
        inputs = samples.as_records(Kind.SAMPLE), samples.robots, np.r_[self.area.origin, self.area.size_m, depths]
        key = hashlib.sha256(b"".join(part.tobytes() for part in inputs)).digest()
        return _surfaces.get(key) or _surfaces.setdefault(key, Surface(fit(self.area, samples, depths)))

    @cached_property
    def target_met(self) -> bool:
        """A model knows only the kinds of ground that it has seen, so no large part may be unvisited."""
        target = self.mission.mission.target_uncertainty
        surface = self.surface(self.mission.planned_channels[0]) if target else None
        if not target or surface is None or len(surface.model.tracks) < LEAST_SAMPLES:
            return False
        side_m = math.sqrt(self.area.free_m2)
        points = scatter(self.area, side_m / 50, np.random.default_rng(0))
        points = points[within_reach(points, self._reachable(), side_m / 25)]
        if not len(points) or np.mean(surface.predict(points)[1] ** 2) > (TARGET_MARGIN * target) ** 2:
            return False
        return bool(np.mean(surface.model.nearest(points - surface.model.corner)[1] > side_m / 8) <= 0.01)

    def work_out(self) -> None:
        """Does now all that a first reading would."""
        for channel in range(len(self.mission.channels)):
            if surface := self.surface(channel):
                surface.predict(np.array([self.area.origin]))
        _ = self.target_met


@dataclass(frozen=True, eq=False)
class MapSnapshot:
    """The live map at one moment, for a job to read. Its methods are too slow for the control loop."""

    fit: Fit
    earlier: Samples
    streams: Streams

    def all_samples(self, channel: int) -> tuple[Samples, int]:
        """With an earlier mission's, and thinned to one in this many."""
        return thinned_samples(self.streams, channel, self.earlier)

    def samples(self, channel: int) -> tuple[Samples, int]:
        """The same without those that the map rejects, so that their ground counts as not yet surveyed."""
        samples, every = self.all_samples(channel)
        if surface := self.fit.surface(channel):
            samples = samples.select(~np.isin(samples.points @ [1, 1j], surface.model.left_out_points @ [1, 1j]))
        return samples, every

    def surface(self, channel: int) -> UpdatedSurface | None:
        """None until there are enough samples to plan from."""
        surface = self.fit.surface(channel)
        if surface is None or len(surface.model.tracks) < LEAST_SAMPLES:
            return None
        channel_map = ChannelMap(surface, channel, 1)
        later = {key: rows[len(self.fit.streams.get(key, ())) :] for key, rows in self.streams.items()}
        every = sum(map(len, later.values())) // MOST_WAITING_RECORDS + 1
        for key, rows in later.items():
            channel_map.add(key, rows[:: every | 1])  # odd, since samples and track records often alternate
        return channel_map.updated


class LiveMap:
    def __init__(
        self,
        mission: Mission,
        area: Area,
        earlier: Samples,
        log: Log,
        run_job: Callable[[Callable[[], Any], Callable[[Any], None]], None],
        on_demand: bool = False,
    ) -> None:
        """`on_demand` puts all work off until the map is read, for a simulation, where nothing has a deadline."""
        self._mission = mission
        self._area = area
        self._earlier = earlier
        self._log = log
        self._run_job = run_job
        self._on_demand = on_demand
        self._fit = Fit(mission, area, Samples(), {}, lambda: area)
        self._fit_until_s = -math.inf
        self._fitting = False
        self._points = scatter(area, math.sqrt(area.free_m2) / 20, np.random.default_rng(0))
        self._maps: dict[int, ChannelMap | None] = {}
        self._taken: dict[int, dict[StreamKey, int]] = {}  # for each channel, the records read of each stream
        self._records_seen = 0
        self._ticks = 0

    def update(self, time_s: float, grid: "InflatedGrid", home: Point) -> None:
        """Call it each control period. Its cost is bounded: a tile that is not kept waits for its turn."""
        backlog = self._log.records_held - self._records_seen > MOST_WAITING_RECORDS
        self._records_seen = self._log.records_held
        until_s = time_s if backlog else _last_refit_s(time_s - DELIVERY_S)
        if until_s > self._fit_until_s and not self._fitting:
            self._fit_until_s = until_s
            self._fitting = True
            whole = streams_of(self._log)
            streams = {key: rows[: bisect_right(rows["time_s"], until_s)] for key, rows in whole.items()}
            fit = Fit(self._mission, self._area, self._earlier, streams, partial(grid.reachable, home))
            self._run_job((lambda: None) if self._on_demand else fit.work_out, partial(self._fitted, fit))
        self._ticks += 1
        if not self._on_demand and (channel_map := self._map(self._ticks % len(self._mission.channels))):
            turn = self._ticks // len(self._mission.channels) % (TICKS_A_REBUILD * len(self._mission.channels))
            channel_map.updated.keep_up(may_rebuild=not turn)

    def predict(self, points: Floats, channel: int = 0) -> tuple[Floats, Floats]:
        """The mean and its standard deviation, with every sample so far. Before the first fit, 0 and infinity."""
        channel_map = self._map(channel)
        return channel_map.predict(points) if channel_map else (np.zeros(len(points)), np.full(len(points), np.inf))

    @property
    def mean_uncertainty(self) -> float | None:
        """Of the first planned channel over the whole area, as far as the map has been worked out."""
        if (channel_map := self._maps.get(self._mission.planned_channels[0])) is None:
            return None
        return float(channel_map.updated.surface.predict(self._points, channel_map.updated.lattices)[1].mean())

    @property
    def target_met(self) -> bool:
        """Whether the first planned channel has reached `target_uncertainty`, on ground that this robot can reach."""
        return self._fit.target_met

    def snapshot(self) -> MapSnapshot:
        return MapSnapshot(self._fit, self._earlier, streams_of(self._log))

    def _fitted(self, fit: Fit, _: None) -> None:
        self._fit = fit
        self._fitting = False
        self._maps = {}

    def _map(self, channel: int) -> ChannelMap | None:
        """With the log's new samples added."""
        if channel not in self._maps:
            fitted = self._fit.surface(channel)
            most = max(4, MOST_POSTERIORS // len(self._mission.channels))
            self._maps[channel] = ChannelMap(fitted, channel, most) if fitted else None
            self._taken[channel] = {key: len(rows) for key, rows in self._fit.streams.items()}
        if channel_map := self._maps[channel]:
            taken = self._taken[channel]
            for key, stream in self._log.streams.items():
                if taken.get(key, 0) < stream.end:
                    start = max(taken.get(key, 0), stream.end - MOST_WAITING_RECORDS // len(self._log.streams))
                    channel_map.add(key, stream.between(start, stream.end))
                    taken[key] = stream.end
        return channel_map


def _last_refit_s(time_s: float) -> float:
    """The same times for every robot: evenly spaced at first, and then each a fixed ratio later."""
    even_until_s = LEAST_REFIT_S * math.ceil(1 / (REFIT_GROWTH - 1))
    if time_s < even_until_s:
        return time_s // LEAST_REFIT_S * LEAST_REFIT_S
    return even_until_s * REFIT_GROWTH ** math.floor(math.log(time_s / even_until_s, REFIT_GROWTH))
