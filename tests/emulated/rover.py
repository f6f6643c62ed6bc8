"""The real firmware, compiled for this machine, driving simulated wheels."""

import math
import re
import subprocess
from pathlib import Path

import cffi
import numpy as np

FIRMWARE = Path(__file__).parents[2] / "firmware_bridge/firmware"
DRIVE = {
    "driver": "motor-board", "wheels": "mecanum", "wheel_radius_m": 0.04, "track_m": 0.2, "wheelbase_m": 0.16,
    "ticks_per_turn": 660, "top_speed_m_s": 0.8, "battery_v": (10.0, 12.6),
}  # fmt: skip
STEP_S = 0.01


def build_firmware(compiler, folder):
    library = folder / "board.so"
    flags = ["-std=c11", "-O2", "-Wall", "-Wextra", "-Wpedantic", "-Werror", "-shared", "-fPIC"]
    subprocess.run([compiler, *flags, FIRMWARE / "board.c", "-o", library], check=True)
    return library


class Rover:
    """An I2C chip at the board's address. Its motors lag, have friction, and differ in strength."""

    def __init__(self, library, x_m=0.0, y_m=0.0, heading_rad=0.0, mecanum=True):
        self.ffi = cffi.FFI()
        self.ffi.cdef(re.sub(r"^#.*", "", (FIRMWARE / "board.h").read_text(), flags=re.M))
        self.firmware, self.board = self.ffi.dlopen(str(library)), self.ffi.new("Board*")
        self.x_m = x_m
        self.y_m = y_m
        self.heading_rad = heading_rad
        self.mecanum = mecanum
        self.time_s = 0.0
        self.battery_mv = 12600
        self.speeds_m_s = np.zeros(4)
        self.ticks = np.zeros(4)
        self.encoder_signs = np.ones(4)

    def write(self, register, data):
        self.firmware.board_receive(self.board, bytes([register]) + data)

    def read(self, register, length):
        frame = self.ffi.new("uint8_t[]", self.firmware.BOARD_STATUS_BYTES)
        self.firmware.board_status(self.board, frame)
        return bytes(frame)[:length]

    @property
    def duties(self):
        return np.array([wheel.duty for wheel in self.board.wheels])

    def run_until(self, time_s):
        while self.time_s + STEP_S <= time_s + 1e-9:
            self.time_s += STEP_S
            power = self.duties / 255
            pull = np.sign(power) * np.maximum(0, abs(power) - 0.06) * (0.85, 0.72, 0.8, 0.9)
            self.speeds_m_s += (pull - self.speeds_m_s) * STEP_S / 0.08
            before = np.floor(self.ticks)
            self.ticks += self.speeds_m_s * STEP_S * 660 / (math.tau * 0.04)
            turned = (np.floor(self.ticks) - before) * self.encoder_signs
            self.firmware.board_step(self.board, turned.astype(int).tolist(), self.battery_mv)
            self._roll()

    def _roll(self):
        front_left, front_right, rear_left, rear_right = self.speeds_m_s * STEP_S / 4
        forward = front_left + front_right + rear_left + rear_right
        left = (front_right + rear_left - front_left - rear_right) * self.mecanum
        self.heading_rad += (front_right + rear_right - front_left - rear_left) / (0.18 if self.mecanum else 0.1)
        self.x_m += forward * math.cos(self.heading_rad) - left * math.sin(self.heading_rad)
        self.y_m += forward * math.sin(self.heading_rad) + left * math.cos(self.heading_rad)
