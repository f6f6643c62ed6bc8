import json
import math
import queue
import time

import pytest
from paho.mqtt.client import CallbackAPIVersion, Client

from brokers import Mosquitto, wait_for
from fieldswarm_bridge.protocols import Fix, Velocity


@pytest.fixture
def base(program, tmp_path, rig_of):
    """A rig on MQTT, its broker, and the client of the robot's base."""
    with Mosquitto(program("mosquitto"), tmp_path) as broker:
        client = Client(CallbackAPIVersion.VERSION2)
        client.connect("127.0.0.1", broker.port)
        client.loop_start()
        client.publish("value", '{"value": 666}', 1, retain=True).wait_for_publish(5)
        rig = rig_of(*({"driver": "mqtt", "url": broker.url, "topic": topic} for topic in ("value", "pose", "go")))
        wait_for(lambda: not any((*rig.sense(0)[3:5], rig.pose.fault)))
        yield rig, broker, client
        client.disconnect()


def repeated(client, topic, payload, condition):
    """The rig may not have subscribed yet."""
    return wait_for(lambda: client.publish(topic, payload) and condition())


def test_readings_and_poses_are_fresh_or_refused(base):
    rig, _, client = base
    readings = repeated(client, "value", '{"value": [3, 0, 4], "age_s": 0.5}', lambda: rig.sense(0).readings)
    assert readings[0][:2] == (-0.5, 5)
    repeated(client, "value", '{"value": "deep"}', lambda: "$.value" in rig.sense(0).sensor_fault)
    fix = '{"latitude_deg": 50, "longitude_deg": 10, "bearing_deg": 90}'
    assert repeated(client, "pose", fix, lambda: rig.sense(0) and rig.located) == Fix(0, 10, 50, 90)
    repeated(client, "pose", fix.replace("50", "0").replace("10", "0"), lambda: rig.sense(0) and not rig.located)


@pytest.mark.parametrize("value", ['{"depth": 3, "pH": 7, "oxygen": 9, "turbidity": null}', "[3, 7, 9]"])
def test_three_channels_in_one_message(base, value):
    rig, _, client = base
    rig.set_channels(["depth", "pH", "oxygen"])
    readings = repeated(client, "value", f'{{"value": {value}, "confidence": 0.5}}', lambda: rig.sense(0).readings)
    found = {(reading.channel.lower(), reading.value, reading.confidence) for reading in readings}
    assert found == {("depth", 3, 0.5), ("ph", 7, 0.5), ("oxygen", 9, 0.5)}


def test_obstacles_come_in_the_areas_frame_and_lapse(base):
    rig, _, client = base
    seen = [{"forward_m": 2, "left_m": 1, "radius_m": 0.5}, {"x_m": 7, "y_m": 8, "radius_m": 1}]
    pose = json.dumps({"x_m": 10, "y_m": 20, "heading_rad": math.pi / 2, "obstacles": seen})
    near, far = repeated(client, "pose", pose, lambda: rig.sense(0).obstacles)
    assert near == pytest.approx((9, 22, 0.5)) and far == (7, 8, 1)
    assert rig.sense(2).obstacles == ()


def test_a_velocity_expires_and_closing_sends_zero(base):
    rig, _, client = base
    orders = queue.Queue()
    client.on_message = lambda _client, _data, message: orders.put(json.loads(message.payload))
    client.subscribe("go")
    sent_s = time.time()
    wait_for(lambda: rig.command(0, Velocity(0.5, 0, -0.1)) or not orders.empty())
    first = orders.get()
    assert (first["forward_m_s"], first["turn_rad_s"], first["valid_for_s"]) == (0.5, -0.1, 0.3)
    assert sent_s < first["expires_unix_s"] <= time.time() + 0.3
    rig.close()
    wait_for(lambda: orders.get(timeout=5)["motors_off"])


def test_a_silent_base_and_a_lost_broker_are_faults(base):
    rig, broker, client = base
    assert repeated(client, "go/status", '{"battery_share": 0.4}', lambda: rig.sense(0).battery_share) == 0.4
    assert "silent" in rig.sense(4).drive_fault
    broker.kill()
    wait_for(lambda: "no connection" in rig.sense(4).drive_fault)


def test_a_status_that_cannot_be_read_is_a_fault(base):
    rig, _, client = base
    repeated(client, "go/status", '{"battery_share": 80}', lambda: "battery_share" in rig.sense(0).drive_fault)
    repeated(client, "go/status", '{"fault": "bumper"}', lambda: rig.sense(0).drive_fault == "bumper")
    repeated(client, "go/status", '{"fault": null}', lambda: not rig.sense(0).drive_fault)
