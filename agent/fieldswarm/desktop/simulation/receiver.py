"""The pose that a simulated robot believes, and what a rehearsal's faults do to it."""

import cmath
import math
import random
from collections import deque

from fieldswarm.config.world import WorldTable
from fieldswarm_bridge.protocols import PLAIN_FIX_M, Pose

WANDER_S = 30.0  # over which a position's error changes
HEADING_NOISE_RAD = 0.03


class Receiver:
    def __init__(self, world: WorldTable, robot: int, error_m: float, chance: random.Random) -> None:
        self._robot = robot
        self._chance = chance
        self._compass_rad = math.radians(world.vehicle.compass_error_deg)
        self._faults = [fault for fault in world.faults if fault.kind in ("rtk-lost", "fix-jump", "late-pose")]
        self._jumps = [cmath.rect(1, chance.uniform(0, math.tau)) for _ in self._faults]
        self._longest_delay_s = max((f.value or 0.0 for f in self._faults if f.kind == "late-pose"), default=0.0)
        self._history: deque[Pose] = deque()
        self._usual_m = error_m
        self.worst_m = error_m  # as it reports of its last fix
        self._error = 0j
        self._error_at_s = -math.inf

    def fix(self, time_s: float, truth: Pose) -> Pose:
        self.worst_m = self._usual_m
        jump = 0j
        delay_s = 0.0
        for fault, direction in zip(self._faults, self._jumps, strict=True):
            if not fault.strikes(self._robot, time_s):
                continue
            if fault.kind == "rtk-lost":
                self.worst_m = max(self.worst_m, fault.value or PLAIN_FIX_M)
            elif fault.kind == "fix-jump":
                jump += direction * (fault.value or 0.0)
            else:
                delay_s = max(delay_s, fault.value or 0.0)
        _, x_m, y_m, heading_rad = self._delayed(truth, delay_s) if self._longest_delay_s > 0 else truth
        error = self._wander(time_s) + jump
        if self.worst_m:
            heading_rad += self._chance.gauss(0, HEADING_NOISE_RAD)
        return Pose(time_s, x_m + error.real, y_m + error.imag, heading_rad + self._compass_rad)

    def _delayed(self, truth: Pose, delay_s: float) -> Pose:
        history = self._history
        history.append(truth)
        while len(history) > 1 and history[1].time_s <= truth.time_s - self._longest_delay_s:
            history.popleft()
        return min(history, key=lambda pose: abs(truth.time_s - delay_s - pose.time_s))

    def _wander(self, time_s: float) -> complex:
        if not self.worst_m:
            return 0j
        kept = math.exp((self._error_at_s - time_s) / WANDER_S)
        spread_m = self.worst_m / 3 * math.sqrt(max(0, 1 - kept**2))
        error = kept * self._error + complex(self._chance.gauss(0, spread_m), self._chance.gauss(0, spread_m))
        self._error = error * (self.worst_m / max(self.worst_m, abs(error)))
        self._error_at_s = time_s
        return self._error
