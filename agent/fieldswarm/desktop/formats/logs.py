"""Reads logs of any kind, and brings them into one area."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, product, repeat
from pathlib import Path

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools, Floats
from fieldswarm.config.mission import MAX_CHANNELS, Quantity, SensorTable
from fieldswarm.config.settings import suggest
from fieldswarm.desktop.formats import streams
from fieldswarm.desktop.formats.columns import USUAL, Columns, FileLog, read_columns
from fieldswarm.desktop.formats.depths import positive_down
from fieldswarm.desktop.formats.extent import area_around
from fieldswarm.desktop.formats.levels import Level
from fieldswarm.desktop.formats.summaries import summary_in
from fieldswarm.desktop.formats.tables import (
    ColumnName,
    InputTable,
    LeftOut,
    NoRowsError,
    first_cause,
    matches,
    read_table,
    usual_unit,
)
from fieldswarm.desktop.formats.text import MAX_LOG_BYTES, check_size, read_text
from fieldswarm.errors import InputError
from fieldswarm.swarm.records import Samples

_NMEA = re.compile(r"\$[A-Z]{2}(GGA|RMC|GLL|DBT|DPT),")
_AREA_MARGIN = 0.05  # of its longer side: samples this near an area still tell of its edge
_SAME_PLACE_M = 0.005  # a run folder rounds latitudes by less


@dataclass(frozen=True)
class LoggedSamples:
    area: Area
    samples: Samples
    channels: list[SensorTable]
    left_out: list[LeftOut]
    timed: bool  # if not, the times only number the rows
    files: dict[str, Path]  # that each source's samples are from


def read_log(
    path: Path, value: str | None = None, columns: Columns = USUAL, prefer_metres: bool = False, has_crs: bool = False
) -> FileLog:
    suffix = path.suffix.lower()
    check_size(path, MAX_LOG_BYTES * (10 if suffix in (".tlog", ".bin") else 1))
    if suffix in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path}: a workbook; save its sheet as CSV")
    if suffix in (".tlog", ".bin"):
        table = streams.read_ardupilot(path, value)
    elif suffix == ".gpx":
        table = streams.read_gpx(path)
        value = value or next((heading.text for heading in table.headings if "depth" in heading.words), None)
    elif suffix in (".shp", ".gpkg", ".geojson", ".fgb", ".zip"):
        from fieldswarm.desktop.formats.layers import read_points

        table = read_points(path)
    else:
        table = streams.from_lowrance(_text_table(path, value, columns))
    return read_columns(table, value, columns, prefer_metres, has_crs)


def _text_table(path: Path, value: str | None, columns: Columns) -> InputTable:
    text = read_text(path, MAX_LOG_BYTES)
    is_header = partial(columns.are_named_in, value)
    if not _NMEA.search(text, 0, 100_000):
        return read_table(path, text, is_header)
    with suppress(InputError):  # a table may quote sentences in its cells
        if (table := read_table(path, text, is_header)).has_header and len(table.left_out) < len(table.lines) / 10:
            return table
    return streams.read_nmea(path, text, value)


def read_logs(
    paths: Sequence[Path],
    area: Area | None = None,
    values: Sequence[str] = (),
    columns: Columns = USUAL,
    crs: str | None = None,
    level: Level | None = None,
    quantities: Sequence[Quantity | None] = (),
) -> LoggedSamples:
    """Each path is a log or a run folder, and each value a channel. The default area is around the samples."""
    channels: list[SensorTable] = []
    logs = []
    left_out = []
    by_channel = _logs_by_channel(paths, values, columns, area is not None and area.frame is None, crs is not None)
    for found, quantity in zip(by_channel, chain(quantities, repeat(None)), strict=False):
        left_out += [row for log in found for row in log.left_out]
        if found := [_in_degrees(log, crs) for log in found if len(log.lines)]:
            sensor = _sensor(found, quantity)
            found = [_positive_down(log, sensor) for log in found]
            if level and (sensor.is_depth or (not channels and len(values) < 2)):
                found = [level.subtracted(log, sensor.unit) for log in found]
            logs += [log.with_samples(channels=np.full(len(log.lines), len(channels))) for log in found]
            channels.append(sensor)
    if not logs:
        raise InputError(f"{paths[0]}: no row has both a position and a value{first_cause(left_out)}; check the file")
    reason = "a position outside the area" if area else "a stray position, far from the rest"
    area = area or area_around(logs, crs)
    parts = []
    files: dict[str, Path] = {}
    for log, names, times_s in zip(logs, _source_names(logs), _common_times_s(logs), strict=True):
        utc_s = log.samples.times_s if log.dated else np.empty(0)
        rows = replace(log.samples, times_s=times_s, points=_points(log, area), names=names, utc_s=utc_s)
        parts.append(rows.select(near := _near(area, rows.points)))
        left_out += [LeftOut(log.path, line, reason) for line in log.lines[~near].tolist()]
        files.update(dict.fromkeys(names, log.path.absolute()))
    samples = (_once_each(parts) if len(parts) > len(channels) else Samples.join(parts)).by_time()
    if not len(samples):
        raise InputError(f"{paths[0]}: no sample lies in the area; check that both are of one site, in one frame")
    return LoggedSamples(area, samples, channels, sorted(set(left_out)), all(log.timed for log in logs), files)


def read_earlier(path: Path, area: Area, channels: Sequence[SensorTable]) -> Samples:
    """The samples of a run folder or a log that lie in the area, for each channel of a mission that it has."""
    parts = []
    errors = []
    for index, channel in enumerate(channels):
        quantities: list[Quantity] = ["depth" if channel.is_depth else "other"]
        try:
            found = read_logs([path], area, [channel.name], quantities=quantities)
        except InputError as error:
            errors.append(error)
            if len(channels) > 1:
                continue
            found = read_logs([path], area, quantities=quantities)
        if _units_differ(unit := found.channels[0].unit, channel.unit):
            raise InputError(
                f"{path}: its values are in {unit}, and the mission's in {channel.unit}; "
                "convert them, or spell both alike"
            )
        rows = found.samples.of_channel(0)
        rows = rows.select(rows.use != 0)  # robots are sent the readings alone
        parts.append(replace(rows, channels=np.full(len(rows), index)))
    if not parts:
        raise errors[0]
    return Samples.join(parts).by_time()


def _logs_by_channel(
    paths: Sequence[Path], values: Sequence[str], columns: Columns, prefer_metres: bool, has_crs: bool
) -> list[list[FileLog]]:
    """Among several values, a file need not have them all. Without values, a run gives all its channels."""
    found: dict[str | None, list[FileLog]] = {value: [] for value in values} or {None: []}
    if len(found) > MAX_CHANNELS:
        raise InputError(f"{len(found)} values, where a run holds {MAX_CHANNELS}; map them in parts")
    asked = list(found)
    errors = {}
    for path, value in product(dict.fromkeys(paths), asked):
        try:
            if path.is_dir() or (path.name == "samples.csv" and summary_in(path.parent)):
                for channel, log in _run_logs(path if path.is_dir() else path.parent, value, prefer_metres):
                    found.setdefault(channel, []).append(log)
            else:
                found[value].append(read_log(path, value, columns, prefer_metres, has_crs))
        except InputError as error:
            errors[path, value] = error
    for (path, value), failure in errors.items():
        if not found[value] or all((path, other) in errors for other in asked):
            raise failure
    # Of a sample that several runs hold, the first copy is kept, and the original has its date and its robot's name.
    return [sorted(logs, key=lambda log: log.path.name == "earlier.csv") for logs in found.values()]


def _run_logs(folder: Path, value: str | None, prefer_metres: bool) -> Iterator[tuple[str | None, FileLog]]:
    """A run's tables call their column `value`, and its summary, unless that is lost, says of what."""
    summary = summary_in(folder)
    channels = {folder: SensorTable(period_s=1)}
    if summary:
        channels = dict(zip(summary.mission.folders(folder), summary.mission.channels, strict=True))
    headings = [ColumnName.of(f"{sensor.name} ({sensor.unit})") for sensor in channels.values()]
    if not (wanted := (matches(headings, value) or [0] * (value == "value")) if value else range(len(channels))):
        raise InputError(f"{folder}: no channel `{value}`; {suggest(value or '', (c.name for c in channels.values()))}")
    timed = summary is None or summary.duration_s is not None
    for place, sensor in (list(channels.items())[at] for at in wanted):
        for path in (place / "samples.csv", *place.glob("earlier.csv")):
            with suppress(NoRowsError):
                table = _text_table(path, "value", USUAL)
                log = read_columns(table, "value", USUAL, prefer_metres, False)
                for column in matches(table.headings, "time_s") if len(log.lines) else ():
                    (first_s,) = np.nan_to_num(table.numbers(column)[table.lines == log.lines[0]])
                    log = replace(log, first_s=first_s)
                log = replace(log, sensor=sensor, timed=timed, origin=folder / path.name)
                yield value or (None if place == folder else sensor.name), log


