"""The faults of a simulated radio. An emulated robot loads this, and nothing else of the simulation."""

import random
from collections.abc import Sequence

from fieldswarm.config.world import Fault

_RADIO_FAULTS = ("partition", "packet-loss", "duplicates", "delays")


class Radio:
    """What the radio's faults do to each message."""

    def __init__(self, faults: Sequence[Fault], seed: int) -> None:
        self._faults = [fault for fault in faults if fault.kind in _RADIO_FAULTS]
        self._random = random.Random(seed)

    def delays_s(self, sender: int | None, receiver: int, time_s: float) -> list[float]:
        """The extra delay of each copy that arrives; none if it is lost. The operator is sender None."""
        copies = [0.0]
        for fault in self._faults:
            if not (fault.strikes(receiver, time_s) or (sender is not None and fault.strikes(sender, time_s))):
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
