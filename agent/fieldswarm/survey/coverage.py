"""Which ground has to be surveyed, and how near the tracks have come. The planner and the report both judge by it."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import Grid, free_centres
from fieldswarm.area.scatter import COMPASS
from fieldswarm.arrays import Bools, Floats, Ints, Point
from fieldswarm.config.mission import FleetTable
from fieldswarm.core.shallows import COMFORT, sloping_m, speed_shares
from fieldswarm.errors import InputError
from fieldswarm.mapping.cells import (
    cell_of,
    covering,
    depth_inside,
    majority,
    nearest_point,
    outlines,
    patches,
    resampled,
)
from fieldswarm.navigation.bed import Bed
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.swarm.records import Samples

CELLS_A_SPACING = 10
FEWEST_CELLS = 5_000  # of free ground, so that wide lines still follow a narrow site
MOST_CELLS = 1_500_000
FEWEST_CELLS_A_SPACING = 2
ENOUGH = 0.95  # of the rim that has a track beside it, and of the ground that has a crossing nearby
FORESIGHT = 8  # spacings from a sounding, within which lines keep off a bank that is likely to be as shallow
SLOPE_DOUBT = 0.15  # the weight of an assumed slope, where a sounding across that slope has up to 1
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
        self.shoal_room_m = self.edge_band_m / 2  # that routes leave between themselves and a shoal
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
            return Workable(self, cells, np.zeros(cells.free.shape), np.zeros_like(cells.free))
        centres = free_centres(cells)
        nearest, away_m = nearest_point(cells, soundings.points, centres)
        sounded_m = soundings.values[nearest]
        offshore_m = self.offshore_m[cells.free]
        likely_m = sloping_m(cells, self.offshore_m, soundings, nearest)
        shoal_m = COMFORT * least_m
        foreseen = (away_m < FORESIGHT * self.spacing_m) & (offshore_m < 2 * self.spacing_m)
        # A slope in deep water is no sign of a shoal.
        beside = (away_m <= self.spacing_m) & (likely_m < COMFORT * shoal_m)
        shown_m = np.full(len(centres), np.inf)
        fitted_m = self._extrapolated_m(soundings, nearest[beside], centres[beside])
        # A bank steepens towards the shore: it is taken to rise evenly if the soundings show half of that slope.
        steeper_m = np.maximum(likely_m[beside], 2 * fitted_m - sounded_m[beside])
        shown_m[beside], likely_m[beside] = np.minimum(fitted_m, steeper_m)
        depths_m = np.zeros(cells.free.shape)
        depths_m[cells.free] = likely_m
        shoal, suspect = np.zeros((2, *cells.free.shape), bool)
        shoal[cells.free] = np.maximum(shown_m, likely_m) < shoal_m
        suspect[cells.free] = (beside | foreseen) & (likely_m < shoal_m)
        # Noise leaves the rim ragged, and a boat would spend minutes feeling for each inlet.
        sounded = np.zeros_like(shoal)
        sounded[cells.free] = (away_m < self.cell_m) & (sounded_m < least_m)
        suspect = majority(suspect | shoal, cells.free) | (shoal & sounded)
        shoal = majority(shoal, cells.free) | (shoal & sounded)
        rest = self.where(cells.free & ~shoal)
        if shoal.any() and (entered := patches(rest, soundings.points[soundings.values >= COMFORT * least_m])):
            rest = self.where(np.asarray(np.any([patch.free for patch in entered], 0)))
        return Workable(self, rest, depths_m, suspect)

    def roomy(self, ground: Area) -> Bools:
        """The parts of this ground in which a boat can get round a shoal."""
        large = np.zeros_like(ground.free)
        for core in patches(self.where(depth_inside(ground) > self.shoal_room_m)):
            large |= core.free & (core.free_m2 > self.spacing_m**2)
        return np.asarray(depth_inside(self.where(~large)) < self.edge_band_m + self.cell_m)

    def _extrapolated_m(self, soundings: Samples, nearest: Ints, places: Floats) -> Floats:
        """Two depths for each place, from its nearest sounding and the slopes that fit the soundings around that.

        Where those show no slope, the bed is level for the first, and rises evenly to the shore for the second.
        """

        def position(points: Floats) -> Floats:
            return np.column_stack([self.offshore_m[cell_of(self.cells, points)], points])

        used, rows = np.unique(nearest, return_inverse=True)
        origins = position(soundings.points[used])
        depths_m = soundings.values[used]
        rings = np.concatenate([share * self.spacing_m * COMPASS for share in (0.25, 0.5, 1)])
        around = nearest_point(self.cells, soundings.points, (origins[:, None, 1:] + rings).reshape(-1, 2))[0]
        steps = position(soundings.points[around]).reshape(-1, len(rings), 3) - origins[:, None]
        falls_m = soundings.values[around].reshape(-1, len(rings)) - depths_m[:, None]
        weighted = (steps / ((steps[..., 1:] ** 2).sum(2, keepdims=True) + (self.spacing_m / 4) ** 2)).swapaxes(1, 2)
        if_level = weighted @ falls_m[..., None]
        if_rising = if_level + SLOPE_DOUBT * np.outer(depths_m / origins[:, 0], (1, 0, 0))[..., None]
        slopes = np.linalg.solve(weighted @ steps + SLOPE_DOUBT * np.eye(3), np.dstack([if_level, if_rising]))
        return np.asarray(depths_m[rows] + np.einsum("pa,pak->kp", position(places) - origins[rows], slopes[rows]))


@dataclass(frozen=True, eq=False)
class Workable:
    site: Site
    cells: Area
    depths_m: Floats  # if the bed falls evenly from the shore to the nearest sounding; else 0
    suspect: Bools  # that routes keep out of, mostly since it is shallow, or likely to be once a boat comes near

    def without_banks(self, where: Bools) -> "Workable":
        """With its rim moved in there, so far that an edge line only just covers the real one."""
        site = self.site
        half_m = site.spacing_m / 2
        banks = where & self.cells.free & (self.inside_m < half_m - max(site.cell_m, site.shoal_room_m))
        # Where the ground is too narrow to have a core, a robot has to go in.
        core = free_centres(site.where(self.inside_m > half_m))
        banks[banks] = site.distances_m(core, free_centres(site.where(banks))) < half_m + 1.5 * site.cell_m
        return replace(self, suspect=self.suspect | banks)

    def bed(self, current: Point) -> Bed:
        """For the time that routes take. They will go round the shallowest water."""
        fleet = self.site.fleet
        driven_m = np.maximum(self.depths_m, COMFORT * (fleet.min_depth_m or 0.0))
        shares = speed_shares(Vehicle(fleet), driven_m, math.hypot(*current))
        return Bed(Grid(np.where(self.depths_m == 0, 1, 1 / shares), self.cells.origin, self.cells.cell_m))

    @cached_property
    def near_shoals(self) -> Area:
        """The cells that are suspect, and those within the room that routes leave."""
        if not self.suspect.any():
            return self.site.where(self.suspect)
        room_m = self.site.shoal_room_m
        margin = math.ceil(room_m / self.cells.cell_m) + 1  # so that the grid's own edge is no shoal
        clear_m = depth_inside(self.site.where(np.pad(~self.suspect, margin, constant_values=True)))
        return self.site.where(clear_m[margin:-margin, margin:-margin] <= room_m)

    @cached_property
    def likely(self) -> Area:
        """The cells that are not suspect."""
        return self.site.where(self.cells.free & ~self.suspect)

    @cached_property
    def roomy(self) -> Bools:
        return self.site.roomy(self.likely)

    @cached_property
    def clear_m(self) -> Floats:
        return depth_inside(self.cells)

    @cached_property
    def inside_m(self) -> Floats:
        """How far each cell lies within the likely rim."""
        return depth_inside(self.likely)

    @cached_property
    def rim(self) -> Floats:
        return np.concatenate([np.empty((0, 2)), *outlines(self.likely)])
