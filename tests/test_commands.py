"""The operator's commands, and what a robot does when it cannot survey, each in a small simulated fleet."""

import json
import math

import numpy as np
import pytest

from fieldswarm import Area, InputError
from fieldswarm.core.events import Identity, Received, Saved
from fieldswarm.core.robot import Robot
from fieldswarm.desktop.simulation.simulator import VirtualDisk
from fieldswarm.swarm.records import BLIND
from fieldswarm.swarm.start import start_command
from fieldswarm_bridge.protocols import OFF, Pose, Velocity
from missions import scenario
from ordeal import BOAT, broken_by_driving
from simulated import driven_m, fleet, states, tamper, track_so_far

PATROL = {"mission": {"kind": "patrol", "method": "adaptive"}, "kind": "intruders"}


def order(simulator, at_s, action, *robots, **keys):
    simulator.run_until(at_s)
    names = [f"robot-{number}" for number in robots]
    simulator.command(json.dumps({"action": action, "robots": names, **keys}).encode())


def answer(simulator, payload):
    outputs = simulator.computers[0].robot.handle(simulator.time_s + 0.01, Received("", "command", payload))
    return outputs.velocity, json.loads(dict(outputs.messages)["reply"])


def from_home_m(simulator, robot):
    return math.dist(*track_so_far(simulator, robot)[[0, -1], 1:])


@pytest.mark.parametrize("payload", [b'{"action":"stop","id":7}', b"STOP\n", b"{action: 'stop'", b'{"action":"Stop"}'])
def test_a_stop_is_obeyed_however_it_is_written(payload):
    simulator = fleet()
    simulator.run_until(5)
    velocity, reply = answer(simulator, payload)
    assert velocity is OFF and reply["ok"] and reply["status"]["state"] == "stopped"


@pytest.mark.parametrize("why", ["order", "deadline", "battery"])
def test_with_a_full_disk_it_still_comes_home(why):
    duration_s = 90 if why == "deadline" else 1000
    simulator = fleet({"kind": "full-disk", "robot": 1, "at_s": 20, "for_s": 1e4}, mission={"duration_s": duration_s})
    if why == "battery":
        tamper(simulator, 1, lambda sensed, time_s: sensed._replace(battery_share=1 - time_s / 100))
    order(simulator, 30, "home" if why == "order" else "status")
    assert from_home_m(simulator, 1) > 5
    simulator.run_until(90)
    assert from_home_m(simulator, 1) < 2


def test_a_patrol_that_stops_to_measure_gets_about():
    run = fleet(sensor={"footprint_m": 2, "settle_s": 0.5}, **PATROL).run()
    assert min(robot["distance_m"] for robot in run.robots.values()) > 60


@pytest.mark.parametrize("kind", ["sweeping", "drifting"])
def test_a_patrol_s_log_is_no_larger_than_predicted(kind, monkeypatch):
    tables = {"mission": {"kind": "patrol", "duration_s": 30}, "sensor": {"footprint_m": 3}, "kind": kind}
    simulator = fleet(**tables)
    simulator.run()
    monkeypatch.setattr(
        "fieldswarm.swarm.log.MAX_RECORDS", simulator.computers[0].robot.mission.replica.log.records_held
    )
    with pytest.raises(InputError, match="would log"):
        fleet(**tables)


def test_a_paused_or_blind_patrol_robot_is_not_counted_as_watching():
    simulator = fleet(sensor={"footprint_m": 2}, **PATROL)
    tamper(simulator, 3, lambda sensed, time_s: sensed._replace(sensor_fault="unplugged") if time_s > 20 else sensed)
    order(simulator, 20, "pause", 2)
    simulator.run_until(25)
    mission = simulator.computers[0].robot.mission
    before = (effort := mission.executor.method.belief.effort).counts.sum()
    simulator.run_until(45)
    tracks = mission.replica.log.tracks()
    assert set(tracks.robots[(tracks.times_s > 22) & (tracks.channels != BLIND)]) == {0}
    assert 0 < effort.counts.sum() - before <= 20 * mission.executor.method.cells.footprint


@pytest.mark.parametrize("method", ["lawnmower", "random"])
def test_any_method_ends_at_the_target_uncertainty(method):
    small = Area.rectangle(16, 16)  # the goal includes the corners, which a random walk is slow to visit
    simulator = fleet(area=small, seed=1, mission={"method": method, "duration_s": 500, "target_uncertainty": 1.0})
    assert broken_by_driving(simulator.run()) == [] and simulator.time_s < 400
    assert {robot.mission.executor.homeward for robot in simulator.survivors().values()} == {"the goal is met"}


def test_a_patrol_refuses_a_target_uncertainty():
    with pytest.raises(ValueError, match="remove `target_uncertainty`"):
        scenario(mission={"kind": "patrol", "target_uncertainty": 1.0}, sensor={"footprint_m": 2})


def test_a_robot_that_loses_its_disk_learns_its_home_from_its_peers():
    simulator = fleet({"kind": "crash", "robot": 1, "at_s": 30, "for_s": 5})
    simulator.run_until(32)
    simulator.computers[0].disk = VirtualDisk(99)
    order(simulator, 36, "resume")  # before it has caught up
    order(simulator, 45, "resume")
    assert from_home_m(simulator, 1) > 5 and broken_by_driving(simulator.run()) == []


def test_a_restart_does_not_move_home_to_where_it_was_carried_from():
    simulator = fleet({"kind": "power-cut", "robot": 1, "at_s": 30, "for_s": 5})
    tamper(simulator, 1, lambda sensed, time_s: sensed._replace(pose=Pose(time_s, -9, 9, 0)) if time_s < 5 else sensed)
    order(simulator, 45, "resume")
    assert broken_by_driving(simulator.run()) == []


