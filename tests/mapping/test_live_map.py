import numpy as np
import pytest

from fieldswarm.config.mission import FleetTable, Mission, MissionTable, SensorTable
from fieldswarm.mapping.live_map import LiveMap
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.messages import Chunk
from fieldswarm.swarm.records import Kind, Samples
from surveys import SQUARE, lanes, mesh, rms, waves

FIELDS = (waves(0, 25), waves(1, 25))
TRACK = np.tile(lanes(8, 50), (2, 1))
GRID = InflatedGrid.of(SQUARE, 0.5)


def follow(seconds, on_demand=False, fields=FIELDS, target=None, name="channel"):
    """A live map of a robot that takes one sample of each channel a second."""
    mission = Mission(
        mission=MissionTable(duration_s=1000, target_uncertainty=target),
        fleet=FleetTable(speed_m_s=2, radius_m=0.5),
        sensor_tables=tuple(SensorTable(name=f"{name} {index}", period_s=1) for index in range(len(fields))),
    )
    log = Log("m")
    channels = np.arange(len(fields))
    live_map = LiveMap(mission, SQUARE, Samples(), log, lambda work, then: then(work()), on_demand)
    values = np.column_stack([field(TRACK) for field in fields])
    for second in range(seconds):
        times_s = np.full(len(fields), second)
        points = TRACK[[second] * len(fields)]
        records = Samples(times_s, 0 * channels, points, values[second], ("a",), channels).as_records(Kind.SAMPLE)
        log.add(Chunk("m", "a", 1, log.records_held, 0, records.tobytes()))
        live_map.update(float(second), GRID, (1.0, 1.0))
    return live_map


@pytest.fixture(scope="module")
def half_way():
    return follow(215)  # the last fit took 188 samples


def test_samples_since_the_last_fit_are_in_the_map_of_each_channel(half_way):
    latest = TRACK[205:215]
    for channel, field in enumerate(FIELDS):
        mean, deviation = half_way.predict(latest, channel)
        fitted = half_way.snapshot().fit.surface(channel).predict(latest)
        assert rms(mean - field(latest)) < 0.2 * rms(fitted[0] - field(latest))
        assert deviation.mean() < 0.3 * fitted[1].mean()
    assert half_way.mean_uncertainty == pytest.approx(half_way.predict(mesh(30))[1].mean(), rel=0.1)


def test_a_snapshot_and_a_map_on_demand_agree_with_it(half_way):
    expected = np.array(half_way.predict(mesh(20), 1))
    assert np.array(follow(215, on_demand=True).predict(mesh(20), 1)) == pytest.approx(expected, abs=1e-6)
    assert np.array(half_way.snapshot().surface(1).predict(mesh(20))) == pytest.approx(expected, abs=1e-6)


def test_it_knows_nothing_at_first():
    live_map = follow(1)
    assert live_map.mean_uncertainty is None
    assert np.isinf(live_map.predict(mesh(2))[1]).all()


def test_the_target_needs_the_whole_area():
    assert not follow(215, True, target=10.0).target_met
    assert follow(440, True, target=10.0).target_met
    assert not follow(440, True, target=1e-4).target_met


def sounded(spoil):
    """The bed at 215 s, whose last 20 soundings came after the last fit; and the true depths under them."""

    def soundings(points):
        depths = 6 + FIELDS[0](points) + np.random.default_rng(0).normal(0, 0.03, len(points))
        depths[195:215] = spoil(depths[195:215])
        return depths

    mean, deviation = follow(215, fields=[soundings], name="depth").predict(TRACK[195:215])
    return mean, deviation, 6 + FIELDS[0](TRACK[195:215])


@pytest.mark.parametrize("factor", [0.0, 2.0, 5.0, np.random.default_rng(1).uniform(0.3, 0.7, 20)])
def test_a_bad_run_does_not_move_the_live_depths(factor):
    mean, _, truth = sounded(lambda depths: factor * depths)
    assert np.abs(mean - truth).max() < 1


@pytest.mark.parametrize("readings_to_the_top", [1, 3, 15])
def test_a_real_bank_shows_at_once(readings_to_the_top):
    risen = np.minimum(np.arange(1, 21) / readings_to_the_top, 1)
    mean, deviation, _ = sounded(lambda depths: depths + risen * (0.5 - depths))
    assert ((mean - deviation)[risen == 1] < 0.8).all()
