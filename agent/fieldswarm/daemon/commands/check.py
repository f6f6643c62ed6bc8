"""`fieldswarm check`: the pre-flight test."""

import logging
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from contextlib import closing
from pathlib import Path

from fieldswarm.daemon import preflight
from fieldswarm.daemon.robot_file import open_rig, read_robot_file
from fieldswarm.errors import InputError


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("robot", type=Path, metavar="ROBOT.toml")
    parser.add_argument("--wait", type=float, default=6.0, metavar="SECONDS", help="for the devices (default: 6)")
    extras = parser.add_mutually_exclusive_group()
    extras.add_argument("--move", action="store_true", help="also turn left, and drive up to 1 m ahead")
    extras.add_argument("--stop-motors", action="store_true", help="only tell the drive to stop")


def run(arguments: Namespace) -> int:
    if not 0 < arguments.wait < 3600:
        raise InputError(f"--wait {arguments.wait:g}: give a number of seconds between 0 and 3600")
    logging.getLogger("fieldswarm_bridge").setLevel(logging.ERROR)  # each failure is printed once, below
    robot = read_robot_file(arguments.robot)
    preflight.refuse_if_running(robot)
    with closing(open_rig(robot)) as rig:
        if arguments.stop_motors:
            reached = preflight.stop_motors(rig)
            return not _tell([preflight.Finding("drive", reached, "told to stop" if reached else rig.drive.fault)])
        passed = _tell([preflight.check_disk(robot)])
        passed &= _tell(preflight.check_broker(robot, url) for url in robot.broker.urls)
        _, pose, drive = devices = preflight.check_devices(rig, arguments.wait)
        passed &= _tell(devices)
        if arguments.move and pose.ok and drive.ok:
            passed &= _tell(preflight.check_motion(rig))
    return not passed


def _tell(findings: Iterable[preflight.Finding]) -> bool:
    passed = True
    for subject, ok, text in findings:
        print(f"{'ok' if ok else 'FAIL':4}  {subject:7}  {''.join(filter(str.isprintable, text))}", flush=True)
        passed &= ok
    return passed
