"""A sensor, a pose and a drive as JSON over MQTT: how a ROS robot or any simulator plugs in."""

import math
import threading
import time
from collections import deque
from contextlib import suppress
from typing import Annotated, Any, TypeVar

import msgspec
from paho.mqtt.client import Client

from fieldswarm_bridge.brokers import new_client
from fieldswarm_bridge.feeds import MAX_QUEUED, Stopwatch
from fieldswarm_bridge.protocols import DeviceError, Fix, Pose, Reading, VectorReading, Velocity

VALID_FOR_S = 0.3
_URL = "mqtt://127.0.0.1:1883"
_KEEPALIVE_S = 2
_MAX_MESSAGE_BYTES = 4096
_MAX_STATUS_AGE_S = 3.0
_MAX_FAULT_CHARACTERS = 200
_Topic = Annotated[str, msgspec.Meta(pattern=r"^[^#+]+$")]
_Age = Annotated[float, msgspec.Meta(ge=0)]
T = TypeVar("T")


class _Value(msgspec.Struct):
    value: float | tuple[float, float, float] | None
    age_s: _Age = 0.0


class _Place(msgspec.Struct):
    x_m: float | None = None
    y_m: float | None = None
    heading_rad: float | None = None
    longitude_deg: Annotated[float, msgspec.Meta(ge=-180, le=180)] | None = None
    latitude_deg: Annotated[float, msgspec.Meta(ge=-90, le=90)] | None = None
    bearing_deg: float | None = None
    age_s: _Age = 0.0


class _Status(msgspec.Struct):
    battery_share: Annotated[float, msgspec.Meta(ge=0, le=1)] | None = None
    fault: str | None = None


class _MqttDriver:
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
        self._stopwatch = Stopwatch()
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
        arrival_s, messages = self._stopwatch.arrival_s(now_s), []
        payloads = [self._inbox.popleft() for _ in range(len(self._inbox))]
        if arrival_s is None:
            return []
        for payload in payloads:
            try:
                messages.append((arrival_s, msgspec.json.decode(payload, type=kind)))
                self._complaint = ""
            except (msgspec.DecodeError, UnicodeError, RecursionError) as error:
                self._complaint = f"a message on {self.inbound_topic()} is wrong: {error}"
        return messages

    def close(self) -> None:
        self.client.disconnect()
        # Joining the network thread can take a second, which the control loop does not have.
        threading.Thread(target=self.client.loop_stop, daemon=True).start()

    def _enqueue(self, _client: Client, _data: object, message: Any) -> None:
        if not message.retain and len(message.payload) <= _MAX_MESSAGE_BYTES:  # a retained one is of unknown age
            self._inbox.append(message.payload)


class MqttSensor(_MqttDriver):
    timeout_s = 10.0

    def read(self, now_s: float) -> list[Reading | VectorReading]:
        return [
            VectorReading(time_s - message.age_s, message.value)
            if isinstance(message.value, tuple)
            else Reading(time_s - message.age_s, math.nan if message.value is None else message.value)
            for time_s, message in self.take(now_s, _Value)
        ]


class MqttPose(_MqttDriver):
    timeout_s = 5.0
    error_m = 0.05

    def locate(self, now_s: float) -> Pose | Fix | None:
        pose: Pose | Fix | None = None
        for time_s, place in self.take(now_s, _Place):
            local: Any = place.x_m, place.y_m, place.heading_rad
            degrees: Any = place.longitude_deg, place.latitude_deg, place.bearing_deg
            if None not in local:
                pose = Pose(time_s - place.age_s, *local)
            elif None not in degrees and any(degrees[:2]):  # receivers say 0, 0 without a fix
                pose = Fix(time_s - place.age_s, *degrees)
            else:
                self._complaint = "no pose; send x_m, y_m, heading_rad, or longitude_deg, latitude_deg, bearing_deg"
        return pose


class MqttDrive(_MqttDriver):
    """Publishes velocities that expire. The base may report on `<topic>/status`, and must then keep doing so."""

    run_on_s = 0.5
    battery_share: float | None = None
    _status_s = math.inf
    _base_fault = ""

    def inbound_topic(self) -> str:
        return f"{self.topic}/status"

    def poll(self, now_s: float) -> None:
        """A status that cannot be read stays a fault until the next, since it may have told of one."""
        for time_s, status in self.take(now_s, _Status):
            self._status_s, self.battery_share = time_s, status.battery_share
            self._base_fault = (status.fault or "")[:_MAX_FAULT_CHARACTERS]
        if now_s - self._status_s > _MAX_STATUS_AGE_S:
            self._base_fault = f"the base fell silent on {self.inbound_topic()}; restart it"

    @property
    def fault(self) -> str:
        return super().fault or self._base_fault

    def command(self, now_s: float, velocity: Velocity) -> None:
        # While the last one is still unsent, another would only arrive late.
        if self.client.is_connected() and not (self.client.want_write() and any(velocity)):
            self._publish(velocity)

    def close(self) -> None:
        with suppress(RuntimeError, ValueError):  # not connected: the last velocity expires
            self._publish(Velocity()).wait_for_publish(0.2)
        super().close()

    def _publish(self, velocity: Velocity) -> Any:
        fields = {name: float(speed) for name, speed in velocity._asdict().items()}
        expiry = {"valid_for_s": VALID_FOR_S, "expires_unix_s": time.time() + VALID_FOR_S}
        return self.client.publish(self.topic, msgspec.json.encode(fields | expiry))
