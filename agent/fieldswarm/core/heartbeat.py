"""What a robot tells its peers of itself, and when."""

import math

from msgspec.structs import replace

from fieldswarm.core.events import Outbox
from fieldswarm.core.joining import MissionManager
from fieldswarm.core.mission import Permit
from fieldswarm.navigation.membership import BEAT_PERIOD_S, Membership, Peer, has_seen
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.vehicle import PoseBuffer
from fieldswarm.swarm.messages import Beat, Holding, RelayedHeartbeat, encode

_SPACING_PER_PEER_S = 0.012  # between urgent beats: every peer answers every request, so large fleets batch them
_RELAY_PERIOD_S = 1.0


class Heartbeat:
    def __init__(
        self,
        missions: MissionManager,
        membership: Membership,
        reservation: Reservation,
        idle_poses: PoseBuffer,
        outbox: Outbox,
    ) -> None:
        self._missions = missions
        self._membership = membership
        self._reservation = reservation
        self._idle_poses = idle_poses
        self._outbox = outbox
        self._sent_at_s = self._relayed_at_s = -math.inf
        self._number = self._token = self._retained_grants = 0

    def hurry(self) -> None:
        self._sent_at_s = -math.inf

    def send_if_due(self, now_s: float) -> None:
        membership = self._membership
        reservation = self._reservation
        urgent = membership.owes_acknowledgement or (reservation.token != self._token and reservation.asking)
        period_s = _SPACING_PER_PEER_S * (len(membership.peers) - 3) if urgent else BEAT_PERIOD_S - 1e-6
        if now_s - self._sent_at_s >= period_s:
            self._number += 1
            self._token = reservation.token
            self._sent_at_s = now_s
            self._send(membership.linked(now_s))

    def relay_to(self, now_s: float, peer: Peer) -> None:
        """Tell it what it missed of the silent robots."""
        due = now_s - self._relayed_at_s >= _RELAY_PERIOD_S and peer.beat.linked
        if due and peer.beat.silent_tokens != self._membership.silent_tokens():
            for relayed in self._membership.silent_beats():
                if relayed.beat.holding and not has_seen(peer.beat, [relayed.beat.holding.token]):
                    self._relayed_at_s = now_s
                    self._outbox.send(relayed)

    def _send(self, linked: bool) -> None:
        membership = self._membership
        mission = self._missions.current
        head = membership.mission, membership.boot, self._number, linked, self._holding(linked)
        news = *membership.acknowledge(), tuple(sorted(membership.awaited))
        if mission is None:
            self._outbox.send(Beat(*head, *news))
            return
        executor = mission.executor
        permit = mission.standing.permit
        # A pause changes nobody's share of the work, unless it is for this robot alone.
        pausing = mission.standing.state == "paused" and mission.orders.fleet_paused
        beat = Beat(
            *head,
            *news,
            mission.time_s if mission.sure else None,
            mission.orders_to_tell(),
            mission.zones.checksum,
            self._missions.left_behind,
            working=bool(executor and executor.working) and (permit == Permit.WORK or pausing),
            movable=permit >= Permit.RETURN_ONLY,
            resting=mission.finished or bool(executor and executor.resting),
            plan_version=executor.plan.version if executor else 0,
            plan_left=len(executor.navigator.goals) if executor else 0,
            all_orders=mission.orders.checksum,
            awaits_order=mission.awaits_resume or mission.orders.paused,
            unsure_time_s=0.0 if mission.sure else mission.time_s,
        )
        self._outbox.send(beat)
        self._retain(beat)

    def _holding(self, linked: bool) -> Holding | None:
        mission = self._missions.current
        if not self._reservation.route:
            return None
        if mission and mission.executor:
            return mission.executor.holding(linked)
        pose = (mission.poses if mission else self._idle_poses).pose
        return self._reservation.announce(linked, pose.heading_rad if pose else 0.0)

    def _retain(self, beat: Beat) -> None:
        """Leave its new ground with the broker for the peers out of range, in case it dies before they are back."""
        reservation = self._reservation
        unsaid = reservation.grants != self._retained_grants
        if unsaid and beat.linked and beat.holding and self._membership.misses_a_peer():
            self._retained_grants = reservation.grants
            whole = replace(beat, holding=replace(beat.holding, spare=reservation.spare_bytes))
            self._outbox.publish("last", encode(RelayedHeartbeat(beat.mission, self._membership.name, whole)))
