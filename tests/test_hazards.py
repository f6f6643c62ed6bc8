"""Ground that closes during a mission: the operator's zones, obstacles and shallows."""

from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import pytest

from fieldswarm import Area
from fieldswarm.area.grid import Grid
from fieldswarm.config.mission import FleetTable
from fieldswarm.config.world import Fault
from fieldswarm.core.hazards import OBSTACLE_LIFE_S
from fieldswarm.core.method import Wandering
from fieldswarm.core.shallows import Sounder
from fieldswarm.desktop.runs.result import read_map
from fieldswarm.desktop.simulation.sensor_faults import SensorFaults
from fieldswarm.desktop.simulation.simulator import Simulator
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.swarm.messages import Zone
from fieldswarm_bridge.protocols import Reading
from hazards import CELL_M, LAUNCH, MIN_DEPTH_M, shoal_bed
from missions import scenario, track_of
from ordeal import BOAT, broken_by_driving, not_home, work_done
from simulated import fleet, tamper, track_so_far

PALLET = {"at": (15, 15), "radius_m": 3.0}


def gaps_m(simulator, robot, from_s):
    track = track_so_far(simulator, robot)
    return np.linalg.norm(track[track[:, 0] > from_s, 1:] - PALLET["at"], axis=1) - PALLET["radius_m"]


def zones(simulator, robot):
    return simulator.computers[robot - 1].robot.mission.zones.all


def test_a_blocked_rover_says_so_tells_its_peers_and_goes_round():
    simulator = fleet(mission={"method": "lawnmower", "duration_s": 200}, obstacles=[PALLET])
    reasons = set()
    for time_s in range(200):
        simulator.run_until(time_s)
        reasons |= {robot.status().reason.partition(" at (")[0] for robot in simulator.survivors().values()}
    assert "something blocks it" in reasons and zones(simulator, 1) == zones(simulator, 3) != ()
    run = simulator.run()
    assert broken_by_driving(run) == [] and work_done(run) > 0.7 * 3


def test_what_one_robot_sees_is_avoided_by_all_until_it_lapses():
    simulator = fleet(mission={"duration_s": 2 * OBSTACLE_LIFE_S}, starts=[(2, 2), (5, 2)])
    seen = ((*PALLET["at"], PALLET["radius_m"]),)
    tamper(simulator, 1, lambda sensed, time_s: sensed._replace(obstacles=seen if time_s < 3 else ()))
    simulator.run_until(OBSTACLE_LIFE_S)
    assert gaps_m(simulator, 2, 0).min() > 0.5
    simulator.run_until(1.5 * OBSTACLE_LIFE_S)
    assert min(gaps_m(simulator, robot, OBSTACLE_LIFE_S).min() for robot in (1, 2)) < 0


def test_a_robot_that_missed_a_zone_hears_of_it_from_a_peer():
    cut = {"kind": "partition", "robot": 2, "at_s": 5, "for_s": 20}
    simulator = fleet(cut, mission={"duration_s": 250}, commands=[{"at_s": 10, "action": "keep-out", **PALLET}])
    simulator.run_until(24)
    assert zones(simulator, 2) == ()
    simulator.run_until(250)
    assert gaps_m(simulator, 2, 40).min() > 0.5


@pytest.mark.parametrize(("seed", "faults"), [(1, []), (3, [{"kind": "bad-runs", "share": 0.05}])])
def test_boats_keep_off_shoals_that_they_would_otherwise_run_onto(seed, faults):
    bed = Grid(shoal_bed(seed), (0.0, 0.0), CELL_M)

    def survey(**keys):
        case = scenario(
            Area(bed.values > 0, bed.origin, CELL_M),
            mission={"duration_s": 300, "method": "adaptive"},
            fleet=BOAT | {"position_error_m": 2.5, **keys},
            sensor={"name": "depth"},
            starts=LAUNCH,
            faults=faults,
        )
        return Simulator(replace(case, fields=(bed,)), seed)

    careless = survey()
    careless.run_until(10)
    while read_map(bed, careless.plant.tracks(careless.time_s).points).min() >= MIN_DEPTH_M / 2:
        assert careless.time_s < 300
        careless.run_until(careless.time_s + 10)
    run = survey(min_depth_m=MIN_DEPTH_M).run()
    assert read_map(bed, run.tracks.points).min() > MIN_DEPTH_M / 2
    assert broken_by_driving(run) == [] and work_done(run) > 0.5 * 3


@pytest.mark.parametrize(("resolution_m", "drives_on"), [(0.001, False), (0.1, True)])
def test_a_reading_that_stays_the_same_is_believed_only_of_a_coarse_sounder(resolution_m, drives_on):
    sounder = Sounder(Vehicle(FleetTable(**BOAT, min_depth_m=MIN_DEPTH_M)), 1.0)
    for time_s in range(200):
        sounder.update(time_s, (time_s, 0.0), 1.0, [Reading(time_s, 6 + resolution_m * min(time_s, 5))], True)
    assert (sounder.safe_speed_m_s(MIN_DEPTH_M) > 0) == drives_on


