"""Writes a run folder: its records, its maps and its report."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fieldswarm.area.grid import fill, map_cells
from fieldswarm.desktop.runs import gis
from fieldswarm.desktop.runs.folder import check_unused
from fieldswarm.desktop.runs.gis import Wishes
from fieldswarm.desktop.runs.result import Result, result_on
from fieldswarm.desktop.runs.run import Run
from fieldswarm.desktop.runs.sheets import write_anomalies, write_rows, write_samples, write_tracks
from fieldswarm.desktop.runs.specification import Check, check_specification, failures
from fieldswarm.desktop.runs.summary import fleet_warnings, summarise, write_summary
from fieldswarm.swarm.records import LoggedEvent


def write_run(
    run: Run,
    folder: Path,
    *,
    report: bool = True,
    wishes: Wishes | None = None,
    tell: Callable[[str], None] = lambda _: None,
) -> dict[str, Any]:
    """Write every file of a run, the raw records first, and return its summary. `tell` hears of each step."""
    check_unused(folder)
    places = run.mission.folders(folder)
    frame = run.area.frame
    channels = [run.for_channel(index) for index in range(len(places))]
    for channel, place in zip(channels, places, strict=True):
        place.mkdir(parents=True, exist_ok=True)
        if not run.from_logs:  # whose samples are safe in the logs until the fit has marked them
            write_samples(place / "samples.csv", channel.samples, frame)
        write_tracks(place / "tracks.csv", run.tracks, frame)
        if len(run.drift):
            write_tracks(place / "drift.csv", run.drift, frame)
        if run.events:
            rows = (event._replace(time_s=round(event.time_s, 2)) for event in run.events)
            write_rows(place / "events.csv", LoggedEvent._fields, rows)
        if len(channel.earlier):
            write_samples(place / "earlier.csv", channel.earlier, frame)

    mapped = [_map(channel, place, wishes or Wishes(), tell) for channel, place in zip(channels, places, strict=True)]
    whole = mapped[0][1]
    shared = fleet_warnings(run, whole["robots"])
    own = []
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


def _map(
    run: Run, folder: Path, wishes: Wishes, tell: Callable[[str], None]
) -> tuple[Result | None, dict[str, Any], Check | None]:
    """Fit, write and summarise one channel's map."""
    sensor = run.mission.sensor
    frame = run.area.frame
    result = None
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
        tracks = [(run.tracks.of_robot(name).points, {"robot": name}) for name in run.tracks.names]
        gis.write_lines(folder / "tracks.geojson", frame, tracks)
    if rows := summary.get("stage_storage"):
        lines = [",".join(rows[0]), *(",".join(f"{value:.8g}" for value in row.values()) for row in rows)]
        (folder / "stage_storage.csv").write_text("\n".join(lines) + "\n", encoding="utf-8")
    return result, summary, check
