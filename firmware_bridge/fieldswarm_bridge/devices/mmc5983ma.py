"""MEMSIC MMC5983MA magnetometer, in µT.

Its bridge has an offset of up to the Earth's whole field, which drifts with temperature. A SET and a RESET pulse
give the field opposite signs, so each reading is half the difference of a pair.
"""

import time

from fieldswarm_bridge.devices.i2c import Address, TriggeredSensor
from fieldswarm_bridge.protocols import VectorReading

_DATA, _STATUS, _CONTROL_0, _CONTROL_1, _CONTROL_2, _PRODUCT_ID = 0x00, 0x08, 0x09, 0x0A, 0x0B, 0x2F
_MEASURE, _SET, _RESET, _READY = 0x01, 0x08, 0x10, 0x01
_COUNTS_PER_UT = 163.84
_PULSE_S = 0.001


class Mmc5983ma(TriggeredSensor):
    def __init__(self, bus: int = 1, address: Address = 0x30) -> None:
        super().__init__(bus, address)
        self._pulse = _RESET
        self._after_set: tuple[float, list[int]] | None = None

    def start(self) -> None:
        self.identify(_PRODUCT_ID, 0x30, "MMC5983MA")
        self.store(_CONTROL_1, b"\0")  # the quietest bandwidth, all axes
        self.store(_CONTROL_2, b"\0")  # measure on request only

    def trigger(self) -> None:
        self._pulse = _SET if self._pulse == _RESET else _RESET
        self.store(_CONTROL_0, bytes([self._pulse]))
        time.sleep(_PULSE_S)
        self.store(_CONTROL_0, bytes([_MEASURE]))

    def collect(self) -> bytes | None:
        return self.fetch(_DATA, 7) if self.fetch(_STATUS)[0] & _READY else None

    def read(self, now_s: float) -> list[VectorReading]:
        pulse = self._pulse
        for time_s, data in self.measure(now_s):
            counts = [
                int.from_bytes(data[2 * axis : 2 * axis + 2]) << 2 | data[6] >> 6 - 2 * axis & 3 for axis in range(3)
            ]
            if pulse == _SET:
                self._after_set = time_s, counts
            elif self._after_set:
                set_s, set_counts = self._after_set
                field = tuple((a - b) / 2 / _COUNTS_PER_UT for a, b in zip(set_counts, counts, strict=True))
                return [VectorReading((set_s + time_s) / 2, field)]
        return []
