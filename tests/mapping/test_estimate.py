import json
from dataclasses import replace

import numpy as np
import pytest

from fieldswarm.config.mission import SensorTable
from fieldswarm.mapping.estimate import Known, estimate_map
from fieldswarm.swarm.records import Samples
from surveys import SQUARE, lanes, mesh, plumes, rms, waves

GAS = SensorTable(name="gas", period_s=1)
CELLS = mesh(40)
NOISE = 0.05
TRACKS = [lanes(7, 50), lanes(6, 50, across=True), lanes(4, 50)]
POINTS = np.vstack(TRACKS)
ROBOTS = np.repeat([0, 1, 2], list(map(len, TRACKS)))


def depth(points):
    return 8 + waves(3, shortest_m=20)(points)


def readings(field=depth):
    return field(POINTS) + np.random.default_rng(0).normal(0, NOISE, len(POINTS))


def mapped(values, points=CELLS):
    samples = Samples(np.arange(len(values), dtype=float), ROBOTS, POINTS, values, ("a", "b", "c"))
    return estimate_map(GAS, SQUARE, samples, points)


def error(result):
    return rms(result.mean - depth(CELLS))


@pytest.fixture(scope="module")
def clean():
    return mapped(readings())


def test_clean_readings_are_all_believed(clean):
    assert not clean.rejected.any()
    assert "offsets" not in clean.figures
    assert clean.figures["sensor_noise"] == pytest.approx(NOISE, rel=0.2)
    assert clean.figures["crossovers"] >= 6 * 11
    assert NOISE < clean.figures["crossover_difference"] < 2 * NOISE
    assert NOISE < clean.figures["cross_validated_error"] < 3 * rms([NOISE, error(clean)])


@pytest.mark.parametrize("share", [0.002, 0.02, 0.1])
@pytest.mark.parametrize("code", [0.0, -9999.0])
def test_dropouts_are_rejected(clean, share, code):
    lost = np.random.default_rng(1).random(len(POINTS)) < share
    lost[100] = True
    result = mapped(np.where(lost, code, readings()))
    assert (result.rejected == lost).all()
    assert error(result) < 1.2 * error(clean)


def test_a_long_run_of_dropouts_is_rejected(clean):
    lost = np.zeros(len(POINTS), bool)
    lost[[*range(60, 80), 200, 410, 555, 700]] = True
    assert (mapped(np.where(lost, 0.0, readings())).rejected == lost).all()


def test_spikes_of_any_size_do_little_harm(clean):
    random = np.random.default_rng(2)
    spikes = (random.random(len(POINTS)) < 0.03) * random.normal(0, 3, len(POINTS))
    result = mapped(readings() + spikes)
    assert result.rejected[np.abs(spikes) > 1.5].all()
    assert error(result) < 1.2 * error(clean)


@pytest.mark.parametrize("width_m", [1.2, 2.0, 4.0])
def test_a_real_narrow_peak_is_kept(width_m):
    top = POINTS[75]
    values = readings(lambda points: depth(points) + 5 * np.exp(-((points - top) ** 2).sum(1) / (2 * width_m**2)))
    result = mapped(values, top[None])
    assert not result.rejected.any()
    assert result.mean[0] - depth(top[None])[0] > 3


def test_a_plume_and_a_cliff_are_kept():
    assert not mapped(readings(plumes(0))).rejected.any()
    assert not mapped(readings(lambda points: 5.0 * (points.sum(1) > 90))).rejected.any()


def test_a_coarse_sensor_and_one_that_reads_zero_in_clean_air_are_believed():
    assert not mapped(np.round(readings() / 2)).rejected.any()
    assert not mapped(np.maximum(readings(plumes(1)) - 0.5, 0)).rejected.any()


def test_one_robots_offset_is_learnt(clean):
    result = mapped(readings() + 0.4 * (ROBOTS == 1))
    assert list(result.figures["offsets"].values()) == pytest.approx([0, 0.4, 0], abs=0.03)
    assert result.figures["crossover_difference"] == pytest.approx(0.4, abs=0.04)
    assert result.figures["crossover_difference_without_offsets"] < 2 * NOISE
    assert error(result) < 1.05 * error(clean)


