"""ROS's tree of frames (REP 105), from the latest transform of each. It needs no ROS library."""

import math
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

Matrix = NDArray[np.float64]  # 4 by 4: takes points of a frame into its parent's
MAX_AGE_S = 3.0  # AMCL repeats its correction at each scan; without it, the pose is only odometry
_MAX_FRAMES = 1024


class Joint(NamedTuple):
    parent: str
    transform: Any
    time_s: float  # infinite if it is static


class TransformError(LookupError):
    pass


class FrameTree:
    def __init__(self) -> None:
        self._joints: dict[str, Joint] = {}  # by child

    def add(self, time_s: float, stamped: Any) -> None:
        child = stamped.child_frame_id.lstrip("/")
        if child in self._joints or len(self._joints) < _MAX_FRAMES:
            self._joints[child] = Joint(stamped.header.frame_id.lstrip("/"), stamped.transform, time_s)

    def find(self, now_s: float, frame: str, within: str) -> tuple[float, Matrix]:
        """Where one frame is within another, and when: the moving joint nearest to it gives the time."""
        own = self._ancestry(frame)
        other = self._ancestry(within)
        shared = next((name for name in own if name in other), None)
        if shared is None:
            raise TransformError(f"tf does not lead from `{within}` to `{frame}`")
        matrices = []
        times_s = []
        for names in (own, other):
            matrix = np.eye(4)
            for name in names[: names.index(shared)]:
                parent, transform, time_s = self._joints[name]
                if now_s - time_s > MAX_AGE_S:
                    raise TransformError(f"tf from `{parent}` to `{name}` has stopped")
                matrix = matrix_of(transform.translation, transform.rotation) @ matrix
                times_s.append(time_s)
            matrices.append(matrix)
        return next(filter(math.isfinite, times_s), math.inf), np.linalg.inv(matrices[1]) @ matrices[0]

    def _ancestry(self, frame: str) -> list[str]:
        names = [frame.lstrip("/")]
        while (joint := self._joints.get(names[-1])) and joint.parent not in names:
            names.append(joint.parent)
        return names


def matrix_of(position: Any, quaternion: Any) -> Matrix:
    x = quaternion.x
    y = quaternion.y
    z = quaternion.z
    w = quaternion.w
    cross = np.array([[0, -z, y], [z, 0, -x], [-y, x, 0]])
    matrix = np.eye(4)
    matrix[:3, :3] += 2 * (w * cross + cross @ cross) / (x * x + y * y + z * z + w * w or 1.0)
    matrix[:3, 3] = position.x, position.y, position.z
    return matrix
