import numpy as np
import pytest

from fieldswarm import InputError
from fieldswarm.patrol.filters import exact_krls, klms, krls, threshold_krls


def kernel(a, b, bandwidth=10.0):
    return np.exp(-((a[:, None] - b) ** 2).sum(2) / (2 * bandwidth**2))


def batch(inputs, values, probes, regulariser=1.0):
    gains = np.linalg.solve(kernel(inputs, inputs) + regulariser * np.eye(len(inputs)), kernel(inputs, probes))
    return values @ gains, 1 - (gains * kernel(inputs, probes)).sum(0)


def samples(count, seed=0):
    random = np.random.default_rng(seed)
    inputs = random.uniform(0, 50, (count, 2))
    return inputs, 5 + 2 * np.sin(inputs / 8).prod(1) + random.normal(0, 0.3, count)


PROBES, _ = samples(100, seed=9)


@pytest.mark.parametrize("count", [0, 1, 7, 8, 9, 300])
def test_exact_krls_is_kernel_ridge_regression(count):
    inputs, values = samples(count)
    exact = exact_krls(2, 10, regulariser=0.1, capacity=300)
    exact.update(inputs, values)
    assert np.allclose(exact.predict(PROBES), batch(inputs, values, PROBES, 0.1), atol=1e-9)


@pytest.mark.parametrize("make", [lambda: krls(2, 10, budget=100), lambda: threshold_krls(2, 10, 1e-4)])
def test_a_sparse_dictionary_stays_near_the_exact_answer(make):
    inputs, values = samples(1500)
    order = np.argsort(inputs[:, 0])  # a robot meets the ground bit by bit
    sparse = make()
    sparse.update(inputs[order], values[order])
    (mean, variance) = sparse.predict(PROBES)
    (exact_mean, exact_variance) = batch(inputs, values, PROBES)
    assert len(sparse) < 300
    assert np.abs(mean - exact_mean).max() < 0.03 and np.abs(variance - exact_variance).max() < 0.003


def test_a_budget_follows_a_drifting_field_for_a_hundred_thousand_steps():
    places, _ = samples(100_000)
    inputs = np.column_stack([places, np.arange(len(places)) / 300])

    def field(rows):
        return 2 * np.sin(rows[:, 0] / 12 + rows[:, 2] / 15)

    budget = krls(3, 10, budget=120, time_input=2)
    budget.update(inputs, field(inputs))
    now = np.column_stack([PROBES, np.full(len(PROBES), inputs[-1, 2])])
    assert len(budget) == 120 and np.std(budget.predict(now)[0] - field(now)) < 0.1


def test_klms_by_hand_and_on_a_budget():
    plain = klms(2, 10, budget=200)
    plain.update([[0, 0], [0, 0]], [5, 5])
    assert np.allclose(plain.predict([[0, 0], [10, 0]]), [[1.8, 1.8 * np.exp(-0.5)], [0, 1 - np.exp(-1)]])
    inputs, values = samples(5000)
    plain.update(inputs, values)
    assert len(plain) == 200 and np.std(plain.predict(inputs[-200:])[0] - values[-200:]) < 0.6 * values.std()


@pytest.mark.parametrize(
    "call",
    [
        lambda: krls(2, 0),
        lambda: krls(2, 1, budget=0),
        lambda: krls(2, 1, time_input=2),
        lambda: klms(2, 1, step_size=3),
        lambda: exact_krls(2, 1, capacity=10**6),
        lambda: krls(2, 1).update([1, 2, 3], 1),
        lambda: krls(2, 1).update([1, 2], np.nan),
        lambda: krls(2, 1).update([[1, 2]], [1, 2]),
        lambda: krls(2, 1).predict([np.inf, 0]),
        lambda: exact_krls(2, 1, capacity=5).update(*samples(6)),
    ],
)
def test_bad_input_is_refused(call):
    with pytest.raises(InputError):
        call()
