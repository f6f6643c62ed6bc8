"""The flight recorder: every event that reached the robot, with a checksum of what it did in reply.

A file is a line of text, and then one zlib stream of MessagePack entries, each after its length. `replay` reads it.
"""

import logging
import shutil
import struct
import zlib
from importlib.metadata import version
from pathlib import Path

import msgspec

from fieldswarm.core.events import Dropped, Event, Finished, Identity, Outputs, Received, Saved, Stored
from fieldswarm_bridge.protocols import Sensed

FORMAT = 3  # it also rises when the robot decides differently, since older recordings can then only be listed
MAX_RECORDING_BYTES = 256_000_000  # a replay needs the beginning, so a full recording ends
MAX_RECORDINGS = 20
MIN_FREE_BYTES = 200_000_000  # samples come first
LENGTH = struct.Struct("<I")
KINDS = (Sensed, Received, Finished, Stored, Dropped)
log = logging.getLogger("fieldswarm")


def checksum_of(outputs: Outputs) -> int:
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
            self._add((now_s, KINDS.index(type(event)), content, checksum_of(outputs)))

    def take(self) -> bytes:
        pending = bytes(self._pending)
        self._pending = bytearray()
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
        self._pending += LENGTH.pack(len(packed)) + packed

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
