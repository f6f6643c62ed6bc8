import argparse
from pathlib import Path

from fieldswarm.desktop.commands.terminal import ProgressBar, add_rehearsal_arguments, announce, warn
from fieldswarm.desktop.report.writing import write_run
from fieldswarm.desktop.runs.folder import new_run_folder
from fieldswarm.desktop.runs.specification import too_short
from fieldswarm.desktop.scenario import load_scenario
from fieldswarm.desktop.simulation.simulator import Simulator

configure = add_rehearsal_arguments


def run(arguments: argparse.Namespace) -> None:
    simulator = Simulator(load_scenario(arguments.mission), arguments.seed, arguments.method)
    scenario = simulator.scenario
    warn([*scenario.warnings, *too_short(scenario.mission, scenario.area, scenario.earlier, scenario.world.starts)])
    folder = new_run_folder(arguments.out, Path(arguments.mission).stem)
    rehearsal = simulator.run(ProgressBar())
    announce(write_run(rehearsal, folder), folder, rehearsal.mishaps)
