"""Algorithm 1 of Jorgensen as a mission method. Each robot runs the C loop on all that it has heard."""

import math
from collections import defaultdict
from typing import Any

from fieldswarm.config.mission import PatrolTable
from fieldswarm.core.method import Context, Host, Situation
from fieldswarm.patrol._native import ffi, lib
from fieldswarm.patrol.base import SteppingPatrol, window_s
from fieldswarm.patrol.cells import Struct
from fieldswarm.patrol.filters import KernelFilter, exact_krls, klms, krls, threshold_krls
from fieldswarm.patrol.observations import Effort, Observation

INPUTS = 4  # x, y, the share of time watched, and time
TIME_INPUT = 3


class Coverage(SteppingPatrol):
    detour = math.inf  # it moves one cell at a time

    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        mission = context.mission
        table = context.mission.patrol
        self._effort = Effort(self.cells)
        self.filter = self.new_filter(table)
        self.loop = Struct(
            "coverage",
            grid=self.cells.struct,
            filter=self.filter.struct,
            counts=self._effort.counts,
            reward=getattr(lib, f"REWARD_{table.reward.upper()}"),
            move=getattr(lib, f"MOVE_{table.move.upper()}"),
            bandwidth=table.bandwidth_cells,
            range=table.range_cells,
            window=window_s(mission) / mission.sensor.period_s,
            patience=table.patience_periods,
        )
        self._idle: dict[str, Any] = defaultdict(lambda: ffi.new("int *"))
        # Backlog is the one reading of which more is worse.
        self._sign = -1.0 if table.readings == "backlog" else 1.0
        self._is_due = False
        self._goal = -1

    @staticmethod
    def new_filter(table: PatrolTable) -> KernelFilter:
        raise NotImplementedError

    def absorb(self, observations: list[Observation]) -> None:
        self._effort.add(observations)
        for seen in observations:
            if seen.cell is None:
                continue
            event = math.nan
            if len(seen.values):
                centres = self.cells.centres
                event = self._sign * seen.values[((centres[seen.cells] - centres[seen.cell]) ** 2).sum(1).argmin()]
            is_due = lib.coverage_observe(self.loop.c, seen.cell, self._effort.steps, event, self._idle[seen.robot])
            self._is_due |= bool(is_due) and seen.robot == self.context.name

    def decide(self, situation: Situation) -> None:
        position = situation.me.position
        plan = situation.me.plan
        # A way round a wall may lead through other cells, from which the choice would be undone.
        if not self._is_due or (plan and not situation.grid.visible(position, plan[-1])):
            return
        here = self.cells.at(position)
        peers = [self.cells.at(mate.position) for mate in situation.team if mate.name != self.context.name]
        if not plan and self._goal not in (-1, here):
            peers.append(self._goal)  # something stands there, perhaps a dead robot
        self._is_due = False
        self._goal = lib.coverage_move(self.loop.c, here, peers, len(peers), self._effort.steps)
        self.host.drive([self.cells.stand(self._goal)])


class KrlsCoverage(Coverage):
    @staticmethod
    def new_filter(table: PatrolTable) -> KernelFilter:
        if table.dictionary == "exact":
            return exact_krls(INPUTS, table.bandwidth_cells, capacity=table.budget or 10_000)
        if table.dictionary == "threshold":
            return threshold_krls(INPUTS, table.bandwidth_cells, table.threshold, capacity=table.budget or 2000)
        return krls(INPUTS, table.bandwidth_cells, budget=table.budget or 200, time_input=TIME_INPUT)


class KlmsCoverage(Coverage):
    @staticmethod
    def new_filter(table: PatrolTable) -> KernelFilter:
        return klms(INPUTS, table.bandwidth_cells, budget=table.budget or 1000)
