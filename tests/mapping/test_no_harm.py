"""What is real stays in the map, nothing is corrected without cause, and the surveyor has the last word."""

from dataclasses import replace

import numpy as np
import pytest

from fieldswarm import simulate
from fieldswarm.config.mission import SensorTable
from fieldswarm.desktop.formats.logs import read_logs
from fieldswarm.desktop.runs.result import estimate_at
from fieldswarm.mapping import estimate
from fieldswarm.mapping.blend import Blend
from fieldswarm.mapping.estimate import Known, estimate_map
from fieldswarm.swarm.records import Samples
from surveys import SQUARE, lanes, mesh, plumes, rms, waves

DEPTH = SensorTable(name="depth", unit="m", period_s=1)
FIELD = SensorTable(name="field", unit="nT", period_s=1)
CELLS = mesh(50)
TRACK = np.vstack([lanes(12, 100), lanes(3, 100, across=True)])
TIMES_S = np.arange(len(TRACK), dtype=float)
BED = 8 + waves(3, shortest_m=20)(TRACK) + np.random.default_rng(0).normal(0, 0.03, len(TRACK))
CORRECTED = {"offsets", "tide_range", "lag_s", "heading_error"}


def mapped(values, points=TRACK, sensor=DEPTH, known=None, **columns):
    samples = Samples(TIMES_S, np.zeros(len(TRACK), int), TRACK, values, ("a",), **columns)
    return estimate_map(sensor, SQUARE, samples, points, known or Known())


def with_echoes(values):
    values = values.copy()
    for first in (110, 520, 905):
        values[first : first + 30] *= 1.4
    return values


@pytest.mark.parametrize(("sensor", "height", "key"), [(DEPTH, -3, "hazards"), (FIELD, 40, "unconfirmed")])
def test_what_one_pass_saw_is_drawn_listed_and_covered(sensor, height, key):
    values = BED.copy()
    values[430:440] += height * np.random.default_rng(1).uniform(0.85, 1, 10)
    result = mapped(values, sensor=sensor)
    assert np.abs(result.mean - values)[430:440].max() < abs(height) / 5
    assert (2 * result.deviation > np.abs(values - BED))[430:440].all()
    (place,) = result.figures[key]
    assert place["in_map"] and place["y_m"] == TRACK[435, 1] and abs(place["x_m"] - TRACK[435, 0]) < 6
    assert np.abs(np.delete(result.mean - BED, np.arange(425, 445))).max() < 0.6


def test_a_faulty_sounders_wreck_is_left_out_but_listed_and_covered():
    values = with_echoes(BED)
    values[430:440] -= 3
    result = mapped(values)
    assert (result.rejected == (values != BED)).all()
    assert [place["in_map"] for place in result.figures["hazards"]] == [False]
    assert (np.abs(result.mean - values) < 1.5 * result.deviation)[430:440].all()


def test_a_trench_stays_even_in_a_faulty_log():
    trench = np.abs(TRACK[:, 0] - 70) < 5
    result = mapped(with_echoes(BED + 3 * trench))
    middle = trench & (np.abs(TRACK[:, 1] - 50) < 30) & (with_echoes(BED) == BED)
    assert np.median((result.mean - BED)[middle]) == pytest.approx(3, abs=0.2)
    assert result.rejected[middle].mean() < 0.2


@pytest.mark.parametrize(("width_m", "height"), [(1.5, -1), (4, -1), (4, 2)])
def test_a_narrow_trench_or_pipeline_that_every_lane_crosses_stays(width_m, height):
    on = np.abs(TRACK[:, 0] - 30 - 0.3 * TRACK[:, 1]) < width_m / 2
    result = mapped(BED + height * on)
    assert not result.rejected.any() and np.median((result.mean - BED)[on] / height) > 0.7


def test_no_other_correction_takes_the_place_of_one_that_is_left_out():
    later = TIMES_S >= 600
    samples = Samples(TIMES_S, later.astype(int), TRACK, BED + 0.6 * later, ("a", "b"))
    assert "offsets" in estimate_map(DEPTH, SQUARE, samples, CELLS).figures
    assert not CORRECTED & estimate_map(DEPTH, SQUARE, samples, CELLS, Known(without=("offset",))).figures.keys()


