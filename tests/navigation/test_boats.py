"""Hulls that glide and drift, with plain GNSS, and with or without a radio."""

import math

import numpy as np
import pytest

from fieldswarm import Area
from fieldswarm_bridge.protocols import Pose
from missions import place_at
from ordeal import BOAT, FOR_GOOD_S, broken_by_driving, work_done
from simulated import driven_m, fleet, states, tamper, track_so_far

GNSS = BOAT | {"position_error_m": 2.5}
STARTS = [(10, 8), (22, 8), (34, 8)]


def boats(*faults, hull=(), duration_s=200, method="random", starts=STARTS, **world):
    mission = {"duration_s": duration_s, "method": method}
    world = {"current_m_s": (0.25, 0.15)} | world
    area = Area(np.ones((50, 70), bool), (0.0, 0.0), 2.0)
    return fleet(*faults, area=area, fleet=GNSS | dict(hull), mission=mission, starts=starts, **world)


def strayed_m(simulator, robot, from_s, until_s):
    places = place_at(track_so_far(simulator, robot), np.arange(from_s, until_s))
    return np.linalg.norm(places - places[0], axis=1).max()


@pytest.mark.parametrize("hull", [{}, {"turn_radius_m": 3.0}])
def test_they_survey_in_a_current_come_home_and_stay_there(hull):
    simulator = boats(hull=hull, method="adaptive")
    simulator.run_until(100)
    assert simulator.computers[0].robot.mission.poses.current == pytest.approx((0.25, 0.15), abs=0.12)
    run = simulator.run()
    assert broken_by_driving(run) == [] and work_done(run) > 0.7 * 3
    simulator.run_until(280)
    assert max(strayed_m(simulator, robot, 200, 280) for robot in (1, 2, 3)) < 5


def test_a_paused_boat_keeps_its_place_and_a_stopped_one_drifts():
    simulator = boats(commands=[{"at_s": 30, "action": "pause"}, {"at_s": 100, "action": "stop"}])
    simulator.run_until(140)
    assert strayed_m(simulator, 1, 35, 100) < 5 < strayed_m(simulator, 1, 100, 140)


def test_boats_that_start_closer_than_their_clearance_leave_in_turn_and_end_apart():
    run = boats(starts=[(10, 8), (14, 8), (18, 8)], current_m_s=(0, 0)).run()
    assert [rule for rule in broken_by_driving(run) if not rule.startswith("late")] == []
    assert all(robot["home"] and robot["distance_m"] > 120 for robot in run.robots.values())


def test_the_margin_follows_the_fix():
    simulator = boats(hull={"position_error_m": 0.1})
    tamper(simulator, 1, lambda sensed, time_s: sensed._replace(pose_error_m=3.0 if 20 < time_s < 40 else 0.1))
    reaches_m = []
    for time_s in 19, 22, 45, 80:
        simulator.run_until(time_s)
        reaches_m.append(simulator.computers[0].robot.reservation.reach_m)
    assert np.diff(reaches_m) == pytest.approx([2.9, 0, -2.9])


def test_without_a_broker_they_survey_to_the_end_and_come_home():
    simulator = boats({"kind": "partition", "at_s": 40, "for_s": FOR_GOOD_S}, method="adaptive")
    simulator.run_until(70)
    assert states(simulator) == ["working"] * 3
    run = simulator.run()
    assert broken_by_driving(run) == simulator.overlaps == [] and work_done(run) > 0.65 * 3


@pytest.mark.parametrize("starts", [STARTS, STARTS[:1]])
def test_samples_from_beyond_the_radio_arrive_when_the_boat_is_back(starts):
    simulator = boats(method="adaptive", duration_s=300, starts=starts, radio_range_m=60, seed=1)
    run = simulator.run()
    assert broken_by_driving(run) == []
    assert np.mean(np.linalg.norm(run.samples.points - STARTS[0], axis=1) > 70) > 0.3
    assert {robot["samples_held"] for robot in run.robots.values()} == {len(run.samples)}


def test_when_its_silence_runs_out_it_heads_back_to_where_it_had_the_link():
    cut = {"kind": "partition", "robot": 1, "at_s": 40, "for_s": 110}
    simulator = boats(cut, hull={"max_silence_s": 25}, method="errands:Abreast", duration_s=400)
    simulator.run_until(145)
    linked, furthest, waiting = place_at(track_so_far(simulator, 1), np.array([38, 65, 145]))
    assert np.linalg.norm(waiting - linked) < 8 < 15 < np.linalg.norm(furthest - linked)
    assert states(simulator) == ["held", "working", "working"]
    simulator.run_until(200)
    assert driven_m(simulator, 1, 160, 200) > 35


@pytest.mark.parametrize(("current_m_s", "offshore_s"), [(0.0, 7), (0.6, 17)])
def test_a_boat_keeps_off_the_shore_while_it_learns(current_m_s, offshore_s):
    simulator = boats(hull={"position_error_m": 0.1}, starts=[(50, 10)], current_m_s=(0, -current_m_s))
    simulator.run_until(0.5)
    executor = simulator.computers[0].robot.mission.executor
    executor.method.steer = lambda _: None
    executor.drive([(55, 3)])
    simulator.run_until(offshore_s + 20)
    early, late = place_at(track_so_far(simulator, 1), np.array([offshore_s, offshore_s + 20]))
    assert early[1] > 8 and late[1] < 4


def test_a_launch_that_lacks_room_is_named():
    simulator = boats(starts=[(30, 6), (60, 20), (66, 20), (100, 20)])
    simulator.run_until(1)
    near_shore, crowded, _, roomy = (robot.status().problems for robot in simulator.survivors().values())
    assert len(near_shore) == 1 and "m from the shore, and needs 12 m" in near_shore[0]
    assert len(crowded) == 1 and "m from robot-3, and needs 9 m" in crowded[0]
    assert roomy == ()


@pytest.mark.parametrize("carried_m_s", [0.0, 0.7])
def test_a_finished_boat_that_is_lifted_from_the_water_stops_its_motors(carried_m_s):
    simulator = boats(duration_s=60, starts=[(50, 30)])
    simulator.run_until(90)
    (body,) = simulator.plant.bodies
    assert states(simulator) == ["done"] and body.off_since_s == math.inf
    _, x_m, y_m, heading_rad = body.pose

    def in_hands(sensed, time_s):
        shake = np.random.default_rng(int(4 * time_s)).normal(0, 0.02, 3)
        return sensed._replace(
            pose=Pose(time_s, *np.add(shake, (x_m + 2, y_m - carried_m_s * (time_s - 90), heading_rad)))
        )

    tamper(simulator, 1, in_hands)
    simulator.run_until(120)
    assert body.off_since_s < 120 and "lifted" in simulator.computers[0].robot.status().reason
    assert states(simulator) == ["stopped" if carried_m_s else "done"]  # which says whether it is at home


def test_a_finished_boat_that_a_squall_carries_off_comes_back():
    simulator = boats(duration_s=60, starts=[(50, 30)], hull={"position_error_m": 0.1})
    simulator.run_until(90)
    (body,) = simulator.plant.bodies
    body._water.flow = lambda time_s: 2j if time_s < 98 else 0.6j
    simulator.run_until(160)
    assert strayed_m(simulator, 1, 90, 160) > 2 * simulator.computers[0].robot.reservation.reach_m
    assert body.off_since_s == math.inf and states(simulator) == ["done"]
