"""The protocol that keeps robots apart.

THE INVARIANT: a robot moves only on ground that it holds, and no two robots hold the same ground.

A robot holds its path, which is the next few seconds of its route, and the spare ground that it would use if the
radio failed. Both are in its heartbeat, and both stay its own however long it is silent. To get more it asks, under
a new token, and waits until every peer that it hears has acknowledged that token. A peer that hears a request gives
up any spare ground in the way, and keeps off what was asked for. So whatever is clear of the holdings in the
acknowledging heartbeats can be taken, and a path over its own spare ground needs no asking. Where requests cross in
flight, a path comes before spare ground, and otherwise the name that sorts first wins.

A robot that is alone, without the link or without news of some peer, neither takes ground nor gives any up. Its path
becomes part of its spare ground. The way home is the exception: it is held in turn, by the timetable.

Only the world can break the invariant, by launching or pushing a robot onto another's ground. Each may then move
only in ways that bring it no closer.
"""

import math
import zlib
from itertools import pairwise
from math import dist

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import NO_GROUND
from fieldswarm.navigation.membership import TOKENS, Membership, Peer
from fieldswarm.navigation.paths import BARELY, EXACT, length, split
from fieldswarm.swarm.messages import MAX_PATH_POINTS, Holding


class Reservation:
    def __init__(self, membership: Membership) -> None:
        self._membership = membership
        self.token = self._asked_token = self._spare_token = membership.boot % TOKENS
        self.alone = True
        self.linked = False  # it may be alone all the same, for lack of news of some peer
        # For a simulation to check the invariant by.
        self.grants = self.displaced_token = 0
        self.newly_taken = NO_GROUND
        self.newly_taken_from = list[Point]()
        self.reset()

    def reset(self) -> None:
        self.route: list[Point] = []  # from abreast of the robot; empty while it does not know where it is
        self.odometer_m = 0.0
        self.held_m = self.asked_m = 0.0  # of the route; the second includes the first
        self.reach_m = self.room_m = 0.0
        self.slack_m = 0.0  # beside its path, that a route on the grid needs
        self.widened_m = 0.0  # since it took its spare ground
        self.licence_m: float | None = None  # of the route that its turn allows it, while it takes that
        self._offered = NO_GROUND
        self.set_spare(NO_GROUND)

    @property
    def path(self) -> list[Point]:
        return split(self.route, self.held_m)[0]

    @property
    def held(self) -> Ground:
        return Ground.join([Ground(self.path, self.reach_m), self.spare])

    @property
    def asking(self) -> bool:
        return self.asked_m > self.held_m or bool(self._asked_spare)

    def announce(self, linked: bool, heading_rad: float) -> Holding:
        path, rest = split(self.route, self.held_m)
        asked = split(rest, self.asked_m - self.held_m)[0][1:]
        known = not linked or self._membership.everyone_has(self._spare_token, self.token)
        return Holding(
            token=self.token,
            path=tuple(path),
            asked=tuple(asked),
            reach_m=self.reach_m,
            room_m=max(self.room_m, self.slack_m if self.asked_m else 0.0),
            spare_id=self._spare_id,
            spare=None if known else self.spare_bytes,
            heading_rad=heading_rad,
            home=path[0],
            alone=self.alone,
        )

    def stand_at(self, place: Point) -> None:
        """The robot is here, whatever it held."""
        self.route = [place]
        self.held_m = 0.0
        self.asked_m = 0.0
        self.displaced_token = self._new_token()

    def resize(self, reach_m: float, slack_m: float) -> None:
        """One that finds itself wider keeps its ground. It may then be on another's, as if it had been pushed."""
        if self.spare and self.reach_m:  # after a restart it has its ground before its size
            wider_m = reach_m - self.reach_m
            off_the_shore = Ground(self.route[:1], reach_m + 2 * wider_m) if wider_m > 0 else NO_GROUND
            self.widened_m += wider_m
            self.set_spare(Ground.join([self.spare.widened(wider_m), off_the_shore]))
        self.reach_m = reach_m
        self.slack_m = slack_m
        self.asked_m = self.held_m  # the peers' answers would be for a narrower robot
        self.displaced_token = self._new_token()

    def lead_back_from(self, place: Point) -> None:
        """The robot was pushed here from its path."""
        self.route.insert(0, place)
        away_m = length(self.route[:2])
        self.odometer_m -= away_m
        self.held_m += away_m
        self.asked_m += away_m
        self.displaced_token = self._new_token()

    def advance(self, driven_m: float) -> None:
        self.route = split(self.route, driven_m)[1]
        self.odometer_m += driven_m
        self.held_m = max(0.0, self.held_m - driven_m)
        self.asked_m = max(0.0, self.asked_m - driven_m)

    def release(self, keep_m: float) -> None:
        if keep_m < self.asked_m:
            self.held_m = self.asked_m = min(self.held_m, keep_m)

    def keep_clear(self, fixed: Ground) -> None:
        """A robot can turn up on its path, if it was just switched on or has drifted."""
        heard = self._membership.in_earshot() if self.linked else ()
        standing = (Ground(peer.holding.path[:1], peer.reach_m) for peer in heard if peer.holding)
        if (clear_m := Ground.join([fixed, *standing]).clear_length(self.path, BARELY * self.reach_m)) < math.inf:
            self.release(clear_m)

    def redirect(self, from_m: float, rest: list[Point]) -> bool:
        """Replace the route from this reading of the odometer, unless that is past. What both share stays held."""
        kept = split(self.route, from_m - self.odometer_m)[0]
        if dist(kept[-1], rest[0]) > EXACT * self.reach_m:
            return False
        shared_m = Ground(self.path, EXACT * self.reach_m).inside_length(rest[0], rest[1], 0.0) if rest[1:] else 0.0
        self.release(length(kept) + shared_m)
        self.route = kept + rest[1:]
        return True

    def extend(self, more_m: float) -> None:
        """Ask for more of the route, unless it lies on its spare ground. One that is alone takes as much as does."""
        self.asked_m = min(self.held_m + more_m, length(self.route[: MAX_PATH_POINTS // 2]))
        with_room_m = self.reach_m + (1 - EXACT) * self.slack_m  # which it would keep, if the radio failed now
        if self.licence_m is not None:
            self._take_path(max(0.0, self.licence_m - self.held_m))
        elif self.alone:
            self._take_path(self._on_spare_m(self.reach_m))
        elif self.widened_m <= 0 and self._on_spare_m(with_room_m) >= self.asked_m - self.held_m:
            self._take_path(more_m)
        elif self.asking:
            self._asked_token = self._new_token()

    def _on_spare_m(self, width_m: float) -> float:
        """How much of the route, beyond its path, lies on its spare ground."""
        inside_m = 0.0
        for a, b in pairwise(split(self.route, self.held_m)[1]):
            piece_m = self.spare.inside_length(a, b, width_m)
            inside_m += piece_m
            if piece_m < (1 - EXACT) * dist(a, b):
                return max(0.0, inside_m - EXACT * self.reach_m)  # from the very edge no way leads back
        return inside_m

    def offer(self, spare: Ground) -> None:
        """Ask for this in place of the present spare ground, once no other request is open."""
        self._offered = spare

    def set_spare(self, spare: Ground, asked: Ground = NO_GROUND) -> None:
        self.spare = spare
        self._asked_spare = asked
        self.spare_bytes = (bytes(spare), bytes(asked))
        self.working_ground = spare
        if self.widened_m > 0:  # the peers may have grown as much
            others = self._membership.claims()
            self.working_ground = spare.without(others.widened(self.widened_m))
        self._spare_id = zlib.crc32(b" ".join(self.spare_bytes)) if spare or asked else 0
        self._spare_token = self._new_token()

    def set_alone(self, alone: bool) -> None:
        if alone != self.alone:
            self.alone = alone
            self.asked_m = self.held_m
            self._offered = NO_GROUND
            if self.licence_m is not None:  # its path was taken without asking
                self.licence_m = None
                self.displaced_token = self.token + 1
            self.set_spare(self._with_its_path() if alone and self.spare and self.held_m else self.spare)

    def _with_its_path(self) -> Ground:
        """The room beside the path is its own too, since the peers keep off that once it is silent."""
        room = Ground(self.path, self.reach_m + self.slack_m).without(self._membership.claims())
        return Ground.join([self.spare, Ground(self.path, (1 + EXACT) * self.reach_m), room])

    def make_way_for(self, peer: Peer) -> None:
        if self.spare and not self.alone:
            claimed = peer.claimed(self._membership.silent(peer))
            if self.spare.gap(claimed) < 0 or self.spare.gap(peer.asked_spare) < 0:
                self.set_spare(self.spare.without(Ground.join([claimed, peer.asked_spare])), self._asked_spare)

    def settle(self) -> None:
        """Take what was asked for once every peer has answered, and make the next request."""
        membership = self._membership
        if self.asking and membership.everyone_has(self._asked_token, self.token) and membership.agrees_on_silent():
            peers = [(peer, membership.silent(peer), name < membership.name) for name, peer, _ in membership.placed()]
            if self.asked_m > self.held_m:
                rest = split(self.route, self.held_m)[1]
                taken = Ground.join(_most_held(*peer, Ground(rest[:1], self.reach_m)) for peer in peers)
                self._take_path(taken.clear_length(rest, self.reach_m))
            if self._asked_spare:
                self._take_spare(peers)
        if self._offered and not (self.asking or self.alone):
            self.set_spare(self.spare, self._offered)
            self._asked_token = self.token
            self._offered = NO_GROUND

    def _new_token(self) -> int:
        self.token += 1
        return self.token

    def _take_path(self, clear_m: float) -> None:
        more = split(split(self.route, self.held_m)[1], min(clear_m, self.asked_m - self.held_m))[0]
        self.held_m += length(more)
        self.asked_m = self.held_m
        self.grants += 1
        self.newly_taken = Ground(more, self.reach_m)
        self.newly_taken_from = more[:1]

    def _take_spare(self, peers: list[tuple[Peer, bool, bool]]) -> None:
        taken = Ground.join(
            ground
            for peer, silent, first in peers
            for ground in (peer.claimed(silent), peer.spare, peer.asked_spare if first else NO_GROUND)
        )
        self.widened_m = 0.0
        self.set_spare(self._asked_spare.without(taken))
        self.grants += 1
        self.newly_taken = self.spare
        self.newly_taken_from = []


def _most_held(peer: Peer, silent: bool, first: bool, own: Ground) -> Ground:
    """What a peer may have been granted by now. Its requests can run across our own ground, but its grants cannot."""
    grounds = [peer.path, peer.spare]
    if peer.holding and (silent or first) and not peer.gone:
        asked = peer.holding.path[-1:] + peer.holding.asked
        # Between two that already overlap, what counts as no closer changes with each step of either.
        cramped = own.gap(Ground(asked[:1], peer.reach_m)) < 0
        granted_m = math.inf if cramped else own.clear_length(asked, peer.reach_m)
        grounds.append(Ground(split(asked, granted_m)[0], peer.reach_m))
    return Ground.join([*grounds, peer.claimed(True), peer.asked_spare.without(own)] if silent else grounds)
