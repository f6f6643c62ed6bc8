import numpy as np
import pytest

from fieldswarm.mapping.base import MappingMethod
from fieldswarm.mapping.hindsight import Hindsight
from fieldswarm.mapping.model import fit
from fieldswarm.swarm.records import Samples
from surveys import SQUARE, lanes, mesh, rms, waves


@pytest.mark.parametrize("per_lane", [60, 600])
def test_hindsight_is_near_a_refit_and_knows_nothing_of_later_samples(per_lane):
    field, cells, points = waves(0), mesh(30), np.vstack([lanes(6, per_lane), lanes(9, per_lane, across=True)])
    robots = np.repeat([0, 1], [6 * per_lane, 9 * per_lane])
    values = field(points) + np.random.default_rng(0).normal(0, 0.03, len(points))
    values[5] = -9999
    samples = Samples(np.arange(len(points), dtype=float), robots, points, values, ("a", "b"))
    hindsight = Hindsight(fit(SQUARE, points, values, robots), samples)
    for count in (6 * per_lane, len(points)):
        mean, deviation = hindsight(count - 1, cells)
        refit = MappingMethod.estimate_map(None, SQUARE, samples.select(slice(count)), Samples(), cells)
        assert rms(mean - field(cells)) == pytest.approx(rms(refit.mean - field(cells)), rel=0.3)
        assert deviation.mean() == pytest.approx(refit.deviation.mean(), rel=0.35)
    assert np.isnan(hindsight(-1, cells)[0]).all()
