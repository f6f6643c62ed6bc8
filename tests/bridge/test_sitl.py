"""Against ArduPilot Rover's own simulator. These skip unless ARDUPILOT names a tree in which it has been built."""

import itertools
import json
import time
import tomllib
from contextlib import ExitStack
from functools import partial

import numpy as np
import pytest
import shapely
import tomli_w

from brokers import wait_for
from emulated.autopilot import GEOD, drive_lanes
from emulated.fleet import Fleet
from emulated.sitl import SimulatedBoat
from fieldswarm import Area
from fieldswarm.cli import main
from fieldswarm.daemon.robot_file import robot_starter, starter
from fieldswarm_bridge.protocols import OFF, Velocity

SPEEDUP = 5
HOME = 12.001, 60.0005
STAY = Velocity()


def furthest_m(wake):
    return max(GEOD.inv(*wake[0], *place)[2] for place in wake)


def drive_for(boat, rig, velocity, duration_s, until=lambda sensed: False):
    end_s = time.monotonic() * SPEEDUP + duration_s
    del boat.wake[:-1]
    while (now_s := time.monotonic() * SPEEDUP) < end_s and not until(sensed := rig.sense(now_s)):
        rig.command(now_s, velocity)
        time.sleep(0.1 / SPEEDUP)
    return sensed


@pytest.mark.parametrize("skid", [False, True], ids=["rudder", "skid"])
def test_what_the_driver_makes_of_the_autopilot(rig_of, tmp_path, skid):
    with SimulatedBoat(tmp_path, 0, HOME, skid, SPEEDUP, SIM_TIDE_SPEED=0.3, SIM_TIDE_DIR=90) as boat:
        table = {"driver": "mavlink", "port": f"udp:127.0.0.1:{boat.port}"}
        rig = rig_of(table, table, table | {"driver": "ardupilot"})
        rig.set_frame(lambda *_: (0.0, 0.0, 0.0))
        drive = partial(drive_for, boat, rig)
        boat.hand_over()
        sensed = drive(Velocity(1.0), 15)
        assert (sensed.top_speed_m_s, sensed.loiter_radius_m) == (3 if skid else 5, 3.5) and furthest_m(boat.wake) > 10
        assert not (sensed.drive_fault or sensed.sensor_fault) and sensed.utc_s > 1.7e9
        assert "FS_ACTION" in "".join(rig.drive.state.advice)

        drive(STAY, 60)
        print(f"told to stay, it went {furthest_m(boat.wake):.1f} m at most")
        assert furthest_m(boat.wake) < 5
        drive(OFF, 30)
        assert boat.heard["VFR_HUD"].throttle == 0

        drive(STAY, 10)
        boat.throttle_us = 1700
        assert "stick" in drive(STAY, 15).drive_fault and furthest_m(boat.wake) < 3
        if not skid:  # the simulated skid boat cannot pivot back to a place that it has overshot
            boat.throttle_us = 1500
            drive(Velocity(1.0), 6)
            boat.throttle_us = 1700
            assert "stick" in drive(Velocity(1.0), 30).drive_fault
            print(f"with the stick pushed under way, it went {furthest_m(boat.wake):.1f} m at most")
            assert furthest_m(boat.wake) < 10
        boat.throttle_us = 1500

        for name, value in {"FENCE_RADIUS": 60, "FENCE_TYPE": 2, "FENCE_ENABLE": 1, "FENCE_ACTION": 0}.items():
            boat.set(name, value)
        sensed = drive(Velocity(1.5), 120, until=lambda sensed: sensed.obstacles)
        assert sensed.obstacles and "fence" in sensed.warnings[0]

        boat.throttle_us = None
        boat.set("SIM_RC_FAIL", 1)
        assert "HOLD by itself (Radio Failsafe)" in drive(STAY, 15).drive_fault


def test_a_gamepad_s_throttle_halts_a_boat_that_has_no_receiver(rig_of, tmp_path):
    with SimulatedBoat(tmp_path, 0, HOME, False, SPEEDUP, SIM_RC_FAIL=1, FS_THR_ENABLE=0) as boat:
        table = {"driver": "mavlink", "port": f"udp:127.0.0.1:{boat.port}"}
        rig = rig_of(table, table, table | {"driver": "ardupilot"})
        rig.set_frame(lambda *_: (0.0, 0.0, 0.0))
        boat.throttle_us = 1500
        boat.hand_over()
        assert not drive_for(boat, rig, Velocity(1.0), 10).drive_fault and furthest_m(boat.wake) > 5
        boat.throttle_us = 1900
        assert "stick" in drive_for(boat, rig, Velocity(1.0), 30).drive_fault
        print(f"with the gamepad pushed under way, it went {furthest_m(boat.wake):.1f} m at most")
        assert boat.heard["RC_CHANNELS"].chancount == 0 and furthest_m(boat.wake) < 10


