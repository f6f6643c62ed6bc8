"""`fieldswarm map`: a map from samples that anything logged."""

import csv
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from fieldswarm.config.mission import FleetTable, Mission, MissionTable
from fieldswarm.config.settings import suggest
from fieldswarm.desktop.formats.areas import read_area
from fieldswarm.desktop.formats.columns import Columns
from fieldswarm.desktop.formats.levels import Level
from fieldswarm.desktop.formats.logs import LoggedSamples, read_logs, summary_in
from fieldswarm.desktop.formats.rasters import crs_name
from fieldswarm.desktop.formats.tables import LeftOut
from fieldswarm.desktop.runs.folder import new_run_folder, write_run
from fieldswarm.desktop.runs.gis import MOST_CONTOURS, Wishes
from fieldswarm.desktop.runs.run import Run, robot_figures
from fieldswarm.desktop.runs.sheets import as_text
from fieldswarm.desktop.runs.wording import bounded, when, where
from fieldswarm.errors import InputError
from fieldswarm.mapping.model import Known
from fieldswarm.swarm.commands import Status

_LINES_SHOWN = 6
_MOST_TRACK_POINTS = 50_000  # samples.csv has every place


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("samples", nargs="+", type=Path, metavar="LOG", help="tables, NMEA, GPX, .tlog, .BIN, or run folders")
    add("--out", type=Path, metavar="RUN", help="the folder to write (default: a new one in runs/)")
    add("--area", type=Path, metavar="FILE", help="the area to map (default: around the samples)")
    add("--crs", metavar="EPSG:N", help="the coordinate system of x and y, in the logs and in the results")
    add = parser.add_argument_group("columns, by name or by number from 1, if they are in doubt").add_argument
    add("--value", action="append", default=[], metavar="COLUMN", help="what to map; repeat it for several channels")
    for role in Columns._fields:
        add(f"--{role}", metavar="COLUMN")
    add = parser.add_argument_group("what the surveyor knows").add_argument
    add("--level", metavar="FILE|N", help="the water level, as a gauge's record or a number; it is subtracted")
    add("--datum", type=float, default=0.0, metavar="N", help="the level that depths are given from (default 0)")
    add("--shoreline", action="store_true", help="the outline of --area is the water's edge, where the depth is 0")
    add("--trust", action="append", default=[], metavar="LOG", help="a log or robot that the others are levelled to")
    add = parser.add_argument_group("what the client wants").add_argument
    add("--interval", type=float, metavar="N", help="between contours")
    add("--threshold", type=float, action="append", default=[], metavar="N", help="also give the area above this")


def run(arguments: Namespace) -> None:
    _check(arguments)
    if (crs := arguments.crs) and not (crs := crs_name("--crs", crs)):
        raise InputError(f"--crs {arguments.crs}: it has no place on the Earth; give one like EPSG:32615")
    maps = [path / "map.asc" for path in arguments.samples]
    area_path = arguments.area or (maps[0] if len(maps) == 1 and maps[0].exists() else None)
    area = read_area(area_path, 0, crs) if area_path else None
    level = Level(arguments.level, arguments.datum) if arguments.level else None
    print(f"Reading {', '.join(map(str, arguments.samples))}", flush=True)
    columns = Columns(*(getattr(arguments, role) for role in Columns._fields))
    logged = read_logs(arguments.samples, area, arguments.value, columns, crs, level)
    if crs and not logged.area.frame:
        raise InputError(f"{area_path}: this kind of area has no place on the Earth; leave out --crs")
    survey = _as_run(logged, arguments)
    print(
        f"Found {len(logged.samples):,} samples of {', '.join(sensor.name for sensor in logged.channels)}", flush=True
    )
    folder, wishes = new_run_folder(arguments.out, "map"), Wishes(crs, arguments.interval, tuple(arguments.threshold))
    summary = write_run(survey, folder, wishes=wishes, tell=partial(print, flush=True))
    if logged.left_out:
        with (folder / "left_out.csv").open("w", newline="", encoding="utf-8") as file:
            rows = ((as_text(str(path)), line, reason) for path, line, reason in logged.left_out)
            csv.writer(file).writerows([("file", "line", "reason"), *rows])
    width_m, height_m = logged.area.size_m
    print(f"Where: {width_m:,.0f} x {height_m:,.0f} m {where(logged.area.frame)}\nWhen: {when(summary)}")
    if "volume_m3" in summary:
        print(f"Volume: {bounded(summary['volume_m3'], summary['volume_deviation_m3'], 'm³')}, at 95 %")
    if wishes.interval and summary.get("contour_interval") != wishes.interval:
        print(f"Warning: --interval gives over {MOST_CONTOURS} contours, so a wider one was used.")
    for warning in summary["warnings"]:
        print(f"Warning: {warning}")
    print(f"Report: {folder / 'report.html'}")


