import argparse
import math
import signal
import sys
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from fieldswarm.desktop.commands.terminal import (
    ProgressBar,
    add_broker_arguments,
    add_rehearsal_arguments,
    announce,
    broker_table,
    warn,
)
from fieldswarm.desktop.emulation.broker import embedded_broker
from fieldswarm.desktop.emulation.daemons import Daemons
from fieldswarm.desktop.emulation.emulator import Emulator, check_faults, default_speedup
from fieldswarm.desktop.operator.console import Console
from fieldswarm.desktop.report.writing import write_run
from fieldswarm.desktop.runs.folder import new_run_folder
from fieldswarm.desktop.scenario import load_scenario
from fieldswarm.desktop.simulation.rehearsal import prepare
from fieldswarm.desktop.viewer.live import Live
from fieldswarm.desktop.viewer.server import browse, serve
from fieldswarm.errors import InputError

_SCRIPT_PATIENCE_S = 30.0
_LAST_LOOK_S = 1.0  # for the page to learn that the rehearsal is over


def configure(parser: argparse.ArgumentParser) -> None:
    add_rehearsal_arguments(parser)
    add_broker_arguments(parser, default="an embedded one, on loopback")
    parser.add_argument("--speedup", type=float, metavar="X", help="of mission time (default: what the broker bears)")
    parser.add_argument("--no-browser", action="store_true", help="do not open the live page")


def run(arguments: argparse.Namespace) -> int:
    scenario = prepare(load_scenario(arguments.mission), arguments.seed, arguments.method)
    check_faults(scenario)
    warn(scenario.warnings)
    speedup = default_speedup(scenario, not arguments.broker) if arguments.speedup is None else arguments.speedup
    if not 0 < speedup < math.inf:
        raise InputError(f"--speedup {speedup:g}: give a number above 0")
    if arguments.out is not None:
        new_run_folder(arguments.out, "")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    interrupted = False
    with ExitStack() as stack:
        table = broker_table(arguments, "" if arguments.broker else stack.enter_context(embedded_broker()))
        console = stack.enter_context(Console(table))
        folder = new_run_folder(arguments.out, Path(arguments.mission).stem)
        live = Live(console, rehearsal_speedup=speedup)
        served: set[str] = set()
        url = stack.enter_context(serve(live, open_browser=not arguments.no_browser, served=served))
        print(f"Live page: {url}", flush=True)
        with Daemons(scenario, arguments.seed, table, speedup, folder / "robots") as daemons:
            emulator = Emulator(scenario, arguments.seed, daemons, console)
            emulator.start()
            try:
                where = f"{len(daemons.plant.names)} robots on {', '.join(table.urls)}"
                print(f"{where}, at {speedup:.3g}x real time", flush=True)
                emulator.watch(ProgressBar())
            except KeyboardInterrupt:
                interrupted = True
                print("\nInterrupted; writing what there is", file=sys.stderr)
            alive = set(daemons.processes)
        rehearsal = emulator.result(alive)
        announce(write_run(rehearsal, folder), folder, rehearsal.mishaps)
        live.conclude(folder)
        watched = "scene" in served
        if not (arguments.no_browser or interrupted):
            browse(f"{url}report" if watched else (folder / "report.html").absolute().as_uri()).join(_LAST_LOOK_S)
        if watched and not interrupted:
            _await_reader(served)
    return 130 if interrupted else 0


def _await_reader(served: set[str]) -> None:
    """Somebody has looked at the page. Without a terminal, nobody may be left to end the wait."""
    print("The page stays until you open its report, or press Ctrl-C.", flush=True)
    deadline_s = math.inf if sys.stdin and sys.stdin.isatty() else time.monotonic() + _SCRIPT_PATIENCE_S
    with suppress(KeyboardInterrupt):
        while "report" not in served and time.monotonic() < deadline_s:
            time.sleep(0.05)
        time.sleep(_LAST_LOOK_S)
