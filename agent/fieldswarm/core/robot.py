"""One robot, without I/O: events and the time go in, and what to do comes out.

The daemon, the simulator and a replay all drive this class, and the same events give the same outputs.
"""

import math

import msgspec

from fieldswarm.core.duties import Duties
from fieldswarm.core.duty import Duty
from fieldswarm.core.events import Batch, Dropped, Event, Finished, Identity, Outputs, Received, Saved, shifted
from fieldswarm.core.obedience import Obedience
from fieldswarm.core.outbox import Outbox
from fieldswarm.navigation.following import STILL
from fieldswarm.navigation.pilot import Pilot
from fieldswarm.navigation.reckoning import Reckoning
from fieldswarm.swarm import messages
from fieldswarm.swarm.commands import Command, Reply, Status, parse_json
from fieldswarm.swarm.heartbeat import Heartbeat
from fieldswarm.swarm.membership import Membership
from fieldswarm.swarm.messages import Beat, MalformedError, Stance, WrongVersionError
from fieldswarm.swarm.topics import MAX_BYTES
from fieldswarm_bridge.protocols import Pose, Sensed

STATUS_PERIOD_S = 2.0
PROBLEM_LIFE_S = 10.0


class Robot:
    def __init__(self, identity: Identity, saved: Saved, host_now_s: float) -> None:
        self.identity = identity
        self.outbox = Outbox()
        self.membership = Membership(identity.name, identity.boot)
        self._heartbeat = Heartbeat(self.membership, self.outbox.send)
        self._duties = Duties(identity, saved, host_now_s, self.membership, self.outbox)
        self._obedience = Obedience(identity, self._duties)
        self.messages_dropped = 0
        self._now_s, self._host_now_s = 0.0, host_now_s
        self._problems: dict[str, float] = {}
        self._battery_share: float | None = None
        self._idle_reckoning = Reckoning()
        self._status_at_s = -math.inf
        self._described: tuple[str, str] = ("", "")
        self._writer: Duty | None = None  # whose batch the host holds

    @property
    def duty(self) -> Duty | None:
        return self._duties.current

    @property
    def _pilot(self) -> Pilot | None:
        duty = self.duty
        return duty.sortie.pilot if duty and duty.sortie and not duty.finished else None

    @property
    def _pose(self) -> Pose | None:
        return self.duty.pose if self.duty else self._idle_reckoning.now(self._now_s)

    def handle(self, host_now_s: float, event: Event) -> Outputs:
        self._advance_clock(host_now_s)
        if isinstance(event, Received):
            self._receive(event)
        elif isinstance(event, Sensed):
            self._tick(event)
        elif isinstance(event, Finished):
            self._finish_job(event)
        elif isinstance(event, Dropped):
            self.messages_dropped += event.messages
        elif self._writer is not None:
            self._writer.keeper.stored(event.error)
            self._writer = None
        if self.duty is not None and self.duty.halted:
            self.outbox.outputs.velocity = STILL
        if self._heartbeat.due(self._now_s, self._token()):
            self._beat()
        return self.outbox.take()

    def shut_down(self) -> Batch | None:
        """What is left to store. The robot takes no more events."""
        return self.duty.keeper.last_batch(self.duty.memo(self._host_now_s)) if self.duty else None

    def status(self) -> Status:
        now_s, duty = self._now_s, self.duty
        problems = [text for text, at_s in self._problems.items() if now_s - at_s < PROBLEM_LIFE_S]
        problems += [
            f"two robots are named {name}; rename one"
            for name, at_s in self.membership.rivals.items()
            if now_s - at_s < PROBLEM_LIFE_S
        ]
        problems += [
            f"it keeps clear of {name}, last heard before this mission; if that is gone, start with `--removed {name}`"
            for name, peer, _ in self.membership.placed()
            if self.membership.silent(peer) and peer.beat.mission != self.membership.mission
        ]
        common = Status(
            state="idle",
            problems=tuple(problems[:8]),
            battery_share=self._battery_share,
            peers_heard=len(self.membership.audience()),
            bytes_sent=self.outbox.bytes_sent,
            messages_dropped=self.messages_dropped,
            ticket=self._obedience.ticket(now_s),
        )
        if duty is None:
            return common
        state, reason = duty.describe(now_s)
        live_map = duty.context.live_map if duty.context else None
        x_m, y_m, heading_rad = (round(value, 3) for value in duty.pose[1:]) if duty.pose else (None, None, None)
        return msgspec.structs.replace(
            common,
            state=state,
            reason=reason[:500],
            mission=duty.id,
            time_s=round(duty.time_s, 2),
            x_m=x_m,
            y_m=y_m,
            heading_rad=heading_rad,
            samples_held=duty.replica.log.samples_held,
            mean_uncertainty=live_map.mean_uncertainty if live_map else None,
            distance_m=round(duty.distance_m, 2),
        )

    def _advance_clock(self, host_now_s: float) -> None:
        step_s, self._host_now_s = host_now_s - self._host_now_s, host_now_s
        if not 0 <= step_s <= self.identity.hardware.max_stall_s:
            # If the time really passed, peers' beats mend the mission's clock.
            step_s = self.identity.hardware.control_period_s
        self._now_s += step_s
        if self.duty is not None and not self.duty.finished:
            self.duty.time_s += step_s

    def _tick(self, sensed: Sensed) -> None:
        now_s, duty, outputs = self._now_s, self.duty, self.outbox.outputs
        self._battery_share = sensed.battery_share
        outputs.velocity = STILL
        described = ("idle", "")
        sensed = shifted(sensed, now_s - self._host_now_s)
        if duty is None and sensed.pose is not None:
            self._idle_reckoning.fix(now_s, sensed.pose)
        if duty is not None:
            outputs.velocity = duty.tick(now_s, sensed)
            duty.replica.tick(now_s)
            if self._writer is None:
                outputs.batch = duty.keeper.next_batch(now_s, duty.time_s, lambda: duty.memo(self._host_now_s))
                self._writer = duty if outputs.batch else None
            described = duty.describe(now_s)
        if described != self._described or now_s - self._status_at_s >= STATUS_PERIOD_S:
            self._described, self._status_at_s = described, now_s
            self.outbox.publish("status", msgspec.json.encode(self.status()))

    def _token(self) -> int:
        if pilot := self._pilot:
            return pilot.navigator.claim.token
        return self.membership.first_token if self._pose else 0

    def _stance(self) -> Stance | None:
        """A robot that is not under way says where it stands, so that those that are keep clear."""
        if pilot := self._pilot:
            return pilot.stance()
        if (pose := self._pose) is None:
            return None
        place = pose.x_m, pose.y_m
        return Stance(claim=(place,), token=self.membership.first_token, heading_rad=pose.heading_rad, home=place)

    def _beat(self) -> None:
        duty, sortie = self.duty, self.duty.sortie if self.duty else None
        beat = self._heartbeat.blank(self._now_s, self._stance())
        if duty is not None:
            time_s, left_behind = duty.time_s if duty.sure else None, self._duties.left_behind
            beat = msgspec.structs.replace(beat, time_s=time_s, orders=duty.orders, left_behind=left_behind)
        if duty is not None and sortie is not None:
            beat = msgspec.structs.replace(
                beat,
                working=duty.working,
                movable=not duty.halted,
                resting=sortie.resting or duty.finished,
                plan_version=sortie.host.plan.version,
                plan_left=len(sortie.pilot.navigator.goals),
            )
        self.outbox.send(beat)

    def _finish_job(self, finished: Finished) -> None:
        then = self.outbox.waiting.pop(finished.number, None)
        if then is None or self.duty is None:
            return
        try:
            if finished.error is not None:
                raise finished.error
            then(finished.result)
        except Exception as error:
            self.duty.fail(error)

    def _receive(self, received: Received) -> None:
        sender, channel, payload = received
        try:
            if channel == "command":
                self._command(payload)
            elif channel in ("swarm", "brief"):
                self._hear(sender, messages.decode(payload, MAX_BYTES[channel]))
        except MalformedError as error:
            self.messages_dropped += 1
            if isinstance(error, WrongVersionError) and len(self._problems) < 256:
                self._problems[f"{sender} {error}"] = self._now_s

    def _hear(self, sender: str, message: messages.AnyMessage) -> None:
        duty, name = self.duty, self.identity.name
        if isinstance(message, Beat):
            if self.membership.hear(self._now_s, sender, message):
                self._hear_beat(sender, message)
            if pilot := self._pilot:
                pilot.hear(sender)
        elif sender == name:
            return
        elif isinstance(message, messages.Brief):
            self._duties.hear_brief(self._now_s, message)
        elif duty is None or message.mission != duty.id:
            return
        elif isinstance(message, messages.MethodNote):
            self._pass_note(duty, sender, message.payload)
        elif isinstance(message, messages.Chunk | messages.Digest | messages.AskRecords):
            if isinstance(message, messages.Chunk) and message.floor and duty.start.mission.mission.keep_s is None:
                raise MalformedError("a chunk says to forget records, in a mission that keeps them all")
            duty.replica.hear(self._now_s, sender, message)
        elif isinstance(message, messages.Witness):
            self.membership.hear_witness(message)
            if pilot := self._pilot:
                pilot.hear(message.robot)
        elif isinstance(message, messages.Plan):
            if peer := self.membership.peers.get(sender):
                peer.plan = message
        elif message.helper == name:
            if isinstance(message, messages.AskBrief):
                self._duties.send_brief(self._now_s)
            elif duty.sortie is not None:
                duty.sortie.host.repeat_plan(duty.time_s)

    def _hear_beat(self, sender: str, beat: Beat) -> None:
        if self.duty is not None and beat.mission == self.duty.id:
            self.duty.learn(beat)
            self._heartbeat.bear_witness(self._now_s, beat)
        else:
            self._duties.hear_of(self._now_s, sender, beat)

    def _pass_note(self, duty: Duty, sender: str, payload: bytes) -> None:
        if duty.sortie is None or duty.finished or duty.failure:
            return
        try:
            duty.sortie.host.method.receive(duty.time_s, sender, payload)
        except ValueError as error:
            raise MalformedError(str(error)) from error
        except Exception as error:
            duty.fail(error)

    def _command(self, payload: bytes) -> None:
        try:
            if len(payload) > MAX_BYTES["command"]:
                raise MalformedError(f"it is longer than {MAX_BYTES['command']} bytes")
            command = parse_json(payload, Command)
        except MalformedError as error:
            self._reply("", "", f"cannot read the command: {error}")
            raise
        refusal = self._obedience.obey(self._now_s, command, payload)
        if refusal is not None:
            self._reply(command.id, command.action, refusal)
            self._heartbeat.hurry()  # so that peers that missed the command learn of it

    def _reply(self, command_id: str, action: str, error: str) -> None:
        reply = Reply(id=command_id, action=action, ok=not error, error=error[:500], status=self.status())
        self.outbox.publish("reply", msgspec.json.encode(reply))
