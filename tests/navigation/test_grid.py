import math
import sys
import threading
from itertools import pairwise

import numpy as np
import pytest
from scipy import ndimage, sparse

from fieldswarm import Area, InputError, shortest_path
from fieldswarm.navigation import _native
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length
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
    route = InflatedGrid(Area(free, (100.0, 0.0), 1.0), 0.3).route((101.0, 1.0), (109.0, 1.0))
    gaps = np.linalg.norm(along(route) - np.clip(along(route), (105, 0), (106, 7)), axis=1)
    assert gaps.min() >= 0.3 - 1e-9
    assert length(route) < 1.03 * length([(101, 1), (104.7, 7.3), (106.3, 7.3), (109, 1)])


def test_routes_around_a_lane_and_stops_short_of_a_covered_goal():
    roads, lane = InflatedGrid(Area.rectangle(10, 10), 0.2), ([(5.0, 3.0), (5.0, 7.0)], 1.0)
    route = roads.route((4.0, 5.0), (9.0, 5.0), [lane])
    assert route[-1] == (9.0, 5.0)
    assert not any(_native.covered(tuple(point), [(lane[0], 0.999)]) for point in along(route))
    assert 1 <= math.dist(roads.route((1.0, 5.0), (5.0, 5.0), [lane])[-1], (5, 5)) < 1.3


def test_clear_length_lets_a_robot_leave_a_lane_but_not_go_deeper():
    lane = ([(0.0, 0.0)], 1.0)
    assert _native.clear_length([(3, 0), (-3, 0)], [lane]) == pytest.approx(2, abs=1e-4)
    assert _native.clear_length([(0.5, 0), (3, 0)], [lane]) == math.inf
    assert _native.clear_length([(0.5, 0), (0.2, 0)], [lane]) < 1e-4


def test_nearest_true_is_exact():
    mask = np.random.default_rng(0).random((40, 57)) < 0.01
    found = np.unravel_index(_native.nearest_true(mask), mask.shape)
    assert mask[found].all()
    assert np.allclose(np.hypot(*(np.indices(mask.shape) - found)), ndimage.distance_transform_edt(~mask))


def test_a_ring_of_corridor_is_followed_the_short_way_and_left_when_it_leads_nowhere():
    free = np.ones((7, 9), bool)
    free[1:-1, 1:-1], free[3, 4] = False, True
    assert path_length(shortest_path(free, (0, 3), (6, 2))) == 11
    assert len(shortest_path(free, (0, 3), (3, 4))) == 0


def test_finding_the_reachable_ground_lets_other_threads_run():
    roads = InflatedGrid(Area(np.ones((3000, 3000), bool), (0.0, 0.0), 0.05), 0.3)
    interval_s, turns = sys.getswitchinterval(), []
    job = threading.Thread(target=lambda: turns.append(roads.reachable((5.0, 5.0))))
    sys.setswitchinterval(60)  # so that only a release gives this thread a turn
    try:
        job.start()
        still_working = not turns
    finally:
        sys.setswitchinterval(interval_s)
        job.join()
    assert still_working and turns[0].free.any()
