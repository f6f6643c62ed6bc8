"""The water level during a survey."""

from pathlib import Path

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.desktop.formats.clocks import DATED_S, DAY_S, times_s
from fieldswarm.desktop.formats.columns import FileLog, is_value, value_column
from fieldswarm.desktop.formats.tables import METRES_PER, read_table, usual_unit, with_role
from fieldswarm.desktop.formats.text import MAX_LOG_BYTES, read_text
from fieldswarm.errors import InputError


class Level:
    """The water's height above the datum that depths are to be given from: a number, or a gauge's record."""

    def __init__(self, given: str, datum: float = 0.0, date_order: str | None = None) -> None:
        self._path = Path(given)
        self._times_s = None
        self._unit = ""
        try:
            self._levels = np.array([float(given)])
        except ValueError:
            self._times_s, self._levels, self._unit = _read_gauge(self._path, date_order)
        self._levels -= datum
        if not np.isfinite(self._levels).all():
            raise InputError(f"--level {given}: give a number, or a gauge's record")

    def subtracted(self, log: FileLog, unit: str) -> FileLog:
        """The log, less the level at each of its samples."""
        levels = self._levels
        times = log.samples.times_s
        if self._times_s is not None:
            if log.dated and self._times_s[-1] < DATED_S:  # a gauge without dates gives the time of day
                times = times - times.min() // DAY_S * DAY_S
            step_s = np.diff(self._times_s).max(initial=0)
            if not log.timed or times.min() < self._times_s[0] - step_s or times.max() > self._times_s[-1] + step_s:
                raise InputError(
                    f"{self._path}: its times do not cover those of {log.path}; "
                    "give both on one clock, as in 2025-06-03T13:59:30Z"
                )
            levels = np.interp(times, self._times_s, self._levels)
        scale = METRES_PER.get(self._unit, METRES_PER.get(unit, 1)) / METRES_PER.get(unit, 1)
        if scale * np.median(levels) > np.abs(log.samples.values).max():
            raise InputError(
                f"--level {self._path}: a level of {np.median(levels):g} leaves no water; "
                f"say which level the depths are to be given from, as in --datum {np.median(levels):.2f}"
            )
        return log.with_samples(values=log.samples.values - scale * levels, levels=log.samples.levels + scale * levels)


def _read_gauge(path: Path, date_order: str | None) -> tuple[Floats, Floats, str]:
    """The times in order, the levels, and their unit."""
    text = read_text(path, MAX_LOG_BYTES)
    table = read_table(path, text, lambda headings: bool(with_role(headings, "time") or with_role(headings, "date")))
    named = [at for at, heading in enumerate(table.headings) if heading.words & {"level", "stage", "tide", "height"}]
    column = named[0] if named else value_column(table, []) if table.has_header else len(table.columns) - 1
    levels = table.numbers(column)
    if not (known := is_value(levels)).any():
        raise table.refusal(column, 0, "is no level; a gauge's record needs numbers in a column `level`")
    times = times_s(table, None if table.has_header else "1", [column], None, date_order, is_gauge=True)
    if times is None or 2 * len(np.unique(times)) < len(times):
        raise InputError(f"{path}: no column gives each level a time; name one `time`, as in 2025-06-03T13:59:30Z")
    times, firsts = np.unique(times[known], return_index=True)
    return times, levels[known][firsts], usual_unit(table.unit(column))
