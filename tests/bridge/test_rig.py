import math
import subprocess
import sys
import threading
import time

import msgspec
import numpy as np
import pytest

from brokers import wait_for
from emulated.devices import IDLE, Scripted
from fieldswarm_bridge import drivers
from fieldswarm_bridge.guard import DriveGuard
from fieldswarm_bridge.protocols import Fix, Pose, Reading, VectorReading, Velocity


def scripted(*script, **keys):
    return IDLE | {"script": iter(script)} | keys


def test_a_reading_is_dated_by_its_lag_and_offset_by_the_heading_of_that_time(rig_of):
    rig = rig_of(
        scripted(None, [Reading(2.0, 7.0)], lag_s=0.5, offset_m=(1.0, 0.0), calibration={"gain": 2.0, "bias": 1.0}),
        scripted(Pose(1.0, 0, 0, 0.0), Pose(2.0, 0, 0, math.pi - 1e-9)),
    )
    rig.sense(1.0)
    (reading,) = rig.sense(2.0).readings
    assert (reading.time_s, reading.value, *reading.offset_m) == pytest.approx((1.5, 15.0, 0, 1), abs=1e-6)
    assert rig.sense(2.1).readings == ()


def test_the_pose_is_of_the_robots_centre_and_not_its_antenna(rig_of):
    rig = rig_of(pose=scripted(Pose(1.0, 5, 5, math.pi / 2), offset_m=(0.5, 0.1), lag_s=0.2))
    assert rig.sense(1.0).pose == pytest.approx((0.8, 5.1, 4.5, math.pi / 2))


@pytest.mark.parametrize(("component", "expected"), [("magnitude", 5), ("y", 4)])
def test_a_vector_is_calibrated_before_it_is_reduced(rig_of, component, expected):
    table = scripted([VectorReading(0, (13, 4, 0))], component=component, calibration={"hard_iron": (10, 0, 0)})
    assert rig_of(table).sense(0).readings[0].value == expected


def test_a_vector_is_turned_from_the_sensors_axes_into_the_areas(rig_of):
    sensor = scripted([VectorReading(0, (1, 2, 3))], axes=["forward", "right", "down"])
    (reading,) = rig_of(sensor, scripted(Pose(0, 0, 0, math.pi / 2))).sense(0).readings
    assert reading.vector == pytest.approx((2, 1, -3))


def test_each_sensor_has_its_channel_and_only_a_needed_one_halts_the_survey(rig_of):
    def sensor(name, *script, **keys):
        return scripted([Reading(0, len(name))], *script, name=name, **keys)

    rig = rig_of([sensor("depth", None, OSError("cut")), sensor("pH", OSError("dry"), optional=True)])
    assert [(reading.channel, reading.value) for reading in rig.sense(0).readings] == [("depth", 5), ("pH", 2)]
    sensed = rig.sense(0.1)
    assert not sensed.sensor_fault and sensed.warnings[0].startswith("pH: dry")
    assert rig.sense(0.2).sensor_fault.startswith("depth: cut")


@pytest.mark.parametrize("stuck_in", ["__init__", "read"])
def test_a_driver_that_blocks_holds_up_nothing_else(rig_of, monkeypatch, stuck_in):
    release = threading.Event()
    commands = []

    class Stuck(Scripted):
        def __init__(self):
            assert stuck_in != "__init__" or release.wait(60)

        def read(self, now_s):
            assert release.wait(60)
            return [Reading(now_s, 1.0)]

    monkeypatch.setattr("emulated.devices.Stuck", Stuck, raising=False)
    monkeypatch.setattr(drivers, "_STUCK_S", 0.5)
    rig = rig_of({"driver": "emulated.devices:Stuck"}, drive=IDLE | {"commands": commands})
    rig.sense(0)
    began_s = time.monotonic()
    for tenth in range(20):
        assert "not answered" in rig.sense(tenth / 10).sensor_fault
        rig.command(tenth / 10, Velocity(1.0))
    assert len(commands) == 20 and time.monotonic() - began_s < drivers.PATIENCE_S
    release.set()
    assert wait_for(lambda: rig.sense(2).readings)[0][:2] == (0, 1.0) and not rig.sense(2).sensor_fault


def test_a_failing_sensor_is_reported_and_retried(rig_of):
    rig = rig_of(scripted(ZeroDivisionError("oops"), [Reading(0, 1.0), Reading(0, math.nan)]))
    assert "oops" in rig.sense(0).sensor_fault
    assert "oops" in rig.sense(0.5).sensor_fault
    sensed = rig.sense(1.1)
    assert ([reading.value for reading in sensed.readings], sensed.sensor_fault) == ([1.0], "")


