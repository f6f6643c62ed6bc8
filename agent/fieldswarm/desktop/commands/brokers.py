"""The --broker and --root arguments."""

import argparse
from pathlib import Path

from msgspec.structs import replace

from fieldswarm.daemon.broker_table import BrokerTable, read_operator_file
from fieldswarm.errors import InputError

DEFAULT_URL = "mqtt://127.0.0.1:1883"


def add_broker_arguments(parser: argparse.ArgumentParser, default: str = DEFAULT_URL) -> None:
    parser.add_argument(
        "--broker",
        action="append",
        metavar="URL",
        help=f"mqtt://host:port (repeat it for several), or the operator.toml from `provision` (default: {default})",
    )
    parser.add_argument("--root", metavar="TOPIC", help="the topic root (default: fieldswarm)")


def broker_table(arguments: argparse.Namespace, default_url: str = DEFAULT_URL) -> BrokerTable:
    urls = arguments.broker or [default_url]
    if len(urls) > 1 and any(url.endswith(".toml") for url in urls):
        raise InputError("an operator.toml names all the brokers; give no other --broker with it")
    try:
        table = read_operator_file(Path(urls[0])) if urls[0].endswith(".toml") else BrokerTable(urls=tuple(urls))
        return table if arguments.root is None else replace(table, root=arguments.root)
    except ValueError as error:
        raise InputError(str(error)) from error
