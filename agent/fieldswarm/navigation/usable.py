"""The part of the site that a robot may route over just now."""

import math
from collections.abc import Collection
from math import dist
from typing import NamedTuple

from fieldswarm.arrays import Point
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import project, split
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
    """The first of these that takes it as far as any: its lane, ground where no peer should be, and its lane with a
    step onto it, round the waiting peers or else straight. To stand where others will pass is worse than that step."""
    width_m = usable.clearance_m + usable.slack_m
    own = Ground.join([Ground(lane.way, width_m), lane.turning_room])
    nearest = split(lane.way, project(lane.way, here, math.inf))[1][0]
    onto = Ground([here, nearest], width_m + usable.clearance_m)  # with room to get round a corner
    waiting = Ground.join(place for place in lane.waiting if place.gap(onto) < 0)
    choices = (
        usable.within(own),
        usable.without(Ground.join([lane.occupied.without(own), waiting])),
        usable.within(Ground.join([own, onto.widened(usable.clearance_m)])).without(waiting),
        usable.within(Ground.join([own, onto])),
    )
    grids = [grid.reached_from(here) for grid in choices]
    end = lane.way[-1]
    short_m = {
        grid: dist(grid.snap(end), end)
        for grid in grids
        if grid.free_m2 and grid.admits(here) and grid.route(here, end)
    }
    return next((grid for grid in short_m if short_m[grid] < min(short_m.values()) + usable.clearance_m), grids[-1])
