"""What the operator and the robots say to each other: plain JSON."""

import zlib
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta

from fieldswarm.swarm.messages import (
    VERSION,
    AskRecords,
    Count,
    Distance,
    MalformedError,
    MissionId,
    Piece,
    Real,
    Rings,
)
from fieldswarm.swarm.topics import MAX_BYTES, Name

Action = Literal[
    "start", "pause", "resume", "home", "stop", "keep-out", "extend", "remove", "status", "piece", "brief", "plan",
    "zones", "orders", "fetch",
]  # fmt: skip
State = Literal["idle", "preparing", "working", "paused", "held", "homing", "home", "done", "stopped", "offline"]
ACTIVE: tuple[State, ...] = ("preparing", "working", "paused", "held", "homing", "home")
PIECE_BYTES = 6_000  # under half a second of a 20 kB/s link
T = TypeVar("T")


class Command(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True):
    action: Action
    id: Annotated[str, Meta(max_length=100)] = ""  # a repeated command to move is not obeyed again
    robots: tuple[Name, ...] = ()  # who is meant; everyone if empty
    tickets: dict[Name, str] | None = None  # from each robot's status: proves that a command to move is fresh
    standing: bool = False  # for `stop` and `pause`: a copy may come at any later time, so its id counts once
    seconds: Annotated[float, Meta(gt=0, le=1e9)] | None = None  # for `extend`
    zone: Annotated[str, Meta(max_length=80)] = ""  # for `keep-out`: its name, by which it can be replaced
    rings: Rings = ()  # its polygons, in the area's frame; with none, the zone is lifted
    radius_m: Distance = 0.0  # by which they are widened
    piece: Piece | None = None  # for `piece`, which sends a large `start` ahead
    in_pieces: bool = False  # for `start`: the mission is in the pieces that were sent ahead
    utc_s: Real | None = None  # for `start`: the operator's clock
    offset: Count = 0  # for `brief`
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
    home_x_m: float | None = None
    home_y_m: float | None = None
    at_home: bool | None = None
    duration_s: float | None = None  # of the mission, with its extensions
    battery_share: float | None = None
    peers_heard: int = 0
    silent_peers: tuple[Name, ...] = ()
    removed: tuple[Name, ...] = ()  # by the operator, from this mission or before it
    zones: tuple[str, ...] = ()  # the first few that the operator has closed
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
    changed: bool = True  # false for an order that found nothing to do
    status: Status


def parse_json(payload: bytes, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(payload, type=kind)
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedError(str(error)) from error


def piece_of(packed: bytes, offset: int) -> Piece:
    return Piece(len(packed), offset, packed[offset : offset + PIECE_BYTES])


class Assembly:
    """Puts a `start` command together from its pieces, which come in order."""

    def __init__(self) -> None:
        self._mission = ""
        self._size = 0
        self._packed = bytearray()

    def received(self, mission: str) -> int:
        return len(self._packed) if mission == self._mission else 0

    def add(self, mission: str, piece: Piece) -> bool:
        """Returns whether it was the next one."""
        if piece.offset == 0 and (mission, piece.size) != (self._mission, self._size):
            self._mission = mission
            self._size = piece.size
            self._packed = bytearray()
        follows = (mission, piece.size, piece.offset) == (self._mission, self._size, len(self._packed))
        if follows := follows and piece.offset < piece.size:
            self._packed += piece.content
        return follows

    def whole(self, mission: str) -> bytes | None:
        if self.received(mission) < max(1, self._size):
            return None
        try:
            return zlib.decompressobj().decompress(self._packed, MAX_BYTES["command"])
        except zlib.error as error:
            self._mission = ""
            raise MalformedError(f"its pieces are damaged: {error}") from error
