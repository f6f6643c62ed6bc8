"""The operator's standing orders, and the keep-out zones. Robots merge both, so they arrive from any peer."""

import math
import zlib
from collections.abc import Iterable

import msgspec

from fieldswarm.swarm.messages import MAX_ORDERS, MAX_ZONES, MalformedError, Order, Zone


def extension_s(orders: Iterable[Order]) -> float:
    return sum(order.seconds for order in orders if order.action == "extend")


class Orders:
    """What they come to for one robot."""

    def __init__(self, name: str) -> None:
        self._name = name
        self.all: tuple[Order, ...] = ()
        self._work_out()

    def merge(self, orders: Iterable[Order]) -> None:
        ordered = sorted((*self.all, *orders), key=lambda order: order.at_s)
        latest = {(order.action, order.robot, order.id): order for order in ordered}
        if len(latest) > MAX_ORDERS:
            raise MalformedError(f"more than {MAX_ORDERS} standing orders")
        self.all = tuple(latest[key] for key in sorted(latest))
        self._work_out()

    def after_all(self, time_s: float) -> float:
        """A time for a new order, later than any that is known."""
        return max([time_s, *(order.at_s + 1e-3 for order in self.all)])

    def _work_out(self) -> None:
        def latest_s(action: str, robots: tuple[str, ...] = ("", self._name)) -> float:
            times_s = (order.at_s for order in self.all if order.action == action and order.robot in robots)
            return max(times_s, default=-math.inf)

        self.resumed_s, self.called_home_s = latest_s("resume"), latest_s("home")
        self.ended = latest_s("stop") > -math.inf  # after which only `home` moves a robot
        self.stopped = self.ended and latest_s("stop") >= self.called_home_s
        self.paused = latest_s("pause") >= max(self.resumed_s, self.called_home_s, -1e9)
        self.fleet_paused = latest_s("pause", ("",)) >= max(latest_s("resume", ("",)), latest_s("home", ("",)), -1e9)
        self.fleet_home = self.ended or latest_s("home", ("",)) > -math.inf  # which `resume` does not undo
        self.home = self.fleet_home or self.called_home_s > self.resumed_s
        self.extension_s = extension_s(self.all)
        self.removed = {order.robot for order in self.all if order.action == "remove"}


class Zones:
    def __init__(self) -> None:
        self.all: tuple[Zone, ...] = ()
        self.checksum = 0
        self._next_lapse_s = math.inf

    def merge(self, zones: Iterable[Zone], time_s: float) -> None:
        ordered = sorted((*self.all, *zones), key=lambda zone: zone.at_s)
        latest = {zone.name: zone for zone in ordered if zone.until_s is None or zone.until_s > time_s}
        if len(latest) > MAX_ZONES:
            raise MalformedError(f"more than {MAX_ZONES} keep-out zones")
        if (merged := tuple(latest[name] for name in sorted(latest))) != self.all:
            self.all = merged
            versions = [(zone.name, zone.at_s) for zone in merged]
            self.checksum = zlib.crc32(msgspec.msgpack.encode(versions)) if merged else 0
        self._next_lapse_s = min((zone.until_s for zone in self.all if zone.until_s is not None), default=math.inf)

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
