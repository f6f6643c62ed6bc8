"""The whole `lab` in MuJoCo through the MQTT devices, and the daemon's memory on the lake."""

import os
import re
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from brokers import Mosquitto
from emulated import mujoco_lab
from emulated.devices import IDLE
from fieldswarm_bridge.protocols import Velocity
from fieldswarm_bridge.rig import Rig

SHARED = Path(__file__).parents[3] / "shared"


def peak_mb(status: str) -> float:
    return int(re.search(r"VmHWM:\s*(\d+)", status)[1]) * 1024 / 1e6


def daemon_peak_mb(url: str, folder: Path) -> float:
    command = ["emulate", SHARED / "scenarios/lake.toml", "--broker", url, "--no-browser", "--out", folder / "lake"]
    peaks = []
    with subprocess.Popen([sys.executable, "-m", "fieldswarm", *command], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(OSError, TypeError):  # one has just ended
                for child in Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split():
                    if "robot_process" in Path(f"/proc/{child}/cmdline").read_text():
                        peaks.append(peak_mb(Path(f"/proc/{child}/status").read_text()))
            time.sleep(0.05)
    assert process.returncode == 0
    return max(peaks)


def mavlink_mb(folder: Path) -> float:
    """With compiled bytecode, as pip installs it."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": str(folder / "bytecode")}

    def after_importing(modules: str) -> float:
        code = f"import {modules}; print(open('/proc/self/status').read())"
        outputs = [subprocess.check_output([sys.executable, "-c", code], text=True, env=environment) for _ in range(2)]
        return peak_mb(outputs[-1])

    return after_importing("numpy, fieldswarm_bridge.devices.ardupilot") - after_importing("numpy")


def devices_step_ms(sensors: int, blocked_s: float) -> list[float]:
    """The control loop's time in a pose, a drive, and sensors that take this long over each reading."""
    sensor = IDLE | {"script": iter(lambda: time.sleep(blocked_s) or [], None)}
    rig = Rig([sensor] * sensors, IDLE, IDLE)
    steps_ms = []
    for _ in range(60):
        rig.sense(now_s := time.monotonic())
        rig.command(now_s, Velocity())
        steps_ms.append(1000 * (time.monotonic() - now_s))
        time.sleep(0.1)
    rig.close()
    return sorted(steps_ms)


def figures() -> Iterator[tuple[str, float, str]]:
    yield "a control period's calls to three devices, median ms", devices_step_ms(1, 0)[30], ""
    yield "the same with a sensor that blocks for 1 s, slowest ms", devices_step_ms(1, 1)[-1], "<= 25"
    yield "the same with four sensors that take 50 ms each, median ms", devices_step_ms(4, 0.05)[30], "<= 5"
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Mosquitto(Mosquitto.find(), folder) as broker:
            yield "daemon's peak memory on the lake, MB", daemon_peak_mb(broker.url, folder), "<= 100"
        yield "more for the MAVLink drivers, MB", mavlink_mb(folder), ""
        with Mosquitto(Mosquitto.find(), folder) as broker:
            contacts, from_home_m, error = mujoco_lab.survey(broker.url, folder, speedup=6)
    yield "MuJoCo lab: contacts", contacts, "<= 0"
    yield "MuJoCo lab: farthest from home at the end, m", from_home_m, "<= 0.6"
    yield "MuJoCo lab: error over the field's spread", error, ""
