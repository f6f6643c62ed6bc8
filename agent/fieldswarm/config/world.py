"""[world]: what a rehearsal simulates. It is never sent to a robot."""

from typing import Annotated, Literal

from msgspec import Meta

from fieldswarm.config.mission import MAX_ROBOTS
from fieldswarm.config.settings import NonNegative, Positive, Share, Table

_NEEDS = {
    "loss": ("robot",),
    "crash": ("robot", "for_s"),
    "power-cut": ("robot", "for_s"),
    "partition": ("for_s",),
    "packet-loss": ("share",),
    "duplicates": ("share",),
    "delays": ("share", "value"),
    "clock-jump": ("robot", "value"),
    "full-disk": ("robot", "for_s"),
    "late-join": ("robot",),
    "dropouts": ("share", "value"),
    "offset": ("robot", "value"),
    **dict.fromkeys(("tide", "heading-error", "lag", "slow-response"), ("value",)),
    **dict.fromkeys(("bad-runs", "stuck", "zeros", "double-echo", "lost-bottom", "weeds"), ("share",)),
}


class Fault(Table, frozen=True, kw_only=True):
    kind: Literal[
        "loss", "crash", "power-cut", "partition", "packet-loss", "duplicates", "delays",
        "clock-jump", "full-disk", "late-join", "dropouts", "offset", "tide", "heading-error", "lag", "slow-response",
        "bad-runs", "stuck", "zeros", "double-echo", "lost-bottom", "weeds",
    ]  # fmt: skip
    robot: Annotated[int, Meta(ge=1)] | None = None  # counted from 1; every robot if left out
    at_s: NonNegative = 0.0
    for_s: Positive | None = None
    share: Share | None = None
    value: float | None = None
    period_s: Positive | None = None  # of a tide

    def __post_init__(self) -> None:
        for key in _NEEDS[self.kind]:
            if getattr(self, key) is None:
                raise ValueError(f"a `{self.kind}` fault needs `{key}`; add it")

    def strikes(self, robot: int, time_s: float) -> bool:
        """Whether the fault is in force for the robot with this index, counted from 0."""
        return self.robot in (None, robot + 1) and self.at_s <= time_s < self.at_s + (self.for_s or float("inf"))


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
