"""Our jump point search beside w9-pathfinding's A*, and beside Warthog's if WARTHOG names its `warthog-jps` program.

Their grids are built once, and Warthog times its search alone. Ours packs the grid anew in each call from Python.
"""

import csv
import os
import subprocess
from pathlib import Path

import numpy as np
from timing import race
from w9_pathfinding.envs import DiagonalMovement, Grid
from w9_pathfinding.pf import AStar

from fieldswarm import shortest_path
from movingai import path_length, read_problems

MAPS = Path(__file__).parents[3] / "shared/data/movingai"


def maze(corridor, side=512):
    """A depth-first maze with walls one cell thick, and 60 random problems in it."""
    random = np.random.default_rng(0)
    pitch = corridor + 1
    rooms = side // pitch
    free = np.zeros((side, side), bool)
    seen = {(0, 0)}
    stack = [(0, 0)]
    while stack:
        row, column = stack[-1]
        nexts = [(row + up, column + across) for up, across in ((0, 1), (1, 0), (0, -1), (-1, 0))]
        nexts = [room for room in nexts if min(room) >= 0 and max(room) < rooms and room not in seen]
        if not nexts:
            stack.pop()
            continue
        stack.append(nexts[random.integers(len(nexts))])
        seen.add(stack[-1])
        (top, left) = np.min(stack[-2:], 0) * pitch
        (bottom, right) = np.max(stack[-2:], 0) * pitch + corridor
        free[top:bottom, left:right] = True
    return free, random.choice(np.argwhere(free), (60, 2)).tolist()


def beside_peer(free, problems):
    grid = Grid(np.where(free, 1, -1).tolist(), diagonal_movement=DiagonalMovement.only_when_no_obstacle)
    grid.diagonal_movement_cost_multiplier = np.sqrt(2)
    peer = AStar(grid)
    ours = []
    theirs = []
    times_s = race(
        lambda: ours.append([shortest_path(free, start, goal) for start, goal, *_ in problems]),
        lambda: theirs.append([peer.find_path(start[::-1], goal[::-1]) for start, goal, *_ in problems]),
        turns=3,
    )
    assert np.allclose(list(map(path_length, ours[0])), list(map(path_length, theirs[0])))
    return times_s / len(problems)


def warthog_s(path):
    """For one path, by the quicker of its two searches that need no preprocessing."""
    means_s = []
    for search in ("jps", "jpsP") * 3:
        command = [os.environ["WARTHOG"], "--alg", search, "--map", path, "--scen", f"{path}.scen", "--checkopt"]
        table = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
        means_s.append(np.mean([int(row["nanos"]) for row in csv.DictReader(table, delimiter="\t")]) / 1e9)
    return min(means_s)


def figures():
    published = {"rooms": MAPS / "64room_000.map", "city, 256 x 256": MAPS / "Berlin_0_256.map"}
    cases = {
        **{name: read_problems(path) for name, path in published.items()},
        "maze, corridors 8 wide": maze(8),
        "maze, corridors 1 wide": maze(1),
    }
    for name, case in cases.items():
        ours_s, theirs_s = beside_peer(*case)
        yield f"{name}: µs a path", ours_s * 1e6, ""
        yield f"{name}: times w9-pathfinding", theirs_s / ours_s, ">= 5"
        if name in published and "WARTHOG" in os.environ:
            yield f"{name}: times Warthog's jump point search", warthog_s(published[name]) / ours_s, ""
