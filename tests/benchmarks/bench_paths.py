"""Optimal grid paths beside w9-pathfinding. Its grid is built once; ours is packed anew in every call."""

import time
from pathlib import Path

import numpy as np
from w9_pathfinding.envs import DiagonalMovement, Grid
from w9_pathfinding.pf import AStar

from fieldswarm import shortest_path
from movingai import path_length, read_problems

MAPS = Path(__file__).parents[3] / "shared/data/movingai"


def maze(corridor, side=512):
    """A depth-first maze with walls one cell thick, and 60 random problems in it."""
    random, pitch = np.random.default_rng(0), corridor + 1
    rooms = side // pitch
    free, seen, stack = np.zeros((side, side), bool), {(0, 0)}, [(0, 0)]
    while stack:
        row, column = stack[-1]
        nexts = [(row + up, column + across) for up, across in ((0, 1), (1, 0), (0, -1), (-1, 0))]
        nexts = [room for room in nexts if min(room) >= 0 and max(room) < rooms and room not in seen]
        if not nexts:
            stack.pop()
            continue
        stack.append(nexts[random.integers(len(nexts))])
        seen.add(stack[-1])
        (top, left), (bottom, right) = np.min(stack[-2:], 0) * pitch, np.max(stack[-2:], 0) * pitch + corridor
        free[top:bottom, left:right] = True
    return free, random.choice(np.argwhere(free), (60, 2)).tolist()


def timed(solve, problems):
    best_s = np.inf
    for _ in range(3):
        began_s = time.process_time()
        paths = [solve(*problem[:2]) for problem in problems]
        best_s = min(best_s, time.process_time() - began_s)
    return best_s / len(problems), [path_length(path) for path in paths]


def race(free, problems):
    grid = Grid(np.where(free, 1, -1).tolist(), diagonal_movement=DiagonalMovement.only_when_no_obstacle)
    grid.diagonal_movement_cost_multiplier = np.sqrt(2)
    peer = AStar(grid)
    theirs_s, their_lengths = timed(lambda start, goal: peer.find_path(start[::-1], goal[::-1]), problems)
    ours_s, our_lengths = timed(lambda start, goal: shortest_path(free, start, goal), problems)
    assert np.allclose(our_lengths, their_lengths)
    return ours_s, theirs_s


def figures():
    cases = {
        "rooms": read_problems(MAPS / "64room_000.map"),
        "city, 256 x 256": read_problems(MAPS / "Berlin_0_256.map"),
        "maze, corridors 8 wide": maze(8),
        "maze, corridors 1 wide": maze(1),
    }
    for name, case in cases.items():
        ours_s, theirs_s = race(*case)
        yield f"{name}: µs a path", ours_s * 1e6, ""
        yield f"{name}: times w9-pathfinding", theirs_s / ours_s, ">= 5"
