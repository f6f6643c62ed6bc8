"""`fieldswarm plan`: the routes and their hours, without driving them."""

import dataclasses
import math
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from itertools import combinations
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from msgspec.structs import replace

from fieldswarm.config.mission import MAX_ROBOTS
from fieldswarm.desktop.planning.autopilots import MOST_ITEMS, write_missions
from fieldswarm.desktop.planning.forecast import Forecast
from fieldswarm.desktop.report.plots import save_route_picture
from fieldswarm.desktop.runs.folder import new_run_folder
from fieldswarm.desktop.runs.gis import write_lines
from fieldswarm.desktop.runs.specification import shortfall
from fieldswarm.desktop.runs.summary import write_summary
from fieldswarm.desktop.runs.wording import amount, counted, duration, page_title, place
from fieldswarm.desktop.scenario import Scenario, load_scenario
from fieldswarm.desktop.simulation.rehearsal import prepare, robot_names
from fieldswarm.errors import InputError
from fieldswarm.navigation.paths import length
from fieldswarm.navigation.sweep import Line


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("mission", metavar="MISSION", help="a file or example")
    add("--out", type=Path, metavar="FOLDER", help="the folder to write (default: a new one in runs/)")
    add(
        "--launch",
        action="append",
        nargs=2,
        type=float,
        default=[],
        metavar=("LATITUDE", "LONGITUDE"),
        help="where a robot starts; give one for each (default: `starts` in [world])",
    )


def run(arguments: Namespace) -> None:
    if arguments.out and (arguments.out / "plan.json").exists():
        raise InputError(f"{arguments.out}: it already holds a plan, which is never overwritten; choose another --out")
    given = _with_launches(load_scenario(arguments.mission, rehearsal=False), arguments.launch)
    scenario = prepare(given, 0)
    folder = new_run_folder(arguments.out, f"{Path(arguments.mission).stem}-plan")
    mission = scenario.mission
    world = scenario.world
    forecast = Forecast(mission, scenario.area, scenario.earlier, world.starts, world.current_m_s)
    routes = dict(zip(robot_names(len(world.starts)), forecast.separate_routes(), strict=True))
    summary = _summarise(scenario, forecast, routes)
    summary["warnings"] = [*scenario.warnings, *_warnings(scenario, summary, bool(given.world.starts))]
    _write(folder, scenario, forecast, routes, summary)

    print(f"Lines {amount(summary['line_spacing_m'], 'm')} apart: {summary['lines_m']:,.0f} m to drive.")
    if too_short := shortfall(forecast):
        print(*too_short)
    else:
        print(
            f"It fits: {counted(len(routes), 'robot')} with fieldswarm on board will take about "
            f"{duration(forecast.needed_s)} of the {duration(mission.mission.end_s)}. "
            f"The fewest that would do: {forecast.robots_needed}."
        )
    print(f"A robot may be out of touch for {duration(summary['longest_silence_s'])}.")
    print("Routes for autopilots:")
    for name, robot in summary["robots"].items():
        print(f"  {name}: {robot['distance_m']:,.0f} m, {duration(robot['time_s'])}, {robot['waypoints']} waypoints")
    for warning in summary["warnings"]:
        if warning not in too_short:
            print(f"Warning: {warning}")
    print(f"Picture: {folder / 'plan.png'}")


def _with_launches(scenario: Scenario, launches: list[list[float]]) -> Scenario:
    """A rehearsal's faults and commands are no part of a plan."""
    if scenario.mission.mission.kind != "map":
        raise InputError(f"{scenario.path}: only a map has a plan; `simulate` shows a patrol's routes")
    world = replace(scenario.world, faults=(), commands=())
    frame = scenario.area.frame
    if launches:
        if frame is None:
            raise InputError("--launch needs an area with a place on the Earth; give `starts` in [world] instead")
        if len(launches) > MAX_ROBOTS or not (np.abs(launches) <= (90, 180)).all():
            raise InputError(f"give --launch as a latitude and a longitude in degrees, at most {MAX_ROBOTS} times")
        points = frame.points(np.array(launches)[:, ::-1])
        for launch, inside in zip(launches, scenario.area.contains(points), strict=True):
            if not inside:
                raise InputError(f"--launch {launch[0]} {launch[1]} is outside the area; the latitude comes first")
        world = replace(world, starts=tuple(map(tuple, points.tolist())), robots=None)
    return dataclasses.replace(scenario, world=world)


