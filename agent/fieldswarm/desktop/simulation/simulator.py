"""A whole fleet in one process, on a virtual clock and network. One seed gives one result."""

import heapq
import itertools
import math
import random
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path

import msgspec
import numpy as np

from fieldswarm.core.events import Batch, Checkpoint, Event, Identity, Received, Saved, Stored, shifted
from fieldswarm.core.mission import OVERTIME_S, Permit
from fieldswarm.core.robot import Robot
from fieldswarm.desktop.runs.events import fleet_events
from fieldswarm.desktop.runs.run import Curve, Run, robot_figures
from fieldswarm.desktop.scenario import Scenario, load_scenario
from fieldswarm.desktop.simulation.plant import Plant
from fieldswarm.desktop.simulation.radio import Radio
from fieldswarm.desktop.simulation.rehearsal import control_period_s, prepare, rehearsed_mission, script
from fieldswarm.errors import InputError
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.findings import LEARNT
from fieldswarm.swarm.commands import Command, Status, parse_json
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.messages import Chunk
from fieldswarm.swarm.records import last_time_s
from fieldswarm.swarm.start import start_command
from fieldswarm.swarm.topics import BETWEEN_ROBOTS, RETAINED

MISSION_ID = "simulation"
JOB_S = {False: 0.2, True: 0.01}  # what a plan or a refit costs, and a route search
SYNC_S = 0.01
BOOT_S = 2.0  # before the start
SETTLE_S = 120.0  # after the end, for the logs to agree
_CUT_OFF_S = 15.0
_TRAFFIC_POINTS = 100


class VirtualDisk:
    def __init__(self, log_id: int) -> None:
        self.log_id = log_id
        self.chunks: list[Chunk] = []
        self._starts: dict[str, bytes] = {}
        self._checkpoint: Checkpoint | None = None

    def write(self, batch: Batch) -> None:
        if batch.start is not None:
            self._starts[batch.checkpoint.mission] = batch.start
        self._checkpoint = batch.checkpoint
        self.chunks += batch.chunks
        if (cutoff_s := batch.forget_before_s) is not None:
            newest = {(chunk.robot, chunk.log): chunk for chunk in self.chunks}
            self.chunks = [
                chunk
                for chunk in self.chunks
                if last_time_s(chunk.records) >= cutoff_s or chunk is newest[chunk.robot, chunk.log]
            ]

    def read(self) -> Saved:
        if (checkpoint := self._checkpoint) is None:
            return Saved(self.log_id)
        chunks = tuple(chunk for chunk in self.chunks if chunk.mission == checkpoint.mission)
        missions = tuple(self._starts)
        last_chunks = tuple(chunk for chunk in self.chunks if chunk.mission in missions[-2:-1])
        return Saved(self.log_id, missions, checkpoint, self._starts[checkpoint.mission], chunks, last_chunks)


@dataclass
class Computer:
    """One robot's."""

    disk: VirtualDisk
    robot: Robot | None = None  # None while it is down
    last_robot: Robot | None = None
    machine_boot: int = 0
    clock_offset_s: float = 0.0
    busy_until_s: dict[bool, float] = field(default_factory=dict)  # for each queue of jobs
    bytes_sent: int = 0
    grants: int = 0


