"""Corrects a sensor's readings, and fits the corrections."""

import math

import msgspec
import numpy as np
from numpy.typing import NDArray

Triple = tuple[float, float, float]

MIN_TURNED_READINGS = 30
_BATTERY_LAG_S = 10.0
_MIN_SPREAD = 0.25  # of the thinnest axis of the readings' cloud, over the widest


class Calibration(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    """A vector becomes `soft_iron @ (vector - hard_iron)`, and a value `gain * value + bias`."""

    gain: float = 1.0
    bias: float = 0.0
    hard_iron: Triple = (0.0, 0.0, 0.0)
    soft_iron: tuple[Triple, Triple, Triple] = ((1.0, 0.0, 0.0), (0.0, 1.0, 0.0), (0.0, 0.0, 1.0))

    def __post_init__(self) -> None:
        if not np.isfinite([self.gain, self.bias, *self.hard_iron, *np.ravel(self.soft_iron)]).all() or not self.gain:
            raise ValueError("every number must be finite, and `gain` not 0; run `fieldswarm calibrate` again")

    def correct(self, vector: tuple[float, ...]) -> list[float]:
        corrected: list[float] = (np.array(self.soft_iron) @ np.subtract(vector, self.hard_iron)).tolist()
        return corrected


class BatteryGauge:
    """The charge that a voltage stands for, smoothed because it sags under load."""

    def __init__(self) -> None:
        self._volts = 0.0
        self._time_s = -math.inf

    def share(self, now_s: float, volts: float, empty_v: float, full_v: float) -> float:
        kept = math.exp((self._time_s - now_s) / _BATTERY_LAG_S)
        self._volts = kept * self._volts + (1 - kept) * volts
        self._time_s = now_s
        return min(1.0, max(0.0, (self._volts - empty_v) / (full_v - empty_v)))


def fit_affine(values: NDArray[np.float64], reference: NDArray[np.float64]) -> Calibration:
    """The gain and bias that make one sensor read like another at the same places (Manss et al., section 4.2).

    Both sensors are noisy, so the line is the reduced major axis: ordinary least squares would shrink the gain,
    and with it every anomaly on the map.
    """
    if len(values) < 5 or not (values.std() and reference.std()):
        raise ValueError("too few places where both sensors read, or the field is the same at all of them")
    correlation = np.corrcoef(values, reference)[0, 1]
    if abs(correlation) < 0.8:
        raise ValueError(f"the sensors barely agree (correlation {correlation:.2f}); drive both along one varied line")
    gain = float(np.sign(correlation) * reference.std() / values.std())
    return Calibration(gain=gain, bias=float(reference.mean() - gain * values.mean()))


def fit_iron(vectors: NDArray[np.float64]) -> tuple[Calibration, bool]:
    """The correction that gives a magnetometer turned on one spot a constant magnitude.

    Also says whether it was tumbled. Turned flat only, as on a boat, z is left as it reads.
    """
    if len(vectors) < MIN_TURNED_READINGS:
        raise ValueError(f"{len(vectors)} readings, where {MIN_TURNED_READINGS} are needed; turn for longer")
    spreads = np.linalg.svd(vectors - vectors.mean(0), compute_uv=False)
    tumbled = bool(spreads[2] > _MIN_SPREAD * spreads[0])
    axes = 3 if tumbled else 2
    centre = np.zeros(3)
    shape = np.eye(3)
    centre[:axes], shape[:axes, :axes] = _fit_ellipsoid(vectors[:, :axes])
    return msgspec.convert({"hard_iron": centre.tolist(), "soft_iron": shape.tolist()}, Calibration), tumbled


def _fit_ellipsoid(points: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    """Its centre, and the symmetric map of determinant 1 that makes it round."""
    advice = "turn the robot slowly through full circles, on one spot away from steel"
    axes = points.shape[1]
    middle = points.mean(0)
    scale = points.std(0).max()
    if not scale:
        raise ValueError(f"the readings never change; {advice}")
    scaled = (points - middle) / scale
    squares = (scaled[:, :, None] * scaled[:, None, :]).reshape(len(points), -1)
    solution = np.linalg.lstsq(np.hstack([squares, scaled]), np.ones(len(points)))[0]
    quadric = solution[: axes**2].reshape(axes, axes)
    stretches, directions = np.linalg.eigh(quadric)
    if stretches.min() <= _MIN_SPREAD**2 * stretches.max():
        raise ValueError(f"the readings lie on no ellipsoid; {advice}")
    centre = middle - scale * np.linalg.solve(quadric, solution[axes**2 :]) / 2
    shape = directions * np.sqrt(stretches / stretches.prod() ** (1 / axes)) @ directions.T
    rounded = (points - centre) @ shape
    radii = np.linalg.norm(rounded, axis=1)
    bearings = np.sort(np.arctan2(rounded[:, 1], rounded[:, 0]))
    if radii.std() > 0.1 * radii.mean() or np.diff(bearings, append=bearings[0] + 2 * np.pi).max() > np.pi / 2:
        raise ValueError(f"the readings do not go evenly around; {advice}")
    return centre, shape
