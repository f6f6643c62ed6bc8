"""[[world.faults]]: what goes wrong in a rehearsal."""

from typing import Annotated, Literal

from msgspec import Meta

from fieldswarm.settings import NonNegative, Positive, Share, Table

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
}


class Fault(Table, frozen=True, kw_only=True):
    kind: Literal[
        "loss", "crash", "power-cut", "partition", "packet-loss", "duplicates", "delays",
        "clock-jump", "full-disk", "late-join", "dropouts", "offset",
    ]  # fmt: skip
    robot: Annotated[int, Meta(ge=1)] | None = None  # counted from 1; every robot if left out
    at_s: NonNegative = 0.0
    for_s: Positive | None = None
    share: Share | None = None
    value: float | None = None

    def __post_init__(self) -> None:
        for key in _NEEDS[self.kind]:
            if getattr(self, key) is None:
                raise ValueError(f"a `{self.kind}` fault needs `{key}`; add it")

    def strikes(self, robot: int, time_s: float) -> bool:
        """Whether the fault is in force for the robot with this index, counted from 0."""
        return self.robot in (None, robot + 1) and self.at_s <= time_s < self.at_s + (self.for_s or float("inf"))
