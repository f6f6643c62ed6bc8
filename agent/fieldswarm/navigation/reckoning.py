"""Where the robot is now, and where it was when a reading was taken."""

import math
from collections import deque

from fieldswarm.arrays import Point
from fieldswarm.navigation.paths import between
from fieldswarm_bridge.protocols import Pose, Velocity

STALE_POSE_S = 1.5  # allows a receiver that gives one fix a second
_CLOCK_SLACK_S = 0.25
_HISTORY = 300


def advance(pose: Pose, velocity: Velocity, duration_s: float) -> Pose:
    heading_rad = pose.heading_rad + velocity.turn_rad_s * duration_s / 2
    cos, sin = math.cos(heading_rad) * duration_s, math.sin(heading_rad) * duration_s
    return Pose(
        pose.time_s + duration_s,
        pose.x_m + velocity.forward_m_s * cos - velocity.left_m_s * sin,
        pose.y_m + velocity.forward_m_s * sin + velocity.left_m_s * cos,
        pose.heading_rad + velocity.turn_rad_s * duration_s,
    )


class Reckoning:
    def __init__(self) -> None:
        self._fixes: deque[Pose] = deque(maxlen=_HISTORY)
        self._commands: deque[tuple[float, Velocity]] = deque(maxlen=_HISTORY)

    def fix(self, now_s: float, pose: Pose) -> None:
        # A fix dated ahead would never go stale, and would shut out the true ones.
        usable = pose.time_s < now_s + _CLOCK_SLACK_S and abs(pose.x_m) + abs(pose.y_m) + abs(pose.heading_rad) < 1e9
        if usable and (not self._fixes or pose.time_s > self._fixes[-1].time_s + 1e-6):
            self._fixes.append(pose)

    def command(self, now_s: float, velocity: Velocity) -> None:
        self._commands.append((now_s, velocity))

    def now(self, now_s: float) -> Pose | None:
        """The last fix, carried forward by the commands since; None if it is stale."""
        if not self._fixes or now_s - self._fixes[-1].time_s > STALE_POSE_S:
            return None
        pose = self._fixes[-1]
        spells, until_s = [], now_s
        for since_s, velocity in reversed(self._commands):
            if until_s <= pose.time_s + 1e-6:
                break
            spells.append((velocity, until_s - max(since_s, pose.time_s)))
            until_s = since_s
        for velocity, duration_s in reversed(spells):
            pose = advance(pose, velocity, duration_s)
        return pose

    def reaches(self, time_s: float) -> bool:
        return bool(self._fixes) and self._fixes[-1].time_s >= time_s - 1e-6

    def at(self, time_s: float) -> Point | None:
        """Between the fixes on either side; None if they are too far apart to tell."""
        later = None
        for pose in reversed(self._fixes):
            if abs(pose.time_s - time_s) <= 1e-6:
                return pose.x_m, pose.y_m
            if pose.time_s < time_s:
                if later is None or later.time_s - pose.time_s > 2 * STALE_POSE_S:
                    return None
                share = (time_s - pose.time_s) / (later.time_s - pose.time_s)
                return between((pose.x_m, pose.y_m), (later.x_m, later.y_m), share)
            later = pose
        return None
