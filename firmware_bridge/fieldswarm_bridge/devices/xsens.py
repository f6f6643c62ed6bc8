"""The magnetometer of a wired Xsens MTi, from MTData2. Its unit is arbitrary: about 1 for the Earth's field."""

import struct
from collections.abc import Iterator

from fieldswarm_bridge.feeds import Feed, FeedDriver
from fieldswarm_bridge.protocols import VectorReading

_DATA_HEADER = b"\xfa\xff\x36"
_GO_TO_MEASUREMENT = b"\xfa\xff\x10\x00\xf1"
_EXTENDED = 0xFF
_MAX_PAYLOAD_BYTES = 2048
_MAGNETIC_FIELD = 0xC020


class XsensFeed(Feed):
    _unfinished = b""

    def decode(self, now_s: float, data: bytes) -> Iterator[bytes]:
        data = self._unfinished + data
        at = 0
        while (start := data.find(_DATA_HEADER, at)) >= 0 and len(data) >= start + 6:
            extended = data[start + 3] == _EXTENDED
            first = start + (6 if extended else 4)
            size = int.from_bytes(data[start + 4 : first]) if extended else data[start + 3]
            end = first + size + 1
            if size <= _MAX_PAYLOAD_BYTES and end > len(data):
                break
            if size <= _MAX_PAYLOAD_BYTES and sum(data[start + 1 : end]) % 256 == 0:
                yield data[first : end - 1]
                at = end
            else:
                at = start + 1
        self._unfinished = data[start:] if start >= 0 else data[max(at, len(data) - 2) :]


class Xsens(FeedDriver):
    def __init__(self, port: str, baud: int = 115200) -> None:
        self.feed = XsensFeed.join(self, port, baud)
        self.feed.port.write(_GO_TO_MEASUREMENT)

    def read(self, now_s: float) -> list[VectorReading]:
        vectors = [(time_s, _magnetic_field(payload)) for time_s, payload in self.feed.take(self, now_s)]
        return [VectorReading(time_s, vector) for time_s, vector in vectors if vector]


def _magnetic_field(payload: bytes) -> tuple[float, ...] | None:
    at = 0
    while at + 3 <= len(payload):
        identifier, size = struct.unpack_from(">HB", payload, at)
        data = payload[at + 3 : at + 3 + size]
        at += 3 + size
        if identifier & 0xFFF0 != _MAGNETIC_FIELD:
            continue
        match identifier & 0x3, len(data):
            case 0, 12:
                return struct.unpack(">3f", data)
            case 1, 12:
                return tuple(fixed / 2**20 for fixed in struct.unpack(">3i", data))
            case 2, 18:
                return tuple(whole + fraction / 2**32 for fraction, whole in struct.iter_unpack(">Ih", data))
            case 3, 24:
                return struct.unpack(">3d", data)
    return None
