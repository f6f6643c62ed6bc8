"""Fits the model to one channel's samples: it learns the kernel, screens and corrects, in turn."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats, Ints
from fieldswarm.mapping import _native, screening, shore
from fieldswarm.mapping.corrections import Correction, Trial, sensor_columns
from fieldswarm.mapping.first_look import FirstLook
from fieldswarm.mapping.kernel import Kernel, around, coarse_to_fine, improve_local, improve_overall, slopes
from fieldswarm.mapping.model import Doubts, Known, Model
from fieldswarm.mapping.passes import HeldOut, among, gaps_m, other_passes
from fieldswarm.mapping.readings import UNMERGED, means, rates
from fieldswarm.mapping.verdict import Witnesses
from fieldswarm.swarm.records import Samples

REFIT_GROWTH = 1.15  # of a growing log; refitting at a fixed ratio keeps the cost per sample flat
PADDING = 0.02  # of the area's longer side
LAG_STEPS = 4  # a lag moves the blocks, so it is found by several linear steps
COVERED = 0.95, 1.96  # this share of held-out passes is to lie within so many deviations


def fit(area: Area, samples: Samples, is_depth: bool = False, known: Known = Known()) -> Model:  # noqa: B008
    """Needs a sample whose `use` is not 0. Each robot's samples come in the order in which it took them."""
    fitting = _Fitting(area, samples, is_depth, known)
    fitting.learn(overall_steps=4, local_steps=1)
    fitting.screen(provisional=True)
    fitting.correct(provisional=True)
    fitting.learn(overall_steps=2, local_steps=2)
    if fitting.corrections:  # the kernel had taken a part of the error for the field
        fitting.correct(provisional=True)
        fitting.learn(overall_steps=2, local_steps=1)
    believed = fitting.believed
    fitting.screen(provisional=False)
    if fitting.corrections or (believed != fitting.believed).any():
        fitting.correct(provisional=False)
        fitting.learn(overall_steps=2, local_steps=1)
    return fitting.model(samples)


