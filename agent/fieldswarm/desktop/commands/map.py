"""`fieldswarm map`: a map from samples that anything logged."""

import csv
from argparse import ArgumentParser, Namespace
from functools import partial
from itertools import groupby
from pathlib import Path

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.config.mission import FleetTable, Mission, MissionTable, SensorTable
from fieldswarm.desktop.formats.log import Columns, LeftOut
from fieldswarm.desktop.formats.logs import Survey, count_reasons, read_survey
from fieldswarm.desktop.runs.folder import new_run_folder, write_run
from fieldswarm.desktop.runs.run import Review, Run
from fieldswarm.desktop.runs.sheets import as_text
from fieldswarm.swarm.records import Samples

_LINES_SHOWN = 6


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("samples", nargs="+", type=Path, metavar="SAMPLES", help="CSV or NMEA logs, or run folders")
    parser.add_argument("--out", type=Path, metavar="RUN", help="the folder to write (default: a new one in runs/)")
    parser.add_argument("--area", type=Path, metavar="FILE", help="the area to map (default: around the samples)")
    for role in Columns._fields:
        parser.add_argument(f"--{role}", metavar="COLUMN", help=f"the column of the {role}, if it is in doubt")


def run(arguments: Namespace) -> None:
    if arguments.out:
        new_run_folder(arguments.out, "map")
    area = Area.load(arguments.area) if arguments.area else None
    print(f"Reading {', '.join(map(str, arguments.samples))}", flush=True)
    survey = read_survey(arguments.samples, area, Columns(*(getattr(arguments, role) for role in Columns._fields)))
    _tell_left_out(survey.left_out)
    width_m, height_m = survey.area.size_m
    print(f"Found {len(survey.samples):,} samples of {survey.name} over {width_m:,.0f} x {height_m:,.0f} m", flush=True)
    folder = new_run_folder(arguments.out, "map")
    summary = write_run(_as_run(survey), folder, tell=partial(print, flush=True))
    if survey.left_out:
        with (folder / "left_out.csv").open("w", newline="", encoding="utf-8") as file:
            rows = ((as_text(str(path)), line, reason) for path, line, reason in survey.left_out)
            csv.writer(file).writerows([("file", "line", "reason"), *rows])
    if summary.get("rejected"):
        print(f"{summary['rejected']:,} readings contradict their neighbours; samples.csv marks them `rejected`")
    print(f"Report: {folder / 'report.html'}")


def _tell_left_out(left_out: list[LeftOut]) -> None:
    by_cause = sorted((path, reason, line) for path, line, reason in left_out)
    for (path, reason), rows in groupby(by_cause, key=lambda row: row[:2]):
        lines = [str(row[2]) for row in rows]
        shown = ", ".join(lines[:_LINES_SHOWN]) + (", ..." if len(lines) > _LINES_SHOWN else "")
        print(f"Left out {len(lines):,} of {path.name}, for {reason}: line {shown}")


def _as_run(survey: Survey) -> Run:
    samples = survey.samples
    mission = Mission(
        mission=MissionTable(duration_s=float(np.clip(samples.times_s.max(), 1, 1e9)), return_home=False),
        fleet=FleetTable(speed_m_s=1.0, radius_m=survey.area.cell_m),  # a log does not say, and a map does not ask
        sensor_tables=SensorTable(name=survey.name, unit=survey.unit, period_s=1.0),
    )
    robots = {}
    for index, name in enumerate(samples.names):
        points = samples.points[samples.robots == index]
        distance_m = float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())
        robots[name] = {"samples_held": len(points), "distance_m": distance_m, "bytes_sent": 0, "lost": False}
    tracks = Samples(samples.times_s, samples.robots, samples.points, np.full(len(samples), np.nan), samples.names)
    figures = {"left_out": count_reasons(survey.left_out)} if survey.left_out else {}
    return Run(
        mission, survey.area, samples, tracks, robots, Review(figures=figures), from_logs=True, timed=survey.timed
    )
