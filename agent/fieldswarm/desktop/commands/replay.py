import argparse
from collections import Counter
from pathlib import Path

from fieldswarm.daemon.recorder import FORMAT, inputs, made_by, replay
from fieldswarm.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="a .rec file, or a robot's data folder for its last one")
    parser.add_argument("--verbose", action="store_true", help="print every velocity too")
    parser.add_argument("--method", action="append", default=[], metavar="MODULE", help="a module of yours that it ran")


def run(arguments: argparse.Namespace) -> int:
    path: Path = arguments.recording
    if path.is_dir():
        if not (recordings := sorted(path.rglob("*.rec"))):
            raise InputError(f"{path}: it holds no .rec file; give a robot's data folder")
        path = recordings[-1]
    number, release = made_by(path)
    if number != FORMAT:
        return _list_inputs(path, release, arguments.verbose)
    events, said = 0, None
    for _, robot, outputs, same in replay(path, arguments.method):
        events += 1
        if outputs.velocity is not None or not same:
            status = robot.status()
            if (status.state, status.reason) != said:
                said = status.state, status.reason
                print(f"{status.time_s:9.2f} s  {status.state}  {status.reason}".rstrip())
            if arguments.verbose and outputs.velocity is not None:
                print(f"{status.time_s:9.2f} s  at {status.x_m}, {status.y_m}  {outputs.velocity}")
        if not same:
            print(f"Event {events} gave another decision. Replay with fieldswarm {release}, on the robot's processor.")
            return 1
    print(f"{events} events gave the same decisions")
    return 0


def _list_inputs(path: Path, release: str, verbose: bool) -> int:
    """Another release decides differently, so only what the robot was told can be shown."""
    counts, first_s, last_s = Counter[str](), None, 0.0
    for last_s, kind, content in inputs(path):
        first_s = last_s if first_s is None else first_s
        counts[kind.lower()] += 1
        if verbose or (kind == "Received" and content[1] == "command"):
            print(f"{last_s - first_s:9.2f} s  {kind.lower()}  {content!r:.150}")
    kinds = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    print(f"{counts.total()} events over {last_s - (first_s or 0):.0f} s: {kinds}")
    print(f"It was recorded by fieldswarm {release}. Install that release to repeat its decisions.")
    return 0
