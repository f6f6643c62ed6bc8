"""A sensor, a pose and a drive as JSON over MQTT: how any base or simulator plugs in."""

import math
import time
from collections import deque
from contextlib import suppress
from typing import Annotated, Any, TypeVar

import msgspec
from paho.mqtt.client import Client

from fieldswarm_bridge.brokers import new_client
from fieldswarm_bridge.feeds import MAX_QUEUED, PollClock, drain
from fieldswarm_bridge.protocols import OFF, DeviceError, Fix, Obstacle, Pose, Reading, VectorReading, Velocity

VALID_FOR_S = 0.3
_URL = "mqtt://127.0.0.1:1883"
_KEEPALIVE_S = 2
_MAX_MESSAGE_BYTES = 4096
_MAX_STATUS_AGE_S = 3.0
_MAX_FAULT_CHARACTERS = 200
_Topic = Annotated[str, msgspec.Meta(pattern=r"^[^#+]+$")]
_Age = Annotated[float, msgspec.Meta(ge=0)]
_Metres = Annotated[float, msgspec.Meta(ge=0, le=1000)]
_Share = Annotated[float, msgspec.Meta(ge=0, le=1)]
_Numbers = float | Annotated[tuple[float, ...], msgspec.Meta(min_length=2)] | None


class _Obstacle(msgspec.Struct):
    radius_m: _Metres
    forward_m: float | None = None
    left_m: float = 0.0
    x_m: float | None = None
    y_m: float | None = None

    def __post_init__(self) -> None:
        if self.forward_m is None and None in (self.x_m, self.y_m):
            raise ValueError("an obstacle needs forward_m and left_m, or x_m and y_m")

    def seen_at(self, time_s: float) -> Obstacle:
        relative = self.forward_m is not None
        place: Any = (self.forward_m, self.left_m) if relative else (self.x_m, self.y_m)
        return Obstacle(time_s, place[0], place[1], self.radius_m, relative)


class _Message(msgspec.Struct, kw_only=True):
    age_s: _Age = 0.0
    obstacles: list[_Obstacle] | None = None


T = TypeVar("T", bound=_Message)


class _Value(_Message):
    value: _Numbers | dict[str, _Numbers]
    channel: str = ""
    confidence: _Share | None = None


class _Place(_Message):
    x_m: float | None = None
    y_m: float | None = None
    heading_rad: float | None = None
    longitude_deg: Annotated[float, msgspec.Meta(ge=-180, le=180)] | None = None
    latitude_deg: Annotated[float, msgspec.Meta(ge=-90, le=90)] | None = None
    bearing_deg: float | None = None
    error_m: _Metres = 0.0
    utc_s: Annotated[float, msgspec.Meta(gt=0, le=1e10)] | None = None


class _Status(_Message):
    battery_share: _Share | None = None
    fault: str | None = None
    loiter_radius_m: _Metres | None = None
    top_speed_m_s: Annotated[float, msgspec.Meta(gt=0)] | None = None
    over_ground: bool = False


class _MqttDriver:
    obstacles: tuple[Obstacle, ...] = ()

    def __init__(
        self,
        topic: _Topic,
        url: str = _URL,
        username: str | None = None,
        password_file: str | None = None,
        ca_file: str | None = None,
    ) -> None:
        try:
            self.client = new_client(url, username, password_file, ca_file, _KEEPALIVE_S)
        except ValueError as error:
            raise DeviceError(str(error)) from error
        self.topic = topic
        self._inbox: deque[bytes] = deque(maxlen=MAX_QUEUED)
        self._clock = PollClock()
        self._complaint = ""
        self._unreachable = f"no connection to {url}; check `url`, the credentials and the broker"
        self.client.on_connect = lambda client, *_: client.subscribe(self.inbound_topic())
        self.client.on_message = self._enqueue
        self.client.loop_start()

    def inbound_topic(self) -> str:
        return self.topic

    @property
    def fault(self) -> str:
        return self._complaint if self.client.is_connected() else self._unreachable

    def take(self, now_s: float, kind: type[T]) -> list[tuple[float, T]]:
        arrival_s = self._clock.arrival_s(now_s)
        messages = []
        payloads = drain(self._inbox)
        if arrival_s is None:
            return []
        for payload in payloads:
            try:
                message = msgspec.json.decode(payload, type=kind)
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                self._complaint = f"a message on {self.inbound_topic()} is wrong: {error}"
                continue
            self._complaint = ""
            time_s = arrival_s - message.age_s
            messages.append((time_s, message))
            if message.obstacles is not None:
                self.obstacles = tuple(obstacle.seen_at(time_s) for obstacle in message.obstacles)
        return messages

    def close(self) -> None:
        self.client.disconnect()

    def _enqueue(self, _client: Client, _data: object, message: Any) -> None:
        if not message.retain and len(message.payload) <= _MAX_MESSAGE_BYTES:  # a retained one is of unknown age
            self._inbox.append(message.payload)


