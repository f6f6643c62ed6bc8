"""The operator's commands. A halt is always obeyed, and a command to move only if it is clear, fresh and new."""

import hashlib
import math
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple, cast

import msgspec

from fieldswarm.config.settings import suggest
from fieldswarm.core.events import Identity
from fieldswarm.core.joining import MissionManager
from fieldswarm.core.mission import MissionState
from fieldswarm.errors import InputError
from fieldswarm.swarm.commands import Command, parse_json
from fieldswarm.swarm.log import check_log_size
from fieldswarm.swarm.messages import MAX_ORDERS, MAX_RING_POINTS, MalformedError, Order, OrderAction
from fieldswarm.swarm.orders import FLEET, HALTS, number_of
from fieldswarm.swarm.start import Start
from fieldswarm.swarm.topics import MAX_BYTES

TICKET_LIFE_S = 60.0  # a command made for a ticket two lives old is stale
_IDS_KEPT = 256  # of each kind of command
_ZONE_NAME_LENGTH = 80
_REQUESTS = ("start", "status", "piece", "brief", "plan", "zones", "orders", "fetch")
_HALT = re.compile(rb"""^\W*(stop|pause)\W*$|action["']?\s*[:=]\s*["']?\s*(stop|pause)\b""", re.IGNORECASE)
_HAS_ID = re.compile(rb"""\bid["']?\s*[:=]\s*["']?(?!null\b)[^\s"',}]""", re.IGNORECASE)


class Answer(NamedTuple):
    error: str = ""  # why it refuses
    changed: bool = False


_DONE = Answer(changed=True)
_NOTHING_TO_DO = Answer()


def parse_command(payload: bytes) -> Command:
    """A `stop` or `pause` is taken however it is written, since halting is always safe."""
    try:
        if len(payload) > MAX_BYTES["command"]:
            raise MalformedError(f"it is longer than {MAX_BYTES['command']} bytes")
        return parse_json(payload, Command)
    except MalformedError:
        head = payload[: MAX_BYTES["halt"]]
        if not (halt := _HALT.search(head)):
            raise
        # Its id may be unreadable, but a retained copy is the same byte for byte, and must count only once.
        halt_id = _digest(payload) if _HAS_ID.search(head) else ""
        return Command(action="stop" if (halt[1] or halt[2]).lower() == b"stop" else "pause", id=halt_id)


class Counts(NamedTuple):
    """How many of each."""

    missions: int
    orders: int
    closings: int


