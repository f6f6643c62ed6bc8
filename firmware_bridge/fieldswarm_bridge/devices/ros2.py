"""A pose, any numeric field, a laser scan and a drive as ROS 2 topics, through the robot's own rclpy."""

import math
import re
import secrets
import threading
from collections import deque
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import numpy as np
import rclpy
from msgspec import Meta
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from rclpy.signals import SignalHandlerOptions

from fieldswarm_bridge.feeds import MAX_QUEUED, PollClock, drain
from fieldswarm_bridge.protocols import PLAIN_FIX_M, DeviceError, Fix, Obstacle, Pose, Reading, VectorReading, Velocity

_MAX_STAMP_AGE_S = 5.0  # a stamp that is further off is of another clock, such as a simulator's
_MAX_HEADING_AGE_S = 1.5
_SCAN_CELL_M = 0.2  # a scan gives one obstacle for each cell that it hits


class _RosDriver:
    """A node of its own. Each topic's type is taken from whoever else uses it."""

    fault = ""

    def __init__(self, topic: str, *others: str | None) -> None:
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        name = f"fieldswarm_{secrets.token_hex(3)}"
        self.node = rclpy.create_node(name, context=self._context, enable_rosout=False, start_parameter_services=False)
        self.topic, self._unknown = topic, [name for name in (topic, *others) if name]
        self._inbox: deque[tuple[str, Any]] = deque(maxlen=MAX_QUEUED)
        self._clock = PollClock()
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        threading.Thread(target=self._spin, daemon=True).start()

    def take(self, now_s: float) -> list[tuple[float, str, Any]]:
        """Each new message, with its time and topic."""
        for topic in list(self._unknown):
            if kind := self.type_of(self.node.get_publishers_info_by_topic(topic)):
                self._unknown.remove(topic)
                # Best effort hears reliable publishers too.
                self.node.create_subscription(
                    kind,
                    topic,
                    lambda message, topic=topic: self._inbox.append((topic, message)),
                    qos_profile_sensor_data,
                )
        self.fault = "".join(f"nothing publishes {name}; check it, and ROS_DOMAIN_ID" for name in self._unknown[:1])
        arrival_s, messages = self._clock.arrival_s(now_s), drain(self._inbox)
        if arrival_s is None:
            return []
        return [(self._time_s(message, now_s, arrival_s), topic, message) for topic, message in messages]

    def type_of(self, endpoints: list[Any]) -> Any:
        if not endpoints:
            return None
        module, _, name = endpoints[0].topic_type.rpartition("/")
        if not re.fullmatch(r"\w+/msg", module):
            raise DeviceError(f"{endpoints[0].topic_type} is no ROS message; check the topic")
        return getattr(import_module(module.replace("/", ".")), name)

    def close(self) -> None:
        self._executor.shutdown()
        self.node.destroy_node()
        self._context.try_shutdown()

    def _spin(self) -> None:
        with suppress(Exception):  # closing ends it in several ways; anything else shows as silence
            self._executor.spin()

    def _time_s(self, message: Any, now_s: float, arrival_s: float) -> float:
        if not hasattr(message, "header"):
            return arrival_s
        stamp = message.header.stamp
        age_s = self.node.get_clock().now().nanoseconds / 1e9 - stamp.sec - stamp.nanosec / 1e9
        return now_s - float(age_s) if 0 <= age_s <= _MAX_STAMP_AGE_S else arrival_s


class RosSensor(_RosDriver):
    timeout_s = 10.0

    def __init__(self, topic: str, field: str = "data") -> None:
        super().__init__(topic)
        self._field = field

    def read(self, now_s: float) -> list[Reading | VectorReading]:
        return [self._reading(time_s, message) for time_s, _, message in self.take(now_s)]

    def _reading(self, time_s: float, message: Any) -> Reading | VectorReading:
        value = message
        try:
            for step in re.findall(r"\w+", self._field):
                value = value[int(step)] if step.isdigit() else getattr(value, step)
            if hasattr(value, "z"):
                return VectorReading(time_s, (value.x, value.y, value.z))
            return Reading(time_s, float(value))
        except (AttributeError, LookupError, TypeError, ValueError) as error:
            names = ", ".join(message.get_fields_and_field_types())
            raise DeviceError(f"`{self._field}` of {self.topic} is no number; set `field` (it has {names})") from error


