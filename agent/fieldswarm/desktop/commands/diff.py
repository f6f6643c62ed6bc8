"""`fieldswarm diff`: what changed between two surveys."""

import math
from argparse import ArgumentParser, Namespace
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from fieldswarm.area.grid import Grid
from fieldswarm.config.mission import SensorTable
from fieldswarm.config.settings import suggest
from fieldswarm.desktop.formats.tables import METRES_PER, usual_unit
from fieldswarm.desktop.report.page import gallery, heading, page, paragraph, table, warning_list
from fieldswarm.desktop.report.plots import chart, small_map
from fieldswarm.desktop.report.report import coordinates_note
from fieldswarm.desktop.runs.change import Change, find_change
from fieldswarm.desktop.runs.folder import new_run_folder, read_run
from fieldswarm.desktop.runs.gis import write_grids
from fieldswarm.desktop.runs.run import Run
from fieldswarm.desktop.runs.summary import FORMAT, dates, write_summary
from fieldswarm.desktop.runs.wording import amount, bounded, when, where
from fieldswarm.errors import InputError
from fieldswarm.swarm.records import Samples


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("before", type=Path, metavar="BEFORE", help="the run folder of the earlier survey")
    parser.add_argument("after", type=Path, metavar="AFTER", help="that of the later one")
    parser.add_argument("--out", type=Path, metavar="RUN", help="the folder to write (default: a new one in runs/)")
    parser.add_argument("--value", metavar="NAME", help="the channel to compare (default: the first)")
    parser.add_argument("--level", type=float, metavar="N", help="how far the water rose, if a gauge tells you")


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
    change = find_change(before, after, arguments.level)
    sentences, warnings = _findings(change.figures, sensor, arguments.level is None)
    folder, frame = new_run_folder(arguments.out, "diff"), before.area.frame
    folder.mkdir(parents=True, exist_ok=True)
    grids = {"map": change.difference, "uncertainty": change.deviation, "significant": change.significant}
    write_grids(grids, folder, frame, sensor, None)
    surveys = {"before": str(arguments.before), "after": str(arguments.after), "crs": frame and frame.crs}
    write_summary({"format": FORMAT, "warnings": warnings} | change.figures | surveys, folder / "summary.json")
    rows = [
        [name, path.name, when(dates(run)), f"{len(run.samples):,}"]
        for name, path, run in (("Before", arguments.before, before), ("After", arguments.after, after))
    ]
    parts = [paragraph(sentence, "answer") for sentence in sentences] + [warning_list(warnings)] * bool(warnings)
    parts += [
        *_maps(change, before),
        table("The surveys", f"Both are {where(frame)}.", ["Survey", "Folder", "When", "Samples"], rows),
    ]
    html = page(f"Change of {sensor.name}", *parts, rehearsal=before.rehearsal or after.rehearsal)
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
    unit, wanted = usual_unit(own.unit or sensor.unit), usual_unit(sensor.unit or own.unit)
    alike = (
        own.name.casefold() == sensor.name.casefold()
        or "value" in (own.name, sensor.name)
        or (own.is_depth and sensor.is_depth)
    )
    if not alike or (unit.casefold() != wanted.casefold() and not {unit, wanted} <= METRES_PER.keys()):
        raise InputError(
            f"{folder}: it maps {own.name} {unit}, and the other {sensor.name} {wanted}; compare like with like"
        )
    scale = METRES_PER.get(unit, 1) / METRES_PER.get(wanted, 1)
    samples, earlier = (replace(rows, values=rows.values * scale) for rows in (run.samples, run.earlier))
    return replace(run, samples=samples, earlier=earlier)


def _findings(figures: dict[str, Any], sensor: SensorTable, level_learnt: bool) -> tuple[list[str], list[str]]:
    """The answer, and the warnings. Bounds are 95 %."""
    areas = [amount(figures[f"{name}_m2"], "m²") for name in ("compared", "increased", "decreased")]
    sentences = (
        []
        if figures["significant"]
        else [f"No significant change was found in the {areas[0]} that both surveys cover."]
    )
    if "level_change" not in figures:
        if figures["significant"]:
            sentences.append(f"Of {areas[0]}, {sensor.name} rose significantly on {areas[1]}, and fell on {areas[2]}.")
        mean = bounded(figures["mean_change"], figures["mean_change_deviation"], sensor.unit)
        return [*sentences, f"The mean change is {mean}, at 95 %."], []
    for name, cause in (("lost", "the bed rose, as by silt"), ("gained", "the bed fell, as by scour or dredging")):
        if figures[f"volume_{name}_m3"]:
            volume = bounded(figures[f"volume_{name}_m3"], figures[f"volume_{name}_deviation_m3"], "m³")
            sentences.append(f"{volume} of water was {name} where {cause}.")
    rise, deviation = figures["level_change"], figures["level_change_deviation"]
    size = bounded(abs(rise), deviation, sensor.unit) if level_learnt else amount(abs(rise), sensor.unit)
    source = "as the unchanged ground shows" if level_learnt else "as given"
    sentences.append(
        f"The water stood {size} {'higher' if rise >= 0 else 'lower'} the second time, {source}. That is taken out."
    )
    widespread = level_learnt and 2 * (figures["increased_m2"] + figures["decreased_m2"]) > figures["compared_m2"]
    return sentences, ["Most of the bed changed, so the water level is in doubt. Give a gauge's with --level."] * bool(
        widespread
    )


def _maps(change: Change, run: Run) -> list[str]:
    difference, sensor = change.difference, run.mission.sensor
    unit, most = f" ({sensor.unit})" * bool(sensor.unit), float(np.nanmax(np.abs(difference.values)))
    unproven = Grid(1 - np.abs(change.significant.values), difference.origin, difference.cell_m)
    caption = f"{sensor.name}{unit}, after minus before. Red is more, and blue is less"
    caveat = " Silt of one thickness everywhere cannot be told from a lower level without a gauge." * (
        "level_change" in change.figures
    )
    return [
        chart(
            caption,
            difference,
            "change",
            run.area.frame,
            limits=(-most, most),
            hatched=("no significant change", unproven),
            stamp="REHEARSAL" * run.rehearsal,
        ),
        paragraph(f"Bounds are 95 %.{caveat} {coordinates_note(run)}", "note"),
        heading("Appendix"),
        gallery(
            [small_map(f"Uncertainty of the change: one standard deviation{unit}", change.deviation, "uncertainty")]
        ),
    ]
