"""Shoals and obstacles that the outline does not show."""

import tempfile
from dataclasses import replace
from functools import partial
from pathlib import Path

import msgspec
import numpy as np
from bench_boats import write_boats
from bench_mapping import SHARED, judge, judged, rules_broken, shared
from every_core import side_by_side

from crowds import RADIUS_M, crowd
from fieldswarm import Area, simulate
from fieldswarm.area.grid import Grid
from fieldswarm.config.world import TrueObstacle
from fieldswarm.desktop.runs.result import estimate_at, known_truth, read_map
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid
from hazards import CELL_M, LAUNCH, MIN_DEPTH_M, obstacles, shoal_bed
from missions import scenario
from ordeal import BOAT
from surveys import rms

BEDS = 100
FLOORS = 5


def over_shoals(seed):
    """Every second bed has bad runs in 5 % of its readings."""
    bed = shoal_bed(seed)
    faults = [{"kind": "bad-runs", "share": 0.05}] * (seed % 2)
    with tempfile.TemporaryDirectory() as folder:
        site = Path(folder), f"bed-{seed}", lambda _: bed, [list(start) for start in LAUNCH], bed > 0, CELL_M
        path = write_boats(
            *site, 400, f"min_depth_m = {MIN_DEPTH_M}", world="current_m_s = [0.15, 0.1]", sensor="depth"
        )
        return judge(path, seed, faults=faults)


def among_obstacles(seed):
    """The errors with ten obstacles and with none, on the ground that stays in reach; and the broken rules."""
    clear = crowd(Area.load(SHARED / "data/maps/warehouse/map.yaml"), 3, "differential", "adaptive", 600)
    things = msgspec.convert(obstacles(clear.area, clear.world.starts, seed, 10, 0.4), tuple[TrueObstacle, ...])
    blocked = replace(clear, world=msgspec.structs.replace(clear.world, obstacles=things))
    runs = simulate(blocked, seed=seed), simulate(clear, seed=seed)
    solid = Ground.join(Ground([thing.at], thing.radius_m) for thing in things)
    floor = InflatedGrid.of(clear.area, 1.25 * RADIUS_M).without(solid).reachable(clear.world.starts[0])
    points, truth = known_truth(runs[0])
    kept = floor.contains(points)
    broken = rules_broken(runs[0], f"obstacles, seed {seed}")
    return *(rms(estimate_at(run, points[kept]).mean - truth[kept]) for run in runs), broken


def steepest_safe_bank(speed_m_s):
    """Of those tried, rising from 6 m of water, for one boat that drives at it again and again."""
    safe = 0.0
    for slope in 0.5, 0.75, 1.0, 1.5, 2.0:
        bed = Grid(np.tile(np.clip(slope * (100 - np.arange(160.0)), 0.1, 6), (160, 1)), (0.0, 0.0), 1.0)
        hull = BOAT | {"speed_m_s": speed_m_s, "position_error_m": 2.5, "min_depth_m": MIN_DEPTH_M}
        tables = {"mission": {"duration_s": 400}, "fleet": hull, "sensor": {"name": "depth"}, "starts": [(20, 80)]}
        case = replace(scenario(Area(bed.values > 0, bed.origin, 1.0), **tables), fields=(bed,))
        if any(read_map(bed, simulate(case, seed=seed).tracks.points).min() < MIN_DEPTH_M / 2 for seed in range(5)):
            break
        safe = slope
    return safe


def figures():
    for speed_m_s in 1.0, 1.5, 2.5:
        yield f"the steepest bank that is safe at {speed_m_s} m/s", steepest_safe_bank(speed_m_s), ">= 0.5"
    (score,) = judged(shared("shallows")).values()
    yield "shallows: final", score["final"], "<= 1.3"
    yield "shallows: broken rules", score["broken"], "== 0"
    results = side_by_side(
        {
            "floors": [partial(among_obstacles, seed) for seed in range(FLOORS)],
            "beds": [partial(over_shoals, seed) for seed in range(100, 100 + BEDS)],
        }
    )
    blocked, clear, broken = np.transpose(results["floors"])
    yield "warehouse, ten obstacles: error over the clear floor's, mean", np.mean(blocked / clear), "<= 1.3"
    yield "warehouse, ten obstacles: broken rules", broken.sum(), "== 0"
    beds = results["beds"]
    yield f"{BEDS} beds: final, mean", np.mean([bed["final"] for bed in beds]), "<= 1.3"
    yield f"{BEDS} beds: boats aground", sum("aground" in rule for bed in beds for rule in bed["rules"]), "== 0"
    yield f"{BEDS} beds: broken rules", sum(bed["broken"] for bed in beds), "== 0"
