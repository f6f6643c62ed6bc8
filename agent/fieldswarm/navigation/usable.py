"""The part of the site that a robot may route over just now."""

from collections.abc import Collection
from math import dist
from typing import NamedTuple

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.timetable import Lane
from fieldswarm.swarm.messages import Zone


class Closures(NamedTuple):
    """What the usable ground was worked out for."""

    known_water: Ground | None  # that it keeps to, while it cannot sound
    zones: Collection[Zone]
    own: Ground | Lane | None  # that it keeps to, while it is alone
    peers: Collection[object]  # that will not give way; it changes whenever their ground does


def usable_ground(
    site: InflatedGrid, closures: Closures, taken: Ground, path: list[Point], home: Point
) -> tuple[InflatedGrid, InflatedGrid]:
    """The ground that zones leave open, and the part of it that this robot can use."""
    known_water, zones, own, _ = closures
    here = path[0]
    zoned = site.without_zones(zones)
    if own is None and site.fits(here) and not zoned.fits(here) and zoned.fits(site.snap(home)):
        zoned = zoned.reached_from(site.snap(home))  # so that it leaves a zone on the side of home
    usable = (zoned if known_water is None else zoned.within(known_water)).without(taken)
    if isinstance(own, Lane):
        return zoned, _lane_or_detour(usable.without(own.parked), own, here)
    if own is not None:
        return zoned, usable.within(own).reached_from(path[-1])
    return zoned, usable.reached_from(here)


def _lane_or_detour(usable: InflatedGrid, lane: Lane, here: Point) -> InflatedGrid:
    """It leaves its lane only to get round what has closed that, and only over ground where no peer should be."""
    own = Ground.join([Ground(lane.way, usable.clearance_m + usable.slack_m), lane.turning_room])
    inside = usable.within(own).reached_from(here)
    around = usable.without(lane.occupied.without(own)).reached_from(here)
    end = lane.way[-1]
    short_m = [dist(grid.snap(end), end) if grid.free_m2 else dist(here, end) for grid in (inside, around)]
    return inside if inside.admits(here) and short_m[0] < short_m[1] + usable.clearance_m else around
