"""Fills in and checks what a rehearsal needs beyond a real run: who starts where, and what they are told."""

import dataclasses
from itertools import combinations
from math import dist

import numpy as np
from msgspec.structs import replace

from fieldswarm.arrays import Point
from fieldswarm.core.methods import find_method
from fieldswarm.desktop.scenario import Scenario
from fieldswarm.errors import InputError
from fieldswarm.navigation.body import Body, Hardware
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.swarm.log import check_log_size

DEFAULT_ROBOTS = 2
_SHORTEST_CONTROL_PERIOD_S, _LONGEST_CONTROL_PERIOD_S = 0.05, 0.25


def robot_names(count: int) -> list[str]:
    return [f"robot-{number:0{len(str(count))}}" for number in range(1, count + 1)]


def control_period_s(scenario: Scenario) -> float:
    """As long as it can be without widening the robots' margins, and a whole share of the sensor's period."""
    fleet, period_s = scenario.mission.fleet, scenario.mission.sensor.period_s
    longest_s = min(_LONGEST_CONTROL_PERIOD_S, max(_SHORTEST_CONTROL_PERIOD_S, fleet.radius_m / fleet.speed_m_s / 2))
    return float(period_s / np.ceil(period_s / longest_s - 1e-9))


def prepare(scenario: Scenario, seed: int, method: str | None = None) -> Scenario:
    """The scenario with its method chosen and its starts drawn."""
    if seed < 0:
        raise InputError(f"the seed {seed} is negative; give a whole number from 0 up")
    try:
        return _prepare(scenario, seed, method)
    except InputError as error:
        raise InputError(f"{scenario.path}: {error}") from error


def _prepare(scenario: Scenario, seed: int, method: str | None) -> Scenario:
    mission, world = scenario.mission, scenario.world
    table = replace(mission.mission, method=method or mission.mission.method)
    mission = find_method(table.kind, table.method).rehearse(replace(mission, mission=table), world)
    if (world.kind == "static") != (table.kind == "map"):
        raise InputError(f"a {table.kind} mission cannot run in a `{world.kind}` world; change `kind` in [world]")
    if world.starts and world.robots not in (None, len(world.starts)):
        raise InputError(f"[world] has {len(world.starts)} `starts` and {world.robots} `robots`; remove one key")
    count = len(world.starts) or world.robots or DEFAULT_ROBOTS
    check_log_size(mission, count)
    for fault in world.faults:
        if (fault.robot or 0) > count:
            raise InputError(f"a `{fault.kind}` fault names robot {fault.robot} of {count}; count from 1 to {count}")
    grid = InflatedGrid(scenario.area, Body(mission.fleet, Hardware(control_period_s(scenario))).reach_m)
    starts = world.starts or _draw_starts(grid, count, np.random.default_rng([seed, 0]))
    _check_starts(grid, starts, mission.fleet.radius_m)
    if scenario.field is not None and not _overlap(scenario):
        raise InputError(f"the [world] field {world.field} lies outside the area; give both in one frame")
    return dataclasses.replace(scenario, mission=mission, world=replace(world, starts=starts, robots=count))


def _overlap(scenario: Scenario) -> bool:
    field, area = scenario.field, scenario.area
    assert field is not None
    far_corner = field.origin + np.array(field.values.shape[::-1]) * field.cell_m
    return bool(np.all(far_corner > area.origin) and np.all(np.add(area.origin, area.size_m) > field.origin))


def _draw_starts(grid: InflatedGrid, count: int, random: np.random.Generator) -> tuple[Point, ...]:
    def draw(free: np.typing.NDArray[np.bool_], number: int) -> list[Point]:
        cells = np.column_stack(np.unravel_index(random.choice(np.flatnonzero(free), number), free.shape))
        return [(x, y) for x, y in grid.passable.centres(cells).tolist()]

    starts: list[Point] = []
    if grid.passable.free.any():
        largest = max((grid.reachable(point).free for point in draw(grid.passable.free, 5)), key=np.count_nonzero)
        for point in draw(largest, 50 * count):
            if len(starts) < count and all(dist(point, other) > 3 * grid.clearance_m for other in starts):
                starts.append(point)
    if len(starts) < count:
        raise InputError(f"the area has no room for {count} robots; check `radius_m` in [fleet], and the area's size")
    return tuple(starts)


def _check_starts(grid: InflatedGrid, starts: tuple[Point, ...], radius_m: float) -> None:
    for number, start in enumerate(starts, 1):
        if not np.isfinite(start).all():
            raise InputError(f"start {number} in [world] `starts` is not a pair of numbers; correct it")
        if not (grid.admits(start) and grid.area.contains(np.array(start))):
            x_m, y_m = nearest = grid.snap(start)
            cure = f"the nearest free place is [{x_m:.2f}, {y_m:.2f}]" if grid.admits(nearest) else "reduce `radius_m`"
            raise InputError(
                f"start {number} in [world] `starts`, {list(start)}, is inside an obstacle or outside the area; {cure}"
            )
    for (one, a), (other, b) in combinations(enumerate(starts, 1), 2):
        if dist(a, b) < 2 * radius_m:
            raise InputError(f"starts {one} and {other} in [world] touch; put them {2 * radius_m:g} m apart or more")
