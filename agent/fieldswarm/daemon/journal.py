"""Tells the system's log, and systemd, what the robot is doing."""

import logging

from fieldswarm.core.robot import Robot
from fieldswarm.daemon.link import Link
from fieldswarm.daemon.systemd import notify

log = logging.getLogger("fieldswarm")


class Journal:
    """Logs each change once."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._error: Exception | None = None

    def update(self, robot: Robot, link: Link) -> None:
        status = robot.status()
        state = f"{status.state}: {status.reason}" if status.reason else status.state
        lines = [state, *status.problems, *(f"broker {url}: {why}" for url, why in list(link.troubles.items()))]
        for line in lines:
            if line not in self._said:
                log.info("%s", line)
        if state not in self._said:
            notify(f"STATUS={state.splitlines()[0]}")
        self._said = set(lines)
        if robot.duty is not None and robot.duty.error is not self._error:
            self._error = robot.duty.error
            if self._error is not None:
                log.error("%s", robot.duty.failure, exc_info=self._error)
