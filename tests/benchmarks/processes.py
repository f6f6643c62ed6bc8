"""Times a whole Python process."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

_BYTECODE = tempfile.TemporaryDirectory()


class Timed(NamedTuple):
    cpu_s: float
    wall_s: float
    output: str


def python(*words):
    """Modules are compiled only the first time that any run loads them, as in an installed package."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": _BYTECODE.name}
    before_s, began_s = _children_s(), time.perf_counter()
    output = subprocess.run([sys.executable, *map(str, words)], env=environment, check=True, capture_output=True).stdout
    return Timed(_children_s() - before_s, time.perf_counter() - began_s, output.decode())


def best_run(folder, *words, turns=3):
    """The quickest of some runs of a command that writes a run folder, and that folder."""
    outs = [Path(tempfile.mkdtemp(dir=folder)) for _ in range(turns)]
    return min((python("-m", "fieldswarm", *words, "--out", out), out) for out in outs)


def _children_s():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
