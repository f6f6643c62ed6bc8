"""Which ground has to be surveyed, and how near the tracks have come. The planner and the report both judge by it."""

import math
from dataclasses import replace
from functools import cached_property

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import free_centres
from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.config.mission import FleetTable
from fieldswarm.errors import InputError
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.survey.cells import cell_of, covering, depth_inside, nearest_point, outlines, patches, resampled
from fieldswarm.swarm.records import Samples

CELLS_A_SPACING = 10
FEWEST_CELLS = 5_000  # of free ground, so that wide lines still follow a narrow site
MOST_CELLS = 1_500_000
FEWEST_CELLS_A_SPACING = 2
ENOUGH = 0.95  # of the rim that has a track beside it, and of the ground that has a crossing nearby
SHOAL = 1.4  # of `min_depth_m`: a boat turns back in about this much water
FORESIGHT = 8  # spacings from a sounding, within which lines keep off a bank that is likely to be as shallow
CORNER_CUT = math.sqrt(2) - 1  # of the radius with which a robot rounds a right angle


def check_spacing(area: Area, spacing_m: float) -> None:
    if spacing_m < (least_m := finest_spacing_m(area)):
        raise InputError(
            f"lines {spacing_m:g} m apart are too many for this area, where {least_m:.2g} m is the least; "
            "survey it in parts"
        )


def finest_spacing_m(area: Area) -> float:
    return FEWEST_CELLS_A_SPACING * math.sqrt(math.prod(area.size_m) / MOST_CELLS)


