"""The surveyor's pattern: parallel lanes, as close together as the time allows, shared between the robots."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats, Ints, Point
from fieldswarm.core.method import Context, Host, Situation
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length, split
from fieldswarm.navigation.sweep import Piece, breadth_m, join, lane_pieces, share_out
from fieldswarm.survey.base import MappingMethod
from fieldswarm.swarm.log import Log

_INSET = 0.25  # lanes stop this many spacings short of the edge
_MAX_LANES = 400
_RETRY_S = 10.0
_FILL_PIECES = 40
_FILL_S = 120.0  # of driving planned at a time, once a robot's share is done


class Survey(NamedTuple):
    lanes: int
    axis: int
    waypoints: list[Point]


class Lawnmower(MappingMethod):
    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        self._survey: Survey | None = None
        self._team: list[str] = []
        self._grid: InflatedGrid | None = None
        self._planning = False
        self._retry_at_s = 0.0

    def steer(self, situation: Situation) -> None:
        team = [mate.name for mate in situation.team]
        # Near the end robots leave the team one by one, for home, and there is nothing to share out again.
        changed = team != self._team or situation.grid is not self._grid
        regroup = (
            changed
            and situation.work_left_s > situation.end_s / 4
            and situation.time_s >= self._retry_at_s - _RETRY_S * (team != self._team)
        )
        if self._planning or not (regroup or (not situation.me.plan and situation.time_s >= self._retry_at_s)):
            return
        self._planning, self._team, self._retry_at_s = True, team, situation.time_s + _RETRY_S
        self._grid, log, survey = situation.grid, self.context.log.snapshot(), None if regroup else self._survey
        self.host.run_job(partial(self._plan, situation, log, survey), self._follow)

    def _plan(self, situation: Situation, log: Log, survey: Survey | None) -> Survey:
        ground, visited = situation.grid.reachable(situation.me.home), log.tracks().points
        if ground.free_m2 < self.context.area.free_m2 / 50:  # a silent robot with little ground keeps to its route
            return Survey(1, 0, list(situation.me.plan))
        return self._fill_in(situation, visited, survey) if survey else self._lay_out(situation, visited)

    def _follow(self, survey: Survey) -> None:
        self._planning, self._survey = False, survey
        self.host.drive(survey.waypoints)

    def _lay_out(self, situation: Situation, visited: Floats) -> Survey:
        """Every robot lays out the same survey of what is left, and takes its own share."""
        mission, grid, team = self.context.mission, situation.grid, situation.team
        ground, fleet = grid.reachable(situation.me.home), mission.fleet
        setting_out = all(math.dist(mate.position, mate.home) < 4 * grid.clearance_m for mate in team)
        starts = [mate.home if setting_out else mate.position for mate in team]
        homes = [mate.home for mate in team] if mission.mission.return_home else None
        # Rounded, so that robots that plan a moment apart have the same budget.
        grain_s = situation.end_s / 50
        budget_m = fleet.speed_m_s * grain_s * max(0.5, round(situation.work_left_s / grain_s) - 0.5)
        half_turn_m = math.pi / fleet.turn_rate_rad_s * fleet.speed_m_s if fleet.drive != "holonomic" else 0.0

        def attempt(lanes: int, axis: int) -> tuple[Survey, bool]:
            pieces = (
                lane_pieces(ground, lanes, axis, _INSET) if setting_out else _undriven(ground, lanes, axis, visited)
            )
            path = join(grid, pieces) if pieces else starts[:1]
            driving_m = budget_m - half_turn_m * len(pieces) / len(team)
            parts, covered = share_out(grid, path, starts, homes, driving_m)
            if not covered and length(path) < driving_m * len(team):
                parts, covered = share_out(grid, path[::-1], starts, homes, driving_m)
            return Survey(lanes, axis, parts[team.index(situation.me)]), covered

        def densest(axis: int) -> Survey:
            whole_m = situation.end_s * fleet.speed_m_s * len(team)
            best = attempt(1, axis)[0]
            too_many = min(_MAX_LANES, 2 + int(whole_m * breadth_m(ground, axis) / ground.free_m2))
            # From below, since dense layouts are the dear ones to try.
            while too_many - best.lanes > max(1, best.lanes // 16):
                survey, covered = attempt(min(4 * best.lanes, (best.lanes + too_many) // 2), axis)
                best, too_many = (survey, too_many) if covered else (best, survey.lanes)
            return best

        return min(map(densest, (0, 1)), key=lambda survey: breadth_m(ground, survey.axis) / survey.lanes)

    def _fill_in(self, situation: Situation, visited: Floats, survey: Survey) -> Survey:
        """What nobody has driven or plans to: first on the lanes, and then between them."""
        grid, me = situation.grid, situation.me
        ground = grid.reachable(me.home)
        step_m = breadth_m(ground, survey.axis) / survey.lanes / 24
        taken = np.concatenate([visited, *(_dots([mate.position, *mate.plan], step_m) for mate in situation.team)])
        for lanes in (survey.lanes, 2 * survey.lanes, 4 * survey.lanes):
            if pieces := _undriven(ground, lanes, survey.axis, taken):
                nearest = sorted(pieces, key=lambda piece: min(math.dist(me.position, end) for end in piece))
                path = join(grid, nearest[:_FILL_PIECES], me.position)
                share_m = min(length(path) / len(situation.team), _FILL_S * self.context.mission.fleet.speed_m_s)
                return survey._replace(waypoints=split(path, share_m)[0][1:])
        return survey._replace(waypoints=[])


def _dots(path: Sequence[Point], step_m: float) -> Floats:
    along = np.r_[0, np.cumsum(np.hypot(*np.diff(path, axis=0).T))]
    marks = np.linspace(0, along[-1], int(along[-1] / step_m) + 2)
    return np.column_stack([np.interp(marks, along, side) for side in np.array(path).T])


def _undriven(ground: Area, lanes: int, axis: int, visited: Floats) -> list[Piece]:
    """The stretches of these lanes that have no visited point within about half a spacing."""
    spacing_m = breadth_m(ground, axis) / lanes
    bin_m = max(spacing_m / 4, math.sqrt(ground.size_m[0] * ground.size_m[1] / 4e6))
    taken = np.zeros([int(side / bin_m) + 3 for side in ground.size_m], bool)

    def bins(points: Floats) -> tuple[Ints, Ints]:
        x, y = np.clip((points - ground.origin) // bin_m + 1, 1, np.array(taken.shape) - 2).astype(int).T
        return x, y

    x, y = bins(visited)
    for east, north in product((-1, 0, 1), repeat=2):
        taken[x + east, y + north] = True
    pieces = []
    for piece in lane_pieces(ground, lanes, axis, _INSET):
        points = np.linspace(*piece, int(math.dist(*piece) / spacing_m * 6) + 2)
        fresh = np.r_[False, ~taken[bins(points)], False]
        for first, after in np.flatnonzero(fresh[1:] != fresh[:-1]).reshape(-1, 2):
            a, b = points[[first, after - 1]].tolist()
            if math.dist(a, b) >= min(spacing_m, 0.9 * math.dist(*piece)):
                pieces.append(((a[0], a[1]), (b[0], b[1])))
    return pieces
