import json
import queue
import time

import pytest
from mavsdk import ComponentType, Configuration, Mavsdk
from mavsdk.plugins.mavlink_direct_server import MavlinkDirectServer
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from emulated.autopilot import GUIDED, MANUAL, Autopilot
from fieldswarm_bridge.protocols import Fix, Velocity


def speeds(autopilot):
    return [order.vx for order in autopilot.set_points()]


@pytest.fixture
def autopilot():
    autopilot = Autopilot()
    yield autopilot
    autopilot.socket.close()


@pytest.fixture
def boat(rig_of, autopilot):
    table = {"driver": "mavlink", "port": f"udp:127.0.0.1:{autopilot.port}"}
    rig = rig_of(table, table, table | {"driver": "ardupilot"})
    assert "no heartbeat" in rig.sense(0).drive_fault
    autopilot.beat()
    assert not rig.sense(0.1).drive_fault
    return rig


def test_one_link_gives_pose_depth_and_battery(boat, autopilot):
    autopilot.position(-93.689, 49.688, 270, fix_type=3)
    for distance_cm, orientation in ((420, 25), (100, 0), (0, 25), (5000, 25)):
        autopilot.link.distance_sensor_send(0, 20, 5000, distance_cm, 1, 0, orientation, 0)
    autopilot.link.sys_status_send(0, 0, 0, 0, 12000, 0, 64, 0, 0, 0, 0, 0, 0)
    sensed = boat.sense(0.2)
    assert ([reading.value for reading in sensed.readings], sensed.battery_share) == ([4.2], 0.64)
    assert boat.located == pytest.approx(Fix(0.15, -93.689, 49.688, 270))
    autopilot.position(-93.689, 49.688, 270, fix_type=1)
    boat.sense(0.3)
    assert boat.located is None


def test_it_yields_at_once_to_the_pilot_and_stops_on_closing(boat, autopilot):
    boat.command(0.1, Velocity(1.0))
    autopilot.beat(MANUAL)
    boat.command(0.2, Velocity(1.0))
    assert speeds(autopilot) == [1.0]
    assert "pilot" in boat.sense(0.2).drive_fault
    autopilot.beat(GUIDED)
    boat.command(0.3, Velocity(0.5))
    boat.close()
    assert speeds(autopilot) == [0.5, 0, 0]


def test_it_drives_neither_a_disarmed_boat_nor_a_copter_nor_a_silent_one(boat, autopilot):
    for tenth in range(2, 30):
        boat.command(tenth / 10, Velocity(1.0))
    assert speeds(autopilot)[-1] == 0
    autopilot.beat(armed=False)
    boat.command(3.0, Velocity(1.0))
    autopilot.beat(kind=mavlink.MAV_TYPE_QUADROTOR)
    boat.command(3.1, Velocity(1.0))
    assert speeds(autopilot) == [0]


def test_mavsdk_decodes_the_set_point(boat, autopilot):
    decoded = queue.Queue()
    with Mavsdk(Configuration.create_with_component_type(ComponentType.AUTOPILOT)) as vehicle:
        vehicle.add_any_connection("raw://")
        server = MavlinkDirectServer(vehicle.server_component_by_id(1))
        server.subscribe_message("SET_POSITION_TARGET_LOCAL_NED", lambda message, _: decoded.put(message.fields_json))
        boat.command(0.1, Velocity(1.25, 0, 0.5))
        for datagram in autopilot.datagrams():
            vehicle.pass_received_raw_bytes(datagram)
            time.sleep(0.01)
        fields = json.loads(decoded.get(timeout=5))
    wanted = {"coordinate_frame": 9, "type_mask": 1511, "vx": 1.25, "vy": 0, "yaw_rate": -0.5, "target_system": 1}
    assert {key: fields[key] for key in wanted} == wanted


@pytest.mark.parametrize("system_id", [None, 1])
def test_another_boat_on_the_link_is_never_driven(rig_of, autopilot, system_id):
    table = {"driver": "mavlink", "port": f"udp:127.0.0.1:{autopilot.port}"}
    rig = rig_of(table, table, table | {"driver": "ardupilot", "system_id": system_id})
    rig.sense(0)
    for autopilot.link.srcSystem, longitude in ((2, 20), (1, 10), (2, 20)):
        autopilot.beat()
        autopilot.position(longitude, 50, 0)
    fault = rig.sense(0.1).drive_fault
    rig.command(0.1, Velocity(1.0))
    orders = [(order.target_system, order.vx) for order in autopilot.set_points()]
    if system_id is None:
        assert "set `system_id`" in fault and rig.located is None and orders == []
    else:
        assert not fault and rig.located.longitude_deg == 10 and orders == [(1, 1.0)]


def test_a_sounder_that_has_lost_the_bottom_has_not_failed(boat, autopilot):
    for half in range(1, 40):
        autopilot.link.distance_sensor_send(0, 20, 5000, 0, 1, 0, 25, 0)
        sensed = boat.sense(half / 2)
        assert not (sensed.readings or sensed.sensor_fault)
