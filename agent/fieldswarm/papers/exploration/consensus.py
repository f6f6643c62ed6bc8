"""Runs one robot's part of a distributed computation over a lossy broadcast, without I/O.

The computation is a generator that asks for team sums, for everybody's facts, or for a job. Every robot of the
team must ask for the same things in the same order. A robot hears its neighbours in the topology only, and
one round is one exchange with them. Rounds are numbered within an epoch; whoever starts afresh opens a later
epoch, and that makes the others start afresh too.
"""

import struct
import zlib
from collections import deque
from collections.abc import Callable, Generator, Sequence
from functools import cache
from typing import Any, Literal, NamedTuple, TypeVar

import msgspec
import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.core.method import Host

T = TypeVar("T")
Topology = Literal["full", "ring", "line"]
Request = Floats | bytes | Callable[[], Any]
Steps = Generator[Request, Any, T]

VERSION = 1
FIRST_RETRY_S = 0.08
LAST_RETRY_S = 1.0
_HEADER = struct.Struct("<B?HIII")  # version, asks again, zero to align the floats, then a Tag
# A retry costs the time of many rounds, so for a while after a loss each message is sent several times.
_COPIES_WHEN_LOSSY = 3
_LOSS_MEMORY_ROUNDS = 100
_MAX_EPOCH = 2**31
_KEPT_ROUNDS = 3  # a neighbour is never more than one round away; the rest is for overtaken messages


def team_sum(vector: Floats) -> Steps[Floats]:
    total: Floats = yield vector
    return total


def gather(facts: bytes) -> Steps[dict[str, bytes]]:
    everybody: dict[str, bytes] = yield facts
    return everybody


def job(work: Callable[[], T]) -> Steps[T]:
    """Do something too slow for the control loop."""
    result: T = yield work
    return result


def run_in_lockstep(agents: Sequence[Steps[T]]) -> list[T]:
    """Run a whole team's sums and jobs in this process, over a perfect network."""
    results: dict[int, T] = {}
    total = None
    while not results:
        vectors = []
        for number, steps in enumerate(agents):
            try:
                request = steps.send(total)
                while callable(request):
                    request = steps.send(request())
                vectors.append(request)
            except StopIteration as end:
                results[number] = end.value
        total = np.sum(np.array(vectors), axis=0)
    return list(results.values())


def are_linked(topology: Topology, count: int, one: int, other: int) -> bool:
    gap = abs(one - other)
    return gap > 0 and (topology == "full" or gap == 1 or (topology == "ring" and gap == count - 1))


@cache
def averaging_gains(topology: Topology, count: int) -> tuple[float, ...]:
    """One gain for each round of an exact average.

    A round with gain 1/λ removes the disagreement along the Laplacian's eigenvectors for λ, so the average is
    exact after one round for each distinct eigenvalue. Each is taken far from those before it (Leja's order),
    or rounding errors would grow along a long line.
    """
    links = np.array([[are_linked(topology, count, a, b) for a in range(count)] for b in range(count)], float)
    spectrum = np.linalg.eigvalsh(np.diag(links.sum(1)) - links)
    left = list(spectrum[1:][np.diff(spectrum) > 1e-9])
    taken = [0.0]
    while left:
        taken.append(left.pop(int(np.argmax([np.prod(np.abs(np.subtract(taken, value))) for value in left]))))
    return tuple(1 / value for value in taken[1:])


class Tag(NamedTuple):
    epoch: int
    team: int  # a checksum of the names
    round: int