def test_errors_shared_along_a_track_do_not_make_the_map_overconfident():
    drift = np.convolve(np.random.default_rng(3).normal(0, 0.3 / 8**0.5, len(POINTS)), np.ones(8), "same")
    result = mapped(readings() + drift)
    assert error(result) < 0.75 * drift.std()
    assert np.mean(np.abs(result.mean - depth(CELLS)) < 1.96 * result.deviation) > 0.88


@pytest.mark.parametrize("per_lane", [60, 600])
def test_hindsight_is_near_a_refit_and_knows_nothing_of_later_samples(per_lane):
    field = waves(0)
    cells = mesh(30)
    points = np.vstack([lanes(6, per_lane), lanes(9, per_lane, across=True)])
    robots = np.repeat([0, 1], [6 * per_lane, 9 * per_lane])
    values = field(points) + np.random.default_rng(0).normal(0, 0.03, len(points))
    values[5] = -9999
    samples = Samples(np.arange(len(points), dtype=float), robots, points, values, ("a", "b"))
    hindsight = estimate_map(GAS, SQUARE, samples, cells).hindsight
    for count in (6 * per_lane, len(points)):
        mean, deviation = hindsight(count - 1, cells)
        refit = estimate_map(GAS, SQUARE, samples.select(slice(count)), cells)
        assert rms(mean - field(cells)) == pytest.approx(rms(refit.mean - field(cells)), rel=0.3)
        assert np.mean(np.abs(mean - field(cells)) < 1.96 * deviation) > 0.88
        assert deviation.mean() < 2 * rms(mean - field(cells))
    assert np.isnan(hindsight(-1, cells)[0]).all()


@pytest.mark.parametrize("seed", range(100))
def test_any_log_gives_a_finite_map(seed):
    random = np.random.default_rng(seed)

    def pick(*options):
        return options[random.integers(len(options))]

    count = pick(1, 2, 3, 11, 12, 13, 25, 61, 300, 300, 3600 if seed % 10 == 0 else 100)
    along = np.linspace(0, 100, count)
    noise = random.normal(size=count)
    walk = 50 + random.normal(0, 1, (count, 2)).cumsum(0)
    points = pick(
        walk, walk.round(-1), walk + 1e4, 0 * walk, np.c_[along, 0 * along], random.uniform(0, 100, (count, 2))
    )
    values = pick(5 + noise, 0 * noise, 3 + 0 * noise, noise.round(), 1e25 * noise, 9 + along / 9 + noise / 1e9)
    values = np.where(
        np.sin(along * pick(0.3, 9)) > pick(2, 0.9, 0), pick(0, -9999, 2 * values, 80 + 9 * noise), values
    )
    times_s = pick(along, 0 * along, along.round(-1), along[::-1], np.full(count, np.nan), along + 1e6 * (along > 50))
    robots = pick(0, 2, np.arange(count) % 3, np.arange(count) // 2, np.arange(count)) + np.zeros(count, int)
    confidence = pick(np.empty(0), 0 * along, random.random(count), 1.0 * (along > 95))
    names = tuple(map(str, range(robots.max() + 1)))
    samples = Samples(times_s, robots, points, values, names, confidence=confidence)
    area = pick(SQUARE, replace(SQUARE, free=np.tri(100, dtype=bool)))
    known = pick(Known(), Known(trusted=("0",)), Known(shoreline=True, steady_level=True))
    with np.errstate(all="raise", under="ignore"):
        result = estimate_map(SensorTable(name=pick("depth", "gas"), period_s=1), area, samples, mesh(6), known)
        volume = result.deviation_of_sums(np.ones((1, 36)))
    assert np.isfinite(np.r_[result.mean, result.deviation, volume]).all()
    assert not result.rejected.all()
    json.dumps(result.figures, allow_nan=False)
