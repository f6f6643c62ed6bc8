"""Sends the keep-out zones to peers that lack some."""

import math

from fieldswarm.core.events import Outbox
from fieldswarm.navigation.membership import Membership
from fieldswarm.swarm.commands import PIECE_BYTES
from fieldswarm.swarm.messages import Zone, ZoneList
from fieldswarm.swarm.zones import Zones

_REPEAT_S = 2.0
_BYTES_PER_S = 8_000  # from the whole fleet, so that large zones never crowd out the beats


class ZoneSender:
    def __init__(self, zones: Zones, membership: Membership, outbox: Outbox) -> None:
        self._zones = zones
        self._membership = membership
        self._outbox = outbox
        self._unsent: list[tuple[Zone, ...]] = []
        self._due_s = -math.inf

    def send(self, now_s: float) -> None:
        """The next batch, if the rate allows it by now."""
        if now_s < self._due_s:
            return
        self._unsent = self._unsent or self._zones.in_batches(PIECE_BYTES)
        if self._unsent:
            before = self._outbox.bytes_sent
            self._outbox.send(ZoneList(self._membership.mission, self._unsent.pop()))
            fleet_bytes = (self._outbox.bytes_sent - before) * (len(self._membership.heard()) + 1)
            self._due_s = now_s + fleet_bytes / _BYTES_PER_S + _REPEAT_S * (not self._unsent)
