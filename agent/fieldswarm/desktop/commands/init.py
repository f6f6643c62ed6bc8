"""`fieldswarm init`: commented starter files."""

from argparse import ArgumentParser, Namespace
from pathlib import Path

from fieldswarm.daemon.robot_file import starter
from fieldswarm.errors import InputError

_NAMES = ("mission.toml", "robot.toml")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("folder", nargs="?", type=Path, default=Path(), help="where to write them (default: here)")
    parser.add_argument("--boat", action="store_true", help="for an ArduPilot boat, in place of an indoor rover")


def run(arguments: Namespace) -> None:
    paths = [arguments.folder / name for name in _NAMES]
    for path in paths:
        if path.exists():
            raise InputError(f"{path}: it exists, and is never overwritten; name another folder")
    arguments.folder.mkdir(parents=True, exist_ok=True)
    for path in paths:
        path.write_text(starter(path.name, arguments.boat), encoding="utf-8")
    print(f"Wrote {paths[0]}; rehearse it with `fieldswarm emulate {paths[0]}`")
    print(f"Wrote {paths[1]}; edit it on each robot, then run `fieldswarm check {paths[1]}`")
