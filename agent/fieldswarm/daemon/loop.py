"""The daemon: one thread drives the robot, and three more do its planning, its route searches and its writing."""

import ctypes
import fcntl
import gc
import logging
import os
import secrets
import signal
import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from importlib import import_module
from pathlib import Path
from queue import SimpleQueue
from typing import Protocol

from fieldswarm.core.events import Dropped, Event, Identity, Received, Stored
from fieldswarm.core.robot import Robot
from fieldswarm.daemon.final_map import FinalMap
from fieldswarm.daemon.link import Link
from fieldswarm.daemon.recorder import Recorder
from fieldswarm.daemon.store import Store
from fieldswarm.errors import InputError
from fieldswarm.navigation.membership import BEAT_PERIOD_S
from fieldswarm.swarm.topics import BETWEEN_ROBOTS, Channel
from fieldswarm_bridge.protocols import OFF, Sensed, Velocity
from fieldswarm_bridge.rig import Project

ROBOT_CHANNELS: tuple[Channel, ...] = ("halt", "command", *BETWEEN_ROBOTS)
CONTROL_PERIOD_S = 0.1
_HOUSEKEEPING_S = 0.5
_M_MMAP_THRESHOLD = -3  # malloc.h
_M_ARENA_MAX = -8
_BOOT_ID = Path("/proc/sys/kernel/random/boot_id")
log = logging.getLogger("fieldswarm")


class Devices(Protocol):
    def set_channels(self, names: Sequence[str]) -> None: ...

    def set_frame(self, project: Project | None) -> None: ...

    def sense(self, now_s: float) -> Sensed: ...

    def command(self, now_s: float, velocity: Velocity) -> None: ...

    def close(self) -> None: ...


class _Worker:
    """Runs tasks in order, and posts the events that they return."""

    def __init__(self, post: Callable[[Event], None]) -> None:
        self._tasks: SimpleQueue[Callable[[], Event | None] | None] = SimpleQueue()
        self._post = post
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        self.submit = self._tasks.put

    def close(self, timeout_s: float) -> None:
        self._tasks.put(None)
        self._thread.join(timeout_s)

    def _run(self) -> None:
        while task := self._tasks.get():
            if (event := task()) is not None:
                self._post(event)


def notify(message: str) -> None:
    """Tell systemd `READY=1`, `WATCHDOG=1`, `STATUS=...` or `STOPPING=1`. Without systemd, do nothing."""
    if address := os.environ.get("NOTIFY_SOCKET"):
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as link, suppress(OSError):
            link.sendto(message.encode(), socket.MSG_DONTWAIT, "\0" + address[1:] if address[0] == "@" else address)


class SystemLog:
    """Tells the system's log, and systemd, of each change once."""

    def __init__(self) -> None:
        self._said: set[str] = set()
        self._error: Exception | None = None

    def update(self, robot: Robot, broker_troubles: Mapping[str, str]) -> None:
        _, name, reason = robot.mission.standing if robot.mission else (None, "idle", "")
        state = f"{name}: {reason}" if reason else name
        lines = [state, *robot.problems(), *(f"broker {url}: {why}" for url, why in list(broker_troubles.items()))]
        for line in lines:
            if line not in self._said:
                log.info("%s", line)
        if state not in self._said:
            notify(f"STATUS={state.splitlines()[0]}")
        self._said = set(lines)
        if robot.mission is not None and robot.mission.error is not self._error:
            self._error = robot.mission.error
            if self._error is not None:
                log.error("%s", robot.mission.failure, exc_info=self._error)


def tune_process(speedup: float) -> None:
    """For a loop that keeps time beside busy threads, on a small computer."""
    for name in ("numpy.ma", "numpy.random"):  # or NumPy loads them in the first fit, and that holds up every thread
        import_module(name)
    gc.freeze()  # or a full collection visits every loaded module, which takes a slow robot two periods
    sys.setswitchinterval(0.001 / max(1.0, speedup))  # the longest that the loop waits for a busy thread
    with suppress(AttributeError):  # only glibc has it
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_M_ARENA_MAX, 1)  # the threads reuse each other's freed memory
        mallopt(_M_MMAP_THRESHOLD, 256 * 1024)  # and large arrays go back to the system


