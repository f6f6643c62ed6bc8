"""Finds a driver by the name that robot.toml gives it."""

import pkgutil
from typing import Any

BUILT_IN = {
    "sensor": {
        "rm3100": "rm3100:Rm3100",
        "mmc5983ma": "mmc5983ma:Mmc5983ma",
        "ads1115": "ads1115:Ads1115",
        "xsens": "xsens:Xsens",
        "nmea": "nmea:NmeaDepth",
        "mavlink": "mavlink:MavlinkValue",
        "mqtt": "mqtt:MqttSensor",
    },
    "pose": {
        "vicon": "vicon:Vicon",
        "nmea": "nmea:NmeaPose",
        "mavlink": "mavlink:MavlinkPose",
        "mqtt": "mqtt:MqttPose",
    },
    "drive": {
        "motor-board": "motor_board:MotorBoard",
        "ardupilot": "ardupilot:ArduPilotRover",
        "mqtt": "mqtt:MqttDrive",
    },
}


def find_driver(role: str, name: str) -> Any:
    """The class for a built-in name, or for `package.module:Class`."""
    built_in = BUILT_IN[role].get(name.lower())
    return pkgutil.resolve_name(f"fieldswarm_bridge.devices.{built_in}" if built_in else name)
