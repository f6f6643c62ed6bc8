"""Coming home by a shared way, without the radio."""

from dataclasses import replace
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest

from fieldswarm import Area
from fieldswarm.area.grid import Grid
from fieldswarm.config.mission import FleetTable
from fieldswarm.core.returning import OUT_OF_TIME
from fieldswarm.desktop.runs.result import read_map
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.bed import DEEP
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.homing import _trip
from fieldswarm.navigation.routing import RouteRequest
from fieldswarm.navigation.scheduling import Absentee, Applicant, Scheduler
from fieldswarm.navigation.timetable import Lane, Timetable, moves_of
from fieldswarm.navigation.turn_taker import TurnTaker
from fieldswarm.navigation.usable import Closures, usable_ground
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.swarm.messages import Turn, Zone
from fieldswarm_bridge.protocols import Pose
from missions import area_of, place_at, scenario
from ordeal import BOAT, FOR_GOOD_S, WatchedSimulator, broken_by_driving, unsafe_driving
from simulated import fleet, start_again, tamper, track_so_far

# Two rooms, and a passage one robot wide.
ROOMS = area_of(*["......######......"] * 3, *["." * 18] * 2, *["......######......"] * 3)
LAUNCH = [(1.5, 1.5), (1.5, 4.0), (1.5, 6.5)]
NEAR = 6  # the passage's ends
FAR = 12


def rooms(*faults, duration_s=100, **world):
    tables = {"mission": {"duration_s": duration_s, "method": "errands:Rooms"}, "fleet": {"max_silence_s": duration_s}}
    return fleet(*faults, area=ROOMS, starts=LAUNCH, **tables, **world)


def behind_the_passage(simulator):
    return [number for number, body in enumerate(simulator.plant.bodies, 1) if body.pose.x_m > FAR]


def cut(at_s, **who):
    return {"kind": "partition", "at_s": at_s, "for_s": FOR_GOOD_S, **who}


@pytest.mark.parametrize("seed", range(10))
def test_a_timetable_brings_all_home_in_time_and_keeps_them_apart(seed):
    random = np.random.default_rng(seed)
    vehicle = Vehicle(FleetTable(speed_m_s=1.0, radius_m=0.5), 0.25)
    grid = InflatedGrid.of(ROOMS, vehicle.reach_m)
    lattice = [
        (x_m, y_m) for x_m in np.arange(1.0, 17.5, 2).tolist() for y_m in (1.0, 4.0, 7.0) if grid.fits((x_m, y_m))
    ]
    places, homes = ([lattice[index] for index in random.permutation(len(lattice))[:4]] for _ in range(2))
    robots = [
        Applicant(str(number), [place], (), home, vehicle.reach_m, True, 500.0, 1.0, Ground())
        for number, (place, home) in enumerate(zip(places, homes, strict=True))
    ]
    turns = Scheduler(grid, vehicle, (0.0, 0.0), robots, [], Ground(), 0.0).make_turns({})
    assert [turn.way[-1] for turn in turns] == homes
    assert all(300 < turn.times_s[0] <= turn.times_s[-1] <= 500 - turn.slack_s for turn in turns)
    times_s = np.arange(300, 510, 0.1)
    for one, other in combinations([np.column_stack([turn.times_s, turn.way]) for turn in turns], 2):
        for behind_s in -turns[0].slack_s, 0, turns[0].slack_s:
            apart_m = np.linalg.norm(place_at(one, times_s) - place_at(other, times_s - behind_s), axis=1)
            assert apart_m.min() > 1.99 * vehicle.reach_m


