import numpy as np
import pytest

from fieldswarm.navigation.sweep import dots
from fieldswarm.survey.anomalies import find_anomalies
from fieldswarm.swarm.records import Samples
from iron import buried_iron


def walked(field, spacing_m=0.8, more=()):
    """Lanes to and fro, by two robots of which one reads high."""
    lanes = [dots([(0.5, y), (59.5, y)], 0.2)[:: (-1) ** n] for n, y in enumerate(np.arange(0.6, 40, spacing_m))]
    points = np.concatenate([*lanes, *more])
    robots = (np.arange(len(points)) > len(points) // 2).astype(int)
    values = field(points) + 25 * robots + np.random.default_rng(0).normal(0, 1, len(points))
    return Samples(np.arange(len(points)) / 4, robots, points, values, ("a", "b"))


@pytest.mark.parametrize("inclination_deg", [10, 35, 70])
def test_a_dipole_is_listed_once_and_at_its_place(inclination_deg):
    field, targets = buried_iron(inclination_deg, inclination_deg=inclination_deg)
    found = find_anomalies(walked(field.at), 10, 0.8)
    errors_m = np.abs(np.array([anomaly.place for anomaly in found])[:, None] - targets @ (1, 1j))
    assert len(found) == len(targets)
    assert errors_m.min(0).max() < 0.5
    assert np.mean(errors_m.min(1) < [2 * anomaly.deviation_m for anomaly in found]) > 0.9


def test_a_slope_an_offset_and_spikes_are_no_anomalies():
    samples = walked(lambda points: 5 * points[:, 0] - 3 * points[:, 1])
    samples.values[50::97] += 200
    assert find_anomalies(samples, 10, 0.8) == []


def test_a_glitch_stands_until_another_pass_goes_over_it():
    for more, count in ([], 1), ([dots([(20.5, 8), (20.5, 14)], 0.2)], 0):
        samples = walked(lambda points: 0 * points[:, 0], 2.5, more)
        samples.values[np.flatnonzero(np.hypot(*(samples.points - (20.5, 10.6)).T) < 0.45)[:4]] += 80
        assert [anomaly.passes for anomaly in find_anomalies(samples, 10, 2.5)] == [1] * count


def test_strong_sources_do_not_hide_the_fringe_of_a_faint_one():
    field, targets = buried_iron(0)
    clear = max((complex(x, 20.6) for x in range(5, 55)), key=lambda place: np.abs(targets @ (1, 1j) - place).min())
    samples = walked(lambda points: field.at(points) + 4 / (1 + np.abs(points @ (1, 1j) - clear) ** 2) ** 2.5, 2.5)
    fringes = [anomaly.place for anomaly in find_anomalies(samples, 10, 2.5, faint=True) if abs(anomaly.size) < 10]
    assert min(abs(place - clear) for place in fringes[:3]) < 1
