"""Keeps one driver open, whatever it does."""

import errno
import logging
import math
from collections.abc import Callable
from typing import Any, TypeVar

from fieldswarm_bridge.drivers import find_driver
from fieldswarm_bridge.protocols import DeviceError

RETRY_S = 1.0
T = TypeVar("T")

_CURES = {
    errno.ENOENT: "check the cable and the path; for I2C, enable it with `sudo raspi-config nonint do_i2c 0`",
    errno.EACCES: "add the user to the groups `i2c` and `dialout`, and log in again",
    errno.EAGAIN: "another program has the port; stop it (`sudo systemctl stop fieldswarm`)",
    errno.EADDRINUSE: "another program has the port; stop it (`sudo systemctl stop fieldswarm`)",
    errno.ECONNREFUSED: "nothing listens there; check the address",
}
_log = logging.getLogger(__name__)


class Supervised:
    def __init__(self, role: str, name: str, options: dict[str, Any], timeout_s: float | None = None) -> None:
        self.role, self._options = role, options
        self._kind = find_driver(role, name)
        self._timeout_s = timeout_s
        self._driver: Any = None
        self._failure = ""
        self._retry_at_s = self._heard_s = -math.inf

    @property
    def fault(self) -> str:
        return str(getattr(self._driver, "fault", "") or self._failure)

    def get(self, name: str, default: T) -> T:
        """An optional attribute of the driver, or of its class while it is closed."""
        value = getattr(self._kind if self._driver is None else self._driver, name, default)
        return default if isinstance(value, property) else value

    def use(self, now_s: float, action: Callable[[Any], T]) -> T | None:
        """Apply `action` to the driver, or give None while it is broken."""
        if self._driver is None and now_s < self._retry_at_s:
            return None
        try:
            if self._driver is None:
                self._driver, self._heard_s = self._kind(**self._options), now_s
            result = action(self._driver)
            timeout_s = self._timeout_s or self.get("timeout_s", math.inf)
            if now_s - self._heard_s > timeout_s:
                raise DeviceError(
                    getattr(self._driver, "fault", "") or f"no data for {timeout_s:g} s; check its cable and settings"
                )
            if math.isinf(timeout_s):
                self.heard(now_s)
            return result
        except Exception as error:  # a user's driver may raise anything, and must not take the robot down
            if (failure := _describe(error)) != self._failure:
                _log.warning("the %s failed: %s", self.role, failure)
            self.close()
            self._failure, self._retry_at_s = failure, now_s + RETRY_S
            return None

    def heard(self, now_s: float) -> None:
        """The device has given data, so it works."""
        self._heard_s, self._failure = now_s, ""

    def close(self) -> None:
        driver, self._driver = self._driver, None
        try:
            if driver is not None:
                driver.close()
        except Exception as error:
            _log.debug("the %s did not close: %s", self.role, error)


def _describe(error: Exception) -> str:
    if isinstance(error, DeviceError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}; {_CURES.get(error.errno or 0, 'check its power, wiring and address')}"
    return f"{type(error).__name__}: {error}"
