"""`fieldswarm replay`: gives a robot the events of a flight recording again."""

import argparse
import re
import zlib
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import msgspec

from fieldswarm.config.settings import import_from
from fieldswarm.core.events import Finished, Identity, Job, Outputs, Saved
from fieldswarm.core.robot import Robot
from fieldswarm.daemon.recorder import FORMAT, KINDS, LENGTH, checksum_of
from fieldswarm.errors import InputError

RELEASE_OF_FORMAT_1 = "0.1.0 (commit 7a8d4c2)"
_MAGIC = re.compile(rb"fieldswarm recording (\d+) ?(.*)\n")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("recording", type=Path, help="a .rec file, or a robot's data folder for its last one")
    parser.add_argument("--verbose", action="store_true", help="print every velocity too")
    parser.add_argument("--method", action="append", default=[], metavar="MODULE", help="a module of yours that it ran")


def run(arguments: argparse.Namespace) -> int:
    path: Path = arguments.recording
    if path.is_dir():
        if not (recordings := sorted(path.rglob("*.rec"))):
            raise InputError(f"{path}: it holds no .rec file; give a robot's data folder")
        path = recordings[-1]
    number, release = made_by(path)
    if number != FORMAT:
        return _list_inputs(path, release, arguments.verbose)
    import_from(Path())
    events = 0
    said = None
    for _, robot, outputs, same in replay(path, arguments.method):
        events += 1
        if outputs.velocity is not None or not same:
            status = robot.status()
            if (status.state, status.reason) != said:
                said = status.state, status.reason
                print(f"{status.time_s:9.2f} s  {status.state}  {status.reason}".rstrip())
            if arguments.verbose and outputs.velocity is not None:
                print(f"{status.time_s:9.2f} s  at {status.x_m}, {status.y_m}  {outputs.velocity}")
        if not same:
            print(f"Event {events} gave another decision. Replay with fieldswarm {release}, on the robot's processor.")
            return 1
    print(f"{events} events gave the same decisions")
    return 0


def _list_inputs(path: Path, release: str, verbose: bool) -> int:
    """Another release decides differently, so only what the robot was told can be shown."""
    counts = Counter[str]()
    first_s = None
    last_s = 0.0
    for last_s, kind, content in inputs(path):
        first_s = last_s if first_s is None else first_s
        counts[kind.lower()] += 1
        if verbose or (kind == "Received" and content[1] == "command"):
            print(f"{last_s - first_s:9.2f} s  {kind.lower()}  {content!r:.150}")
    kinds = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    print(f"{counts.total()} events over {last_s - (first_s or 0):.0f} s: {kinds}")
    print(f"It was recorded by fieldswarm {release}. Install that release to repeat its decisions.")
    return 0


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
            yield now_s, KINDS[kind].__name__, content
    except (msgspec.DecodeError, zlib.error, LookupError, ValueError, TypeError) as error:
        raise _damaged(path, error) from error


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(f"{path}: the recording is damaged ({error}); copy it from the robot again")


def replay(path: Path, methods: Sequence[str] = ()) -> Iterator[tuple[float, Robot, Outputs, bool]]:
    """For each event: the host's time, the robot, what it does, and whether that is what it did before."""
    entries = _entries(path)
    jobs = dict[int, Job]()
    try:
        identity, saved, born_s = msgspec.msgpack.decode(next(entries, b""), type=tuple[Identity, Saved, float])
        # A file must not choose what code runs.
        robot = Robot(msgspec.structs.replace(identity, methods=tuple(methods)), saved, born_s)
        for entry in entries:
            now_s, kind, content, checksum = msgspec.msgpack.decode(entry, type=tuple[float, int, msgspec.Raw, int])
            event: Any
            if KINDS[kind] is Finished:
                event = jobs.pop(msgspec.msgpack.decode(content)).run()
            else:
                event = msgspec.msgpack.decode(content, type=KINDS[kind])
            outputs = robot.handle(now_s, event)
            jobs.update((job.number, job) for job in outputs.jobs)
            yield now_s, robot, outputs, checksum_of(outputs) == checksum
    except (msgspec.DecodeError, zlib.error, LookupError) as error:
        raise _damaged(path, error) from error


def _entries(path: Path) -> Iterator[bytes]:
    """A power cut may have torn the last one, which is left out."""
    with path.open("rb") as file:
        file.readline(64)
        unpacker = zlib.decompressobj()
        buffer = bytearray()
        while block := file.read(16_384):
            buffer += unpacker.decompress(block)
            while len(buffer) >= LENGTH.size and len(buffer) >= (end := LENGTH.size + LENGTH.unpack_from(buffer)[0]):
                yield bytes(buffer[LENGTH.size : end])
                del buffer[:end]
