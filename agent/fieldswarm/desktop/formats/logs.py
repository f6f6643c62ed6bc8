"""Reads logs of any kind, and brings them into one area."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from itertools import compress
from pathlib import Path

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools, Floats
from fieldswarm.desktop.formats.csv_header import Heading, usual_unit
from fieldswarm.desktop.formats.csv_log import read_csv_log
from fieldswarm.desktop.formats.log import MAX_LOG_BYTES, Columns, LeftOut, Log, numbered
from fieldswarm.desktop.formats.nmea_log import read_nmea_log
from fieldswarm.desktop.formats.text import read_text
from fieldswarm.desktop.runs.summary import read_summary
from fieldswarm.errors import InputError
from fieldswarm.swarm.records import Samples

_NMEA = re.compile(r"\$[A-Z]{2}(GGA|RMC|GLL|DBT|DPT),")
_RUN_SHEETS = ("samples.csv", "earlier.csv")
_AREA_MARGIN = 0.05  # of its longer side: samples this near an area still tell of its edge


@dataclass(frozen=True)
class Survey:
    area: Area
    samples: Samples
    name: str
    unit: str
    left_out: list[LeftOut]
    timed: bool


def read_log(path: Path, columns: Columns, prefer_metres: bool = False) -> Log:
    if path.suffix.lower() in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path}: a workbook; save its sheet as CSV")
    text = read_text(path, MAX_LOG_BYTES)
    if _NMEA.search(text, 0, 100_000):
        return read_nmea_log(path, text)
    return read_csv_log(path, text, columns, prefer_metres)


def read_survey(paths: Sequence[Path], area: Area | None, columns: Columns) -> Survey:
    """Each path is a log or a run folder. Without an area, one is drawn around the samples."""
    files = dict.fromkeys(file for path in paths for file in _files(path))
    prefer_metres = area is not None and area.frame is None
    logs = [_with_runs_sensor(read_log(file, columns, prefer_metres)) for file in files]
    left_out = [row for log in logs for row in log.left_out]
    if not any(len(log.values) for log in logs):
        raise InputError(f"{paths[0]}: no row has both a position and a value{_first_reason(left_out)}; check the file")
    logs = [log for log in logs if len(log.values)]
    labelled = _check_alike(logs)
    if area is None:
        from fieldswarm.desktop.formats.extent import area_around

        area, reason = area_around(logs), "a stray position, far from the rest"
    else:
        reason = "outside the area"
    points = np.concatenate([_points(log, area) for log in logs])
    near = _near(area, points)
    if not near.any():
        raise InputError(f"{paths[0]}: no sample lies in the area; check that both are of one site, in one frame")
    for log, kept in zip(logs, np.split(near, np.cumsum([len(log.lines) for log in logs])), strict=False):
        left_out += [LeftOut(log.path, line, reason) for line in log.lines[~kept].tolist()]
    timed = all(log.timed for log in logs)
    return Survey(area, _gather(logs, points, near), labelled.name, labelled.unit, sorted(left_out), timed)


def read_earlier(path: Path, area: Area, unit: str = "") -> Samples:
    """The samples of a run folder or a log that lie in the area, for a mission whose sensor has this unit."""
    survey = read_survey([path], area, Columns())
    if _units_differ(survey.unit, unit):
        raise InputError(
            f"{path}: its values are in {survey.unit}, and the mission's in {unit}; convert them, or spell both alike"
        )
    return survey.samples


def count_reasons(left_out: list[LeftOut]) -> dict[str, int]:
    return dict(Counter(row.reason for row in left_out))


def _files(path: Path) -> list[Path]:
    if not path.is_dir():
        return [path]
    return [path / "samples.csv", *path.glob("earlier.csv")]


def _first_reason(left_out: list[LeftOut]) -> str:
    return f" (line {left_out[0].line}: {left_out[0].reason})" if left_out else ""


def _check_alike(logs: list[Log]) -> Log:
    """The log whose labels stand for all."""
    labelled = next((log for log in logs if log.unit), logs[0])
    for log in logs:
        if _units_differ(log.unit, labelled.unit):
            raise InputError(
                f"{log.path}: its values are in {log.unit}, and those of {labelled.path} in {labelled.unit}; "
                "convert one, or map them apart"
            )
    named = {Heading.of(log.name).words: log for log in logs if log.name.casefold() != "value"}
    if len(named) > 1 and not all(log.unit for log in logs if log.name.casefold() != "value"):
        first, second, *_ = named.values()
        raise InputError(
            f"{second.path}: it holds `{second.name}`, and {first.path} holds `{first.name}`; "
            "give the columns one name if they are one quantity, or map them apart"
        )
    return labelled


def _units_differ(one: str, other: str) -> bool:
    return bool(one and other) and usual_unit(one).casefold() != usual_unit(other).casefold()


def _with_runs_sensor(log: Log) -> Log:
    """A run's sheets call their column `value`, and its summary, unless that is lost, says of what."""
    summary = log.path.with_name("summary.json")
    if log.name == "value" and not log.unit and log.path.name in _RUN_SHEETS:
        with suppress(InputError):
            sensor = read_summary(summary).mission.sensor
            return replace(log, name=sensor.name, unit=sensor.unit)
    return log


def _sources(logs: list[Log]) -> Iterator[str]:
    """A name that several logs use is a source for each, since their clocks and water levels may differ."""
    uses = Counter(name for log in logs for name in set(log.sources))
    root = os.path.commonpath([log.path.absolute() for log in logs])
    for log in logs:
        origin = log.path.absolute().relative_to(root).as_posix()
        renamed = {name: f"{name} ({origin})" if uses[name] > 1 else name for name in set(log.sources)}
        yield from map(renamed.__getitem__, log.sources)


def _points(log: Log, area: Area) -> Floats:
    if not log.geographic:
        return log.places
    if area.frame is None:
        raise InputError(
            f"{log.path}: it has latitudes and longitudes, but the area has no place on the Earth; "
            "use a boundary or a GeoTIFF, or put a .prj file beside the grid"
        )
    return area.frame.points(log.places)


def _near(area: Area, points: Floats) -> Bools:
    margin_m = _AREA_MARGIN * max(area.size_m)
    inside = points - np.array(area.origin)
    return np.asarray(((inside >= -margin_m) & (inside <= np.add(area.size_m, margin_m))).all(1))


def _gather(logs: list[Log], points: Floats, kept: Bools) -> Samples:
    names, robots = numbered(list(compress(_sources(logs), kept.tolist())))
    times_s, values = (np.concatenate([getattr(log, key) for log in logs])[kept] for key in ("times_s", "values"))
    samples = Samples(times_s, robots, points[kept], values, names)
    return samples.select(np.lexsort((robots, times_s)))
