"""`fieldswarm compare`: which method, how many robots, and for how long."""

import argparse
import dataclasses
import itertools
import math
import sys
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from fieldswarm.arrays import Point
from fieldswarm.config.mission import MAX_ROBOTS, PaperTable
from fieldswarm.config.world import WorldTable
from fieldswarm.core.method import BUILT_IN
from fieldswarm.desktop.formats.areas import read_field
from fieldswarm.desktop.formats.summaries import read_summary
from fieldswarm.desktop.report.comparison import FILES, Comparison, History, Setting, measure, score_of
from fieldswarm.desktop.runs.folder import new_run_folder, read_run
from fieldswarm.desktop.scenario import EXAMPLES, Scenario, load_scenario
from fieldswarm.desktop.simulation.rehearsal import prepare
from fieldswarm.desktop.simulation.simulator import simulate
from fieldswarm.errors import InputError
from fieldswarm.swarm.records import Samples

MAX_RUNS = 10_000
_USUAL_METHODS = ("adaptive", "lawnmower")


def configure(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "mission",
        nargs="?",
        default="lab",
        metavar="MISSION",
        help="a file, a built-in example or a fleet's run folder",
    )
    add("--methods", nargs="+", metavar="METHOD", help="names or module:Class (default: adaptive and lawnmower)")
    add("--robots", nargs="+", type=int, metavar="N", help="fleet sizes to try")
    add("--durations", nargs="+", type=float, metavar="SECONDS", help="durations to try")
    add("--field", type=Path, metavar="RUN", help="take the truth from an earlier run's map, or from a raster")
    add("--target", type=float, metavar="N", help="the rms error that you need, or a patrol's score")
    add("--seeds", type=int, default=3, metavar="N", help="runs of each (default 3)")
    add("--out", type=Path, metavar="FOLDER", help="where compare.html and compare.csv go")


def run(arguments: argparse.Namespace) -> None:
    scenario = _scenario(arguments.mission, arguments.field)
    stem = Path(arguments.mission).stem
    settings = _settings(scenario, arguments)
    if not 1 <= arguments.seeds <= MAX_RUNS // len(settings):
        raise InputError(f"--seeds is {arguments.seeds}; give a number from 1 to {MAX_RUNS // len(settings)}")
    cases = {setting: _resized(scenario, setting) for setting in settings}
    for setting, case in cases.items():
        prepare(case, 0, setting.method)  # so that a mistake in the last does not waste the others
    if arguments.out and any((arguments.out / name).exists() for name in FILES):
        raise InputError(f"{arguments.out}: it holds a comparison, which is never overwritten; choose another --out")
    folder = new_run_folder(arguments.out, f"compare-{stem}")

    histories: dict[Setting, list[History]] = {setting: [] for setting in settings}
    for setting, case in cases.items():
        print(f"Running {setting.method}, {setting.effort}", file=sys.stderr)
        for seed in range(arguments.seeds):
            histories[setting].append(measure(last := simulate(case, seed=seed, method=setting.method)))
    papers = any(_is_papers(scenario, setting.method) for setting in settings)
    comparison = Comparison(histories, score_of(last), arguments.target, papers)
    rows = list(comparison.rows())
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    print(*("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows), *comparison.answer(), sep="\n")
    print(f"Page: {comparison.write(stem, folder)}")


def _scenario(source: str, field: Path | None) -> Scenario:
    if ((folder := Path(source)) / "summary.json").exists() and not (EXAMPLES / f"{source}.toml").exists():
        old = read_run(folder)
        if old.from_logs:
            raise InputError(f"{folder}: logs do not describe a fleet; give a mission file, and --field {folder}")
        world = WorldTable(robots=len(old.robots))
        scenario = Scenario(folder, old.mission, old.area, world, (None,) * len(old.mission.channels), Samples())
        field = field or folder
    else:
        scenario = load_scenario(source)
    if field is None:
        return scenario
    if scenario.mission.mission.kind != "map":
        raise InputError(
            f"{source}: a patrol, which cannot be rehearsed on a finished map; give its mission file alone"
        )
    noise = scenario.world.noise or (read_summary(field / "summary.json").sensor_noise if field.is_dir() else 0.0)
    truth = read_field(field / "map.asc" if field.is_dir() else field, scenario.area.frame, scenario.mission.sensor)
    return dataclasses.replace(
        scenario, fields=(truth, *scenario.fields[1:]), world=replace(scenario.world, field=str(field), noise=noise)
    )


def _is_papers(scenario: Scenario, method: str) -> bool:
    return BUILT_IN[scenario.mission.mission.kind].get(method.lower(), "").startswith("papers.")


def _settings(scenario: Scenario, arguments: argparse.Namespace) -> list[Setting]:
    mission = scenario.mission
    methods = [*_USUAL_METHODS, mission.mission.method]
    if _is_papers(scenario, mission.mission.method) or mission.paper != PaperTable():
        methods += [name for name in BUILT_IN[mission.mission.kind] if _is_papers(scenario, name)]
    methods = " ".join(arguments.methods or methods).replace(",", " ").split() or [""]
    sizes = arguments.robots or [len(prepare(scenario, 0).world.starts)]
    if not all(1 <= size <= MAX_ROBOTS for size in sizes):
        raise InputError(f"--robots takes numbers from 1 to {MAX_ROBOTS}")
    durations_s = arguments.durations or [mission.mission.end_s]
    if not all(0 < duration_s < math.inf for duration_s in durations_s) or not math.isfinite(arguments.target or 0):
        raise InputError("a comparison has to end; give --durations above 0, and a finite --target")
    names = [name if ":" in name else name.lower() for name in methods]
    return list(dict.fromkeys(itertools.starmap(Setting, itertools.product(names, sizes, durations_s))))


def _resized(scenario: Scenario, setting: Setting) -> Scenario:
    world = scenario.world
    faults = tuple(fault for fault in world.faults if (fault.robot or 0) <= setting.robots)
    starts = world.starts and _starts(scenario, setting.robots)
    world = replace(world, robots=setting.robots, starts=starts, faults=faults)
    mission = replace(scenario.mission, mission=replace(scenario.mission.mission, duration_s=setting.duration_s))
    return dataclasses.replace(scenario, mission=mission, world=world)


def _starts(scenario: Scenario, count: int) -> tuple[Point, ...]:
    """The mission's own, and further ones in open ground beside the first."""
    fleet = scenario.mission.fleet
    starts = list(scenario.world.starts[:count])
    gap_m = 8 * fleet.radius_m + 4 * fleet.position_error_m
    steps = np.mgrid[-12:13, -12:13].reshape(2, -1).T
    room = np.mgrid[-0.5:0.5:9j, -0.5:0.5:9j].reshape(2, -1).T * gap_m
    for x, y in (starts[0] + gap_m * steps[np.argsort(np.hypot(*steps.T), kind="stable")]).tolist():
        if (
            len(starts) < count
            and scenario.area.contains(np.add(room, (x, y))).all()
            and all(math.dist((x, y), other) > 0.99 * gap_m for other in starts)
        ):
            starts.append((x, y))
    if len(starts) < count:
        raise InputError(f"{scenario.path}: no room for {count} robots near its `starts`; list more, or remove them")
    return tuple(starts)
