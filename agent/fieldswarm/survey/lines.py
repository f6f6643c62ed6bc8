"""The lines that a specification still needs: round the edge, along the lanes, and across them.

They follow from the tracks so far and nothing else. So a lost robot, a lifted zone, a detour and an earlier day
all leave the same thing, which is a gap.
"""

import math
from dataclasses import dataclass, replace

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.area.grid import free_centres
from fieldswarm.arrays import Bools, Complexes, Floats
from fieldswarm.config.mission import Mission
from fieldswarm.core.shallows import COMFORT
from fieldswarm.mapping.cells import cell_of, courses, nearest_point, outlines, resampled
from fieldswarm.navigation.paths import length
from fieldswarm.navigation.sweep import Line, as_line, dots, runs, simplified
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.survey.anomalies import Anomaly
from fieldswarm.survey.coverage import CELLS_A_SPACING, ENOUGH, Site, Workable
from fieldswarm.survey.lanes import Laid, Lanes
from fieldswarm.swarm.records import Samples

EDGE_DEPTH = 3.0  # of `min_depth_m`: the water that an edge line looks for, in which a boat need not be slow
EDGE_PIECE = 8  # spacings, after which a route may leave the edge line
CROSSING_REACH = 0.7  # spacings
WHOLE_SITE = 0.9  # robots that can use this share of it have no neighbour to rely on
ASIDE = 0.25  # spacings, by which lines keep off those on which a robot may lie dead
ALONG_RAD = 0.5  # a track at more than this to a line crosses it


@dataclass(frozen=True)
class Progress:
    """What the lines are still needed for."""

    workable: Workable
    usable: Area  # where these robots can drive just now
    track: Floats  # dots, in the order in which they were driven
    deserted: Bools | None = None  # the cells on whose usual lines a robot may lie dead

    def without(self, barred: Area) -> "Progress":
        usable = self.usable
        return replace(self, usable=replace(usable, free=usable.free & ~resampled(barred, usable)))


def direction_of(bearing_deg: float, area: Area) -> complex:
    frame = area.frame
    heading_rad = frame.project(*frame.centre_deg, bearing_deg)[2] if frame else math.radians(90 - bearing_deg)
    return complex(np.exp(1j * heading_rad))


def _runs_along(lanes: Lanes, site: Site, points: Floats, ways: Complexes) -> Bools:
    turned = ways / lanes.directions[lanes.parts[cell_of(site.cells, points)]]
    return np.asarray(np.abs(turned.imag) < math.tan(ALONG_RAD) * np.abs(turned.real))


