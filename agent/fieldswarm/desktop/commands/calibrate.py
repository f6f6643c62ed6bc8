"""`fieldswarm calibrate`: fits a [sensor.calibration] table for robot.toml."""

import logging
import time
from argparse import ArgumentParser, Namespace
from contextlib import closing
from pathlib import Path

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.config.settings import suggest
from fieldswarm.daemon.commands.check import refuse_if_running
from fieldswarm.daemon.robot_file import open_rig, read_robot_file
from fieldswarm.desktop.formats.columns import Columns
from fieldswarm.desktop.formats.logs import read_log, read_logs
from fieldswarm.errors import InputError
from fieldswarm.swarm.records import Samples
from fieldswarm_bridge.calibration import fit_affine, fit_iron
from fieldswarm_bridge.protocols import VectorReading

_POLL_S = 0.02


def configure(parser: ArgumentParser) -> None:
    fits = parser.add_subparsers(required=True, metavar="FIT")
    iron = fits.add_parser("iron", help="a magnetometer's hard and soft iron, while you turn the robot by hand")
    iron.add_argument("source", type=Path, metavar="FILE", help="ROBOT.toml to read its sensor now, or a CSV log")
    iron.add_argument("--seconds", type=float, default=60.0, help="how long to read (default: 60)")
    iron.add_argument("--axes", nargs=3, default="xyz", metavar=("X", "Y", "Z"), help="the log's columns")
    iron.set_defaults(fit=_iron)
    match = fits.add_parser("match", help="make sensors read alike, from samples taken at the same places")
    match.add_argument("samples", nargs="+", type=Path, metavar="SAMPLES", help="a run folder, or a log for each robot")
    match.add_argument("--reference", metavar="ROBOT", help="the one to match (default: the first by name)")
    match.add_argument("--value", metavar="COLUMN", help="the column of the value, if it is in doubt")
    match.set_defaults(fit=_match)


def run(arguments: Namespace) -> None:
    arguments.fit(arguments)


def _iron(arguments: Namespace) -> None:
    if arguments.source.suffix.lower() == ".toml":
        vectors = _read_vectors(arguments.source, arguments.seconds)
    else:
        x, y, z = arguments.axes
        log = read_log(arguments.source, z, Columns(x=x, y=y))
        vectors = np.column_stack([log.samples.points, log.samples.values])
    try:
        calibration, tumbled = fit_iron(vectors)
    except ValueError as error:
        raise InputError(f"{arguments.source}: {error}") from error
    after = [np.linalg.norm(calibration.correct(vector)) for vector in vectors]
    print(f"# The magnitude's scatter falls from {np.linalg.norm(vectors, axis=1).std():.3g} to {np.std(after):.3g}.")
    if not tumbled:
        print("# The sensor was turned flat, so z is not corrected, and the robot must stay level.")
    print("[sensor.calibration]")
    print(f"hard_iron = {np.round(calibration.hard_iron, 6).tolist()}")
    print(f"soft_iron = {np.round(calibration.soft_iron, 6).tolist()}")


def _read_vectors(path: Path, duration_s: float) -> Floats:
    logging.getLogger("fieldswarm_bridge").setLevel(logging.ERROR)  # a failure is raised below
    robot = read_robot_file(path)
    refuse_if_running(robot)
    vectors: dict[str, list[tuple[float, ...]]] = {}
    print(f"# Turn the robot slowly on one spot for {duration_s:g} s, and tumble it if you can.", flush=True)
    end_s = time.monotonic() + duration_s
    with closing(open_rig(robot)) as rig:
        while (now_s := time.monotonic()) < end_s:
            for sensor in rig.sensors:
                for reading in sensor.read(now_s):
                    if isinstance(reading, VectorReading):
                        vectors.setdefault(sensor.name, []).append(reading.vector)
            time.sleep(_POLL_S)
        fault = next((sensor.fault for sensor in rig.sensors if sensor.fault), "")
    if len(vectors) > 1:
        raise InputError(f"{path}: {' and '.join(vectors)} each have three axes; comment out all but one")
    if not vectors:
        raise InputError(f"{path}: {fault or 'no sensor has three axes; use `fieldswarm calibrate match`'}")
    return np.array(*vectors.values())


def _match(arguments: Namespace) -> None:
    samples = read_logs(arguments.samples, None, [arguments.value] if arguments.value else []).samples
    robots = {name: samples.select(samples.robots == index) for index, name in enumerate(samples.names)}
    if len(robots) < 2:
        raise InputError(f"{arguments.samples[0]}: only one robot's samples; add another's log")
    chosen = arguments.reference or samples.names[0]
    if chosen not in robots:
        raise InputError(f"no robot `{chosen}` took these samples; {suggest(chosen, robots)}")
    reference = robots.pop(chosen)
    for name, own in robots.items():
        values, wanted = _pairs(own, reference)
        try:
            fit = fit_affine(values, wanted)
        except ValueError as error:
            raise InputError(f"{arguments.samples[0]}: `{name}` against `{chosen}`: {error}") from error
        before, after = (np.sqrt(np.mean((line - wanted) ** 2)) for line in (values, fit.gain * values + fit.bias))
        print(
            f"# For {name!r}: at {len(values)} places it differs from {chosen!r} by {before:.3g}, and then {after:.3g}."
        )
        print(f"[sensor.calibration]\ngain = {fit.gain:.8g}\nbias = {fit.bias:.8g}\n")


def _pairs(own: Samples, reference: Samples) -> tuple[Floats, Floats]:
    """Both sensors' values wherever they read within half a stride of each other."""
    import shapely

    strides_m = np.linalg.norm(np.diff(reference.points, axis=0), axis=1)
    reach_m = np.median(strides_m[strides_m > 0]) / 2 if strides_m.any() else 1e-9
    tree = shapely.STRtree(shapely.points(reference.points))
    mine, theirs = tree.query_nearest(shapely.points(own.points), reach_m, all_matches=False)
    return own.values[mine], reference.values[theirs]
