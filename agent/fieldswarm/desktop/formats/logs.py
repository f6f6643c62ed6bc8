"""Reads logs of any kind, and brings them into one area."""

import os
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools, Floats
from fieldswarm.config.mission import MAX_CHANNELS, SensorTable
from fieldswarm.desktop.formats import streams
from fieldswarm.desktop.formats.columns import DATED_S, USUAL, Columns, Log, read_columns
from fieldswarm.desktop.formats.levels import Level
from fieldswarm.desktop.formats.tables import (
    Heading,
    LeftOut,
    Table,
    matches,
    read_table,
    usual_unit,
)
from fieldswarm.desktop.formats.text import MAX_LOG_BYTES, check_size, read_text
from fieldswarm.desktop.runs.summary import read_summary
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
    path: Path,
    value: str | None = None,
    columns: Columns = USUAL,
    prefer_metres: bool = False,
    has_crs: bool = False,
) -> Log:
    suffix = path.suffix.lower()
    check_size(path, MAX_LOG_BYTES * (10 if suffix in (".tlog", ".bin") else 1))
    if suffix in (".xlsx", ".xls", ".ods"):
        raise InputError(f"{path}: a workbook; save its sheet as CSV")
    if suffix in (".tlog", ".bin"):
        table = streams.read_ardupilot(path, value)
    elif suffix == ".gpx":
        table = streams.read_gpx(path)
        value = value or next((heading.text for heading in table.headings if "depth" in heading.words), None)
    else:
        table = _text_table(path, value, columns)
    return read_columns(table, value, columns, prefer_metres, has_crs)


def _text_table(path: Path, value: str | None, columns: Columns) -> Table:
    def is_header(headings: list[Heading]) -> bool:
        """Columns that are given by number fit any line."""
        by_name = columns._replace(
            **{role: None for role, name in columns._asdict().items() if name and name.isdigit()}
        )
        return by_name.position(headings) is not None or bool(
            value and not value.isdigit() and any(columns[:4]) and matches(headings, value)
        )

    text = read_text(path, MAX_LOG_BYTES)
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
) -> LoggedSamples:
    """Each path is a log or a run folder, and each value a channel. The default area is around the samples."""
    found = _find_logs(paths, values, columns, area is not None and area.frame is None, crs)
    left_out = [row for _, log in found for row in log.left_out]
    if not (found := [(channel, log) for channel, log in found if len(log.lines)]):
        cause = f" (line {left_out[0].line}: {left_out[0].reason})" if left_out else ""
        raise InputError(f"{paths[0]}: no row has both a position and a value{cause}; check the file")
    keys = list(dict.fromkeys(channel for channel, _ in found))
    channels = [_sensor([log for channel, log in found if channel == key]) for key in keys]
    logs = [_in_degrees(log, crs) if crs and not log.geographic else log for _, log in found]
    reason = "outside the area" if area else "a stray position, far from the rest"
    if area is None:
        from fieldswarm.desktop.formats.extent import area_around

        area = area_around(logs, crs)
    parts = []
    files: dict[str, Path] = {}
    for (key, _), log, names, times in zip(found, logs, _source_names(logs), _common_times_s(logs), strict=True):
        index, rows = keys.index(key), log.samples
        utc_s = rows.times_s if rows.times_s[0] > DATED_S else np.empty(0)
        rows = replace(rows, times_s=times, points=_points(log, area), names=names, utc_s=utc_s)
        if level and level.applies(channels, index):
            rows = replace(rows, values=rows.values - level.at(log, channels[index].unit))
        files |= dict.fromkeys(names, log.path.absolute())
        near = _near(area, rows.points)
        left_out += [LeftOut(log.path, line, reason) for line in log.lines[~near].tolist()]
        parts.append(replace(rows, channels=np.full(len(rows), index)).select(near))
    samples = _once_each(parts).by_time()
    if not len(samples):
        raise InputError(f"{paths[0]}: no sample lies in the area; check that both are of one site, in one frame")
    return LoggedSamples(area, samples, channels, sorted(set(left_out)), all(log.timed for log in logs), files)