class RosPose(_RosDriver):
    """From Odometry or any Pose message, or from a NavSatFix with an Imu for the heading."""

    timeout_s = 5.0
    error_m, fix_error_m = 0.1, 0.0
    obstacles: tuple[Obstacle, ...] = ()

    def __init__(
        self,
        topic: str,
        heading_topic: str | None = None,
        scan_topic: str | None = None,
        scan_pose: tuple[float, float, float] = (0.0, 0.0, 0.0),  # metres forward and left, radians anticlockwise
        scan_range_m: Annotated[float, Meta(gt=0, le=100)] = 2.0,
    ) -> None:
        super().__init__(topic, heading_topic, scan_topic)
        self._scan_topic, self._scan_pose, self._scan_range_m = scan_topic, scan_pose, scan_range_m
        self._heading_rad, self._heading_s = 0.0, -math.inf
        self._complaint = ""

    def locate(self, now_s: float) -> Pose | Fix | None:
        located: Pose | Fix | None = None
        for time_s, topic, message in self.take(now_s):
            if topic == self._scan_topic:
                self.obstacles = self._seen(time_s, message)
            elif topic != self.topic:
                self._heading_rad, self._heading_s = _yaw_rad(message.orientation), time_s
            elif hasattr(message, "latitude"):
                located = self._fix(time_s, message)
            else:
                while hasattr(message, "pose"):
                    message = message.pose
                if not hasattr(message, "position"):
                    raise DeviceError(f"{topic} holds no pose; name a topic of Odometry, PoseStamped or NavSatFix")
                located = Pose(time_s, message.position.x, message.position.y, _yaw_rad(message.orientation))
        self.fault = self.fault or self._complaint
        return located

    def _fix(self, time_s: float, message: Any) -> Fix | None:
        if message.status.status < 0:
            self._complaint = "no fix; give the antenna a clear sky"
        elif time_s - self._heading_s > _MAX_HEADING_AGE_S:
            self._complaint = "a NavSatFix has no heading; set `heading_topic` to an Imu whose yaw is 0 facing east"
        else:
            variance_m2 = max(message.position_covariance[0], message.position_covariance[4], 0.0)
            self._complaint = ""
            self.fix_error_m = round(2 * math.sqrt(variance_m2), 1) if message.position_covariance_type else PLAIN_FIX_M
            return Fix(time_s, message.longitude, message.latitude, 90 - math.degrees(self._heading_rad))
        return None

    def _seen(self, time_s: float, scan: Any) -> tuple[Obstacle, ...]:
        """The nearest first."""
        ranges_m, (forward_m, left_m, yaw_rad) = np.array(scan.ranges), self._scan_pose
        hits = np.flatnonzero((ranges_m > scan.range_min) & (ranges_m < min(scan.range_max, self._scan_range_m)))
        angles_rad = yaw_rad + scan.angle_min + scan.angle_increment * hits
        points = complex(forward_m, left_m) + ranges_m[hits] * np.exp(1j * angles_rad)
        cells = sorted(np.unique(np.round(points / _SCAN_CELL_M)) * _SCAN_CELL_M, key=abs)
        return tuple(Obstacle(time_s, float(at.real), float(at.imag), _SCAN_CELL_M / math.sqrt(2)) for at in cells)


class RosDrive(_RosDriver):
    """Twist or TwistStamped, whichever the base listens for. Bases differ, so robot.toml must give `run_on_s`."""

    battery_share: float | None = None

    def __init__(self, topic: str = "/cmd_vel", battery_topic: str | None = None) -> None:
        super().__init__("", battery_topic)
        self.topic = topic
        self._publisher: Any = None

    def poll(self, now_s: float) -> None:
        for _, _, battery in self.take(now_s):
            self.battery_share = min(1.0, battery.percentage) if battery.percentage >= 0 else None
        kind = self.type_of(self.node.get_subscriptions_info_by_topic(self.topic))
        if kind is None:
            self.fault = f"nothing listens on {self.topic}; start the base, and check ROS_DOMAIN_ID"
        elif kind.__name__ not in ("Twist", "TwistStamped"):
            self.fault = f"{self.topic} takes {kind.__name__}; name a topic of Twist or TwistStamped"
        elif self._publisher is None:
            self._publisher = self.node.create_publisher(kind, self.topic, 1)

    def command(self, now_s: float, velocity: Velocity) -> None:
        if self._publisher is None:
            return
        twist = message = self._publisher.msg_type()
        if hasattr(message, "header"):
            twist, message.header.frame_id = message.twist, "base_link"
            message.header.stamp = self.node.get_clock().now().to_msg()
        twist.linear.x, twist.linear.y, twist.angular.z = map(float, velocity)
        self._publisher.publish(message)


def _yaw_rad(q: Any) -> float:
    return math.atan2(2 * (q.w * q.z + q.x * q.y), q.w**2 + q.x**2 - q.y**2 - q.z**2)
