"""A listener's view of the fleet: the mission, each robot's plan, and a copy of the log. No I/O."""

import math
from collections.abc import Mapping

from fieldswarm.area.area import Area
from fieldswarm.swarm.catch_up import CatchUp
from fieldswarm.swarm.commands import ACTIVE, Command, Status, parse_json
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.membership import Membership
from fieldswarm.swarm.messages import AnyMessage, Beat, Brief, Chunk, Digest, Plan
from fieldswarm.swarm.start import Start

_BRIEF_RETRY_S = 1.5


class FleetView:
    def __init__(self) -> None:
        self._follow("")

    def _follow(self, mission_id: str) -> None:
        self.mission_id = mission_id
        self.start: Start | None = None
        self.area: Area | None = None
        self.log = Log(mission_id)
        # For each peer: `stance` has its place and claim, and `waypoints()` its announced route.
        self.membership = Membership("", 0)
        self.membership.join(mission_id)
        self.first_digests: dict[str, Digest] = {}
        self._catch_up = CatchUp(self.log)
        self._brief_asked_at_s, self._turn = -math.inf, 0

    @property
    def complete(self) -> bool:
        """Whether it has the mission, and all that each robot held when first heard."""
        digests = self.first_digests
        return self.start is not None and bool(digests) and not any(self.log.gaps(*entry) for entry in digests.items())

    def learn(self, mission_id: str, payload: bytes) -> None:
        """Take the mission from its `start` command."""
        if mission_id != self.mission_id:
            self._follow(mission_id)
        if self.start is None:
            start = parse_json(payload, Start)
            self.start, self.area = start, start.area.unpack()

    def hear(self, now_s: float, sender: str, message: AnyMessage) -> None:
        if message.mission != self.mission_id or not self.mission_id:
            return
        if isinstance(message, Beat):
            self.membership.hear(now_s, sender, message)
        elif isinstance(message, Plan) and sender in self.membership.peers:
            self.membership.peers[sender].plan = message
        elif isinstance(message, Chunk):
            self.log.add(message)
        elif isinstance(message, Digest) and sender in self.membership.peers:
            self.first_digests.setdefault(sender, message)
            self._catch_up.offer(now_s, sender, message)
        elif isinstance(message, Brief):
            self.learn(message.mission, message.start)

    def requests(self, now_s: float, statuses: Mapping[str, Status]) -> list[Command]:
        """What to ask the robots for. It follows the mission that is running, or else the one that most last ran."""
        known = [status for status in statuses.values() if status.mission and status.state != "offline"]
        missions = [status.mission for status in known if status.state in ACTIVE] or [s.mission for s in known]
        if missions and self.mission_id not in missions:
            self._follow(max(sorted(missions), key=missions.count))
        commands = []
        if self.start is not None and (keep_s := self.start.mission.mission.keep_s) is not None:
            self.log.forget_before(max((s.time_s for s in known if s.mission == self.mission_id), default=0) - keep_s)
        crew = sorted(
            name for name, status in statuses.items() if status in known and status.mission == self.mission_id
        )
        if crew and now_s - self._brief_asked_at_s >= _BRIEF_RETRY_S:
            self._brief_asked_at_s, self._turn = now_s, self._turn + 1
            peers = self.membership.peers.items()
            unplanned = tuple(
                name for name, p in peers if p.beat.plan_left and (not p.plan or p.plan.version != p.beat.plan_version)
            )
            if self.start is None:
                commands.append(Command(action="brief", robots=(crew[self._turn % len(crew)],)))
            elif unplanned:
                commands.append(Command(action="plan", robots=unplanned))
        if ask := self._catch_up.next_ask(now_s):
            commands.append(Command(action="fetch", ask=ask))
        return commands
