"""[world]: what a rehearsal simulates. It is never sent to a robot."""

from typing import Annotated, Literal

from msgspec import Meta

from fieldswarm.mission.fault_table import Fault
from fieldswarm.mission.tables import MAX_ROBOTS
from fieldswarm.settings import NonNegative, Table


class WorldTable(Table, frozen=True, kw_only=True):
    kind: Literal["static", "intruders", "sweeping", "drifting"] = "static"
    field: str | None = None  # without it a field is made up
    noise: NonNegative = 0.0
    starts: Annotated[tuple[tuple[float, float], ...], Meta(max_length=MAX_ROBOTS)] = ()
    robots: Annotated[int, Meta(ge=1, le=MAX_ROBOTS)] | None = None
    faults: tuple[Fault, ...] = ()
    latency_s: NonNegative = 0.02  # from one robot to another, and so the cost of one consensus round