@pytest.mark.parametrize(("made_s", "start_s", "waits"), [(11, 100, True), (11, 120, False), (9, 100, False)])
def test_of_two_turns_that_clash_the_older_waits_aside(made_s, start_s, waits):
    def turn(name, made_s, way, start_s):
        return Turn(name, made_s, way, (start_s, start_s + 20), 0.6, 200, start_s, start_s, 4, 60)

    ours = turn("a", 10, ((5, 15), (25, 15)), 100)
    theirs = turn("b", made_s, ((15, 5), (15, 25)), start_s)
    taker = TurnTaker(ours, [theirs], Ground(), {}, InflatedGrid.of(Area.rectangle(30, 30), 0.6), ours.way[0])
    taker.set_out_if_due(100, 0.0)
    assert taker.under_way != waits
    taker.set_out_if_due(160, 0.0)
    assert taker.under_way


def test_when_the_broker_dies_they_take_the_passage_in_turn():
    simulator = rooms(cut(45))
    simulator.run_until(45)
    assert len(behind_the_passage(simulator)) >= 2
    assert broken_by_driving(simulator.run()) == []


def test_a_robot_that_loses_the_link_on_a_long_way_round_works_until_its_turn():
    simulator = rooms(cut(30), duration_s=300)
    simulator.run_until(40)
    robot = simulator.survivors()["robot-1"]
    robot.mission.executor._returning.reserve_low = OUT_OF_TIME
    simulator.run_until(50)
    assert robot.mission.executor.working


def test_a_robot_that_misses_its_turn_has_a_later_one():
    rehearsal = rooms(cut(45))
    rehearsal.run_until(50)
    turns = {
        number: rehearsal.computers[number - 1].robot.mission.executor._returning._taker.turn
        for number in behind_the_passage(rehearsal)
    }
    number = max(turns, key=lambda number: turns[number].times_s[-1])
    turn = turns[number]
    simulator = rooms(cut(45), {"kind": "crash", "robot": number, "at_s": 50, "for_s": turn.times_s[-1] - 55})
    simulator.run_until(turn.times_s[-1] + 3 * turn.again_s)
    run = simulator.result()
    assert place_at(track_so_far(simulator, number), turn.times_s[-1] - 5)[0] > FAR
    assert unsafe_driving(run) == [] and all(robot["home"] for robot in run.robots.values())


def test_a_robot_that_crashed_while_it_had_the_link_keeps_its_turn():
    simulator = rooms({"kind": "crash", "robot": 2, "at_s": 40, "for_s": 6}, cut(42, robot=3))
    simulator.run_until(39.9)
    before = simulator.computers[1].robot.mission.timetable
    simulator.run_until(46.1)
    after = simulator.computers[1].robot.mission.timetable
    assert after is not before and after.own(after.agreed) == before.own(before.agreed) is not None
    assert unsafe_driving(simulator.run()) == []


def test_a_crash_forgets_no_newer_turn_that_may_clash():
    def turn(robot, made_s, way, start_s):
        return Turn(robot, made_s, way, (start_s, start_s + 20), 0.5, 100.0, start_s, start_s, 4.0, 50.0)

    holding = SimpleNamespace(agreed_s=35.0, timetable_s=40.0, alone=False)
    peer = SimpleNamespace(removed=False, holding=holding)
    membership = SimpleNamespace(name="a", placed=lambda: [("b", peer, holding)], silent=lambda _: False)
    east = (0.0, 0.0), (20.0, 0.0)
    north = (10.0, -10.0), (10.0, 10.0)
    before = Timetable(membership)
    before.restore((turn("a", 35.0, east, 60.0), turn("b", 35.0, north, 90.0)))
    before.hear(40.0, (turn("a", 40.0, east, 90.0), turn("b", 40.0, north, 60.0)))
    after = Timetable(membership)
    after.restore(before.to_follow()[::-1])
    assert [other.made_s for other in after.turns_of("b", peer)] == [35.0, 40.0]
    assert after.own(after.agreed) == before.safest_turn(before.of_the_others())


