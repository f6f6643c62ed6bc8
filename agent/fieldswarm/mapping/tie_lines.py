"""Sends a robot whose sensor may be off along a short stretch of a peer's track, to compare readings.

Routes that leave the least doubt never cross, so without this an offset could pass for a slope of the field.
"""

import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.mapping.model import Model
from fieldswarm.mapping.probes import lane_variances
from fieldswarm.mapping.survey import Survey
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length, split

TOLERATED = 0.04  # what a doubtful offset may add to the variance between lanes
STRIDES = 3  # along the peer's track
MOST_DETOUR = 2.0  # spacings


def doubted_robot(model: Model, survey: Survey, spacing_m: float, stride_m: float) -> str:
    """The robot that most needs a tie line, or nothing."""
    risks = model.offset_doubts * np.bincount(survey.robots) / len(survey.robots)
    worst = int(risks.argmax())
    return (
        survey.names[worst] if risks[worst] > TOLERATED * lane_variances(model.kernel, spacing_m, stride_m)[0] else ""
    )


def with_tie_line(
    route: list[Point], stretch_m: tuple[float, float], name: str, survey: Survey, grid: InflatedGrid, spacing_m: float
) -> list[Point]:
    """The route with the cheapest tie line that leaves it within a stretch, if that is cheap enough."""
    robots, last_m = survey.robots, min(stretch_m[1], length(route)) - spacing_m
    lines = np.flatnonzero((robots[:-STRIDES] == robots[STRIDES:]) & (robots[STRIDES:] != survey.names.index(name)))
    if last_m <= stretch_m[0] or not len(lines):
        return route
    starts, ends = survey.points[np.r_[lines, lines + STRIDES]], survey.points[np.r_[lines + STRIDES, lines]]
    lengths_m = np.hypot(*(ends - starts).T)
    best, least_m = route, length(route) + MOST_DETOUR * spacing_m
    for leaves_m in np.linspace(stretch_m[0], last_m, 12).tolist():
        before, after = split(route, leaves_m)[0], split(route, leaves_m + spacing_m)[1]
        line = (np.hypot(*(starts - before[-1]).T) + lengths_m + np.hypot(*(ends - after[0]).T)).argmin()
        (a, b), (c, d) = starts[line].tolist(), ends[line].tolist()
        ways = [grid.route(*pair) for pair in ((before[-1], (a, b)), ((a, b), (c, d)), ((c, d), after[0]))]
        detoured = before + [point for way in ways for point in (way or [])[1:]] + after[1:]
        if all(ways) and length(detoured) < least_m:
            best, least_m = detoured, length(detoured)
    return best
