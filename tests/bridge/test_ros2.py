"""Against a real rclpy and Fast DDS. ROS_PYTHON names a Python of this one's version that has them."""

import os
import subprocess
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from brokers import wait_for
from emulated.fleet import Fleet
from fieldswarm.desktop.runs.folder import read_run

TESTS = Path(__file__).parents[1]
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


@pytest.fixture
def python():
    return os.environ.get("ROS_PYTHON") or pytest.skip("ROS_PYTHON does not name a Python with rclpy")


def ros_environment(folder, domain):
    """ROS's Python finds fieldswarm, and what it lacks of its dependencies, among this Python's packages."""
    (folder / "sitecustomize.py").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})")
    (profile := folder / "dds.xml").write_text(ON_LOOPBACK)
    return os.environ | {
        "PYTHONPATH": os.pathsep.join([str(folder), str(TESTS), os.environ.get("PYTHONPATH", "")]),
        "RMW_IMPLEMENTATION": "rmw_fastrtps_cpp",
        "FASTDDS_DEFAULT_PROFILES_FILE": str(profile),
        "FASTRTPS_DEFAULT_PROFILES_FILE": str(profile),  # before Kilted
        "ROS_AUTOMATIC_DISCOVERY_RANGE": "SYSTEM_DEFAULT",
        "ROS_DOMAIN_ID": str(domain),
        "ROS_LOG_DIR": str(folder),
    }


def test_the_drivers(python, tmp_path):
    options = "-n0", "-q", "-p", "no:cacheprovider", "--noconftest", f"--basetemp={tmp_path / 'cases'}"
    command = [python, "-m", "pytest", *options, TESTS / "bridge/ros_cases.py"]
    subprocess.run(command, env=ros_environment(tmp_path, 81), check=True)


def test_a_ros_rover_surveys_round_what_its_scanner_sees_and_comes_home(python, mosquitto, tmp_path):
    start = 1 + 1j
    barrel = 3 + 1j
    barrel_m = 0.3
    radius_m = 0.2
    speedup = 3
    environment = ros_environment(tmp_path, 84)
    ros = {"driver": "ros2"}
    tables = {
        "sensor": ros | {"topic": "/temperature", "field": "temperature"},
        "pose": ros | {"scan_topic": "/scan", "error_m": 0.02},
        "drive": ros | {"run_on_s": 0.5},
    }
    command = [python, TESTS / "emulated/ros_rover.py", *map(str, (start, barrel, barrel_m, speedup))]
    with Fleet(mosquitto, tmp_path, None, speedup) as fleet, (tmp_path / "places").open("w") as log:
        fleet.callback(fleet.enter_context(subprocess.Popen(command, env=environment, stdout=log)).kill)
        fleet.launch("rover", tables, environment=environment, python=python)
        fleet.start(
            {
                "mission": {"duration_s": 60},
                "area": {"size_m": [6, 3]},
                "fleet": {"drive": "differential", "speed_m_s": 0.5, "radius_m": radius_m},
                "sensor": {"period_s": 0.5},
            }
        )
        wait_for(lambda: fleet.all_in("done"), 90)
        samples = read_run(fleet.export()).samples
    places = np.loadtxt(tmp_path / "places", complex)
    assert abs(places - barrel).min() > barrel_m + radius_m and places.real.max() > barrel.real
    assert abs(places[-1] - start) < 4 * radius_m
    assert len(samples) > 40 and np.median(abs(samples.values - 10 - samples.points @ [1, 2])) < 0.1
