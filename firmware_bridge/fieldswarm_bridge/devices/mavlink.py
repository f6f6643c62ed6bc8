"""An autopilot's pose, and any value that it reports, over MAVLink."""

import math
from collections.abc import Iterator
from typing import Annotated, Any

from msgspec import Meta
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from fieldswarm_bridge.feeds import Feed, FeedDriver
from fieldswarm_bridge.protocols import DeviceError, Fix, Reading

_BAUD = 115200
_MAX_HEARTBEAT_AGE_S = 2.5
_MAX_FIX_AGE_S = 3.0
_ASK_AGAIN_S = 5.0
_UNKNOWN_HEADING = 65535
_SystemId = Annotated[int, Meta(ge=1, le=255)]


class MavlinkFeed(Feed):
    """One vehicle's autopilot and devices. Autopilots and routers pass on other vehicles' messages too."""

    def __init__(self, name: str, baud: int) -> None:
        super().__init__(name, baud)
        self.link = mavlink.MAVLink(self.port, srcComponent=mavlink.MAV_COMP_ID_ONBOARD_COMPUTER)
        self.link.robust_parsing = True
        self.target = 0, 0  # system and component
        self._choices: set[int] = set()  # of the drivers that share it
        self._systems: set[int] = set()  # the vehicles that may be meant
        self._heartbeat: Any = None
        self._heartbeat_s = -math.inf
        self._asked_s: dict[str, float] = {}

    def decode(self, now_s: float, data: bytes) -> Iterator[Any]:
        for message in self.link.parse_buffer(data) or []:
            source = message.get_srcSystem(), message.get_srcComponent()
            from_autopilot = message.get_type() == "HEARTBEAT" and message.autopilot != mavlink.MAV_AUTOPILOT_INVALID
            if self._choices and source[0] not in self._choices:
                continue
            if from_autopilot:
                self._systems.add(source[0])
            if len(self._systems) > 1:
                self._heartbeat = None
            elif from_autopilot and (self._heartbeat is None or source == self.target):
                self.target, self.link.srcSystem = source, source[0]
                self._heartbeat, self._heartbeat_s = message, now_s
                self.link.heartbeat_send(
                    mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE
                )
            if self._heartbeat and source[0] == self.target[0]:
                yield message

    def choose(self, system_id: int) -> None:
        self._choices.add(system_id)
        if self._systems != self._choices:
            self._systems, self._heartbeat = set(self._choices), None

    @property
    def ambiguity(self) -> str:
        heard = " and ".join(map(str, sorted(self._systems)))
        return f"vehicles {heard} are on this link; set `system_id` to this one's" if len(self._systems) > 1 else ""

    def heartbeat(self, now_s: float) -> Any:
        """The autopilot's latest, or None if it has fallen silent."""
        return self._heartbeat if now_s - self._heartbeat_s <= _MAX_HEARTBEAT_AGE_S else None

    def ask_for(self, now_s: float, name: str, period_s: float) -> None:
        """Have the autopilot stream a message. It forgets when it reboots, so this is repeated."""
        if self._heartbeat and now_s - self._asked_s.get(name, -math.inf) > _ASK_AGAIN_S:
            self._asked_s[name] = now_s
            number, command = getattr(mavlink, f"MAVLINK_MSG_ID_{name}"), mavlink.MAV_CMD_SET_MESSAGE_INTERVAL
            self.link.command_long_send(*self.target, command, 0, number, period_s * 1e6, 0, 0, 0, 0, 0)


class MavlinkDriver(FeedDriver):
    SILENT = "no heartbeat from the autopilot; check `port`, `baud`, and its SERIALn_PROTOCOL = 2"
    feed: MavlinkFeed

    def __init__(self, port: str, baud: int = _BAUD, system_id: _SystemId | None = None) -> None:
        self.feed = MavlinkFeed.join(self, port, baud)
        if system_id is not None:
            self.feed.choose(system_id)


class MavlinkPose(MavlinkDriver):
    error_m = 2.5
    _fixed_s = -math.inf
    _estimate_lost = False

    def locate(self, now_s: float) -> Fix | None:
        fix = None
        for time_s, message in self.feed.take(self, now_s):
            match message.get_type():
                case "GPS_RAW_INT":
                    self._fixed_s = time_s if message.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX else -math.inf
                case "EKF_STATUS_REPORT":
                    self._estimate_lost = not message.flags & mavlink.EKF_POS_HORIZ_ABS
                case "GLOBAL_POSITION_INT" if (message.lat or message.lon) and message.hdg != _UNKNOWN_HEADING:
                    fix = Fix(time_s, message.lon / 1e7, message.lat / 1e7, message.hdg / 100)
        for name, period_s in (("GLOBAL_POSITION_INT", 0.1), ("GPS_RAW_INT", 0.5), ("EKF_STATUS_REPORT", 0.5)):
            self.feed.ask_for(now_s, name, period_s)
        # The autopilot goes on reporting its last position after it has lost the fix.
        lost = self._estimate_lost or now_s - self._fixed_s > _MAX_FIX_AGE_S
        if self.feed.heartbeat(now_s) is None:
            self.fault = self.feed.ambiguity or self.SILENT
        else:
            self.fault = "no fix; wait under a clear sky" if lost else ""
        return None if self.fault else fix


class MavlinkValue(MavlinkDriver):
    """One field of one message, by default the depth under a downward rangefinder in metres."""

    timeout_s = 10.0

    def __init__(
        self,
        port: str,
        baud: int = _BAUD,
        message: str = "DISTANCE_SENSOR",
        field: str = "current_distance",
        where: dict[str, int | str] | None = None,
        system_id: _SystemId | None = None,
    ) -> None:
        self._name, self._field = message.upper(), field
        self._where = where or {}
        kind = mavlink.mavlink_map.get(getattr(mavlink, f"MAVLINK_MSG_ID_{self._name}", -1))
        if kind is None:
            raise DeviceError(f"MAVLink has no message `{message}`; correct `message`")
        if not {field, *self._where} <= set(kind.fieldnames):
            raise DeviceError(f"{self._name} has the fields {', '.join(kind.fieldnames)}; correct `field` or `where`")
        if self._name == "DISTANCE_SENSOR" and where is None:
            self._where = {"orientation": mavlink.MAV_SENSOR_ROTATION_PITCH_270}
        self._scale = {"cm": 0.01, "mm": 0.001}.get(kind.fieldunits_by_name.get(field, ""), 1.0)
        super().__init__(port, baud, system_id)

    def read(self, now_s: float) -> list[Reading]:
        messages = self.feed.take(self, now_s)
        self.feed.ask_for(now_s, self._name, 0.2)
        return [
            Reading(time_s, getattr(message, self._field) * self._scale if self._is_valid(message) else math.nan)
            for time_s, message in messages
            if message.get_type() == self._name and self._matches(message)
        ]

    def _matches(self, message: Any) -> bool:
        return all(getattr(message, key) == value for key, value in self._where.items())

    def _is_valid(self, message: Any) -> bool:
        if self._name == "DISTANCE_SENSOR":
            in_range = message.min_distance < message.current_distance < message.max_distance
            if not in_range or message.signal_quality == 1:  # 1 is "invalid", and 0 "unknown"
                return False
        return bool(getattr(message, "healthy", True))
