"""`fieldswarm compare`: several methods on one mission, as a table and a page."""

import argparse
import sys
from pathlib import Path

from fieldswarm.errors import InputError

MAX_SEEDS = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("mission", nargs="?", default="lab", metavar="MISSION", help="a file or a built-in example")
    parser.add_argument("--methods", nargs="+", metavar="METHOD", help="by default, all of the mission's kind")
    parser.add_argument("--seeds", type=int, default=3, metavar="N", help="runs of each method (default 3)")
    parser.add_argument("--out", type=Path, metavar="FOLDER", help="where compare.html and compare.csv go")


def run(arguments: argparse.Namespace) -> None:
    from fieldswarm.core.methods import find_method, method_names
    from fieldswarm.desktop.report.comparison import FILES, as_text, measure, write_comparison
    from fieldswarm.desktop.runs.folder import new_run_folder
    from fieldswarm.desktop.scenario import load_scenario
    from fieldswarm.desktop.simulation.simulator import simulate

    if not 1 <= arguments.seeds <= MAX_SEEDS:
        raise InputError(f"--seeds is {arguments.seeds}; give a number from 1 to {MAX_SEEDS}")
    scenario = load_scenario(arguments.mission)
    kind, stem = scenario.mission.mission.kind, Path(arguments.mission).stem
    methods = " ".join(arguments.methods or method_names(kind)).lower().replace(",", " ").split()
    for method in methods or [""]:
        find_method(kind, method)
    if arguments.out and any((arguments.out / name).exists() for name in FILES):
        raise InputError(f"{arguments.out}: it holds a comparison, which is never overwritten; choose another --out")
    folder = new_run_folder(arguments.out, f"compare-{stem}")

    histories = {}
    for method in dict.fromkeys(methods):
        print(f"Running {method}", file=sys.stderr)
        histories[method] = [measure(simulate(scenario, seed=seed, method=method)) for seed in range(arguments.seeds)]
    print(as_text(histories))
    print(f"Page: {write_comparison(stem, histories, folder)}")
