"""A Mosquitto process for a test, and a link to it that is slow or breaks."""

import math
import shutil
import socket
import subprocess
import threading
import time
from contextlib import suppress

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


class Relay:
    """Another URL of a broker on loopback. Each connection has this speed each way, and all can be cut."""

    def __init__(self, url, bytes_per_s=math.inf):
        self._broker = "127.0.0.1", int(url.rpartition(":")[2])
        self._bytes_per_s = bytes_per_s
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"mqtt://127.0.0.1:{self._server.getsockname()[1]}"
        self._connections = []
        self._lock = threading.Lock()
        self._open = True

    def __enter__(self):
        threading.Thread(target=self._accept, daemon=True).start()
        return self

    def __exit__(self, *_):
        self._server.close()

    def cut(self):
        with self._lock:
            self._open = False
            for connection in self._connections:
                with suppress(OSError):
                    connection.shutdown(socket.SHUT_RDWR)

    def mend(self):
        self._open = True

    def _accept(self):
        with suppress(OSError):
            while True:
                near = self._server.accept()[0]
                with self._lock:
                    if not self._open:
                        near.close()
                        continue
                    ends = near, socket.create_connection(self._broker)
                    self._connections += ends
                    for source, sink in (ends, ends[::-1]):
                        sink.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                        threading.Thread(target=self._carry, args=(source, sink), daemon=True).start()

    def _carry(self, source, sink):
        with source, suppress(OSError):
            while block := source.recv(1000):
                time.sleep(len(block) / self._bytes_per_s)
                sink.sendall(block)
            sink.shutdown(socket.SHUT_RDWR)
