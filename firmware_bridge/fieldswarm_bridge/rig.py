"""A robot's sensors, pose source and drive, as one thing that neither raises nor blocks."""

import cmath
import inspect
import math
from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Annotated, Any, Generic, Literal, TypeVar

import msgspec

from fieldswarm_bridge.calibration import Calibration
from fieldswarm_bridge.drivers import STARTING, Device, find_driver
from fieldswarm_bridge.feeds import drain
from fieldswarm_bridge.guard import DriveGuard
from fieldswarm_bridge.protocols import (
    MAX_OBSTACLE_AGE_S,
    OFF,
    DeviceError,
    Fix,
    Pose,
    Reading,
    Sensed,
    VectorReading,
    Velocity,
)

# (longitude, latitude, bearing in degrees) to (x, y, heading in radians)
Project = Callable[[float, float, float], tuple[float, float, float]]
Table = Mapping[str, Any]

MAX_BLANK_S = 60.0  # a sounder loses the bottom over weed or a hole, and finds it again only by driving on
MAX_OBSTACLES = 64
_POSES_KEPT = 1024  # enough for the longest lag
_MAX_AGE_S = 3600.0  # of a reading or a pose; beyond it the driver has read another clock
_AXES = {"forward": (0, 1), "back": (0, -1), "left": (1, 1), "right": (1, -1), "up": (2, 1), "down": (2, -1)}
_Axis = Literal["forward", "back", "left", "right", "up", "down"]
_Lever = Annotated[float, msgspec.Meta(ge=-100, le=100)]


class Mount(msgspec.Struct, frozen=True, kw_only=True):
    """The keys of a device's table that the rig reads. The other keys go to the driver."""

    driver: str


class _InputMount(Mount, frozen=True, kw_only=True):
    lag_s: Annotated[float, msgspec.Meta(ge=0, le=30)] = 0.0  # how old a measurement is when it arrives
    offset_m: tuple[_Lever, _Lever] = (0.0, 0.0)  # forward and left of the robot's centre
    timeout_s: Annotated[float, msgspec.Meta(gt=0)] | None = None  # the driver's own if left out


class SensorMount(_InputMount, frozen=True, kw_only=True):
    name: Annotated[str, msgspec.Meta(max_length=100)] = ""  # the channel of its main reading
    optional: bool = False  # the robot works on when it fails
    component: Literal["magnitude", "x", "y", "z"] = "magnitude"
    axes: tuple[_Axis, _Axis, _Axis] = ("forward", "left", "up")  # where its x, y and z point on the robot
    calibration: Calibration = msgspec.field(default_factory=Calibration)  # of its main reading

    def __post_init__(self) -> None:
        if len({_AXES[axis][0] for axis in self.axes}) < 3:
            raise ValueError('`axes` must be at right angles, such as ["forward", "right", "down"]')


class PoseMount(_InputMount, frozen=True, kw_only=True):
    error_m: Annotated[float, msgspec.Meta(ge=0, le=100)] | None = None  # the driver's own if left out


class DriveMount(Mount, frozen=True, kw_only=True):
    run_on_s: Annotated[float, msgspec.Meta(ge=0, le=60)] = 0.0  # counts only where it exceeds the driver's own


MOUNTS: dict[str, type[Mount]] = {"sensor": SensorMount, "pose": PoseMount, "drive": DriveMount}
M = TypeVar("M", bound=Mount)


class Mounted(Device, Generic[M]):
    def __init__(self, role: str, mount: type[M], table: Table, robot_name: str = "") -> None:
        self.mount = msgspec.convert(dict(table), mount, from_attributes=True)
        kind = find_driver(role, self.mount.driver)
        parameters = inspect.signature(kind).parameters
        shared = {"name"} & set(parameters)
        options = {key: value for key, value in table.items() if key not in mount.__struct_fields__ or key in shared}
        if "robot_name" in parameters:
            options.setdefault("robot_name", robot_name)
        super().__init__(role, kind, options, getattr(self.mount, "timeout_s", math.inf))


class MountedSensor(Mounted[SensorMount]):
    def __init__(self, table: Table) -> None:
        super().__init__("sensor", SensorMount, table)
        self.name = self.mount.name or self.mount.driver
        self._inbox: deque[Reading | VectorReading] = deque()
        self._blank_since_s: float | None = None
        self.has_read = False

    def read(self, now_s: float) -> list[Reading | VectorReading]:
        """As the driver gave them."""
        self.call(now_s, self._read)
        return drain(self._inbox)

    def fault_at(self, now_s: float) -> str:
        if self._blank_since_s is not None and now_s - self._blank_since_s > MAX_BLANK_S:
            cure = self.state.warning or "check its probe and its range"
            return self.fault or f"it has answered without a value for over {MAX_BLANK_S:g} s; {cure}"
        return self.fault

    def is_main(self, reading: Reading | VectorReading) -> bool:
        return reading.channel in ("", *self.state.channels[:1])

    def _read(self, driver: Any, now_s: float) -> bool:
        readings = list(driver.read(now_s))
        has_values = []
        for reading in readings:
            _check_clock(now_s, reading.time_s)
            has_value = math.isfinite(sum(reading.vector) if isinstance(reading, VectorReading) else reading.value)
            if has_value:
                self._inbox.append(reading)
            if self.is_main(reading) or not self.state.channels:
                has_values.append(has_value)
        if any(has_values):
            self._blank_since_s = None
            self.has_read = True
        elif has_values and self._blank_since_s is None:
            self._blank_since_s = now_s
        return bool(has_values)


