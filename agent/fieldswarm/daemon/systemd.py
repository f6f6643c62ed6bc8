"""The daemon as a systemd service."""

import os
import socket
import sys
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

WATCHDOG_S = 2


def notify(message: str) -> None:
    """Tell systemd `READY=1`, `WATCHDOG=1`, `STATUS=...` or `STOPPING=1`. Without systemd, do nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


def unit_text(robot_path: Path, data: Path, user: str, groups: Sequence[str]) -> str:
    program = f"{_quoted(Path(sys.executable))} -m fieldswarm"
    robot = _quoted(robot_path).replace("$", "$$")
    return f"""\
[Unit]
Description=fieldswarm robot daemon
After=network.target
StartLimitIntervalSec=0

[Service]
Type=notify
ExecStart={program} agent {robot}
# Runs however the daemon ended. The drive's own timeout is the layer beneath.
ExecStopPost=-{program} check --stop-motors {robot}
WatchdogSec={WATCHDOG_S}
WatchdogSignal=SIGKILL
TimeoutStopSec=5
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


def _quoted(path: Path) -> str:
    escaped = str(path.absolute()).replace("\\", "\\\\").replace('"', '\\"').replace("\n", "\\n").replace("%", "%%")
    return f'"{escaped}"'
