"""Byte streams from serial ports and sockets, cut into timed messages, and shared between drivers."""

import os
import socket
import threading
from collections import defaultdict, deque
from collections.abc import Iterable
from contextlib import suppress
from typing import Any, ClassVar, Protocol, Self, TypeVar

import serial

from fieldswarm_bridge.protocols import DeviceError

MAX_QUEUED = 4096  # messages waiting for one driver; the oldest are dropped
MAX_POLL_GAP_S = 0.5  # what piles up during a longer pause is of unknown age, and is dropped
_CHUNK_BYTES = 65536
_MAX_READS = 2048  # in one poll
T = TypeVar("T")


def drain(queue: deque[T]) -> list[T]:
    """Empties a queue that another thread may be filling."""
    return [queue.popleft() for _ in range(len(queue))]


class PollClock:
    """Dates what a poll finds."""

    def __init__(self) -> None:
        self._polled_s: float | None = None

    def arrival_s(self, now_s: float) -> float | None:
        """Halfway since the last poll, or None if that was too long ago to tell."""
        last_s = now_s if self._polled_s is None else self._polled_s
        self._polled_s = now_s
        return (last_s + now_s) / 2 if now_s - last_s <= MAX_POLL_GAP_S else None


class Port(Protocol):
    def read(self, size: int, /) -> bytes: ...

    def write(self, data: bytes, /) -> object: ...

    def close(self) -> None: ...


def open_port(port: str, baud: int) -> Port:
    """`/dev/ttyUSB0`; `udp:ADDRESS:PORT` to listen; `tcp:HOST:PORT` to connect."""
    scheme, _, address = port.partition(":")
    if scheme not in ("udp", "tcp"):
        return _Serial(port, baud)
    host, _, number = address.rpartition(":")
    if not (host and number.isdigit() and int(number) < 65536):
        raise DeviceError(f"`{port}` is no address; write it like {scheme}:127.0.0.1:14550")
    return _Socket(scheme, (host, int(number)))


class _Serial:
    def __init__(self, path: str, baud: int) -> None:
        self._serial = serial.Serial(path, baud, timeout=0, exclusive=True)
        self.read = self._serial.read
        self.close = self._serial.close

    def write(self, data: bytes) -> None:
        """pyserial's own write spins for as long as the buffer is full."""
        try:
            os.write(self._serial.fileno(), data)
        except BlockingIOError as error:
            self._serial.reset_output_buffer()  # or old commands would arrive once it reads again
            raise DeviceError("the other end takes no data; check its power and flow control") from error


class _Socket:
    def __init__(self, scheme: str, address: tuple[str, int]) -> None:
        self._peer: Any = None
        if scheme == "tcp":
            self._socket = socket.create_connection(address, timeout=1.0)
            self._socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        else:
            self._socket = socket.socket(type=socket.SOCK_DGRAM)
            self._socket.bind(address)
        self._socket.setblocking(False)

    def read(self, size: int) -> bytes:
        try:
            data, self._peer = self._socket.recvfrom(size)
        except BlockingIOError:
            return b""
        if not data and self._socket.type == socket.SOCK_STREAM:
            raise DeviceError("the other end closed the connection; check that it still runs")
        return data

    def write(self, data: bytes) -> None:
        if self._socket.type == socket.SOCK_STREAM:
            try:
                self._socket.sendall(data)
            except BlockingIOError as error:
                raise DeviceError("the other end takes no data; check that it still runs") from error
        elif self._peer:
            self._socket.sendto(data, self._peer)

    def close(self) -> None:
        self._socket.close()


class Feed:
    """One port. A sensor, a pose source and a drive on the same port each get every message."""

    _open: ClassVar[dict[str, "Feed"]] = {}
    _locks: ClassVar[dict[str, threading.Lock]] = defaultdict(threading.Lock)  # each driver has its own thread

    def __init__(self, name: str, baud: int) -> None:
        self.name = name
        self.port = open_port(name, baud)
        self._inboxes: dict[object, deque[tuple[float, Any]]] = {}
        self._clock = PollClock()
        self._failure: Exception | None = None

    @classmethod
    def join(cls, driver: object, name: str, baud: int) -> Self:
        with Feed._locks[name]:
            feed = Feed._open.get(name)
            if feed is None or feed._failure:
                feed = Feed._open[name] = cls(name, baud)
            if not isinstance(feed, cls):
                raise DeviceError(f"{name} is named for two different protocols; correct one `port`")
            feed._inboxes[driver] = deque(maxlen=MAX_QUEUED)
            return feed

    def leave(self, driver: object) -> None:
        with Feed._locks[self.name]:
            del self._inboxes[driver]
            if not self._inboxes and not self._failure:
                self.port.close()
                del Feed._open[self.name]

    def decode(self, now_s: float, data: bytes) -> Iterable[Any]:
        """The messages that these bytes complete."""
        raise NotImplementedError

    def take(self, driver: object, now_s: float) -> list[tuple[float, Any]]:
        """The messages that this driver has not seen, each with its time."""
        with Feed._locks[self.name]:
            if self._failure:
                raise self._failure
            try:
                self._pump(now_s)
            except (OSError, DeviceError) as error:
                self._failure = error
                with suppress(OSError):
                    self.port.close()
                raise
            return drain(self._inboxes[driver])

    def _pump(self, now_s: float) -> None:
        arrival_s = self._clock.arrival_s(now_s)
        for _ in range(_MAX_READS):
            if not (data := self.port.read(_CHUNK_BYTES)):
                return
            if arrival_s is not None:
                messages = [(arrival_s, message) for message in self.decode(now_s, data)]
                for inbox in self._inboxes.values():
                    inbox.extend(messages)


class FeedDriver:
    """A driver whose data come from a feed."""

    timeout_s = 5.0
    fault = ""
    feed: Feed

    def close(self) -> None:
        self.feed.leave(self)
