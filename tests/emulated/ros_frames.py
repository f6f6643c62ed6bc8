"""Messages for tf. Where ROS lacks `tf2_msgs`, as the build on PyPI does, each transform travels bare."""

import math
from importlib.util import find_spec

from geometry_msgs.msg import Quaternion, Transform, TransformStamped, Vector3
from rclpy.qos import DurabilityPolicy, QoSProfile
from std_msgs.msg import Header

LATCHED = QoSProfile(depth=10, durability=DurabilityPolicy.TRANSIENT_LOCAL)


def yaw(angle_rad):
    return Quaternion(z=math.sin(angle_rad / 2), w=math.cos(angle_rad / 2))


def tf(parent, child, x_m, y_m, rotation=None):
    transform = Transform(translation=Vector3(x=float(x_m), y=float(y_m)), rotation=rotation or Quaternion())
    stamped = TransformStamped(header=Header(frame_id=parent), child_frame_id=child, transform=transform)
    if not find_spec("tf2_msgs"):
        return stamped
    from tf2_msgs.msg import TFMessage

    return TFMessage(transforms=[stamped])
