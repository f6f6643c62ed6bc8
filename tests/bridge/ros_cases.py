"""A rig and a ROS robot in one process, with DDS between them. `test_ros2.py` runs this with ROS's Python."""

import math
import subprocess
import sys
import time

import pytest
import rclpy
import tomli_w
from geometry_msgs import msg as geometry
from nav_msgs.msg import Odometry
from rclpy.executors import SingleThreadedExecutor
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import BatteryState, Imu, LaserScan, MagneticField, NavSatFix, NavSatStatus
from std_msgs.msg import Header

from brokers import wait_for
from emulated.devices import IDLE
from emulated.ros_frames import LATCHED, tf, yaw
from fieldswarm_bridge.protocols import Velocity
from fieldswarm_bridge.rig import Rig

ROS = {"driver": "ros2"}
DRIVE = ROS | {"run_on_s": 0.5}
NORTH = yaw(math.pi / 2)
PLACE = geometry.Pose(position=geometry.Point(x=3.0, y=4.0), orientation=NORTH)


def fix(status=0, **fields):
    return NavSatFix(status=NavSatStatus(status=status), longitude=3.0, latitude=4.0, **fields)


def scan(*ranges_m, frame=""):
    header = Header(frame_id=frame)
    return LaserScan(header=header, angle_increment=math.pi / 2, range_min=0.2, range_max=9.0, ranges=ranges_m)


class Base:
    """A robot's own nodes. It publishes `messages` at each step, and keeps the velocities that it hears."""

    def __init__(self, twist="Twist", topic="/cmd_vel"):
        self.context = rclpy.Context()
        rclpy.init(context=self.context)
        self.node = rclpy.create_node("base", context=self.context, start_parameter_services=False)
        self.executor = SingleThreadedExecutor(context=self.context)
        self.executor.add_node(self.node)
        self.messages = {}
        self.publishers = {}
        self.heard = []
        self.node.create_subscription(getattr(geometry, twist), topic, self._hear, 100)

    def _hear(self, message):
        twist = getattr(message, "twist", message)
        self.heard.append((twist.linear.x, twist.angular.z))

    def publish(self, topic, message, quality=qos_profile_sensor_data):
        if topic not in self.publishers:
            self.publishers[topic] = self.node.create_publisher(type(message), topic, quality)
        self.publishers[topic].publish(message)

    def step(self):
        for topic, message in self.messages.items():
            for part in message if isinstance(message, list) else [message]:
                for stamped in getattr(part, "transforms", [part]):
                    stamped.header.stamp = self.node.get_clock().now().to_msg()
                self.publish(topic, part)
        for _ in range(4):
            self.executor.spin_once(0)

    def close(self):
        self.node.destroy_node()
        self.context.shutdown()


class Floor:
    def __init__(self):
        self.bases = []
        self.rigs = []

    def base(self, *arguments):
        self.bases.append(Base(*arguments))
        return self.bases[-1]

    def rig(self, sensor=IDLE, pose=IDLE, drive=IDLE, name="ada"):
        rig = Rig(sensor, pose, drive, name)
        rig.set_frame(lambda longitude, latitude, bearing: (longitude, latitude, math.radians(90 - bearing)))
        self.rigs.append(rig)
        return rig

    def until(self, condition, velocities=()):
        """Gives the first rig's `Sensed`, once that meets the condition."""

        def step():
            for base in self.bases:
                base.step()
            sensed = [rig.sense(time.monotonic()) for rig in self.rigs][0]  # noqa: RUF015
            for rig, velocity in zip(self.rigs, velocities, strict=False):
                rig.command(time.monotonic(), velocity)
            return condition(sensed) and sensed

        return wait_for(step)


@pytest.fixture
def floor():
    floor = Floor()
    yield floor
    for part in (*floor.rigs, *floor.bases):
        part.close()


def complaints(sensed):
    return " ".join(sensed.warnings)


@pytest.mark.parametrize(("source", "twist"), [("/odom", "Twist"), ("/pose", "TwistStamped"), ("/fix", "Twist")])
def test_each_kind_of_message(floor, source, twist):
    base = floor.base(twist)
    readings = {}
    base.messages = {
        "/odom": Odometry(pose=geometry.PoseWithCovariance(pose=PLACE)),
        "/pose": geometry.PoseStamped(pose=PLACE),
        "/fix": fix(),
        "/imu": Imu(orientation=NORTH),
        "/mag": MagneticField(magnetic_field=geometry.Vector3(x=3.0, z=4.0)),
        "/battery": BatteryState(percentage=0.5, cell_voltage=[3.5, 3.75]),
        "/scan": scan(1.0, 5.0, math.inf, 0.0),
    }
    rig = floor.rig(
        [
            ROS | {"name": "field", "topic": "/mag", "field": "magnetic_field"},
            ROS | {"name": "cell", "topic": "/battery", "field": "cell_voltage[1]"},
            ROS | {"name": "typo", "topic": "/battery", "field": "volts", "optional": True},
        ],
        ROS | {"topic": source, "heading_topic": "/imu", "scan_topic": "/scan", "scan_pose": (0.2, 0, 0)},
        DRIVE | {"battery_topic": "/battery"},
    )

    def is_ready(sensed):
        readings.update({reading.channel: reading for reading in sensed.readings if sensed.pose})
        return sensed.pose and sensed.battery_share and "volts" in complaints(sensed) and len(readings) == 2

    sensed = floor.until(is_ready)
    assert sensed.pose[1:] == pytest.approx([3, 4, math.pi / 2]) and sensed.battery_share == 0.5
    assert list(sensed.obstacles) == [pytest.approx([3, 5.2, 0.14], abs=0.01)]
    assert (readings["field"].value, readings["cell"].value) == (5, 3.75)
    assert readings["field"].vector == pytest.approx([0, 3, 4])
    assert "it has header, voltage" in complaints(sensed)
    floor.until(lambda _: base.heard, [Velocity(0.25, 0, -0.5)])
    assert base.heard[-1] == (0.25, -0.5)
    rig.close()
    wait_for(lambda: base.step() or base.heard[-1] == (0, 0))


