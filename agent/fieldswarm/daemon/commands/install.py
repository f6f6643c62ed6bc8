"""`fieldswarm install`: the daemon as a systemd service that starts at boot."""

import grp
import os
import pwd
import shutil
import subprocess
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Mapping, Sequence
from pathlib import Path

from fieldswarm.daemon.robot_file import read_robot_file, read_robot_keys
from fieldswarm.errors import InputError

UNIT = Path("/etc/systemd/system/fieldswarm.service")
_DEVICE_GROUPS = ("i2c", "dialout", "spi", "gpio")
_ROS_SETTINGS = (  # these decide which nodes hear each other
    "ROS_DOMAIN_ID", "ROS_LOCALHOST_ONLY", "ROS_AUTOMATIC_DISCOVERY_RANGE", "ROS_STATIC_PEERS", "ROS_DISCOVERY_SERVER",
    "ROS_SUPER_CLIENT", "ROS_SECURITY_", "RMW_", "CYCLONEDDS_", "FASTDDS_", "FASTRTPS_", "ZENOH_",
)  # fmt: skip


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("robot", type=Path, metavar="ROBOT.toml")
    parser.add_argument("--user", help="the account that the daemon runs as (default: the file's owner)")
    parser.add_argument("--source", type=Path, metavar="SETUP.bash", help="a script that sets up ROS's environment")
    parser.add_argument("--print", action="store_true", help="show the unit, and change nothing")


def run(arguments: Namespace) -> None:
    path = arguments.robot.absolute()
    setup = arguments.source
    # Drivers that need the script load only in the service, whose start then fails on a mistake.
    robot = read_robot_keys(arguments.robot) if setup else read_robot_file(arguments.robot)
    if setup and not setup.is_file():
        raise InputError(f"{setup}: no such file; name one like /opt/ros/jazzy/setup.bash")
    try:
        user = pwd.getpwnam(arguments.user) if arguments.user else pwd.getpwuid(path.stat().st_uid)
    except KeyError as error:
        raise InputError(f"there is no account `{arguments.user or 'for its owner'}`; name one with --user") from error
    if user.pw_uid == 0:
        raise InputError(f"{arguments.robot}: the daemon does not run as root; name another account with --user")
    groups = [group.gr_name for group in grp.getgrall() if group.gr_name in _DEVICE_GROUPS]
    settings = {name: value for name, value in sorted(os.environ.items()) if name.startswith(_ROS_SETTINGS)}
    if setup and not settings:
        print("Warning: ROS_DOMAIN_ID and the like are not set here; `sudo -E` keeps yours", file=sys.stderr)
    text = unit_text(path, robot.folder, user.pw_name, groups, setup, settings)
    if arguments.print:
        print(text, end="")
        return
    if not os.access(UNIT.parent, os.W_OK):
        raise InputError(f"{UNIT}: cannot be written; run this with sudo")
    if not robot.folder.exists():
        robot.folder.mkdir(parents=True)
        shutil.chown(robot.folder, user.pw_uid, user.pw_gid)
    UNIT.write_text(text, encoding="utf-8")
    for action in (["daemon-reload"], ["enable", UNIT.name], ["restart", UNIT.name]):
        if subprocess.run(["systemctl", *action]).returncode:
            raise InputError(f"`systemctl {' '.join(action)}` failed; see `journalctl -u {UNIT.stem}`")
    print(f"{robot.name} runs now, and at every boot. Its log: journalctl -u {UNIT.stem} -f")


def unit_text(
    robot_path: Path, data: Path, user: str, groups: Sequence[str], setup: Path | None, settings: Mapping[str, str]
) -> str:
    environment = " ".join(_quoted(f"{name}={value}") for name, value in settings.items())
    program = f"{_quoted(sys.executable)} -m fieldswarm"
    if setup:  # ROS also insists on a folder for its log
        script = """'export ROS_LOG_DIR=/tmp; run=("$$@"); set --; . "$$0" && exec "$${run[@]}"'"""
        program = f"/bin/bash -c {script} {_quoted(setup.absolute()).replace('$', '$$')} {program}"
    robot = _quoted(robot_path).replace("$", "$$")
    return f"""\
[Unit]
Description=fieldswarm robot daemon
After=network.target
StartLimitIntervalSec=0

[Service]
Type=notify
Environment={environment}
ExecStart={program} agent {robot}
# Runs however the daemon ended. The drive's own timeout is the layer beneath.
ExecStopPost=-{program} check --stop-motors {robot}
WatchdogSec=2
WatchdogSignal=SIGKILL
TimeoutStopSec=10
Restart=always
RestartSec=1

User={user}
SupplementaryGroups={" ".join(groups)}
NoNewPrivileges=yes
CapabilityBoundingSet=
ProtectSystem=strict
ProtectHome=read-only
ReadWritePaths={_quoted(data)}
PrivateTmp=yes
ProtectKernelTunables=yes
ProtectKernelModules=yes
ProtectControlGroups=yes

[Install]
WantedBy=multi-user.target
"""


def _quoted(word: Path | str) -> str:
    escaped = str(word).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'
