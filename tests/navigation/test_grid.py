import math
import sys
import threading
from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage, sparse

from fieldswarm import Area, InputError, shortest_path
from fieldswarm.navigation import _native
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length
from fieldswarm.swarm.messages import Zone
from movingai import path_length, read_problems


def legal(free, a, b):
    return max(abs(a[0] - b[0]), abs(a[1] - b[1])) == 1 and free[b[0], b[1]] & free[a[0], b[1]] & free[b[0], a[1]]


def dijkstra(free, start):
    graph = sparse.lil_array((free.size, free.size))
    for a in np.argwhere(free):
        for b in a + np.array([(0, 1), (1, 0), (1, 1), (1, -1)]):
            if (b >= 0).all() and (b < free.shape).all() and legal(free, a, b):
                graph[np.ravel_multi_index(a, free.shape), np.ravel_multi_index(b, free.shape)] = math.dist(a, b)
    return sparse.csgraph.dijkstra(graph, False, np.ravel_multi_index(start, free.shape)).reshape(free.shape)


def along(path):
    return np.vstack([np.linspace(a, b, 60) for a, b in pairwise(path)])


@pytest.mark.parametrize("name", ["Berlin_0_256.map", "64room_000.map"])
def test_matches_every_published_length(shared, name):
    free, problems = read_problems(shared / "data/movingai" / name)
    for start, goal, best in problems:
        assert path_length(shortest_path(free, start, goal)) == pytest.approx(best, abs=2e-3)


@pytest.mark.parametrize(
    ("shape", "blocked"), [((1, 9), 0), ((20, 64), 0.1), ((65, 30), 0.3), ((12, 130), 0.2), ((40, 40), 0.36)]
)
def test_is_optimal_and_cuts_no_corner_on_random_grids(shape, blocked):
    random = np.random.default_rng(1)
    free = random.random(shape) >= blocked
    cells = random.permutation(np.argwhere(free))
    best = dijkstra(free, cells[0])
    for goal in cells[:150]:
        path = shortest_path(free, cells[0], goal)
        if math.isinf(best[tuple(goal)]):
            assert path.shape == (0, 2)
            continue
        assert path[[0, -1]].tolist() == [cells[0].tolist(), goal.tolist()]
        assert all(legal(free, a, b) for a, b in pairwise(path))
        assert path_length(path) == pytest.approx(best[tuple(goal)])


@pytest.mark.parametrize("start", [(0, 1), (-1, 0), (0, 2), (0.5, 0), (0,)])
def test_refuses_a_start_that_is_not_a_free_cell(start):
    with pytest.raises(InputError, match="start"):
        shortest_path(np.eye(2, dtype=bool), start, (1, 1))


def test_routes_keep_their_clearance_and_are_nearly_taut():
    free = np.ones((10, 10), bool)
    free[:7, 5] = False
    route = InflatedGrid.of(Area(free, (100.0, 0.0), 1.0), 0.3).route((101.0, 1.0), (109.0, 1.0))
    gaps = np.linalg.norm(along(route) - np.clip(along(route), (105, 0), (106, 7)), axis=1)
    assert gaps.min() >= 0.3 - 1e-9
    assert length(route) < 1.03 * length([(101, 1), (104.7, 7.3), (106.3, 7.3), (109, 1)])


def test_routes_around_traffic_and_stops_short_of_a_covered_goal():
    grid = InflatedGrid.of(Area.rectangle(10, 10), 0.2)
    traffic = Ground([(5.0, 3.0), (5.0, 7.0)], 0.8)
    route = grid.route((4.0, 5.0), (9.0, 5.0), traffic)
    assert route[-1] == (9.0, 5.0) and traffic.gap(Ground(route, 0.199)) > 0
    assert 1 <= math.dist(grid.route((1.0, 5.0), (5.0, 5.0), traffic)[-1], (5, 5)) < 1.3


