"""Volumes, the change between two surveys, and the time that `map` takes with its report."""

import os
import tempfile
from itertools import combinations
from pathlib import Path

import numpy as np
from scipy.interpolate import griddata
from timing import best_run

from beds import Bed, bowl, silt
from fieldswarm.area.grid import free_centres, map_cells
from fieldswarm.desktop.formats.areas import read_grid
from fieldswarm.desktop.runs.change import find_change
from fieldswarm.desktop.runs.quantities import measure_map
from fieldswarm.desktop.runs.result import result_on
from fieldswarm.errors import InputError
from resurveys import CAPUTH, SURVEYS, caputh, logged, lowered, part

FIELDS = Path(__file__).resolve().parents[3] / "shared/data/fields"
REAL = ("lake227_depth", "aburatsubo_depth", "srtm_n17e073")


def beds(count, first):
    """Two in five are real, each with its own lanes and noise."""
    for seed in range(first, first + count):
        yield seed, Bed(bowl(seed) if kind_of(seed) == "made up" else read_grid(FIELDS / f"{kind_of(seed)}.asc"))


def kind_of(seed):
    return REAL[seed % 3] if seed % 5 < 2 else "made up"


def volumes(count=150, first=500):
    rows = []
    for seed, bed in beds(count, first):
        run = bed.survey(seed, lanes=6 + seed % 11)
        found = measure_map(result_on(run, map_cells(bed.area, 1)), run.mission.sensor, [])
        known = (run.samples.points, run.samples.values)
        points = free_centres(bed.area)
        linear, nearest = (griddata(*known, points, way) for way in ("linear", "nearest"))
        theirs = np.where(np.isnan(linear), nearest, linear).sum() * bed.area.cell_m**2
        stage = found["stage_storage"][len(found["stage_storage"]) // 2]
        true = bed.volume_m3()
        rows.append([
            found["volume_m3"] / true - 1, found["volume_deviation_m3"] / true, theirs / true - 1,
            (stage["volume_m3"] - bed.volume_m3(stage["level"])) / stage["volume_deviation_m3"],
            (stage["area_m2"] - bed.area_m2(stage["level"])) / stage["area_deviation_m2"],
        ])  # fmt: skip
    ours, deviations, linear, *stages = np.abs(np.transpose(rows))
    yield f"volume of {count} beds: share within 1.96 deviations", np.mean(ours <= 1.96 * deviations), "0.9 to 0.99"
    yield (
        "volume: rms relative error over linear interpolation's",
        np.linalg.norm(ours) / np.linalg.norm(linear),
        "<= 0.7",
    )
    for kind in ("made up", *REAL):
        own = [kind_of(seed) == kind for seed in range(first, first + count)]
        yield f"  {kind}, {sum(own)} surveys", np.linalg.norm(ours[own]) / np.linalg.norm(linear[own]), ""
    for name, scores in zip(("volume", "area"), stages, strict=True):
        yield f"{name} at about half the depth: share within 1.96 deviations", np.mean(scores <= 1.96), ">= 0.88"


def changes(count=20, first=500):
    """The second survey has other lanes, and the water is 0.4 m higher."""
    errors = []
    levels = []
    alarms = []
    for seed, bed in beds(count, first):
        silted = Bed(silt(bed.grid, seed))
        before = bed.survey(seed, 24)
        again = bed.survey(seed + 1000, 24, 0.4)
        after = silted.survey(seed + 1000, 24, 0.4)
        found = find_change(before, after).figures
        errors.append(abs(found["volume_lost_m3"] / (bed.volume_m3() - silted.volume_m3()) - 1))
        levels.append(found["level_change"] - 0.4)
        alarms.append(find_change(before, again).figures["significant"])
    yield f"diff on {count} beds: median error of the silt's volume", np.median(errors), "<= 0.1"
    yield "diff: share of the beds whose silt is within 10 %", np.mean(np.array(errors) <= 0.1), ">= 0.9"
    yield "diff: median error of the level, m", np.median(np.abs(levels)), ""
    yield "diff of two surveys of one bed: share with a false finding", np.mean(alarms), "<= 0.05"
    water = [kind_of(seed) != REAL[2] for seed in range(first, first + count)]
    yield f"  of the {sum(water)} that are not the terrain: worst error of the silt", np.array(errors)[water].max(), ""
    yield "  and false findings", np.array(alarms)[water].sum(), ""


def changed_share(before, after):
    try:
        found = find_change(before, after).figures
    except InputError:  # their tracks never meet
        return np.nan
    return (found["increased_m2"] + found["decreased_m2"]) / found["compared_m2"]


def unchanged(folder=SURVEYS):
    """Real logs against themselves: by days, by halves, and by alternate twelfths."""
    whole, january, march = caputh()
    yield "diff of Caputh's January and March: share marked as changed", changed_share(january, march), "<= 0.01"
    days = np.cumsum(np.diff(whole.samples.times_s, prepend=0) > 8 * 3600)
    shares = [changed_share(part(whole, days == a), part(whole, days == b)) for a, b in combinations(set(days), 2)]
    yield f"  the worst of {np.isfinite(shares).sum()} pairs of its days", np.nanmax(shares), "<= 0.01"
    for path in sorted(set(folder.glob("*.csv")) - {CAPUTH}):
        run = logged(path)
        for pieces in (2, 12):
            first = np.arange(len(run.samples)) * pieces // len(run.samples) % 2 == 0
            yield f"  {path.stem} in {pieces} pieces", changed_share(part(run, first), part(run, ~first)), ""


def planted(count=60, seed=3):
    """Half a metre of silt in March's soundings, on a hectare that is round, square, or four times as long as wide."""
    whole, january, march = caputh()
    unchanged = find_change(january, march)
    random = np.random.default_rng(seed)
    rows = []
    for case in range(count):
        centre = random.choice(whole.samples.points[whole.samples.values > 2]) @ (1, 1j)
        turn = np.exp(1j * random.uniform(0, np.pi))

        def on_silt(points, case=case, centre=centre, turn=turn):
            place = (points @ (1, 1j) - centre) * turn
            half_m = (None, 50, 100)[case % 3]
            return (abs(place.real) < half_m) & (abs(place.imag) < 2500 / half_m) if half_m else abs(place) < 56.4

        silted = on_silt(march.samples.points)
        change = find_change(january, lowered(march, 0.5 * silted))
        marked = change.significant.values[change.site.free] < 0
        found = on_silt(free_centres(change.site))[marked].any()
        silt_m3 = 0.5 * change.site.cell_m**2 * on_silt(free_centres(change.site)).sum()
        volume_m3 = change.figures["volume_lost_m3"]
        within = abs(volume_m3 - silt_m3) <= 1.96 * change.figures["volume_lost_deviation_m3"]
        promised = np.median(unchanged.detectable.at(march.samples.points[silted])) <= 0.5
        far = abs(free_centres(change.site) @ (1, 1j) - centre) > 160
        astray = (abs(change.significant.values[change.site.free]) > 0) & far
        rows.append([found, promised, volume_m3 / silt_m3, within, astray.mean()])
    found, promised, volumes, within, astray = np.transpose(rows)
    yield f"diff of Caputh with silt on a hectare: found, of {count}", found.sum(), ""
    yield f"  of the {promised.sum():.0f} where diff says that 0.5 m would show", found[promised > 0].sum(), ""
    yield "  runs that marked ground far from the silt", np.count_nonzero(astray), ""
    yield "  the largest share of the lake so marked", astray.max(), "<= 0.01"
    yield "  volumes within their bounds", within[found > 0].sum(), ""
    for share in (0.1, 0.5, 0.9):
        yield f"  volume found over that planted: quantile {share}", np.quantile(volumes[found > 0], share), ""


def write_logs(folder, rows):
    """The same lanes, as a bare table in metres and as a dated one in degrees."""
    along = np.linspace(0, 1, rows)
    x_m = 500 + 500 * np.sin(along * np.sqrt(rows))
    y_m = 1000 * along
    depth_m = 10 + np.sin(x_m / 70) * np.cos(y_m / 45) + np.random.default_rng(0).normal(0, 0.05, rows)
    tables = {
        "metres": ("x_m,y_m,depth_m", [x_m, y_m, depth_m], "%.3f"),
        "dated degrees": (
            "time,lat,lon,depth_m",
            [1.7e9 + np.arange(rows) / 10, 50 + y_m / 111_200, 10 + x_m / 71_700, depth_m],
            "%.1f,%.8f,%.8f,%.3f",
        ),
    }
    for name, (header, columns, form) in tables.items():
        np.savetxt(folder / "log.csv", np.column_stack(columns), form, ",", header=header, comments="")
        yield name, folder / "log.csv"


def speed():
    """With FIELDSWARM_RELEASE naming the Python of an installed 0.1.0, also the speed over that release's."""
    with tempfile.TemporaryDirectory() as folder:
        for rows in (1000, 1_000_000):
            for name, log in write_logs(Path(folder), rows):
                ours_s = best_run(folder, "map", log, turns=2)[0].user_s
                yield f"map of {rows:,} rows in {name}, with its report: CPU s", ours_s, ""
                if release := os.environ.get("FIELDSWARM_RELEASE"):
                    theirs_s = best_run(folder, "map", log, turns=2, program=release)[0].user_s
                    yield "  speed over release 0.1.0's", theirs_s / ours_s, ">= 3" * (rows > 1000)


def figures():
    yield from volumes()
    yield from changes()
    if CAPUTH.exists():
        yield from unchanged()
        yield from planted()
    yield from speed()