def read_earlier(path: Path, area: Area, channels: Sequence[SensorTable]) -> Samples:
    """The samples of a run folder or a log that lie in the area, for each channel of a mission that it has."""
    parts, errors = [], []
    for index, channel in enumerate(channels):
        try:
            found = read_logs([path], area, [channel.name])
        except InputError as error:
            errors.append(error)
            if len(channels) > 1:
                continue
            found = read_logs([path], area)
        if _units_differ(unit := found.channels[0].unit, channel.unit):
            raise InputError(
                f"{path}: its values are in {unit}, and the mission's in {channel.unit}; "
                "convert them, or spell both alike"
            )
        rows = found.samples.of_channel(0)
        parts.append(replace(rows, channels=np.full(len(rows), index)))
    if not parts:
        raise errors[0]
    return Samples.join(parts).by_time()


def _find_logs(
    paths: Sequence[Path], values: Sequence[str], columns: Columns, prefer_metres: bool, crs: str | None
) -> list[tuple[str | None, Log]]:
    """Each log with its channel. Among several values, a file need not have them all."""
    if len(values) > MAX_CHANNELS:
        raise InputError(f"{len(values)} values, where a run holds {MAX_CHANNELS}; map them in parts")
    found: list[tuple[str | None, Log]] = []
    errors = {}
    for path in dict.fromkeys(
        path.parent if path.name == "samples.csv" and channels_of(path.parent) else path for path in paths
    ):
        for value in dict.fromkeys(values) or [None]:
            try:
                if path.is_dir():
                    found += _run_logs(path, value, prefer_metres)
                else:
                    found.append((value, read_log(path, value, columns, prefer_metres, crs is not None)))
            except InputError as error:
                errors[path, value] = error
    for (path, value), failure in errors.items():
        if all((path, other) in errors for other in values) or value not in dict(found):
            raise failure
    order = [*values, None]
    return sorted(
        found, key=lambda pair: (order.index(pair[0]) if pair[0] in order else 99, pair[1].path.name == "earlier.csv")
    )


def channels_of(folder: Path) -> dict[Path, SensorTable]:
    """Empty if the summary is lost."""
    with suppress(InputError):
        mission = read_summary(folder / "summary.json").mission
        return dict(zip(mission.folders(folder), mission.channels, strict=True))
    return {}


def _run_logs(folder: Path, value: str | None, prefer_metres: bool) -> Iterator[tuple[str | None, Log]]:
    """A run's tables call their column `value`, and its summary says of what."""
    channels = channels_of(folder) or {folder: SensorTable(period_s=1)}
    wanted = {
        place: sensor
        for place, sensor in channels.items()
        if not value or matches([Heading.of(f"{sensor.name} ({sensor.unit})")], value)
    }
    if not wanted and value != "value":
        raise InputError(
            f"{folder}: no channel `{value}`; it has {', '.join(sensor.name for sensor in channels.values())}"
        )
    timed = not channels_of(folder) or read_summary(folder / "summary.json").duration_s is not None
    for place, sensor in (wanted or {folder: channels[folder]}).items():
        for path in (place / "samples.csv", *place.glob("earlier.csv")):
            if not (path.exists() and path.stat().st_size < 200 and path.read_bytes().count(b"\n") == 1):  # has rows
                log = replace(
                    read_log(path, "value", prefer_metres=prefer_metres),
                    name=sensor.name,
                    unit=sensor.unit,
                    timed=timed,
                )
                yield value or (None if place == folder else sensor.name), log


def _sensor(logs: list[Log]) -> SensorTable:
    """The name and unit that stand for all the logs of a channel."""
    labelled = next((log for log in logs if log.unit), logs[0])
    for log in logs:
        if _units_differ(log.unit, labelled.unit):
            raise InputError(
                f"{log.path}: its values are in {log.unit}, and those of {labelled.path} in {labelled.unit}; "
                "convert one, or map them apart"
            )
    named = {Heading.of(log.name).words: log for log in logs if log.name.casefold() != "value"}
    if len(named) > 1 and not all(log.unit for log in named.values()):
        first, second, *_ = named.values()
        raise InputError(
            f"{second.path}: it holds `{second.name}`, and {first.path} holds `{first.name}`; "
            "give the columns one name if they are one quantity, or map them apart"
        )
    return SensorTable(name=labelled.name, unit=labelled.unit, period_s=1.0)


