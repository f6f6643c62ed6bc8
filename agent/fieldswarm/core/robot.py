"""One robot, without I/O: events and the time go in, and what to do comes out.

The daemon, the simulator and a replay all drive this class, and the same events give the same outputs.
"""

import math
from functools import partial

import msgspec

from fieldswarm.core.checkpoints import checkpoint_of
from fieldswarm.core.commands import Answer, CommandHandler, parse_command
from fieldswarm.core.events import (
    Batch,
    Checkpoint,
    Dropped,
    Event,
    Finished,
    Identity,
    Outbox,
    Outputs,
    Received,
    Saved,
    shifted,
)
from fieldswarm.core.heartbeat import Heartbeat
from fieldswarm.core.joining import MissionManager
from fieldswarm.core.journal import Journal
from fieldswarm.core.mission import MissionState, Permit
from fieldswarm.navigation.grid import NO_GROUND
from fieldswarm.navigation.membership import Membership
from fieldswarm.navigation.reservation import Reservation
from fieldswarm.navigation.vehicle import STILL, PoseBuffer
from fieldswarm.swarm import messages
from fieldswarm.swarm.commands import Reply, Status
from fieldswarm.swarm.messages import Beat, MalformedError, WrongVersionError
from fieldswarm.swarm.replica import LAST_DIGEST_PERIOD_S
from fieldswarm.swarm.topics import BETWEEN_ROBOTS, MAX_BYTES
from fieldswarm_bridge.protocols import OFF, Sensed

STATUS_PERIOD_S = 2.0
PROBLEM_LIFE_S = 10.0
_MOST_NAMED = 8  # problems or zones, in a status
_LONGEST_REASON = 500
_OF_THE_LOG = (messages.Chunk, messages.Digest, messages.AskRecords)


