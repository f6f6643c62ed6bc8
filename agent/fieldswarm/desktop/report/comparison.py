"""Methods, fleet sizes and durations side by side."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.desktop.report.page import gallery, heading, page, paragraph, table
from fieldswarm.desktop.runs.result import end_s, estimate_at, evenly, known_truth, read_map, rms
from fieldswarm.desktop.runs.run import Run, Score
from fieldswarm.desktop.runs.sheets import write_rows
from fieldswarm.desktop.runs.wording import amount, counted, duration
from fieldswarm.papers.exploration.bases import Bases

FILES = ("compare.html", "compare.csv")
History = dict[str, Floats]  # columns by name, with a row for each checkpoint; the last `score` is the run's own

_COSTS = ("time (s)", "samples", "bytes sent")
_PAPERS_ERROR = "paper's error (58)"
_CHECKPOINTS = np.array([0.05, 0.1, 0.2, 0.3, 0.45, 0.6, 0.8, 1.0])
_MAX_PROBES = 5000
_NEARLY_BEST = 0.25  # without a target, a score within this share of the best is enough
_ERROR_EXPLAINED = (
    "The error is the map minus the truth, as a root mean square over the area. The relative error is that over the "
    "truth's spread. Each point of a curve is the map of the samples taken by then."
)
_PAPERS_EXPLAINED = (
    "The paper's error (58) is the norm of the error over the norm of the truth, at its basis centres; a field with a "
    "large offset makes it look small."
)


class Setting(NamedTuple):
    method: str
    robots: int
    duration_s: float

    @property
    def effort(self) -> str:
        return f"{counted(self.robots, 'robot')} for {duration(self.duration_s)}"


def score_of(run: Run) -> Score:
    return run.review.score or Score("Error", run.mission.sensor.unit, False, _ERROR_EXPLAINED, {})


def measure(run: Run) -> History:
    times_s = end_s(run) * _CHECKPOINTS
    sent = np.zeros(len(times_s))
    if run.traffic:
        sent = np.interp(times_s, run.traffic.times_s, np.sum(list(run.traffic.lines.values()), axis=0))
    counts = np.searchsorted(run.samples.times_s, times_s, "right").astype(float)
    costs = dict(zip(_COSTS, (times_s, counts, sent), strict=True))
    if run.mission.mission.kind == "map":
        return costs | _map_errors(run.for_channel(0), times_s)
    curve = run.review.curves[0]
    name, values = next(iter(curve.lines.items()))
    # One instant of a patrol's curve is noisy, so each checkpoint has the mean since the one before.
    totals = np.interp([0, *times_s], curve.times_s, np.cumsum(values * np.diff(curve.times_s, prepend=0)), left=0)
    scores = np.append(np.full(len(times_s) - 1, np.nan), run.review.figures["score"])
    return costs | {"score": scores, name: np.diff(totals) / np.diff(np.minimum([0, *times_s], curve.times_s[-1]))}


def _map_errors(run: Run, times_s: Floats) -> History:
    known = known_truth(run)
    assert known is not None and run.review.truth is not None
    chosen = evenly(len(known[1]), _MAX_PROBES)
    points = known[0][chosen]
    truth = known[1][chosen]
    centres = Bases.over_area(run.area, run.mission.paper.bases).centres
    centres = centres[run.area.contains(centres)]
    at_centres = read_map(run.review.truth, centres)
    errors = np.full((2, len(times_s)), np.nan)
    for column, time_s in enumerate(times_s):
        if (run.samples.times_s <= time_s).any():
            misses = estimate_at(run, np.vstack([points, centres]), time_s).mean - np.append(truth, at_centres)
            errors[:, column] = rms(misses[: len(points)]), rms(misses[len(points) :])
    relative = {"error": errors[0] / (truth.std() or 1.0), _PAPERS_ERROR: errors[1] / (rms(at_centres) or 1.0)}
    return {"score": errors[0]} | relative


class Comparison:
    """`histories` has one for each seed. `target` is the score that the user needs."""

    def __init__(
        self, histories: Mapping[Setting, Sequence[History]], score: Score, target: float | None, papers: bool
    ) -> None:
        self._histories = histories
        self._score = score
        self._target = target
        self._papers = papers
        self._sign = -1 if score.higher_is_better else 1
        self._scores = {setting: np.array([run["score"][-1] for run in runs]) for setting, runs in histories.items()}
        self._ranked = sorted(histories, key=self._cost)
        self._several_efforts = len({setting.effort for setting in histories}) > 1

    def _cost(self, setting: Setting) -> float:
        return float(np.nan_to_num(self._sign * self._scores[setting].mean(), nan=np.inf))

    def _spelt(self, setting: Setting) -> str:
        return amount(self._scores[setting].mean(), self._score.unit)

    def answer(self) -> list[str]:
        best = self._ranked[0]
        name = self._score.name.lower()
        fleet = f", with {best.effort}" * self._several_efforts
        sentences = [f"The winner is {best.method}{fleet}: its {name} is {self._spelt(best)} ({self._score.better})"]
        if rival := next((setting for setting in self._ranked[1:] if setting.effort == best.effort), None):
            gaps = self._scores[best] - self._scores[rival]
            close = len(gaps) > 1 and bool(abs(gaps.mean()) < 2 * gaps.std(ddof=1) / len(gaps) ** 0.5)
            sentences[0] += (
                f", against {self._spelt(rival)} for {rival.method}" + ", which is within the luck of the seeds" * close
            )
        sentences[0] += "."
        if self._several_efforts or self._target is not None:
            least = self._cost(best)
            limit = least + _NEARLY_BEST * abs(least) if self._target is None else self._sign * self._target
            goal = (
                f"come within {_NEARLY_BEST:.0%} of that"
                if self._target is None
                else f"reach {amount(self._target, self._score.unit)}"
            )
            if enough := [setting for setting in self._ranked if self._cost(setting) <= limit]:
                setting = min(enough, key=lambda setting: setting.robots * setting.duration_s)
                sentences.append(
                    f"To {goal} with the least robot time, use {setting.effort} with {setting.method}, "
                    f"which gives {self._spelt(setting)}."
                )
            else:
                sentences.append(f"None of these can {goal}; try more --robots or longer --durations.")
        return sentences

    def rows(self) -> Iterator[list[str]]:
        """A header, then each setting's final figures as means over its seeds, the best first."""
        is_map = "error" in self._histories[self._ranked[0]][0]
        extra = {"error": "relative error"} if is_map else {}
        extra |= {_PAPERS_ERROR: _PAPERS_ERROR} if is_map and self._papers else {}
        score = self._score.name.lower() + f" ({self._score.unit})" * bool(self._score.unit)
        yield ["method", "robots", "duration", score, "sd over seeds", *extra.values(), "samples", "kB sent"]
        for setting in self._ranked:
            scores = self._scores[setting]
            final = {key: line[-1] for key, line in self._means(setting).items()}
            figures = scores.mean(), scores.std(ddof=1) if len(scores) > 1 else np.nan, *(final[key] for key in extra)
            costs = f"{final['samples']:,.0f}", amount(final["bytes sent"] / 1000)
            yield [setting.method, str(setting.robots), duration(setting.duration_s), *map(amount, figures), *costs]

    def _means(self, setting: Setting) -> History:
        return {key: np.mean([run[key] for run in self._histories[setting]], 0) for key in self._histories[setting][0]}

    def write(self, title: str, folder: Path) -> Path:
        """Write every checkpoint to a sheet, and the page; return the page's path."""
        folder.mkdir(parents=True, exist_ok=True)
        page_path, sheet_path = (folder / name for name in FILES)
        example = self._histories[self._ranked[0]]
        checkpoints = (
            [setting.method, seed, *row, *setting[1:]]
            for setting, runs in self._histories.items()
            for seed, run in enumerate(runs)
            for row in np.transpose(list(run.values())).tolist()
        )
        write_rows(sheet_path, ["method", "seed", *example[0], "robots", "duration_s"], checkpoints)
        header, *rows = self.rows()
        note = f"Means of {counted(len(example), 'run')} of each. {self._score.meaning} "
        note += _PAPERS_EXPLAINED * (_PAPERS_ERROR in header)
        parts = [paragraph(sentence, "answer") for sentence in self.answer()]
        parts += [table("The best first", note, header, rows), heading("Curves"), gallery(self._plots())]
        page_path.write_text(page(f"Comparison on {title}", *parts, rehearsal=True), encoding="utf-8")
        return page_path

    def _plots(self) -> Iterator[str]:
        from fieldswarm.desktop.report import plots

        unit = f" ({self._score.unit})" * bool(self._score.unit)
        better = self._score.better.capitalize()
        by_duration = len({setting.duration_s for setting in self._ranked}) > 1
        labels = {
            setting: setting.method + f", {counted(setting.robots, 'robot')}" * by_duration
            for setting in self._histories
        }
        line_plot = partial(plots.line_plot, names=list(dict.fromkeys(labels.values())))
        if self._several_efforts:
            lines = defaultdict(list)
            for setting in sorted(self._ranked):
                x = setting.duration_s / 60 if by_duration else setting.robots
                lines[labels[setting]].append((x, self._scores[setting].mean()))
            curves = {label: tuple(np.transpose(points)) for label, points in lines.items()}
            yield line_plot(
                f"{self._score.name}{unit}. {better}", curves, "the mission's minutes" if by_duration else "robots"
            )
        effort = self._ranked[0].effort
        means = {labels[setting]: self._means(setting) for setting in self._histories if setting.effort == effort}
        columns = list(means[labels[self._ranked[0]]])
        names = {"score": self._score.name + unit} if "error" in columns else {columns[-1]: columns[-1].capitalize()}
        names |= {_PAPERS_ERROR: "The paper's error (58)"} if self._papers and "error" in columns else {}
        for key, name in names.items():
            for cost in _COSTS:
                in_bytes = cost == _COSTS[-1]  # methods differ in these by orders of magnitude
                curves = {method: (mean[cost] / (1000 if in_bytes else 1), mean[key]) for method, mean in means.items()}
                yield line_plot(
                    f"{name}, with {effort}. {better}", curves, "kB sent" if in_bytes else cost, log_x=in_bytes
                )
