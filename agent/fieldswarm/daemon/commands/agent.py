import argparse
import logging
from contextlib import suppress
from logging.handlers import QueueHandler, QueueListener
from pathlib import Path
from queue import Full, Queue

from fieldswarm.daemon.link import Link
from fieldswarm.daemon.loop import ROBOT_CHANNELS, Daemon
from fieldswarm.daemon.robot_file import open_rig, read_robot_file

_MAX_LINES_WAITING = 1000


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("robot", type=Path, metavar="ROBOT.toml")


def run(arguments: argparse.Namespace) -> None:
    robot = read_robot_file(arguments.robot)
    # A broker that is down is retried for ever: on a field it may well start after the robot.
    link = Link(robot.broker, robot.name, ROBOT_CHANNELS)
    # A stalled terminal or journal would block whoever writes to it, so the log has a thread of its own.
    lines: Queue[logging.LogRecord] = Queue(_MAX_LINES_WAITING)
    logging.basicConfig(level=logging.INFO, format="%(message)s", handlers=[QueueHandler(lines)])
    logging.raiseExceptions = False  # or each dropped line would be reported to that same stream
    (writer := QueueListener(lines, logging.StreamHandler())).start()
    try:
        Daemon(robot.name, robot.folder, link, open_rig(robot), methods=robot.methods).run()
    finally:
        with suppress(Full):
            writer.stop()
