"""The robot at scale: traffic, memory, cost a sample, a slow processor, and the simulator's speed."""

import gc
import signal
import tempfile
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np
from timing import peak_mb

from brokers import Mosquitto
from crowds import crowd, huge_floor
from fieldswarm import Area, simulate
from fieldswarm.area.grid import free_centres, map_cells
from fieldswarm.core.events import Identity, Received
from fieldswarm.daemon.loop import CONTROL_PERIOD_S
from fieldswarm.desktop.commands.replay import inputs
from fieldswarm.desktop.emulation.daemons import Daemons
from fieldswarm.desktop.report.writing import write_run
from fieldswarm.desktop.scenario import load_scenario
from fieldswarm.desktop.simulation import simulator as simulation
from fieldswarm.desktop.simulation.simulator import MISSION_ID, Simulator
from fieldswarm.survey.adaptive import Adaptive
from fieldswarm.swarm.messages import Chunk, encode
from fieldswarm.swarm.records import RECORD
from fleets import running
from missions import scenario
from ordeal import broken_by_driving

SCENARIOS = Path(__file__).parents[3] / "shared/scenarios"
FIELD = Area(np.ones((250, 250), bool), (0.0, 0.0), 4.0)


def fast_fleet(robots, channels=1):
    tables = {"mission": {"duration_s": 6000, "method": "adaptive"}, "fleet": {"speed_m_s": 2.0, "radius_m": 1.0}}
    sensors = [{"name": f"channel {number}", "period_s": 0.1} for number in range(channels)]
    return Simulator(scenario(FIELD, sensor=sensors, robots=robots, **tables))


def busiest(simulator, from_s):
    """Payload bytes a second, over a minute."""
    sent = []
    for time_s in (from_s, from_s + 60):
        simulator.run_until(time_s)
        sent.append([computer.bytes_sent for computer in simulator.computers])
    return np.diff(sent, axis=0).max() / 60


def traffic():
    for robots in (2, 5, 10, 20):
        early = busiest(simulator := fast_fleet(robots), 20)
        yield f"{robots} robots at 10 Hz: payload bytes a second from the busiest", early, "<= 5000"
        if robots == 5:
            yield "5 robots: three channels over one", busiest(fast_fleet(5, 3), 20) / early, "< 2"
            yield "5 robots: the fifth minute over the first", busiest(simulator, 240) / early, "<= 1.1"


class ScriptedPeers:
    """One robot that keeps its live map as a daemon does, and hears the samples of 19 wandering scripts."""

    def __init__(self, channels):
        self.simulator = fast_fleet(1, channels)
        self.random = np.random.default_rng(0)
        self.channels = channels
        with mock.patch.object(simulation, "Identity", lambda *head, simulated, **keys: Identity(*head, **keys)):
            self.simulator.run_until(1)
        self.mission = self.simulator.computers[0].robot.mission
        self.steps = 0
        self.places, self.courses = self.random.uniform(0, 1000, (19, 1, 2)), self.random.uniform(0, 6.3, 19)

    def chunks(self):
        """Of the next half second."""
        self.courses += self.random.normal(0, 0.05, 19)
        ahead = np.column_stack([np.cos(self.courses), np.sin(self.courses)])[:, None]
        self.places = self.places[:, -1:] + 0.2 * np.arange(1, 6)[:, None] * ahead
        x_m, y_m = np.moveaxis(np.abs((self.places + 1000) % 2000 - 1000), 2, 0)
        records = np.zeros((self.channels, 19, 5), RECORD)
        records["time_s"] = self.steps / 2 + np.arange(5) / 10
        records["x_m"] = x_m
        records["y_m"] = y_m
        records["channel"] = np.arange(self.channels)[:, None, None]
        records["confidence"] = np.nan
        records["value"] = 10 + 2 * np.sin(x_m / 70 + records["channel"]) * np.cos(y_m / 45)
        records["value"] += self.random.normal(0, 0.05, records.shape)
        first = 5 * self.channels * self.steps
        self.steps = self.steps + 1
        return [Chunk(MISSION_ID, f"peer-{n}", 1, first, 0, records[:, n].T.tobytes()) for n in range(19)]

    def cost(self, duration_s):
        """Processor time for each second of the mission."""
        simulator = self.simulator
        total_s = 0.0
        for _ in range(2 * duration_s):
            heard = [Received(chunk.robot, "swarm", encode(chunk)) for chunk in self.chunks()]
            began_s = time.process_time()
            simulator.run_until(simulator.time_s + 0.5001)
            for message in heard:
                simulator._handle(0, message)
            total_s += time.process_time() - began_s
            simulator.computers[0].disk.chunks.clear()  # a real disk is not memory
        return total_s / duration_s

    def skip_to(self, samples):
        while self.mission.replica.log.samples_held < samples:
            for chunk in self.chunks():
                self.mission.replica.log.add(chunk)
        self.mission.time_s = self.steps / 2
        self.cost(10)  # for the fit that follows such a backlog


def million_samples():
    """It runs in a process of its own, for the memory figure."""
    peers = ScriptedPeers(1)
    costs = []
    for samples in (50_000, 970_000):
        peers.skip_to(samples)
        costs.append(peers.cost(150))
    log = peers.mission.replica.log
    mission = peers.simulator.scenario.mission
    Adaptive.estimate_map(mission, FIELD, log.samples(), log.tracks(), free_centres(map_cells(FIELD)))
    most_mb = peak_mb()
    (three := ScriptedPeers(3)).skip_to(150_000)
    return log.samples_held, most_mb, *costs, three.cost(150)


