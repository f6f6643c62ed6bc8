"""How long the battery will last."""

import math

BATTERY_RESERVE = 0.15
BATTERY_CAUTION = 1.5  # the way home may drain this much faster than the work did
_SMOOTHING_S = 5.0  # voltage sags under load
_SAG_S = 60.0  # in which a fall says too little to turn back for
_FRESH = 0.3  # the rise that shows that another battery was fitted


class Battery:
    def __init__(self) -> None:
        self.drain = 0.0, 0.0  # the seconds that it has watched, and the share used in them; this outlasts a restart
        self._earlier = self.drain  # before the first reading
        self._first: tuple[float, float] | None = None
        self._share = 1.0
        self._read_at_s = 0.0

    def endurance_s(self, time_s: float, share: float | None) -> tuple[float, float]:
        """Until it is down to its reserve, at the drain seen so far; and the same, if that is only a sag."""
        if share is None:
            return math.inf, math.inf
        if self._first is None or share > self._share + _FRESH:
            self._earlier = self.drain
            self._first = time_s, share
            self._share = share
        self._share += min(1.0, (time_s - self._read_at_s) / _SMOOTHING_S) * (share - self._share)
        self._read_at_s = time_s
        drained_s = max(time_s - self._first[0] - _SMOOTHING_S, _SMOOTHING_S)
        used = self._first[1] - self._share
        self.drain = self._earlier[0] + drained_s, self._earlier[1] + used
        spare = self._share - BATTERY_RESERVE
        if spare <= 0:
            return 0.0, 0.0
        # The earlier time may have been spent waiting, so it can only shorten the estimate.
        drains = [drain for drain in ((drained_s, used), self.drain) if drain[1] > 0]
        soonest_s = min((spare * seconds / fall for seconds, fall in drains), default=math.inf)
        return soonest_s, min((spare * max(seconds, _SAG_S) / fall for seconds, fall in drains), default=math.inf)
