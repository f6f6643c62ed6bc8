"""The live page's view of a fleet, and its orders. It works only when a page asks."""

import math
import secrets
import threading
import time
from pathlib import Path

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.desktop.operator.console import Console
from fieldswarm.desktop.report.colours import robot_colours
from fieldswarm.desktop.runs.events import ENDS, endings
from fieldswarm.desktop.runs.result import estimate_at
from fieldswarm.desktop.runs.run import final_status
from fieldswarm.desktop.runs.wording import STATES, clock
from fieldswarm.desktop.viewer.order_book import OrderBook, Sent
from fieldswarm.desktop.viewer.scene import MapView, Notice, Picture, RobotView, Scene
from fieldswarm.desktop.viewer.server import PageOrder
from fieldswarm.swarm.commands import ACTIVE, Command, Status
from fieldswarm.swarm.orders import HALTS
from fieldswarm.swarm.records import Kind, Records

MAX_ORDER_AGE_S = 3.0
_SILENT_S = 4.0
_MAX_TRACK_RECORDS = 10_000  # the newest are shown
_REST_RATIO = 4  # after making a map, wait this many times as long: the robots may share this computer
_LOW_BATTERY = 0.2
_SAVING = Notice("Saving the result…")


class Live:
    def __init__(self, console: Console, background: Path | None = None, rehearsal_speedup: float = 0.0) -> None:
        """A rehearsal's result is saved by whoever runs it, who then calls `conclude`."""
        self._console = console
        self._background = background
        self._rehearsal = bool(rehearsal_speedup)
        self._speedup = rehearsal_speedup or 1.0
        self._names: dict[str, None] = {}  # in the order of their coming, which keeps their colours
        self._drawing = threading.Lock()
        self._rest_until_s = -math.inf
        self._opened_s = time.monotonic()
        self._concluded = ""
        self._begin("")
        console.on_word = lambda *word: self._orders.hear(*word)

    def _begin(self, mission: str) -> None:
        self._mission = mission
        self.view: MapView | None = None
        self.folder: Path | None = None  # of the saved result
        self._saved_records = 0
        self._saving: Notice | None = None
        self._orders = OrderBook()
        self._pictures: dict[int, Picture] = {}  # by channel; the version is the number of records

    def conclude(self, folder: Path) -> None:
        with self._console.lock:
            self._follow()
            self.folder = folder
            self._saving = Notice("The result is saved.")
            self._concluded = str(folder.absolute() / "report.html")

    def scene(self, time_s: float) -> Scene:
        console = self._console
        now_s = time.monotonic()
        with console.lock:
            view = self._follow()
            fleet = console.fleet
            records = fleet.log.by_robot()
            words = self._fleet()
            self._names |= dict.fromkeys(words)
            colours = robot_colours(self._names)
            scene = Scene(mission=self._mission, stamp_s=now_s, note="No mission yet")
            scene.robots = [self._robot(name, colours[name], words[name], records.get(name), now_s) for name in words]
            scene.tickets = {name: status.ticket for name, status in words.items()}
            if view:
                scene.title = "Rehearsal: " * self._rehearsal + view.title
                scene.channels = view.channels
                scene.note = f"{fleet.log.samples_held:,} samples"
                scene.zones = [view.zone(zone) for zone in fleet.zones.all if zone.rings]
                self._add_progress(scene, words, now_s)
            if not self._concluded:
                scene.notices[:0] = self._orders.notices(list(filter(self._removed, words)))
                scene.notices += self._troubles(scene, words, now_s)
        return scene

    def tracks(self, time_s: float) -> dict[str, list[Point]]:
        with self._console.lock:
            view = self._follow()
            records = self._console.fleet.log.by_robot()
        tracks = {name: own[own["kind"] == Kind.TRACK][-_MAX_TRACK_RECORDS:] for name, own in records.items()}
        return {n: view.track(t["time_s"], np.c_[t["x_m"], t["y_m"]]) for n, t in tracks.items()} if view else {}

    def picture(self, time_s: float, channel: int) -> Picture | None:
        with self._drawing:
            began_s = time.monotonic()
            with self._console.lock:
                view = self._follow()
                records = self._console.fleet.log.records_held
                pictures = self._pictures
                if view is None or channel >= len(view.channels):
                    return None
                if (last := pictures.get(channel)) and (last.version == records or began_s < self._rest_until_s):
                    return last
                run = self._console.run_so_far()
            run = run and run.for_channel(channel)
            estimate = estimate_at(run, view.points) if run and len(run.samples) + len(run.earlier) else None
            pictures[channel] = view.picture(records, channel, estimate, {}, run)
            self._rest_until_s = time.monotonic() + _REST_RATIO * (time.monotonic() - began_s)
            return pictures[channel]

    def order(self, order: PageOrder) -> str:
        """Sends it in the background, or says why not. A halt is never too old, unless it was for another mission."""
        now_s = time.monotonic()
        with self._console.lock:
            view = self._follow()
            if order.mission != self._mission:
                return "it was meant for another mission"
            if order.action == "save":
                if self._has_unsaved():
                    self._saving = _SAVING
                    threading.Thread(target=self._save, daemon=True).start()
                return ""
            if order.action not in HALTS and not 0 <= now_s - order.stamp_s <= MAX_ORDER_AGE_S:
                return "it took too long to arrive"
            if order.action not in HALTS and self._orders.halting:  # each repeat of the halt would void it
                return "a halt is still being sent"
            command = Command(
                action=order.action,
                id=secrets.token_hex(8),
                robots=() if order.robot is None else (order.robot,),
                tickets=None if order.action in HALTS else order.tickets,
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
            threading.Thread(target=self._send, args=(self._orders.add(command, names),), daemon=True).start()
        return ""

    def _send(self, sent: Sent) -> None:
        try:
            self._console.deliver(sent.command, sent.names)
        finally:
            sent.ended_s = time.monotonic()

    def _has_unsaved(self) -> bool:
        log = self._console.fleet.log
        idle = self.view is not None and not self._rehearsal and self._saving is not _SAVING
        return idle and log.records_held != self._saved_records

    def _save(self) -> None:
        from fieldswarm.desktop.operator.gaps import with_gaps
        from fieldswarm.desktop.report.writing import write_run
        from fieldswarm.desktop.runs.folder import new_run_folder

        with self._console.lock:
            fleet = self._console.fleet
            mission = self._mission
            run = self._console.run_so_far()
            if run is None or fleet.start is None:
                return
            records = fleet.log.records_held
            run = with_gaps(run, fleet.start, fleet.log, ())
        try:
            write_run(run, folder := new_run_folder(None, "export"))
        except Exception as error:  # whatever it was, the operator must be able to try again
            self._saving = Notice(f"The result was not saved: {error}", "alarm")
            return
        with self._console.lock:
            if mission == self._mission:
                self.folder = folder
                self._saved_records = records
                self._saving = Notice(f"Saved {len(run.samples):,} samples in {folder.absolute()}.")

    def _follow(self) -> MapView | None:
        fleet = self._console.fleet
        if fleet.mission_id != self._mission:
            self._begin(fleet.mission_id)
        if self.view is None and fleet.start is not None and fleet.area is not None:
            self.view = MapView(fleet.start.mission, fleet.area, self._background)
        return self.view

    def _crew(self) -> set[str]:
        fleet = self._console.fleet
        words = self._console.last_words
        joined = {name for name, status in words.items() if status.mission and status.mission == self._mission}
        return {*joined, *fleet.log.by_robot(), *(fleet.start.robots if fleet.start else ())}

    def _fleet(self) -> dict[str, Status]:
        """The last word of the mission's robots, and of any other that is on. The broker also remembers older ones."""
        console = self._console
        switched_on = {name for name, status in console.statuses.items() if status.state != "offline"}
        words = {
            name: console.last_words.get(name, Status(state="offline")) for name in sorted(self._crew() | switched_on)
        }
        # Peers may hold the end of a robot that this page has not heard finish.
        now_s = time.monotonic()
        if unheard := [name for name in words if not (self._hears(name, now_s) or self._finished(words[name]))]:
            for name, ending in endings(console.fleet.log).items():
                if name in unheard and (words[name].mission != self._mission or ending.time_s >= words[name].time_s):
                    words[name] = final_status(ending, self._mission)
        return words

    def _removed(self, name: str) -> bool:
        """One that was taken away before this mission may have come back."""
        fleet = self._console.fleet
        statuses = self._console.statuses.values()
        told = any(status.mission == self._mission and name in status.removed for status in statuses)
        return name in fleet.orders.removed or (told and not (fleet.start and name in fleet.start.removed))

    def _hears(self, name: str, now_s: float) -> bool:
        console = self._console
        return (
            now_s - console.heard_at_s.get(name, -math.inf) <= _SILENT_S and console.statuses[name].state != "offline"
        )

    def _finished(self, status: Status) -> bool:
        return status.mission == self._mission and status.state in ENDS

    def _add_progress(self, scene: Scene, words: dict[str, Status], now_s: float) -> None:
        """The clock and the end come from each robot's last word, so switching a robot off changes neither."""
        crew = sorted(self._crew())
        heard_at_s = self._console.heard_at_s
        joined = {name: words[name] for name in crew if words[name].mission == self._mission}
        unfinished = [name for name in crew if not self._finished(words[name]) and not self._removed(name)]
        active = [name for name, status in joined.items() if status.state in ACTIVE and name in heard_at_s]
        last_finish_s = max(
            (heard_at_s.get(name, -math.inf) for name in crew if self._finished(words[name])), default=0
        )
        # A robot that fell silent long before the others did is lost. One that did so with them may be working on.
        scene.ended = bool(self._concluded) or (
            last_finish_s > 0
            and all(heard_at_s[name] < last_finish_s - _SILENT_S for name in active if name in unfinished)
        )
        times_s = [status.time_s for status in joined.values()]
        if not scene.ended:
            times_s += [words[name].time_s + (now_s - heard_at_s[name]) * self._speedup for name in active]
        scene.time_s = max(times_s, default=0.0)
        scene.duration_s = max((status.duration_s or 0 for status in joined.values()), default=0) or None
        scene.unsaved = self._has_unsaved() and (scene.ended or not any(self._hears(name, now_s) for name in active))
        scene.report = self.folder is not None
        scene.concluded = self._concluded
        if scene.ended:
            out = ", ".join(name for name in crew if not (self._finished(words[name]) and words[name].at_home))
            lead = "The robots that were heard have finished." if unfinished else "The mission has ended."
            whereabouts = f"Still out: {out}." if out else "Every robot is home."
            scene.notices.append(Notice(f"{lead} {whereabouts}", "alarm" if out else "news"))
        if saving := self._saving or (_SAVING if scene.ended and self._rehearsal else None):
            newer = " More has come since." * (scene.unsaved and saving.kind == "news")
            scene.notices.append(Notice(saving.text + newer, saving.kind))

    def _troubles(self, scene: Scene, words: dict[str, Status], now_s: float) -> list[Notice]:
        heard = {name: status for name, status in words.items() if self._hears(name, now_s)}
        notices = []
        if not self._console.link.connected:
            text = "The broker is out of reach: the map is old, and no order arrives."
            notices.append(Notice(text, "warning" if scene.ended else "alarm"))
        elif not (heard or scene.ended) and now_s - self._opened_s > _SILENT_S:
            text = "No robot is heard. They may well be working on." if words else "No robot is heard yet."
            notices.append(Notice(text, "alarm" if words else "news"))
        for problem in dict.fromkeys(problem for status in heard.values() for problem in status.problems):
            names = ", ".join(name for name, status in heard.items() if problem in status.problems)
            notices.append(Notice(f"{names}: {problem}", "warning"))
        return notices

    def _robot(self, name: str, colour: str, status: Status, records: Records | None, now_s: float) -> RobotView:
        robot = RobotView(name=name, colour=colour, state=STATES.get(status.state, ""))
        view = self.view
        robot.lost = not self._hears(name, now_s)
        robot.details = [status.reason[0].upper() + status.reason[1:]] if status.reason else []
        seen = []  # mission time, x, y: by its own word, and by the log, which peers pass on
        if status.mission == self._mission and status.x_m is not None and status.y_m is not None:
            seen.append((status.time_s, status.x_m, status.y_m))
        if view and records is not None and len(track := records[records["kind"] == Kind.TRACK]):
            robot.home = view.place((track["x_m"][0], track["y_m"][0]))
            if (robot.lost and not self._finished(status)) or not seen:
                seen.append((float(track["time_s"][-1]), float(track["x_m"][-1]), float(track["y_m"][-1])))
        where = ""
        if view and seen:
            time_s, *place = max(seen)
            robot.place = view.place(place)
            robot.heading_rad = status.heading_rad
            where = view.coordinates(place)
            if status.state in ACTIVE and not robot.lost:
                robot.route = view.line([place, *self._console.fleet.route(name)])
            if status.home_x_m is not None and status.mission == self._mission:
                robot.home = view.place((status.home_x_m, status.home_y_m))
        awaited = self._console.statuses.get(name, status).state != "offline" and now_s - self._opened_s < _SILENT_S
        if self._removed(name):
            robot.state = "Removed"
            robot.details = [where]
        elif robot.lost and awaited:
            robot.state = "Not heard yet"
            robot.lost = False
        elif robot.lost and self._finished(status):
            robot.details += [f"No longer heard. It was {'at home' if status.at_home else 'not home'}", where]
        elif robot.lost:
            last = f"Last heard at {clock(time_s)} of the mission, at {where}" if where else "Its place is unknown"
            robot.state = "Out of touch"
            robot.details = [last]
            robot.trouble = f"{name} is out of touch. {last}."
        else:
            low = status.battery_share is not None and status.battery_share < _LOW_BATTERY
            battery = [] if status.battery_share is None else [f"Battery {status.battery_share:.0%}"]
            if status.state == "held" or low:
                told = ". ".join([*robot.details, *battery * low])
                robot.trouble = f"{name}: {robot.state.lower()}{where and f' at {where}'}. {told}."
            peers = f"Hears {status.peers_heard} {'peer' if status.peers_heard == 1 else 'peers'}"
            robot.details += [" · ".join([*battery, peers]), *filter(None, [where])]
        return robot
