"""What a driver implements. Times are on the clock that `now_s` is read from.

Each driver runs on a thread of its own, so a slow call delays only its own data. One that raises is closed, and
opened again a second later. Besides its methods it may have any of the attributes of `DriverState`.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple, Protocol

# The worst error of each kind of GNSS fix.
RTK_FIXED_M = 0.02
RTK_FLOAT_M = 1.0
PLAIN_FIX_M = 2.5
MAX_OBSTACLE_AGE_S = 1.0


def worst_error_m(deviation_m: float) -> float:
    """From a source's own estimate. It is rounded, since each change makes the robot review its margins."""
    return round(2 * deviation_m, 1 if deviation_m < 0.5 else 0)


class Reading(NamedTuple):
    time_s: float
    value: float  # NaN if the sensor answered and had none, like a sounder without an echo
    offset_m: tuple[float, float] = (0.0, 0.0)  # from the robot to what was read, along the area's x and y
    channel: str = ""  # what was read, such as "depth"; empty for the mission's first channel
    confidence: float = math.nan  # the sensor's own, from 0 to 1
    vector: tuple[float, float, float] | None = None  # of a sensor with three axes: along the area's x and y, and up


class VectorReading(NamedTuple):
    """Three axes, which the rig calibrates and turns into the area's frame."""

    time_s: float
    vector: tuple[float, ...]
    channel: str = ""
    confidence: float = math.nan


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


class Obstacle(NamedTuple):
    time_s: float
    x_m: float
    y_m: float
    radius_m: float
    relative: bool = True  # x is forward and y left of the robot's centre; otherwise they are the area's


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
    warnings: tuple[str, ...] = ()  # what the operator should know, and is no reason to halt
    over_ground: bool = False  # the drive holds its forward speed over the ground, and not through the water


class DriverState(NamedTuple):
    """A driver's optional attributes, with their defaults. They are read after each call."""

    fault: str = ""  # why it cannot work just now
    warning: str = ""
    advice: Sequence[str] = ()  # settings to change, which `check` prints
    timeout_s: float = math.inf  # a sensor or pose source that is silent for this long is opened again
    utc_offset_s: float | None = None  # UTC less `now_s`
    obstacles: Sequence[Obstacle] = ()  # the latest that it saw
    # A sensor's:
    channels: Sequence[str] = ()  # the names that it gives its readings, the main one first
    # A pose source's:
    error_m: float = 0.0  # its usual worst error, unless robot.toml states one
    fix_error_m: float = 0.0  # what the present fix can be no better than, whatever is stated
    # A drive's:
    run_on_s: float | None = None
    holonomic: bool = True  # whether it can move sideways
    battery_share: float | None = None  # from 0 to 1
    loiter_radius_m: float | None = None
    top_speed_m_s: float | None = None
    over_ground: bool = False


class Sensor(Protocol):
    def read(self, now_s: float) -> Sequence[Reading | VectorReading]: ...

    def close(self) -> None: ...


class PoseSource(Protocol):
    def locate(self, now_s: float) -> Pose | Fix | None: ...

    def close(self) -> None: ...


class Drive(Protocol):
    """It may also have `poll(now_s)`, which is called once a control period."""

    run_on_s: float  # how long it keeps moving once commands stop

    def command(self, now_s: float, velocity: Velocity) -> None: ...

    def close(self) -> None: ...


class DeviceError(Exception):
    """A device misbehaves. The message gives the cure."""
