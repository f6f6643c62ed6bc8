"""What a copy of a mission's log may lack, for the warnings of a run that is made from it."""

from collections.abc import Collection
from dataclasses import replace

from fieldswarm.desktop.runs.events import endings
from fieldswarm.desktop.runs.run import Run
from fieldswarm.swarm.log import Log, track_period_s
from fieldswarm.swarm.start import Start

_SLACK_S = 10.0  # robots end a mission within a few heartbeats of each other


def with_gaps(run: Run, start: Start, log: Log, whole: Collection[str]) -> Run:
    """Every robot logs its place until the end, so a log that ends early was cut short.

    `whole` are the robots whose own word on their records this copy has.
    """
    ends_s = {name: float(records["time_s"].max()) for name, records in log.by_robot().items() if len(records)}
    end_s = min(max(ends_s.values(), default=0.0), run.mission.mission.end_s)
    slack_s = _SLACK_S + track_period_s(run.mission)
    cure = "only in its own data folder. Export again once it has been in reach"
    gaps = []
    for name in sorted({*start.robots, *ends_s} - {*whole, *endings(log)}):
        if name not in ends_s:
            gaps.append(f"This export lacks all the records of {name}. Whatever it measured is {cure}.")
        elif ends_s[name] < end_s - slack_s:
            lacking = (
                f"after {ends_s[name]:.0f} s of {end_s:.0f} s, which is {1 - ends_s[name] / end_s:.0%} of its time"
            )
            gaps.append(f"This export lacks the records of {name} {lacking}. Whatever it measured then is {cure}.")
    return replace(run, warnings=(*run.warnings, *gaps))
