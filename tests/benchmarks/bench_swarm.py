"""The robot at scale: traffic, memory, cost a sample, a slow processor, and the simulator's speed."""

import gc
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from unittest import mock

import numpy as np
from timing import peak_mb

from brokers import Mosquitto
from crowds import crowd
from fieldswarm import Area, simulate
from fieldswarm.core.events import Received
from fieldswarm.daemon.loop import CONTROL_PERIOD_S
from fieldswarm.desktop.commands.replay import replay
from fieldswarm.desktop.runs.folder import write_run
from fieldswarm.desktop.scenario import load_scenario
from fieldswarm.desktop.simulation.simulator import MISSION_ID, Simulator
from fieldswarm.swarm.messages import Chunk, encode
from fieldswarm.swarm.records import RECORD
from fleets import running
from missions import scenario
from ordeal import broken_by_driving

SCENARIOS = Path(__file__).parents[3] / "shared/scenarios"
FIELD = Area(np.ones((250, 250), bool), (0.0, 0.0), 4.0)


def fast_fleet(robots, duration_s):
    mission = {"duration_s": duration_s, "method": "adaptive"}
    return scenario(
        FIELD, mission=mission, fleet={"speed_m_s": 2.0, "radius_m": 1.0}, sensor={"period_s": 0.1}, robots=robots
    )


def traffic():
    for robots in (2, 5, 10, 20):
        simulator, sent = Simulator(fast_fleet(robots, 5000)), []
        for time_s in (20, 80, 240, 300):
            simulator.run_until(time_s)
            sent.append(np.array([computer.bytes_sent for computer in simulator.computers]))
        early, late = (sent[1] - sent[0]).max() / 60, (sent[3] - sent[2]).max() / 60
        yield f"{robots} robots at 10 Hz: payload bytes a second from the busiest", max(early, late), "<= 5000"
    yield "20 robots: traffic in the fifth minute over that in the first", late / early, "<= 1.1"


def million_samples():
    """One real robot, which hears 19 scripted peers. It runs in a process of its own, for the memory figure."""
    simulator, random = Simulator(fast_fleet(1, 5400)), np.random.default_rng(0)
    places, courses, costs_s = random.uniform(0, 1000, (19, 1, 2)), random.uniform(0, 6.3, 19), []
    for step in range(10_000):
        courses += random.normal(0, 0.05, 19)
        places = (
            places[:, -1:]
            + 0.2 * np.arange(1, 6)[:, None] * np.column_stack([np.cos(courses), np.sin(courses)])[:, None]
        )
        inside = np.abs((places + 1000) % 2000 - 1000)
        records = np.zeros((19, 5), RECORD)
        records["time_s"], records["x_m"], records["y_m"] = step / 2 + np.arange(5) / 10, *np.moveaxis(inside, 2, 0)
        records["value"] = simulator.plant.world._filled.at(inside.reshape(-1, 2)).reshape(19, 5) + random.normal(
            0, 0.05, (19, 5)
        )
        payloads = [
            encode(Chunk(MISSION_ID, f"peer-{n}", 1, 5 * step, 0, own.tobytes())) for n, own in enumerate(records)
        ]
        began_s = time.process_time()
        simulator.run_until(step / 2 + 0.5)
        for number, payload in enumerate(payloads):
            simulator._handle(0, Received(f"peer-{number}", "swarm", payload))
        costs_s.append(time.process_time() - began_s)
        simulator.computers[0].disk.chunks.clear()  # a real disk is not memory
    log = simulator.computers[0].robot.mission.replica.log
    samples = log.samples()
    simulator.computers[0].robot.mission.sortie.host.method.chart(
        simulator.scenario.mission, FIELD, samples, log.tracks(), places[:, 0] % 1000
    )
    return [len(samples), peak_mb(), sum(costs_s[50:1050]) / 100_000, sum(costs_s[-1000:]) / 100_000]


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
            mock.patch("fieldswarm.desktop.emulation.bench.control_period_s", return_value=CONTROL_PERIOD_S),
            running(case, [broker.url], folder, 10) as (emulator, bench, _),
        ):
            idle = pool.submit(_missed_when_idle, CONTROL_PERIOD_S / 10, case.mission.mission.duration_s / 10)
            emulator.watch(lambda *_: None)
            slow = write_run(emulator.result(set(bench.processes)), folder / "slow", report=False)["error"]
        gaps_s = np.concatenate([_control_gaps_s(bench.data(index)) for index in range(len(bench.plant.names))])
        usual = np.mean(
            [write_run(simulate(case, seed=seed), folder / str(seed), report=False)["error"] for seed in range(3)]
        )
    missed = int((gaps_s >= 2 * CONTROL_PERIOD_S).sum())
    yield f"a tenth of a core: control periods missed, of {len(gaps_s):,}", missed, "== 0"
    yield "a tenth of a core: missed by as many idle processes", idle.result() * len(bench.plant.names), ""
    yield "a tenth of a core: the longest period, s", gaps_s.max(), ""
    yield "a tenth of a core: error over the simulation's", slow / usual, "<= 1.1"


def _missed_when_idle(period_s, duration_s):
    woken_s = [time.monotonic()]
    while woken_s[-1] < woken_s[0] + duration_s:
        time.sleep(period_s)
        woken_s.append(time.monotonic())
    return int((np.diff(woken_s) >= 2 * period_s).sum())


def _control_gaps_s(data):
    steps = replay(data / "recordings/000001.rec")
    return np.diff(
        [
            now_s
            for now_s, robot, outputs, _ in steps
            if outputs.velocity is not None and robot.status().state == "working"
        ]
    )


def huge_map():
    rooms = np.ones((4000, 4000), bool)
    for line in range(200, 4000, 200):
        rooms[line : line + 3] = rooms[:, line : line + 3] = False
    for line in range(80, 4000, 200):
        rooms[line : line + 40] = rooms[:, line : line + 40] = True
    began_s = time.process_time()
    run = simulate(crowd(Area(rooms, (0.0, 0.0), 0.05), 3, "differential", "adaptive", 600, near=(5.0, 5.0)))
    yield "4,000 x 4,000 occupancy map: times real time", 600 / (time.process_time() - began_s), ""
    yield "4,000 x 4,000 occupancy map: broken rules", len(broken_by_driving(run)), "== 0"


def figures():
    speeds = []
    for name in ("lake", "coast", "terrain", "mall", "plume", "flat"):
        began_s = time.process_time()
        duration_s = simulate(SCENARIOS / f"{name}.toml").mission.mission.duration_s
        speeds.append(duration_s / (time.process_time() - began_s))
    yield "simulate, the slowest of six mapping scenarios: times real time", min(speeds), ">= 30"
    yield from traffic()
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        samples, most_mb, early_s, late_s = pool.submit(million_samples).result()
    yield f"{samples:,.0f} samples: one robot's peak memory, MB", most_mb, "<= 512"
    yield "µs a sample, planning included, over the last 100,000", late_s * 1e6, ""
    yield "that cost over the one from sample 5,000 to 105,000", late_s / early_s, "<= 1.5"
    yield from huge_map()
    yield from tenth_of_a_core()
