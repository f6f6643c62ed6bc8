"""summary.json."""

from pathlib import Path
from typing import Any

import msgspec
import numpy as np

from fieldswarm.arrays import Bools, Floats
from fieldswarm.desktop.formats.summaries import FORMAT
from fieldswarm.desktop.runs.events import latest
from fieldswarm.desktop.runs.gis import Wishes
from fieldswarm.desktop.runs.quantities import measure_map
from fieldswarm.desktop.runs.result import Result, end_s, known_truth, read_map, rms
from fieldswarm.desktop.runs.run import Run, last_place
from fieldswarm.desktop.runs.wording import amount, clock, place

_BREAK_S = 3 * 3600
_MOST_SOUNDINGS = 100_000  # at which the extremes are looked for
_MOST_NAMED = 8  # in one warning
_TROUBLES = {
    "offline": "A daemon went down, and was restarted",
    "unlinked": "The broker could not be heard",
    "stop": "The operator halted the mission",
}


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
        "redrawn": run.redrawn,
        "outline_given": run.outline_given,
        "warnings": list(result.estimate.warnings if result else ["No sample was taken, so there is no map."]),
        "run_warnings": [*run.mishaps, *run.warnings],
        "notes": run.notes,
    }
    if result:
        summary["mean_uncertainty"] = float(np.mean(result.estimate.deviation))
        if result.estimate.rejected is not None:
            summary["rejected"] = int(result.estimate.rejected.sum())
            causes = sum("left out of the map" in warning for warning in summary["warnings"])  # which come first
            summary["warnings"][causes:causes] = _whose_readings(run, result.estimate.rejected)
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
    robots = {
        name: (last_place(run.tracks, name, run.mission.fleet) if run.by_fleet else {"home": None}) | robot
        for name, robot in run.robots.items()
    }
    rest = {"robots": robots, "crs": frame and frame.crs, "known": run.known, "mission": run.mission}
    return summary | run.review.figures | dict(msgspec.to_builtins(rest, enc_hook=_plain))


def dates(run: Run) -> dict[str, str | None]:
    utc_s = run.samples.utc_s[np.isfinite(run.samples.utc_s)]
    ends = {"started_utc": np.min, "ended_utc": np.max}
    return {key: f"{np.datetime64(int(end(utc_s)), 's')}Z" if len(utc_s) else None for key, end in ends.items()}


def _whose_readings(run: Run, rejected: Bools) -> list[str]:
    """Those that were left out of the map, if several robots or logs could be meant."""
    samples = run.samples.select(rejected)
    parts = []
    for index in np.argsort(-np.bincount(samples.robots))[: len(set(samples.robots))]:
        times_s = samples.times_s[samples.robots == index]
        span = f", from {clock(times_s.min())} to {clock(times_s.max())}" * run.by_fleet
        parts.append(f"{len(times_s):,} of {samples.names[index]}{span}")
    return [f"The readings that were left out: {_some(parts)}."] if parts and len(samples.names) > 1 else []


def _some(parts: list[str]) -> str:
    return "; ".join(parts[:_MOST_NAMED]) + f"; and {len(parts) - _MOST_NAMED:,} more" * (len(parts) > _MOST_NAMED)


def breaks(run: Run) -> tuple[Floats, Floats]:
    """When each break between the outings of a run's logs begins, and how long it lasts."""
    steps_s = np.diff(run.samples.times_s)
    usual_s = np.median(steps_s[steps_s > 0]) if steps_s.any() else 0
    long = np.flatnonzero((steps_s > max(_BREAK_S, 10 * usual_s)) & run.from_logs)
    return run.samples.times_s[long], steps_s[long]


def _duration_s(run: Run) -> float | None:
    return end_s(run) - float(breaks(run)[1].sum()) if run.timed else None


def fleet_warnings(run: Run, robots: dict[str, dict[str, Any]]) -> list[str]:
    """The run's own, one for each robot that is lost or stranded, and one for each kind of trouble in its events."""
    warnings = [*run.mishaps, *run.warnings]
    ends = latest(run.events)
    for name, robot in robots.items():
        last = place(robot, run.area.frame) if robot.get("x_m") is not None else "an unknown place"
        away = f", {amount(robot['from_home_m'], 'm')} from its start" if "from_home_m" in robot else ""
        if robot.get("lost"):
            time = f" at {clock(ends[name].time_s)}" if name in ends else ""
            warnings.append(
                f"{name} was lost{time}. It was last at {last}{away}. The map has the samples that it had shared."
            )
        elif robot["home"] is False and run.mission.mission.return_home:
            warnings.append(f"{name} did not come home. It lies at {last}{away}.")
    for word, trouble in _TROUBLES.items():
        if times := [f"{own.robot or word} at {clock(own.time_s)}" for own in run.events if own.event == word]:
            warnings.append(f"{trouble}: {_some(times)}.")
    return warnings


def _plain(number: Any) -> Any:
    return number.tolist()


def write_summary(summary: dict[str, Any], path: Path) -> None:
    encoded = msgspec.json.encode(summary, enc_hook=_plain)
    path.write_bytes(msgspec.json.format(encoded) + b"\n")
