"""Surveys with a short radio, or with none."""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from bench_boats import write_boats
from bench_mapping import altered, judged, shared
from every_core import side_by_side

from fieldswarm.desktop.scenario import load_scenario
from fieldswarm.desktop.simulation.simulator import Simulator
from ordeal import FOR_GOOD_S, not_home, unsafe_driving
from surveys import mesh, waves

FINALS = {"radio-dead": "<= 1.05", "radio-range": "<= 1.15", "field-day": "<= 1.3", "coast-lost-boat": "<= 0.72"}
DEATHS = 50  # of the broker, on each site
RTK_ERROR_M = 0.1


def islands(folder):
    centres = np.array([(25, 35), (52, 45), (78, 32), (35, 72), (68, 75)])
    free = (np.linalg.norm(mesh(100)[:, None] - centres, axis=2).min(1) > 8).reshape(100, 100)
    return write_boats(folder, "islands", waves(41, 12), [[113.0, 10.0], [125.0, 10.0], [137.0, 10.0]], free, 2.5, 600)


def without_a_broker(path, seed, loses_rtk):
    """Counts of robots: all, not home in time, not home three minutes later, and silent about it; and unsafe events."""
    end_s = load_scenario(path).mission.mission.end_s
    death = {"kind": "partition", "at_s": np.random.default_rng(seed).uniform(0, end_s), "for_s": FOR_GOOD_S}
    fleet = {"position_error_m": RTK_ERROR_M} if loses_rtk else {}
    faults = [death, death | {"kind": "rtk-lost"}] if loses_rtk else [death]
    simulator = Simulator(altered(path, fleet, faults=faults), seed)
    simulator.run_until(end_s + 180)
    run = simulator.result()
    out = [robot for robot in run.robots.values() if not robot["home"]]
    unsaid = sum(robot["state"] in ("done", "home", "working") for robot in out)
    return len(run.robots), len(not_home(run)), len(out), unsaid, len(unsafe_driving(run) + simulator.overlaps)


def figures():
    for name, score in judged(shared(*FINALS)).items():
        yield f"{name}: final", score["final"], FINALS[name]
        yield f"{name}: broken rules", score["broken"], "== 0"
    (path,) = shared("coast-lost-boat")
    case = load_scenario(path)
    patient = {"max_silence_s": case.mission.mission.end_s}
    (loss,) = case.world.faults
    remove = {"at_s": loss.at_s + 60, "action": "remove", "robot": loss.robot}
    for title, commands, target in ("", [], "<= 0.95"), (", removed a minute later", [remove], "<= 0.75"):
        (score,) = judged([path], fleet=patient, commands=commands).values()
        yield f"coast-lost-boat, any silence allowed{title}: final", score["final"], target
    with tempfile.TemporaryDirectory() as folder:
        waters = [*shared("boats", "river"), islands(Path(folder))]
        cases = {site.stem: (site, False) for site in (*shared("coast-home", "neck"), *waters)}
        cases |= {f"{site.stem} with RTK lost": (site, True) for site in waters}
        deaths = side_by_side(
            {
                name: [partial(without_a_broker, site, seed, loses_rtk) for seed in range(DEATHS)]
                for name, (site, loses_rtk) in cases.items()
            }
        )
    for name, rows in deaths.items():
        robots, away, out, unsaid, unsafe = np.sum(rows, axis=0)
        yield f"{name}, the broker dies: share of {robots} robots that are home in time", 1 - away / robots, ">= 0.99"
        yield f"{name}, the broker dies: share home three minutes later", 1 - out / robots, ""
        yield f"{name}, the broker dies: unsafe events, and robots out that do not say so", unsafe + unsaid, "== 0"
