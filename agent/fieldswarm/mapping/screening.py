"""Decides which readings to believe.

Suspects are found without a model and left out of the first fit, so that they cannot teach it to expect them.
The verdict is the model's. A spike is far from what its neighbours predict, and stands alone, where a real
peak has shoulders. A bad run begins and ends with a jump, and other passes near it do not see it.
"""

from itertools import pairwise

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.readings import UNMERGED, Tracks, median

NEIGHBOURS = 8
LEAST_SAMPLES = 12
SUSPICIOUS = 4.0  # robust deviations from the neighbours' median
WILD = 6.0  # deviations from the model's prediction
UNUSUAL = 2.5
GLITCHY = 0.005  # real fields have up to this share of wild samples, so with fewer the proof must be stronger
SHOULDER = 0.04  # of the peak's height
LEAST_CATCHES = 3  # of one exact value, before it counts as the code for a lost reading
UNSURE, SURE = 0.5, 0.9  # of the sensor's usual confidence: below one a reading is dropped, below the other tested
SWITCH_COST = 8.0  # of a run that starts or ends without a jump
BED_SCATTER, WEED_SCATTER = 0.01, 0.2  # of the depth
NATURAL_SHARE = 0.05  # of the depth, by which a bed may differ from the passes beside it however smooth it seems
MOST_JUMP_COST = 14.0
LEAST_REPEATS = 3
MARGIN = 4  # readings to either side of a suspect run that are tested with it, since its ends may be hidden
PASS_READINGS, PASS_S = 50, 60.0  # a sample further along the track than both belongs to another pass
# A run is real if this share of the nearest readings of other passes agree with it and stand out too, or if nearly
# all agree.
CONFIRMED, NEARLY_ALL = 0.45, 0.85
_CHUNK = 50_000


