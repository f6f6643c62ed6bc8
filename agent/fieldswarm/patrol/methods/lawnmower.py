"""The baseline: parallel lanes a footprint apart, with each robot going round its own share for ever."""

import math
from functools import partial

from fieldswarm.arrays import Point
from fieldswarm.method import Briefing, Host, Situation
from fieldswarm.navigation.paths import length, split
from fieldswarm.navigation.sweep import breadth_m, join, lane_pieces
from fieldswarm.patrol.base import PatrolMethod
from fieldswarm.patrol.cells import Cells


class Lawnmower(PatrolMethod):
    def __init__(self, briefing: Briefing, host: Host) -> None:
        super().__init__(briefing, host)
        self._team: list[str] = []
        self._round: list[Point] = []
        self._planning = False

    def steer(self, situation: Situation) -> None:
        team = [mate.name for mate in situation.team]
        if team != self._team and not self._planning:
            self._team, self._planning = team, True
            share = partial(self._share, situation.me.home, team.index(situation.me.name), len(team))
            self.host.think(share, self._follow)
        elif len(situation.me.plan) < 2 and len(self._round) > 1:
            self.host.drive([*situation.me.plan, *self._round])

    def _follow(self, waypoints: list[Point]) -> None:
        self._round, self._planning = waypoints, False
        self.host.drive(waypoints)

    def _share(self, home: Point, turn: int, robots: int) -> list[Point]:
        roads, cells = self.briefing.roads, Cells.of(self.briefing.mission, self.briefing.area)
        ground, swath_m = roads.reachable(home), (2 * cells.reach + 1) * cells.area.cell_m
        # The lanes must also watch the rim, on which the robot cannot stand.
        lanes = [math.ceil((breadth_m(ground, axis) + 2 * roads.clearance_m) / swath_m) for axis in (0, 1)]
        paths = [join(roads, lane_pieces(ground, lanes[axis], axis)) for axis in (0, 1)]
        path = min(paths, key=length)
        share_m = length(path) / robots
        return split(split(path, turn * share_m)[1], share_m)[0]


METHOD = Lawnmower
