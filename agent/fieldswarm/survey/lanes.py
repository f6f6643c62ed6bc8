"""Parallel lanes over a site. It is cut into parts, where another direction saves enough turns."""

import math
from dataclasses import dataclass, replace

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import free_centres
from fieldswarm.arrays import Bools, Complexes, Floats, Ints
from fieldswarm.mapping.cells import enclosed, outlines
from fieldswarm.navigation._native import nearest_true
from fieldswarm.navigation.sweep import Line, dots, runs, simplified

CUT_GAIN = 2.0  # the lanes that a cut must save
MOST_CORNERS = 120  # of an outline, between which cuts are tried
MOST_CUTS_TRIED = 200
MOST_PARTS = 200  # smaller patches take the lanes of the nearest
_DIRECTIONS = np.exp(1j * np.radians(np.arange(0, 180, 5)))


@dataclass(frozen=True)
class Lanes:
    """Each part's lanes go on for ever. Directions are complex numbers of length 1."""

    parts: Ints  # of every cell
    directions: Complexes
    firsts_m: Floats  # how far the first lane passes to the left of the origin
    pitches_m: Floats
    spans_m: Floats  # where each part begins and ends along its lanes

    @classmethod
    def over(cls, cells: Area, pitch_m: float, direction: complex | None) -> "Lanes":
        """The fewest that are at most a pitch apart, and leave no free cell more than half of it away."""
        parts = np.full(cells.free.shape, -1)
        directions: list[complex] = []
        for ring, best in _parts(cells, pitch_m) if direction is None else []:
            inside = cells.free & enclosed(cells, ring)
            parts[inside] = len(directions)
            directions.append(best)
        if parts.max() < 0:
            parts[:] = 0
            directions = [direction or 1]
        parts = parts.ravel()[nearest_true(parts >= 0)]
        places = (free_centres(cells) - cells.origin) @ (1, 1j)
        rows = []
        for part, along in enumerate(directions):
            own = places[parts[cells.free] == part] / along
            low, high = (end(own.imag) if len(own) else 0.0 for end in (np.min, np.max))
            count = max(1, math.ceil((high - low) / pitch_m + 1e-6))
            # One lane alone runs down the middle. More are spread evenly, so all overlap a little.
            own_pitch_m = (high - low) / count + 1e-6 if count > 1 else pitch_m
            span_m = (own.real.min(), own.real.max()) if len(own) else (0.0, 0.0)
            rows.append(((low + high - (count - 1) * own_pitch_m) / 2, own_pitch_m, *span_m))
        table = np.array(rows)
        return cls(parts, np.array(directions, complex), table[:, 0], table[:, 1], table[:, 2:])

    def shifted(self, share: float) -> "Lanes":
        return replace(self, firsts_m=self.firsts_m + share * self.pitches_m)

    def across(self, pitch_m: float) -> "Lanes":
        lengths_m = np.diff(self.spans_m)[:, 0]
        counts = np.maximum(np.ceil(lengths_m / pitch_m), 1)
        pitches_m = np.where(counts > 1, lengths_m / counts, pitch_m)
        firsts_m = self.spans_m.mean(1) - (counts - 1) * pitches_m / 2
        return replace(self, directions=self.directions * -1j, firsts_m=firsts_m, pitches_m=pitches_m)

    def lay(self, wanted: Area, within_m: float = math.inf) -> "Laid":
        """The lanes beside those of these cells that are so near to one."""
        parts = self.parts[wanted.free]
        centres = free_centres(wanted)
        places = (centres - wanted.origin) @ (1, 1j) / self.directions[parts]
        lanes = np.rint((places.imag - self.firsts_m[parts]) / self.pitches_m[parts])
        offsets_m = places.imag - self.firsts_m[parts] - lanes * self.pitches_m[parts]
        steps = places.real // (1.5 * wanted.cell_m)  # so long that none falls between the cells' centres
        near = np.flatnonzero(np.abs(offsets_m) < within_m)
        order = near[np.lexsort((np.abs(offsets_m[near]), steps[near], lanes[near], parts[near]))]
        feet = ((places - 1j * offsets_m) * self.directions[parts])[order]
        numbers = np.cumsum(np.diff((parts + 1j * lanes)[order], prepend=np.nan) != 0, dtype=np.int64)
        points = np.column_stack([feet.real, feet.imag]) + wanted.origin
        return Laid(
            numbers,
            steps[order].astype(np.int64),
            points,
            self.directions[parts[order]],
            centres[order],
            offsets_m[order],
        )


