"""Times work in this process, and whole Python processes."""

import os
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

_BYTECODE = tempfile.TemporaryDirectory()


def timed(work, repeats=1):
    """The best CPU time, and the result."""
    times_s = []
    for _ in range(repeats):
        began_s = time.process_time()
        result = work()
        times_s.append(time.process_time() - began_s)
    return min(times_s), result


def race(*works, turns=7):
    """The best time of each, taken in turn so that all meet the same machine."""
    return np.min([[timed(work)[0] for work in works] for _ in range(turns)], axis=0)


def peak_mb(process="self"):
    # Unlike getrusage, this does not inherit the parent's peak.
    return int(Path(f"/proc/{process}/status").read_text().split("VmHWM:")[1].split()[0]) / 1024


class Timed(NamedTuple):
    user_s: float
    wall_s: float
    output: str


def python(*words, program=sys.executable):
    """Modules are compiled only the first time that any run loads them, as in an installed package."""
    environment = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": _BYTECODE.name}
    before_s = _children_s()
    began_s = time.perf_counter()
    output = subprocess.run([program, *map(str, words)], env=environment, check=True, capture_output=True).stdout
    return Timed(_children_s() - before_s, time.perf_counter() - began_s, output.decode())


def best_run(folder, *words, turns=3, program=sys.executable):
    """The quickest of some runs of a command that writes a run folder, and that folder."""
    outs = [Path(tempfile.mkdtemp(dir=folder)) for _ in range(turns)]
    return min((python("-m", "fieldswarm", *words, "--out", out, program=program), out) for out in outs)


def _children_s():
    return resource.getrusage(resource.RUSAGE_CHILDREN).ru_utime