def open_water_turns(places, homes, absentees=()):
    vehicle = Vehicle(FleetTable(speed_m_s=1.0, radius_m=0.5), 0.25)
    grid = InflatedGrid.of(Area.rectangle(30, 30), vehicle.reach_m)
    robots = [
        Applicant(str(number), [place], (), home, vehicle.reach_m, True, 500.0, 1.0, Ground())
        for number, (place, home) in enumerate(zip(places, homes, strict=True))
    ]
    return Scheduler(grid, vehicle, (0.0, 0.0), robots, absentees, Ground(), 0.0).make_turns({})


@pytest.mark.parametrize("x_m", [14.0, 18.0, 22.0])
def test_a_robot_that_would_wait_on_a_silent_one_s_way_steps_aside_in_time(x_m):
    silent = Turn("silent", 0, ((28.0, 10.0), (2.0, 10.0)), (0, 26), 0.625, 500, 0, 0, 4, 60)
    absentee = Absentee([silent], Ground([(28, 10)], 1), Ground([(28, 10)], 0.625))
    # The second is on that way, and comes after the first, which crosses its way home.
    turns = open_water_turns([(x_m - 7, 7.5), (x_m, 10.0)], [(x_m + 1, 7.5), (x_m, 1.0)], [absentee])
    times_s = np.arange(0, 60, 0.1)
    theirs = place_at(np.column_stack([silent.times_s, silent.way]), times_s)
    for turn in turns:
        ours = place_at(np.column_stack([turn.times_s, turn.way]), times_s)
        assert np.linalg.norm(ours - theirs, axis=1).min() > 1.99 * turn.reach_m


def test_robots_whose_homes_overlap_do_not_move_each_other_to_and_fro():
    turns = open_water_turns([(5.0, 20.0), (15.0, 22.0), (25.0, 20.0)], [(14.0, 3.0), (15.1, 3.0), (16.2, 3.0)])
    assert [len(moves_of(turn)) for turn in turns] == [1, 1, 1]


def test_a_way_goes_round_the_place_where_an_earlier_robot_was_to_wait():
    first, second = open_water_turns([(15.0, 10.0), (15.0, 25.0)], [(10.0, 3.0), (15.0, 3.0)])
    assert Ground(second.way, second.reach_m).gap(Ground(first.way[:1], first.reach_m)) > 0


def test_the_step_onto_its_way_goes_round_a_peer_that_waits():
    site = InflatedGrid.of(Area.rectangle(30, 30), 0.6)
    way = (15.0, 15.0), (25.0, 15.0)
    peer = Ground([(14.6, 12.5)], 0.6)
    lane = Lane(way, Ground(), Ground(), Ground([(0, 12.5), (30, 12.5)], 0.6), [peer])
    grid = usable_ground(site, Closures(None, (), lane, ()), Ground(), [(15.0, 10.0)], way[-1])[1]
    route = grid.route((15.0, 10.0), way[-1])
    assert route[-1] == way[-1] and peer.gap(Ground(route, 0.6)) > 0


def test_a_robot_whose_home_is_on_a_silent_one_s_way_is_elsewhere_when_that_passes():
    silent = Turn("silent", 0, ((28.0, 10.0), (2.0, 10.0)), (480, 506), 0.625, 500, 480, 480, 4, 60)
    absentee = Absentee([silent], Ground([(28, 10)], 1), Ground([(28, 10)], 0.625))
    for place in (10.0, 10.5), (10.0, 20.0):
        (turn,) = open_water_turns([place], [(10.0, 10.5)], [absentee])
        assert abs(place_at(np.column_stack([turn.times_s, turn.way]), 498)[1] - 10) > 1.99 * turn.reach_m
        assert turn.way[-1] == (10.0, 10.5)


def test_a_route_goes_round_parked_robots_even_if_it_cannot_also_go_round_where_a_silent_one_may_lie():
    vehicle = Vehicle(FleetTable(speed_m_s=1.0, radius_m=0.5))
    grid = InflatedGrid.of(Area.rectangle(30, 10), vehicle.reach_m)
    parked = Ground([(15, 0), (15, 5)], 1)
    request = RouteRequest(vehicle, grid, (25, 2), 0.0, [(5, 2)], parked, doubtful=Ground([(15, 5), (15, 10)], 1))
    assert parked.gap(Ground(request.search().points, vehicle.reach_m)) > 0


