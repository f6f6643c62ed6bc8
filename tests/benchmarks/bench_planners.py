"""`adaptive` beside SGP-Tools and PyPolo, from the same starts and with the same length of path.

Every planner's samples go through this project's estimator, so the figures compare routes alone. The peers
need an old NumPy and gigabytes of libraries: they are installed on first use, under FIELDSWARM_PEERS.
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest.mock import patch

import numpy as np
from bench_mapping import SHARED, write_scenario

from fieldswarm import FieldMap, simulate
from fieldswarm.mapping.planner import Planner
from fieldswarm.report.result import known_truth
from fieldswarm.scenario import load_scenario
from surveys import half_rough, rms, waves

ENVIRONMENTS = Path(os.environ.get("FIELDSWARM_PEERS", Path.home() / ".cache/fieldswarm-peers"))
REQUIREMENTS = {"sgp_tools": ["sgptools==2.0.7"], "pypolo": ["pypolo==0.0.3", "torch==2.13.0", "numpy<2"]}


def peer_plan(peer, problem, folder):
    python = ENVIRONMENTS / peer / "bin/python"
    if not python.exists():
        subprocess.run([sys.executable, "-m", "venv", ENVIRONMENTS / peer], check=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", *REQUIREMENTS[peer]], check=True)
    np.savez(folder / "problem.npz", **problem)
    script = Path(__file__).parent / f"peers/plan_with_{peer}.py"
    one_thread = {"TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1", "TF_CPP_MIN_LOG_LEVEL": "3"}
    command = [python, script, folder / "problem.npz", folder / "paths.npz"]
    finished = subprocess.run(command, env=os.environ | one_thread, capture_output=True, text=True, check=False)
    assert finished.returncode == 0, finished.stderr
    return dict(np.load(folder / "paths.npz"))


def sampled(path, budget_m, stride_m):
    along_m = np.r_[0, np.cumsum(np.hypot(*np.diff(path, axis=0).T))]
    marks_m = np.arange(0, min(budget_m, along_m[-1]), stride_m)
    return np.column_stack([np.interp(marks_m, along_m, side) for side in path.T])


def race(path, folder):
    scenario, replans_s, plan = load_scenario(path), [], Planner.plan

    def timed_plan(self, request):
        started = time.process_time()
        proposal = plan(self, request)
        replans_s.extend([time.process_time() - started] * (not request.afresh))
        return proposal

    with patch.object(Planner, "plan", timed_plan):
        run = simulate(scenario)
    points, truth = known_truth(run)
    mission, noise, origin = scenario.mission, scenario.world.noise, np.array(scenario.area.origin)
    budget_m, stride_m = mission.fleet.speed_m_s * np.array([mission.mission.end_s, mission.sensor.period_s])
    problem = {"points": points - origin, "truth": truth, "starts": scenario.world.starts - origin, "noise": noise}

    def error(places):
        field_map = FieldMap(scenario.area)
        field_map.add(places, scenario.field.at(places) + np.random.default_rng(0).normal(0, noise, len(places)))
        return rms(field_map.predict(points)[0] - truth)

    ours = error(run.samples.points)
    for peer, title, target in ("sgp_tools", "SGP-Tools", "<= 0.9"), ("pypolo", "PyPolo", "<= 0.8"):
        found = peer_plan(peer, problem | {"budget_m": budget_m, "stride_m": stride_m}, folder)
        places = np.vstack([sampled(found[f"arr_{robot}"], budget_m, stride_m) for robot in range(len(run.robots))])
        yield f"{path.stem}: error over that of {title}", ours / error(places + origin), target
        yield f"{path.stem}: share of the allowed length that {title} drove", len(places) / len(run.samples), ""
        if "replan_s" in found:
            yield f"{path.stem}: a replan with its refit, s", np.mean(replans_s), ""
            yield (
                f"{path.stem}: a replan's time over that of {title}",
                np.mean(replans_s) / found["replan_s"],
                "<= 0.05",
            )


def figures():
    with tempfile.TemporaryDirectory() as name:
        folder, starts = Path(name), [[2.5, 2.5], [5.5, 2.5], [2.5, 5.5]]
        yield from race(SHARED / "scenarios/terrain.toml", folder)
        yield from race(write_scenario(folder, "half-rough", half_rough(21), starts, duration_s=300), folder)
        yield from race(write_scenario(folder, "even", waves(22), starts, duration_s=300), folder)
