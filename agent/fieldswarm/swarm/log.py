"""One mission's records from every robot, each author's in its own numbered stream."""

import math
from collections.abc import Iterable
from copy import copy

import numpy as np
from msgspec.structs import replace

from fieldswarm.config.mission import MAX_ROBOTS, Mission
from fieldswarm.errors import InputError
from fieldswarm.swarm.messages import MAX_STREAMS, AskRecords, Chunk, Digest, MalformedError
from fieldswarm.swarm.records import RECORD, Kind, Records, Samples, parse_records

MAX_RECORDS = 6_000_000  # 200 MB
MAX_EARLY_CHUNKS = 64  # held for each stream while a gap before them is filled
CHUNK_RECORDS = 200

StreamKey = tuple[str, int]  # the robot, and the id of its log: a reflashed robot has a new one


def track_period_s(mission: Mission) -> float:
    """A patrol logs its place every sensor period, since only that shows where it watched and saw nothing."""
    return mission.sensor.period_s if mission.mission.kind == "patrol" else 1.0


def check_log_size(mission: Mission, robots: int, extension_s: float = 0.0) -> None:
    if robots > MAX_ROBOTS:
        raise InputError(f"{robots} robots are more than the {MAX_ROBOTS} that a mission holds; switch some off")
    table = mission.mission
    per_s = sum(1 / channel.period_s for channel in mission.channels)
    if table.kind == "patrol" and mission.patrol.readings in ("backlog", "field"):  # one for each cell in sight
        cell_m = mission.patrol.cell_m or mission.fleet.speed_m_s * mission.sensor.period_s
        reach = round((mission.sensor.footprint_m or 0) / cell_m)
        reach = reach if mission.patrol.cell_m else min(max(reach, 2), 6)
        per_s *= 2 * reach * (reach + 1) + 1
    kept_s = min(table.end_s + extension_s, table.keep_s or math.inf)
    records = robots * kept_s * (per_s + 1 / track_period_s(mission))
    if records > 0.9 * MAX_RECORDS:
        raise InputError(
            f"{robots} robots would log {records:,.0f} records, and a mission holds {0.9 * MAX_RECORDS:,.0f}; "
            + ("extend it by less" if extension_s else "shorten `duration_s` or lengthen `period_s`")
        )


