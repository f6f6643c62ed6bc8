"""The default patrol: each robot drives the way that meets most need for its length, away from its peers' aims."""

import math
from collections import deque

from fieldswarm.core.method import Context, Host, Situation
from fieldswarm.patrol.base import SteppingPatrol, new_belief, window_s
from fieldswarm.patrol.lawnmower import LawnmowerPatrol
from fieldswarm.patrol.observations import Observation

_SWEEPS_A_STEP = 2
_REMEMBERED_MISSES = 6  # aims that could not be reached, as where a peer stands; their neighbours will do
_LOYALTY = 1.1  # to the present aim, so that near ties do not turn the robot round


class AdaptivePatrol(SteppingPatrol):
    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        mission = context.mission
        self.belief = new_belief(mission, self.cells)
        self._period_s = mission.sensor.period_s
        self._window_s = window_s(mission)
        self._lawnmower = LawnmowerPatrol(context, host)
        self._aim: int | None = None
        self._missed: deque[int] = deque(maxlen=_REMEMBERED_MISSES)

    def absorb(self, observations: list[Observation]) -> None:
        self.belief.absorb(observations)

    def decide(self, situation: Situation) -> None:
        cells = self.cells
        me = situation.me
        here = self.cells.at(situation.me.position)
        self.belief.smooth(_SWEEPS_A_STEP)
        steps_left = min(situation.work_left_s, self._window_s) / self._period_s
        need = self.belief.need(steps_left)
        if need.is_even:
            self._aim = None
            self._lawnmower.steer(situation)
            return
        weights = need.weights * cells.watchable
        for mate in situation.team:
            aim = mate.plan[-1] if mate.plan else mate.position
            # Only the further of two robots gives way, or both would turn back at once, for ever.
            if (math.dist(mate.position, aim), mate.name) < (math.dist(me.position, aim), me.name):
                weights[cells.within(aim, need.claim_footprints * (cells.reach + 0.5))] *= need.leftover
        gains = cells.lane_sums(weights) if need.in_lanes else cells.footprint_sums(weights)
        if self._aim is not None:
            gains[self._aim] *= _LOYALTY
            if not me.plan and here != self._aim:
                self._missed.append(self._aim)
        gains[list(self._missed)] = gains[~cells.usable] = 0
        way = cells.best_way(here, gains, need.dwell_cells) or [here]
        if way[-1] != self._aim or not me.plan:
            self._aim = way[-1]
            passed = [cell for cell in way[cells.reach : -2 : cells.reach + 1] if cells.usable[cell]]
            self.host.drive([cells.stand(cell) for cell in [*passed, way[-1]]])
