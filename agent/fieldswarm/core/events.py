"""What passes between a robot and its host, which is the daemon, the simulator or a replay."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec

from fieldswarm.swarm.messages import Brief, Chunk, Message, Order, RelayedHeartbeat, Spot, Turn, Zone, encode
from fieldswarm.swarm.topics import Channel
from fieldswarm_bridge.protocols import Pose, Sensed, Velocity

T = TypeVar("T")


class Identity(msgspec.Struct, frozen=True):
    name: str
    boot: int  # random, for each run of the daemon
    machine_boot: str  # changes with a power cycle
    control_period_s: float = 0.1
    max_stall_s: float = 5.0  # a longer step of the host's clock is a jump, not time gone by
    methods: tuple[str, ...] = ()  # the modules from which a mission may name a method of the user's own
    several_brokers: bool = False  # so that peers which it does not hear may still hear each other
    simulated: bool = False  # work may then wait until its result is needed


class Checkpoint(msgspec.Struct, frozen=True):
    """What a robot needs, beside its log, to take a mission up again."""

    mission: str
    machine_boot: str
    clock_offset_s: float  # the host's clock less the mission's
    orders: tuple[Order, ...]
    awaits_resume: bool
    finished: bool
    home: Spot | None
    silent_peers: tuple[RelayedHeartbeat, ...] = ()
    heard_peers: tuple[str, ...] = ()  # to await after a restart
    zones: tuple[Zone, ...] = ()
    spare: bytes = b""  # its spare ground; stored only without the radio, when it no longer changes
    obeyed: dict[str, tuple[int, ...]] = {}  # the ids of the latest commands, in any mission
    last_home: Spot | None = None  # from an earlier mission, until it has set out on this one
    turns: tuple[Turn, ...] = ()  # the silent peers'; or while it is alone, its own and all that the peers may hold
    timetable: tuple[Turn, ...] = ()  # the last agreed while it had the link: the peers count on its keeping to that
    drain: tuple[float, float] = (0.0, 0.0)  # of its battery: seconds, and the share used in them


class Saved(msgspec.Struct, frozen=True):
    """What the disk holds at start-up."""

    log: int
    missions_run: tuple[str, ...] = ()
    checkpoint: Checkpoint | None = None
    start: bytes = b""
    chunks: tuple[Chunk, ...] = ()
    last_chunks: tuple[Chunk, ...] = ()  # of the mission before


class Batch(NamedTuple):
    """To be written whole or not at all, synced, and answered with `Stored`."""

    checkpoint: Checkpoint
    start: bytes | None  # with a mission's first batch
    chunks: list[Chunk]
    forget_before_s: float | None


class Job(NamedTuple):
    """To be run beside the control loop, after those before it in its queue, and answered with `Finished`."""

    number: int
    work: Callable[[], Any]
    urgent: bool  # route searches have a queue of their own, so that driving never waits for a fit or a plan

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


class Outputs(msgspec.Struct):
    velocity: Velocity | None = None  # None leaves the drive as it is
    messages: list[tuple[Channel, bytes]] = []
    jobs: list[Job] = []
    batch: Batch | None = None


class Outbox:
    """Collects what a robot's parts want done, until the host takes it."""

    def __init__(self) -> None:
        self.outputs = Outputs()
        self.bytes_sent = 0
        self.waiting: dict[int, Callable[[Any], None]] = {}  # what to do with each job's result
        self._jobs = 0

    def publish(self, channel: Channel, payload: bytes) -> None:
        self.bytes_sent += len(payload)
        self.outputs.messages.append((channel, payload))

    def send(self, message: Message) -> None:
        self.publish("brief" if isinstance(message, Brief) else "swarm", encode(message))

    def run_job(self, work: Callable[[], T], then: Callable[[T], None], urgent: bool = False) -> None:
        self._jobs += 1
        self.waiting[self._jobs] = then
        self.outputs.jobs.append(Job(self._jobs, work, urgent))

    def search(self, work: Callable[[], T], then: Callable[[T], None]) -> Callable[[], bool]:
        """An urgent job. Returns a test of whether it is still running; one that fails has ended too."""
        self.run_job(work, then, urgent=True)
        return partial(self.waiting.__contains__, self._jobs)

    def take(self) -> Outputs:
        outputs = self.outputs
        self.outputs = Outputs()
        return outputs


def shifted(sensed: Sensed, shift_s: float) -> Sensed:
    """The same, on another clock."""
    if abs(shift_s) < 1e-9:
        return sensed
    pose = sensed.pose
    readings = sensed.readings
    return Sensed(
        pose and Pose(pose.time_s + shift_s, *pose[1:]),
        readings and tuple(reading._replace(time_s=reading.time_s + shift_s) for reading in readings),
        *sensed[2:],
    )
