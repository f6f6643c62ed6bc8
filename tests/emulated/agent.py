"""`fieldswarm agent`, with its I2C bus at the far end of a pipe, and optionally a faster clock."""

import sys
import threading
from functools import partial
from multiprocessing.connection import Connection

import smbus2

from fieldswarm.cli import main
from fieldswarm.daemon.commands import agent


class PipedBus:
    lock = threading.Lock()

    def __init__(self, pipe, number):
        self.pipe = pipe

    def __getattr__(self, method):
        def call(*arguments):
            with self.lock:
                self.pipe.send((method, arguments))
                result = self.pipe.recv()
            if isinstance(result, OSError):
                raise result
            return result

        return call


if __name__ == "__main__":
    path, descriptor, speedup = sys.argv[1:]
    smbus2.SMBus = partial(PipedBus, Connection(int(descriptor)))
    agent.Daemon = partial(agent.Daemon, speedup=float(speedup))
    sys.exit(main(["agent", path]))
