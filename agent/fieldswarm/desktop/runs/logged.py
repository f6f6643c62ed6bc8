"""A run as the robots logged it, with no truth to compare."""

from collections.abc import Mapping

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.desktop.runs.run import Run
from fieldswarm.swarm.commands import Status
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.records import Kind, Records, Samples
from fieldswarm.swarm.start import Start
from fieldswarm.desktop.runs.tally import robot_figures


def run_from_log(start: Start, area: Area, log: Log, statuses: Mapping[str, Status]) -> Run:
    """Without any status, as from a data folder, nobody counts as lost."""
    by_robot = log.by_robot()
    period_s = start.mission.sensor.period_s
    tracks = Samples.gather({name: _track(records, period_s) for name, records in by_robot.items()}, Kind.TRACK)
    robots = {}
    for name in sorted({*by_robot, *statuses}):
        status = statuses.get(name, Status(state="offline"))
        lost = bool(statuses) and status.state == "offline"
        held = status.samples_held if statuses else log.samples_held
        robots[name] = robot_figures(tracks, name, held, status.bytes_sent, lost)
    return Run(
        start.mission, area, log.samples(start.utc_s), tracks, robots, earlier=start.earlier_samples()
    )


def _track(records: Records, period_s: float) -> Records:
    """A mapping robot logs its place once a second; under a faster sensor the places between are interpolated."""
    track: Records = records[records["kind"] == Kind.TRACK]
    track = track[np.argsort(track["time_s"], kind="stable")]
    if len(track) < 2 or np.median(np.diff(track["time_s"])) <= 1.2 * period_s:
        return track
    sampled_s = records["time_s"][records["kind"] == Kind.SAMPLE]
    times_s = np.union1d(track["time_s"], sampled_s)
    dense = track[np.maximum(0, np.searchsorted(track["time_s"], times_s, "right") - 1)]
    dense["time_s"] = times_s
    for axis in ("x_m", "y_m"):
        dense[axis] = np.interp(times_s, track["time_s"], track[axis])
    return dense
