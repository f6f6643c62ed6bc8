"""Finds what departs from its surroundings, in the readings themselves, since a map smooths a small thing away.

The largest departure is taken first. The field of a buried source is fitted to the readings around it, which gives
its place, and explains its other lobe and its fringe. Then comes the largest that is still unexplained.
"""

from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from fieldswarm.arrays import Bools, Complexes, Floats, Ints
from fieldswarm.mapping.cells import courses
from fieldswarm.swarm.records import Samples

SURROUNDINGS = 8  # spacings of track, or twice as many widths of an anomaly, whose median is the background
SIGNIFICANT = 4.0  # deviations of the noise
WORTH_A_LOOK = 3.0  # likewise; a look at what was only noise costs a few spacings of track
FAINTEST = 1 / 16  # of the size that is asked for: what the fringe of such a thing may show on the nearest lane
MISFIT = 0.35  # the share of a fitted field by which the real one may differ
MOST_ANOMALIES = 5000
MOST_FITTED = 150  # readings
_SEARCH = np.stack(np.meshgrid(*[np.linspace(-1, 1, 7)] * 2, np.linspace(-1, 1, 4)), -1).reshape(-1, 3)


@dataclass(frozen=True)
class Anomaly:
    place: complex
    deviation_m: float  # of the place
    size: float  # the largest departure that was read, with its sign
    width_m: float
    passes: int  # that saw it
    points: Complexes  # of the readings that show it, the largest first
    courses: Complexes  # of the robots there


def find_anomalies(samples: Samples, least: float, spacing_m: float, faint: bool = False) -> list[Anomaly]:
    """The largest first. With `faint`, also whatever may be the fringe of one that lies between two lanes."""
    samples = samples.select(np.isfinite(samples.values) & (samples.use != 0))
    if len(samples) < 10:
        return []
    readings = _Readings(samples.select(np.argsort(samples.robots, kind="stable")), spacing_m)
    found, explained = _pursue(readings, least)
    # They have pulled the background, and where a robot lingered beside one, that looks like another source at first.
    for _ in range(2):
        if not found:
            break
        width_m = float(np.median([anomaly.width_m for anomaly in found]))
        readings.take_off_background(explained, SURROUNDINGS * max(spacing_m, 2 * width_m))
        found, explained = _pursue(readings, least)
    return found + (_fringes(readings, found, explained, least) if faint else [])


def _fringes(readings: "_Readings", found: list[Anomaly], explained: Floats, least: float) -> list[Anomaly]:
    """What stands out of the noise once the known sources are taken away, at the width of a thing between two lanes."""
    spacing_m = readings.spacing_m
    rest = readings.departures - explained
    evidence = readings.averaged(rest, spacing_m / 2) - readings.averaged(rest, 3 * spacing_m / 2)
    left = np.abs(evidence) - MISFIT * np.abs(explained - readings.averaged(explained, 3 * spacing_m / 2))
    for anomaly in found:
        left[np.abs(readings.places - anomaly.place) < spacing_m] = 0
    least = max(FAINTEST * least, WORTH_A_LOOK * _spread(evidence))
    fringes = []
    for peak in np.argsort(-left, kind="stable")[: np.count_nonzero(left > least)].tolist():
        if left[peak]:
            left[readings.around(peak, spacing_m / 2)] = 0
            place = readings.places[[peak]]
            fringes.append(Anomaly(place[0], spacing_m, evidence[peak], spacing_m, 1, place, readings.courses[[peak]]))
    return fringes


