"""The fault simulation at full length, crowds on real maps, and kills of real daemons."""

import tempfile
from pathlib import Path

from brokers import Mosquitto
from crowds import crowd
from fieldswarm import Area, simulate
from fleets import kill_at_random
from ordeal import broken_by_driving, broken_promises, draw_scenario, endure

MAPS = Path(__file__).parents[3] / "shared/data/maps"
SEEDS = 1000


def figures():
    failures = 0
    for seed in range(SEEDS):
        if broken := broken_promises(*endure(draw_scenario(seed), seed)):
            failures += 1
            print(f"    seed {seed}: {broken}", flush=True)
    yield f"seeds of {SEEDS} that break a promise", failures, "== 0"
    for name in ("warehouse", "willow"):
        area = Area.load(next((MAPS / name).glob("*.yaml")))
        for drive in ("holonomic", "differential"):
            run = simulate(crowd(area, 20, drive, "adaptive", 900))
            yield f"20 {drive} robots in {name}: broken rules", len(broken_by_driving(run)), "== 0"
    with (
        tempfile.TemporaryDirectory() as name,
        Mosquitto(Mosquitto.find(), Path(name)) as broker,
    ):
        yield "100 kills of real daemons: faults", len(kill_at_random(broker.url, Path(name), 100)[0]), "== 0"
