"""Finds a driver by the name that robot.toml gives it, and keeps it open on a thread of its own."""

import errno
import logging
import math
import pkgutil
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue
from typing import Any

from fieldswarm_bridge.protocols import DeviceError, DriverState

BUILT_IN = {
    "sensor": {
        "rm3100": "i2c:Rm3100",
        "mmc5983ma": "i2c:Mmc5983ma",
        "ads1115": "i2c:Ads1115",
        "xsens": "xsens:Xsens",
        "nmea": "nmea:NmeaSounder",
        "mavlink": "mavlink:MavlinkValue",
        "mqtt": "mqtt:MqttSensor",
        "ros2": "ros2:RosSensor",
    },
    "pose": {
        "vicon": "vicon:Vicon",
        "nmea": "nmea:NmeaPose",
        "mavlink": "mavlink:MavlinkPose",
        "mqtt": "mqtt:MqttPose",
        "ros2": "ros2:RosPose",
    },
    "drive": {
        "motor-board": "motor_board:MotorBoard",
        "ardupilot": "ardupilot:ArduPilotRover",
        "mqtt": "mqtt:MqttDrive",
        "ros2": "ros2:RosDrive",
    },
}
STARTING = "starting"  # the fault of a driver that has not yet been opened
RETRY_S = 1.0
PATIENCE_S = 0.015  # the longest that the control loop waits for a call; a slower one finishes by itself
_STUCK_S = 2.0
_CURES = {
    errno.ENOENT: "check the cable and the path; for I2C, enable it with `sudo raspi-config nonint do_i2c 0`",
    errno.EACCES: "add the user to the groups `i2c` and `dialout`, and log in again",
    errno.EAGAIN: "another program has the port; stop it (`sudo systemctl stop fieldswarm`)",
    errno.EADDRINUSE: "another program has the port; stop it (`sudo systemctl stop fieldswarm`)",
    errno.ECONNREFUSED: "nothing listens there; check the address",
}
_log = logging.getLogger(__name__)
# What to do with a driver at a time. It returns whether the device gave data.
Action = Callable[[Any, float], bool]


def find_driver(role: str, name: str) -> Any:
    """The class for a built-in name, or for `package.module:Class`."""
    built_in = BUILT_IN[role].get(name.lower())
    return pkgutil.resolve_name(f"fieldswarm_bridge.devices.{built_in}" if built_in else name)


class Device:
    """One driver. It is opened on first use and again after a failure, and can neither raise nor block."""

    def __init__(self, label: str, kind: Any, options: dict[str, Any], timeout_s: float | None) -> None:
        self.label = label
        self._kind = kind
        self._options = options
        self._timeout_s = timeout_s
        self.state = _state_of(kind)  # as its last call left it
        self._driver: Any = None
        self._failure = STARTING
        self._retry_at_s = self._heard_s = -math.inf
        self._tasks: SimpleQueue[tuple[Callable[[], None], threading.Event] | None] | None = None
        self._calls: dict[Action, tuple[float, threading.Event]] = {}  # when each last began, and its end
        self._took_s: dict[Action, float] = {}

    @property
    def fault(self) -> str:
        if any(not end.is_set() and time.monotonic() - began_s > _STUCK_S for began_s, end in self._calls.values()):
            return f"it has not answered for over {_STUCK_S:g} s; check its cable and address"
        return self.state.fault or self._failure

    def call(self, now_s: float, action: Action) -> None:
        """Does nothing while the last call of this action is unfinished, and waits only for an idle, quick driver."""
        unfinished = [other for other, (_, end) in self._calls.items() if not end.is_set()]
        if action not in unfinished:
            slow = unfinished or self._took_s.get(action, 0.0) > PATIENCE_S
            self._calls[action] = time.monotonic(), (end := self._submit(lambda: self._run(now_s, action)))
            end.wait(0 if slow else PATIENCE_S)

    def close(self) -> None:
        if self._tasks:
            self._submit(self._close_driver).wait(_STUCK_S)
            self._tasks.put(None)
            self._tasks = None

    def _submit(self, task: Callable[[], None]) -> threading.Event:
        if self._tasks is None:
            self._tasks = SimpleQueue()
            threading.Thread(target=_work, args=(self._tasks,), daemon=True).start()
        self._tasks.put((task, end := threading.Event()))
        return end

    def _run(self, now_s: float, action: Action) -> None:
        if self._driver is None and now_s < self._retry_at_s:
            return
        try:
            if self._driver is None:
                self._driver = self._kind(**self._options)
                self._heard_s = now_s
                self._failure = "" if self._failure == STARTING else self._failure
            began_s = time.monotonic()
            heard = action(self._driver, now_s)
            self._took_s[action] = time.monotonic() - began_s
            self.state = _state_of(self._driver)
            timeout_s = self._timeout_s or self.state.timeout_s
            if heard or math.isinf(timeout_s):
                self._heard_s = now_s
                self._failure = ""
            elif now_s - self._heard_s > timeout_s:
                raise DeviceError(self.state.fault or f"no data for {timeout_s:g} s; check its cable and settings")
        except Exception as error:  # a user's driver may raise anything, and must not take the robot down
            if (failure := _describe(error)) != self._failure:
                _log.warning("the %s failed: %s", self.label, failure)
            self._failure = failure
            self._retry_at_s = now_s + RETRY_S
            self.state = self.state._replace(fault="", warning="")
            self._close_driver()

    def _close_driver(self) -> None:
        driver = self._driver
        self._driver = None
        try:
            if driver is not None:
                driver.close()
        except Exception as error:
            _log.debug("the %s did not close: %s", self.label, error)


def _work(tasks: "SimpleQueue[tuple[Callable[[], None], threading.Event] | None]") -> None:
    for task, end in iter(tasks.get, None):
        task()
        end.set()


def _state_of(driver: object) -> DriverState:
    """Of an open driver, or of its class. NumPy's numbers, which no message can carry, become Python's."""
    found = {name: getattr(driver, name, None) for name in DriverState._fields}
    state: dict[str, Any] = {name: v for name, v in found.items() if v is not None and not isinstance(v, property)}
    for name, value in list(state.items()):
        if name.endswith(("_s", "_m", "_share")):
            state[name] = float(value)
            if math.isnan(value):
                del state[name]
        elif name in ("fault", "warning"):
            state[name] = str(value or "")
    return DriverState(**state)


def _describe(error: Exception) -> str:
    if isinstance(error, DeviceError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}; {_CURES.get(error.errno or 0, 'check its power, wiring and address')}"
    return f"{type(error).__name__}: {error}"
