"""A sounder's faults, and what a surveyor knows, on a made-up bed."""

import math
from dataclasses import replace

import numpy as np
import pytest
from scipy.signal import lfilter

from beds import Bed, bowl
from fieldswarm import Area, simulate
from fieldswarm.area.grid import free_centres
from fieldswarm.config.mission import SensorTable
from fieldswarm.config.world import Fault
from fieldswarm.desktop.formats.areas import read_grid
from fieldswarm.desktop.simulation.sensor_faults import SensorFaults
from fieldswarm.mapping.estimate import Known, estimate_map
from fieldswarm.swarm.records import Samples
from fieldswarm_bridge.protocols import Reading
from missions import scenario
from surveys import SQUARE, as_grid, lanes, mesh, rms, waves

DEPTH = SensorTable(name="depth", unit="m", period_s=1)
CELLS = mesh(40)
CORNERS = np.vstack([lanes(14, 2), lanes(4, 2, across=True)[::-1]])
ALONG_M = np.r_[0, np.hypot(*np.diff(CORNERS, axis=0).T).cumsum()]
TRACK = np.column_stack([np.interp(np.arange(ALONG_M[-1]), ALONG_M, side) for side in CORNERS.T])  # at 1 m/s
TIMES_S = np.arange(len(TRACK), dtype=float)
NOISE = np.random.default_rng(0).normal(0, 0.04, len(TRACK))


def bed(points):
    return 8 + 1.5 * waves(4, shortest_m=10)(points)


CLEAN = bed(TRACK) + NOISE


def mapped(values, rows=slice(None), points=CELLS, known=None, robots=0 * TIMES_S, **columns):
    samples = Samples(TIMES_S, robots.astype(int), TRACK, values, ("a", "b", "c"), **columns)
    return estimate_map(DEPTH, SQUARE, samples.select(rows), points, known or Known())


def spoilt(**fault):
    sensor = SensorFaults([Fault(**fault)], 0, 1, len(TRACK))
    steps = np.gradient(TRACK, axis=0)
    rows = zip(TIMES_S, bed(TRACK), NOISE, steps, strict=True)
    noisy = "share" in fault
    values = [sensor.spoil(Reading(t, v + n * noisy), math.atan2(y, x)).value for t, v, n, (x, y) in rows]
    return np.array(values) + NOISE * (not noisy)


def error(result):
    return rms(result.mean - bed(CELLS))


def coverage(result):
    return np.mean(np.abs(result.mean - bed(CELLS)) <= 1.96 * result.deviation)


@pytest.fixture(scope="module")
def clean():
    return mapped(CLEAN)


def test_a_clean_survey_gets_no_warning(clean):
    assert clean.warnings == ()
    assert clean.surveyed.all() and clean.figures["surveyed_share"] == 1


@pytest.mark.parametrize("kind", ["stuck", "zeros", "double-echo", "lost-bottom", "weeds", "bad-runs"])
def test_runs_of_bad_readings_are_left_out(kind):
    values = spoilt(kind=kind, share=0.06)
    good = values == CLEAN
    result = mapped(values)
    assert 0.02 < np.mean(~good) < 0.15
    assert error(result) < 1.2 * error(mapped(CLEAN, good))
    assert coverage(result) > 0.88
    assert np.mean(result.rejected == good) < 0.005
    assert "left out of the map" in result.warnings[0]


@pytest.mark.parametrize(
    ("fault", "figure", "size"),
    [
        ({"kind": "lag", "value": 2.0}, "lag_s", 2.0),
        ({"kind": "tide", "value": 0.3, "period_s": 2500.0}, "tide_range", 0.6),
        ({"kind": "heading-error", "value": 0.3}, "heading_error", 0.3),
    ],
)
def test_a_systematic_error_is_measured_and_corrected(clean, fault, figure, size):
    result = mapped(spoilt(**fault))
    assert result.figures[figure] == pytest.approx(size, rel=0.2)
    assert error(result) < 1.2 * error(clean)
    assert coverage(result) > 0.88
    assert sum("corrected" in line for line in result.warnings) == 1 and result.rejected.sum() <= 2


