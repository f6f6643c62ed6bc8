"""What the operator and the robots say to each other: plain JSON."""

from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

from fieldswarm.swarm.messages import VERSION, AskRecords, MalformedError, MissionId
from fieldswarm.swarm.topics import Name

Action = Literal["start", "pause", "resume", "home", "stop", "status", "brief", "plan", "fetch"]
State = Literal["idle", "preparing", "working", "paused", "held", "homing", "home", "done", "stopped", "offline"]
ACTIVE: tuple[State, ...] = ("preparing", "working", "paused", "held", "homing", "home")
T = TypeVar("T")


class Command(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    action: Action
    id: Annotated[str, Meta(max_length=100)] = ""  # a repeated command to move is not obeyed again
    robots: tuple[Name, ...] = ()  # who is meant; everyone if empty
    tickets: dict[Name, str] | None = None  # from each robot's status: proves that a command to move is fresh
    ask: AskRecords | None = None  # for `fetch`


class Status(msgspec.Struct, frozen=True, kw_only=True):
    version: int = VERSION
    state: State
    reason: str = ""  # why it is held, or on its way home
    problems: tuple[str, ...] = ()
    mission: MissionId = ""
    time_s: float = 0.0
    x_m: float | None = None
    y_m: float | None = None
    heading_rad: float | None = None
    battery_share: float | None = None
    peers_heard: int = 0
    samples_held: int = 0
    mean_uncertainty: float | None = None  # of the robot's live map, in the sensor's unit
    distance_m: float = 0.0
    bytes_sent: int = 0
    messages_dropped: int = 0
    ticket: Annotated[str, Meta(max_length=64)] = ""


class Reply(msgspec.Struct, frozen=True, kw_only=True):
    id: str
    action: str
    ok: bool
    error: str = ""
    status: Status


def parse_json(payload: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(payload, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedError(str(error)) from error
