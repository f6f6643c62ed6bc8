from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial.distance import cdist

from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import Hyper, Kernel, coarse_to_fine, predict_last
from fieldswarm.mapping.readings import Blocks


def along_track(points, values, robots):
    odometer_m = np.r_[0, np.hypot(*np.diff(points, axis=0).T).cumsum()]
    ones = np.ones(len(points))
    odometer_m += 1000 * robots
    return Blocks(points, values, robots, odometer_m, odometer_m, ones, ones > 0, 0 * ones, np.sin(points))


@pytest.mark.parametrize("density", [1.0, 0.02])
def test_ten_thousand_updates_equal_a_batch_solve(density):
    random = np.random.default_rng(0)
    size = 203
    count = 10_003
    noise = 0.01
    root = random.normal(size=(size, size))
    mean = random.normal(size=size)
    covariance = root @ root.T / size + 0.1 * np.eye(size)
    rows = random.normal(size=(count, size)) * (random.random((count, size)) < density)
    values = rows @ random.normal(size=size) + random.normal(0, noise**0.5, count)
    posterior = _native.Posterior(mean, covariance)
    posterior.update(rows, values, noise)
    wanted = np.linalg.inv(np.linalg.inv(covariance) + rows.T @ rows / noise)
    wanted_mean = wanted @ (np.linalg.solve(covariance, mean) + values @ rows / noise)
    assert np.abs(posterior.mean() - wanted_mean).max() < 1e-6
    assert posterior.variances() == pytest.approx(wanted.diagonal(), rel=1e-6)
    assert np.abs(posterior.covariance() - wanted).max() < 1e-6 * wanted.max()


def test_the_tree_finds_the_nearest_points():
    points = np.random.default_rng(0).random((500, 2))
    assert (
        _native.PointTree(points).nearest_apart(np.arange(500), 0, np.inf, 5)
        == cdist(points, points).argsort(1)[:, 1:6]
    ).all()


def test_a_search_among_equal_points_finds_others_and_pads_what_is_missing():
    found = _native.PointTree(np.ones((200_000, 2))).nearest_apart(np.arange(200_000), 0, np.inf, 3)
    assert (found >= 0).all() and (found != np.arange(200_000)[:, None]).all()
    assert _native.PointTree(np.eye(2)).around(np.array([[0.0, 0.9, 0.0]]), 1.0, 3).tolist() == [[1, 0, -1]]


def test_the_first_points_in_the_coarse_order_have_few_neighbours_and_lie_far_apart():
    points = np.random.default_rng(0).random((500, 2))
    ranks = (_native.PointTree(points).nearest_coarser(499) >= 0).sum(1)
    assert sorted(ranks) == list(range(500))
    gaps = cdist(points[np.argsort(ranks)], points[np.argsort(ranks)])
    for rank in (1, 2, 10, 200):
        assert gaps[rank, :rank].min() == gaps[rank:, :rank].min(1).max()


def test_both_solvers_agree_with_a_dense_solve():
    random = np.random.default_rng(0)
    points = random.uniform(0, 10, (71, 2))
    values = random.normal(size=70)
    kernel = Kernel.first(points, np.array([10.0, 10.0]), 1.15)
    kernel.local[:] = random.normal(0, 0.5, kernel.local.shape)
    sites = kernel.reading_sites(along_track(points, np.zeros(71), np.zeros(71, int)))
    prior = _native.condition(sites[:, :0], values[:0], sites, True)[1]
    assert np.linalg.eigvalsh(prior).min() > 0
    weights = np.linalg.solve(prior[:70, :70] + np.diag(sites[-1, :70]), prior[70, :70])
    variance = prior[70, 70] - weights @ prior[70, :70]
    assert np.ravel(_native.condition(sites[:, :70], values, sites[:, 70:], False)) == pytest.approx(
        [weights @ values, variance]
    )
    found, left = _native.regress(sites, np.array([[*range(70), -1, 70]]))
    assert found[0] == pytest.approx([*weights, 0], abs=1e-8)
    assert left[0] == pytest.approx(variance + sites[-1, 70])


def test_the_derivatives_by_each_hyperparameter_equal_finite_differences():
    random = np.random.default_rng(0)
    nudge = 1e-5
    points = random.uniform(0, 10, (75, 2))
    values = random.normal(size=75)
    readings = along_track(np.sort(points, 0) + random.random((75, 2)), values, np.arange(75) % 2)
    kernel = Kernel.first(points, np.array([10.0, 10.0]), 1.15)
    groups = coarse_to_fine(_native.PointTree(readings.points))
    kernel.overall[Hyper.POSITION] = -2
    kernel.local[0] = random.normal(0, 0.5, kernel.local.shape[1])
    found = np.array(_native.linearise(kernel.reading_sites(readings), values, groups))
    nudged = [replace(kernel, overall=kernel.overall + step) for step in nudge * np.eye(len(kernel.overall))]
    nudged += [replace(kernel, local=kernel.local + step[:, None]) for step in nudge * np.eye(len(kernel.local))]
    at, *beside = (np.array(predict_last(each.reading_sites(readings), values, groups)) for each in (kernel, *nudged))
    assert found[:, 0] == pytest.approx(at)
    chain = np.vstack(kernel.chain_rule())
    for rates, moved in zip(chain, beside, strict=True):
        assert rates @ found[:, 1:] == pytest.approx((moved - at) / nudge, rel=1e-3, abs=1e-4)


def test_a_running_rank_equals_a_sort_of_each_window():
    values = np.random.default_rng(0).integers(-3, 9, 200).astype(float)
    windows = np.sort(np.lib.stride_tricks.sliding_window_view(np.pad(values, 6), 13))
    assert (_native.running_rank(values, 6, 9) == windows[:, 9]).all()
