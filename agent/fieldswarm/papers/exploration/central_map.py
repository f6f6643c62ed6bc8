"""The map of a finished mission: what the team's estimate converges to, worked out from the log."""

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats
from fieldswarm.config.mission import Mission
from fieldswarm.core.method import MapEstimate
from fieldswarm.papers.exploration.bases import Bases
from fieldswarm.papers.exploration.criteria import Candidates, criterion_for, default_rule
from fieldswarm.papers.exploration.estimators import Estimator
from fieldswarm.papers.exploration.readings import pool_readings, sensor_noise, usable_rows
from fieldswarm.papers.exploration.sparse import covariance_root
from fieldswarm.swarm.records import Samples

CRITERION_LAYER = "D-optimality criterion"
_CHUNK = 1024
# A pruned basis has no variance, so the posterior is surest where nobody has been. With this much added to each
# basis of a plane grid, unexplored ground has the field's own spread.
_UNEXPLORED_VARIANCE = 1 / np.pi


def central_map(estimator: Estimator, mission: Mission, area: Area, samples: Samples, points: Floats) -> MapEstimate:
    bases, noise = Bases.over_area(area, mission.paper.bases), sensor_noise(mission)
    rows = np.column_stack([samples.points, samples.values])
    parts = [usable_rows(rows[samples.robots == robot], mission) for robot in np.unique(samples.robots)]
    known = pool_readings(parts, noise, bases)
    estimate = estimator.centrally(bases, known, max(len(parts), 1))
    assert estimate.gram is not None
    _, root = covariance_root(estimate.gram, estimate.variances + _UNEXPLORED_VARIANCE)
    rule, stop_noise = mission.paper.criterion or default_rule(estimator), noise / mission.paper.readings**0.5
    scores = criterion_for(estimator, estimate, known, Candidates.at_centres(bases), stop_noise, rule).scores(rule)

    mean, deviation, criterion = np.empty((3, len(points)))
    for first in range(0, len(points), _CHUNK):
        chunk = slice(first, first + _CHUNK)
        design = bases.design(points[chunk])
        near = np.flatnonzero(design.any(0))
        mean[chunk] = design @ estimate.weights
        deviation[chunk] = np.linalg.norm(design[:, near] @ root[:, near].T, axis=1)
        criterion[chunk] = scores[design.argmax(1)]
    offset, scale = estimate.units
    figures = {"bases": len(bases), "active_bases": int(np.count_nonzero(estimate.weights)), "measurements": len(known)}
    return MapEstimate(offset + scale * mean, scale * deviation, layers={CRITERION_LAYER: criterion}, figures=figures)
