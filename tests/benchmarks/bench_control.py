"""The slowest control step of 20 robots on a huge map, while another thread fits a map without pause."""

import threading
import time
from unittest.mock import patch

import numpy as np

from crowds import crowd, huge_floor
from fieldswarm import Area, FieldMap
from fieldswarm.core.robot import Robot
from fieldswarm.daemon.loop import CONTROL_PERIOD_S, tune_process
from fieldswarm.desktop.simulation.simulator import Simulator
from surveys import mesh, waves

DURATION_S = 25


def refit_until(done):
    places = np.random.default_rng(0).uniform(0, 100, (20_000, 2))
    while not done.is_set():
        field_map = FieldMap(Area.rectangle(100, 100))
        field_map.add(places, waves(0)(places))
        field_map.predict(mesh(30))


def step_times_s():
    """Rows of processor time and wall-clock time, for every event that a robot handles."""
    simulator = Simulator(crowd(huge_floor(), 20, "differential", "adaptive", 600, near=(5.0, 5.0)))
    simulator.run_until(0)
    tune_process(1.0)
    handle = Robot.handle
    times_s = []
    done = threading.Event()

    def timed(*arguments):
        began_s = time.thread_time(), time.perf_counter()
        outputs = handle(*arguments)
        times_s.append((time.thread_time() - began_s[0], time.perf_counter() - began_s[1]))
        return outputs

    (refit := threading.Thread(target=refit_until, args=[done], daemon=True)).start()
    with patch.object(Robot, "handle", timed):
        simulator.run_until(DURATION_S)
    done.set()
    refit.join()
    return np.array(times_s)


def figures():
    processor, wall = step_times_s().T / CONTROL_PERIOD_S
    yield f"the slowest of {len(wall):,} steps: processor time over the control period", processor.max(), "< 0.05"
    yield "the same on the wall clock, waits for the other thread included", wall.max(), "< 0.05"
    yield "the 99.9th percentile of that", np.quantile(wall, 0.999), ""
