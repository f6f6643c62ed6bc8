"""Who is out there, and what each has announced.

A robot that hears nobody cannot tell whose radio failed, so silence is measured on the link's own clock,
which runs only while the robot hears its own beats come back. A robot that is cut off therefore never
concludes that its peers are gone. A silent peer keeps the ground that it last announced, from one mission to
the next, until it is heard again or the operator removes it.

While a robot was cut off, its peers may have taken more ground. So it awaits news of each peer that it heard
before the cut, and of all that those await: from the peer itself, or from a robot that awaits nobody.

With several brokers, the silent peers may be another group that hears its own beats too. Only the larger group
goes on taking ground; of two equal ones, that with the first name.
"""

import math
import struct
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from fieldswarm.arrays import Point
from fieldswarm.config.mission import MAX_ROBOTS
from fieldswarm.navigation._native import Ground
from fieldswarm.swarm.messages import Beat, Holding, MalformedError, Plan, RelayedHeartbeat

BEAT_PERIOD_S = 0.5
UNLINKED_S = 3.0  # without an echo
SILENT_S = 5.0  # after this a peer's acknowledgement is not awaited, and all its ground is kept clear
ABSENT_S = 10.0  # after this its work is taken over
_IN_FLIGHT = 8  # beats that a network may have delayed, and so the tokens and the boots that they can be of
_TOKEN = struct.Struct("<I")
TOKENS = 2**32  # that an acknowledgement can tell apart


@dataclass(eq=False)
class Peer:
    beat: Beat
    heard_link_s: float
    placed_by: Beat | None = None  # its last beat with a holding
    holding: Holding | None = None
    spare: Ground = field(default_factory=Ground)
    asked_spare: Ground = field(default_factory=Ground)
    spare_id: int = 0
    removed: bool = False  # it drives no more
    plan: Plan | None = None
    replaced: dict[int, int] = field(default_factory=dict)  # earlier boots, and beats from each since
    reach_m: float = 0.0
    lapsed: Ground = field(default_factory=Ground)  # that it held before its turn, and where it may yet lie
    awaits_order: bool = False  # it cannot take its turn, since no `resume` or `home` has been sent since it said so

    @property
    def halted(self) -> bool:
        """When it was last heard it was not free to move, so it is where it was."""
        return not (self.beat.movable or self.removed)

    @property
    def gone(self) -> bool:
        return bool(self.lapsed) and not self.halted

    @property
    def path(self) -> Ground:
        return Ground() if self.gone else self.last_seen

    @property
    def last_seen(self) -> Ground:
        """Where it lies, if it fell silent by dying."""
        return Ground(self.holding.path if self.holding else (), self.reach_m)

    @property
    def announced_spare(self) -> Ground:
        """As the peer itself has it. That it has lapsed is only this robot's own conclusion."""
        return self.spare if self.removed else self.lapsed or self.spare

    def lapse(self) -> None:
        """It should have left by now, and it bars the way home. Unless halted, it has no ground until it is heard."""
        self.lapsed = Ground.join([self.lapsed, self.claimed(True)])
        self.spare_id = 0
        self.spare = self.asked_spare = Ground()

    def free_ground(self) -> None:
        """It drives no more, so all that it keeps is its path, on which it lies."""
        self.removed = True
        self.spare_id = 0
        self.spare = Ground()
        self.asked_spare = Ground()

    def claimed(self, silent: bool) -> Ground:
        """The ground that it will not give up. A silent robot may have been granted all that it asked for."""
        holding = self.holding
        if holding is None or self.gone:
            return Ground()
        path = Ground(holding.path + holding.asked, self.reach_m + (holding.room_m if silent else 0.0))
        return Ground.join([path, self.spare, self.asked_spare]) if silent else path

    def waypoints(self) -> Sequence[Point]:
        if self.plan is None or not self.beat.plan_left:
            return ()
        return self.plan.waypoints[-self.beat.plan_left :]