class Screen:
    def __init__(self, tracks: Tracks, is_depth: bool) -> None:
        self._tracks, values = tracks, tracks.values
        distinct = np.unique(values[:: len(values) // _CHUNK + 1])
        self._resolution = float(np.diff(distinct).min()) if len(distinct) > 1 else 0.0
        self._doubted = tracks.confidence < SURE * tracks.usual_confidence
        self.causes = {
            "the sensor had little confidence in them": tracks.confidence < UNSURE * tracks.usual_confidence,
            "they were exactly 0": (values == 0) & is_depth,
            "the sensor was stuck at one value": self._stuck(),
        }
        self.invalid = np.any(list(self.causes.values()), axis=0)
        self.invalid &= not self.invalid.all()
        self._rows = np.flatnonzero(~self.invalid)  # all that follows is about these alone
        self._values, self._points = values[self._rows], tracks.points[self._rows]
        self._neighbours = np.zeros((len(self._rows), NEIGHBOURS), np.int32)
        spikes, codes, self._runs, self._real = np.zeros((4, len(self._rows)), bool)
        if len(self._rows) >= LEAST_SAMPLES:
            spikes = self._suspect_spikes()
            codes = _codes(self._values, spikes)
        if len(self._rows) >= LEAST_SAMPLES and not tracks.scattered:
            # One or two spikes make no run, so the search for runs does not see them.
            odd, smoothed = np.flatnonzero(spikes | codes), self._values.copy()
            near = np.median(self._values.take(odd[:, None] + np.arange(-2, 3), mode="clip"), 1)
            wide = _row_medians(self._values[self._neighbours[odd]])
            lone = codes[odd] | (np.abs(near - wide) < np.abs(smoothed[odd] - wide) / 6)
            smoothed[odd[lone]] = np.where(codes[odd], wide, near)[lone]
            self._finder = RunFinder(tracks, self._rows, smoothed, self._resolution, is_depth)
            self._runs = self._finder.suspects()
        self.suspects = self._with_invalid(spikes | codes | self._runs | self._doubted[self._rows])

    def _with_invalid(self, flagged: Bools) -> Bools:
        everything = self.invalid.copy()
        everything[self._rows] = flagged & (not flagged.all())
        return np.asarray(everything)

    @property
    def peaks(self) -> Ints:
        """The samples that stood out, and were believed for their shoulders."""
        return np.asarray(self._rows[self._real])

    def _stuck(self) -> Bools:
        """Repeats of one value, too many to be chance beside the steps before and after them."""
        values, stuck = self._tracks.values, np.zeros(len(self._tracks), bool)
        steps = np.abs(np.diff(values))
        first, last = _stretches(steps == 0).T
        first, last = first[last - first >= LEAST_REPEATS], last[last - first >= LEAST_REPEATS]
        around = np.column_stack([first[:, None] - np.arange(1, 5), last[:, None] + np.arange(4)])
        usual = _row_medians(steps[np.clip(around, 0, len(steps) - 1)])
        unlikely = (last - first) * np.log1p(usual / (self._resolution or 1)) > 10
        # A value that comes back again and again is a real floor, such as clean air, or a code, which is judged later.
        _, codes, counts = np.unique(values[first], return_inverse=True, return_counts=True)
        for begin, end in np.column_stack([first, last])[unlikely & (counts[codes] < LEAST_CATCHES)].tolist():
            stuck[begin + 1 : end + 1] = True
        return stuck

    def _suspect_spikes(self) -> Bools:
        values, suspects = self._values, np.zeros(len(self._values), bool)
        for part in np.array_split(np.arange(len(values)), len(values) // _CHUNK + 1):
            if self._tracks.scattered or len(values) <= UNMERGED:
                near = part[0] + _native.PointTree(self._points[part]).nearest_others(NEIGHBOURS)
            else:  # in a dense log the nearest samples are those before and after
                near = len(values) - 1 - np.abs(len(values) - 1 - np.abs(part[:, None] + [-1, 1, -2, 2, -3, 3, -4, 4]))
            self._neighbours[part], around = near, values[near]
            middle = _row_medians(around)
            departure = np.abs(values[part] - middle)
            least = max(median(departure), self._resolution / 2)  # one step of a coarse sensor is no surprise
            far = np.flatnonzero(departure > SUSPICIOUS * 1.48 * least)
            suspects[part[far]] = departure[far] > SUSPICIOUS * 1.48 * _row_medians(
                np.abs(around[far] - middle[far, None])
            )
        return suspects

    def worth_testing(self) -> Ints:
        """Suspects and their neighbours, and in a short log every sample."""
        suspects = self.suspects[self._rows]
        tested = suspects | (len(suspects) <= UNMERGED)
        tested[self._neighbours[suspects]] = True
        return self._rows[tested & (len(tested) >= LEAST_SAMPLES)]

    def verdict(self, tested: Ints, residuals: Floats, deviations: Floats, spread: float, last: bool) -> Bools:
        """Which samples to reject, given how far the tested ones lie from what the others predict."""
        height, surprise, evidence = np.zeros((3, len(self.invalid)))
        deviations = np.maximum(deviations, self._resolution / 2)
        height[tested], surprise[tested] = residuals, np.abs(residuals) / deviations
        # Errors of the prediction are shared along a run, so each reading counts for a part only.
        evidence[tested] = np.minimum(surprise[tested] ** 2 / 2 - np.log1p(spread / deviations), 8) / 4
        height, surprise, evidence = height[self._rows], surprise[self._rows], evidence[self._rows]
        rejected = self._spike_verdict(height, surprise) | (self._doubted[self._rows] & (surprise > UNUSUAL))
        if self._runs.any():
            runs = _without_short(self._finder.decode(np.where(self._runs, evidence, -100.0)))
            # Where a run reaches into its margin it may go further, so more is left out until the next verdict.
            more = _widened(runs & _widened(~self._runs, MARGIN - 1), 2 * MARGIN) & ~self._runs & (not last)
            self._runs |= more
            self.suspects[self._rows[more]] = True
            rejected |= more | (runs & ((evidence > -0.5) | self._finder.ragged))
        return self._with_invalid(rejected)

    def _spike_verdict(self, height: Floats, surprise: Floats) -> Bools:
        values, wild = self._values, np.flatnonzero(surprise > WILD)
        near, sign = self._neighbours[wild], np.sign(height[wild, None])
        # A lost reading repeats one value exactly, which no peak does.
        leaning = (surprise[near] > UNUSUAL) & (values[near] != values[wild, None])
        leaning &= (sign * height[near] > SHOULDER * np.abs(height[wild, None])) & ~self._runs[near]
        peaks = leaning[:, :4].sum(1) >= 2
        # Once a peak is in the fit, its shoulders no longer stand out, so it is remembered.
        self._real[wild[peaks]] = self._real[near[peaks][leaning[peaks]]] = True
        # On a cliff the prediction is poor, but some trusted neighbour lies about as far out.
        size = np.abs(height[wild, None])
        passed = (sign * (values[near] - values[wild, None]) >= -size / 5) & (sign * height[near] < size / 2)
        rejected = np.zeros(len(values), bool)
        rejected[wild] = ~self._real[wild] & ~passed[:, :4].any(1)
        if rejected.sum() < max(3, GLITCHY * len(values)):
            rejected[wild] &= (surprise[wild] > 2 * WILD) & ~leaning[:, :4].any(1)
        # Once a value is known to stand for a lost reading, less evidence will do.
        codes, counts = np.unique(values[rejected], return_counts=True)
        return np.asarray(rejected | (np.isin(values, codes[counts >= LEAST_CATCHES]) & (surprise > UNUSUAL)))


class RunFinder:
    """Labels the readings along the tracks as good or bad by the Viterbi algorithm. Costs are logarithms of odds."""

    def __init__(self, tracks: Tracks, rows: Ints, values: Floats, resolution: float, is_depth: bool) -> None:
        """Of the tracks it sees only these rows, with these values."""
        self._tracks, self._points, self._values = tracks, tracks.points[rows], values
        self._resolution, self._is_depth = resolution + 1e-300, is_depth
        self._joined = joined = np.diff(np.r_[0, np.cumsum(~tracks.joined)][rows]) == 0
        strides = np.maximum(np.diff(np.r_[0, tracks.steps_m.cumsum()][rows]) / (tracks.stride_m or 1), 1)
        self._steps = steps = np.diff(values)
        slopes = steps / strides
        before, after = np.r_[0, slopes[:-1]], np.r_[slopes[1:], 0]
        usual = max(1.48 * median(np.abs(slopes - (before + after) / 2)[joined]), self._resolution / 2)
        # A real slope or cliff goes on in the steps beside it, and rough ground is rough on both sides.
        going_on = np.maximum(np.sign(steps) * before, np.sign(steps) * after)
        sides = _running_mean(np.pad(np.abs(slopes), 6, "reflect"), 5)
        natural = np.maximum(going_on / 2, 1.2 * np.minimum(sides[:-12], sides[12:]))
        surprise = np.minimum(np.abs(slopes) / np.maximum(0.7 * usual, natural), 1e6)
        self._jump_costs = np.clip(4 * np.log1p(surprise**2 / 6) - 2, 0, MOST_JUMP_COST)
        if is_depth:  # an echo doubles the depth, and weed takes a good part of it
            self._jump_costs *= 1 + 0.7 * (np.abs(steps) > 0.4 * np.maximum(values[1:], values[:-1]))
            self._jump_costs = self._jump_costs.clip(0, MOST_JUMP_COST)
        self._jump_costs[np.diff(tracks.robots[rows]) != 0] = 0
        self.ragged = np.zeros(len(values), bool)
        if is_depth:  # weed and a lost bottom scatter from one reading to the next by a large share of the depth
            bends = np.diff(slopes) / 2
            weedy = np.hypot(0.6 * usual, WEED_SCATTER * _running_mean(np.abs(values), 1)[1:-1])
            sound = np.hypot(0.6 * usual, BED_SCATTER * values[1:-1])
            odds = (
                np.log(sound / weedy) + 3 * np.log1p((bends / sound) ** 2 / 5) - 3 * np.log1p((bends / weedy) ** 2 / 5)
            )
            odds = np.pad(np.clip(odds, -1.2, 2) * joined[1:] * joined[:-1] - 0.1, 1)
            ragged = _native.decode_runs(odds, 0 * steps, np.full(len(steps), 0.6 * SWITCH_COST))
            # Its ends are blurred by a reading, and the jumps within it are no ends.
            self.ragged = _without_short(~_widened(~ragged, 1))
            self._jump_costs[self.ragged[1:] & self.ragged[:-1]] = 0
        self._switch_costs = np.where(joined, SWITCH_COST - self._jump_costs / 2, SWITCH_COST / 2)

    def decode(self, evidence: Floats) -> Bools:
        """The bad readings, given the evidence against each."""
        evidence = evidence + 0.8 * self.ragged
        evidence[[0, -1]] -= SWITCH_COST / 2
        return _native.decode_runs(evidence, self._jump_costs, self._switch_costs)

    def suspects(self) -> Bools:
        values, tracks = self._values, self._tracks
        edges = self._jump_costs > SWITCH_COST / 2
        if not (edges.any() or self.ragged.any()):
            return self.ragged
        reach = min(int(np.clip(PASS_S / tracks.period_s, PASS_READINGS, 10 * PASS_READINGS)), len(values) // 4)
        rows = np.flatnonzero(_widened(np.r_[edges, False] | self.ragged, reach))
        around = values[others := self._other_passes(rows, reach)]
        middle = _row_medians(around)
        departure = np.abs(values[rows] - middle)
        scatter = 1.48 * np.hypot(median(departure), _row_medians(np.abs(around - middle[:, None])))
        scatter = np.hypot(scatter, self._is_depth * NATURAL_SHARE * middle) + self._resolution
        evidence = np.full(len(values), -SWITCH_COST)
        evidence[rows] = np.log1p(np.minimum(departure / scatter / 3, 1e6) ** 4) / 2 - 0.1
        runs = self.decode(evidence)

        jumps, open_ends = np.pad(np.abs(self._steps) * edges, 1), np.pad(~self._joined, 1, constant_values=True)
        also_odd = runs[others]
        for first, after in self._pieces(runs, jumps):
            own, ends = slice(*np.searchsorted(rows, [first, after])), [first, after]
            # A fault sets in at once, where a real peak builds up. A sounder has faults that no bed looks like.
            sheer = jumps[ends] > median(departure[own]) * (0.5 if self._is_depth else 0.7)
            abrupt = sheer.any() and (self._is_depth or (sheer | open_ends[ends]).all())
            too_deep = self._is_depth and median(values[first:after]) > 1.7 * median(middle[own])
            weedy = self.ragged[first:after].mean() > 0.25
            # Other passes confirm a run if they see it too. But two side by side may both see weed or an echo.
            agreeing = np.abs(around[own] - values[rows[own], None]) < jumps[ends].max() / 2
            doubled = values[[first, after - 1]] > 1.8 * values[[max(first - 1, 0), min(after, len(values) - 1)]]
            usual_fault = weedy or (self._is_depth and doubled.any())
            confirming = (agreeing & also_odd[own]).sum() * (not usual_fault)
            confirmed = confirming > CONFIRMED * agreeing.size or agreeing.sum() > NEARLY_ALL * agreeing.size
            runs[first:after] = (abrupt or too_deep or weedy) and not confirmed
        # Short gaps between runs are tested too.
        return np.asarray(~_widened(~_widened(_without_short(runs) | self.ragged, 4 * MARGIN), 3 * MARGIN))

    def _pieces(self, runs: Bools, jumps: Floats) -> list[tuple[int, int]]:
        """The runs, cut at their largest jumps, so that good readings between two faults are judged alone."""
        pieces: list[tuple[int, int]] = []
        for first, after in _stretches(runs).tolist():
            inner = np.flatnonzero(jumps[first + 1 : after] > jumps[first : after + 1].max() / 2) + first + 1
            pieces += pairwise([first, *inner.tolist(), after])
        return pieces

    def _other_passes(self, rows: Ints, reach: int) -> Ints:
        """The nearest readings that are more than `reach` readings away, thinned so that both sides have a say."""
        stride_m, count = self._tracks.stride_m or 1.0, len(self._values)
        spacing_m = np.ptp(self._points, axis=0).prod() / (count * stride_m)
        every = int(max(min(spacing_m / stride_m / 2, reach / 10), count / _CHUNK, 1))
        asked, which = np.unique(rows // every, return_inverse=True)
        others = _native.PointTree(self._points[::every]).nearest_apart(asked, reach // every, NEIGHBOURS)
        return np.asarray(every * others[which])


def _codes(values: Floats, spikes: Bools) -> Bools:
    """Values that stand for a lost reading. A run of them hides from its own median, but is caught elsewhere."""
    codes, catches = np.unique(values[spikes], return_counts=True)
    codes, catches = codes[catches >= LEAST_CATCHES], catches[catches >= LEAST_CATCHES]
    repeats = np.unique(values[np.isin(values, codes)], return_counts=True)[1]
    return np.isin(values, codes[catches >= 0.1 * repeats])


def _without_short(flags: Bools) -> Bools:
    """Only the stretches of at least three."""
    return _widened(~_widened(~np.pad(flags, 1), 1), 1)[1:-1]


def _stretches(flags: Bools) -> Ints:
    """The first index of each stretch of true flags, and the index after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)


def _widened(flags: Bools, reach: int) -> Bools:
    counts = np.pad(flags, (reach + 1, reach)).cumsum()
    return np.asarray(counts[2 * reach + 1 :] > counts[: -2 * reach - 1])


def _row_medians(rows: Floats) -> Floats:
    ordered = np.sort(rows)
    return np.asarray(ordered[:, NEIGHBOURS // 2 - 1] + ordered[:, NEIGHBOURS // 2]) / 2


def _running_mean(values: Floats, reach: int) -> Floats:
    return np.convolve(values, np.ones(2 * reach + 1) / (2 * reach + 1), "same")
