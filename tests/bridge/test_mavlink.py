import cmath
import json
import queue
import time

import pytest
from pymavlink.dialects.v20 import ardupilotmega as mavlink

from emulated.autopilot import GUIDED, HOLD, MANUAL, POSITION, Autopilot, Boat, drive_lanes
from fieldswarm_bridge.protocols import OFF, Fix, Velocity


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


def test_of_two_sounders_one_is_read_until_it_falls_silent(boat, autopilot):
    depths_m = []
    for tenth in range(2, 100):
        autopilot.beat()
        for sounder in (0, 1) if tenth < 10 else (1,):
            autopilot.link.distance_sensor_send(0, 20, 5000, 400 + 100 * sounder, 1, sounder, 25, 0)
        depths_m += [reading.value for reading in boat.sense(tenth / 10).readings if reading.value > 0]
    assert depths_m[:9] == [4.0] * 8 + [5.0]
    assert set(depths_m[8:]) == {5.0}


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
    assert set(speeds(autopilot)) <= {0}


def test_mavsdk_decodes_the_set_point(boat, autopilot):
    mavsdk = pytest.importorskip("mavsdk")
    decoded = queue.Queue()
    from mavsdk.plugins.mavlink_direct_server import MavlinkDirectServer

    with mavsdk.Mavsdk(mavsdk.Configuration.create_with_component_type(mavsdk.ComponentType.AUTOPILOT)) as vehicle:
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


def beats(boat, autopilot, began_s, count, say=lambda: None, velocity=None, mode=GUIDED):
    """Runs some control periods, and gives the last `Sensed` and every set-point."""
    orders = []
    for tenth in range(count):
        autopilot.beat(mode)
        say()
        sensed = boat.sense(began_s + tenth / 10)
        boat.command(began_s + tenth / 10, Velocity() if velocity is None else velocity)
        orders += autopilot.set_points()
    return sensed, orders


def test_staying_is_a_loiter_and_off_is_a_stream_of_zeros(boat, autopilot):
    assert [order.vx for order in beats(boat, autopilot, 0.2, 5)[1]] == [0] * 3  # once armed, to begin the loiter
    beats(boat, autopilot, 0.7, 1, velocity=Velocity(1.0))
    sensed, orders = beats(boat, autopilot, 0.8, 50)
    assert [(order.type_mask, order.vx) for order in orders] == [(1511, 0)] * 3
    assert (sensed.loiter_radius_m, sensed.top_speed_m_s, sensed.run_on_s) == (3.5, 2, 5)
    assert [(o.type_mask, o.vx) for o in beats(boat, autopilot, 5.8, 50, velocity=OFF)[1]] == [(1511, 0)] * 50


def test_a_boat_told_to_stay_keeps_its_place_in_a_current(rig_of):
    boat = Boat(12, 60, lambda *_: 3, current_m_s=0.3j)
    rig = rig_of(drive={"driver": "ardupilot", "port": f"udp:127.0.0.1:{boat.port}"})
    with boat.socket:
        for tenth in range(900):
            rig.command(tenth / 10, Velocity(0.5 * (tenth < 10)))
            boat.advance(tenth / 10)
    assert 2 < max(latitude - 60 for _, latitude in boat.wake) * 111_400 < 5


# A current that is dead astern on the first lane cannot be seen until the first turn.
@pytest.mark.parametrize(("angle_rad", "most_m"), [(4.3, 2.5), (1.1, 4.0)], ids=["ahead", "astern"])
def test_a_boat_keeps_to_its_lanes_in_a_strong_current(rig_of, angle_rad, most_m):
    def clock():
        for tenth in range(2500):
            boat.advance(tenth / 10)
            yield tenth / 10

    boat = Boat(12, 60, lambda *_: 3, cmath.rect(0.45, angle_rad))
    link = {"driver": "mavlink", "port": f"udp:127.0.0.1:{boat.port}"}
    with boat.socket:
        assert drive_lanes(rig_of(pose=link, drive=link | {"driver": "ardupilot"}), clock()) < most_m


def test_a_failsafe_is_told_in_the_autopilots_words(boat, autopilot):
    beats(boat, autopilot, 0.2, 2)
    autopilot.link.statustext_send(mavlink.MAV_SEVERITY_WARNING, b"Radio Failsafe")
    assert "HOLD by itself (Radio Failsafe)" in beats(boat, autopilot, 0.4, 60, mode=HOLD)[0].drive_fault
    beats(boat, autopilot, 6.4, 2)
    assert "is in HOLD" in beats(boat, autopilot, 6.6, 2, mode=HOLD)[0].drive_fault


