"""Once a mission is over and the log has settled, each robot draws the whole map into its data folder."""

import logging
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

from fieldswarm.area.grids import fill, free_centres, map_cells, write_asc
from fieldswarm.core.duty import Duty
from fieldswarm.core.method import Context
from fieldswarm.core.methods import find_method
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.replica import DIGEST_PERIOD_S


def map_path(data: Path, mission: str) -> Path:
    return data / f"map-{mission}.asc"


class FinalMap:
    def __init__(self, data: Path, submit: Callable[[Callable[[], None]], None]) -> None:
        self._data, self._submit = data, submit
        self._content: tuple[str, int] | None = None  # the mission, and how many records it has
        self._changed_at_s = 0.0
        self._asked = False

    def update(self, now_s: float, duty: Duty | None) -> None:
        if duty is None or not duty.finished or duty.context is None or not duty.replica.log.samples_held:
            return
        content, path = (duty.id, duty.replica.log.records_held), map_path(self._data, duty.id)
        if content != self._content:
            if self._content is None or self._content[0] != duty.id:
                self._asked = path.exists()  # from before a restart
            elif self._asked:
                self._asked = False
                self._submit(partial(_erase, path))
            self._content, self._changed_at_s = content, now_s
        elif not self._asked and duty.replica.caught_up and now_s - self._changed_at_s > 2 * DIGEST_PERIOD_S:
            self._asked = True
            self._submit(partial(_draw, duty.context, duty.replica.log.snapshot(), path))


def _erase(path: Path) -> None:
    with suppress(OSError):  # it would end the thread that also does the robot's thinking
        path.unlink()


def _draw(context: Context, log: Log, path: Path) -> None:
    try:
        mission, cells = context.mission.for_channel(0), map_cells(context.area)
        method = find_method(mission.mission.kind, mission.mission.method)
        samples = log.samples().after(context.earlier).of_channel(0)
        estimate = method.estimate_map(mission, context.area, samples, log.tracks(), free_centres(cells))
        draft = path.with_suffix(".part")
        write_asc(fill(cells, estimate.mean), draft)
        draft.replace(path)
    except Exception:
        logging.getLogger("fieldswarm").exception("cannot draw the map; `mission export` still has every sample")
