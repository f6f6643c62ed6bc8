"""PNI RM3100 magnetometer, in µT."""

from fieldswarm_bridge.devices.i2c import Address, TriggeredSensor
from fieldswarm_bridge.protocols import VectorReading

_POLL, _CONTINUOUS, _CYCLE_COUNTS, _DATA, _STATUS, _REVISION = 0x00, 0x01, 0x04, 0x24, 0x34, 0x36
_ALL_AXES, _READY = 0x70, 0x80
# The count that the chip wakes up with, so a brown-out cannot change the scale.
_CYCLES, _COUNTS_PER_UT = 200, 75.0


class Rm3100(TriggeredSensor):
    def __init__(self, bus: int = 1, address: Address = 0x20) -> None:
        super().__init__(bus, address)

    def start(self) -> None:
        self.identify(_REVISION, 0x22, "RM3100")
        self.store(_CONTINUOUS, b"\0")
        self.store(_CYCLE_COUNTS, _CYCLES.to_bytes(2) * 3)

    def trigger(self) -> None:
        self.store(_POLL, bytes([_ALL_AXES]))

    def collect(self) -> bytes | None:
        return self.fetch(_DATA, 9) if self.fetch(_STATUS)[0] & _READY else None

    def read(self, now_s: float) -> list[VectorReading]:
        return [
            VectorReading(
                time_s, tuple(int.from_bytes(data[at : at + 3], signed=True) / _COUNTS_PER_UT for at in (0, 3, 6))
            )
            for time_s, data in self.measure(now_s)
        ]
