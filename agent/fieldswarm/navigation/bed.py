"""How much the likely depths slow a boat, and the ways round the water in which it would creep."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import groupby

from fieldswarm.area.grid import Grid
from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import length
from fieldswarm.navigation.sweep import dots

UNSOUNDED_SHARE = 0.75  # of its speed, that a boat counts on where it may meet shoals that nobody has found yet
WORTH_A_SEARCH = 1.05  # the slowing under which the shortest way will do


@dataclass(frozen=True, eq=False)
class Bed:
    """Without any fields it slows nobody."""

    slowings: Grid | None = None  # the time that a metre takes, over that in deep water
    shelves: Sequence[Ground] = ()  # where a boat may be slow, and where it creeps

    def slowing(self, way: Sequence[Point]) -> float:
        return float(self.slowings.at(dots(way, self.slowings.cell_m)).mean()) if self.slowings else 1.0

    def quickest(self, grid: InflatedGrid, way: list[Point], traffic: Ground) -> list[Point]:
        """This way, or one with the same ends that keeps off a shelf. The shortest grazes every bank."""
        if way[0] == way[-1] or self.slowing(way) < WORTH_A_SEARCH:
            return way
        ways = [way]
        for shelf in self.shelves:
            deep = _without(grid, shelf)
            if deep.free_m2 and (middle := deep.route(deep.snap(way[0]), deep.snap(way[-1]), traffic)):
                out = grid.route(way[0], middle[0], traffic) or way
                back = grid.route(middle[-1], way[-1], traffic) or way
                if (out[-1], back[0], back[-1]) == (middle[0], middle[-1], way[-1]):
                    ways.append([point for point, _ in groupby(out + middle + back)])
        return min(ways, key=lambda own: length(own) * self.slowing(own))


DEEP = Bed()


@lru_cache(maxsize=8)
def _without(grid: InflatedGrid, shelf: Ground) -> InflatedGrid:
    return grid.without(shelf)
