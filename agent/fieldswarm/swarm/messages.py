"""What robots say to each other: one version byte, then MessagePack checked against these types."""

from functools import lru_cache
from typing import Annotated, Literal

import msgspec
from msgspec import Meta

from fieldswarm.swarm.topics import MAX_BYTES, Name

VERSION = 4
MAX_STREAMS = 256
MAX_PLAN_WAYPOINTS = 2_000
MAX_PATH_POINTS = 64
MAX_ORDERS = 1_000  # in one mission, after which only halts and the fleet's `home` are taken
MAX_ZONES = 1_000
MAX_RING_POINTS = 5_000
NO_RANK = NEVER_S = 1e10

Real = Annotated[float, Meta(ge=-1e10, le=1e10)]
Count = Annotated[int, Meta(ge=0, le=2**48)]
Spot = tuple[Real, Real]
Path = Annotated[tuple[Spot, ...], Meta(max_length=MAX_PATH_POINTS)]
Distance = Annotated[float, Meta(ge=0, le=1e6)]
Rings = Annotated[
    tuple[Annotated[tuple[Spot, ...], Meta(min_length=1, max_length=MAX_RING_POINTS)], ...], Meta(max_length=MAX_ZONES)
]
OrderAction = Literal["pause", "resume", "home", "stop", "extend", "remove"]
MissionId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{0,64}\Z")]


class MalformedError(ValueError):
    """A message to drop and count."""


class WrongVersionError(MalformedError):
    pass


class Part(msgspec.Struct, frozen=True, array_like=True, gc=False):
    pass


class Order(Part, frozen=True):
    """One of the operator's commands, as robots pass it on; see orders.py."""

    action: OrderAction
    robot: Annotated[str, Meta(max_length=40)]  # empty for the whole fleet
    id: Count
    count: Count = 1  # how often it was given
    seconds: Annotated[float, Meta(ge=0, le=1e9)] = 0.0
    undoes: tuple[tuple[Count, Count], ...] = ()  # the id and count of each earlier order that it ends


class Zone(Part, frozen=True):
    """Ground to keep out of: the inside of each ring, and all within the radius of its points and edges."""

    name: Annotated[str, Meta(max_length=100)]
    at_s: Real  # a later zone of the same name replaces it, and one with no rings lifts it
    source: Literal["operator", "shallows", "obstacle"]
    rings: Rings
    radius_m: Distance = 0.0
    until_s: Real | None = None
    carried: bool = False  # from an earlier mission, so that any word on it in this one is later
    felt: bool = False  # an obstacle found by touch, whose place and size are guesses


class Holding(Part, frozen=True, kw_only=True):
    """Where a robot is, and what ground it holds; see navigation/reservation.py."""

    token: Count  # changes with each request, for acknowledgement
    path: Annotated[Path, Meta(min_length=1)]  # from where it is
    asked: Path = ()  # on from the path's end
    reach_m: Distance = 0.0  # its radius and margins; 0 until a mission tells it
    room_m: Distance = 0.0  # beyond that, which it may run into if its computer dies, or use if its radio does
    spare_id: Count = 0
    spare: tuple[bytes, bytes] | None = None  # held, and asked for; left out once every peer has it
    heading_rad: Real = 0.0
    home: Spot
    want: Path = ()  # the route that it is waiting to drive
    rank: Real = NO_RANK  # the lower one has the right of way
    due_s: Real = NEVER_S  # at home
    speed_m_s: Distance = 0.0  # that it has learnt it can keep up
    timetable_s: Real = 0.0  # when the latest that it has heard was made
    agreed_s: Real = 0.0  # and the one that it would follow
    alone: bool = False  # it keeps to its own ground and its turn, and takes no new ones


class Turn(Part, frozen=True):
    """How and when a robot comes home without the radio; see navigation/timetable.py."""

    robot: Name
    made_s: Real
    way: Annotated[tuple[Spot, ...], Meta(min_length=1, max_length=MAX_PLAN_WAYPOINTS)]
    times_s: tuple[Real, ...]  # at which it may first be at each point
    reach_m: Distance
    due_s: Real  # that it was made for
    back_s: Real  # by when it is on its way, or waits at the start, since others then cross its ground
    leave_s: Real  # when it has to leave its work, even with the radio
    slack_s: Distance  # that it may be behind its times
    again_s: Real  # from one try at its turn to the next

    def __post_init__(self) -> None:
        if len(self.way) != len(self.times_s):
            raise ValueError("a turn needs a time for each point")


