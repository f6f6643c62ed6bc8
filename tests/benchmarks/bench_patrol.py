"""Whole patrols of 3,000 steps, judged by the outside scorer."""

import json
import sys
import tempfile
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from every_core import side_by_side

from fieldswarm import simulate
from fieldswarm.area.grid import Grid, write_asc
from fieldswarm.desktop.runs.sheets import write_sheet

SHARED = Path(__file__).resolve().parents[3] / "shared"
BORDER = SHARED / "scenarios/border.toml"
WELLS = SHARED / "scenarios/border-wells.toml"
SEEDS = range(3)
ONE_SEED = range(1)
MISSION = """
[mission]
kind = "patrol"
duration_s = 3000
return_home = false
[area]
size_m = [{side_m}, {side_m}]
[fleet]
speed_m_s = {cell_m}
radius_m = {radius_m}
[sensor]
period_s = 1.0
footprint_m = {footprint_m}
[world]
kind = "{kind}"
field = "field.asc"
robots = {robots}
noise = {noise}
{more}
"""


def judged(path, seed, method):
    """The scorer's figures and the world's own."""
    sys.path.insert(0, str(SHARED / "tools"))
    run = simulate(path, seed=seed, method=method)
    with tempfile.TemporaryDirectory() as folder:
        write_sheet(Path(folder, "tracks.csv"), run.tracks, {})
        verdict = import_module("score_patrol").score(path, Path(folder))
    if verdict["broken"]:
        raise AssertionError(f"{method} on {path.name}, seed {seed}: {json.dumps(verdict['broken'])}")
    return run.review.figures | verdict


def patrol(field, seed, method, kind="intruders", cell_m=1.0, reach=3, robots=3, noise=0.0, radius=0.45, more=""):
    sizes = {
        "side_m": len(field) * cell_m,
        "radius_m": radius * cell_m,
        "footprint_m": reach * cell_m,
        "cell_m": cell_m,
    }
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mission.toml")
        path.write_text(MISSION.format(kind=kind, robots=robots, noise=noise, more=more, **sizes))
        write_asc(Grid(field, (0.0, 0.0), cell_m), Path(folder, "field.asc"))
        return judged(path, seed, method)


def column(results, key):
    return np.array([result[key] for result in results])


def scenario_runs(path, method, seeds=SEEDS):
    return [partial(judged, path, seed, method) for seed in seeds]


def waves(side=50):
    wave = np.sin(2 * np.pi * (np.arange(side) + 0.5) / side)
    return np.outer(wave, wave)


def wells(seed, side, count):
    random = np.random.default_rng([seed, 77])
    (y, x) = np.mgrid[:side, :side]
    sites = random.uniform((0, 0, 2.5), (side, side, 7), (count, 3))
    return 0.75 - 0.5 * np.minimum(1, sum(np.exp(-((x - a) ** 2 + (y - b) ** 2) / (2 * c**2)) for a, b, c in sites))


def blocks(seed, side, count):
    random = np.random.default_rng([seed, 78])
    field = np.full((side, side), 0.7)
    for x, y, width, height in random.integers((0, 0, 5, 5), (side - 6, side - 6, 18, 18), (count, 4)):
        field[y : y + height, x : x + width] = random.uniform(0.2, 0.45)
    return field


def the_papers_problem():
    theirs, runs = side_by_side({method: scenario_runs(BORDER, method) for method in ("krls", "adaptive")}).values()
    yield "border, krls: score", column(theirs, "minimum").mean(), "0.81 to 0.87"
    yield "border, krls: variance", column(theirs, "variance").mean(), "0.60 to 0.67"
    yield "border, adaptive: score", column(runs, "minimum").mean(), ">= 0.95"
    yield "border, adaptive: worst seed", column(runs, "minimum").min(), ">= 0.93"
    yield "border, adaptive: variance", column(runs, "variance").mean(), ""


def scattered_wells():
    groups = {"adaptive": scenario_runs(WELLS, "adaptive"), "krls": scenario_runs(WELLS, "krls", ONE_SEED)}
    ours, theirs = (column(runs, "minimum") for runs in side_by_side(groups).values())
    yield "wells, adaptive: score", ours.mean(), ">= 0.85"
    yield "wells, krls: score", theirs.mean(), ""
    yield "wells: adaptive's worst seed less the best of krls", ours.min() - theirs.max(), ">= 0.08"


