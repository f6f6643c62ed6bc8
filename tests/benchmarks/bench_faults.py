"""The fault simulation at full length, crowds on real maps, and kills of real daemons.

With FIELDSWARM_RELEASE naming the Python of a checkout of release 0.1.0, it also times that release's fault simulation.
"""

import os
import tempfile
import time
from collections import Counter
from functools import partial
from pathlib import Path

import numpy as np
from bench_mapping import rules_broken
from every_core import side_by_side
from timing import python

from brokers import Mosquitto
from crowds import crowd
from fieldswarm import Area, simulate
from fieldswarm.core.mission import OVERTIME_S
from fleets import kill_at_random
from ordeal import broken_promises, draw_scenario, draw_unkind_scenario, endings, endure, mishaps, work_done

MAPS = Path(__file__).parents[3] / "shared/data/maps"
SEEDS = range(1_100_000, 1_105_000)
CROWD_SEEDS = 5
TIMED_SEEDS = 40
NEVER_HOME = "not home, even if nobody stops them"


def ordeal(seed, draw=draw_scenario):
    """The broken promises, what became of the robots, and the share of their range that they drove."""
    simulator, run = endure(draw(seed), seed)
    ends = Counter(ending.partition(":")[0] for ending in endings(simulator, run).values())
    if broken := broken_promises(simulator, run):
        print(f"    seed {seed}: {broken}", flush=True)
    if ends["not home"]:  # the seed has failed, but the operator's `stop` may have cut a late return short
        patient = endings(*endure(draw(seed), seed, latest_s=OVERTIME_S))
        ends[NEVER_HOME] = sum(ending.startswith("not home") for ending in patient.values())
    return broken, ends + Counter(mishaps(simulator, run)[1]), work_done(run) / len(run.robots)


def broken_in_crowd(name, seed):
    area = Area.load(next((MAPS / name).glob("*.yaml")))
    drive = ("differential", "holonomic")[seed % 2]
    return rules_broken(simulate(crowd(area, 20, drive, "adaptive", 900), seed=seed), f"{name}, seed {seed}")


def beside_the_release(program):
    """Each on its own mix of missions, which in the release has no boats."""
    folder = Path(program).parents[2] / "tests"
    script = f"import sys; sys.path[:0] = [{str(folder)!r}]; from ordeal import *\n"
    script += f"for seed in range({TIMED_SEEDS}): broken_promises(*endure(draw_scenario(seed), seed))"
    theirs_s = python("-c", script, program=program).user_s
    began_s = time.process_time()
    for seed in range(TIMED_SEEDS):
        ordeal(seed)
    ours_s = time.process_time() - began_s
    yield "a seed, s", ours_s / TIMED_SEEDS, ""
    yield "a seed: times as fast as the release", theirs_s / ours_s, ">= 2"


def fault_seeds():
    calls = [partial(ordeal, seed, draw_unkind_scenario) for seed in SEEDS]
    broken, ends, driven = zip(*side_by_side({"": calls})[""], strict=True)
    yield f"seeds of {len(SEEDS)} that break a promise", sum(map(bool, broken)), "== 0"
    yield "share of their range that robots drove, mean", np.mean(driven), ""
    yield f"robots: {NEVER_HOME}", sum(each.pop(NEVER_HOME, 0) for each in ends), "== 0"
    for end, count in sum(ends, Counter()).most_common():
        yield f"robots: {end}", count, ""


def crowds():
    calls = {name: [partial(broken_in_crowd, name, n) for n in range(CROWD_SEEDS)] for name in ("warehouse", "willow")}
    for name, broken in side_by_side(calls).items():
        yield f"20 robots in {name}, {CROWD_SEEDS} seeds: broken rules", sum(broken), "== 0"


def kills():
    with tempfile.TemporaryDirectory() as name, Mosquitto(Mosquitto.find(), Path(name)) as broker:
        yield "100 kills of real daemons: faults", len(kill_at_random(broker.url, Path(name), 100)[0]), "== 0"


def figures():
    if program := os.environ.get("FIELDSWARM_RELEASE"):
        yield from beside_the_release(program)
    for section in fault_seeds, crowds, kills:
        yield from section()
