"""What outlives a mission: the operator's zones, and the launch. Each mission has its own frame for them."""

from collections.abc import Collection, Sequence

import numpy as np
from msgspec.structs import replace

from fieldswarm.area.frame import Frame
from fieldswarm.arrays import Point
from fieldswarm.swarm.messages import MAX_ZONES, Zone


def carried_zones(zones: Collection[Zone], old: Frame | None, new: Frame | None) -> list[Zone]:
    """Liftings are kept while there is room, so that a new closing outranks one that an absent robot still holds."""
    has_room = sum(zone.source == "operator" for zone in zones) < MAX_ZONES // 2  # the rest is for the next mission
    carried = []
    for zone in zones:
        if zone.source == "operator" and (zone.rings or has_room or not zone.carried):
            rings = tuple(filter(None, (carried_points(ring, old, new) for ring in zone.rings)))
            if rings or not zone.rings:
                carried.append(replace(zone, rings=rings, carried=True))
    return carried


def carried_home(home: Point | None, old: Frame | None, new: Frame | None) -> Point | None:
    return next(iter(carried_points([home], old, new)), None) if home else None


def carried_points(points: Sequence[Point], old: Frame | None, new: Frame | None) -> tuple[Point, ...]:
    """Empty if they cannot be placed in the new frame."""
    if (old and old.crs) == (new and new.crs):
        return tuple(points)
    if old is None or new is None:
        return ()
    placed = new.points(old.degrees(np.array(points)))
    if not np.any(np.abs(placed - new.centre_m).max(axis=1) <= new.reach_m):  # beyond which a frame is only rough
        return ()
    return tuple((float(x_m), float(y_m)) for x_m, y_m in placed)