def _sensor(logs: list[FileLog], quantity: Quantity | None) -> SensorTable:
    """What stands for all the logs of a channel."""
    labelled = next((log for log in logs if log.sensor.unit), logs[0])
    unit = labelled.sensor.unit
    for log in logs:
        quantity = quantity or log.sensor.quantity
        if _units_differ(log.sensor.unit, unit):
            raise InputError(
                f"{log.path}: its values are in {log.sensor.unit}, and those of {labelled.path} in {unit}; "
                "convert one, or map them apart"
            )
    named = list(
        {ColumnName.of(log.sensor.name).words: log for log in logs if log.sensor.name.lower() != "value"}.values()
    )
    if len(named) > 1 and not all(log.sensor.unit for log in named):
        raise InputError(
            f"{named[1].path}: it holds `{named[1].sensor.name}`, and {named[0].path} holds `{named[0].sensor.name}`; "
            "give the columns one name if they are one quantity, or map them apart"
        )
    return SensorTable(name=labelled.sensor.name, unit=unit, period_s=1.0, quantity=quantity)


def _positive_down(log: FileLog, sensor: SensorTable) -> FileLog:
    return log.with_samples(values=positive_down(log.samples.values, sensor, log.path, log.samples.levels))


def _units_differ(one: str, other: str) -> bool:
    return bool(one and other) and usual_unit(one).casefold() != usual_unit(other).casefold()


