"""The live page's view of a fleet, and its orders. It works only when a page asks."""

import math
import secrets
import threading
import time
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.desktop.operator.console import Console
from fieldswarm.desktop.report.colours import robot_colours
from fieldswarm.desktop.runs.result import estimate_at
from fieldswarm.desktop.viewer.scene import MapView, Notice, Picture, RobotView, Scene, clock
from fieldswarm.desktop.viewer.server import Order
from fieldswarm.errors import InputError
from fieldswarm.swarm.commands import ACTIVE, Command, Reply, Status
from fieldswarm.swarm.records import Kind, Records

MAX_ORDER_AGE_S = 3.0
_SILENT_S = 4.0
_CONFIRMATION_S = 8.0  # for which a confirmed order is shown
_MAX_TRACK_RECORDS = 10_000  # the newest are shown
_REST_RATIO = 4  # after making a map, wait this many times as long: the robots may share this computer
_LOW_BATTERY = 0.2
_HALTS = ("pause", "stop")
_KINDS = {"stop": "stop", "pause": "pause", "resume": "pause"}
_STATES = {
    "idle": "Waiting for a mission",
    "preparing": "Getting ready",
    "working": "At work",
    "paused": "Paused",
    "held": "Standing still",
    "homing": "Driving home",
    "home": "At home",
    "done": "Finished",
    "stopped": "Stopped",
}


@dataclass
class _Sent:
    """An order from any page."""

    command: Command
    names: list[str]
    replies: dict[str, Reply] = field(default_factory=dict)
    began_s: float = field(default_factory=time.monotonic)
    ended_s: float = math.inf


