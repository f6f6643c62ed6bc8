"""`check` and `calibrate`, on emulated devices."""

import fcntl
import itertools
import math
import tomllib

import numpy as np
import pytest
import tomli_w

from emulated.chips import Rm3100
from emulated.fleet import Fleet
from emulated.rover import DRIVE, Rover
from emulated.wires import free_udp_port, send_udp, vicon_packet
from fieldswarm.cli import main
from fieldswarm.desktop.emulation.broker import free_port
from fieldswarm_bridge.protocols import Velocity


def robot_file(folder, url, port):
    pose = {"driver": "vicon", "subject": "me", "port": f"udp:127.0.0.1:{port}"}
    tables = {"name": "me", "broker": {"urls": [url]}, "sensor": {"driver": "rm3100"}, "pose": pose, "drive": DRIVE}
    (folder / "robot.toml").write_text(tomli_w.dumps(tables))
    return str(folder / "robot.toml")


@pytest.mark.parametrize(
    ("options", "mirror", "status", "last_line"),
    [
        ([], 1, 0, "note  drive    the board reads 12.6"),
        (["--move"], 1, 0, "ok    driving"),
        (["--move"], -1, 1, "FAIL  turning"),
    ],
)
def test_check_moves_only_when_asked(chips, firmware, mosquitto, tmp_path, capsys, options, mirror, status, last_line):
    rover = Rover(firmware, 1, 1)
    port = free_udp_port()
    frames = itertools.count()
    chips |= {0x42: rover, 0x20: Rm3100(lambda: (30, 0, 40))}

    def advance(time_s):
        rover.run_until(time_s)
        send_udp(port, vicon_packet(next(frames), me=(rover.x_m, mirror * rover.y_m, mirror * rover.heading_rad)))

    with Fleet(mosquitto, tmp_path, advance):
        assert main(["check", robot_file(tmp_path, mosquitto, port), *options]) == status
    assert capsys.readouterr().out.splitlines()[-1].startswith(last_line)
    assert rover.ticks.any() == bool(options)


def test_check_gives_a_cure_for_each_failure(chips, tmp_path, capsys):
    (tmp_path / "data").touch()
    assert main(["check", robot_file(tmp_path, f"127.0.0.1:{free_port()}", free_udp_port()), "--wait", "0.2"]) == 1
    lines = capsys.readouterr().out.splitlines()
    assert [line.split()[:2] for line in lines] == [["FAIL", x] for x in ("disk", "broker", "sensor", "pose", "drive")]
    assert all("; check" in line or "; set" in line for line in lines)


def test_a_running_daemons_devices_are_left_alone_and_check_can_stop_the_motors(
    chips, firmware, rig_of, tmp_path, capsys
):
    rover = chips[0x42] = Rover(firmware)
    rig_of(drive=DRIVE).command(0, Velocity(0.3))
    command = ["check", robot_file(tmp_path, "127.0.0.1:1", 1), "--stop-motors"]
    (tmp_path / "data").mkdir()
    with (tmp_path / "data/lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        assert main(command) == main(["calibrate", "iron", command[1], "--seconds", "0"]) == 2
        assert capsys.readouterr().err.count("its daemon is running") == 2
    rover.run_until(0.02)
    assert rover.duties.all()
    assert main(command) == 0
    rover.run_until(0.03)
    assert not rover.duties.any()


def test_the_iron_table_that_calibrate_prints_levels_the_sensor(chips, rig_of, tmp_path, capsys):
    angles = itertools.count(step=0.4)
    chips[0x20] = Rm3100(lambda: (22 * math.cos(angle := next(angles)) + 9, 18 * math.sin(angle) - 4, -44))
    assert main(["calibrate", "iron", robot_file(tmp_path, "127.0.0.1:1", 1), "--seconds", "2"]) == 0
    rig = rig_of({"driver": "rm3100"} | tomllib.loads(capsys.readouterr().out)["sensor"])
    assert np.ptp([reading.value for step in range(20) for reading in rig.sense(step / 10).readings]) < 0.05


def test_calibrate_matches_two_sensors_that_drove_one_line(tmp_path, capsys):
    x_m = np.linspace(0, 10, 101)
    for name, places, gain, bias in (("a", x_m, 1, 0), ("b", x_m[::-1] + 0.002, 1.1, -3)):
        rows = np.c_[places, np.zeros(101), (50 + 5 * np.sin(places) - bias) / gain]
        np.savetxt(tmp_path / f"{name}.csv", rows, delimiter=",", header="x_m,y_m,b_uT")
    assert main(["calibrate", "match", str(tmp_path / "a.csv"), str(tmp_path / "b.csv")]) == 0
    fit = tomllib.loads(capsys.readouterr().out)["sensor"]["calibration"]
    assert fit == pytest.approx({"gain": 1.1, "bias": -3}, abs=0.03)