def _source_names(logs: list[FileLog]) -> Iterator[tuple[str, ...]]:
    """A name that several logs use is a source for each, since their clocks and water levels may differ."""
    uses = Counter(name for name, _ in {(name, log.origin) for log in logs for name in log.samples.names})
    root = os.path.commonpath([log.origin.absolute() for log in logs])
    for log in logs:
        where = log.origin.absolute().relative_to(root).as_posix()
        yield tuple(f"{name} ({where})" if uses[name] > 1 else name for name in log.samples.names)


def _common_times_s(logs: list[FileLog]) -> Iterator[Floats]:
    """Dated logs share a clock, which starts with the first. The others follow one another.

    A single run keeps its own times, so that they match its events.
    """
    clocks = [None if log.dated else log.origin for log in logs]
    shifts_s = {}
    end_s = 0.0
    for clock in dict.fromkeys(clocks):
        times_s = np.concatenate([log.samples.times_s for log, own in zip(logs, clocks, strict=True) if own == clock])
        shifts_s[clock] = end_s - times_s.min()
        end_s += np.ptp(times_s)
    first = logs[0]
    late_s = 0.0
    if first.first_s is not None and len({log.origin.parent for log in logs}) == 1:
        late_s = first.first_s - first.samples.times_s[0] - shifts_s[clocks[0]]
    return (log.samples.times_s + (shifts_s[clock] + late_s) for clock, log in zip(clocks, logs, strict=True))


def _in_degrees(log: FileLog, crs: str | None) -> FileLog:
    if log.geographic or not crs:
        return log
    from pyproj import Transformer

    points = np.column_stack(Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(*log.samples.points.T))
    points[~(np.abs(points) <= (360, 90)).all(1)] = np.nan
    if np.isnan(points).all():
        raise InputError(f"{log.path}: its x and y have no place in {crs[:40]}; check --crs")
    return replace(log.with_samples(points=points), geographic=True)


def _points(log: FileLog, area: Area) -> Floats:
    if not log.geographic:
        return log.samples.points
    if area.frame is None:
        raise InputError(
            f"{log.path}: it has latitudes and longitudes, but the area has no place on the Earth; "
            "use a boundary or a GeoTIFF, put a .prj file beside the grid, or give its --crs"
        )
    return area.frame.points(log.samples.points)


def _near(area: Area, points: Floats) -> Bools:
    half_m = np.array(area.size_m) / 2
    east, north = (np.abs(points - (area.origin + half_m)) <= half_m + _AREA_MARGIN * max(area.size_m)).T
    return np.asarray(east & north)


def _once_each(parts: list[Samples]) -> Samples:
    """Without the samples that an earlier part holds too: the same value, at the same place."""
    rows = Samples.join(parts)
    order = np.lexsort((rows.points @ (1, 0.618), rows.values, rows.channels))  # which puts copies side by side
    steps = np.abs(np.diff(np.column_stack([rows.values, rows.channels, rows.points])[order], axis=0, prepend=np.inf))
    is_first = (steps > (0, 0, _SAME_PLACE_M, _SAME_PLACE_M)).any(1)
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])[order]
    first_owners = np.minimum.reduceat(owners, np.flatnonzero(is_first))[np.cumsum(is_first) - 1]
    return rows.select(np.sort(order[owners == first_owners]))
