"""Serial lines, sockets, and the bytes that devices put on them."""

import os
import socket
import struct
import time
import tty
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
