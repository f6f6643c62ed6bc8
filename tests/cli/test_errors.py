"""Bad input gets one message that names the cause, and exit status 2."""

import subprocess
import sys

import pytest

from fieldswarm.cli import main
from fieldswarm.desktop.emulation.broker import free_port
from missions import mission_file


def refusal(capsys, *words):
    assert main([str(word) for word in words]) == 2
    message = capsys.readouterr().err
    assert message.count("\n") == 1
    return message


@pytest.mark.parametrize(
    ("old", "new", "named"),
    [
        ("speed_m_s", "speed", "did you mean `speed_m_s`"),
        ("[sensor]", "[sensors]", "did you mean `sensor`"),
        ("radius_m = 0.5", "", "`radius_m` is missing in [fleet]"),
        ("radius_m = 0.5", "radius_m = -1", "fleet.radius_m"),
        ("radius_m = 0.5", "radius_m = nan", "fleet.radius_m"),
        ("radius_m = 0.5", "radius_m = 0,5", "line 9"),
        ("radius_m = 0.5", 'radius_m = 0.5\ndrive = "diferential"', "did you mean `differential`"),
        ("lawnmower", "lawnmover", "did you mean `lawnmower`"),
        ("size_m = [30, 20]", 'raster = "absent.asc"', "absent.asc"),
        ("size_m = [30, 20]", "", "exactly one of"),
        ("[5, 2]]", "[50, 2]]", "start 2"),
        ("[5, 2]]", "[2.5, 2]]", "touch"),
        ("duration_s = 60", "duration_s = 1e8", "shorten `duration_s`"),
        ("noise = 0.05", 'kind = "intruders"', "change `kind`"),
        ("noise = 0.05", 'faults = [{kind = "loss", robot = 3}]', "robot 3 of 2"),
        ("noise = 0.05", 'faults = [{kind = "crash", robot = 1}]', "needs `for_s`"),
    ],
)
def test_a_wrong_mission_file(old, new, named, tmp_path, capsys):
    path = mission_file(tmp_path)
    path.write_text(path.read_text().replace(old, new))
    message = refusal(capsys, "simulate", path, "--out", tmp_path / "run")
    assert str(path) in message and named in message
    assert not (tmp_path / "run").exists()


def test_an_unknown_example(capsys):
    assert "did you mean `lake`" in refusal(capsys, "simulate", "lakes")


@pytest.mark.parametrize("words", [["mission", "stop"], ["emulate", "--no-browser"]])
def test_an_unreachable_broker(words, capsys):
    url = f"mqtt://127.0.0.1:{free_port()}"
    assert url in refusal(capsys, *words, "--broker", url)


def test_a_password_in_a_url_is_not_repeated(capsys):
    assert "hunter2" not in refusal(capsys, "mission", "--broker", "mqtt://me:hunter2@127.0.0.1", "stop")


def test_a_run_is_never_overwritten(tmp_path, capsys):
    words = ["simulate", str(mission_file(tmp_path, duration_s=30)), "--out", str(tmp_path / "run")]
    assert main(words) == 0
    assert "50% 15 s" in capsys.readouterr().err
    before = (tmp_path / "run/samples.csv").read_bytes()
    assert "never overwritten" in refusal(capsys, *words, "--seed", 5)
    assert (tmp_path / "run/samples.csv").read_bytes() == before


@pytest.mark.parametrize("words", [["--help"], ["mission", "stop", "--broker", "mqtt://127.0.0.1:{port}"]])
def test_urgent_commands_load_no_numerical_library(words):
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "fieldswarm",
        *(word.format(port=free_port()) for word in words),
    ]
    imports = subprocess.run(command, capture_output=True, text=True).stderr
    assert "fieldswarm.cli" in imports and "numpy" not in imports and "PIL" not in imports
