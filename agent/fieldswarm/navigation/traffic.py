"""Reads peers' beats as things to steer around."""

import math

from fieldswarm.navigation._native import clear_length
from fieldswarm.navigation.claim import Neighbour
from fieldswarm.navigation.paths import split
from fieldswarm.navigation.silent_return import LAG_S, LEAD_S, Timetable, timetables
from fieldswarm.swarm.membership import SILENT_S, Membership, Peer
from fieldswarm.swarm.messages import Stance

_FIRST_RANK = -1e9  # a robot that cannot hear cannot give way


def neighbours(membership: Membership, reach_m: float, time_s: float) -> list[Neighbour]:
    found = []
    for name, peer in membership.peers.items():
        if peer.last_placed is None or (stance := peer.last_placed.stance) is None:
            continue
        apart_m, claim = reach_m + stance.reach_m, stance.claim
        if membership.silence_s(peer) < SILENT_S and peer.beat is peer.last_placed:
            binding = claim[: max(1, stance.granted)] if membership.name < name else claim
            movable = peer.beat.movable
            want = stance.want if movable else ()
            found.append(Neighbour(name, claim, binding, apart_m, movable, stance.home, want, stance.rank))
            continue
        found.append(Neighbour(name, claim, claim, apart_m, False, stance.home))
        for table in _timetables(peer):
            if time_s > table.arrival_s + LAG_S:
                found.append(Neighbour(name, table.course[-1:], table.course[-1:], apart_m, False, stance.home))
            elif way := table.stretch(time_s, time_s + LEAD_S):
                beyond = table.stretch(time_s + LEAD_S, math.inf)
                found.append(Neighbour(name, claim, claim, apart_m, False, stance.home, way, _FIRST_RANK, beyond))
    return found


def way_is_clear(membership: Membership, reach_m: float, mine: Timetable, left_m: float) -> bool:
    """Whether the last part of a course avoids every peer, whether that peer holds or goes home."""
    ahead = split(mine.course, mine.course_m - left_m)[1]
    for peer in membership.peers.values():
        if peer.last_placed is None or (stance := peer.last_placed.stance) is None:
            continue
        apart_m = 0.99 * (reach_m + stance.reach_m)  # the way home is announced in single precision
        if clear_length(ahead, [(stance.claim, apart_m)]) < math.inf:
            return False
        if any(mine.meets(table, apart_m) for table in _timetables(peer)):
            return False
    return True


def _timetables(peer: Peer) -> list[Timetable]:
    beat = peer.last_placed
    if beat is None or beat.stance is None or beat.time_s is None:
        return []
    stances: list[Stance] = [beat.stance]
    if peer.earlier_stance and peer.earlier_stance.token == beat.stance.granted_token:
        stances.append(peer.earlier_stance)
    return timetables(stances, beat.time_s)
