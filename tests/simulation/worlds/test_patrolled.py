from dataclasses import replace

import numpy as np
import pytest

from fieldswarm import InputError
from fieldswarm.area.grid import Grid, write_asc
from fieldswarm.desktop.scenario import load_scenario
from fieldswarm.desktop.simulation.worlds.drifting import DriftingWorld
from fieldswarm.desktop.simulation.worlds.intruders import IntruderWorld
from fieldswarm.desktop.simulation.worlds.sweeping import SweepingWorld
from patrols import patrol, well


def build(kind, case):
    return kind(case.world, case.mission, case.area, case.fields, case.folder, 0)


def stand(world, steps, first=0):
    """What a robot at (10.2, 10.7) reads in each step."""
    return [world.sense(float(step), {0: (10.2, 10.7)})[0] for step in range(first, first + steps)]


def test_intruders_wait_for_ten_times_the_prior_plus_the_time_watched():
    world = build(IntruderWorld, patrol(np.full((20, 20), 0.32)))
    seen = stand(world, 30)
    assert [step for step, readings in enumerate(seen) if readings] == [13, 27]
    assert np.allclose([reading.value for reading in seen[13]], [14.1] * 13)
    offsets = np.array([reading.offset_m for reading in seen[13]]) - (0.3, -0.2)
    assert np.allclose(offsets, offsets.round()) and np.abs(offsets).sum(1).max() == pytest.approx(2)
    assert world.review().figures["bound"] == pytest.approx(0.32 + 13 / 400)


def test_the_example_is_the_papers_problem():
    world = build(IntruderWorld, load_scenario("intruders"))
    world.sense(0.0, {0: (9, 9), 1: (20, 20), 2: (30, 30)})
    assert world.review().figures["bound"] == pytest.approx(0.4493, abs=1e-4)


def test_a_field_is_flipped_or_replaced_in_mid_run(tmp_path):
    field = well(20, 5, 5)
    write_asc(Grid(np.full((4, 4), 0.9), (0.0, 0.0), 5.0), tmp_path / "next.asc")
    case = patrol(field, changes=[{"at_s": 4, "field": "next.asc"}, {"at_s": 2}])
    world = build(IntruderWorld, replace(case, path=tmp_path / "mission.toml"))
    for step, expected in enumerate([field, field, field.min() + field.max() - field, None, np.full(400, 0.9)]):
        stand(world, 1, step)
        assert expected is None or np.allclose(world.values, expected.ravel())


def test_a_backlog_grows_and_a_watched_cell_is_read_with_noise_and_then_cleared():
    world = build(SweepingWorld, patrol(np.full((20, 20), 0.1), kind="sweeping", cleaning=0.6, noise=0.01))
    for step in range(9):
        world.sense(float(step), {})
    readings = np.array([[reading.value for reading in step] for step in stand(world, 3, 9)])
    assert np.allclose(readings.mean(1), [1.0, 0.5, 0.1], atol=0.01) and 0.005 < readings.std(1).mean() < 0.015
    assert world.review().figures["score"] == pytest.approx(1.2)


def test_a_field_drifts_only_where_its_rate_says_and_watching_lowers_the_error():
    rates = np.where(np.arange(40) < 20, 0.0, 0.02) * np.ones((40, 1))
    world = build(DriftingWorld, patrol(rates, kind="drifting", noise=0.5))
    before = world.review().truth.values
    for step in range(200):
        world.sense(float(step), {robot: tuple(world.random.uniform(0, 40, 2)) for robot in range(3)})
    change = world.review().truth.values - before
    figures = world.review().figures
    assert np.abs(change[:, :4]).max() < 0.01 and change[:, 25:].std() > 0.5
    assert figures["score"] < 0.6 * figures["baseline"]


def test_a_long_run_keeps_a_bounded_record():
    world = build(SweepingWorld, patrol(np.full((12, 12), 0.1), kind="sweeping"))
    stand(world, 4100)
    times_s = world.review().curves[0].times_s
    assert len(times_s) < 1000 and times_s[-1] > 4090 and np.ptp(np.diff(times_s)) == 0


@pytest.mark.parametrize(
    ("field", "complaint"), [(np.full((5, 5), -1.0), "below zero"), (np.ones((600, 600)), "at most")]
)
def test_a_field_that_makes_no_sense_is_refused(field, complaint):
    with pytest.raises(InputError, match=complaint):
        build(IntruderWorld, patrol(field))
