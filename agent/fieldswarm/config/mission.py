"""The tables of a mission file that robots receive."""

import math
import re
from pathlib import Path
from typing import Annotated, Literal, Self

from msgspec import Meta, field
from msgspec.structs import replace

from fieldswarm.config.settings import NonNegative, Positive, Share, Table, suggest

MAX_ROBOTS = 32
MAX_CHANNELS = 16
USUAL_SILENCE_S = 30.0
_UNSAFE_IN_FILE_NAME = re.compile(r'[\x00-\x1f/\\:*?"<>|]|^[. ]|[. ]$|^(?=(con|prn|aux|nul|com\d|lpt\d)$)', re.I)
_DEPTH_NAME = re.compile(r"depth|sounding|sounder|bathy|sonar|distance|\b(dbt|dpt)\b", re.I)
Label = Annotated[str, Meta(max_length=100)]
Quantity = Literal["depth", "other"]


class MissionTable(Table, frozen=True, kw_only=True):
    name: Label = ""  # the site or the job
    kind: Literal["map", "patrol"] = "map"
    duration_s: Positive | None = None  # a patrol without one runs until it is stopped
    return_home: bool = True
    method: str = "adaptive"
    target_uncertainty: Positive | None = None  # end once the map's mean deviation is this low
    earlier_samples: str | None = None  # a run folder or samples file to start from
    keep_s: Positive | None = None  # how long a patrol's records are kept
    plan_for: tuple[Label, ...] = ()  # the channels that decide where robots go; all if empty
    line_spacing_m: Positive | None = None  # no reachable ground is further than half of this from a track
    cross_line_spacing_m: Positive | None = None
    line_bearing_deg: Annotated[float, Meta(ge=-360, le=360)] | None = None  # clockwise from true north
    edge_line: bool = False
    anomaly_over: Positive | None = None  # in the unit of the first planned channel

    def __post_init__(self) -> None:
        if self.duration_s is None and (self.kind == "map" or self.keep_s is None):
            raise ValueError("`duration_s` is missing; add it (only a patrol with `keep_s` may run without end)")
        if self.keep_s is not None and self.kind == "map":
            raise ValueError("a map keeps every sample; remove `keep_s`")
        if self.target_uncertainty is not None and self.kind == "patrol":
            raise ValueError("a patrol has no goal to end at; remove `target_uncertainty`")
        if self.specification and self.kind == "patrol":
            raise ValueError(f"a patrol drives no survey lines; remove `{next(iter(self.specification))}`")
        if self.specification and self.target_uncertainty:
            key = next(iter(self.specification))
            raise ValueError(f"`target_uncertainty` could end the mission before `{key}` is met; remove one of them")

    @property
    def specification(self) -> dict[str, float]:
        """What the client asks of the tracks, by its key."""
        keys = "line_spacing_m", "cross_line_spacing_m", "line_bearing_deg", "edge_line", "anomaly_over"
        return {key: value for key in keys if (value := getattr(self, key)) is not None and value is not False}

    @property
    def end_s(self) -> float:
        return self.duration_s or math.inf


class FleetTable(Table, frozen=True, kw_only=True):
    drive: Literal["holonomic", "differential", "boat"] = "holonomic"
    speed_m_s: Positive
    radius_m: Positive
    turn_rate_rad_s: Positive = 1.0
    response_s: Annotated[float, Meta(ge=0, le=60)] = 0.0  # the time constant with which it follows a command
    turn_radius_m: NonNegative = 0.0  # the tightest turn
    position_error_m: NonNegative = 0.0  # at worst
    run_on_s: Annotated[float, Meta(ge=0, le=600)] = 0.0  # how long it may keep moving after its computer dies
    max_silence_s: Annotated[float, Meta(ge=1, le=1e9)] | None = None  # by default 30, or for a boat the whole mission
    min_depth_m: Positive | None = None  # the water that a boat keeps under it

    def __post_init__(self) -> None:
        if self.turn_radius_m and self.drive == "holonomic":
            raise ValueError("a holonomic drive has no `turn_radius_m`; remove it, or choose another `drive`")

    @property
    def home_radius_m(self) -> float:
        """Within this of its start, by its true track, a robot is home."""
        return 4 * self.radius_m + self.turn_radius_m + 2 * self.position_error_m


class SensorTable(Table, frozen=True, kw_only=True):
    """One channel: a quantity that gets a map of its own."""

    name: Label = "value"
    unit: Label = ""
    period_s: Annotated[float, Meta(ge=0.01, le=3600)]
    footprint_m: NonNegative | None = None
    noise: NonNegative | None = None
    settle_s: Positive | None = None  # stop-to-measure: stand this long before each reading
    direction: Literal["east", "north", "up"] | None = None  # takes this part of a sensor with three axes
    source: Label | None = None  # what the robots' drivers call the reading, if not `name`
    quantity: Quantity | None = None  # by default it follows from the name

    @property
    def is_depth(self) -> bool:
        return self.quantity == "depth" if self.quantity else bool(_DEPTH_NAME.search(self.name))


class PaperTable(Table, frozen=True, kw_only=True):
    """[paper]: the exploration paper's methods."""

    bases: Annotated[int, Meta(ge=32, le=1500)] = 560
    topology: Literal["full", "ring", "line"] = "full"  # who hears whom, in the order of the robots' names
    criterion: Literal["measurement", "feature"] | None = None  # by default, `feature` for D-R-ARD alone
    readings: Annotated[int, Meta(ge=2, le=1000)] = 3  # at each stop
    en_route: bool = True  # also use the readings taken between stops
    max_rounds: Annotated[int, Meta(ge=3, le=100_000)] = 240  # of ADMM, in one estimate
    passes: Annotated[int, Meta(ge=1, le=20)] = 3  # of R-ARD
    preconditioned: bool = True  # false gives textbook ADMM


