"""A run folder, played back."""

import functools
import math
from dataclasses import replace
from pathlib import Path

import numpy as np

from fieldswarm.arrays import Floats, Point
from fieldswarm.core.method import MapEstimate
from fieldswarm.desktop.formats.areas import read_grid
from fieldswarm.desktop.formats.depths import positive_down
from fieldswarm.desktop.report.colours import robot_colours
from fieldswarm.desktop.runs.folder import read_run
from fieldswarm.desktop.runs.result import end_s, estimate_at, read_map
from fieldswarm.desktop.viewer.scene import Limits, MapView, Notice, Picture, RobotView, Scene, clock

_MAPS = 60  # over the whole run
_SCALE_STEP = 15  # the map whose uncertainty sets the scale; on the last one's, most of the run would be black
_RECENT_S = 5.0


class Playback:
    def __init__(self, folder: Path, background: Path | None = None) -> None:
        self.folder, self._run = folder, read_run(folder)
        self.view = MapView(self._run.mission, self._run.area, background)
        self._end_s, tracks = end_s(self._run), self._run.tracks
        self._tracks = {name: tracks.select(tracks.robots == index) for index, name in enumerate(tracks.names)}
        self._colours = robot_colours(sorted(tracks.names))
        self._estimate, self._limits = functools.cache(self._estimate_at), functools.cache(self._limits_of)

    def scene(self, time_s: float) -> Scene:
        time_s, run = min(time_s, self._end_s), self._run
        return Scene(
            title=self.view.title,
            note=f"{np.sum(run.samples.times_s <= time_s):,} samples",
            live=False,
            mission="run",
            channels=self.view.channels,
            time_s=time_s,
            duration_s=self._end_s,
            robots=[self._robot(name, time_s) for name in sorted(self._tracks)],
            notices=[Notice("A rehearsal: the robots and the field are simulated.")] * run.rehearsal,
            report=(self.folder / "report.html").exists(),
        )

    def tracks(self, time_s: float) -> dict[str, list[Point]]:
        driven = {name: track.select(track.times_s <= time_s) for name, track in self._tracks.items()}
        return {name: self.view.track(track.times_s, track.points) for name, track in driven.items()}

    def picture(self, time_s: float, channel: int) -> Picture:
        step = _MAPS if time_s >= self._end_s else math.floor(time_s / self._end_s * _MAPS)
        channel = min(channel, len(self.view.channels) - 1)
        return self.view.picture(step, channel, self._estimate(step, channel), self._limits(channel))

    def _estimate_at(self, step: int, channel: int) -> MapEstimate | None:
        run, time_s = self._run.for_channel(channel), step / _MAPS * self._end_s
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

    def _robot(self, name: str, time_s: float) -> RobotView:
        run, whole, facts = self._run, self._tracks[name], self._run.robots.get(name, {})
        robot = RobotView(name=name, colour=self._colours[name], state="Not yet started")
        if not len(track := whole.select(whole.times_s <= time_s)):
            return robot
        robot.place, robot.heading_rad = self.view.place(track.points[-1]), float(track.values[-1])
        robot.home = None if run.from_logs else self.view.place(track.points[0])
        robot.details = [f"Driven {_length_m(track.points):,.0f} m"]
        own = run.samples.robots == (run.samples.names.index(name) if name in run.samples.names else -1)
        sampled_s, where = run.samples.times_s[own], self.view.coordinates(track.points[-1])
        recent_s = max(_RECENT_S, 3 * run.mission.sensor.period_s)
        finished = time_s >= min(whole.times_s[-1], sampled_s.max(initial=0) + recent_s)
        recent = track.points[track.times_s >= track.times_s[-1] - recent_s]
        moving = _length_m(recent[[0, -1]]) > 0.1 * run.mission.fleet.speed_m_s * recent_s and len(track) < len(whole)
        if facts.get("lost") and finished:
            robot.state, robot.lost = "Lost", True
            robot.trouble = f"{name} was lost at {clock(sampled_s.max(initial=0))}, and lies at {where}."
        elif finished and facts.get("home") is False and run.mission.mission.return_home:
            robot.state, robot.trouble = "Not home", f"{name} ended its work away from home, and is at {where}."
        elif finished and not moving:
            robot.state = "At home" if facts.get("home") else "Finished"
        elif (abs(time_s - sampled_s) <= recent_s).any():
            robot.state = "At work" if moving else "Standing still"
        else:
            robot.state = "Driving, no samples" if moving else "Standing still, no samples"
        return robot


def _length_m(points: Floats) -> float:
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
