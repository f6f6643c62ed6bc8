"""How a team keeps one plan, with no leader.

Robots take turns to plan. The one whose turn it is improves the team's announced routes together, and
proposes the result. Nobody is needed: if a proposal is overdue the next robot makes it, and a robot that
hears none keeps to its route, and plans for itself when that runs out.
"""

import math
from collections.abc import Collection
from functools import partial

from msgspec.structs import replace

from fieldswarm.core.method import Context, Host, Situation
from fieldswarm.core.shallows import latest_depth_m
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import zone_edges
from fieldswarm.survey.base import MappingMethod
from fieldswarm.survey.proposal import LEAST_RENEWAL_S, LinkRange, Proposal, Request
from fieldswarm.swarm.messages import Zone

GATHER_S = 0.5  # after a change in the team, for further changes
# The share of its ground that must close or open to call for a plan at once. Until the next, it drives round less.
GROUND_CHANGE = 0.1
REVIEW_S = 20.0  # at least, between plans for a robot whose lines a hazard may have moved
WARY = 2.0  # of `min_depth_m`, under which a rising bed calls for a plan
SHOALING = 0.85  # of the greatest depth since it last did


class TeamPlanning(MappingMethod):
    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        self._planning = False
        self._team: list[str] = []
        self._latest = (-math.inf, "")  # the time and author of the newest proposal
        self._offer: Proposal | None = None
        self._due_s = self._idle_until_s = math.inf
        self._changed_s = -math.inf  # when the team last changed
        self._delay_s = 1.0  # from a situation to the proposal that answers it
        self._afresh = True
        self._ground_m2 = math.inf  # that it could use, when that last called for a plan
        self._left_out = False  # of the last proposal, since its author cannot reach this robot's ground
        self._spacing_m = 0.0
        self._linked = True
        self._link: LinkRange | None = None
        self._regions: dict[str, Ground] = {}
        self._regions_s = -math.inf  # the time of the proposal that last gave any
        self._zones: Collection[Zone] = ()  # as they were for its route
        self._taken_s = 0.0
        self._deepest_m = math.inf

    def plan(self, request: Request) -> Proposal:
        """It runs as a job."""
        raise NotImplementedError

    def receive(self, time_s: float, sender: str, payload: bytes) -> None:
        proposal = Proposal.decode(payload)
        meant = sender in self._team or self.context.name in (*proposal.routes, *proposal.regions)
        if meant and proposal.time_s < time_s + self._timeout_s():  # one from the future would outrank all that follow
            self._note_regions(proposal)
            if proposal.renew_s > proposal.time_s:
                self._consider(sender, proposal)

    def steer(self, situation: Situation) -> None:
        time_s = situation.time_s
        team = [mate.name for mate in situation.team]
        self._link = (self._link or LinkRange(situation.me.home)).after(situation, self._linked)
        if self._regions and self._team[:1] == [self.context.name] and set(team) - set(self._team):
            self._repeat_regions()
        if team != self._team or situation.linked != self._linked:
            self._linked = situation.linked
            self._team = team
            self._afresh = True
            self._due_s = min(self._due_s, time_s + GATHER_S)
            self._changed_s, self._idle_until_s = time_s, time_s + GATHER_S + self._timeout_s()
        if not math.isclose(situation.grid.free_m2, self._ground_m2, rel_tol=GROUND_CHANGE):
            self._ground_m2 = situation.grid.free_m2
            self._afresh = True
            self._due_s = min(self._due_s, max(time_s + GATHER_S, self._latest[0] + LEAST_RENEWAL_S))
        if self._offer is not None:
            self._take(self._offer, situation)
        elif self._planning or (situation.me.plan and situation.end_s - time_s < self._timeout_s()):
            return  # in the last seconds a new route would come too late to drive
        elif time_s >= self._due_s and time_s >= self._due_s + self._place_in_queue() * self._timeout_s():
            self._start_plan(situation, alone=False)
        elif (self._left_out or not situation.me.plan) and time_s >= self._idle_until_s:
            self._start_plan(situation, alone=True)
        elif self._spacing_m and time_s >= self._taken_s + REVIEW_S and (self._shoals() or self._is_barred(situation)):
            # A route made alone would cut through the others' regions.
            self._start_plan(situation, alone=False, for_hazard=True)

    def _is_barred(self, situation: Situation) -> bool:
        """Whether a new zone lies on its route."""
        if situation.zones is self._zones:
            return False
        new = [zone for zone in situation.zones if zone not in self._zones]
        self._zones = situation.zones
        route = [situation.me.position, *situation.me.plan]
        return zone_edges(new).clear_length(route, situation.grid.clearance_m) < math.inf

    def _shoals(self) -> bool:
        """Whether the bed rises under it. A plan that knows this moves the line before the boat has to back off."""
        mission = self.context.mission
        if not (least_m := mission.fleet.min_depth_m):
            return False
        depth_m = latest_depth_m(self.context.log, self.context.name, mission.depth_channel)
        if depth_m < min(WARY * least_m, SHOALING * self._deepest_m):
            self._deepest_m = depth_m
            return True
        self._deepest_m = max(self._deepest_m, depth_m)
        return False

    def _repeat_regions(self) -> None:
        """For a robot that has been away. A proposal that is due again at once brings nothing else."""
        packed = {name: bytes(region) for name, region in self._regions.items()}
        self.host.send(Proposal(2, self._regions_s, self._regions_s, {}, 0.0, packed).encode())

    def _note_regions(self, proposal: Proposal) -> None:
        if (grounds := proposal.grounds) and proposal.time_s >= self._regions_s:
            self._regions = self._regions | grounds
            self._regions_s = proposal.time_s
            self.host.share_ground(self._regions)

    def _timeout_s(self) -> float:
        return 2 * self._delay_s + 3.0

    def _place_in_queue(self) -> int:
        return sorted(self._team, key=lambda name: name <= self._latest[1]).index(self.context.name)

    def _start_plan(self, situation: Situation, alone: bool, for_hazard: bool = False) -> None:
        assert self.context.live_map is not None and self._link is not None
        snapshot = self.context.live_map.snapshot()
        lead_s = 1.25 * self._delay_s + 0.75
        afresh = self._afresh or alone
        request = Request(
            situation, snapshot, alone, afresh, lead_s, self._spacing_m, self._regions, self._link, for_hazard
        )
        self._planning = True
        self._left_out = False
        self.host.run_job(partial(self.plan, request), partial(self._planned, request))

    def _planned(self, request: Request, proposal: Proposal) -> None:
        self._planning = False
        if not request.alone:
            if request.situation.linked and proposal.routes:
                given_up = dict.fromkeys(request.regions_of(request.movers), b"")
                proposal = replace(proposal, regions=given_up | proposal.regions)
                self._note_regions(proposal)
            self._consider(self.context.name, proposal)
            self.host.send(proposal.encode())
        elif self._offer is None and proposal.time_s > self._latest[0]:
            self._offer = proposal

    def _consider(self, author: str, proposal: Proposal) -> None:
        if (proposal.time_s, author) > self._latest:
            self._latest = (proposal.time_s, author)
            self._offer = proposal
            # One that was made for another team does not put off the next.
            self._afresh = sorted(proposal.routes) != self._team and proposal.time_s < self._changed_s
            self._due_s = -math.inf if self._afresh else proposal.renew_s

    def _take(self, proposal: Proposal, situation: Situation) -> None:
        me = situation.me
        age_s = max(0.0, situation.time_s - proposal.time_s)
        self._offer = None
        self._delay_s = min(age_s, situation.end_s / 20)
        self._idle_until_s = situation.time_s + self._timeout_s()
        self._due_s = max(self._due_s, situation.time_s)
        self._spacing_m = proposal.spacing_m or self._spacing_m
        self._left_out = bool(proposal.routes) and me.name not in proposal.routes
        if self._left_out:  # it waits to hear the others' new routes, or all would go for the same line
            self._idle_until_s = situation.time_s + (1 + self._place_in_queue()) * (self._delay_s + GATHER_S)
        if me.name in proposal.routes:
            self._taken_s = situation.time_s
            self.host.drive(
                proposal.waypoints(me.name, me.position, self.context.mission.fleet.speed_m_s * (age_s + 1))
            )
