"""A run folder, played back. The slider's time leaves out the breaks between outings."""

import functools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.desktop.formats.areas import read_grid
from fieldswarm.desktop.formats.depths import positive_down
from fieldswarm.desktop.report.colours import robot_colours
from fieldswarm.desktop.runs.events import ENDS, latest, zones_in
from fieldswarm.desktop.runs.folder import read_run
from fieldswarm.desktop.runs.result import end_s, estimate_at, read_map
from fieldswarm.desktop.runs.run import length_m
from fieldswarm.desktop.runs.summary import breaks
from fieldswarm.desktop.runs.wording import STATES, clock
from fieldswarm.desktop.viewer.scene import Limits, MapView, Notice, Picture, RobotView, Scene
from fieldswarm.mapping.map_estimate import MapEstimate
from fieldswarm.swarm.log import track_period_s
from fieldswarm.swarm.records import LoggedEvent

_SILENT_S = 10.0
_MAPS = 60  # over the whole run
_SCALE_STEP = 15  # the map whose uncertainty sets the scale; on the last one's, most of the run would be black


class Playback:
    def __init__(self, folder: Path, background: Path | None = None) -> None:
        self.folder = folder
        self._run = run = read_run(folder)
        self.view = MapView(run.mission, run.area, background)
        starts_s, self._breaks_s = breaks(run)
        self._breaks_at_s = starts_s - np.cumsum(self._breaks_s) + self._breaks_s  # on the slider
        self._end_s = end_s(run) - float(self._breaks_s.sum())
        self._tracks = {name: run.tracks.of_robot(name) for name in sorted(run.tracks.names)}
        self._colours = robot_colours(self._tracks)
        self._estimate = functools.cache(self._estimate_at)
        self._limits = functools.cache(self._limits_of)

    def _run_time_s(self, time_s: float) -> float:
        return math.inf if time_s >= self._end_s else time_s + float(self._breaks_s[self._breaks_at_s < time_s].sum())

    def scene(self, time_s: float) -> Scene:
        run = self._run
        until_s = self._run_time_s(time_s)
        past = [event for event in run.events if event.time_s <= until_s]
        notices = [Notice("A rehearsal: the robots and the field are simulated.")] * run.rehearsal
        for order in [event for event in past if event.kind == "order"][-1:]:
            words = f"{order.event} {order.robot}".strip() + f", {order.reason}" * bool(order.reason)
            notices.append(Notice(f"The last order, at {clock(order.time_s)}: {words}."))
        zones = {zone.name: zone for zone in zones_in(past)}
        return Scene(
            title=self.view.title,
            note=f"{np.sum(run.samples.times_s <= until_s):,} samples",
            live=False,
            mission="run",
            channels=self.view.channels,
            time_s=min(time_s, self._end_s),
            duration_s=self._end_s,
            robots=[self._robot(name, until_s, past) for name in self._tracks],
            zones=[self.view.zone(zone) for zone in zones.values() if zone.rings],
            notices=notices,
            report=(self.folder / "report.html").exists(),
        )

    def tracks(self, time_s: float) -> dict[str, list[Point]]:
        until_s = self._run_time_s(time_s)
        driven = {name: track.select(track.times_s <= until_s) for name, track in self._tracks.items()}
        return {name: self.view.track(track.times_s, track.points) for name, track in driven.items()}

    def picture(self, time_s: float, channel: int) -> Picture:
        step = _MAPS if time_s >= self._end_s else math.floor(time_s / self._end_s * _MAPS)
        channel = min(channel, len(self.view.channels) - 1)
        run = self._run.for_channel(channel)
        driven = run.samples.select(run.samples.times_s <= self._run_time_s(step / _MAPS * self._end_s))
        so_far = replace(run, samples=driven)
        return self.view.picture(step, channel, self._estimate(step, channel), self._limits(channel), so_far)

    def _estimate_at(self, step: int, channel: int) -> MapEstimate | None:
        run = self._run.for_channel(channel)
        time_s = self._run_time_s(step / _MAPS * self._end_s)
        if not (len(run.earlier) or (run.samples.times_s <= time_s).any()):
            return None
        estimate = estimate_at(run, self.view.points, time_s)
        if step < _MAPS or self.view.patrol:
            return estimate
        # The saved map may have known more than its samples, such as a gauge's record.
        folder = self._run.mission.folders(self.folder)[channel]
        mean, deviation = (read_grid(folder / f"{name}.asc") for name in ("map", "uncertainty"))
        shown = positive_down(
            read_map(mean, self.view.points), run.mission.sensor, folder, run.samples.levels.max(initial=0)
        )
        return replace(estimate, mean=shown, deviation=read_map(deviation, self.view.points))

    def _limits_of(self, channel: int) -> dict[str, Limits]:
        early, last = (self.view.picture(0, channel, self._estimate(s, channel), {}) for s in (_SCALE_STEP, _MAPS))
        return {layer.title: layer.limits for layer in (*last.layers, *early.layers[1:2])}

    def _robot(self, name: str, until_s: float, past: list[LoggedEvent]) -> RobotView:
        """A run without events tells no state, and says only at its end who was lost or stranded."""
        run = self._run
        robot = RobotView(name=name, colour=self._colours[name], state="")
        if not len(track := self._tracks[name].select(self._tracks[name].times_s <= until_s)):
            return robot
        robot.place = self.view.place(track.points[-1])
        robot.heading_rad = float(track.values[-1])
        robot.home = self.view.place(track.points[0]) if run.by_fleet else None
        robot.details = [f"Driven {length_m(track.points):,.0f} m"]
        where = self.view.coordinates(track.points[-1])
        facts = run.robots.get(name, {}) if until_s == math.inf else {}
        if state := latest(past).get(name):
            robot.state = STATES.get(state.event, state.event)
            robot.details[:0] = [state.reason[:1].upper() + state.reason[1:]] * bool(state.reason)
            unknown_s = min(until_s, self._end_s) - track.times_s[-1]
            if state.event not in (*ENDS, "offline") and unknown_s > _SILENT_S + track_period_s(run.mission):
                robot.state = "No record"
        if (link := latest(past, "link").get(name)) and link.event == "unlinked":
            robot.details.append(STATES[link.event])
        if facts.get("lost") or (state and state.event == "lost"):
            robot.state = STATES["lost"]
            robot.lost = True
            robot.trouble = f"{name} was lost{f' at {clock(state.time_s)}' if state else ''}, and lies at {where}."
        elif facts.get("home") is False and run.mission.mission.return_home:
            robot.trouble = f"{name} ended its work away from home, and is at {where}."
        return robot
