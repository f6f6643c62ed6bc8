"""Whole missions: real daemons and a real broker, through the real drivers."""

import json
import math
import signal
import socket
import tomllib
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
import rasterio.warp
import shapely

from brokers import wait_for
from emulated.autopilot import GEOD, Boat
from emulated.chips import Bus, Mmc5983ma, Rm3100
from emulated.fleet import Fleet
from emulated.rover import DRIVE, Rover
from emulated.wires import free_udp_port, send_udp, vicon_packet
from fieldswarm.daemon.robot_file import starter
from fieldswarm.desktop.runs.folder import read_run

BOOM_M = 0.3


def mission(duration_s):
    return {
        "mission": {"duration_s": duration_s},
        "area": {"size_m": [4, 3]},
        "fleet": {"speed_m_s": 0.3, "radius_m": 0.15},
        "sensor": {"period_s": 0.5},
    }


def field_ut(x_m, y_m):
    return 45 + 3 * x_m - 2 * y_m


class Robot:
    """A rover with a magnetometer on a boom, under Vicon."""

    def __init__(self, firmware, driver, *pose):
        self.rover = Rover(firmware, *pose)
        self.port = free_udp_port()
        self.frame = 0
        self.tracked = True
        address, chip = {"rm3100": (0x20, Rm3100), "mmc5983ma": (0x30, Mmc5983ma)}[driver]
        self.bus = Bus({0x42: self.rover, address: chip(self._field)})
        self.tables = {
            "sensor": {"driver": driver, "offset_m": [BOOM_M, 0]},
            "pose": {"driver": "vicon", "subject": "me", "port": f"udp:127.0.0.1:{self.port}"},
            "drive": DRIVE,
        }

    @property
    def place(self):
        return self.rover.x_m, self.rover.y_m

    def _field(self):
        tip = self.place + BOOM_M * np.array([math.cos(self.rover.heading_rad), math.sin(self.rover.heading_rad)])
        return field_ut(*tip) * np.array([0.6, 0, -0.8])

    def advance(self, time_s):
        self.rover.run_until(time_s)
        self.frame += 1
        if self.tracked:
            send_udp(self.port, vicon_packet(self.frame, me=(*self.place, self.rover.heading_rad)))

    def moves(self):
        return abs(self.rover.speeds_m_s).max() > 0.1

    def halts_within(self, duration_s):
        deadline_s = self.rover.time_s + duration_s
        wait_for(lambda: self.rover.time_s > deadline_s)
        return not self.rover.duties.any()


def test_two_rovers_map_a_room_and_come_home(mosquitto, firmware, tmp_path):
    robots = [Robot(firmware, "rm3100", 0.6, 0.6, 0.5), Robot(firmware, "mmc5983ma", 3.4, 2.4, -2.0)]
    starts = [robot.place for robot in robots]
    gaps_m = []

    def advance(time_s):
        for robot in robots:
            robot.advance(time_s)
        gaps_m.append(math.dist(*(robot.place for robot in robots)))

    with Fleet(mosquitto, tmp_path, advance, speedup=3) as fleet:
        for number, robot in enumerate(robots):
            fleet.launch(f"rover-{number}", robot.tables, robot.bus)
        fleet.start(mission(45))
        wait_for(lambda: fleet.all_in("done"), 90)
        samples = read_run(fleet.export()).samples
    assert min(gaps_m) > 0.3
    assert all(math.dist(robot.place, start) < 0.6 for robot, start in zip(robots, starts, strict=True))
    assert np.bincount(samples.robots).min() > 40 and np.ptp(samples.values) > 8
    # Ignoring the boom would cost 0.9 µT.
    assert np.median(abs(samples.values - field_ut(*samples.points.T))) < 0.15


@pytest.fixture
def working(mosquitto, firmware, tmp_path):
    """One rover under way, and the socket on which systemd would hear it."""
    robot = Robot(firmware, "rm3100", 0.6, 0.6, 0.0)
    with (
        socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd,
        Fleet(mosquitto, tmp_path, robot.advance, speedup=2) as fleet,
    ):
        systemd.bind(f"\0fieldswarm-{robot.port}")
        systemd.settimeout(30)
        fleet.launch("rover", robot.tables, robot.bus, {"NOTIFY_SOCKET": f"@fieldswarm-{robot.port}"})
        fleet.start(mission(600))
        wait_for(robot.moves)
        yield fleet, robot, systemd


def test_unplugging_any_device_stops_the_robot_until_it_is_back(working):
    fleet, robot, _ = working
    robot.tracked = False
    assert robot.halts_within(2.5)
    wait_for(lambda: "pose" in fleet.status("rover").reason)
    robot.tracked = True
    for address, within_s in ((0x42, 0.3), (0x20, 2.5)):
        wait_for(lambda: robot.moves() and fleet.all_in("working"))
        chip = robot.bus.chips.pop(address)
        assert robot.halts_within(within_s)
        wait_for(lambda: "wiring" in fleet.status("rover").reason)
        robot.bus.chips[address] = chip
    wait_for(robot.moves)


