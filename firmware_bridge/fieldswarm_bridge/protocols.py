"""What a driver implements. No call may block; times are on the clock that `now_s` is read from."""

from typing import NamedTuple, Protocol


class Reading(NamedTuple):
    time_s: float
    value: float
    offset_m: tuple[float, float] = (0.0, 0.0)  # from the robot to what was read, along the area's x and y


class Pose(NamedTuple):
    time_s: float
    x_m: float
    y_m: float
    heading_rad: float  # anticlockwise from the x axis


class Velocity(NamedTuple):
    """In the robot's own frame. A differential drive is never asked to move left."""

    forward_m_s: float = 0.0
    left_m_s: float = 0.0
    turn_rad_s: float = 0.0  # anticlockwise


class Sensed(NamedTuple):
    """All that the devices have to say in one control period."""

    pose: Pose | None  # the newest, in the area's frame
    readings: tuple[Reading, ...] = ()  # each given once, with lag and mounting offset allowed for
    battery_share: float | None = None
    sensor_fault: str = ""  # why there are no readings; peers then take over the robot's work
    drive_fault: str = ""  # why the robot cannot be driven, such as a pilot in control


class Sensor(Protocol):
    def read(self, now_s: float) -> list[Reading]: ...

    def close(self) -> None: ...


class PoseSource(Protocol):
    def locate(self, now_s: float) -> Pose | None: ...

    def close(self) -> None: ...


class Drive(Protocol):
    run_on_s: float  # how long it keeps moving once commands stop

    def command(self, now_s: float, velocity: Velocity) -> None: ...

    def close(self) -> None: ...
