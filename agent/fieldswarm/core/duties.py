"""Which mission a robot is on: how it takes one up, and how it passes one on to a late joiner."""

import math

from fieldswarm.config.settings import suggest
from fieldswarm.core.duty import Duty
from fieldswarm.core.events import Identity, Saved
from fieldswarm.core.methods import method_names
from fieldswarm.core.outbox import Outbox
from fieldswarm.errors import InputError
from fieldswarm.swarm.commands import parse_json
from fieldswarm.swarm.log import check_log_size
from fieldswarm.swarm.membership import Membership
from fieldswarm.swarm.messages import AskBrief, Beat, Brief, MalformedError
from fieldswarm.swarm.start import Start

_ASK_PERIOD_S = 3.0
_ANSWER_S = 60.0
_BRIEF_BYTES_PER_S = 200_000


class Duties:
    def __init__(
        self, identity: Identity, saved: Saved, host_now_s: float, membership: Membership, outbox: Outbox
    ) -> None:
        self._identity, self._log_id, self._membership, self._outbox = identity, saved.log, membership, outbox
        self.current: Duty | None = None
        self.ever_joined = dict.fromkeys(saved.missions_run)  # in order
        self.left_behind: tuple[str, ...] = ()
        self._closed_mission = ""  # the last that it found it may not join
        self._asked_at_s = self._briefed_at_s = -math.inf
        if saved.memo is not None:
            self.join(saved.memo.mission, saved.start, saved).recall(saved.memo, host_now_s)

    def may_join(self, mission_id: str) -> bool:
        free = self.current is None or self.current.finished or not self.current.sure
        return free and mission_id not in ("", self._closed_mission) and mission_id not in self.ever_joined

    def join(self, mission_id: str, payload: bytes, saved: Saved | None = None) -> Duty:
        start, outbox = parse_json(payload, Start), self._outbox
        if saved is None:
            _check(start)
        self.ever_joined[mission_id] = None
        self.left_behind = tuple(self.ever_joined)[-3:-1]
        outbox.waiting.clear()
        outbox.bytes_sent = 0
        stored = saved.chunks if saved else None
        self.current = Duty(self._identity, self._log_id, mission_id, start, payload, self._membership, outbox, stored)
        return self.current

    def hear_of(self, now_s: float, sender: str, beat: Beat) -> None:
        """A peer is on another mission than this robot."""
        if self.current is not None and self.current.id in beat.left_behind:
            self.current.obey("stop")  # it was out of reach when the fleet moved on
        running = beat.time_s is not None and not (beat.resting or beat.orders.stopped)
        if running and self.may_join(beat.mission) and now_s - self._asked_at_s >= _ASK_PERIOD_S:
            self._asked_at_s = now_s
            self._outbox.send(AskBrief(beat.mission, sender))

    def hear_brief(self, now_s: float, brief: Brief) -> None:
        if self.may_join(brief.mission) and now_s - self._asked_at_s < _ANSWER_S:
            members = parse_json(brief.start, Start).members
            if members and self._identity.name not in members:
                self._closed_mission = brief.mission
            else:
                self.join(brief.mission, brief.start)

    def send_brief(self, now_s: float) -> None:
        # A large area takes a while on the radio, so it is repeated less often.
        duty = self.current
        if duty is not None and now_s - self._briefed_at_s >= 1 + len(duty.payload) / _BRIEF_BYTES_PER_S:
            self._briefed_at_s = now_s
            self._outbox.send(Brief(duty.id, duty.payload))


def _check(start: Start) -> None:
    """A start need not come from our own command line, which makes the same checks."""
    method, known = start.mission.mission.method.lower(), method_names(start.mission.mission.kind)
    if method not in known:
        raise MalformedError(f"it has no method `{method}`; {suggest(method, known)}")
    try:
        check_log_size(start.mission, len(start.robots) or 1)
    except InputError as error:
        raise MalformedError(str(error)) from error