def tenth_of_a_core():
    """Ten times real time on a whole core leaves a daemon the same work for each control period.

    It also makes the machine's own pauses ten times as long, so an idle process counts those.
    """
    case = load_scenario(SCENARIOS / "lake.toml")
    with tempfile.TemporaryDirectory() as name, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        folder = Path(name)
        # The daemons wait on this process for their poses, so it must not pause to spawn or to collect garbage.
        pool.submit(_missed_when_idle, 0, 0).result()
        gc.freeze()
        with (
            Mosquitto(Mosquitto.find(), folder) as broker,
            mock.patch("fieldswarm.desktop.emulation.daemons.control_period_s", return_value=CONTROL_PERIOD_S),
            running(case, [broker.url], folder, 10) as (emulator, daemons, _),
        ):
            idle = pool.submit(_missed_when_idle, CONTROL_PERIOD_S / 10, case.mission.mission.duration_s / 10)
            emulator.watch(lambda *_: None)
            most_mb = max(peak_mb(process.pid) for process in daemons.processes.values())
            slow = write_run(emulator.result(set(daemons.processes)), folder / "slow", report=False)["error"]
        gaps_s = np.concatenate(
            [_control_gaps_s(daemons.data(index), case.mission.mission.end_s) for index in range(3)]
        )
        usual = np.mean(
            [write_run(simulate(case, seed=seed), folder / str(seed), report=False)["error"] for seed in range(3)]
        )
    missed = int((gaps_s >= 2 * CONTROL_PERIOD_S).sum())
    yield "a daemon on the lake: peak memory, its final map included, MB", most_mb, "< 80"
    yield f"at ten times real time: control periods missed, of {len(gaps_s):,}", missed, "== 0"
    yield "at ten times real time: missed by as many idle processes", idle.result() * len(daemons.plant.names), ""
    yield "at ten times real time: the longest period, s", gaps_s.max(), ""
    yield "at ten times real time: error over the simulation's", slow / usual, "<= 1.05"


def throttled(duration_s=150):
    """In real time, where the machine's own pauses hardly count. Each daemon is stopped for 9 tenths of every 20 ms."""
    case = load_scenario(SCENARIOS / "lake.toml")
    ended = threading.Event()
    begin = Daemons.begin

    def throttle(process):
        while not ended.is_set():
            began_s = time.monotonic()
            time.sleep(0.002)
            process.send_signal(signal.SIGSTOP)
            time.sleep(9 * min(time.monotonic() - began_s, 0.004))
            process.send_signal(signal.SIGCONT)

    def begin_throttled(daemons):
        for process in daemons.processes.values():
            threading.Thread(target=throttle, args=[process], daemon=True).start()
        begin(daemons)

    with tempfile.TemporaryDirectory() as name:
        with (
            Mosquitto(Mosquitto.find(), Path(name)) as broker,
            mock.patch("fieldswarm.desktop.emulation.daemons.control_period_s", return_value=CONTROL_PERIOD_S),
            mock.patch.object(Daemons, "begin", begin_throttled),
            running(case, [broker.url], Path(name), 1) as (_, daemons, _),
        ):
            time.sleep(duration_s)
            ended.set()
        gaps_s = np.concatenate([_control_gaps_s(daemons.data(index), duration_s) for index in range(3)])
    yield f"throttled to a tenth: periods missed, of {len(gaps_s):,}", (gaps_s >= 2 * CONTROL_PERIOD_S).sum(), "== 0"
    yield "throttled to a tenth: the longest period, s", gaps_s.max(), ""


def _control_gaps_s(data, duration_s):
    events = list(inputs(data / "recordings/000001.rec"))
    start_s = next(now_s for now_s, kind, content in events if kind == "Received" and b'"start"' in content[2][:30])
    ticks_s = np.array([now_s for now_s, kind, _ in events if kind == "Sensed"]) - start_s
    return np.diff(ticks_s[(ticks_s >= 0) & (ticks_s <= duration_s)])


def _missed_when_idle(period_s, duration_s):
    woken_s = [time.monotonic()]
    while woken_s[-1] < woken_s[0] + duration_s:
        time.sleep(period_s)
        woken_s.append(time.monotonic())
    return int((np.diff(woken_s) >= 2 * period_s).sum())


def huge_map():
    began_s = time.process_time()
    run = simulate(crowd(huge_floor(), 3, "differential", "adaptive", 600, near=(5.0, 5.0)))
    yield "4,000 x 4,000 occupancy map: times real time", 600 / (time.process_time() - began_s), ""
    yield "4,000 x 4,000 occupancy map: broken rules", len(broken_by_driving(run)), "== 0"


def many_samples():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        samples, most_mb, early, late, three = pool.submit(million_samples).result()
    yield f"{samples:,.0f} samples: one robot's peak memory, its final map included, MB", most_mb, "<= 512"
    yield "µs a sample, its live map included, over the last 30,000", late / 200 * 1e6, ""
    yield "that cost over the one from sample 50,000 on", late / early, "<= 1.5"
    yield "the cost of three channels over that of one", three / early, "< 2"


def simulation_speed():
    speeds = []
    for name in ("lake", "coast", "terrain", "mall", "plume", "flat"):
        began_s = time.process_time()
        duration_s = simulate(SCENARIOS / f"{name}.toml").mission.mission.duration_s
        speeds.append(duration_s / (time.process_time() - began_s))
    yield "simulate, the slowest of six mapping scenarios: times real time", min(speeds), ">= 30"


def figures():
    for section in (simulation_speed, traffic, many_samples, huge_map, tenth_of_a_core, throttled):
        yield from section()
