import os
import re
import shutil
import signal
import sys
from pathlib import Path

import pytest
from hypothesis import settings

from brokers import Mosquitto

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
# Without cached bytecode, each of the many daemons that the tests start would first compile NumPy.
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
sys.dont_write_bytecode = False
# A shell's background job ignores Ctrl-C, and the commands that the tests interrupt would inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    """A test file that imports a missing package of the `oracles` group is skipped, except in CI."""
    report = yield
    missing = re.search(r"No module named '(mavsdk|mujoco|playwright|scipy)'", report.longreprtext)
    if report.failed and missing and not os.environ.get("CI"):
        reason = f"Skipped: {missing[1]} is not installed; `uv run --group oracles pytest` has it"
        report.outcome, report.longrepr = "skipped", (str(collector.path), 0, reason)
    return report


@pytest.fixture(scope="session")
def shared():
    """The folder of outside data beside the checkout."""
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("the outside data in ../shared is absent")
    return folder


@pytest.fixture(scope="session")
def program():
    """Finds a system program. A missing one skips the test, except in CI, which installs them all."""

    def find(name):
        path = shutil.which(name, path=f"{os.environ['PATH']}{os.pathsep}/usr/sbin")
        if path is None:
            (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
        return path

    return find


@pytest.fixture
def mosquitto(program, tmp_path):
    """The URL of a Mosquitto of the test's own, on loopback."""
    with Mosquitto(program("mosquitto"), tmp_path) as broker:
        yield broker.url
