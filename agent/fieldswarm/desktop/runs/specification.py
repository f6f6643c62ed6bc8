"""Whether a run met what its client asked for."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import free_centres
from fieldswarm.arrays import Bools, Floats, Point
from fieldswarm.config.mission import Mission
from fieldswarm.desktop.planning.forecast import Forecast
from fieldswarm.desktop.runs.run import Run
from fieldswarm.desktop.runs.wording import counted, duration, requirement
from fieldswarm.mapping.cells import cell_of, courses, patches
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.sweep import as_line
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.survey.anomalies import MOST_ANOMALIES, Anomaly, find_anomalies
from fieldswarm.survey.coverage import ENOUGH, Site, Workable, finest_spacing_m
from fieldswarm.survey.lines import direction_of
from fieldswarm.swarm.records import Samples

BEARING_WITHIN_DEG = 5.0
MOST_GAPS = 100  # that are listed


@dataclass(frozen=True)
class Check:
    requirements: dict[str, dict[str, Any]]  # by the mission's key: `asked`, `reached`, `passed`, and more
    ground: Area  # that had to be surveyed
    gaps: Bools  # on its cells
    missed_rim: Floats
    anomalies: list[Anomaly]


def check_specification(run: Run, rejected: Bools | None) -> Check:
    """Of a run with one channel. Readings that the map leaves out cover no ground."""
    mission = run.mission
    table = mission.mission
    everything = run.samples.after(run.earlier)
    believed = (run.samples if rejected is None else run.samples.select(~rejected)).after(run.earlier)
    site = Site(run.area, mission.fleet, table.line_spacing_m or _usual_spacing_m(run.area, everything))
    workable = site.workable(_reachable(run), believed if mission.sensor.is_depth else Samples())
    track = site.track(believed, 0.0 if run.from_logs else mission.fleet.speed_m_s * mission.sensor.period_s)
    found: dict[str, dict[str, Any]] = {}
    gaps = np.zeros_like(workable.cells.free)
    missed_rim = np.empty((0, 2))
    anomalies = []
    if table.line_spacing_m:
        beyond_m = site.beyond_reach_m(workable, track)
        gaps = beyond_m > site.tolerance_m
        found["line_spacing_m"] = _spacing(site, workable, beyond_m, gaps)
    if table.cross_line_spacing_m:
        found["cross_line_spacing_m"] = _cross_lines(site, workable, track, table.cross_line_spacing_m)
    if table.line_bearing_deg is not None:
        found["line_bearing_deg"] = _bearing(run.area, track, table.line_bearing_deg)
    if table.edge_line:
        missed_rim = workable.rim[site.distances_m(track, workable.rim) > site.edge_within_m]
        share = 1 - len(missed_rim) / max(len(workable.rim), 1)
        found["edge_line"] = {"reached": share, "passed": share >= ENOUGH, "within_m": site.edge_within_m}
    if table.anomaly_over:
        sounded = everything.select(everything.values > 0) if mission.sensor.is_depth else everything
        anomalies = find_anomalies(sounded, table.anomaly_over, site.spacing_m)
        once = sum(anomaly.passes < 2 for anomaly in anomalies)
        passed = bool(len(sounded)) and not (once or gaps.any()) and len(anomalies) < MOST_ANOMALIES
        found["anomaly_over"] = {"reached": len(anomalies), "passed": passed, "seen_once": once}
    requirements = {key: {"asked": table.specification[key]} | outcome for key, outcome in found.items()}
    return Check(requirements, workable.cells, gaps, missed_rim, anomalies)


def failures(run: Run, check: Check) -> list[str]:
    """A sentence for each requirement that was not met, and one more if there was never the time."""
    failed = [
        requirement(key, outcome, run.mission.sensor.unit)
        for key, outcome in check.requirements.items()
        if not outcome["passed"]
    ]
    sentences = [
        f"The specification is not met. {name}: asked, {asked}; reached, {reached}." for name, asked, reached in failed
    ]
    soundings = run.samples.after(run.earlier) if run.mission.sensor.is_depth else None
    return sentences + (too_short(run.mission, run.area, run.earlier, _starts(run), soundings) if failed else [])


def too_short(
    mission: Mission, area: Area, earlier: Samples, starts: Sequence[Point], soundings: Samples | None = None
) -> list[str]:
    """A warning, if the lines that were asked for do not fit the time."""
    if not (mission.mission.line_spacing_m and starts):
        return []
    return shortfall(Forecast(mission, area, earlier, starts, soundings=soundings))


def shortfall(forecast: Forecast) -> list[str]:
    end_s = forecast.mission.mission.end_s
    if forecast.needed_s <= end_s:
        return []
    robots = forecast.robots_needed
    more = f"It would fit with {robots} robots" if robots else "More robots would not do"
    return [
        f"The time is too short: the specification takes about {duration(forecast.needed_s)} with "
        f"{counted(len(forecast.starts), 'robot')}, and the mission has {duration(end_s)}. {more}."
    ]


def _starts(run: Run) -> list[Point]:
    """A log may come from anywhere."""
    return [] if run.from_logs else as_line(run.tracks.points[np.unique(run.tracks.robots, return_index=True)[1]])


def _usual_spacing_m(area: Area, samples: Samples) -> float:
    """As if the tracks were spread evenly, where no spacing was asked for."""
    steps_m = np.hypot(*np.diff(samples.points[np.argsort(samples.robots, kind="stable")], axis=0).T)
    driven_m = np.minimum(steps_m, 3 * np.percentile(steps_m, 90)).sum() if len(steps_m) else 0.0
    return max(area.free_m2 / max(driven_m, 2 * math.sqrt(area.free_m2)), finest_spacing_m(area))


def _reachable(run: Run) -> Area:
    grid = InflatedGrid.of(run.area, Vehicle(run.mission.fleet).reach_m)
    if not (starts := _starts(run)):
        return grid.passable if grid.free_m2 else run.area
    return replace(grid.passable, free=np.asarray(np.any([grid.reachable(start).free for start in starts], 0)))


def _spacing(site: Site, workable: Workable, beyond_m: Floats, gaps: Bools) -> dict[str, Any]:
    left = site.where(gaps.copy())
    places: list[dict[str, float]] = []
    while left.free.any() and len(places) < MOST_GAPS:
        worst = np.unravel_index(np.where(left.free, beyond_m, 0).argmax(), gaps.shape)
        centre = left.centres(np.array([worst]))
        (patch,) = patches(left, centre)
        left.free[patch.free] = False
        places.append({"x_m": centre[0, 0], "y_m": centre[0, 1], "area_m2": patch.free_m2})
    counted_m = beyond_m[beyond_m != 0]
    return {
        "reached": site.spacing_m + 2 * float(counted_m.max() if len(counted_m) else 0.0),
        "passed": not gaps.any(),
        "allowed": site.spacing_m + 2 * site.tolerance_m,
        "gap_m2": site.where(gaps).free_m2,
        "gap_share": site.where(gaps).free_m2 / (workable.cells.free_m2 or 1.0),
        "gaps": places,
    }


def _cross_lines(site: Site, workable: Workable, track: Floats, asked_m: float) -> dict[str, Any]:
    """A crossing is a cell that two passes go through, at over 45 degrees to each other."""
    cells = np.ravel_multi_index(cell_of(site.cells, track), site.cells.free.shape)
    order = np.argsort(cells, kind="stable")
    ways = courses(track)[order]
    turns = ways[1:] * ways[:-1].conj()
    later_pass = (np.diff(cells[order]) == 0) & (np.diff(order) * site.cell_m > 2 * site.spacing_m)
    crossings = track[order[1:]][later_pass & (np.abs(turns.imag) > np.abs(turns.real))]
    away_m = np.sort(site.distances_m(crossings, free_centres(workable.cells)))
    reached_m = 2 * max(0.0, float(away_m[int(ENOUGH * len(away_m))]) - site.spacing_m / 2) if len(away_m) else 0.0
    return {"reached": reached_m, "passed": reached_m <= asked_m + 2 * site.tolerance_m}


def _bearing(area: Area, track: Floats, asked_deg: float) -> dict[str, Any]:
    """That of the most track, to within the angle that is allowed."""
    off_deg = -np.angle(courses(track) / direction_of(asked_deg, area), deg=True)
    options_deg = np.arange(-90, 90)
    counts = np.bincount(np.rint(off_deg + 90).astype(int) % 180, minlength=180)
    reach = int(BEARING_WITHIN_DEG)
    commonest = sum((reach + 1 - abs(shift)) * np.roll(counts, shift) for shift in range(-reach, reach + 1))
    error_deg = float(options_deg[np.argmax(commonest)])
    return {"reached": (asked_deg + error_deg) % 360, "passed": abs(error_deg) <= BEARING_WITHIN_DEG}
