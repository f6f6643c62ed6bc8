"""What became of the orders that the page has sent. Only a robot's own word confirms one."""

import math
import time
from collections.abc import Collection
from dataclasses import dataclass, field

from fieldswarm.desktop.viewer.scene import Notice
from fieldswarm.swarm.commands import Command, Reply, Status
from fieldswarm.swarm.orders import HALTS

_CONFIRMED_S = 8.0  # for which each is shown
_UNCONFIRMED_S = 32.0
_HALTED = {"stop": ("stopped", "done", "idle"), "pause": ("paused", "stopped", "done", "idle")}
_REPLACES = {"stop": HALTS, "home": HALTS, "pause": ("pause",), "resume": ("pause",)}


@dataclass
class Sent:
    command: Command
    names: list[str]  # of the robots that must confirm it
    replies: dict[str, Reply] = field(default_factory=dict)
    settled: set[str] = field(default_factory=set)  # these have since halted anyway, or obeyed a later order
    ended_s: float = math.inf  # when it stopped being repeated
    outdated: bool = False  # by a later order, so that only an unconfirmed halt is still worth telling

    @property
    def confirmed(self) -> list[str]:
        return [name for name in self.names if name in self.replies and self.replies[name].ok]

    @property
    def missing(self) -> list[str]:
        return sorted(set(self.names) - set(self.confirmed) - self.settled)

    @property
    def word(self) -> str:
        if self.command.action == "keep-out":
            return "Keep out" if self.command.rings else "Open the zone"
        return self.command.action.capitalize()


class OrderBook:
    def __init__(self) -> None:
        self._sent: dict[str, Sent] = {}  # by id, the oldest first

    @property
    def halting(self) -> bool:
        return any(sent.command.action in HALTS and math.isinf(sent.ended_s) for sent in self._sent.values())

    def add(self, command: Command, names: list[str]) -> Sent:
        for sent in self._sent.values():
            repeated = (sent.command.action, sent.command.robots) == (command.action, command.robots)
            sent.outdated |= repeated or not sent.missing or sent.command.action in HALTS
        self._sent[command.id] = Sent(command, names)
        return self._sent[command.id]

    def hear(self, name: str, status: Status, reply: Reply | None) -> None:
        answered = self._sent.get(reply.id) if reply else None
        if reply and answered:
            answered.replies[name] = reply
        somebody_elses = bool(reply and not answered and reply.action not in ("status", "piece"))
        replaced = _REPLACES.get(answered.command.action, ()) if answered and name in answered.confirmed else ()
        for sent in self._sent.values():
            sent.outdated |= somebody_elses
            if sent is answered:
                replaced = ()  # it replaces no order that was given after it
            if sent.command.action in replaced or status.state in _HALTED.get(sent.command.action, ()):
                sent.settled.add(name)

    def notices(self, at_rest: Collection[str]) -> list[Notice]:
        """An unconfirmed halt is an alarm until the robot halts. `at_rest` are those that the operator has removed."""
        now_s = time.monotonic()
        notices = []
        ended = [sent for sent in self._sent.values() if sent.ended_s <= now_s]
        for action in HALTS:
            missing = {name for sent in ended if sent.command.action == action for name in sent.missing}
            if moving := ", ".join(sorted(missing - set(at_rest))):
                advice = "They may still be moving. Press it again, or use the transmitter or the power switch."
                notices.append(Notice(f"{action.upper()} NOT CONFIRMED by {moving}. {advice}", "alarm"))
        for sent in self._sent.values():
            if sent.ended_s > now_s:
                notices.append(Notice(f"{sent.word}: sending…"))
            elif not (sent.outdated or (sent.command.action in HALTS and set(sent.missing) - set(at_rest))):
                outcome = _outcome(sent)
                if now_s - sent.ended_s <= (_UNCONFIRMED_S if outcome.kind == "alarm" else _CONFIRMED_S):
                    notices.append(outcome)
        return notices


def _outcome(sent: Sent) -> Notice:
    confirmed = sent.confirmed
    others = [name for name in sent.names if name not in confirmed]
    reasons = "; ".join(
        f"{name}: {sent.replies[name].error if name in sent.replies else 'no answer'}" for name in others
    )
    if not confirmed:
        return Notice(f"{sent.word} not confirmed. {reasons or 'There is no robot to send it to'}.", "alarm")
    if others:  # one robot is enough to lengthen the mission, since it tells the rest
        text = f"{sent.word}: confirmed by {', '.join(confirmed)} only. {reasons}."
        return Notice(text, "warning" if sent.command.action == "extend" else "alarm")
    if not any(sent.replies[name].changed for name in confirmed):
        return Notice(f"{sent.word} changed nothing.", "warning")
    return Notice(f"{sent.word}: confirmed by {confirmed[0] if len(confirmed) == 1 else f'all {len(confirmed)}'}.")
