import numpy as np
import pytest

from fieldswarm import Area
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.patrol.belief import SmoothField
from fieldswarm.patrol.cells import MAX_CELLS, Cells
from fieldswarm.patrol.observations import Effort, Periods
from fieldswarm.swarm.records import RECORD, Kind
from missions import area_of, scenario


def cells_of(area, speed_m_s=1.0, footprint_m=2.0):
    case = scenario(
        area, mission={"kind": "patrol"}, fleet={"speed_m_s": speed_m_s}, sensor={"footprint_m": footprint_m}
    )
    return Cells.of(case.mission, area)


@pytest.mark.parametrize(
    ("speed_m_s", "footprint_m", "cell_m", "reach"), [(1, 3, 1, 3), (2, 3, 1, 3), (0.1, 3, 0.5, 6), (1, 0, 1, 0)]
)
def test_a_cell_is_a_stride_or_what_suits_the_footprint(speed_m_s, footprint_m, cell_m, reach):
    cells = cells_of(Area.rectangle(50, 50), speed_m_s, footprint_m)
    assert cells.area.cell_m == pytest.approx(cell_m) and cells.reach == reach


def test_a_large_area_gets_larger_cells():
    assert MAX_CELLS / 2 < len(cells_of(Area.rectangle(5000, 3000))) < 1.05 * MAX_CELLS


@pytest.mark.parametrize("footprint_m", [0, 2, 5])
def test_footprints_are_diamonds_cut_off_at_the_edge(footprint_m):
    cells = cells_of(Area(np.ones((4, 9), bool), (0.0, 0.0), 1.0), footprint_m=footprint_m)
    covers = np.abs(cells.centres[:, None] - cells.centres).sum(2) <= footprint_m
    weights = np.random.default_rng(0).random(len(cells))
    assert np.allclose(cells.footprint_sums(weights), covers @ weights)
    for cell, expected in enumerate(covers):
        cells.watch(cell, counts := np.zeros(len(cells)))
        assert (counts == expected).all()


def test_the_best_way_goes_round_walls_and_leaves_what_cannot_be_reached():
    area = area_of("..#...#.", "..#...#.", "......#.")
    cells = cells_of(area)
    cells.link(InflatedGrid.of(area, 0.3))
    gains = np.zeros(len(cells))
    gains[[cells.at((3.5, 2.5)), cells.at((7.5, 2.5))]] = 1, 100
    way = [cells.stand(cell) for cell in cells.best_way(cells.at((1.5, 2.5)), gains, 3.0)]
    assert way[-1] == (3.5, 2.5) and (2.5, 0.5) in way


def test_a_smooth_surface_recovers_a_slope_from_rounded_readings():
    cells = cells_of(Area(np.ones((30, 30), bool), (0.0, 0.0), 1.0))
    truth = cells.centres @ [0.21, 0.13]
    surface = SmoothField(cells)
    surface.relax(np.floor(truth), np.floor(truth) + 1, np.ones(900), np.zeros(900), 2000)
    assert np.abs(surface.values - truth).reshape(30, 30)[6:-6, 6:-6].max() < 0.08


def test_whole_logs_are_merged_in_the_order_of_time():
    cells = cells_of(Area(np.ones((9, 9), bool), (0.0, 0.0), 1.0))
    periods = Periods(cells, 1.0)
    effort = Effort(cells)
    for robot in "ab":
        rows = [(100 + step, 4, 4, step, 1, 0, kind) for step in range(3) for kind in (Kind.TRACK, Kind.SAMPLE)]
        periods.add(robot, np.array(rows[:3], RECORD))
        periods.add(robot, np.array([*rows[3:], (102, 11, 4, 99, 1, 0, Kind.SAMPLE)], RECORD))  # beyond the area
    for step, observations in enumerate(periods.take(10)):
        effort.add(observations)
        assert np.concatenate([seen.values for seen in observations]).tolist() == [step, step]
        assert effort.counts.max() == 2 * effort.steps == 2 * (step + 1)
    assert effort.steps == 3
