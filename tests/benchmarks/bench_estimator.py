"""The default estimator beside its peers: speed, scale, error on real tracks, and sensor faults."""

import json
import tempfile
import warnings
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from multiprocessing import get_context
from pathlib import Path

import gridders
import numpy as np
from msgspec import structs
from timing import best_run, peak_mb, python, race, timed

from beds import Bed, bowl
from fieldswarm import FieldMap, simulate
from fieldswarm.area.grid import Grid, free_centres, map_cells, write_asc
from fieldswarm.config.mission import SensorTable
from fieldswarm.config.world import Fault
from fieldswarm.desktop.formats.areas import read_grid
from fieldswarm.desktop.formats.logs import read_logs
from fieldswarm.desktop.runs.result import estimate_at
from fieldswarm.desktop.scenario import load_scenario
from fieldswarm.mapping import _native
from fieldswarm.mapping.estimate import estimate_map
from fieldswarm.mapping.field_map import REFIT_GROWTH
from fieldswarm.swarm.records import Samples
from surveys import SQUARE, as_grid, half_rough, lanes, mesh, rms, waves

DATA = Path(__file__).parents[3] / "shared/data"
SCENARIOS = DATA.parent / "scenarios"
DEPTH = SensorTable(name="depth", unit="m", period_s=1)
CELLS = mesh(119)[:14_000]


def covariance_update(size):
    from scipy.linalg.blas import dsymv, dsyr

    rows = np.random.default_rng(0).normal(size=(64, size))
    ours = _native.Posterior(np.zeros(size), np.eye(size))
    theirs = np.asfortranarray(np.eye(size))

    def blas():
        for row in rows:
            gain = dsymv(1.0, theirs, row)
            dsyr(-1 / (1 + row @ gain), gain, a=theirs, overwrite_a=True)

    theirs_s, ours_s = race(blas, lambda: ours.update(rows, np.zeros(len(rows)), 1.0))
    assert np.allclose(np.triu(theirs), np.triu(ours.covariance()))
    return theirs_s / ours_s


def one_more_sample():
    from sklearn.gaussian_process import GaussianProcessRegressor, kernels

    points = lanes(14, 80)
    values = waves(0)(points) + np.random.default_rng(0).normal(0, 0.05, len(points))
    peer = GaussianProcessRegressor(kernels.Matern(20, nu=1.5), alpha=0.0025, optimizer=None)
    theirs_s, _ = timed(lambda: peer.fit(points[:1001], values[:1001]).predict(CELLS, return_std=True), 3)
    growing = FieldMap(SQUARE)
    growing.add(points[:1000], values[:1000])
    growing.predict(CELLS)

    def grow():
        for point, value in zip(points[1000:], values[1000:], strict=True):
            growing.add(point, value)
            growing.predict(CELLS)

    ours_s = timed(grow)[0] / (len(points) - 1000)
    yield "one more sample to 14,000 cells, between refits: ms", 1e3 * ours_s, ""
    yield "one more sample to 14,000 cells: speed over a scikit-learn refit", theirs_s / ours_s, ">= 500"


def terrain():
    """Real ground, shrunk to the square and to unit spread."""
    heights = read_grid(DATA / "fields/srtm_n17e073.asc").values
    return Grid((heights - heights.mean()) / heights.std(), (0.0, 0.0), 100 / min(heights.shape)).at


def twenty_thousand(label, field, folder):
    """The rival is the fastest peer with as low an error as ours, or else the closest."""
    points = lanes(40, 500)
    values = field(points) + np.random.default_rng(0).normal(0, 0.1, len(points))
    samples = Samples(np.arange(len(points), dtype=float), np.zeros(len(points), int), points, values, ("a",))
    log = folder / "log.csv"
    area = folder / "area.asc"
    grid = folder / "peer.asc"
    np.savetxt(log, np.column_stack([points, values]), "%.4f", ",", header="x_m,y_m,depth_m", comments="")
    write_asc(as_grid(field, 200), area)

    def error(path):
        made = read_grid(path).values
        return rms(made.ravel() - field(mesh(len(made))))

    cells = mesh(119)
    ours_s, estimate = timed(lambda: estimate_map(DEPTH, SQUARE, samples, cells), 3)
    yield f"{label}: 20,000 samples to 14,000 cells, s", ours_s, ""
    results = []
    for name in gridders.GRIDDERS:
        times_s = np.array(python(gridders.__file__, name, log, 119, grid).output.split(), float)
        worse = error(grid) / rms(estimate.mean - field(cells))
        results.append((max(1, worse), times_s.sum(), name))
        yield f"{label}: {name}: its error over ours", worse, ""
        yield f"{label}: {name}: its time over ours", times_s.sum() / ours_s, ""
    rival = min(results)[2]
    runs = [python(gridders.__file__, rival, log, 119, grid) for _ in range(2)]
    learning_s, solving_s = np.min([np.array(run.output.split(), float) for run in runs], axis=0)
    yield f"{label}: the fit's speed over the rival's ({rival})", (learning_s + solving_s) / ours_s, ">= 10"
    yield f"{label}: the same, if the rival's settings cost nothing", solving_s / ours_s, ""

    ours, _ = best_run(folder, "map", log, "--area", area)
    theirs = min(python(gridders.__file__, rival, log, 200, grid) for _ in range(2))
    yield f"{label}: `map --area`, the whole process, to 40,000 cells, s", ours.user_s, ""
    yield f"{label}: its speed over the rival's whole process, to the same cells", theirs.user_s / ours.user_s, ">= 10"


