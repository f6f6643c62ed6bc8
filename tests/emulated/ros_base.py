"""A ROS rover and a rig in one process, with DDS between them. Prints what each saw. Run it with ROS's Python."""

import json
import math
import sys
import time

import rclpy
from geometry_msgs import msg as geometry
from nav_msgs.msg import Odometry
from rclpy.qos import qos_profile_sensor_data
from sensor_msgs.msg import BatteryState, Imu, LaserScan, MagneticField, NavSatFix

from fieldswarm_bridge.protocols import Velocity
from fieldswarm_bridge.rig import Rig

source, twist = sys.argv[1:]
rclpy.init()
base, heard = rclpy.create_node("base"), []
base.create_subscription(getattr(geometry, twist), "/cmd_vel", lambda m: heard.append(getattr(m, "twist", m)), 10)
north = geometry.Quaternion(z=math.sqrt(0.5), w=math.sqrt(0.5))
place = geometry.Pose(position=geometry.Point(x=3.0, y=4.0), orientation=north)
messages = {
    "/odom": Odometry(pose=geometry.PoseWithCovariance(pose=place)),
    "/pose": geometry.PoseStamped(pose=place),
    "/fix": NavSatFix(longitude=3.0, latitude=4.0),
    "/imu": Imu(orientation=north),
    "/mag": MagneticField(magnetic_field=geometry.Vector3(x=3.0, z=4.0)),
    "/battery": BatteryState(percentage=0.5, cell_voltage=[3.5, 3.75]),
    "/scan": LaserScan(angle_increment=math.pi / 2, range_min=0.1, range_max=9.0, ranges=[1.0, 5.0, math.inf, 0.0]),
}
if hasattr(messages["/fix"].status, "STATUS_UNKNOWN"):
    messages["/fix"].status.status = 0
publishers = {name: base.create_publisher(type(m), name, qos_profile_sensor_data) for name, m in messages.items()}
ros = {"driver": "ros2"}
rig = Rig(
    [
        ros | {"name": "field", "topic": "/mag", "field": "magnetic_field"},
        ros | {"name": "cell", "topic": "/battery", "field": "cell_voltage[1]"},
        ros | {"name": "typo", "topic": "/battery", "field": "volts", "optional": True},
    ],
    ros | {"topic": source, "heading_topic": "/imu", "scan_topic": "/scan", "scan_pose": (0.2, 0, 0)},
    ros | {"battery_topic": "/battery", "run_on_s": 0.5},
)
rig.set_frame(lambda longitude, latitude, bearing: (longitude, latitude, math.radians(90 - bearing)))
readings, end_s = {}, time.monotonic() + 40
while (now_s := time.monotonic()) < end_s:
    for name, message in messages.items():
        message.header.stamp = base.get_clock().now().to_msg()
        publishers[name].publish(message)
    sensed = rig.sense(now_s)
    readings |= {reading.channel: reading for reading in sensed.readings if sensed.pose}
    ready = sensed.pose and sensed.obstacles and sensed.battery_share and "volts" in "".join(sensed.warnings)
    rig.command(now_s, Velocity(0.25, 0, -0.5) if ready and len(readings) == 2 else Velocity())
    rclpy.spin_once(base, timeout_sec=0)
    if ready and heard and heard[-1].linear.x:
        break
    time.sleep(0.05)
driven = heard[-1].linear.x, heard[-1].angular.z
rig.close()
for _ in range(20):
    rclpy.spin_once(base, timeout_sec=0.02)
print(json.dumps({"sensed": sensed._asdict(), "readings": readings, "driven": driven, "last": heard[-1].linear.x}))
