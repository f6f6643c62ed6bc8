"""summary.json."""

import re
from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fieldswarm.config.mission import Mission
from fieldswarm.desktop.formats.text import read_text
from fieldswarm.desktop.runs.gis import Wishes
from fieldswarm.desktop.runs.quantities import measure_map
from fieldswarm.desktop.runs.result import Result, end_s, known_truth, read_map, rms
from fieldswarm.desktop.runs.run import Run
from fieldswarm.desktop.runs.wording import amount, place
from fieldswarm.errors import InputError
from fieldswarm.mapping.model import Known

FORMAT = 1  # keys and columns may be added; the number changes only if a meaning does
_BREAK_S = 3 * 3600
_MOST_SOUNDINGS = 100_000  # at which the extremes are looked for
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
    notes: tuple[str, ...] = ()
    from_logs: bool = False
    outline_given: bool = True
    known: Known | None = None
    sensor_noise: float = 0.0


def summarise(run: Run, result: Result | None, wishes: Wishes) -> dict[str, Any]:
    """Of a run with one channel. Its warnings are the channel's own."""
    frame = run.area.frame
    summary: dict[str, Any] = {
        "format": FORMAT,
        "samples": len(run.samples),
        "duration_s": _duration_s(run),
        **dates(run),
        "latitude": frame and frame.centre_deg[1],
        "longitude": frame and frame.centre_deg[0],
        "rehearsal": run.rehearsal,
        "from_logs": run.from_logs,
        "outline_given": run.outline_given,
        "warnings": list(result.estimate.warnings if result else ["No sample was taken, so there is no map."]),
        "notes": run.notes,
    }
    if result:
        summary["mean_uncertainty"] = float(np.mean(result.estimate.deviation))
        if result.estimate.rejected is not None:
            summary["rejected"] = int(result.estimate.rejected.sum())
        if known := known_truth(run):
            points, truth = known
            summary["rms_error"] = rms(read_map(result.mean, points) - truth)
            summary["error"] = summary["rms_error"] / (float(truth.std()) or 1.0)
        if run.mission.mission.kind == "map":
            rejected = result.estimate.rejected
            believed = run.samples.points if rejected is None else run.samples.points[~rejected]
            soundings = np.concatenate([believed, run.earlier.points])[:: len(believed) // _MOST_SOUNDINGS + 1]
            summary |= measure_map(result, run.mission.sensor, wishes.thresholds, soundings)
            if (count := summary["peaks_found"]) > (listed := len(summary["peaks"])):
                summary["warnings"].append(f"{count:,} peaks stand out, and only the {listed} greatest are listed.")
        seen = result.estimate.mean[result.surveyed]
        summary |= result.estimate.figures | {"contour_interval": wishes.contour_interval(seen.min(), seen.max())}
    if score := run.review.score:
        summary["score_is"] = f"{score.name.lower()}; {score.better}"
    robots = {name: _last_place(run, name) | robot for name, robot in run.robots.items()}
    rest = {"robots": robots, "crs": frame and frame.crs, "known": run.known, "mission": run.mission}
    return summary | run.review.figures | dict(msgspec.to_builtins(rest, enc_hook=_plain))


def dates(run: Run) -> dict[str, str | None]:
    utc_s = run.samples.utc_s[np.isfinite(run.samples.utc_s)]
    ends = {"started_utc": np.min, "ended_utc": np.max}
    return {key: f"{np.datetime64(int(end(utc_s)), 's')}Z" if len(utc_s) else None for key, end in ends.items()}


def _duration_s(run: Run) -> float | None:
    """Of logs, without the breaks between outings."""
    if not (run.timed and run.from_logs):
        return end_s(run) if run.timed else None
    steps_s = np.diff(run.samples.times_s)
    usual_s = np.median(steps_s[steps_s > 0]) if steps_s.any() else 0
    return float(steps_s[steps_s <= max(_BREAK_S, 10 * usual_s)].sum())


def _last_place(run: Run, name: str) -> dict[str, Any]:
    """From the robot's track, for a run that does not say."""
    if run.from_logs or name not in run.tracks.names:
        return {"home": None}
    track, fleet = run.tracks.points[run.tracks.robots == run.tracks.names.index(name)], run.mission.fleet
    if not len(track):
        return {"home": None}
    away_m = float(np.hypot(*(track[-1] - track[0])))
    home = away_m <= fleet.home_radius_m
    return {"home": home, "from_home_m": round(away_m, 2), "x_m": float(track[-1, 0]), "y_m": float(track[-1, 1])}


def fleet_warnings(run: Run, robots: dict[str, dict[str, Any]]) -> list[str]:
    """The run's own, and one for each robot that is lost or stranded and that they do not name."""
    warnings = [*run.mishaps, *run.warnings]
    for name, robot in robots.items():
        if any(re.search(rf"(?<![\w-]){re.escape(name)}(?![\w-])", warning) for warning in run.warnings):
            continue
        last = place(robot, run.area.frame) if robot.get("x_m") is not None else "an unknown place"
        away = f", {amount(robot['from_home_m'], 'm')} from its start" if "from_home_m" in robot else ""
        if robot.get("lost"):
            warnings.append(
                f"{name} was lost. It was last at {last}{away}. The map has the samples that it had shared."
            )
        elif robot["home"] is False and run.mission.mission.return_home:
            warnings.append(f"{name} did not come home. It lies at {last}{away}.")
    return warnings


def _plain(number: Any) -> Any:
    return number.tolist()


def write_summary(summary: dict[str, Any], path: Path) -> None:
    encoded = msgspec.json.encode(summary, enc_hook=_plain)
    path.write_bytes(msgspec.json.format(encoded) + b"\n")


def read_summary(path: Path) -> Summary:
    text = read_text(path, _MAX_BYTES)
    try:
        if (found := msgspec.json.decode(text, type=_Format).format) != FORMAT:
            raise InputError(f"{path}: format {found}, and this release reads {FORMAT}; use the release that wrote it")
        return msgspec.json.decode(text, type=Summary)
    except msgspec.DecodeError as error:
        raise InputError(f"{path}: damaged ({error}); `fieldswarm map {path.parent}` makes a new run of it") from error
