"""Tests a robot's disk, brokers and devices before a mission."""

import fcntl
import math
import os
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterator
from typing import NamedTuple

import msgspec

from fieldswarm.area.frame import METRES_PER_DEGREE
from fieldswarm.daemon.link import Link
from fieldswarm.daemon.loop import CONTROL_PERIOD_S
from fieldswarm.daemon.robot_file import RobotFile
from fieldswarm.errors import InputError
from fieldswarm.navigation.reckoning import STALE_POSE_S
from fieldswarm.swarm.commands import Status
from fieldswarm_bridge.protocols import Fix, Pose, Sensed, Velocity
from fieldswarm_bridge.rig import Rig

MIN_FREE_BYTES = 500_000_000
_ECHO_S = 2.0
_MOVE_S = 2.0
_TURN_RAD_S = 0.4
_MIN_SPEED_M_S, _MAX_SPEED_M_S = 0.1, 0.5


class Finding(NamedTuple):
    subject: str
    ok: bool
    text: str


def refuse_if_running(robot: RobotFile) -> None:
    """Opening the devices beside the daemon would disturb a mission."""
    if os.access(path := robot.data / "lock", os.R_OK):
        with path.open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise InputError(
                    f"{robot.path}: its daemon is running; `sudo systemctl stop fieldswarm` first"
                ) from error


def check_disk(robot: RobotFile) -> Finding:
    try:
        robot.data.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=robot.data, buffering=0) as file:
            file.write(bytes(4096))
            os.fsync(file.fileno())
    except OSError as error:
        return Finding("disk", False, f"{robot.data}: {error.strerror}; set `data` to a folder that you can write in")
    free = shutil.disk_usage(robot.data).free
    cure = "" if free >= MIN_FREE_BYTES else f"; make room for {MIN_FREE_BYTES / 1e9:g} GB"
    return Finding("disk", not cure, f"{free / 1e9:.1f} GB free in {robot.data}{cure}")


def check_broker(robot: RobotFile, url: str) -> Finding:
    """A broker acknowledges a message that it forbids, so only an echo proves the way."""
    probe = msgspec.json.encode(Status(state="offline", ticket=secrets.token_hex(8)))
    try:
        with Link(msgspec.structs.replace(robot.broker, urls=(url,)), robot.name, ("status",)) as link:
            link.await_connection()
            sent_s = time.monotonic()
            link.publish("status", probe)
            while (waited_s := time.monotonic() - sent_s) < _ECHO_S:
                if (delivery := link.take()) is None:
                    time.sleep(0.001)
                elif delivery.payload == probe:
                    return Finding("broker", True, f"{url} echoes in {waited_s * 1000:.0f} ms")
    except InputError as error:
        return Finding("broker", False, str(error))
    except OSError as error:
        return Finding("broker", False, f"{error.filename}: {error.strerror}; check `password_file`")
    return Finding("broker", False, f"{url} drops this robot's messages; check `name`, `username`, `root` and its ACL")


def check_devices(rig: Rig, wait_s: float) -> list[Finding]:
    """Waits until all three work, or the time is up. It commands nothing."""
    values: list[float] = []
    findings: list[Finding] = []
    for step, sensed in enumerate(_steps(rig, wait_s)):
        values += [reading.value for reading in sensed.readings]
        battery = "" if sensed.battery_share is None else f", battery {sensed.battery_share:.0%}"
        silence = "" if values else "no reading yet; check its cable and settings, or give a longer --wait"
        faults = {"sensor": sensed.sensor_fault or silence, "pose": _pose_fault(rig), "drive": sensed.drive_fault}
        successes = (
            f"{len(values)} readings, from {min(values, default=0):.6g} to {max(values, default=0):.6g}",
            _describe(rig.located),
            f"ready, stops within {rig.run_on_s:g} s of losing its host{battery}",
        )
        findings = [
            Finding(role, not bad, bad or good) for (role, bad), good in zip(faults.items(), successes, strict=True)
        ]
        if not any(faults.values()) and step * CONTROL_PERIOD_S >= 1:
            break
    return findings