class PatrolTable(Table, frozen=True, kw_only=True):
    """[patrol]: patrol missions."""

    # What a reading is: how long an intruder waited, what has piled up since the last visit, or a changing field.
    readings: Literal["waits", "backlog", "field"] | None = None  # by default `waits`, or what the world gives
    cell_m: Positive | None = None  # by default about one sensor period's drive
    window_s: Positive | None = None  # the time that matters; by default `keep_s`, or the duration
    # The rest is for `krls` and `klms`.
    reward: Literal["direct", "cantelli", "bandit"] = "bandit"
    move: Literal["argmax", "centroid"] = "argmax"
    dictionary: Literal["budget", "threshold", "exact"] = "budget"
    budget: Annotated[int, Meta(ge=8, le=10_000)] | None = None  # the most samples stored
    threshold: Share = 0.001
    bandwidth_cells: Positive = 10.0
    range_cells: Annotated[float, Meta(ge=1, le=50)] = 5.0
    patience_periods: Annotated[int, Meta(ge=1, le=100_000)] = 10


class Mission(Table, frozen=True, kw_only=True):
    """All that a robot is told, apart from the area."""

    mission: MissionTable
    fleet: FleetTable
    sensor_tables: SensorTable | Annotated[tuple[SensorTable, ...], Meta(min_length=1, max_length=MAX_CHANNELS)] = (
        field(name="sensor")
    )
    paper: PaperTable = field(default_factory=PaperTable)
    patrol: PatrolTable = field(default_factory=PatrolTable)

    def __post_init__(self) -> None:
        if self.mission.kind == "patrol" and self.sensor.footprint_m is None:
            raise ValueError("a patrol needs `footprint_m` in [sensor]; add it")
        if self.mission.kind == "patrol" and len(self.channels) > 1:
            raise ValueError("a patrol watches one quantity; keep one [sensor]")
        names = [channel.name.casefold() for channel in self.channels]
        if twice := next((name for name in names if names.count(name) > 1), None):
            raise ValueError(f"two channels are named `{twice}`; give each [[sensor]] its own `name`")
        for name in self.mission.plan_for:
            if name.casefold() not in names:
                raise ValueError(f"`plan_for` names `{name}`, which is no channel; {suggest(name, names)}")

    @property
    def channels(self) -> tuple[SensorTable, ...]:
        return self.sensor_tables if isinstance(self.sensor_tables, tuple) else (self.sensor_tables,)

    @property
    def sensor(self) -> SensorTable:
        """The first channel."""
        return self.channels[0]

    @property
    def file_names(self) -> list[str]:
        """The channels' names, made safe and distinct as the names of files on any system."""
        names: list[str] = []
        for channel in self.channels:
            name = _UNSAFE_IN_FILE_NAME.sub("_", channel.name[:50]) or "_"
            while name.casefold() in map(str.casefold, names):
                name += "_"
            names.append(name)
        return names

    def folders(self, run: Path) -> list[Path]:
        """Where each channel's files are in a run folder."""
        return [run, *(run / "channels" / name for name in self.file_names[1:])]

    @property
    def depth_channel(self) -> int:
        """The one that `min_depth_m` is about: the first that is said to be a depth, or else is named like one."""
        ranks = [(channel.is_depth, channel.quantity == "depth") for channel in self.channels]
        return ranks.index(max(ranks))

    def check_depth_channel(self) -> None:
        """A new mission steers only by a channel that is clearly the depth. Stored ones open without this check."""
        if not self.fleet.min_depth_m:
            return
        chosen = self.channels[self.depth_channel]
        depths = [f"`{channel.name}`" for channel in self.channels if channel.is_depth]
        cure = 'give the sounder\'s [[sensor]] `quantity = "depth"`'
        if not depths:
            raise ValueError(f"`min_depth_m` needs a depth to steer by, and no channel is one; {cure}")
        if len(depths) > 1 and not chosen.quantity:
            raise ValueError(f"`min_depth_m` could be about {' or '.join(depths)}; {cure}")
        if chosen.unit not in ("m", ""):
            raise ValueError(f"`min_depth_m` needs `{chosen.name}` in the unit `m`; scale it in the robot's file")

    @property
    def max_silence_s(self) -> float:
        """How long a robot may work without the radio."""
        return self.fleet.max_silence_s or (math.inf if self.fleet.drive == "boat" else USUAL_SILENCE_S)

    @property
    def silence_s(self) -> float:
        """The silence to plan for, which is endless if it may outlast the mission as first given."""
        return math.inf if self.max_silence_s >= self.mission.end_s else self.max_silence_s

    @property
    def planned_channels(self) -> list[int]:
        named = [name.casefold() for name in self.mission.plan_for]
        return [index for index, channel in enumerate(self.channels) if not named or channel.name.casefold() in named]

    def with_channels(self, *channels: SensorTable) -> Self:
        return replace(self, sensor_tables=channels if len(channels) > 1 else channels[0])

    def for_channel(self, index: int) -> Self:
        """The mission as if it had only this channel."""
        over = self.mission.anomaly_over if index == self.planned_channels[0] else None
        return replace(
            self, mission=replace(self.mission, plan_for=(), anomaly_over=over), sensor_tables=self.channels[index]
        )
