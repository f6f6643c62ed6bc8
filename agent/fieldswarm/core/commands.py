"""Which mission a robot is on, and the operator's commands. Stale or repeated commands to move are refused."""

import hashlib
import math
import re
import zlib
from collections import deque
from functools import partial

import msgspec

from fieldswarm.core.events import Identity, Outbox, Saved
from fieldswarm.core.method import check_method
from fieldswarm.core.mission import MissionState
from fieldswarm.errors import InputError
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.swarm.commands import PIECE_BYTES, Assembly, Command, parse_json, piece_of
from fieldswarm.swarm.log import check_log_size
from fieldswarm.swarm.membership import Membership
from fieldswarm.swarm.messages import MAX_RING_POINTS, AskBrief, Beat, Brief, MalformedError
from fieldswarm.swarm.start import Start
from fieldswarm.swarm.topics import MAX_BYTES, TokenBucket

TICKET_LIFE_S = 60.0  # a command made for a ticket two lives old is stale
BRIEF_BYTES_PER_S = 12_000  # every robot hears a brief, and must still hear its peers over a slow link
_ASK_PERIOD_S = 2.0
_ANSWER_S = 60.0  # after asking for a brief, during which its pieces are taken
_HALT = re.compile(rb"""^\W*(stop|pause)\W*$|action["']?\s*[:=]\s*["']?\s*(stop|pause)\b""", re.IGNORECASE)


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
        self._identity, self._log_id, self._outbox = identity, saved.log, outbox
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
                self.join(saved.checkpoint.mission, saved.start, saved).recall(saved.checkpoint, host_now_s)
            except MalformedError as error:
                self.current, self.refusal = None, f"it cannot take up its last mission: {error}"

    def may_join(self, mission_id: str) -> bool:
        free = self.current is None or self.current.finished or not self.current.sure
        return free and mission_id not in ("", self._closed_mission) and mission_id not in self.ever_joined

    def join(self, mission_id: str, payload: bytes, saved: Saved | None = None) -> MissionState:
        start, outbox = parse_json(payload, Start), self._outbox
        table = start.mission.mission
        try:  # a start need not come from our own command line, which makes the same checks
            check_method(table.kind, table.method, self._identity.methods)
            if saved is None:
                check_log_size(start.mission, len(start.robots) or 1)
        except InputError as error:
            raise MalformedError(str(error)) from error
        self.ever_joined[mission_id] = None
        self.left_behind = tuple(self.ever_joined)[-3:-1]
        self.assembly, self.refusal, self._packed, self._wanted_offsets = Assembly(), "", b"", {}
        outbox.waiting.clear()
        outbox.bytes_sent = 0
        stored = saved.chunks if saved else None
        self.current = MissionState(self._identity, self._log_id, mission_id, start, payload, *self._swarm, stored)
        return self.current

    def hear_of(self, now_s: float, sender: str, beat: Beat) -> None:
        """A peer is on another mission than this robot."""
        if self.current is not None and self.current.id in beat.left_behind and not self.current.orders.stopped:
            self.current.obey(Command(action="stop"))  # it was out of reach when the fleet moved on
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

    def _ask(self, now_s: float, helper: str, mission_id: str) -> None:
        self._asked_at_s = now_s
        self._outbox.send(AskBrief(mission_id, helper, self.assembly.received(mission_id)))


def parse_command(payload: bytes) -> Command:
    """A `stop` or `pause` is taken however it is written, since halting is always safe."""
    try:
        if len(payload) > MAX_BYTES["command"]:
            raise MalformedError(f"it is longer than {MAX_BYTES['command']} bytes")
        return parse_json(payload, Command)
    except MalformedError:
        if not (halt := _HALT.search(payload[:10_000])):
            raise
        return Command(action="stop" if (halt[1] or halt[2]).lower() == b"stop" else "pause")


