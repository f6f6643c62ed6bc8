"""Carries out the operator's commands, and refuses those that are stale or repeated."""

import hashlib
from collections import deque

from fieldswarm.core.duties import Duties
from fieldswarm.core.events import Identity
from fieldswarm.swarm.commands import Command
from fieldswarm.swarm.messages import MalformedError

TICKET_LIFE_S = 60.0  # a command made for a ticket two lives old is stale


class Obedience:
    def __init__(self, identity: Identity, duties: Duties) -> None:
        self._identity, self._duties = identity, duties
        self._obeyed: deque[tuple[str, str]] = deque(maxlen=256)
        self._halts = 0  # each one voids the tickets given before it

    def ticket(self, now_s: float) -> str:
        """Robots share no clock with the operator, so a command to move proves that it is fresh by quoting this."""
        return f"{self._identity.boot:x}-{self._halts}-{now_s // TICKET_LIFE_S:.0f}"

    def obey(self, now_s: float, command: Command, payload: bytes) -> str | None:
        """Returns why it refuses, which is empty if it does not; or None if no reply is due."""
        duty, action = self._duties.current, command.action
        if action in ("stop", "pause"):  # nothing is a reason not to halt
            self._halts += 1
        elif action in ("resume", "home"):
            if command.id and (action, command.id) in self._obeyed:
                return ""
            if command.robots:
                return f"`{action}` spreads between peers, so it is for the whole fleet; remove `robots`"
            if not self._is_fresh(now_s, command):
                return f"this {action} is stale; send it again"
            self._obeyed.append((action, command.id))
        elif command.robots and self._identity.name not in command.robots:
            return None
        elif action == "start":
            return self._start(now_s, command, payload)
        elif action == "status":
            return ""
        else:
            self._serve(now_s, command)
            return None
        if duty is None or duty.finished:
            return "" if action == "stop" else "no mission is running"
        duty.obey(action)
        return ""

    def _is_fresh(self, now_s: float, command: Command) -> bool:
        valid = self.ticket(now_s), self.ticket(now_s - TICKET_LIFE_S)
        return command.tickets is None or command.tickets.get(self._identity.name) in valid

    def _serve(self, now_s: float, command: Command) -> None:
        """The operator cannot write as a peer, so asks for data with commands."""
        duty = self._duties.current
        if duty is None or command.action == "brief":
            self._duties.send_brief(now_s)
        elif command.action == "plan" and duty.sortie is not None:
            duty.sortie.host.repeat_plan(duty.time_s)
        elif command.ask is not None and command.ask.mission == duty.id:
            duty.replica.hear(now_s, "", command.ask)

    def _start(self, now_s: float, command: Command, payload: bytes) -> str:
        mission_id, duty = command.id or hashlib.sha256(payload).hexdigest()[:16], self._duties.current
        fresh = self._is_fresh(now_s, command)
        if duty is not None and duty.id == mission_id and not duty.finished:
            # Peers may have told it of the mission before the operator's own word came through.
            if fresh and command.tickets is not None and duty.awaits_resume:
                duty.begin()
            return ""
        if mission_id in self._duties.ever_joined:
            return "this mission has already been run; a repeated start moves nothing"
        if not self._duties.may_join(mission_id):
            return "another mission is running; stop it first"
        if not fresh:
            return "this start is stale; send it again"
        try:
            self._duties.join(mission_id, payload).begin()
        except MalformedError as error:
            return f"cannot take the mission: {error}"
        return ""