class Site:
    """An area on cells that suit a line spacing, and the distances that follow from that spacing."""

    def __init__(self, area: Area, fleet: FleetTable, spacing_m: float) -> None:
        self.area = area
        self.fleet = fleet
        self.spacing_m = spacing_m
        cell_m = min(spacing_m / CELLS_A_SPACING, math.sqrt(area.free_m2 / FEWEST_CELLS))
        self.cell_m = max(cell_m, finest_spacing_m(area) / FEWEST_CELLS_A_SPACING)
        self.cells = covering(area, self.cell_m)
        # Beyond half a spacing, ground is a gap only by more than the tracks' own error.
        self.tolerance_m = max(fleet.position_error_m, spacing_m / 20)
        # What a robot cuts off a corner, and so the width of the rim that it need not reach.
        self.corner_m = min(CORNER_CUT * Vehicle(fleet).cruising_radius_m, spacing_m / 4)
        # An edge line keeps further in where the bank may be too shallow.
        self.edge_band_m = spacing_m / 3 if fleet.min_depth_m else 0.0
        self.edge_within_m = max(self.edge_band_m, self.cell_m) + max(self.tolerance_m, spacing_m / 8)

    def where(self, free: Bools) -> Area:
        return replace(self.cells, free=free)

    def track(self, samples: Samples, stride_m: float = 0.0) -> Floats:
        """Dots along each robot's samples. A track breaks where they lie further apart than a spacing, or a stride."""
        order = np.argsort(samples.robots, kind="stable")
        points = samples.points[order]
        steps = np.diff(points, axis=0, append=points[-1:])
        steps_m = np.hypot(*steps.T)
        joined = (np.diff(samples.robots[order], append=-1) == 0) & (steps_m <= max(self.spacing_m, 1.5 * stride_m))
        counts = np.where(joined, 2 * steps_m // self.cell_m + 1, 1).astype(int)
        shares = (np.arange(counts.sum()) - np.repeat(counts.cumsum() - counts, counts)) / np.repeat(counts, counts)
        return np.asarray(points.repeat(counts, 0) + shares[:, None] * steps.repeat(counts, 0))

    def beyond_reach_m(self, workable: "Workable", track: Floats) -> Floats:
        """By how much each cell is further than half a spacing from the track; 0 on ground that does not count."""
        counted = self.where(workable.cells.free & (workable.clear_m > self.corner_m))
        beyond_m = np.zeros(counted.free.shape)
        beyond_m[counted.free] = self.distances_m(track, free_centres(counted)) - self.spacing_m / 2
        return beyond_m

    def distances_m(self, track: Floats, places: Floats) -> Floats:
        return nearest_point(self.cells, track, places)[1]

    @cached_property
    def offshore_m(self) -> Floats:
        return depth_inside(self.where(resampled(self.area, self.cells))) + self.cell_m / 2

    def workable(self, reachable: Area, soundings: Samples) -> "Workable":
        """Without the water that soundings show to be too shallow, and whatever that cuts off."""
        cells = self.where(resampled(reachable, self.cells))
        least_m = self.fleet.min_depth_m
        if not (least_m and len(soundings)):
            return Workable(cells, np.zeros(cells.free.shape), np.zeros_like(cells.free))
        centres = free_centres(cells)
        nearest, away_m = nearest_point(cells, soundings.points, centres)
        sounded_m = soundings.values[nearest]
        offshore_m = self.offshore_m[cells.free]
        likely_m = sounded_m * offshore_m / self.offshore_m[cell_of(cells, soundings.points[nearest])]
        shallow = np.flatnonzero((likely_m < SHOAL * least_m) & (away_m < FORESIGHT * self.spacing_m))
        beside = away_m[shallow] <= self.spacing_m
        # The bed may be level up to the shore, so soundings have to show that it rises that far.
        shown_m = np.fmin(sounded_m[shallow], self._extrapolated_m(soundings, nearest[shallow], centres[shallow]))
        shown = beside & (shown_m < SHOAL * least_m)
        foreseen = ~beside & (offshore_m[shallow] < 2 * self.spacing_m)
        depths_m = np.zeros(cells.free.shape)
        depths_m[cells.free] = likely_m
        shoal, suspect = np.zeros((2, *cells.free.shape), bool)
        shoal[cell_of(cells, centres[shallow[shown]])] = True
        suspect[cell_of(cells, centres[shallow[shown | foreseen]])] = True
        if shoal.any():
            shoal |= self._slivers(cells.free & ~shoal, shoal)
        rest = self.where(cells.free & ~shoal)
        if shoal.any() and (entered := patches(rest, soundings.points[soundings.values >= SHOAL * least_m])):
            rest = self.where(np.asarray(np.any([patch.free for patch in entered], 0)))
        return Workable(rest, depths_m, suspect | shoal)

    def _slivers(self, water: Bools, shoal: Bools) -> Bools:
        """Noise leaves strips a cell or two wide amid a shoal, and a boat would spend minutes feeling for each."""
        wide = depth_inside(self.where(water)) > self.cell_m
        slivers = water & ~wide
        places = free_centres(self.where(slivers))
        apart = self.distances_m(free_centres(self.where(wide)), places) > 2 * self.cell_m
        slivers[slivers] = apart & (self.distances_m(free_centres(self.where(shoal)), places) < 2 * self.cell_m)
        return slivers

    def _extrapolated_m(self, soundings: Samples, nearest: Ints, places: Floats) -> Floats:
        """The depths at places, in line with their nearest soundings and with one beyond each, if there is one."""
        first = soundings.points[nearest]
        away_m = np.hypot(*(first - places).T) + 1e-9
        ways = (first - places) / away_m[:, None]
        second = nearest_point(self.cells, soundings.points, first + ways * self.spacing_m)[0]
        apart_m = ((soundings.points[second] - first) * ways).sum(1)
        slopes = (soundings.values[second] - soundings.values[nearest]) / np.where(
            apart_m > self.spacing_m / 3, apart_m, np.nan
        )
        return np.asarray(soundings.values[nearest] - slopes * away_m)


class Workable:
    def __init__(self, cells: Area, depths_m: Floats, suspect: Bools) -> None:
        self.cells = cells
        self.depths_m = depths_m  # if the bed falls evenly from the shore to the nearest sounding; else 0
        self.suspect = suspect  # shown to be shallow, or likely to be once a boat comes near

    @cached_property
    def shoals(self) -> Area:
        """With the closed cells beside them, in parts of which a robot fits."""
        shown = self.suspect & ~self.cells.free
        if shown.any():
            around = np.pad(~shown, 2, constant_values=True)
            shown = depth_inside(replace(self.cells, free=around))[2:-2, 2:-2] < 2 * self.cells.cell_m
        return replace(self.cells, free=shown & ~self.cells.free)

    @cached_property
    def clear_m(self) -> Floats:
        return depth_inside(self.cells)

    @cached_property
    def inside_m(self) -> Floats:
        """How far each cell lies within the likely rim."""
        return depth_inside(replace(self.cells, free=self.cells.free & ~self.suspect))

    @cached_property
    def rim(self) -> Floats:
        return np.concatenate([np.empty((0, 2)), *outlines(replace(self.cells, free=self.inside_m > 0))])