class Consensus:
    def __init__(self, name: str, topology: Topology, host: Host) -> None:
        self._name = name
        self._topology = topology
        self._host = host
        self.team: Sequence[str] = ()
        self.heard_at_s = 0.0  # when the last round ended
        self._neighbours: list[str] = []
        self._tag = Tag(0, 0, 0)
        self._next_epoch = 1
        self._rounds: Generator[bytes | Callable[[], Any], Any, None] | None = None
        self._is_waiting = False
        self._sent: deque[tuple[Tag, bytes]] = deque(maxlen=_KEPT_ROUNDS)
        self._inbox: dict[str, dict[Tag, bytes]] = {}
        self._now_s = self._asked_at_s = 0.0
        self._retry_s = FIRST_RETRY_S
        self._lossy_rounds = 0

    @property
    def is_running(self) -> bool:
        """False once the result is delivered, and when the computation must be begun again."""
        return self._rounds is not None

    def begin(self, time_s: float, team: Sequence[str], steps: Steps[T], then: Callable[[T], None]) -> None:
        """Drop what is running and start `steps`. `team` is in the same order on every robot."""
        self.team = team
        me = team.index(self._name)
        self._neighbours = [name for at, name in enumerate(team) if are_linked(self._topology, len(team), me, at)]
        self._tag = Tag(self._next_epoch, zlib.crc32("\n".join(team).encode()), 0)
        self._next_epoch += 1
        self._now_s = self.heard_at_s = time_s
        self._rounds = self._as_rounds(steps, then)
        self._resume(None)

    def tick(self, time_s: float) -> None:
        """Ask again for iterates that are overdue."""
        self._now_s = time_s
        if self.is_running and self._is_waiting and time_s >= self._asked_at_s + self._retry_s:
            self._retry_s = min(1.5 * self._retry_s, LAST_RETRY_S)
            self._ask_again()

    def receive(self, time_s: float, sender: str, payload: bytes) -> None:
        if len(payload) < _HEADER.size or payload[0] != VERSION:
            raise ValueError(f"not a consensus message of version {VERSION}")
        _, asks_again, _, epoch, team, number = _HEADER.unpack_from(payload)
        if epoch > _MAX_EPOCH:
            raise ValueError("a consensus epoch is out of range")
        tag = Tag(epoch, team, number)
        self._now_s = time_s
        if sender in self.team and sender not in self._neighbours and tag[:2] == self._tag[:2]:
            return
        kept = self._inbox.setdefault(sender, {})
        if tag in kept and not asks_again:
            return
        kept[tag] = payload[_HEADER.size :]
        if len(kept) > _KEPT_ROUNDS:
            del kept[min(kept, key=lambda old: (old.epoch, old.round))]
        if epoch > self._tag.epoch:
            # Past its first round, an epoch has used iterates that this robot sent before a crash.
            self._next_epoch = max(self._next_epoch, epoch + (number > 0))
            if sender in self.team:
                self._rounds = None
        elif tag[:2] == self._tag[:2] and number > self._tag.round + 1:  # likewise
            self._rounds = None
        if asks_again:
            for sent_tag, body in self._sent:
                if sent_tag == tag:
                    self._send(tag, body)
        if self.is_running and self._is_waiting:
            if (bodies := self._arrived()) is not None:
                self._resume(bodies)
            elif tag[:2] == self._tag[:2] and number > self._tag.round and self._tag not in kept and not asks_again:
                self._lossy_rounds = _LOSS_MEMORY_ROUNDS
                self._ask_again()

    def _as_rounds(self, steps: Steps[T], then: Callable[[T], None]) -> Generator[bytes | Callable[[], Any], Any, None]:
        """Turns each request into exchanges: it yields what to send, and is given what the neighbours sent."""
        gains = averaging_gains(self._topology, len(self.team))
        answer: Any = None
        while True:
            try:
                request = steps.send(answer)
            except StopIteration as end:
                return then(end.value)
            if callable(request):
                answer = yield request
            elif isinstance(request, bytes):
                answer = {self._name: request}
                for _ in gains:
                    for body in (yield msgspec.msgpack.encode(answer)):
                        answer = msgspec.msgpack.decode(body, type=dict[str, bytes]) | answer
                answer = {name: answer.get(name, b"") for name in self.team}
            else:
                for gain in gains:
                    bodies = yield request.astype("<f8", copy=False).tobytes()
                    heard = np.frombuffer(b"".join(bodies), "<f8").reshape(len(bodies), len(request))
                    request = request + gain * (heard.sum(0) - len(bodies) * request)
                answer = len(self.team) * request
                if not np.isfinite(answer).all():
                    raise ValueError("a consensus iterate is not finite")

    def _resume(self, answer: Any) -> None:
        rounds = self._rounds
        assert rounds is not None
        while True:
            if self._is_waiting and answer is not None:
                self._tag = self._tag._replace(round=self._tag.round + 1)
            # An iterate that makes no sense raises from here, and leaves the computation to be begun again.
            self._is_waiting = False
            self._rounds = None
            self.heard_at_s = self._now_s
            try:
                request = rounds.send(answer)
            except StopIteration:
                return
            self._rounds = rounds
            if callable(request):
                self._host.run_job(request, lambda result: self._resume(result) if self._rounds is rounds else None)
                return
            self._sent.append((self._tag, request))
            self._lossy_rounds = max(self._lossy_rounds - 1, 0)
            self._send(self._tag, request)
            self._is_waiting = True
            self._asked_at_s = self._now_s
            self._retry_s = FIRST_RETRY_S
            if (answer := self._arrived()) is None:
                return

    def _arrived(self) -> list[bytes] | None:
        try:
            return [self._inbox[name][self._tag] for name in self._neighbours]
        except KeyError:
            return None

    def _ask_again(self) -> None:
        self._asked_at_s = self._now_s
        self._send(*self._sent[-1], asks_again=True)

    def _send(self, tag: Tag, body: bytes, asks_again: bool = False) -> None:
        for _ in range(_COPIES_WHEN_LOSSY if self._lossy_rounds and not asks_again else 1):
            self._host.send(_HEADER.pack(VERSION, asks_again, 0, *tag) + body)
