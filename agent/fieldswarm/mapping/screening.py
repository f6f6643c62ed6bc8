"""Which readings to believe. The final map, the live map and the shallows all use this one rule.

A reading is believed until the sensor disowns it, or other readings contradict it. A sensor goes wrong at once and
recovers at once, where the ground builds up. So the tracks are labelled good or bad at the least cost, in log odds:
a jump costs unless the label changes there, a change of label costs, and each reading counts for or against by how
well it was predicted.
"""

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.mapping import _native
from fieldswarm.mapping.kernel import TAIL
from fieldswarm.mapping.readings import median

SWITCH_COST = 5.0  # of the start or the end of a run of bad readings
MOST_JUMP_COST = 9.5  # less than two switches, so that a lone cliff is no fault
JUMP_POWER = 4  # the chance of a natural step falls as this power of its size
BESIDE = 8  # steps to either side, which show how rough the ground is
SPIKE = 7  # natural steps, which is also the size of a jump that costs as much as a switch
STUCK_COST = 14.0
FINE = 100  # steps of resolution in a leap, from which the top of a real feature would not read the same thrice
FAULT_DEVIATIONS = 2.2  # an error of this size speaks neither for a reading nor against it
MOST_EVIDENCE = 3.0  # of one test, since the prediction may itself rest on a bad reading
RAGGED = 6, 9  # of the steps this far to either side, the one of this rank gives a reading's scatter


def disowned(logged: Floats, confidence: Floats, usual_confidence: Floats | float, is_depth: bool) -> dict[str, Bools]:
    """The readings along a track that need no test, by cause."""
    return {
        "the sensor had little confidence in them": confidence < usual_confidence / 2,
        "they were exactly 0": (logged == 0) & is_depth,
        "the sensor was stuck at one value": _stuck(logged),
    }


def _steps(values: Floats) -> Floats:
    """Without the rounding errors that taking a level off and putting it back leaves."""
    steps = values[1:] - values[:-1]
    return np.where(np.abs(steps) > 1e-12 * np.abs(values[1:]), steps, 0)


def _resolution(steps: Floats) -> float:
    return float(np.abs(steps).min(initial=np.inf, where=steps != 0))