def _check(arguments: Namespace) -> None:
    if arguments.out:
        new_run_folder(arguments.out, "map")
    if not np.isfinite([arguments.datum, *arguments.threshold]).all():
        raise InputError("--datum and --threshold take finite numbers")
    if arguments.interval is not None and not 0 < arguments.interval < np.inf:
        raise InputError(f"--interval is {arguments.interval:g}; give a number above 0")
    if arguments.shoreline and not arguments.area:
        raise InputError("--shoreline needs the water's outline; give it with --area")
    if arguments.datum and not arguments.level:
        raise InputError("--datum needs the water level of the survey; give it with --level")


def _trusted(words: list[str], logged: LoggedSamples) -> Iterator[str]:
    """Each word is a source's name, or a log or run folder, which stands for all its sources."""
    for word in words:
        path = Path(word).absolute()
        names = [
            name
            for name, file in logged.files.items()
            if word == name or path in (file, file.parent) or word in (file.name, file.stem)
        ]
        if not names:
            raise InputError(f"--trust {word}: no such log or robot; {suggest(word, logged.samples.names)}")
        yield from names


def _describe(left_out: list[LeftOut]) -> list[str]:
    by_cause, sentences = sorted((path, reason, line) for path, line, reason in left_out), []
    for (path, reason), rows in groupby(by_cause, key=lambda row: row[:2]):
        lines = [str(row[2]) for row in rows]
        shown = ", ".join(lines[:_LINES_SHOWN]) + (" and more" if len(lines) > _LINES_SHOWN else "")
        sentences.append(f"Left out {len(lines):,} of {path.name}, for {reason}: line {shown}.")
    return sentences


def _as_run(logged: LoggedSamples, arguments: Namespace) -> Run:
    samples, names = logged.samples, [channel.name.casefold() for channel in logged.channels]
    if len(set(names)) < len(names):
        raise InputError(f"two of the values have one name ({', '.join(names)}); rename a column, or map them apart")
    mission = Mission(
        mission=MissionTable(duration_s=float(np.clip(samples.times_s.max(), 1, 1e9)), return_home=False),
        fleet=FleetTable(speed_m_s=1.0, radius_m=logged.area.cell_m),  # a log does not say, and a map does not ask
        sensor_tables=tuple(logged.channels) if len(names) > 1 else logged.channels[0],
    )
    tracks = samples.of_channel(0)
    tracks = tracks.select(slice(None, None, len(tracks) // _MOST_TRACK_POINTS + 1))
    tracks = replace(tracks, values=np.full(len(tracks), np.nan))
    counts = np.bincount(samples.robots).tolist()
    robots = {
        name: robot_figures(tracks, name, Status(state="done", samples_held=count), False, None)
        for name, count in zip(samples.names, counts, strict=True)
    }
    earlier = list(filter(None, map(summary_in, arguments.samples)))
    known = Known(tuple(_trusted(arguments.trust, logged)), arguments.shoreline, bool(arguments.level))
    notes = [note for summary in earlier for note in summary.notes]
    if len(arguments.samples) == len(earlier) == 1 and (old := earlier[0].known) and not arguments.area:
        known = Known(known.trusted or old.trusted, old.shoreline, known.steady_level or old.steady_level)
    else:
        notes = []
    if arguments.level:
        notes.append(
            f"Depths are given from level {arguments.datum:g}; the water's level was {Path(arguments.level).name}."
        )
    notes += ["The area's outline is the water's edge, at depth 0."] * arguments.shoreline
    notes += [f"The other sources are levelled to {', '.join(known.trusted)}."] * bool(arguments.trust)
    return Run(
        mission, logged.area, samples, tracks, robots, from_logs=True, timed=logged.timed, known=known,
        rehearsal=any(summary.rehearsal for summary in earlier),
        warnings=tuple(_describe(logged.left_out)), notes=tuple(notes),
    )  # fmt: skip
