"""Gets a mission's records and checkpoint onto the disk, one batch at a time, and knows when that fails."""

import math
from collections.abc import Callable

from fieldswarm.core.events import Batch, Checkpoint
from fieldswarm.swarm.messages import Chunk
from fieldswarm.swarm.replica import Replica

SYNC_PERIOD_S = 0.5  # spares the SD card; a power cut loses at most this much, none of it sent
RETRY_S = 2.0
STALL_S = 10.0
_FORGET_PERIOD_S = 30.0


class LogWriter:
    def __init__(self, replica: Replica, start: bytes | None, keep_s: float | None) -> None:
        """`start` is None if the disk already has it."""
        self._replica = replica
        self._start = start
        self._keep_s = keep_s
        self.has_mission = start is None
        self.last_replica: Replica | None = None  # of the mission before, which goes on filling
        self._left_over: list[Chunk] = []
        self._batch: Batch | None = None  # not yet safe
        self._writing = False
        self._hurried = False
        self._sent_at_s = self._forgot_at_s = -math.inf
        self._checkpoint: Checkpoint | None = None
        self._error = ""
        self.safe_checkpoint: Checkpoint | None = None

    @property
    def idle(self) -> bool:
        return self._batch is None

    def fault(self, now_s: float) -> str:
        if self._error:
            return f"cannot store samples: {self._error}"
        if self._writing and now_s - self._sent_at_s > STALL_S:
            return "cannot store samples: the disk does not answer"
        return "cannot store samples: the log is full" if self._replica.full else ""

    def take_over(self, last: "LogWriter") -> None:
        """From the mission before, with whatever it had not yet made safe."""
        self.last_replica = last._replica
        self._left_over = last._unsafe()

    def hurry(self) -> None:
        """The next batch does not wait for its period."""
        self._hurried = True

    def next_batch(self, now_s: float, time_s: float, make_checkpoint: Callable[[], Checkpoint]) -> Batch | None:
        period_s = RETRY_S if self._error else 0.0 if self._hurried else SYNC_PERIOD_S
        if self._writing or now_s - self._sent_at_s < period_s - 1e-6:
            return None
        if self._batch is None:
            self._hurried = False
            chunks = self._unsafe()
            checkpoint = make_checkpoint()
            if not chunks and checkpoint == self._checkpoint:
                return None
            self._batch = Batch(checkpoint, self._start, chunks, self._forget(now_s, time_s))
            self._checkpoint = checkpoint
        self._writing = True
        self._sent_at_s = now_s
        return self._batch

    def last_batch(self, checkpoint: Checkpoint) -> Batch:
        """Everything that is not known to be safe, for a host that is shutting down."""
        return Batch(checkpoint, self._start, self._unsafe(), None)

    def stored(self, error: str) -> None:
        self._writing = False
        self._error = error
        if self._batch is not None and not error:
            for replica in self._replicas():
                replica.stored(self._batch.chunks)
            self.safe_checkpoint = self._batch.checkpoint
            self._batch = None
            self._start = None
            self.has_mission = True

    def _replicas(self) -> list[Replica]:
        return [self._replica] if self.last_replica is None else [self.last_replica, self._replica]

    def _unsafe(self) -> list[Chunk]:
        chunks = self._left_over + (self._batch.chunks if self._batch else [])
        self._left_over = []
        return chunks + [chunk for replica in self._replicas() for chunk in replica.take_unstored()]

    def _forget(self, now_s: float, time_s: float) -> float | None:
        if self._keep_s is None or now_s - self._forgot_at_s < min(_FORGET_PERIOD_S, self._keep_s / 4):
            return None
        self._forgot_at_s = now_s
        self._replica.log.forget_before(time_s - self._keep_s)
        return time_s - self._keep_s
