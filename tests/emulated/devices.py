"""Drivers as a user would write them, whose behaviour a test scripts."""

from fieldswarm_bridge.protocols import Pose, Reading, Velocity

IDLE = {"driver": "emulated.devices:Scripted"}


class Scripted:
    """Gives the items of `script`, one a call, and raises those that are exceptions."""

    run_on_s = 0.25

    def __init__(self, script=(), commands=None):
        self.script = iter(script)
        self.commands = commands

    def _next(self):
        if isinstance(item := next(self.script, None), Exception):
            raise item
        return item

    def read(self, now_s):
        return self._next() or []

    def locate(self, now_s):
        return self._next()

    def command(self, now_s, velocity):
        if self.commands is not None:
            self.commands.append(velocity)

    def close(self):
        pass


class Cart:
    """An ideal robot on a floor whose height is x + 2y, and whose temperature is 10 + y. One a process."""

    run_on_s = 0.1
    place = 0j
    velocity = Velocity()
    time_s = None

    def __init__(self, start=None):
        if start:
            Cart.place = complex(*start)

    def locate(self, now_s):
        Cart.place += complex(*Cart.velocity[:2]) * min(0.2, now_s - (Cart.time_s or now_s))
        Cart.time_s = now_s
        return Pose(now_s, Cart.place.real, Cart.place.imag, 0.0)

    def read(self, now_s):
        x_m = Cart.place.real
        y_m = Cart.place.imag
        return [Reading(now_s, x_m + 2 * y_m, channel="height"), Reading(now_s, 10 + y_m, channel="temperature")]

    def command(self, now_s, velocity):
        Cart.velocity = velocity

    def close(self):
        pass
