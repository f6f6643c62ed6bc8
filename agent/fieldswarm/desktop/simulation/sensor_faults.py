"""What a rehearsal's faults do to the sensors' readings."""

import math
from collections import deque
from collections.abc import Sequence

import numpy as np

from fieldswarm.config.world import Fault
from fieldswarm_bridge.protocols import Reading

RUN_READINGS = 5, 40  # the shortest and the longest run of bad readings
TIDE_PERIOD_S = 44_712.0  # of the principal lunar tide
_RUNS = ("stuck", "zeros", "double-echo", "lost-bottom", "weeds")
_ORDER = ("tide", "heading-error", "offset", "slow-response", "lag", *_RUNS, "bad-runs", "dropouts")


class SensorFaults:
    """For one channel of one robot."""

    def __init__(self, faults: Sequence[Fault], robot: int, seed: int, end_s: float) -> None:
        self._faults = sorted((f for f in faults if f.kind in _ORDER), key=lambda fault: _ORDER.index(fault.kind))
        self._robot = robot
        self._random = np.random.default_rng([seed, 2, robot])
        self._end_s = end_s
        self._history: deque[tuple[float, float]] = deque()  # times and values, for the lag
        self._smoothed: Reading | None = None
        self._run_kind = ""
        self._run_left = 0
        self._run_value = 0.0
        self._last_value = 0.0

    def spoil(self, reading: Reading, heading_rad: float) -> Reading:
        for fault in self._faults:
            if fault.strikes(self._robot, reading.time_s):
                reading = reading._replace(value=self._spoilt(fault, reading, heading_rad))
        self._last_value = reading.value
        return reading

    def _spoilt(self, fault: Fault, reading: Reading, heading_rad: float) -> float:
        time_s = reading.time_s
        value = reading.value
        size = fault.value or 0.0
        match fault.kind:
            case "offset":
                return value + size
            case "tide":
                # The field gives depths at the mission's mean level, since no survey can know another datum.
                rate = math.tau / (fault.period_s or TIDE_PERIOD_S)
                mean = (1 - math.cos(rate * self._end_s)) / (rate * self._end_s) if self._end_s < math.inf else 0.0
                return value + size * (math.sin(rate * time_s) - mean)
            case "heading-error":
                return value + size * math.cos(heading_rad)
            case "dropouts":
                return size if self._random.random() < (fault.share or 0.0) else value
            case "slow-response":
                if self._smoothed and size > 0:
                    value += (self._smoothed.value - value) * math.exp((self._smoothed.time_s - time_s) / size)
                self._smoothed = reading._replace(value=value)
                return value
            case "lag":
                self._history.append((time_s, value))
                while len(self._history) > 1 and self._history[1][0] <= time_s - size:
                    self._history.popleft()
                return float(np.interp(time_s - size, *np.transpose(self._history)))
        return self._in_runs(fault, value)

    def _in_runs(self, fault: Fault, value: float) -> float:
        random = self._random
        share = fault.share or 0.0
        if not self._run_left and random.random() * (1 - share) < share / np.mean(RUN_READINGS):
            self._run_kind = _RUNS[random.integers(len(_RUNS))] if fault.kind == "bad-runs" else fault.kind
            self._run_left = int(random.integers(*RUN_READINGS, endpoint=True))
            self._run_value = self._last_value if self._run_kind == "stuck" else value * random.uniform(3, 8)
        if not self._run_left or fault.kind not in (self._run_kind, "bad-runs"):
            return value
        self._run_left -= 1
        return {
            "stuck": self._run_value,
            "zeros": 0.0,
            "double-echo": 2 * value,
            "lost-bottom": self._run_value * random.normal(1, 0.02),
            "weeds": value * random.uniform(0.3, 0.7),
        }[self._run_kind]
