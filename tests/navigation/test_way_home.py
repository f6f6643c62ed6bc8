"""A robot that is cut off: when it holds, when it goes home, and that it hits nobody."""

import json
import math
from itertools import combinations

import numpy as np
import pytest

from fieldswarm import Area
from fieldswarm.navigation.claim import Neighbour
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.way_home import onward, pack, shuts_in, unpack
from missions import area_of, place_at, track_of
from ordeal import FOR_GOOD_S, broken_by_driving, closest_approach_m, draw_scenario, endure
from simulated import driven_m, fleet, tamper, track_so_far


def cut_off(at_s, **who):
    return {"kind": "partition", "at_s": at_s, "for_s": FOR_GOOD_S, **who}


def rules_broken(simulator, until_s):
    simulator.run_until(until_s)
    return {rule.split(":")[0] for rule in broken_by_driving(simulator.result())}


@pytest.mark.parametrize("max_silence_s", [3, 30])
def test_it_holds_within_the_silence_allowed(max_silence_s):
    simulator = fleet(
        {"kind": "partition", "robot": 1, "at_s": 20, "for_s": 45},
        fleet={"max_silence_s": max_silence_s},
        mission={"duration_s": 300},
    )
    simulator.run_until(80)
    assert driven_m(simulator, 1, 20.25 + max_silence_s, 65) == 0
    assert driven_m(simulator, 1, 65, 80) > 5


@pytest.mark.parametrize("drive", ["holonomic", "differential"])
@pytest.mark.parametrize("who", [{"robot": 2}, {}], ids=["one robot", "the broker"])
def test_it_takes_its_announced_way_home(drive, who):
    area = Area(np.ones((60, 60), bool), (0.0, 0.0), 2.0)
    simulator = fleet(cut_off(100, **who), area=area, fleet={"drive": drive}, mission={"duration_s": 500})
    assert rules_broken(simulator, 510) == set()
    assert math.dist(place_at(track_so_far(simulator, 2), 140), (5, 2)) > 10


def test_a_low_battery_sends_it_home_too():
    simulator = fleet(cut_off(40, robot=1), mission={"duration_s": 1000})
    tamper(simulator, 1, lambda sensed, time_s: sensed._replace(battery_share=1 - time_s / 200))
    simulator.run_until(170)
    track = track_so_far(simulator, 1)
    assert math.dist(place_at(track, 60), (2, 2)) > 10 and math.dist(place_at(track, 170), (2, 2)) < 2


def ground_covered(simulator, until_s):
    """Where each robot was from when it had driven its last claim."""
    simulator.run_until(until_s)
    return [place_at(track_so_far(simulator, robot), np.arange(45, until_s, 0.25)) for robot in (1, 2, 3)]


def least_gap_m(one, other):
    return np.linalg.norm(one[:, None] - other, axis=2).min()


def test_no_peer_touches_its_way_so_none_can_stop_or_die_on_it():
    returns = 0
    for seed in range(6):
        simulator = fleet(cut_off(30, robot=1), seed=seed, mission={"duration_s": 200})
        way, *peers = ground_covered(simulator, 205)
        assert min(least_gap_m(way, peer) for peer in peers) > 1, f"seed {seed}"
        assert min(driven_m(simulator, peer, 45, 150) for peer in (2, 3)) > 60
        returns += math.dist(way[0], (2, 2)) > 2 > math.dist(way[-1], (2, 2))
    assert returns >= 4


@pytest.mark.parametrize("action", ["stop", "pause"])
def test_it_hits_no_peer_that_was_halted_after_it_fell_silent(action):
    for seed in range(8):
        simulator = fleet(cut_off(30, robot=1), seed=seed, mission={"duration_s": 120})
        simulator.run_until(60)
        simulator.command(json.dumps({"action": action}).encode())
        assert "contact" not in rules_broken(simulator, 125), f"seed {seed}"
        assert driven_m(simulator, 2, 60.25, 125) == 0


def test_when_all_are_cut_off_no_two_ways_meet_so_any_robot_may_die_on_its_own():
    starts, returns = [(10, 10), (13, 10), (16, 10)], 0
    for seed in range(6):
        ways = ground_covered(fleet(cut_off(30), seed=seed, starts=starts, mission={"duration_s": 250}), 255)
        assert min(least_gap_m(*pair) for pair in combinations(ways, 2)) > 1, f"seed {seed}"
        returns += sum(math.dist(way[-1], start) < 2 for way, start in zip(ways, starts, strict=True))
    assert returns >= 12


def test_in_a_passage_it_holds_and_a_dead_robot_bars_only_its_claim():
    passage = area_of("." * 45, cell_m=2.0)
    tables = {"area": passage, "starts": [(2, 1), (5, 1)], "mission": {"duration_s": 300, "method": "lawnmower"}}
    simulator = fleet(cut_off(40, robot=2), **tables)
    simulator.run_until(310)
    run = simulator.result()
    assert driven_m(simulator, 2, 50, 310) == 0
    assert [rule[:13] for rule in broken_by_driving(run)] == ["late: robot-2"]
    assert closest_approach_m(track_of(run, "robot-1"), track_of(run, "robot-2")) > 1


def test_a_robot_lost_across_the_launch_point_near_the_end_makes_nobody_late():
    assert broken_by_driving(endure(draw_scenario(360), 360)[1]) == []


def test_robots_whose_homes_a_lost_one_has_claimed_come_to_rest_near_them():
    simulator, run = endure(draw_scenario(632), 632)
    assert max(driven_m(simulator, robot, 270, 300) for robot in (2, 3)) == 0
    assert all(math.dist(*track_of(run, name)[[0, -1], 1:]) < 4.5 for name in run.robots)


def test_a_way_is_taken_only_from_on_it_and_only_if_all_the_rest_is_clear():
    way = pack([(0, 0), (10, 0), (10, 10)])
    assert onward(way, (4, 0), 0.5, [([(5, 5)], 1.0)]) == [(4, 0), (10, 0), (10, 10)]
    assert onward(way, (4, 0.2), 0.5, []) is None
    assert onward(way, (4, 0), 0.5, [([(10.5, 9)], 1.0)]) is None
    assert onward(way, (4, 0), 0.5, [([(0, 0.5)], 1.0)]) is None
    assert onward(way, (10, 1), 0.5, [([(0, 0.5)], 1.0)]) == [(10, 1), unpack(way)[-1]]


def test_two_ways_on_either_side_of_a_peer_shut_it_in():
    roads = InflatedGrid(Area.rectangle(30, 30), 0.6)
    left, right = (pack([(15, 25), (x_m, 15), (15, 5)]) for x_m in (10, 20))
    peer = Neighbour("peer", [(15, 15)], [(15, 15)], 1.2, True, (25, 5))
    assert shuts_in(roads, [left, right], [peer])
    assert not shuts_in(roads, [left], [peer])
