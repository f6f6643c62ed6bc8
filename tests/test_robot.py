"""The robot's promises, each in a small simulated fleet."""

import json
import math
from functools import partial, reduce

import numpy as np
import pytest

from fieldswarm import Area
from fieldswarm.core.events import Identity, Received, Saved
from fieldswarm.core.robot import Robot
from fieldswarm.desktop.simulation.simulator import MISSION_ID, Simulator
from fieldswarm.survey.base import RandomMapping
from fieldswarm.swarm.messages import Beat, encode
from fieldswarm.swarm.records import last_time_s
from fieldswarm.swarm.start import start_command
from fieldswarm_bridge.protocols import Pose, Sensed, Velocity
from missions import place_at, scenario, track_of
from ordeal import broken_by_driving, broken_promises
from simulated import driven_m, fleet, start_again, states, tamper


@pytest.mark.parametrize("drive", ["holonomic", "differential"])
def test_a_mission_ends_at_home_with_every_sample_shared(drive):
    simulator = fleet(fleet={"drive": drive})
    run = simulator.run()
    assert broken_promises(simulator, run) == []
    assert len(run.samples) > 250
    assert {robot["samples_held"] for robot in run.robots.values()} == {len(run.samples)}


def test_one_seed_gives_one_result():
    case = scenario(faults=[{"kind": "packet-loss", "share": 0.3}], mission={"duration_s": 50})
    first, again, other = (Simulator(case, seed).run().samples for seed in (1, 1, 2))
    assert np.array_equal(first.points, again.points) and np.array_equal(first.values, again.values)
    assert not np.array_equal(first.values[:50], other.values[:50])


def test_stop_zeroes_the_drive_in_the_step_that_receives_it():
    simulator = fleet()
    simulator.run_until(20)
    outputs = simulator.computers[0].robot.handle(20.01, Received("", "command", b'{"action": "stop"}'))
    assert outputs.velocity == Velocity()
    assert [json.loads(payload)["status"]["state"] for channel, payload in outputs.messages if channel == "reply"] == [
        "stopped"
    ]


@pytest.mark.parametrize(("action", "state"), [("stop", "stopped"), ("pause", "paused")])
def test_a_missed_order_arrives_from_a_peer(action, state):
    simulator = fleet({"kind": "partition", "robot": 2, "at_s": 19, "for_s": 2})
    simulator.run_until(20)
    simulator.command(json.dumps({"action": action}).encode())
    simulator.run_until(20.5)
    assert states(simulator) == [state, "working", state]
    simulator.run_until(40)
    assert states(simulator) == [state] * 3
    assert driven_m(simulator, 2, 22, 40) == 0


def test_a_repeated_resume_does_not_undo_a_later_pause():
    simulator = fleet()
    for time_s, action, name in ((10, "pause", "a"), (12, "resume", "b"), (16, "pause", "c"), (18, "resume", "b")):
        simulator.run_until(time_s)
        simulator.command(json.dumps({"action": action, "id": name}).encode())
    simulator.run_until(25)
    assert driven_m(simulator, 1, 12, 16) > 2
    assert driven_m(simulator, 1, 16.5, 25) == 0


def test_home_ends_the_mission_early_even_where_no_return_was_planned():
    simulator = fleet(mission={"return_home": False, "duration_s": 500})
    simulator.run_until(30)
    simulator.command(b'{"action": "home"}')
    run = simulator.run()
    assert simulator.time_s < 100
    assert all(math.dist(*track_of(run, name)[[0, -1], 1:]) < 2 for name in run.robots)


def test_a_stale_or_repeated_start_moves_nothing():
    simulator = fleet({"kind": "crash", "robot": 2, "at_s": 15, "for_s": 1})
    start = partial(start_again, simulator)

    simulator.run_until(10)
    made_before_the_stop = start("second")
    simulator.command(b'{"action": "stop"}')
    simulator.run_until(20)
    simulator.command(made_before_the_stop)
    simulator.command(start(MISSION_ID))
    simulator.run_until(30)
    assert states(simulator) == ["stopped"] * 3
    grown_old = start("third")
    simulator.run_until(160)
    simulator.command(grown_old)
    simulator.run_until(165)
    assert states(simulator) == ["stopped"] * 3
    simulator.command(start("fourth"))
    simulator.run_until(175)
    assert states(simulator) == ["working"] * 3


