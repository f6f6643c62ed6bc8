"""[world]: what a rehearsal simulates. It is never sent to a robot."""

from typing import Annotated, Literal

from msgspec import Meta

from fieldswarm.mission.fault_table import Fault
from fieldswarm.mission.tables import MAX_ROBOTS
from fieldswarm.settings import NonNegative, Positive, Table


class Change(Table, frozen=True, kw_only=True):
    """[[world.changes]]: a patrol world's field is replaced in mid-run."""

    at_s: NonNegative
    field: str | None = None  # without it the field is flipped: its highs become its lows


class WorldTable(Table, frozen=True, kw_only=True):
    kind: Literal["static", "intruders", "sweeping", "drifting"] = "static"
    field: str | None = None  # without it a field is made up
    noise: NonNegative = 0.0
    starts: Annotated[tuple[tuple[float, float], ...], Meta(max_length=MAX_ROBOTS)] = ()
    robots: Annotated[int, Meta(ge=1, le=MAX_ROBOTS)] | None = None
    faults: tuple[Fault, ...] = ()
    latency_s: NonNegative = 0.02  # from one robot to another, and so the cost of one consensus round
    changes: tuple[Change, ...] = ()
    cleaning: Positive = 5.0  # what a sweeping robot takes off each cell of its footprint in one sensor period

    def __post_init__(self) -> None:
        if self.changes and self.kind == "static":
            raise ValueError("a static world has no `changes`; remove them, or choose a patrol world")
