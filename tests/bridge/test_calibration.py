import numpy as np
import pytest

from fieldswarm_bridge.calibration import fit_affine, fit_iron

SOFT = np.array([[1.1, 0.08, 0], [0.08, 0.9, 0], [0, 0, 1 / 0.9836]])
HARD = np.array([30.0, -12.0, 7.0])


def distorted(field):
    return field @ SOFT + HARD + np.random.default_rng(1).normal(0, 0.05, field.shape)


def turned(arc_rad):
    angles = np.linspace(0, arc_rad, 200)
    return np.c_[20 * np.cos(angles), 20 * np.sin(angles), np.full(200, -44)]


def test_a_tumbled_magnetometer_reads_the_true_field():
    directions = np.random.default_rng(0).normal(size=(300, 3))
    readings = distorted(48 * directions / np.linalg.norm(directions, axis=1, keepdims=True))
    calibration, tumbled = fit_iron(readings)
    assert tumbled and calibration.hard_iron == pytest.approx(HARD, abs=0.05)
    assert [np.linalg.norm(calibration.correct(vector)) for vector in readings] == pytest.approx([48] * 300, abs=0.2)


def test_turned_flat_it_no_longer_depends_on_the_heading():
    readings = distorted(turned(2 * np.pi))
    calibration, tumbled = fit_iron(readings)
    assert not tumbled and np.linalg.norm(readings, axis=1).std() > 5
    assert np.std([np.linalg.norm(calibration.correct(vector)) for vector in readings]) < 0.07


@pytest.mark.parametrize("arc_rad", [0, 0.3, np.pi])
def test_too_little_turning_is_refused(arc_rad):
    with pytest.raises(ValueError, match="full circles"):
        fit_iron(distorted(turned(arc_rad)))


def test_noise_does_not_shrink_the_gain():
    random = np.random.default_rng(0)
    field = random.normal(50, 3, 5000)
    fit = fit_affine((field + random.normal(0, 1, 5000) - 4) / 1.2, field + random.normal(0, 1, 5000))
    assert (fit.gain, fit.gain * 46 / 1.2 + fit.bias) == pytest.approx((1.2, 50), rel=0.02)
    with pytest.raises(ValueError, match="barely agree"):
        fit_affine(random.normal(size=50), random.normal(size=50))
