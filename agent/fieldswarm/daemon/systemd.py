"""Tells systemd, and the system's log, how the daemon is."""

import logging
import os
import socket
from collections.abc import Mapping
from contextlib import suppress

from fieldswarm.core.robot import Robot

log = logging.getLogger("fieldswarm")


def notify(message: str) -> None:
    """Tell systemd `READY=1`, `WATCHDOG=1`, `STATUS=...` or `STOPPING=1`. Without systemd, do nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


class Journal:
    """Logs each change once."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._error: Exception | None = None

    def update(self, robot: Robot, broker_troubles: Mapping[str, str]) -> None:
        _, name, reason = robot.mission.standing if robot.mission else (None, "idle", "")
        state = f"{name}: {reason}" if reason else name
        lines = [state, *robot.problems(), *(f"broker {url}: {why}" for url, why in list(broker_troubles.items()))]
        for line in lines:
            if line not in self._said:
                log.info("%s", line)
        if state not in self._said:
            notify(f"STATUS={state.splitlines()[0]}")
        self._said = set(lines)
        if robot.mission is not None and robot.mission.error is not self._error:
            self._error = robot.mission.error
            if self._error is not None:
                log.error("%s", robot.mission.failure, exc_info=self._error)