@pytest.mark.parametrize("chancount", [8, 0], ids=["transmitter", "gamepad"])
def test_a_pushed_throttle_stick_makes_it_loiter(boat, autopilot, chancount):
    def stick(pulse_us):
        return lambda: autopilot.link.rc_channels_send(0, chancount, 1500, 1500, pulse_us, *[0] * 15, 255)

    assert not beats(boat, autopilot, 0.2, 20, stick(1510), Velocity(1.0))[0].drive_fault
    sensed, orders = beats(boat, autopilot, 2.2, 5, stick(1700), Velocity(1.0))
    assert "stick" in sensed.drive_fault and [order.type_mask for order in orders] == [POSITION] * 3
    sensed, orders = beats(boat, autopilot, 2.7, 2, stick(0), Velocity(1.0))
    assert not sensed.drive_fault and orders[-1].vx == 1


@pytest.mark.parametrize("two_paddles", [False, True])
def test_the_steering_stick_counts_only_where_it_is_half_of_the_throttle(boat, autopilot, two_paddles):
    def steer():
        autopilot.link.rc_channels_send(0, 0, 1900, 1500, 1500, *[0] * 15, 255)

    autopilot.parameters |= {"PILOT_STEER_TYPE": int(two_paddles), "RC1_TRIM": 1500}
    assert ("stick" in beats(boat, autopilot, 0.2, 20, steer, Velocity(1.0))[0].drive_fault) == two_paddles


def test_the_fence_is_an_obstacle_ahead(boat, autopilot):
    def at_the_fence():
        autopilot.position(10, 50, 0)
        autopilot.link.fence_status_send(0, 0, 0, 0, mavlink.FENCE_MITIGATE_VEL_LIMIT)

    boat.set_frame(lambda *_: (0, 0, 0))
    sensed, _ = beats(boat, autopilot, 0.2, 3, at_the_fence, Velocity(1.0))
    assert sensed.obstacles == ((5, 0, 3),) and "fence" in sensed.warnings[0]


@pytest.mark.parametrize("remaining", [100, -1])
def test_a_half_full_pack_reads_half(boat, autopilot, remaining):
    autopilot.parameters["BATT_LOW_VOLT"] = 14
    beats(boat, autopilot, 0.2, 20)
    autopilot.link.sys_status_send(0, 0, 0, 0, 15400, 0, remaining, 0, 0, 0, 0, 0, 0)
    assert boat.sense(2.2).battery_share == pytest.approx(0.5)


def test_the_error_follows_the_fix_and_the_autopilot_tells_the_date(rig_of, autopilot):
    rig = rig_of(pose={"driver": "mavlink", "port": f"udp:127.0.0.1:{autopilot.port}", "error_m": 0.1})
    errors_m = []
    rig.sense(0)
    for fix_type in (6, 5, 3):
        autopilot.beat()
        autopilot.position(10, 50, 0, fix_type)
        autopilot.link.system_time_send(1_800_000_000_000_000, 0)
        errors_m.append((sensed := rig.sense(0)).pose_error_m)
    assert errors_m == [0.1, 1.0, 2.5] and sensed.utc_s == 1.8e9


def test_deep_water_and_a_quiet_sounder_let_it_drive_on_and_name_the_limit(boat, autopilot):
    sensed, _ = beats(
        boat, autopilot, 0.2, 2, lambda: autopilot.link.distance_sensor_send(0, 20, 700, 900, 1, 0, 25, 0)
    )
    assert "RNGFND1_MAX" in sensed.warnings[0]
    assert not beats(boat, autopilot, 0.4, 200)[0].sensor_fault
    advice = " ".join(text for device in boat.devices for text in device.state.advice)
    assert all(name in advice for name in ("RNGFND1_MAX", "FS_ACTION", "BATT_LOW_VOLT", "LOIT")) and "GCS" not in advice


def test_the_second_receiver_counts_only_while_the_first_has_no_fix(rig_of, autopilot):
    rig = rig_of(pose={"driver": "mavlink", "port": f"udp:127.0.0.1:{autopilot.port}", "error_m": 0.1})
    rig.sense(0)
    errors_m = []
    for first, second in ((1, 6), (3, 6), (6, 3), (1, 1)):
        autopilot.beat()
        autopilot.link.gps2_raw_send(0, second, 0, 0, 0, 0, 0, 0, 0, 9, 0, 0)
        autopilot.position(10, 50, 0, first)
        sensed = rig.sense(0)
        errors_m.append(rig.located and sensed.pose_error_m)
    assert errors_m == [0.1, 2.5, 0.1, None]


@pytest.mark.parametrize(
    ("minor", "action", "advice"),
    [(6, 2, "FS_ACTION = 1"), (7, 2, "FS_ACTION = 6"), (6, 6, "does nothing"), (7, 6, "")],
)
def test_the_failsafe_that_is_advised_is_one_that_the_firmware_has(boat, autopilot, minor, action, advice):
    autopilot.parameters["FS_ACTION"] = action
    autopilot.link.autopilot_version_send(0, 4 << 24 | minor << 16, 0, 0, 0, *[bytes(8)] * 3, 0, 0, 0)
    beats(boat, autopilot, 0.2, 20)
    said = [text for text in boat.drive.state.advice if "FS_ACTION" in text]
    assert len(said) == bool(advice) and all(advice in text for text in said)
