"""An autopilot's pose, and any value that it reports, over MAVLink."""

import math
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, ClassVar

from msgspec import Meta
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from fieldswarm_bridge.feeds import Feed, FeedDriver
from fieldswarm_bridge.protocols import PLAIN_FIX_M, RTK_FIXED_M, RTK_FLOAT_M, DeviceError, Fix, Reading, worst_error_m

BAUD = 115200
_MAX_HEARTBEAT_AGE_S = 2.5
_MAX_FIX_AGE_S = 3.0
_ASK_AGAIN_S = 5.0
_QUIET_S = 2.0
_UNKNOWN_HEADING = 65535
_STOCK_RANGE_M = 7.0  # ArduPilot's RNGFND1_MAX
_RTK_ERRORS_M = {mavlink.GPS_FIX_TYPE_RTK_FIXED: RTK_FIXED_M, mavlink.GPS_FIX_TYPE_RTK_FLOAT: RTK_FLOAT_M}
SystemId = Annotated[int, Meta(ge=1, le=255)]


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
        self.parameters: dict[str, float] = {}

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
                self.target = source
                self.link.srcSystem = source[0]
                self._heartbeat = message
                self._heartbeat_s = now_s
                self.link.heartbeat_send(
                    mavlink.MAV_TYPE_ONBOARD_CONTROLLER, mavlink.MAV_AUTOPILOT_INVALID, 0, 0, mavlink.MAV_STATE_ACTIVE
                )
            if self._heartbeat and source[0] == self.target[0]:
                if message.get_type() == "PARAM_VALUE" and source == self.target and math.isfinite(message.param_value):
                    self.parameters[message.param_id] = message.param_value
                yield message

    def choose(self, system_id: int) -> None:
        self._choices.add(system_id)
        if self._systems != self._choices:
            self._systems = set(self._choices)
            self._heartbeat = None

    @property
    def ambiguity(self) -> str:
        heard = " and ".join(map(str, sorted(self._systems)))
        return f"vehicles {heard} are on this link; set `system_id` to this one's" if len(self._systems) > 1 else ""

    def heartbeat(self, now_s: float) -> Any:
        """The autopilot's latest, or None if it has fallen silent."""
        return self._heartbeat if now_s - self._heartbeat_s <= _MAX_HEARTBEAT_AGE_S else None

    def ask_for(self, now_s: float, name: str, period_s: float) -> None:
        """Have the autopilot stream a message. It forgets when it reboots, so this is repeated."""
        if self._is_due(now_s, name):
            number = getattr(mavlink, f"MAVLINK_MSG_ID_{name}")
            command = mavlink.MAV_CMD_SET_MESSAGE_INTERVAL
            self.link.command_long_send(*self.target, command, 0, number, period_s * 1e6, 0, 0, 0, 0, 0)

    def read_parameters(self, now_s: float, names: Iterable[str]) -> None:
        """Keep these fresh in `parameters`. One is asked for a call, since the autopilot's queue is short."""
        oldest = min(names, key=lambda name: self._asked_s.get(name, -math.inf))
        if self._is_due(now_s, oldest):
            self.link.param_request_read_send(*self.target, oldest.encode(), -1)

    def _is_due(self, now_s: float, name: str) -> bool:
        if due := bool(self._heartbeat) and now_s - self._asked_s.get(name, -math.inf) > _ASK_AGAIN_S:
            self._asked_s[name] = now_s
        return due


class MavlinkDriver(FeedDriver):
    SILENT = "no heartbeat from the autopilot; check `port`, `baud`, and its SERIALn_PROTOCOL = 2"
    feed: MavlinkFeed

    def __init__(self, port: str, baud: int = BAUD, system_id: SystemId | None = None) -> None:
        self.feed = MavlinkFeed.join(self, port, baud)
        if system_id is not None:
            self.feed.choose(system_id)


