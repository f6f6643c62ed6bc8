from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from fieldswarm import Area, simulate
from fieldswarm.desktop.runs.result import estimate_at
from fieldswarm.navigation.paths import length
from fieldswarm.survey.planner import Planner, Proposal
from fieldswarm.swarm.records import Samples
from missions import area_of, scenario, track_of
from simulated import fleet
from surveys import SQUARE, as_grid, half_rough, lanes, mesh, rms, waves

CELLS = mesh(40)


def survey(field, duration_s=200, method="adaptive", earlier=None, mission=(), **world):
    tables = {"duration_s": duration_s, "method": method, "return_home": False, **dict(mission)}
    plain = scenario(SQUARE, mission=tables, fleet={"speed_m_s": 2.0}, **world)
    return simulate(replace(plain, fields=(as_grid(field),), earlier=earlier or Samples()))


def error(run, field, until_s=np.inf):
    return rms(estimate_at(run, CELLS, until_s).mean - field(CELLS))


def farthest_m(run, points):
    return KDTree(run.samples.points).query(points)[0].max()


def test_no_route_home_is_longer_than_the_time_allows_however_much_lies_beyond():
    starts = [(3, 3), (6, 3), (9, 3)]
    simulator = fleet(area=Area.rectangle(330, 100), mission={"duration_s": 600, "method": "adaptive"}, starts=starts)
    simulator.run_until(4)
    for robot in simulator.survivors().values():
        assert 500 < length([robot.reservation.route[0], *robot.mission.executor.navigator.goals]) < 600


def test_it_beats_the_lawnmower_and_dwells_on_rough_ground():
    field = half_rough(0)
    ours = survey(field)
    lawnmower = survey(field, method="lawnmower")
    assert error(ours, field) < 0.9 * error(lawnmower, field)
    assert error(ours, field, 100) < error(lawnmower, field, 100)
    assert np.mean(ours.samples.points[:, 0] > 60) > 0.47


def test_the_others_take_over_when_the_first_planner_is_lost():
    run = survey(waves(0), faults=[{"kind": "loss", "robot": 1, "at_s": 8}])
    assert farthest_m(run, CELLS) < 17


def test_lost_messages_do_not_leave_a_robot_idle():
    run = survey(waves(0), faults=[{"kind": "packet-loss", "share": 0.3}])
    assert min(robot["distance_m"] for robot in run.robots.values()) > 0.75 * 400


@pytest.mark.parametrize(("radius_m", "plans_at_once"), [(3, False), (25, True)])
def test_only_a_large_zone_calls_for_a_plan_at_once(monkeypatch, radius_m, plans_at_once):
    planned_s = []
    plan = Planner.plan

    def noted(planner, request):
        planned_s.append(request.situation.time_s)
        return plan(planner, request)

    monkeypatch.setattr(Planner, "plan", noted)
    zone = {"at_s": 12, "action": "keep-out", "at": (60, 60), "radius_m": radius_m}
    fleet(area=SQUARE, mission={"method": "adaptive", "duration_s": 360}, commands=[zone]).run_until(20)
    assert (max(planned_s) > 12) == plans_at_once


def test_it_goes_where_earlier_samples_left_doubt():
    field = waves(0)
    points = lanes(20, 40)
    points = points[points[:, 1] < 55]
    earlier = Samples(np.arange(len(points), dtype=float), np.zeros(len(points), int), points, field(points), ("old",))
    run = survey(field, 120, earlier=earlier)
    assert np.mean(run.samples.points[run.samples.times_s > 35, 1] > 52) > 0.85


def test_it_stops_once_the_wanted_accuracy_is_reached():
    field = waves(0, shortest_m=25)
    run = survey(field, 3000, mission={"target_uncertainty": 0.08})
    assert run.samples.times_s.max() < 600
    assert estimate_at(run, CELLS).deviation.mean() < 0.09
    assert error(run, field) < 0.12


def test_a_quiet_start_is_not_taken_for_the_goal():
    def far_hill(points):
        return 5 * np.exp(-((points - 75) ** 2).sum(1) / 300)

    run = survey(far_hill, 3000, mission={"target_uncertainty": 0.2})
    assert error(run, far_hill) < 0.3


def test_a_differential_drive_plans_its_way_home():
    run = simulate(scenario(mission={"method": "adaptive", "duration_s": 150}, fleet={"drive": "differential"}))
    for name, robot in run.robots.items():
        track = track_of(run, name)
        assert np.hypot(*(track[-1, 1:] - track[0, 1:])) < 2
        assert robot["distance_m"] > 80
    assert farthest_m(run, mesh(15) * 0.3) < 5


def test_it_finds_every_room():
    rooms = area_of("...#...#...", "...#...#...", "#.###.###.#", "...........", cell_m=4.0)
    run = simulate(scenario(rooms, mission={"method": "adaptive", "duration_s": 100, "return_home": False}))
    assert farthest_m(run, rooms.centres(np.argwhere(rooms.free))) < 3


def test_robots_that_cannot_reach_one_another_each_map_their_side():
    halves = area_of(*["....#...."] * 4, cell_m=4.0)
    tables = {"method": "adaptive", "duration_s": 80, "return_home": False}
    run = simulate(scenario(halves, mission=tables, starts=[(2, 2), (30, 2)]))
    assert farthest_m(run, halves.centres(np.argwhere(halves.free))) < 5


@pytest.mark.parametrize("duration_s", [8, 12])
@pytest.mark.parametrize("return_home", [False, True])
def test_a_very_short_mission_in_a_vast_area(duration_s, return_home):
    tables = {"method": "adaptive", "duration_s": duration_s, "return_home": return_home}
    run = simulate(scenario(Area.rectangle(2000, 1000), mission=tables, starts=[(50, 50), (60, 50)]))
    assert np.isfinite(estimate_at(run, CELLS).mean).all()
    assert return_home or max(robot["distance_m"] for robot in run.robots.values()) > duration_s - 2


def test_a_late_proposal_is_joined_where_the_robot_now_is():
    proposal = Proposal(2, 0.0, 10.0, {"a": [(0, 0), (2, 0), (2, 9), (2.1, 1)]})
    assert Proposal.decode(proposal.encode()).waypoints("a", (2.1, 1.0), 4.0) == [(2, 9), (2.1, 1)]


@pytest.mark.parametrize("routes", [{"a": []}, {"a": [(np.nan, 0)]}, {"a": [(0, 0)] * 3000}, 7])
def test_a_malformed_proposal_is_refused(routes):
    with pytest.raises(ValueError, match="not a proposal"):
        Proposal.decode(Proposal(2, 0.0, 10.0, routes).encode())
