"""The flight recorder: every event that reached the robot, with a checksum of what it did in reply."""

import logging
import re
import shutil
import struct
import zlib
from collections.abc import Iterator, Sequence
from importlib.metadata import version
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from fieldswarm.core.events import Dropped, Event, Finished, Identity, Job, Outputs, Received, Saved, Stored
from fieldswarm.core.robot import Robot
from fieldswarm.errors import InputError
from fieldswarm_bridge.protocols import Sensed

FORMAT = 2
RELEASE_OF_FORMAT_1 = "0.1.0 (commit 7a8d4c2)"
MAX_RECORDING_BYTES = 256_000_000  # a replay needs the beginning, so a full recording ends
MAX_RECORDINGS = 20
MIN_FREE_BYTES = 200_000_000  # samples come first
_MAGIC = re.compile(rb"fieldswarm recording (\d+) ?(.*)\n")
_LENGTH = struct.Struct("<I")
_KINDS = (Sensed, Received, Finished, Stored, Dropped)
log = logging.getLogger("fieldswarm")


def _checksum(outputs: Outputs) -> int:
    chunks = outputs.batch.chunks if outputs.batch else None
    return zlib.crc32(msgspec.msgpack.encode((outputs.velocity, outputs.messages, len(outputs.jobs), chunks)))


class Recorder:
    """`note` belongs to the control loop, and `write` to the disk's thread."""

    def __init__(self, folder: Path, identity: Identity, saved: Saved, now_s: float) -> None:
        self._folder = folder
        self._path: Path | None = None
        self._packer = zlib.compressobj(1)
        self._pending = bytearray()
        self._on = True
        self._add((identity, saved, now_s))

    def note(self, now_s: float, event: Event, outputs: Outputs) -> None:
        if self._on:
            # A job's result is not stored: a replay works it out again.
            content = event.number if isinstance(event, Finished) else event
            self._add((now_s, _KINDS.index(type(event)), content, _checksum(outputs)))

    def take(self) -> bytes:
        pending, self._pending = bytes(self._pending), bytearray()
        return pending

    def write(self, pending: bytes) -> None:
        if not self._on:
            return
        try:
            path = self._path = self._path or self._begin()
            if path.stat().st_size > MAX_RECORDING_BYTES or shutil.disk_usage(path).free < MIN_FREE_BYTES:
                raise OSError("it is full, or the disk nearly is")
            with path.open("ab") as file:
                file.write(self._packer.compress(pending) + self._packer.flush(zlib.Z_SYNC_FLUSH))
        except OSError as error:
            self._on = False
            log.warning("the flight recorder has stopped: %s", error)

    def _add(self, entry: object) -> None:
        packed = msgspec.msgpack.encode(entry, enc_hook=float)
        self._pending += _LENGTH.pack(len(packed)) + packed

    def _begin(self) -> Path:
        """Numbered, not dated: the robot's clock may say 1970."""
        self._folder.mkdir(exist_ok=True)
        earlier = sorted(self._folder.glob("[0-9]" * 6 + ".rec"), reverse=True)
        total_bytes = 0
        for count, path in enumerate(earlier, 1):
            total_bytes += path.stat().st_size
            if count >= MAX_RECORDINGS or total_bytes > 2 * MAX_RECORDING_BYTES:
                path.unlink()
        path = self._folder / f"{int(earlier[0].stem) + 1 if earlier else 1:06}.rec"
        path.write_text(f"fieldswarm recording {FORMAT} {version('fieldswarm')}\n")
        return path


def made_by(path: Path) -> tuple[int, str]:
    """A recording's format, and the release that can repeat its decisions."""
    with path.open("rb") as file:
        if not (head := _MAGIC.fullmatch(file.readline(64))):
            raise InputError(f"{path}: not a flight recording; give a .rec file from recordings/")
    return int(head[1]), head[2].decode(errors="replace") or RELEASE_OF_FORMAT_1


def inputs(path: Path) -> Iterator[tuple[float, str, Any]]:
    """The host's time, the kind and the content of each event, in a recording of any release."""
    try:
        for entry in islice(_entries(path), 1, None):
            now_s, kind, content, _ = msgspec.msgpack.decode(entry)
            yield now_s, _KINDS[kind].__name__, content
    except (msgspec.DecodeError, zlib.error, LookupError, ValueError, TypeError) as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path}: the recording is damaged ({error}); copy it from the robot again")


def replay(path: Path, methods: Sequence[str] = ()) -> Iterator[tuple[float, Robot, Outputs, bool]]:
    """For each event: the host's time, the robot, what it does, and whether that is what it did before."""
    entries, jobs = _entries(path), dict[int, Job]()
    try:
        identity, saved, born_s = msgspec.msgpack.decode(next(entries, b""), type=tuple[Identity, Saved, float])
        # A file must not choose what code runs.
        robot = Robot(msgspec.structs.replace(identity, methods=tuple(methods)), saved, born_s)
        for entry in entries:
            now_s, kind, content, checksum = msgspec.msgpack.decode(entry, type=tuple[float, int, msgspec.Raw, int])
            event: Any
            if _KINDS[kind] is Finished:
                event = jobs.pop(msgspec.msgpack.decode(content)).run()
            else:
                event = msgspec.msgpack.decode(content, type=_KINDS[kind])
            outputs = robot.handle(now_s, event)
            jobs.update((job.number, job) for job in outputs.jobs)
            yield now_s, robot, outputs, _checksum(outputs) == checksum
    except (msgspec.DecodeError, zlib.error, LookupError) as error:
        raise _damaged(path, error) from error


def _entries(path: Path) -> Iterator[bytes]:
    """A power cut may have torn the last one, which is left out."""
    with path.open("rb") as file:
        file.readline(64)
        unpacker, buffer = zlib.decompressobj(), bytearray()
        while block := file.read(16_384):
            buffer += unpacker.decompress(block)
            while len(buffer) >= _LENGTH.size and len(buffer) >= (end := _LENGTH.size + _LENGTH.unpack_from(buffer)[0]):
                yield bytes(buffer[_LENGTH.size : end])
                del buffer[:end]