@pytest.mark.parametrize("faults", [[], [{"kind": "power-cut", "robot": 1, "at_s": 110, "for_s": 10}]])
def test_with_a_fresh_battery_it_goes_back_to_work_on_resume(faults):
    simulator = fleet(*faults, mission={"duration_s": 300})
    charge = lambda time_s: 1 - time_s / 120 if time_s < 115 else 1.0  # noqa: E731
    tamper(simulator, 1, lambda sensed, time_s: sensed._replace(battery_share=charge(time_s)))
    simulator.run_until(109)
    assert states(simulator)[0] == "home"
    order(simulator, 140, "resume", 1)
    assert driven_m(simulator, 1, 122, 140) < 3
    assert broken_by_driving(simulator.run()) == [] and driven_m(simulator, 1, 140, 240) > 80


def test_one_robot_pauses_goes_home_and_resumes_while_the_rest_work_on():
    simulator = fleet(mission={"duration_s": 300})
    order(simulator, 20, "pause", 2)
    order(simulator, 30, "home", 2)
    assert states(simulator) == ["working", "paused", "working"] and driven_m(simulator, 2, 21, 30) == 0
    order(simulator, 80, "resume", 2)
    assert states(simulator) == ["working", "home", "working"] and from_home_m(simulator, 2) < 2
    simulator.run_until(100)
    assert states(simulator) == ["working"] * 3 and driven_m(simulator, 2, 80, 100) > 10


@pytest.mark.parametrize("ending", ["stop", "status"])
def test_home_works_after_the_end_and_after_a_restart(ending):
    simulator = fleet(
        {"kind": "crash", "robot": 2, "at_s": 50, "for_s": 2}, mission={"duration_s": 40, "return_home": False}
    )
    order(simulator, 30, ending)
    order(simulator, 800, "home")
    assert min(from_home_m(simulator, robot) for robot in (1, 2, 3)) > 3
    simulator.run_until(870)
    assert states(simulator) == ["done"] * 3 and max(from_home_m(simulator, robot) for robot in (1, 2, 3)) < 2


def test_an_extension_counts_once_and_reaches_a_robot_that_missed_it():
    commands = [{"at_s": 20, "action": "extend", "seconds": 50}]
    simulator = fleet({"kind": "partition", "robot": 2, "at_s": 15, "for_s": 15}, commands=commands)
    simulator.run_until(120)
    assert [robot.status().duration_s for robot in simulator.survivors().values()] == [170] * 3
    assert "extend it by less" in answer(simulator, b'{"action": "extend", "id": "x", "seconds": 1e8}')[1]["error"]
    assert broken_by_driving(simulator.run()) == [] and driven_m(simulator, 2, 120, 170) > 10


def test_large_zones_reach_a_robot_that_was_cut_off_without_flooding_the_link():
    angles = np.linspace(0, 2 * np.pi, 5000, endpoint=False)
    ring = np.column_stack([np.cos(angles), np.sin(angles)])
    commands = [{"at_s": 10, "action": "keep-out", "polygon": np.add(ring, (x, 25)).tolist()} for x in (5, 15, 25)]
    faults = {"kind": "partition", "robot": 2, "at_s": 5, "for_s": 20}
    simulator = fleet(faults, commands=commands, starts=[(2, 2), (5, 2)], mission={"duration_s": 200})
    simulator.run_until(120)
    assert [len(robot.mission.zones.all) for robot in simulator.survivors().values()] == [3, 3]
    assert sum(computer.bytes_sent for computer in simulator.computers) < 120 * 15_000


def test_a_boat_that_is_switched_on_after_its_mission_does_not_steer():
    tables = {"area": Area.rectangle(150, 150), "starts": [(30, 30)], "fleet": BOAT, "current_m_s": [0.2, 0]}
    outage = {"kind": "power-cut", "robot": 1, "at_s": 50, "for_s": 5}
    simulator = fleet(outage, mission={"duration_s": 40, "return_home": False}, **tables)
    simulator.run_until(54)
    sent = []
    command = simulator.plant.command
    simulator.plant.command = lambda *arguments: (sent.append(arguments[2]), command(*arguments))
    simulator.run_until(90)
    assert set(sent) == {Velocity()}


def test_samples_are_dated_by_the_gnss_of_any_robot():
    simulator = fleet(mission={"duration_s": 30})
    tamper(simulator, 2, lambda sensed, time_s: sensed._replace(utc_s=1.8e9 + time_s) if time_s > 10 else sensed)
    samples = simulator.run().samples
    assert np.abs(samples.utc_s - samples.times_s - 1.8e9).max() < 0.3
    assert all(robot.status().problems == () for robot in simulator.survivors().values())


def test_a_robot_loads_only_the_modules_that_it_allows(tmp_path, monkeypatch):
    (tmp_path / "unwelcome.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(tmp_path)
    case = scenario(mission={"method": "unwelcome:Method"})
    robot = Robot(Identity("ada", 1, ""), Saved(7), 0.0)
    start = start_command(case.mission, case.area, case.earlier, "m", {"ada": robot.status().ticket})
    reply = json.loads(dict(robot.handle(0.0, Received("", "command", start)).messages)["reply"])
    assert 'add `methods = ["unwelcome"]`' in reply["error"] and robot.mission is None


def test_a_lone_robot_that_was_called_home_by_name_works_again_on_resume():
    simulator = fleet(starts=[(2, 2)], mission={"duration_s": 200})
    order(simulator, 10, "home", 1)
    order(simulator, 40, "resume", 1)
    simulator.run_until(70)
    assert states(simulator) == ["working"] and driven_m(simulator, 1, 40, 70) > 20