def test_a_robot_that_missed_the_stop_halts_on_hearing_the_next_mission():
    simulator = fleet({"kind": "partition", "robot": 1, "at_s": 20, "for_s": 20})
    simulator.run_until(25)
    simulator.command(b'{"action": "stop"}')
    simulator.run_until(30)
    simulator.command(start_again(simulator, "next", without="robot-1"))
    simulator.run_until(60)
    assert driven_m(simulator, 1, 41, 60) == 0
    assert simulator.computers[0].robot.status().mission == "next"


def test_a_pause_is_obeyed_however_often_its_id_is_used_and_a_late_resume_is_not():
    simulator = fleet()
    for time_s, action in ((5, "pause"), (7, "resume")):
        simulator.run_until(time_s)
        simulator.command(json.dumps({"action": action, "id": "button"}).encode())
    simulator.run_until(10)
    tickets = {name: robot.status().ticket for name, robot in simulator.survivors().items()}
    simulator.command(b'{"action": "pause", "id": "button"}')
    simulator.run_until(12)
    simulator.command(json.dumps({"action": "resume", "id": "late", "tickets": tickets}).encode())
    simulator.run_until(15)
    assert states(simulator) == ["paused"] * 3


def test_nobody_sets_out_while_a_robot_has_no_position():
    simulator = fleet()
    tamper(simulator, 3, lambda sensed, time_s: sensed._replace(pose=None) if time_s < 20 else sensed)
    simulator.run_until(19)
    assert "where robot-3 is" in simulator.computers[0].robot.status().reason
    simulator.run_until(30)
    assert driven_m(simulator, 1, 0, 20) == 0 and driven_m(simulator, 1, 20, 30) > 3


def test_carried_outside_the_area_it_does_not_drive_back():
    simulator = fleet()
    tamper(
        simulator, 1, lambda sensed, time_s: sensed._replace(pose=Pose(time_s, -15, 5, 0)) if time_s > 10 else sensed
    )
    simulator.run_until(20)
    assert driven_m(simulator, 1, 10.5, 20) == 0
    assert "outside the area" in simulator.computers[0].robot.status().reason


def test_it_gets_home_to_the_very_edge_of_a_vast_area():
    run = fleet(area=Area.rectangle(5000, 5000), starts=[(2, 2), (12, 2)]).run()
    assert broken_by_driving(run) == []


def test_after_a_crash_it_rejoins_once_it_hears_a_peer():
    simulator = fleet(
        {"kind": "crash", "robot": 2, "at_s": 20, "for_s": 2},
        {"kind": "partition", "robot": 2, "at_s": 20, "for_s": 15},
    )
    run = simulator.run()
    assert driven_m(simulator, 2, 20.5, 35) < 0.001
    assert driven_m(simulator, 2, 42, 52) > 3
    assert broken_promises(simulator, run) == []


@pytest.mark.parametrize("fault", [{"kind": "power-cut", "at_s": 20, "for_s": 10}, {"kind": "late-join", "at_s": 30}])
def test_after_a_power_cycle_or_a_late_join_it_learns_the_mission_and_waits(fault):
    simulator = fleet({"robot": 3, **fault}, starts=[(20, 20), (25, 20), (0.7, 0.7)])
    simulator.run_until(50)
    status = simulator.computers[2].robot.status()
    assert (status.state, status.mission) == ("held", MISSION_ID) and "resume" in status.reason
    assert status.time_s == pytest.approx(50, abs=0.5)
    assert status.samples_held > 90
    assert driven_m(simulator, 3, 21, 50) == 0
    simulator.command(b'{"action": "resume"}')
    run = simulator.run()
    assert driven_m(simulator, 3, 50, 60) > 3
    assert broken_promises(simulator, run) == []


