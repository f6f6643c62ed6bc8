"""A boat that behaves as ArduPilot Rover's documents say. It is not ArduPilot."""

import math
import socket
from contextlib import suppress

from pymavlink.dialects.v20 import ardupilotmega as mavlink
from pyproj import Geod

from emulated.wires import free_udp_port

GUIDED, MANUAL = 15, 0


class Autopilot:
    def __init__(self):
        self.port = free_udp_port()
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.link = mavlink.MAVLink(self, 1, 1)

    def write(self, data):
        self.socket.sendto(data, ("127.0.0.1", self.port))

    def beat(self, mode=GUIDED, armed=True, kind=mavlink.MAV_TYPE_SURFACE_BOAT):
        self.link.heartbeat_send(kind, mavlink.MAV_AUTOPILOT_ARDUPILOTMEGA, 1 | 128 * armed, mode, 4)

    def position(self, longitude, latitude, bearing_deg, fix_type=3):
        self.link.gps_raw_int_send(0, fix_type, 0, 0, 0, 0, 0, 0, 0, 9)
        place = round(latitude * 1e7), round(longitude * 1e7)
        self.link.global_position_int_send(0, *place, 0, 0, 0, 0, 0, round(bearing_deg * 100) % 36000)

    def datagrams(self):
        with suppress(BlockingIOError):
            while True:
                yield self.socket.recv(512, socket.MSG_DONTWAIT)

    def set_points(self):
        messages = map(self.link.parse_char, self.datagrams())
        return [message for message in messages if message.get_type() == "SET_POSITION_TARGET_LOCAL_NED"]


class Boat(Autopilot):
    """Its speed and turn rate lag a second and half a second behind their set-points, which last 3 s."""

    def __init__(self, longitude, latitude, depth_m):
        super().__init__()
        self.place, self.depth_m, self.wake = (longitude, latitude), depth_m, []
        self.bearing_deg = self.speed_m_s = self.turn_rad_s = self.time_s = 0.0
        self.order, self.ordered_s = None, -math.inf

    def advance(self, time_s):
        step_s, self.time_s = time_s - self.time_s, time_s
        for order in self.set_points():
            self.order, self.ordered_s = order, time_s
        speed_m_s, turn_rad_s = (self.order.vx, self.order.yaw_rate) if time_s - self.ordered_s < 3 else (0, 0)
        self.speed_m_s += (speed_m_s - self.speed_m_s) * step_s
        self.turn_rad_s += (turn_rad_s - self.turn_rad_s) * step_s * 2
        self.bearing_deg += math.degrees(self.turn_rad_s * step_s)
        self.place = Geod(ellps="WGS84").fwd(*self.place, self.bearing_deg, self.speed_m_s * step_s)[:2]
        self.wake.append(self.place)
        self.beat()
        self.position(*self.place, self.bearing_deg)
        self.link.distance_sensor_send(0, 20, 5000, round(100 * self.depth_m(*self.place)), 1, 0, 25, 0)
