"""What the I2C drivers share."""

from typing import Annotated

import smbus2
from msgspec import Meta

from fieldswarm_bridge.protocols import DeviceError

Address = Annotated[int, Meta(ge=0x08, le=0x77)]


class I2cDriver:
    def __init__(self, bus: int, address: int) -> None:
        self._bus, self.address = smbus2.SMBus(bus), address
        try:
            self.start()
        except Exception:
            self._bus.close()
            raise

    def start(self) -> None:
        """Identify and configure the device."""

    def fetch(self, register: int, size: int = 1) -> bytes:
        return bytes(self._bus.read_i2c_block_data(self.address, register, size))

    def store(self, register: int, data: bytes) -> None:
        self._bus.write_i2c_block_data(self.address, register, list(data))

    def identify(self, register: int, expected: int, chip: str) -> None:
        if (found := self.fetch(register)[0]) != expected:
            raise DeviceError(f"the chip at {self.address:#x} is no {chip} (its id is {found:#x}); check `address`")

    def close(self) -> None:
        self._bus.close()


class TriggeredSensor(I2cDriver):
    """Measures once on request. Each poll collects one measurement and asks for the next, so its time is known."""

    timeout_s = 2.0
    _triggered_s: float | None = None

    def trigger(self) -> None:
        raise NotImplementedError

    def collect(self) -> bytes | None:
        """The measurement, if it is ready."""
        raise NotImplementedError

    def measure(self, now_s: float) -> list[tuple[float, bytes]]:
        measurements = []
        if self._triggered_s is not None:
            if (data := self.collect()) is None:
                return []
            measurements.append((self._triggered_s, data))
        self.trigger()
        self._triggered_s = now_s
        return measurements
