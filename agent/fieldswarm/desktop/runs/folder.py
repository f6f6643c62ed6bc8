"""Writes and reads the run folder."""

import itertools
import os
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace as with_keys

from fieldswarm.area.grid import fill, map_cells
from fieldswarm.config.mission import Mission
from fieldswarm.desktop.formats.areas import read_area
from fieldswarm.desktop.formats.depths import positive_down
from fieldswarm.desktop.formats.summaries import Summary, read_summary, summary_in
from fieldswarm.desktop.runs import gis
from fieldswarm.desktop.runs.gis import Wishes
from fieldswarm.desktop.runs.result import Result, result_on
from fieldswarm.desktop.runs.run import Run
from fieldswarm.desktop.runs.sheets import (
    read_rows,
    read_sheet,
    write_anomalies,
    write_rows,
    write_samples,
    write_tracks,
)
from fieldswarm.desktop.runs.specification import Check, check_specification, failures
from fieldswarm.desktop.runs.summary import fleet_warnings, summarise, write_summary
from fieldswarm.errors import InputError
from fieldswarm.swarm.records import LoggedEvent, Samples

_RUN_FILES = (
    "samples.csv", "tracks.csv", "earlier.csv", "left_out.csv", "summary.json", "report.html",
    "contours.geojson", "tracks.geojson", "channels", "map.xyz", "stage_storage.csv", "anomalies.csv", "events.csv",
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
    run: Run,
    folder: Path,
    *,
    report: bool = True,
    wishes: Wishes | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Write every file of a run, the raw records first, and return its summary. `tell` hears of each step."""
    _check_unused(folder)
    places, frame = run.mission.folders(folder), run.area.frame
    channels = [run.for_channel(index) for index in range(len(places))]
    for channel, place in zip(channels, places, strict=True):
        place.mkdir(parents=True, exist_ok=True)
        if not run.from_logs:  # whose samples are safe in the logs until the fit has marked them
            write_samples(place / "samples.csv", channel.samples, frame)
        write_tracks(place / "tracks.csv", run.tracks, frame)
        if run.events:
            rows = (event._replace(time_s=round(event.time_s, 2)) for event in run.events)
            write_rows(place / "events.csv", LoggedEvent._fields, rows)
        if len(channel.earlier):
            write_samples(place / "earlier.csv", channel.earlier, frame)

    mapped = [_map(channel, place, wishes or Wishes(), tell) for channel, place in zip(channels, places, strict=True)]
    whole = mapped[0][1]
    shared, own = fleet_warnings(run, whole["robots"]), []
    for channel, (_, summary, _) in zip(channels, mapped, strict=True):
        own += [f"{channel.mission.sensor.name}: " * (len(channels) > 1) + line for line in summary["warnings"]]
        summary["warnings"][:0] = shared
    whole |= {"warnings": shared + own, "mission": msgspec.to_builtins(run.mission)}
    for (_, summary, _), place in zip(mapped, places, strict=True):
        write_summary(summary, place / "summary.json")
    if report:
        tell("Drawing the report")
        from fieldswarm.desktop.report.report import Channel, render_report

        html = render_report(run, [Channel(channel, *made) for channel, made in zip(channels, mapped, strict=True)])
        for place in places:
            (place / "report.html").write_text(html, encoding="utf-8")
    return whole


def read_run(folder: Path) -> Run:
    """A run folder of any release, with all its channels. Its area is the map's."""
    if not (folder / "summary.json").exists():
        raise InputError(f"{folder}: not a run folder; name one that `simulate`, `emulate` or `map` wrote")
    summary = read_summary(folder / "summary.json")
    places = summary.mission.folders(folder)
    maps = [place / "map.asc" for place in places if (place / "map.asc").exists()]
    if not maps:
        raise InputError(f"{folder}: this run has no map, since it took no sample")
    return Run(
        summary.mission,
        read_area(maps[0]),
        _all_channels(summary.mission, [read_sheet(place / "samples.csv") for place in places], folder),
        read_sheet(folder / "tracks.csv"),
        summary.robots,
        earlier=_all_channels(
            summary.mission,
            [read_sheet(path) if (path := p / "earlier.csv").exists() else Samples() for p in places],
            folder,
        ),
        from_logs=summary.from_logs,
        redrawn=summary.redrawn,
        outline_given=summary.outline_given,
        timed=summary.duration_s is not None,
        rehearsal=summary.rehearsal,
        warnings=summary.run_warnings,
        events=read_rows(folder / "events.csv", LoggedEvent),
        notes=summary.notes,
        known=summary.known,
    )


def with_history(run: Run, sources: list[Path]) -> Run:
    """A new map keeps what went wrong in the runs among its sources, and a single run's robots and events."""
    warnings: list[str] = []
    for folder in sources:
        if (old := summary_in(folder)) is None:
            continue
        if len(sources) > 1:
            lost = [f"{name} was lost." for name, robot in old.robots.items() if robot.get("lost")]
            warnings += [f"{folder.name}: {warning}" for warning in (*old.run_warnings, *lost)]
            continue
        warnings += old.run_warnings
        if old.redrawn or not old.from_logs:
            run = _with_fleet(run, old, folder)
    return replace(run, warnings=tuple(dict.fromkeys([*warnings, *run.warnings])))


def _with_fleet(run: Run, old: Summary, folder: Path) -> Run:
    """In another frame than the old one, the samples stand in for the tracks."""
    same_frame = old.crs == (run.area.frame and run.area.frame.crs)
    table = with_keys(run.mission.mission, return_home=old.mission.mission.return_home)
    stale = () if same_frame else ("x_m", "y_m")
    return replace(
        run,
        mission=with_keys(run.mission, mission=table),
        tracks=read_sheet(folder / "tracks.csv") if same_frame and (folder / "tracks.csv").exists() else run.tracks,
        robots={name: {key: own[key] for key in own if key not in stale} for name, own in old.robots.items()},
        events=read_rows(folder / "events.csv", LoggedEvent),
        redrawn=True,
    )


def _all_channels(mission: Mission, parts: list[Samples], folder: Path) -> Samples:
    """Release 0.2.0 kept the sign of a log's depths."""
    rows = []
    for index, (part, sensor) in enumerate(zip(parts, mission.channels, strict=True)):
        values = positive_down(part.values, sensor, folder, part.levels)
        rows.append(replace(part, values=values, channels=np.full(len(part), index)))
    return Samples.join(rows).by_time()


def _check_unused(folder: Path) -> None:
    for name in _RUN_FILES:
        if (folder / name).exists():
            raise InputError(
                f"{folder}: it already holds a run's {name}, which is never overwritten; choose another --out"
            )


def _map(
    run: Run, folder: Path, wishes: Wishes, tell: Callable[[str], None]
) -> tuple[Result | None, dict[str, Any], Check | None]:
    """Fit, write and summarise one channel's map."""
    sensor, frame, result = run.mission.sensor, run.area.frame, None
    if run.mission.mission.kind == "patrol" or np.isfinite(np.append(run.samples.values, run.earlier.values)).any():
        tell(f"Fitting the map of {sensor.name}")
        result = result_on(run, map_cells(run.area))
    if run.from_logs or (result and result.estimate.rejected is not None):
        write_samples(folder / "samples.csv", run.samples, frame, result.estimate.rejected if result else None)
    summary = summarise(run, result, wishes)
    check = None
    if run.mission.mission.specification:
        check = check_specification(run, result.estimate.rejected if result else None)
        summary["specification"] = check.requirements
        summary["warnings"][:0] = failures(run, check)
        if run.mission.mission.anomaly_over:
            write_anomalies(folder / "anomalies.csv", check.anomalies, frame)
    if result:
        gis.write_grids({"map": result.mean, "uncertainty": result.deviation}, folder, frame, sensor, wishes.crs)
    if result and frame:
        surveyed = fill(result.cells, np.where(result.surveyed, result.estimate.mean, np.nan))
        gis.write_contours(surveyed, summary["contour_interval"], folder / "contours.geojson", frame, sensor)
        gis.write_tracks(run.tracks, folder / "tracks.geojson", frame)
    if rows := summary.get("stage_storage"):
        lines = [",".join(rows[0]), *(",".join(f"{value:.8g}" for value in row.values()) for row in rows)]
        (folder / "stage_storage.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return result, summary, check
