"""Fills in and checks what a rehearsal needs beyond a real run: who starts where, and what they are told."""

import dataclasses
from itertools import combinations
from math import dist, inf

import msgspec
import numpy as np
from msgspec.structs import replace

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Point
from fieldswarm.config.mission import Mission
from fieldswarm.desktop.scenario import Scenario, check_site, load_method
from fieldswarm.errors import InputError
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.swarm.commands import Command
from fieldswarm.swarm.log import check_log_size
from fieldswarm.swarm.orders import HALTS

DEFAULT_ROBOTS = 2
_WAIT_PERIOD_S = 20
_LONGEST_WAIT_S = 86_400
_REPEATS_S = (0.0, 0.5, 1.0, 2.0, 3.0)
_SHORTEST_CONTROL_PERIOD_S = 0.05
_LONGEST_CONTROL_PERIOD_S = 0.25


def robot_names(count: int) -> list[str]:
    return [f"robot-{number:0{len(str(count))}}" for number in range(1, count + 1)]


def control_period_s(scenario: Scenario) -> float:
    """As long as it can be without widening the robots' margins, and a whole share of the sensor's period."""
    fleet = scenario.mission.fleet
    period_s = min(channel.period_s for channel in scenario.mission.channels)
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
    mission = scenario.mission
    world = scenario.world
    table = replace(mission.mission, method=method or mission.mission.method)
    mission = replace(mission, mission=table)
    mission = load_method(mission, scenario.folder).rehearse(mission, world)
    if (world.kind == "static") != (table.kind == "map"):
        raise InputError(f"a {table.kind} mission cannot run in a `{world.kind}` world; change `kind` in [world]")
    if world.starts and world.robots not in (None, len(world.starts)):
        raise InputError(f"[world] has {len(world.starts)} `starts` and {world.robots} `robots`; remove one key")
    if world.vehicle.turn_radius_m and mission.fleet.drive == "holonomic":
        raise InputError("a holonomic drive has no `turn_radius_m`; remove it from `vehicle` in [world]")
    count = len(world.starts) or world.robots or DEFAULT_ROBOTS
    check_log_size(mission, count)
    for fault in world.faults:
        if (fault.robot or 0) > count:
            raise InputError(f"a `{fault.kind}` fault names robot {fault.robot} of {count}; count from 1 to {count}")
    grid = InflatedGrid.of(scenario.area, Vehicle(mission.fleet, control_period_s(scenario)).reach_m)
    starts = world.starts or _draw_starts(grid, count, np.random.default_rng([seed, 0]))
    _check_starts(grid, starts, mission.fleet.radius_m)
    if not all(_overlap(field, scenario.area) for field in scenario.fields if field):
        raise InputError(f"the [world] field {world.field} lies outside the area; give both in one frame")
    scenario = dataclasses.replace(scenario, mission=mission, world=replace(world, starts=starts, robots=count))
    _scripted_commands(scenario)
    return dataclasses.replace(scenario, warnings=check_site(mission, grid, starts))


def rehearsed_mission(scenario: Scenario) -> Mission:
    """With the operator's extensions."""
    table = scenario.mission.mission
    extensions_s = [c.seconds or 0 for c in scenario.world.commands if c.action == "extend"]
    duration_s = table.duration_s and table.duration_s + sum(extensions_s)
    return replace(scenario.mission, mission=replace(table, duration_s=duration_s))


def script(scenario: Scenario) -> list[tuple[float, bytes]]:
    """What the operator sends, and when. It repeats a command until the next is due."""
    commands = _scripted_commands(scenario)
    due_s = [*(at_s for at_s, _ in commands), inf]
    end_s = min(scenario.mission.mission.end_s, _LONGEST_WAIT_S)
    return [
        (at_s + delay_s, msgspec.json.encode(command))
        for (at_s, command), next_s in zip(commands, due_s[1:], strict=True)
        for delay_s in _delays_s(command, end_s - at_s)
        if at_s + delay_s < next_s or not delay_s
    ]


def _delays_s(command: Command, left_s: float) -> tuple[float, ...]:
    """A removal is given as with `--wait`, so it reaches a robot that comes into range later."""
    later_s = range(_WAIT_PERIOD_S, int(left_s), _WAIT_PERIOD_S) if command.action == "remove" else ()
    return *_REPEATS_S, *later_s


def _scripted_commands(scenario: Scenario) -> list[tuple[float, Command]]:
    names = robot_names(len(scenario.world.starts))
    commands = []
    for number, entry in enumerate(sorted(scenario.world.commands, key=lambda entry: entry.at_s), 1):
        robot = dict(enumerate(names, 1)).get(entry.robot) if isinstance(entry.robot, int) else entry.robot
        if entry.robot is not None and robot not in names:
            raise InputError(f"a `{entry.action}` command names robot {entry.robot}; count from 1 to {len(names)}")
        rings = [ring for ring in (entry.polygon, entry.at and (entry.at,)) if ring]
        if entry.file:
            from fieldswarm.desktop.formats.boundary import read_keep_out

            rings += map(tuple, read_keep_out(scenario.folder / entry.file, scenario.area))
        command = Command(
            action=entry.action,
            id=f"scripted-{number}",
            robots=(robot,) if robot else (),
            standing=entry.action in HALTS,
            seconds=entry.seconds,
            zone=entry.zone or "",
            rings=tuple(rings),
            radius_m=entry.radius_m,
        )
        commands.append((entry.at_s, command))
    return commands


def _overlap(field: Grid, area: Area) -> bool:
    far_corner = field.origin + np.array(field.values.shape[::-1]) * field.cell_m
    return bool(np.all(far_corner > area.origin) and np.all(np.add(area.origin, area.size_m) > field.origin))


def _draw_starts(grid: InflatedGrid, count: int, random: np.random.Generator) -> tuple[Point, ...]:
    passable = grid.passable

    def draw(free: np.typing.NDArray[np.bool_], number: int) -> list[Point]:
        cells = np.column_stack(np.unravel_index(random.choice(np.flatnonzero(free), number), free.shape))
        return [(x, y) for x, y in passable.centres(cells).tolist()]

    starts: list[Point] = []
    if passable.free.any():
        largest = max((grid.reachable(point).free for point in draw(passable.free, 5)), key=np.count_nonzero)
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
