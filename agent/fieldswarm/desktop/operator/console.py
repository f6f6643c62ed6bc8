"""Listens in on a fleet, for the live page, an export or an emulation."""

import math
from collections.abc import Mapping, Sequence

import msgspec

from fieldswarm.area.area import Area
from fieldswarm.arrays import Point
from fieldswarm.config.mission import MAX_ROBOTS
from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.daemon.link import Delivery
from fieldswarm.desktop.operator.commander import Commander
from fieldswarm.desktop.runs.run import Run, run_from_log
from fieldswarm.swarm.commands import ACTIVE, Assembly, Command, Status, parse_json
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.messages import AnyMessage, Beat, Brief, Chunk, Digest, Plan, ZoneList, decode
from fieldswarm.swarm.orders import Orders, checksum_of
from fieldswarm.swarm.replica import CatchUp
from fieldswarm.swarm.start import Start
from fieldswarm.swarm.topics import MAX_BYTES
from fieldswarm.swarm.zones import Zones

_BRIEF_RETRY_S = 1.5


class FleetView:
    """The mission, each robot's plan, and a copy of the log. No I/O."""

    def __init__(self) -> None:
        self._follow("")

    def _follow(self, mission_id: str) -> None:
        self.mission_id = mission_id
        self.start: Start | None = None
        self.area: Area | None = None
        self.log = Log(mission_id)
        self.beats: dict[str, Beat] = {}  # each robot's latest; `holding` has its place and its home
        self.orders = Orders("")
        self.zones = Zones()
        self._has_orders = False
        self._plans: dict[str, Plan] = {}
        self._assembly = Assembly()
        self.first_digests: dict[str, Digest] = {}
        self._catch_up = CatchUp(self.log)
        self._brief_asked_at_s = -math.inf
        self._turn = 0

    @property
    def complete(self) -> bool:
        """Whether it has the mission, and all that each robot held when first heard."""
        digests = self.first_digests
        begun = self.start is not None and self._has_orders and bool(digests)
        return begun and not any(self.log.gaps(*entry) for entry in digests.items())

    def route(self, name: str) -> Sequence[Point]:
        """The waypoints that a robot has yet to reach."""
        beat = self.beats.get(name)
        plan = self._plans.get(name)
        return plan.waypoints[-beat.plan_left :] if beat and plan and beat.plan_left else ()

    def learn(self, mission_id: str, payload: bytes) -> None:
        """Take the mission from its `start` command."""
        if mission_id != self.mission_id:
            self._follow(mission_id)
        if self.start is None:
            start = parse_json(payload, Start)
            self.start = start
            self.area = start.area.unpack()

    def hear(self, now_s: float, sender: str, message: AnyMessage) -> None:
        if message.mission != self.mission_id or not self.mission_id:
            return
        if isinstance(message, Beat) and (sender in self.beats or len(self.beats) < 2 * MAX_ROBOTS):
            self.beats[sender] = message
            self.orders.merge(message.orders)
            self._has_orders |= message.all_orders in (self.orders.checksum, checksum_of(message.orders))
            self.zones.lapse(message.time_s or 0.0)
        elif isinstance(message, Plan) and sender in self.beats:
            self._plans[sender] = message
        elif isinstance(message, ZoneList):
            self.zones.merge(message.zones, 0.0)
        elif isinstance(message, Chunk):
            self.log.add(message)
        elif isinstance(message, Digest) and sender in self.beats:
            self.first_digests.setdefault(sender, message)
            self._catch_up.offer(now_s, sender, message)
        elif isinstance(message, Brief) and self.start is None and self._assembly.add(message.mission, message.piece):
            self._brief_asked_at_s = -math.inf
            self._turn -= 1  # ask the same robot for more
            if payload := self._assembly.whole(message.mission):
                self.learn(message.mission, payload)

    def requests(self, now_s: float, statuses: Mapping[str, Status]) -> list[Command]:
        """What to ask the robots for. It follows the mission that is running, or else the one that most last ran."""
        known = [status for status in statuses.values() if status.mission and status.state != "offline"]
        running = [status.mission for status in known if status.state in ACTIVE]
        missions = running or [status.mission for status in known]
        # When the crew is switched off, a spare robot's older mission must not replace theirs, which may be unsaved.
        theirs = {statuses[name].mission for name in statuses.keys() & self.beats}
        stays = theirs - {""} == {self.mission_id}
        if missions and self.mission_id not in missions and (running or not stays):
            self._follow(max(sorted(missions), key=missions.count))
        commands = []
        if self.start is not None and (keep_s := self.start.mission.mission.keep_s) is not None:
            self.log.forget_before(max((s.time_s for s in known if s.mission == self.mission_id), default=0) - keep_s)
        crew = [name for name in sorted(statuses) if statuses[name] in known]
        crew = [name for name in crew if statuses[name].mission == self.mission_id]
        if crew and now_s - self._brief_asked_at_s >= _BRIEF_RETRY_S:
            self._brief_asked_at_s = now_s
            self._turn += 1
            helper = crew[self._turn % len(crew)]
            versions = {name: plan.version for name, plan in self._plans.items()}
            unplanned = tuple(
                name for name, beat in self.beats.items() if beat.plan_left and beat.plan_version != versions.get(name)
            )
            if self.start is None:
                offset = self._assembly.received(self.mission_id)
                commands.append(Command(action="brief", robots=(helper,), offset=offset))
            elif unplanned:
                commands.append(Command(action="plan", robots=unplanned))
            if helper in self.beats and self.beats[helper].zones != self.zones.checksum:
                commands.append(Command(action="zones", robots=(helper,)))
            if helper in self.beats and self.beats[helper].all_orders != self.orders.checksum:
                commands.append(Command(action="orders", robots=(helper,)))
        if ask := self._catch_up.next_ask(now_s):
            commands.append(Command(action="fetch", ask=ask))
        return commands


class Console(Commander):
    """A commander that keeps such a view."""

    channels = (*Commander.channels, "swarm", "brief")

    def __init__(self, table: BrokerTable) -> None:
        super().__init__(table)
        self.fleet = FleetView()

    def run_so_far(self) -> Run | None:
        """None until the mission is known."""
        with self.lock:
            fleet = self.fleet
            if fleet.start is None or fleet.area is None:
                return None
            # A robot that was switched off after it had finished is not lost.
            finished = {name: status for name, status in self.last_words.items() if status.state not in ACTIVE}
            statuses = self.statuses | finished
            crew = {name: status for name, status in statuses.items() if status.mission == fleet.mission_id}
            return run_from_log(fleet.start, fleet.area, fleet.log, crew, fleet.orders.extension_s)

    def hear(self, now_s: float, delivery: Delivery) -> None:
        if delivery.channel in ("swarm", "brief"):
            self.fleet.hear(now_s, delivery.sender, decode(delivery.payload, MAX_BYTES[delivery.channel]))
        else:
            super().hear(now_s, delivery)

    def tick(self, now_s: float) -> None:
        heard = {name: status for name, status in self.statuses.items() if name in self.heard_at_s}
        for command in self.fleet.requests(now_s, heard):
            self.link.publish("command", msgspec.json.encode(command))
