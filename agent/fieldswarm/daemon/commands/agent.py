import argparse
import logging
from pathlib import Path

from fieldswarm.daemon.link import Link
from fieldswarm.daemon.loop import ROBOT_CHANNELS, Daemon
from fieldswarm.daemon.robot_file import open_rig, read_robot_file


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("robot", type=Path, metavar="ROBOT.toml")


def run(arguments: argparse.Namespace) -> None:
    logging.basicConfig(level=logging.INFO, format="%(message)s")
    robot = read_robot_file(arguments.robot)
    # A broker that is down is retried for ever: on a field it may well start after the robot.
    Daemon(
        robot.name, robot.folder, Link(robot.broker, robot.name, ROBOT_CHANNELS), open_rig(robot), methods=robot.methods
    ).run()