def test_a_slow_sensor_is_taken_for_a_late_one_and_its_blur_is_covered():
    result = mapped(spoilt(kind="slow-response", value=3.0))
    assert result.figures["lag_s"] == pytest.approx(2.5, rel=0.3)  # the mean delay, at one reading a second
    assert error(result) < 0.5 * rms(spoilt(kind="slow-response", value=3.0) - bed(TRACK))
    assert coverage(result) > 0.88


def test_a_steady_level_is_taken_at_its_word():
    values = spoilt(kind="tide", value=0.3, period_s=2500.0)
    assert "tide_range" not in mapped(values, known=Known(steady_level=True)).figures


def test_one_pass_cannot_show_a_tide():
    assert "tide_range" not in mapped(CLEAN + TIMES_S / 50, slice(100)).figures


def test_a_trusted_log_is_the_datum(clean):
    robots = TIMES_S // 700
    result = mapped(CLEAN + 0.5 * (robots != 2), robots=robots, known=Known(trusted=("c",)))
    assert list(result.figures["offsets"].values()) == pytest.approx([0.5, 0.5, 0], abs=0.04)
    assert error(result) < 1.1 * error(clean)


def test_errors_of_position_on_slopes_are_not_taken_for_offsets():
    random = np.random.default_rng(3)
    robots = TIMES_S // 700
    wander = np.column_stack(
        [np.convolve(random.normal(0, 1 / 30**0.5, len(TRACK)), np.ones(30), "same") for _ in "xy"]
    )
    result = mapped(bed(TRACK + wander) + NOISE, robots=robots)
    assert "offsets" not in result.figures
    assert coverage(result) > 0.88


