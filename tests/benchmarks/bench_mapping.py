"""`adaptive` as the outside judge scores it: on the shared scenarios, on further ones, and beside the paper."""

import json
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from every_core import side_by_side

from fieldswarm import Area, simulate
from fieldswarm.config.world import WorldTable
from fieldswarm.desktop.report.writing import write_run
from fieldswarm.desktop.runs.result import estimate_at, known_truth
from fieldswarm.desktop.scenario import load_scenario
from ordeal import broken_by_driving
from surveys import half_rough, mesh, plumes, rms, waves

SHARED = Path(__file__).parents[3] / "shared"
MAIN = ("lake", "coast", "terrain", "mall", "plume", "flat")
SEEDS = range(3)
PAPERS_METHODS = ("admm-soe", "admm-sof", "drard-soe", "drard-sof")
SHARES = np.arange(1, 31) / 60  # of a mission
MISSION = """
[mission]
duration_s = {duration_s}
return_home = {return_home}
[area]
raster = "{name}.asc"
[fleet]
speed_m_s = {speed_m_s}
radius_m = {radius_m}
{fleet}
[sensor]
name = "{sensor}"
period_s = {period_s}
[world]
field = "{name}.asc"
noise = {noise}
starts = {starts}
{world}
"""


def write_scenario(folder, name, field, starts, free=None, cell_m=1.0, **settings):
    """The field is stretched from its 100 m square over the grid."""
    free = np.ones((100, 100), bool) if free is None else free
    points = mesh(max(free.shape)).reshape(max(free.shape), -1, 2)[: free.shape[0], : free.shape[1]].reshape(-1, 2)
    header = (
        f"ncols {free.shape[1]}\nnrows {free.shape[0]}\nxllcorner 0\nyllcorner 0\ncellsize {cell_m}\nNODATA_value -9999"
    )
    values = np.where(free, field(points).reshape(free.shape), -9999)
    np.savetxt(folder / f"{name}.asc", values[::-1], "%.5f", header=header, comments="")
    plain = {"speed_m_s": 1.0, "radius_m": 0.3, "period_s": 2.0, "noise": 0.05, "return_home": "false"}
    settings = plain | {"fleet": "", "world": "", "sensor": "field"} | settings
    (folder / f"{name}.toml").write_text(MISSION.format(name=name, starts=starts, **settings))
    return folder / f"{name}.toml"


def further_scenarios(folder):
    """None of these was used to choose a constant."""
    yield write_scenario(folder, "one-robot", half_rough(11), [[50.5, 2.5]], duration_s=1000)
    yield write_scenario(folder, "ridges", waves(12, 8, stretch=4), [[2.5, 50.5], [2.5, 53.5]], duration_s=500)
    yield write_scenario(folder, "leaks", plumes(13), [[97.5, 97.5], [94.5, 97.5], [97.5, 94.5]], duration_s=400)
    crowd = [[2.5 + 3 * i, 2.5] for i in range(8)]
    yield write_scenario(folder, "eight-robots", waves(14, 6, 0.8), crowd, duration_s=250, noise=0.15)
    free = Area.load(SHARED / "data/maps/warehouse/map.yaml").free[:420, :280].reshape(84, 5, 56, 5).all((1, 3))
    from scipy import ndimage

    labels = ndimage.label(free)[0]
    free = labels == np.bincount(labels[free]).argmax()
    roomy = np.argwhere(ndimage.binary_erosion(free, iterations=2))
    starts = ((roomy[[0, 5], ::-1] + 0.5) * 0.25).tolist()
    rover = {"speed_m_s": 0.25, "radius_m": 0.08, "duration_s": 500}
    yield write_scenario(folder, "warehouse", waves(15, 6, 0.7), starts, free, 0.25, **rover)


def altered(path, fleet=(), **world):
    """The scenario with other keys in [fleet] and [world]."""
    case = load_scenario(path)
    mission = msgspec.structs.replace(case.mission, fleet=msgspec.structs.replace(case.mission.fleet, **dict(fleet)))
    return replace(case, mission=mission, world=msgspec.convert(msgspec.to_builtins(case.world) | world, WorldTable))


