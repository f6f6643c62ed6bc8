"""The baseline: parallel lanes a footprint apart, with each robot going round its own share for ever."""

from collections import deque
from functools import partial
from itertools import islice

from fieldswarm.arrays import Point
from fieldswarm.core.method import Context, Host, Situation
from fieldswarm.patrol.base import PatrolMethod
from fieldswarm.patrol.rounds import Rounds

_WAYPOINTS_A_PLAN = 500  # a plan holds a limited number, so a longer round is given out in parts


class Lawnmower(PatrolMethod):
    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        self._team: list[str] = []
        self._round: deque[Point] = deque()
        self._planning = False

    def steer(self, situation: Situation) -> None:
        team = [mate.name for mate in situation.team]
        if team != self._team and not self._planning:
            self._team, self._planning = team, True
            share = partial(self._share, situation.me.home, team.index(situation.me.name), len(team))
            self.host.run_job(share, self._follow)
        elif len(situation.me.plan) < 2 and len(self._round) > 1:
            self.host.drive([*situation.me.plan, *self._next_part()])

    def _follow(self, waypoints: list[Point]) -> None:
        self._round, self._planning = deque(waypoints), False
        self.host.drive(self._next_part())

    def _next_part(self) -> list[Point]:
        part = list(islice(self._round, _WAYPOINTS_A_PLAN))
        self._round.rotate(-len(part))
        return part

    def _share(self, home: Point, turn: int, robots: int) -> list[Point]:
        rounds = Rounds(self.context, home).share_out(robots)
        return (rounds[turn][:-1] or rounds[turn]) if rounds else []