def _stuck(values: Floats) -> Bools:
    """Repeats of one value, too many to be chance beside the noise before and after them."""
    steps = np.abs(_steps(values))
    stuck = np.zeros(len(values), bool)
    if steps.all():
        return stuck
    first, last = stretches(steps == 0).T
    before = first[:, None] - 1 - np.arange(BESIDE // 2)
    after = last[:, None] + np.arange(BESIDE // 2)
    beside = steps.take(np.stack([before, np.where(after < len(steps), after, before)], 1), mode="clip")
    usual = np.median(beside, (1, 2))
    noise = np.median(np.abs(np.diff(beside)), (1, 2))
    # If the ground changed meanwhile, the readings then leap to where it has gone, and stay there.
    leap = np.abs(values.take(last[:, None] + [1, 3], mode="clip") - values[last, None]).min(1)
    resolution = _resolution(steps)
    odds = (last - first) * np.log(np.maximum(noise / resolution, 1)) + 2 * np.minimum(
        leap, (last - first) * usual
    ) / resolution
    # A value that is reached again and again, and without a leap, is real: clean air, or the floor of a basin.
    entry = np.where(first > 0, steps[first - 1], leap)
    gentle = np.maximum(entry, leap) <= BESIDE * np.maximum(usual, resolution)
    levels, visits = np.unique(values[first[gentle & (last - first > 2)]], return_counts=True)
    frozen = (last - first > 2) & (odds > STUCK_COST) & ~np.isin(values[first], levels[visits > 2])
    # A sensor freezes at its last reading. Repeats that begin with a leap are a code, unless the sensor is coarse.
    sudden = entry > BESIDE * np.maximum(usual, resolution)
    coded = sudden & (last - first > 1) & (entry > FINE * resolution)
    for begin, end in np.c_[first + ~coded, last][(frozen & ~sudden) | coded].tolist():
        stuck[begin : end + 1] = True
    return stuck


def _excess(steps: Floats) -> Floats:
    """Over the steps around. A real slope or cliff goes on in those."""
    return np.abs(steps - _native.running_rank(steps, 2, 2))


def _least_step(steps: Floats, excess: Floats) -> float:
    """That noise or rounding makes anywhere."""
    return max(1.5 * median(excess), _resolution(steps))


def find_spikes(values: Floats) -> tuple[Bools, Bools]:
    """The spikes, and the codes for a lost reading. A code comes back exactly, and often as a spike."""
    spikes = _spikes(values)
    codes, catches = np.unique(values[spikes], return_counts=True)
    codes = codes[catches > 2]
    counts = np.unique(values[np.isin(values, codes)], return_counts=True)[1]
    coded = np.isin(values, codes[3 * catches[catches > 2] > counts])
    if coded.any():
        spikes[~coded] = _spikes(values[~coded])
    return spikes | coded, coded


def _spikes(values: Floats) -> Bools:
    """One or two readings that stand far out from those before and after them, and have no shoulders."""
    padded = np.pad(values, 3, "edge")
    middle = _native.running_rank(padded, 2, 2)
    middle[:2] = values[0]
    middle[-2:] = values[-1]
    ways = np.sign(values - middle[3:-3])
    before = np.maximum(ways * (values - padded[2:-4]), ways * (values - padded[1:-5]))
    after = np.maximum(ways * (values - padded[4:-2]), ways * (values - padded[5:-1]))
    heights = np.minimum(np.minimum(before, after), ways * (values - middle[3:-3]))
    shoulders = ways * (middle[2:-4] + middle[4:-2] - middle[:-6] - middle[6:]) / 2
    steps = _steps(padded[3:-2])
    excess = _excess(steps)
    natural = np.maximum(_native.running_rank(excess, BESIDE, BESIDE + 2), _least_step(steps, excess[steps != 0]))
    return np.asarray(heights > SPIKE * natural + 3 * np.maximum(shoulders, 0))


def jump_costs(values: Floats, strides: Floats) -> Floats:
    """For each step, the odds against the ground making it. `strides` are the steps' lengths over the usual one."""
    steps = _steps(values)
    costs = np.zeros(len(steps))
    moved = np.flatnonzero(steps)  # a coarse or slow sensor repeats itself, which says nothing of the ground
    if not len(moved):
        return costs
    slopes = steps[moved] / np.maximum(strides[moved], 1)
    excess = _excess(slopes)
    # Rough ground is rough on both sides of a step, and a peak has shoulders. A fault has the sound track on one side.
    margin = np.full(BESIDE, excess.mean())
    sides = np.convolve(np.concatenate([margin, excess, margin]), np.ones(BESIDE) / BESIDE, "valid")
    halves = np.concatenate([[0], slopes / 2, [0]])
    before = np.maximum(sides[: -BESIDE - 1], np.sign(slopes) * halves[:-2])
    after = np.maximum(sides[BESIDE + 1 :], np.sign(slopes) * halves[2:])
    natural = np.maximum(np.minimum(before, after), _least_step(steps, excess))
    costs[moved] = JUMP_POWER * np.log(np.maximum(excess / natural / 2, 1))
    return np.minimum(costs, MOST_JUMP_COST)


def scatter(values: Floats) -> Floats:
    """The variance that each reading has beyond the usual, as in weed or with a lost bottom."""
    excess = _excess(np.diff(values, append=values[-1:]))
    return np.maximum(_native.running_rank(excess, *RAGGED) ** 2 - (SPIKE * median(excess)) ** 2, 0)


def evidence(surprises: Floats) -> Floats:
    """The odds against a reading that lies so many deviations from its prediction."""
    odds = TAIL / 2 * np.log((TAIL + surprises**2) / (TAIL + FAULT_DEVIATIONS**2))
    return np.asarray(np.minimum(odds, MOST_EVIDENCE))


def suspects(against: Floats, jumps: Floats) -> Bools:
    """The cheapest labels for a whole log, given the evidence against each reading and the cost of each step."""
    ends = np.zeros(len(against))
    ends[[0, -1]] = SWITCH_COST
    return _native.decode_runs(against - ends, jumps, SWITCH_COST)


class RunningScreen:
    """The labels for one sensor's readings as they come. A doubt begins at a jump, and lasts while it pays."""

    def __init__(self, is_depth: bool, usual_confidence: float) -> None:
        self._is_depth = is_depth
        self._usual_confidence = usual_confidence
        self._recent = np.empty((3, 0))  # values, confidence and strides, of those that were not disowned
        self._odds = 0.0
        self._surprise = 0.0

    def take(self, readings: Floats, surprises: Floats) -> tuple[Bools, Bools]:
        """Which readings are believed, and which are doubted. The rest are disowned.

        `readings` has three rows: values, confidence, and the strides by which each was reached.
        `surprises` says how many deviations each lies from its prediction.
        """
        known = self._recent.shape[1]
        rows = np.concatenate([self._recent, readings], 1)
        valid = ~np.any(list(disowned(rows[0], rows[1], self._usual_confidence, self._is_depth).values()), 0)
        valid[:known] = True  # the earlier rows are only there to judge the new ones by
        rows = rows[:, valid]
        valid = valid[known:]
        self._recent = rows[:, -3 * BESIDE :]
        jumps = np.concatenate([[0], jump_costs(rows[0], rows[2, 1:])])[known:]
        against = evidence(surprises)
        doubted = np.zeros(len(valid), bool)
        for row, jump in zip(np.flatnonzero(valid).tolist(), jumps.tolist(), strict=False):
            surprise = abs(surprises[row])
            if self._odds <= 0:
                self._odds = jump - SWITCH_COST + against[row] if against[row] > 0 and jump > SWITCH_COST / 2 else 0
            elif jump > SWITCH_COST / 2 and surprise < self._surprise / 3:  # it jumped back
                self._odds = 0
            else:
                self._odds += against[row]
            self._odds = min(self._odds, SWITCH_COST)
            self._surprise = surprise
            doubted[row] = self._odds > 0
        return valid & ~doubted, doubted


def stretches(flags: Bools) -> Ints:
    """The first index of each stretch of true flags, and the index after its last."""
    return np.flatnonzero(np.diff(flags, prepend=False, append=False)).reshape(-1, 2)
