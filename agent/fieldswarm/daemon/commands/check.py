"""`fieldswarm check`: tests a robot's disk, brokers and devices before a mission."""

import fcntl
import logging
import math
import os
import secrets
import shutil
import tempfile
import time
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

import msgspec

from fieldswarm.area.frame import METRES_PER_DEGREE
from fieldswarm.daemon.link import Link
from fieldswarm.daemon.loop import CONTROL_PERIOD_S
from fieldswarm.daemon.robot_file import RobotFile, open_rig, read_robot_file
from fieldswarm.errors import InputError
from fieldswarm.swarm.commands import Status
from fieldswarm_bridge.protocols import OFF, Fix, Pose, Sensed, Velocity
from fieldswarm_bridge.rig import Rig

MIN_FREE_BYTES = 500_000_000
_ECHO_S = 2.0
_STALE_POSE_S = 1.5
_LISTEN_S = 2.0  # the least; an autopilot takes this long to tell its parameters
_TURN_RAD = 0.8
_REACH_S = 7.0  # a ROS base announces itself every 3 s
_STOPS = 10  # the first few may be lost


class Checked(NamedTuple):
    subject: str
    ok: bool | None  # None for advice
    text: str


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("robot", type=Path, metavar="ROBOT.toml")
    parser.add_argument("--wait", type=float, default=6.0, metavar="SECONDS", help="for the devices (default: 6)")
    extras = parser.add_mutually_exclusive_group()
    extras.add_argument("--move", action="store_true", help="also turn left, and drive ahead: 1 m, or 10 m afloat")
    extras.add_argument("--stop-motors", action="store_true", help="only tell the drive to stop")


def run(arguments: Namespace) -> int:
    if not 0 < arguments.wait < 3600:
        raise InputError(f"--wait {arguments.wait:g}: give a number of seconds between 0 and 3600")
    logging.getLogger("fieldswarm_bridge").setLevel(logging.ERROR)  # each failure is printed once, below
    robot = read_robot_file(arguments.robot)
    refuse_if_running(robot)
    with closing(open_rig(robot)) as rig:
        if arguments.stop_motors:
            reached = stop_motors(rig)
            return not _tell([Checked("drive", reached, "told to stop" if reached else rig.drive.fault)])
        passed = _tell([check_disk(robot)])
        passed &= _tell(check_broker(robot, url) for url in robot.broker.urls)
        *sensors, pose, drive = check_devices(rig, arguments.wait)
        passed &= _tell([*sensors, pose, drive])
        _tell(Checked(device.label, None, text) for device in rig.devices for text in device.state.advice)
        if arguments.move and pose.ok and drive.ok:
            passed &= _tell(check_motion(rig))
    return not passed


def _tell(findings: Iterable[Checked]) -> bool:
    passed = True
    for subject, ok, text in findings:
        verdict = {True: "ok", False: "FAIL", None: "note"}[ok]
        print(f"{verdict:4}  {subject:7}  {''.join(filter(str.isprintable, text))}", flush=True)
        passed &= ok is not False
    return passed


def refuse_if_running(robot: RobotFile) -> None:
    """Opening the devices beside the daemon would disturb a mission."""
    if os.access(path := robot.folder / "lock", os.R_OK):
        with path.open() as lock:
            try:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except BlockingIOError as error:
                raise InputError(
                    f"{robot.name}: its daemon is running; `sudo systemctl stop fieldswarm` first"
                ) from error


def check_disk(robot: RobotFile) -> Checked:
    try:
        robot.folder.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryFile(dir=robot.folder, buffering=0) as file:
            file.write(bytes(4096))
            os.fsync(file.fileno())
    except OSError as error:
        return Checked("disk", False, f"{robot.folder}: {error.strerror}; set `data` to a folder that you can write in")
    free = shutil.disk_usage(robot.folder).free
    cure = "" if free >= MIN_FREE_BYTES else f"; make room for {MIN_FREE_BYTES / 1e9:g} GB"
    return Checked("disk", not cure, f"{free / 1e9:.1f} GB free in {robot.folder}{cure}")


def check_broker(robot: RobotFile, url: str) -> Checked:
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
                    return Checked("broker", True, f"{url} echoes in {waited_s * 1000:.0f} ms")
    except InputError as error:
        return Checked("broker", False, str(error))
    except OSError as error:
        return Checked("broker", False, f"{error.filename}: {error.strerror}; check `password_file`")
    return Checked("broker", False, f"{url} drops this robot's messages; check `name`, `username`, `root` and its ACL")


