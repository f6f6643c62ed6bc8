"""Small missions for tests, built in memory."""

from pathlib import Path

import msgspec
import numpy as np

from fieldswarm import Area
from fieldswarm.config.mission import Mission
from fieldswarm.config.world import WorldTable
from fieldswarm.desktop.scenario import Scenario
from fieldswarm.swarm.records import Samples


def area_of(*rows, cell_m=1.0):
    """From a drawing, north at the top, with # for walls."""
    return Area(np.array([list(row) for row in rows[::-1]]) != "#", (0.0, 0.0), cell_m)


def scenario(area=None, *, mission=(), fleet=(), sensor=(), **world):
    tables = {
        "mission": {"duration_s": 120, "method": "random", **dict(mission)},
        "fleet": {"speed_m_s": 1.0, "radius_m": 0.5, **dict(fleet)},
        "sensor": sensor if isinstance(sensor, list) else {"period_s": 1.0, **dict(sensor)},
    }
    if "robots" not in world:
        world.setdefault("starts", [(2, 2), (5, 2), (8, 2)])
    world = msgspec.convert({"noise": 0.05, **world}, WorldTable)
    area = area or Area(np.ones((30, 30), bool), (0.0, 0.0), 1.0)
    mission = msgspec.convert(tables, Mission)
    return Scenario(Path("test.toml"), mission, area, world, (None,) * len(mission.channels), Samples())


def track_of(run, name):
    """Rows of (time, x, y), with its drift if it was lost."""
    parts = run.tracks.of_robot(name), run.drift.of_robot(name)
    return np.vstack([np.column_stack([own.times_s, own.points]) for own in parts])


def place_at(track, time_s):
    return np.stack([np.interp(time_s, track[:, 0], track[:, axis]) for axis in (1, 2)], axis=-1)


MISSION_FILE = """
[mission]
duration_s = {duration_s}
method = "{method}"
[area]
size_m = {size_m}
[fleet]
speed_m_s = 1.0
radius_m = 0.5
[sensor]
period_s = 1.0
[world]
noise = 0.05
starts = [[2, 2], [5, 2]]
"""


def mission_file(folder, duration_s=60, method="lawnmower", size_m=(30, 20), more=""):
    path = folder / "mission.toml"
    path.write_text(MISSION_FILE.format(duration_s=duration_s, method=method, size_m=list(size_m)) + more)
    return path
