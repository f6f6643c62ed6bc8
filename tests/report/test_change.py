"""What `diff` claims, where positions and levels are wrong, and on a real lake."""

from dataclasses import replace

import numpy as np
import pytest
from msgspec.structs import replace as with_keys

from beds import Bed, bowl
from fieldswarm.config.mission import SensorTable
from fieldswarm.desktop.runs.change import find_change
from fieldswarm.desktop.runs.result import read_map
from fieldswarm.errors import InputError
from resurveys import CAPUTH, caputh, lowered, part

BED = Bed(bowl(4))


def with_samples(run, **columns):
    return replace(run, samples=replace(run.samples, **columns))


def disc(run, centre, radius_m):
    return np.hypot(*(run.samples.points - centre).T) < radius_m


def astray(run, seed):
    """With positions that wander by about a metre, a tide, and three files, each on a level of its own."""
    random = np.random.default_rng(seed)
    count = len(run.samples)
    along = np.linspace(0, 1, count)
    wander = np.column_stack([np.interp(along, np.linspace(0, 1, 12), random.normal(0, 1, 12)) for _ in "xy"])
    files = np.arange(count) * 3 // count
    values = run.samples.values + random.normal(0, 0.1, 3)[files] + 0.2 * np.sin(3 * along + seed)
    points = run.samples.points + wander
    return with_samples(run, points=points, values=values, robots=files, names=tuple("abc"), times_s=along * 10_000)


@pytest.mark.parametrize("seed", range(3))
def test_errors_of_position_and_level_are_no_change_and_hide_no_pit(seed):
    before = astray(BED.survey(seed, 16), seed)
    after = BED.survey(seed + 10, 16)
    assert not find_change(before, astray(after, seed + 10)).figures["significant"]
    dredged = lowered(after, -1.0 * disc(after, (50, 50), 10))
    (change,) = find_change(before, astray(dredged, seed + 10)).figures["changes"]
    assert np.hypot(change["x_m"] - 50, change["y_m"] - 50) < 4
    assert change["volume_m3"] == pytest.approx(np.pi * 100, rel=0.25)


def test_a_survey_does_not_differ_from_itself():
    run = BED.survey(0, 12)
    figures = find_change(run, run).figures
    assert not figures["significant"] and figures["level_change"] == pytest.approx(0, abs=1e-4)
    assert figures["level_change_deviation"] < 0.5


def test_lines_that_never_cross_are_compared():
    def survey(first_m):
        x_m, y_m = np.meshgrid(np.arange(first_m, 100, 5.0), np.arange(0.5, 100), indexing="ij")
        points = np.column_stack([x_m.ravel(), y_m.ravel()])
        points = points[BED.area.contains(points)]
        values = read_map(BED.grid, points) + np.random.default_rng(0).normal(0, 0.02, len(points))
        run = BED.survey(0, 24)
        return with_samples(part(run, np.arange(len(points))), points=points, values=values)

    before = survey(1.0)
    after = survey(3.5)
    assert not find_change(before, after).figures["significant"]
    (change,) = find_change(before, lowered(after, 0.5 * disc(after, (50, 50), 15))).figures["changes"]
    assert change["volume_m3"] == pytest.approx(-0.5 * np.pi * 15**2, rel=0.15)


def test_several_changes_do_not_hide_each_other():
    after = BED.survey(1, 24)
    heights = {(35, 35): 0.5, (65, 35): -0.4, (35, 65): -0.6, (65, 65): 0.3}
    after = lowered(after, sum(height * disc(after, centre, 7) for centre, height in heights.items()))
    change = find_change(BED.survey(0, 24), after)
    assert len(change.figures["changes"]) == 4
    assert change.significant.at(np.array(list(heights), float)).tolist() == [-1, 1, 1, -1]


def test_silt_over_the_deeper_half_is_not_a_lower_level():
    after = BED.survey(1, 24)
    silt_m = 0.3 * (read_map(BED.grid, after.samples.points) > np.nanquantile(BED.grid.values, 0.4))
    figures = find_change(BED.survey(0, 24), lowered(after, silt_m)).figures
    assert figures["level_change"] == pytest.approx(0, abs=0.05)
    assert figures["volume_lost_m3"] == pytest.approx(0.3 * 0.6 * BED.area.free_m2, rel=0.15)


def test_a_gauge_shows_silt_that_lies_everywhere():
    figures = find_change(BED.survey(0, 16), BED.survey(1, 16, 0.1), level=0.4).figures
    assert figures["volume_lost_m3"] == pytest.approx(0.3 * figures["compared_m2"], rel=0.05)


