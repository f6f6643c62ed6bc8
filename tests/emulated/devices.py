"""Drivers as a user would write them, whose behaviour a test scripts."""

IDLE = {"driver": "emulated.devices:Scripted"}


class Scripted:
    """Gives the items of `script`, one a call, and raises those that are exceptions."""

    run_on_s = 0.25

    def __init__(self, script=(), commands=None):
        self.script, self.commands = iter(script), commands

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