def long_survey():
    """Twenty robots bounce around the square at ten readings a second, and the map is read every two seconds."""
    field = waves(0, shortest_m=0.8, slope=0.8, count=30)
    random = np.random.default_rng(0)
    growing = FieldMap(SQUARE)
    starts = random.uniform(0, 100, (20, 2))
    angles = random.uniform(0, 2 * np.pi, 20)
    steps = 0.03 * np.column_stack([np.cos(angles), np.sin(angles)])

    def drive(count):
        ticks = len(growing) // 20 + np.arange(count // 20)
        points = np.abs((starts + ticks[:, None, None] * steps + 100) % 200 - 100).reshape(-1, 2)
        values = field(points) + random.normal(0, 0.02, len(points))
        return timed(lambda: (growing.add(points, values), growing.predict(points[-20:])))[0]

    costs = []
    errors = []
    for size in (10_000, 100_000, 870_000):
        while len(growing) < size:
            drive(size - len(growing))
        spent_s = 0.0
        while len(growing) <= REFIT_GROWTH * size:  # a whole cycle, with its refit
            spent_s += drive(400 if size != 100_000 else 8000)
        costs.append(spent_s / (len(growing) - size))
        errors.append(rms(growing.predict(CELLS)[0] - field(CELLS)))
    return costs, errors, len(growing._surface.model.blocks), peak_mb()


def scale():
    with ProcessPoolExecutor(1, get_context("spawn")) as pool:
        costs, errors, blocks, most_mb = pool.submit(long_survey).result()
    yield "a million samples: blocks", blocks, ">= 40000"
    yield "a million samples: peak memory, MB", most_mb, "<= 512"
    yield "a million samples: µs a sample, refit included", 1e6 * costs[2], ""
    yield "a million samples: cost of a sample over that at 10,000", costs[2] / costs[0], "<= 1.5"
    yield "a million samples: error over that at 115,000", errors[2] / errors[1], "< 1"


def judged(tool, *arguments):
    """The lines of an outside judge."""
    return [json.loads(line) for line in python(DATA.parent / "tools" / tool, *arguments).output.splitlines()]


def real_surveys():
    for row in judged("surveys.py", *sorted(DATA.glob("surveys/*.csv")))[:-1]:
        yield f"{row['log']}, stretches held out: error over the better rival's", row["ratio"], "<= 1.05"
        yield f"{row['log']}: coverage", row["coverage"], ">= 0.85"
        yield f"{row['log']}: overshoot", row["overshoot"], "<= 0.05"


def random_troubles(folder):
    ponds = [folder / f"pond-{seed}.asc" for seed in (7, 12)]
    for seed, path in zip((7, 12), ponds, strict=True):
        write_asc(bowl(seed), path)
    for path in (DATA / "fields/lake227_depth.asc", DATA / "fields/aburatsubo_depth.asc", *ponds):
        found = judged("spoilt.py", path, 5000, 200)[-1]
        yield f"{path.stem}: share of real features lost", found["lost"], "<= 0.02"
        yield f"{path.stem}: share of clean logs meddled with", found["meddled"], "<= 0.02"
        yield f"{path.stem}: bad runs, error ratio of nine in ten", found["runs"]["nine_in_ten"], "<= 1.3"
        yield f"{path.stem}: lag and tide, error ratio of nine in ten", found["drift"]["nine_in_ten"], "<= 1.15"


def false_corrections():
    case = load_scenario(DATA / "troubles/phantom.toml")
    runs = (simulate(case, seed=seed) for seed in range(1000, 1100))
    found = [estimate_at(run, CELLS[:1]).figures.keys() & {"offsets", "tide_range", "lag_s"} for run in runs]
    yield "short clean rehearsals with plain GNSS: share corrected", np.mean(list(map(bool, found))), "<= 0.02"


