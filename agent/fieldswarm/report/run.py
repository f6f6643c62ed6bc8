"""A finished mission, whoever ran it."""

from dataclasses import dataclass, field
from typing import Any

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Floats
from fieldswarm.mission.tables import Mission
from fieldswarm.swarm.records import Samples


@dataclass(frozen=True)
class Curve:
    """Lines against mission time, drawn on one plot."""

    title: str
    times_s: Floats
    lines: dict[str, Floats]


@dataclass(frozen=True)
class Review:
    """A simulated world's verdict."""

    truth: Grid | None = None  # what the map should show; NaN in gaps
    layers: dict[str, Grid] = field(default_factory=dict)
    curves: list[Curve] = field(default_factory=list)
    figures: dict[str, Any] = field(default_factory=dict)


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
    from_logs: bool = False  # no fleet of ours took the samples
    timed: bool = True  # if not, the times only number the samples
