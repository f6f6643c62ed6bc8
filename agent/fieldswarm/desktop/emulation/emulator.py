"""Takes emulated robots through one mission, as their operator."""

import secrets
import time
from collections.abc import Callable
from contextlib import closing
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from fieldswarm.core.mission import OVERTIME_S
from fieldswarm.daemon.final_map import map_paths
from fieldswarm.daemon.store import Store
from fieldswarm.desktop.emulation.daemons import Daemons
from fieldswarm.desktop.formats.areas import read_grid
from fieldswarm.desktop.operator.console import Console
from fieldswarm.desktop.runs.run import Run
from fieldswarm.desktop.scenario import Scenario
from fieldswarm.desktop.simulation.rehearsal import control_period_s, rehearsed_mission, script
from fieldswarm.desktop.simulation.simulator import outcome
from fieldswarm.errors import InputError
from fieldswarm.swarm.commands import ACTIVE, Command, parse_json
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.start import start_command

_SIMULATED_ONLY = ("duplicates", "delays", "clock-jump", "full-disk")
_AIM_S = 45.0  # how long an emulation should take
_SHORTEST_TICK_S = 0.012
_DELIVERIES_PER_S = {True: 600, False: 2000}  # with room to spare, for the embedded broker and for Mosquitto
_MESSAGES_PER_S = 5  # from one robot
_STALE_S = 3.0
_BOOT_S = 60.0
_SETTLE_S = 60.0


def default_speedup(scenario: Scenario, embedded: bool) -> float:
    robots = len(scenario.world.starts)
    broker_limit = _DELIVERIES_PER_S[embedded] / (_MESSAGES_PER_S * robots * (robots + 1))
    wanted = (scenario.mission.mission.duration_s or _AIM_S) / _AIM_S
    return max(1.0, min(wanted, broker_limit, control_period_s(scenario) / _SHORTEST_TICK_S))


def check_faults(scenario: Scenario) -> None:
    for fault in scenario.world.faults:
        if fault.kind in _SIMULATED_ONLY:
            raise InputError(f"{scenario.path}: a `{fault.kind}` fault cannot be emulated; use `fieldswarm simulate`")


class Emulator:
    def __init__(self, scenario: Scenario, seed: int, daemons: Daemons, console: Console) -> None:
        self._scenario = scenario
        self._seed = seed
        self._daemons = daemons
        self._console = console
        self._names = daemons.plant.names
        self._id = secrets.token_hex(6)
        self._ended_at_s: float | None = None

    def start(self) -> None:
        console = self._console
        scenario = self._scenario
        time.sleep(0.2)  # for the broker to tell of robots that are there already
        with console.lock:
            strangers = [name for name, status in console.statuses.items() if status.state != "offline"]
        if strangers:
            raise InputError(f"{', '.join(strangers)}: already on this broker; emulate under another --root")
        self._apply_faults()
        names = [self._names[index] for index in self._daemons.processes]
        deadline_s = time.monotonic() + _BOOT_S
        while not all(name in console.heard_at_s and console.statuses[name].ticket for name in names):
            self._check_processes()
            if time.monotonic() > deadline_s:
                raise InputError("the robots are not heard on the broker; check its login and access rules")
            time.sleep(0.02)
        tickets = {name: console.statuses[name].ticket for name in names}
        # A real robot that is switched on later, on the same broker, must not take the rehearsal for a mission.
        site = (scenario.mission, scenario.area, scenario.earlier)
        members = tuple(self._names)
        payload = start_command(*site, self._id, tickets, self._seed, members=members, utc_s=time.time())
        console.start(self._id, payload, names, lambda share: self._daemons.begin() if share == 1 else None)
        with console.lock:
            console.fleet.learn(self._id, payload)

    def watch(self, progress: Callable[[float, str], None]) -> None:
        """Until the mission is over, and every robot has drawn its map from the same samples."""
        daemons = self._daemons
        end_s = rehearsed_mission(self._scenario).mission.end_s
        settle_by_s = None
        unsent = script(self._scenario)
        while settle_by_s is None or time.monotonic() < settle_by_s:
            self._apply_faults()
            self._check_processes()
            while unsent and unsent[0][0] <= daemons.time_s:
                command = parse_json(unsent.pop(0)[1], Command)
                # A halt's id counts once, and the broker may still have that of an earlier rehearsal.
                self._console.post(replace(command, id=f"{command.id}-{self._id}", zone=command.zone or command.id))
            with self._console.lock:
                statuses = [self._console.statuses.get(self._names[index]) for index in daemons.processes]
            crew = [status for status in statuses if status is not None and status.mission == self._id]
            held = {status.samples_held for status in crew}
            progress(min(1.0, daemons.time_s / end_s), f"{daemons.time_s:.0f} s, {max(held, default=0)} samples")
            # A robot that is cut off cannot say that it has ended, but it comes to rest.
            heard_s = self._console.heard_at_s
            fresh = [time.monotonic() - heard_s.get(self._names[index], 0) < _STALE_S for index in daemons.processes]
            at_rest = daemons.time_s > max(end_s, daemons.plant.moving_until_s + 10 * _STALE_S) and not all(fresh)
            over = bool(crew) and not unsent and (at_rest or not any(status.state in ACTIVE for status in crew))
            if settle_by_s is None and (over or daemons.time_s > end_s + (OVERTIME_S if crew else 0)):
                settle_by_s = time.monotonic() + _SETTLE_S
                self._ended_at_s = daemons.time_s
            drawn = all(self._maps_of(index)[0].exists() for index in daemons.processes)
            if settle_by_s is not None and (not all(fresh) or (len(held) <= 1 and (drawn or held <= {0}))):
                return
            time.sleep(0.05)

    def result(self, alive: set[int]) -> Run:
        """From the robots' own disks, once their daemons have ended."""
        daemons = self._daemons
        statuses = self._console.last_words
        with daemons.lock:
            ended_s = self._ended_at_s or daemons.time_s
            run = outcome(self._scenario, daemons.plant, ended_s, alive, self._log_of, statuses, daemons.began_utc_s)
        for paths in zip(*map(self._maps_of, range(len(self._names))), strict=True):  # of one channel
            maps = {path.parent.name: read_grid(path).values for path in paths if path.exists()}
            for name, values in maps.items():
                first = next(iter(maps.values()))
                figures = run.robots[name]
                difference = float(np.nanmax(np.abs(values - first)) / (np.nanstd(first) or 1.0))
                figures["map_difference"] = max(difference, figures.get("map_difference", 0.0))
        return run

    def _maps_of(self, index: int) -> list[Path]:
        return map_paths(self._daemons.data(index), self._id, self._scenario.mission)

    def _log_of(self, index: int) -> Log:
        with closing(Store(self._daemons.data(index))) as store:
            return Log.restore(self._id, store.read().chunks)

    def _apply_faults(self) -> None:
        daemons = self._daemons
        time_s = self._daemons.time_s
        for index in range(len(self._names)):
            down, power_cuts = daemons.plant.outage(index, time_s)
            if down and index in daemons.processes:
                daemons.kill(index)
            elif not down and index not in daemons.processes:
                daemons.launch(index, power_cuts)

    def _check_processes(self) -> None:
        """A daemon that dies is restarted, as under systemd; one that exits has said why."""
        for index, process in list(self._daemons.processes.items()):
            if (code := process.poll()) is not None:
                if code >= 0:
                    raise InputError(f"{self._names[index]}: its daemon ended with status {code}; see above")
                self._daemons.kill(index)
