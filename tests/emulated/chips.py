"""Register-level chips on a bus with smbus2's interface."""

import errno

import numpy as np


class Bus:
    def __init__(self, chips):
        self.chips = chips

    def __call__(self, number):
        return self

    def _chip(self, address):
        if address not in self.chips:
            raise OSError(errno.EREMOTEIO, "Remote I/O error")
        return self.chips[address]

    def read_i2c_block_data(self, address, register, length):
        assert length <= 32
        return list(self._chip(address).read(register, length))

    def write_i2c_block_data(self, address, register, data):
        assert len(data) <= 32
        self._chip(address).write(register, bytes(data))

    def close(self):
        pass


class Rm3100:
    def __init__(self, field_ut):
        self.field_ut = field_ut
        self.registers = bytearray(0x40)
        self.registers[0x04:0x0A] = (50).to_bytes(2) * 3  # as another program left it
        self.registers[0x36] = 0x22

    def write(self, register, data):
        self.registers[register : register + len(data)] = data
        if register == 0x00 and data == b"\x70":
            for axis, field in enumerate(self.field_ut()):
                gain = 0.3671 * int.from_bytes(self.registers[0x04 + 2 * axis : 0x06 + 2 * axis]) + 1.5
                self.registers[0x24 + 3 * axis : 0x27 + 3 * axis] = round(field * gain).to_bytes(3, signed=True)
            self.registers[0x34] = 0x80

    def read(self, register, length):
        data = self.registers[register : register + length]
        if register == 0x24:
            self.registers[0x34] = 0
        return data


class Mmc5983ma:
    BRIDGE_OFFSET_UT = (31.0, -17.0, 8.0)

    def __init__(self, field_ut):
        self.field_ut = field_ut
        self.polarity = 1
        self.registers = bytearray(0x30)
        self.registers[0x2F] = 0x30

    def write(self, register, data):
        if register != 0x09:
            return
        self.polarity = 1 if data[0] & 0x08 else -1 if data[0] & 0x10 else self.polarity
        if data[0] & 0x01:
            seen = self.polarity * np.array(self.field_ut()) + self.BRIDGE_OFFSET_UT
            x, y, z = (131072 + round(axis * 163.84) for axis in seen)
            self.registers[:6] = b"".join((counts >> 2).to_bytes(2) for counts in (x, y, z))
            self.registers[6] = (x & 3) << 6 | (y & 3) << 4 | (z & 3) << 2
            self.registers[0x08] = 1

    def read(self, register, length):
        return self.registers[register : register + length]


class Ads1115:
    def __init__(self, volts):
        self.volts = volts
        self.power_on()

    def power_on(self):
        self.registers = [0, 0x8583]

    def write(self, register, data):
        self.registers[register] = config = int.from_bytes(data)
        if register == 1 and config & 0x8000:
            multiplexer = config >> 12 & 7
            range_v = (6.144, 4.096, 2.048, 1.024, 0.512, 0.256)[config >> 9 & 7]
            assert multiplexer >= 4 and config & 0x0100
            self.registers[0] = min(32767, round(self.volts[multiplexer - 4] / range_v * 32768)) & 0xFFFF

    def read(self, register, length):
        return self.registers[register].to_bytes(length)
