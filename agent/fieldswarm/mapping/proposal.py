"""What a robot that has planned for the team tells its peers."""

import math
from typing import Annotated, Literal

import msgspec
import numpy as np
from msgspec import Meta

from fieldswarm.arrays import Point
from fieldswarm.config.mission import MAX_ROBOTS
from fieldswarm.navigation.paths import length, split

Finite = Annotated[float, Meta(ge=-1e12, le=1e12)]
Route = Annotated[list[tuple[Finite, Finite]], Meta(min_length=1, max_length=2000)]


class Proposal(msgspec.Struct, frozen=True, array_like=True):
    version: Literal[1]
    time_s: Finite  # of the situation that it answers
    renew_s: Finite  # when the next one is due
    goal_met: bool
    routes: Annotated[dict[str, Route], Meta(max_length=MAX_ROBOTS)]  # each from where its robot was

    def encode(self) -> bytes:
        return msgspec.msgpack.encode(self)

    @classmethod
    def decode(cls, payload: bytes) -> "Proposal":
        try:
            return msgspec.msgpack.decode(payload, type=cls)
        except (msgspec.DecodeError, RecursionError) as error:
            raise ValueError(f"not a proposal: {error}") from error

    def waypoints(self, name: str, position: Point, most_driven_m: float) -> list[Point]:
        """A robot's route without the part that it has driven while the proposal was made."""
        route = self.routes[name]
        marks_m = np.linspace(0, min(most_driven_m, length(route)), 32).tolist()
        return min((split(route, mark_m)[1] for mark_m in marks_m), key=lambda rest: math.dist(rest[0], position))[1:]