def test_parked_robots_and_closed_ground_together_bar_the_way_home():
    vehicle = Vehicle(FleetTable(speed_m_s=1.0, radius_m=0.5))
    site = InflatedGrid.of(Area.rectangle(30, 10), vehicle.reach_m)
    grid = site.without(Ground([(15, 3), (15, 10)], 1.0))
    for parked, barred in (Ground(), False), (Ground([(15, 1)], vehicle.reach_m), True):
        assert bool(_trip((grid, site), DEEP, parked, vehicle, Pose(0, 25, 5, 0), (0, 0), (5, 5))[2]) == barred


@pytest.mark.parametrize("number", [1, 2, 3])
def test_robots_with_the_radio_share_the_way_with_one_that_lacks_it(number):
    run = rooms(cut(30, robot=number)).run()
    assert unsafe_driving(run) == [] and all(robot["home"] for robot in run.robots.values())


def all_home_and_safe(run):
    return unsafe_driving(run) == [] and all(robot["home"] for robot in run.robots.values())


@pytest.mark.parametrize("first_s", [60, 63, 66])
def test_robots_that_lose_the_radio_one_after_another_follow_the_same_timetable(first_s):
    assert all_home_and_safe(rooms(cut(first_s, robot=2), cut(first_s + 5)).run())


def test_while_a_zone_closes_the_way_they_wait_apart_and_then_queue_again():
    simulator = rooms(cut(45))
    simulator.run_until(46)
    for robot in simulator.survivors().values():
        robot.mission.zones.merge([Zone("pallet", 46, "obstacle", (((9, 4),),), 1.0, 130)], 46)
    assert all_home_and_safe(simulator.run())


def test_nobody_drives_through_a_robot_that_was_paused_before_it_fell_silent():
    rehearsal = rooms()
    while rehearsal.plant.bodies[2].pose.x_m < NEAR + 2:
        rehearsal.run_until(rehearsal.time_s + 1)
    pause = {"at_s": rehearsal.time_s, "action": "pause", "robot": 3}
    simulator = rooms(cut(rehearsal.time_s + 3, robot=3), commands=[pause])
    simulator.run_until(160)
    assert NEAR < simulator.plant.bodies[2].pose.x_m < FAR
    assert unsafe_driving(simulator.result()) == []


def test_a_paused_robot_says_that_it_is_in_a_silent_one_s_way():
    simulator = rooms(cut(30, robot=2), commands=[{"at_s": 43, "action": "pause"}])
    simulator.run_until(45)
    assert any("in the way of robot-2" in problem for problem in simulator.computers[0].robot.status().problems)


def test_a_silent_robot_s_turn_outlasts_a_new_mission_and_a_crash():
    simulator = rooms(cut(30, robot=2), {"kind": "crash", "robot": 1, "at_s": 50, "for_s": 1})
    simulator.run_until(40)
    simulator.command(b"stop")
    simulator.run_until(42)
    simulator.command(start_again(simulator, "next", without="robot-2"))
    simulator.run_until(55)
    theirs, ours = (simulator.computers[index].robot.mission.timetable for index in (1, 0))
    due_s = theirs.own(theirs.agreed).times_s[-1] - 42
    assert any(turn.times_s[-1] == pytest.approx(due_s, abs=0.5) for turn in ours.of_the_silent())


def test_calling_one_robot_home_sends_no_other_home():
    orders = [{"at_s": 20, "action": "home", "robot": 2}, {"at_s": 26, "action": "resume", "robot": 2}]
    simulator = fleet(
        area=ROOMS, starts=LAUNCH, commands=orders, mission={"method": "errands:Rooms", "return_home": False}
    )
    simulator.run_until(60)
    assert [robot.mission.executor.homeward for robot in simulator.survivors().values()] == [""] * 3