def test_the_pose_and_an_upturned_scanner_come_from_tf_and_a_dead_part_leaves_no_pose(floor):
    base = floor.base()
    correction = tf("map", "odom", 3, 2, NORTH)
    odometry = tf("odom", "base_footprint", 2, 0)
    base.messages = {"/tf": [correction, odometry], "/scan": scan(math.nan, 1.0, -math.inf, math.inf, frame="laser")}
    base.publish("/tf_static", tf("base_footprint", "base_link", 0, 0), LATCHED)
    doubt = geometry.PoseWithCovarianceStamped()
    doubt.pose.covariance[7] = 0.04
    base.publish("/amcl_pose", doubt, LATCHED)
    floor.rig(pose=ROS | {"scan_topic": "/scan", "covariance_topic": "/amcl_pose"})
    assert floor.until(lambda sensed: "from `base_link` to `laser`" in complaints(sensed)).pose is None
    base.publish("/tf_static", tf("base_footprint", "laser", 0.6, 0, geometry.Quaternion(x=1.0, w=0.0)), LATCHED)
    sensed = floor.until(lambda sensed: sensed.pose and sensed.pose_error_m == 0.4)
    assert sensed.pose[1:] == pytest.approx([3, 4, math.pi / 2])
    # What is too close lies behind the scanner, and its left is the robot's right.
    assert [obstacle[:2] for obstacle in sensed.obstacles] == [pytest.approx((3, 4.4)), pytest.approx((4, 4.6))]

    working = base.messages
    for broken, complaint in (
        ({"/tf": working["/tf"]}, "no scan on /scan"),
        (working | {"/scan": scan(math.nan, math.nan, frame="laser")}, "no scan on /scan"),
        (working | {"/tf": odometry}, "from `map` to `odom` has stopped"),
    ):
        base.messages = broken
        assert floor.until(lambda sensed, complaint=complaint: complaint in complaints(sensed)).pose is None
        base.messages = working
        floor.until(lambda sensed: sensed.pose)


def test_what_a_device_says_of_its_own_worth_is_heeded(floor):
    base = floor.base()
    guess = {"position_covariance": [0.01, 0, 0, 0, 0.01, 0, 0, 0, 1], "position_covariance_type": 1}
    base.messages = {
        "/fix": fix(NavSatStatus.STATUS_SBAS_FIX, **guess),
        "/imu": Imu(orientation_covariance=[-1.0] + [0.0] * 8),
        "/battery": BatteryState(percentage=8.0),
        "/odom": Odometry(pose=geometry.PoseWithCovariance(covariance=[1.0] + [0.0] * 35)),
    }
    # The heading's sensor shows that the Imu has been heard.
    imu = ROS | {"topic": "/imu", "field": "orientation.w"}
    floor.rig(imu, ROS | {"topic": "/fix", "heading_topic": "/imu"}, DRIVE | {"battery_topic": "/battery"})
    wheels = floor.rig(pose=ROS | {"topic": "/odom"})
    for _ in range(10):
        sensed = floor.until(
            lambda sensed: sensed.readings and sensed.battery_share and "no heading" in complaints(sensed)
        )
    assert sensed.pose is None and sensed.battery_share == pytest.approx(0.08)
    base.messages["/imu"] = Imu(orientation=NORTH)
    assert floor.until(lambda sensed: sensed.pose).pose_error_m == 2.5
    base.messages["/fix"] = fix(NavSatStatus.STATUS_GBAS_FIX, **guess)
    floor.until(lambda sensed: sensed.pose_error_m == 0.2 and wheels.pose.state.fix_error_m == 2)


def test_no_base_gets_another_robots_commands(floor):
    ours = floor.base()
    ahead = Velocity(0.25)
    ours.messages = {"/tf": tf("map", "base_link", 1, 1)}
    ada = floor.rig(pose=ROS, drive=DRIVE)
    floor.until(lambda sensed: sensed.pose and not sensed.drive_fault)

    theirs = floor.base()
    theirs.messages = {"/tf": tf("map", "base_link", 5, 5)}
    sensed = floor.until(lambda sensed: "2 nodes listen" in sensed.drive_fault and "comes from" in complaints(sensed))
    assert sensed.pose is None and "ROS_DOMAIN_ID" in sensed.drive_fault
    ada.command(time.monotonic(), ahead)

    bob = floor.rig(drive=DRIVE, name="bob")  # whose own base is off
    floor.bases.pop().close()
    floor.until(lambda sensed: "also drives" in sensed.drive_fault and "also drives" in bob.drive.fault)
    bob.command(time.monotonic(), Velocity(0.5))
    floor.rigs.pop().close()
    floor.until(lambda _: ours.heard, [Velocity(0.125)])
    assert ours.heard[0] == (0.125, 0) and not theirs.heard


def test_check_stops_the_motors_and_ends_cleanly(floor, tmp_path):
    base = floor.base()
    tables = {"name": "ada", "broker": {"urls": ["127.0.0.1:1"]}, "sensor": IDLE, "pose": IDLE, "drive": DRIVE}
    (tmp_path / "robot.toml").write_text(tomli_w.dumps(tables))
    subprocess.run([sys.executable, "-m", "fieldswarm", "check", "--stop-motors", tmp_path / "robot.toml"], check=True)
    wait_for(lambda: base.step() or base.heard)
    assert set(base.heard) == {(0, 0)}