def _pursue(readings: "_Readings", least: float) -> tuple[list[Anomaly], Floats]:
    """The anomalies, and the sum of their fields at each reading."""
    spacing_m = readings.spacing_m
    explained = np.zeros(len(readings.places))
    evidence = readings.departures
    unexplained = np.abs(evidence)
    found: list[Anomaly] = []
    for peak in np.argsort(-unexplained, kind="stable")[: np.count_nonzero(unexplained >= least)].tolist():
        if unexplained[peak] < least or len(found) == MOST_ANOMALIES:
            continue
        width_m = readings.width_m(peak, explained)
        near = readings.around(peak, 10 * width_m + spacing_m)
        away_m = np.abs(readings.places[near] - readings.places[peak])
        if readings.is_contradicted(peak, near[away_m < 0.6 * width_m]):
            unexplained[near[readings.same_pass(peak, near) & (away_m < 2 * width_m)]] = 0
            continue
        fitted = near[away_m < max(2 * width_m, 1.2 * spacing_m)]
        source, deviation_m, amounts = readings.fit(peak, fitted, width_m, explained)
        field = _fields(readings.places[near], source[None])[0] @ amounts
        explained[near] += field
        place = complex(source[0], source[1])
        bound = abs(evidence[peak]) * (1 + (away_m / width_m) ** 2) ** -1.5
        left = np.minimum(np.abs(evidence[near]), np.abs(evidence[near] - explained[near])) - MISFIT * (
            np.abs(field) + bound
        )
        own = (away_m < 1.5 * width_m) | (np.abs(readings.places[near] - place) < 2 * source[2])
        showing = near[own & (np.abs(evidence[near]) >= least / 2)]
        showing = showing[np.argsort(-np.abs(evidence[showing]), kind="stable")]
        unexplained[near] = np.where(own, 0, np.minimum(unexplained[near], left))
        passes = 1 + np.count_nonzero(np.diff(np.sort(readings.along_m[showing])) > 2 * width_m)
        size = float(readings.departures[peak])
        # Passes that all run one way say less of the place across them than the fit believes.
        one_way = abs(np.exp(2j * np.angle(readings.courses[showing])).mean())
        deviation_m = float(np.hypot(deviation_m, one_way * width_m / 4))
        found.append(
            Anomaly(place, deviation_m, size, width_m, int(passes), readings.places[showing], readings.courses[showing])
        )
    return found, explained


