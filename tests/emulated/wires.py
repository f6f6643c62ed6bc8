"""Serial lines, sockets, and the bytes that devices put on them."""

import os
import socket
import struct
import threading
import time
import tty
from contextlib import suppress
from functools import reduce


def free_udp_port():
    with socket.socket(type=socket.SOCK_DGRAM) as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def send_udp(port, data):
    with socket.socket(type=socket.SOCK_DGRAM) as link:
        link.sendto(data, ("127.0.0.1", port))


def vicon_packet(frame, **poses):
    objects = (
        struct.pack("<BH24s6d", 0, 72, name.encode(), x * 1000, y * 1000, 0, 0, 0, heading)
        for name, (x, y, heading) in poses.items()
    )
    return (struct.pack("<IB", frame, len(poses)) + b"".join(objects)).ljust(256, b"\0")


def nmea(*bodies):
    return "".join(f"${body}*{reduce(lambda a, b: a ^ b, body.encode()):02X}\r\n" for body in bodies)


class SerialLine:
    """A pseudo-terminal under a fixed name, as udev gives a USB adapter."""

    def __init__(self, path):
        self.path = path
        self.plug_in()

    def plug_in(self):
        self.device, self.host = os.openpty()
        tty.setraw(self.host)
        self.path.symlink_to(os.ttyname(self.host))

    def send(self, data):
        os.write(self.device, data.encode() if isinstance(data, str) else data)
        time.sleep(0.003)  # the kernel hands it over in a worker

    def unplug(self):
        self.path.unlink()
        os.close(self.device)
        os.close(self.host)


class StallingLink:
    """Carries TCP to a port on loopback. While `up` is clear it holds every byte, and delivers them all afterwards."""

    def __init__(self, far_port):
        self.up = threading.Event()
        self._far_port = far_port
        self.up.set()
        self.listener = socket.create_server(("127.0.0.1", 0))
        self.port = self.listener.getsockname()[1]
        threading.Thread(target=self._accept, daemon=True).start()

    def close(self):
        self.up.set()
        self.listener.shutdown(socket.SHUT_RDWR)
        self.listener.close()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._join, args=(self.listener.accept()[0],), daemon=True).start()

    def _join(self, near):
        with near, suppress(OSError), socket.create_connection(("127.0.0.1", self._far_port)) as far:
            (back := threading.Thread(target=self._carry, args=(far, near), daemon=True)).start()
            self._carry(near, far)
            back.join()

    def _carry(self, source, sink):
        with suppress(OSError):
            while data := source.recv(65536):
                self.up.wait()
                sink.sendall(data)
            self.up.wait()
            sink.shutdown(socket.SHUT_WR)
