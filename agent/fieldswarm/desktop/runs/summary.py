"""summary.json."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fieldswarm.desktop.formats.text import read_text
from fieldswarm.errors import InputError
from fieldswarm.config.mission import Mission
from fieldswarm.desktop.runs.result import Result, end_s, known_truth, read_map, rms
from fieldswarm.desktop.runs.run import Run

FORMAT = 1
_MAX_BYTES = 20_000_000


class _Format(msgspec.Struct):
    format: int


class Summary(_Format):
    """The part that is read back."""

    mission: Mission
    robots: dict[str, dict[str, object]]


def summarise(run: Run, result: Result | None) -> dict[str, Any]:
    summary: dict[str, Any] = {
        "format": FORMAT,
        "samples": len(run.samples),
        "duration_s": end_s(run) if run.timed else None,
    }
    if result:
        summary["mean_uncertainty"] = float(np.mean(result.chart.deviation))
        if result.chart.rejected is not None:
            summary["rejected"] = int(result.chart.rejected.sum())
        if known := known_truth(run):
            points, truth = known
            summary["rms_error"] = rms(read_map(result.mean, points) - truth)
            summary["error"] = summary["rms_error"] / (float(truth.std()) or 1.0)
        summary |= result.chart.figures
    crs = run.area.frame.crs if run.area.frame else None
    return (
        summary | run.review.figures | {"robots": run.robots, "crs": crs, "mission": msgspec.to_builtins(run.mission)}
    )


def write_summary(summary: dict[str, Any], path: Path) -> None:
    encoded = msgspec.json.encode(summary, enc_hook=lambda number: number.tolist())
    path.write_bytes(msgspec.json.format(encoded) + b"\n")


def read_summary(path: Path) -> Summary:
    text = read_text(path, _MAX_BYTES)
    try:
        if (found := msgspec.json.decode(text, type=_Format).format) != FORMAT:
            raise InputError(f"{path}: format {found}, and this release reads {FORMAT}; use the release that wrote it")
        return msgspec.json.decode(text, type=Summary)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: damaged ({error}); `fieldswarm map {path.parent}` makes a new run of it") from error
