"""The fault simulation at full length, crowds on real maps, and kills of real daemons."""

import math
import tempfile
from functools import partial
from pathlib import Path

from every_core import side_by_side

from brokers import Mosquitto
from crowds import crowd
from fieldswarm import Area, simulate
from fleets import kill_at_random
from missions import track_of
from ordeal import FOR_GOOD_S, broken_by_driving, broken_promises, draw_scenario, endure
from simulated import fleet

MAPS = Path(__file__).parents[3] / "shared/data/maps"
SEEDS = 1000
CUT_OFF_SEEDS = 30
LAUNCHES = {  # the side of a square, and three starts in it
    "a corner of 30 m": (30, [(2, 2), (5, 2), (8, 2)]),
    "a corner of 120 m": (120, [(2, 2), (5, 2), (8, 2)]),
    "the open in 120 m": (120, [(20, 20), (25, 20), (20, 25)]),
}


def share_home_without_a_broker(side_m, starts):
    home = 0
    for seed in range(CUT_OFF_SEEDS):
        fault = {"kind": "partition", "at_s": 40 + 2 * seed, "for_s": FOR_GOOD_S}
        duration_s, area = 120 + 3 * side_m, Area.rectangle(side_m, side_m)
        simulator = fleet(fault, seed=seed, area=area, starts=starts, mission={"duration_s": duration_s})
        simulator.run_until(duration_s)
        run = simulator.result()
        home += sum(math.dist(*track_of(run, name)[[0, -1], 1:]) <= 2 for name in run.robots)
    return home / CUT_OFF_SEEDS / len(starts)


def broken_in_ordeal(seed):
    return broken_promises(*endure(draw_scenario(seed), seed))


def broken_in_crowd(name, drive):
    area = Area.load(next((MAPS / name).glob("*.yaml")))
    return broken_by_driving(simulate(crowd(area, 20, drive, "adaptive", 900)))


def figures():
    crowds = [(name, drive) for name in ("warehouse", "willow") for drive in ("holonomic", "differential")]
    results = side_by_side(
        {
            "crowds": [partial(broken_in_crowd, *case) for case in crowds],
            "launches": [partial(share_home_without_a_broker, *launch) for launch in LAUNCHES.values()],
            "seeds": [partial(broken_in_ordeal, seed) for seed in range(SEEDS)],
        }
    )
    for seed, broken in enumerate(results["seeds"]):
        if broken:
            print(f"    seed {seed}: {broken}", flush=True)
    yield f"seeds of {SEEDS} that break a promise", sum(map(bool, results["seeds"])), "== 0"
    for name, share in zip(LAUNCHES, results["launches"], strict=True):
        yield f"share home with no broker, from {name}", share, ""
    for (name, drive), broken in zip(crowds, results["crowds"], strict=True):
        yield f"20 {drive} robots in {name}: broken rules", len(broken), "== 0"
    with (
        tempfile.TemporaryDirectory() as name,
        Mosquitto(Mosquitto.find(), Path(name)) as broker,
    ):
        yield "100 kills of real daemons: faults", len(kill_at_random(broker.url, Path(name), 100)[0]), "== 0"
