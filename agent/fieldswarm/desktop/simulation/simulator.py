"""A whole fleet in one process, on a virtual clock and network. One seed gives one result."""

import heapq
import itertools
import math
import random
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from fieldswarm.core.duty import OVERTIME_S
from fieldswarm.core.events import Event, Identity, Received, Stored, shifted
from fieldswarm.core.robot import Robot
from fieldswarm.desktop.runs.run import Curve, Run
from fieldswarm.desktop.scenario import Scenario, load_scenario
from fieldswarm.desktop.simulation.disk import VirtualDisk
from fieldswarm.desktop.simulation.outcome import outcome
from fieldswarm.desktop.simulation.plant import Plant
from fieldswarm.desktop.simulation.radio import Radio
from fieldswarm.desktop.simulation.rehearsal import control_period_s, prepare
from fieldswarm.errors import InputError
from fieldswarm.navigation.body import Hardware
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.start import start_command

MISSION_ID = "simulation"
JOB_S = 0.2  # what a refit or a search costs
SYNC_S = 0.01
BOOT_S = 2.0  # before the start
SETTLE_S = 120.0  # after the end, for the logs to agree
_TRAFFIC_POINTS = 100


@dataclass
class Seat:
    """One robot's computer."""

    disk: VirtualDisk
    robot: Robot | None = None  # None while it is down
    machine_boot: int = 0
    clock_offset_s: float = 0.0
    busy_until_s: float = -math.inf
    bytes_sent: int = 0


