import gc
import json
import re
import sys
import tracemalloc

import numpy as np
import pytest

from fieldswarm import Area, simulate
from fieldswarm.cli import main
from fieldswarm.desktop.runs.result import estimate_at, known_truth
from fieldswarm.desktop.scenario import EXAMPLES
from fieldswarm.desktop.simulation.simulator import Simulator
from fieldswarm.patrol.base import EFFORT_LAYER
from fieldswarm.patrol.observations import Observation
from fieldswarm.patrol.waits import CellWaits
from missions import track_of
from ordeal import broken_by_driving
from patrols import patrol, well

TWO_WELLS = np.minimum(well(28, 7, 20), well(28, 21, 8))


def score(case, seeds=1):
    return np.mean([simulate(case, seed=seed).review.figures["score"] for seed in range(seeds)])


@pytest.mark.parametrize("noise", [0.0, 0.5])
def test_it_beats_the_papers_method_and_maps_the_weak_ground(noise):
    run = simulate(patrol(TWO_WELLS, steps=500, noise=noise))
    assert run.review.figures["score"] > max(0.8, score(patrol(TWO_WELLS, "krls", 500, noise=noise)) + 0.05)
    points, truth = known_truth(run)
    estimate = estimate_at(run, points)
    assert np.abs(estimate.mean - truth)[truth < 5.5].mean() < 0.2
    assert estimate.layers[EFFORT_LAYER].sum() == pytest.approx(2 * 13, rel=0.05)


def test_it_does_not_depend_on_the_readings_units():
    def learnt(unit, offset):
        random = np.random.default_rng(0)
        waits = CellWaits(20, 13)
        for shares in random.uniform(0, 0.5, (100, 20)):
            waits.learn(np.arange(20), offset + unit * np.ceil(np.linspace(3, 6, 20) + 7 * shares), shares)
        assert waits.is_stepped
        return waits.slope / unit, (np.mean(waits.bounds(), axis=0) - offset) / unit

    slope, bases = learnt(1.0, 0.0)
    assert slope == pytest.approx(7, abs=0.2) and np.allclose(bases, np.linspace(3.5, 6.5, 20), atol=0.08)
    assert np.allclose(learnt(1e-3, 0.4)[1], bases)


def test_it_finds_the_new_weak_spot_after_a_flip():
    """From three launches, since one meeting of the two robots changes all of their later rounds."""
    field = np.linspace(0.25, 0.75, 24) * np.ones((24, 1))
    cases = (patrol(field, steps=400, changes=[{"at_s": 200}], starts=[(1.5, y), (4.5, y)]) for y in (1.5, 13.5, 22.5))
    tracks = [simulate(case).tracks for case in cases]
    times_s = np.concatenate([own.times_s for own in tracks])
    east_m = np.concatenate([own.points[:, 0] for own in tracks])
    assert east_m[(times_s > 100) & (times_s < 200)].mean() < 7 and east_m[times_s > 280].mean() > 17


@pytest.mark.parametrize(
    "fault", [{"kind": "loss"}, {"kind": "crash", "for_s": 10}, {"kind": "partition", "for_s": 40}]
)
def test_both_wells_are_still_guarded_when_a_robot_drops_out(fault):
    # A robot that may still be driving keeps its ground, and this one's has a well on it.
    commands = [{"at_s": 130, "action": "remove", "robot": 2}] * (fault["kind"] == "loss")
    case = patrol(TWO_WELLS, steps=500, faults=[fault | {"robot": 2, "at_s": 100}], commands=commands)
    assert score(case) > 0.72  # about 0.5 unguarded


@pytest.mark.parametrize("method", ["adaptive", "lawnmower", "random", "krls"])
def test_without_the_radio_each_robot_patrols_on_and_none_meets_another(method):
    faults = [{"kind": "partition", "at_s": 40, "for_s": 1000}]
    simulator = Simulator(patrol(TWO_WELLS, method, 200, fleet={"max_silence_s": 200}, faults=faults))
    run = simulator.run()
    assert simulator.overlaps == broken_by_driving(run) == []
    for name in run.robots:
        late = (track := track_of(run, name))[track[:, 0] > 100, 1:]
        assert len(np.unique(late.astype(int), axis=0)) > (8 if method == "krls" else 40)


@pytest.mark.parametrize("method", ["adaptive", "lawnmower", "random"])
def test_nobody_keeps_aiming_into_a_zone(method):
    commands = [{"at_s": 30, "action": "keep-out", "at": [7, 20], "radius_m": 6}]
    simulator = Simulator(patrol(TWO_WELLS, method, 200, commands=commands))
    aims = []
    for time_s in range(90, 200, 2):
        simulator.run_until(time_s)
        aims += [goal for robot in simulator.survivors().values() for goal in robot.mission.executor.navigator.goals]
    assert len(aims) > 100 and np.linalg.norm(np.subtract(aims, (7, 20)), axis=1).min() > 6


@pytest.mark.parametrize("method", ["adaptive", "krls"])
def test_it_patrols_behind_a_wall_and_ignores_a_sealed_room(method):
    free = np.ones((24, 24), bool)
    free[:18, 9] = free[:, 20] = False
    field = np.minimum(well(24, 14, 8), well(24, 23, 20))
    run = simulate(patrol(field, method, 400, area=Area(free, (0.0, 0.0), 1.0)))
    assert run.area.contains(run.tracks.points).all()
    assert np.mean(run.tracks.points[run.tracks.times_s > 200, 0] > 10) > 0.3


