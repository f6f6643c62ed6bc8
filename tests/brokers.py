"""A Mosquitto process for a test, and a slow link to it."""

import shutil
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress

from fieldswarm.desktop.emulation.broker import free_port


def wait_for(condition, timeout_s=30.0):
    deadline_s = time.monotonic() + timeout_s
    while not (result := condition()):
        assert time.monotonic() < deadline_s, "waited in vain"
        time.sleep(0.02)
    return result


class Mosquitto:
    def __init__(self, program, folder, config=None, port=None):
        self.port = port or free_port()
        self.url = f"mqtt://127.0.0.1:{self.port}"
        if config is None:
            config = folder / f"mosquitto-{self.port}.conf"
            config.write_text(f"listener {self.port} 127.0.0.1\nallow_anonymous true\nset_tcp_nodelay true\n")
        self._command = [program, "-c", str(config)]

    @staticmethod
    def find():
        return shutil.which("mosquitto") or "/usr/sbin/mosquitto"

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.kill()

    def start(self):
        self.process = subprocess.Popen(self._command, stderr=subprocess.DEVNULL)
        wait_for(self._listening)

    def kill(self):
        self.process.kill()
        self.process.wait()

    def _listening(self):
        assert self.process.poll() is None, "Mosquitto refused its configuration"
        with suppress(OSError), socket.create_connection(("127.0.0.1", self.port)):
            return True


@contextmanager
def slow_link(url, bytes_per_s):
    """Yields another URL of a broker on loopback, through which each connection has this speed each way."""

    def carry(source, sink):
        with source, suppress(OSError):
            while block := source.recv(1000):
                time.sleep(len(block) / bytes_per_s)
                sink.sendall(block)
            sink.shutdown(socket.SHUT_RDWR)

    def accept():
        with suppress(OSError):
            while True:
                ends = server.accept()[0], socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])))
                for source, sink in (ends, ends[::-1]):
                    sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                    threading.Thread(target=carry, args=(source, sink), daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as server:
        threading.Thread(target=accept, daemon=True).start()
        yield f"mqtt://127.0.0.1:{server.getsockname()[1]}"