def check_devices(rig: Rig, wait_s: float) -> list[Checked]:
    """Waits until all work, or the time is up. It commands nothing."""
    values: dict[str, list[float]] = {}
    rig.set_channels(["", ""])  # so that readings keep their names
    for step, sensed in enumerate(_steps(rig, wait_s)):
        for reading in sensed.readings:
            values.setdefault(reading.channel, []).append(reading.value)
        silence = "no reading yet; check its cable and settings, or give a longer --wait"
        faults = [(sensor, sensor.fault or ("" if sensor.has_read else silence)) for sensor in rig.sensors]
        failures = [f"{sensor.name}: {fault}" for sensor, fault in faults if fault]
        if not (failures or _pose_fault(rig) or sensed.drive_fault) and step * CONTROL_PERIOD_S >= _LISTEN_S:
            break
    findings = [Checked("sensor", False, text) for text in failures]
    for channel, seen in values.items():
        text = f"{len(seen)} readings{channel and f' of `{channel}`'}, from {min(seen):.6g} to {max(seen):.6g}"
        findings.append(Checked("sensor", True, text))
    place = f"{_describe(rig.located)}, within {sensed.pose_error_m:g} m"
    facts = [f"ready, stops within {rig.run_on_s:g} s of losing its host"]
    facts += [f"at most {sensed.top_speed_m_s:g} m/s"] if sensed.top_speed_m_s else []
    facts += [] if sensed.battery_share is None else [f"battery {sensed.battery_share:.0%}"]
    return [
        *findings,
        Checked("pose", not _pose_fault(rig), _pose_fault(rig) or place),
        Checked("drive", not sensed.drive_fault, sensed.drive_fault or ", ".join(facts)),
    ]


def check_motion(rig: Rig) -> Iterator[Checked]:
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
    # A boat is slow to answer, and with a rudder turns only under way.
    afloat = rig.drive.state.loiter_radius_m is not None
    move_s, speed_m_s = (5.0, 1.0) if afloat else (2.0, min(0.5, max(0.1, 2 * rig.pose_error_m)))
    _, _, turned_rad = _move(rig, Velocity(speed_m_s * afloat, 0.0, _TURN_RAD / move_s), move_s)
    text = f"told to turn {math.degrees(_TURN_RAD):.0f}° left, it turned {math.degrees(turned_rad):.0f}°"
    if not 0.5 < turned_rad / _TURN_RAD < 1.5:
        yield Checked("turning", False, f"{text}; check the wheels' order and signs, `track_m`, and the pose's axes")
        return
    yield Checked("turning", True, text)
    ahead_m, left_m, _ = _move(rig, Velocity(speed_m_s), move_s)
    text = f"told to go {speed_m_s * move_s:g} m ahead, it went {ahead_m:.2f} m ahead and {left_m:.2f} m left"
    ok = math.hypot(ahead_m - speed_m_s * move_s, left_m) < 0.5 * speed_m_s * move_s
    yield Checked("driving", ok, text if ok else f"{text}; check `wheel_radius_m`, and that heading 0 points along x")


def stop_motors(rig: Rig) -> bool:
    """Whether the drive could be reached."""
    end_s = time.monotonic() + _REACH_S
    stops = 0
    while stops < _STOPS and (now_s := time.monotonic()) < end_s:
        rig.command(now_s, OFF)
        time.sleep(0.02)
        stops += not rig.drive.fault
    return stops > 0


def _steps(rig: Rig, duration_s: float) -> Iterator[Sensed]:
    for _ in range(max(1, round(duration_s / CONTROL_PERIOD_S))):
        yield rig.sense(time.monotonic())
        time.sleep(CONTROL_PERIOD_S)


def _pose_fault(rig: Rig) -> str:
    fresh = rig.located is not None and time.monotonic() - rig.located.time_s <= _STALE_POSE_S
    return rig.pose.fault or ("" if fresh else "no fresh pose; check that it is sent, at least once a second")


def _describe(located: Pose | Fix | None) -> str:
    if isinstance(located, Pose):
        return f"x {located.x_m:.3f} m, y {located.y_m:.3f} m, heading {math.degrees(located.heading_rad):.0f}°"
    return (
        f"{located.latitude_deg:.7f}, {located.longitude_deg:.7f}, bearing {located.bearing_deg:.0f}°"
        if located
        else ""
    )


def _move(rig: Rig, velocity: Velocity, move_s: float) -> tuple[float, float, float]:
    """How far the robot went ahead, left and round."""
    poses = []
    for wanted, duration_s in ((velocity, move_s), (Velocity(), 0.5)):
        for sensed in _steps(rig, duration_s):
            if sensed.pose is None or _pose_fault(rig) or sensed.drive_fault:
                raise InputError(f"the test drive was broken off: {_pose_fault(rig) or sensed.drive_fault}")
            poses.append(sensed.pose)
            rig.command(time.monotonic(), wanted)
    _, x_m, y_m, heading_rad = poses[0]
    last = poses[-1]
    shift = complex(last.x_m - x_m, last.y_m - y_m) * complex(math.cos(heading_rad), -math.sin(heading_rad))
    return shift.real, shift.imag, math.remainder(last.heading_rad - heading_rad, math.tau)