def test_a_frozen_or_killed_daemon_stops_its_robot_and_its_watchdog(working):
    fleet, robot, systemd = working
    process = fleet.processes["rover"]
    assert [systemd.recv(64) for _ in range(2)] == [b"READY=1", b"WATCHDOG=1"]
    libraries = Path(f"/proc/{process.pid}/maps").read_text()
    assert "numpy" in libraries
    assert not [name for name in ("scipy/", "contourpy", "shapely", "rasterio", "pyproj", "PIL") if name in libraries]

    process.send_signal(signal.SIGSTOP)
    assert robot.halts_within(0.35)
    systemd.settimeout(1.0)
    with pytest.raises(TimeoutError):
        for _ in range(1000):
            systemd.recv(64)
    process.send_signal(signal.SIGCONT)
    systemd.settimeout(30)
    assert systemd.recv(64) == b"WATCHDOG=1"

    wait_for(robot.moves)
    process.kill()
    assert robot.halts_within(0.35)


def test_a_log_that_nobody_reads_holds_up_nothing(mosquitto, tmp_path):
    cart = {"driver": "emulated.devices:Cart"}
    (unread, log) = socket.socketpair()
    with unread, log, Fleet(mosquitto, tmp_path, None) as fleet:
        with suppress(BlockingIOError):
            while log.send(b"x", socket.MSG_DONTWAIT):
                pass
        fleet.launch("cart", {"sensor": cart, "pose": cart | {"start": [1, 1]}, "drive": cart}, stderr=log)
        fleet.start(mission(600) | {"sensor": {"name": "height", "period_s": 0.5}})
        wait_for(lambda: fleet.status("cart").distance_m > 0.1)


def test_a_flat_battery_brings_the_robot_home(working):
    fleet, robot, _ = working
    wait_for(lambda: math.dist(robot.place, (0.6, 0.6)) > 1)
    robot.rover.battery_mv = 9000
    wait_for(lambda: "battery" in fleet.status("rover").reason, 60)
    wait_for(lambda: fleet.all_in("home"))
    assert math.dist(robot.place, (0.6, 0.6)) < 0.6


def test_differential_rovers_in_mujoco_touch_nothing(mosquitto, tmp_path):
    mujoco_lab = pytest.importorskip("emulated.mujoco_lab")
    contacts, from_home_m, error = mujoco_lab.survey(mosquitto, tmp_path, speedup=4, duration_s=120)
    assert contacts == 0 and from_home_m < 0.6 and error < 0.4


@pytest.mark.parametrize(
    ("fleet_table", "current_m_s"),
    [
        (tomllib.loads(starter("mission.toml", boat=True))["fleet"], 0.3),
        ({"drive": "differential", "speed_m_s": 1.0, "radius_m": 0.5, "turn_rate_rad_s": 0.5}, 0),
    ],
    ids=["starter", "first release's"],
)
def test_a_boat_sounds_a_drawn_pond_and_delivers_a_geotiff(mosquitto, tmp_path, fleet_table, current_m_s):
    def depth_m(longitude, latitude):
        return 3 + 2000 * (longitude - 12) + 4000 * (latitude - 60)

    pond = shapely.box(12, 60, 12.001, 60.0005) - shapely.box(12.0004, 60.0002, 12.0006, 60.0006)
    (tmp_path / "pond.geojson").write_text(json.dumps(pond.__geo_interface__))
    boat = Boat(12.0002, 60.0003, depth_m, current_m_s)
    link = {"driver": "mavlink", "port": f"udp:127.0.0.1:{boat.port}"}
    with boat.socket, Fleet(mosquitto, tmp_path, boat.advance, speedup=12) as fleet:
        fleet.launch("boat", {"sensor": link, "pose": link | {"error_m": 0.5}, "drive": link | {"driver": "ardupilot"}})
        fleet.start(mission(270) | {"area": {"boundary": "pond.geojson"}, "fleet": fleet_table})
        wait_for(lambda: fleet.all_in("done"), 90)
        run = fleet.export()
    assert pond.contains(shapely.LineString(boat.wake)) and GEOD.line_length(*np.transpose(boat.wake)) > 150
    passed = boat.wake[len(boat.wake) // 2]
    with rasterio.open(run / "map.tif") as tiff:
        (point,) = zip(*rasterio.warp.transform("EPSG:4326", tiff.crs, *zip(passed)), strict=True)
        assert next(tiff.sample([point]))[0] == pytest.approx(depth_m(*passed), abs=0.05)
