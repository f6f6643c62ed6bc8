"""Boats that glide and drift, with plain GNSS: beside the judge's ideal lawnmower, and beside our own."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from bench_mapping import SEEDS, error, judged, rules_broken, shared, write_scenario
from every_core import side_by_side

from fieldswarm import Area, simulate
from missions import scenario
from ordeal import BOAT, work_done
from surveys import half_rough, mesh, plumes, waves

FINALS = {"boats": "<= 1.15", "boats-rudder": "<= 1.25", "river": "<= 1.5"}


def write_boats(folder, name, field, starts, free, cell_m, duration_s, fleet="", **more):
    hull = f'drive = "boat"\nturn_rate_rad_s = 0.5\nresponse_s = 1.5\nrun_on_s = 5.0\nposition_error_m = 2.5\n{fleet}'
    settings = {"speed_m_s": 1.5, "radius_m": 0.7, "period_s": 1.0, "return_home": "true", "duration_s": duration_s}
    return write_scenario(folder, name, field, starts, free, cell_m, fleet=hull, **settings | more)


def further_sites(folder):
    """None of these was used to choose a constant."""
    x, y = mesh(100).reshape(100, 100, 2).transpose(2, 0, 1)
    pond = np.hypot(x - 50, y - 50) < 48
    bay = (np.hypot(x - 50, y) < 90) & (np.hypot(x - 60, y - 55) > 9)
    shore = [[138.0, 20.0], [150.0, 18.0], [162.0, 20.0]]
    breeze = "current_m_s = [-0.25, 0.1]"
    yield write_boats(folder, "pond", half_rough(31), shore, pond, 3.0, 700, world=breeze)
    yield write_boats(folder, "island", waves(32, 12), shore[:2], bay, 3.0, 900, "turn_radius_m = 3.0", world=breeze)
    yield write_boats(folder, "outfall", plumes(33), shore, pond, 3.0, 600)


def outcome(path, method, seed):
    run = simulate(path, method=method, seed=seed)
    least_m = min(robot["distance_m"] for robot in run.robots.values())
    broken = rules_broken(run, f"{path.stem}, {method}, seed {seed}")
    return error(run), broken, least_m / run.mission.fleet.speed_m_s / run.mission.mission.end_s


def beside_our_lawnmower(path, seeds):
    """Rows of outcomes for each of the two methods."""
    calls = {method: [partial(outcome, path, method, seed) for seed in seeds] for method in ("adaptive", "lawnmower")}
    return np.array(list(side_by_side(calls).values()))


def twenty_boats(seed):
    starts = [(20.0 + 10 * number, 8.0) for number in range(20)]
    mission = {"duration_s": 450, "method": "adaptive"}
    area = Area(np.ones((100, 130), bool), (0.0, 0.0), 3.0)
    hull = BOAT | {"position_error_m": 2.5}
    run = simulate(scenario(area, mission=mission, fleet=hull, starts=starts, current_m_s=(0.2, 0.15)), seed=seed)
    return work_done(run) / 20, rules_broken(run, f"20 boats, seed {seed}")


def figures():
    for name, score in judged(shared(*FINALS)).items():
        yield f"{name}: final", score["final"], FINALS[name]
        yield f"{name}: coverage", score["coverage"], "0.90 to 0.98"
        yield f"{name}: broken rules", score["broken"], "== 0"
    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        for path in [*shared(*FINALS), *further_sites(Path(folder))]:
            ours, theirs = beside_our_lawnmower(path, SEEDS)
            ratios.append(ours[:, 0].mean() / theirs[:, 0].mean())
            yield f"{path.stem}: error over our lawnmower's", ratios[-1], ""
            yield f"{path.stem}: broken rules of both methods", ours[:, 1].sum() + theirs[:, 1].sum(), "== 0"
    yield "error over our lawnmower's, mean", np.mean(ratios), "<= 0.85"
    ours, theirs = beside_our_lawnmower(*shared("neck"), range(10))
    yield "neck: error over our lawnmower's, worst of 10 seeds", (ours[:, 0] / theirs[:, 0]).max(), "<= 1"
    yield "neck: least share of its range that a robot drove", ours[:, 2].min(), "> 0.25"
    yield "neck: broken rules", ours[:, 1].sum(), "== 0"
    shares, broken = np.transpose(side_by_side({"": [partial(twenty_boats, seed) for seed in SEEDS]})[""])
    yield "20 boats on one shore: share of their range that they drove", shares.mean(), ">= 0.75"
    yield "20 boats on one shore: broken rules", broken.sum(), "== 0"
