"""A pose, any numeric field, a laser scan and a drive as ROS 2 topics, through the robot's own rclpy."""

import math
import re
import secrets
import threading
import zlib
from collections import deque
from contextlib import suppress
from importlib import import_module
from typing import Annotated, Any

import numpy as np
import rclpy
from msgspec import Meta
from rclpy.duration import Duration
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import QoSProfile, ReliabilityPolicy
from rclpy.signals import SignalHandlerOptions

from fieldswarm_bridge.feeds import MAX_QUEUED, PollClock, drain
from fieldswarm_bridge.protocols import (
    MAX_OBSTACLE_AGE_S,
    PLAIN_FIX_M,
    DeviceError,
    Fix,
    Obstacle,
    Pose,
    Reading,
    VectorReading,
    Velocity,
    worst_error_m,
)
from fieldswarm_bridge.transforms import FrameTree, Matrix, TransformError

_MAX_STAMP_AGE_S = 5.0  # a stamp that is further off is of another clock, such as a simulator's
_MAX_HEADING_AGE_S = 1.5
_SCAN_CELL_M = 0.2  # a scan gives one obstacle for each cell that it hits
_DEPTH = 100  # tf's own, since many nodes share that topic
_GROUND_BASED_FIX = 2  # NavSatStatus's name for RTK
_OWN_NODES = "fieldswarm_"
_TOOLS = ("_ros2cli", "rosbag2")  # the nodes of `ros2 topic echo` and `ros2 bag`
_SEPARATE = "give each robot its own ROS_DOMAIN_ID"


class _RosDriver:
    """A node of its own. Each topic's type is taken from whoever else uses it."""

    fault = ""

    def __init__(self, *topics: str | None, latched: tuple[str, ...] = (), node_id: str = "") -> None:
        """A latched topic also gives what was published before this node came, and its messages never grow old."""
        self._context = rclpy.Context()
        rclpy.init(args=[], context=self._context, signal_handler_options=SignalHandlerOptions.NO)
        name = _OWN_NODES + (node_id or secrets.token_hex(4))
        self.node = rclpy.create_node(name, context=self._context, enable_rosout=False, start_parameter_services=False)
        self._latched = latched
        self._unknown = [topic for topic in dict.fromkeys((*topics, *latched)) if topic]
        self._inbox: deque[tuple[str, Any]] = deque(maxlen=MAX_QUEUED)
        self._clock = PollClock()
        self._executor = SingleThreadedExecutor(context=self._context)
        self._executor.add_node(self.node)
        self._spinner = threading.Thread(target=self._spin, daemon=True)
        self._spinner.start()

    def take(self, now_s: float) -> list[tuple[float, str, Any]]:
        """Each new message, with its time and topic."""
        for topic in list(self._unknown):
            if publishers := self.node.get_publishers_info_by_topic(topic):
                self._subscribe(topic, publishers[0])
        arrival_s = self._clock.arrival_s(now_s)
        messages = []
        for topic, message in drain(self._inbox):
            for part in message.transforms if type(message).__name__ == "TFMessage" else [message]:
                if topic in self._latched:
                    messages.append((math.inf, topic, part))
                elif arrival_s is not None:
                    messages.append((self._time_s(part, now_s, arrival_s), topic, part))
        return messages

    def source_fault(self, *topics: str | None, shared: bool = False) -> str:
        """Two sources of a topic are two robots. So are two nodes of one name, on a topic that many nodes share."""
        for topic in filter(None, topics):
            if topic in self._unknown:
                return f"nothing publishes {topic}; check it, and ROS_DOMAIN_ID"
            # One process may have several publishers. DDS gives them ids that begin alike.
            found = self.node.get_publishers_info_by_topic(topic)
            names = sorted(name for name, _ in {(_node_of(one), bytes(one.endpoint_gid[:12])) for one in found})
            if shared:  # ROS gives every nameless node one name, which begins with an underscore
                names = [name for name in names if names.count(name) > 1 and "/_" not in name]
            if len(names) > 1:
                return f"{topic} comes from {len(names)} nodes ({', '.join(names)}); {_SEPARATE}"
        return ""

    def close(self) -> None:
        self._executor.shutdown()
        self._spinner.join()  # or the process aborts at its exit
        self.node.destroy_node()
        self._context.try_shutdown()

    def _subscribe(self, topic: str, publisher: Any) -> None:
        quality = QoSProfile(depth=_DEPTH, reliability=ReliabilityPolicy.BEST_EFFORT)  # which hears any publisher
        if topic in self._latched:
            quality.reliability = publisher.qos_profile.reliability
            quality.durability = publisher.qos_profile.durability
        self.node.create_subscription(_type_of(publisher), topic, lambda new: self._inbox.append((topic, new)), quality)
        self._unknown.remove(topic)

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
        self._topic = topic
        self._field = field

    def read(self, now_s: float) -> list[Reading | VectorReading]:
        messages = self.take(now_s)
        self.fault = self.source_fault(self._topic)
        return [] if self.fault else [self._reading(time_s, message) for time_s, _, message in messages]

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
            raise DeviceError(f"`{self._field}` of {self._topic} is no number; set `field` (it has {names})") from error