class _Readings:
    """One robot's after another's, each in the order in which they were taken."""

    def __init__(self, samples: Samples, spacing_m: float) -> None:
        self.spacing_m = spacing_m
        self.places = places = np.asarray(samples.points @ (1, 1j), np.complex128)
        self.courses = courses(samples.points)
        steps_m = np.abs(np.diff(places, prepend=places[0]))
        self._stride_m = max(float(np.percentile(steps_m, 75)), spacing_m / 1000)
        begins = np.diff(samples.robots, prepend=-1) != 0
        self.along_m = np.cumsum(np.where(begins, SURROUNDINGS * spacing_m, np.minimum(steps_m, 2 * spacing_m)))
        self._level = samples.values - _trend(places, samples.values)
        self._tracks = np.split(np.arange(len(places)), np.flatnonzero(begins)[1:])
        self._by_x = np.argsort(places.real)
        self._sorted_x = places.real[self._by_x]
        self.take_off_background(np.zeros(len(places)), SURROUNDINGS * spacing_m)

    def take_off_background(self, explained: Floats, window_m: float) -> None:
        spacing_m = self.spacing_m
        rest = self._level - explained
        departures = self._level - np.concatenate(
            [self._background(self.along_m[own], rest[own], window_m) for own in self._tracks]
        )
        if self._stride_m < spacing_m / 4:  # then nothing that such lanes could find is one reading wide
            usual = np.median(sliding_window_view(np.pad(departures, 1, "reflect"), 3), axis=1)
            lone = (np.abs(usual) < 0.3 * np.abs(departures)) & (np.abs(departures) > SIGNIFICANT * _spread(departures))
            departures = np.where(lone, usual, departures)
        self.departures = departures
        self.smooth = self.averaged(departures, spacing_m / 3)
        self._noise = _spread(departures - explained)

    def averaged(self, values: Floats, window_m: float) -> Floats:
        count = min(1 + 2 * int(window_m / 2 / self._stride_m), len(values))
        return np.asarray(np.convolve(values, np.ones(count) / count, "same"), np.float64)

    def _background(self, along_m: Floats, values: Floats, window_m: float) -> Floats:
        """Along a robot's own track, so that its offset, its drift and an error by heading cancel."""
        step_m = max(self.spacing_m / 4, self._stride_m)
        groups = np.unique(along_m // step_m, return_inverse=True)[1]
        means = np.bincount(groups, values) / np.bincount(groups)
        reach = max(4, round(window_m / step_m / 2))
        medians = np.median(sliding_window_view(np.pad(means, reach, "reflect"), 2 * reach + 1), axis=1)
        return np.asarray(medians[groups])

    def around(self, peak: int, reach_m: float) -> Ints:
        first, after = np.searchsorted(self._sorted_x, self.places[peak].real + np.array([-reach_m, reach_m]))
        strip = self._by_x[first:after]
        return np.sort(strip[np.abs(self.places[strip] - self.places[peak]) < reach_m])

    def same_pass(self, peak: int, others: Ints) -> Bools:
        direct_m = np.abs(self.places[others] - self.places[peak])
        return np.asarray(np.abs(self.along_m[others] - self.along_m[peak]) <= 1.5 * direct_m + self._stride_m)

    def width_m(self, peak: int, explained: Floats) -> float:
        """At half its height, along the track. For a buried source that is about its distance from the sensor."""
        first, after = np.searchsorted(self.along_m, self.along_m[peak] + np.array([-2, 2]) * self.spacing_m)
        own = self.smooth[first:after] - explained[first:after]
        low = first + np.flatnonzero(own * np.sign(own[peak - first]) < abs(own[peak - first]) / 2)
        ends = self.along_m[[low[low < peak].max(initial=first), low[low > peak].min(initial=after - 1)]]
        return max(float(np.ptp(ends)) - self._stride_m, 2 * self._stride_m, self.spacing_m / 4)

    def is_contradicted(self, peak: int, near: Ints) -> bool:
        """Whether another pass went right over it, and no other saw anything of it."""
        others = near[~self.same_pass(peak, near)]
        over = np.abs(self.places[others] - self.places[peak]) < max(self._stride_m, self.spacing_m / 5)
        return bool(over.any() and np.abs(self.departures[others]).max() < abs(self.departures[peak]) / 5)

    def fit(self, peak: int, rows: Ints, width_m: float, explained: Floats) -> tuple[Floats, float, Floats]:
        """The source's x, y and depth, the deviation of its place, and the amounts of its fields."""
        rows = rows[:: len(rows) // MOST_FITTED + 1]
        places = self.places[rows]
        values = self.departures[rows] - explained[rows]
        best = np.array([self.places[peak].real, self.places[peak].imag, 0.9 * width_m])
        reach = np.array([width_m, width_m, 0.5 * width_m])
        # The nearest readings count most, and a level takes up what the neighbours and the background leave.
        weights = 1 / (1 + (np.abs(places - self.places[peak]) / max(width_m, self.spacing_m)) ** 2)
        shares = weights**2 / (weights @ weights)
        values = weights * (values - shares @ values)
        low = best - 1.2 * reach
        high = best + 1.2 * reach
        tried = []
        for _ in range(4):
            sources = np.clip(best + _SEARCH * reach, low, high)
            fields = _fields(places, sources)
            fields = weights[:, None] * (fields - (shares @ fields)[:, None])
            # A source that is far stronger than anything read is unlikely.
            noise = np.hypot(self._noise, 0.02 * self.departures[peak])
            ridge = (noise / (3 * self.departures[peak])) ** 2 * np.eye(fields.shape[2])
            pulls = values @ fields
            amounts = np.linalg.solve(fields.swapaxes(1, 2) @ fields + ridge, pulls[..., None])[..., 0]
            misfits = values @ values - (amounts * pulls).sum(1)
            best = sources[misfits.argmin()]
            reach = reach / 2.2
            tried.append((sources, misfits))
        sources, all_misfits = (np.concatenate(column) for column in zip(*tried, strict=True))
        # Errors go together along a track, so the readings count as few.
        variance = max(noise**2, misfits.min() / 10)
        likely = sources[all_misfits < misfits.min() + 4 * variance]
        deviation_m = np.hypot(np.hypot(*(likely - best)[:, :2].T).max() / 2, width_m / 10)
        return best, float(deviation_m), amounts[misfits.argmin()]


def _fields(places: Complexes, sources: Floats) -> Floats:
    """For each source and place, the five fields that add up to that of any dipole, in any direction."""
    offsets = (places - (sources[:, :1] + 1j * sources[:, 1:2])) / sources[:, 2:]
    x = offsets.real
    y = offsets.imag
    squares = x * x + y * y
    return np.asarray(
        np.stack([1 - squares / 2, 3 * x, 3 * y, 3 * x * y, x * x - y * y], -1) * (1 + squares[..., None]) ** -2.5
    )


def _spread(values: Floats) -> float:
    return 1.48 * float(np.median(np.abs(values)))


def _trend(places: Complexes, values: Floats) -> Floats:
    """A quadratic surface that anomalies do not pull."""
    scaled = (places - places.mean()) / (places.std() or 1.0)
    x = scaled.real
    y = scaled.imag
    terms = np.column_stack([np.ones(len(x)), x, y, x * x, x * y, y * y])
    trend = np.full(len(values), np.median(values))
    for _ in range(4):
        errors = values - trend
        weighted = terms.T / (1 + (errors / (2 * _spread(errors) or 1.0)) ** 2)
        trend += terms @ np.linalg.lstsq(weighted @ terms, weighted @ errors, rcond=1e-6)[0]
    return trend
