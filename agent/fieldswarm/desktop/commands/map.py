"""`fieldswarm map`: a map from samples that anything logged."""

import csv
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from fieldswarm.config.mission import FleetTable, Mission, MissionTable
from fieldswarm.desktop.formats.areas import read_area
from fieldswarm.desktop.formats.columns import Columns
from fieldswarm.desktop.formats.levels import Level
from fieldswarm.desktop.formats.logs import LoggedSamples, read_logs
from fieldswarm.desktop.formats.rasters import crs_name
from fieldswarm.desktop.formats.tables import LeftOut
from fieldswarm.desktop.runs.folder import new_run_folder, write_run
from fieldswarm.desktop.runs.run import Run, robot_figures
from fieldswarm.desktop.runs.sheets import as_text
from fieldswarm.errors import InputError

_LINES_SHOWN = 6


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


def run(arguments: Namespace) -> None:
    if arguments.out:
        new_run_folder(arguments.out, "map")
    if (crs := arguments.crs) and not (crs := crs_name("--crs", crs)):
        raise InputError(f"--crs {arguments.crs}: it has no place on the Earth; give one like EPSG:32615")
    area = read_area(arguments.area, crs=crs) if arguments.area else None
    level = Level(arguments.level, arguments.datum) if arguments.level else None
    print(f"Reading {', '.join(map(str, arguments.samples))}", flush=True)
    columns = Columns(*(getattr(arguments, role) for role in Columns._fields))
    logged = read_logs(arguments.samples, area, arguments.value, columns, crs, level)
    names = ", ".join(channel.name for channel in logged.channels)
    print(f"Found {len(logged.samples):,} samples of {names}", flush=True)
    survey = replace(_as_run(logged), warnings=tuple(_describe(logged.left_out)))
    folder = new_run_folder(arguments.out, "map")
    summary = write_run(survey, folder, tell=partial(print, flush=True))
    if logged.left_out:
        with (folder / "left_out.csv").open("w", newline="", encoding="utf-8") as file:
            rows = ((as_text(str(path)), line, reason) for path, line, reason in logged.left_out)
            csv.writer(file).writerows([("file", "line", "reason"), *rows])
    for warning in summary["warnings"]:
        print(f"Warning: {warning}")
    print(f"Report: {folder / 'report.html'}")


def _describe(left_out: list[LeftOut]) -> list[str]:
    by_cause, sentences = sorted((path, reason, line) for path, line, reason in left_out), []
    for (path, reason), rows in groupby(by_cause, key=lambda row: row[:2]):
        lines = [str(row[2]) for row in rows]
        shown = ", ".join(lines[:_LINES_SHOWN]) + (" and more" if len(lines) > _LINES_SHOWN else "")
        sentences.append(f"Left out {len(lines):,} of {path.name}, for {reason}: line {shown}.")
    return sentences


def _as_run(logged: LoggedSamples) -> Run:
    samples, names = logged.samples, [channel.name.casefold() for channel in logged.channels]
    if len(set(names)) < len(names):
        raise InputError(f"two of the values have one name ({', '.join(names)}); rename a column, or map them apart")
    mission = Mission(
        mission=MissionTable(duration_s=float(np.clip(samples.times_s.max(), 1, 1e9)), return_home=False),
        fleet=FleetTable(speed_m_s=1.0, radius_m=logged.area.cell_m),  # a log does not say, and a map does not ask
        sensor_tables=tuple(logged.channels) if len(names) > 1 else logged.channels[0],
    )
    tracks = samples.of_channel(0)
    tracks = replace(tracks, values=np.full(len(tracks), np.nan))
    counts = np.bincount(samples.robots).tolist()
    robots = {
        name: robot_figures(tracks, name, count, 0, False) for name, count in zip(samples.names, counts, strict=True)
    }
    return Run(mission, logged.area, samples, tracks, robots, from_logs=True, timed=logged.timed)
