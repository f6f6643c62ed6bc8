"""What `simulate` and `emulate` share: their arguments, and what they print."""

import argparse
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any


def add_rehearsal_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("mission", nargs="?", default="lab", metavar="MISSION", help="a file or example (default: lab)")
    parser.add_argument("--out", type=Path, metavar="RUN", help="the run folder (default: a new one under runs/)")
    parser.add_argument("--seed", type=seed, default=0, metavar="N", help="draws the noise, starts and faults")
    parser.add_argument("--method", metavar="M", help="instead of the mission's own")


def seed(text: str) -> int:
    if not 0 <= int(text) < 2**48:
        raise ValueError(text)
    return int(text)


class Progress:
    """A bar on a terminal, and elsewhere a line for each tenth."""

    def __init__(self) -> None:
        self._tenths = 0

    def __call__(self, share: float, detail: str = "") -> None:
        if sys.stderr.isatty():
            print(f"\r\x1b[K[{'#' * int(30 * share):.<30}] {share:4.0%} {detail}", end="", file=sys.stderr, flush=True)
        elif detail and int(10 * share) > self._tenths:
            self._tenths = int(10 * share)
            print(f"{share:4.0%} {detail}", file=sys.stderr, flush=True)


def announce(summary: dict[str, Any], folder: Path) -> None:
    if sys.stderr.isatty():
        print("\r\x1b[K", end="", file=sys.stderr, flush=True)
    error = f", error {summary['error']:.3f} of the field's spread" if "error" in summary else ""
    score = f", patrol score {summary['score']:.3g} ({summary['score_is']})" if "score" in summary else ""
    print(f"{summary['samples']} samples from {len(summary['robots'])} robots{score or error}")
    for warning in summary["warnings"]:
        print(f"Warning: {warning}")
    print(f"Report: {folder / 'report.html'}")


def warn(warnings: Iterable[str]) -> None:
    for warning in warnings:
        print(f"Warning: {warning}", file=sys.stderr, flush=True)
