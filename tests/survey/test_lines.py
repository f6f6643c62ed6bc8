"""The planned lines and routes, without driving them."""

from dataclasses import replace
from itertools import combinations, pairwise
from unittest.mock import patch

import numpy as np
import pytest
import shapely
from scipy.spatial import KDTree

from fieldswarm import Area
from fieldswarm.area.grid import free_centres
from fieldswarm.desktop.planning.forecast import Forecast
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length
from fieldswarm.navigation.sweep import Driver, dots
from fieldswarm.survey.coverage import Site
from fieldswarm.survey.extras import falls, worthiest
from fieldswarm.survey.lines import Progress, Survey
from fieldswarm.survey.regions import Share, grounds_of
from fieldswarm.survey.routes import round_shoals, routes_over
from fieldswarm.survey.sharing import Sharing
from fieldswarm.swarm.records import Samples
from missions import area_of, scenario

ELL = area_of(*["..########"] * 8, *[".........."] * 2, cell_m=20.0)
BOATS = scenario(
    mission={"duration_s": 3600, "line_spacing_m": 25},
    fleet={"drive": "boat", "min_depth_m": 0.6, "response_s": 1.5},
    sensor={"name": "depth"},
).mission


def pond(seed):
    """A ragged outline, with an island."""
    random = np.random.default_rng(seed)
    places = (np.mgrid[-1:1:100j, -1:1:100j].T @ (1, 1j)).T
    radius = 0.7 + sum(0.1 * np.cos(k * np.angle(places) + random.uniform(0, 7)) for k in (2, 3, 5))
    return Area((np.abs(places) < radius) & (np.abs(places - 0.15) > 0.1), (0.0, 0.0), 2.0)


def forecast(area, starts, earlier=None, **keys):
    mission = scenario(area, mission={"duration_s": 3600, "line_spacing_m": 10, **keys}).mission
    return Forecast(mission, area, earlier or Samples(), starts)


def as_samples(points, values=1.0):
    count = len(points)
    return Samples(np.arange(count, dtype=float), np.zeros(count, int), points, np.full(count, values), ("old",))


def away_m(routes, points):
    return KDTree(np.concatenate([dots(route, 0.2) for route in routes])).query(points)[0]


@pytest.mark.parametrize(("seed", "edge_line"), [(0, False), (1, True), (2, False), (3, True)])
def test_no_ground_is_further_than_half_a_spacing_from_a_route(seed, edge_line):
    plan = forecast(pond(seed), [(70, 90), (70, 96)], edge_line=edge_line)
    ground = free_centres(plan.grid.passable)[::7]
    assert np.percentile(away_m(plan.fleet_routes, ground), 99.8) < 5.5
    lengths_m = list(map(length, plan.fleet_routes))
    assert max(lengths_m) < 1.15 * min(lengths_m)
    assert sum(lengths_m) < 1.6 * plan.grid.free_m2 / 10


def test_lanes_run_along_each_arm():
    lines = forecast(ELL, [(5, 5)]).lines
    assert len(lines) == 8
    assert min(map(length, lines)) > 140


def test_lanes_keep_to_a_bearing_and_cross_lines_cross_them():
    plan = forecast(Area.rectangle(200, 100), [(5, 5)], line_bearing_deg=30, cross_line_spacing_m=60)
    runs = np.array([np.subtract(line[-1], line[0]) for line in plan.lines if length(line) > 30])
    bearings = np.degrees(np.arctan2(*runs.T)).round() % 180
    assert set(bearings) == {30, 120}
    assert np.count_nonzero(bearings == 120) in (3, 4)


def test_a_second_day_drives_only_what_the_first_left():
    first = forecast(Area.rectangle(200, 100), [(5, 5)])
    track = dots(first.fleet_routes[0], 1.0)
    second = forecast(first.grid.area, [(5, 5)], as_samples(track[track[:, 1] < 50]))
    assert 0.45 < sum(map(length, second.lines)) / sum(map(length, first.lines)) < 0.55
    assert not forecast(first.grid.area, [(5, 5)], as_samples(track)).lines


