"""Decides which readings to believe.

Suspects are found without a model and left out of the first fit, so that they cannot teach it to expect them.
The verdict is the model's. A spike is far from what its neighbours predict, and stands alone, where a real
peak has shoulders. A bad run begins and ends with a jump, and other passes near it do not see it.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.readings import SHORT_LOG, Tracks, median

NEIGHBOURS = 8
LEAST_SAMPLES = 12
SUSPICIOUS = 4.0  # robust deviations from the neighbours' median
WILD = 6.0  # deviations from the model's prediction
UNUSUAL = 2.5
FOREIGN = 2.8  # root-mean-square deviations, over a bad run
GLITCHY = 0.005  # real fields have up to this share of wild samples, so with fewer the proof must be stronger
SHOULDER = 0.04  # of the peak's height
LEAST_CATCHES = 3  # of one exact value, before it counts as the code for a lost reading
UNSURE, SURE = 0.5, 0.9  # of the sensor's usual confidence: below one a reading is dropped, below the other tested
SWITCH_COST = 8.0  # of a run that starts or ends without a jump
FAULT_SHARE = 0.27  # of the depth; weed, an echo and a lost bottom all jump by more
ECHO_SHARE = 0.4  # likewise, for the last two
SHEER = 0.7  # of how far a run lies from the rest, that a jump must account for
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
        unlikely = (last - first) * np.log1p(usual / (self._resolution or 1)) > 14
        # A value that comes back again and again is a real floor, such as clean air, or a code, which is judged later.
        _, codes, counts = np.unique(values[first], return_inverse=True, return_counts=True)
        for begin, end in np.column_stack([first, last])[unlikely & (counts[codes] < LEAST_CATCHES)].tolist():
            stuck[begin : end + 1] = True
        return stuck

    def _suspect_spikes(self) -> Bools:
        values, suspects = self._values, np.zeros(len(self._values), bool)
        for part in np.array_split(np.arange(len(values)), len(values) // _CHUNK + 1):
            if self._tracks.scattered or len(values) <= SHORT_LOG:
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
        tested = suspects | (len(suspects) <= SHORT_LOG)
        tested[self._neighbours[suspects]] = True
        return self._rows[tested & (len(tested) >= LEAST_SAMPLES)]

    def verdict(self, tested: Ints, residuals: Floats, deviations: Floats, spread: float) -> Bools:
        """Which samples to reject, given how far the tested ones lie from what the others predict."""
        height, surprise, evidence = np.zeros((3, len(self.invalid)))
        deviations = np.maximum(deviations, self._resolution / 2)
        height[tested], surprise[tested] = residuals, np.abs(residuals) / deviations
        # Errors of the prediction are shared along a run, so each reading counts for a part only.
        evidence[tested] = np.minimum(surprise[tested] ** 2 / 2 - np.log1p(spread / deviations), 8) / 4
        height, surprise, evidence = height[self._rows], surprise[self._rows], evidence[self._rows]
        rejected = self._spike_verdict(height, surprise) | (self._doubted[self._rows] & (surprise > UNUSUAL))
        if self._runs.any():
            runs = self._finder.faults(np.where(self._runs, evidence, -100.0), height)
            runs |= _widened(runs, 1) & self._runs & (surprise > SUSPICIOUS)
            runs &= (evidence > -0.5) | self._finder.ragged
            for first, after in _stretches(runs).tolist():  # rough ground jumps too, but as the model expects
                rejected[first:after] |= np.mean(surprise[first:after] ** 2) > FOREIGN**2
        return self._with_invalid(rejected)

    def _spike_verdict(self, height: Floats, surprise: Floats) -> Bools:
        values, wild = self._values, np.flatnonzero(surprise > WILD)
        near, sign = self._neighbours[wild], np.sign(height[wild, None])
        # A lost reading repeats one value exactly, which no peak does.
        leaning = (surprise[near] > UNUSUAL) & (values[near] != values[wild, None])
        leaning &= (sign * height[near] > SHOULDER * np.abs(height[wild, None])) & ~self._runs[near]
        leaning &= sign * (values[near] - _row_medians(values[near])[:, None]) > SHOULDER * np.abs(height[wild, None])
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
        self._tracks, self._rows, self._values = tracks, rows, values
        self._resolution, self._is_depth = resolution + 1e-300, is_depth
        self._joined = np.diff(np.r_[0, np.cumsum(~tracks.joined)][rows]) == 0
        self._strides = np.diff(tracks.odometer_m[rows]) / (tracks.stride_m or 1)
        self._steps = np.diff(values)
        slopes = self._steps / np.maximum(self._strides, 1)
        before, after = np.r_[0, slopes[:-1]], np.r_[slopes[1:], 0]
        self._bends = np.r_[0, np.diff(slopes) / 2 * (self._joined[1:] & self._joined[:-1]), 0]
        self._noise = max(1.48 * median(np.abs(self._bends[1:][self._joined])), self._resolution / 2)

        # A real slope or cliff goes on in the steps beside it, and rough ground is rough on both sides.
        odd, self._jump_costs = np.flatnonzero(np.abs(slopes) > 2.5 * self._noise), np.zeros(len(slopes))
        going_on = np.maximum(np.sign(slopes[odd]) * before[odd], np.sign(slopes[odd]) * after[odd])
        sides = _running_mean(np.pad(np.abs(slopes), 6, "reflect"), 5)
        natural = np.maximum(
            np.maximum(going_on / 2, 1.2 * np.minimum(sides[odd], sides[odd + 12])), 1.25 * self._noise
        )
        costs = 4 * np.log1p(np.minimum(np.abs(slopes[odd]) / natural, 1e6) ** 2 / 6) - 2
        self.ragged, self._typical = np.zeros(len(values), bool), np.zeros(len(slopes), bool)
        moving = np.r_[True, self._strides > 0.5]
        self._deepest = 1.4 * np.quantile(values[moving][:: len(values) // _CHUNK + 1], 0.85)  # of any real reading
        if is_depth:  # an echo doubles the depth and weed takes a good part of it, which most beds never do
            self.ragged, shares = self._find_ragged(), np.zeros(len(slopes))
            shares[odd] = np.abs(slopes[odd]) / np.maximum(np.maximum(values[odd], values[odd + 1]), 10 * self._noise)
            usual = np.quantile(np.r_[shares[~self.ragged[1:]][:: len(slopes) // _CHUNK + 1], 0], 0.97)
            self._typical[odd] = np.abs(self._steps[odd]) > np.clip(2 * usual, FAULT_SHARE, ECHO_SHARE) * np.maximum(
                values[odd], values[odd + 1]
            )
            costs *= np.where(self._typical[odd], 1.7, np.clip(shares[odd] / (usual + 1e-9) - 1, 0, 1))
        self._jump_costs[odd] = np.clip(costs, 0, MOST_JUMP_COST)
        self._jump_costs[np.diff(tracks.robots[rows]) != 0] = 0

    def _find_ragged(self) -> Bools:
        """Weed and a lost bottom scatter from one reading to the next by a large share of the depth."""
        moving = np.flatnonzero(self._strides > 0.5)[:: len(self._strides) // 5000 + 1]
        shares = (np.abs(self._bends[moving]) - 2 * self._noise) / np.maximum(self._values[moving], 10 * self._noise)
        bed = max(BED_SCATTER, 2 * float(np.quantile(np.r_[shares, 0], 0.85))) * self._values
        odds, odd = np.full(len(self._values), -1.3), self._bends != 0
        odd &= _widened(np.abs(self._bends) > 3 * np.maximum(self._noise, bed), 10)
        weedy = np.hypot(self._noise, np.maximum(WEED_SCATTER * _running_mean(self._values, 1), bed)[odd])
        sound, squares = np.hypot(self._noise, bed[odd]), self._bends[odd] ** 2 / 5
        ratios = np.log(sound / weedy) + 3 * np.log((1 + squares / sound**2) / (1 + squares / weedy**2))
        odds[self._bends == 0], odds[odd] = -0.3, np.clip(ratios, -1.2, 2) - 0.1
        ragged = _native.decode_runs(odds, 0 * self._steps, np.full(len(self._steps), 0.6 * SWITCH_COST))
        return _without_short(~_widened(~ragged, 1)) if ragged.any() else ragged  # each end was blurred by a reading

    def suspects(self) -> Bools:
        """Runs that other passes do not confirm, with a margin, and the short gaps between them."""
        values = self._values
        edges = np.r_[self._jump_costs > SWITCH_COST / 2, False] | self.ragged
        if not edges.any():
            return self.ragged
        reach = min(int(np.clip(PASS_S / self._tracks.period_s, PASS_READINGS, 10 * PASS_READINGS)), len(values) // 4)
        rows = np.flatnonzero(_widened(edges, reach))
        around = values[others := self._other_passes(rows, reach)]

        # Where a moving boat's other passes scatter nearly as much, it is the bed that does.
        shares = (_running_mean(np.abs(self._bends), 5) - self._noise) / np.maximum(values, 10 * self._noise)
        roughness = np.zeros(len(values))
        roughness[rows] = (shares * ~_widened(edges, 6))[others].mean(1) * self._is_depth
        roughness[1:] *= _running_mean(self._strides, 5) > 0.5
        for first, after in _stretches(self.ragged).tolist():
            self.ragged[first:after] = shares[first:after].mean() > 5 * roughness[first:after].mean()
        self._jump_costs[self.ragged[1:] & self.ragged[:-1]] = 0

        middle, evidence, departure = _row_medians(around), np.full(len(values), -SWITCH_COST), np.zeros(len(values))
        departure[rows] = values[rows] - middle
        scatter = 1.48 * np.hypot(median(np.abs(departure[rows])), _row_medians(np.abs(around - middle[:, None])))
        scatter = np.hypot(scatter, self._is_depth * NATURAL_SHARE * middle) + self._resolution
        evidence[rows] = np.log1p(np.minimum(np.abs(departure[rows]) / scatter / 3, 1e6) ** 4) / 2 - 0.1
        stretches = _stretches(self.faults(evidence, departure)).tolist()
        # A bad pass nearby can mislead all that, so the deep side of whatever doubles or halves is a suspect too.
        shares = np.abs(self._steps) / np.maximum(np.maximum(values[1:], values[:-1]), self._noise)
        sheer = np.flatnonzero(self._typical & (shares > ECHO_SHARE) & (self._jump_costs > SWITCH_COST))
        for before, at, after in zip(np.r_[-1, sheer[:-1]], sheer, np.r_[sheer[1:], len(values) - 1], strict=False):
            first, last = (at, min(after, at + reach)) if self._steps[at] > 0 else (max(before, at - reach), at)
            doubles = shares[at] < 1 - ECHO_SHARE and not self.ragged[at : at + 2].any()  # then one end will do
            stretches += [[first + 1, last + 1]] * int(3 <= last - first < reach + doubles)

        also_odd, runs = _widened(edges, reach // 3)[others], np.zeros(len(values), bool)
        for first, after in stretches:
            own, jump = (
                slice(*np.searchsorted(rows, [first, after])),
                np.abs(self._steps[max(first - 1, 0) : after]).max(),
            )
            agreeing = np.abs(around[own] - values[rows[own], None]) < jump / 2
            # Two passes side by side may both see weed or an echo, so those need a third.
            doubled = values[[first, after - 1]] > 1.8 * values[[max(first - 1, 0), min(after, len(values) - 1)]]
            usual_fault = self._is_depth and (doubled.any() or self.ragged[first:after].any())
            alike, agree = (
                (agreeing & also_odd[own]).sum() / (agreeing.size or 1),
                agreeing.sum() / (agreeing.size or 1),
            )
            alike *= not usual_fault or (agreeing.any() and np.ptp(others[own][agreeing]) > reach)
            suspect = alike < NEARLY_ALL if usual_fault else alike < CONFIRMED and agree < NEARLY_ALL
            if roughness[first:after].mean() > BED_SCATTER and not (doubled.all() or self.ragged[first:after].any()):
                suspect &= median(values[first:after]) > self._deepest
            runs[first:after] |= suspect
        return np.asarray(~_widened(~_widened(runs | self.ragged, 4 * MARGIN), 3 * MARGIN))

    def faults(self, evidence: Floats, departures: Floats) -> Bools:
        """The bad runs, given the evidence against each reading, and how far it is from what others say.

        A fault sets in and ends at once, where a real feature builds up.
        """
        evidence = evidence + 0.8 * self.ragged
        evidence[[0, -1]] -= SWITCH_COST / 2
        switch_costs = np.where(self._joined, SWITCH_COST - self._jump_costs / 2, SWITCH_COST / 2)
        runs = _without_short(_native.decode_runs(evidence, self._jump_costs, switch_costs))
        # These count the step before the first reading and the one after the last.
        clear = self._typical | (self._jump_costs > (1.5 if self._is_depth else 0.5) * SWITCH_COST)
        steps, breaks = np.pad(self._steps * clear, 1), np.pad(~self._joined, 1, constant_values=True)
        faults = np.zeros(len(runs), bool)
        for first, after in _pieces(runs, np.pad(np.abs(self._steps) * (clear | ~self._joined), 1)):
            departure, slack = median(departures[first:after]), 2 * self._is_depth
            enters, leaves = (slice(max(end - slack, 0), end + slack + 1) for end in (first, after))
            jumps = np.array([(np.sign(departure) * steps[enters]).max(), (-np.sign(departure) * steps[leaves]).max()])
            hidden = np.array([breaks[enters].any(), breaks[leaves].any()])
            if not self._is_depth:
                sheer = jumps > SHEER * abs(departure)
                faults[first:after] |= sheer.any() and (sheer | hidden).all()
            elif (steps[[first, after]] * [1, -1] > ECHO_SHARE * self._values[[first, after - 1]]).all():
                faults[first:after] = True  # whatever the others say
            else:
                faults[first:after] |= self._is_sounder_fault(slice(first, after), departures, jumps, hidden)
        return faults

    def _is_sounder_fault(self, run: slice, departures: Floats, jumps: Floats, hidden: Bools) -> bool:
        """A sounder's faults are in proportion to the depth. `jumps` are into and out of the run, away from the bed."""
        values, departure = self._values[run], median(departures[run])
        value, ends = median(values), values[[0, -1]]
        shares = jumps / np.maximum(np.maximum(ends, ends - np.sign(departure) * jumps), 1e-300)
        away = abs(departure) / max(value, value - departure, 1e-300)
        sheer = (away < 2 * shares) & ((shares < 3 * away) | (len(values) < PASS_READINGS and away > NATURAL_SHARE))
        one_sided = median(np.abs(departures[run] - departure)) < abs(departure) / 2
        ragged = self.ragged[run].mean() > 0.25 and one_sided and (sheer.any() or abs(departure) > ECHO_SHARE * value)
        bounded = sheer.any() and (sheer | hidden).all()
        if departure < 0 or sheer.all():
            return bool(bounded or ragged)
        # An echo can fade into the shallows, and a lost bottom can drift off. But so can a real drop.
        echo = (sheer & (np.abs(shares - 0.5) < 0.06)).any() and (bounded or departure > FAULT_SHARE * value)
        return bool(echo or (value > self._deepest and (sheer.any() or ragged)) or (sheer & (shares > 0.64)).any())

    def _other_passes(self, rows: Ints, reach: int) -> Ints:
        """The nearest readings that are more than `reach` away, thinned so that both sides have a say."""
        stride_m, count, points = self._tracks.stride_m or 1.0, len(self._values), self._tracks.points
        spacing_m = np.ptp(points[self._rows[:: count // 1000 + 1]], axis=0).prod() / (count * stride_m)
        every = int(max(min(spacing_m / stride_m / 2, reach / 10), count / _CHUNK, 1))
        asked, which = np.unique(rows // every, return_inverse=True)
        others = _native.PointTree(points[self._rows[::every]]).nearest_apart(asked, reach // every, NEIGHBOURS)
        return np.asarray(every * others[which])


def _pieces(runs: Bools, jumps: Floats) -> Iterator[tuple[int, int]]:
    """The runs, and their parts between their largest jumps, since a run may have taken in good readings."""
    for first, after in _stretches(runs).tolist():
        inner = np.flatnonzero(jumps[first + 1 : after] > 0.7 * jumps[first : after + 1].max()) + first + 1
        yield from {(first, after), *pairwise([first, *inner.tolist(), after])}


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
