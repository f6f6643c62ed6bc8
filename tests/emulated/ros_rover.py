"""A ROS rover with a thermometer and a laser scanner, on a floor with one barrel. Run it with ROS's Python.

It prints its place at each step, and stops by itself half a second after its last Twist.
"""

import cmath
import math
import sys
import time

import numpy as np
import rclpy
from geometry_msgs.msg import Twist
from sensor_msgs.msg import LaserScan, Temperature
from std_msgs.msg import Header

from emulated.ros_frames import LATCHED, tf, yaw

place, barrel, barrel_m, speedup = complex(sys.argv[1]), complex(sys.argv[2]), *map(float, sys.argv[3:])
rclpy.init()
node = rclpy.create_node("rover")
orders = [(-math.inf, Twist())]
heading_rad = 0.0
node.create_subscription(Twist, "/cmd_vel", lambda twist: orders.append((time.monotonic(), twist)), 1)
mounting = tf("base_link", "laser", 0, 0, yaw(math.pi))  # it faces backwards
node.create_publisher(type(mounting), "/tf_static", LATCHED).publish(mounting)
topics = {type(mounting): "/tf", Temperature: "/temperature", LaserScan: "/scan"}
publishers = {kind: node.create_publisher(kind, topic, 1) for kind, topic in topics.items()}
angles_rad = np.radians(np.arange(0, 360, 3))
last_s = time.monotonic()
while True:
    time.sleep(0.05 / speedup)
    for _ in range(2):
        rclpy.spin_once(node, timeout_sec=0)
    (ordered_s, twist) = orders[-1]
    now_s = time.monotonic()
    step_s = min(0.15, (now_s - last_s) * speedup) * ((now_s - ordered_s) * speedup < 0.5)
    last_s = now_s
    heading_rad += twist.angular.z * step_s
    place += cmath.rect(twist.linear.x * step_s, heading_rad)
    seen = (barrel - place) / np.exp(1j * (heading_rad + math.pi + angles_rad))  # along and across each ray
    hit = (seen.real > 0) & (abs(seen.imag) < barrel_m)
    ranges_m = np.where(hit, seen.real - np.sqrt(abs(barrel_m**2 - seen.imag**2)), math.inf)
    for message in (
        tf("map", "base_link", place.real, place.imag, yaw(heading_rad)),
        Temperature(temperature=10 + place.real + 2 * place.imag),
        LaserScan(
            header=Header(frame_id="laser"), angle_increment=math.radians(3), range_max=8.0, ranges=ranges_m.tolist()
        ),
    ):
        publishers[type(message)].publish(message)
    print(place, flush=True)
