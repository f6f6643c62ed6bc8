"""`fieldswarm diff`: what changed between two surveys."""

import math
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fieldswarm.config.mission import SensorTable
from fieldswarm.config.settings import suggest
from fieldswarm.desktop.formats.summaries import FORMAT
from fieldswarm.desktop.formats.tables import METRES_PER, usual_unit
from fieldswarm.desktop.report.change import findings, render_change
from fieldswarm.desktop.runs.change import find_change
from fieldswarm.desktop.runs.folder import new_run_folder, read_run
from fieldswarm.desktop.runs.gis import write_grids
from fieldswarm.desktop.runs.run import Run
from fieldswarm.desktop.runs.summary import dates, write_summary
from fieldswarm.desktop.runs.wording import bounded, when
from fieldswarm.errors import InputError
from fieldswarm.swarm.records import Samples


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("before", type=Path, metavar="BEFORE", help="the run folder of the earlier survey")
    parser.add_argument("after", type=Path, metavar="AFTER", help="that of the later one")
    parser.add_argument("--out", type=Path, metavar="RUN", help="the folder to write (default: a new one in runs/)")
    parser.add_argument("--value", metavar="NAME", help="the channel to compare (default: the first)")
    parser.add_argument("--level", type=float, metavar="N", help="how far the water rose, if a gauge tells you")
    parser.add_argument("--exact-positions", action="store_true", help="both surveys had RTK, or as good")


def run(arguments: Namespace) -> None:
    if arguments.out:
        new_run_folder(arguments.out, "diff")
    if not math.isfinite(arguments.level or 0):
        raise InputError(f"--level is {arguments.level}; give a number")
    before = _channel(arguments.before, arguments.value, None)
    sensor = before.mission.sensor
    after = _in_unit(_channel(arguments.after, arguments.value, sensor.name), sensor, arguments.after)
    repeated = np.isin(after.earlier.points[:, 0].round(1), before.samples.points[:, 0].round(1))
    if len(after.samples) and repeated.sum() > 0.9 * len(repeated):
        after = replace(after, earlier=Samples())  # it was planned from the first survey, which would hide the change
    change = find_change(before, after, arguments.level, arguments.exact_positions)
    frame = before.area.frame
    sentences = findings(change.figures, sensor, frame, arguments.level is None)
    warnings = _warnings(change.figures, before, after, arguments.level)
    folder = new_run_folder(arguments.out, "diff")
    folder.mkdir(parents=True, exist_ok=True)
    grids = {
        "map": change.difference,
        "uncertainty": change.deviation,
        "significant": change.significant,
        "detectable": change.detectable,
    }
    write_grids(grids, folder, frame, sensor, None)
    surveys = {"before": str(arguments.before), "after": str(arguments.after), "crs": frame and frame.crs}
    write_summary({"format": FORMAT, "warnings": warnings} | change.figures | surveys, folder / "summary.json")
    html = render_change(change, [(arguments.before.name, before), (arguments.after.name, after)], sentences, warnings)
    (folder / "report.html").write_text(html, encoding="utf-8")
    print(*sentences, *(f"Warning: {warning}" for warning in warnings), f"Report: {folder / 'report.html'}", sep="\n")


def _channel(folder: Path, asked: str | None, like: str | None) -> Run:
    run = read_run(folder)
    if run.mission.mission.kind != "map":
        raise InputError(f"{folder}: a patrol; `diff` compares surveys")
    names = [sensor.name.casefold() for sensor in run.mission.channels]
    wanted = (asked or like or names[0]).casefold()
    if wanted not in names and (asked or len(names) > 1):
        raise InputError(f"{folder}: no channel `{asked or like}`; {suggest(wanted, names)}")
    channel = run.for_channel(names.index(wanted) if wanted in names else 0)
    if not len(channel.samples) + len(channel.earlier):
        raise InputError(f"{folder}: it has no sample of `{wanted}`; choose another channel with --value")
    return channel


def _in_unit(run: Run, sensor: SensorTable, folder: Path) -> Run:
    """The run in the other's unit. They are one quantity if they have one name, or if both are depths."""
    own = run.mission.sensor
    unit = usual_unit(own.unit or sensor.unit)
    wanted = usual_unit(sensor.unit or own.unit)
    alike = (
        own.name.casefold() == sensor.name.casefold()
        or "value" in (own.name, sensor.name)
        or (own.is_depth and sensor.is_depth)
    )
    if not alike or (unit.casefold() != wanted.casefold() and not {unit, wanted} <= METRES_PER.keys()):
        raise InputError(
            f"{folder}: it maps {_with_unit(own)}, and the other {_with_unit(sensor)}; compare like with like"
        )
    scale = METRES_PER.get(unit, 1) / METRES_PER.get(wanted, 1)
    samples, earlier = (replace(rows, values=rows.values * scale) for rows in (run.samples, run.earlier))
    return replace(run, samples=samples, earlier=earlier)


def _with_unit(sensor: SensorTable) -> str:
    return f"{sensor.name} {usual_unit(sensor.unit)}".strip()


def _warnings(figures: dict[str, Any], before: Run, after: Run, level: float | None) -> list[str]:
    warnings = []
    first = dates(before)
    second = dates(after)
    if first["started_utc"] and second["started_utc"] and second["started_utc"] < first["started_utc"]:
        warnings.append(
            f"The surveys seem to be in the wrong order: the first is of {when(first)}, and the second of "
            f"{when(second)}. Every change then has the wrong sign; name the earlier survey first."
        )
    if moved_m := figures["files_moved_m"]:
        warnings.append(
            f"The files agree best when moved by about {moved_m:.2g} m, which was taken for an error of position. "
            "A channel, bank or plume that really moved so is not shown. If both had RTK, give --exact-positions."
        )
    if "level_change" not in figures:
        return warnings + ["--level is for depths, and was not used."] * (level is not None)
    shown = figures["level_shown"]
    deviation = figures["level_shown_deviation"]
    unit = before.mission.sensor.unit
    if level is None:
        if 2 * (figures["increased_m2"] + figures["decreased_m2"]) > figures["compared_m2"]:
            warnings.append("Most of the bed changed, so the water level is in doubt. Give a gauge's with --level.")
    elif figures["level_contradicted"]:
        cause = "its sign is wrong (a rise is positive)" if level * shown < 0 else "it is wrong"
        warnings.append(
            f"The readings contradict --level {level:g}: they show {bounded(shown, deviation, unit)}. "
            f"Either {cause}, or the whole bed changed by the difference."
        )
    return warnings
