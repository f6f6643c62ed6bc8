"""What carries a simulated boat: the current, and gusts on top of it."""

import cmath
import math
import random
from bisect import bisect_right

from fieldswarm.config.world import WorldTable

GUST_S = 20.0  # between changes, on average
GUST_RISE_S = 3.0


class Water:
    """The same everywhere. Velocities are east plus i times north."""

    def __init__(self, world: WorldTable, seed: int) -> None:
        self._current = complex(*world.current_m_s)
        self._gust_m_s = world.gust_m_s
        self._chance = random.Random(f"gusts {seed}")
        self._changes_s = [0.0]
        self._gusts = [(0j, 0j)]  # at each change: what blows then, and what it turns into

    def flow(self, time_s: float) -> complex:
        if not self._gust_m_s:
            return self._current
        while self._changes_s[-1] <= time_s:
            change_s = self._changes_s[-1] + self._chance.expovariate(1 / GUST_S)
            coming = cmath.rect(self._gust_m_s * math.sqrt(self._chance.random()), self._chance.uniform(0, math.tau))
            self._gusts.append((self._gust(change_s), coming))
            self._changes_s.append(change_s)
        return self._current + self._gust(time_s)

    def _gust(self, time_s: float) -> complex:
        index = max(0, bisect_right(self._changes_s, time_s) - 1)
        before, coming = self._gusts[index]
        return coming + (before - coming) * math.exp((self._changes_s[index] - time_s) / GUST_RISE_S)