class Stream:
    """Records `first` up to `end`, without gaps."""

    def __init__(self) -> None:
        self.first = self.end = 0
        self.early: dict[int, Chunk] = {}
        self._buffer = np.empty(64, RECORD)
        self._base = 0  # the number of the buffer's first slot

    def between(self, start: int, end: int) -> Records:
        return self._buffer[max(start, self.first) - self._base : max(min(end, self.end), self.first) - self._base]

    def append(self, records: Records) -> None:
        if self.end + len(records) - self._base > len(self._buffer):
            kept = self.between(self.first, self.end)
            self._buffer = np.empty((len(kept) + len(records)) * 3 // 2, RECORD)
            self._base = self.first
            self._buffer[: len(kept)] = kept
        self._buffer[self.end - self._base : self.end - self._base + len(records)] = records
        self.end += len(records)

    def restart_at(self, number: int) -> None:
        self.first = self.end = self._base = number


class Log:
    def __init__(self, mission: str) -> None:
        self.mission = mission
        self.streams: dict[StreamKey, Stream] = {}
        self.records_held = self.samples_held = 0

    @classmethod
    def restore(cls, mission: str, chunks: Iterable[Chunk]) -> "Log":
        """From a disk, which holds each stream in order, and may have forgotten its beginning."""
        log = cls(mission)
        for chunk in chunks:
            log.add(replace(chunk, floor=chunk.start))
        return log

    def snapshot(self) -> "Log":
        """A cheap copy for another thread to read: records are shared, since they never change."""
        frozen = copy(self)
        frozen.streams = {key: copy(stream) for key, stream in self.streams.items()}
        return frozen

    def absorb(self, other: "Log") -> None:
        for key, stream in other.streams.items():
            raw = stream.between(stream.first, stream.end).tobytes()
            self.add(Chunk(self.mission, *key, stream.first, stream.first, raw))

    def add(self, chunk: Chunk) -> list[Chunk]:
        """Take a chunk, in any order and any number of times. Returns what it newly joined to its stream."""
        key = chunk.robot, chunk.log
        stream = self.streams.get(key)
        if stream is None:
            if len(self.streams) >= MAX_STREAMS:
                raise MalformedError(f"more than {MAX_STREAMS} logs")
            stream = self.streams[key] = Stream()
        if chunk.floor > stream.end:
            self._drop(stream, stream.end)
            stream.restart_at(chunk.floor)
        if chunk.start > stream.end:
            if len(stream.early) < MAX_EARLY_CHUNKS:
                parse_records(chunk.records)
                stream.early[chunk.start] = chunk
            return []
        joined = self._join(stream, chunk)
        while stream.early and (start := min(stream.early)) <= stream.end:
            joined += self._join(stream, stream.early.pop(start))
        return joined

    def _join(self, stream: Stream, chunk: Chunk) -> list[Chunk]:
        raw = chunk.records[(stream.end - chunk.start) * RECORD.itemsize :]
        if not raw:
            return []
        records = parse_records(raw)
        if self.records_held + len(records) > MAX_RECORDS:
            raise MalformedError(f"the log is full at {MAX_RECORDS} records")
        fresh = Chunk(self.mission, chunk.robot, chunk.log, stream.end, stream.first, raw)
        stream.append(records)
        self.records_held += len(records)
        self.samples_held += _count_samples(raw)
        return [fresh]

    def forget_before(self, time_s: float) -> None:
        for stream in self.streams.values():
            old = np.searchsorted(stream.between(stream.first, stream.end)["time_s"], time_s)
            self._drop(stream, stream.first + int(old))

    def _drop(self, stream: Stream, first: int) -> None:
        dropped = stream.between(stream.first, first)
        self.records_held -= len(dropped)
        self.samples_held -= _count_samples(dropped.tobytes())
        stream.first = first

    def digest(self) -> Digest:
        return Digest(self.mission, tuple((*key, stream.end) for key, stream in sorted(self.streams.items())))

    def gaps(self, helper: str, digest: Digest) -> list[AskRecords]:
        """What to ask of a peer that holds this much."""
        asks = []
        for robot, log, end in digest.logs:
            stream = self.streams.get((robot, log))
            start, wanted_end = (stream.end, min([end, *stream.early])) if stream else (0, end)
            if start < wanted_end:
                asks.append(AskRecords(self.mission, helper, robot, log, start, wanted_end))
        return asks

    def answer(self, ask: AskRecords) -> Chunk | None:
        stream = self.streams.get((ask.robot, ask.log))
        if stream is None or ask.start >= stream.end:
            return None
        start = max(ask.start, stream.first)
        records = stream.between(start, min(ask.end, start + CHUNK_RECORDS))
        return Chunk(self.mission, ask.robot, ask.log, start, stream.first, records.tobytes())

    def by_robot(self) -> dict[str, Records]:
        parts: dict[str, list[Records]] = {}
        for (robot, _), stream in sorted(self.streams.items()):
            parts.setdefault(robot, []).append(stream.between(stream.first, stream.end))
        return {robot: np.concatenate(records) for robot, records in parts.items()}

    def samples(self, start_utc_s: float | None = None) -> Samples:
        return Samples.gather(self.by_robot(), Kind.SAMPLE, start_utc_s)

    def tracks(self) -> Samples:
        return Samples.gather(self.by_robot(), Kind.TRACK)


def _count_samples(raw: bytes) -> int:
    return raw[RECORD.itemsize - 1 :: RECORD.itemsize].count(Kind.SAMPLE)
