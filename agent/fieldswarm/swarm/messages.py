"""What robots say to each other: one version byte, then MessagePack checked against these types."""

from typing import Annotated

import msgspec
from msgspec import Meta

from fieldswarm.swarm.topics import MAX_BYTES, Name

VERSION = 3
MAX_STREAMS = 256
MAX_PLAN_WAYPOINTS = 2_000
MAX_PATH_POINTS = 64
MAX_WAY_POINTS = 256

Real = Annotated[float, Meta(ge=-1e10, le=1e10)]
Count = Annotated[int, Meta(ge=0, le=2**48)]
Spot = tuple[Real, Real]
Path = Annotated[tuple[Spot, ...], Meta(max_length=MAX_PATH_POINTS)]
MissionId = Annotated[str, Meta(pattern=r"^[A-Za-z0-9_-]{0,64}\Z")]


class MalformedError(ValueError):
    """A message to drop and count."""


class WrongVersionError(MalformedError):
    pass


class Part(msgspec.Struct, frozen=True, array_like=True, gc=False):
    pass


class Orders(Part, frozen=True):
    """The operator's standing orders. Robots merge them, so one that was missed arrives from any peer."""

    paused: bool = False
    paused_at_s: Real = 0.0  # the mission time of the last pause or resume; the later one wins
    homing: bool = False
    stopped: bool = False

    def merge(self, other: "Orders") -> "Orders":
        at_s, paused = max((self.paused_at_s, self.paused), (other.paused_at_s, other.paused))
        return Orders(paused, at_s, self.homing or other.homing, self.stopped or other.stopped)


class WayHome(Part, frozen=True):
    """Where a robot may drive if it is cut off; see navigation/way_home.py."""

    start: Spot
    offsets: Annotated[bytes, Meta(max_length=8 * MAX_WAY_POINTS)]  # float32 pairs, from `start`


class Stance(Part, frozen=True, kw_only=True):
    """Where a robot is, and what ground it holds; see navigation/claim.py."""

    claim: Annotated[Path, Meta(min_length=1)]
    granted: Count = 1  # how many of those points it may already drive to
    token: Count  # names the claim and the ways home, for acknowledgement
    spare: Count = 0  # robots' disks hold stances in this layout
    reach_m: Annotated[float, Meta(ge=0, le=1e6)] = 0.0  # its radius and margins; 0 until a mission tells it
    heading_rad: Real
    home: Spot
    want: Path = ()  # where it is trying to get through
    rank: Real = 0.0  # the lower one has the right of way
    way_home: WayHome | None = None
    next_way_home: WayHome | None = None  # which replaces it once acknowledged

    @property
    def ways_home(self) -> list[WayHome]:
        return [way for way in (self.way_home, self.next_way_home) if way]


class Message(Part, frozen=True):
    mission: MissionId


class Beat(Message, frozen=True, tag=0):
    boot: Count
    number: Count
    linked: bool  # it hears its own beats
    time_s: Real | None = None  # None while it is unsure of the clock and the orders
    orders: Orders = Orders()
    stance: Stance | None = None
    acknowledged: Annotated[bytes, Meta(max_length=4 * MAX_STREAMS)] = b""  # the tokens that it has seen
    working: bool = False
    movable: bool = False
    resting: bool = False
    plan_version: Count = 0
    plan_left: Count = 0
    left_behind: Annotated[tuple[MissionId, ...], Meta(max_length=4)] = ()  # the missions before this one


class Witness(Message, frozen=True, tag=1):
    """The last that was heard of a silent robot, for a peer that missed it."""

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


class Brief(Message, frozen=True, tag=8):
    start: bytes  # the operator's command, as it came


class MethodNote(Message, frozen=True, tag=9):
    payload: bytes


AnyMessage = Beat | Witness | Plan | Chunk | Digest | AskRecords | AskPlan | AskBrief | Brief | MethodNote
_HEADER = bytes([VERSION])
_encoder = msgspec.msgpack.Encoder()
_decoder = msgspec.msgpack.Decoder(AnyMessage)


def encode(message: Message) -> bytes:
    return _HEADER + _encoder.encode(message)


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