def the_papers_variants():
    variants = [("klms", ""), ("krls", 'reward = "direct"'), ("krls", 'reward = "cantelli"')]
    border = partial(patrol, 0.5 + 0.25 * waves(), radius=0.2)
    groups = {
        f"{method} {setting}": [partial(border, seed, method, more=f"[patrol]\n{setting}") for seed in ONE_SEED]
        for method, setting in [*variants, ("krls", 'move = "centroid"'), ("lawnmower", "")]
    }
    for name, runs in side_by_side(groups).items():
        for key in ("minimum", "variance"):
            yield f"border, {name}: {key}", column(runs, key).mean(), ""


def other_priors():
    cases = {
        "30 cells, 2 robots": (wells(0, 30, 3), {"robots": 2}),
        "70 cells, 10 robots": (wells(1, 70, 10), {"robots": 10}),
        "5 m cells, footprint of 2": (wells(2, 40, 4), {"cell_m": 5.0, "reach": 2}),
        "footprint of 5, 2 robots": (wells(3, 60, 6), {"reach": 5, "robots": 2}),
        "four times the difficulty": (4 * wells(4, 50, 6), {}),
        "a third of the difficulty": (wells(5, 50, 6) / 3, {"robots": 2}),
        "sharp edges, 4 robots": (blocks(6, 50, 4), {"robots": 4}),
        "sharp edges, noise 0.5": (blocks(7, 50, 3), {"noise": 0.5}),
        "noise 2": (wells(8, 50, 6), {"noise": 2.0}),
        "waves, noise 0.3, 2 robots": (0.6 + 0.3 * waves(40), {"noise": 0.3, "robots": 2}),
    }
    groups = {
        name: [partial(patrol, field, seed, method, **settings) for method in ("adaptive", "krls")]
        for seed, (name, (field, settings)) in enumerate(cases.items())
    }
    leads = []
    for name, runs in side_by_side(groups).items():
        ours, theirs = column(runs, "minimum")
        leads.append(ours - theirs)
        yield f"{name}: adaptive", ours, ""
        yield f"{name}: lead over krls", leads[-1], ">= 0"
    yield "other priors: mean lead over krls", np.mean(leads), ">= 0.08"


def mishaps():
    flip = "changes = [{at_s = 1500}]"
    loss = 'faults = [{kind = "loss", robot = 2, at_s = 1000}]'
    starts = "starts = [[10, 10], [25, 40], [40, 15]]"
    groups = {
        f"{name}, {method}: score": [partial(patrol, 0.5 + 0.25 * waves(), 0, method, more=f"{starts}\n{more}")]
        for name, more in (("prior flipped at 1,500", flip), ("a robot lost at 1,000", loss))
        for method in ("adaptive", "krls")
    }
    for name, (run,) in side_by_side(groups).items():
        yield name, run["score"], ">= 0.9" if "lost at 1,000, adaptive" in name else ""


def against_the_lawnmower():
    corner = np.full((50, 50), 0.00005)
    corner[20:, 28:] = 0.004
    cases = {
        "sweeping: peak backlog": (0.002 + 0.018 * np.maximum(0, -waves()) ** 2, "sweeping", 0.02, "<= 0.7"),
        "drifting everywhere: error": (np.full((50, 50), 0.001), "drifting", 0.5, "<= 1"),
        "drifting in one corner: error": (corner, "drifting", 0.5, "<= 0.85"),
    }
    for name, (field, kind, noise, target) in cases.items():
        world = partial(patrol, field, kind=kind, noise=noise, radius=0.2 if kind == "sweeping" else 0.45)
        groups = {method: [partial(world, seed, method) for seed in SEEDS] for method in ("adaptive", "lawnmower")}
        ours, theirs = (column(runs, "score").mean() for runs in side_by_side(groups).values())
        yield name, ours, ""
        yield f"{name} over the lawnmower's", ours / theirs, target


def figures():
    sections = the_papers_problem, the_papers_variants, scattered_wells, other_priors, mishaps
    for section in (*sections, against_the_lawnmower):
        yield from section()
