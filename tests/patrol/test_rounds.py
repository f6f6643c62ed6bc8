import numpy as np
import pytest

from fieldswarm import Area, simulate
from fieldswarm.patrol.cells import Cells
from missions import place_at, scenario, track_of


@pytest.mark.parametrize(
    ("shape", "footprint_m", "fleet", "has_walls", "lap_s"),
    [
        ((20, 20), 2, {"radius_m": 0.4}, False, 56),
        ((28, 21), 3, {"radius_m": 0.45}, False, 66),
        ((21, 21), 3, {"radius_m": 0.9}, False, 66),
        ((20, 20), 2, {"radius_m": 0.4, "speed_m_s": 2.0}, False, 46),
        ((20, 20), 2, {"radius_m": 0.4, "drive": "differential"}, False, 70),
        ((24, 24), 2, {"radius_m": 0.3}, True, 104),
    ],
)
def test_the_lawnmower_watches_every_cell_in_every_lap(shape, footprint_m, fleet, has_walls, lap_s):
    area = Area(np.ones(shape, bool), (0.0, 0.0), 1.0)
    area.free[:18, 12] = area.free[8:11, 3:7] = not has_walls
    table = {"kind": "patrol", "method": "lawnmower", "duration_s": 4 * lap_s, "return_home": False}
    case = scenario(area, mission=table, fleet=fleet, sensor={"footprint_m": footprint_m}, kind="intruders", robots=2)
    run = simulate(case)
    cells = Cells.of(case.mission, area)
    for lap in (1, 2, 3):
        counts = np.zeros(len(cells))
        for name in run.robots:
            for cell in cells.under(place_at(track_of(run, name), np.arange(lap * lap_s, (lap + 1) * lap_s))):
                cells.watch(cell, counts)
        assert counts[cells.free].min() > 0


def test_an_area_within_one_footprint_needs_no_lanes():
    table = {"kind": "patrol", "method": "lawnmower", "duration_s": 20, "return_home": False}
    case = scenario(Area.rectangle(1.4, 1.4), mission=table, sensor={"footprint_m": 3}, kind="intruders", robots=1)
    assert simulate(case).review.figures["score"] > 0