def test_with_a_full_disk_it_holds_says_why_and_sends_nothing_unstored():
    simulator = fleet({"kind": "full-disk", "robot": 1, "at_s": 20, "for_s": 20})
    simulator.run_until(35)
    assert "disk is full" in simulator.computers[0].robot.status().reason
    assert simulator.computers[1].robot.mission.replica.log.by_robot()["robot-1"]["time_s"].max() < 20
    run = simulator.run()
    assert driven_m(simulator, 1, 21, 40) == 0
    assert np.diff(run.samples.times_s[run.samples.robots == 0]).max() < 1.5


@pytest.mark.parametrize("jump_s", [-5000, 5000])
def test_a_clock_jump_changes_nobody_s_mission_time(jump_s):
    simulator = fleet({"kind": "clock-jump", "robot": 1, "at_s": 10, "value": jump_s})
    simulator.run_until(30)
    assert [robot.status().time_s for robot in simulator.survivors().values()] == pytest.approx([30] * 3, abs=0.5)
    assert driven_m(simulator, 1, 20, 30) > 3


def test_at_home_on_the_last_of_its_battery_it_no_longer_gives_way():
    simulator = fleet(mission={"duration_s": 300})
    tamper(simulator, 1, lambda sensed, time_s: sensed._replace(battery_share=1.0 if time_s < 10 else 0.1))
    simulator.run_until(60)
    assert states(simulator) == ["home", "working", "working"]
    assert simulator.computers[1].robot.membership.peers["robot-1"].halted


def test_a_stale_pose_stops_it_and_no_reading_is_misplaced():
    simulator = fleet(noise=0)
    tamper(simulator, 1, lambda sensed, time_s: sensed._replace(pose=None) if 20 < time_s < 30 else sensed)
    run = simulator.run()
    assert driven_m(simulator, 1, 22, 30) == 0
    own = run.samples.select(run.samples.robots == 0)
    assert np.abs(place_at(track_of(run, "robot-1"), own.times_s) - own.points).max() < 0.01


def test_a_fix_dated_ahead_does_not_pass_for_fresh():
    simulator = fleet()
    frozen = Pose(5000.0, 2.0, 2.0, 0.0)
    tamper(simulator, 1, lambda sensed, time_s: sensed._replace(pose=frozen) if time_s > 10 else sensed)
    simulator.run_until(30)
    assert driven_m(simulator, 1, 12, 30) == 0


def test_it_steers_by_one_late_fix_a_second():
    simulator = fleet(fleet={"drive": "differential"})
    fixes = []

    def slow_receiver(sensed, time_s):
        fixes.extend([sensed.pose] * (time_s % 1 == 0))
        return sensed._replace(pose=next((pose for pose in fixes[::-1] if pose.time_s <= time_s - 0.25), None))

    tamper(simulator, 1, slow_receiver)
    run = simulator.run()
    assert broken_by_driving(run) == []
    assert run.robots["robot-1"]["distance_m"] > 50


def test_a_low_battery_sends_it_home_with_charge_to_spare():
    simulator = fleet(mission={"duration_s": 400, "return_home": False})
    tamper(simulator, 1, lambda sensed, time_s: sensed._replace(battery_share=1 - time_s / 200))
    simulator.run_until(100)
    assert states(simulator)[0] == "working"
    simulator.run_until(175)
    assert states(simulator) == ["home", "working", "working"]
    assert simulator.computers[0].robot.status().reason == "the battery is low"


def test_peers_take_over_from_a_failed_sensor():
    simulator = fleet(mission={"method": "lawnmower", "duration_s": 200, "return_home": False})
    broken = {"readings": (), "sensor_fault": "unplugged"}
    tamper(simulator, 2, lambda sensed, time_s: sensed._replace(**broken) if time_s > 5 else sensed)
    simulator.run_until(20)
    assert "unplugged" in simulator.computers[1].robot.status().reason
    points = simulator.run().samples.points
    spots = np.mgrid[2:29:2, 2:29:2].reshape(2, -1).T
    assert max(np.linalg.norm(points - spot, axis=1).min() for spot in spots) < 3