def test_a_silent_sensor_stays_faulty_until_it_reads(rig_of):
    rig = rig_of(scripted(None, None, None, [Reading(5, 1.0)], timeout_s=2))
    assert [bool(rig.sense(now_s).sensor_fault) for now_s in (0, 2.5, 4, 5)] == [False, True, True, False]


def test_a_failed_pose_source_gives_no_pose(rig_of):
    rig = rig_of(pose=scripted(Pose(0, 1, 2, 0), Pose(1, math.nan, 2, 0), OSError("gone")))
    assert [rig.sense(now_s).pose for now_s in (0, 1, 2)] == [Pose(0, 1, 2, 0), Pose(0, 1, 2, 0), None]


def test_a_fix_needs_an_area_on_the_earth(rig_of):
    rig = rig_of(pose=scripted(Fix(0, 10, 50, 90)))
    assert rig.sense(0).pose is None
    rig.set_frame(None)
    assert "use a boundary" in rig.sense(0.1).drive_fault
    rig.set_frame(lambda longitude, latitude, bearing: (longitude * 2, latitude * 2, 0.5))
    assert rig.sense(0.2).pose == (0, 20, 100, 0.5)


def test_nonsense_and_closing_stop_the_motors(rig_of):
    commands = []
    rig = rig_of(drive=IDLE | {"commands": commands})
    for velocity in (Velocity(math.nan), Velocity(1.0)):
        rig.command(0, velocity)
    rig.close()
    assert commands == [Velocity(), Velocity(1.0), Velocity()] and commands[-1].off


def test_the_bridge_stands_alone():
    code = (
        "import sys; from fieldswarm_bridge import drivers, rig\n"
        "[drivers.find_driver(role, name) for role in drivers.BUILT_IN for name in drivers.BUILT_IN[role]"
        " if name != 'ros2']\n"
        "assert 'fieldswarm' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


def test_a_pose_that_freezes_stops_the_motors_until_it_changes(rig_of):
    commands = []
    places = [5.0] * 60 + [5.1]
    poses = scripted(*(Pose(step / 10, x_m, 0, 0) for step, x_m in enumerate(places)))
    rig = rig_of(pose=poses, drive=IDLE | {"commands": commands})
    faults = []
    for step in range(len(places)):
        faults.append(rig.sense(step / 10).drive_fault)
        rig.command(step / 10, Velocity(0.3 * (step >= 30)))
    assert not any(faults[:50]) and "never changed" in faults[52] and not faults[-1]
    assert [commands[step].forward_m_s for step in (49, 52, 59, 60)] == [0.3, 0, 0, 0.3]


def test_after_a_frozen_pose_it_may_try_once_to_back_away_and_never_to_push_on():
    guard = DriveGuard()
    guard.see((1.0, 2.0, 0.0))
    ahead = [guard.allow(step / 4, Velocity(0.3), False).forward_m_s for step in range(40)]
    assert ahead == [0.3] * 8 + [0] * 32 and not guard.fault(10)
    astern = [guard.allow(step / 4, Velocity(-0.3), False).forward_m_s for step in range(40, 80)]
    assert astern == [-0.3] * 8 + [0] * 32 and "never changed" in guard.fault(1000)
    guard.see((1.1, 2.0, 0.0))
    assert guard.allow(1000, Velocity(0.3), False) == Velocity(0.3)


def test_a_sensor_without_a_value_fails_only_after_a_minute(rig_of):
    values = [math.nan] * 70 + [1.0]
    rig = rig_of(scripted(*([Reading(now_s, value)] for now_s, value in enumerate(values)), timeout_s=10))
    faults = [rig.sense(now_s).sensor_fault for now_s in range(len(values))]
    assert not any(faults[:60]) and "without a value" in faults[69] and not faults[70]


def test_data_dated_by_the_wall_clock_are_a_fault(rig_of):
    rig = rig_of(scripted([Reading(1.8e9, 1.0)]), scripted(Pose(1.8e9, 0, 0, 0)))
    assert "`now_s`" in rig.sense(100).sensor_fault and "`now_s`" in rig.pose.fault


def test_a_drive_must_say_how_long_it_runs_on(rig_of, monkeypatch):
    monkeypatch.delattr(Scripted, "run_on_s")
    assert "`run_on_s`" in rig_of().sense(0).drive_fault
    assert not rig_of(drive=IDLE | {"run_on_s": 1.0}).sense(0).drive_fault


def test_a_driver_may_give_numpys_numbers(rig_of, monkeypatch):
    monkeypatch.setattr(Scripted, "battery_share", np.float32(0.5), raising=False)
    sensed = rig_of(pose=scripted(Pose(*np.arange(4.0)))).sense(0)
    assert msgspec.json.encode((sensed.pose, sensed.battery_share)) == b"[[0.0,1.0,2.0,3.0],0.5]"