class Survey:
    """The lines of one mission at one spacing. Every robot lays out the same."""

    def __init__(self, mission: Mission, area: Area, reachable: Area, earlier: Samples, spacing_m: float) -> None:
        self.site = site = Site(area, mission.fleet, spacing_m)
        self.table = table = mission.mission
        vehicle = Vehicle(mission.fleet)
        self._reach_m = vehicle.reach_m
        self._border_m = 3 * vehicle.reach_m + site.cell_m  # the strip between two robots' grounds
        self._near_m = spacing_m / 8 + min(site.tolerance_m, spacing_m / 10)  # a track this near has driven a line
        # Neighbouring lanes may each be steered a little wide.
        self._pitch_m = spacing_m - min(vehicle.margin_m, spacing_m / 20)
        self._direction = None if table.line_bearing_deg is None else direction_of(table.line_bearing_deg, area)
        self.lanes = self._first_day_lanes = self._lay_out(site.workable(reachable, Samples()), np.empty((0, 2)))
        if len(earlier):
            workable = site.workable(reachable, earlier.of_channel(mission.depth_channel))
            track = site.track(earlier.of_channel(mission.planned_channels[0]))
            self.lanes = self._lay_out(workable, track)

    def _lay_out(self, workable: Workable, track: Floats) -> Lanes:
        """For what is left when the edge line runs as far out as it may."""
        wanted = self._gaps(workable, track) if len(track) else workable.cells.free.copy()
        if self.table.edge_line:
            wanted &= workable.inside_m > (self.site.spacing_m + self.site.cell_m) / 2
        return Lanes.over(self.site.where(wanted), self._pitch_m, self._direction)

    def left(self, progress: Progress) -> list[Line]:
        site = self.site
        tails = self.tails(progress).free
        short_m = self._short_m(progress, tails)
        if (barred := site.where(tails | (short_m > site.spacing_m / 4))).free.any():
            progress = progress.without(barred)
        edges = self._edges(progress) if self.table.edge_line else []
        wanted = self.gaps(progress)
        wanted.free[progress.workable.suspect] = False
        if edges:
            wanted.free[wanted.free] = (
                site.distances_m(np.concatenate(edges), free_centres(wanted)) > site.spacing_m / 2
            )
        lines = []
        if progress.deserted is not None:
            aside = self.lanes.shifted(ASIDE)
            lines = self._lane_lines(aside, site.where(wanted.free & progress.deserted), progress)
            wanted.free[progress.deserted] = False
        lines += self._lane_lines(self.lanes, wanted, progress)
        for edge in edges:
            pieces = len(edge) * site.cell_m // (EDGE_PIECE * site.spacing_m) + 1
            cuts = np.linspace(0, len(edge) - 1, int(pieces) + 1).astype(int)
            lines += [simplified(edge[cuts[i] : cuts[i + 1] + 1], 0.8 * site.cell_m) for i in range(len(cuts) - 1)]
        if spacing_m := self.table.cross_line_spacing_m:
            across = self._first_day_lanes.across(spacing_m)
            aside_m = 0.0 if progress.deserted is None else ASIDE * site.spacing_m
            lines += self._undriven(replace(across, firsts_m=across.firsts_m + aside_m), progress, aside_m)
        if self._has_neighbours(progress):
            lines = [line for line in lines if not self._is_shallow_scrap(line, progress.workable)]
        return self._untried(lines, progress.track, short_m)

    def _has_neighbours(self, progress: Progress) -> bool:
        """Whether these are boats that mind the depth, on a region of their own. They leave the awkward parts."""
        if not (self.site.edge_band_m and self.table.specification):
            return False
        likely = progress.workable.likely
        return bool(resampled(progress.usable, likely)[likely.free].mean() <= WHOLE_SITE) if likely.free_m2 else False

    def _is_shallow_scrap(self, line: Line, workable: Workable) -> bool:
        """It would cost two turns at a creep, and later soundings often close its ground."""
        site = self.site
        depths_m = workable.depths_m[cell_of(site.cells, np.array(line))]
        return length(line) < site.spacing_m / 2 and 0 < depths_m.min() < COMFORT**2 * (site.fleet.min_depth_m or 0.0)

    def _short_m(self, progress: Progress, tails: Bools) -> Floats:
        """How far short of each cell a route will stop, since it keeps off the shoals."""
        site = self.site
        short_m = np.zeros(tails.shape)
        own = resampled(progress.usable, site.cells)
        shoals = progress.workable.near_shoals
        if shoals.free.any() and (deep := site.where(own & ~shoals.free & ~tails)).free.any():
            short_m[shoals.free] = site.distances_m(free_centres(deep), free_centres(shoals))
        return short_m

    def tails(self, progress: Progress) -> Area:
        """Where a region tapers along a bank, one shoal would shut its boat in. That is left until the boats meet."""
        site = self.site
        workable = progress.workable
        if not self._has_neighbours(progress):
            return site.where(np.zeros_like(site.cells.free))
        own = site.where(resampled(progress.usable, site.cells) & workable.likely.free)
        return site.where(workable.roomy & ~site.roomy(own))

    def _untried(self, lines: list[Line], track: Floats, short_m: Floats) -> list[Line]:
        """A line that has been driven as well as a robot can, and is still wanted, is given up."""
        site = self.site
        dotted = [dots(line, site.cell_m) for line in lines]
        places = np.concatenate([np.empty((0, 2)), *dotted])
        away_m = site.distances_m(track, places) - short_m[cell_of(site.cells, places)]
        parts = np.split(away_m, np.cumsum([len(own) for own in dotted], dtype=int))
        return [
            line
            for line, own_m in zip(lines, parts, strict=False)
            if own_m.max() > site.corner_m + site.tolerance_m / 2
        ]

    def closing(self, progress: Progress) -> list[Line]:
        """Only those that close gaps."""
        return self._lane_lines(self.lanes, self.gaps(progress), progress)

    def crossings(self, anomalies: list[Anomaly], progress: Progress) -> list[Line]:
        """Across the lane on which each showed most, or else that track, and over half way to the next lanes."""
        site = self.site
        lines = []
        gaps = free_centres(self.gaps(progress)) @ (1, 1j)
        for anomaly in anomalies:
            points = np.column_stack([anomaly.points.real, anomaly.points.imag])
            on_lanes = _runs_along(self.lanes, site, points, anomaly.courses)
            # Until the lanes beside it have been driven, what was seen may be only its fringe.
            unseen_m2 = np.count_nonzero(np.abs(gaps - anomaly.points[0]) < site.spacing_m) * site.cell_m**2
            if unseen_m2 < site.spacing_m**2 / 8:
                middle = points[[on_lanes.argmax()]]
                way = self.lanes.directions[self.lanes.parts[cell_of(site.cells, middle)]][0]
                way *= 1j if on_lanes.any() else 1
                reach_m = CROSSING_REACH * site.spacing_m
                line = dots(middle + np.outer((-reach_m, reach_m), (way.real, way.imag)), site.cell_m)
                lines.append(line[progress.usable.contains(line)])
        away_m = site.distances_m(progress.track, np.concatenate([np.empty((0, 2)), *lines]))
        wanted = []
        for line in lines:
            own_m, away_m = np.split(away_m, [len(line)])
            if len(line) and np.mean(own_m < max(site.tolerance_m, site.spacing_m / 4)) < 0.8:
                wanted.append(as_line(line[[0, -1]]))
        return wanted

    def between(self, progress: Progress) -> list[Line]:
        """Lanes between the lanes, for the time that is left. They are not worth the risk of hitting a dead robot."""
        if progress.deserted is not None:
            progress = progress.without(self.site.where(progress.deserted))
        for shares in (1 / 2,), (1 / 4, 3 / 4):
            if lines := [line for share in shares for line in self._undriven(self.lanes.shifted(share), progress)]:
                return lines
        return []

    def gaps(self, progress: Progress) -> Area:
        return self.site.where(self._gaps(progress.workable, progress.track))

    def _gaps(self, workable: Workable, track: Floats) -> Bools:
        """It is stricter than the report, so that the report finds none."""
        return self.site.beyond_reach_m(workable, track) > 0.7 * self.site.tolerance_m

    def _lane_lines(self, lanes: Lanes, wanted: Area, progress: Progress) -> list[Line]:
        """A lane bends where it would leave the ground, and where it has been driven and has still left a gap."""
        if not wanted.free.any():
            return []
        site = self.site
        laid = lanes.lay(wanted)
        on_lane = progress.usable.contains(laid.feet) & progress.workable.cells.contains(laid.feet)
        driven = site.distances_m(progress.track, laid.feet) < site.spacing_m / 5
        groups = np.cumsum((np.diff(laid.lanes, prepend=-1) != 0) | (np.diff(laid.steps, prepend=0) > 1))
        on_lane &= np.bincount(groups, ~driven)[groups] > 0
        stretches = laid.stretches(on_lane, progress.usable, CELLS_A_SPACING, 2 * site.corner_m + site.cell_m)
        missed = ~on_lane
        beside_m = site.distances_m(np.concatenate([np.empty((0, 2)), *stretches]), laid.centres[missed])
        missed[missed] = beside_m > (site.spacing_m + site.tolerance_m) / 2
        bends = self._bends(laid.select(missed), progress) if missed.any() else []
        return [as_line(stretch[[0, -1]]) for stretch in stretches] + bends

    def _bends(self, missed: Laid, progress: Progress) -> list[Line]:
        """Ground that these robots may not enter is covered from beside it."""
        site = self.site
        workable = progress.workable.cells
        own = free_centres(site.where(resampled(progress.usable, site.cells) & workable.free))
        nearest, away_m = nearest_point(site.cells, own, missed.centres)
        chosen = away_m < site.spacing_m / 2
        if len(own) < WHOLE_SITE * np.count_nonzero(progress.workable.likely.free):
            # A neighbour sees to its half of the strip between them, and to the lanes well within its ground.
            chosen &= away_m < self._border_m / 2
            chosen &= ~workable.contains(missed.feet) | (site.distances_m(own, missed.feet) < self._border_m)
        return replace(missed, centres=own[nearest]).bends(chosen, site.spacing_m / 5) if chosen.any() else []

    def _edges(self, progress: Progress) -> list[Floats]:
        site = self.site
        workable = progress.workable
        deep = workable.depths_m >= EDGE_DEPTH * (site.fleet.min_depth_m or 0.0)
        if progress.deserted is not None:
            deep &= ~progress.deserted
        within = workable.inside_m > np.where(deep, site.cell_m, max(site.cell_m, site.shoal_room_m))
        within &= deep | (site.offshore_m > site.edge_band_m + self._reach_m)
        if not (rings := outlines(site.where(within))):
            return []
        places = np.concatenate(rings)
        firsts = np.cumsum([len(ring) for ring in rings])[:-1]

        def stretches(driven: Bools, least_m: float) -> list[Floats]:
            pairs = zip(rings, np.split(driven, firsts), strict=True)
            return [own for ring, done in pairs for own in self._open_stretches(ring, done, progress.usable, least_m)]

        passed = site.distances_m(progress.track, workable.rim) <= site.edge_within_m
        driven = passed[nearest_point(site.cells, workable.rim, places)[0]]
        # Soundings move the rim a little. While it is missed seldom, that is not worth a second trip.
        nearly = ~driven & (site.distances_m(progress.track, places) < site.edge_within_m / 2)
        if np.count_nonzero(nearly) < (1 - ENOUGH) / 2 * np.count_nonzero(driven):
            driven |= nearly
        if found := stretches(driven, 2 * site.edge_within_m):
            return found
        # Short pieces come last, and only if together they might fail the edge.
        beside = nearest_point(site.cells, places, workable.rim)[0]
        own = progress.usable.contains(places)[beside]
        missed = beside[own & ~passed]
        if len(missed) <= 0.7 * (1 - ENOUGH) * np.count_nonzero(own):
            return []
        return stretches(~np.isin(np.arange(len(places)), [missed - 1, missed, missed + 1]), site.cell_m)

    def _undriven(self, lanes: Lanes, progress: Progress, aside_m: float = 0.0) -> list[Line]:
        """Of lines that are wanted for their own sake. They may have been driven before they were moved aside."""
        site = self.site
        workable = progress.workable
        ground = site.where(workable.inside_m > site.edge_band_m)
        laid = lanes.lay(ground, site.cell_m)
        stretches = laid.stretches(np.ones(len(laid.feet), bool), ground)
        if not stretches:
            return []
        along = progress.track[_runs_along(lanes, site, progress.track, courses(progress.track))]
        driven = site.distances_m(along, np.concatenate(stretches)) < self._near_m + aside_m
        firsts = np.cumsum([len(stretch) for stretch in stretches])
        return [
            as_line(piece[[0, -1]])
            for stretch, done in zip(stretches, np.split(driven, firsts[:-1]), strict=True)
            # The rest of a line that has been begun, as between two regions, has to be longer to be worth a trip.
            for piece in self._open_stretches(stretch, done, progress.usable, (1 + done.any()) * site.spacing_m)
        ]

    def _open_stretches(self, line: Floats, done: Bools, usable: Area, least_m: float) -> list[Floats]:
        """A short piece is neither left out of a line, nor worth a visit of its own."""
        least = least_m / self.site.cell_m
        # A line is drawn on coarser cells than it is driven on, so a dot here and there is off the ground.
        fits = usable.contains(line)
        passable = fits.copy()
        for run in runs(~fits):
            passable[run] = run.stop - run.start < 3
        wanted = passable & ~done
        for run in runs(passable & done):
            # One that began with what it has just driven would send the robot back there at every plan.
            enclosed = run.start > 0 and run.stop < len(line) and passable[[run.start - 1, run.stop]].all()
            wanted[run] = enclosed and run.stop - run.start < least
        worthwhile = min(least, len(line) - 1)
        return [line[run] for run in runs(wanted) if run.stop - run.start > worthwhile and fits[run].any()]
