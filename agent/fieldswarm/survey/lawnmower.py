"""The surveyor's pattern: lanes at the spacing that is asked for, or as close together as the time allows."""

from fieldswarm.core.method import Context, Host
from fieldswarm.survey.line_planner import LinePlanner
from fieldswarm.survey.proposal import Proposal, Request
from fieldswarm.survey.team import TeamPlanning


class Lawnmower(TeamPlanning):
    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        self._lines = LinePlanner(context, uses_map=False)

    def plan(self, request: Request) -> Proposal:
        return self._lines.plan(request) or request.unchanged()