class CommandHandler:
    def __init__(self, identity: Identity, missions: MissionManager, obeyed: Mapping[str, tuple[int, ...]]) -> None:
        self._identity = identity
        self._missions = missions
        self.obeyed = dict(obeyed)  # the latest ids of each kind; they outlast a mission and a restart
        self._answers: dict[int, Answer] = {}  # which a repeat gets again
        self._halts = 0  # each one voids the tickets given before it

    def ticket(self, now_s: float) -> str:
        """Robots share no clock with the operator, so a command to move quotes this to show what it comes after."""
        mission = self._missions.current
        arrived = mission.orders.arrived if mission else 0
        closings = mission.zones.closings if mission else 0
        age = now_s // TICKET_LIFE_S
        return f"{self._identity.boot:x}-{self._halts}-{age:.0f}.{len(self._missions.ever_joined)}.{arrived}.{closings}"

    def obey(self, now_s: float, command: Command, payload: bytes) -> Answer | None:
        """Returns None if no reply is due."""
        if command.action in HALTS:
            return self._halt(command)
        if command.action in _REQUESTS and not self._is_meant(command):
            return None
        if command.action != "status" and (refusal := _unknown_key(command, payload)):
            return Answer(refusal)
        if command.action in _REQUESTS:
            refusal_or_none = self._serve(now_s, command, payload)
            return None if refusal_or_none is None else Answer(refusal_or_none, changed=not refusal_or_none)
        if self._has_obeyed(command):
            return self._answers.get(_number(command), _NOTHING_TO_DO)
        quoted = self._quoted(now_s, command)
        if quoted is None or quoted.missions != len(self._missions.ever_joined):
            return _stale(command)
        mission = self._missions.current
        if refusal := _check(command, mission):
            return Answer(refusal)
        answer = self._order(command, mission, quoted)
        if command.id and answer != _stale(command):
            self._remember(command, answer)
        return answer

    def obey_retained(self, command: Command) -> Answer | None:
        """The broker hands its halts out again at every connection, and nothing else that it kept is obeyed."""
        if command.action not in HALTS:
            raise MalformedError("only a `stop` or `pause` may be left with the broker")
        return None if self._has_obeyed(command) else self._halt(msgspec.structs.replace(command, standing=True))

    def note_relayed(self, orders: Iterable[Order]) -> None:
        """A halt that a peer passed on may still wait with a broker that this robot has not reached."""
        for order in orders:
            if order.action in HALTS and order.robot in (FLEET, self._identity.name):
                kind = _relayed_kind(order.action, order.robot)
                ids = self.obeyed.get(kind, ())
                if order.id not in ids:
                    self.obeyed = self.obeyed | {kind: (*ids, order.id)[-_IDS_KEPT:]}

    def _is_meant(self, command: Command) -> bool:
        return not command.robots or self._identity.name in command.robots

    def _kind(self, command: Command) -> str:
        """The broker keeps one halt of each kind for ever, so no other command may push its id out."""
        if command.action == "pause" and command.robots:
            return "own pause" if self._is_meant(command) else "other"
        return command.action if command.action in HALTS else "other"

    def _has_obeyed(self, command: Command) -> bool:
        if not command.id:
            return False
        return _number(command) in self.obeyed.get(self._kind(command), ()) or self._was_relayed_earlier(command)

    def _was_relayed_earlier(self, command: Command) -> bool:
        """In an earlier mission. Within the same one, a halt is still taken, since it also voids the tickets."""
        if command.action not in HALTS:
            return False
        action = cast(OrderAction, command.action)
        robot = self._identity.name if action == "pause" and command.robots else FLEET
        mission = self._missions.current
        if mission and mission.orders.find(action, robot, command.id):
            return False
        return number_of(action, robot, command.id) in self.obeyed.get(_relayed_kind(action, robot), ())

    def _remember(self, command: Command, answer: Answer) -> None:
        kind = self._kind(command)
        ids = (*self.obeyed.get(kind, ()), _number(command))
        self.obeyed = self.obeyed | {kind: ids[-_IDS_KEPT:]}
        self._answers[ids[-1]] = answer
        for forgotten in ids[:-_IDS_KEPT]:
            self._answers.pop(forgotten, None)

    def _halt(self, command: Command) -> Answer:
        once = command.standing and bool(command.id)
        if once and self._has_obeyed(command):
            return self._answers.get(_number(command), _DONE)
        self._halts += 1
        mission = self._missions.current
        answer = Answer(changed=command.action == "stop" or not (mission is None or mission.finished))
        if once:
            self._remember(command, answer)
        if mission is None:
            return answer
        action = cast(OrderAction, command.action)
        robots = command.robots if action == "pause" else ()
        if mission.orders.full or len(robots) > MAX_ORDERS:
            mission.take_orders([mission.orders.make(action, FLEET)])  # which takes no more room however often it comes
            return answer
        for robot in robots or [FLEET]:
            mission.take_orders([mission.orders.make(action, robot, command.id if once else "")])
        return answer

    def _quoted(self, now_s: float, command: Command) -> Counts | None:
        """What it knew when it gave the command's ticket; None if that has lapsed."""
        ticket = self.ticket(now_s) if command.tickets is None else command.tickets.get(self._identity.name, "")
        counts = r"\.".join(r"(\d{1,12})" for _ in ("age", *Counts._fields))
        found = re.fullmatch(f"{self._identity.boot:x}-{self._halts}-{counts}", ticket)
        if found is None or now_s // TICKET_LIFE_S - int(found[1]) not in (0, 1):
            return None
        return Counts(*map(int, found.groups()[1:]))

    def _order(self, command: Command, mission: MissionState | None, quoted: Counts) -> Answer:
        if mission is None:
            return Answer("no mission is running") if self._is_meant(command) else _NOTHING_TO_DO
        if command.action == "keep-out":
            overtaken = not command.rings and mission.zones.closings > quoted.closings
            return _stale(command) if overtaken else _keep_out(command, mission)
        if self._is_meant(command) and (refusal := self._why_not(command, mission)):
            return Answer(refusal)
        orders = _orders_of(command, mission)
        if any(mission.orders.undoes_news(order, quoted.orders) for order in orders):
            return _stale(command)
        moves = command.action in ("resume", "home") and self._is_meant(command)
        changed = command.action == "extend" or (moves and mission.needs_order(command.action == "home"))
        changed |= command.action == "remove" and not mission.orders.removed.issuperset(command.robots)
        mission.take_orders(orders)
        if moves:
            mission.wake()
        # A peer's beat may have brought the same order first, so it is the table that says what it undid.
        recorded = (mission.orders.find(order.action, order.robot, command.id) or order for order in orders)
        return Answer(changed=changed or any(order.undoes for order in recorded))

    def _why_not(self, command: Command, mission: MissionState) -> str:
        """Why an order that is meant for this robot can do nothing for it."""
        name = self._identity.name
        removed = name in mission.orders.removed
        if command.action == "remove" or (command.action == "extend" and removed):
            return ""
        if removed and not command.robots:
            return f"it was removed; to bring it back, give this order with `--robot {name}`"
        if command.action == "home":
            return "it never set out on this mission" if mission.executor is None and mission.finished else ""
        if mission.finished and (not removed or mission.orders.fleet_home or mission.time_s >= mission.end_s):
            return "no mission is running"
        if command.action == "extend" and mission.orders.fleet_home:
            return "the fleet was called home, which ends the mission"
        return ""

    def _serve(self, now_s: float, command: Command, payload: bytes) -> str | None:
        """The operator cannot write as a peer, so asks for data with commands."""
        missions = self._missions
        mission = self._missions.current
        action = command.action
        if action == "start":
            return self._start(now_s, command, payload)
        if action == "piece" and command.piece is not None:
            mission_id = command.id.rpartition("/")[0]
            missions.assembly.add(mission_id, command.piece)
            return "" if missions.assembly.received(mission_id) > command.piece.offset else "it missed an earlier piece"
        if action == "brief":
            missions.queue_brief(command.offset)
        elif mission and action == "zones":
            mission.zone_sender.send(now_s)
        elif mission and action == "orders":
            mission.owes_orders = True
        elif mission and mission.executor and action == "plan":
            mission.executor.repeat_plan(now_s)
        elif mission and command.ask is not None and command.ask.mission == mission.id:
            mission.replica.hear(now_s, "", command.ask)
        return "" if action == "status" else None

    def _start(self, now_s: float, command: Command, payload: bytes) -> str:
        missions = self._missions
        mission = self._missions.current
        mission_id = command.id or _digest(payload)
        fresh = self._quoted(now_s, command) is not None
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


