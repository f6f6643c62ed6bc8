"""What all patrol methods share: the chart, and what a rehearsal tells them."""

import numpy as np
from msgspec.structs import replace

from fieldswarm.area.area import Area
from fieldswarm.arrays import Floats
from fieldswarm.config.mission import Mission
from fieldswarm.config.world import WorldTable
from fieldswarm.core.method import MapEstimate, Method
from fieldswarm.core.wandering import Wandering
from fieldswarm.patrol.beliefs.backlog import BacklogBelief
from fieldswarm.patrol.beliefs.belief import Belief
from fieldswarm.patrol.beliefs.drift import DriftBelief
from fieldswarm.patrol.beliefs.waits import WaitBelief
from fieldswarm.patrol.cells import Cells
from fieldswarm.patrol.periods import Periods
from fieldswarm.swarm.records import Kind, Records, Samples

EFFORT_LAYER = "Effort: share of the time watched"
_BELIEFS = {"waits": WaitBelief, "backlog": BacklogBelief, "field": DriftBelief}
_WORLD_READINGS = {"sweeping": "backlog", "drifting": "field"}
_CHART_SWEEPS = 300
_STEPS_A_SETTLING = 16  # what is made of a reading may depend on what was learnt before it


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
        cells, period_s = Cells.of(mission, area), mission.sensor.period_s
        belief, periods = new_belief(mission, cells), Periods(cells, period_s)
        for robot, name in enumerate(tracks.names):
            own = samples.robots == (samples.names.index(name) if name in samples.names else -1)
            periods.add(name, _as_logged(samples.select(own), tracks.select(tracks.robots == robot), period_s))
        for step, looks in enumerate(periods.take(len(periods))):
            belief.absorb(looks)
            if step % _STEPS_A_SETTLING == 0:
                belief.settle(1)
        belief.settle(_CHART_SWEEPS)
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
