"""I2C devices: what they share, two magnetometers and a converter."""

import time
from collections import defaultdict, deque
from collections.abc import Callable
from contextlib import suppress
from typing import Annotated, Any, ClassVar

import smbus2
from msgspec import Meta

from fieldswarm_bridge.protocols import DeviceError, Reading, VectorReading

Address = Annotated[int, Meta(ge=0x08, le=0x77)]
_RETRIES = 2  # motors put noise on the bus, and a device then misses its address


class I2cDriver:
    def __init__(self, bus: int, address: int) -> None:
        self._bus = smbus2.SMBus(bus)
        self.address = address
        try:
            self.start()
        except Exception:
            self._bus.close()
            raise

    def start(self) -> None:
        """Identify and configure the device."""

    def fetch(self, register: int, size: int = 1) -> bytes:
        return bytes(self._transfer(self._bus.read_i2c_block_data, register, size))

    def store(self, register: int, data: bytes) -> None:
        self._transfer(self._bus.write_i2c_block_data, register, list(data))

    def identify(self, register: int, expected: int, chip: str) -> None:
        if (found := self.fetch(register)[0]) != expected:
            raise DeviceError(f"the chip at {self.address:#x} is no {chip} (its id is {found:#x}); check `address`")

    def close(self) -> None:
        self._bus.close()

    def _transfer(self, method: Callable[..., Any], *arguments: object) -> Any:
        for _ in range(_RETRIES):
            with suppress(OSError):
                return method(self.address, *arguments)
        return method(self.address, *arguments)


class TriggeredSensor(I2cDriver):
    """Measures once on request. Each poll collects one measurement and asks for the next, so its time is known."""

    timeout_s = 2.0
    _triggered_s: float | None = None

    def trigger(self) -> None:
        raise NotImplementedError

    def collect(self) -> bytes | None:
        """The measurement, if it is ready."""
        raise NotImplementedError

    def measure(self, now_s: float, again: bool = True) -> list[tuple[float, bytes]]:
        measurements = []
        if self._triggered_s is not None:
            if (data := self.collect()) is None:
                return []
            measurements.append((self._triggered_s, data))
            self._triggered_s = None
        if again or not measurements:
            self.trigger()
            self._triggered_s = now_s
        return measurements


class Rm3100(TriggeredSensor):
    """PNI RM3100 magnetometer, in µT."""

    POLL = 0x00
    CONTINUOUS = 0x01
    CYCLE_COUNTS = 0x04
    DATA = 0x24
    STATUS = 0x34
    REVISION = 0x36
    ALL_AXES = 0x70
    READY = 0x80
    # The count that the chip wakes up with, so a brown-out cannot change the scale.
    CYCLES = 200
    COUNTS_PER_UT = 75.0

    def __init__(self, bus: int = 1, address: Address = 0x20) -> None:
        super().__init__(bus, address)

    def start(self) -> None:
        self.identify(self.REVISION, 0x22, "RM3100")
        self.store(self.CONTINUOUS, b"\0")
        self.store(self.CYCLE_COUNTS, self.CYCLES.to_bytes(2) * 3)

    def trigger(self) -> None:
        self.store(self.POLL, bytes([self.ALL_AXES]))

    def collect(self) -> bytes | None:
        return self.fetch(self.DATA, 9) if self.fetch(self.STATUS)[0] & self.READY else None

    def read(self, now_s: float) -> list[VectorReading]:
        return [
            VectorReading(
                time_s, tuple(int.from_bytes(data[at : at + 3], signed=True) / self.COUNTS_PER_UT for at in (0, 3, 6))
            )
            for time_s, data in self.measure(now_s)
        ]


