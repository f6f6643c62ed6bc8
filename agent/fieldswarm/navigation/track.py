"""Where a robot has lately been. It is the one way that is known to be open."""

import math
from collections import deque
from itertools import islice

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.vehicle import PASSING

MOST_REMEMBERED = 5000
_WAY_OUT_POINTS = 200


class Track:
    def __init__(self) -> None:
        self.points: deque[tuple[Point, float]] = deque(maxlen=MOST_REMEMBERED)  # with the depths, if it sounds

    def extend(self, place: Point, reach_m: float, depth_m: float = math.inf) -> None:
        step_m = math.dist(place, self.points[-1][0]) if self.points else math.inf
        if step_m > PASSING * reach_m:
            self.points.clear()  # it knows nothing of the straight line to there
        if step_m > reach_m / 2:
            self.points.append((place, depth_m))

    def way_to(self, grid: InflatedGrid, barred: Ground) -> list[Point]:
        """Back as far as this grid, which uses that part up; empty if that is far or barred."""
        places = [place for place, _ in islice(reversed(self.points), _WAY_OUT_POINTS)]
        count = next((count for count, place in enumerate(places, 1) if grid.fits(place)), 0)
        if barred.clear_length(places[:count], grid.clearance_m) < math.inf:
            return []
        return [self.points.pop()[0] for _ in range(count)]
