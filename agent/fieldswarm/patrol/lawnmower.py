"""The baseline: parallel lanes a footprint apart, with each robot going round its own share for ever."""

import math
import zlib
from bisect import bisect_left
from collections import deque
from dataclasses import replace
from functools import partial
from itertools import islice, pairwise

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools, Floats, Point
from fieldswarm.core.method import Context, Host, Situation
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length, split
from fieldswarm.navigation.sweep import Driver, as_line, share_lines
from fieldswarm.navigation.vehicle import Vehicle
from fieldswarm.patrol.base import PatrolMethod
from fieldswarm.patrol.cells import Cells
from fieldswarm.survey.lanes import Lanes

_WAYPOINTS_A_PLAN = 500  # a plan holds a limited number, so a longer round is given out in parts
Path = list[Point]
_DOTS_A_CELL = 16
_CONTROL_PERIOD_S = 0.25  # the longest, which cuts most off a corner
_DIAGONALS = np.array([[1, 1], [1, -1]])
_ROLLING_TURN_RAD = 0.5  # a differential drive stands still for the rest of a turn
_BRANCHES_TRIED = 4  # of the places on the paths that are nearest as the crow flies


class LawnmowerPatrol(PatrolMethod):
    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        self._seen: tuple[list[str], InflatedGrid] | None = None  # the team and the ground, as last looked at
        self._planned_for: object = None
        self._round: deque[Point] = deque()
        self._planning = False

    def steer(self, situation: Situation) -> None:
        team = [mate.name for mate in situation.team]
        if (team, situation.grid) != self._seen and not self._planning:
            self._seen = (team, situation.grid)
            self._planning = True
            self.host.run_job(partial(self._share, situation, team, self._planned_for), self._follow)
        elif len(situation.me.plan) < 2 and len(self._round) > 1:
            self.host.drive([*situation.me.plan, *self._next_part()])

    def _follow(self, planned: tuple[object, list[Point]] | None) -> None:
        self._planning = False
        if planned is not None:
            self._planned_for = planned[0]
            self._round = deque(planned[1])
            self.host.drive(self._next_part())

    def _next_part(self) -> list[Point]:
        part = list(islice(self._round, _WAYPOINTS_A_PLAN))
        self._round.rotate(-len(part))
        return part

    def _share(self, situation: Situation, team: list[str], planned_for: object) -> tuple[object, list[Point]] | None:
        """This robot's round, unless the team and the ground are in fact as they were."""
        me = situation.me
        grid = situation.grid
        ground = grid.reachable(me.position)
        if (key := (team, zlib.crc32(np.packbits(ground.free).tobytes()))) == planned_for:
            return None
        rounds = Rounds(self.context, grid, ground).share_out(len(team))
        own = (rounds[team.index(me.name)][:-1] or rounds[team.index(me.name)]) if rounds else []
        # If every change sent it back to the start, a robot with a poor link would never see the end.
        first = min(range(len(own)), key=lambda index: math.dist(own[index], me.position)) if own and planned_for else 0
        return key, own[first:] + own[:first]