def test_ground_that_one_survey_missed_is_not_compared():
    after = BED.survey(1, 16)
    change = find_change(BED.survey(0, 16), part(after, after.samples.points[:, 0] < 50))
    assert change.figures["not_compared_m2"] == pytest.approx(BED.area.free_m2 / 2, rel=0.25)
    assert np.isnan(change.difference.values[:, 60:]).all()


def test_soundings_far_apart_are_not_compared():
    run = BED.survey(0, 12)
    ends = [part(run, np.argsort(side * run.samples.points[:, 0])[:1]) for side in (1, -1)]
    with pytest.raises(InputError, match="no ground was surveyed both times"):
        find_change(*ends)


def test_another_quantity_keeps_its_level():
    runs = [BED.survey(0, 16), BED.survey(1, 16, 0.5)]
    sensor = SensorTable(name="gas", unit="ppm", period_s=1)
    figures = find_change(*(replace(run, mission=with_keys(run.mission, sensor_tables=sensor)) for run in runs)).figures
    assert figures["mean_change"] == pytest.approx(0.5, abs=0.03) and figures["increased_m2"] == figures["compared_m2"]


@pytest.mark.skipif(not CAPUTH.exists(), reason="the soundings of Lake Caputh are not part of the project")
def test_a_real_lake_hardly_changes_until_silt_is_planted_in_it():
    _, january, march = caputh()
    figures = find_change(january, march).figures
    assert figures["increased_m2"] + figures["decreased_m2"] <= 0.01 * figures["compared_m2"]
    change = find_change(january, lowered(march, 0.5 * disc(march, (0, -100), 56.4))).figures["changes"][0]
    assert np.hypot(change["x_m"], change["y_m"] + 100) < 56 and change["mean_change"] < -0.2


@pytest.mark.skipif(not CAPUTH.exists(), reason="the soundings of Lake Caputh are not part of the project")
def test_a_strip_of_silt_across_a_few_passes_is_not_taken_for_outliers():
    _, january, march = caputh()
    strip = (np.abs(march.samples.points - (-20, 300)) < (100, 25)).all(1)
    change = find_change(january, lowered(march, 0.5 * strip))
    assert change.significant.at(march.samples.points[strip]).mean() < -0.5


def with_values(run, field):
    noise = np.random.default_rng(len(run.samples)).normal(0, 0.02, len(run.samples))
    return with_samples(run, values=field(run.samples.points[:, 0]) + noise)


def test_a_channel_that_moved_shows_as_moved_files_or_with_exact_positions_as_a_change():
    before = with_values(BED.survey(0, 12), lambda x_m: 3 + 2 * np.exp(-(((x_m - 48) / 10) ** 2)))
    after = with_values(BED.survey(1, 12), lambda x_m: 3 + 2 * np.exp(-(((x_m - 52) / 10) ** 2)))
    assert find_change(before, after).figures["files_moved_m"] == pytest.approx(2, abs=0.5)
    change = find_change(before, after, exact_positions=True)
    assert change.significant.at(np.array([(42.0, 50.0), (58.0, 50.0)])).tolist() == [-1, 1]


def test_a_change_of_level_on_an_even_slope_moves_no_file():
    before = with_values(BED.survey(0, 12), lambda x_m: 3 + 0.02 * x_m)
    after = with_values(BED.survey(1, 12), lambda x_m: 3.3 + 0.02 * x_m)
    figures = find_change(before, after).figures
    assert not figures["files_moved_m"] and figures["level_change"] == pytest.approx(0.3, abs=0.02)


def test_surveys_of_constant_values_are_compared():
    runs = [BED.survey(seed, 6) for seed in (0, 1)]
    runs = [with_samples(run, values=np.full(len(run.samples), 5.0 + rise)) for rise, run in enumerate(runs)]
    assert find_change(*runs).figures["level_change"] == pytest.approx(1, abs=0.01)


def test_a_drift_in_short_surveys_leaves_the_level_known():
    runs = [BED.survey(seed, 12, level) for seed, level in ((0, 0.0), (1, 0.5))]
    drift_m = np.linspace(-0.05, 0.05, len(runs[1].samples))
    runs[1] = lowered(runs[1], drift_m)
    figures = find_change(*(with_samples(run, times_s=run.samples.times_s / 10) for run in runs), level=-0.5).figures
    assert figures["level_contradicted"] and figures["level_shown_deviation"] < 0.05
