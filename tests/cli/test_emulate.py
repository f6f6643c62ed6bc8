import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from brokers import wait_for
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
