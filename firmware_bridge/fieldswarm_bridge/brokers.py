"""An MQTT client, as both the daemon's link and the MQTT devices want it."""

import secrets
import socket
import ssl
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from paho.mqtt.client import Client
from paho.mqtt.enums import CallbackAPIVersion

_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Address(NamedTuple):
    host: str
    port: int
    tls: bool


def parse_url(url: str) -> Address:
    if "@" in url:  # and is not repeated here, since it holds a password
        raise ValueError("a broker's URL must not hold a login; use the keys `username` and `password_file`")
    with suppress(ValueError, KeyError):
        parts = urlsplit(url if "//" in url else f"mqtt://{url}")
        if parts.hostname:
            parts.hostname.encode("idna")
            return Address(parts.hostname, parts.port or _PORTS[parts.scheme], parts.scheme == "mqtts")
    raise ValueError(f"`{url}` is not a broker's URL; write mqtt://host:1883, or mqtts://host:8883 for TLS")


def new_client(
    url: str, username: str | None, password_file: str | None, ca_file: str | None, keepalive_s: int
) -> Client:
    """Its callbacks are given the URL. Once its loop is started it connects, and goes on trying for ever."""
    address = parse_url(url)
    # Nobody can guess a random id, and so nobody can evict this client by using it.
    client = Client(CallbackAPIVersion.VERSION2, f"fs{secrets.token_hex(10)}", userdata=url)
    client.suppress_exceptions = True  # or one would end the network thread and leave the client looking alive
    client.reconnect_delay_set(1, 2)
    client.on_socket_open = _send_at_once
    if username:
        password = Path(password_file).read_bytes().strip() if password_file else None
        client.username_pw_set(username, password)  # type: ignore[arg-type]
    if address.tls:
        try:
            client.tls_set_context(ssl.create_default_context(cafile=ca_file))
        except OSError as error:
            raise ValueError(f"{ca_file}: not a readable certificate; check `ca_file`") from error
    client.connect_async(address.host, address.port, keepalive_s)
    return client


def _send_at_once(_client: Client, _url: str, connection: Any) -> None:
    """Nagle's algorithm would add 40 ms to every exchange."""
    connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