def judge(path, seed, **changes):
    """The judge's figures for one run, with the speed of its simulation."""
    started = time.process_time()
    run = simulate(altered(path, **changes), seed=seed)
    speed = run.mission.mission.end_s / (time.process_time() - started)
    with tempfile.TemporaryDirectory() as folder:
        write_run(run, Path(folder), report=False)
        command = [sys.executable, SHARED / "tools/score.py", path, folder]
        score = json.loads(subprocess.run(command, capture_output=True, check=False).stdout)
    if score["broken"]:
        print(f"    {path.stem}, seed {seed}: {score['broken']}", flush=True)
    return score | {"broken": len(score["broken"]), "rules": score["broken"], "speed": speed}


def judged(paths, seeds=SEEDS, **changes):
    """Means over the seeds, by scenario."""
    runs = side_by_side({path.stem: [partial(judge, path, seed, **changes) for seed in seeds] for path in paths})
    keys = "error", "final", "anytime", "coverage", "ranking", "broken", "speed"
    return {name: {key: np.mean([row[key] for row in rows]) for key in keys} for name, rows in runs.items()}


def rules_broken(run, title):
    if broken := broken_by_driving(run):
        print(f"    {title}: {broken}", flush=True)
    return len(broken)


def shared(*names):
    return [SHARED / f"scenarios/{name}.toml" for name in names]


def summary(title, scores, final, anytime):
    for name, score in scores.items():
        for key, target in ("final", "<= 1"), ("anytime", "<= 1"), ("coverage", "0.90 to 0.98"):
            yield f"{name}: {key}", score[key], target
    column = {key: np.array([score[key] for score in scores.values()]) for key in next(iter(scores.values()))}
    yield f"{title}: final, geometric mean", np.exp(np.log(column["final"]).mean()), final
    yield f"{title}: anytime, geometric mean", np.exp(np.log(column["anytime"]).mean()), anytime
    yield f"{title}: ranking, mean", column["ranking"].mean(), ">= 0.3"
    yield f"{title}: broken rules", column["broken"].sum(), "== 0"
    yield f"{title}: simulation over real time, slowest", column["speed"].min(), ">= 30"


def shared_scenarios():
    scores = judged(shared(*MAIN))
    yield from summary("six scenarios", scores, "<= 0.83", "<= 0.80")
    lost, dirty = judged(shared("coast-lost-boat", "lake-dirty")).values()
    (home,) = judged(shared("coast-home"), [0]).values()
    yield "coast-lost-boat: final", lost["final"], "<= 0.70"
    yield "lake-dirty: error over the lake's", dirty["error"] / scores["lake"]["error"], "<= 1.15"
    yield "coast-home: final", home["final"], ""
    yield "these three: broken rules", lost["broken"] + dirty["broken"] + home["broken"], "== 0"


def held_aside():
    with tempfile.TemporaryDirectory() as folder:
        scores = judged(further_scenarios(Path(folder)))
    yield from summary("further scenarios", scores, "", "")


def error(run, until_s=np.inf):
    points, truth = known_truth(run)
    return rms(estimate_at(run, points, until_s).mean - truth)


def papers_error(path, method, seed):
    return error(simulate(altered(path, latency_s=0.0), method=method, seed=seed))


def errors_in_time(path, seed):
    run = simulate(path, seed=seed)
    return [error(run, share * run.mission.mission.end_s) for share in SHARES]


def beside_the_paper():
    for path in shared("lab", "lake"):
        calls = {method: [partial(papers_error, path, method, seed) for seed in SEEDS] for method in PAPERS_METHODS}
        errors = side_by_side(calls | {"adaptive": [partial(errors_in_time, path, seed) for seed in SEEDS]})
        reached = np.mean(errors["adaptive"], axis=0) <= min(np.mean(errors[method]) for method in PAPERS_METHODS)
        share = SHARES[reached].min(initial=np.inf)
        yield f"{path.stem}: share of the time to reach the final error of the paper's best method", share, "<= 0.334"


def figures():
    yield from shared_scenarios()
    yield from held_aside()
    yield from beside_the_paper()
