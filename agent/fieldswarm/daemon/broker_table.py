"""[broker]: where the brokers are, and how to log in."""

from pathlib import Path
from typing import Annotated, NamedTuple
from urllib.parse import urlsplit

from msgspec import Meta
from msgspec.structs import replace

from fieldswarm.settings import Table, read_settings
from fieldswarm.swarm.topics import DEFAULT_ROOT

_PORTS = {"mqtt": 1883, "mqtts": 8883}


class Address(NamedTuple):
    host: str
    port: int
    tls: bool


def parse_url(url: str) -> Address:
    if "@" in url:  # and is not repeated here, since it holds a password
        raise ValueError("a broker's URL must not hold a login; use `username` and `password_file` in [broker]")
    try:
        parts = urlsplit(url if "//" in url else f"mqtt://{url}")
        if parts.hostname:
            parts.hostname.encode("idna")
            return Address(parts.hostname, parts.port or _PORTS[parts.scheme], parts.scheme == "mqtts")
    except (ValueError, KeyError):
        pass
    raise ValueError(f"`{url}` is not a broker's URL; write mqtt://host:1883, or mqtts://host:8883 for TLS")


class BrokerTable(Table, frozen=True, kw_only=True):
    urls: Annotated[tuple[str, ...], Meta(min_length=1, max_length=4)]  # all are used at once
    root: str = DEFAULT_ROOT
    username: str | None = None
    password_file: str | None = None
    ca_file: str | None = None

    def __post_init__(self) -> None:
        for url in self.urls:
            parse_url(url)
        if not self.root.isprintable() or set(self.root) & set("+#$") or "" in self.root.split("/"):
            raise ValueError("`root` must be a plain topic, such as `fieldswarm`, without + # or $")


class _OperatorFile(Table, frozen=True):
    broker: BrokerTable


def read_operator_file(path: Path) -> BrokerTable:
    table = read_settings(path, _OperatorFile).broker
    files = {key: getattr(table, key) for key in ("password_file", "ca_file")}
    return replace(table, **{key: str(path.parent / name) for key, name in files.items() if name})