class RosPose(_RosDriver):
    """From tf; or from a topic of Odometry, of any Pose message, or of NavSatFix with an Imu for the heading."""

    timeout_s = 5.0
    error_m = 0.1
    fix_error_m = 0.0
    obstacles: tuple[Obstacle, ...] = ()
    _unmounted = ""

    def __init__(
        self,
        topic: str | None = None,
        heading_topic: str | None = None,
        covariance_topic: str | None = None,
        tf_topic: str = "/tf",
        frame: str = "map",
        base_frame: str = "base_link",
        scan_topic: str | None = None,
        scan_pose: tuple[float, float, float] | None = None,  # metres forward and left, radians anticlockwise
        scan_range_m: Annotated[float, Meta(gt=0, le=100)] = 2.0,
    ) -> None:
        self._inputs = topic, heading_topic, scan_topic
        needs_tf = not topic or (scan_topic and not scan_pose)
        self._tf_topics = [tf_topic, f"{tf_topic}_static"] if needs_tf else []
        latched = tuple(filter(None, (covariance_topic, *self._tf_topics[1:])))
        super().__init__(*self._inputs, *self._tf_topics, latched=latched)
        self._topic = topic
        self._frame = frame
        self._base_frame = base_frame
        self._tree = FrameTree()
        self._scan_topic = scan_topic
        self._scan_pose = scan_pose
        self._scan_range_m = scan_range_m
        self._scanned_s = -math.inf
        self._heading_topic = heading_topic
        self._heading_rad = 0.0
        self._heading_s = -math.inf
        self._complaint = f"no pose on {topic}; AMCL's comes only after moving, so leave `topic` out to use tf"

    def locate(self, now_s: float) -> Pose | Fix | None:
        located = None
        scan = None
        for time_s, topic, message in self.take(now_s):
            if topic in self._tf_topics:
                self._tree.add(time_s, message)
            elif topic == self._scan_topic:
                scan = time_s, message
            elif topic == self._heading_topic:
                self._note_heading(time_s, message)
            elif topic == self._topic:
                located = self._fix(time_s, message) if hasattr(message, "latitude") else self._pose(time_s, message)
            else:
                self.fix_error_m = _error_m(message.pose.covariance)
        if not self._topic:
            located = self._pose_from_tf(now_s)
        scan_fault = self._scan_fault(now_s, scan) if self._scan_topic else ""
        tf_fault = "" if self._topic else self.source_fault(self._tf_topics[0], shared=True)
        self.fault = self.source_fault(*self._inputs) or tf_fault or self._complaint or scan_fault
        return located

    def _pose_from_tf(self, now_s: float) -> Pose | None:
        try:
            time_s, matrix = self._tree.find(now_s, self._base_frame, self._frame)
        except TransformError as error:
            self._complaint = f"{error}; check the localisation and its initial pose, `frame` and `base_frame`"
            return None
        if math.isinf(time_s):
            self._complaint = f"`{self._base_frame}` is fixed in `{self._frame}`; check `frame` and `base_frame`"
            return None
        self._complaint = ""
        return Pose(time_s, matrix[0, 3], matrix[1, 3], math.atan2(matrix[1, 0], matrix[0, 0]))

    def _pose(self, time_s: float, message: Any) -> Pose:
        while hasattr(message, "pose"):
            if hasattr(message, "covariance"):
                self.fix_error_m = _error_m(message.covariance)
            message = message.pose
        if not hasattr(message, "position"):
            raise DeviceError(f"{self._topic} holds no pose; name a topic of Odometry, PoseStamped or NavSatFix")
        self._complaint = ""
        return Pose(time_s, message.position.x, message.position.y, _yaw_rad(message.orientation))

    def _note_heading(self, time_s: float, imu: Any) -> None:
        if imu.orientation_covariance[0] != -1:  # which says that it has no orientation
            self._heading_rad = _yaw_rad(imu.orientation)
            self._heading_s = time_s

    def _fix(self, time_s: float, message: Any) -> Fix | None:
        if message.status.status < 0:
            self._complaint = "no fix; give the antenna a clear sky"
        elif time_s - self._heading_s > _MAX_HEADING_AGE_S:
            self._complaint = (
                "no heading; set `heading_topic` to an Imu with an orientation, whose yaw is 0 facing east"
            )
        else:
            self._complaint = ""
            # Without RTK, a driver's covariance may be a guess that is ten times too good.
            is_rtk = message.status.status == _GROUND_BASED_FIX and message.position_covariance_type
            self.fix_error_m = max(_error_m(message.position_covariance), 0.0 if is_rtk else PLAIN_FIX_M)
            return Fix(time_s, message.longitude, message.latitude, 90 - math.degrees(self._heading_rad))
        return None

    def _scan_fault(self, now_s: float, latest: tuple[float, Any] | None) -> str:
        """Takes in the latest scan, if there is a new one. One of nothing but NaN has measured nothing."""
        if latest and not np.isnan(latest[1].ranges).all():
            time_s, scan = latest
            try:
                self.obstacles = self._seen(time_s, scan, self._mounting(now_s, scan))
            except TransformError as error:
                self._scanned_s = -math.inf
                self._unmounted = f"{error}; publish the scanner's mounting, or set `scan_pose`"
            else:
                self._scanned_s = time_s
                self._unmounted = ""
        if now_s - self._scanned_s <= MAX_OBSTACLE_AGE_S:
            return ""
        return self._unmounted or f"no scan on {self._scan_topic}; check the scanner"

    def _mounting(self, now_s: float, scan: Any) -> Matrix:
        if self._scan_pose is None:
            return self._tree.find(now_s, scan.header.frame_id or self._base_frame, self._base_frame)[1]
        forward_m, left_m, yaw_rad = self._scan_pose
        cosine = math.cos(yaw_rad)
        sine = math.sin(yaw_rad)
        return np.array([[cosine, -sine, 0, forward_m], [sine, cosine, 0, left_m]])

    def _seen(self, time_s: float, scan: Any, mounting: Matrix) -> tuple[Obstacle, ...]:
        """The nearest first."""
        ranges_m = np.array(scan.ranges, float)
        too_close = np.isneginf(ranges_m)  # REP 117
        measured = (ranges_m > scan.range_min) & (ranges_m < min(scan.range_max, self._scan_range_m))
        hits = np.flatnonzero(measured | too_close)
        rays = np.maximum(ranges_m[hits], scan.range_min) * np.exp(1j * (scan.angle_min + scan.angle_increment * hits))
        x_axis, y_axis, _, origin = mounting[0] + 1j * mounting[1]
        points = origin + rays.real * x_axis + rays.imag * y_axis
        cells = sorted(np.unique(np.round(points / _SCAN_CELL_M)) * _SCAN_CELL_M, key=abs)
        return tuple(Obstacle(time_s, float(at.real), float(at.imag), _SCAN_CELL_M / math.sqrt(2)) for at in cells)


