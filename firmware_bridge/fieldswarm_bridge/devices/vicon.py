"""Vicon Tracker's UDP object stream, with z up."""

import math
import struct
from collections.abc import Iterator

from fieldswarm_bridge.feeds import Feed, FeedDriver
from fieldswarm_bridge.protocols import Pose

_HEADER = struct.Struct("<IB")  # frame, objects
_OBJECT = struct.Struct("<BH24s6d")  # id, size, name, millimetres, radians
_OBJECT_SIZE = 72


class ViconFeed(Feed):
    def decode(self, now_s: float, data: bytes) -> Iterator[tuple[int, str, list[float]]]:
        if len(data) < _HEADER.size:
            return
        frame, count = _HEADER.unpack_from(data)
        for index in range(min(count, (len(data) - _HEADER.size) // _OBJECT.size)):
            _, size, name, *numbers = _OBJECT.unpack_from(data, _HEADER.size + index * _OBJECT.size)
            if size == _OBJECT_SIZE:
                yield frame, name.partition(b"\0")[0].decode(errors="replace"), numbers


class Vicon(FeedDriver):
    error_m = 0.01

    def __init__(self, subject: str, port: str = "udp:0.0.0.0:51001") -> None:
        self.feed = ViconFeed.join(self, port, 0)
        self._subject = subject
        self._frame = -1

    def locate(self, now_s: float) -> Pose | None:
        pose = None
        messages = self.feed.take(self, now_s)
        for time_s, (frame, name, numbers) in messages:
            # The stream has no flag for a hidden object; all zeros cannot be a measurement.
            if name == self._subject and frame != self._frame and any(numbers) and math.isfinite(sum(numbers)):
                pose = Pose(time_s, numbers[0] / 1000, numbers[1] / 1000, numbers[5])
                self._frame = frame
                self.fault = ""
        if messages and self._frame < 0:
            names = ", ".join(sorted({name for _, (_, name, _) in messages}))
            self.fault = f"Vicon does not see `{self._subject}`; check `subject` (it sends {names})"
        return pose
