"""When a robot beats: regularly, and sooner when a claim waits on it."""

import math
from collections.abc import Callable

from fieldswarm.swarm.membership import BEAT_PERIOD_S, Membership, has_seen
from fieldswarm.swarm.messages import Beat, Message, Stance

_SPACING_PER_PEER_S = 0.012  # every proposal draws a beat from every peer, so large fleets answer in batches
_WITNESS_PERIOD_S = 1.0


class Heartbeat:
    def __init__(self, membership: Membership, send: Callable[[Message], None]) -> None:
        self._membership, self._send = membership, send
        self._number, self._token = 0, 0
        self._at_s = self._witnessed_at_s = -math.inf

    def hurry(self) -> None:
        self._at_s = -math.inf

    def due(self, now_s: float, token: int) -> bool:
        membership, since_s = self._membership, now_s - self._at_s
        if since_s >= BEAT_PERIOD_S - 1e-6:
            return True
        urgent = token != self._token or membership.owes_acknowledgement
        return urgent and since_s >= _SPACING_PER_PEER_S * (len(membership.peers) - 3)

    def blank(self, now_s: float, stance: Stance | None) -> Beat:
        """The next beat, with what membership knows filled in."""
        membership = self._membership
        self._number, self._token, self._at_s = self._number + 1, stance.token if stance else 0, now_s
        linked, seen = membership.linked(now_s), membership.acknowledgements()
        return Beat(membership.mission, membership.boot, self._number, linked, stance=stance, acknowledged=seen)

    def bear_witness(self, now_s: float, beat: Beat) -> None:
        """Tell a peer what it missed of the silent robots."""
        if now_s - self._witnessed_at_s < _WITNESS_PERIOD_S:
            return
        for witness in self._membership.witnesses():
            if witness.beat.stance is not None and not has_seen(beat, witness.beat.stance.token):
                self._witnessed_at_s = now_s
                self._send(witness)