class MavlinkPose(MavlinkDriver):
    error_m = fix_error_m = PLAIN_FIX_M
    utc_offset_s: float | None = None
    _estimate_lost = False
    _STREAMS: ClassVar = {
        "GLOBAL_POSITION_INT": 0.1,
        "GPS_RAW_INT": 0.5,
        "GPS2_RAW": 0.5,
        "EKF_STATUS_REPORT": 0.5,
        "SYSTEM_TIME": 2.0,
    }

    def __init__(self, port: str, baud: int = BAUD, system_id: SystemId | None = None) -> None:
        super().__init__(port, baud, system_id)
        self._receivers: dict[str, tuple[float, Any]] = {}  # the latest message of each, and its time

    def locate(self, now_s: float) -> Fix | None:
        fix = None
        for time_s, message in self.feed.take(self, now_s):
            match message.get_type():
                case "GPS_RAW_INT" | "GPS2_RAW" as name:
                    self._receivers[name] = time_s, message
                case "SYSTEM_TIME" if message.time_unix_usec and self._fixed_receiver(now_s):
                    self.utc_offset_s = message.time_unix_usec / 1e6 - time_s
                case "EKF_STATUS_REPORT":
                    self._estimate_lost = not message.flags & mavlink.EKF_POS_HORIZ_ABS
                case "GLOBAL_POSITION_INT" if (message.lat or message.lon) and message.hdg != _UNKNOWN_HEADING:
                    fix = Fix(time_s, message.lon / 1e7, message.lat / 1e7, message.hdg / 100)
        for name, period_s in self._STREAMS.items():
            self.feed.ask_for(now_s, name, period_s)
        if receiver := self._fixed_receiver(now_s):
            own_m = worst_error_m(receiver.h_acc / 1000)
            self.fix_error_m = max(_RTK_ERRORS_M.get(receiver.fix_type, PLAIN_FIX_M), own_m)
        # The autopilot goes on reporting its last position after it has lost the fix.
        lost = self._estimate_lost or receiver is None
        if self.feed.heartbeat(now_s) is None:
            self.fault = self.feed.ambiguity or self.SILENT
        else:
            self.fault = "no fix; wait under a clear sky" if lost else ""
        return None if self.fault else fix

    def _fixed_receiver(self, now_s: float) -> Any:
        """The first that has a fix. A second one that gives the heading reports RTK, but only relative to the first."""
        for name in ("GPS_RAW_INT", "GPS2_RAW"):
            time_s, message = self._receivers.get(name, (-math.inf, None))
            if now_s - time_s <= _MAX_FIX_AGE_S and message.fix_type >= mavlink.GPS_FIX_TYPE_3D_FIX:
                return message
        return None


class MavlinkValue(MavlinkDriver):
    """One field of one message, by default the depth under a downward rangefinder in metres."""

    timeout_s = 10.0
    warning = ""
    advice: tuple[str, ...] = ()
    channels: tuple[str, ...] = ()
    _heard_s = math.inf
    _sender = 0, 0  # its component and its id
    _sender_heard_s = -math.inf

    def __init__(
        self,
        port: str,
        baud: int = BAUD,
        message: str = "DISTANCE_SENSOR",
        field: str = "current_distance",
        where: dict[str, int | str] | None = None,
        system_id: SystemId | None = None,
    ) -> None:
        self._name = message.upper()
        self._field = field
        self._where = where or {}
        kind = mavlink.mavlink_map.get(getattr(mavlink, f"MAVLINK_MSG_ID_{self._name}", -1))
        if kind is None:
            raise DeviceError(f"MAVLink has no message `{message}`; correct `message`")
        if not {field, *self._where} <= set(kind.fieldnames):
            raise DeviceError(f"{self._name} has the fields {', '.join(kind.fieldnames)}; correct `field` or `where`")
        if self._name == "DISTANCE_SENSOR" and where is None:
            self._where = {"orientation": mavlink.MAV_SENSOR_ROTATION_PITCH_270}
            self.channels = ("depth",)
        self._scale = {"cm": 0.01, "mm": 0.001}.get(kind.fieldunits_by_name.get(field, ""), 1.0)
        super().__init__(port, baud, system_id)

    def read(self, now_s: float) -> list[Reading]:
        messages = [
            (at_s, message) for at_s, message in self.feed.take(self, now_s) if message.get_type() == self._name
        ]
        readings = [
            self._reading(time_s, message)
            for time_s, message in messages
            if all(getattr(message, key) == value for key, value in self._where.items())
            and self._is_followed(time_s, message)
        ]
        self.feed.ask_for(now_s, self._name, 0.2)
        if readings:
            self._heard_s = now_s
            self.fault = ""
        elif self.channels and messages and math.isinf(self._heard_s):  # Rover's own default is forward
            self.fault = "no rangefinder faces down; set RNGFND1_ORIENT = 25"
        elif self.channels and now_s - self._heard_s > _QUIET_S and self.feed.heartbeat(now_s):
            return [Reading(now_s, math.nan)]  # ArduPilot sends nothing while a sounder has no echo
        return readings

    def _is_followed(self, time_s: float, message: Any) -> bool:
        """Of several sensors that match, or a sensor and the autopilot's copy of it, one is read while it is heard."""
        sender = message.get_srcComponent(), getattr(message, "id", 0)
        if sender != self._sender and time_s - self._sender_heard_s < self.timeout_s / 2:
            return False
        self._sender = sender
        self._sender_heard_s = time_s
        return True

    def _reading(self, time_s: float, message: Any) -> Reading:
        valid = getattr(message, "healthy", True)
        confidence = math.nan
        if self._name == "DISTANCE_SENSOR":
            quality = message.signal_quality  # 1 is "invalid"
            range_m = message.max_distance / 100
            valid = message.min_distance < message.current_distance < message.max_distance and quality != 1
            confidence = quality / 100 if quality else math.nan
            cure = f"set RNGFND{message.id + 1}_MAX to the sounder's range"
            too_deep = message.current_distance >= message.max_distance
            self.warning = f"the water is deeper than the autopilot's limit of {range_m:g} m; {cure}" * too_deep
            self.advice = (f"depths beyond {range_m:g} m are dropped; {cure}",) * (range_m <= _STOCK_RANGE_M)
        value = getattr(message, self._field) * self._scale if valid else math.nan
        return Reading(time_s, value, channel="".join(self.channels), confidence=confidence)