class RosDrive(_RosDriver):
    """Twist or TwistStamped, whichever the base listens for. Bases differ, so robot.toml must give `run_on_s`."""

    battery_share: float | None = None
    _unreachable = ""

    def __init__(
        self,
        topic: str = "/cmd_vel",
        battery_topic: str | None = None,
        listeners: Annotated[int, Meta(ge=1)] = 1,
        robot_name: str = "",
    ) -> None:
        # A killed daemon's node is listed for a while yet, and by its name it is no other robot's.
        super().__init__(battery_topic, node_id=f"{zlib.crc32(robot_name.encode()):08x}")
        self._topic = topic
        self._battery_topic = battery_topic
        self._listeners = listeners
        self._publisher: Any = None
        self._moving = False
        self._full = 1.0

    def poll(self, now_s: float) -> None:
        for _, _, battery in self.take(now_s):
            if battery.percentage > 1.5:  # against the message's definition, many bases count to 100
                self._full = 100.0
            self.battery_share = min(1.0, battery.percentage / self._full) if battery.percentage >= 0 else None
        self._unreachable = self._base_fault()
        self.fault = self._unreachable or self.source_fault(self._battery_topic)

    def command(self, now_s: float, velocity: Velocity) -> None:
        """A base that may be another robot's is sent nothing, apart from one stop if it was being driven."""
        self.poll(now_s)
        if self._unreachable:
            velocity = Velocity()
            if not self._moving:
                return
        self._moving = any(velocity)
        twist = message = self._publisher.msg_type()
        if hasattr(message, "header"):
            twist = message.twist
            message.header.frame_id = "base_link"
            message.header.stamp = self.node.get_clock().now().to_msg()
        twist.linear.x, twist.linear.y, twist.angular.z = map(float, velocity)
        self._publisher.publish(message)

    def close(self) -> None:
        if self._publisher is not None:
            self._publisher.wait_for_all_acked(Duration(seconds=0.5))  # the last stop
        super().close()

    def _base_fault(self) -> str:
        topic = self._topic
        node = self.node
        bases = [one for one in node.get_subscriptions_info_by_topic(topic) if not one.node_name.startswith(_TOOLS)]
        if not bases:
            return f"nothing listens on {topic}; start the base, and check ROS_DOMAIN_ID"
        if self._publisher is None:
            kind = _type_of(bases[0])
            if kind.__name__ not in ("Twist", "TwistStamped"):
                return f"{topic} takes {kind.__name__}; name a topic of Twist or TwistStamped"
            self._publisher = node.create_publisher(kind, topic, 1)
        if len(bases) > self._listeners:
            heard = f"{len(bases)} nodes listen on {topic} ({', '.join(sorted(map(_node_of, bases)))})"
            return f"{heard}; {_SEPARATE}, or set `listeners` if they are all this robot's"
        drivers = {one.node_name for one in node.get_publishers_info_by_topic(topic)} - {node.get_name()}
        if any(name.startswith(_OWN_NODES) for name in drivers):
            return f"another robot's daemon also drives {topic}; {_SEPARATE}"
        return "" if self._publisher.get_subscription_count() else f"the base does not hear {topic}; check its QoS"


def _type_of(endpoint: Any) -> Any:
    module, _, name = endpoint.topic_type.rpartition("/")
    if not re.fullmatch(r"\w+/msg", module):
        raise DeviceError(f"{endpoint.topic_type} is no ROS message; check the topic")
    return getattr(import_module(module.replace("/", ".")), name)


def _node_of(endpoint: Any) -> str:
    return f"{endpoint.node_namespace.rstrip('/')}/{endpoint.node_name}"


def _error_m(covariance: Any) -> float:
    """Along x or y, from a square matrix that is given row by row."""
    return worst_error_m(math.sqrt(max(0.0, covariance[0], covariance[math.isqrt(len(covariance)) + 1])))


def _yaw_rad(q: Any) -> float:
    return math.atan2(2 * (q.w * q.z + q.x * q.y), q.w**2 + q.x**2 - q.y**2 - q.z**2)
