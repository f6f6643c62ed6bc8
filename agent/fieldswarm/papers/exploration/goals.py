"""Where each robot measures next. Every robot works out the same choices, in turn, from the same facts."""

from collections.abc import Sequence

import msgspec
import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.papers.exploration.bases import Bases
from fieldswarm.papers.exploration.criteria import Candidates, Criterion, Rule

# All unexplored ground scores alike, so among goals this close to the best a robot takes the nearest.
_TIE_SHARE = 0.01


class Report(msgspec.Struct, array_like=True):
    """What a robot tells its team before an estimate."""

    position: Point
    missed: list[int]  # candidates that it lately failed to reach
    held: dict[str, int]  # how many of each robot's samples it has


def drivable_candidates(bases: Bases, grid: InflatedGrid) -> Candidates:
    """The bases' centres, each moved to where a robot fits, if that is near."""
    points = np.array([grid.snap((x, y)) for x, y in bases.centres.tolist()])
    near = np.flatnonzero(np.linalg.norm(points - bases.centres, axis=1) < bases.width)
    return Candidates(points[near], near)


def choose_goals(
    criterion: Criterion,
    rule: Rule,
    candidates: Candidates,
    reports: Sequence[Report],
    turns: int,
    grid: InflatedGrid,
    apart_m: float,
) -> list[int | None]:
    """A candidate for each of the first `turns` robots, `apart_m` from every robot and every other goal."""
    points = candidates.points
    distances_m = np.array([np.linalg.norm(points - report.position, axis=1) for report in reports])
    is_open = distances_m.min(0) > apart_m
    goals: list[int | None] = []
    for report, away_m in zip(reports[:turns], distances_m, strict=False):
        allowed = is_open & grid.reachable(report.position).contains(points)
        allowed &= ~np.isin(np.arange(len(points)), report.missed)
        if not allowed.any():
            goals.append(None)
            continue
        scores = criterion.scores(rule)
        best = allowed & (scores >= (1 - _TIE_SHARE) * scores[allowed].max())
        goal = int(np.where(best, away_m, np.inf).argmin())
        goals.append(goal)
        criterion.pretend(goal)
        is_open &= np.linalg.norm(points - points[goal], axis=1) > apart_m
    return goals