class MqttSensor(_MqttDriver):
    timeout_s = 10.0

    def read(self, now_s: float) -> list[Reading | VectorReading]:
        readings: list[Reading | VectorReading] = []
        for time_s, message in self.take(now_s, _Value):
            confidence = math.nan if message.confidence is None else message.confidence
            values = message.value if isinstance(message.value, dict) else {message.channel: message.value}
            for channel, value in values.items():
                if isinstance(value, tuple):
                    readings.append(VectorReading(time_s, value, channel, confidence))
                else:
                    readings.append(Reading(time_s, math.nan if value is None else value, (0, 0), channel, confidence))
        return readings


class MqttPose(_MqttDriver):
    timeout_s = 5.0
    error_m = 0.05
    fix_error_m = 0.0
    utc_offset_s: float | None = None

    def locate(self, now_s: float) -> Pose | Fix | None:
        pose: Pose | Fix | None = None
        for time_s, place in self.take(now_s, _Place):
            self.fix_error_m = place.error_m
            self.utc_offset_s = place.utc_s - time_s if place.utc_s else self.utc_offset_s
            local: Any = place.x_m, place.y_m, place.heading_rad
            degrees: Any = place.longitude_deg, place.latitude_deg, place.bearing_deg
            if None not in local:
                pose = Pose(time_s, *local)
            elif None not in degrees and any(degrees[:2]):  # receivers say 0, 0 without a fix
                pose = Fix(time_s, *degrees)
            else:
                self._complaint = "no pose; send x_m, y_m, heading_rad, or longitude_deg, latitude_deg, bearing_deg"
        return pose


class MqttDrive(_MqttDriver):
    """Publishes velocities that expire. The base may report on `<topic>/status`, and must then keep doing so."""

    run_on_s = 0.5
    battery_share: float | None = None
    loiter_radius_m: float | None = None
    top_speed_m_s: float | None = None
    over_ground = False
    _status_s = math.inf
    _base_fault = ""
    _moving = False

    def inbound_topic(self) -> str:
        return f"{self.topic}/status"

    def poll(self, now_s: float) -> None:
        """A status that cannot be read stays a fault until the next, since it may have told of one."""
        for time_s, status in self.take(now_s, _Status):
            self._status_s = time_s
            self.battery_share = status.battery_share
            self.loiter_radius_m = status.loiter_radius_m
            self.top_speed_m_s = status.top_speed_m_s
            self.over_ground = status.over_ground
            self._base_fault = (status.fault or "")[:_MAX_FAULT_CHARACTERS]
        if now_s - self._status_s > _MAX_STATUS_AGE_S:
            self._base_fault = f"the base fell silent on {self.inbound_topic()}; restart it"

    @property
    def fault(self) -> str:
        return super().fault or self._base_fault

    def command(self, now_s: float, velocity: Velocity) -> None:
        # While the last one is still unsent, another would only arrive late. A first stop is worth that.
        if self.client.is_connected() and (not self.client.want_write() or (self._moving and not any(velocity))):
            self._publish(velocity)
            self._moving = any(velocity)

    def close(self) -> None:
        with suppress(RuntimeError, ValueError):  # not connected: the last velocity expires
            self._publish(OFF).wait_for_publish(0.2)
        super().close()

    def _publish(self, velocity: Velocity) -> Any:
        fields = {name: float(speed) for name, speed in velocity._asdict().items()}
        expiry = {"valid_for_s": VALID_FOR_S, "expires_unix_s": time.time() + VALID_FOR_S}
        return self.client.publish(self.topic, msgspec.json.encode(fields | expiry | {"motors_off": velocity.off}))