def check_motion(rig: Rig) -> Iterator[Finding]:
    """Turn left, drive ahead, and see that the pose agrees: this finds swapped wires and mirrored axes."""
    if isinstance(fix := rig.located, Fix):
        east_m = METRES_PER_DEGREE * math.cos(math.radians(fix.latitude_deg))
        rig.set_frame(
            lambda longitude, latitude, bearing: (
                (longitude - fix.longitude_deg) * east_m,
                (latitude - fix.latitude_deg) * METRES_PER_DEGREE,
                math.radians(90 - bearing),
            )
        )
    _, _, turned_rad = _move(rig, Velocity(turn_rad_s=_TURN_RAD_S))
    text = f"told to turn {math.degrees(_TURN_RAD_S * _MOVE_S):.0f}° left, it turned {math.degrees(turned_rad):.0f}°"
    if not 0.5 < turned_rad / (_TURN_RAD_S * _MOVE_S) < 1.5:
        yield Finding("turning", False, f"{text}; check the wheels' order and signs, `track_m`, and the pose's axes")
        return
    yield Finding("turning", True, text)
    speed_m_s = min(_MAX_SPEED_M_S, max(_MIN_SPEED_M_S, 2 * rig.pose_error_m))
    ahead_m, left_m, _ = _move(rig, Velocity(speed_m_s))
    text = f"told to go {speed_m_s * _MOVE_S:g} m ahead, it went {ahead_m:.2f} m ahead and {left_m:.2f} m left"
    ok = math.hypot(ahead_m - speed_m_s * _MOVE_S, left_m) < 0.5 * speed_m_s * _MOVE_S
    yield Finding("driving", ok, text if ok else f"{text}; check `wheel_radius_m`, and that heading 0 points along x")


def stop_motors(rig: Rig) -> bool:
    """Whether the drive could be reached. An autopilot must first be heard, which can take a second."""
    end_s = time.monotonic() + 1.5
    while (now_s := time.monotonic()) < end_s:
        rig.command(now_s, Velocity())
        if not rig.drive.fault:
            return True
        time.sleep(0.02)
    return False


def _steps(rig: Rig, duration_s: float) -> Iterator[Sensed]:
    for _ in range(max(1, round(duration_s / CONTROL_PERIOD_S))):
        yield rig.sense(time.monotonic())
        time.sleep(CONTROL_PERIOD_S)


def _pose_fault(rig: Rig) -> str:
    fresh = rig.located is not None and time.monotonic() - rig.located.time_s <= STALE_POSE_S
    return rig.pose.fault or ("" if fresh else "no fresh pose; check that it is sent, at least once a second")


def _describe(located: Pose | Fix | None) -> str:
    if isinstance(located, Pose):
        return f"x {located.x_m:.3f} m, y {located.y_m:.3f} m, heading {math.degrees(located.heading_rad):.0f}°"
    return (
        f"{located.latitude_deg:.7f}, {located.longitude_deg:.7f}, bearing {located.bearing_deg:.0f}°"
        if located
        else ""
    )


def _move(rig: Rig, velocity: Velocity) -> tuple[float, float, float]:
    """How far the robot went ahead, left and round."""
    poses = []
    for wanted, duration_s in ((velocity, _MOVE_S), (Velocity(), 0.5)):
        for sensed in _steps(rig, duration_s):
            if sensed.pose is None or _pose_fault(rig) or sensed.drive_fault:
                raise InputError(f"the test drive was broken off: {_pose_fault(rig) or sensed.drive_fault}")
            poses.append(sensed.pose)
            rig.command(time.monotonic(), wanted)
    (_, x_m, y_m, heading_rad), last = poses[0], poses[-1]
    shift = complex(last.x_m - x_m, last.y_m - y_m) * complex(math.cos(heading_rad), -math.sin(heading_rad))
    return shift.real, shift.imag, math.remainder(last.heading_rad - heading_rad, math.tau)