def test_a_robot_may_leave_ground_that_it_is_on_but_not_go_deeper():
    ground = Ground([(0.0, 0.0)], 0.6)
    assert ground.clear_length([(3, 0), (-3, 0)], 0.4) == pytest.approx(2, abs=1e-4)
    assert ground.clear_length([(0.5, 0), (3, 0)], 0.4) == math.inf
    assert ground.clear_length([(0.5, 0), (0.2, 0)], 0.4) < 1e-4


def test_ground_that_is_cut_and_sent_stays_clear_and_loses_no_more_than_it_must():
    random = np.random.default_rng(0)
    for _ in range(200):
        path, other = (random.uniform(0, 30, (4, 2)) + np.array([4e5, 5e6]) for _ in range(2))
        theirs = Ground(other.tolist(), 1.0)
        kept = Ground.parse(bytes(Ground(path.tolist(), 0.5).without(theirs)))
        assert kept.gap(theirs) >= 0
        clear = [point for point in along(path).tolist() if theirs.gap(Ground([point], 0.52)) > 0]
        assert all(kept.gap(Ground([point])) < -0.49 for point in clear)


def test_a_route_within_some_ground_never_leaves_it():
    ground = Ground([(1.0, 1.0), (8.0, 2.0), (3.0, 8.0)], 0.2 + 0.08)
    grid = InflatedGrid.of(Area.rectangle(10, 10), 0.2)
    assert grid.slack_m <= 0.08
    route = grid.within(ground).route((1.0, 1.0), (3.0, 8.0))
    assert route[-1] == (3.0, 8.0)
    assert all(ground.inside_length(a, b, 0.2) == pytest.approx(math.dist(a, b)) for a, b in pairwise(route))


def test_a_zone_is_gone_round_and_left_by_the_nearest_side():
    zone = Zone("z", 0.0, "operator", (((3, 2), (7, 2), (7, 8), (3, 8)),))
    grid = InflatedGrid.of(Area.rectangle(10, 10), 0.2).without_zones([zone])
    assert not grid.fits((5, 5)) and not grid.fits((2.9, 5)) and grid.fits((2.7, 5))
    assert length(grid.route((1.0, 5.0), (9.0, 5.0))) > 11
    assert grid.route((3.5, 5.0), (9.0, 5.0))[1][0] < 3


def test_a_robot_in_the_margin_of_a_zone_does_not_cut_through_it_to_avoid_traffic():
    zone = Zone("z", 0.0, "operator", (((5, 2), (5, 8)),), 0.1)
    grid = InflatedGrid.of(Area.rectangle(10, 10), 0.5).without_zones([zone])
    route = grid.route((4.7, 5.0), (9.0, 5.0), Ground([(3.5, 3.5), (3.5, 6.5)], 0.6))
    assert route[-1] == (9.0, 5.0)
    assert Ground(route).gap(Ground(zone.rings[0], zone.radius_m)) > 0


def test_nearest_true_is_exact():
    mask = np.random.default_rng(0).random((40, 57)) < 0.01
    found = np.unravel_index(_native.nearest_true(mask), mask.shape)
    assert mask[found].all()
    assert np.allclose(np.hypot(*(np.indices(mask.shape) - found)), ndimage.distance_transform_edt(~mask))


def test_a_ring_of_corridor_is_followed_the_short_way_and_left_when_it_leads_nowhere():
    free = np.ones((7, 9), bool)
    free[1:-1, 1:-1] = False
    free[3, 4] = True
    assert path_length(shortest_path(free, (0, 3), (6, 2))) == 11
    assert len(shortest_path(free, (0, 3), (3, 4))) == 0


def test_finding_the_reachable_ground_lets_other_threads_run():
    grid = InflatedGrid.of(Area(np.ones((3000, 3000), bool), (0.0, 0.0), 0.05), 0.3)
    interval_s = sys.getswitchinterval()
    turns = []
    job = threading.Thread(target=lambda: turns.append(grid.reachable((5.0, 5.0))))
    sys.setswitchinterval(60)  # so that only a release gives this thread a turn
    try:
        job.start()
        still_working = not turns
    finally:
        sys.setswitchinterval(interval_s)
        job.join()
    assert still_working and turns[0].free.any()
