"""Writes the run folder."""

import itertools
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from fieldswarm.errors import InputError
from fieldswarm.area.grids import map_cells, write_asc
from fieldswarm.desktop.runs.result import Result, result_on
from fieldswarm.desktop.runs.run import Run
from fieldswarm.desktop.runs.sheets import write_sheet
from fieldswarm.desktop.runs.summary import summarise, write_summary

_RUN_FILES = (
    "samples.csv", "tracks.csv", "earlier.csv", "left_out.csv", "summary.json", "report.html",
    "contours.geojson", "tracks.geojson",
    *(f"{name}.{kind}" for name in ("map", "uncertainty") for kind in ("asc", "tif", "prj")),
)  # fmt: skip


def new_run_folder(out: Path | None, stem: str) -> Path:
    """Where a run will go. Ask before the mission, so that a bad folder costs nothing."""
    if out is not None:
        _check_unused(out)
        nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise InputError(f"{nearest}: not a folder that you can write in; choose another --out")
        return out
    name = f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    folders = (Path("runs", f"{name}-{count}" if count > 1 else name) for count in itertools.count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir(parents=True)
    return folder


def write_run(
    run: Run, folder: Path, *, report: bool = True, tell: Callable[[str], None] = lambda _: None
) -> dict[str, Any]:
    """Write every file of a run, the raw records first, and return its summary. `tell` hears of each step."""
    _check_unused(folder)
    folder.mkdir(parents=True, exist_ok=True)
    frame = run.area.frame
    write_sheet(folder / "samples.csv", run.samples, {"value": run.samples.values}, frame)
    write_sheet(folder / "tracks.csv", run.tracks, {"heading_rad": run.tracks.values.round(4)}, frame)
    if len(run.earlier):
        write_sheet(folder / "earlier.csv", run.earlier, {"value": run.earlier.values}, frame)

    result = None
    if run.mission.mission.kind == "patrol" or np.isfinite(np.append(run.samples.values, run.earlier.values)).any():
        tell("Fitting the map")
        result = result_on(run, map_cells(run.area))
        tell("Writing the map")
        _write_maps(run, result, folder)
    summary = summarise(run, result)
    write_summary(summary, folder / "summary.json")
    if report:
        from fieldswarm.desktop.report.report import render_report

        tell("Drawing the report")
        (folder / "report.html").write_text(render_report(run, result, summary), encoding="utf-8")
    return summary


def _check_unused(folder: Path) -> None:
    for name in _RUN_FILES:
        if (folder / name).exists():
            raise InputError(
                f"{folder}: it already holds a run's {name}, which is never overwritten; choose another --out"
            )


def _write_maps(run: Run, result: Result, folder: Path) -> None:
    frame, grids = run.area.frame, {"map": result.mean, "uncertainty": result.deviation}
    for name, grid in grids.items():
        write_asc(grid, folder / f"{name}.asc")
    if result.chart.rejected is not None:
        columns = {"value": run.samples.values, "rejected": result.chart.rejected.astype(int)}
        write_sheet(folder / "samples.csv", run.samples, columns, frame)
    if frame:
        from fieldswarm.desktop.runs import gis

        for name, grid in grids.items():
            gis.write_geotiff(grid, folder / f"{name}.tif", frame, run.mission.sensor)
        gis.write_contours(grids["map"], folder / "contours.geojson", frame, run.mission.sensor)
        gis.write_tracks(run.tracks, folder / "tracks.geojson", frame)