class Simulator:
    def __init__(self, scenario: Scenario, seed: int = 0, method: str | None = None) -> None:
        self.scenario = scenario = prepare(scenario, seed, method)
        self._seed = seed
        self._step_s = control_period_s(scenario)
        self._faults = scenario.world.faults
        self.plant = Plant(scenario, seed, timeout_s=self._step_s * 1.001)
        self._radio = Radio(self._faults, seed)
        self._random = random.Random(seed)
        self.computers = [Computer(VirtualDisk(self._random.getrandbits(31))) for _ in self.plant.names]
        self.overlaps: list[str] = []  # breaches of the reservations' invariant
        self._queue: list[tuple[float, int, list[int], Robot | None, Event]] = []
        self._order = itertools.count()
        self._steps = -math.ceil(BOOT_S / self._step_s)
        self.time_s = self._steps * self._step_s
        self._finished_at_s: float | None = None
        self._traffic: list[list[float]] = []
        self._script = script(scenario)
        self._retained: dict[object, Received] = {}  # by the broker

    def run(self, progress: Callable[[float, str], None] | None = None) -> Run:
        end_s = rehearsed_mission(self.scenario).mission.end_s
        if math.isinf(end_s):
            raise InputError(f"{self.scenario.path}: a simulation has to end; add `duration_s` to [mission]")
        while self._script or not (
            self.settled() or self.time_s > (self._finished_at_s or end_s + OVERTIME_S) + SETTLE_S
        ):
            self.run_until(self.time_s + 1.0)
            if self.time_s >= len(self._traffic) * end_s / _TRAFFIC_POINTS and self._finished_at_s is None:
                self._traffic.append([self.time_s, *(computer.bytes_sent for computer in self.computers)])
                if progress:
                    progress(min(1.0, self.time_s / end_s), f"{self.time_s:.0f} s")
        return self.result()

    def run_until(self, time_s: float) -> None:
        everyone = range(len(self.computers))
        queue = self._queue
        while (tick_s := self._steps * self._step_s) <= time_s:
            while queue and queue[0][0] <= tick_s:
                self.time_s, _, receivers, meant_for, event = heapq.heappop(queue)
                for index in receivers:
                    if meant_for is None or meant_for is self.computers[index].robot:
                        self._handle(index, event)
            self.time_s = tick_s
            for index in everyone:
                self._power(index)
            if self._steps == 0:
                self._start()
            while self._script and self._script[0][0] <= tick_s:
                self.order(self._script.pop(0)[1])
            if tick_s % 1.0 < self._step_s:  # as often as a robot that has lost the link would get them
                for message in self._retained.values():
                    self._broadcast(None, message)
            for index in everyone:
                self._tick(index)
            self._steps += 1

    def command(self, payload: bytes) -> None:
        """Send as the operator, through the faults."""
        self._broadcast(None, Received("", "command", payload))

    def order(self, payload: bytes) -> None:
        """As `fieldswarm mission` sends it, which leaves a halt with the broker."""
        self.command(payload)
        if (command := parse_json(payload, Command)).standing:
            self._retained[command.action, command.robots] = Received("", "halt", payload)

    def survivors(self) -> dict[str, Robot]:
        return {name: one.robot for name, one in zip(self.plant.names, self.computers, strict=True) if one.robot}

    def result(self) -> Run:
        times_s, *lines = np.array(self._traffic).reshape(-1, len(self.computers) + 1).T
        traffic = Curve("Bytes sent", times_s, dict(zip(self.plant.names, lines, strict=True)))
        alive = [index for index, computer in enumerate(self.computers) if computer.robot]
        statuses = {
            name: msgspec.structs.replace(one.last_robot.status(), bytes_sent=one.bytes_sent)
            for name, one in zip(self.plant.names, self.computers, strict=True)
            if one.last_robot
        }
        run = outcome(self.scenario, self.plant, self._finished_at_s or self.time_s, alive, self._log_of, statuses)
        overlaps = tuple(f"{overlap}." for overlap in self.overlaps[:1])
        return replace(run, traffic=traffic, mishaps=run.mishaps + overlaps)

    def _log_of(self, index: int) -> Log:
        robot = self.computers[index].robot
        if robot and robot.mission:
            return robot.mission.replica.log
        return Log.restore(MISSION_ID, self.computers[index].disk.chunks)

    def settled(self) -> bool:
        missions = [robot.mission for robot in self.survivors().values() if robot.mission]
        rebooting = sum(not self.plant.lost(i, self.time_s) and not one.robot for i, one in enumerate(self.computers))
        if self.time_s <= 0 or not all(mission.finished for mission in missions) or (rebooting and not missions):
            self._finished_at_s = None
            return False
        self._finished_at_s = self._finished_at_s or self.time_s
        linked = [
            robot.mission for robot in self.survivors().values() if robot.mission and robot.unheard_s < _CUT_OFF_S
        ]
        agreed = len({mission.replica.log.digest() for mission in linked}) <= 1 and all(
            m.replica.caught_up for m in linked
        )
        healing = any(
            f.kind == "partition" and self.time_s < f.at_s + (f.for_s or 0) + 10 < self._finished_at_s + SETTLE_S
            for f in self._faults
        )
        return agreed and not (rebooting or healing) and all(mission.writer.idle for mission in missions)

    def _start(self) -> None:
        """The operator repeats a start until it is answered, so no fault stops it."""
        tickets = {name: robot.status().ticket for name, robot in self.survivors().items()}
        scenario = self.scenario
        payload = start_command(scenario.mission, scenario.area, scenario.earlier, MISSION_ID, tickets, self._seed)
        for index in range(len(self.computers)):
            self._handle(index, Received("", "command", payload))

    def _power(self, index: int) -> None:
        computer = self.computers[index]
        time_s = self.time_s
        down, power_cuts = self.plant.outage(index, time_s)
        if power_cuts != computer.machine_boot:
            down = True
            computer.machine_boot = power_cuts
            computer.clock_offset_s = -time_s
        for fault in self._faults:
            if fault.kind == "clock-jump" and fault.robot == index + 1 and 0 <= time_s - fault.at_s < self._step_s:
                computer.clock_offset_s += fault.value or 0.0
        if down:
            computer.robot = None
        elif computer.robot is None:
            name = self.plant.names[index]
            boot = self._random.getrandbits(40)
            method = self.scenario.mission.mission.method
            identity = Identity(name, boot, str(computer.machine_boot), self._step_s, methods=(method,), simulated=True)
            computer.robot = computer.last_robot = Robot(
                identity, computer.disk.read(), time_s + computer.clock_offset_s
            )
            computer.busy_until_s = {}
            self.plant.sense(index, time_s - self._step_s)  # readings that nobody collected are gone

    def _tick(self, index: int) -> None:
        sensed = self.plant.sense(index, self.time_s)
        offset_s = self.computers[index].clock_offset_s
        self._handle(index, shifted(sensed, offset_s))

    def _handle(self, index: int, event: Event) -> None:
        computer = self.computers[index]
        time_s = self.time_s
        if (robot := computer.robot) is None:
            return
        outputs = robot.handle(time_s + computer.clock_offset_s, event)
        if outputs.velocity is not None:
            self.plant.command(index, time_s, outputs.velocity)
        for channel, payload in outputs.messages:
            computer.bytes_sent += len(payload)
            message = Received(robot.identity.name, channel, payload)
            if channel in BETWEEN_ROBOTS and channel in RETAINED:
                if self.plant.in_range(index) and self._radio.delays_s(None, index, time_s):
                    self._retained[index] = message
            elif channel in BETWEEN_ROBOTS:
                self._broadcast(index, message)
        if outputs.batch is not None:
            full = any(fault.kind == "full-disk" and fault.strikes(index, time_s) for fault in self._faults)
            if not full:
                computer.disk.write(outputs.batch)
            self._schedule(time_s + SYNC_S, [index], robot, Stored("the disk is full" if full else ""))
        for job in outputs.jobs:
            if time_s == 0 and job.number == 1:  # the robots are ready when the clock starts
                self._handle(index, job.run())
            else:
                due_s = max(computer.busy_until_s.get(job.urgent, time_s), time_s) + JOB_S[job.urgent]
                computer.busy_until_s[job.urgent] = due_s
                self._schedule(due_s, [index], robot, job.run())
        if robot.reservation.grants != computer.grants:
            computer.grants = robot.reservation.grants
            self._check_invariant(robot)
        if (mission := robot.mission) is not None and mission.error is not None:
            raise mission.error

    def _check_invariant(self, robot: Robot) -> None:
        """Whenever a robot takes ground. Paths may overlap only where robots already stand too close."""
        own = robot.reservation
        for computer in self.computers:
            other = computer.last_robot
            peer = robot.membership.peers.get(other.identity.name) if other else None
            if other is None or peer is None or peer.removed or not other.reservation.route:
                continue
            theirs = other.reservation
            # Spare ground outlasts a crash only if it was stored, which it is while a robot is alone.
            held = theirs.held if computer.robot or theirs.alone else Ground(theirs.path, theirs.reach_m)
            if own.licence_m is not None or theirs.licence_m is not None or peer.lapsed:
                # The way home leads over spare ground, and past robots that lie still. But no two paths may meet,
                # beyond the grid's slack, by which a route may cut the corners of its lane.
                drives = computer.robot and other.mission and other.mission.standing.permit >= Permit.RETURN_ONLY
                held = Ground(theirs.path if drives and own.newly_taken_from else (), theirs.reach_m - own.slack_m)
            # A margin that has grown since the ground was given is not held against either.
            held = held.widened(-max(0.0, own.widened_m) * own.alone - max(0.0, theirs.widened_m))
            if (gap_m := own.newly_taken.gap(held)) < -0.02 * own.reach_m:
                cramped_m = Ground(own.newly_taken_from, own.reach_m).gap(held)
                pushed = peer.holding is not None and theirs.displaced_token > peer.holding.token
                if (
                    gap_m < min(cramped_m, 0.0) - 0.02 * own.reach_m
                    and not pushed
                    and peer.beat.boot == other.identity.boot
                ):
                    self.overlaps.append(
                        f"{robot.identity.name} took ground of {other.identity.name} at {self.time_s:.1f} s"
                    )

    def _broadcast(self, sender: int | None, message: Received) -> None:
        in_range = self.plant.in_range
        due_s = self.time_s + self.scenario.world.latency_s
        prompt = []
        receivers = [index for index in range(len(self.computers)) if in_range(index)]
        for receiver in receivers if sender is None or sender in receivers else ():
            for delay_s in self._radio.delays_s(sender, receiver, self.time_s):
                if delay_s:
                    self._schedule(due_s + delay_s, [receiver], None, message)
                else:
                    prompt.append(receiver)
        if prompt:
            self._schedule(due_s, prompt, None, message)

    def _schedule(self, due_s: float, receivers: list[int], meant_for: Robot | None, event: Event) -> None:
        heapq.heappush(self._queue, (due_s, next(self._order), receivers, meant_for, event))


