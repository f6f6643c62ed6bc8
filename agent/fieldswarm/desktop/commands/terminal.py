"""What several commands share: their arguments, and what they print."""

import argparse
import sys
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import Any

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


def add_rehearsal_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("mission", nargs="?", default="lab", metavar="MISSION", help="a file or example (default: lab)")
    parser.add_argument("--out", type=Path, metavar="RUN", help="the run folder (default: a new one under runs/)")
    parser.add_argument("--seed", type=seed, default=0, metavar="N", help="draws the noise, starts and faults")
    parser.add_argument("--method", metavar="M", help="instead of the mission's own")


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**48:
        raise ValueError(text)
    return int(text)


class ProgressBar:
    """A bar on a terminal, and elsewhere a line for each tenth."""

    def __init__(self) -> None:
        self._tenths = 0

    def __call__(self, share: float, detail: str = "") -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K[{'#' * int(30 * share):.<30}] {share:4.0%} {detail}", end="", file=sys.stderr, flush=True)
        elif detail and share < 1 and int(10 * share) > self._tenths:
            self._tenths = int(10 * share)
            print(f"{share:4.0%} {detail}", file=sys.stderr, flush=True)

    @staticmethod
    def end() -> None:
        if sys.stderr.isatty():
            print("\r\x1b[K", end="", file=sys.stderr, flush=True)


def announce(summary: dict[str, Any], folder: Path, mishaps: Collection[str] = ()) -> None:
    ProgressBar.end()
    for mishap in mishaps:
        print(f"Unsafe: {mishap}")
    error = f", error {summary['error']:.3f} of the field's spread" if "error" in summary else ""
    score = f", patrol score {summary['score']:.3g} ({summary['score_is']})" if "score" in summary else ""
    print(f"{summary['samples']} samples from {len(summary['robots'])} robots{score or error}")
    say_if_met(summary)
    for warning in summary["warnings"]:
        if warning not in mishaps:
            print(f"Warning: {warning}")
    print(f"Report: {folder / 'report.html'}")


def say_if_met(summary: dict[str, Any]) -> None:
    if outcomes := summary.get("specification"):
        print(
            "Specification: "
            + ", ".join(f"{key} {'PASS' if own['passed'] else 'FAIL'}" for key, own in outcomes.items())
        )


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr, flush=True)
