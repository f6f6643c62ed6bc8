"""Writes each order, and each change of the robot's state or link, into its log, which its peers copy."""

import re

import msgspec

from fieldswarm.core.mission import MissionState
from fieldswarm.swarm.messages import Zone
from fieldswarm.swarm.records import AT_HOME, LoggedEvent
from fieldswarm.swarm.topics import TokenBucket

_CHANGES_PER_S = 0.2  # after a burst, so that a flickering fault cannot fill the log
_BURST = 20
_MOST_CORNERS = 100  # of a zone whose shape is logged, since every robot sends its own copy
_MEASURE = re.compile(r"(?<![\w-])-?\d[\d.]*")  # a reason is the same while only its distances change


class Journal:
    def __init__(self, mission: MissionState, outage: str = "") -> None:
        """`outage` is why the robot was down, if it has taken the mission up from its disk."""
        self.mission = mission
        self._ended = mission.finished
        self._arrived = mission.orders.arrived if outage else 0
        self._zones = mission.zones.by_operator() if outage else {}
        self._zones_checksum = -1
        self._state = ("", "")
        self._linked = True
        self._budget = TokenBucket(_CHANGES_PER_S, _BURST)
        self._waiting: list[LoggedEvent] = []
        if not outage:
            self._waiting.append(LoggedEvent(0.0, "", "order", "start"))
        elif not self._ended:
            self._waiting.append(LoggedEvent(mission.last_logged_s(), "", "state", "offline", outage))

    def update(self, now_s: float, linked: bool) -> None:
        """Nothing is logged while the mission's clock is in doubt, or after the end."""
        mission = self.mission
        if self._ended and mission.finished:
            self._new_orders()
        elif mission.sure or mission.finished:
            self._waiting += self._new_orders() + self._changes(now_s, linked)
            self._ended = mission.finished
        # Events go with the next track record, so that they cost no write or message of their own.
        if mission.replica.has_fresh or mission.finished or mission.poses.pose is None:
            for event in self._waiting:
                mission.replica.record_event(event)
            self._waiting = []

    def _new_orders(self) -> list[LoggedEvent]:
        mission = self.mission
        events = []
        if self._arrived != mission.orders.arrived:
            for order in mission.orders.since(self._arrived):
                reason = f"by {order.seconds:g} s" if order.action == "extend" else ""
                events.append(LoggedEvent(mission.time_s, order.robot, "order", order.action, reason))
            self._arrived = mission.orders.arrived
        if self._zones_checksum != mission.zones.checksum:
            self._zones_checksum = mission.zones.checksum
            for name, zone in mission.zones.by_operator().items():
                if name not in self._zones or self._zones[name].rings != zone.rings:
                    reason = f"the zone `{name}` is {'closed' if zone.rings else 'open again'}"
                    rings = zone.rings if sum(map(len, zone.rings)) <= _MOST_CORNERS else ()
                    shape = msgspec.json.encode(Zone(name, 0.0, "operator", rings, zone.radius_m)).decode()
                    events.append(LoggedEvent(mission.time_s, "", "order", "keep-out", reason, shape))
                self._zones[name] = zone
        return events

    def _changes(self, now_s: float, linked: bool) -> list[LoggedEvent]:
        mission = self.mission
        events = []
        if linked != self._linked and self._budget.spend(now_s, 1):
            self._linked = linked
            events.append(LoggedEvent(mission.time_s, "", "link", "linked" if linked else "unlinked"))
        _, state, reason = mission.standing
        if mission.finished and mission.executor and mission.executor.at_home:
            reason = "; ".join(filter(None, [reason, AT_HOME]))
        gist = state, reason and _MEASURE.sub("", reason)
        if mission.finished or (gist != self._state and self._budget.spend(now_s, 1)):
            self._state = gist
            events.append(LoggedEvent(mission.time_s, "", "state", state, reason[:200]))
        return events
