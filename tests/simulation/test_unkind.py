"""Robots and weather that are not what the file says, and what a rehearsal and a robot then tell."""

import math
from dataclasses import replace

import msgspec
import numpy as np
import pytest

from fieldswarm import Area, simulate
from fieldswarm.area.grid import Grid
from fieldswarm.cli import main
from fieldswarm.config.world import WorldTable
from fieldswarm.desktop.runs.folder import read_run
from fieldswarm.desktop.runs.sheets import read_sheet
from fieldswarm.desktop.simulation.plant import Plant
from fieldswarm.desktop.simulation.water import Water
from fieldswarm_bridge.protocols import OFF, Velocity
from missions import area_of, mission_file, place_at, scenario
from ordeal import BOAT, FOR_GOOD_S
from simulated import fleet, track_so_far

POND = Area.rectangle(100, 60)


def plant_of(hull=BOAT, starts=((50, 30),), **world):
    return Plant(scenario(POND, fleet=hull, starts=starts, **world), 0, 0.3)


def drive(plant, velocity, from_s, until_s, robot=0):
    """Returns the last that it sensed."""
    for time_s in np.arange(from_s, until_s, 0.25).tolist():
        plant.sense(robot, time_s)
        plant.command(robot, time_s, velocity)
    return plant.sense(robot, until_s)


def mishaps(plant, end_s):
    plant.tracks(end_s)
    return plant.mishaps(end_s, plant.world.review())


def reason(simulator, robot=1):
    return simulator.computers[robot - 1].robot.status().reason


def test_the_true_vehicle_is_what_moves():
    plant = plant_of(vehicle={"response_s": 3.0, "turn_radius_m": 6.0, "speed_m_s": 1.0, "compass_error_deg": 10})
    drive(plant, Velocity(1.5), 0, 3)
    body = plant.bodies[0]
    assert math.dist(body.pose[1:3], (50, 30)) == pytest.approx(3 / math.e, abs=0.1)
    sensed = drive(plant, Velocity(1.5, 0, 0.5), 3, 80)
    assert np.ptp([pose.x_m for pose in body.track if pose.time_s > 35]) == pytest.approx(12, abs=0.1)
    assert math.degrees(sensed.pose.heading_rad - body.pose.heading_rad) == pytest.approx(10)


def test_gusts_come_from_every_side_and_stay_within_their_speed():
    water = Water(msgspec.convert({"current_m_s": (0.3, 0), "gust_m_s": 0.2}, WorldTable), 0)
    gusts = np.array([water.flow(time_s) for time_s in range(4000)]) - 0.3
    assert 0.19 < np.abs(gusts).max() <= 0.2 and abs(gusts.mean()) < 0.04
    assert np.abs(np.diff(gusts)).mean() < 0.02 and water.flow(100) - 0.3 == gusts[100]


def test_the_faults_of_the_fix():
    faults = [
        {"kind": "fix-jump", "at_s": 2, "for_s": 2, "value": 1.5},
        {"kind": "late-pose", "at_s": 10, "for_s": 3, "value": 1.0},
        {"kind": "rtk-lost", "at_s": 14},
    ]
    plant = plant_of({"speed_m_s": 0.5}, faults=faults)
    errors_m = {}
    for time_s in range(1, 60):
        sensed = drive(plant, Velocity(0.5), time_s - 1, time_s)
        errors_m[time_s] = math.dist(sensed.pose[1:3], plant.bodies[0].pose[1:3])
        assert sensed.pose_error_m == (2.5 if time_s >= 14 else 0)
    assert [errors_m[time_s] for time_s in (1, 3, 5, 12, 13)] == pytest.approx([0, 1.5, 0, 0.5, 0])
    assert 0.5 < max(errors_m[time_s] for time_s in range(14, 60)) <= 2.5


def test_a_boat_whose_battery_is_flat_drifts_to_the_edge():
    plant = plant_of(battery_s=10, current_m_s=(0, -0.5))
    assert drive(plant, Velocity(), 0, 25).battery_share == pytest.approx(0.5)
    drive(plant, Velocity(), 25, 51)
    assert plant.lost(0, 51)
    assert mishaps(plant, 100)[0].startswith("robot-1, with no power, left the area")
    assert plant.bodies[0].pose.y_m == pytest.approx(0, abs=0.2)


def test_a_lost_boat_s_track_ends_and_its_drift_is_not_counted_as_driving(tmp_path):
    tables = {"fleet": BOAT, "mission": {"duration_s": 60}, "starts": [(30, 30), (50, 30)], "current_m_s": (0, 0.3)}
    simulate(scenario(Area.rectangle(80, 80), faults=[{"kind": "loss", "robot": 2, "at_s": 5}], **tables), out=tmp_path)
    track, drift = (read_sheet(tmp_path / f"{name}.csv").of_robot("robot-2") for name in ("tracks", "drift"))
    assert track.times_s.max() <= 5 < drift.times_s.min()
    assert drift.points[-1, 1] - drift.points[0, 1] > 5
    assert read_run(tmp_path).robots["robot-2"]["distance_m"] < 8