def test_separate_routes_never_meet_and_leave_next_to_no_gap():
    starts = [(55, 90), (55, 96), (55, 102)]
    plan = forecast(pond(4), starts, edge_line=True)
    routes = plan.separate_routes()
    assert [(route[0], route[-1]) for route in routes] == [(start, start) for start in starts]
    assert min(shapely.LineString(a).distance(shapely.LineString(b)) for a, b in combinations(routes, 2)) > 1.0
    assert all(plan.grid.area.contains(dots(leg, 0.5)).all() for route in routes for leg in pairwise(route))
    assert np.mean(away_m(routes, free_centres(plan.grid.passable)[::7]) > 5.5) < 0.003


def test_water_is_shallow_only_beside_a_shallow_sounding():
    area = Area.rectangle(200, 100)
    fleet = scenario(fleet={"drive": "boat", "min_depth_m": 0.6}, sensor={"name": "depth"}).mission.fleet
    site = Site(area, fleet, 10)
    soundings = as_samples(dots([(50, 50), (50, 10)], 1.0), 3.0)
    assert site.workable(area, soundings).cells.free.all()
    shoaling = replace(soundings, values=soundings.points[:, 1] / 20)
    workable = site.workable(area, shoaling).cells
    assert workable.contains(np.array([(50, 8), (50, 30), (150, 8)])).tolist() == [False, True, True]


def test_a_bank_is_shallow_if_soundings_rise_towards_it_but_not_if_they_are_level():
    area = Area.rectangle(200, 100)
    fleet = scenario(fleet={"drive": "boat", "min_depth_m": 0.6}, sensor={"name": "depth"}).mission.fleet
    level = as_samples(dots([(50, 50), (50, 12)], 1.0), 1.2)
    rising = replace(level, values=level.points[:, 1] / 10)
    near_the_shore = np.array([(50, 5)])
    assert Site(area, fleet, 10).workable(area, level).cells.contains(near_the_shore).all()
    assert not Site(area, fleet, 10).workable(area, rising).cells.contains(near_the_shore).any()


def test_each_robot_can_hold_its_whole_region_and_drive_its_route_on_it():
    plan = forecast(pond(4), [(58, 86), (55, 98), (58, 110)])
    drivers = [Driver(start, start) for start in plan.starts]
    sharing = Sharing(plan.survey, plan.grid, drivers, {str(n): [start] for n, start in enumerate(plan.starts)})
    regions, routes, longest_m, mean_m, _ = sharing.afresh(
        plan.lines, lambda *_: plan.lines, np.zeros_like(plan.grid.passable.free)
    )
    assert len(regions) == 3 and min(a.gap(b) for a, b in combinations(regions.values(), 2)) > 0
    for name, route in routes.items():
        assert all(plan.grid.within(regions[name]).visible(*leg) for leg in pairwise(route))
    assert longest_m < 1.1 * mean_m


def test_a_robot_that_goes_alone_for_the_last_gaps_holds_the_straight_way_back():
    plan = forecast(Area.rectangle(600, 600), [(20, 20), (20, 200)])
    drivers = [Driver(start, start) for start in plan.starts]
    lines = [[(200, 20), (560, 20)], [(560, 40), (560, 500)]]
    sharing = Sharing(plan.survey, plan.grid, drivers, {str(n): [start] for n, start in enumerate(plan.starts)})
    taken = np.zeros_like(plan.grid.passable.free)
    (region,) = sharing.best({}, lines, lambda *_: lines, 5000, False, taken).regions.values()
    assert plan.grid.within(region).visible((560, 500), (20, 20))
    assert not plan.grid.within(region).fits((20, 200))


def test_where_a_robot_may_lie_dead_lines_keep_off_its_own_and_none_is_driven_for_spare_time():
    area = Area.rectangle(400, 200)
    mission = scenario(area, mission={"duration_s": 3600, "line_spacing_m": 25, "cross_line_spacing_m": 200}).mission
    survey = Survey(mission, area, area, Samples(), 25)
    usual = Progress(survey.site.workable(area, Samples()), area, np.empty((0, 2)))
    deserted = replace(usual, deserted=usual.workable.cells.free)
    own = np.concatenate([dots(line, 0.5) for line in survey.left(usual)])
    assert np.mean(away_m(survey.left(deserted), own) < 1.5) < 0.05
    assert survey.between(usual) and not survey.between(deserted)


