"""Methods side by side: the exploration paper's Figure 5, for any mission."""

import csv
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.desktop.report.page import gallery, heading, page, paragraph, spell, table
from fieldswarm.desktop.report.plots import line_plot
from fieldswarm.desktop.runs.result import end_s, estimate_at, evenly, known_truth, read_map, rms
from fieldswarm.desktop.runs.run import Run
from fieldswarm.papers.exploration.bases import Bases

FILES = ("compare.html", "compare.csv")
History = dict[str, Floats]  # columns by name, with a row for each checkpoint
Histories = Mapping[str, Sequence[History]]  # by method, one for each seed

_COSTS = ("time (s)", "samples", "bytes sent")
_CHECKPOINTS = np.array([0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0])
_MAX_PROBES = 5000
_ERRORS_EXPLAINED = (
    "Error is the root-mean-square error over the area, divided by the truth's spread. The paper's error (58) is the "
    "norm of the error over the norm of the truth, at its basis centres; a field with a large offset makes it look "
    "small. Each point is the method's estimator on the samples taken by then."
)


def measure(run: Run) -> History:
    times_s = end_s(run) * _CHECKPOINTS
    sent = np.zeros(len(times_s))
    if run.traffic:
        sent = np.interp(times_s, run.traffic.times_s, np.sum(list(run.traffic.lines.values()), axis=0))
    counts = np.searchsorted(run.samples.times_s, times_s, "right").astype(float)
    costs = dict(zip(_COSTS, (times_s, counts, sent), strict=True))
    if run.mission.mission.kind == "map":
        return costs | _map_errors(run, times_s)
    # A patrol world's first line is its score.
    curve = run.review.curves[0]
    name, scores = next(iter(curve.lines.items()))
    return costs | {name: np.interp(times_s, curve.times_s, scores)}


def _map_errors(run: Run, times_s: Floats) -> History:
    known = known_truth(run)
    assert known is not None and run.review.truth is not None
    chosen = evenly(len(known[1]), _MAX_PROBES)
    points, truth = known[0][chosen], known[1][chosen]
    centres = Bases.over_area(run.area, run.mission.paper.bases).centres
    centres = centres[run.area.contains(centres)]
    at_centres = read_map(run.review.truth, centres)
    errors = np.full((2, len(times_s)), np.nan)
    for column, time_s in enumerate(times_s):
        if (run.samples.times_s <= time_s).any():
            misses = estimate_at(run, np.vstack([points, centres]), time_s).mean - np.append(truth, at_centres)
            errors[:, column] = rms(misses[: len(points)]), rms(misses[len(points) :])
    return {"error": errors[0] / (truth.std() or 1.0), "paper's error (58)": errors[1] / (rms(at_centres) or 1.0)}


def _scores(histories: Histories) -> list[str]:
    return [name for name in next(iter(histories.values()))[0] if name not in _COSTS]


def _rows(histories: Histories) -> Iterator[list[object]]:
    """A header, then each method's final figures as means over its seeds."""
    first, *others = _scores(histories)
    yield ["method", first, "sd over seeds", f"{first} halfway", *others, *_COSTS[1:]]
    for method, runs in histories.items():
        finals = {name: [run[name][-1] for run in runs] for name in runs[0]}
        spread = np.std(finals[first], ddof=1) if len(runs) > 1 else None
        halfway = np.mean([np.interp(0.5, _CHECKPOINTS, run[first]) for run in runs])
        rest = [np.mean(finals[name]) for name in (*others, *_COSTS[1:])]
        yield [method, np.mean(finals[first]), spread, halfway, *rest]


def as_text(histories: Histories) -> str:
    cells = [[spell(cell) for cell in row] for row in _rows(histories)]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in cells)


def write_comparison(title: str, histories: Histories, folder: Path) -> Path:
    """Write every checkpoint to a sheet, and the page; return the page's path."""
    folder.mkdir(parents=True, exist_ok=True)
    page_path, sheet_path = (folder / name for name in FILES)
    example = next(iter(histories.values()))
    with sheet_path.open("w", newline="", encoding="utf-8") as file:
        sheet = csv.writer(file)
        sheet.writerow(["method", "seed", *example[0]])
        for method, runs in histories.items():
            for seed, run in enumerate(runs):
                sheet.writerows([method, seed, *row] for row in np.transpose(list(run.values())).tolist())

    header, *rows = _rows(histories)
    is_map = "error" in example[0]
    parts = [paragraph(f"Means of {len(example)} simulated runs of each method. {_ERRORS_EXPLAINED * is_map}")]
    parts.append(table(list(map(str, header)), rows))
    for score in _scores(histories):
        plots = []
        for cost in _COSTS:
            means = {
                method: np.mean([[run[cost], run[score]] for run in runs], 0) for method, runs in histories.items()
            }
            is_bytes = cost == _COSTS[-1]  # methods differ in these by orders of magnitude
            lines = {method: (np.log10(1 + x) if is_bytes else x, y) for method, (x, y) in means.items()}
            plots.append(line_plot(f"Against {cost}", lines, f"log₁₀ of {cost}" if is_bytes else cost, score))
        parts += [heading(score.capitalize()), gallery(plots)]
    page_path.write_text(page(f"Methods compared on {title}", *parts), encoding="utf-8")
    return page_path
