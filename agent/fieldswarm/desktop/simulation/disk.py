"""A robot's disk, in memory."""

from fieldswarm.core.events import Batch, Memo, Saved
from fieldswarm.swarm.messages import Chunk
from fieldswarm.swarm.records import last_time_s


class VirtualDisk:
    def __init__(self, log_id: int) -> None:
        self.log_id = log_id
        self.chunks: list[Chunk] = []
        self._starts: dict[str, bytes] = {}
        self._memo: Memo | None = None

    def write(self, batch: Batch) -> None:
        if batch.start is not None:
            self._starts[batch.memo.mission] = batch.start
        self._memo = batch.memo
        self.chunks += batch.chunks
        if (cutoff_s := batch.forget_before_s) is not None:
            newest = {(chunk.robot, chunk.log): chunk for chunk in self.chunks}
            self.chunks = [
                chunk
                for chunk in self.chunks
                if last_time_s(chunk.records) >= cutoff_s or chunk is newest[chunk.robot, chunk.log]
            ]

    def read(self) -> Saved:
        if self._memo is None:
            return Saved(self.log_id)
        chunks = tuple(chunk for chunk in self.chunks if chunk.mission == self._memo.mission)
        return Saved(self.log_id, tuple(self._starts), self._memo, self._starts[self._memo.mission], chunks)
