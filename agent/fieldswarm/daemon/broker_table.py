"""[broker]: where the brokers are, and how to log in."""

from pathlib import Path
from typing import Annotated, Self

from msgspec import Meta
from msgspec.structs import asdict, replace

from fieldswarm.config.settings import Table, anchor_files, read_settings
from fieldswarm.swarm.topics import DEFAULT_ROOT
from fieldswarm_bridge.brokers import parse_url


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

    def anchored(self, settings_path: Path) -> Self:
        return replace(self, **anchor_files(settings_path, asdict(self)))


class _OperatorFile(Table, frozen=True):
    broker: BrokerTable


def read_operator_file(path: Path) -> BrokerTable:
    return read_settings(path, _OperatorFile).broker.anchored(path)
