"""Reads the Moving AI grid benchmarks."""

import numpy as np


def read_problems(path):
    """The free cells, and (start, goal, optimal length) for each problem."""
    free = np.array([list(row) for row in path.read_text().splitlines()[4:]]) == "."
    rows = [line.split()[4:] for line in path.with_suffix(".map.scen").read_text().splitlines()[1:]]
    return free, [((int(sy), int(sx)), (int(gy), int(gx)), float(best)) for sx, sy, gx, gy, best in rows]


def path_length(cells):
    return np.linalg.norm(np.diff(cells, axis=0), axis=1).sum()
