import json
from dataclasses import astuple, replace

import msgspec
import numpy as np
import pytest

from fieldswarm import InputError
from fieldswarm.cli import main
from fieldswarm.config.mission import PaperTable
from fieldswarm.core.method import find_method
from fieldswarm.desktop.report.comparison import measure
from fieldswarm.desktop.runs.result import estimate_at
from fieldswarm.desktop.simulation.simulator import Simulator
from fieldswarm.mapping.paper import Estimator, Measurements
from fieldswarm.papers.exploration.explorer import CRITERION_LAYER, Explorer
from missions import mission_file, place_at, scenario, track_of

METHODS = ["drard-soe", "drard-sof", "admm-soe", "admm-sof"]
FOUR = [(2, 2), (28, 2), (2, 28), (28, 28)]


def simulator(method, duration_s=150, paper=(), seed=0, **world):
    case = scenario(mission={"method": method, "duration_s": duration_s, "return_home": False}, **world)
    mission = msgspec.structs.replace(case.mission, paper=PaperTable(bases=100, **dict(paper)))
    return Simulator(replace(case, mission=mission), seed)


@pytest.fixture
def plans(monkeypatch):
    """Each finished estimate: (robot, team, estimate, goal)."""
    made = []
    set_off = Explorer._set_off

    def record(self, plan):
        made.append((self.context.name, *plan))
        set_off(self, plan)

    monkeypatch.setattr(Explorer, "_set_off", record)
    return made


@pytest.mark.parametrize("method", METHODS)
def test_a_ring_with_a_fifth_of_its_messages_lost_agrees_on_the_central_map(method, plans, monkeypatch):
    known = {}
    as_agent = Estimator.as_agent

    def spy(self, bases, measurements, agent, *rest):
        known[agent.number] = measurements
        return as_agent(self, bases, measurements, agent, *rest)

    monkeypatch.setattr(Estimator, "as_agent", spy)
    paper = {"topology": "ring", "max_rounds": 6000}
    rehearsal = simulator(method, 400, paper, starts=FOUR, faults=[{"kind": "packet-loss", "share": 0.2}])
    while len(plans) < 8:
        assert rehearsal.time_s < 400
        rehearsal.run_until(rehearsal.time_s + 0.5)
    names, teams, estimates, goals = zip(*plans[-4:], strict=True)
    assert all(team == sorted(names) for team in teams) and len(set(goals)) == 4
    assert len({each.points.tobytes() for each in known.values()}) == (4 if method.endswith("soe") else 1)
    shares = list(known.values()) if method.endswith("soe") else [known[0]]
    everything = Measurements.of(
        *(np.concatenate(column) for column in list(zip(*map(astuple, shares), strict=True))[:3])
    )
    central = find_method("map", method).ESTIMATOR.centrally(estimates[0].bases, everything, 4)
    assert all(estimate.converged for estimate in estimates)
    # A few straight legs between bases' centres leave the LASSO tied between the bases on either side.
    expected = central.predict(everything.points)
    assert max(np.std(each.predict(everything.points) - expected) for each in estimates) < 0.01 * expected.std()


@pytest.mark.parametrize("method", METHODS)
def test_the_error_falls_and_the_map_shows_the_criterion(method):
    runs = [simulator(method, 400, seed=seed).run() for seed in range(3)]
    run, errors = runs[0], np.median([measure(run)["error"] for run in runs], axis=0)
    assert errors[-1] < 0.6 * errors[2] and errors[-1] < 0.3
    criterion = estimate_at(run, np.array([[2.0, 2.0], [28.0, 28.0]]), until_s=3).layers[CRITERION_LAYER]
    assert criterion[1] > criterion[0]


@pytest.mark.parametrize("method", ["drard-soe", "drard-sof"])
@pytest.mark.parametrize(
    "fault",
    [
        {"kind": "loss", "robot": 2, "at_s": 3.5},
        {"kind": "crash", "robot": 2, "at_s": 3.5, "for_s": 2},
        {"kind": "partition", "robot": 2, "at_s": 3.5, "for_s": 40},
    ],
)
def test_a_robot_that_drops_out_during_an_estimate_holds_nobody_up(method, fault, plans):
    simulator(method, faults=[fault]).run()
    teams = [team for name, team, *_ in plans if name == "robot-1"]
    assert len(teams) >= 4 and len(teams[-1]) == (2 if fault["kind"] == "loss" else 3)


def test_a_robot_whose_iterates_never_come_is_not_waited_for_for_ever(plans, monkeypatch):
    monkeypatch.setattr(Explorer, "receive", lambda *_: None)
    simulator("admm-sof", 160).run()
    assert sorted(team for _, team, *_ in plans) == [["robot-1"], ["robot-2"], ["robot-3"]]


def test_the_rounds_of_an_estimate_are_capped_and_robots_stop_to_measure(plans):
    run = simulator("drard-sof", 100, {"max_rounds": 9, "en_route": False, "readings": 4}).run()
    assert max(estimate.rounds for _, _, estimate, *_ in plans) == 9
    steps = np.linalg.norm(np.diff(place_at(track_of(run, "robot-1"), np.arange(100.0)), axis=0), axis=1)
    stops = "".join("." if step < 0.01 else " " for step in steps).split()
    assert len(stops) >= 3 and min(map(len, stops[:-1])) >= 4
    assert estimate_at(run, np.ones((1, 2))).figures["measurements"] <= len(plans) + 3


def test_a_real_run_must_state_its_noise():
    with pytest.raises(InputError, match="`noise` in"):
        find_method("map", "admm-soe").check(scenario().mission)


@pytest.mark.parametrize("method", ["drard-soe", "admm-sof"])
def test_real_daemons_estimate_together_over_mosquitto(method, mosquitto, tmp_path):
    path = mission_file(tmp_path, 70, method, more="[paper]\nbases = 60\nmax_rounds = 30\n")
    out = tmp_path / "run"
    assert (
        main(["emulate", str(path), "--broker", mosquitto, "--speedup", "20", "--no-browser", "--out", str(out)]) == 0
    )
    summary = json.loads((out / "summary.json").read_text())
    assert all(robot["distance_m"] > 10 and not robot["lost"] for robot in summary["robots"].values())
    assert CRITERION_LAYER in (out / "report.html").read_text()