@dataclass(frozen=True)
class Laid:
    """A row for each cell, in order along the lanes, and the nearest to its lane first."""

    lanes: Ints
    steps: Ints  # along the lane
    feet: Floats  # the nearest place on the lane
    directions: Complexes
    centres: Floats
    offsets_m: Floats  # to the left of the lane

    def select(self, chosen: Bools) -> "Laid":
        return Laid(*(column[chosen] for column in vars(self).values()))

    def chains(self, chosen: Bools, longest_hole: int = 0) -> list[Ints]:
        """The first chosen row of each step, in groups that follow one another along a lane."""
        rows = np.flatnonzero(chosen)
        other_lane = np.diff(self.lanes[rows], prepend=-1) != 0
        advance = np.diff(self.steps[rows], prepend=0)
        first = other_lane | (advance != 0)
        breaks = np.flatnonzero((other_lane | (advance > 1 + longest_hole))[first])
        return np.split(rows[first], breaks)[1:]

    def stretches(self, chosen: Bools, ground: Area, longest_hole: int = 0, overrun_m: float = 0.0) -> list[Floats]:
        """Dots along the lanes beside the chosen cells, wherever that is on the ground."""
        found = []
        for rows in self.chains(chosen & ground.contains(self.feet), longest_hole):
            ends = self.feet[rows[[0, -1]]]
            way = self.directions[rows[0]] * overrun_m
            line = dots(ends + np.outer((-1, 1), (way.real, way.imag)), ground.cell_m)
            found += [line[run] for run in runs(ground.contains(line))]
        return found

    def bends(self, chosen: Bools, tolerance_m: float) -> list[Line]:
        """Through the chosen cells that are nearest to their lane, on either side of it."""
        sides = chosen & (self.offsets_m >= 0), chosen & (self.offsets_m < 0)
        return [simplified(self.centres[rows], tolerance_m) for side in sides for rows in self.chains(side)]


def _parts(cells: Area, pitch_m: float) -> list[tuple[Floats, complex]]:
    """Outlines, each with its best direction. One that lies within another comes after it."""
    rings = [_few_corners(ring, max(cells.cell_m, pitch_m / 8)) for ring in outlines(cells)]
    areas = [(ring[:-1].conj() * ring[1:]).imag.sum() / 2 for ring in rings]
    holes = [ring for ring, area in zip(rings, areas, strict=True) if area < 0]
    largest = [rings[index] for index in np.argsort(areas)[::-1][:MOST_PARTS] if areas[index] > 0]
    found = [part for ring in largest for part in _cut(ring, holes, pitch_m)]
    return [(np.column_stack([ring.real, ring.imag]), direction) for ring, direction in found]


def _few_corners(ring: Floats, tolerance_m: float) -> Complexes:
    while len(corners := simplified(ring, tolerance_m)) > MOST_CORNERS:
        tolerance_m *= 1.5
    return np.asarray(np.array(corners) @ (1, 1j))


def _lane_ends(sides: Complexes, directions: Complexes) -> Floats:
    """For each side and direction, the width of the lanes that end on that side."""
    return np.asarray(np.abs((sides[..., None] / directions).imag))


def _crosses_ray(starts: Complexes, ends: Complexes, points: Complexes) -> Bools:
    """For each side and point, whether the side crosses the ray that runs east from the point."""
    a = starts[..., None] - points
    b = ends[..., None] - points
    return np.asarray(((a.imag > 0) != (b.imag > 0)) & (((a.conj() * b).imag > 0) == (b.imag > 0)))


def _cut(ring: Complexes, holes: list[Complexes], pitch_m: float) -> list[tuple[Complexes, complex]]:
    """Cuts it in two between the corners where that saves most lanes, and then each half."""
    sides = np.diff(ring)
    longest = sides[np.argsort(-np.abs(sides))[:12]]
    directions = np.append(_DIRECTIONS, np.exp(1j * np.angle(longest)))
    holes = [hole for hole in holes if _crosses_ray(ring[:-1], ring[1:], hole[:1]).sum() % 2]
    marks = np.array([hole[0] for hole in holes], complex)
    of_holes = np.reshape([_lane_ends(np.diff(hole), directions).sum(0) for hole in holes], (-1, len(directions)))
    so_far = np.cumsum(_lane_ends(np.r_[0, sides], directions), 0)
    whole = so_far[-1] + of_holes.sum(0)

    first, last = np.triu_indices(len(sides), 2)
    crossed = np.cumsum(_crosses_ray(np.r_[ring[0], ring[:-1]], ring, marks), 0)
    within = (crossed[last] - crossed[first] + _crosses_ray(ring[last], ring[first], marks)) % 2
    one = so_far[last] - so_far[first] + within @ of_holes
    chords = _lane_ends(ring[last] - ring[first], directions)
    saved = (whole.min() - (one + chords).min(1) - (whole - one + chords).min(1)) / (2 * pitch_m)
    for best in np.argsort(-saved)[: min(MOST_CUTS_TRIED, np.count_nonzero(saved > CUT_GAIN))]:
        i = first[best]
        j = last[best]
        if _lies_inside(ring, ring[i], ring[j]):
            halves = np.r_[ring[i : j + 1], ring[i]], np.r_[ring[j:-1], ring[: i + 1], ring[j]]
            return [part for half in halves for part in _cut(half, holes, pitch_m)]
    return [(ring, directions[whole.argmin()])]


def _lies_inside(ring: Complexes, start: complex, end: complex) -> bool:
    points = start + (end - start) * np.linspace(0.02, 0.98, 40)
    return bool((_crosses_ray(ring[:-1], ring[1:], points).sum(0) % 2).all())
