"""The faults of a simulated radio. An emulated robot loads this, and nothing else of the simulation."""

import math
import random
from collections.abc import Sequence

from fieldswarm.config.world import Fault

_RADIO_FAULTS = ("partition", "packet-loss", "duplicates", "delays")


class Radio:
    """What the radio's faults do to each message."""

    def __init__(self, faults: Sequence[Fault], seed: int) -> None:
        self._faults = [fault for fault in faults if fault.kind in _RADIO_FAULTS]
        self._random = random.Random(seed)
        self._in_force = list[Fault]()
        self._since_s = math.inf
        self._until_s = math.inf

    def delays_s(self, sender: int | None, receiver: int, time_s: float) -> list[float]:
        """The extra delay of each copy that arrives; none if it is lost. The operator is sender None."""
        if not self._since_s <= time_s < self._until_s:
            changes_s = [
                at_s for fault in self._faults for at_s in (fault.at_s, fault.at_s + (fault.for_s or math.inf))
            ]
            self._since_s = time_s
            self._until_s = min((at_s for at_s in changes_s if at_s > time_s), default=math.inf)
            self._in_force = [fault for fault in self._faults if fault.strikes((fault.robot or 1) - 1, time_s)]
        copies = [0.0]
        for fault in self._in_force:
            if fault.robot is not None and fault.robot - 1 not in (sender, receiver):
                continue
            if fault.kind == "partition":
                return []
            if self._random.random() >= (fault.share or 0.0):
                continue
            if fault.kind == "packet-loss":
                return []
            if fault.kind == "duplicates":
                copies.append(self._random.uniform(0.0, fault.value or 1.0))
            else:
                copies[0] += self._random.uniform(0.0, fault.value or 0.0)
        return copies
