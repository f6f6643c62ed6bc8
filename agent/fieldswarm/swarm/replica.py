"""A robot's copy of the log. Its own records reach the disk before anyone else sees them."""

import math
from collections import deque
from collections.abc import Callable, Iterable

from fieldswarm.swarm.log import CHUNK_RECORDS, MAX_RECORDS, Log, StreamKey
from fieldswarm.swarm.messages import AskRecords, Chunk, Digest, Message
from fieldswarm.swarm.records import RECORD, RECORD_LAYOUT, Kind, LoggedEvent
from fieldswarm.swarm.topics import TokenBucket

DIGEST_PERIOD_S = 2.0
LAST_DIGEST_PERIOD_S = 6.0  # for the mission before, which nobody is steering by
DIGEST_LIFE_S = 8.0
RETRY_S = 0.6  # longer than an answer takes over 20 kB/s
CATCH_UP_BYTES_PER_S = 128_000  # leaves the radio free for beats and commands
MAX_WAITING_ASKS = 32
MAX_UNSTORED_RECORDS = 100_000
_ROOM_RECORDS = 50_000  # kept free for what peers have in flight


class CatchUp:
    """Fills a log's gaps from whoever has more. Each answer draws the next question, so it paces itself."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._offers: dict[str, tuple[float, Digest]] = {}
        self._asked: AskRecords | None = None
        self._asked_at_s = -math.inf
        self._turn = 0

    def offer(self, now_s: float, helper: str, digest: Digest) -> None:
        if self._log.gaps(helper, digest):
            self._offers[helper] = now_s, digest

    @property
    def behind(self) -> bool:
        return bool(self._offers)

    def next_ask(self, now_s: float) -> AskRecords | None:
        if not self._offers or (now_s - self._asked_at_s < RETRY_S and not self._answered()):
            return None
        asks: list[AskRecords] = []
        for helper, (heard_at_s, digest) in list(self._offers.items()):
            gaps = self._log.gaps(helper, digest) if now_s - heard_at_s < DIGEST_LIFE_S else []
            asks += gaps
            if not gaps:
                del self._offers[helper]
        self._turn += 1  # spreads the load, and moves on from a helper that has gone
        self._asked = asks[self._turn % len(asks)] if asks else None
        self._asked_at_s = now_s
        return self._asked

    def _answered(self) -> bool:
        if self._asked is None:
            return True
        stream = self._log.streams.get((self._asked.robot, self._asked.log))
        return stream is not None and stream.end > self._asked.start


class Replica:
    def __init__(self, mission: str, own: StreamKey, send: Callable[[Message], None], stored: Iterable[Chunk]) -> None:
        self.log = Log.restore(mission, stored)
        self._own = own
        self._send = send
        self._next_number = self.log.streams[own].end if own in self.log.streams else 0
        self._fresh: list[bytes] = []
        self._unstored: list[Chunk] = []
        self._catch_up = CatchUp(self.log)
        self._asks: deque[AskRecords] = deque(maxlen=MAX_WAITING_ASKS)
        self._budget = TokenBucket(CATCH_UP_BYTES_PER_S, 2 * CHUNK_RECORDS * RECORD.itemsize)
        self._digest_at_s = -math.inf

    @property
    def full(self) -> bool:
        return self.log.records_held > MAX_RECORDS - _ROOM_RECORDS

    @property
    def caught_up(self) -> bool:
        return not (self._fresh or self._unstored or self._catch_up.behind)

    @property
    def has_fresh(self) -> bool:
        return bool(self._fresh)

    def record(
        self,
        kind: Kind,
        time_s: float,
        x_m: float,
        y_m: float,
        value: float,
        confidence: float = math.nan,
        channel: int = 0,
    ) -> None:
        self._append([RECORD_LAYOUT.pack(time_s, x_m, y_m, value, confidence, channel, kind)])

    def record_event(self, event: LoggedEvent) -> None:
        self._append(event.as_records())

    def _append(self, records: list[bytes]) -> None:
        if len(self._fresh) < MAX_UNSTORED_RECORDS and not self.full:
            self._fresh += records

    def take_unstored(self) -> list[Chunk]:
        """Chunks for the disk; pass them to `stored` once they are safe."""
        chunks = self._unstored
        self._unstored = []
        for index in range(0, len(self._fresh), CHUNK_RECORDS):
            raw = b"".join(self._fresh[index : index + CHUNK_RECORDS])
            chunks.append(Chunk(self.log.mission, *self._own, self._next_number + index, 0, raw))
        self._next_number += len(self._fresh)
        self._fresh = []
        return chunks

    def stored(self, chunks: Iterable[Chunk]) -> None:
        for chunk in chunks:
            if chunk.mission == self.log.mission and (chunk.robot, chunk.log) == self._own:
                self.log.add(chunk)
                self._send(chunk)

    def hear(self, now_s: float, sender: str, message: Chunk | Digest | AskRecords) -> None:
        if isinstance(message, Chunk):
            if (message.robot, message.log) != self._own:
                self._unstored += self.log.add(message)
        elif isinstance(message, Digest):
            others = tuple(entry for entry in message.logs if entry[:2] != self._own)
            self._catch_up.offer(now_s, sender, Digest(message.mission, others))
        elif message.helper == self._own[0] and message not in self._asks:
            self._asks.append(message)
        self._exchange(now_s)

    def tick(self, now_s: float, digest_period_s: float = DIGEST_PERIOD_S) -> None:
        if now_s - self._digest_at_s >= digest_period_s:
            self._digest_at_s = now_s
            self._send(self.log.digest())
        self._exchange(now_s)

    def _exchange(self, now_s: float) -> None:
        if ask := self._catch_up.next_ask(now_s):
            self._send(ask)
        while self._asks:
            chunk = self.log.answer(self._asks[0])
            if chunk is not None:
                if not self._budget.spend(now_s, len(chunk.records)):
                    return
                self._send(chunk)
            self._asks.popleft()
