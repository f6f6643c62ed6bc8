"""Turns readings into samples: each used once, at the pose of its own time, one a sensor period."""

import math
from collections import deque
from collections.abc import Iterable

from fieldswarm.config.mission import Mission
from fieldswarm.navigation.reckoning import STALE_POSE_S, Reckoning
from fieldswarm.swarm.records import MAX_VALUE
from fieldswarm_bridge.protocols import Reading

MAX_WAITING_READINGS = 10_000
Placed = tuple[float, float, float, float]  # time, x, y, value


class Sampler:
    def __init__(self, mission: Mission, reckoning: Reckoning) -> None:
        self._period_s, self._settle_s = mission.sensor.period_s, mission.sensor.settle_s
        self._keeps_all = mission.mission.kind == "patrol"  # its readings are events at many places
        self._reckoning = reckoning
        self._unplaced: deque[Reading] = deque(maxlen=MAX_WAITING_READINGS)
        self._window: deque[Placed] = deque(maxlen=MAX_WAITING_READINGS)
        self._due_s = -math.inf
        self._stop_at_s: float | None = None

    def wants_stillness(self, now_s: float) -> bool:
        """Stop-to-measure: drive for a period, then stand until a settled reading comes."""
        if self._settle_s is None:
            return False
        if self._stop_at_s is None:
            self._stop_at_s = now_s
        return now_s >= self._stop_at_s

    def rest(self) -> None:
        self._unplaced.clear()
        self._window.clear()
        self._stop_at_s = None

    def take(self, now_s: float, readings: Iterable[Reading]) -> list[Placed]:
        self._unplaced.extend(r for r in readings if abs(r.value) <= MAX_VALUE and sum(map(abs, r.offset_m)) < 1e6)
        samples: list[Placed] = []
        while self._unplaced:
            time_s, value, (east_m, north_m) = self._unplaced[0][:3]
            if not self._reckoning.reaches(time_s) and abs(now_s - time_s) < 2 * STALE_POSE_S:
                break  # the next fix will place it
            self._unplaced.popleft()
            if (place := self._reckoning.at(time_s)) is not None:
                samples += self._choose(now_s, (time_s, place[0] + east_m, place[1] + north_m, value))
        return samples

    def _choose(self, now_s: float, placed: Placed) -> list[Placed]:
        time_s = placed[0]
        if self._keeps_all:
            return [placed]
        if self._settle_s is not None:
            if self._stop_at_s is None or time_s < self._stop_at_s + self._settle_s:
                return []
            self._stop_at_s = now_s + self._period_s
            return [placed]
        self._window.append(placed)
        if time_s < self._due_s - self._period_s / 4:
            return []
        self._due_s = max(self._due_s + self._period_s, time_s + 0.75 * self._period_s)
        # Of a faster sensor's readings the median is kept: it is a real one, and never a lone dropout.
        ranked = sorted(self._window, key=lambda sample: sample[3])
        self._window.clear()
        return [ranked[len(ranked) // 2]]
