"""Distances and outlines on the cells of an area."""

import math
from dataclasses import replace

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import free_centres
from fieldswarm.arrays import Bools, Complexes, Floats, Ints
from fieldswarm.mapping._native import nearest_points
from fieldswarm.navigation._native import SearchGrid, nearest_true

MAJORITY_STEPS = 5  # of a sum over each cell's neighbours, which give a deviation of about two cells


def covering(area: Area, cell_m: float) -> Area:
    """Free cells of this size over the area's whole rectangle."""
    shape = [math.ceil(side_m / cell_m - 1e-9) for side_m in area.size_m[::-1]]
    return replace(area, free=np.ones(shape, bool), cell_m=cell_m)


def resampled(area: Area, cells: Area) -> Bools:
    """Which of these cells have their centre in the area."""
    indices = []
    for axis in (1, 0):
        centres = cells.origin[axis] + (np.arange(cells.free.shape[1 - axis]) + 0.5) * cells.cell_m
        padded = (centres - area.origin[axis]) // area.cell_m + 1
        indices.append(np.clip(padded, 0, area.free.shape[1 - axis] + 1).astype(int))
    return np.asarray(np.pad(area.free, 1).take(indices[0], 0).take(indices[1], 1))


def cell_of(cells: Area, points: Floats) -> tuple[Ints, Ints]:
    """An index for the cell under each point, or the nearest if it is outside."""
    rows = (points[:, 1] - cells.origin[1]) / cells.cell_m
    columns = (points[:, 0] - cells.origin[0]) / cells.cell_m
    height, width = cells.free.shape
    return rows.clip(0, height - 1).astype(np.int64), columns.clip(0, width - 1).astype(np.int64)


def courses(track: Floats) -> Complexes:
    """Of each dot, over a few steps, as complex numbers of any length."""
    places = track @ (1, 1j)
    return np.asarray(np.roll(places, -2) - np.roll(places, 2))


def nearest_point(cells: Area, points: Floats, places: Floats) -> tuple[Ints, Floats]:
    """For each place, the nearest of the points and its distance, to within a small part of a cell."""
    if not (len(points) and len(places)):
        return np.zeros(len(places), np.int64), np.full(len(places), np.inf)
    return nearest_points(points, places, cells.origin, cells.cell_m, *cells.free.shape)


def depth_inside(cells: Area) -> Floats:
    """Of each cell's centre from the edge of the free cells; 0 for those that are not free."""
    free = np.pad(cells.free, 1)
    nearest = nearest_true(~free)
    rows = nearest // free.shape[1]
    columns = nearest - rows * free.shape[1]
    rows -= np.arange(free.shape[0], dtype=np.int32)[:, None]
    columns -= np.arange(free.shape[1], dtype=np.int32)
    steps = np.sqrt(np.square(rows, dtype=float) + np.square(columns, dtype=float))
    return np.asarray(np.maximum(steps[1:-1, 1:-1] - 0.5, 0) * cells.cell_m)


def majority(chosen: Bools, voters: Bools) -> Bools:
    """The voters for which most of those within a few cells are chosen. Nearer ones count for more."""
    votes = np.where(chosen, 1, -1).astype(np.int32) * voters
    for _ in range(MAJORITY_STEPS):
        votes = np.pad(votes, 1)
        votes = votes[:-2] + votes[1:-1] + votes[2:]
        votes = votes[:, :-2] + votes[:, 1:-1] + votes[:, 2:]
    return np.asarray(voters & (votes > 0))


def patches(cells: Area, seeds: Floats | None = None) -> list[Area]:
    """The groups of free cells that touch along a side: all, or those that hold a seed."""
    grid = SearchGrid(cells.free, cells.origin, cells.cell_m, 0.0)
    left = free_centres(cells) if seeds is None else seeds[cells.contains(seeds)]
    found = []
    while len(left):
        found.append(replace(cells, free=grid.reached_from((left[0, 0], left[0, 1])).mask()))
        left = left[~found[-1].contains(left)]
    return found


def outlines(cells: Area) -> list[Floats]:
    """Closed rings round the free cells, which lie on their left. They are smoothed over about two cells."""
    free = np.pad(cells.free, 1)
    following: dict[complex, list[complex]] = {}  # from each corner of a cell
    for way, start in ((1, 0), (1j, 1), (-1, 1 + 1j), (-1j, 1j)):
        rows, columns = np.nonzero(free & ~np.roll(free, (round(way.real), -round(way.imag)), (0, 1)))
        for corner in (columns + 1j * rows + start).tolist():
            following.setdefault(corner, []).append(corner + way)
    rings = []
    while following:
        corners = [next(iter(following))]
        while len(corners) == 1 or corners[-1] != corners[0]:
            choices = following.pop(corners[-1])
            if len(corners) > 1:  # where two cells touch at a corner, it keeps to the same cell
                choices.sort(key=lambda after: ((after - corners[-1]) / (corners[-1] - corners[-2])).imag)
            if choices[:-1]:
                following[corners[-1]] = choices[:-1]
            corners.append(choices[-1])
        ring = np.array(corners[:-1])
        ring = np.average([np.roll(ring, shift) for shift in range(4)], 0, (1, 3, 3, 1))
        ring = (np.append(ring, ring[0]) - 1 - 1j) * cells.cell_m
        rings.append(np.column_stack([ring.real, ring.imag]) + cells.origin)
    return rings


def enclosed(cells: Area, ring: Floats) -> Bools:
    """The cells whose centres lie inside a closed ring."""
    x, y = ((ring - cells.origin) / cells.cell_m - 0.5).T
    rows, sides = np.nonzero(np.diff(y > np.arange(len(cells.free))[:, None]))
    crossings = x[sides] + (rows - y[sides]) * np.diff(x)[sides] / np.diff(y)[sides]
    changes = np.zeros(np.add(cells.free.shape, (0, 1)), bool)
    np.logical_xor.at(changes, (rows, np.clip(np.ceil(crossings), 0, cells.free.shape[1]).astype(int)), True)
    return np.asarray(np.logical_xor.accumulate(changes, 1)[:, :-1])