def test_a_few_scattered_soundings_survey_little():
    rows = np.array([50, 640, 1130])
    samples = Samples(TIMES_S[:3], np.zeros(3, int), TRACK[rows], BED[rows], ("a",))
    assert estimate_map(DEPTH, SQUARE, samples, CELLS).figures["surveyed_share"] < 0.1


def test_ten_dipoles_all_stay():
    random = np.random.default_rng(0)
    offsets = TRACK[:, None] - random.uniform(10, 90, (10, 2))
    depths = random.uniform(2, 4, 10)
    squares = (offsets**2).sum(2) + depths**2
    anomalies = (3000 * (3 * (offsets[..., 1] / 2 + 0.87 * depths) ** 2 - squares) / squares**2.5).sum(1)
    result = mapped(50_000 + anomalies + random.normal(0, 1, len(TRACK)), sensor=FIELD)
    strong = anomalies > 50
    assert strong.sum() > 20 and not result.rejected.any()
    assert np.median((result.mean - 50_000)[strong] / anomalies[strong]) == pytest.approx(1, abs=0.05)
    assert not CORRECTED & result.figures.keys()


@pytest.mark.parametrize("seed", range(3))
def test_a_plume_does_not_ring_below_clean_air(seed):
    values = 100 * plumes(seed)(TRACK) + np.random.default_rng(0).normal(0, 0.3, len(TRACK))
    assert mapped(values, CELLS, FIELD).mean.min() > -0.005 * values.max()


def test_the_column_use_overrides_the_screening():
    values = with_echoes(BED)
    values[700] = 0
    use = np.full(len(TRACK), np.nan)
    use[110:140] = use[700] = 1
    use[300:310] = 0
    result = mapped(values, use=use)
    assert (result.rejected == (use == 0) | ((values != BED) & (use != 1))).all()
    assert np.median(np.abs(result.mean - values)[110:140]) < 0.3
    assert mapped(values, use=np.zeros(len(TRACK))).rejected.all()


def test_each_step_can_be_left_out():
    tide = 0.4 * np.sin(TIMES_S / 500)
    result = mapped(with_echoes(BED) + tide)
    (correction,) = result.figures["corrections"]
    assert correction["name"] == "tide" and correction["size"] == pytest.approx(np.ptp(tide), rel=0.2)
    assert correction["held_out_error_with"] < correction["held_out_error_without"] / 2
    assert "corrections" not in mapped(BED + tide, known=Known(without=("tide",))).figures
    assert result.rejected.any() and not mapped(with_echoes(BED), known=Known(without=("screening",))).rejected.any()


def test_a_correction_can_be_forced():
    faint = BED + 0.015 * np.sin(TIMES_S / 500)
    assert "tide_range" not in mapped(faint).figures
    assert mapped(faint, known=Known(forced=("tide",))).figures["tide_range"] < 0.06


def test_a_level_only_shifts_the_map_and_hides_no_fault():
    logged = BED.round(1)
    logged[200:204] = 0
    plain = mapped(logged)
    shifted = mapped(logged - 0.37, levels=np.full(len(TRACK), 0.37))
    assert shifted.mean == pytest.approx(plain.mean - 0.37, abs=1e-6)
    gauge = 0.3 * np.sin(TIMES_S / 300)
    assert (mapped(logged - gauge, levels=gauge).rejected == (logged == 0)).all()


def test_a_map_that_contradicts_its_readings_is_not_handed_over(monkeypatch):
    def broken_fit(*given):
        model = fit(*given)
        return replace(model, kernel=replace(model.kernel, overall=model.kernel.overall + 9 * np.eye(10)[6]))

    fit = estimate.fit
    monkeypatch.setattr(estimate, "fit", broken_fit)
    assert rms(mapped(BED).mean - BED) < 0.05  # the plain interpolations take over
    monkeypatch.setattr(Blend, "_choose", lambda _: np.zeros(4))
    result = mapped(BED)
    assert rms(result.mean - BED) < 0.05
    assert "contradicted its own readings" in result.warnings[0]


def test_readings_that_are_often_wild_one_way_do_not_pull_the_map():
    random = np.random.default_rng(0)
    values = BED + random.exponential(4, len(BED)) * (random.random(len(BED)) < 0.25)
    result = mapped(values, sensor=FIELD, known=Known(without=("screening",)))
    assert abs(np.median(result.mean - BED)) < np.mean(values - BED) / 2


