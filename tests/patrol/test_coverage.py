import re
import subprocess
from types import SimpleNamespace

import numpy as np
import pytest

from fieldswarm import simulate
from fieldswarm.core.method import Context, find_method
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.patrol import _native
from fieldswarm.patrol._native import ffi, lib
from patrols import patrol


def method_with(**table):
    case = patrol(np.ones((21, 21)), table=table)
    context = Context("a", case.mission, case.area, InflatedGrid.of(case.area, 0.3), 0, case.earlier)
    return find_method("patrol", "krls")(context, SimpleNamespace(run_job=lambda work, then: then(work())))


def test_the_c_core_has_no_way_to_allocate(program):
    symbols = subprocess.run(
        [program("nm"), "-Du", _native.__file__], capture_output=True, text=True, check=True
    ).stdout
    assert "exp" in symbols and not re.search(r"\b(malloc|calloc|realloc|aligned_alloc|posix_memalign|mmap)", symbols)


def test_a_robot_is_due_to_move_after_an_event_or_ten_idle_steps():
    method = method_with()
    idle = ffi.new("int *")
    events = [np.nan] * 3 + [4.1] + [np.nan] * 20
    due = [step for step, event in enumerate(events) if lib.coverage_observe(method.loop.c, 0, step + 1, event, idle)]
    assert due == [3, 13, 23]
    assert method.filter.predict([0, 0, 0, 0])[0] == pytest.approx((4.1 + 10 + 10) / 4, rel=1e-3)


@pytest.mark.parametrize(
    ("reward", "expected"),
    [
        ("direct", np.exp(-4)),
        ("cantelli", 36 / 38.25),
        ("bandit", -4 + np.sqrt(3 * np.log(9) / 5) + 4.5 * np.log(9) / 5),
    ],
)
def test_the_three_rewards(reward, expected):
    method = method_with(reward=reward)
    assert lib.coverage_reward(method.loop.c, 4.0, 0.5, 9.0, 5.0) == pytest.approx(expected)


@pytest.mark.parametrize("move", ["argmax", "centroid"])
def test_a_robot_steps_towards_short_waits_but_keeps_to_its_voronoi_cell(move):
    method = method_with(move=move, reward="direct", bandwidth_cells=5.0)
    places = np.tile(method.cells.centres - 0.5, (3, 1))
    method.filter.update(np.pad(places, [(0, 0), (0, 2)]), 0.3 * np.linalg.norm(places - (14, 10), axis=1))
    here = method.cells.at((10.5, 10.5))
    assert lib.coverage_move(method.loop.c, here, [], 0, 10) == here + 1
    assert lib.coverage_move(method.loop.c, here, [here + 1], 1, 10) != here + 1


@pytest.mark.parametrize(
    ("method", "table"),
    [
        ("krls", {}),
        ("krls", {"dictionary": "threshold"}),
        ("krls", {"dictionary": "exact", "budget": 800}),
        ("klms", {}),
    ],
)
def test_the_papers_patrol_moves_to_the_weak_side(method, table):
    for west, east, weak_x_m in (0.9, 0.1, 24), (0.1, 0.9, 0):
        tracks = simulate(patrol(np.linspace(west, east, 24) * np.ones((24, 1)), method, 500, table=table)).tracks
        settled = tracks.times_s > 350  # it first explores the whole field
        assert abs(tracks.points[settled, 0].mean() - weak_x_m) < 9
