"""Runs one daemon process for each simulated body, and stands in for its devices."""

import math
import subprocess
import sys
import threading
import time
from contextlib import suppress
from multiprocessing import Pipe
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Literal, Self

import msgspec

from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.desktop.emulation import robot_process
from fieldswarm.desktop.scenario import Scenario
from fieldswarm.desktop.simulation.plant import Plant
from fieldswarm.desktop.simulation.rehearsal import control_period_s
from fieldswarm_bridge.protocols import OFF, Velocity

_DRIVE_TIMEOUT_PERIODS = 1.5  # a starved daemon's robot stops, and does not overshoot


class Daemons:
    """A context manager: leaving it ends every process."""

    def __init__(self, scenario: Scenario, seed: int, broker: BrokerTable, speedup: float, folder: Path) -> None:
        self._broker = broker
        self._speedup = speedup
        self._folder = folder
        self._period_s = control_period_s(scenario)
        self._faults = list(scenario.world.faults)
        self._method = scenario.mission.mission.method
        self.plant = Plant(scenario, seed, _DRIVE_TIMEOUT_PERIODS * self._period_s)
        self.lock = threading.Lock()  # guards the plant
        self.processes: dict[int, subprocess.Popen[bytes]] = {}
        self._began_s = math.inf
        self.began_utc_s: float | None = None

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for process in self.processes.values():
            process.terminate()
        for index, process in list(self.processes.items()):
            with suppress(subprocess.TimeoutExpired):
                process.wait(5)
            self.kill(index)

    @property
    def time_s(self) -> float:
        return max(-1.0, (time.monotonic() - self._began_s) * self._speedup)

    def begin(self) -> None:
        self._began_s = time.monotonic()
        self.began_utc_s = time.time()

    def data(self, index: int) -> Path:
        return self._folder / self.plant.names[index]

    def launch(self, index: int, machine_boot: int = 0) -> None:
        ours, theirs = Pipe()
        command = [sys.executable, "-m", robot_process.__name__, str(theirs.fileno())]
        # In a session of its own, Ctrl-C reaches it only through us.
        self.processes[index] = subprocess.Popen(command, pass_fds=[theirs.fileno()], start_new_session=True)
        theirs.close()
        robot = self.plant.names, index, str(self.data(index)), self._broker
        radio = [fault for fault in self._faults if fault.kind in ("partition", "packet-loss")]
        setup = robot_process.Setup(
            *robot, self._speedup, self._period_s, str(machine_boot), radio, self._method, sys.path
        )
        ours.send_bytes(msgspec.msgpack.encode(setup))
        threading.Thread(target=self._serve, args=(index, ours), daemon=True).start()

    def kill(self, index: int) -> None:
        process = self.processes.pop(index)
        process.kill()
        process.wait()

    def _serve(self, index: int, connection: Connection) -> None:
        decoder = msgspec.msgpack.Decoder(Velocity | Literal["off"] | None)
        with connection, suppress(EOFError, OSError):
            while True:
                velocity = decoder.decode(connection.recv_bytes())
                with self.lock:
                    if velocity is not None:
                        self.plant.command(index, self.time_s, OFF if velocity == "off" else velocity)
                        continue
                    sensed = self.plant.sense(index, self.time_s), self.plant.in_range(index)
                connection.send_bytes(msgspec.msgpack.encode(sensed, enc_hook=float))
