"""`adaptive` beside SGP-Tools and PyPolo, from the same starts and with the same length of path.

Every planner's samples go through this project's estimator, so the figures compare routes alone. The peers
need an old NumPy and gigabytes of libraries: they are installed on first use, under FIELDSWARM_PEERS.
"""

import os
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from unittest.mock import patch

import numpy as np
from bench_mapping import SEEDS, shared, write_scenario
from every_core import side_by_side

from fieldswarm import FieldMap, simulate
from fieldswarm.desktop.runs.result import known_truth, read_map
from fieldswarm.desktop.scenario import load_scenario
from fieldswarm.survey.planner import Planner
from surveys import half_rough, rms, waves

ENVIRONMENTS = Path(os.environ.get("FIELDSWARM_PEERS", Path.home() / ".cache/fieldswarm-peers"))
PEERS = {  # title, target, seeds and requirements
    "pypolo": ("PyPolo", "<= 0.8", [0], ["pypolo==0.0.3", "torch==2.13.0", "numpy<2"]),  # a run takes minutes
    "sgp_tools": ("SGP-Tools", "<= 0.9", SEEDS, ["sgptools==2.0.7"]),
}


def python_of(peer):
    return ENVIRONMENTS / peer / "bin/python"


def install(peer):
    if not python_of(peer).exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENTS / peer], check=True)
    subprocess.run([python_of(peer), "-m", "pip", "install", "--quiet", *PEERS[peer][3]], check=True)


def peer_plan(peer, problem, folder):
    np.savez(folder / "problem.npz", **problem)
    script = Path(__file__).parent / f"peers/plan_with_{peer}.py"
    one_thread = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
    command = [python_of(peer), script, folder / "problem.npz", folder / "paths.npz"]
    finished = subprocess.run(command, env=os.environ | one_thread, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    return dict(np.load(folder / "paths.npz"))


def sampled(path, budget_m, stride_m):
    along_m = np.r_[0, np.cumsum(np.hypot(*np.diff(path, axis=0).T))]
    marks_m = np.arange(0, min(budget_m, along_m[-1]), stride_m)
    return np.column_stack([np.interp(marks_m, along_m, side) for side in path.T])


def race(path, peer, seed):
    scenario = load_scenario(path)
    replans_s = []
    plan = Planner.plan

    def timed_plan(self, request):
        started = time.process_time()
        proposal = plan(self, request)
        replans_s.extend([time.process_time() - started] * (not request.afresh))
        return proposal

    with patch.object(Planner, "plan", timed_plan):
        run = simulate(scenario, seed=seed)
    points, truth = known_truth(run)
    mission = scenario.mission
    noise = scenario.world.noise
    origin = np.array(scenario.area.origin)
    budget_m, stride_m = mission.fleet.speed_m_s * np.array([mission.mission.end_s, mission.sensor.period_s])
    problem = {"points": points - origin, "truth": truth, "starts": scenario.world.starts - origin, "noise": noise}

    def error(places):
        field_map = FieldMap(scenario.area)
        field_map.add(
            places, read_map(scenario.fields[0], places) + np.random.default_rng(seed).normal(0, noise, len(places))
        )
        return rms(field_map.predict(points)[0] - truth)

    with tempfile.TemporaryDirectory() as folder:
        found = peer_plan(peer, problem | {"budget_m": budget_m, "stride_m": stride_m, "seed": seed}, Path(folder))
    places = np.vstack([sampled(found[f"arr_{robot}"], budget_m, stride_m) for robot in range(len(run.robots))])
    return {
        "ours": error(run.samples.points),
        "theirs": error(places + origin),
        "share": len(places) / len(run.samples),
        "our_replan_s": np.mean(replans_s),
        "their_replan_s": found.get("replan_s", np.nan),
    }


def standings(field, peer, races):
    title, target = PEERS[peer][:2]
    mean = {key: np.mean([one[key] for one in races]) for key in races[0]}
    yield f"{field}: error over that of {title}", mean["ours"] / mean["theirs"], target
    yield f"{field}: share of the allowed length that {title} drove", mean["share"], ""
    if np.isfinite(mean["their_replan_s"]):
        yield f"{field}: a replan with its refit, s", mean["our_replan_s"], ""
        yield f"{field}: a replan's time over that of {title}", mean["our_replan_s"] / mean["their_replan_s"], "<= 0.05"


def figures():
    for peer in PEERS:
        install(peer)
    with tempfile.TemporaryDirectory() as name:
        starts = [[2.5, 2.5], [5.5, 2.5], [2.5, 5.5]]
        paths = shared("terrain") + [
            write_scenario(Path(name), title, field, starts, duration_s=300)
            for title, field in (("half-rough", half_rough(21)), ("even", waves(22)))
        ]
        races = {
            (path.stem, peer): [partial(race, path, peer, seed) for seed in PEERS[peer][2]]
            for peer in PEERS
            for path in paths
        }
        for (field, peer), results in side_by_side(races).items():
            yield from standings(field, peer, results)