@pytest.mark.parametrize("kind", ["stuck", "zeros", "double-echo", "lost-bottom", "weeds"])
def test_the_sounder_believes_no_bad_run_and_recovers_from_each(kind):
    sounder = Sounder(Vehicle(FleetTable(**BOAT, min_depth_m=MIN_DEPTH_M)), 1.0)
    random = np.random.default_rng(0)
    faults = SensorFaults([Fault(kind=kind, share=0.99, at_s=60, for_s=20)], 0, 0, 90)
    along_m = 0.0
    speeds_m_s = [0.0]
    for time_s in range(90):
        along_m += speeds_m_s[-1]
        reading = faults.spoil(Reading(time_s, 9 - 0.03 * along_m + random.normal(0, 0.05)), 0.0)
        sounder.update(time_s, (along_m, 0.0), speeds_m_s[-1], [reading], True)
        speeds_m_s.append(min(1.5, sounder.safe_speed_m_s(MIN_DEPTH_M)))
    assert speeds_m_s[60] == speeds_m_s[-1] == 1.5 and speeds_m_s[80] < 0.1
    assert sounder.depth_m == pytest.approx(9 - 0.03 * along_m, abs=0.2)


def test_in_a_flow_a_boat_goes_slower_over_a_rising_bed_and_turns_back_sooner():
    def turns_back_m(flow_m_s):
        sounder = Sounder(Vehicle(FleetTable(**BOAT, min_depth_m=MIN_DEPTH_M)), 1.0)
        for along_m in range(30):
            sounder.update(along_m, (along_m, 0.0), 1.0, [Reading(along_m, 6 - 0.2 * along_m)], True)
            if sounder.way_back(MIN_DEPTH_M, flow_m_s):
                assert sounder.safe_speed_m_s(MIN_DEPTH_M, 0.5) < sounder.safe_speed_m_s(MIN_DEPTH_M)
                return along_m

    assert turns_back_m(0.5) < turns_back_m(0.0) - 1


def test_a_boat_that_sets_out_in_the_shallows_does_not_creep_on_into_less():
    sounder = Sounder(Vehicle(FleetTable(**BOAT, min_depth_m=MIN_DEPTH_M, position_error_m=2.5)), 1.0)
    time_s = 0
    while not sounder.way_back(MIN_DEPTH_M):
        time_s += 1
        sounder.update(time_s, (0.2 * time_s, 0.0), 0.2, [Reading(time_s, 1.6 - 0.1 * time_s)], True)
        assert sounder.depth_m > MIN_DEPTH_M / 2


def test_a_restarted_boat_goes_back_to_deep_water_and_not_into_the_shoal_that_it_had_left():
    sounder = Sounder(Vehicle(FleetTable(**BOAT, min_depth_m=MIN_DEPTH_M)), 1.0)
    sounder.recall(((float(x_m), 0.0), 6 - 0.3 * x_m) for x_m in (*range(19), 17, 16))
    sounder.update(0, (15.5, 0.0), 0.0, [Reading(0, 1.35)], True)
    way_m = [x_m for x_m, _ in sounder.way_back(MIN_DEPTH_M)]
    assert max(way_m) <= 15 and way_m[-1] <= 13


def sounded(read, seconds):
    """How far a boat drives, and its last speed. `read` gives the sounding at each time."""
    sounder = Sounder(Vehicle(FleetTable(**BOAT, min_depth_m=MIN_DEPTH_M)), 1.0)
    along_m = speed_m_s = 0.0
    for time_s in range(seconds):
        along_m += speed_m_s
        sounder.update(time_s, (along_m, 0.0), speed_m_s, [Reading(time_s, read(time_s))], True)
        speed_m_s = min(1.5, sounder.safe_speed_m_s(MIN_DEPTH_M))
    return along_m, speed_m_s


@pytest.mark.parametrize("seed", range(10))
def test_a_boat_does_not_drive_on_by_the_scatter_of_a_lost_bottom(seed):
    random = np.random.default_rng(seed)
    along_m, _ = sounded(lambda time_s: 3 + random.normal(0, 0.05) if time_s < 20 else random.uniform(5, 30), 60)
    assert along_m < 20 * 1.5 + 5


def test_one_fish_does_not_stop_a_boat_with_a_coarse_sounder_for_good():
    assert sounded(lambda time_s: {5: 4.1, 20: 2.0}.get(time_s, 4.0), 200)[1] == 1.5