def test_the_sensors_own_confidence_counts(clean):
    unsure = (TIMES_S // 40 % 9 == 3) * 1.0
    result = mapped(CLEAN + np.convolve(unsure, np.ones(9) / 9, "same") * unsure, confidence=1 - 0.9 * unsure)
    assert (result.rejected == unsure).all()
    assert "little confidence" in result.warnings[0]
    assert not mapped(CLEAN, confidence=0 * TIMES_S).rejected.any()


@pytest.mark.parametrize("readings", [1, 3, 8])
def test_a_rock_is_listed_and_covered(readings):
    values = CLEAN.copy()
    values[750 : 750 + readings] = 3 + NOISE[:readings]
    result = mapped(values, points=TRACK[750:751])
    assert abs(result.mean[0] - 3) < max(0.5, 1.5 * result.deviation[0])
    (hazard,) = result.figures["hazards"]
    assert hazard["value"] == pytest.approx(3, abs=0.2)
    assert math.dist((hazard["x_m"], hazard["y_m"]), TRACK[750]) < readings


def test_an_echo_whose_end_is_hidden_at_a_break_is_left_out():
    values = CLEAN.copy()
    rows = (TIMES_S < 780) | (TIMES_S > 800)
    values[750:780] *= 2
    assert (mapped(values, rows).rejected == (values != CLEAN)[rows]).all()


def test_real_mountains_are_no_fault(shared):
    terrain = Bed(read_grid(shared / "data/fields/srtm_n17e073.asc"))
    for seed in range(4):
        samples = terrain.survey(seed, 6 + 3 * seed).samples
        assert estimate_map(DEPTH, terrain.area, samples, CELLS).rejected.mean() < 0.005


def test_a_channel_with_sheer_walls_is_kept():
    assert np.mean(mapped(CLEAN + 3 * (np.abs(TRACK[:, 0] - 45) < 8)).rejected) < 0.005


@pytest.mark.parametrize("count", [1, 10, 60, 100, 400])
def test_ground_far_from_the_samples_is_uncertain_and_not_surveyed(count):
    result = mapped(CLEAN, slice(count))
    assert coverage(result) > 0.85
    assert not result.surveyed[CELLS[:, 1] > 50].any()
    assert result.figures["surveyed_share"] < 0.35
    assert "was surveyed" in result.warnings[-1]


def test_the_shoreline_has_no_depth_and_nothing_has_less():
    def dish(points):
        return 5 * (1 - ((points - 50) ** 2).sum(1) / 45**2)

    pond = Area((dish(mesh(100)) > 0).reshape(100, 100), (0.0, 0.0), 1.0)
    cells = CELLS[dish(CELLS) > 0]
    inner = dish(TRACK) > 3
    samples = Samples(TIMES_S, np.zeros(len(TRACK), int), TRACK, np.minimum(dish(TRACK), 3) + NOISE, ("a",)).select(
        inner
    )
    plain, shore = (estimate_map(DEPTH, pond, samples, cells, Known(shoreline=given)) for given in (False, True))
    rim = dish(cells) < 0.5
    assert plain.mean[rim].mean() > 0.8 > 0.5 > shore.mean[rim].mean()
    assert shore.mean.min() >= 0


def test_the_deviation_of_a_sum_matches_its_errors():
    halves = np.array([CELLS[:, 0] < 50, CELLS[:, 0] > 50]) * 1.0
    track = lanes(6, 40)
    scores = []
    for seed in range(12):
        field = waves(seed, shortest_m=6, slope=0.8)
        samples = Samples(TIMES_S[:240], np.zeros(240, int), track, 8 + field(track) + NOISE[:240], ("a",))
        result = estimate_map(DEPTH, SQUARE, samples, CELLS)
        scores += list(halves @ (result.mean - 8 - field(CELLS)) / result.deviation_of_sums(halves))
    assert 0.5 < rms(scores) < 1.3


def test_adaptive_goes_back_over_what_might_be_a_rock():
    line = lanes(3, 50)
    values = bed(line) + NOISE[:150]
    values[74:77] = 2 + NOISE[:3]
    earlier = Samples(TIMES_S[:150], np.zeros(150, int), line, values, ("old",))
    tables = {"mission": {"method": "adaptive", "duration_s": 200}, "sensor": {"name": "depth"}}
    run = simulate(
        replace(scenario(SQUARE, fleet={"speed_m_s": 2.0}, **tables), fields=(as_grid(bed),), earlier=earlier)
    )
    assert np.hypot(*(run.samples.points - line[75]).T).min() < 2.1


def river(points):
    return (4 + 0.3 * waves(1, 30)(points)) * (1 - ((points[:, 1] - 50 - 20 * np.sin(points[:, 0] / 15)) / 14) ** 2)


BANKS = Area((river(mesh(100)) > 0).reshape(100, 100), (0.0, 0.0), 1.0)
RIVER_CELLS = CELLS[river(CELLS) > 0]


def river_survey(lanes_m):
    x = np.concatenate([np.arange(100.0)[:: (-1) ** lane] for lane in range(len(lanes_m))])
    track = np.c_[x, 50 + 20 * np.sin(x / 15) + np.repeat(lanes_m, 100)]
    return Samples(TIMES_S[: len(x)], np.zeros(len(x), int), track, river(track) + NOISE[: len(x)], ("a",))


def test_a_bed_that_shoals_to_its_outline_is_followed_beyond_the_outer_tracks():
    maps = [estimate_map(DEPTH, area, river_survey([-7, -2, 3, 8]), RIVER_CELLS).mean for area in (BANKS, SQUARE)]
    assert rms(maps[0] - river(RIVER_CELLS)) < 0.9 * rms(maps[1] - river(RIVER_CELLS))


def test_a_wandering_position_is_covered_and_not_taken_for_another_fault():
    pond = Bed(bowl(2))
    true = pond.survey(2, 16).samples
    wander_m = lfilter([0.18], [1, -0.933], np.random.default_rng(0).normal(size=true.points.shape), axis=0)
    result = estimate_map(DEPTH, pond.area, replace(true, points=true.points + wander_m), free_centres(pond.area))
    assert result.warnings == ()
    assert np.mean(np.abs(result.mean - pond.grid.values[pond.area.free]) < 1.96 * result.deviation) > 0.88


def test_lanes_driven_in_order_across_a_channel_are_not_taken_for_a_tide():
    samples = river_survey(np.linspace(-9, 9, 12))
    wander_m = lfilter([0.036], [1, -0.933], np.random.default_rng(1).normal(size=samples.points.shape), axis=0)
    result = estimate_map(DEPTH, BANKS, replace(samples, points=samples.points + wander_m), RIVER_CELLS)
    assert "tide_range" not in result.figures
    assert np.mean(np.abs(result.mean - river(RIVER_CELLS)) < 1.96 * result.deviation) > 0.88