class Rounds:
    """Closed rounds, one for each robot, that between them watch every cell in every lap."""

    def __init__(self, context: Context, grid: InflatedGrid, ground: Area) -> None:
        cells = Cells.of(context.mission, context.area)
        fleet = context.mission.fleet
        self._cells = cells
        self._grid = grid
        self._ground = ground
        self._turn_m = fleet.speed_m_s / fleet.turn_rate_rad_s if fleet.drive != "holonomic" else 0.0
        vehicle = self._vehicle = Vehicle(fleet, _CONTROL_PERIOD_S)
        self._cut_m = fleet.speed_m_s * vehicle.steering_s + 1.5 * vehicle.margin_m  # how early it turns back on a spur
        # A robot looks once a period. If it has gone several cells by then, its footprints overlap only near the lane.
        self._side = max(0, cells.reach - math.ceil((cells.stride - 1) / 2 - 1e-9))
        self._window_cells = min(cells.stride, 2 * (cells.reach - self._side) + 1)
        self._places = np.argwhere(np.ones_like(cells.area.free))
        self._offsets = np.argwhere(np.ones((2 * cells.reach + 1,) * 2)) - cells.reach
        self._stands = np.array([grid.snap((x, y)) for x, y in cells.centres.tolist()])
        self._fits = self._ground.contains(self._stands) & (cells.under(self._stands) == np.arange(len(cells)))
        self._wanted = cells.free & (cells.footprint_sums(self._fits.astype(float)) > 0)

    def share_out(self, robots: int) -> list[Path]:
        """Each ends where it begins. There are none if a robot fits nowhere."""
        lanes = [pieces for direction in (1, 1j) if (pieces := self._lanes(direction))]
        if not lanes:
            return []
        rest = min((self._mended([self._joined(pieces)])[0] for pieces in lanes), key=length)
        share_m = length(rest) / robots
        rounds = []
        for _ in range(robots):
            share, rest = split(rest, share_m)
            rounds.append(share + (self._grid.route(share[-1], share[0]) or share[::-1])[1:])
        return [_without_repeats(self._sharpened(path)) for path in self._mended(rounds)]

    def _joined(self, lanes: list[Path]) -> Path:
        return share_lines(self._grid, self._vehicle, lanes, [Driver(lanes[0][0])])[0]

    def _sharpened(self, path: Path) -> Path:
        """A robot rounds its corners, and would miss the cells beyond them, unless a waypoint comes just before."""
        gap_m = self._vehicle.cruising_radius_m / 4
        return path[:1] + [point for a, b in pairwise(path) for point in split([b, a], gap_m)[0][::-1]]

    def _lanes(self, direction: complex) -> list[Path]:
        """Through the middle of rows or columns of cells, since a robot's footprint goes with the cell under it."""
        cells = self._cells
        wanted = replace(cells.area, free=self._wanted.reshape(cells.rows, cells.columns))
        laid = Lanes.over(wanted, (2 * self._side + 1) * wanted.cell_m, direction).lay(wanted)
        under = cells.under(laid.feet)
        centred = replace(laid, feet=cells.centres[under])
        stretches = centred.stretches(self._fits[under], self._ground, overrun_m=2 * wanted.cell_m)
        return [as_line(stretch[[0, -1]]) for stretch in stretches]

    def _mended(self, paths: list[Path]) -> list[Path]:
        """With a spur for each cell that they may miss."""
        # A round goes on past its end. A path that is not yet closed is taken to turn back there.
        driven = [path + path[1:3] if path[0] == path[-1] else path[2:0:-1] + path + path[-2:-4:-1] for path in paths]
        watched = np.any([self._surely_watched(path) for path in driven], axis=0)
        for cell in np.flatnonzero(self._wanted & ~watched).tolist():
            if not watched[cell]:
                watched |= self._surely_watched(self._add_spur(paths, cell))
        return paths

    def _add_spur(self, paths: list[Path], cell: int) -> Path:
        """The shortest that will do, there and back so that nothing is lost. Returns the stretch around it."""
        gaps = np.abs(self._places - self._places[cell]).sum(1)
        x, y = self._stands[np.where(self._fits, gaps, np.inf).argmin()].tolist()
        segments = [(path, index) for path in paths for index in range(1, len(path))]
        feet = _feet(np.array([path[index - 1 : index + 1] for path, index in segments]).reshape(-1, 2, 2), (x, y))
        routes = [(length(route), at, route) for at, foot in feet if (route := self._grid.route(foot, (x, y)))]
        if not routes:
            return [(x, y)]
        whole_m, at, route = min(routes)
        (path, index) = segments[at]
        window_m = self._window_cells * self._cells.area.cell_m
        before = split([route[0], *path[index - 1 :: -1]], window_m)[0][::-1]
        after = split([route[0], *path[index:]], window_m)[0]

        def spur(length_m: float) -> Path:
            out = split(route, length_m)[0]
            return out + out[-2::-1]

        lengths_m = [*np.arange(window_m / 8, whole_m, window_m / 4).tolist(), whole_m]
        enough = bisect_left(lengths_m, True, key=lambda m: self._surely_watched([*before, *spur(m), *after])[cell])
        needed_m = lengths_m[min(enough, len(lengths_m) - 1)]
        path[index:index] = spur(needed_m + self._cut_m)
        return [*before, *spur(needed_m), *after]

    def _surely_watched(self, path: Path) -> Bools:
        """The cells that stay in view for a whole sensor period, and so are seen whenever the periods begin."""
        cells = self._cells
        window = max(1, round(self._window_cells * _DOTS_A_CELL))
        track = cells.under(_dots(path, cells.area.cell_m / _DOTS_A_CELL, self._turn_m))
        watched = np.zeros(len(cells), bool)
        if len(track) >= window:
            moves = np.diff(track) != 0
            firsts = np.flatnonzero(np.r_[True, moves[: len(track) - window] | moves[window - 1 :]])
            # Only the cells that it passes matter, and not how long it stays in each.
            passed = self._places[track[np.r_[True, moves]]]
            numbers = np.r_[0, moves.cumsum()]
            lasts = numbers[firsts + window - 1]
            firsts = numbers[firsts]
            spans = np.minimum(firsts + np.arange((lasts - firsts).max() + 1)[:, None], lasts)
            # Along the diagonals a footprint is a square, so only a span's extremes matter.
            stays = np.ones((len(firsts), len(self._offsets)), bool)
            for diagonal in _DIAGONALS:
                along = passed @ diagonal
                slanted = along[spans] - along[firsts]
                offsets = self._offsets @ diagonal
                stays &= offsets <= slanted.min(0)[:, None] + cells.reach
                stays &= offsets >= slanted.max(0)[:, None] - cells.reach
            chosen, offset = np.nonzero(stays)
            seen = passed[firsts[chosen]] + self._offsets[offset]
            watched[seen[((seen >= 0) & (seen < (cells.rows, cells.columns))).all(1)] @ (cells.columns, 1)] = True
        return watched