class Membership:
    def __init__(self, name: str, boot: int, several_brokers: bool = False) -> None:
        self._several_brokers = several_brokers
        self.name = name
        self.boot = boot
        self.mission = ""
        self.peers: dict[str, Peer] = {}
        self.link_s = 0.0
        self.echo_at_s = -math.inf
        self.rivals: dict[str, float] = {}  # names that two robots use, and when that was last seen
        self.awaited: dict[str, float] = {}  # robots that could be anywhere, and the link time when each is overdue
        self.owes_acknowledgement = False
        self._usual_reach_m = 0.0  # of a peer that has no mission to tell it its size
        self._echoed_number = self._echoed_token = -1
        self._relinked_s = self._listens_until_s = -math.inf
        self._removed: frozenset[str] = frozenset()

    def join(self, mission: str, taken_away: Iterable[str] = ()) -> None:
        self.mission = mission
        self.awaited = {}
        self._removed = frozenset()
        for name in taken_away:
            self.peers.pop(name, None)
        for peer in self.peers.values():
            peer.plan = None
            peer.awaits_order = False

    def assume_reach(self, reach_m: float) -> None:
        self._usual_reach_m = reach_m
        for _, peer, holding in self.placed():
            peer.reach_m = holding.reach_m or reach_m

    def remove(self, names: Iterable[str]) -> None:
        self._removed = frozenset(names)
        for name in self._removed:
            self.awaited.pop(name, None)
            if peer := self.peers.get(name):
                peer.free_ground()

    def note_wait(self, peer: Peer, orders_checksum: int) -> None:
        """After its beat. It may yet hear an order that it lacks, or one that is sent to another broker."""
        has_all = peer.beat.all_orders == orders_checksum
        peer.awaits_order = peer.beat.awaits_order and has_all and not self._several_brokers

    def linked(self, now_s: float) -> bool:
        return now_s - self.echo_at_s < UNLINKED_S

    def informed(self, now_s: float) -> bool:
        """Whether it knows what ground every peer holds."""
        heard_enough = not self.awaited and self.link_s >= self._listens_until_s
        return self.linked(now_s) and heard_enough and not self.outvoted_by()

    def outvoted_by(self) -> list[str]:
        """The silent peers, if they may be the larger group."""
        if not self._several_brokers:
            return []
        fleet = {
            name: peer for name, peer, _ in self.placed() if not peer.removed and peer.beat.mission == self.mission
        }
        silent = sorted(name for name, peer in fleet.items() if self.silent(peer))
        own = sorted({self.name, *fleet} - set(silent))
        return silent if (-len(silent), silent[:1]) < (-len(own), own[:1]) else []

    def silent(self, peer: Peer) -> bool:
        return self.link_s - peer.heard_link_s >= SILENT_S

    def heard(self, within_s: float = SILENT_S) -> dict[str, Peer]:
        """This mission's peers that are not silent."""
        since_s = self.link_s - within_s
        return {n: p for n, p in self.peers.items() if p.heard_link_s > since_s and p.beat.mission == self.mission}

    def misses_a_peer(self) -> bool:
        return any(self.silent(peer) and not peer.removed for peer in self.peers.values())

    def in_earshot(self) -> list[Peer]:
        """Just after a cut no peer counts as silent yet, but what it knows of the awaited ones is old."""
        return [peer for name, peer in self.peers.items() if not (self.silent(peer) or name in self.awaited)]

    def placed(self) -> Iterator[tuple[str, Peer, Holding]]:
        return ((name, peer, peer.holding) for name, peer in self.peers.items() if peer.holding)

    def claims(self) -> Ground:
        """All that the peers may hold by now, as a robot that no longer hears them must assume."""
        return Ground.join(peer.claimed(True) for peer in self.peers.values())

    def call_roll(self, crew: Iterable[str], within_s: float, listen_s: float) -> None:
        """Wait to learn the positions of the crew, and of any peer without one; and `listen_s` for unknown robots."""
        unplaced = (name for name, peer in self.peers.items() if peer.holding is None)
        self.awaited = {name: self.link_s + within_s for name in (*crew, *unplaced) if name != self.name}
        self._relinked_s = self.link_s
        self._listens_until_s = self.link_s + listen_s

    def overdue(self) -> list[str]:
        return sorted(name for name, due_s in self.awaited.items() if self.link_s > due_s)

    def excuse_overdue(self) -> None:
        """On `resume`: the status has named these robots, and the operator says to go on without them."""
        for name in self.overdue():
            del self.awaited[name]
            if (peer := self.peers.get(name)) and peer.holding is None and self.silent(peer):
                del self.peers[name]

    def hear(self, now_s: float, sender: str, beat: Beat) -> Peer | None:
        """Returns the peer, if this is its newest beat."""
        if sender == self.name:
            self._hear_echo(now_s, beat)
            return None
        peer = self.peers.get(sender)
        if peer is None:
            peer = self._admit(sender, beat, self.link_s)
        elif beat.boot == peer.beat.boot:
            if beat.number <= peer.beat.number:
                return None
        elif beat.boot in peer.replaced and self.link_s - peer.heard_link_s < UNLINKED_S:
            peer.replaced[beat.boot] += 1
            if peer.replaced[beat.boot] > _IN_FLIGHT:
                self.rivals[sender] = now_s
            return None
        else:
            peer.replaced = dict([*peer.replaced.items(), (peer.beat.boot, 0)][-_IN_FLIGHT:])
        peer.removed = sender in self._removed  # it may be back, in a later mission
        if beat.holding is not None and not self._place(peer, beat, beat.holding):
            beat = replace(beat, acknowledged=b"")  # an acknowledgement counts only with the ground that it refers to
        elif self.awaited:
            self._take_news(sender, beat)
        peer.beat = beat
        if beat.linked:  # a deaf robot can acknowledge nothing, so it counts as silent
            peer.heard_link_s = self.link_s
        return peer

    def hear_relayed(self, relayed: RelayedHeartbeat) -> Peer | None:
        name = relayed.robot
        beat = relayed.beat
        if name == self.name or beat.holding is None:
            return None
        peer = self.peers.get(name) or self._admit(name, beat, -math.inf)
        known = peer.placed_by
        if known is None or self._is_newer(beat, known, peer):
            self._place(peer, beat, beat.holding)
        return peer

    def silent_beats(self) -> list[RelayedHeartbeat]:
        """The last heartbeat of each silent peer, with its ground."""
        beats = []
        for name, peer, holding in self.placed():
            if peer.placed_by and self.silent(peer):
                spare = bytes(peer.announced_spare), bytes(peer.asked_spare)
                beat = replace(peer.placed_by, holding=replace(holding, spare=spare))
                beats.append(RelayedHeartbeat(self.mission, name, beat))
        return beats

    def acknowledge(self) -> tuple[bytes, int]:
        """The tokens that it has seen, and a checksum of the silent robots'."""
        self.owes_acknowledgement = False
        tokens = [peer.holding.token % TOKENS for peer in self.peers.values() if peer.holding]
        return struct.pack(f"<{len(tokens)}I", *tokens), self.silent_tokens()

    def everyone_has(self, first: int, last: int) -> bool:
        """Whether the broker and every peer that is not silent have seen one of this run of tokens."""
        if not first <= self._echoed_token <= last:
            return False
        since_s = self.link_s - SILENT_S
        tokens = range(last, max(first, last - _IN_FLIGHT) - 1, -1)
        for peer in self.peers.values():
            if peer.heard_link_s > since_s and not (peer.beat.linked and has_seen(peer.beat, tokens)):
                return False
        return True

    def agrees_on_silent(self) -> bool:
        """Whether no peer knows more of a silent robot's ground."""
        own = self.silent_tokens()
        return all(peer.beat.silent_tokens == own for peer in self.heard().values())

    def silent_tokens(self) -> int:
        since_s = self.link_s - SILENT_S
        return sum(p.holding.token for p in self.peers.values() if p.heard_link_s <= since_s and p.holding) % TOKENS

    def _take_news(self, sender: str, beat: Beat) -> None:
        """Stop awaiting the sender, and await those that it awaits; or none that are silent, if it awaits nobody."""
        if beat.holding and self.awaited.pop(sender, None) is not None and beat.mission == self.mission:
            for name in set(beat.awaited) - {self.name, *self._removed}:
                peer = self.peers.get(name)
                if not (peer and peer.holding and peer.heard_link_s > self._relinked_s):
                    self.awaited.setdefault(name, self.link_s + ABSENT_S)
        informed = beat.linked and beat.mission == self.mission and not beat.awaited
        if informed and beat.silent_tokens == self.silent_tokens():
            for name, peer, _ in self.placed():
                if self.silent(peer):
                    self.awaited.pop(name, None)

    def _hear_echo(self, now_s: float, beat: Beat) -> None:
        if beat.boot != self.boot:
            self.rivals[self.name] = now_s
        elif beat.number > self._echoed_number:
            if not self.linked(now_s):
                lately = (name for name, peer, _ in self.placed() if not (self.silent(peer) or peer.removed))
                self.awaited |= dict.fromkeys(lately, self.link_s + ABSENT_S)
                self._relinked_s = self.link_s
            self.link_s += min(now_s - self.echo_at_s, 2 * BEAT_PERIOD_S)
            self.echo_at_s = now_s
            self._echoed_number = beat.number
            self._echoed_token = beat.holding.token if beat.holding else -1

    def _admit(self, name: str, beat: Beat, heard_link_s: float) -> Peer:
        if len(self.peers) >= 2 * MAX_ROBOTS:
            raise MalformedError(f"more than {2 * MAX_ROBOTS} robot names")
        self.peers[name] = Peer(beat, heard_link_s, removed=name in self._removed)
        return self.peers[name]

    def _place(self, peer: Peer, beat: Beat, holding: Holding) -> bool:
        """False if the beat leaves out ground that this robot has not seen."""
        before = peer.holding
        if holding.spare_id != peer.spare_id and not peer.removed:
            if holding.spare is None and holding.spare_id:
                return False
            peer.spare, peer.asked_spare = map(parse_ground, holding.spare or (b"", b""))
            peer.spare_id = holding.spare_id
        if before is None or before.token != holding.token:
            self.owes_acknowledgement |= bool(holding.asked or peer.asked_spare)
        peer.lapsed = Ground()
        peer.awaits_order = False
        peer.placed_by = beat
        peer.holding = holding
        peer.reach_m = holding.reach_m or self._usual_reach_m
        return True

    def _is_newer(self, beat: Beat, known: Beat, peer: Peer) -> bool:
        """Across a restart only the mission's clock tells, and a peer that is heard knows better."""
        if beat.boot == known.boot:
            return beat.number > known.number
        return self.link_s - peer.heard_link_s > UNLINKED_S and self._age(beat) > self._age(known)

    def _age(self, beat: Beat) -> tuple[bool, float, int, int]:
        return beat.mission == self.mission, beat.time_s or beat.unsure_time_s, beat.boot, beat.number


def parse_ground(raw: bytes) -> Ground:
    try:
        return Ground.parse(raw)
    except ValueError as error:
        raise MalformedError(str(error)) from error


def has_seen(beat: Beat, tokens: Iterable[int]) -> bool:
    for token in tokens:
        at = beat.acknowledged.find(packed := _TOKEN.pack(token % TOKENS))
        while at > 0 and at % _TOKEN.size:
            at = beat.acknowledged.find(packed, at + 1)
        if at >= 0:
            return True
    return False