class CommandHandler:
    def __init__(self, identity: Identity, missions: MissionManager) -> None:
        self._identity, self._missions = identity, missions
        self._obeyed: deque[tuple[str, str]] = deque(maxlen=256)
        self._halts = 0  # each one voids the tickets given before it

    def ticket(self, now_s: float) -> str:
        """Robots share no clock with the operator, so a command to move proves that it is fresh by quoting this."""
        return f"{self._identity.boot:x}-{self._halts}-{now_s // TICKET_LIFE_S:.0f}"

    def obey(self, now_s: float, command: Command, payload: bytes) -> str | None:
        """Returns why it refuses, which is empty if it does not; or None if no reply is due."""
        mission, action = self._missions.current, command.action
        if action in ("start", "status", "piece", "brief", "plan", "zones", "fetch"):
            meant = not command.robots or self._identity.name in command.robots
            return self._serve(now_s, command, payload) if meant else None
        if action in ("stop", "pause"):
            self._halts += 1
        elif command.id and (action, command.id) in self._obeyed:
            return ""
        elif not self._is_fresh(now_s, command):
            return f"this {action} is stale; send it again"
        if mission is None or (mission.finished and action not in ("stop", "home", "remove", "keep-out")):
            return "" if action == "stop" else "no mission is running"
        if refusal := _check(command, mission):
            return refusal
        mission.obey(command)
        self._obeyed.append((action, command.id))
        return ""

    def _is_fresh(self, now_s: float, command: Command) -> bool:
        valid = self.ticket(now_s), self.ticket(now_s - TICKET_LIFE_S)
        return command.tickets is None or command.tickets.get(self._identity.name) in valid

    def _serve(self, now_s: float, command: Command, payload: bytes) -> str | None:
        """The operator cannot write as a peer, so asks for data with commands."""
        missions, mission, action = self._missions, self._missions.current, command.action
        if action == "start":
            return self._start(now_s, command, payload)
        if action == "piece" and command.piece is not None:
            mission_id = command.id.rpartition("/")[0]
            missions.assembly.add(mission_id, command.piece)
            return "" if missions.assembly.received(mission_id) > command.piece.offset else "it missed an earlier piece"
        if action == "brief":
            missions.queue_brief(command.offset)
        elif mission and action == "zones":
            mission.send_zones(now_s)
        elif mission and mission.executor and action == "plan":
            mission.executor.repeat_plan(now_s)
        elif mission and command.ask is not None and command.ask.mission == mission.id:
            mission.replica.hear(now_s, "", command.ask)
        return "" if action == "status" else None

    def _start(self, now_s: float, command: Command, payload: bytes) -> str:
        missions, mission = self._missions, self._missions.current
        mission_id, fresh = command.id or hashlib.sha256(payload).hexdigest()[:16], self._is_fresh(now_s, command)
        if mission is not None and mission.id == mission_id and not mission.finished:
            # Peers may have told it of the mission before the operator's own word came through.
            if fresh and command.tickets is not None and mission.awaits_resume:
                mission.begin()
            return ""
        if mission_id in missions.ever_joined:
            return "this mission has already been run; a repeated start moves nothing"
        if not missions.may_join(mission_id):
            return "another mission is running; stop it first"
        if not fresh:
            return "this start is stale; send it again"
        try:
            if command.in_pieces:
                if (whole := missions.assembly.whole(mission_id)) is None:
                    return "it lacks some of the mission's pieces; start again"
                # The pieces may have taken minutes, and the mission's clock starts only now.
                payload = msgspec.json.encode(msgspec.structs.replace(parse_json(whole, Start), utc_s=command.utc_s))
            missions.join(mission_id, payload).begin()
        except MalformedError as error:
            return f"cannot take the mission: {error}"
        return ""


def _check(command: Command, mission: MissionState) -> str:
    if command.action == "extend" and not (command.seconds and command.id):
        return "`extend` needs `seconds`, and an `id` so that it counts once"
    if command.action == "extend":
        extension_s = sum(order.seconds for order in mission.orders.all if order.id != command.id)
        try:
            check_log_size(mission.start.mission, len(mission.start.robots) or 1, extension_s + (command.seconds or 0))
        except InputError as error:
            return str(error)
    if command.action == "remove" and not command.robots:
        return "`remove` needs the robot's name in `robots`"
    if command.action == "keep-out" and not (command.zone or (command.id and command.rings)):
        return "`keep-out` needs a `zone` name, and `rings` unless it lifts that zone"
    if command.action == "keep-out" and sum(map(len, command.rings)) > MAX_RING_POINTS:
        return f"a zone may have {MAX_RING_POINTS:,} corners; simplify it"
    if command.action == "home" and mission.executor is None and mission.finished:
        return "it never set out on this mission"
    return ""
