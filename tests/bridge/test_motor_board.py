import errno
import itertools
import subprocess
from pathlib import Path

import numpy as np
import pytest

from emulated.rover import DRIVE, FIRMWARE, Rover
from fieldswarm_bridge.protocols import Velocity


@pytest.fixture
def rover(chips, firmware):
    chips[0x42] = Rover(firmware)
    return chips[0x42]


def drive(rig, rover, velocity, duration_s):
    for _ in range(round(duration_s * 10)):
        sensed = rig.sense(rover.time_s)
        rig.command(rover.time_s, velocity)
        rover.run_until(rover.time_s + 0.1)
    return sensed


def recorded_frames(rig, rover, velocity):
    """The driver's next command, kept from the board."""
    rig.sense(0)
    frames = []
    write = rover.write
    rover.write = lambda register, data: frames.append(bytes([register]) + data)
    rig.command(0, velocity)
    rover.write = write
    return frames


@pytest.mark.parametrize("velocity", [(0.3, 0, 0), (0, -0.2, 0), (0, 0, 0.5), (-0.02, 0.02, 0)])
def test_unequal_motors_follow_the_command(rig_of, rover, velocity):
    drive(rig_of(drive=DRIVE), rover, Velocity(*velocity), 4)
    assert (rover.x_m, rover.y_m, rover.heading_rad) == pytest.approx(4 * np.array(velocity), abs=0.035)


def test_a_differential_robot_turns_and_refuses_to_go_sideways(rig_of, rover):
    rover.mecanum = False
    rig = rig_of(drive=DRIVE | {"wheels": "differential"})
    drive(rig, rover, Velocity(0, 0, 1.0), 2)
    assert rover.heading_rad == pytest.approx(2, abs=0.15)
    assert "differential" in drive(rig, rover, Velocity(0.2, 0.2), 0.3).drive_fault
    assert not rover.duties.any()


def test_the_board_stops_within_its_run_on_when_the_host_falls_silent_or_repeats_itself(rig_of, rover):
    rig = rig_of(drive=DRIVE)
    (frame,) = recorded_frames(rig, rover, Velocity(0.5))
    powered_s = []
    for step in range(1, 100):
        rover.write(frame[0], frame[1:])
        rover.run_until(step / 100)
        powered_s += [rover.time_s] * int(rover.duties.any())
    assert 0.2 < max(powered_s) <= 0.3
    assert 0.1 < rover.x_m < 0.5 * rig.run_on_s


def test_no_frame_with_one_wrong_bit_moves_a_wheel(rig_of, rover):
    (frame,) = recorded_frames(rig_of(drive=DRIVE), rover, Velocity(0.5))
    for bit in range(8 * len(frame)):
        damaged = (int.from_bytes(frame) ^ 1 << bit).to_bytes(len(frame))
        rover.write(damaged[0], damaged[1:])
        rover.run_until(rover.time_s + 0.01)
        assert not rover.duties.any()


@pytest.mark.parametrize("sign", [0, -1])
def test_a_loose_or_reversed_encoder_stops_every_wheel(rig_of, rover, sign):
    rover.encoder_signs[2] = sign
    assert "wheel 3" in drive(rig_of(drive=DRIVE), rover, Velocity(0.2), 1).drive_fault
    assert not rover.duties.any()


def test_a_missed_address_is_tried_again_and_a_loose_wire_clears_no_stall(rig_of, rover, chips):
    rig = rig_of(drive=DRIVE)
    write = rover.write
    misses = itertools.cycle([True, False])

    def noisy_write(register, data):
        if next(misses):
            raise OSError(errno.EREMOTEIO, "Remote I/O error")
        write(register, data)

    rover.write = noisy_write
    drive(rig, rover, Velocity(0.3), 2)
    assert rover.x_m == pytest.approx(0.6, abs=0.05)
    rover.encoder_signs[2] = 0
    drive(rig, rover, Velocity(0.3), 1)
    del chips[0x42]
    drive(rig, rover, Velocity(), 0.2)
    chips[0x42] = rover
    assert "wheel 3" in drive(rig, rover, Velocity(), 2).drive_fault


def test_the_battery_share_ignores_a_brief_sag(rig_of, rover):
    rig = rig_of(drive=DRIVE)
    rover.battery_mv = 11300
    rover.run_until(0.1)
    assert drive(rig, rover, Velocity(), 0.2).battery_share == pytest.approx(0.5)
    rover.battery_mv = 10000
    assert 0.45 < drive(rig, rover, Velocity(), 0.5).battery_share < 0.5


def test_the_avr_build_stops_the_motors_within_300_ms(rig_of, rover, program, tmp_path):
    program("avr-gcc"), program("simavr")
    subprocess.run([program("make"), "-s", "-C", FIRMWARE, f"BUILD={tmp_path}"], check=True)
    bench = Path(__file__).parents[1] / "emulated/avr_bench.c"
    subprocess.run([program("cc"), bench, "-I/usr/include/simavr", "-lsimavr", "-o", tmp_path / "bench"], check=True)
    (frame,) = recorded_frames(rig_of(drive=DRIVE), rover, Velocity(0, 0.2))
    output = subprocess.check_output([tmp_path / "bench", tmp_path / "board.elf", frame.hex()], text=True, timeout=60)
    seen = dict(line.split(": ") for line in output.splitlines() if ": " in line)
    assert seen["before"] == "0 0 0 0"
    assert np.sign(np.array(seen["driving"].split(), int)).tolist() == [-1, 1, 1, -1]
    print("stopped after", seen["stopped after ms"], "ms")
    assert 200 < float(seen["stopped after ms"]) <= 300
    status = bytes.fromhex(seen["status"])
    assert status[:3] == bytes([1, frame[1], 0])
    assert int.from_bytes(status[3:5], "little") == pytest.approx(12000, abs=150)
    assert np.frombuffer(status[5:13], "<i2") == pytest.approx([-500, 500, 500, -500], abs=30)
