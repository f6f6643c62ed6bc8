import argparse
from pathlib import Path

from fieldswarm.daemon.recorder import replay
from fieldswarm.errors import InputError


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="a .rec file, or a robot's data folder for its last one")
    parser.add_argument("--verbose", action="store_true", help="print every velocity too")


def run(arguments: argparse.Namespace) -> int:
    path: Path = arguments.recording
    if path.is_dir():
        if not (recordings := sorted(path.rglob("*.rec"))):
            raise InputError(f"{path}: it holds no .rec file; give a robot's data folder")
        path = recordings[-1]
    events, said = 0, None
    for _, robot, outputs, same in replay(path):
        events += 1
        if outputs.velocity is not None or not same:
            status = robot.status()
            if (status.state, status.reason) != said:
                said = status.state, status.reason
                print(f"{status.time_s:9.2f} s  {status.state}  {status.reason}".rstrip())
            if arguments.verbose and outputs.velocity is not None:
                print(f"{status.time_s:9.2f} s  at {status.x_m}, {status.y_m}  {outputs.velocity}")
        if not same:
            print(
                f"Event {events} gave another decision. Replay with the robot's own release, on its kind of processor."
            )
            return 1
    print(f"{events} events gave the same decisions")
    return 0
