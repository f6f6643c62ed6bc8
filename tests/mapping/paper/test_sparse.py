import numpy as np
import pytest

from bump_fields import NOISE, ROOM_BASES, BumpField
from fieldswarm import InputError
from fieldswarm.mapping.paper import DRARD_SOE, Bases, Measurements, sparse_bayes, weighted_lasso
from fieldswarm.papers.exploration.sparse import HYPERPRIOR, covariance_root, reweight, unexplained

WHOLE = [slice(None)]
HALVES = [slice(0, 9), slice(9, 18)]


def small_problem(seed):
    random = np.random.default_rng(seed)
    design = random.normal(size=(12, 18)) * random.uniform(1, 4, (12, 1))
    return design, 3 * random.normal(size=12)


def assert_optimal(design, targets, penalties):
    weights = weighted_lasso(design, targets, penalties)
    gradient = (targets - design @ weights) @ design
    active = weights != 0
    assert active.any()
    assert np.allclose(gradient[active], (penalties * np.sign(weights))[active], rtol=1e-4)
    assert (np.abs(gradient) <= penalties * (1 + 1e-4)).all()


@pytest.mark.parametrize("seed", range(10))
def test_the_lasso_is_optimal_with_more_bases_than_samples_and_with_copies(seed):
    design, targets = small_problem(seed)
    design[:, 3] = design[:, 2]
    design[:, 5] = 0
    assert_optimal(design, targets, np.random.default_rng(seed).uniform(0.01, 2, 18))


@pytest.mark.parametrize("samples", [5, 100, 1000])
def test_the_lasso_is_optimal_at_full_size(samples):
    taken = BumpField(0).measure(samples)
    assert_optimal(ROOM_BASES.design(taken.points) / NOISE, taken.values / NOISE, np.linspace(0.5, 2, 560))


@pytest.mark.parametrize("seed", range(5))
def test_after_a_pass_the_weights_are_the_posterior_mean(seed):
    design, targets = small_problem(seed)
    gram = design.T @ design
    moments = targets @ design
    weights, variances = reweight(gram, moments, WHOLE, passes=2)
    active, root = covariance_root(gram, variances)
    assert np.allclose(weights[active], root.T @ root @ moments[active], atol=1e-8)


def test_one_basis_by_hand():
    gram = np.array([[4.0]])
    moments = np.array([8.0])
    assert np.allclose(reweight(gram, moments, WHOLE, passes=1), 1.75)
    assert unexplained(gram, np.array([1.75])) == pytest.approx(0.5)
    assert np.allclose(reweight(gram, moments, WHOLE, 100, hyperprior=0), [[1.875], [3.75]])
    assert np.allclose(reweight(gram, moments, WHOLE, 100), [[1.679806], [1.311553]])


@pytest.mark.parametrize("strips", [WHOLE, HALVES])
@pytest.mark.parametrize("seed", range(5))
def test_the_objective_never_rises(seed, strips):
    design, targets = small_problem(seed)

    def objective(passes):
        _, variances = reweight(design.T @ design, targets @ design, strips, passes)
        parts = [design[:, strip] * variances[strip] @ design[:, strip].T for strip in strips]
        volume = sum(np.linalg.slogdet(np.eye(12) + part)[1] for part in parts)
        return volume + targets @ np.linalg.solve(np.eye(12) + sum(parts), targets) + HYPERPRIOR * variances.sum()

    costs = [objective(passes) for passes in range(1, 8)]
    assert (np.diff(costs) < 1e-9).all() and costs[-1] < costs[0]


@pytest.mark.parametrize("seed", range(5))
def test_twenty_samples_are_better_than_none(seed):
    field = BumpField(seed)
    taken = field.measure(20)
    weights, _ = sparse_bayes(ROOM_BASES.design(taken.points), taken.values, NOISE)
    assert np.linalg.norm(ROOM_BASES.design(ROOM_BASES.centres) @ weights - field.truth) < np.linalg.norm(field.truth)
    assert field.error(DRARD_SOE.centrally(ROOM_BASES, taken.select(slice(0)))) == 1


def test_the_estimate_follows_the_units_of_place_and_value():
    taken = BumpField(0).measure(150)
    far = Bases(ROOM_BASES.centres * 10 + 5e6, ROOM_BASES.width * 10)
    moved = DRARD_SOE.centrally(far, Measurements.of(taken.points * 10 + 5e6, 50 + taken.values * 1e-3, NOISE * 1e-3))
    expected = DRARD_SOE.centrally(ROOM_BASES, taken).predict(ROOM_BASES.centres)
    assert np.allclose((moved.predict(far.centres) - 50) * 1e3, expected, atol=1e-3)


@pytest.mark.parametrize(
    "call",
    [
        lambda: weighted_lasso(np.eye(2), [1, 2, 3], 1),
        lambda: weighted_lasso(np.eye(2), [1, np.nan], 1),
        lambda: weighted_lasso(np.eye(2), [1, 2], [1, -1]),
        lambda: sparse_bayes(np.eye(2), [1, 2], 0),
        lambda: Measurements.of([[0, 0]], [np.inf], 1),
        lambda: DRARD_SOE.centrally(ROOM_BASES, Measurements.of([[0, 0, 0]], [1], 1)),
        lambda: DRARD_SOE.as_team(ROOM_BASES, Measurements.of([[0, 0]], [1], 1), 2, owners=[2]),
    ],
)
def test_bad_arrays_are_refused(call):
    with pytest.raises(InputError):
        call()
