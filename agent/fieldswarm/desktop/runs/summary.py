"""summary.json."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fieldswarm.config.mission import Mission
from fieldswarm.desktop.formats.text import read_text
from fieldswarm.desktop.runs.result import Result, end_s, known_truth, read_map, rms
from fieldswarm.desktop.runs.run import Run
from fieldswarm.errors import InputError

FORMAT = 1  # keys and columns may be added; the number changes only if a meaning does
_MAX_BYTES = 20_000_000


class _Format(msgspec.Struct):
    format: int


class Summary(_Format):
    """The part that is read back. The first release wrote only the keys without a default."""

    mission: Mission
    robots: dict[str, dict[str, object]]
    duration_s: float | None
    warnings: tuple[str, ...] = ()
    rehearsal: bool = False
    from_logs: bool = False


def summarise(run: Run, result: Result | None) -> dict[str, Any]:
    """Of a run with one channel."""
    summary: dict[str, Any] = {
        "format": FORMAT,
        "samples": len(run.samples),
        "duration_s": end_s(run) if run.timed else None,
        "rehearsal": run.rehearsal,
        "from_logs": run.from_logs,
        "warnings": list(result.estimate.warnings if result else ["No sample was taken, so there is no map."]),
    }
    if result:
        summary["mean_uncertainty"] = float(np.mean(result.estimate.deviation))
        if result.estimate.rejected is not None:
            summary["rejected"] = int(result.estimate.rejected.sum())
        if known := known_truth(run):
            points, truth = known
            summary["rms_error"] = rms(read_map(result.mean, points) - truth)
            summary["error"] = summary["rms_error"] / (float(truth.std()) or 1.0)
        summary |= result.estimate.figures
    robots = {name: {"home": _home(run, name)} | robot for name, robot in run.robots.items()}
    crs = run.area.frame.crs if run.area.frame else None
    return summary | run.review.figures | {"robots": robots, "crs": crs, "mission": msgspec.to_builtins(run.mission)}


def _home(run: Run, name: str) -> bool | None:
    """Whether the robot's track ends at its start, for a run that does not say."""
    track = run.tracks.points[run.tracks.robots == run.tracks.names.index(name)] if name in run.tracks.names else []
    if run.from_logs or not len(track):
        return None
    return bool(
        np.hypot(*(track[-1] - track[0])) <= 4 * run.mission.fleet.radius_m + run.mission.fleet.position_error_m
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
