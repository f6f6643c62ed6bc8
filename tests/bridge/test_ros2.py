"""Against a real rclpy and Fast DDS. ROS_PYTHON names a Python that has them, and fieldswarm's dependencies."""

import json
import math
import os
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
ON_LOOPBACK = """<profiles xmlns="http://www.eprosima.com">
<transport_descriptors><transport_descriptor>
  <transport_id>loopback</transport_id><type>UDPv4</type>
  <interfaceWhiteList><address>127.0.0.1</address></interfaceWhiteList>
  <maxInitialPeersRange>12</maxInitialPeersRange>
</transport_descriptor></transport_descriptors>
<participant profile_name="all" is_default_profile="true"><rtps>
  <userTransports><transport_id>loopback</transport_id></userTransports>
  <useBuiltinTransports>false</useBuiltinTransports>
  <builtin>
    <metatrafficUnicastLocatorList><locator><udpv4><address>127.0.0.1</address></udpv4></locator>
    </metatrafficUnicastLocatorList>
    <initialPeersList><locator><udpv4><address>127.0.0.1</address></udpv4></locator></initialPeersList>
  </builtin>
</rtps></participant></profiles>"""


@pytest.mark.parametrize(
    ("domain", "source", "twist"), [(81, "/odom", "Twist"), (82, "/pose", "TwistStamped"), (83, "/fix", "Twist")]
)
def test_a_ros_rover_needs_no_code(tmp_path, domain, source, twist):
    if not (python := os.environ.get("ROS_PYTHON")):
        pytest.skip("ROS_PYTHON does not name a Python with rclpy")
    (profile := tmp_path / "dds.xml").write_text(ON_LOOPBACK)
    environment = os.environ | {
        "PYTHONPATH": os.pathsep.join([str(ROOT / "firmware_bridge"), os.environ.get("PYTHONPATH", "")]),
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
        "FASTDDS_DEFAULT_PROFILES_FILE": str(profile),
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(profile),  # before Kilted
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_DOMAIN_ID": str(domain),
        "ROS_LOG_DIR": str(tmp_path),
    }
    command = [python, ROOT / "tests/emulated/ros_base.py", source, twist]
    seen = json.loads(subprocess.check_output(command, env=environment, timeout=90).splitlines()[-1])
    sensed, readings = seen["sensed"], seen["readings"]
    assert sensed["pose"][1:] == pytest.approx([3, 4, math.pi / 2]) and sensed["battery_share"] == 0.5
    assert sensed["obstacles"] == [pytest.approx([3, 5.2, 0.14], abs=0.01)]
    assert (readings["field"][1], readings["cell"][1]) == (5, 3.75) and readings["field"][5] == pytest.approx([0, 3, 4])
    assert "it has header, voltage" in sensed["warnings"][0]
    assert (seen["driven"], seen["last"]) == ([0.25, -0.5], 0)
