"""A route as the mission files of QGroundControl and Mission Planner."""

import math
from pathlib import Path

import msgspec

from fieldswarm.arrays import Floats

MOST_ITEMS = 650  # that most of ArduPilot's boards hold
_WAYPOINT = 16  # MAV_CMD
_CHANGE_SPEED = 178
_ABOVE_SEA = 0  # MAV_FRAME
_NO_PLACE = 2
_ABOVE_HOME = 3
_GROUND_SPEED = 1
_SAME_THROTTLE = -1
_ARDUPILOT = 3  # MAV_AUTOPILOT
_ROVER = 10  # MAV_TYPE
_BOAT = 11


def write_missions(degrees: Floats, speed_m_s: float, boat: bool, stem: Path) -> None:
    """The way home is part of the route, since a return to launch would run straight across the land."""
    places = degrees[:, ::-1].round(8).tolist()
    items = [(_ABOVE_HOME, _WAYPOINT, [0, 0, 0, 0, *place, 0]) for place in places]
    # ArduPilot Rover ignores a change of speed that comes before its first waypoint.
    items.insert(1, (_NO_PLACE, _CHANGE_SPEED, [_GROUND_SPEED, speed_m_s, _SAME_THROTTLE, 0, 0, 0, 0]))

    home = _ABOVE_SEA, _WAYPOINT, [0, 0, 0, 0, *places[0], 0]
    lines = ["QGC WPL 110"]
    for number, (frame, command, values) in enumerate([home, *items]):
        cells = [number, int(not number), frame, command, *(f"{value:.8f}" for value in values), 1]
        lines.append("\t".join(map(str, cells)))
    stem.with_suffix(".waypoints").write_text("\n".join(lines) + "\n", encoding="ascii")

    mission = {
        "version": 2,
        "firmwareType": _ARDUPILOT,
        "vehicleType": _BOAT if boat else _ROVER,
        # Mission Planner reads these two as whole numbers. An item sets the speed that is driven.
        "cruiseSpeed": math.ceil(speed_m_s),
        "hoverSpeed": math.ceil(speed_m_s),
        "plannedHomePosition": [*places[0], 0],
        "items": [
            {
                "type": "SimpleItem",
                "doJumpId": number,
                "frame": frame,
                "command": command,
                "params": values,
                "autoContinue": True,
            }
            for number, (frame, command, values) in enumerate(items, 1)
        ],
    }
    plan = {
        "fileType": "Plan",
        "version": 1,
        "groundStation": "fieldswarm",
        "mission": mission,
        "geoFence": {"version": 2, "circles": [], "polygons": []},
        "rallyPoints": {"version": 2, "points": []},
    }
    stem.with_suffix(".plan").write_bytes(msgspec.json.format(msgspec.json.encode(plan)) + b"\n")