class Daemon:
    def __init__(
        self,
        name: str,
        data: Path,
        link: Link,
        devices: Devices,
        *,
        speedup: float = 1.0,
        control_period_s: float = CONTROL_PERIOD_S,
        machine_boot: str | None = None,
        methods: Sequence[str] = (),
    ) -> None:
        """`methods` are the user's modules that a mission may name."""
        self._methods = tuple(methods)
        self._name = name
        self._data = data
        self._link = link
        self._devices = devices
        self._speedup = speedup
        self._control_period_s = control_period_s
        # Where the system cannot tell a crash from a power cycle, the robot assumes the latter, and waits.
        self._machine_boot = machine_boot or (_BOOT_ID.read_text() if _BOOT_ID.exists() else secrets.token_hex())
        self.stopping = threading.Event()

    def run(self) -> None:
        """Until `stopping` is set, or SIGTERM or SIGINT comes. The motors are stopped however it ends."""
        if threading.current_thread() is threading.main_thread():
            for number in (signal.SIGTERM, signal.SIGINT):
                signal.signal(number, lambda *_: self.stopping.set())
            tune_process(self._speedup)
        self._data.mkdir(parents=True, exist_ok=True)
        with (self._data / "lock").open("w") as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise InputError(f"{self._data}: another daemon is using this data folder; stop it first") from error
            store = Store(self._data)
            with self._link:
                try:
                    self._devices.sense(self._clock())
                    self._loop(store)
                finally:
                    notify("STOPPING=1")
                    self._devices.close()
            store.close()

    def _clock(self) -> float:
        return time.monotonic() * self._speedup

    def _loop(self, store: Store) -> None:
        saved = store.read()
        link = self._link
        born_s = self._clock()
        boot = secrets.randbits(40)
        max_stall_s = 5.0 * self._speedup
        timing = self._control_period_s, max_stall_s
        identity = Identity(self._name, boot, self._machine_boot, *timing, self._methods, len(link.table.urls) > 1)
        robot = Robot(identity, saved, born_s)
        recorder = Recorder(self._data / "recordings", identity, saved, born_s)
        del saved
        done: deque[Event] = deque()

        def post(event: Event) -> None:
            done.append(event)
            link.arrived.set()

        planner = _Worker(post)
        searcher = _Worker(post)
        writer = _Worker(post)
        final_map = FinalMap(self._data, planner.submit)
        mission = None

        def step(now_s: float, event: Event) -> None:
            nonlocal mission
            outputs = robot.handle(now_s, event)
            if outputs.velocity is not None:
                self._devices.command(now_s, outputs.velocity)
            for channel, payload in outputs.messages:
                link.publish(channel, payload)
            for job in outputs.jobs:
                (searcher if job.urgent else planner).submit(job.run)
            if (batch := outputs.batch) is not None:
                writer.submit(lambda: Stored(store.write(batch)))
            recorder.note(now_s, event, outputs)
            if robot.mission is not mission and robot.mission is not None:
                mission = robot.mission
                frame = mission.start.area.frame
                channels = mission.start.mission.channels
                self._devices.set_channels([table.source or table.name for table in channels if not table.direction])
                self._devices.set_frame(frame.project if frame else None)

        notify("READY=1")
        tick_s = tidy_s = self._clock()
        system_log = SystemLog()
        dropped = link.dropped
        was_deaf = False
        try:
            while not self.stopping.is_set():
                now_s = self._clock()
                link.arrived.clear()
                if now_s >= tick_s:
                    step(now_s, self._devices.sense(now_s))
                    final_map.update(now_s, robot.mission)
                    tick_s = max(tick_s + self._control_period_s, now_s + self._control_period_s / 2)
                if done:
                    step(self._clock(), done.popleft())
                elif delivery := link.take():
                    step(self._clock(), Received(*delivery[:3]))
                else:
                    link.arrived.wait((tick_s - self._clock()) / self._speedup)
                if now_s >= tidy_s:
                    tidy_s = now_s + _HOUSEKEEPING_S * self._speedup
                    notify("WATCHDOG=1")
                    if link.dropped > dropped:
                        step(self._clock(), Dropped(link.dropped - dropped))
                        dropped = link.dropped
                    deaf = robot.unheard_s > 2 * BEAT_PERIOD_S
                    if was_deaf and not deaf:
                        link.fetch_retained()
                    was_deaf = deaf
                    system_log.update(robot, link.troubles)
                    writer.submit(partial(recorder.write, recorder.take()))
        finally:
            self._devices.command(self._clock(), OFF)
            if (last := robot.shut_down()) is not None:
                writer.submit(lambda: Stored(store.write(last)))
            writer.submit(partial(recorder.write, recorder.take()))
            writer.close(3.0)
            for worker in (searcher, planner):  # one that is in native code when Python ends aborts it
                worker.close(2.0)
