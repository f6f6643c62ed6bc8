"""What passes between a robot and its host, which is the daemon, the simulator or a replay."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import msgspec

from fieldswarm.navigation.body import Hardware
from fieldswarm.swarm.messages import Chunk, Orders, Spot, Witness
from fieldswarm.swarm.topics import Channel
from fieldswarm_bridge.protocols import Pose, Sensed, Velocity


class Identity(msgspec.Struct, frozen=True):
    name: str
    boot: int  # random, for each run of the daemon
    machine_boot: str  # changes with a power cycle
    hardware: Hardware
    simulated: bool = False  # work may then wait until its result is needed


class Memo(msgspec.Struct, frozen=True):
    """What a robot needs, beside its log, to take a mission up again."""

    mission: str
    machine_boot: str
    clock_offset_s: float  # the host's clock less the mission's
    orders: Orders
    awaits_resume: bool
    finished: bool
    home: Spot | None
    silent_peers: tuple[Witness, ...]
    placed_peers: tuple[str, ...] = ()  # to listen for after a restart, with those that the start names


class Saved(msgspec.Struct, frozen=True):
    """What the disk holds at start-up."""

    log: int
    missions_run: tuple[str, ...] = ()
    memo: Memo | None = None
    start: bytes = b""
    chunks: tuple[Chunk, ...] = ()


class Batch(NamedTuple):
    """To be written whole or not at all, synced, and answered with `Stored`."""

    memo: Memo
    start: bytes | None  # with a mission's first batch
    chunks: list[Chunk]
    forget_before_s: float | None


class Job(NamedTuple):
    """To be run beside the control loop, after those before it, and answered with `Finished`."""

    number: int
    work: Callable[[], Any]

    def run(self) -> "Finished":
        try:
            return Finished(self.number, self.work(), None)
        except Exception as error:
            return Finished(self.number, None, error)


class Received(NamedTuple):
    sender: str
    channel: Channel
    payload: bytes


class Finished(NamedTuple):
    number: int
    result: Any
    error: Exception | None


class Stored(NamedTuple):
    error: str = ""


class Dropped(NamedTuple):
    messages: int  # that the host refused for their size or rate


Event = Sensed | Received | Finished | Stored | Dropped


@dataclass(slots=True)
class Outputs:
    velocity: Velocity | None = None  # None leaves the drive as it is
    messages: list[tuple[Channel, bytes]] = field(default_factory=list)
    jobs: list[Job] = field(default_factory=list)
    batch: Batch | None = None


def shifted(sensed: Sensed, shift_s: float) -> Sensed:
    """The same, on another clock."""
    pose, readings = sensed.pose, sensed.readings
    return Sensed(
        pose and Pose(pose.time_s + shift_s, *pose[1:]),
        readings and tuple(reading._replace(time_s=reading.time_s + shift_s) for reading in readings),
        *sensed[2:],
    )
