import re
import subprocess

import pytest

from fieldswarm import InputError, simulate
from fieldswarm.cli import main
from fieldswarm.daemon.commands import install
from fieldswarm.daemon.robot_file import open_rig, read_robot_file, robot_starter, starter


def edited(folder, old="", new=""):
    path = folder / "robot.toml"
    path.write_text(starter("robot.toml").replace(old, new))
    return path


@pytest.mark.parametrize("kind", [[], ["--boat"]])
def test_the_starter_files_work_and_are_never_overwritten(tmp_path, kind):
    assert main(["init", str(tmp_path), *kind]) == 0
    assert open_rig(read_robot_file(tmp_path / "robot.toml")).run_on_s == (5.0 if kind else 0.5)
    mission = tmp_path / "mission.toml"
    mission.write_text(re.sub(r"duration_s = \d+", "duration_s = 120", mission.read_text()))
    assert len(simulate(mission, method="random").samples) > 40
    assert main(["init", str(tmp_path), *kind]) == 2
    assert "duration_s = 120" in mission.read_text()


def test_paths_start_at_the_file_and_any_name_survives(tmp_path):
    broker = {"urls": ["mqtts://base"], "password_file": "secret", "ca_file": None}
    (tmp_path / "robot.toml").write_text(robot_starter('=1+1 "[sensor]\\', broker))
    robot = read_robot_file(tmp_path / "robot.toml")
    assert (robot.name, robot.folder) == ('=1+1 "[sensor]\\', tmp_path / "data")
    assert robot.broker.password_file == str(tmp_path / "secret")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"rm3100"', '"rm3010"', "did you mean `rm3100`"),
        ('driver = "vicon"', "", "`driver` in .pose. is missing"),
        ("wheel_radius_m", "wheel_radius", "in .drive.; did you mean `wheel_radius_m`"),
        ("track_m = 0.2", "", "`track_m` is missing in .drive."),
        ("track_m = 0.2", "track_m = -1", "drive.track_m"),
        ("[sensor]", '[[sensor]]\ndriver = "ads1115"\n[[sensor]]', "give each ..sensor.. the `name`"),
        ("address = 0x20", 'axes = ["up", "left", "down"]', "right angles"),
        ("address = 0x20", "lag = 1", "did you mean `lag_s`"),
        ("address = 0x20", "calibration = {gian = 2}", "did you mean `gain`"),
        ('"rm3100"', '"no.such:Class"', "cannot load the sensor driver"),
        ('"rm3100"', '"emulated.devices:Scripted"', "unknown key `address`"),
    ],
)
def test_a_mistake_is_named_with_its_cure(tmp_path, old, new, message):
    with pytest.raises(InputError, match=f"robot.toml: .*{message}"):
        read_robot_file(edited(tmp_path, old, new))


def test_install_writes_a_unit_that_systemd_accepts_and_starts_it(tmp_path, program, monkeypatch):
    folder = tmp_path / "100% of $HOME"
    analyze = program("systemd-analyze")
    folder.mkdir()
    (folder / "data").mkdir()
    (tmp_path / "systemctl").write_text(f'#!/bin/sh\necho "$@" >> {tmp_path}/calls\n')
    (tmp_path / "systemctl").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=":")
    monkeypatch.setattr(install, "UNIT", tmp_path / "fieldswarm.service")
    assert main(["install", str(edited(folder)), "--user", "root"]) == 2
    (folder / "setup.bash").touch()
    monkeypatch.setenv("ROS_DOMAIN_ID", "7")
    monkeypatch.setenv("CYCLONEDDS_URI", '<Domain id="any"/>')
    roundabout = folder / "data/.." / edited(folder, '"rm3100"', '"ros2"').name  # only the service can import rclpy
    assert main(["install", str(roundabout), "--user", "daemon", "--source", str(folder / "setup.bash")]) == 0
    assert f'ReadWritePaths="{tmp_path}/100%% of $HOME/data"' in install.UNIT.read_text()
    assert "enable fieldswarm.service\nrestart" in (tmp_path / "calls").read_text()
    assert '100%% of $$HOME/data/../robot.toml"' in install.UNIT.read_text()
    assert r'Environment="CYCLONEDDS_URI=<Domain id=\"any\"/>"' in install.UNIT.read_text()
    assert '"ROS_DOMAIN_ID=7"' in install.UNIT.read_text()
    verdict = subprocess.run([analyze, "verify", install.UNIT], capture_output=True, text=True)
    assert verdict.returncode == 0 and "fieldswarm.service" not in verdict.stderr
