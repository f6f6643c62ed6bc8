"""The exploration paper's solvers beside their peers, ADMM's rounds beside the textbook method's, and long missions."""

import sys
import tempfile
import time
from functools import partial
from importlib import import_module
from pathlib import Path

import numpy as np
from every_core import side_by_side

from bump_fields import NOISE, ROOM_BASES, BumpField, gap
from fieldswarm import simulate
from fieldswarm.desktop.runs.result import estimate_at, known_truth, rms
from fieldswarm.desktop.runs.sheets import write_sheet
from fieldswarm.mapping.paper import ADMM_SOE, ADMM_SOF, DRARD_SOE, DRARD_SOF, sparse_bayes, weighted_lasso

SHARED = Path(__file__).resolve().parents[3] / "shared"
SIZES = [(samples, robots) for samples in (100, 300, 500) for robots in (2, 4)]
# Cold and warm rounds of over-relaxed ADMM with its best scalar penalty, for each size, on fields of this kind.
TEXTBOOK_ROUNDS = {
    "admm-soe": (ADMM_SOE, (2062, 2198, 761, 1387, 867, 786), (1145, 1696, 259, 576, 450, 465)),
    "drard-soe": (DRARD_SOE, (5865, 7869, 2052, 4866, 2018, 1724), (4702, 4964, 1233, 2242, 1579, 1488)),
    "admm-sof": (ADMM_SOF, (306, 575, 134, 263, 116, 182), (190, 397, 47, 151, 61, 89)),
    "drard-sof": (DRARD_SOF, (721, 1528, 354, 790, 256, 517), (562, 1253, 164, 536, 208, 361)),
}


def fastest(work):
    times = []
    for _ in range(5):
        started = time.process_time()
        result = work()
        times.append(time.process_time() - started)
    return min(times), result


def duality_gap(design, targets, penalty, weights):
    """As a share of ‖b‖², which is how scikit-learn reads its tolerance."""
    residual = targets - design @ weights
    dual = residual / max(1, np.abs(residual @ design).max() / penalty)
    primal = residual @ residual / 2 + penalty * np.abs(weights).sum()
    return (primal - dual @ targets + dual @ dual / 2) / (targets @ targets)


def lasso_race(design, targets, share):
    from sklearn.linear_model import Lasso

    penalty = np.abs(targets @ design).max() / share
    peer = Lasso(penalty / len(targets), fit_intercept=False, precompute=True, tol=1e-6, max_iter=1_000_000)
    by_columns = np.asfortranarray(design)
    theirs_s, _ = fastest(lambda: peer.fit(by_columns, targets))
    ours_s, weights = fastest(lambda: weighted_lasso(design, targets, penalty))
    return theirs_s / ours_s, duality_gap(design, targets, penalty, weights)


def bayes_race(field, design, targets):
    from fastrvm._sparsebayes_bindings import SparseBayes

    by_columns = np.asfortranarray(design)
    probes = ROOM_BASES.design(ROOM_BASES.centres)
    theirs_s, fit = fastest(lambda: SparseBayes(fixed_noise=True, noise_std=NOISE).inference(by_columns, targets))
    ours_s, (weights, _) = fastest(lambda: sparse_bayes(design, targets, NOISE))
    maps = probes @ weights, probes[:, np.ravel(fit["relevant_idx"])] @ np.ravel(fit["mean"])
    ours, theirs = (np.linalg.norm(each - field.truth) for each in maps)
    return theirs_s / ours_s, ours / theirs


def speeds():
    problems = []
    for seed in range(3):
        field = BumpField(seed)
        taken = field.measure(1000)
        problems.append((field, ROOM_BASES.design(taken.points), taken.values))
    for share in (100, 1000):
        ratios, gaps = np.transpose([lasso_race(*problem[1:], share) for problem in problems])
        yield f"LASSO at max/{share}: speed over scikit-learn", np.median(ratios), ">= 2"
        yield f"LASSO at max/{share}: duality gap", gaps.max(), "<= 1e-6"
    speed, error = np.median([bayes_race(*problem) for problem in problems], axis=0)
    yield "sparse Bayes: speed over fastrvm", speed, ">= 2"
    yield "sparse Bayes: error over fastrvm's", error, "<= 1"


def rounds():
    for name, (estimator, *textbook) in TEXTBOOK_ROUNDS.items():
        counts = np.zeros((2, len(SIZES), 3))
        gaps = []
        for size, (samples, robots) in enumerate(SIZES):
            for seed in range(3):
                taken = BumpField(seed).measure(samples + robots)
                team = ()
                for is_warm, known in enumerate([taken.select(slice(samples)), taken]):
                    team = estimator.as_team(ROOM_BASES, known, robots, earlier=team)
                    counts[is_warm, size, seed] = team[0].rounds
                    gaps.append(gap(team[0], estimator.centrally(ROOM_BASES, known, robots)))
        medians = np.median(counts, axis=2)
        for start, ours, shares in zip(("cold", "warm"), medians, medians / textbook, strict=True):
            yield f"{name} {start}: rounds, median size", np.median(ours), ""
            yield f"{name} {start}: rounds over the textbook's, median size", np.median(shares), "<= 0.5"
            yield f"{name} {start}: rounds over the textbook's, worst size", shares.max(), "<= 0.5"
        yield f"{name}: worst distance from the central map", max(gaps), "<= 0.03"


def broken_rules(path, run):
    sys.path.insert(0, str(SHARED / "tools"))
    judge = import_module("score")
    sheet = path.with_suffix(".csv")
    write_sheet(sheet, run.tracks, {})
    tracks = judge.read_by_robot(sheet, ("time_s", "x_m", "y_m"))
    write_sheet(sheet, run.samples, {"value": run.samples.values})
    samples = judge.read_by_robot(sheet, ("time_s", "x_m", "y_m", "value"))
    rules = judge.Scenario.load(path)
    return judge.broken_by_driving(rules, tracks) + judge.broken_by_sampling(rules, samples, tracks)


def long_mission(site, method):
    """These methods do not plan for the mission's end, so a long run's first quarter is the short run."""
    text = (SHARED / f"scenarios/{site}.toml").read_text(encoding="utf-8").replace("_s = 900", "_s = 3600")
    for key in ("raster", "field"):
        text = text.replace(f'{key} = "', f'{key} = "{SHARED}/scenarios/')
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "long.toml")
        path.write_text(text, encoding="utf-8")
        run = simulate(path, method=method)
        broken = len(broken_rules(path, run))
    points, truth = known_truth(run)
    return broken, *(rms(estimate_at(run, points, end_s).mean - truth) / truth.std() for end_s in (900, 3600))


def long_missions():
    cases = [(site, method) for site in ("lab", "lake") for method in TEXTBOOK_ROUNDS]
    groups = {", ".join(case): [partial(long_mission, *case)] for case in cases}
    for name, [(broken, short, long)] in side_by_side(groups).items():
        yield f"{name}: broken rules", broken, "== 0"
        yield f"{name}: error at 900 s", short, ""
        yield f"{name}: error at 3,600 s", long, f"< {short:.4f}"


def figures():
    yield from speeds()
    yield from rounds()
    yield from long_missions()
