"""What a driver implements. No call may block; times are on the clock that `now_s` is read from.

A driver that raises is closed, and opened again a second later. It may also have any of these:
    fault: str                    why it cannot work just now, or ""
    timeout_s: float              a sensor or pose source that is silent for this long is opened again
    error_m: float                a pose source's usual worst error
    holonomic: bool               whether a drive can move sideways
    battery_share: float | None   a drive's charge, from 0 to 1
    poll(now_s)                   called on a drive once a control period, before those are read
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol


class Reading(NamedTuple):
    time_s: float
    value: float  # NaN if the sensor answered and had none, like a sounder without an echo
    offset_m: tuple[float, float] = (0.0, 0.0)  # from the robot to what was read, along the area's x and y
    channel: str = ""  # what was read, such as "depth"; empty for the mission's first channel
    confidence: float = math.nan  # the sensor's own, from 0 to 1
    vector: tuple[float, float, float] | None = None  # of a sensor with three axes: along the area's x and y, and up


class VectorReading(NamedTuple):
    """Three axes, which the rig calibrates and reduces to one value."""

    time_s: float
    vector: tuple[float, ...]


class Fix(NamedTuple):
    """A pose on the Earth, which the rig brings into the area's frame."""

    time_s: float
    longitude_deg: float
    latitude_deg: float
    bearing_deg: float  # clockwise from true north


class Pose(NamedTuple):
    time_s: float
    x_m: float
    y_m: float
    heading_rad: float  # anticlockwise from the x axis


class Velocity(NamedTuple):
    """In the robot's own frame. A differential drive is never asked to move left. Zero means "stay here"."""

    forward_m_s: float = 0.0
    left_m_s: float = 0.0
    turn_rad_s: float = 0.0  # anticlockwise

    @property
    def off(self) -> bool:
        """Whether the motors are to be off, so that a boat drifts instead of keeping its place."""
        return self is OFF


OFF = Velocity()  # equal to any zero velocity, so a drive that cannot tell them apart just stops


class Sensed(NamedTuple):
    """All that the devices have to say in one control period."""

    pose: Pose | None  # the newest, in the area's frame
    readings: tuple[Reading, ...] = ()  # each given once, with lag and mounting offset allowed for
    battery_share: float | None = None
    sensor_fault: str = ""  # why there are no readings; peers then take over the robot's work
    drive_fault: str = ""  # why the robot cannot be driven, such as a pilot in control
    utc_s: float | None = None  # now, in seconds since 1970, if GNSS has told it
    pose_error_m: float = 0.0  # the worst error of the present fix
    run_on_s: float = 0.0  # how long the robot may keep moving after its host dies
    loiter_radius_m: float | None = None  # within which the drive keeps its place by itself, when told zero
    top_speed_m_s: float | None = None  # if the drive caps it
    obstacles: tuple[tuple[float, float, float], ...] = ()  # x, y and radius of each that is seen now


class Sensor(Protocol):
    def read(self, now_s: float) -> Sequence[Reading | VectorReading]: ...

    def close(self) -> None: ...


class PoseSource(Protocol):
    def locate(self, now_s: float) -> Pose | Fix | None: ...

    def close(self) -> None: ...


class Drive(Protocol):
    run_on_s: float  # how long it keeps moving once commands stop

    def command(self, now_s: float, velocity: Velocity) -> None: ...

    def close(self) -> None: ...


class DeviceError(Exception):
    """A device misbehaves. The message gives the cure."""