def _summarise(scenario: Scenario, forecast: Forecast, routes: dict[str, Line]) -> dict[str, Any]:
    mission = scenario.mission
    range_m = scenario.world.radio_range_m
    shapes = [shapely.LineString(route + route[-1:]) for route in routes.values()]
    silence_s = forecast.longest_silence_s(range_m) if range_m else min(mission.max_silence_s, mission.mission.end_s)
    return {
        "line_spacing_m": forecast.survey.site.spacing_m,
        "lines_m": sum(map(length, forecast.lines)),
        "duration_s": mission.mission.end_s,
        "needed_s": forecast.needed_s,
        "fits": not shortfall(forecast),
        "robots_needed": forecast.robots_needed,
        "longest_silence_s": silence_s,
        "robots": {
            name: {"distance_m": length(route), "time_s": forecast.driving_s(route), "waypoints": len(route)}
            for name, route in routes.items()
        },
        "closest_m": min((one.distance(other) for one, other in combinations(shapes, 2)), default=None),
        "gap_m2": forecast.gaps(list(routes.values())).free_m2,
        "warnings": shortfall(forecast),
    }


def _warnings(scenario: Scenario, summary: dict[str, Any], starts_given: bool) -> Iterator[str]:
    mission = scenario.mission
    frame = scenario.area.frame
    fleet = mission.fleet
    yield from summary["warnings"]
    if summary["longest_silence_s"] > mission.max_silence_s:
        yield "That is longer than `max_silence_s`, so robots will turn back, and leave the far ground unsurveyed."
    if not starts_given:
        starts = "; ".join(place({"x_m": x, "y_m": y}, frame) for x, y in scenario.world.starts)
        yield f"No launch was given, so the routes begin at made-up places: {starts}. Give --launch to drive them."
    for name, robot in summary["robots"].items():
        if robot["waypoints"] < 2 and summary["lines_m"]:
            yield f"{name} has no route, since there is no room for it beside the others."
        if robot["time_s"] > summary["duration_s"] and summary["fits"]:
            yield f"The route of {name} takes longer than the mission, since it keeps clear of the others."
        if robot["waypoints"] > MOST_ITEMS:
            yield f"The route of {name} has more waypoints than the {MOST_ITEMS} that many autopilots hold."
    if (summary["closest_m"] or math.inf) < 2 * (fleet.radius_m + fleet.position_error_m) or summary["closest_m"] == 0:
        yield (
            f"Near the launch the routes come within {amount(summary['closest_m'], 'm')} of each other. "
            "Put the starts further apart, or watch the robots there."
        )
    if summary["gap_m2"]:
        yield f"The routes for autopilots leave gaps of {amount(summary['gap_m2'], 'm²')}; see the picture."
    if fleet.min_depth_m:
        yield "An autopilot does not feel for shallows. Its route avoids only those that `earlier_samples` show."
    if frame is None:
        yield "The area has no place on the Earth, so the routes are in routes.csv, and not in files for autopilots."


def _write(
    folder: Path, scenario: Scenario, forecast: Forecast, routes: dict[str, Line], summary: dict[str, Any]
) -> None:
    mission = scenario.mission
    frame = scenario.area.frame
    folder.mkdir(parents=True, exist_ok=True)
    rows = [f"{name},{x_m:.3f},{y_m:.3f}\n" for name, route in routes.items() for x_m, y_m in route]
    (folder / "routes.csv").write_text("".join(["robot,x_m,y_m\n", *rows]), encoding="utf-8")
    if frame:
        features = [(np.array(route), {"robot": name} | summary["robots"][name]) for name, route in routes.items()]
        write_lines(folder / "routes.geojson", frame, features)
        for name, route in routes.items():
            if route[1:]:
                degrees = frame.degrees(np.array(route))
                write_missions(degrees, mission.fleet.speed_m_s, mission.fleet.drive == "boat", folder / name)
    labelled = {
        f"{name}: {robot['distance_m']:,.0f} m, {duration(robot['time_s'])}": np.array(routes[name])
        for name, robot in summary["robots"].items()
    }
    title = page_title(f"lines {amount(summary['line_spacing_m'], 'm')} apart", mission)
    gaps = forecast.gaps(list(routes.values()))
    save_route_picture(folder / "plan.png", title, scenario.area, labelled, gaps, forecast.progress.track)
    write_summary(summary, folder / "plan.json")
