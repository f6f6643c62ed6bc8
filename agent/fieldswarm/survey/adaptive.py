"""Meets the specification, if there is one, and lowers the map's variance as far as the time allows."""

from fieldswarm.core.method import Context, Host
from fieldswarm.survey.line_planner import LinePlanner
from fieldswarm.survey.planner import Planner
from fieldswarm.survey.proposal import Proposal, Request
from fieldswarm.survey.team import TeamPlanning


class Adaptive(TeamPlanning):
    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        self._lines = LinePlanner(context, uses_map=True) if context.mission.mission.specification else None
        self._planner: Planner | None = None

    def plan(self, request: Request) -> Proposal:
        if self._lines and (proposal := self._lines.plan(request)):
            return proposal
        if self._planner is None or self._planner.grid is not request.situation.grid:
            self._planner = Planner(self.context, request.situation.me.home, request.situation.grid)
        return self._planner.plan(request)
