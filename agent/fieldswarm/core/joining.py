"""Which mission a robot is on."""

import math
import zlib
from functools import partial

from fieldswarm.core.checkpoints import recall
from fieldswarm.core.events import Identity, Outbox, Saved
from fieldswarm.core.method import check_method
from fieldswarm.core.mission import MissionState
from fieldswarm.core.site import carried_home, carried_zones
from fieldswarm.errors import InputError
from fieldswarm.navigation.membership import Membership
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.swarm.commands import PIECE_BYTES, Assembly, parse_json, piece_of
from fieldswarm.swarm.log import check_log_size
from fieldswarm.swarm.messages import AskBrief, Beat, Brief, MalformedError
from fieldswarm.swarm.orders import FLEET
from fieldswarm.swarm.replica import Replica
from fieldswarm.swarm.start import Start
from fieldswarm.swarm.topics import TokenBucket

BRIEF_BYTES_PER_S = 12_000  # every robot hears a brief, and must still hear its peers over a slow link
_ASK_PERIOD_S = 2.0
_ANSWER_S = 60.0  # after asking for a brief, during which its pieces are taken


class MissionManager:
    """Takes a mission up, from the operator, a peer or the disk, and passes it on to late joiners."""

    def __init__(
        self,
        identity: Identity,
        saved: Saved,
        host_now_s: float,
        membership: Membership,
        reservation: Reservation,
        outbox: Outbox,
    ) -> None:
        self._identity = identity
        self._log_id = saved.log
        self._outbox = outbox
        self._swarm = membership, reservation, outbox
        self.current: MissionState | None = None
        self.ever_joined = dict.fromkeys(saved.missions_run)  # in order
        self.left_behind: tuple[str, ...] = ()
        self.assembly = Assembly()
        self.refusal = ""  # why it could not join its peers' mission
        self._closed_mission = ""  # whose brief it has read, and need not ask for again
        self._packed = b""  # the current mission's start, compressed
        self._asked_at_s = -math.inf
        self._wanted_offsets: dict[int, None] = {}
        self._brief_budget = TokenBucket(BRIEF_BYTES_PER_S, 2 * PIECE_BYTES)
        if saved.checkpoint is not None:
            try:
                mission = self.join(saved.checkpoint.mission, saved.start, saved)
                recall(mission, saved.checkpoint, host_now_s)
            except MalformedError as error:
                self.current = None
                self.refusal = f"it cannot take up its last mission: {error}"

    def may_join(self, mission_id: str) -> bool:
        free = self.current is None or self.current.finished or not self.current.sure
        return free and mission_id not in ("", self._closed_mission) and mission_id not in self.ever_joined

    def join(self, mission_id: str, payload: bytes, saved: Saved | None = None) -> MissionState:
        start = parse_json(payload, Start)
        outbox = self._outbox
        table = start.mission.mission
        try:  # a start need not come from our own command line, which makes the same checks
            check_method(table.kind, table.method, self._identity.methods)
            if saved is None:
                check_log_size(start.mission, len(start.robots) or 1)
        except InputError as error:
            raise MalformedError(str(error)) from error
        self.ever_joined[mission_id] = None
        self.left_behind = tuple(self.ever_joined)[-3:-1]
        self.assembly = Assembly()
        self.refusal = ""
        self._packed = b""
        self._wanted_offsets = {}
        outbox.waiting.clear()
        outbox.bytes_sent = 0
        stored = saved.chunks if saved else None
        last = self.current
        turns = last.timetable.of_the_silent(last.time_s) if last else ()
        self.current = MissionState(self._identity, self._log_id, mission_id, start, payload, *self._swarm, stored)
        if last is not None:
            self._carry_over(last, self.current)
            self.current.timetable.restore(turns)  # a robot that missed the end still comes home by them
        elif saved and saved.last_chunks:
            own = self._identity.name, self._log_id
            self.current.writer.last_replica = Replica(
                saved.last_chunks[0].mission, own, outbox.send, saved.last_chunks
            )
        return self.current

    def hear_of(self, now_s: float, sender: str, beat: Beat) -> None:
        """A peer is on another mission than this robot."""
        if self.current is not None and self.current.id in beat.left_behind and not self.current.orders.stopped:
            # It was out of reach when the fleet moved on.
            self.current.take_orders([self.current.orders.make("stop", FLEET)])
        running = beat.time_s is not None and not (beat.resting or any(order.action == "stop" for order in beat.orders))
        if running and self.may_join(beat.mission) and now_s - self._asked_at_s >= _ASK_PERIOD_S:
            self._ask(now_s, sender, beat.mission)

    def hear_brief(self, now_s: float, sender: str, brief: Brief) -> None:
        wanted = self.may_join(brief.mission) and now_s - self._asked_at_s < _ANSWER_S
        if not (wanted and self.assembly.add(brief.mission, brief.piece)):
            return
        if (payload := self.assembly.whole(brief.mission)) is None:
            self._ask(now_s, sender, brief.mission)
            return
        self._closed_mission = brief.mission
        try:
            if self._identity.name in (parse_json(payload, Start).members or [self._identity.name]):
                self.join(brief.mission, payload)
        except MalformedError as error:
            self.refusal = f"it cannot join its peers' mission: {error}"

    def queue_brief(self, offset: int) -> None:
        if self.current is not None and not (self._packed or self._wanted_offsets):
            pack = partial(zlib.compress, self.current.payload)
            self._outbox.run_job(pack, partial(setattr, self, "_packed"), urgent=True)
        if self.current is not None and len(self._wanted_offsets) < 32:
            self._wanted_offsets[offset] = None

    def send_briefs(self, now_s: float) -> None:
        if self.current and self._packed and self._wanted_offsets:
            piece = piece_of(self._packed, next(iter(self._wanted_offsets)))
            if self._brief_budget.spend(now_s, len(piece.content)):
                del self._wanted_offsets[piece.offset]
                self._outbox.send(Brief(self.current.id, piece))

    def _carry_over(self, last: MissionState, mission: MissionState) -> None:
        start = mission.start
        frames = last.start.area.frame, start.area.frame
        mission.writer.take_over(last.writer)
        mission.zones.merge(carried_zones(last.zones.all, *frames), 0.0)
        # A robot that the start does not name was out of reach, and may be anywhere.
        if not (start.home_here and self._identity.name in (start.robots or [self._identity.name])):
            mission.last_home = carried_home(last.home or last.last_home, *frames)

    def _ask(self, now_s: float, helper: str, mission_id: str) -> None:
        self._asked_at_s = now_s
        self._outbox.send(AskBrief(mission_id, helper, self.assembly.received(mission_id)))