def test_stop_to_measure_reads_only_after_standing_still():
    run = fleet(sensor={"settle_s": 1.5, "period_s": 2.0}, mission={"return_home": False}).run()
    own = run.samples.select(run.samples.robots == 0)
    track = track_of(run, "robot-1")
    assert len(own) > 20 and run.robots["robot-1"]["distance_m"] > 30
    assert np.abs(place_at(track, own.times_s - 1.45) - own.points).max() < 1e-6


def test_a_patrol_forgets_old_records_and_is_not_refilled():
    simulator = fleet(
        {"kind": "partition", "robot": 2, "at_s": 20, "for_s": 100},
        {"kind": "crash", "robot": 3, "at_s": 150, "for_s": 2},
        mission={"kind": "patrol", "duration_s": None, "keep_s": 30},
        sensor={"footprint_m": 2},
        kind="intruders",
    )
    simulator.run_until(200)
    assert states(simulator) == ["working"] * 3
    for computer in simulator.computers:
        tracks = computer.robot.mission.replica.log.tracks()
        assert tracks.times_s.min() > 160 and len(set(tracks.robots[tracks.times_s > 195])) == 3
        assert sum(last_time_s(chunk.records) < 160 for chunk in computer.disk.chunks) == 0


def test_a_method_that_breaks_sends_the_robot_home(monkeypatch):
    simulator = fleet()
    simulator.run_until(20)
    monkeypatch.setattr(RandomMapping, "steer", lambda *_: 1 / 0)
    robot = simulator.computers[0].robot
    for time_s in (20.25, 20.5):
        robot.handle(time_s, simulator.plant.sense(0, time_s))
    assert robot.status().state == "homing" and "ZeroDivisionError" in robot.status().reason


def lone_robot():
    return Robot(Identity("ada", 1, "boot"), Saved(7), 0.0)


def test_a_wrong_version_is_counted_and_named():
    robot = lone_robot()
    robot.handle(0.1, Received("bob", "swarm", b"\x09future"))
    assert robot.status().messages_dropped == 1
    assert "bob speaks protocol version 9" in robot.status().problems[0]


def test_a_robot_that_hears_its_own_name_holds_and_says_so():
    simulator = fleet()
    simulator.run_until(10)
    robot = simulator.computers[0].robot
    robot.handle(10.1, Received("robot-1", "swarm", encode(Beat(MISSION_ID, 12345, 1, True))))
    assert robot.handle(10.25, simulator.plant.sense(0, 10.25)).velocity == Velocity()
    assert "also named robot-1" in robot.status().reason


def test_the_reply_to_home_says_that_it_is_homing():
    simulator = fleet()
    simulator.run_until(20)
    outputs = simulator.computers[0].robot.handle(20.01, Received("", "command", b'{"action": "home"}'))
    assert json.loads(dict(outputs.messages)["reply"])["status"]["state"] == "homing"


@pytest.mark.parametrize(
    ("path", "value", "cause"),
    [
        (("mission", "mission", "duration_s"), 1e9, "shorten `duration_s`"),
        (("mission", "mission", "method"), "lawnmover", "lawnmower"),
        (("robots",), ["ada", *map(str, range(32))], "33 robots"),
        (("area", "rows"), 10**9, "cells, and the limit is"),
    ],
)
def test_a_start_past_a_limit_is_refused_in_the_reply(path, value, cause):
    case = scenario()
    robot = lone_robot()
    start = json.loads(start_command(case.mission, case.area, case.earlier, "m", {"ada": robot.status().ticket}))
    reduce(dict.get, path[:-1], start)[path[-1]] = value
    reply = json.loads(dict(robot.handle(0.0, Received("", "command", json.dumps(start).encode())).messages)["reply"])
    assert cause in reply["error"] and reply["status"]["state"] == "idle"


def test_a_robot_outside_the_area_does_not_set_out():
    case = scenario()
    robot = lone_robot()
    start = start_command(case.mission, case.area, case.earlier, "m", {"ada": robot.status().ticket})
    robot.handle(0.0, Received("", "command", start))
    robot.handle(0.1, robot.handle(0.1, Sensed(None)).jobs[0].run())
    assert robot.handle(0.2, Sensed(Pose(0.2, -40.0, 3.0, 0.0))).velocity == Velocity()
    assert "outside the area" in robot.status().reason