def test_the_edge_line_keeps_off_a_dead_robot_s_own_and_still_enters_a_narrow_arm():
    area = area_of(*["..........#####"] * 4, "...............", *["..........#####"] * 4, cell_m=20.0)
    mission = scenario(area, mission={"duration_s": 3600, "line_spacing_m": 25, "edge_line": True}).mission
    survey = Survey(mission, area, area, Samples(), 25)
    usual = Progress(survey.site.workable(area, Samples()), area, np.empty((0, 2)))
    lines = survey.left(replace(usual, workable=usual.workable.without_banks(usual.workable.cells.free)))
    shore = dots([(40, 0), (160, 0)], 1.0)
    assert away_m(survey.left(usual), shore).max() < 4
    assert away_m(lines, shore).min() > 9 and away_m(lines, shore).max() < 13.5
    assert away_m(lines, np.array([(290, 90)])).max() < 12.5


def test_no_robot_is_left_without_room_for_the_sake_of_one_last_gap():
    starts = [(100, 100), (112, 100)]
    plan = forecast(Area.rectangle(600, 600), starts, line_spacing_m=25)
    drivers = [Driver(start, start) for start in starts]
    sharing = Sharing(plan.survey, plan.grid, drivers, {str(n): [start] for n, start in enumerate(starts)})
    nothing = [Share(plan.grid, [], [], 0.0), Share(plan.grid.within(Ground()), [], [], 0.0)]
    lines = [[(300, 300), (302, 300)]]
    with patch("fieldswarm.survey.sharing.share_apart", return_value=nothing):
        division = sharing.afresh(lines, lambda *_: lines, np.zeros_like(plan.grid.passable.free), 5000)
    assert division.routes and not division.regions


def test_a_new_region_does_not_reach_along_the_shore_of_a_silent_robot_s_ground():
    site = InflatedGrid.of(pond(4), 1.0)
    silent = Ground([(220, 0), (220, 200)], 100)
    grid = site.without(silent)
    taken = site.passable.free & ~grid.passable.free
    (region,) = grounds_of([Share(grid, [], [], 0.0)], grid, taken)
    assert not site.within(region.widened(10)).passable.contains(dots([(140, 0), (140, 200)], 0.5)).any()


def test_spare_time_goes_to_the_lines_that_lower_the_variance_most_and_are_in_reach():
    class RoughInTheNorth:
        def predict(self, points):
            return None, np.where(points[:, 1] > 50, 3.0, 1.0) * (0.1 + np.abs(np.sin(points[:, 1] * np.pi / 10)))

    site = Site(Area.rectangle(400, 100), scenario().mission.fleet, 10)
    track = np.concatenate([dots([(0, y), (400, y)], 0.5) for y in range(0, 101, 10)])
    south = [(10, 35), (50, 35)]
    north = [(10, 65), (50, 65)]
    far = [(350, 75), (399, 75)]
    worth = falls([south, north, far], site, track, [RoughInTheNorth()])
    driver = Driver((0, 50), (0, 50))
    assert worthiest([south, north, far], worth, [driver], 120) == [north]
    assert worthiest([south, north, far], worth, [driver], 200) == [south, north]


def test_a_boat_that_minds_the_depth_keeps_off_a_headland_on_its_way_to_a_line():
    area = area_of(".....", "..#..", "..#..", cell_m=40.0)
    fleet = scenario(fleet={"drive": "boat", "min_depth_m": 0.6}, sensor={"name": "depth"}).mission.fleet
    grid = InflatedGrid.of(area, 4.0)
    (route,) = routes_over([[(160, 60), (160, 30)]], Site(area, fleet, 30), grid, [Driver((40, 40))])
    assert shapely.LineString(route).distance(shapely.box(80, 0, 120, 80)) > 10


def test_a_route_passes_a_zone_on_the_side_away_from_a_shoal():
    area = Area.rectangle(200, 100)
    grid = InflatedGrid.of(area, 4.0).without(Ground([(100, 20)], 6.0))
    shoals = replace(area, free=area.free & (np.arange(100)[:, None] < 15) & (np.abs(np.arange(200) - 100) < 10))
    route = grid.route((60, 18), (140, 18))
    assert min(y_m for _, y_m in route) < 15
    assert min(y_m for _, y_m in round_shoals(route, [], grid, shoals, 60)) > 15


