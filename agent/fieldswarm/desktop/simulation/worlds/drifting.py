"""A field that drifts, as Gaussian bases whose weights each wander about zero with unit variance.

It is scored by the error of a Kalman filter that knows this model, so that the score judges the paths alone.
"""

import numpy as np

from fieldswarm.arrays import Bools, Floats, Ints
from fieldswarm.desktop.runs.run import Review, Score
from fieldswarm.desktop.simulation.worlds.patrolled import PatrolledWorld
from fieldswarm.papers.exploration.bases import Bases

BASES = 144
_WIDTH_PITCHES = 1.2
_LEAST_NOISE = 0.01


class DriftingWorld(PatrolledWorld):
    """The field is the share of its value that a weight forgets in a step."""

    def default_field(self) -> Floats:
        return np.full(len(self.cells), 0.001)

    def begin(self) -> None:
        grid = Bases.over_box(self.cells.area.origin, np.add(self.cells.area.origin, self.cells.area.size_m), BASES)
        self._design = Bases(grid.centres, _WIDTH_PITCHES * grid.width).design(self.cells.centres)
        self._design /= np.linalg.norm(self._design, axis=1, keepdims=True)
        self._sites = self.cells.under(grid.centres)
        self._weights = self.random.normal(size=len(grid))
        self._believed = np.zeros(len(grid))
        self._covariance = np.eye(len(grid))

    def advance(self, watchers: Floats) -> tuple[Floats, Bools]:
        kept = np.maximum(1 - self.values[self._sites], 0)
        self._weights = kept * self._weights + np.sqrt(1 - kept**2) * self.random.normal(size=len(kept))
        self._believed *= kept
        self._covariance *= np.outer(kept, kept)
        self._covariance.flat[:: len(kept) + 1] += 1 - kept**2
        return self._design @ self._weights, self.cells.free

    def take_note(self, cells: Ints, readings: Floats) -> None:
        rows = self._design[cells]
        shared = rows @ self._covariance
        noise = max(self.noises[0], _LEAST_NOISE) ** 2 * np.eye(len(cells))
        whitened = np.linalg.inv(np.linalg.cholesky(shared @ rows.T + noise))
        gains = whitened @ shared
        self._believed += whitened @ (readings - rows @ self._believed) @ gains
        self._covariance -= gains.T @ gains

    def scores(self) -> tuple[float, ...]:
        fields = (self._design @ np.column_stack([self._weights - self._believed, self._weights]))[self.cells.free]
        return tuple(np.sqrt(np.mean(fields**2, axis=0)).tolist())

    def review(self) -> Review:
        error, unwatched = self.later_half()
        return Review(
            truth=self.cells.as_grid(self._design @ self._weights),
            layers={"The share of the field that changes in one sensor period": self.cells.as_grid(self.values)},
            curves=[self.curve("Error of an ideal filter (rms). Lower is better", "tracking error", "no patrol")],
            figures={"score": float(error), "baseline": float(unwatched)},
            score=Score(
                "Tracking error", self.mission.sensor.unit, False,
                "The rms error of an ideal filter that is given the robots' readings, averaged over the second half "
                "of the mission. It judges the paths alone.",
                {"With no patrol": float(unwatched)},
            ),
        )  # fmt: skip


WORLD = DriftingWorld