def test_it_keeps_touring_where_no_intruder_ever_shows():
    run = simulate(patrol(np.full((24, 24), 1000.0), steps=200))
    assert len(run.samples) == 0 and np.mean(estimate_at(run, known_truth(run)[0]).layers[EFFORT_LAYER] > 0) > 0.9


@pytest.mark.parametrize(
    ("kind", "rates", "noise"), [("sweeping", (0.002, 0.02), 0.02), ("drifting", (1e-5, 0.01), 0.5)]
)
def test_it_beats_the_lawnmower_where_one_corner_changes_fastest(kind, rates, noise):
    field = np.full((30, 30), rates[0])
    field[:12, 18:] = rates[1]
    cases = [patrol(field, method, 500, kind=kind, noise=noise) for method in ("adaptive", "lawnmower")]
    ours, theirs = (score(case, seeds=4 if kind == "drifting" else 1) for case in cases)  # one varies by a tenth
    assert ours < 0.85 * theirs


@pytest.mark.parametrize(
    ("method", "readings"),
    [("adaptive", "waits"), ("adaptive", "backlog"), ("adaptive", "field"), ("krls", None), ("klms", None)],
)
def test_a_methods_memory_does_not_grow_with_age(method, readings):
    rehearsal = Simulator(patrol(TWO_WELLS, method, table={"readings": readings}))
    rehearsal.run_until(5.0)
    patroller = rehearsal.survivors()["robot-1"].mission.executor.method
    random = np.random.default_rng(0)
    held = []
    tracemalloc.start()
    for period in range(6, 1507):
        cell = int(random.integers(TWO_WELLS.size))
        patroller.absorb([Observation(period, "robot-2", cell, np.array([cell]), random.uniform(3, 8, 1))])
        if period in (506, 1506):
            gc.collect()
            held.append(tracemalloc.get_traced_memory()[0])
    tracemalloc.stop()
    assert held[1] - held[0] < 2000


@pytest.mark.parametrize("example", ["intruders", "sweeping", "drifting"])
def test_each_example_reports_its_field_effort_and_score(example, tmp_path):
    path = tmp_path / "short.toml"
    path.write_text(re.sub(r"duration_s = \d+", "duration_s = 40", (EXAMPLES / f"{example}.toml").read_text()))
    run = simulate(path, out=tmp_path / "run")
    page = (tmp_path / "run/report.html").read_text()
    assert all(title in page for title in (EFFORT_LAYER, "simulated truth", run.review.curves[0].title))
    assert json.loads((tmp_path / "run/summary.json").read_text())["score"] > 0


def test_the_worlds_score_is_the_outside_scorers(shared, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "path", [str(shared / "tools"), *sys.path])
    import score_patrol

    text = (shared / "scenarios/border.toml").read_text().replace("3000", "150")
    path = tmp_path / "border.toml"
    path.write_text(text.replace("border.asc", str(shared / "scenarios/border.asc")))
    figures = simulate(path, out=tmp_path / "run").review.figures
    verdict = score_patrol.score(path, tmp_path / "run")
    assert verdict["broken"] == []
    assert [verdict["minimum"], verdict["variance"]] == pytest.approx(
        [figures["score"], figures["variance"]], abs=0.005
    )


def test_real_daemons_patrol_an_office_floor_without_contact(shared, mosquitto, tmp_path):
    path = tmp_path / "floor.toml"
    out = tmp_path / "run"
    path.write_text(f"""
        mission = {{kind = "patrol", duration_s = 60, return_home = false}}
        area = {{occupancy = "{shared}/data/maps/diag_labs/DIAG_labs.yaml"}}
        fleet = {{speed_m_s = 0.5, radius_m = 0.2}}
        sensor = {{period_s = 1.0, footprint_m = 1.5}}
        world = {{kind = "intruders", robots = 3}}
    """)
    assert main(["emulate", str(path), "--broker", mosquitto, "--speedup", "3", "--no-browser", "--out", str(out)]) == 0
    rows = np.genfromtxt(out / "tracks.csv", delimiter=",", names=True, dtype=None, encoding="utf-8-sig")
    times_s = np.arange(0, 60, 0.1)
    floor = Area.load(shared / "data/maps/diag_labs/DIAG_labs.yaml")
    tracks = [rows[rows["robot"] == name] for name in np.unique(rows["robot"])]
    places = np.array(
        [np.transpose([np.interp(times_s, own["time_s"], own[axis]) for axis in ("x_m", "y_m")]) for own in tracks]
    )
    assert np.linalg.norm(places - np.roll(places, 1, axis=0), axis=2).min() > 0.4
    for heading in np.arange(8) * np.pi / 4:
        assert floor.contains(places + 0.2 * np.array([np.cos(heading), np.sin(heading)])).all()
    assert np.linalg.norm(np.diff(places, axis=1), axis=2).sum(1).min() > 8


def test_the_chart_follows_a_drifting_field():
    run = simulate(patrol(np.full((24, 24), 0.002), steps=400, kind="drifting", noise=0.3))
    points, truth = known_truth(run)
    assert np.std(estimate_at(run, points).mean - truth) < 0.58


def test_a_sweeper_keeps_moving_where_its_sensor_has_nothing_to_say():
    field = np.full((24, 24), 0.01)
    field[:, :6] = np.nan
    run = simulate(patrol(field, steps=400, kind="sweeping"))
    assert run.review.figures["score"] < 2.3  # a neglected cell would reach 4


def test_a_sweeper_neglects_no_cell_where_growth_is_even():
    assert score(patrol(np.full((24, 24), 0.01), steps=700, kind="sweeping", noise=0.02)) < 2.3
