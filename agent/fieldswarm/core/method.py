"""The interface between a robot and the method that decides where it goes.

A method does no I/O and reads no clock, and its only chance comes from `context.seed`. It says where to
go; the robot finds the way around obstacles and peers, keeps the log, and turns for home in time. After a
crash a new method object is shown the whole log again.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools, Floats, Point
from fieldswarm.config.mission import Mission
from fieldswarm.config.world import WorldTable
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.records import Records, Samples

if TYPE_CHECKING:
    from fieldswarm.mapping.live_map import LiveMap
    from fieldswarm.navigation.grid import InflatedGrid

T = TypeVar("T")


@dataclass(frozen=True)
class Context:
    name: str
    mission: Mission
    area: Area
    grid: "InflatedGrid"
    seed: int  # the same for the whole team
    earlier: Samples  # from before this mission
    log: Log = field(default_factory=lambda: Log(""))  # the team's records; a job reads its `snapshot()`
    live_map: "LiveMap | None" = None  # in every map mission


@dataclass(frozen=True)
class Teammate:
    name: str
    position: Point
    heading_rad: float
    home: Point
    plan: Sequence[Point]  # the waypoints that it has yet to reach


@dataclass(frozen=True)
class Situation:
    time_s: float  # since the mission's start
    work_left_s: float  # until it must be home, or until the end if it need not be; may be infinite
    me: Teammate
    team: Sequence[Teammate]  # by name, with `me`; without robots that are silent, held or homeward bound


class Host(Protocol):
    """What a method may ask of its robot."""

    def drive(self, waypoints: Sequence[Point]) -> None:
        """Replace the plan, which peers then see. Waypoints that cannot be reached are skipped."""

    def run_job(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        """Run `work` beside the control loop, and later pass its result to `then`.

        Jobs run one at a time, in order. `work` must be deterministic, and must not touch what the method
        changes meanwhile. A method that asks for a job before the last has ended makes the queue grow.
        """

    def send(self, payload: bytes) -> None:
        """Broadcast to the peers' methods. It may be lost, repeated or overtaken."""

    def finish(self) -> None:
        """The goal is met: end this robot's mission early."""


@dataclass(frozen=True)
class MapEstimate:
    """A method's account of the field, at the points that were asked for."""

    mean: Floats
    deviation: Floats
    rejected: Bools | None = None  # one for each sample
    layers: dict[str, Floats] = field(default_factory=dict)  # further maps for the report, by title
    figures: dict[str, Any] = field(default_factory=dict)  # for summary.json and the report
    # The mean and deviation at points from the samples up to a time, where that is cheaper than a new fit.
    hindsight: Callable[[float, Floats], tuple[Floats, Floats]] | None = None
    warnings: tuple[str, ...] = ()  # plain sentences for the user
    surveyed: Bools | None = None  # for each point, whether samples speak for it
    # For rows of weights on the points, the deviation of each weighted sum of the map, such as a volume.
    deviation_of_sums: Callable[[Floats], Floats] | None = None


class Method:
    def __init__(self, context: Context, host: Host) -> None:
        self.context = context
        self.host = host

    def observe(self, robot: str, records: Records) -> None:
        """New records of any robot, this one too. Each comes once, and in its author's order."""

    def steer(self, situation: Situation) -> None:
        """Called each control period while the robot works. It must return at once."""
        raise NotImplementedError

    def receive(self, time_s: float, sender: str, payload: bytes) -> None:
        """A peer's broadcast, as soon as it arrives. Raise ValueError to have a malformed one counted."""

    @classmethod
    def rehearse(cls, mission: Mission, world: WorldTable) -> Mission:
        """Fill in the physical facts that the method needs and that a user would state on a real run."""
        return mission

    @classmethod
    def check(cls, mission: Mission) -> None:
        """Raise InputError if the mission lacks something that the method needs, before any robot is told."""

    @classmethod
    def estimate_map(
        cls, mission: Mission, area: Area, samples: Samples, tracks: Samples, points: Floats
    ) -> MapEstimate:
        """The result, from the log alone."""
        raise NotImplementedError
