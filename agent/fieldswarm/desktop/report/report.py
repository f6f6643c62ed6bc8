"""report.html: what a run found, on one page that opens offline."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from fieldswarm.area.grid import fill, free_centres
from fieldswarm.desktop.report.page import gallery, heading, page, paragraph, spell, table, tiles
from fieldswarm.desktop.report.plots import line_plot, map_plot, track_plot
from fieldswarm.desktop.runs.result import Result, progress, read_map
from fieldswarm.desktop.runs.run import Run

_UNITS = {"_m": " (m)", "_s": " (s)", "_m2": " (m²)"}


def render_report(run: Run, result: Result | None, summary: dict[str, Any]) -> str:
    mission, frame = run.mission.mission, run.area.frame
    place = f"in {frame.crs}" if frame and frame.crs.startswith("EPSG") else "in the area's own frame"
    source = "Made from logs" if run.from_logs else f"Method: {mission.method}"
    parts = [
        paragraph(f"{source}. Area: {spell(run.area.free_m2)} m². Coordinates are metres {place}."),
        tiles(_headlines(run, summary)),
    ]
    if summary["warnings"]:
        parts += [heading("Warnings"), *map(paragraph, summary["warnings"])]
    if result is None:
        parts += [heading("No map"), paragraph("No sample was taken.")]
    else:
        parts += [heading("Maps"), gallery(_maps(run, result))]
        if curves := list(_curves(run, result)):
            parts += [heading("Progress"), gallery(curves)]
    if run.from_logs:
        counts = ([name, robot["samples_held"], robot["distance_m"]] for name, robot in run.robots.items())
        parts += [heading("Sources"), table(["Source", "Samples", "Distance (m)"], counts)]
    elif run.robots:
        keys = list(dict.fromkeys(key for robot in run.robots.values() for key in robot))
        rows = ([name, *map(robot.get, keys)] for name, robot in run.robots.items())
        parts += [heading("Robots"), table(["Robot", *map(_label, keys)], rows)]
    if figures := (result.estimate.figures if result else {}) | run.review.figures:
        parts += [heading("Details"), table(["Figure", "Value"], ((_label(k), v) for k, v in figures.items()))]
    return page("Patrol report" if mission.kind == "patrol" else f"Map of {run.mission.sensor.name}", *parts)


def _label(key: str) -> str:
    suffix = next((suffix for suffix in _UNITS if key.endswith(suffix)), "")
    return key.removesuffix(suffix).replace("_", " ").capitalize() + _UNITS.get(suffix, "")


def _headlines(run: Run, summary: dict[str, Any]) -> dict[str, object]:
    minutes, seconds = divmod(round(summary["duration_s"] or 0), 60)
    figures = {"Samples": summary["samples"], "Rejected": summary.get("rejected")}
    figures["Sources" if run.from_logs else "Robots"] = len(run.robots)
    figures["Duration"] = f"{minutes} min {seconds} s" if summary["duration_s"] else None
    for label, key in (("Mean uncertainty (1σ)", "mean_uncertainty"), ("True error (rms)", "rms_error")):
        figures[label] = f"{spell(summary[key])} {run.mission.sensor.unit}" if key in summary else None
    return {label: value for label, value in figures.items() if value is not None}


def _maps(run: Run, result: Result) -> Iterator[str]:
    unit, cells = run.mission.sensor.unit, result.cells
    truth = None if run.review.truth is None else read_map(run.review.truth, free_centres(cells))
    shown = result.estimate.mean if truth is None else np.concatenate([result.estimate.mean, truth])
    limits = float(np.nanmin(shown)), float(np.nanmax(shown))
    yield map_plot("Estimate", result.mean, unit, limits=limits)
    yield map_plot("Uncertainty (one standard deviation)", result.deviation, unit, "magma")
    if len(run.tracks):
        yield track_plot("Tracks, each from its dot", result.mean, run.tracks)
    if truth is not None and np.isfinite(truth).any():
        yield map_plot("Truth", fill(cells, truth), unit, limits=limits)
        error = result.estimate.mean - truth
        worst = float(np.nanpercentile(abs(error), 99.5))
        yield map_plot("Estimate minus truth", fill(cells, error), unit, "blue to red", (-worst, worst))
    for title, values in result.estimate.layers.items():
        yield map_plot(title, fill(cells, values))
    for title, grid in run.review.layers.items():
        yield map_plot(title, grid)


def _curves(run: Run, result: Result) -> Iterator[str]:
    times_s, counts, deviations, errors = progress(run, result).T
    known = np.isfinite(errors).any() and run.mission.mission.kind == "map"  # a patrol's truth changes as it goes
    lines = {"mean uncertainty": deviations} | ({"error (rms)": errors} if known else {})
    subject = "Error and uncertainty" if known else "Uncertainty"
    if len(times_s) > 1:
        for name, x, label in [("time", times_s, "time (s)")] * run.timed + [("samples", counts, "samples")]:
            against = {line: (x, y) for line, y in lines.items()}
            yield line_plot(f"{subject} against {name}", against, label, run.mission.sensor.unit)
    for curve in [*run.review.curves, *([run.traffic] if run.traffic else [])]:
        yield line_plot(curve.title, {name: (curve.times_s, y) for name, y in curve.lines.items()}, "time (s)")
