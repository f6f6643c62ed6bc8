"""Values on square cells. Row 0 is south, so cell (row, column) grows with (y, x)."""

from dataclasses import dataclass

import numpy as np

from fieldswarm.arrays import Floats, Point


@dataclass(frozen=True, eq=False)
class Grid:
    values: Floats  # NaN where there is no data
    origin: Point  # the south-west corner
    cell_m: float

    def at(self, points: Floats) -> Floats:
        """Read bilinearly between cell centres, holding the edge value beyond them."""
        last = np.array(self.values.shape[::-1]) - 1
        place = np.clip((points - self.origin) / self.cell_m - 0.5, 0, last)
        low = place.astype(np.int64)
        (left, bottom), (right, top), (east, north) = low.T, np.minimum(low + 1, last).T, (place - low).T
        south_row = self.values[bottom, left] * (1 - east) + self.values[bottom, right] * east
        north_row = self.values[top, left] * (1 - east) + self.values[top, right] * east
        return np.asarray(south_row * (1 - north) + north_row * north)
