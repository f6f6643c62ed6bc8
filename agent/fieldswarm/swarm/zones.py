"""The keep-out zones. Robots merge them, so they arrive from any peer."""

import math
import zlib
from collections.abc import Iterable

import msgspec

from fieldswarm.swarm.messages import MAX_ZONES, MalformedError, Rings, Zone

_OPERATOR = "operator/"


class Zones:
    def __init__(self) -> None:
        self.all: tuple[Zone, ...] = ()
        self.checksum = 0
        self.closings = 0  # of the operator's, that it has learnt of
        self._next_lapse_s = math.inf

    def merge(self, zones: Iterable[Zone], time_s: float) -> None:
        ordered = sorted((*self.all, *zones), key=lambda zone: (not zone.carried, zone.at_s))
        latest = {zone.name: zone for zone in ordered if zone.until_s is None or zone.until_s > time_s}
        if len(latest) > MAX_ZONES:
            raise MalformedError(f"more than {MAX_ZONES} keep-out zones")
        if (merged := tuple(latest[name] for name in sorted(latest))) != self.all:
            # Robots stamp one closing at slightly different times, so only its shape tells a new one.
            known = {zone.name: zone.rings for zone in self.all}
            closed = (zone for zone in merged if zone.source == "operator" and zone.rings)
            self.closings += sum(zone.rings != known.get(zone.name) for zone in closed)
            self.all = merged
            versions = [(zone.name, zone.at_s, zone.carried) for zone in merged]
            self.checksum = zlib.crc32(msgspec.msgpack.encode(versions)) if merged else 0
        self._next_lapse_s = min((zone.until_s for zone in self.all if zone.until_s is not None), default=math.inf)

    def by_operator(self) -> dict[str, Zone]:
        """By the names that the operator gave them, with those that were lifted."""
        return {zone.name.removeprefix(_OPERATOR): zone for zone in self.all if zone.source == "operator"}

    def order(self, name: str, rings: Rings, radius_m: float, time_s: float) -> None:
        """The operator closes a zone, or with no rings lifts it. A lifting outranks only the closing that it knows."""
        before = self.by_operator().get(name)
        self.closings += bool(rings)
        at_s = max(time_s if rings else 0.0, before.at_s + 1e-3) if before else time_s
        self.merge([Zone(_OPERATOR + name, at_s, "operator", rings, radius_m)], time_s)

    def in_batches(self, most_bytes: int) -> list[tuple[Zone, ...]]:
        """A zone that is larger than this goes alone."""
        batches: list[tuple[Zone, ...]] = []
        room = 0
        for zone in self.all:
            if (size := len(msgspec.msgpack.encode(zone))) > room:
                batches.append(())
                room = most_bytes
            batches[-1] += (zone,)
            room -= size
        return batches

    def lapse(self, time_s: float) -> None:
        if time_s >= self._next_lapse_s:
            self.merge((), time_s)