def test_a_battery_that_would_not_last_brings_the_robots_home_early():
    run = fleet(battery_s=90, mission={"duration_s": 200}, starts=[(2, 2)]).run()
    assert run.robots["robot-1"]["home"] and 30 < run.robots["robot-1"]["distance_m"] < 80


def test_contact_is_found_between_the_points_of_the_tracks():
    for apart_m, expected in (0.9, ["robot-1 touched robot-2 at"]), (1.1, []):
        plant = plant_of({"speed_m_s": 8.0}, [(11, 30), (20, 30 + apart_m)])
        drive(plant, Velocity(8.0), 0, 2)
        assert [mishap[:26] for mishap in mishaps(plant, 2)] == expected


def test_grounding_obstacles_and_leaving_are_found():
    bed = Grid(np.tile(np.linspace(4, 0, 100), (60, 1)), (0.0, 0.0), 1.0)
    tables = {"fleet": {"min_depth_m": 1.0}, "sensor": {"name": "depth"}, "starts": [(80, 30), (80, 10)]}
    case = scenario(POND, obstacles=[{"at": (85, 10), "radius_m": 1}], **tables)
    plant = Plant(replace(case, fields=(bed,)), 0, 22.0)
    for robot in 0, 1:
        plant.command(robot, 0, Velocity(1.0))
    assert mishaps(plant, 3) == ()
    aground, outside, bumped = mishaps(plant, 30)
    assert aground.startswith("robot-1 ran aground") and "at 8 s" in aground
    assert outside.startswith("robot-1 left the area, by up to 2.5 m, at 20 s")
    assert bumped.startswith("robot-2 touched an obstacle")


def test_a_stopped_boat_is_said_to_have_no_power():
    plant = plant_of(current_m_s=(0, -1))
    drive(plant, OFF, 0, 40)
    assert "with no power" in mishaps(plant, 40)[0]


def test_simulate_says_first_what_was_unsafe(tmp_path, capsys):
    path = mission_file(tmp_path, 30, size_m=(8, 4), more='faults = [{kind = "fix-jump", robot = 1, value = 1.9}]')
    assert main(["simulate", str(path), "--out", str(tmp_path / "run")]) == 0
    out = capsys.readouterr().out
    assert out.startswith("Unsafe: robot-1 ")
    assert out.partition("\n")[0].removeprefix("Unsafe: ") in (tmp_path / "run/summary.json").read_text()


def test_a_boat_that_the_current_beats_never_reads_working_off_its_ground():
    simulator = fleet(area=POND, fleet=BOAT, starts=[(50, 12)], current_m_s=(0, -1.8))
    reasons = set()
    for time_s in np.arange(1, 60, 0.25).tolist():
        simulator.run_until(time_s)
        status = simulator.computers[0].robot.status()
        reasons.add(status.reason.partition(",")[0])
        assert status.y_m > BOAT["radius_m"] or status.state == "held"
    assert {"it has been carried off its ground", "it is over the edge of the area"} <= reasons


def test_lost_rtk_is_named_for_as_long_as_it_lasts():
    outage = {"kind": "rtk-lost", "at_s": 10, "for_s": 80}
    tables = {"fleet": BOAT | {"position_error_m": 0.1}, "mission": {"duration_s": 200}}
    simulator = fleet(outage, area=POND, starts=[(50, 30)], **tables)
    for time_s, named in (9, False), (85, True), (130, False):
        simulator.run_until(time_s)
        assert any("RTK" in problem for problem in simulator.computers[0].robot.status().problems) == named


CORRIDOR = area_of(*["." * 30] * 2)


def test_the_zone_that_bars_the_way_home_is_named_and_no_other():
    zones = [
        {"at_s": 20, "action": "keep-out", "zone": name, "at": (x_m, 1), "radius_m": 1.0}
        for name, x_m in (("beyond", 29), ("between", 5))
    ]
    commands = [*zones, {"at_s": 22, "action": "home"}]
    simulator = fleet(area=CORRIDOR, starts=[(1, 1)], commands=commands, mission={"method": "lawnmower"})
    simulator.run_until(70)
    assert "`operator/between`" in reason(simulator) and "beyond" not in reason(simulator)


@pytest.mark.parametrize("fault", [{"kind": "loss"}, {"kind": "partition", "for_s": FOR_GOOD_S}])
def test_the_silent_peer_that_bars_the_way_home_is_named(fault):
    orders = [{"at_s": 0, "action": "pause", "robot": 2}, {"at_s": 25, "action": "home", "robot": 1}]
    tables = {"starts": [(8, 1), (20, 1)], "commands": orders, "mission": {"duration_s": 200}}
    simulator = fleet({"robot": 2, "at_s": 3, **fault}, area=CORRIDOR, **tables)
    simulator.run_until(20)
    simulator.computers[0].robot.mission.executor.homing.launch_from((28.0, 1.0))
    simulator.run_until(70)
    assert "until robot-2 is heard or removed" in reason(simulator)
    assert place_at(track_so_far(simulator, 1), 70)[0] < 19
