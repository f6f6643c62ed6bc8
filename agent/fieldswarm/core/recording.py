"""What a robot writes to its log as it goes, and what it reads back from that after a restart."""

import math

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.config.mission import Mission
from fieldswarm.core.sampling import Sampler
from fieldswarm.navigation.paths import wrap
from fieldswarm.swarm.log import Stream, StreamKey, track_period_s
from fieldswarm.swarm.records import BLIND, RECORD, Kind, Records
from fieldswarm.swarm.replica import Replica
from fieldswarm_bridge.protocols import Pose, Sensed

_UTC_TOLERANCE_S = 2.0


class Recording:
    def __init__(self, mission: Mission, replica: Replica, own: StreamKey, sampler: Sampler) -> None:
        self._period_s = track_period_s(mission)
        self._replica = replica
        self._own = own
        self._sampler = sampler
        self._tracked_period = -1
        self._tracked_at: Point | None = None
        self._utc_offset_s = math.inf
        tracks = self._tracks()
        self.distance_m = float(np.hypot(np.diff(tracks["x_m"]), np.diff(tracks["y_m"])).sum())

    def note_track(self, time_s: float, pose: Pose | None, sensed: Sensed, sampling: bool) -> None:
        period = int(time_s / self._period_s + 1e-6)
        if pose is not None and period > self._tracked_period:
            here = pose.x_m, pose.y_m
            self.distance_m += math.dist(here, self._tracked_at or here)
            self._tracked_period = period
            self._tracked_at = here
            channel = 0 if sampling and not sensed.sensor_fault else BLIND
            self._replica.record(Kind.TRACK, time_s, *here, wrap(pose.heading_rad), channel=channel)
        utc_s = sensed.utc_s or 0.0
        if 0 < utc_s < 1e11 and abs(utc_s - time_s - self._utc_offset_s) > _UTC_TOLERANCE_S:
            self._utc_offset_s = utc_s - time_s
            self._replica.record(Kind.CLOCK, time_s, 0.0, 0.0, utc_s)

    def note_samples(self, now_s: float, time_s: float, end_s: float, sensed: Sensed) -> None:
        for sample in self._sampler.take(now_s, sensed.readings):
            if 0 <= (taken_s := time_s - (now_s - sample.time_s)) <= end_s:
                self._replica.record(Kind.SAMPLE, taken_s, *sample[1:])

    def last_logged_s(self) -> float:
        lasts = [stream.between(stream.end - 1, stream.end)["time_s"] for stream in self._streams().values()]
        return float(np.concatenate([[0.0], *lasts]).max())

    def recovered_track(self) -> list[Point]:
        """A robot that has lost its disk gets its old log back from its peers. Empty until it has the beginning."""
        for key, stream in self._replica.log.streams.items():
            if key[0] == self._own[0] and key != self._own and not stream.first and stream.end:
                return list(self._tracks()[["x_m", "y_m"]].tolist())
        return []

    def _streams(self) -> dict[StreamKey, Stream]:
        return {key: stream for key, stream in self._replica.log.streams.items() if key[0] == self._own[0]}

    def _tracks(self) -> Records:
        parts = [stream.between(stream.first, stream.end) for stream in self._streams().values()]
        records = np.concatenate([np.empty(0, RECORD), *parts])
        return np.sort(records[records["kind"] == Kind.TRACK], order="time_s")
