"""What a user waits for, in wall-clock time: commands from a shell, and exchanges over MQTT."""

import tempfile
import time
from pathlib import Path

import numpy as np
from timing import best_run, python, timed

from brokers import Mosquitto, wait_for
from fieldswarm.desktop.viewer.live import Live
from fieldswarm.desktop.viewer.playback import Playback
from fleets import running
from missions import scenario


def seconds(*words):
    return python("-m", "fieldswarm", *words).wall_s


def write_log(path, rows):
    along = np.linspace(0, 1, rows)
    x_m = 500 + 500 * np.sin(along * np.sqrt(rows))
    y_m = 1000 * along
    depth_m = 10 + np.sin(x_m / 70) * np.cos(y_m / 45) + np.random.default_rng(0).normal(0, 0.05, rows)
    np.savetxt(path, np.column_stack([x_m, y_m, depth_m]), "%.3f", ",", header="x_m,y_m,depth_m", comments="")
    return path


def figures():
    yield "--help, s", min(seconds("--help") for _ in range(3)), ""
    with tempfile.TemporaryDirectory() as name, Mosquitto(Mosquitto.find(), Path(name)) as broker:
        folder = Path(name)
        yield "simulate lab, with its report, s", best_run(folder, "simulate")[0].wall_s, ""
        for rows in (1_000, 20_000, 1_000_000):
            log = write_log(folder / "log.csv", rows)
            made, run = best_run(folder, "map", log, turns=3 if rows < 100_000 else 1)
            yield f"map of {rows:,} rows, with its report, s", made.wall_s, ""
        opening_s, playback = timed(lambda: Playback(run))
        yield "playback of that: opening it, s", opening_s, ""
        yield "playback of that: the tracks near its end, s", timed(lambda: playback.scene(900_000))[0], ""
        yield "playback of that: the map near its end, s", timed(lambda: playback.picture(900_000, 0))[0], ""
        case = scenario(mission={"duration_s": 3000}, sensor={"period_s": 0.02})
        with running(case, [broker.url], folder, 2) as (_, _, console):
            wait_for(lambda: console.statuses["robot-1"].samples_held > 10_000, 120)
            trips_s = []
            for number in range(50):
                began_s = time.perf_counter()
                console.send(str(number), b'{"action": "status", "id": "%d"}' % number, list(console.statuses))
                trips_s.append(time.perf_counter() - began_s)
            yield "a command to three working robots and their replies, ms", np.median(trips_s) * 1e3, ""
            yield "the live page of those robots: tracks, s", timed(lambda: Live(console).scene(0))[0], ""
            yield "the live page of those robots: a new map, s", timed(lambda: Live(console).picture(0, 0))[0], ""
            yield "mission stop, until all have confirmed, s", seconds("mission", "stop", "--broker", broker.url), ""
            export_s = best_run(folder, "mission", "export", "--broker", broker.url, turns=2)[0].wall_s
            yield "mission export of 10,000 samples, with its report, s", export_s, ""
