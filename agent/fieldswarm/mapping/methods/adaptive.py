"""Drives the routes that leave the least doubt, and plans them again as the field's roughness is learnt.

Robots take turns to plan. The one whose turn it is improves its own and its nearest peers' announced routes
together, and proposes the result. Nothing waits for a proposal: a robot that hears none keeps to its route,
and plans for itself when that runs out.
"""

import math
from functools import partial

import msgspec
import numpy as np

from fieldswarm.arrays import Point
from fieldswarm.mapping.base import MappingMethod
from fieldswarm.mapping.model import fit
from fieldswarm.mapping.planner import P, Planner, Request
from fieldswarm.method import Briefing, Host, Situation
from fieldswarm.navigation.paths import length, split
from fieldswarm.swarm.records import Kind, Records, Samples

MOST_MOVERS = 6
LEAST_SAMPLES = 30


class Proposal(msgspec.Struct, frozen=True, array_like=True):
    time_s: float
    routes: dict[str, list[Point]]


class Adaptive(MappingMethod):
    def __init__(self, briefing: Briefing, host: Host) -> None:
        super().__init__(briefing, host)
        self._records: dict[str, list[Records]] = {}
        self._planner: Planner | None = None
        self._thinking = False
        self._team: list[str] = []
        self._turn = -1
        self._offer: Proposal | None = None
        self._idle_until_s = 0.0
        self._lead_s = 1.5

    def observe(self, robot: str, records: Records) -> None:
        self._records.setdefault(robot, []).append(records[records["kind"] == Kind.SAMPLE])

    def receive(self, time_s: float, sender: str, payload: bytes) -> None:
        self._offer = msgspec.msgpack.decode(payload, type=Proposal)

    def steer(self, situation: Situation) -> None:
        me, team = situation.me, [mate.name for mate in situation.team]
        if self._offer is not None:
            offer, self._offer = self._offer, None
            if me.name in offer.routes:
                self.host.drive(self._ahead(offer.routes[me.name], situation.time_s - offer.time_s, me.position))
                return
        if self._thinking:
            return
        turn = int(situation.time_s / self.briefing.mission.mission.end_s * P["replans"])
        changed, due = team != self._team, turn != self._turn
        self._team, self._turn = team, turn
        if (changed or due) and team[turn % len(team)] == me.name:
            movers = sorted(situation.team, key=lambda mate: math.dist(mate.position, me.position))[:MOST_MOVERS]
        elif not me.plan and situation.time_s >= self._idle_until_s and not (changed or due):
            movers = [me]
        else:
            if changed or due:
                self._idle_until_s = situation.time_s + 3
            return
        self._thinking, self._idle_until_s = True, situation.time_s + 3
        request = Request(situation, movers, self._lead_s, changed, self.briefing.seed * 1000 + turn)
        self.host.think(partial(self._plan, request, {k: list(v) for k, v in self._records.items()}), self._propose)

    def _plan(self, request: Request, records: dict[str, list[Records]]) -> Proposal:
        self._planner = self._planner or Planner(self.briefing, request.situation.me.home)
        samples = Samples.gather({name: np.concatenate(parts) for name, parts in records.items()}, Kind.SAMPLE)
        model = None
        if len(samples) >= LEAST_SAMPLES:
            model = fit(self.briefing.area, samples.points, samples.values, samples.robots)
        return Proposal(request.situation.time_s, self._planner.plan(request, samples, model))

    def _propose(self, proposal: Proposal) -> None:
        self._thinking, self._offer = False, proposal
        self.host.send(msgspec.msgpack.encode(proposal))

    def _ahead(self, route: list[Point], age_s: float, position: Point) -> list[Point]:
        reach_m = self.briefing.mission.fleet.speed_m_s * (max(age_s, 0) + 1)
        marks_m = np.linspace(0, min(reach_m, length(route)), 20).tolist()
        return min((split(route, mark_m)[1] for mark_m in marks_m), key=lambda rest: math.dist(rest[0], position))[1:]


METHOD = Adaptive