def _without_repeats(path: Path) -> Path:
    return [path[0], *(point for before, point in pairwise(path) if math.dist(before, point) > 1e-6)]


def _feet(segments: Floats, point: Point) -> list[tuple[int, Point]]:
    """The numbers of the nearest segments, each with its nearest place."""
    starts = segments[:, 0]
    runs = segments[:, 1] - segments[:, 0]
    shares = ((point - starts) * runs).sum(1) / np.maximum((runs**2).sum(1), 1e-18)
    feet = starts + shares.clip(0, 1)[:, None] * runs
    nearest = np.argsort(np.hypot(*(feet - point).T), kind="stable")[:_BRANCHES_TRIED]
    return [(at, (x, y)) for at, (x, y) in zip(nearest.tolist(), feet[nearest].tolist(), strict=True)]


def _dots(path: Path, step_m: float, turn_m: float) -> Floats:
    """Evenly in time along the path, out of step with the cells' edges. `turn_m` is what a radian costs."""
    points = np.array(_without_repeats(path)) @ (1, 1j)
    runs = np.diff(points)
    stays_m = turn_m * np.maximum(np.abs(np.angle(runs / np.r_[runs[:1], runs[:-1]])) - _ROLLING_TURN_RAD, 0)
    along = np.r_[0, np.column_stack([stays_m, np.abs(runs)]).cumsum()]
    dots = np.interp((np.arange(along[-1] // step_m + 1) + 0.37) * step_m, along, points.repeat(2)[:-1])
    return np.column_stack([dots.real, dots.imag])
