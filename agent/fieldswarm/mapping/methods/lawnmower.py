"""The surveyor's pattern: parallel lanes, as close together as the time allows, shared between the robots."""

import math
from functools import partial

import numpy as np

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats, Point
from fieldswarm.mapping.base import MappingMethod
from fieldswarm.method import Briefing, Host, Situation
from fieldswarm.navigation.paths import length, split
from fieldswarm.navigation.sweep import Piece, breadth_m, join, lane_pieces, share_out
from fieldswarm.swarm.records import Kind, Records

_INSET = 0.25  # lanes stop this many spacings short of the edge
_SLACK = 0.985  # of the distance, for giving way
_MAX_LANES = 400


class Lawnmower(MappingMethod):
    def __init__(self, briefing: Briefing, host: Host) -> None:
        super().__init__(briefing, host)
        self._visited: list[Floats] = []
        self._planning = False
        self._lanes: tuple[int, int] | None = None  # how many, and along which axis
        self._retry_at_s = 0.0

    def observe(self, robot: str, records: Records) -> None:
        tracks = records[records["kind"] == Kind.TRACK]
        self._visited.append(np.column_stack([tracks["x_m"], tracks["y_m"]]))

    def steer(self, situation: Situation) -> None:
        if not (self._planning or situation.me.plan) and situation.time_s >= self._retry_at_s:
            self._planning, self._retry_at_s = True, situation.time_s + 10.0
            self.host.think(partial(self._plan, situation, self._lanes, list(self._visited)), self._follow)

    def _follow(self, result: tuple[tuple[int, int], list[Point]]) -> None:
        self._planning, self._lanes = False, result[0]
        self.host.drive(result[1])

    def _plan(
        self, situation: Situation, lanes: tuple[int, int] | None, visited: list[Floats]
    ) -> tuple[tuple[int, int], list[Point]]:
        me, speed_m_s = situation.me, self.briefing.mission.fleet.speed_m_s
        ground = self.briefing.roads.reachable(me.home)
        if lanes is None:
            # Every robot lays out the same survey, from facts that all of them share.
            homes = [mate.home for mate in situation.team]
            whole_s = self.briefing.mission.mission.end_s
            budget_m = whole_s * speed_m_s * _SLACK * round(situation.work_left_s / (whole_s - situation.time_s), 2)
            layouts = [self._densest(ground, homes, budget_m, axis) for axis in (0, 1)]
            lanes, parts = min(layouts, key=lambda layout: breadth_m(ground, layout[0][1]) / layout[0][0])
            if math.dist(me.position, me.home) < 4 * self.briefing.roads.clearance_m and (
                share := parts[homes.index(me.home)]
            ):
                return lanes, share
        # What a lost or slow robot left comes first, and then the lines between the lanes.
        for count in (lanes[0], 2 * lanes[0], 4 * lanes[0]):
            if pieces := _undriven(ground, count, lanes[1], situation, visited):
                path = join(self.briefing.roads, pieces, me.position)
                return lanes, split(path, min(length(path) / len(situation.team), 120 * speed_m_s) + 1e-6)[0][1:]
        return lanes, []

    def _densest(
        self, ground: Area, homes: list[Point], budget_m: float, axis: int
    ) -> tuple[tuple[int, int], list[list[Point]]]:
        roads, mission = self.briefing.roads, self.briefing.mission
        turning = mission.fleet.drive == "differential"
        half_turn_m = math.pi / mission.fleet.turn_rate_rad_s * mission.fleet.speed_m_s if turning else 0.0

        def attempt(lanes: int) -> tuple[list[list[Point]], bool]:
            pieces = lane_pieces(ground, lanes, axis, _INSET)
            driving_m = budget_m - half_turn_m * len(pieces) / len(homes)
            return share_out(roads, join(roads, pieces), homes, driving_m, mission.mission.return_home)

        fits, best = 1, attempt(1)[0]
        too_many = min(_MAX_LANES, 2 + int(budget_m * len(homes) * breadth_m(ground, axis) / ground.free_m2))
        while too_many - fits > 1:
            lanes = (fits + too_many) // 2
            parts, covered = attempt(lanes)
            fits, too_many, best = (lanes, too_many, parts) if covered else (fits, lanes, best)
        return (fits, axis), best


def _undriven(ground: Area, lanes: int, axis: int, situation: Situation, visited: list[Floats]) -> list[Piece]:
    """The stretches of these lanes that nobody has driven or plans to."""
    spacing_m = breadth_m(ground, axis) / lanes
    bin_m = spacing_m / 3

    def dots(path: list[Point]) -> Floats:
        along = np.r_[0, np.cumsum(np.hypot(*np.diff(path, axis=0).T))]
        marks = np.linspace(0, along[-1], int(2 * along[-1] / bin_m) + 2)
        return np.column_stack([np.interp(marks, along, side) for side in np.array(path).T])

    def bins(points: Floats) -> np.typing.NDArray[np.complex128]:
        return np.asarray(np.floor(points / bin_m) @ np.array([1, 1j]))

    planned = [dots([mate.position, *mate.plan]) for mate in situation.team]
    taken = np.unique(bins(np.concatenate([*visited, *planned])))
    pieces = []
    for piece in lane_pieces(ground, lanes, axis, _INSET):
        points = dots(list(piece))
        fresh = ~np.isin(bins(points), taken)
        for first, after in np.flatnonzero(np.diff(fresh, prepend=False, append=False)).reshape(-1, 2):
            a, b = points[[first, after - 1]].tolist()
            if math.dist(a, b) >= min(spacing_m, 0.9 * math.dist(*piece)):
                pieces.append(((a[0], a[1]), (b[0], b[1])))
    return pieces


METHOD = Lawnmower
