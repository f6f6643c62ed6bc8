import numpy as np
import pytest
from scipy.interpolate import griddata

from fieldswarm import Area, FieldMap, InputError
from fieldswarm.mapping import field_map
from surveys import SQUARE, half_rough, lanes, mesh, rms, waves

CELLS = mesh(40)


def mapped(points, values, area=SQUARE):
    result = FieldMap(area)
    result.add(points, values)
    return result


def scattered(field, count, noise=0.05, seed=0):
    random = np.random.default_rng(seed)
    points = random.uniform(0, 100, (count, 2))
    return points, field(points) + random.normal(0, noise, count)


def test_an_empty_map_knows_nothing():
    mean, deviation = FieldMap(SQUARE).predict([[1, 2]])
    assert (mean[0], deviation[0]) == (0, np.inf)


def test_one_sample_gives_its_value_and_doubt_that_grows_with_distance():
    mean, deviation = mapped([10, 10], 7.5).predict([[10, 10], [30, 30], [90, 90], [900, 900]])
    assert mean == pytest.approx(7.5)
    assert (np.diff(deviation) > 0).all()


@pytest.mark.parametrize("level", [0.0, 0.1, -5e4])
@pytest.mark.parametrize("points", [lanes(4, 30), lanes(1, 200), np.full((3000, 2), 5.0), lanes(2, 9) + 500])
def test_a_constant_field_on_any_track(points, level):
    mean, deviation = mapped(points, np.full(len(points), level)).predict(CELLS)
    assert mean == pytest.approx(level, abs=1e-9)
    assert np.isfinite(deviation).all()


def test_it_beats_cubic_interpolation_and_knows_its_error():
    field = half_rough(0)
    points = lanes(14, 60)
    values = field(points) + np.random.default_rng(0).normal(0, 0.05, len(points))
    mean, deviation = mapped(points, values).predict(CELLS)
    errors = mean - field(CELLS)
    cubic = griddata(points, values, CELLS, "cubic") - field(CELLS)
    inside = np.isfinite(cubic)
    west = CELLS[:, 0] < 45
    assert rms(errors[inside]) < rms(cubic[inside])
    assert 0.9 < np.mean(np.abs(errors) < 1.96 * deviation) < 0.995
    assert deviation[west].mean() < 0.5 * deviation[CELLS[:, 0] > 70].mean()


def test_units_and_offsets_change_nothing():
    points, values = scattered(waves(0), 300)
    far = Area(SQUARE.free, (4e5, 5e6), SQUARE.cell_m * 10)
    mean, deviation = mapped(points * 10 + far.origin, 5e-5 + 1e-7 * values, far).predict(CELLS * 10 + far.origin)
    wanted_mean, wanted_deviation = mapped(points, values).predict(CELLS)
    assert (mean - 5e-5) * 1e7 == pytest.approx(wanted_mean, abs=1e-3)
    assert deviation * 1e7 == pytest.approx(wanted_deviation, abs=1e-3)


def test_more_samples_keep_sharpening_the_map():
    field = waves(1, shortest_m=1.5, slope=0.7)
    errors = [rms(mapped(*scattered(field, n)).predict(CELLS)[0] - field(CELLS)) for n in (1500, 6000, 24_000)]
    assert errors[2] < 0.85 * errors[1] < 0.85**2 * errors[0]


def test_updates_between_refits_are_nearly_as_good_as_a_refit(monkeypatch):
    field = waves(2)
    points, values = scattered(field, 600)
    order = np.argsort(np.hypot(*(points - 50).T))[::-1]  # the last samples fill a hole in the middle
    points = points[order]
    values = values[order]
    hole = np.hypot(*(CELLS - 50).T) < 18
    refitted = mapped(points, values).predict(CELLS)
    growing = mapped(points[:530], values[:530])
    before = growing.predict(CELLS)
    monkeypatch.setattr(field_map, "fit", None)
    for point, value in zip(points[530:], values[530:], strict=True):
        growing.add(point, value)
        mean, deviation = growing.predict(CELLS)
    errors = [rms((each - field(CELLS))[hole]) for each in (before[0], mean, refitted[0])]
    assert errors[1] < min(0.5 * errors[0], 1.3 * errors[2])
    assert deviation[hole].mean() < 0.5 * before[1][hole].mean()
    assert np.array_equal(growing.predict(CELLS[::-1])[0][::-1], mean)


def test_a_tile_that_was_dropped_for_room_is_rebuilt_exactly(monkeypatch):
    points, values = scattered(waves(2), 440)

    def result():
        growing = mapped(points[:400], values[:400])
        for first in range(400, 440, 10):
            growing.predict(CELLS)
            growing.add(points[first : first + 10], values[first : first + 10])
        return np.array(growing.predict(CELLS))

    roomy = result()
    monkeypatch.setattr(field_map, "MOST_POSTERIORS", 2)
    assert result() == pytest.approx(roomy)


def test_a_dropout_between_refits_does_not_dent_the_map():
    growing = mapped(*scattered(lambda points: 20 + waves(2)(points), 500))
    before = growing.predict([50, 50])[0]
    growing.add([50, 50], 0.0)
    assert growing.predict([50, 50])[0] == pytest.approx(before, abs=0.05)


@pytest.mark.parametrize(
    ("points", "values", "message"),
    [
        ([[1, 2, 3]], [1], "rows of"),
        ([[1, 2], [3, 4]], [1], "2 points and 1 values"),
        ([[1, 2], [3, 4]], [1, np.nan], "`values`.*row 1"),
        ([[1, 2], [3, 4]], np.ma.masked_equal([1, -9999], -9999), "`values`.*row 1"),
        ([[np.inf, 2]], [1], "`points`.*row 0"),
        ([[1, 2], [3]], [1, 2], "array of numbers"),
        ([[1, 2]], ["deep"], "array of numbers"),
    ],
)
def test_bad_samples_are_refused_whole(points, values, message):
    growing = mapped([5, 5], 1.0)
    with pytest.raises(InputError, match=message):
        growing.add(points, values)
    assert len(growing) == 1


def test_the_limit_on_samples_is_stated(monkeypatch):
    monkeypatch.setattr(field_map, "MAX_SAMPLES", 10)
    with pytest.raises(InputError, match="at most 10 samples"):
        mapped(np.ones((11, 2)), np.ones(11))