class Robot:
    def __init__(self, identity: Identity, saved: Saved, host_now_s: float) -> None:
        self.identity = identity
        self.outbox = Outbox()
        self.membership = Membership(identity.name, identity.boot, identity.several_brokers)
        self.reservation = Reservation(self.membership)
        self._missions = MissionManager(identity, saved, host_now_s, self.membership, self.reservation, self.outbox)
        self._commands = CommandHandler(identity, self._missions, saved.checkpoint.obeyed if saved.checkpoint else {})
        self.messages_dropped = 0
        self._now_s = 0.0
        self._host_now_s = host_now_s
        self._problems: dict[str, float] = {}
        self._sensed = Sensed(None)
        self._idle_poses = PoseBuffer()
        self._heartbeat = Heartbeat(self._missions, self.membership, self.reservation, self._idle_poses, self.outbox)
        self._status_at_s = -math.inf
        self._described: tuple[object, ...] = ()
        self._writing: MissionState | None = None  # whose batch the host holds
        self._journal: Journal | None = None
        if self.mission and saved.checkpoint:
            rebooted = saved.checkpoint.machine_boot != identity.machine_boot
            self._journal = Journal(self.mission, f"its {'computer' if rebooted else 'daemon'} restarted")

    @property
    def mission(self) -> MissionState | None:
        return self._missions.current

    @property
    def unheard_s(self) -> float:
        """Since it last heard the broker."""
        return self._now_s - self.membership.echo_at_s

    def handle(self, host_now_s: float, event: Event) -> Outputs:
        if host_now_s != self._host_now_s:
            self._advance_clock(host_now_s)
        if isinstance(event, Received):
            self._receive(event)
        elif isinstance(event, Sensed):
            self._tick(event)
        elif isinstance(event, Finished):
            self._finish_job(event)
        elif isinstance(event, Dropped):
            self.messages_dropped += event.messages
        elif self._writing is not None:
            self._writing.writer.stored(event.error)
            self._writing = None
        self._heartbeat.send_if_due(self._now_s)
        return self.outbox.take()

    def shut_down(self) -> Batch | None:
        """What is left to store. The robot takes no more events."""
        mission = self.mission
        return mission.writer.last_batch(self._checkpoint(mission)) if mission else None

    def status(self) -> Status:
        now_s = self._now_s
        mission = self.mission
        membership = self.membership
        common = Status(
            state="idle",
            problems=tuple(self.problems()[:_MOST_NAMED]),
            battery_share=self._sensed.battery_share,
            peers_heard=sum(not membership.silent(peer) for peer in membership.peers.values()),
            silent_peers=tuple(name for name, peer in membership.peers.items() if membership.silent(peer)),
            bytes_sent=self.outbox.bytes_sent,
            messages_dropped=self.messages_dropped,
            ticket=self._commands.ticket(now_s),
        )
        if mission is None:
            return common
        pose = mission.poses.pose
        executor = mission.executor
        live_map = mission.context and mission.context.live_map
        x_m, y_m, heading_rad = (round(value, 3) for value in pose[1:]) if pose else (None, None, None)
        home_x_m, home_y_m = (round(value, 3) for value in executor.homing.home) if executor else (None, None)
        return msgspec.structs.replace(
            common,
            state=mission.standing.state,
            reason=mission.standing.reason[:_LONGEST_REASON],
            mission=mission.id,
            removed=tuple(sorted({*mission.start.removed, *mission.orders.removed})),
            zones=tuple(name for name, zone in mission.zones.by_operator().items() if zone.rings)[:_MOST_NAMED],
            time_s=round(mission.time_s if mission.finished_at_s is None else mission.finished_at_s, 2),
            duration_s=mission.end_s if mission.end_s < math.inf else None,
            x_m=x_m,
            y_m=y_m,
            heading_rad=heading_rad,
            home_x_m=home_x_m,
            home_y_m=home_y_m,
            at_home=executor.at_home if executor else None,
            samples_held=mission.replica.log.samples_held,
            mean_uncertainty=live_map.mean_uncertainty if live_map else None,
            distance_m=round(mission.distance_m, 2),
        )

    def problems(self) -> list[str]:
        now_s = self._now_s
        mission = self.mission
        membership = self.membership
        problems = [text for text, at_s in self._problems.items() if now_s - at_s < PROBLEM_LIFE_S]
        problems += self._sensed.warnings
        problems += [self._missions.refusal] * bool(self._missions.refusal)
        problems += [
            f"two robots are named {name}; rename one"
            for name, at_s in membership.rivals.items()
            if now_s - at_s < PROBLEM_LIFE_S
        ]
        for name, peer, _ in membership.placed():
            if membership.silent(peer) and peer.beat.mission != membership.mission:
                problems.append(
                    f"it keeps clear of {name}, last heard before this mission; "
                    f"if that is gone, start with `--removed {name}`"
                )
        if mission is not None:
            problems += [
                f"it has no readings of `{name}`; check that channel's `name` or `source`"
                for name in mission.sampler.silent_channels(now_s)
            ]
            problems += mission.notices(now_s)
        return problems

    def _checkpoint(self, mission: MissionState) -> Checkpoint:
        checkpoint = checkpoint_of(mission, self._host_now_s, self._now_s)
        return msgspec.structs.replace(checkpoint, obeyed=self._commands.obeyed)

    def _advance_clock(self, host_now_s: float) -> None:
        step_s = host_now_s - self._host_now_s
        self._host_now_s = host_now_s
        if not 0 <= step_s <= self.identity.max_stall_s:
            # If the time really passed, peers' beats mend the mission's clock.
            step_s = self.identity.control_period_s
        self._now_s += step_s
        if (mission := self._missions.current) is not None:
            mission.time_s += step_s

    def _tick(self, sensed: Sensed) -> None:
        now_s = self._now_s
        mission = self.mission
        outputs = self.outbox.outputs
        self._sensed = sensed
        placed = bool(self.reservation.route)
        sensed = shifted(sensed, now_s - self._host_now_s)
        if mission is None:
            outputs.velocity = STILL
            self._idle_poses.update(now_s, sensed.pose)
        else:
            outputs.velocity = mission.tick(now_s, sensed)
            if self._journal is None or self._journal.mission is not mission:
                self._journal = Journal(mission)
            self._journal.update(now_s, self.membership.linked(now_s))
            mission.replica.tick(now_s)
            if last_replica := mission.writer.last_replica:
                last_replica.tick(now_s, LAST_DIGEST_PERIOD_S)
            self._missions.send_briefs(now_s)
            if self._writing is None:
                outputs.batch = mission.writer.next_batch(now_s, mission.time_s, partial(self._checkpoint, mission))
                self._writing = mission if outputs.batch else None
            if mission.finished and self.reservation.spare and not self.reservation.alone:
                self.reservation.set_spare(NO_GROUND)
        # A robot that is not under way says where it stands, so that those that are keep clear.
        pose = (mission.poses if mission else self._idle_poses).pose
        if pose is not None and not placed:
            self._heartbeat.hurry()
        if pose is not None and not (mission and mission.executor):
            self.reservation.route = [(pose.x_m, pose.y_m)]
        described = mission.standing[1:] if mission else ()
        if described != self._described or now_s - self._status_at_s >= STATUS_PERIOD_S:
            self._described = described
            self._status_at_s = now_s
            self.outbox.publish("status", msgspec.json.encode(self.status()))

    def _finish_job(self, finished: Finished) -> None:
        then = self.outbox.waiting.pop(finished.number, None)
        if then is None or self.mission is None:
            return
        try:
            if finished.error is not None:
                raise finished.error
            then(finished.result)
        except Exception as error:
            self.mission.fail(error)

    def _receive(self, received: Received) -> None:
        sender, channel, payload = received
        try:
            if channel in ("command", "halt"):
                self._command(payload, retained=channel == "halt")
            elif channel in BETWEEN_ROBOTS:
                message = messages.decode(payload, MAX_BYTES[channel])
                if isinstance(message, Beat):
                    self._hear_beat(sender, message)
                elif sender != self.identity.name or isinstance(message, messages.Allotment):
                    self._hear(sender, message)
        except MalformedError as error:
            self.messages_dropped += 1
            if isinstance(error, WrongVersionError) and len(self._problems) < messages.MAX_STREAMS:
                self._problems[f"{sender} {error}"] = self._now_s

    def _hear_beat(self, sender: str, beat: Beat) -> None:
        membership = self.membership
        mission = self.mission
        known = membership.peers.get(sender)
        token = known.holding.token if known and known.holding else None
        if peer := membership.hear(self._now_s, sender, beat):
            if peer.holding and peer.holding.token != token:
                self.reservation.make_way_for(peer)
            orders = mission and mission.orders.checksum
            if mission is None or beat.mission != mission.id:
                self._missions.hear_of(self._now_s, sender, beat)
            else:
                arrived = mission.orders.arrived
                mission.learn(self._now_s, beat)
                membership.note_wait(peer, mission.orders.checksum)
                self._commands.note_relayed(mission.orders.since(arrived))
                self._heartbeat.relay_to(self._now_s, peer)
            if mission and mission.orders.checksum != orders:
                self._halt_at_once()
        if self.reservation.asking:
            self.reservation.settle()

    def _hear(self, sender: str, message: messages.AnyMessage) -> None:
        mission = self.mission
        now_s = self._now_s
        if isinstance(message, messages.Brief):
            self._missions.hear_brief(now_s, sender, message)
        elif mission is None:
            return
        elif message.mission != mission.id:
            last = mission.writer.last_replica
            if last and message.mission == last.log.mission and isinstance(message, _OF_THE_LOG):
                last.hear(now_s, sender, message)
        elif isinstance(message, _OF_THE_LOG):
            if isinstance(message, messages.Chunk) and message.floor and mission.start.mission.mission.keep_s is None:
                raise MalformedError("a chunk says to forget records, in a mission that keeps them all")
            mission.replica.hear(now_s, sender, message)
        elif isinstance(message, messages.RelayedHeartbeat):
            self.membership.hear_relayed(message)
        elif isinstance(message, messages.ZoneList):
            mission.zones.merge(message.zones, mission.time_s)
        elif isinstance(message, messages.Plan):
            if peer := self.membership.peers.get(sender):
                peer.plan = message
        elif isinstance(message, messages.AskBrief):
            if message.helper == self.identity.name:
                self._missions.queue_brief(message.offset)
        elif mission.executor is None:
            return
        elif isinstance(message, messages.AskPlan):
            if message.helper == self.identity.name:
                mission.executor.repeat_plan(now_s)
        elif isinstance(message, messages.Allotment):
            made_s = mission.timetable.made_s
            mission.executor.allotter.hear(message)
            if mission.timetable.made_s > made_s:
                self._heartbeat.hurry()  # so that all agree on it at nearly the same moment
        elif isinstance(message, messages.MethodNote) and not (mission.finished or mission.failure):
            try:
                mission.executor.method.receive(mission.time_s, sender, message.payload)
            except ValueError as error:
                raise MalformedError(str(error)) from error
            except Exception as error:
                mission.fail(error)

    def _command(self, payload: bytes, retained: bool) -> None:
        if retained and not payload:  # somebody has cleared the topic
            return
        try:
            command = parse_command(payload)
        except MalformedError as error:
            self._reply("", "", Answer(f"cannot read the command: {error}"))
            raise
        commands = self._commands
        try:
            answer = commands.obey_retained(command) if retained else commands.obey(self._now_s, command, payload)
        except MalformedError as error:
            answer = Answer(str(error))
        self._halt_at_once()
        if answer is not None:
            self._reply(command.id, command.action, answer)
            self._heartbeat.hurry()  # so that peers that missed the command learn of it

    def _halt_at_once(self) -> None:
        """An order to halt does not wait for the next control period."""
        if (mission := self.mission) and mission.regate(self._now_s):
            self.outbox.outputs.velocity = OFF if mission.standing.permit == Permit.MOTORS_OFF else STILL

    def _reply(self, command_id: str, action: str, answer: Answer) -> None:
        error = answer.error[:_LONGEST_REASON]
        reply = Reply(
            id=command_id, action=action, ok=not error, error=error, changed=answer.changed, status=self.status()
        )
        self.outbox.publish("reply", msgspec.json.encode(reply))