def test_a_route_goes_the_long_way_round_an_island_whose_near_side_is_shallow():
    y_m, x_m = np.mgrid[:200, :200]
    area = Area(np.hypot(x_m - 100, y_m - 60) > 40, (0.0, 0.0), 1.0)
    shoals = replace(area, free=np.hypot(x_m - 100, y_m - 60) < 65)
    grid = InflatedGrid.of(area, 2.0)
    route = round_shoals(grid.route((40, 20), (160, 20)), [], grid, shoals, 20)
    assert not shoals.contains(dots(route, 1.0)).any() and route[-1] == (160, 20)


def test_a_join_that_a_shoal_bars_does_not_lead_up_to_it_first():
    area = area_of(".....", ".###.", ".###.", ".....", cell_m=40.0)
    shoals = area_of("##.##", "#####", "#####", "#####", cell_m=40.0)
    grid = InflatedGrid.of(area, 2.0)
    line = [(180, 100), (180, 90)]
    route = round_shoals([*grid.route((20, 100), line[0]), line[1]], [line], grid, shoals, 40)
    assert max(y_m for _, y_m in route) == 100 and route[-2:] == line


def shelving(places):
    """Soundings of a bed that falls from the south shore at 1 in 25."""
    return replace(as_samples(places), values=places[:, 1] / 25)


def test_one_track_along_a_bank_keeps_lines_off_it_but_closes_nothing():
    area = Area.rectangle(400, 200)
    workable = Site(area, BOATS.fleet, 25).workable(area, shelving(dots([(100, 26), (300, 26)], 1.0)))
    assert workable.cells.free.all()
    assert workable.near_shoals.contains(np.array([(200, 18), (200, 30)])).tolist() == [True, False]


def test_noisy_soundings_leave_the_rim_of_a_bank_smooth():
    area = Area.rectangle(400, 200)
    soundings = shelving(np.concatenate([dots([(0, y_m), (400, y_m)], 1.0) for y_m in (27, 45)]))
    noisy = replace(soundings, values=soundings.values + np.random.default_rng(0).normal(0, 0.1, len(soundings)))
    rim = Site(area, BOATS.fleet, 25).workable(area, noisy).rim
    along = rim[(np.abs(rim[:, 0] - 200) < 150) & (rim[:, 1] < 100)]
    assert len(along) < 1.25 * 300 / 2.5 and np.abs(along[:, 1] - 21).max() < 4


def test_a_small_shoal_that_has_been_sounded_stays_closed():
    area = Area.rectangle(400, 200)
    places = dots([(100, 100), (300, 100)], 1.0)
    soundings = replace(as_samples(places), values=np.where(np.abs(places[:, 0] - 200) < 6, 0.3, 4.0))
    workable = Site(area, BOATS.fleet, 25).workable(area, soundings)
    assert workable.cells.contains(np.array([(180, 100), (200, 100)])).tolist() == [True, False]


def test_a_shoal_is_foreseen_in_open_water_where_the_bed_rises_towards_it():
    area = Area.rectangle(400, 200)
    places = dots([(100, 100), (200, 100)], 1.0)
    soundings = replace(as_samples(places), values=1.0 + (200 - places[:, 0]) / 25)
    workable = Site(area, BOATS.fleet, 25).workable(area, soundings)
    assert workable.cells.contains(np.array([(198, 100), (212, 100)])).tolist() == [True, False]


def test_soundings_of_shallow_water_lengthen_the_forecast():
    area = Area.rectangle(200, 100)
    places = free_centres(area)[::7]
    deep, shallow = (Forecast(BOATS, area, Samples(), [(9, 9)], soundings=as_samples(places, m)) for m in (9.0, 1.2))
    assert shallow.needed_s > 1.5 * deep.needed_s


def test_two_boats_that_mind_the_depth_do_not_share_narrows():
    area = area_of(*["....###...."] * 2, "...........", *["....###...."] * 2, cell_m=28.0)
    plan = Forecast(BOATS, area, Samples(), [(20, 55), (20, 85)])
    assert sorted(max(x_m for x_m, _ in route) > 200 for route in plan.fleet_routes) == [False, True]
    assert np.mean(away_m(plan.fleet_routes, free_centres(plan.grid.passable)[::97]) > 16) < 0.02