class Mmc5983ma(TriggeredSensor):
    """MEMSIC MMC5983MA magnetometer, in µT.

    Its bridge has an offset of up to the Earth's whole field, which drifts with temperature. A SET and a RESET pulse
    give the field opposite signs, so each reading is half the difference of a pair.
    """

    DATA = 0x00
    STATUS = 0x08
    CONTROL_0 = 0x09
    CONTROL_1 = 0x0A
    CONTROL_2 = 0x0B
    PRODUCT_ID = 0x2F
    MEASURE = 0x01
    SET = 0x08
    RESET = 0x10
    READY = 0x01
    COUNTS_PER_UT = 163.84
    PULSE_S = 0.001

    def __init__(self, bus: int = 1, address: Address = 0x30) -> None:
        super().__init__(bus, address)
        self._pulse = self.RESET
        self._after_set: tuple[float, list[int]] | None = None

    def start(self) -> None:
        self.identify(self.PRODUCT_ID, 0x30, "MMC5983MA")
        self.store(self.CONTROL_1, b"\0")  # the quietest bandwidth, all axes
        self.store(self.CONTROL_2, b"\0")  # measure on request only

    def trigger(self) -> None:
        self._pulse = self.SET if self._pulse == self.RESET else self.RESET
        self.store(self.CONTROL_0, bytes([self._pulse]))
        time.sleep(self.PULSE_S)
        self.store(self.CONTROL_0, bytes([self.MEASURE]))

    def collect(self) -> bytes | None:
        return self.fetch(self.DATA, 7) if self.fetch(self.STATUS)[0] & self.READY else None

    def read(self, now_s: float) -> list[VectorReading]:
        pulse = self._pulse
        for time_s, data in self.measure(now_s):
            counts = [
                int.from_bytes(data[2 * axis : 2 * axis + 2]) << 2 | data[6] >> 6 - 2 * axis & 3 for axis in range(3)
            ]
            if pulse == self.SET:
                self._after_set = time_s, counts
            elif self._after_set:
                set_s, set_counts = self._after_set
                field = tuple((a - b) / 2 / self.COUNTS_PER_UT for a, b in zip(set_counts, counts, strict=True))
                return [VectorReading((set_s + time_s) / 2, field)]
        return []


class Ads1115(TriggeredSensor):
    """TI ADS1115 converter, in volts against ground. [sensor.calibration] turns them into the probe's unit."""

    CONVERSION = 0
    CONFIG = 1
    START = 0x8000  # reads back as 1 once the conversion is done
    MODE = 0x4183  # against ground, one shot, 128 a second, no comparator
    RANGES_V = (6.144, 4.096, 2.048, 1.024, 0.512, 0.256)
    FULL_SCALE = 32768

    fault = ""
    # A chip converts one input at a time, so its drivers queue, by bus and address.
    _turns: ClassVar[dict[tuple[int, int], deque["Ads1115"]]] = defaultdict(deque)

    def __init__(
        self,
        bus: int = 1,
        address: Address = 0x48,
        channel: Annotated[int, Meta(ge=0, le=3)] = 0,
        range_v: Annotated[float, Meta(gt=0, le=6.144)] = 4.096,
        supply_v: Annotated[float, Meta(ge=2, le=5.5)] = 3.3,
    ) -> None:
        super().__init__(bus, address)
        self._supply_v = supply_v
        self._range_v = min(step_v for step_v in self.RANGES_V if step_v >= range_v)
        gain = self.RANGES_V.index(self._range_v)
        self._config = self.START | self.MODE | channel << 12 | gain << 9
        self._queue = self._turns[bus, address]
        self._queue.append(self)

    def close(self) -> None:
        self._queue.remove(self)
        super().close()

    def trigger(self) -> None:
        self.store(self.CONFIG, self._config.to_bytes(2))

    def collect(self) -> bytes | None:
        # The whole word is compared, since a chip that lost power also says "done", with a conversion of 0.
        return self.fetch(self.CONVERSION, 2) if int.from_bytes(self.fetch(self.CONFIG, 2)) == self._config else None

    def read(self, now_s: float) -> list[Reading]:
        if self._queue[0] is not self:
            return []
        for time_s, data in self.measure(now_s, again=len(self._queue) == 1):
            self._queue.rotate(-1)
            counts = int.from_bytes(data, signed=True)
            volts = counts * self._range_v / self.FULL_SCALE
            if abs(counts) >= self.FULL_SCALE - 1:
                self.fault = f"the input is beyond {self._range_v} V; raise `range_v`, or add a divider"
            elif volts >= self._supply_v:  # the chip's protection diodes clip it there, whatever the range
                self.fault = f"the input is beyond the {self._supply_v} V supply; add a divider, or correct `supply_v`"
            else:
                self.fault = ""
                return [Reading(time_s, volts)]
        return []
