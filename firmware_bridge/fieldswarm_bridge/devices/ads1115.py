"""TI ADS1115 converter, in volts against ground. [sensor.calibration] turns them into the probe's unit."""

from typing import Annotated

from msgspec import Meta

from fieldswarm_bridge.devices.i2c import Address, TriggeredSensor
from fieldswarm_bridge.protocols import Reading

_CONVERSION, _CONFIG = 0, 1
_START = 0x8000  # reads back as 1 once the conversion is done
_SINGLE_ENDED, _ONE_SHOT, _128_PER_S, _NO_COMPARATOR = 0x4000, 0x0100, 0x0080, 0x0003
_RANGES_V = (6.144, 4.096, 2.048, 1.024, 0.512, 0.256)
_FULL_SCALE = 32768


class Ads1115(TriggeredSensor):
    fault = ""

    def __init__(
        self,
        bus: int = 1,
        address: Address = 0x48,
        channel: Annotated[int, Meta(ge=0, le=3)] = 0,
        range_v: Annotated[float, Meta(gt=0, le=6.144)] = 4.096,
    ) -> None:
        super().__init__(bus, address)
        self._range_v = min(step_v for step_v in _RANGES_V if step_v >= range_v)
        gain = _RANGES_V.index(self._range_v)
        self._config = _START | _SINGLE_ENDED | channel << 12 | gain << 9 | _ONE_SHOT | _128_PER_S | _NO_COMPARATOR

    def trigger(self) -> None:
        self.store(_CONFIG, self._config.to_bytes(2))

    def collect(self) -> bytes | None:
        # The whole word is compared, since a chip that lost power also says "done", with a conversion of 0.
        return self.fetch(_CONVERSION, 2) if int.from_bytes(self.fetch(_CONFIG, 2)) == self._config else None

    def read(self, now_s: float) -> list[Reading]:
        for time_s, data in self.measure(now_s):
            counts = int.from_bytes(data, signed=True)
            clipped = abs(counts) >= _FULL_SCALE - 1
            self.fault = f"the input is beyond {self._range_v} V; raise `range_v`, or add a divider" if clipped else ""
            if not clipped:
                return [Reading(time_s, counts * self._range_v / _FULL_SCALE)]
        return []