@pytest.mark.parametrize("from_deg", [24, 90, 207])
def test_a_rudder_boat_keeps_to_its_lanes_in_a_strong_tide(rig_of, tmp_path, from_deg):
    def clock():
        for _ in range(2500):
            time.sleep(0.1 / SPEEDUP - time.monotonic() % (0.1 / SPEEDUP))
            yield time.monotonic() * SPEEDUP

    with SimulatedBoat(tmp_path, 0, HOME, False, SPEEDUP, SIM_TIDE_SPEED=0.45, SIM_TIDE_DIR=from_deg) as boat:
        link = {"driver": "mavlink", "port": f"udp:127.0.0.1:{boat.port}"}
        boat.hand_over()
        off_m = drive_lanes(rig_of(pose=link, drive=link | {"driver": "ardupilot"}), clock())
    print(f"it strayed {off_m:.1f} m at most")
    assert off_m < 4


def test_check_names_the_stock_parameters_and_its_test_drive_passes(mosquitto, tmp_path, capsys):
    with SimulatedBoat(tmp_path, 0, HOME, RNGFND1_MAX=7) as boat:
        robot = robot_starter("boat", {"urls": [mosquitto]}, boat=True)
        (tmp_path / "robot.toml").write_text(robot.replace("/dev/serial0", f"udp:127.0.0.1:{boat.port}"))
        boat.hand_over()
        status = main(["check", str(tmp_path / "robot.toml"), "--move"])
    print(said := capsys.readouterr().out)
    assert status == 0 and all(name in said for name in ("RNGFND1_MAX", "BATT_LOW_VOLT", "LOIT_RADIUS", "FS_ACTION"))


@pytest.mark.timeout(900)
@pytest.mark.parametrize(
    ("hulls", "tide_m_s", "loiter_m"),
    [("rudder", 0, 2), ("skid", 0, 2), ("rudder skid rudder", 0.3, 2), ("rudder skid rudder", 0.3, 0.5)],
    ids=["rudder", "skid", "three", "three as advised"],
)
def test_stock_boats_survey_from_the_starter_files(mosquitto, tmp_path, hulls, tide_m_s, loiter_m):
    hulls = hulls.split()
    metres = np.array([55_800, 111_400])  # in a degree
    duration_s = 420
    speedup = SPEEDUP if len(hulls) == 1 else 3
    pond = shapely.box(0, 0, 120, 90)
    outline = shapely.transform(pond, lambda places: places / metres + (12, 60))
    (tmp_path / "pond.geojson").write_text(json.dumps(outline.__geo_interface__))
    mission = tomllib.loads(starter("mission.toml", boat=True)) | {"area": {"boundary": "pond.geojson"}}
    mission["mission"]["duration_s"] = duration_s
    with ExitStack() as stack:
        fleet = stack.enter_context(Fleet(mosquitto, tmp_path, None, speedup))
        boats = []
        for number, hull in enumerate(hulls):
            start = np.array([35 + 25 * number, 26]) / metres + (12, 60)  # it backs 12 m as it boots
            tide = {"SIM_TIDE_SPEED": tide_m_s, "SIM_TIDE_DIR": 90, "LOIT_RADIUS": loiter_m}
            boats.append(stack.enter_context(SimulatedBoat(tmp_path, number, start, hull == "skid", speedup, **tide)))
            robot = starter("robot.toml", boat=True).replace("/dev/serial0", f"udp:127.0.0.1:{boats[-1].port}")
            fleet.launch(f"boat-{number}", {key: tomllib.loads(robot)[key] for key in ("sensor", "pose", "drive")})
        for boat in boats:
            boat.hand_over()
            del boat.wake[:-1]
        time.sleep(30 / speedup)
        assert max(furthest_m(boat.wake) for boat in boats) < 5
        for boat in boats:
            del boat.wake[:-1]
        fleet.start(mission)
        wait_for(lambda: fleet.status("boat-0").time_s > 120, 120)
        paused = [len(boat.wake) for boat in boats]
        assert main(["mission", "pause", "--broker", mosquitto]) == 0
        wait_for(lambda: fleet.status("boat-0").time_s > 165, 60)
        drift_m = max(furthest_m(boat.wake[index:]) for boat, index in zip(boats, paused, strict=True))
        assert main(["mission", "resume", "--broker", mosquitto]) == 0
        wait_for(lambda: fleet.all_in("done", "stopped"), 2 * duration_s / speedup)
        ended = [fleet.status(name) for name in fleet.processes]
        wakes = [(np.array(boat.wake) - (12, 60)) * metres for boat in boats]
        summary = json.loads((fleet.export() / "summary.json").read_text())
    np.savez(tmp_path / "wakes", *wakes)
    shore_m = min(shapely.distance(pond.exterior, shapely.LineString(wake)) for wake in wakes)
    pairs = itertools.combinations([wake[: min(map(len, wakes))] for wake in wakes], 2)
    gap_m = min((np.linalg.norm(a - b, axis=1).min() for a, b in pairs), default=np.inf)
    driven_m = [shapely.LineString(wake).length for wake in wakes]
    away_m = [np.hypot(*(w[-1] - w[0])) for w in wakes]
    print(f"\n{hulls}: drove {np.round(driven_m)} m; ended {np.round(away_m, 1)} m from the start", end="; ")
    print(f"paused within {drift_m:.1f} m; {shore_m:.1f} m from the shore, {gap_m:.1f} m from each other")
    print([(status.state, status.reason, round(status.time_s), *status.problems) for status in ended])
    assert all(status.state == "done" and status.at_home and status.time_s < duration_s + 10 for status in ended)
    assert drift_m < 5 and min(shore_m, gap_m / 2) > 0.7 and max(away_m) < 4 * 0.7 + 2.5
    assert min(driven_m) > 0.6 * (duration_s - 45) and summary["samples"] > 0.6 * duration_s * len(hulls)


