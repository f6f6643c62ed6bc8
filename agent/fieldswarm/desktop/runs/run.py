"""A finished mission, whoever ran it."""

from dataclasses import dataclass, field, replace
from typing import Any

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Floats
from fieldswarm.config.mission import Mission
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
    further_truths: tuple[Grid, ...] = ()  # of the channels after the first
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
    rehearsal: bool = False  # the world was simulated
    warnings: tuple[str, ...] = ()  # plain sentences, on what went wrong in the mission

    def for_channel(self, index: int) -> "Run":
        """The run as if it had only this channel."""
        truth = next(iter((self.review.truth, *self.review.further_truths)[index:]), None)
        samples, earlier = (
            replace(rows.of_channel(index), channels=Samples().channels) for rows in (self.samples, self.earlier)
        )
        review = replace(self.review, truth=truth, further_truths=())
        return replace(self, mission=self.mission.for_channel(index), samples=samples, earlier=earlier, review=review)
