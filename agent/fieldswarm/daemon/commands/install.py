"""`fieldswarm install`: the daemon as a systemd service that starts at boot."""

import grp
import os
import pwd
import shutil
import subprocess
from argparse import ArgumentParser, Namespace
from pathlib import Path

from fieldswarm.daemon.robot_file import read_robot_file
from fieldswarm.daemon.systemd import unit_text
from fieldswarm.errors import InputError

UNIT = Path("/etc/systemd/system/fieldswarm.service")
_DEVICE_GROUPS = ("i2c", "dialout", "spi", "gpio")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("robot", type=Path, metavar="ROBOT.toml")
    parser.add_argument("--user", help="the account that the daemon runs as (default: the file's owner)")
    parser.add_argument("--print", action="store_true", help="show the unit, and change nothing")


def run(arguments: Namespace) -> None:
    robot = read_robot_file(arguments.robot)
    try:
        user = pwd.getpwnam(arguments.user) if arguments.user else pwd.getpwuid(robot.path.stat().st_uid)
    except KeyError as error:
        raise InputError(f"there is no account `{arguments.user or 'for its owner'}`; name one with --user") from error
    if user.pw_uid == 0:
        raise InputError(f"{arguments.robot}: the daemon does not run as root; name another account with --user")
    groups = [group.gr_name for group in grp.getgrall() if group.gr_name in _DEVICE_GROUPS]
    text = unit_text(robot.path, robot.data, user.pw_name, groups)
    if arguments.print:
        print(text, end="")
        return
    if not os.access(UNIT.parent, os.W_OK):
        raise InputError(f"{UNIT}: cannot be written; run this with sudo")
    if not robot.data.exists():
        robot.data.mkdir(parents=True)
        shutil.chown(robot.data, user.pw_uid, user.pw_gid)
    UNIT.write_text(text, encoding="utf-8")
    for action in (["daemon-reload"], ["enable", UNIT.name], ["restart", UNIT.name]):
        if subprocess.run(["systemctl", *action]).returncode:
            raise InputError(f"`systemctl {' '.join(action)}` failed; see `journalctl -u {UNIT.stem}`")
    print(f"{robot.name} runs now, and at every boot. Its log: journalctl -u {UNIT.stem} -f")
