"""What `diff` found, in sentences and as a page."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fieldswarm.area.frame import Frame
from fieldswarm.area.grid import Grid
from fieldswarm.config.mission import SensorTable
from fieldswarm.desktop.report.page import gallery, heading, page, paragraph, table, warning_list
from fieldswarm.desktop.report.plots import Mark, chart, small_map
from fieldswarm.desktop.report.report import coordinates_note
from fieldswarm.desktop.runs.change import Change
from fieldswarm.desktop.runs.run import Run
from fieldswarm.desktop.runs.summary import dates
from fieldswarm.desktop.runs.wording import amount, bounded, counted, page_title, place, when, where

_MOST_SENTENCES = 10  # on single changes; the table has them all


def findings(figures: dict[str, Any], sensor: SensorTable, frame: Frame | None, level_learnt: bool) -> list[str]:
    """Bounds are 95 %."""
    unit = sensor.unit
    changes = figures["changes"]
    compared = amount(figures["compared_m2"], "m²")
    if changes:
        changed = amount(figures["increased_m2"] + figures["decreased_m2"], "m²")
        sentences = [f"Found {counted(len(changes), 'change')}, on {changed} of the {compared} that were compared."]
    else:
        sentences = [f"No significant change was found in the {compared} that were compared."]
    for number, change in enumerate(changes[:_MOST_SENTENCES], 1):
        what, at, area, mean, largest, *volume = _cells(change, sensor, frame)
        sentence = f"{number}. At {at}, {what} by {mean} on average over {area}, and by up to {largest}"
        sentences.append(": ".join([sentence, *volume]) + ".")
    if len(changes) > _MOST_SENTENCES:
        sentences.append("The report's table and summary.json list the smaller ones too.")
    if "level_change" in figures:
        sentences += _water(figures, unit, level_learnt)
    else:
        mean = bounded(figures["mean_change"], figures["mean_change_deviation"], unit)
        sentences.append(f"The mean change is {mean}, at 95 %.")
    least = figures["detectable_change"]
    disc = amount(figures["detectable_over_m2"], "m²")
    sentences.append(
        f"On half of the compared ground, a change of {amount(least, unit, least)} over {disc} is the least that "
        "would show. Thinner or smaller ones may have been missed."
        if least
        else "The tracks meet too seldom to show a change on most of that ground, however large."
    )
    rest_m2 = figures["not_compared_m2"]
    if share := round(rest_m2 / (rest_m2 + figures["compared_m2"]), 2):
        sentences.append(
            f"{amount(rest_m2, 'm²')}, or {share:.0%} of the first survey's area, could not be compared: "
            "the surveys have no readings together there."
        )
    return sentences


def _water(figures: dict[str, Any], unit: str, level_learnt: bool) -> list[str]:
    sentences = []
    for name, cause in (("lost", "the bed rose, as by silt"), ("gained", "the bed fell, as by scour or dredging")):
        if figures[f"volume_{name}_m3"]:
            volume = bounded(figures[f"volume_{name}_m3"], figures[f"volume_{name}_deviation_m3"], "m³")
            sentences.append(f"In all, {volume} of water was {name} where {cause}.")
    rise = figures["level_change"]
    size = bounded(abs(rise), figures["level_change_deviation"], unit)
    way = "higher" if rise >= 0 else "lower"
    source = "as the unchanged ground shows" if level_learnt else "as given"
    return [*sentences, f"The water stood {size} {way} the second time, {source}. That is taken out."]


def _cells(change: dict[str, float], sensor: SensorTable, frame: Frame | None) -> list[str]:
    """What, where, the area, the mean and the largest change; and for depths the volume."""
    deviation = change["mean_change_deviation"]
    cells = [
        place(change, frame),
        amount(change["area_m2"], "m²"),
        bounded(abs(change["mean_change"]), deviation, sensor.unit),
        amount(abs(change["largest_change"]), sensor.unit, 1.96 * deviation),
    ]
    if "volume_m3" not in change:
        return [f"{sensor.name} {'rose' if change['mean_change'] > 0 else 'fell'}", *cells]
    volume = bounded(abs(change["volume_m3"]), change["volume_deviation_m3"], "m³")
    return [f"the bed {'rose' if change['volume_m3'] < 0 else 'fell'}", *cells, volume]


def render_change(change: Change, surveys: Sequence[tuple[str, Run]], sentences: list[str], warnings: list[str]) -> str:
    """`surveys` are the folder's name and the run, of the first and of the second."""
    run = surveys[0][1]
    sensor = run.mission.sensor
    frame = run.area.frame
    depth = "level_change" in change.figures
    unit = f" ({sensor.unit})" * bool(sensor.unit)
    rehearsal = any(survey.rehearsal for _, survey in surveys)
    parts = [warning_list(warnings)] * bool(warnings)
    parts += [paragraph(sentence, "" if at else "answer") for at, sentence in enumerate(sentences)]
    parts.append(_chart(change, f"{sensor.name}{unit}, after minus before. Red is more, and blue is less", rehearsal))
    caveat = "Silt of one thickness everywhere cannot be told from a lower level without a gauge. " * depth
    parts.append(paragraph(f"Bounds are 95 %. {caveat}{coordinates_note(run)}", "note"))
    rows = [[str(at), *_cells(found, sensor, frame)] for at, found in enumerate(change.figures["changes"], 1)]
    header = ["No.", "What", "Place", "Area", "Mean", "Largest", *["Volume"] * depth]
    parts.append(table("Changes", "A volume includes the thin edge around the area." * depth, header, rows))

    parts.append(heading("Appendix"))
    maps = [small_map(f"Uncertainty of the change: one standard deviation{unit}", change.deviation, "uncertainty")]
    if least := change.figures["detectable_change"]:
        caption = f"The least change{unit} that would show, over {amount(change.figures['detectable_over_m2'], 'm²')}"
        maps.append(small_map(caption, change.detectable, "uncertainty", (0, 3 * least)))
    parts.append(gallery(maps))
    rows = [
        [role, name, when(dates(survey)), f"{len(survey.samples):,}"]
        for role, (name, survey) in zip(("Before", "After"), surveys, strict=True)
    ]
    parts.append(table("The surveys", f"Both are {where(frame)}.", ["Survey", "Folder", "When", "Samples"], rows))
    named = run if run.mission.mission.name else surveys[1][1]
    return page(page_title(f"change of {sensor.name}", named.mission), *parts, rehearsal=rehearsal)


def _chart(change: Change, caption: str, rehearsal: bool) -> str:
    site = change.site
    missing = np.isnan(change.difference.values)
    shown = np.where(site.free, np.nan_to_num(change.difference.values), np.nan)
    # On a scale of their own, differences far too small to count would look alarming.
    most = max(float(np.nanmax(np.abs(shown))), change.figures["detectable_change"] or 0)
    found = change.figures["changes"]
    numbers = [str(at + 1) for at in range(len(found))]
    marks = [
        Mark("readings were compared here", "·", "#5d6878", change.places.tolist()),
        Mark("significant change, within its line", "●", "#1c2430", [(at["x_m"], at["y_m"]) for at in found], numbers),
    ]
    return chart(
        caption,
        Grid(shown, site.origin, site.cell_m),
        "change",
        site.frame,
        limits=(-most, most),
        hatched=("not compared", Grid(np.where(site.free, missing, np.nan), site.origin, site.cell_m)),
        outlined=Grid(np.abs(np.nan_to_num(change.significant.values)), site.origin, site.cell_m),
        marks=marks,
        stamp="REHEARSAL" * rehearsal,
    )
