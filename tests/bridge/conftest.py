import pytest
import smbus2

from emulated.chips import Bus
from emulated.devices import IDLE
from emulated.rover import build_firmware
from emulated.wires import SerialLine
from fieldswarm_bridge import drivers
from fieldswarm_bridge.devices.motor_board import MotorBoard
from fieldswarm_bridge.rig import Rig


@pytest.fixture
def chips(monkeypatch):
    """What is on the I2C bus, by address."""
    bus = Bus({})
    monkeypatch.setattr(smbus2, "SMBus", bus)
    return bus.chips


@pytest.fixture(scope="session")
def firmware(program, tmp_path_factory):
    return build_firmware(program("cc"), tmp_path_factory.mktemp("firmware"))


@pytest.fixture
def rig_of(monkeypatch):
    """Its calls wait for their drivers, however busy the machine is."""
    monkeypatch.setattr(drivers, "PATIENCE_S", 1.0)
    monkeypatch.setattr(MotorBoard, "_opened", set())
    rigs = []

    def make(sensor=IDLE, pose=IDLE, drive=IDLE):
        rigs.append(Rig(sensor, pose, drive))
        return rigs[-1]

    yield make
    for rig in rigs:
        rig.close()


@pytest.fixture
def line(tmp_path):
    line = SerialLine(tmp_path / "ttyUSB0")
    yield line
    line.unplug()