def _digest(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()[:16]


def _number(command: Command) -> int:
    return number_of(command.action, command.id)


def _relayed_kind(action: OrderAction, robot: str) -> str:
    return f"relayed {action}" if robot == FLEET else f"relayed own {action}"


def _stale(command: Command) -> Answer:
    return Answer(f"this {command.action} is stale; send it again")


def _unknown_key(command: Command, payload: bytes) -> str:
    """A misspelt `robots` would mean the whole fleet, and a misspelt `rings` would lift a zone."""
    known = (Start if command.action == "start" else Command).__struct_fields__
    for key in parse_json(payload, dict[str, msgspec.Raw]):
        if key not in known:
            return f"it knows no key `{key[:40]}`; {suggest(key[:40], known)}"
    return ""


def _orders_of(command: Command, mission: MissionState) -> list[Order]:
    orders = mission.orders
    action = cast(OrderAction, command.action)
    if action == "extend":
        return [orders.make(action, FLEET, command.id, command.seconds or 0.0)]
    robots = command.robots or (FLEET,)
    if command.tickets is None:  # nothing shows when it was given, so it undoes no more than where it first arrived
        robots = tuple(robot for robot in robots if not orders.find(action, robot, command.id))
    return [orders.make(action, robot, "" if orders.full else command.id) for robot in robots]


def _keep_out(command: Command, mission: MissionState) -> Answer:
    name = command.zone or command.id
    known = mission.zones.by_operator()
    # A peer may have passed the lifting on before the command itself came through, so a lifted zone is still known.
    if not command.rings and name not in known:
        closed = [other for other, zone in known.items() if zone.rings]
        return Answer(f"there is no zone `{name}`" + (f"; {suggest(name, closed)}" if closed else ""))
    changed = bool(command.rings or known[name].rings)
    mission.zones.order(name, command.rings, command.radius_m, mission.time_s)
    return Answer(changed=changed)


def _check(command: Command, mission: MissionState | None) -> str:
    """What is wrong with an order, whichever robot it is for."""
    action = command.action
    if action == "extend" and not (command.seconds and command.id):
        return "`extend` needs `seconds`, and an `id` so that it counts once"
    if action == "remove" and not command.robots:
        return "`remove` needs the robot's name in `robots`"
    if action == "keep-out":
        if not (command.zone or (0 < len(command.id) <= _ZONE_NAME_LENGTH and command.rings)):
            return "`keep-out` needs a `zone` name, and `rings` unless it lifts that zone"
        if sum(map(len, command.rings)) > MAX_RING_POINTS:
            return f"a zone may have {MAX_RING_POINTS:,} corners; simplify it"
        return ""
    if mission is None:
        return ""
    if len(mission.orders.all) + max(1, len(command.robots)) > MAX_ORDERS and (action != "home" or command.robots):
        return f"a mission holds {MAX_ORDERS:,} orders; `stop`, `pause` and `home` for the whole fleet still work"
    if action == "extend" and math.isinf(mission.end_s):
        return "this mission has no end to put off"
    if action == "extend" and not mission.orders.find("extend", FLEET, command.id):
        extension_s = mission.orders.extension_s + (command.seconds or 0)
        try:
            check_log_size(mission.start.mission, len(mission.start.robots) or 1, extension_s)
        except InputError as error:
            return str(error)
    return ""
