"""Border patrol. An intruder waits at each cell, and tries it once its impatience exceeds the cell's difficulty."""

import numpy as np

from fieldswarm.arrays import Bools, Floats, Point
from fieldswarm.desktop.runs.run import Review, Score
from fieldswarm.desktop.simulation.worlds.patrolled import PatrolledWorld
from fieldswarm_bridge.protocols import Reading

DIFFICULTY_SCALE = 10.0
FIRST_IMPATIENCE = 0.1


def water_level(floors: Floats, volume: float) -> float:
    """The level that this much effort reaches when poured into the lowest cells."""
    ordered = np.sort(floors)
    return float(((volume + ordered.cumsum()) / np.arange(1, len(ordered) + 1)).min())


class IntruderWorld(PatrolledWorld):
    """The field is the prior difficulty."""

    def default_field(self) -> Floats:
        return 0.5 + 0.25 * self.waves()

    def begin(self) -> None:
        self._impatience = np.full(len(self.cells), FIRST_IMPATIENCE)
        self._looks = 0

    def sense(self, time_s: float, positions: dict[int, Point]) -> dict[int, list[Reading]]:
        self._looks += len(positions)
        return super().sense(time_s, positions)

    def advance(self, watchers: Floats) -> tuple[Floats, Bools]:
        waits = self._impatience + 1
        tries = waits > DIFFICULTY_SCALE * self._guarded()
        self._impatience = np.where(tries, FIRST_IMPATIENCE, waits)
        return waits, tries & self.cells.free

    def scores(self) -> tuple[float, ...]:
        prior = self.values[self.cells.free]
        bound = water_level(prior, self._looks * self.cells.footprint / max(self.steps, 1))
        return float(self._guarded()[self.cells.free].min()), bound, float(prior.min())

    def review(self) -> Review:
        weakest, bound, unguarded = self.scores()
        prior = self.values[self.cells.free]
        guarded = self._guarded()
        variance = float(guarded[self.cells.free].var() / prior.var()) if np.ptp(prior) > 1e-9 else None
        return Review(
            # A wait is counted in whole steps, so on average it exceeds the difficulty by half of one.
            truth=self.cells.as_grid(DIFFICULTY_SCALE * guarded + 0.5),
            layers={"Difficulty of crossing without a patrol. Higher is safer": self.cells.as_grid(self.values)},
            curves=[
                self.curve(
                    "Difficulty of the weakest cell. Higher is better", "weakest cell", "the best possible", "no patrol"
                )
            ],
            figures={"score": weakest / bound if bound else 0.0, "variance": variance, "bound": bound},
            score=Score(
                "Guard of the weakest cell",
                "",
                True,
                "How hard the easiest cell is for an intruder to cross at the end, as a share of the most that any "
                f"patrol of this fleet could make it: {weakest:.3g} of {bound:.3g}.",
                {"The best possible": 1.0, "With no patrol": unguarded / bound if bound else 0.0},
            ),
        )

    def _guarded(self) -> Floats:
        return self.values + self.counts / max(self.steps, 1)


WORLD = IntruderWorld
