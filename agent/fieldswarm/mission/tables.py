"""The tables of a mission file that robots receive."""

import math
from typing import Annotated, Literal

from msgspec import Meta, field

from fieldswarm.mission.method_tables import PaperTable, PatrolTable
from fieldswarm.settings import NonNegative, Positive, Table

MAX_ROBOTS = 32
Label = Annotated[str, Meta(max_length=100)]


class MissionTable(Table, frozen=True, kw_only=True):
    kind: Literal["map", "patrol"] = "map"
    duration_s: Positive | None = None  # a patrol without one runs until it is stopped
    return_home: bool = True
    method: str = "adaptive"
    target_uncertainty: Positive | None = None  # end once the map's mean deviation is this low
    earlier_samples: str | None = None  # a run folder or samples file to start from
    keep_s: Positive | None = None  # how long a patrol's records are kept

    def __post_init__(self) -> None:
        if self.duration_s is None and (self.kind == "map" or self.keep_s is None):
            raise ValueError("`duration_s` is missing; add it (only a patrol with `keep_s` may run without end)")
        if self.keep_s is not None and self.kind == "map":
            raise ValueError("a map keeps every sample; remove `keep_s`")

    @property
    def end_s(self) -> float:
        return self.duration_s or math.inf


class FleetTable(Table, frozen=True, kw_only=True):
    drive: Literal["holonomic", "differential"] = "holonomic"
    speed_m_s: Positive
    radius_m: Positive
    turn_rate_rad_s: Positive = 1.0
    max_silence_s: Annotated[float, Meta(ge=1, le=3600)] = 30.0


class SensorTable(Table, frozen=True, kw_only=True):
    name: Label = "value"
    unit: Label = ""
    period_s: Annotated[float, Meta(ge=0.01, le=3600)]
    footprint_m: NonNegative | None = None
    noise: NonNegative | None = None
    settle_s: Positive | None = None  # stop-to-measure: stand this long before each reading


class Mission(Table, frozen=True, kw_only=True):
    """All that a robot is told, apart from the area."""

    mission: MissionTable
    fleet: FleetTable
    sensor: SensorTable
    paper: PaperTable = field(default_factory=PaperTable)
    patrol: PatrolTable = field(default_factory=PatrolTable)

    def __post_init__(self) -> None:
        if self.mission.kind == "patrol" and self.sensor.footprint_m is None:
            raise ValueError("a patrol needs `footprint_m` in [sensor]; add it")
