import numpy as np
import pytest

from bump_fields import NOISE, ROOM_BASES, BumpField
from fieldswarm.mapping.paper import DRARD_SOE, Bases, Candidates, Measurements, criterion_for
from fieldswarm.papers.exploration.criteria import ExampleCriterion, FeatureCriterion
from fieldswarm.papers.exploration.sparse import HYPERPRIOR

PRECISION = 400.0


def both_forms(bases, variances, design, candidates):
    return (
        ExampleCriterion(bases, variances, design.T @ design, candidates, PRECISION),
        FeatureCriterion(bases, variances, design, candidates, PRECISION),
    )


def fall_in_log_volume(information, row):
    return np.linalg.slogdet(information + PRECISION * np.outer(row, row))[1] - np.linalg.slogdet(information)[1]


@pytest.mark.parametrize("dimensions", [2, 3])
def test_both_forms_give_the_fall_in_log_determinant_also_after_pretended_samples(dimensions):
    random = np.random.default_rng(dimensions)
    bases = Bases(random.uniform(0, 1, (18, dimensions)), 0.25)
    variances = random.uniform(0.1, 2, 18) * (random.random(18) < 0.6)
    design = bases.design(random.uniform(0, 1, (12, dimensions))) * random.uniform(5, 20, (12, 1))
    candidates = Candidates(bases.centres[::2] + random.normal(0, 0.05, (9, dimensions)), np.arange(0, 18, 2))
    forms = both_forms(bases, variances, design, candidates)
    rows = bases.design(candidates.points)
    active = variances > 0
    for pretended in (4, 7, 0):
        assert np.allclose(forms[0].terms(), forms[1].terms())
        for row, basis, *scores in zip(
            rows, candidates.bases, forms[0].scores("measurement"), forms[1].scores("feature"), strict=True
        ):
            kept = [*np.flatnonzero(active), basis]
            information = design[:, kept].T @ design[:, kept] + np.diag([*1 / variances[active], HYPERPRIOR])
            expected = (
                fall_in_log_volume(information[:-1, :-1], row[active]),
                fall_in_log_volume(information, row[kept]),
            )
            assert np.allclose(scores, expected)
        design = np.vstack([design, np.sqrt(PRECISION) * rows[pretended]])
        for form in forms:
            form.pretend(pretended)


def test_far_from_all_data():
    design = 20 * ROOM_BASES.design(np.array([[0.2, 0.2]]))
    for form in both_forms(ROOM_BASES, np.eye(560)[0], design, Candidates.at_centres(ROOM_BASES)):
        variance, evidence, novelty = np.array(form.terms())[:, -1]
        assert np.allclose([variance, evidence], [0, HYPERPRIOR])
        assert form.scores("feature")[-1] == pytest.approx(np.log(1 + PRECISION / HYPERPRIOR))
        as_printed = (evidence - HYPERPRIOR) * (1 + PRECISION * variance) + PRECISION * novelty**2
        assert as_printed == pytest.approx(PRECISION)


def test_exploring_by_the_gain_keeps_lowering_the_error():
    field = BumpField(0)
    candidates = Candidates.at_centres(ROOM_BASES)
    points = list(field.random.uniform(0, 5, (2, 2)))
    errors = []
    values = list(field.read(np.array(points)))
    while len(points) <= 300:
        known = Measurements.of(points, values, NOISE)
        estimate = DRARD_SOE.centrally(ROOM_BASES, known)
        if len(points) % 100 == 0:
            errors.append(field.error(estimate))
        criterion = criterion_for(DRARD_SOE, estimate, known, candidates, NOISE, "feature")
        for _ in range(2):
            goal = int(np.argmax(criterion.scores("feature") + field.random.uniform(0, 1e-6, 560)))
            criterion.pretend(goal)
            points.append(candidates.points[goal])
            values.extend(field.read(candidates.points[[goal]]))
    assert errors[0] > errors[1] > errors[2] and errors[2] < 0.09
