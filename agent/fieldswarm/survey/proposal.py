"""What a planner is asked, and what it answers."""

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from fieldswarm.arrays import Point
from fieldswarm.config.mission import MAX_ROBOTS
from fieldswarm.core.method import Situation, Teammate
from fieldswarm.mapping.live_map import MapSnapshot
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.paths import length, split
from fieldswarm.swarm.messages import MAX_PLAN_WAYPOINTS

PLANS = 12  # in a mission, if nothing goes wrong
LEAST_RENEWAL_S = 10.0
LEAST_SHARE = 0.02  # of the site; on less, a silent robot just keeps to its route

Finite = Annotated[float, Meta(ge=-1e12, le=1e12)]
Route = Annotated[list[tuple[Finite, Finite]], Meta(min_length=1, max_length=MAX_PLAN_WAYPOINTS)]


class Proposal(msgspec.Struct, frozen=True, array_like=True):
    """What a robot that has planned for the team tells its peers."""

    version: Literal[2]
    time_s: Finite  # of the situation that it answers
    renew_s: Finite  # when the next one is due
    routes: Annotated[dict[str, Route], Meta(max_length=MAX_ROBOTS)]  # each from where its robot was
    spacing_m: Annotated[float, Meta(ge=0, le=1e9)] = 0.0  # of the lanes, if the routes follow any
    regions: Annotated[dict[str, bytes], Meta(max_length=MAX_ROBOTS)] = {}  # that the routes keep to

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def decode(cls, payload: bytes) -> "Proposal":
        try:
            return msgspec.msgpack.decode(payload, type=cls)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"not a proposal: {error}") from error

    @property
    def grounds(self) -> dict[str, Ground]:
        return {name: Ground.parse(raw) for name, raw in self.regions.items()}

    def waypoints(self, name: str, position: Point, most_driven_m: float) -> list[Point]:
        """A robot's route without the part that it has driven while the proposal was made."""
        route = self.routes[name]
        marks_m = np.linspace(0, min(most_driven_m, length(route)), 32).tolist()
        return min((split(route, mark_m)[1] for mark_m in marks_m), key=lambda rest: math.dist(rest[0], position))[1:]


@dataclass(frozen=True)
class LinkRange:
    """What a robot has learnt of its radio."""

    launch: Point
    range_m: float = 0.0  # from there: where it last lost the link, or any further that it has had it since
    lost_s: float | None = None  # when that was

    def after(self, situation: Situation, was_linked: bool) -> "LinkRange":
        away_m = math.dist(self.launch, situation.me.position)
        if situation.linked:
            return LinkRange(situation.me.home, max(self.range_m, away_m), self.lost_s)
        return LinkRange(self.launch, away_m, situation.time_s) if was_linked else self


@dataclass(frozen=True)
class Request:
    situation: Situation
    snapshot: MapSnapshot
    alone: bool  # only this robot's route may change
    afresh: bool  # the routes need more than touching up
    lead_s: float  # they stay as they are for this long, while the search runs and its result travels
    spacing_m: float  # of the last proposal
    regions: Mapping[str, Ground]  # of the latest proposals
    link: LinkRange
    for_hazard: bool  # the robot has found one on its route

    def unchanged(self) -> Proposal:
        """The answer that leaves all routes as they are."""
        time_s = self.situation.time_s
        return Proposal(2, time_s, time_s + LEAST_RENEWAL_S, {})

    def regions_of(self, mates: Iterable[Teammate]) -> dict[str, Ground]:
        return {mate.name: region for mate in mates if (region := self.regions.get(mate.name))}

    @property
    def movers(self) -> list[Teammate]:
        """The robots whose routes may change."""
        grid = self.situation.grid
        me = self.situation.me
        near_m = 2 * (grid.clearance_m + grid.cell_m)
        return [
            mate
            for mate in self.situation.team
            if mate.name == me.name or (not self.alone and math.dist(mate.position, grid.snap(mate.position)) <= near_m)
        ]
