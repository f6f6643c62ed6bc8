"""report.html: the answer first, then what went wrong, then the engineering, on one page that opens offline."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fieldswarm.area.grid import fill, free_centres
from fieldswarm.arrays import Point
from fieldswarm.desktop.report.colours import PATROL_SCHEMES
from fieldswarm.desktop.report.page import gallery, heading, page, paragraph, table, tiles, warning_list
from fieldswarm.desktop.report.plots import Mark, chart, gap_map, line_plot, small_map, track_map
from fieldswarm.desktop.runs.events import zones_in
from fieldswarm.desktop.runs.gis import zone_outlines
from fieldswarm.desktop.runs.result import Result, progress, read_map
from fieldswarm.desktop.runs.run import Run
from fieldswarm.desktop.runs.specification import Check
from fieldswarm.desktop.runs.wording import (
    STATES,
    amount,
    bounded,
    clock,
    counted,
    duration,
    page_title,
    patrol_caption,
    place,
    requirement,
    volume,
    when,
    where,
)

_RED = "#c5221f"
_ORANGE = "#e8590c"
_BLACK = "#1c2430"
_MOST_ANOMALIES = 200
_MOST_EVENTS = 60
_ROUTINE = ("start", "preparing", "working", "paused", "homing", "home", "done")
_MOST_ROWS = 30  # of a table of places
# By summary.json's key: the name, the unit (None for the sensor's) and the meaning.
_CHECKS = {
    "sensor_noise": ("Sensor noise", None, "The scatter of single readings (rms), learnt from the samples."),
    "cross_validated_error": ("Prediction error", None, "Of whole passes, when predicted from the rest (rms)."),
    "crossovers": ("Track crossings", "", "Places that were measured twice, on different passes."),
    "crossover_difference": ("Difference at crossings", None, "Between the two raw readings (rms)."),
    "crossover_difference_without_offsets": ("The same, corrected", None, "For offsets, level and heading."),
    "rejected": ("Readings left out", "", "They are not in the map. samples.csv keeps them, marked as rejected."),
    "mean_uncertainty": ("Mean uncertainty", None, "The map's standard deviation, averaged over the whole area."),
    "rms_error": ("True error", None, "The map minus the simulated truth (rms). Lower is better."),
    "error": ("Relative error", "", "The true error over the truth's own spread. A flat map scores 1."),
    "patrol_cell_m": ("Cell size", "m", "The patrol keeps one estimate for each square of this side."),
}
_DOUBTS = {
    "hazards": ("Possible hazards", "The sounder read far less than the ground around: a rock, a wreck, weed or fish."),
    "unconfirmed": ("Seen by one pass only", "It may be real or a fault of the sensor. Another pass would tell."),
}


class Channel(NamedTuple):
    run: Run  # with this channel alone
    result: Result | None
    summary: dict[str, Any]
    check: Check | None = None


def render_report(run: Run, channels: Sequence[Channel]) -> str:
    """The first channel's summary is the whole run's."""
    summary = channels[0].summary
    frame = run.area.frame
    patrol = run.mission.mission.kind == "patrol"
    team = counted(len(run.robots), "robot" if run.by_fleet else "source")
    time = f" in {duration(summary['duration_s'])}" if summary["duration_s"] else ""
    site = f", {where(frame)}" if frame else ""
    parts = [
        paragraph(f"{_date(run, summary)}{site}. {counted(len(run.samples), 'sample')} from {team}{time}.", "answer")
    ]
    for channel in channels:
        parts += _specification(channel, len(channels) > 1)
    lost = [name for name, robot in summary["robots"].items() if robot.get("lost")]
    if count := len(summary["warnings"]):
        gist = f"{', '.join(lost)} {'was' if len(lost) == 1 else 'were'} lost. " * bool(lost)
        parts.append(warning_list([f"{gist}See {counted(count, 'warning')} under “What went wrong”."]))
    for channel in channels:
        parts += [heading(channel.run.mission.sensor.name)] * (len(channels) > 1)
        parts += _answer(channel, summary)
    for channel in channels:
        if "peaks" in channel.summary:
            parts += [heading(f"Tables of {channel.run.mission.sensor.name}")] * (len(channels) > 1)
            parts.append(_anomalies(channel))
            parts.append(gallery(_tables(channel.run, channel.summary)))
    parts.append(heading("What went wrong"))
    if count:
        parts.append(warning_list(summary["warnings"]))
    elif not any(event.event == "held" for event in run.events):
        parts.append(paragraph("No fault was found" + " in the readings" * (run.by_fleet and not run.events) + "."))
    parts.append(_events(run))
    parts += [_corrections(channel, len(channels) > 1) for channel in channels]
    parts += [heading("Appendix"), _robots(run, summary)]
    for channel in channels:
        parts += _appendix(channel, len(channels) > 1, channel is channels[0]) if channel.result else []
    names = ", ".join(sensor.name for sensor in run.mission.channels)
    return page(
        page_title(f"{'patrol' if patrol else 'survey'} of {names}", run.mission), *parts, rehearsal=run.rehearsal
    )


def _date(run: Run, summary: dict[str, Any]) -> str:
    now = datetime.now(UTC)
    today = f"{now.day} {now:%B %Y}"
    if run.rehearsal:
        return f"Rehearsed on {today}"
    return when(summary) if summary["started_utc"] else f"Undated samples, mapped on {today}"


def coordinates_note(run: Run) -> str:
    if (frame := run.area.frame) is None:
        return "Coordinates are metres in the area's own frame, which has no place on the Earth."
    system = frame.crs if frame.crs.startswith("EPSG") else "the area's own projection"
    return f"Coordinates are metres in {system}, and degrees in WGS 84."


def _events(run: Run) -> str:
    """Orders and troubles, and how each trouble ended."""
    rows = []
    troubled: set[str] = set()
    for time_s, robot, kind, event, reason, _ in run.events:
        if event not in _ROUTINE or (kind == "order" and event != "start") or (kind == "state" and robot in troubled):
            words = f"Order: {event}" if kind == "order" else STATES.get(event, event)
            rows.append([clock(time_s), robot or "all", words + f" ({reason})" * bool(reason)])
        if kind == "state":
            troubled = troubled - {robot} if event in _ROUTINE else troubled | {robot}
    note = "In minutes and seconds from the start. events.csv has every event."
    if len(rows) > _MOST_EVENTS:
        note += f" These are the first {_MOST_EVENTS} of {len(rows):,}."
    return table("Orders and incidents", note, ["Time", "Robot", "Event"], rows[:_MOST_EVENTS], prose=True)


def _specification(channel: Channel, named: bool) -> Iterator[str]:
    run, _, _, check = channel
    if check is None:
        return
    sensor = run.mission.sensor
    rows = [
        ["PASS" if outcome["passed"] else "FAIL", *requirement(key, outcome, sensor.unit)]
        for key, outcome in check.requirements.items()
    ]
    met = all(outcome["passed"] for outcome in check.requirements.values())
    title = f"The specification is {'met' if met else 'NOT met'}" + f" for {sensor.name}" * named
    yield table(title, "", ["Result", "Requirement", "Asked", "Reached"], rows, prose=True)
    if check.gaps.any() or not check.requirements.get("edge_line", {"passed": True})["passed"]:
        gaps = replace(check.ground, free=check.gaps)
        yield gap_map("What is still to be surveyed", run.area, run.samples.after(run.earlier), gaps, check.missed_rim)


def _anomalies(channel: Channel) -> str:
    unit = channel.run.mission.sensor.unit
    frame = channel.run.area.frame
    anomalies = channel.check.anomalies if channel.check else []
    rows = [
        [str(number), amount(own.size, unit), place({"x_m": own.place.real, "y_m": own.place.imag}, frame),
         f"± {amount(2 * own.deviation_m, 'm', own.deviation_m * 10)}", str(own.passes)]
        for number, own in enumerate(anomalies[:_MOST_ANOMALIES], 1)
    ]  # fmt: skip
    note = f"The largest departure that was read, and the place at 95 %. anomalies.csv lists all {len(anomalies):,}."
    return table("Anomalies", note, ["", "Size", "Place", "Within", "Passes"], rows)


def _answer(channel: Channel, whole: dict[str, Any]) -> Iterator[str]:
    run, result, summary, _ = channel
    if result is None:
        yield paragraph("No sample was taken, so there is no map.")
        return
    lost = [robot for robot in whole["robots"].values() if robot.get("lost") and robot.get("x_m") is not None]
    marks = [Mark("last place of a lost robot", "●", _RED, _points(lost))]
    zones = [line for zone in zones_in(run.events) if zone.rings for line in zone_outlines(zone)]
    draw = partial(chart, grid=result.mean, frame=run.area.frame, zones=zones, stamp="REHEARSAL" * run.rehearsal)
    if run.mission.mission.kind == "map":
        yield from _survey(channel, marks, draw)
        return
    if score := run.review.score:
        others = [(name, amount(value, score.unit), "") for name, value in score.beside.items()]
        yield tiles([(score.name, amount(summary["score"], score.unit), score.better), *others])
        yield paragraph(score.meaning)
    yield draw(patrol_caption(run.mission), colours=PATROL_SCHEMES[run.mission.patrol.readings or "waits"], marks=marks)
    yield paragraph(coordinates_note(run), "note")


def _points(spots: Iterable[dict[str, Any]]) -> list[Point]:
    return [(spot["x_m"], spot["y_m"]) for spot in spots]


def _survey(channel: Channel, marks: list[Mark], draw: Callable[..., str]) -> Iterator[str]:
    run, result, summary, check = channel
    assert result is not None
    sensor = run.mission.sensor
    unit = sensor.unit
    depth = "volume_m3" in summary
    accuracy = summary["accuracy_95"]
    upside_down = depth and summary["peaks"][0]["value"] < 0
    top, bottom = (summary[key] for key in ("highest", "lowest")[:: -1 if upside_down else 1])
    extremes = [("Deepest", "▼", top), ("Shallowest", "▲", bottom)]
    if not depth:
        extremes = [("Highest", "▲", top), ("Lowest", "▼", bottom)]
    figures = [_volume_tile(summary)] if depth else []
    for name, symbol, spot in extremes:
        spelt = amount(spot["value"], unit, 3 * accuracy)
        figures.append((name, spelt, place(spot, run.area.frame)))
        marks.append(Mark(name.lower(), symbol, _BLACK, _points([spot]), [spelt.removesuffix(unit).strip()]))
    surveyed = f"{summary.get('surveyed_share', 1):.0%} of it surveyed"
    figures.append(("Area" if run.outline_given else "Area mapped", amount(summary["area_m2"], "m²"), surveyed))
    yield tiles([*figures, ("Accuracy", f"± {amount(accuracy, unit, accuracy)}", "at 95 %")])

    marks.append(Mark("possible hazard", "✕", _ORANGE, _points(summary.get("hazards", []))))
    marks.append(Mark("seen by one pass only", "◆", _ORANGE, _points(summary.get("unconfirmed", []))))
    places = [(own.place.real, own.place.imag) for own in (check.anomalies[:_MOST_ANOMALIES] if check else [])]
    marks.append(Mark("anomaly", "·", _RED, places, [str(number + 1) for number in range(_MOST_ROWS)]))
    interval = summary["contour_interval"]
    near = f" (no reading within {amount(within_m, 'm')})" if (within_m := summary.get("surveyed_within_m")) else ""
    yield draw(
        sensor.name + f" ({unit})" * bool(unit) + f", with contours every {interval:.12g} {unit}",
        colours="water upside down" if upside_down else "water" if depth else "field",
        interval=interval,
        hatched=(f"not surveyed{near}: the map is a guess", fill(result.cells, np.where(result.surveyed, 0.0, 1.0))),
        marks=marks,
    )
    if depth and not run.outline_given:
        yield paragraph(volume(summary))
    yield paragraph(
        "At 19 in 20 places on the surveyed ground, the map is expected to be within "
        f"{amount(accuracy, unit, accuracy)} of the truth. An error that all readings share, such as a wrong "
        "calibration, cannot be seen in them and is not included."
    )
    assumed = ["The depths have no unit, and are taken as metres."] if depth and not unit else []
    yield paragraph(" ".join([*run.notes, *assumed, coordinates_note(run)]), "note")


def _volume_tile(summary: dict[str, Any]) -> tuple[str, str, str]:
    if not summary["outline_given"]:
        return "Volume", "Not known", "no outline was given"
    bound = 1.96 * summary["volume_deviation_m3"]
    return "Volume", amount(summary["volume_m3"], "m³", bound), f"± {amount(bound, 'm³', bound)} at 95 %"


def _tables(run: Run, summary: dict[str, Any]) -> Iterator[str]:
    unit = run.mission.sensor.unit
    frame = run.area.frame
    depth = "volume_m3" in summary
    rows = [
        [f"{row['level']:.12g} {unit}", bounded(row["area_m2"], row["area_deviation_m2"])]
        + ([bounded(row["volume_m3"], row["volume_deviation_m3"])] if depth else [])
        for row in summary.get("stage_storage") or summary["areas_above"]
    ]
    note = "Over the whole mapped area, with 95 % bounds."
    if not run.outline_given:
        note = "Within the outline that was drawn around the samples, which is not the site's. Bounds are 95 %."
    if depth:
        yield table("Stage and storage", note, ["Water down by", "Area (m²)", "Volume (m³)"], rows)
    else:
        yield table("Area above each level", note, ["Level", "Area (m²)"], rows)
    rows = [[bounded(spot["value"], spot["deviation"], unit), place(spot, frame)] for spot in summary["peaks"]]
    note = "With 95 % bounds."
    if summary["peaks_found"] > _MOST_ROWS:
        note += f" The first {_MOST_ROWS} of {summary['peaks_found']:,}; summary.json lists {len(rows)}."
    yield table(
        "Deepest hollows" if depth else "Peaks", note, ["Depth" if depth else "Value", "Place"], rows[:_MOST_ROWS]
    )
    for key, (title, note) in _DOUBTS.items():
        rows = [
            [
                *(amount(spot[part], "", abs(spot["value"] - spot["around"])) for part in ("value", "around")),
                place(spot, frame),
                str(spot["readings"]),
                "drawn" if spot["in_map"] else "left out",
            ]
            for spot in summary.get(key, [])[:_MOST_ROWS]
        ]
        note += " The uncertainty covers each, and summary.json lists up to 100."
        columns = ["Read" + f" ({unit})" * bool(unit), "Around it", "Place", "Readings", "In the map"]
        yield table(title, note, columns, rows)


def _corrections(channel: Channel, named: bool) -> str:
    sensor = channel.run.mission.sensor
    sizes = ("size", "mean_change", "held_out_error_without", "held_out_error_with")
    rows = [
        [own["name"], "made" if own["applied"] else "not made", *(amount(own[key], sensor.unit) for key in sizes)]
        for own in channel.summary.get("corrections", [])
    ]
    note = (
        "What each changes in the readings, and the mean error of held-out passes without it and with it. "
        "`fieldswarm map` leaves one out with --without, and makes one with --with."
    )
    columns = ["Correction", "", "Size", "Mean change", "Error without", "Error with"]
    return table("Corrections" + f" of {sensor.name}" * named, note, columns, rows)


def _robots(run: Run, summary: dict[str, Any]) -> str:
    taken = dict(zip(run.samples.names, np.bincount(run.samples.robots).tolist(), strict=False))
    rows = []
    for name, robot in summary["robots"].items():
        rows.append([name, f"{taken.get(name, 0):,}", amount(robot.get("distance_m", np.nan), "m")])
        if run.by_fleet:
            rows[-1] += [amount(robot.get("bytes_sent", 0) / 1000, "kB"), _ending(run, robot)]
    if not run.by_fleet:
        return table("Sources", "", ["Source", "Samples", "Track"], rows[:40])
    note = f"Method: {run.mission.mission.method}. " * (not run.from_logs)
    note += "A lost robot's samples are kept, as far as they reached another robot."
    return table("Robots", note, ["Robot", "Samples", "Driven", "Sent by radio", "At the end"], rows)


def _ending(run: Run, robot: dict[str, Any]) -> str:
    if robot.get("lost"):
        return "lost"
    if robot["home"]:
        return "home"
    return "out" if run.mission.mission.return_home else "stayed, as planned"


def _appendix(channel: Channel, named: bool, first: bool) -> Iterator[str]:
    run, result, summary, _ = channel
    assert result is not None
    sensor = run.mission.sensor
    patrol = run.mission.mission.kind == "patrol"
    rows = [
        [
            name,
            f"{value:,}" if isinstance(value, int) else amount(value, sensor.unit if unit is None else unit),
            meaning,
        ]
        for key, (name, unit, meaning) in _CHECKS.items()
        if (value := summary.get(key)) is not None and not (patrol and "error" in key)
    ]
    rows += [
        [
            f"Offset of {name}",
            amount(offset, sensor.unit),
            "By this much it read higher than the others. It was subtracted.",
        ]
        for name, offset in list(summary.get("offsets", {}).items())[:20]
        if offset
    ]
    yield table("Checks" + f" of {sensor.name}" * named, "", ["Figure", "Value", "Meaning"], rows, prose=True)
    yield gallery(_figures(channel, first))


def _figures(channel: Channel, first: bool) -> Iterator[str]:
    run, result, summary, _ = channel
    assert result is not None
    cells = result.cells
    mean = result.estimate.mean
    unit = f" ({run.mission.sensor.unit})" * bool(run.mission.sensor.unit)
    patrol = run.mission.mission.kind == "patrol"
    yield small_map(f"Uncertainty: one standard deviation{unit}", result.deviation, "uncertainty")
    if first and len(run.tracks):
        yield track_map("Tracks, each from its dot", result.mean, run.tracks)
    if run.review.truth and np.isfinite(truth := read_map(run.review.truth, free_centres(cells))).any():
        colours = "water" if "volume_m3" in summary else "field"
        if patrol:
            colours = PATROL_SCHEMES[run.mission.patrol.readings or "waits"]
        yield small_map(
            f"The simulated truth{unit}, on the chart's scale", fill(cells, truth), colours, (mean.min(), mean.max())
        )
        worst = float(np.nanpercentile(abs(mean - truth), 99.5))
        yield small_map(f"The map minus the truth{unit}", fill(cells, mean - truth), "change", (-worst, worst))
    layers = {title: fill(cells, values) for title, values in result.estimate.layers.items()} | run.review.layers
    for title, grid in layers.items():
        if np.nanmax(grid.values) > np.nanmin(grid.values):
            yield small_map(title, grid, "safety" if patrol and title in result.estimate.layers else "field")
    if result.estimate.hindsight and not run.from_logs:
        times_s, deviations, errors = progress(run, result).T
        deviations[deviations > max(2 * mean.std(), 2 * deviations[-1])] = np.nan  # while it knows nothing
        lines = {"mean uncertainty": deviations} | ({"true error (rms)": errors} if run.review.truth else {})
        yield line_plot(
            f"The map's uncertainty{unit} over time",
            {name: (times_s / 60, y) for name, y in lines.items()},
            "minutes",
        )
    for curve in run.review.curves:
        yield line_plot(curve.title, {name: (curve.times_s / 60, y) for name, y in curve.lines.items()}, "minutes")