def test_the_map_stays_within_the_readings_where_they_were_taken():
    values = np.maximum(4 * (BED - np.quantile(BED, 0.06)), 0) ** 0.3
    result = mapped(values, sensor=FIELD)
    drawn = result.mean[~result.rejected]
    assert values.min() - 1e-9 <= drawn.min() and drawn.max() <= values.max() + 1e-9


def test_surveyed_ground_is_near_a_reading():
    samples = Samples(TIMES_S[:100], np.zeros(100, int), TRACK[600:700], 5 + 0 * BED[:100], ("a",))
    result = estimate_map(DEPTH, SQUARE, samples, CELLS)
    assert np.abs(CELLS[result.surveyed, 1] - TRACK[600, 1]).max() <= result.figures["surveyed_within_m"] < 10


def mapped_log(path):
    log = read_logs([path])
    return log.samples, estimate_map(log.channels[0], log.area, log.samples, log.samples.points)


def test_a_towed_magnetometers_wreck_stays(shared):
    samples, result = mapped_log(shared / "data/troubles/wreck.csv")
    assert not result.rejected.any()
    assert result.mean[samples.values.argmax()] == pytest.approx(52_150, abs=50)
    assert len(result.figures["unconfirmed"]) == 1


def test_an_anomaly_is_no_drift(shared):
    log = read_logs([shared / "data/troubles/false_drift.csv"])
    points = np.array(log.area.origin) + CELLS / 100 * log.area.size_m
    result = estimate_map(log.channels[0], log.area, log.samples, points)
    assert not CORRECTED & result.figures.keys()
    assert result.mean.min() > 47_990


@pytest.mark.parametrize("name", ["lake_caputh", "harvest", "creek"])
def test_a_real_log_is_charted_like_its_readings(shared, name):
    samples, result = mapped_log(shared / f"data/surveys/{name}.csv")
    assert np.median(np.abs(result.mean - samples.values)) < 0.35 * samples.values.std()
    assert result.rejected.mean() < 0.03
    low, high = np.quantile(samples.values, [0, 1])
    assert low - (high - low) / 20 < result.mean.min() < result.mean.max() < high + (high - low) / 20
    if name == "creek":  # the run through the deep channel
        assert result.rejected[(samples.values > 60) & (samples.values < 100)].mean() < 0.1


def test_a_short_rehearsal_with_plain_gnss_gets_no_correction(shared):
    run = simulate(shared / "data/troubles/phantom.toml", seed=0)
    assert not CORRECTED & estimate_at(run, CELLS).figures.keys()


@pytest.mark.parametrize("rows", [slice(100), slice(-100, None), slice(600, 603)])
def test_a_code_is_left_out_from_its_first_reading(rows):
    values = BED.copy()
    values[rows] = 99.9
    assert (mapped(values).rejected == (values != BED)).all()


def test_the_flat_floor_of_a_basin_is_no_stuck_sounder():
    basin = np.minimum(0.5 + 0.4 * (50 - np.abs(TRACK - 50).max(1)), 6).round(1)
    assert mapped(basin).rejected.mean() < 0.01


def test_a_long_mooring_does_not_spoil_the_survey():
    random = np.random.default_rng(0)
    points = np.vstack([TRACK[0] + random.normal(0, 0.02, (15_000, 2)), TRACK])
    values = np.r_[BED[0] + random.normal(0, 0.03, 15_000), BED]
    samples = Samples(np.arange(len(values), dtype=float), np.zeros(len(values), int), points, values, ("a",))
    assert rms(estimate_map(DEPTH, SQUARE, samples, TRACK).mean - BED) < 0.05


def test_a_lone_shoal_among_scattered_soundings_is_listed():
    points = np.random.default_rng(0).uniform(0, 100, (300, 2))
    values = 8 + waves(3, shortest_m=40)(points)
    values[7] = 1
    samples = Samples(0 * values, np.zeros(300, int), points, values, ("a",))
    result = estimate_map(DEPTH, SQUARE, samples, points[7:8])
    assert abs(result.mean[0] - 1) < 1.5 * result.deviation[0]
    assert result.figures["hazards"][0]["value"] == pytest.approx(1)


def test_a_second_day_in_one_log_is_levelled():
    later = TIMES_S >= 1200
    samples = Samples(TIMES_S + 86_400 * later, np.zeros(len(TRACK), int), TRACK, BED + 0.5 * later, ("a",))
    result = estimate_map(DEPTH, SQUARE, samples, TRACK)
    assert np.std(result.mean - BED) < 0.05 and not result.rejected.any()
