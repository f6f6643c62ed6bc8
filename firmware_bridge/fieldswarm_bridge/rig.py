"""A robot's sensor, pose source and drive, as one thing that never raises."""

import math
from collections import deque
from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

from fieldswarm_bridge.mounts import DriveMount, PoseMount, SensorMount
from fieldswarm_bridge.protocols import DeviceError, Fix, Pose, Reading, Sensed, VectorReading, Velocity
from fieldswarm_bridge.supervised import Supervised
from fieldswarm_bridge.watches import BlankWatch, PoseWatch

# (longitude, latitude, bearing in degrees) to (x, y, heading in radians)
Project = Callable[[float, float, float], tuple[float, float, float]]

_POSES_KEPT = 1024  # enough for the longest lag
_REFUSAL_S = 10.0
_MAX_AGE_S = 3600.0  # of a reading or a pose; beyond it the driver has read another clock


class Rig:
    def __init__(self, sensor: Mapping[str, Any], pose: Mapping[str, Any], drive: Mapping[str, Any]) -> None:
        """Each argument is a table of robot.toml. Devices are opened on first use, and again after a failure."""
        self._sensor_mount, options = SensorMount.split(sensor)
        self.sensor = Supervised("sensor", self._sensor_mount.driver, options, self._sensor_mount.timeout_s)
        self._pose_mount, options = PoseMount.split(pose)
        self.pose = Supervised("pose", self._pose_mount.driver, options, self._pose_mount.timeout_s)
        self._drive_mount, options = DriveMount.split(drive)
        self.drive = Supervised("drive", self._drive_mount.driver, options, timeout_s=math.inf)
        self.located: Pose | Fix | None = None  # the newest, as the source gave it
        self._project: Project | None = None
        self._area_is_local = False
        self._poses: deque[Pose] = deque(maxlen=_POSES_KEPT)
        self._refusing_until_s = -math.inf
        self._commanded_s: float | None = None
        self._pose_watch, self._blank_watch = PoseWatch(), BlankWatch()

    @property
    def run_on_s(self) -> float:
        """How long the robot may keep moving after its host dies."""
        return max(self._drive_mount.run_on_s, self.drive.get("run_on_s", 0.0))

    @property
    def pose_error_m(self) -> float:
        stated_m = self._pose_mount.error_m
        return self.pose.get("error_m", 0.0) if stated_m is None else stated_m

    def set_frame(self, project: Project | None) -> None:
        """Say how fixes map into the mission's area; None if it has no place on the Earth."""
        self._project, self._area_is_local = project, project is None
        self._poses.clear()

    def sense(self, now_s: float) -> Sensed:
        self.pose.use(now_s, lambda source: self._note(now_s, source.locate(now_s)))
        if self.pose.fault:
            self.located = None
        pose = self._centre(self.located) if self.located else None
        if pose and not (self._poses and self._poses[-1].time_s == pose.time_s):
            self._poses.append(pose)
        readings = self.sensor.use(now_s, lambda sensor: self._read(now_s, sensor))
        self.drive.use(now_s, lambda drive: self._poll(now_s, drive))
        sensor_fault = self.sensor.fault or self._blank_watch.fault(now_s)
        charge: Any = self.drive.get("battery_share", None)
        battery_share = float(charge) if isinstance(charge, Real) and math.isfinite(charge) else None
        return Sensed(pose, readings or (), battery_share, sensor_fault, self._drive_fault(now_s))

    def command(self, now_s: float, velocity: Velocity) -> None:
        if abs(velocity.left_m_s) > 1e-6 and not self.drive.get("holonomic", True):
            self._refusing_until_s = now_s + _REFUSAL_S
        if now_s < self._refusing_until_s or self._pose_watch.fault or not math.isfinite(sum(velocity)):
            velocity = Velocity()
        self._pose_watch.drive(now_s, velocity)
        self.drive.use(now_s, lambda drive: drive.command(now_s, velocity))
        self._commanded_s = now_s

    def close(self) -> None:
        """Stop the motors, and let go of every device."""
        if self._commanded_s is not None:
            self.command(self._commanded_s, Velocity())
        self._commanded_s = None
        for device in (self.drive, self.sensor, self.pose):
            device.close()

    def _drive_fault(self, now_s: float) -> str:
        if now_s < self._refusing_until_s:
            return 'this robot cannot move sideways; set `drive = "differential"` in the mission\'s [fleet]'
        if self._area_is_local and isinstance(self.located, Fix):
            return "the pose is a latitude and longitude, but the area has none; use a boundary or a GeoTIFF"
        return self.drive.fault or self._pose_watch.fault

    def _poll(self, now_s: float, drive: Any) -> None:
        if not (hasattr(drive, "run_on_s") or self._drive_mount.run_on_s):
            raise DeviceError("nothing says how long it moves once commands stop; set `run_on_s` in [drive]")
        if hasattr(drive, "poll"):
            drive.poll(now_s)

    def _note(self, now_s: float, located: Pose | Fix | None) -> None:
        if located is not None and located != self.located and math.isfinite(sum(located)):
            _check_clock(now_s, located[0])
            # A driver may give NumPy's numbers, which no message can carry.
            self.located = (Fix if isinstance(located, Fix) else Pose)(*map(float, located))
            self._pose_watch.see(located[1:])
            self.pose.heard(now_s)

    def _centre(self, located: Pose | Fix) -> Pose | None:
        if isinstance(located, Fix):
            if self._project is None:
                return None
            located = Pose(located.time_s, *self._project(*located[1:]))
        east_m, north_m = _turned(self._pose_mount.offset_m, located.heading_rad)
        time_s = located.time_s - self._pose_mount.lag_s
        return Pose(time_s, located.x_m - east_m, located.y_m - north_m, located.heading_rad)

    def _read(self, now_s: float, sensor: Any) -> tuple[Reading, ...]:
        answers = [self._corrected(reading) for reading in sensor.read(now_s)]
        readings = tuple(reading for reading in answers if math.isfinite(reading.value))
        for answer in answers:
            _check_clock(now_s, answer.time_s)
        if answers:
            self.sensor.heard(now_s)
            self._blank_watch.note(now_s, bool(readings))
        return readings

    def _corrected(self, reading: Reading | VectorReading) -> Reading:
        mount, calibration = self._sensor_mount, self._sensor_mount.calibration
        if isinstance(reading, VectorReading):
            reading = Reading(reading.time_s, calibration.reduce(reading.vector, mount.component))
        time_s = reading.time_s - mount.lag_s
        east_m, north_m = _turned(mount.offset_m, self._heading_at(time_s))
        offset_m = reading.offset_m[0] + east_m, reading.offset_m[1] + north_m
        return Reading(time_s, calibration.gain * reading.value + calibration.bias, offset_m)

    def _heading_at(self, time_s: float) -> float:
        later = None
        for pose in reversed(self._poses):
            if pose.time_s <= time_s:
                if later is None:
                    return pose.heading_rad
                share = (time_s - pose.time_s) / (later.time_s - pose.time_s)
                return pose.heading_rad + share * math.remainder(later.heading_rad - pose.heading_rad, math.tau)
            later = pose
        return later.heading_rad if later else 0.0


def _check_clock(now_s: float, time_s: float) -> None:
    if not abs(now_s - time_s) <= _MAX_AGE_S:
        raise DeviceError(f"its data are dated {time_s - now_s:+.0f} s from now; date them by `now_s`, or by their age")


def _turned(offset_m: tuple[float, float], heading_rad: float) -> tuple[float, float]:
    (forward_m, left_m), cos, sin = offset_m, math.cos(heading_rad), math.sin(heading_rad)
    return forward_m * cos - left_m * sin, forward_m * sin + left_m * cos
