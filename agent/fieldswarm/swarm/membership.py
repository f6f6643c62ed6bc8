"""Who is out there, and what each has announced.

A robot that hears nobody cannot tell whose radio failed, so silence is measured on the link's own clock,
which runs only while the robot hears its own beats come back. A robot that is cut off therefore never
concludes that its peers are gone. A peer stays where it was last heard, from one mission to the next, until
it is heard again or the operator says that it has been removed.
"""

import math
import struct
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from fieldswarm.arrays import Point
from fieldswarm.config.mission import MAX_ROBOTS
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
    met_link_s: float
    last_placed: Beat | None = None  # its last beat with a stance
    plan: Plan | None = None
    replaced: dict[int, int] = field(default_factory=dict)  # earlier boots, and beats from each since

    @property
    def stance(self) -> Stance | None:
        return self.last_placed.stance if self.last_placed else None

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
        self.rivals: dict[str, float] = {}  # names that two robots use, and when that was last seen
        self.owes_acknowledgement = False
        self._echoed_number = self._echoed_token = -1
        self._awaited: dict[str, float] = {}  # robots that could be anywhere, and the link time when each is overdue

    def join(self, mission: str, removed: Iterable[str] = ()) -> None:
        self.mission, self._awaited = mission, {}
        for name in removed:
            self.peers.pop(name, None)
        for peer in self.peers.values():
            peer.plan = None

    @property
    def first_token(self) -> int:
        """Tokens differ between robots, between lives and between missions."""
        return zlib.crc32(self.mission.encode(), self.boot % 2**32)

    def linked(self, now_s: float) -> bool:
        return now_s - self.echo_at_s < UNLINKED_S

    def silence_s(self, peer: Peer) -> float:
        return self.link_s - peer.heard_link_s

    def silent(self, peer: Peer) -> bool:
        return self.silence_s(peer) >= SILENT_S

    def audience(self) -> dict[str, Peer]:
        """The peers that are not silent, whatever their mission."""
        return {name: peer for name, peer in self.peers.items() if not self.silent(peer)}

    def heard(self, within_s: float = SILENT_S) -> dict[str, Peer]:
        """This mission's peers that are not silent."""
        since_s = self.link_s - within_s
        return {n: p for n, p in self.peers.items() if p.heard_link_s > since_s and p.beat.mission == self.mission}

    def placed(self) -> Iterator[tuple[str, Peer, Stance]]:
        return ((name, peer, stance) for name, peer in self.peers.items() if (stance := peer.stance))

    def call_roll(self, crew: Iterable[str], within_s: float = ABSENT_S) -> None:
        """Await word of where these robots are, and any other that has never said."""
        unplaced = (name for name, peer in self.peers.items() if peer.stance is None)
        self._awaited = {name: self.link_s + within_s for name in (*crew, *unplaced) if name != self.name}

    @property
    def listening(self) -> bool:
        """Whether some robot could be anywhere. One that turns up in mid-mission gets a moment to say where."""
        since_s = self.link_s - SILENT_S
        return bool(self._awaited) or any(p.last_placed is None and p.met_link_s > since_s for p in self.peers.values())

    def overdue(self) -> list[str]:
        return sorted(name for name, due_s in self._awaited.items() if self.link_s > due_s)

    def excuse_overdue(self) -> None:
        """The operator, who has been told of them, says to go on."""
        for name in self.overdue():
            del self._awaited[name]
            if (peer := self.peers.get(name)) and peer.stance is None and self.silent(peer):
                del self.peers[name]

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
        if beat.stance is not None:
            self._place(sender, beat)
        return True

    def hear_witness(self, witness: Witness) -> None:
        name, beat = witness.robot, witness.beat
        if name == self.name or beat.stance is None:
            return
        peer = self.peers.get(name) or self._admit(name, beat, -math.inf)
        known = peer.last_placed
        if known is None or (self.silence_s(peer) > UNLINKED_S and self._is_later(beat, known)):
            self._place(name, beat)
        self._awaited.pop(name, None)

    def witnesses(self) -> list[Witness]:
        """The last word of each silent peer."""
        return [
            Witness(self.mission, n, p.last_placed) for n, p in self.peers.items() if p.last_placed and self.silent(p)
        ]

    def acknowledgements(self) -> bytes:
        """Leaving out an awaited robot asks the peers to bear witness to it."""
        self.owes_acknowledgement = False
        return b"".join(_pack(stance.token) for name, _, stance in self.placed() if name not in self._awaited)

    def everyone_has(self, token: int) -> bool:
        """A peer without the link may be on its way home, so its word does not count."""
        beats = (peer.beat for peer in self.peers.values() if not self.silent(peer))
        return self._echoed_token == token and all(beat.linked and has_seen(beat, token) for beat in beats)

    def _hear_echo(self, now_s: float, beat: Beat) -> None:
        if beat.boot != self.boot:
            self.rivals[self.name] = now_s
        elif beat.number > self._echoed_number:
            if not self.linked(now_s):  # the others may have gone on without it
                self._awaited |= {n: self.link_s + ABSENT_S for n, peer, _ in self.placed() if not self.silent(peer)}
            self.link_s += min(now_s - self.echo_at_s, 2 * BEAT_PERIOD_S)
            self.echo_at_s, self._echoed_number = now_s, beat.number
            self._echoed_token = beat.stance.token if beat.stance else -1

    def _admit(self, name: str, beat: Beat, heard_link_s: float) -> Peer:
        if len(self.peers) >= 2 * MAX_ROBOTS:
            raise MalformedError(f"more than {2 * MAX_ROBOTS} robot names")
        self.peers[name] = Peer(beat, heard_link_s, self.link_s)
        return self.peers[name]

    def _place(self, name: str, beat: Beat) -> None:
        peer = self.peers[name]
        before, peer.last_placed = peer.stance, beat
        self.owes_acknowledgement |= not (before and beat.stance and before.token == beat.stance.token)
        self._awaited.pop(name, None)

    def _is_later(self, beat: Beat, other: Beat) -> bool:
        if beat.boot == other.boot:
            return beat.number > other.number
        return (beat.mission == self.mission, beat.time_s or 0) > (other.mission == self.mission, other.time_s or 0)


def has_seen(beat: Beat, token: int) -> bool:
    at = beat.acknowledged.find(_pack(token))
    while at > 0 and at % 4:
        at = beat.acknowledged.find(_pack(token), at + 1)
    return at >= 0


def _pack(token: int) -> bytes:
    return struct.pack("<I", token % 2**32)
