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


# The slowest files, so that none of them is begun last.
FIRST = ("test_page", "test_yielding", "test_processes", "test_ordeal", "test_adaptive", "test_missions", "test_docs",
         "test_emulate", "test_report", "test_change", "test_explorer", "test_ros2", "test_halts")  # fmt: skip
REAL_TIME = ("bridge", "daemon", "viewer", "test_emulate", "test_docs")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: (*FIRST, item.path.stem).index(item.path.stem))
    for item in items:
        if "mosquitto" in item.fixturenames or {item.path.parent.name, item.path.stem} & set(REAL_TIME):
            item.add_marker("real_time")


def skipped_without_oracles(report, path):
    """Whatever imports a missing package of the `oracles` group is skipped, except in CI."""
    missing = report.failed and re.search(r"No module named '(mavsdk|mujoco|playwright|scipy)'", report.longreprtext)
    if missing and not os.environ.get("CI"):
        report.outcome = "skipped"
        report.longrepr = (
            str(path),
            0,
            f"Skipped: {missing[1]} is not installed; `uv run --group oracles pytest` has it",
        )
    return report


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return skipped_without_oracles((yield), collector.path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return skipped_without_oracles((yield), item.path)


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
