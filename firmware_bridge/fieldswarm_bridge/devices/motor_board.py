"""Our own motor board. firmware/board.h defines the frames."""

import binascii
import math
import struct
from typing import Annotated, ClassVar, Literal

from msgspec import Meta

from fieldswarm_bridge.calibration import BatteryGauge
from fieldswarm_bridge.devices.i2c import Address, I2cDriver
from fieldswarm_bridge.protocols import DeviceError, Velocity

_COMMAND = 0x10
_STATUS = 0x20
_VERSION = 1
_COMMAND_BODY = struct.Struct("<BBH4h")  # sequence, flags, full speed, wheel speeds; all speeds in ticks/s
_STATUS_BODY = struct.Struct("<BBBH4h")  # version, last sequence, stalled wheels, millivolts, wheel speeds
_CLEAR_STALL = 0x01
_MAX_BAD_FRAMES = 5  # in a row; motors put noise on the bus
_Positive = Annotated[float, Meta(gt=0, le=1e6)]


class MotorBoard(I2cDriver):
    """The wheels are front left, front right, rear left and rear right; a differential robot may have only two."""

    run_on_s = 0.5  # the board's timeout, and as long again to brake
    battery_share: float | None = None
    fault = ""
    advice: tuple[str, ...] = ()
    _opened: ClassVar[set[int]] = set()  # a stall is cleared by restarting the daemon, and never by a loose wire

    def __init__(
        self,
        wheels: Literal["mecanum", "differential"],
        wheel_radius_m: _Positive,
        track_m: _Positive,
        ticks_per_turn: _Positive,
        top_speed_m_s: _Positive,
        wheelbase_m: _Positive | None = None,
        motors: Literal[2, 4] = 4,
        battery_v: tuple[_Positive, _Positive] | None = None,
        bus: int = 1,
        address: Address = 0x42,
    ) -> None:
        self.holonomic = wheels == "mecanum"
        if self.holonomic and (wheelbase_m is None or motors != 4):
            raise DeviceError("mecanum wheels need `wheelbase_m`, and four motors; correct [drive]")
        if battery_v and battery_v[0] >= battery_v[1]:
            raise DeviceError("`battery_v` is [empty, full]; correct [drive]")
        self._lever_m = (track_m + (wheelbase_m or 0) * self.holonomic) / 2
        self._ticks_per_m = ticks_per_turn / (math.tau * wheel_radius_m)
        self._top_speed_m_s = top_speed_m_s
        self._motors = motors
        self._battery_v = battery_v
        if not 100 <= top_speed_m_s * self._ticks_per_m <= 20_000:
            raise DeviceError("the board counts 100 to 20,000 ticks a second at top speed; check `ticks_per_turn`")
        self._sequence = self._bad_frames = 0
        self._gauge = BatteryGauge()
        super().__init__(bus, address)

    def start(self) -> None:
        if not (status := self._status() or self._status()):
            raise DeviceError(f"the device at {self.address:#x} is no motor board; check `address` and its firmware")
        self._sequence = status[1]
        self._send([0.0] * 4, 0 if self.address in self._opened else _CLEAR_STALL)
        self._opened.add(self.address)

    def command(self, now_s: float, velocity: Velocity) -> None:
        forward = velocity.forward_m_s
        left = velocity.left_m_s
        turn = velocity.turn_rad_s * self._lever_m
        speeds = [forward - left - turn, forward + left + turn, forward + left - turn, forward - left + turn]
        # Slowing all wheels alike keeps the course.
        excess = max(1.0, max(map(abs, speeds)) / self._top_speed_m_s)
        self._send([speed / excess * (wheel < self._motors) for wheel, speed in enumerate(speeds)])

    def poll(self, now_s: float) -> None:
        status = self._status()
        self._bad_frames = 0 if status and status[1] == self._sequence else self._bad_frames + 1
        if self._bad_frames >= _MAX_BAD_FRAMES:
            raise DeviceError("frames to or from the motor board are damaged; shorten the wires, or slow the bus")
        if status is None:
            return
        stalled = ", ".join(str(wheel + 1) for wheel in range(4) if status[2] >> wheel & 1)
        self.fault = (
            stalled and f"wheel {stalled} does not turn as told; free it, check its encoder, restart the daemon"
        )
        if self._battery_v:
            self.battery_share = self._gauge.share(now_s, status[3] / 1000, *self._battery_v)
            self.advice = (f"the board reads {status[3] / 1000:.2f} V; scale `battery_v` alike if a meter differs",)

    def close(self) -> None:
        try:
            self._send([0.0] * 4)
        finally:
            super().close()

    def _send(self, speeds_m_s: list[float], flags: int = 0) -> None:
        self._sequence = (self._sequence + 1) % 256
        ticks = (round(speed * self._ticks_per_m) for speed in (self._top_speed_m_s, *speeds_m_s))
        body = _COMMAND_BODY.pack(self._sequence, flags, *ticks)
        self.store(_COMMAND, body + _checksum(_COMMAND, body))

    def _status(self) -> tuple[int, ...] | None:
        frame = self.fetch(_STATUS, _STATUS_BODY.size + 2)
        if frame[-2:] != _checksum(_STATUS, frame[:-2]):
            return None
        if frame[0] != _VERSION:
            raise DeviceError(f"the motor board's firmware is version {frame[0]}, not {_VERSION}; flash it again")
        return _STATUS_BODY.unpack(frame[:-2])


def _checksum(register: int, body: bytes) -> bytes:
    return binascii.crc_hqx(bytes([register]) + body, 0xFFFF).to_bytes(2, "little")
