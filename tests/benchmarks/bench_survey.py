"""A day's survey of large waters, as the outside judge scores it; and searches of made-up fields of buried iron."""

import json
import subprocess
import sys
import tempfile
import tomllib
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np
import tomli_w
from bench_mapping import SEEDS, SHARED
from every_core import side_by_side
from scipy.spatial import KDTree

from fieldswarm import Area, simulate
from fieldswarm.desktop.report.writing import write_run
from fieldswarm.desktop.runs.specification import check_specification
from iron import buried_iron
from missions import scenario
from ordeal import contacts
from waters import JOBS, write_job

FIELDS = range(100, 150)
WATERS = {water.__name__: water for water in JOBS}


def with_a_loss(path, folder, seed):
    """A boat dies after half of the usual time, and is removed five minutes later. The time is half as long again."""
    tables = tomllib.loads(path.read_text())
    world = tables["world"]
    at_s = tables["mission"]["duration_s"] / 2
    robot = 1 + seed % len(world["starts"])
    tables["mission"]["duration_s"] = 3 * at_s
    tables["area"]["raster"] = world["field"] = str(path.parent / world["field"])
    world["faults"] = [{"kind": "loss", "robot": robot, "at_s": at_s}]
    world["commands"] = [{"action": "remove", "robot": robot, "at_s": at_s + 300}]
    (folder / "loss.toml").write_text(tomli_w.dumps(tables))
    return folder / "loss.toml"


def verdict(path, folder):
    command = [sys.executable, SHARED / "tools/job.py", path, folder]
    return json.loads(subprocess.run(command, capture_output=True, check=False).stdout)


def exposure(path, folder):
    """The share of a lost boat's last time out of range in which it could have died, lain still and been hit."""
    tables = tomllib.loads(path.read_text())
    world = tables["world"]
    (loss,) = world["faults"]
    rows = np.genfromtxt(folder / "tracks.csv", delimiter=",", names=True, dtype=None, encoding="utf-8")
    points = np.column_stack([rows["x_m"], rows["y_m"]])
    lost = rows["robot"] == f"robot-{loss['robot']}"
    in_range = np.hypot(*(points[lost] - world["starts"][0]).T) <= world["radio_range_m"]
    silent = points[lost][np.flatnonzero(in_range)[-1] + 1 :]
    away_m = KDTree(points[~lost & (rows["time_s"] > loss["at_s"])]).query(silent)[0]
    return np.mean(away_m < 2 * tables["fleet"]["radius_m"]) if len(silent) else 0.0


def job(site, seed, loss, folder):
    """The judge does not read where a lost boat drifted, so touches are also counted with that."""
    path = write_job(folder, WATERS[site], seed) if site in WATERS else SHARED / f"scenarios/{site}.toml"
    if loss:
        path = with_a_loss(path, folder, seed)
    run = simulate(path, seed=seed)
    summary = write_run(run, folder / "run", report=False)
    score = verdict(path, folder / "run")
    score["touches"] = len(list(contacts(run)))
    score["exposure"] = exposure(path, folder / "run") if loss else 0.0
    return score | {"failed": [key for key, outcome in summary["specification"].items() if not outcome["passed"]]}


def job_alone(site, seed, loss):
    with tempfile.TemporaryDirectory() as folder:
        return job(site, seed, loss, Path(folder))


def jobs():
    groups = {
        site + ", one lost" * loss: [partial(job_alone, site, seed, loss) for seed in SEEDS]
        for site in ("reservoir", *WATERS)
        for loss in (False, True)
    }
    for name, scores in side_by_side(groups).items():
        yield f"{name}: worst gaps", max(score["gaps"] for score in scores), "<= 0.002"
        yield f"{name}: longest idle, s", max(score["longest_idle"] for score in scores), "<= 120"
        yield f"{name}: broken rules", sum(len(score["broken"]) for score in scores), "<= 0"
        yield f"{name}: touches, with a drifting boat's", sum(score["touches"] for score in scores), "<= 0"
        yield f"{name}: worst chance of hitting a lost boat", max(score["exposure"] for score in scores), ""
        yield f"{name}: requirements that the report fails", sum(len(score["failed"]) for score in scores), "<= 0"
        for key, target in ("edge", ">= 0.95"), ("straight", ">= 0.70"), ("error_95", "<= 0.15"):
            yield f"{name}: {key}", np.mean([score[key] for score in scores]), target * (name == "reservoir")


def search(seed):
    """By three rovers: the targets, those missed by over 1 m, the entries, and whether the spacing was met."""
    field, targets = buried_iron(seed, (40, 25), 6)
    plain = scenario(
        Area.rectangle(40, 25),
        mission={"method": "adaptive", "duration_s": 380, "line_spacing_m": 2.5, "anomaly_over": 10},
        fleet={"drive": "differential", "speed_m_s": 0.8, "radius_m": 0.3, "position_error_m": 0.05},
        sensor={"period_s": 0.25},
        noise=1.0,
        starts=[(2, 2), (4, 2), (6, 2)],
    )
    check = check_specification(simulate(replace(plain, fields=(field,)), seed=seed), None)
    errors_m = np.abs(np.array([anomaly.place for anomaly in check.anomalies])[:, None] - targets @ (1, 1j)).min(0)
    return len(targets), np.sum(errors_m > 1), len(check.anomalies), check.requirements["line_spacing_m"]["passed"]


def figures():
    yield from jobs()
    targets, missed, listed, spaced = np.sum(side_by_side({"": [partial(search, seed) for seed in FIELDS]})[""], 0)
    yield f"targets missed, of {targets}", missed, "<= 0"
    yield "share of false entries", (listed - targets + missed) / listed, "<= 0.1"
    yield "share of fields that meet the spacing", spaced / len(FIELDS), ""
