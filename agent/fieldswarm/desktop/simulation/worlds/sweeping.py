"""Sweeping. Something piles up in each cell, and a robot reads it and takes some away."""

import numpy as np

from fieldswarm.arrays import Bools, Floats
from fieldswarm.desktop.runs.run import Review, Score
from fieldswarm.desktop.simulation.worlds.patrolled import PatrolledWorld


class SweepingWorld(PatrolledWorld):
    """The field is what each cell gains in a step."""

    def default_field(self) -> Floats:
        return np.asarray(0.002 + 0.018 * np.maximum(0, -self.waves()) ** 2)

    def begin(self) -> None:
        self._backlog = np.zeros(len(self.cells))
        self._late_peak = 0.0  # over the second half of the mission

    def advance(self, watchers: Floats) -> tuple[Floats, Bools]:
        found = self._backlog + self.values * self.cells.free
        self._backlog = np.maximum(found - self.table.cleaning * (watchers > 0), 0)
        if 2 * self.steps * self.mission.sensor.period_s > self.mission.mission.end_s:
            self._late_peak = max(self._late_peak, float(self._backlog.max()))
        return found, self.cells.free

    def scores(self) -> tuple[float, ...]:
        tour_steps = self.cells.tour_steps(len(self.table.starts))
        return float(self._backlog.max()), float(self.values[self.cells.free].max()) * tour_steps

    def review(self) -> Review:
        return Review(
            truth=self.cells.as_grid(self._backlog),
            layers={"What piles up in one sensor period": self.cells.as_grid(self.values)},
            curves=[self.curve("Largest backlog. Lower is better", "largest backlog", "an ideal even sweep")],
            figures={"score": self._late_peak or self.scores()[0], "baseline": self.scores()[1]},
            score=Score(
                "Largest backlog", self.mission.sensor.unit, False,
                "The most that piled up in any one cell, during the second half of the mission.",
                {"With an ideal even sweep": self.scores()[1]},
            ),
        )  # fmt: skip


WORLD = SweepingWorld
