"""A finished mission, whoever ran it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np
from msgspec.structs import replace as with_keys

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Floats
from fieldswarm.config.mission import FleetTable, Mission
from fieldswarm.desktop.runs.events import ENDS, endings, fleet_events
from fieldswarm.mapping.model import Known
from fieldswarm.swarm.commands import Status
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.records import AT_HOME, Kind, LoggedEvent, Records, Samples
from fieldswarm.swarm.start import Start


@dataclass(frozen=True)
class Curve:
    """Lines against mission time, drawn on one plot."""

    title: str
    times_s: Floats
    lines: dict[str, Floats]


@dataclass(frozen=True)
class Score:
    """What a patrol world's figure `score` means."""

    name: str
    unit: str
    higher_is_better: bool
    meaning: str
    beside: dict[str, float]  # other scores to compare it with, by name

    @property
    def better(self) -> str:
        return f"{'higher' if self.higher_is_better else 'lower'} is better"


@dataclass(frozen=True)
class Review:
    """A simulated world's verdict."""

    truth: Grid | None = None  # what the map should show; NaN in gaps
    further_truths: tuple[Grid, ...] = ()  # of the channels after the first
    layers: dict[str, Grid] = field(default_factory=dict)
    curves: list[Curve] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)
    score: Score | None = None


@dataclass(frozen=True)
class Run:
    mission: Mission
    area: Area
    samples: Samples
    tracks: Samples  # the values are headings
    robots: dict[str, dict[str, Any]]  # by name: samples_held, distance_m, bytes_sent, lost, and more
    review: Review = field(default_factory=Review)
    earlier: Samples = field(default_factory=Samples)  # they count in the map, and are not in samples.csv
    traffic: Curve | None = None  # bytes sent so far, a line for each robot
    from_logs: bool = False  # `map` made it
    redrawn: bool = False  # from the run of a fleet of ours
    outline_given: bool = True  # if not, the area was drawn around the samples
    timed: bool = True  # if not, the times only number the samples
    rehearsal: bool = False  # the world was simulated
    drift: Samples = field(default_factory=Samples)  # in a rehearsal, of lost robots, whose tracks have ended
    warnings: tuple[str, ...] = ()  # plain sentences, on what went wrong in the mission
    mishaps: tuple[str, ...] = ()  # plain sentences, on what touched, grounded or left the area in a rehearsal
    notes: tuple[str, ...] = ()  # plain sentences, on how the map was made
    known: Known | None = None  # for logs: what the surveyor knows
    events: Sequence[LoggedEvent] = ()  # none for logs, or for a run of release 0.2.0 or before

    @property
    def by_fleet(self) -> bool:
        return self.redrawn or not self.from_logs

    def for_channel(self, index: int) -> "Run":
        """The run as if it had only this channel."""
        truth = next(iter((self.review.truth, *self.review.further_truths)[index:]), None)
        samples, earlier = (
            replace(rows.of_channel(index), channels=Samples().channels) for rows in (self.samples, self.earlier)
        )
        review = replace(self.review, truth=truth, further_truths=())
        mission = self.mission.for_channel(index)
        known = self.known
        if known and len(self.mission.channels) > 1 and not mission.sensor.is_depth:
            known = replace(known, shoreline=False, steady_level=False)  # the shore and the level are the depth's
        return replace(self, mission=mission, samples=samples, earlier=earlier, review=review, known=known)


def robot_figures(tracks: Samples, name: str, status: Status, lost: bool, fleet: FleetTable | None) -> dict[str, Any]:
    figures = {
        "samples_held": status.samples_held,
        "distance_m": round(length_m(tracks.of_robot(name).points), 2),
        "bytes_sent": status.bytes_sent,
        "lost": lost,
        "state": "offline" if lost else status.state,
        "reason": "" if lost else status.reason,
    }
    return figures | (last_place(tracks, name, fleet, status) if fleet else {})


def length_m(points: Floats) -> float:
    return float(np.linalg.norm(np.diff(points, axis=0), axis=1).sum())


def last_place(tracks: Samples, name: str, fleet: FleetTable, status: Status | None = None) -> dict[str, Any]:
    if not len(own := tracks.of_robot(name).points):
        return {"home": None}
    homes = [own[0]]
    # A robot from a crowded launch has a home beside it. What it believes of that is as wrong as its position.
    if status and status.home_x_m is not None:
        homes.append([status.home_x_m, status.home_y_m])
    away_m = float(np.linalg.norm(np.array(homes) - own[-1], axis=1).min())
    x_m, y_m = own[-1].round(2).tolist()
    return {"x_m": x_m, "y_m": y_m, "home": away_m <= fleet.home_radius_m, "from_home_m": round(away_m, 1)}


def run_from_log(start: Start, area: Area, log: Log, statuses: Mapping[str, Status], extension_s: float = 0.0) -> Run:
    """Without any status, as from a data folder, nobody counts as lost."""
    by_robot = log.by_robot()
    mission = start.mission
    if extension_s and mission.mission.duration_s:
        mission = with_keys(mission, mission=with_keys(mission.mission, duration_s=mission.mission.end_s + extension_s))
    tracks = Samples.gather(
        {name: _track(rows, mission.sensor.period_s) for name, rows in by_robot.items()}, Kind.TRACK
    )
    robots = {}
    ended = endings(log)
    unsent = []  # by a robot that was switched off as soon as it had finished
    for name in sorted({*by_robot, *statuses}):
        status = statuses.get(name, Status(state="offline", samples_held=0 if statuses else log.samples_held))
        if status.state == "offline" and name in ended:
            status = with_keys(final_status(ended[name], log.mission), samples_held=status.samples_held)
        robots[name] = robot_figures(tracks, name, status, bool(statuses) and status.state == "offline", mission.fleet)
        if status.state in ENDS and name not in ended:
            unsent.append(LoggedEvent(status.time_s, name, "state", status.state, status.reason))
        # The end of its track may be missing, and its home may be an earlier mission's launch.
        if status.state in ENDS and status.at_home is not None:
            robots[name]["home"] = status.at_home
    events = fleet_events(log, [name for name, robot in robots.items() if robot["lost"]], unsent)
    return Run(mission, area, log.samples(start.utc_s), tracks, robots, earlier=start.earlier_samples(), events=events)


def final_status(ending: LoggedEvent, mission_id: str) -> Status:
    return Status(
        state="done" if ending.event == "done" else "stopped",
        reason=ending.reason,
        mission=mission_id,
        time_s=ending.time_s,
        at_home=ending.reason.endswith(AT_HOME),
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
