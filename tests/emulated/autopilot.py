"""A boat that behaves as ArduPilot Rover's own simulator was seen to. It is not ArduPilot."""

import cmath
import math
import socket
import tomllib
from contextlib import suppress

import msgspec
from pymavlink.dialects.v20 import ardupilotmega as mavlink
from pyproj import Geod

from emulated.wires import free_udp_port
from fieldswarm.config.mission import FleetTable
from fieldswarm.daemon.robot_file import starter
from fieldswarm.navigation.follower import Follower
from fieldswarm.navigation.paths import length, project, split
from fieldswarm.navigation.vehicle import PoseBuffer, Vehicle

GUIDED = 15
HOLD = 4
MANUAL = 0
POSITION = 3580
GEOD = Geod(ellps="WGS84")
STOCK = {"WP_SPEED": 2, "LOIT_RADIUS": 2, "FS_THR_ENABLE": 1, "FS_ACTION": 2, "RC3_TRIM": 1500, "RC3_DZ": 30}


class Autopilot:
    def __init__(self):
        self.port = free_udp_port()
        self.socket = socket.socket(type=socket.SOCK_DGRAM)
        self.link = mavlink.MAVLink(self, 1, 1)
        self.parameters = dict(STOCK)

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
        """It also answers requests for parameters."""
        messages = list(map(self.link.parse_char, self.datagrams()))
        for message in messages:
            if message.get_type() == "PARAM_REQUEST_READ" and (name := message.param_id) in self.parameters:
                self.link.param_value_send(name.encode(), self.parameters[name], 9, 1, 0)
        return [message for message in messages if message.get_type() == "SET_POSITION_TARGET_LOCAL_NED"]


class Boat(Autopilot):
    """A rudder boat in a current. Set-points last 3 s, and then it loiters, as it does when given a position."""

    def __init__(self, longitude, latitude, depth_m, current_m_s=0j):
        super().__init__()
        self.place = (longitude, latitude)
        self.depth_m = depth_m
        self.current_m_s = current_m_s
        self.wake = []
        self.bearing_rad = self.speed_m_s = self.turn_rad_s = self.time_s = 0.0
        self.order = None
        self.ordered_s = -math.inf
        self.drifted_m = 0j  # east and north of where it began to loiter

    def advance(self, time_s):
        step_s = time_s - self.time_s
        self.time_s = time_s
        for order in self.set_points():
            self.order = order
            self.drifted_m = 0j
            self.ordered_s = -math.inf if order.type_mask == POSITION else time_s
        steered = time_s - self.ordered_s < 3
        speed_m_s, turn_rad_s = (self.order.vx, self.order.yaw_rate) if steered else self._loiter()
        # It holds a speed over the ground, but cuts the throttle at zero. The rudder needs speed through water.
        carried_m_s = (self.current_m_s * cmath.rect(1, self.bearing_rad - math.pi / 2)).real
        speed_m_s = (min(speed_m_s, self.parameters["WP_SPEED"]) - carried_m_s) * bool(speed_m_s)
        most_rad_s = max(0.05, abs(self.speed_m_s) / 2.2)
        self.speed_m_s += max(-1, min(1, 3 * (speed_m_s - self.speed_m_s))) * step_s
        self.turn_rad_s += (max(-most_rad_s, min(most_rad_s, turn_rad_s)) - self.turn_rad_s) * step_s * 2
        self.bearing_rad += self.turn_rad_s * step_s
        step_m = (cmath.rect(self.speed_m_s, math.pi / 2 - self.bearing_rad) + self.current_m_s) * step_s
        self.drifted_m += step_m * (not steered)
        self.place = GEOD.fwd(*self.place, 90 - math.degrees(cmath.phase(step_m)), abs(step_m))[:2]
        self.wake.append(self.place)
        self.beat()
        self.position(*self.place, math.degrees(self.bearing_rad), fix_type=6)
        self.link.distance_sensor_send(0, 20, 5000, round(100 * self.depth_m(*self.place)), 1, 0, 25, 0)

    def _loiter(self):
        """Ahead or astern towards its place, once it is outside the radius."""
        outside_m = max(0.0, abs(self.drifted_m) - self.parameters["LOIT_RADIUS"])
        error_rad = math.pi / 2 - cmath.phase(-self.drifted_m) - self.bearing_rad
        return math.copysign(outside_m / 2, math.cos(error_rad)), math.remainder(error_rad, math.pi) * bool(outside_m)


def drive_lanes(rig, clock):
    """The furthest that the starter mission's boat strays from lanes 15 m apart, the first of which runs north."""
    rig.set_frame(lambda x, y, bearing_deg: ((x - 12) * 55_800, (y - 60) * 111_400, math.radians(90 - bearing_deg)))
    fleet = msgspec.convert(tomllib.loads(starter("mission.toml", boat=True))["fleet"], FleetTable)
    vehicle = Vehicle(fleet, 0.1, 3.5)
    poses = PoseBuffer()
    path = []
    off_m = 0.0
    follower = Follower(vehicle, poses)
    lanes = [(0, 0), (0, 40), (15, 40), (15, 0), (30, 0), (30, 30)]
    for now_s in clock:
        poses.update(now_s, (sensed := rig.sense(now_s)).pose)
        if pose := poses.pose:
            path = path or [(pose.x_m + x_m, pose.y_m + y_m) for x_m, y_m in lanes]
            path = split(path, project(path, pose[1:3], 5))[1]
            if length(path) <= vehicle.arrival_m:
                return off_m
            off_m = max(off_m, math.dist(path[0], pose[1:3]))
            rig.command(now_s, poses.command(now_s, follower.follow(path, pose, math.inf), vehicle, sensed.over_ground))
    return math.inf
