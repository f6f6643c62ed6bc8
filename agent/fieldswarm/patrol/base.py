"""What patrol methods share: the final map, and learning from the team's records period by period."""

from functools import partial

import numpy as np
from msgspec.structs import replace

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools, Floats
from fieldswarm.config.mission import Mission
from fieldswarm.config.world import WorldTable
from fieldswarm.core.method import Context, Host, Method, Situation, Wandering
from fieldswarm.mapping.map_estimate import MapEstimate
from fieldswarm.patrol.backlog import BacklogBelief
from fieldswarm.patrol.belief import Belief
from fieldswarm.patrol.cells import Cells
from fieldswarm.patrol.drift import DriftBelief
from fieldswarm.patrol.observations import Observation, Periods
from fieldswarm.patrol.waits import WaitBelief
from fieldswarm.swarm.records import Kind, Records, Samples

EFFORT_LAYER = "Effort: share of the time watched"
_BELIEFS = {"waits": WaitBelief, "backlog": BacklogBelief, "field": DriftBelief}
_WORLD_READINGS = {"sweeping": "backlog", "drifting": "field"}
_MAP_SWEEPS = 300
_SMOOTHING_PERIODS = 16  # between smoothings, since how a reading is taken depends on the estimate so far
_PERIODS_A_TICK = 50  # of a backlog, so that catching up never stalls the control loop
_MAX_WAITING_OBSERVATIONS = 50_000  # a robot that is held is not steered, and its queue must not grow for ever


def new_belief(mission: Mission, cells: Cells) -> Belief:
    return _BELIEFS[mission.patrol.readings or "waits"](cells)


def window_s(mission: Mission) -> float:
    return mission.patrol.window_s or mission.mission.keep_s or mission.mission.end_s


class PatrolMethod(Method):
    @classmethod
    def rehearse(cls, mission: Mission, world: WorldTable) -> Mission:
        readings = mission.patrol.readings or _WORLD_READINGS.get(world.kind)
        return replace(mission, patrol=replace(mission.patrol, readings=readings))

    @classmethod
    def estimate_map(
        cls, mission: Mission, area: Area, samples: Samples, tracks: Samples, points: Floats
    ) -> MapEstimate:
        """The field as it stood at the last record, and the effort spent on it."""
        cells = Cells.of(mission, area)
        period_s = mission.sensor.period_s
        belief = new_belief(mission, cells)
        periods = Periods(cells, period_s)
        for robot, name in enumerate(tracks.names):
            own = samples.robots == (samples.names.index(name) if name in samples.names else -1)
            periods.add(name, _as_logged(samples.select(own), tracks.select(tracks.robots == robot), period_s))
        for step, observations in enumerate(periods.take(len(periods))):
            belief.absorb(observations)
            if step % _SMOOTHING_PERIODS == 0:
                belief.smooth(1)
        belief.smooth(_MAP_SWEEPS)
        layers = *belief.estimate(), belief.effort.counts / belief.effort.steps
        mean, deviation, effort = (cells.as_grid(values, masked=False).at(points) for values in layers)
        return MapEstimate(mean, deviation, layers={EFFORT_LAYER: effort}, figures={"patrol_cell_m": cells.area.cell_m})


def _as_logged(samples: Samples, track: Samples, period_s: float) -> Records:
    """One robot's records with one place a period, since a simulation's tracks have more."""
    _, firsts = np.unique(np.floor(track.times_s / period_s + 1e-6), return_index=True)
    records = np.concatenate([track.select(firsts).as_records(Kind.TRACK), samples.as_records(Kind.SAMPLE)])
    return records[np.argsort(records["time_s"] - (records["kind"] == Kind.TRACK) * period_s / 2, kind="stable")]


class RandomPatrol(Wandering, PatrolMethod):
    pass


class SteppingPatrol(PatrolMethod):
    """It decides once a sensor period."""

    detour = 3.0  # a way across closed cells is longer than it looks, since the robot will have to go round

    def __init__(self, context: Context, host: Host) -> None:
        super().__init__(context, host)
        self.cells = Cells.of(context.mission, context.area)
        self._periods = Periods(self.cells, context.mission.sensor.period_s)
        self._has_observed = self._is_linked = self._is_restricting = False
        self._grid = context.grid  # that the cells are restricted to
        host.run_job(partial(self.cells.link, context.grid), self._linked)

    def _linked(self, _: None) -> None:
        self._is_linked = True

    def _restrict(self, found: tuple[Floats, Bools]) -> None:
        self.cells.restrict(*found, self.detour)
        self._is_restricting = False

    def observe(self, robot: str, records: Records) -> None:
        self._periods.add(robot, records)
        self._has_observed |= robot == self.context.name
        while len(self._periods) > _MAX_WAITING_OBSERVATIONS:
            self._catch_up()

    def steer(self, situation: Situation) -> None:
        if situation.grid is not self._grid and not self._is_restricting:
            self._grid = situation.grid
            self._is_restricting = True
            self.host.run_job(partial(self.cells.stands_on, self._grid), self._restrict)
        if self._has_observed:
            self._catch_up()
            if self._is_linked and not self._periods:
                self._has_observed = False
                self.decide(situation)

    def absorb(self, observations: list[Observation]) -> None:
        """Learn from the observations of one period."""
        raise NotImplementedError

    def decide(self, situation: Situation) -> None:
        raise NotImplementedError

    def _catch_up(self) -> None:
        for observations in self._periods.take(_PERIODS_A_TICK):
            self.absorb(observations)