def test_an_exported_plan_runs_in_auto_and_its_log_gives_the_map(tmp_path):
    def depth_m(longitude, latitude):
        return 3 + 1000 * (longitude - 12) + 2000 * (latitude - 60)

    lake = shapely.Polygon(
        [(12, 60), (12.0022, 60), (12.0022, 60.0004), (12.0012, 60.0005), (12.001, 60.0009), (12, 60.0009)]
    )
    (tmp_path / "lake.geojson").write_text(shapely.to_geojson(lake))
    mission = tomllib.loads(starter("mission.toml", boat=True)) | {"area": {"boundary": "lake.geojson"}}
    mission["mission"] |= {"line_spacing_m": 15, "edge_line": True}
    (tmp_path / "mission.toml").write_text(tomli_w.dumps(mission))
    assert main(["plan", str(tmp_path / "mission.toml"), "--launch", "60.0001", "12.0002", "--out", str(tmp_path)]) == 0

    with SimulatedBoat(tmp_path, 0, (12.0002, 60.0001), speedup=20) as boat:
        boat.hand_over()
        boat.run_mission(tmp_path / "robot-1.waypoints")
        boat.set("SIM_TIDE_SPEED", 0.2)  # only now, or it would drift ashore while it is being armed
        began_ms = boat.heard["SYSTEM_TIME"].time_boot_ms

        def finished():
            boat.set("SIM_SONAR_POS_Z", 1 - depth_m(*boat.wake[-1]))  # at 0, its sounder reads 1 m
            return "Mission Complete" in boat.texts

        wait_for(finished, 280)
        taken_s = (boat.heard["SYSTEM_TIME"].time_boot_ms - began_ms) / 1000
    assert shapely.contains_xy(lake, boat.wake).all() and GEOD.inv(*boat.wake[0], *boat.wake[-1])[2] < 5
    planned_s = json.loads((tmp_path / "plan.json").read_text())["robots"]["robot-1"]["time_s"]

    (log,) = tmp_path.glob("autopilot-0/logs/*.BIN")
    options = ["--area", str(tmp_path / "lake.geojson"), "--line-spacing", "15", "--out", str(tmp_path / "run")]
    assert main(["map", str(log), *options]) == 0
    frame = Area.load(tmp_path / "lake.geojson").frame
    (*points, depths_m) = np.loadtxt(tmp_path / "run/map.xyz").T
    error_m = np.sqrt(np.mean((depths_m - depth_m(*frame.degrees(np.column_stack(points)).T)) ** 2))
    spacing = json.loads((tmp_path / "run/summary.json").read_text())["specification"]["line_spacing_m"]
    print(f"{taken_s:.0f} s, for {planned_s:.0f} planned; error {error_m:.3f} m; gaps {spacing['gap_share']:.4f}")
    assert error_m < 0.15 and spacing["gap_share"] < 0.002 and taken_s == pytest.approx(planned_s, rel=0.1)