class Message(Part, frozen=True):
    mission: MissionId


class Beat(Message, frozen=True, tag=0):
    boot: Count
    number: Count
    linked: bool  # it hears its own beats
    holding: Holding | None = None
    acknowledged: Annotated[bytes, Meta(max_length=4 * MAX_STREAMS)] = b""  # the tokens that it has seen
    silent_tokens: Count = 0  # a checksum of what it knows of the silent robots
    awaited: Annotated[tuple[Name, ...], Meta(max_length=MAX_STREAMS)] = ()  # robots that it lacks news of
    time_s: Real | None = None  # None while it is unsure of the clock and the orders
    orders: tuple[Order, ...] = ()  # those that stand, or all while a peer has others
    zones: Count = 0  # a checksum
    left_behind: Annotated[tuple[MissionId, ...], Meta(max_length=4)] = ()  # the missions before this one
    working: bool = False
    movable: bool = False
    resting: bool = False
    plan_version: Count = 0
    plan_left: Count = 0
    all_orders: Count = 0  # a checksum
    awaits_order: bool = False  # only `resume` or `home` can move it
    unsure_time_s: Real = 0.0  # by its own disk, while `time_s` is None


class RelayedHeartbeat(Message, frozen=True, tag=1):
    """A robot's last heartbeat, for a peer that missed it. Another robot passes it on, or the broker retains it."""

    robot: Name
    beat: Beat


class Plan(Message, frozen=True, tag=2):
    version: Count
    waypoints: Annotated[tuple[Spot, ...], Meta(max_length=MAX_PLAN_WAYPOINTS)]


class Chunk(Message, frozen=True, tag=3):
    """Consecutive records of one log."""

    robot: Name
    log: Count
    start: Count
    floor: Count  # the sender no longer has records before this one
    records: bytes


class Digest(Message, frozen=True, tag=4):
    """A version vector: for each log, its robot, its id and its length."""

    logs: Annotated[tuple[tuple[Name, Count, Count], ...], Meta(max_length=MAX_STREAMS)]


class AskRecords(Message, frozen=True, tag=5):
    helper: Name
    robot: Name
    log: Count
    start: Count
    end: Count


class AskPlan(Message, frozen=True, tag=6):
    helper: Name


class AskBrief(Message, frozen=True, tag=7):
    helper: Name
    offset: Count


class Piece(Part, frozen=True):
    """Of a compressed `start` command."""

    size: Annotated[int, Meta(ge=1, le=MAX_BYTES["command"])]  # of the whole
    offset: Count
    content: bytes


class Brief(Message, frozen=True, tag=8):
    piece: Piece


class MethodNote(Message, frozen=True, tag=9):
    payload: bytes


class Allotment(Message, frozen=True, tag=10):
    """The spare ground that each robot should ask for, if that has changed, and the timetable."""

    time_s: Real
    grounds: Annotated[dict[Name, bytes], Meta(max_length=MAX_STREAMS)]
    turns: Annotated[tuple[Turn, ...], Meta(max_length=MAX_STREAMS)] = ()


class ZoneList(Message, frozen=True, tag=11):
    zones: Annotated[tuple[Zone, ...], Meta(max_length=MAX_ZONES)]


AnyMessage = (
    Beat | RelayedHeartbeat | Plan | Chunk | Digest | AskRecords | AskPlan | AskBrief | Brief | MethodNote | Allotment
    | ZoneList
)  # fmt: skip
_HEADER = bytes([VERSION])
_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(AnyMessage)


def encode(message: Message) -> bytes:
    return _HEADER + _encoder.encode(message)


@lru_cache(maxsize=16)  # simulated robots share a process, and all hear the same bytes
def decode(payload: bytes, max_bytes: int = MAX_BYTES["swarm"]) -> AnyMessage:
    if not 0 < len(payload) <= max_bytes:
        raise MalformedError(f"a message of {len(payload)} bytes")
    if payload[0] != VERSION:
        raise WrongVersionError(
            f"speaks protocol version {payload[0]}, and this is version {VERSION}; install one release on every robot"
        )
    try:
        message: AnyMessage = _decoder.decode(memoryview(payload)[1:])
    except (msgspec.DecodeError, UnicodeDecodeError, RecursionError) as error:
        raise MalformedError(str(error)) from error
    return message
