"""The live page's view of a fleet. It works only when a page asks, and only listens unless a button is pressed."""

import math
import threading
import time
from contextlib import AbstractContextManager

import numpy as np

from fieldswarm.area.grid import free_centres
from fieldswarm.arrays import Floats
from fieldswarm.desktop.operator.console import Console
from fieldswarm.desktop.runs.result import estimate_at
from fieldswarm.desktop.viewer.scene import Easel, Picture, RobotView, Scene
from fieldswarm.desktop.viewer.server import LOOPBACK, serve
from fieldswarm.swarm.commands import ACTIVE, Action, State, Status
from fieldswarm.swarm.records import Kind, Records

_SILENT_S = 5.0
_MAX_TRACK_RECORDS = 10_000  # the newest are shown
_REST_RATIO = 4  # after making a map, wait this many times as long: the robots may share this computer
_STATES: dict[State, str] = {
    "idle": "Waiting for a mission",
    "preparing": "Getting ready",
    "working": "At work",
    "paused": "Paused",
    "held": "Standing still",
    "homing": "Driving home",
    "home": "At home",
    "done": "Finished",
    "stopped": "Stopped",
    "offline": "Offline",
}


def serve_live(
    console: Console, port: int = 0, open_browser: bool = True, host: str = LOOPBACK
) -> AbstractContextManager[str]:
    """Yields the page's URL."""
    return serve(Live(console), port, open_browser, host)


class Live:
    def __init__(self, console: Console) -> None:
        self._console = console
        self._easel: tuple[str, Easel] | None = None  # with its mission's id
        self._drawing = threading.Lock()
        self._picture: Picture | None = None
        self._drawn: tuple[Easel, int] | None = None  # on what, and from how many records
        self._rest_until_s = -math.inf

    def scene(self, time_s: float) -> Scene:
        console = self._console
        with console.lock:
            easel, fleet, statuses = self._current_easel(), console.fleet, sorted(console.statuses.items())
            records, samples = fleet.log.by_robot(), fleet.log.samples_held
            routes = {name: fleet.route(name) for name in fleet.beats}
            crew = {name: status for name, status in statuses if status.mission == fleet.mission_id}
        robots = [self._robot(name, status) for name, status in statuses]
        note = f"{samples:,} samples" if easel else "No mission yet" if robots else "No robot heard yet"
        if not console.link.connected:
            note = "The broker is out of reach, so the buttons are too"
        if easel is None:
            return Scene(title="fieldswarm", note=note, live=True, robots=robots)
        for robot in robots:
            if (status := crew.get(robot.name)) and status.x_m is not None:
                robot.place, robot.heading_rad = easel.place((status.x_m, status.y_m)), status.heading_rad
                robot.track = easel.line(_track(records[robot.name])) if robot.name in records else []
                route = routes.get(robot.name, ()) if status.state in ("working", "paused", "held") else ()
                robot.route = [robot.place, *easel.line(np.array(route))]
        time_s = max((status.time_s for status in crew.values()), default=0.0)
        duration_s = easel.mission.mission.duration_s
        ended = bool(crew) and not any(status.state in ACTIVE for status in crew.values())
        return Scene(
            title=easel.title, note=note, live=True, ended=ended, time_s=time_s, duration_s=duration_s, robots=robots
        )

    def picture(self, time_s: float) -> Picture | None:
        with self._drawing:
            began_s = time.monotonic()
            with self._console.lock:
                easel, records = self._current_easel(), self._console.fleet.log.records_held
                if easel is None:
                    return None
                resting = self._drawn and self._drawn[0] is easel and time.monotonic() < self._rest_until_s
                run = None if resting or self._drawn == (easel, records) else self._console.run_so_far()
            if run is not None:
                if len(run.samples) or len(run.earlier) or run.mission.mission.kind == "patrol":
                    chart = estimate_at(run, free_centres(easel.cells))
                    self._picture = easel.picture(chart.mean, chart.deviation, chart.layers)
                else:
                    self._picture = easel.blank()
                self._drawn = easel, records
                self._rest_until_s = time.monotonic() + _REST_RATIO * (time.monotonic() - began_s)
            return self._picture

    def command(self, action: Action) -> str:
        replies = self._console.command(action)
        with self._console.lock:
            names = sorted(self._console.statuses)
        obeyed = sum(reply.ok for reply in replies.values())
        parts = [f"{action.capitalize()}: {obeyed} of {len(names)} robots confirmed."]
        parts += [f"No answer from {name}." for name in names if name not in replies]
        parts += [f"{name} refused: {reply.error}." for name, reply in replies.items() if not reply.ok]
        return " ".join(parts)

    def _current_easel(self) -> Easel | None:
        fleet = self._console.fleet
        if fleet.start is None or fleet.area is None:
            return None
        if self._easel is None or self._easel[0] != fleet.mission_id:
            self._easel = fleet.mission_id, Easel(fleet.start.mission, fleet.area)
        return self._easel[1]

    def _robot(self, name: str, status: Status) -> RobotView:
        silence_s = time.monotonic() - self._console.heard_at_s.get(name, -math.inf)
        silent = status.state == "offline" or silence_s > _SILENT_S
        if not silent:
            link = f"Link good, hears {status.peers_heard} {'peer' if status.peers_heard == 1 else 'peers'}"
        else:
            link = f"Silent for {silence_s:.0f} s" if math.isfinite(silence_s) else "Not heard yet"
        battery = "Battery unknown" if status.battery_share is None else f"Battery {status.battery_share:.0%}"
        state = "Out of touch" if silent and status.state != "offline" else _STATES[status.state]
        remarks = [remark[0].upper() + remark[1:] for remark in (status.reason, *status.problems) if remark]
        alarm = silent or status.state == "held" or bool(status.problems)
        return RobotView(name=name, state=state, details=[link, battery, *remarks], alarm=alarm)


def _track(records: Records) -> Floats:
    track = records[records["kind"] == Kind.TRACK][-_MAX_TRACK_RECORDS:]
    return np.column_stack([track["x_m"], track["y_m"]])
