"""Parses the command line. Each command's module has `configure(parser)` and `run(arguments)`."""

import argparse
import io
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import import_module

from fieldswarm.errors import InputError, InputWarning

COMMANDS = {
    "emulate": "rehearse a mission with real daemons, a real broker and simulated hardware",
    "simulate": "rehearse a mission in one process, on a virtual clock",
    "plan": "lay out a survey's routes and hours, and write them for QGroundControl and Mission Planner",
    "agent": "run the daemon on a robot",
    "mission": "command a fleet: start, pause, resume, home, stop, keep-out, extend, remove, status, export",
    "view": "show the live page, or play a finished run",
    "map": "make a map from logged samples (CSV, NMEA, GPX, ArduPilot)",
    "diff": "find what changed between two surveys",
    "compare": "rehearse several methods, fleet sizes and durations side by side",
    "init": "write commented starter files for a mission and a robot",
    "check": "test a robot's devices, broker and disk",
    "calibrate": "fit a sensor's calibration",
    "provision": "write a broker's configuration and each robot's credentials",
    "install": "install the daemon as a systemd service",
    "replay": "run a flight recording again",
}
ON_ROBOT = ("agent", "check", "install")


def parse(words: Sequence[str]) -> argparse.Namespace:
    """Only the command that is asked for is imported."""
    parser = argparse.ArgumentParser(prog="fieldswarm", description="Map or patrol a field with a robot swarm.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if words and words[0] == name:
            module = import_module(f"fieldswarm.{'daemon' if name in ON_ROBOT else 'desktop'}.commands.{name}")
            module.configure(command)
            command.set_defaults(handler=module.run)
    return parser.parse_args(words)


def main(argv: Sequence[str] | None = None) -> int:
    # BLAS threads would fight the control loop, and each other in an emulation.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # a terminal may lack signs such as °
    warnings.formatwarning = _worded
    try:
        arguments = parse(sys.argv[1:] if argv is None else argv)
        return int(arguments.handler(arguments) or 0)
    except InputError as error:
        return _refuse(str(error))
    except ModuleNotFoundError as error:
        return _refuse(f"this needs `{error.name}`; install fieldswarm with its extra: pip install '.[desktop]'")
    except OSError as error:
        return _refuse(f"{error.filename}: {error.strerror}" if error.filename else str(error))
    except KeyboardInterrupt:
        return 130


def _worded(
    message: Warning | str, category: type[Warning], filename: str, lineno: int, line: str | None = None
) -> str:
    source = "Warning" if category is InputWarning else f"{filename}:{lineno}: {category.__name__}"
    return f"{source}: {message}\n"


def _refuse(message: str) -> int:
    print(f"fieldswarm: {message}", file=sys.stderr)
    return 2
