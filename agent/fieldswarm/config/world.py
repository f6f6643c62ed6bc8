"""[world]: what a rehearsal simulates. It is never sent to a robot."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

from fieldswarm.config.mission import MAX_ROBOTS, FleetTable, Mission
from fieldswarm.config.settings import NonNegative, Positive, Share, Table, suggest
from fieldswarm.errors import InputError

Place = tuple[Annotated[float, Meta(ge=-1e9, le=1e9)], Annotated[float, Meta(ge=-1e9, le=1e9)]]
T = TypeVar("T")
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
    "rtk-lost": (),
    "fix-jump": ("value",),
    "late-pose": ("value",),
    **dict.fromkeys(("tide", "heading-error", "lag", "slow-response"), ("value",)),
    **dict.fromkeys(("bad-runs", "stuck", "zeros", "double-echo", "lost-bottom", "weeds"), ("share",)),
}


class Fault(Table, frozen=True, kw_only=True):
    kind: Literal[
        "loss", "crash", "power-cut", "partition", "packet-loss", "duplicates", "delays",
        "clock-jump", "full-disk", "late-join", "dropouts", "offset", "tide", "heading-error", "lag", "slow-response",
        "bad-runs", "stuck", "zeros", "double-echo", "lost-bottom", "weeds", "rtk-lost", "fix-jump", "late-pose",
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


class FieldChange(Table, frozen=True, kw_only=True):
    """[[world.changes]]: a patrol world's field is replaced in mid-run."""

    at_s: NonNegative
    field: str | None = None  # without it the field is flipped: its highs become its lows


class TrueObstacle(Table, frozen=True, kw_only=True):
    """Something that stops a robot, and that the area's file lacks."""

    at: Place
    radius_m: Positive


class Scripted(Table, frozen=True, kw_only=True):
    """[[world.commands]]: what the operator sends."""

    at_s: NonNegative
    action: Literal["pause", "resume", "home", "stop", "keep-out", "extend", "remove"]
    robot: Annotated[int, Meta(ge=1)] | str | None = None  # counted from 1, or by name; the whole fleet if left out
    seconds: Positive | None = None
    # A zone is a file's polygons, one polygon, or a circle. With none of them, the zone of that name is lifted.
    zone: str | None = None
    file: str | None = None
    polygon: Annotated[tuple[Place, ...], Meta(min_length=3, max_length=5000)] | None = None
    at: Place | None = None
    radius_m: Annotated[float, Meta(ge=0, le=1e6)] = 0.0

    def __post_init__(self) -> None:
        needs = {"extend": ("seconds",), "remove": ("robot",), "keep-out": ("file", "polygon", "at", "zone")}
        if (keys := needs.get(self.action)) and all(getattr(self, key) is None for key in keys):
            raise ValueError(f"a `{self.action}` command needs {' or '.join(f'`{key}`' for key in keys)}; add it")


class TrueVehicle(Table, frozen=True, kw_only=True):
    """[world] vehicle: what the robots really are, where [fleet] is wrong."""

    response_s: Annotated[float, Meta(ge=0, le=60)] | None = None
    turn_radius_m: NonNegative | None = None
    turn_rate_rad_s: Positive | None = None
    speed_m_s: Positive | None = None
    compass_error_deg: Annotated[float, Meta(ge=-180, le=180)] = 0.0  # added to the heading, anticlockwise

    def in_place_of(self, fleet: FleetTable) -> FleetTable:
        given = {key: value for key, value in msgspec.structs.asdict(self).items() if value is not None}
        del given["compass_error_deg"]
        return msgspec.structs.replace(fleet, **given)


class WorldTable(Table, frozen=True, kw_only=True):
    kind: Literal["static", "intruders", "sweeping", "drifting"] = "static"
    # Each of these two is the first channel's, or a table by channel name. Without a field, one is made up.
    field: str | dict[str, str] | None = None
    noise: NonNegative | dict[str, NonNegative] = 0.0
    starts: Annotated[tuple[tuple[float, float], ...], Meta(max_length=MAX_ROBOTS)] = ()
    robots: Annotated[int, Meta(ge=1, le=MAX_ROBOTS)] | None = None
    faults: tuple[Fault, ...] = ()
    latency_s: NonNegative = 0.02  # from one robot to another, and so the cost of one consensus round
    current_m_s: Place = (0.0, 0.0)  # east and north; it carries boats
    gust_m_s: Annotated[float, Meta(ge=0, le=1e3)] = 0.0  # up to this speed, from any side, on top of the current
    vehicle: TrueVehicle = msgspec.field(default_factory=TrueVehicle)
    battery_s: Positive | None = None  # that a full battery lasts at cruising speed
    radio_range_m: Positive | None = None  # from the first start
    obstacles: Annotated[tuple[TrueObstacle, ...], Meta(max_length=1000)] = ()
    commands: Annotated[tuple[Scripted, ...], Meta(max_length=1000)] = ()
    changes: tuple[FieldChange, ...] = ()
    cleaning: Positive = 5.0  # what a sweeping robot takes off each cell of its footprint in one sensor period

    def __post_init__(self) -> None:
        if self.changes and self.kind == "static":
            raise ValueError("a static world has no `changes`; remove them, or choose a patrol world")


def by_channel(setting: T | dict[str, T], mission: Mission, default: T) -> list[T]:
    names = [channel.name.casefold() for channel in mission.channels]
    given = (
        {name.casefold(): value for name, value in setting.items()}
        if isinstance(setting, dict)
        else {names[0]: setting}
    )
    for name in given.keys() - set(names):
        raise InputError(f"[world] names `{name}`, which is no channel; {suggest(name, names)}")
    return [given.get(name, default) for name in names]