class _Fitting:
    """What is provisional leans towards finding faults, so that none can teach the kernel to expect it."""

    def __init__(self, area: Area, samples: Samples, is_depth: bool, known: Known) -> None:
        self.area = area
        self.is_depth = is_depth
        self.known = known
        padding_m = PADDING * max(area.size_m)
        self.corner = np.array(area.origin) - padding_m
        self.size_m = np.array(area.size_m) + 2 * padding_m
        self.first = first = FirstLook(samples, self.corner, is_depth, "screening" not in known.without)
        self.tracks = tracks = first.tracks
        self.blocks = first.blocks
        self.believed = first.believed
        self.doubts = Doubts()

        trusted = [robot for robot, name in enumerate(tracks.names) if name in known.trusted]
        self.trusted = np.isin(np.arange(tracks.robots.max() + 1), trusted)
        self.columns = sensor_columns(tracks, self.blocks, self.trusted)
        has_shore = is_depth and not area.free.all()
        self.outline = shore.blurred_outline(area, self.corner, self.blocks.points) if has_shore else None
        self.trend: shore.Trend | None = None
        self.corrections: dict[str, Correction] = {}
        self.errors: dict[str, Floats] = {}
        self.risks: Callable[[], dict[str, Floats]] = lambda: {}
        self.lag_s = 0.0

        self.kernel = Kernel.first(self.blocks.points, self.size_m, np.sqrt(tracks.spacing_m * first.step_m))
        self._group()

    def _group(self) -> None:
        """For each block: the coarser ones near it, all near it, and those of other passes."""
        tree = _native.PointTree(self.blocks.points)
        self.coarser = coarse_to_fine(tree)
        self.near = np.column_stack([around(self.kernel, tree, self.blocks.points), self.coarser[:, -1]])
        self.others = other_passes(self.tracks, tree, len(self.blocks), self.kernel)

    def _terms(self, groups: Ints, most: int) -> Ints:
        """An even selection of the believed blocks' groups."""
        rows = np.arange(0, len(groups), -(-len(groups) // most))  # the same, whichever are believed
        rows = rows[self.believed[rows]] if self.believed[rows].any() else np.flatnonzero(self.believed)
        return among(groups[rows], self.believed)

    def _held_out(self) -> HeldOut:
        groups = self._terms(self.others, UNMERGED)
        return HeldOut.of(self.kernel, self.blocks, groups, self.tracks.length_m / len(groups))

    def _with_trend(self) -> Floats:
        return self.blocks.values + self.trend.at(self.blocks.points) if self.trend else self.blocks.values

    def learn(self, overall_steps: int, local_steps: int) -> None:
        near = among(self.near, self.believed)[:, :-1]
        self.blocks = replace(self.blocks, slopes=slopes(self.kernel, self.blocks, self._with_trend(), near))
        groups = self._terms(self.coarser, UNMERGED)
        for _ in range(overall_steps):
            self.kernel = improve_overall(self.kernel, self.blocks, groups)
        groups = self._terms(self.coarser, len(self.blocks))
        for _ in range(local_steps):
            self.kernel = improve_local(self.kernel, self.blocks, groups)

    def screen(self, provisional: bool) -> None:
        first = self.first
        blocks = self.blocks
        if first.believed.all() and first.jumps.max(initial=0) < screening.SWITCH_COST:
            return
        held = HeldOut.of(self.kernel, blocks, among(self.others, self.believed), first.step_m)
        errors = held.errors(blocks.values)
        # A block's own scatter is no excuse for it.
        deviations = np.sqrt(np.maximum(held.deviations**2 - blocks.scatter / blocks.counts, 1e-12))
        suspects = first.suspects(held.shares * screening.evidence(errors / deviations) * ~first.spikes)
        witnesses = Witnesses(first, self.others, gaps_m(blocks, self.others), errors, deviations)
        believed, unconfirmed = witnesses.judge(suspects, self.is_depth)
        believed &= ~(suspects & provisional)
        self.believed = believed if believed.any() else self.believed
        self.doubts = witnesses.doubts(believed, unconfirmed, blocks.points, self._with_trend(), self.is_depth)

    def correct(self, provisional: bool) -> None:
        for _ in range(LAG_STEPS):
            lag_s = self.lag_s
            self._correct_once(provisional)
            if abs(self.lag_s - lag_s) <= abs(self.lag_s) / 10:
                return
            self._group()

    def _correct_once(self, provisional: bool) -> None:
        raw = self.first.blocks
        columns = dict(self.columns)
        values = raw.values
        usual_lag_s = 2 * max(self.tracks.period_s, 1.0)
        if not self.tracks.scattered:  # to first order, a late reading is off by how fast the readings change
            changes = rates(values[:, None], raw.times_s, raw.joined[1:] & self.believed[1:] & self.believed[:-1])
            columns["lag"] = -usual_lag_s * changes
            values = values - self.lag_s * changes[:, 0]
        if self.outline:
            columns["shore"] = self.outline.at(self.blocks.points)[:, None]
        if self.known.steady_level and "tide" not in self.known.forced:
            columns.pop("tide", None)

        trial = Trial(self._held_out(), self.tracks, self.blocks, values, columns)
        given = set(self.known.forced)
        if self.trusted.any():  # to trust some logs is to doubt the rest
            given.add("offset")
        # What the surveyor leaves out takes part in the trial, or another correction would take its place.
        chosen = trial.choose(given, provisional)
        columns = {name: own for name, own in columns.items() if name not in self.known.without}
        self.corrections = {name: found for name, found in chosen.items() if name in columns}
        self.errors = {name: columns[name] @ found.amounts for name, found in self.corrections.items()}
        if "offset" in self.errors and not self.trusted.any():  # only differences show, so the median robot is right
            self.errors["offset"] -= np.median(np.unique(self.errors["offset"]))

        applied = {name: found.amounts for name, found in self.corrections.items() if found.applied}
        self.risks = partial(trial.risks, columns, set(applied))
        self.lag_s = usual_lag_s * float(applied.pop("lag", [0])[0])
        self.trend = None
        if self.outline and "shore" in applied:
            self.trend = replace(self.outline, values=self.outline.values * applied["shore"])
        values = raw.values - sum(self.errors[name] for name in applied)
        points = means(self.tracks.places_before(self.lag_s), self.first.starts)
        self.blocks = replace(self.blocks, values=values, points=points)

    def model(self, samples: Samples) -> Model:
        first = self.first
        blocks = self.blocks.select(self.believed)
        if self.known.shoreline:
            pitch_m = self.kernel.reference_m / 2
            edge = shore.water_edge(self.area, self.corner, pitch_m, -first.level / first.spread, blocks)
            blocks = blocks.join(replace(edge, values=edge.values - self.trend.at(edge.points)) if self.trend else edge)
            groups = coarse_to_fine(_native.PointTree(blocks.points))
            for step in (improve_overall,) * 3 + (improve_local,):
                self.kernel = step(self.kernel, blocks, groups)
        held = self._held_out()
        errors = held.errors(self.blocks.values)
        shortfall = float(np.quantile(np.abs(errors) / held.deviations, COVERED[0])) / COVERED[1]
        passes = self.tracks.length_m / self.tracks.pass_m
        jumped = self.tracks.rows[~self.believed.repeat(first.blocks.counts.astype(np.int64))]
        left_out = first.left_out | {"they jumped away from the readings before, after and beside them": jumped}
        return Model(
            corner=self.corner,
            size_m=self.size_m,
            level=first.level,
            spread=first.spread,
            is_depth=self.is_depth,
            usual_confidence=dict(zip(self.tracks.names, first.usual_confidence.tolist(), strict=False)),
            has_datum=bool(self.trusted.any()),
            tracks=self.tracks,
            raw=first.blocks,
            used=self.believed,
            left_out=left_out,
            left_out_points=samples.points[np.concatenate(list(left_out.values()))],
            doubts=self.doubts,
            corrections=self.corrections,
            errors=self.errors,
            risks=self.risks(),
            lag_s=self.lag_s,
            trend=self.trend,
            blocks=blocks,
            tree=_native.PointTree(blocks.points),
            kernel=self.kernel,
            scale=max(shortfall, 1) * (1 + passes**-0.5),  # few passes prove little
            held_out_error=float(np.sqrt(np.mean(errors**2))),
            plain_error=float(np.mean(np.abs(held.differences(self._with_trend())))),
            step_m=max(first.step_m, self.tracks.stride_m, self.area.cell_m),
        )
