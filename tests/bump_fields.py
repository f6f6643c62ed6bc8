"""The exploration paper's room, with made-up fields of unit spread."""

import numpy as np

from fieldswarm.mapping.paper import Bases, Measurements

ROOM_M = np.array([7.0, 5.0])
ROOM_BASES = Bases.over_box((0, 0), ROOM_M)
NOISE = 0.05


class BumpField:
    def __init__(self, seed, bases=ROOM_BASES, size=ROOM_M):
        self.random = np.random.default_rng(seed)
        self.bases = bases
        self.size = size
        self.centres = self.random.uniform(0, size, (25, len(size)))
        self.widths, self.heights = self.random.uniform(0.3, 0.7, 25), self.random.normal(size=25)
        raw = self._bumps(bases.centres)
        self.mean = raw.mean()
        self.spread = raw.std()
        self.truth = self.at(bases.centres)

    def _bumps(self, points):
        return np.exp(-((points[:, None] - self.centres) ** 2).sum(2) / (2 * self.widths**2)) @ self.heights

    def at(self, points):
        return (self._bumps(points) - self.mean) / self.spread

    def read(self, points):
        return self.at(points) + self.random.normal(0, NOISE, len(points))

    def measure(self, count):
        points = self.random.uniform(0, self.size, (count, len(self.size)))
        return Measurements.of(points, self.read(points), NOISE)

    def error(self, estimate):
        """The paper's (58)."""
        return np.linalg.norm(estimate.predict(self.bases.centres) - self.truth) / np.linalg.norm(self.truth)


def gap(estimate, reference):
    """How far one estimate's map is from another's, as a share of the other."""
    ours, theirs = (each.predict(reference.bases.centres) for each in (estimate, reference))
    return np.linalg.norm(ours - theirs) / np.linalg.norm(theirs - reference.units.offset)
