"""The interface between a robot and the method that decides where it goes.

A method does no I/O and reads no clock, and draws any random numbers from `context.seed`. It says where to
go; the robot finds the way around obstacles and peers, keeps the log, and turns for home in time. After a
crash a new method object is shown the whole log again.
"""

import pkgutil
import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING, Protocol, TypeVar

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats, Point
from fieldswarm.config.mission import Mission
from fieldswarm.config.settings import suggest
from fieldswarm.errors import InputError
from fieldswarm.mapping.map_estimate import MapEstimate
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.messages import Zone
from fieldswarm.swarm.records import Records, Samples

if TYPE_CHECKING:
    from fieldswarm.config.world import WorldTable
    from fieldswarm.mapping.live_map import LiveMap
    from fieldswarm.navigation._native import Ground
    from fieldswarm.navigation.grid import InflatedGrid

T = TypeVar("T")
BUILT_IN = {
    "map": {
        "adaptive": "survey.adaptive:Adaptive",
        "lawnmower": "survey.lawnmower:Lawnmower",
        "random": "survey.base:RandomMapping",
        "admm-soe": "papers.exploration.explorer:AdmmSoe",
        "admm-sof": "papers.exploration.explorer:AdmmSof",
        "drard-soe": "papers.exploration.explorer:DrardSoe",
        "drard-sof": "papers.exploration.explorer:DrardSof",
    },
    "patrol": {
        "adaptive": "patrol.adaptive:AdaptivePatrol",
        "lawnmower": "patrol.lawnmower:LawnmowerPatrol",
        "random": "patrol.base:RandomPatrol",
        "klms": "papers.kernel_learning:KlmsCoverage",
        "krls": "papers.kernel_learning:KrlsCoverage",
    },
}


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
    grid: "InflatedGrid"  # where it can go now; a new object when zones, silent peers or a lost link change that
    end_s: float  # of the mission, with its extensions
    current_m_s: Point = (0.0, 0.0)  # as the robot has estimated it
    linked: bool = True  # if not, `grid` is the robot's own ground
    zones: Collection[Zone] = ()  # that are closed to every robot


class Host(Protocol):
    """What a method may ask of its robot."""

    def drive(self, waypoints: Sequence[Point]) -> None:
        """Replace the plan, which peers then see. Waypoints that cannot be reached are skipped."""

    def share_ground(self, regions: Mapping[str, "Ground"]) -> None:
        """The ground on which these robots should work if the radio fails. Any other gets a share round its route.

        It counts while this robot divides the ground for the team, so every robot's method should say the same.
        """

    def run_job(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        """Run `work` beside the control loop, and later pass its result to `then`.

        Jobs run one at a time, in order. `work` must be deterministic, and must not touch what the method
        changes meanwhile. A method that asks for a job before the last has ended makes the queue grow.
        """

    def send(self, payload: bytes) -> None:
        """Broadcast to the peers' methods. It may be lost, repeated or overtaken."""

    def finish(self) -> None:
        """The goal is met: end this robot's mission early."""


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
    def rehearse(cls, mission: Mission, world: "WorldTable") -> Mission:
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


class Wandering(Method):
    """The baseline for any kind of mission: drive to one random place after another."""

    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        self._random = np.random.default_rng([context.seed, zlib.crc32(context.name.encode())])
        self._grid: InflatedGrid | None = None
        self._places = np.empty((0, 2))

    def steer(self, situation: Situation) -> None:
        me = situation.me
        if situation.grid is not self._grid:
            self._grid = situation.grid
            self.host.run_job(partial(_even_sample, self._grid, me.position), partial(setattr, self, "_places"))
        if len(self._places) and len(me.plan) < 2:
            self.host.drive([*me.plan, *self._random.choice(self._places, 4).tolist()])


def _even_sample(grid: "InflatedGrid", start: Point) -> Floats:
    """Of the places that a robot can reach, small enough to keep."""
    ground = grid.reachable(start)
    cells = np.flatnonzero(ground.free)
    chosen = cells[np.linspace(0, len(cells) - 1, 50_021 if len(cells) else 0).astype(int)]
    return ground.centres(np.column_stack(np.unravel_index(chosen, ground.free.shape)))


def check_method(kind: str, name: str, modules: Collection[str] | None = None) -> None:
    """A robot passes the user's `modules` that it may load, since a message must never choose what code runs."""
    module = name.partition(":")[0]
    if ":" not in name and name.lower() not in BUILT_IN[kind]:
        raise InputError(f"a {kind} mission has no method `{name}`; {suggest(name, BUILT_IN[kind])}")
    if ":" in name and modules is not None and module not in modules and name not in modules:
        raise InputError(f'this robot may not load `{module}`; add `methods = ["{module}"]` to its robot.toml')


def find_method(kind: str, name: str) -> type[Method]:
    """A built-in method, or a user's own as `module:Class`. It is loaded only now."""
    check_method(kind, name)
    try:
        method = pkgutil.resolve_name(name if ":" in name else f"fieldswarm.{BUILT_IN[kind][name.lower()]}")
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"cannot load the method `{name}`: {error}; install it, or put it beside the settings file"
        ) from error
    if not (isinstance(method, type) and issubclass(method, Method)):
        raise InputError(f"`{name}` is not a method; derive it from fieldswarm.MappingMethod or PatrolMethod")
    return method
