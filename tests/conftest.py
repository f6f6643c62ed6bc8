import os
import shutil
from pathlib import Path

import pytest
from hypothesis import settings

from brokers import Mosquitto

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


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
