"""The operator's end of the link: sends a command until it is answered. It loads no numerical library."""

import secrets
import threading
import time
import zlib
from collections import deque
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import Any, Self

import msgspec

from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.daemon.link import Delivery, Link
from fieldswarm.errors import InputError
from fieldswarm.swarm.commands import PIECE_BYTES, Action, Command, Reply, Status, parse_json, piece_of
from fieldswarm.swarm.messages import MalformedError
from fieldswarm.swarm.orders import FLEET, HALTS
from fieldswarm.swarm.topics import Channel

REPEATS = 12  # within the time allowed for an answer
ANSWER_S = 3.0
PIECE_ANSWER_S = 30.0
SLOW_LINK_BYTES_PER_S = 10_000  # repeats must not queue up on one
ROLL_CALL_S = 0.4  # for robots that the broker has no status of
MAX_NAMES = 256


class Commander:
    """A context manager. Hold `lock` while reading anything that messages change."""

    channels: Sequence[Channel] = ("status", "reply", "halt")

    def __init__(self, table: BrokerTable) -> None:
        self.link = Link(table, "", self.channels)
        self.lock = threading.Condition()
        self.statuses: dict[str, Status] = {}
        self.heard_at_s: dict[str, float] = {}  # monotonic; missing if the status is only the broker's memory
        self.last_words: dict[str, Status] = {}  # each robot's latest status from before it went offline
        self.on_word: Callable[[str, Status, Reply | None], None] = lambda *_: None  # of a robot that is heard now
        self._replies: dict[str, dict[str, Reply]] = {}  # by command, for those that are awaited
        self.kept_halts: deque[str] = deque(maxlen=MAX_NAMES)  # the ids of those that a broker has taken
        self._open = False
        self._thread = threading.Thread(target=self._pump, daemon=True)

    def __enter__(self) -> Self:
        self.link.__enter__()
        try:
            self.link.await_connection()
        except BaseException:
            self.link.__exit__()
            raise
        self._open = True
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._open = False
        self.link.arrived.set()
        self._thread.join()
        self.link.__exit__()

    def command(self, action: Action, robots: Sequence[str] = (), **keys: Any) -> dict[str, Reply]:
        """The answer of each robot that gave one. `keys` are those of `Command`."""
        return self.deliver(self.compose(action, robots, **keys))

    def compose(self, action: Action, robots: Sequence[str] = (), **keys: Any) -> Command:
        """With a new id, and fresh tickets if it needs them."""
        tickets = None
        if action not in (*HALTS, "status"):
            tickets = {name: reply.status.ticket for name, reply in self.command("status").items()}
        return Command(action=action, id=secrets.token_hex(8), robots=tuple(robots), tickets=tickets, **keys)

    def deliver(self, command: Command, awaited: Collection[str] | None = None) -> dict[str, Reply]:
        """By default it awaits the robots whose tickets it has, or else all that are not known to be offline."""
        replies = self._repeat(command.id, partial(self.post, command), awaited or command.tickets)
        if command.action in HALTS:
            with self.lock:
                self.lock.wait_for(lambda: command.id in self.kept_halts, ROLL_CALL_S)
        return replies

    def post(self, command: Command) -> int:
        """Send it once, and leave a halt with the brokers for robots that are out of reach. Returns its size."""
        halts = command.action in HALTS
        payload = msgspec.json.encode(msgspec.structs.replace(command, standing=halts))
        self.link.publish("command", payload)
        if halts:
            for robot in (command.robots if command.action == "pause" else ()) or [FLEET]:
                self.link.leave_halt(command.action, robot, payload)
        return len(payload)

    def start(
        self, mission_id: str, payload: bytes, robots: Collection[str], progress: Callable[[float], None] | None = None
    ) -> dict[str, Reply]:
        """`progress` gets the share that has been sent, and 1 just before the robots are told to go."""
        progress = progress or (lambda _: None)
        if len(payload) > 2 * PIECE_BYTES:
            tickets = self._send_ahead(mission_id, zlib.compress(payload), tuple(robots), progress)
            go = Command(action="start", id=mission_id, robots=tuple(robots), tickets=tickets, in_pieces=True)
            payload = msgspec.json.encode(msgspec.structs.replace(go, utc_s=time.time()))
        progress(1.0)
        return self.send(mission_id, payload, robots)

    def _send_ahead(
        self, mission_id: str, packed: bytes, robots: tuple[str, ...], progress: Callable[[float], None]
    ) -> dict[str, str]:
        """Each piece goes once all have the last, so that a slow link stays free. Returns fresh tickets."""
        tickets: dict[str, str] = {}
        for offset in range(0, len(packed), PIECE_BYTES):
            progress(offset / len(packed))
            piece = Command(action="piece", id=f"{mission_id}/{offset}", robots=robots, piece=piece_of(packed, offset))
            replies = self.send(piece.id, msgspec.json.encode(piece), robots, PIECE_ANSWER_S)
            if missing := ", ".join(name for name in robots if name not in replies or not replies[name].ok):
                raise InputError(f"{missing}: the mission did not get through, and none has started; check the link")
            before = tickets
            tickets = {name: reply.status.ticket for name, reply in replies.items()}
            # A ticket's last part is its age. The rest changes at a halt.
            if any(ticket.rpartition("-")[0] != tickets[name].rpartition("-")[0] for name, ticket in before.items()):
                raise InputError("a `stop` or `pause` came while the mission was being sent, so none has started")
        return tickets

    def send(
        self, command_id: str, payload: bytes, awaited: Collection[str] | None = None, within_s: float = ANSWER_S
    ) -> dict[str, Reply]:
        """Repeat a command until the awaited robots answer, by default all that are not known to be offline."""

        def post() -> int:
            self.link.publish("command", payload)
            return len(payload)

        return self._repeat(command_id, post, awaited, within_s)

    def _repeat(
        self, command_id: str, post: Callable[[], int], awaited: Collection[str] | None, within_s: float = ANSWER_S
    ) -> dict[str, Reply]:
        began_s = time.monotonic()
        sent_s = None
        repeat_s = 0.0
        with self.lock:
            replies = self._replies[command_id] = {}
            while (now_s := time.monotonic()) - began_s < within_s + 3 * repeat_s:
                online = {name for name, status in self.statuses.items() if status.state != "offline"}
                settled = awaited is not None or now_s - began_s >= ROLL_CALL_S
                if settled and replies and replies.keys() >= set(online if awaited is None else awaited):
                    break
                if sent_s is None or now_s - sent_s >= repeat_s:
                    sent_s = now_s
                    repeat_s = within_s / REPEATS + post() / SLOW_LINK_BYTES_PER_S
                self.lock.wait(0.02)
            return self._replies.pop(command_id)

    def hear(self, now_s: float, delivery: Delivery) -> None:
        sender, channel, payload, retained = delivery
        # A broker says nothing of a message that it forbids, so only the echo shows that it has it.
        if channel == "halt":
            self.kept_halts.append(parse_json(payload, Command).id)
            return
        reply = None
        if channel == "reply":
            reply = parse_json(payload, Reply)
            self._replies.get(reply.id, {})[sender] = reply
            status = reply.status
        else:
            status = parse_json(payload, Status) if payload else Status(state="offline")
        one_too_many = sender not in self.statuses and len(self.statuses) >= MAX_NAMES
        if one_too_many or (retained and sender in self.heard_at_s):
            return
        if status.state == "offline":
            self.statuses[sender] = msgspec.structs.replace(
                self.statuses.get(sender, status), state="offline", reason=""
            )
            return
        self.statuses[sender] = self.last_words[sender] = status
        if not retained:
            self.heard_at_s[sender] = now_s
            self.on_word(sender, status, reply)

    def tick(self, now_s: float) -> None:
        """Called a few times a second, and after each burst of messages."""

    def _pump(self) -> None:
        while self._open:
            self.link.arrived.wait(0.2)
            self.link.arrived.clear()
            while self._open and (delivery := self.link.take()):
                with self.lock, suppress(MalformedError):
                    self.hear(time.monotonic(), delivery)
            with self.lock:
                self.tick(time.monotonic())
                self.lock.notify_all()
