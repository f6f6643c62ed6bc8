"""Refuses the commands that a drive must not get. Real robots and simulated ones pass through the same guard.

A tracker that has lost its object may repeat the last pose, and the robot would then drive on for ever. A robot that is
blocked looks just the same. So after a halt it gets one more try, in any direction but the one in which it pushed.
"""

import math

from fieldswarm_bridge.protocols import OFF, Velocity

MAX_FROZEN_S = 2.0  # of driving with an unchanged pose; longer than the wait for a fix that comes once a second
_CREEP_M_S = 0.05  # anything slower may not show in a coarse pose
_CREEP_RAD_S = 0.1
_REFUSAL_S = 10.0
_SIDEWAYS = 'this robot cannot move sideways; set `drive = "differential"` in the mission\'s [fleet]'
_FROZEN = f"it was driven for {MAX_FROZEN_S:g} s and its pose never changed; check its way, its source and its motors"


class DriveGuard:
    def __init__(self) -> None:
        self.velocity = OFF  # the last that it let through
        self.commanded_s = -math.inf
        self._refusing_until_s = -math.inf
        self._place: tuple[float, ...] | None = None
        self._moved = False  # since the last command
        self._frozen_s = 0.0
        self._pushed = 0j  # forward and left, in the first try
        self._halted_until_s = -math.inf

    def see(self, place: tuple[float, ...]) -> None:
        """Takes the pose as its source gave it, without the time."""
        if place != self._place:
            self._place = place
            self._moved = True
            self._frozen_s = 0.0
            self._pushed = 0j
            self._halted_until_s = -math.inf

    def fault(self, now_s: float) -> str:
        if now_s < self._refusing_until_s:
            return _SIDEWAYS
        return _FROZEN if now_s < self._halted_until_s else ""

    def allow(self, now_s: float, velocity: Velocity, holonomic: bool) -> Velocity:
        if self._place and not self._moved:
            self._count_driving(now_s)
        self._moved = False
        if abs(velocity.left_m_s) > 1e-6 and not holonomic:
            self._refusing_until_s = now_s + _REFUSAL_S
        if not velocity.off and (self.fault(now_s) or not math.isfinite(sum(velocity))):
            velocity = Velocity()
        elif self._frozen_s >= MAX_FROZEN_S and (complex(*velocity[:2]) * self._pushed.conjugate()).real > 0:
            velocity = Velocity(turn_rad_s=velocity.turn_rad_s)
        self.velocity = velocity
        self.commanded_s = now_s
        return velocity

    def _count_driving(self, now_s: float) -> None:
        last = self.velocity
        if math.hypot(*last[:2]) <= _CREEP_M_S and abs(last.turn_rad_s) <= _CREEP_RAD_S:
            return
        first_try = self._frozen_s < MAX_FROZEN_S
        self._frozen_s += now_s - self.commanded_s
        if first_try:
            self._pushed += complex(*last[:2])
        if self._frozen_s >= 2 * MAX_FROZEN_S:
            self._halted_until_s = math.inf
        elif first_try and self._frozen_s >= MAX_FROZEN_S:
            self._halted_until_s = now_s + MAX_FROZEN_S