class Simulator:
    def __init__(self, scenario: Scenario, seed: int = 0, method: str | None = None) -> None:
        self.scenario = scenario = prepare(scenario, seed, method)
        self._seed, self._step_s, self._faults = seed, control_period_s(scenario), scenario.world.faults
        self.plant = Plant(scenario, seed, timeout_s=self._step_s * 1.001)
        self._radio = Radio(self._faults, seed)
        self._random = random.Random(seed)
        self.seats = [Seat(VirtualDisk(self._random.getrandbits(31))) for _ in self.plant.names]
        self._queue: list[tuple[float, int, int, Robot | None, Event]] = []
        self._order = itertools.count()
        self._steps = -math.ceil(BOOT_S / self._step_s)
        self.time_s = self._steps * self._step_s
        self._finished_at_s: float | None = None
        self._traffic: list[list[float]] = []

    def run(self, progress: Callable[[float], None] | None = None) -> Run:
        end_s = self.scenario.mission.mission.end_s
        if math.isinf(end_s):
            raise InputError(f"{self.scenario.path}: a simulation has to end; add `duration_s` to [mission]")
        while self.time_s < min(end_s + OVERTIME_S, self._finished_at_s or math.inf) + SETTLE_S and not self._settled():
            self.run_until(self.time_s + 1.0)
            if self.time_s >= len(self._traffic) * end_s / _TRAFFIC_POINTS and self._finished_at_s is None:
                self._traffic.append([self.time_s, *(seat.bytes_sent for seat in self.seats)])
                if progress:
                    progress(min(1.0, self.time_s / end_s))
        return self.result()

    def run_until(self, time_s: float) -> None:
        while (tick_s := self._steps * self._step_s) <= time_s:
            while self._queue and self._queue[0][0] <= tick_s:
                self.time_s, _, index, meant_for, event = heapq.heappop(self._queue)
                if meant_for in (None, self.seats[index].robot):
                    self._handle(index, event)
            self.time_s = tick_s
            for index in range(len(self.seats)):
                self._power(index)
            if self._steps == 0:
                self._start()
            for index in range(len(self.seats)):
                self._tick(index)
            self._steps += 1

    def command(self, payload: bytes) -> None:
        """Send as the operator, through the faults."""
        self._broadcast(None, Received("", "command", payload))

    def survivors(self) -> dict[str, Robot]:
        return {name: seat.robot for name, seat in zip(self.plant.names, self.seats, strict=True) if seat.robot}

    def result(self) -> Run:
        times_s, *lines = np.array(self._traffic).reshape(-1, len(self.seats) + 1).T
        traffic = Curve("Bytes sent", times_s, dict(zip(self.plant.names, lines, strict=True)))
        alive = [index for index, seat in enumerate(self.seats) if seat.robot]
        ended_s, bytes_sent = self._finished_at_s or self.time_s, [seat.bytes_sent for seat in self.seats]
        return outcome(self.scenario, self.plant, ended_s, alive, self._log_of, bytes_sent, traffic)

    def _log_of(self, index: int) -> Log:
        seat = self.seats[index]
        return (
            seat.robot.duty.replica.log if seat.robot and seat.robot.duty else Log.restore(MISSION_ID, seat.disk.chunks)
        )

    def _settled(self) -> bool:
        duties = [robot.duty for robot in self.survivors().values() if robot.duty]
        rebooting = sum(not self.plant.lost(i, self.time_s) and not seat.robot for i, seat in enumerate(self.seats))
        if self.time_s <= 0 or not all(duty.finished for duty in duties) or (rebooting and not duties):
            return False
        self._finished_at_s = self._finished_at_s or self.time_s
        agreed = len({duty.replica.log.digest() for duty in duties}) <= 1
        return agreed and not rebooting and all(duty.replica.caught_up and duty.keeper.idle for duty in duties)

    def _start(self) -> None:
        """The operator repeats a start until it is answered, so no fault stops it."""
        tickets = {name: robot.status().ticket for name, robot in self.survivors().items()}
        scenario = self.scenario
        payload = start_command(scenario.mission, scenario.area, scenario.earlier, MISSION_ID, tickets, self._seed)
        for index in range(len(self.seats)):
            self._handle(index, Received("", "command", payload))

    def _power(self, index: int) -> None:
        seat, time_s = self.seats[index], self.time_s
        down, power_cuts = self.plant.outage(index, time_s)
        if power_cuts != seat.machine_boot:
            down, seat.machine_boot, seat.clock_offset_s = True, power_cuts, -time_s
        for fault in self._faults:
            if fault.kind == "clock-jump" and fault.robot == index + 1 and 0 <= time_s - fault.at_s < self._step_s:
                seat.clock_offset_s += fault.value or 0.0
        if down:
            seat.robot = None
        elif seat.robot is None:
            boot, hardware = self._random.getrandbits(40), Hardware(self._step_s)
            identity = Identity(self.plant.names[index], boot, str(seat.machine_boot), hardware, simulated=True)
            seat.robot, seat.busy_until_s = Robot(identity, seat.disk.read(), time_s + seat.clock_offset_s), -math.inf
            self.plant.sense(index, time_s - self._step_s)  # readings that nobody collected are gone

    def _tick(self, index: int) -> None:
        sensed, offset_s = self.plant.sense(index, self.time_s), self.seats[index].clock_offset_s
        self._handle(index, shifted(sensed, offset_s) if offset_s else sensed)

    def _handle(self, index: int, event: Event) -> None:
        seat, time_s = self.seats[index], self.time_s
        if (robot := seat.robot) is None:
            return
        outputs = robot.handle(time_s + seat.clock_offset_s, event)
        if outputs.velocity is not None:
            self.plant.command(index, time_s, outputs.velocity)
        for channel, payload in outputs.messages:
            seat.bytes_sent += len(payload)
            if channel in ("swarm", "brief"):
                self._broadcast(index, Received(robot.identity.name, channel, payload))
        if outputs.batch is not None:
            full = any(fault.kind == "full-disk" and fault.strikes(index, time_s) for fault in self._faults)
            if not full:
                seat.disk.write(outputs.batch)
            self._schedule(time_s + SYNC_S, index, robot, Stored("the disk is full" if full else ""))
        for job in outputs.jobs:
            if time_s == 0 and job.number == 1:  # the robots are ready when the clock starts
                self._handle(index, job.run())
            else:
                seat.busy_until_s = max(seat.busy_until_s, time_s) + JOB_S
                self._schedule(seat.busy_until_s, index, robot, job.run())
        if robot.duty is not None and robot.duty.error is not None:
            raise robot.duty.error

    def _broadcast(self, sender: int | None, message: Received) -> None:
        due_s = self.time_s + self.scenario.world.latency_s
        for receiver in range(len(self.seats)):
            for delay_s in self._radio.delays_s(sender, receiver, self.time_s):
                self._schedule(due_s + delay_s, receiver, None, message)

    def _schedule(self, due_s: float, index: int, meant_for: Robot | None, event: Event) -> None:
        heapq.heappush(self._queue, (due_s, next(self._order), index, meant_for, event))


def simulate(
    mission: str | Path | Scenario = "lab", *, seed: int = 0, method: str | None = None, out: str | Path | None = None
) -> Run:
    """Rehearse a mission file or a built-in example, and write a run folder if `out` is given."""
    from fieldswarm.desktop.runs.folder import new_run_folder, write_run

    simulator = Simulator(mission if isinstance(mission, Scenario) else load_scenario(mission), seed, method)
    folder = None if out is None else new_run_folder(Path(out), "")
    run = simulator.run()
    if folder is not None:
        write_run(run, folder)
    return run
