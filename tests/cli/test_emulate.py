import json
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from brokers import wait_for
from fieldswarm.cli import main
from fieldswarm.desktop.runs.events import latest
from fieldswarm.desktop.runs.folder import read_run
from manual import blocks
from missions import mission_file


def emulate(folder, *words, **mission):
    command = [sys.executable, "-m", "fieldswarm", "emulate", mission_file(folder, **mission), "--no-browser"]
    return subprocess.Popen(
        [*command, "--out", folder / "run", "--speedup", "10", *words], stdout=subprocess.PIPE, text=True
    )


def summary_of(folder):
    return json.loads((folder / "run/summary.json").read_text())


@pytest.mark.parametrize("embedded", [True, False], ids=["embedded", "mosquitto"])
def test_every_robot_ends_with_every_sample_and_the_same_map(embedded, request, tmp_path):
    broker = [] if embedded else ["--broker", request.getfixturevalue("mosquitto")]
    faults = '[[world.faults]]\nkind = "packet-loss"\nshare = 0.2\n'
    with emulate(tmp_path, *broker, method="adaptive", size_m=(14, 10), more=faults) as process:
        assert str(tmp_path / "run/report.html") in process.stdout.read()
    summary = summary_of(tmp_path)
    assert process.returncode == 0 and summary["samples"] > 50 and summary["error"] < 1
    for robot in summary["robots"].values():
        assert robot["samples_held"] == summary["samples"] and robot["map_difference"] < 1e-6
    ends = latest(read_run(tmp_path / "run").events)
    assert {name: end.event for name, end in ends.items()} == dict.fromkeys(summary["robots"], "done")


CHANNELS = """
[[sensor]]
name = "depth"
unit = "m"
period_s = 1
[[sensor]]
name = "temperature"
period_s = 2
[[sensor]]
name = "oxygen"
period_s = 0.5
"""


def run_of(command, folder, path, speedup=10):
    words = ["--no-browser", "--speedup", str(speedup)] * (command == "emulate")
    subprocess.run([sys.executable, "-m", "fieldswarm", command, path, "--out", folder / "run", *words], check=True)
    return summary_of(folder)


@pytest.mark.parametrize("command", ["simulate", "emulate"])
def test_three_channels_give_three_right_maps_with_a_method_of_the_user_s(command, tmp_path):
    (tmp_path / "curious.py").write_text(blocks("python", "python")[-1])
    y, x = np.mgrid[9.5:0:-1, 0.5:14]
    truths = {"depth": 5 + np.sin(x / 4), "temperature": 15 + y / 3, "oxygen": 200 - 3 * (x + y)}
    for name, truth in truths.items():
        header = "ncols 14\nnrows 10\nxllcorner 0\nyllcorner 0\ncellsize 1"
        np.savetxt(tmp_path / f"{name}.asc", truth, header=header, comments="")
    fields = "".join(f'field.{name} = "{name}.asc"\n' for name in truths)
    path = mission_file(tmp_path, 80, "curious:Curious", (14, 10), fields)
    path.write_text(path.read_text().replace("[sensor]\nperiod_s = 1.0", CHANNELS))
    summary = run_of(command, tmp_path, path)
    run = tmp_path / "run"
    assert (summary["started_utc"] is None) == (command == "simulate")
    folders = [run, run / "channels/temperature", run / "channels/oxygen"]
    counts = []
    for folder, truth in zip(folders, truths.values(), strict=True):
        values = np.loadtxt(folder / "map.asc", skiprows=6)
        assert np.std(values.reshape(10, len(values) // 10, 14, -1).mean((1, 3)) - truth) < 0.3 * truth.std()
        assert abs(values.mean() - truth.mean()) < 0.2 * truth.std()
        counts.append(json.loads((folder / "summary.json").read_text())["samples"])
    assert counts[1] < counts[0] < counts[2]
    if command == "emulate":  # on a laptop that lacks the method
        assert main(["mission", "export", "--data", str(run / "robots/robot-1"), "--out", str(tmp_path / "disk")]) == 0
        assert (tmp_path / "disk/channels/oxygen/map.asc").exists()


def test_scripted_commands_and_the_radio_s_range(tmp_path):
    world = """
radio_range_m = 12
commands = [
    { at_s = 2, action = "keep-out", at = [8, 12], radius_m = 4 },
    { at_s = 3, action = "extend", seconds = 60 },
]
faults = [{ kind = "power-cut", robot = 2, at_s = 50, for_s = 1000 }]
"""
    path = mission_file(tmp_path, 80, more=world)
    # The ground that the lost robot keeps then lies beside the other's way out and home, and not across it.
    path.write_text(path.read_text().replace("[5, 2]", "[2, 10]"))
    summary = run_of("emulate", tmp_path, path, speedup=5)
    samples = np.genfromtxt(tmp_path / "run/samples.csv", delimiter=",", names=True)
    places = np.column_stack([samples["x_m"], samples["y_m"]])
    assert samples["time_s"].max() > 90 and np.linalg.norm(places - (8, 12), axis=1).min() > 4
    assert np.count_nonzero(np.linalg.norm(places - (2, 2), axis=1) > 14) > 10  # taken out of range, and brought back
    assert [robot["home"] for robot in summary["robots"].values()] == [True, False]
    assert any("robot-2" in warning for warning in summary["warnings"])


def alive(pid):
    stat = Path(f"/proc/{pid}/stat")
    return stat.exists() and stat.read_text().rpartition(") ")[2][0] != "Z"


@pytest.mark.skipif(sys.platform != "linux", reason="finds children through /proc")
@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGKILL])
def test_no_process_is_left_behind(ending, tmp_path):
    with emulate(tmp_path, duration_s=3000) as process:
        while "real time" not in (line := process.stdout.readline()):
            assert line
        parent = f"PPid:\t{process.pid}\n"
        children = [path.parent.name for path in Path("/proc").glob("[0-9]*/status") if parent in _read(path)]
        assert len(children) == 3
        process.send_signal(ending)
        process.wait()
    wait_for(lambda: not any(map(alive, children)), 10)
    assert ending == signal.SIGKILL or (process.returncode == 130 and (tmp_path / "run/samples.csv").exists())


def _read(path):
    try:
        return path.read_text()
    except OSError:  # the process has just ended
        return ""