def sensor_faults(folder):
    """The outside judge spoils a survey's log in nine ways, and runs `fieldswarm map` on each."""
    write_asc(bowl(7), folder / "pond.asc")
    real = [DATA / f"fields/{name}_depth.asc" for name in ("lake227", "aburatsubo")]
    for path in (*real, SCENARIOS / "river.asc", folder / "pond.asc"):
        seeds = [json.loads(python(DATA.parent / "tools/sensors.py", path, seed).output) for seed in range(3)]
        scores = [score for faults in seeds for score in faults.values()]
        bed = path.stem
        yield f"{bed}, spoilt logs: worst error over a clean log's", max(s.get("ratio", 0) for s in scores), "<= 1.2"
        yield f"{bed}, spoilt logs: worst coverage", min(s.get("coverage", 1) for s in scores), ">= 0.88"
        yield f"{bed}: deviations by which a rock is missed", max(s.get("miss", 0) for s in scores), "<= 2"


def coverage(estimate, truth):
    return np.mean(np.abs(estimate.mean - truth) <= 1.96 * estimate.deviation)


def real_logs():
    ping = read_logs([DATA / "tracks/ping_sonar.csv"], None, ["Distance (cm)"])
    samples = ping.samples
    cells = free_centres(map_cells(ping.area))
    logs = samples, samples.select(samples.confidence >= 0.9), replace(samples, confidence=samples.confidence * np.nan)
    whole, sure, bare = (estimate_map(DEPTH, ping.area, log, cells).mean / 100 for log in logs)
    yield "Ping log: rms from the map of its rows with 90 % confidence, m", rms(whole - sure), "<= 1"
    yield "Ping log without confidences: shallowest, m", bare.min(), ">= 0"
    yield "Ping log without confidences: deepest, m", bare.max(), "<= 45"
    bay = Bed(read_grid(DATA / "fields/aburatsubo_depth.asc"))
    outing = read_logs([DATA / "tracks/aburatsubo_depth.csv"])
    points = free_centres(bay.area)
    truth = bay.grid.values[bay.area.free]
    inside = outing.area.contains(points)
    estimate = estimate_map(DEPTH, outing.area, outing.samples, points[inside])
    yield "one outing in the bay: coverage", coverage(estimate, truth[inside]), ">= 0.85"


def missions():
    """Three seeds of each: clean, with faults, cut short, and stopped at a target."""
    for name, target in (("lake", 0.3), ("coast", 1.4), ("terrain", 22.0), ("boats", 0), ("river", 0)):
        case = load_scenario(SCENARIOS / f"{name}.toml")
        rows = []
        coverages = []
        points = free_centres(case.area)
        truth = case.fields[0].values[case.area.free]
        table = case.mission.mission
        faults = (
            Fault(kind="bad-runs", share=0.05),
            Fault(kind="tide", value=0.15 * truth.std(), period_s=1.8 * table.duration_s),
        )
        spoilt = replace(case, world=structs.replace(case.world, faults=faults))
        table = structs.replace(table, duration_s=2 * table.duration_s, target_uncertainty=target)
        stopping = replace(case, mission=structs.replace(case.mission, mission=table))
        for seed in range(3):
            runs = [simulate(each, seed=seed) for each in (case, spoilt, stopping)[: 3 if target else 1]]
            rows.append([rms(estimate_at(run, points).mean - truth) for run in runs])
            cuts_s = case.mission.mission.duration_s * np.array([0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 1])
            coverages += [coverage(estimate_at(runs[0], points, cut_s), truth) for cut_s in cuts_s]
        yield f"{name}, cut short at 9 times: worst coverage", min(coverages), ">= 0.85"
        yield f"{name}: cuts of 27 with a coverage under 0.85", np.sum(np.array(coverages) < 0.85), ""
        if target:
            clean, faulty, stopped = np.mean(rows, 0)
            yield f"{name}: true error over target_uncertainty = {target}", stopped / target, "<= 1.1"
            if name != "terrain":  # whose sensor is no sounder
                yield f"{name}, 5 % bad runs and a tide: error over the clean mission's", faulty / clean, "<= 1.15"


def figures():
    warnings.simplefilter("ignore")  # the peers' own
    for size in (560, 2000):
        yield f"covariance update, N = {size}: speed over BLAS dsymv + dsyr", covariance_update(size), ">= 2"
    yield from one_more_sample()
    with tempfile.TemporaryDirectory() as folder:
        for label, field in (("smooth waves", half_rough(5)), ("real terrain", terrain())):
            yield from twenty_thousand(label, field, Path(folder))
        yield from sensor_faults(Path(folder))
        yield from random_troubles(Path(folder))
    yield from scale()
    yield from real_surveys()
    yield from false_corrections()
    yield from real_logs()
    yield from missions()
