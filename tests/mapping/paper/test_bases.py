import numpy as np
import pytest

from bump_fields import ROOM_BASES
from fieldswarm import Area
from fieldswarm.mapping.paper import Bases, Measurements

SCATTERED = Bases(np.random.default_rng(0).uniform(0, 3, (40, 2)), 0.4)


def test_the_papers_room_gets_the_papers_bases():
    for bases in (ROOM_BASES, Bases.over_area(Area.rectangle(7, 5))):
        assert len(bases) == 560 and bases.width == pytest.approx(0.25)


def test_bases_follow_the_free_ground_and_strips_cut_the_long_side():
    y, x = np.mgrid[:300, :100]
    area = Area(np.abs(x - y / 3) < 12, (450_000.0, 5_500_000.0), 2.5)
    bases = Bases.over_area(area)
    assert 500 < len(bases) <= 560
    assert bases.design(area.centres(np.argwhere(area.free))).max(1).min() > 0.6
    assert bases.centres[bases.strip(0, 2), 1].max() <= bases.centres[bases.strip(1, 2), 1].min()


@pytest.mark.parametrize("bases", [ROOM_BASES, Bases.over_box((0, 0, 0), (3, 2, 1), 200), SCATTERED])
def test_the_packed_gram_matrix_loses_nothing(bases):
    random = np.random.default_rng(1)
    points = random.uniform(0, 3, (50, bases.centres.shape[1]))
    precisions = random.uniform(1, 9, 50)
    design = bases.design(points)
    assert np.allclose(
        bases.unpack_gram(bases.pack_gram(points, precisions)), design.T * precisions @ design, atol=1e-6
    )


def test_the_packed_gram_matrix_is_small():
    assert len(ROOM_BASES.pack_gram(np.zeros((1, 2)), np.ones(1))) == 55 * 39
    moat = np.pad(np.zeros((396, 396), bool), 2, constant_values=True)
    assert len(Bases.over_area(Area(moat, (0.0, 0.0), 1.0)).pack_gram(np.zeros((1, 2)), np.ones(1))) < 2500


def test_the_readings_of_a_stop_become_one_measurement():
    points = np.array([[-0.4, 1.1], [-0.41, 1.1], [-0.39, 1.1], [-0.4, 1.1], [3, -3]])
    pooled = Measurements.pooled(points, np.array([1.0, 2, 3, 6, 9]), noise=0.2, cell_m=0.5)
    assert np.allclose(pooled.points, [[-0.4, 1.1], [3, -3]])
    assert np.allclose([pooled.values, pooled.noise], [[3, 9], [0.1, 0.2]])