def _units_differ(one: str, other: str) -> bool:
    return bool(one and other) and usual_unit(one).casefold() != usual_unit(other).casefold()


def _source_names(logs: list[Log]) -> Iterator[tuple[str, ...]]:
    """A name that several logs use is a source for each, since their clocks and water levels may differ."""
    origins = [Path(re.sub(r"/channels/[^/]+(?=/\w+\.csv$)", "", log.path.absolute().as_posix())) for log in logs]
    uses = Counter(
        name
        for name, _ in {(name, origin) for log, origin in zip(logs, origins, strict=True) for name in log.samples.names}
    )
    for log, origin in zip(logs, origins, strict=True):
        where = origin.relative_to(os.path.commonpath(origins)).as_posix()
        yield tuple(f"{name} ({where})" if uses[name] > 1 else name for name in log.samples.names)


def _common_times_s(logs: list[Log]) -> Iterator[Floats]:
    """Dated logs share a clock, which starts with the first. The other files follow one another."""
    spans: dict[Path | None, tuple[float, float]] = {}
    clocks = [None if log.samples.times_s[0] > DATED_S else log.path for log in logs]
    for clock, log in zip(clocks, logs, strict=True):
        low, high = spans.get(clock, (np.inf, -np.inf))
        spans[clock] = min(low, log.samples.times_s.min()), max(high, log.samples.times_s.max())
    starts_s = dict(zip(spans, np.cumsum([0, *(high - low for low, high in spans.values())]), strict=False))
    return (log.samples.times_s - spans[clock][0] + starts_s[clock] for clock, log in zip(clocks, logs, strict=True))


def _in_degrees(log: Log, crs: str) -> Log:
    from pyproj import Transformer

    points = np.column_stack(Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform(*log.samples.points.T))
    if not (placed := (np.abs(points) <= (360, 90)).all(1)).any():
        raise InputError(f"{log.path}: its x and y have no place in {crs[:40]}; check --crs")
    points[~placed] = points[placed][0] + (90, 0)  # far from the rest, so they are left out
    return replace(log, samples=replace(log.samples, points=points), geographic=True)


def _points(log: Log, area: Area) -> Floats:
    if not log.geographic:
        return log.samples.points
    if area.frame is None:
        raise InputError(
            f"{log.path}: it has latitudes and longitudes, but the area has no place on the Earth; "
            "use a boundary or a GeoTIFF, put a .prj file beside the grid, or give its --crs"
        )
    return area.frame.points(log.samples.points)


def _near(area: Area, points: Floats) -> Bools:
    margin_m = _AREA_MARGIN * max(area.size_m)
    east, north = (
        np.abs(points[:, at] - area.origin[at] - side_m / 2) <= side_m / 2 + margin_m
        for at, side_m in enumerate(area.size_m)
    )
    return np.asarray(east & north)


def _once_each(parts: list[Samples]) -> Samples:
    """Without the samples that an earlier part holds too: the same value, at the same place."""
    rows = Samples.join(parts)
    if len(parts) == len(
        np.unique(rows.channels[np.cumsum([len(part) for part in parts if len(part)], dtype=int) - 1])
    ):
        return rows
    order = np.lexsort((rows.points @ (1, 0.618), rows.values, rows.channels))
    differs = (np.diff(rows.values[order]) != 0) | (np.diff(rows.channels[order]) != 0)
    starts = np.append(True, differs | (np.abs(np.diff(rows.points[order], axis=0)).max(1) > _SAME_PLACE_M))
    owners = np.repeat(np.arange(len(parts)), [len(part) for part in parts])[order]
    return rows.select(
        np.sort(order[owners == np.minimum.reduceat(owners, np.flatnonzero(starts))[np.cumsum(starts) - 1]])
    )