class Rig:
    def __init__(self, sensor: Table | Sequence[Table], pose: Table, drive: Table, robot_name: str = "") -> None:
        """The arguments are those of robot.toml."""
        self.sensors = [MountedSensor(table) for table in ([sensor] if isinstance(sensor, Mapping) else sensor)]
        self.pose = Mounted("pose", PoseMount, pose)
        self.drive = Mounted("drive", DriveMount, drive, robot_name)
        self.devices: list[Device] = [self.drive, self.pose, *self.sensors]
        self.located: Pose | Fix | None = None  # the newest, as the source gave it
        self._project: Project | None = None
        self._area_is_local = False
        self._channels: list[str] = []
        self._poses: deque[Pose] = deque(maxlen=_POSES_KEPT)
        self._guard = DriveGuard()

    @property
    def run_on_s(self) -> float:
        """How long the robot may keep moving after its host dies."""
        return max(self.drive.mount.run_on_s, self.drive.state.run_on_s or 0.0)

    @property
    def pose_error_m(self) -> float:
        """With the best fix. `Sensed` has that of the present one."""
        stated_m = self.pose.mount.error_m
        return self.pose.state.error_m if stated_m is None else stated_m

    def set_frame(self, project: Project | None) -> None:
        """Say how fixes map into the mission's area; None if it has no place on the Earth."""
        self._project = project
        self._area_is_local = project is None
        self._poses.clear()

    def set_channels(self, names: Sequence[str]) -> None:
        """Say what the mission calls the readings that it wants, apart from those with a direction."""
        self._channels = [name.casefold() for name in names]

    def sense(self, now_s: float) -> Sensed:
        self.pose.call(now_s, self._locate)
        if self.pose.fault:
            self.located = None
        pose = self._update_pose(self.located)
        readings = [r for sensor in self.sensors for raw in sensor.read(now_s) for r in self._corrected(sensor, raw)]
        self.drive.call(now_s, self._poll)
        faults: list[str] = []
        warnings = [device.state.warning for device in self.devices]
        warnings += [f"no pose: {self.pose.fault}"] if self.pose.fault not in ("", STARTING) else []
        for sensor in self.sensors:
            if fault := sensor.fault_at(now_s):
                named = f"{sensor.name}: {fault}" if len(self.sensors) > 1 else fault
                (warnings if sensor.mount.optional else faults).append(named)
        drive = self.drive.state
        clocks = (device.state.utc_offset_s for device in self.devices)
        return Sensed(
            pose,
            tuple(readings),
            drive.battery_share,
            sensor_fault=faults[0] if faults else "",
            drive_fault=self._drive_fault(now_s),
            utc_s=next((now_s + offset_s for offset_s in clocks if offset_s is not None), None),
            pose_error_m=max(self.pose_error_m, self.pose.state.fix_error_m),
            run_on_s=self.run_on_s,
            loiter_radius_m=drive.loiter_radius_m,
            top_speed_m_s=drive.top_speed_m_s,
            obstacles=tuple(self._obstacles(now_s))[:MAX_OBSTACLES],
            warnings=tuple(filter(None, warnings)),
            over_ground=bool(drive.over_ground),
        )

    def command(self, now_s: float, velocity: Velocity) -> None:
        self._guard.allow(now_s, velocity, self.drive.state.holonomic)
        self.drive.call(now_s, self._steer)

    def close(self) -> None:
        """Stop the motors, and let go of every device."""
        if math.isfinite(self._guard.commanded_s):
            self.command(self._guard.commanded_s, OFF)
        self._guard.commanded_s = -math.inf
        for device in self.devices:
            device.close()

    def _drive_fault(self, now_s: float) -> str:
        if self._area_is_local and isinstance(self.located, Fix):
            return "the pose is a latitude and longitude, but the area has none; use a boundary or a GeoTIFF"
        return self.drive.fault or self._guard.fault(now_s)

    # These three run on their device's thread.

    def _locate(self, source: Any, now_s: float) -> bool:
        located = source.locate(now_s)
        if located is None or located == self.located or not math.isfinite(sum(located)):
            return False
        _check_clock(now_s, located[0])
        self.located = (Fix if isinstance(located, Fix) else Pose)(*map(float, located))
        return True

    def _poll(self, drive: Any, now_s: float) -> bool:
        if not (hasattr(drive, "run_on_s") or self.drive.mount.run_on_s):
            raise DeviceError("nothing says how long it moves once commands stop; set `run_on_s` in [drive]")
        if hasattr(drive, "poll"):
            drive.poll(now_s)
        return True

    def _steer(self, drive: Any, now_s: float) -> bool:
        drive.command(now_s, self._guard.velocity)  # the newest, even if this call had to wait
        return True

    def _update_pose(self, located: Pose | Fix | None) -> Pose | None:
        """The pose of the robot's centre, in the area's frame."""
        if located:
            self._guard.see(located[1:])
        if isinstance(located, Fix):
            located = Pose(located.time_s, *self._project(*located[1:])) if self._project else None
        if located is None:
            return None
        east_m, north_m = _turned(self.pose.mount.offset_m, located.heading_rad)
        pose = Pose(located.time_s - self.pose.mount.lag_s, located.x_m - east_m, located.y_m - north_m, located[3])
        if not (self._poses and self._poses[-1].time_s == pose.time_s):
            self._poses.append(pose)
        return pose

    def _corrected(self, sensor: MountedSensor, raw: Reading | VectorReading) -> list[Reading]:
        mount = sensor.mount
        main = sensor.is_main(raw)
        calibration = mount.calibration if main else Calibration()
        time_s = float(raw.time_s) - mount.lag_s
        channel = mount.name if main and mount.name else raw.channel
        wanted = self._channels
        alone = len(self.sensors) == 1 and not mount.name
        if main and alone and len(wanted) <= 1 and not set(wanted) & set(sensor.state.channels):
            channel = ""  # a mission may call its only channel anything
        heading_rad = self._pose_at(time_s).heading_rad
        reading = Reading(time_s, math.nan, _turned(mount.offset_m, heading_rad), channel, float(raw.confidence))
        if isinstance(raw, Reading):
            offset_m = float(reading.offset_m[0] + raw.offset_m[0]), float(reading.offset_m[1] + raw.offset_m[1])
            value = calibration.gain * float(raw.value) + calibration.bias
            return [reading._replace(value=value, offset_m=offset_m, vector=raw.vector)]
        if alone and not channel and len(raw.vector) == len(wanted):  # one number for each channel
            return [reading._replace(value=float(v), channel=name) for v, name in zip(raw.vector, wanted, strict=True)]
        if len(raw.vector) != 3:
            return []
        vector = calibration.correct(raw.vector)
        body = [0.0, 0.0, 0.0]
        for part, (axis, sign) in zip(vector, map(_AXES.__getitem__, mount.axes), strict=True):
            body[axis] = calibration.gain * sign * part
        value = math.hypot(*vector) if mount.component == "magnitude" else vector["xyz".index(mount.component)]
        turned = *_turned((body[0], body[1]), heading_rad), body[2]
        return [reading._replace(value=calibration.gain * value + calibration.bias, vector=turned)]

    def _obstacles(self, now_s: float) -> Iterator[tuple[float, float, float]]:
        for device in self.devices:
            for time_s, x_m, y_m, radius_m, relative in device.state.obstacles:
                if now_s - time_s <= MAX_OBSTACLE_AGE_S and math.isfinite(x_m + y_m + radius_m) and self._poses:
                    pose = self._pose_at(time_s) if relative else Pose(time_s, 0.0, 0.0, 0.0)
                    east_m, north_m = _turned((x_m, y_m), pose.heading_rad)
                    yield pose.x_m + east_m, pose.y_m + north_m, float(radius_m)

    def _pose_at(self, time_s: float) -> Pose:
        later = None
        for pose in reversed(self._poses):
            if pose.time_s <= time_s:
                if later is None:
                    return pose
                share = (time_s - pose.time_s) / (later.time_s - pose.time_s)
                turn_rad = math.remainder(later.heading_rad - pose.heading_rad, math.tau)
                x_m = pose.x_m + share * (later.x_m - pose.x_m)
                y_m = pose.y_m + share * (later.y_m - pose.y_m)
                return Pose(time_s, x_m, y_m, pose.heading_rad + share * turn_rad)
            later = pose
        return later or Pose(time_s, 0.0, 0.0, 0.0)


def _check_clock(now_s: float, time_s: float) -> None:
    if not abs(now_s - time_s) <= _MAX_AGE_S:
        raise DeviceError(f"its data are dated {time_s - now_s:+.0f} s from now; date them by `now_s`, or by their age")


def _turned(offset_m: tuple[float, float], heading_rad: float) -> tuple[float, float]:
    turned = complex(*offset_m) * cmath.rect(1, heading_rad)
    return turned.real, turned.imag