def test_noise_is_not_taken_for_a_rising_bed_by_a_slow_boat():
    sounder = Sounder(Vehicle(FleetTable(**BOAT, min_depth_m=0.6)), 1.0)
    noise_m = np.random.default_rng(0).normal(0, 0.03, 300)
    for time_s, depth_m in enumerate(np.maximum(1.5 - np.arange(300) / 100, 0.85) + noise_m):
        sounder.update(time_s, (0.3 * time_s, 0.0), 0.3, [Reading(time_s, depth_m)], True)
        assert not sounder.way_back(0.6, 0.1)


@pytest.mark.parametrize("keep_out_after_s", [None, 0, 3])
def test_a_boat_that_shallows_have_shut_in_goes_back_the_way_that_it_came_unless_told_not_to(keep_out_after_s):
    case = scenario(
        Area.rectangle(200, 16),
        mission={"duration_s": 400, "method": "lawnmower"},
        fleet=BOAT | {"min_depth_m": MIN_DEPTH_M},
        sensor={"name": "depth"},
        starts=[(10, 8)],
    )
    simulator = Simulator(replace(case, fields=(Grid(np.full((16, 200), 5.0), (0.0, 0.0), 1.0),)), 0)
    while simulator.plant.bodies[0].pose.x_m < 120:
        simulator.run_until(simulator.time_s + 1)

    def close(source):
        barrier = Zone(source, simulator.time_s, source, (((90.0, 8.0),),), 8.0)
        simulator.survivors()["robot-1"].mission.zones.merge([barrier], simulator.time_s)

    close("shallows")
    if keep_out_after_s is not None:
        simulator.run_until(simulator.time_s + keep_out_after_s)
        close("operator")
    closed_s = simulator.time_s
    simulator.run_until(400)
    track = track_so_far(simulator, 1)
    westmost_m = track[track[:, 0] > closed_s, 1].min()
    assert westmost_m < 20 if keep_out_after_s is None else westmost_m > 90


def shelving_lake(depths_m, duration_s, start, waypoints, monkeypatch):
    """One boat drives these waypoints, and then between the last two until it has to turn for home."""
    routes = chain([waypoints], repeat(waypoints[-2:]))
    monkeypatch.setattr(Wandering, "steer", lambda self, now: now.me.plan or self.host.drive(next(routes)))
    case = scenario(
        Area(depths_m > 0, (0.0, 0.0), 2.0),
        mission={"duration_s": duration_s},
        fleet=BOAT | {"min_depth_m": 0.6},
        sensor={"name": "depth"},
        starts=[start],
        noise=0.02,
    )
    return Simulator(replace(case, fields=(Grid(depths_m, (0.0, 0.0), 2.0),))).run()


def test_a_boat_comes_home_round_the_shelf_of_an_island(monkeypatch):
    y_m, x_m = 2 * np.mgrid[:150, :200] + 1
    depths_m = np.minimum(0.04 * (np.hypot(x_m - 200, y_m - 150) - 30), 4)
    run = shelving_lake(depths_m, 900, (60, 150), [(200, 250), (340, 170), (340, 130)], monkeypatch)
    track = track_of(run, "robot-1")
    assert track[:, 1].max() > 330 and not_home(run) == {}
    assert np.hypot(*(track[:, 1:] - (200, 150)).T).min() > 60  # where it is 1.2 m deep


def test_a_boat_turns_for_home_in_time_to_creep_back_over_a_bar(monkeypatch):
    x_m = 2 * np.mgrid[:100, :300][1] + 1
    depths_m = np.interp(x_m, (60, 120, 200, 260), (4, 1, 1, 4))
    run = shelving_lake(depths_m, 1500, (40, 100), [(400, 100), (400, 40)], monkeypatch)
    assert track_of(run, "robot-1")[:, 1].max() > 390 and not_home(run) == {}


def test_a_boat_turns_for_home_sooner_in_shallow_water(monkeypatch):
    def furthest_m(depth_m):
        run = shelving_lake(np.full((100, 200), depth_m), 700, (50, 100), [(350, 100), (350, 60)], monkeypatch)
        assert not_home(run) == {}
        return track_of(run, "robot-1")[:, 1].max()

    assert round(furthest_m(5.0)) == 350
    assert 100 < furthest_m(1.0) < 250


def test_a_shoal_is_closed_without_the_deep_water_that_the_boat_came_by():
    sounder = Sounder(Vehicle(FleetTable(**BOAT, min_depth_m=MIN_DEPTH_M), 0.1), 1.0)
    for time_s in range(100):
        sounder.update(time_s, (time_s, 0.0), 1.0, [Reading(time_s, 3 + time_s % 2 / 100)], True)
    assert sounder.off_its_track((15, 20), (20, 20), 10) == (15, 20)
    assert sounder.off_its_track((15, 4), (20, 4), 10)[1] == pytest.approx(10, abs=0.5)
    assert sounder.off_its_track((20, 2), (20, 4), 10) == (20, 2)  # or it would lie behind the boat
    assert sounder.off_its_track((13, 0.5), (20.4, 0.6), 10)[1] == pytest.approx(10)  # on its way back