class Live:
    def __init__(self, console: Console, background: Path | None = None, rehearsal: bool = False) -> None:
        self._console, self._background, self._rehearsal = console, background, rehearsal
        self.view: MapView | None = None
        self.folder: Path | None = None  # of the saved result
        self._mission, self._names = "", dict[str, None]()  # in the order of their coming, which keeps their colours
        self._sent: dict[str, _Sent] = {}  # the last of each kind, so that no other order hides a failed halt
        self._saving: Notice | None = None
        self._drawing = threading.Lock()
        self._pictures: dict[int, Picture] = {}  # by channel; the version is the number of records
        self._rest_until_s = -math.inf
        self._opened_s = time.monotonic()

    def scene(self, time_s: float) -> Scene:
        console, now_s = self._console, time.monotonic()
        with console.lock:
            view, fleet, records = self._follow(), console.fleet, console.fleet.log.by_robot()
            statuses = self._fleet()
            heard = {name: status for name, status in statuses.items() if self._hears(name, now_s)}
            self._names |= dict.fromkeys(sorted(statuses))
            colours = robot_colours(self._names)
            robots = [self._robot(name, colours[name], statuses[name], records.get(name), now_s) for name in statuses]
            notices = [notice for sent in self._sent.values() for notice in self._order_notices(sent, now_s)]
            scene = Scene(mission=self._mission, robots=robots, stamp_s=now_s, notices=notices)
            scene.tickets = {name: status.ticket for name, status in statuses.items()}
            scene.zones = [view.zone(zone) for zone in fleet.zones.all if zone.rings] if view else []
            scene.note = f"{fleet.log.samples_held:,} samples" if view else "No mission yet"
        if not console.link.connected:
            scene.notices.insert(
                0, Notice("The broker is out of reach: the map is old, and no order arrives.", "alarm")
            )
        elif not heard and now_s - self._opened_s > _SILENT_S:
            text = "No robot is heard. They may well be working on." if view or robots else "No robot is heard yet."
            scene.notices.append(Notice(text, "alarm" if robots else "news"))
        for problem in dict.fromkeys(problem for status in heard.values() for problem in status.problems):
            names = ", ".join(name for name, status in heard.items() if problem in status.problems)
            scene.notices.append(Notice(f"{names}: {problem}", "warning"))
        if view is None:
            return scene
        crew = [status for status in statuses.values() if status.mission == self._mission]
        scene.title, scene.channels = "Rehearsal: " * self._rehearsal + view.title, view.channels
        scene.duration_s = max((status.duration_s or 0 for status in crew), default=0) or None
        scene.time_s = max((status.time_s for status in crew), default=0.0)
        present = [status for status in heard.values() if status.mission == self._mission]
        scene.ended = bool(present) and not any(status.state in ACTIVE for status in present)
        if scene.ended:
            placed = [robot for robot in robots if robot.place and robot.state != "Removed"]
            out = [robot.name for robot in placed if not statuses[robot.name].at_home or robot.lost]
            text = f"Still out: {', '.join(out)}." if out else "Every robot is home."
            lead = (
                "The robots that are heard have finished." if len(present) < len(placed) else "The mission has ended."
            )
            scene.notices += [Notice(f"{lead} {text}", "alarm" if out else "news"), *filter(None, [self._saving])]
            scene.report = self.folder is not None
        return scene

    def tracks(self, time_s: float) -> dict[str, list[Point]]:
        with self._console.lock:
            view, records = self._follow(), self._console.fleet.log.by_robot()
        tracks = {name: own[own["kind"] == Kind.TRACK][-_MAX_TRACK_RECORDS:] for name, own in records.items()}
        return {n: view.track(t["time_s"], np.c_[t["x_m"], t["y_m"]]) for n, t in tracks.items()} if view else {}

    def picture(self, time_s: float, channel: int) -> Picture | None:
        with self._drawing:
            began_s = time.monotonic()
            with self._console.lock:
                view, records, pictures = self._follow(), self._console.fleet.log.records_held, self._pictures
                if view is None or channel >= len(view.channels):
                    return None
                if (last := pictures.get(channel)) and (last.version == records or began_s < self._rest_until_s):
                    return last
                run = self._console.run_so_far()
            run = run and run.for_channel(channel)
            estimate = estimate_at(run, view.points) if run and len(run.samples) + len(run.earlier) else None
            pictures[channel] = view.picture(records, channel, estimate, {})
            self._rest_until_s = time.monotonic() + _REST_RATIO * (time.monotonic() - began_s)
            return pictures[channel]

    def order(self, order: Order) -> str:
        """Sends it in the background, or says why not. A halt is never too old, unless it was for another mission."""
        console, now_s = self._console, time.monotonic()
        with console.lock:
            view = self._follow()
            if order.mission != self._mission:
                return "it was meant for another mission"
            if order.action not in _HALTS and not 0 <= now_s - order.stamp_s <= MAX_ORDER_AGE_S:
                return "it took too long to arrive"
            if order.action == "save":
                self._saving = Notice("Saving the result…")
                threading.Thread(target=self._save, daemon=True).start()
                return ""
            halting = (sent.command.action in _HALTS and now_s < sent.ended_s for sent in self._sent.values())
            if order.action not in _HALTS and any(halting):  # each repeat of the halt would void it
                return "a halt is still being sent"
            command = Command(
                action=order.action,
                id=secrets.token_hex(8),
                robots=() if order.robot is None else (order.robot,),
                tickets=None if order.action in _HALTS else order.tickets,
                seconds=order.seconds if order.action == "extend" else None,
                zone=order.zone.removeprefix("operator/") or f"drawn-{secrets.token_hex(3)}",
                rings=(tuple(map(tuple, np.add(order.ring, view.cells.origin).tolist())),)
                if view and order.ring
                else (),
            )
            names = [name for name in self._fleet() if not self._removed(name)]
            if order.action == "remove":  # it is the others that must learn of it
                names = [name for name in names if name != order.robot and self._hears(name, now_s)]
            elif order.robot is not None:
                names = [order.robot]
            sent = self._sent[_KINDS.get(order.action, "")] = _Sent(command, names)
            threading.Thread(target=self._send, args=(sent,), daemon=True).start()
        return ""

    def _send(self, sent: _Sent) -> None:
        sent.replies = self._console.deliver(sent.command, sent.names)
        sent.ended_s = time.monotonic()

    def _save(self) -> None:
        from fieldswarm.desktop.operator.gaps import with_gaps
        from fieldswarm.desktop.runs.folder import new_run_folder, write_run

        try:
            with self._console.lock:
                fleet = self._console.fleet
                run = self._console.run_so_far()
                if run is not None and fleet.start is not None:
                    run = with_gaps(run, fleet.start, fleet.log, ())
            if run is not None:
                write_run(replace(run, rehearsal=self._rehearsal), folder := new_run_folder(None, "export"))
                self.folder = folder
                self._saving = Notice(f"Saved {len(run.samples):,} samples in {folder.absolute()}.")
        except (InputError, OSError) as error:
            self._saving = Notice(f"The result was not saved: {error}", "alarm")

    def _follow(self) -> MapView | None:
        fleet = self._console.fleet
        if fleet.mission_id != self._mission:
            self._mission, self._pictures, self._sent = fleet.mission_id, {}, {}
            self.view = self.folder = self._saving = None
        if self.view is None and fleet.start is not None and fleet.area is not None:
            self.view = MapView(fleet.start.mission, fleet.area, self._background)
        return self.view

    def _fleet(self) -> dict[str, Status]:
        """The mission's robots, and any other that is switched on. The broker also remembers those of other days."""
        statuses, logged = self._console.statuses, self._console.fleet.log.by_robot()
        known = {name: Status(state="offline") for name in logged} | statuses
        return {
            name: status
            for name, status in sorted(known.items())
            if name in logged or status.state != "offline" or (status.mission and status.mission == self._mission)
        }

    def _removed(self, name: str) -> bool:
        """One that was taken away before this mission may have come back."""
        fleet, statuses = self._console.fleet, self._console.statuses.values()
        told = any(status.mission == self._mission and name in status.removed for status in statuses)
        return name in fleet.orders.removed or (told and not (fleet.start and name in fleet.start.removed))

    def _hears(self, name: str, now_s: float) -> bool:
        console = self._console
        return (
            now_s - console.heard_at_s.get(name, -math.inf) <= _SILENT_S and console.statuses[name].state != "offline"
        )

    def _robot(self, name: str, colour: str, status: Status, records: Records | None, now_s: float) -> RobotView:
        robot, view = RobotView(name=name, colour=colour, state=_STATES.get(status.state, "")), self.view
        robot.lost = not self._hears(name, now_s)
        robot.details = [status.reason[0].upper() + status.reason[1:]] if status.reason else []
        seen = []  # mission time, x, y: by its own word, and by the log, which peers pass on
        if status.mission == self._mission and status.x_m is not None and status.y_m is not None:
            seen.append((status.time_s, status.x_m, status.y_m))
        if view and records is not None and len(track := records[records["kind"] == Kind.TRACK]):
            robot.home = view.place((track["x_m"][0], track["y_m"][0]))
            if robot.lost or not seen:
                seen.append((float(track["time_s"][-1]), float(track["x_m"][-1]), float(track["y_m"][-1])))
        where = ""
        if view and seen:
            time_s, *place = max(seen)
            robot.place, robot.heading_rad, where = view.place(place), status.heading_rad, view.coordinates(place)
            if status.state in ACTIVE and not robot.lost:
                robot.route = view.line([place, *self._console.fleet.route(name)])
            if status.home_x_m is not None and status.mission == self._mission:
                robot.home = view.place((status.home_x_m, status.home_y_m))
        if self._removed(name):
            robot.state, robot.details = "Removed", [where]
        elif robot.lost and status.state != "offline" and now_s - self._opened_s < _SILENT_S:
            robot.state, robot.lost = "Not heard yet", False
        elif robot.lost:
            last = f"Last heard at {clock(time_s)} of the mission, at {where}" if where else "Its place is unknown"
            robot.state, robot.details, robot.trouble = "Out of touch", [last], f"{name} is out of touch. {last}."
        else:
            low = status.battery_share is not None and status.battery_share < _LOW_BATTERY
            battery = [] if status.battery_share is None else [f"Battery {status.battery_share:.0%}"]
            if status.state == "held" or low:
                told = ". ".join([*robot.details, *battery * low])
                robot.trouble = f"{name}: {robot.state.lower()}{where and f' at {where}'}. {told}."
            peers = f"Hears {status.peers_heard} {'peer' if status.peers_heard == 1 else 'peers'}"
            robot.details += [" · ".join([*battery, peers]), *filter(None, [where])]
        return robot

    def _order_notices(self, sent: _Sent, now_s: float) -> list[Notice]:
        """What became of an order, for as long as that is still true."""
        console, word = self._console, sent.command.action.replace("-", " ").capitalize()
        if now_s < sent.ended_s:
            return [Notice(f"{word}: sending…")]
        overtaken = {
            n for n, (at_s, r) in console.last_orders.items() if at_s > sent.began_s and r.id != sent.command.id
        }
        settled = {"stop": ("stopped", "done", "idle"), "pause": ("paused", "stopped", "done")}.get(
            sent.command.action, ()
        )
        failed = [
            name
            for name in sent.names
            if not (name in sent.replies and sent.replies[name].ok)
            and name in self._fleet()
            and not self._removed(name)
            and not (self._hears(name, now_s) and console.statuses[name].state in settled)
            and (sent.command.action == "stop" or name not in overtaken)
        ]
        if failed and sent.command.action in _HALTS:
            advice = "They may still be moving. Press it again, or use the transmitter or the power switch."
            return [Notice(f"{word.upper()} NOT CONFIRMED by {', '.join(failed)}. {advice}", "alarm")]
        if overtaken or now_s - sent.ended_s > _CONFIRMATION_S * (4 if failed else 1):
            return []
        if failed or not sent.names:
            reasons = [f"{n}: {sent.replies[n].error if n in sent.replies else 'no answer'}" for n in failed]
            return [
                Notice(f"{word} not confirmed. {'; '.join(reasons) or 'There is no robot to send it to'}.", "alarm")
            ]
        if sent.replies and not any(reply.changed for reply in sent.replies.values()):
            return [Notice(f"{word} changed nothing.", "warning")]
        return [Notice(f"{word}: confirmed by {sent.names[0] if len(sent.names) == 1 else f'all {len(sent.names)}'}.")]