def test_a_turn_that_is_agreed_in_the_first_minute_allows_for_the_battery():
    tables = {"mission": {"duration_s": 400}, "fleet": {"max_silence_s": 400}, "starts": [(2, 2), (5, 2)]}
    simulator = fleet(cut(22), battery_s=150, **tables)
    simulator.run_until(150)
    assert all_home_and_safe(simulator.result()) and len(simulator.survivors()) == 2


def test_boats_that_lose_rtk_with_the_radio_come_home_along_a_river():
    river = Area(np.ones((12, 80), bool), (0.0, 0.0), 2.0)
    tables = {"fleet": BOAT | {"position_error_m": 0.1}, "mission": {"duration_s": 260, "method": "errands:River"}}
    starts = [(10, 12), (23, 12), (36, 12)]
    simulator = fleet(cut(100), {"kind": "rtk-lost", "at_s": 100}, area=river, starts=starts, **tables)
    simulator.run_until(260)
    assert unsafe_driving(simulator.result()) == []
    for number, start in enumerate(starts, 1):
        track = track_so_far(simulator, number)
        assert np.linalg.norm(place_at(track, 100) - start) > 20 > 7.8 > np.linalg.norm(track[-1, 1:] - start)


def test_a_search_that_fails_once_does_not_keep_it_from_home(monkeypatch):
    simulator = rooms()
    simulator.run_until(45)
    search = RouteRequest.search

    def fail_once(request):
        monkeypatch.setattr(RouteRequest, "search", search)
        raise ZeroDivisionError

    monkeypatch.setattr(RouteRequest, "search", fail_once)
    monkeypatch.setattr(RouteRequest, "needs_search", True)
    with pytest.raises(ZeroDivisionError):  # a rehearsal shows what a daemon only reports
        simulator.run_until(100)
    (failed,) = (robot.mission for robot in simulator.survivors().values() if robot.mission.error)
    failed.error = None
    assert broken_by_driving(simulator.run()) == []


def test_with_a_dead_sounder_a_boat_comes_home_the_way_that_it_came():
    x_m, y_m = np.meshgrid(np.arange(100.0), np.arange(100.0))
    bed = Grid(np.clip(0.3 * (np.hypot(x_m - 50, y_m - 50) - 15), 0.1, 5), (0.0, 0.0), 1.0)
    tables = {"fleet": BOAT | {"min_depth_m": 1.5}, "sensor": {"name": "depth"}, "mission": {"duration_s": 600}}
    case = scenario(Area(bed.values > 0, bed.origin, 1.0), starts=[(10, 10)], **tables)
    simulator = WatchedSimulator(replace(case, fields=(bed,)))
    simulator.run_until(2)
    executor = simulator.computers[0].robot.mission.executor
    executor.method.steer = lambda _: None
    executor.drive([(90, 10), (90, 90)])
    tamper(simulator, 1, lambda sensed, time_s: sensed._replace(readings=()) if time_s > 105 else sensed)
    simulator.run_until(170)
    assert "sounder is dead" in simulator.computers[0].robot.status().reason
    simulator.run_until(420)
    track = track_so_far(simulator, 1)
    assert place_at(track, 110)[1] > 70 and simulator.computers[0].robot.status().at_home
    assert read_map(bed, track[:, 1:]).min() > 4


def test_a_patrol_without_an_end_needs_no_turns():
    mission = {"kind": "patrol", "duration_s": None, "keep_s": 60}
    simulator = fleet(mission=mission, sensor={"footprint_m": 2.0}, kind="intruders")
    simulator.run_until(15)
    for robot in simulator.survivors().values():
        assert robot.status().state == "working" and robot.messages_dropped == 0
        assert robot.mission.timetable.made_s > 0 and robot.mission.timetable.latest == ()
