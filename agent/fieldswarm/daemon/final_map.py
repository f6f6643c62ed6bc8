"""Once a mission is over and the log has settled, each robot draws the whole map into its data folder."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from fieldswarm.area.grid import fill, free_centres, map_cells, write_asc
from fieldswarm.config.mission import Mission
from fieldswarm.core.method import Context, find_method
from fieldswarm.core.mission import MissionState
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.replica import DIGEST_PERIOD_S


def map_paths(data: Path, mission_id: str, mission: Mission) -> list[Path]:
    """One for each channel."""
    return [data / f"map-{mission_id}.asc", *(data / f"map-{mission_id}-{name}.asc" for name in mission.file_names[1:])]


class FinalMap:
    def __init__(self, data: Path, submit: Callable[[Callable[[], None]], None]) -> None:
        self._data = data
        self._submit = submit
        self._content: tuple[str, int] | None = None  # the mission, and how many records it has
        self._changed_at_s = 0.0
        self._asked = False

    def update(self, now_s: float, state: MissionState | None) -> None:
        if state is None or not state.finished or state.context is None or not state.replica.log.samples_held:
            return
        content = state.id, state.replica.log.records_held
        paths = map_paths(self._data, state.id, state.context.mission)
        if content != self._content:
            if self._content is None or self._content[0] != state.id:
                self._asked = paths[0].exists()  # from before a restart
            elif self._asked:
                self._asked = False
                self._submit(partial(_erase, paths))
            self._content = content
            self._changed_at_s = now_s
        elif not self._asked and state.replica.caught_up and now_s - self._changed_at_s > 2 * DIGEST_PERIOD_S:
            self._asked = True
            self._submit(partial(_draw, state.context, state.replica.log.snapshot(), paths))


def _erase(paths: list[Path]) -> None:
    for path in paths:
        with suppress(OSError):  # it would end the thread that also does the robot's thinking
            path.unlink()


def _draw(context: Context, log: Log, paths: list[Path]) -> None:
    try:
        table = context.mission.mission
        cells = map_cells(context.area)
        method = find_method(table.kind, table.method)
        samples = log.samples().after(context.earlier)
        tracks = log.tracks()
        for channel, path in reversed(list(enumerate(paths))):  # so that once the first is there, all are
            if len(own := samples.of_channel(channel)):
                mission = context.mission.for_channel(channel)
                estimate = method.estimate_map(mission, context.area, own, tracks, free_centres(cells))
                write_asc(fill(cells, estimate.mean), draft := path.with_suffix(".part"))
                draft.replace(path)
    except Exception:
        logging.getLogger("fieldswarm").exception("cannot draw the map; `mission export` still has every sample")
