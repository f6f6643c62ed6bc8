"""Notices devices that go on answering, but say nothing of use."""

import math

from fieldswarm_bridge.protocols import Velocity

MAX_BLIND_S = 2.0  # longer than the wait for a fix that comes once a second
MAX_BLANK_S = 60.0
_CREEP_M_S, _CREEP_RAD_S = 0.05, 0.1  # anything slower may not show in a coarse pose


class PoseWatch:
    """A tracker that has lost its object may repeat the last pose, and the robot would then drive on for ever."""

    def __init__(self) -> None:
        self._place: tuple[float, ...] | None = None
        self._blind_s = 0.0  # of driving, since the place last changed
        self._driven_since_s: float | None = None

    @property
    def fault(self) -> str:
        if self._blind_s < MAX_BLIND_S:
            return ""
        return f"it was driven for {MAX_BLIND_S:g} s and its pose never changed; check the pose's source and the motors"

    def see(self, place: tuple[float, ...]) -> None:
        if place != self._place:
            self._place, self._blind_s = place, 0.0

    def drive(self, now_s: float, velocity: Velocity) -> None:
        if self._driven_since_s is not None and self._place is not None:
            self._blind_s += now_s - self._driven_since_s
        moves = math.hypot(*velocity[:2]) > _CREEP_M_S or abs(velocity.turn_rad_s) > _CREEP_RAD_S
        self._driven_since_s = now_s if moves else None


class BlankWatch:
    """A sounder loses the bottom over weed or a hole. A boat that stopped there would never find it again."""

    def __init__(self) -> None:
        self._since_s: float | None = None

    def note(self, now_s: float, has_value: bool) -> None:
        if has_value:
            self._since_s = None
        elif self._since_s is None:
            self._since_s = now_s

    def fault(self, now_s: float) -> str:
        if self._since_s is None or now_s - self._since_s <= MAX_BLANK_S:
            return ""
        return f"it has answered without a value for over {MAX_BLANK_S:g} s; check its probe and its range"
