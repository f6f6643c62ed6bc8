"""Who is out there, and what each has announced.

A robot that hears nobody cannot tell whose radio failed, so silence is measured on the link's own clock,
which runs only while the robot hears its own beats come back. A robot that is cut off therefore never
concludes that its peers are gone.
"""

import math
import struct
from collections.abc import Sequence
from dataclasses import dataclass, field

from fieldswarm.arrays import Point
from fieldswarm.mission.tables import MAX_ROBOTS
from fieldswarm.swarm.messages import Beat, MalformedError, Plan, Stance, Witness

BEAT_PERIOD_S = 0.5
UNLINKED_S = 3.0  # without an echo
SILENT_S = 5.0  # after this a peer's acknowledgement is not awaited, and its ground is kept clear
ABSENT_S = 10.0  # after this its work is taken over
_RIVAL_BEATS = 8  # from a replaced boot, beyond what a network could have delayed


@dataclass(eq=False)
class Peer:
    beat: Beat
    heard_link_s: float
    last_placed: Beat | None = None  # its last beat with a stance, in this mission
    earlier_stance: Stance | None = None  # under the token before
    plan: Plan | None = None
    replaced: dict[int, int] = field(default_factory=dict)  # earlier boots, and beats from each since

    def waypoints(self) -> Sequence[Point]:
        if self.plan is None or not self.beat.plan_left:
            return ()
        return self.plan.waypoints[-self.beat.plan_left :]


class Membership:
    def __init__(self, name: str, boot: int) -> None:
        self.name, self.boot, self.mission = name, boot, ""
        self.peers: dict[str, Peer] = {}
        self.link_s = 0.0
        self.echo_at_s = -math.inf
        self.echoed_token = -1
        self.rivals: dict[str, float] = {}  # names that two robots use, and when that was last seen
        self.owes_acknowledgement = False
        self._echoed_number = -1

    def join(self, mission: str) -> None:
        """Positions from another mission are in another frame."""
        self.mission = mission
        for peer in self.peers.values():
            peer.last_placed = peer.earlier_stance = peer.plan = None
            self._place(peer, peer.beat)

    def linked(self, now_s: float) -> bool:
        return now_s - self.echo_at_s < UNLINKED_S

    def silence_s(self, peer: Peer) -> float:
        return self.link_s - peer.heard_link_s

    def heard(self, within_s: float = SILENT_S) -> dict[str, Peer]:
        """This mission's peers that are not silent."""
        since_s = self.link_s - within_s
        return {n: p for n, p in self.peers.items() if p.heard_link_s > since_s and p.beat.mission == self.mission}

    def hear(self, now_s: float, sender: str, beat: Beat) -> bool:
        """Whether the beat is a peer's newest."""
        if sender == self.name:
            self._hear_echo(now_s, beat)
            return False
        peer = self.peers.get(sender)
        if peer is None:
            peer = self._admit(sender, beat, self.link_s)
        elif beat.boot == peer.beat.boot:
            if beat.number <= peer.beat.number:
                return False
        elif beat.boot in peer.replaced and self.silence_s(peer) < UNLINKED_S:
            peer.replaced[beat.boot] += 1
            if peer.replaced[beat.boot] > _RIVAL_BEATS:
                self.rivals[sender] = now_s
            return False
        else:
            peer.replaced = dict([*peer.replaced.items(), (peer.beat.boot, 0)][-8:])
        peer.beat = beat
        # A deaf robot can acknowledge nothing, so it counts as silent.
        if beat.linked:
            peer.heard_link_s = self.link_s
        self._place(peer, beat)
        return True

    def hear_witness(self, witness: Witness) -> None:
        if witness.robot == self.name:
            return
        peer = self.peers.get(witness.robot) or self._admit(witness.robot, witness.beat, -math.inf)
        known = peer.last_placed
        if known is None or (self.silence_s(peer) > UNLINKED_S and _age(known) < _age(witness.beat)):
            self._place(peer, witness.beat)

    def witnesses(self) -> list[Witness]:
        """The last word of each silent peer."""
        return [
            Witness(self.mission, name, peer.last_placed)
            for name, peer in self.peers.items()
            if peer.last_placed and self.silence_s(peer) >= SILENT_S
        ]

    def acknowledgements(self) -> bytes:
        self.owes_acknowledgement = False
        placed = (peer.last_placed for peer in self.peers.values())
        return b"".join(_pack(beat.stance.token) for beat in placed if beat and beat.stance)

    def everyone_has(self, token: int) -> bool:
        return all(has_seen(peer.beat, token) for peer in self.heard().values())

    def _hear_echo(self, now_s: float, beat: Beat) -> None:
        if beat.boot != self.boot:
            self.rivals[self.name] = now_s
        elif beat.number > self._echoed_number:
            self.link_s += min(now_s - self.echo_at_s, 2 * BEAT_PERIOD_S)
            self.echo_at_s, self._echoed_number = now_s, beat.number
            self.echoed_token = beat.stance.token if beat.stance else -1

    def _admit(self, name: str, beat: Beat, heard_link_s: float) -> Peer:
        if len(self.peers) >= 2 * MAX_ROBOTS:
            raise MalformedError(f"more than {2 * MAX_ROBOTS} robot names")
        self.peers[name] = Peer(beat, heard_link_s)
        return self.peers[name]

    def _place(self, peer: Peer, beat: Beat) -> None:
        if beat.stance is None or beat.mission != self.mission:
            return
        before = peer.last_placed.stance if peer.last_placed else None
        if before is None or before.token != beat.stance.token:
            self.owes_acknowledgement = True
            if before is not None and before.token == beat.stance.granted_token:
                peer.earlier_stance = before
        peer.last_placed = beat


def has_seen(beat: Beat, token: int) -> bool:
    at = beat.acknowledged.find(_pack(token))
    while at > 0 and at % 4:
        at = beat.acknowledged.find(_pack(token), at + 1)
    return at >= 0


def _pack(token: int) -> bytes:
    return struct.pack("<I", token % 2**32)


def _age(beat: Beat) -> tuple[float, int]:
    return beat.time_s or 0.0, beat.number
