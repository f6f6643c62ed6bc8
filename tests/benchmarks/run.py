"""Prints every benchmark's figures beside their targets: `uv run --group bench tests/benchmarks/run.py [TOPIC...]`."""

import operator
import os
import re
import sys
import time
import traceback
from importlib import import_module
from pathlib import Path

os.environ["OPENBLAS_NUM_THREADS"] = os.environ["OMP_NUM_THREADS"] = "1"
HERE = Path(__file__).resolve().parent
COMPARISONS = {">=": operator.ge, "<=": operator.le, ">": operator.gt, "<": operator.lt, "==": operator.eq}


def meets(value, target):
    if between := re.fullmatch(r"([\d.]+) to ([\d.]+)", target):
        return float(between[1]) <= value <= float(between[2])
    if bound := re.fullmatch(r"([<>=]+) ?([\d.e,-]+)", target):
        return COMPARISONS[bound[1]](value, float(bound[2].replace(",", "")))
    if target:
        raise ValueError(f"cannot read the target {target!r}")
    return True


def shortfalls(topic):
    """Prints a topic's figures. A topic that breaks down counts as one shortfall, and the others still run."""
    print(f"\n{topic}", flush=True)
    short = 0
    began_s = time.monotonic()
    try:
        for name, value, target in import_module(f"bench_{topic}").figures():
            met = meets(value, target)
            short += not met
            print(f"  {name:<84} {value:>10.4g}  {target:<13}{'' if met else 'SHORT'}".rstrip(), flush=True)
    except Exception:
        traceback.print_exc()
        short += 1
    print(f"  ({(time.monotonic() - began_s) / 60:.1f} minutes)")
    return short


def main(wanted):
    sys.path.insert(0, str(HERE.parent))
    topics = sorted(path.stem.removeprefix("bench_") for path in HERE.glob("bench_*.py"))
    if unknown := set(wanted) - set(topics):
        sys.exit(f"no benchmark named {', '.join(unknown)}; use any of {', '.join(topics)}")
    if not (HERE.parents[2] / "shared").is_dir():
        sys.exit("the benchmarks need the outside data in ../shared")
    short = sum(map(shortfalls, wanted or topics))
    print(f"\n{short} short of target")
    return int(short > 0)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
