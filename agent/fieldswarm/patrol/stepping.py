"""A patrol method that learns from the team's records and decides once a sensor period."""

from fieldswarm.core.method import Context, Host, Situation
from fieldswarm.patrol.base import PatrolMethod
from fieldswarm.patrol.cells import Cells
from fieldswarm.patrol.periods import Look, Periods
from fieldswarm.swarm.records import Records

_PERIODS_A_TICK = 50  # of a backlog, so that catching up never stalls the control loop
_MAX_WAITING_LOOKS = 50_000  # a robot that is held is not steered, and must not hoard what its peers see


class SteppingPatrol(PatrolMethod):
    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        self.cells = Cells.of(context.mission, context.area)
        self._periods = Periods(self.cells, context.mission.sensor.period_s)
        self._has_looked = self._is_linked = False
        host.run_job(lambda: self.cells.link(context.grid), self._note_linked)

    def _note_linked(self, _: None) -> None:
        self._is_linked = True

    def observe(self, robot: str, records: Records) -> None:
        self._periods.add(robot, records)
        self._has_looked |= robot == self.context.name
        while len(self._periods) > _MAX_WAITING_LOOKS:
            self._catch_up()

    def steer(self, situation: Situation) -> None:
        if self._has_looked:
            self._catch_up()
            if self._is_linked and not self._periods:
                self._has_looked = False
                self.decide(situation)

    def absorb(self, looks: list[Look]) -> None:
        """Learn from the looks of one period."""
        raise NotImplementedError

    def decide(self, situation: Situation) -> None:
        raise NotImplementedError

    def _catch_up(self) -> None:
        for looks in self._periods.take(_PERIODS_A_TICK):
            self.absorb(looks)
