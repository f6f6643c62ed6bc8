"""Turns readings into samples: each used once, at the pose of its own time, one a period for each channel."""

import math
from collections import deque
from collections.abc import Iterable
from typing import NamedTuple

from fieldswarm.config.mission import Mission
from fieldswarm.navigation.vehicle import STALE_POSE_S, PoseBuffer
from fieldswarm.swarm.records import MAX_VALUE
from fieldswarm_bridge.protocols import Reading

MAX_WAITING_READINGS = 10_000
LEAST_PATIENCE_S = 10.0  # with a channel that gives nothing
SOONEST = 0.75  # of a period, after which the next reading counts: a sensor's clock is not the robot's
_AXES = ("east", "north", "up")


class Sample(NamedTuple):
    time_s: float
    x_m: float
    y_m: float
    value: float
    confidence: float
    channel: int


class Sampler:
    def __init__(self, mission: Mission, poses: PoseBuffer) -> None:
        self._channels = mission.channels
        self._poses = poses
        self._keeps_all = mission.mission.kind == "patrol"  # its readings are events at many places
        self._unplaced: deque[Reading] = deque(maxlen=MAX_WAITING_READINGS)
        self._windows = [deque[Sample](maxlen=MAX_WAITING_READINGS) for _ in self._channels]
        self._due_s = [-math.inf] * len(self._channels)
        self._read_at_s: dict[int, float] = {}
        self._feeds: dict[str, list[int]] = {}  # by the name that a driver gives, the channels that take it
        self._settling = {index: table for index, table in enumerate(self._channels) if table.settle_s is not None}
        self._stop_at_s: float | None = None
        self._unread: set[int] = set()  # of those, at this stop

    @property
    def moving_share(self) -> float:
        period_s = min((table.period_s for table in self._settling.values()), default=1.0)
        return period_s / (period_s + max((table.settle_s or 0.0 for table in self._settling.values()), default=0.0))

    def wants_stillness(self, now_s: float) -> bool:
        """Stop-to-measure: drive for a period, then stand until each channel has given a settled reading."""
        if not self._settling:
            return False
        period_s = min(table.period_s for table in self._settling.values())
        settle_s = max(table.settle_s or 0.0 for table in self._settling.values())
        patience_s = 0.0 if self._keeps_all else max(LEAST_PATIENCE_S, 3 * period_s)  # a patrol may see nothing
        if self._stop_at_s is None:
            self._stop_at_s = now_s
            self._unread = set(self._settling)
        elif not self._unread or now_s > self._stop_at_s + settle_s + patience_s:
            self._stop_at_s = now_s + period_s
            self._unread = set(self._settling)
        return now_s >= self._stop_at_s

    def silent_channels(self, now_s: float) -> list[str]:
        return [
            table.name
            for index, table in enumerate(self._channels)
            if not self._keeps_all
            and now_s - self._read_at_s.get(index, now_s) > max(LEAST_PATIENCE_S, 3 * table.period_s)
        ]

    def rest(self) -> None:
        self._unplaced.clear()
        for window in self._windows:
            window.clear()
        self._stop_at_s = None
        self._read_at_s = {}

    def take(self, now_s: float, readings: Iterable[Reading]) -> list[Sample]:
        self._read_at_s = self._read_at_s or dict.fromkeys(range(len(self._channels)), now_s)
        self._unplaced.extend(reading for reading in readings if sum(map(abs, reading.offset_m)) < 1e6)
        samples: list[Sample] = []
        while self._unplaced:
            reading = self._unplaced[0]
            if not self._poses.reaches(reading.time_s) and abs(now_s - reading.time_s) < 2 * STALE_POSE_S:
                break  # the next fix will place it
            self._unplaced.popleft()
            if (place := self._poses.at(reading.time_s)) is None:
                continue
            x_m = place[0] + reading.offset_m[0]
            y_m = place[1] + reading.offset_m[1]
            confidence = reading.confidence if 0 <= reading.confidence <= 1 else math.nan
            for index in self._fed_by(reading.channel):
                direction = self._channels[index].direction
                value = reading.value
                if direction is not None:
                    value = reading.vector[_AXES.index(direction)] if reading.vector else math.nan
                if abs(value) <= MAX_VALUE:
                    self._read_at_s[index] = now_s
                    samples += self._choose(Sample(reading.time_s, x_m, y_m, value, confidence, index))
        return samples

    def _fed_by(self, name: str) -> list[int]:
        """An unnamed reading goes to the first plain channel, and to every direction that names no source."""
        if name not in self._feeds and len(self._feeds) < 256:
            tables = list(enumerate(self._channels))
            if name:
                fed = [index for index, table in tables if (table.source or table.name).casefold() == name.casefold()]
            else:
                fed = [index for index, table in tables if not table.direction][:1]
                fed += [index for index, table in tables if table.direction and not table.source]
            self._feeds[name] = fed
        return self._feeds.get(name, [])

    def _choose(self, sample: Sample) -> list[Sample]:
        index = sample.channel
        table = self._channels[sample.channel]
        window = self._windows[sample.channel]
        if self._keeps_all:
            return [sample]
        if table.settle_s is not None:
            if index not in self._unread or self._stop_at_s is None or sample.time_s < self._stop_at_s + table.settle_s:
                return []
            self._unread.remove(index)
            return [sample]
        window.append(sample)
        if sample.time_s < self._due_s[index] - (1 - SOONEST) * table.period_s:
            return []
        self._due_s[index] = max(self._due_s[index] + table.period_s, sample.time_s + SOONEST * table.period_s)
        # Of a faster sensor's readings the median is kept: it is a real one, and never a lone dropout.
        ranked = sorted(window, key=lambda other: other.value)
        window.clear()
        return [ranked[len(ranked) // 2]]
