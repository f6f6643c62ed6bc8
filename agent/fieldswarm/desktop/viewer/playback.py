"""A run folder, played back."""

import functools
import math
from pathlib import Path

import numpy as np

from fieldswarm.area.grid import free_centres
from fieldswarm.desktop.formats.areas import read_grid
from fieldswarm.desktop.runs.folder import read_run
from fieldswarm.desktop.runs.result import end_s, estimate_at, read_map
from fieldswarm.desktop.viewer.scene import Easel, Picture, RobotView, Scene
from fieldswarm.swarm.commands import Action

_MAPS = 60  # over the whole run


class Playback:
    def __init__(self, folder: Path) -> None:
        self._run = read_run(folder).for_channel(0)
        self._end_s = end_s(self._run)
        self._easel = Easel(self._run.mission, self._run.area)
        self._points = free_centres(self._easel.cells)
        mean, deviation = (read_map(read_grid(folder / f"{name}.asc"), self._points) for name in ("map", "uncertainty"))
        self._final = self._easel.picture(mean, np.nan_to_num(deviation), {})
        self._map_at = functools.cache(self._draw)

    def scene(self, time_s: float) -> Scene:
        time_s = min(time_s, self._end_s)
        note = f"{np.sum(self._run.samples.times_s <= time_s):,} samples"
        robots = [self._robot(index, time_s) for index in range(len(self._run.tracks.names))]
        return Scene(
            title=self._easel.title, note=note, live=False, time_s=time_s, duration_s=self._end_s, robots=robots
        )

    def picture(self, time_s: float) -> Picture:
        return self._final if time_s >= self._end_s else self._map_at(math.floor(time_s / self._end_s * _MAPS))

    def command(self, action: Action) -> str:
        return "This run has ended."

    def _draw(self, step: int) -> Picture:
        time_s = step / _MAPS * self._end_s
        if not (len(self._run.earlier) or (self._run.samples.times_s <= time_s).any()):
            return self._easel.blank()
        chart = estimate_at(self._run, self._points, time_s)
        return self._easel.picture(chart.mean, chart.deviation, {}, self._final.layers[0].limits)

    def _robot(self, index: int, time_s: float) -> RobotView:
        tracks, name = self._run.tracks, self._run.tracks.names[index]
        track = tracks.select((tracks.robots == index) & (tracks.times_s <= time_s))
        if not len(track):
            return RobotView(name=name, state="Not yet started")
        steps_m = np.linalg.norm(np.diff(track.points, axis=0), axis=1)
        ended = len(track) == np.sum(tracks.robots == index)
        lost = time_s >= self._end_s and bool(self._run.robots.get(name, {}).get("lost"))
        return RobotView(
            name=name,
            state="Lost" if lost else "Finished" if ended else "At work",
            details=[f"Driven {steps_m.sum():,.0f} m"],
            alarm=lost,
            place=self._easel.place(track.points[-1]),
            heading_rad=float(track.values[-1]),
            track=self._easel.line(track.points),
        )