def outcome(
    scenario: Scenario,
    plant: Plant,
    ended_s: float,
    alive: Collection[int],
    log_of: Callable[[int], Log],
    statuses: Mapping[str, Status],
    utc_s: float | None = None,
) -> Run:
    """The true tracks, and the samples that the living robots hold; with none left, all disks are read."""
    logs = {index: log_of(index) for index in sorted(alive) or range(len(plant.names))}
    merged = Log(next(iter(logs.values())).mission)
    mission = rehearsed_mission(scenario)
    for log in logs.values():
        merged.absorb(log)
    until_s = min(ended_s, max(mission.mission.end_s, plant.moving_until_s))
    places = plant.tracks(until_s)
    lost_at_s = np.array([plant.bodies[plant.names.index(name)].lost_at_s for name in places.names])
    adrift = places.times_s > lost_at_s[places.robots]
    tracks = places.select(~adrift)
    robots = {}
    for index, name in enumerate(plant.names):
        status = statuses.get(name, Status(state="offline"))
        status = msgspec.structs.replace(status, samples_held=logs[index].samples_held if index in alive else 0)
        robots[name] = robot_figures(tracks, name, status, index not in alive, mission.fleet)
    review = plant.world.review()
    # Every simulated robot is the same, so the one that has learnt most speaks for all.
    lessons = ([text for text in status.problems if text.startswith(LEARNT)] for status in statuses.values())
    warnings = (*scenario.warnings, *(f"A robot says that {text}." for text in max(lessons, key=len, default=[])))
    return Run(
        mission,
        scenario.area,
        merged.samples(utc_s),
        tracks,
        robots,
        review,
        scenario.earlier,
        rehearsal=True,
        drift=places.select(adrift),
        warnings=warnings,
        mishaps=plant.mishaps(until_s, review),
        events=fleet_events(merged, [name for name, robot in robots.items() if robot["lost"]]),
    )


def simulate(
    mission: str | Path | Scenario = "lab", *, seed: int = 0, method: str | None = None, out: str | Path | None = None
) -> Run:
    """Rehearse a mission file or a built-in example, and write a run folder if `out` is given."""
    from fieldswarm.desktop.report.writing import write_run
    from fieldswarm.desktop.runs.folder import new_run_folder

    simulator = Simulator(mission if isinstance(mission, Scenario) else load_scenario(mission), seed, method)
    folder = None if out is None else new_run_folder(Path(out), "")
    run = simulator.run()
    if folder is not None:
        write_run(run, folder)
    return run
