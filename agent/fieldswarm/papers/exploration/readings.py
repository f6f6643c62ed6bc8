"""Turns a mission's logged readings, as rows of (x, y, value), into measurements."""

from collections.abc import Sequence

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.config.mission import Mission
from fieldswarm.errors import InputError
from fieldswarm.papers.exploration.bases import Bases
from fieldswarm.papers.exploration.measurements import Measurements

_STILL_STRIDES = 0.1


def sensor_noise(mission: Mission) -> float:
    if mission.sensor.noise is None:
        raise InputError(f"`{mission.mission.method}` needs `noise` in [sensor]; add one reading's standard deviation")
    return mission.sensor.noise


def usable_rows(rows: Floats, mission: Mission) -> Floats:
    """Of one robot's readings in order: all of them, or those of its stops alone."""
    if mission.paper.en_route or len(rows) == 0:
        return rows
    stride_m = mission.fleet.speed_m_s * mission.sensor.period_s
    stayed = np.linalg.norm(np.diff(rows[:, :2], axis=0), axis=1) < _STILL_STRIDES * stride_m
    return np.asarray(rows[np.append(stayed, False) | np.append(False, stayed)])


def pool_readings(parts: Sequence[Floats], noise: float, bases: Bases) -> Measurements:
    rows = np.concatenate([np.empty((0, 3)), *parts])
    rows = rows[np.isfinite(rows).all(1)]
    return Measurements.pooled(rows[:, :2], rows[:, 2], noise, bases.width / 2)
