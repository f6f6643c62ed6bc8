"""Chooses and reads the run folder."""

import itertools
import os
import time
from dataclasses import replace
from pathlib import Path

import numpy as np
from msgspec.structs import replace as with_keys

from fieldswarm.config.mission import Mission
from fieldswarm.desktop.formats.areas import read_area
from fieldswarm.desktop.formats.depths import positive_down
from fieldswarm.desktop.formats.summaries import Summary, read_summary, summary_in
from fieldswarm.desktop.runs.run import Run, last_place
from fieldswarm.desktop.runs.sheets import read_rows, read_sheet
from fieldswarm.errors import InputError
from fieldswarm.swarm.records import LoggedEvent, Samples

_RUN_FILES = (
    "samples.csv", "tracks.csv", "drift.csv", "earlier.csv", "left_out.csv", "summary.json", "report.html",
    "contours.geojson", "tracks.geojson", "channels", "map.xyz", "stage_storage.csv", "anomalies.csv", "events.csv",
    *(f"{name}.{kind}" for name in ("map", "uncertainty") for kind in ("asc", "tif", "prj")),
)  # fmt: skip


def new_run_folder(out: Path | None, stem: str) -> Path:
    """Where a run will go. Ask before the mission, so that a bad folder costs nothing."""
    if out is not None:
        check_unused(out)
        nearest = next(folder for folder in (out, *out.absolute().parents) if folder.exists())
        if not (nearest.is_dir() and os.access(nearest, os.W_OK | os.X_OK)):
            raise InputError(f"{nearest}: not a folder that you can write in; choose another --out")
        return out
    name = f"{stem}-{time.strftime('%Y%m%d-%H%M%S')}"
    folders = (Path("runs", f"{name}-{count}" if count > 1 else name) for count in itertools.count(1))
    folder = next(folder for folder in folders if not folder.exists())
    folder.mkdir(parents=True)
    return folder


def read_run(folder: Path) -> Run:
    """A run folder of any release, with all its channels. Its area is the map's."""
    if not (folder / "summary.json").exists():
        raise InputError(f"{folder}: not a run folder; name one that `simulate`, `emulate` or `map` wrote")
    summary = read_summary(folder / "summary.json")
    places = summary.mission.folders(folder)
    maps = [place / "map.asc" for place in places if (place / "map.asc").exists()]
    if not maps:
        raise InputError(f"{folder}: this run has no map, since it took no sample")
    samples = [read_sheet(place / "samples.csv") for place in places]
    earlier = [read_sheet(path) if (path := place / "earlier.csv").exists() else Samples() for place in places]
    return Run(
        summary.mission,
        read_area(maps[0]),
        _all_channels(summary.mission, samples, folder),
        read_sheet(folder / "tracks.csv"),
        summary.robots,
        earlier=_all_channels(summary.mission, earlier, folder),
        from_logs=summary.from_logs,
        redrawn=summary.redrawn,
        outline_given=summary.outline_given,
        timed=summary.duration_s is not None,
        rehearsal=summary.rehearsal,
        warnings=summary.run_warnings,
        events=read_rows(folder / "events.csv", LoggedEvent),
        notes=summary.notes,
        known=summary.known,
    )


def with_history(run: Run, sources: list[Path]) -> Run:
    """A new map keeps what went wrong in the runs among its sources, and a single run's robots and events."""
    warnings: list[str] = []
    for folder in sources:
        if (old := summary_in(folder)) is None:
            continue
        if len(sources) > 1:
            lost = [f"{name} was lost." for name, robot in old.robots.items() if robot.get("lost")]
            warnings += [f"{folder.name}: {warning}" for warning in (*old.run_warnings, *lost)]
            continue
        warnings += old.run_warnings
        if old.redrawn or not old.from_logs:
            run = _with_fleet(run, old, folder)
    return replace(run, warnings=tuple(dict.fromkeys([*warnings, *run.warnings])))


def _with_fleet(run: Run, old: Summary, folder: Path) -> Run:
    """In another frame than the old one, the samples stand in for the tracks."""
    tracks = run.tracks
    if same_frame := old.crs == (run.area.frame and run.area.frame.crs):
        tracks = read_sheet(folder / "tracks.csv") if (folder / "tracks.csv").exists() else tracks
    robots = {}
    for name, told in old.robots.items():
        found = last_place(tracks, name, old.mission.fleet)
        robots[name] = found | told | ({} if same_frame else {key: found.get(key) for key in ("x_m", "y_m")})
    table = with_keys(run.mission.mission, return_home=old.mission.mission.return_home)
    events = [own if same_frame else own._replace(zone="") for own in read_rows(folder / "events.csv", LoggedEvent)]
    mission = with_keys(run.mission, mission=table)
    return replace(run, mission=mission, tracks=tracks, robots=robots, events=events, redrawn=True)


def _all_channels(mission: Mission, parts: list[Samples], folder: Path) -> Samples:
    """Release 0.2.0 kept the sign of a log's depths."""
    rows = []
    for index, (part, sensor) in enumerate(zip(parts, mission.channels, strict=True)):
        values = positive_down(part.values, sensor, folder, part.levels)
        rows.append(replace(part, values=values, channels=np.full(len(part), index)))
    return Samples.join(rows).by_time()


def check_unused(folder: Path) -> None:
    for name in _RUN_FILES:
        if (folder / name).exists():
            raise InputError(
                f"{folder}: it already holds a run's {name}, which is never overwritten; choose another --out"
            )
