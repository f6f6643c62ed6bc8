"""The operator's orders in one mission, and what they come to for one robot.

No clock decides between two orders. A `stop`, `pause`, `home` or `remove` stands until another order names it as
undone, and an order can name only those that were known before it was given. So a delayed or repeated `resume` cannot
undo a later `pause`, wherever it arrives first.

The table only grows, and robots merge theirs in any order and any number of times. A part of it is safe to merge too,
as long as that part has every order that still stands.
"""

import hashlib
import zlib
from collections.abc import Iterable

import msgspec

from fieldswarm.swarm.messages import MAX_ORDERS, MalformedError, Order, OrderAction

HALTS = ("stop", "pause")
FLEET = ""  # in place of a robot's name
_UNDOES = {"resume": ("pause", "home"), "home": ("pause", "stop")}


def number_of(*words: str) -> int:
    """An id that every robot derives alike."""
    return int.from_bytes(hashlib.sha256(msgspec.msgpack.encode(words)).digest()[:6])


def extension_s(orders: Iterable[Order]) -> float:
    return sum(order.seconds for order in orders if order.action == "extend")


class Orders:
    def __init__(self, name: str, boot: int = 0) -> None:
        self._name = name
        self._boot = boot
        self._table: dict[int, Order] = {}
        self._arrivals: dict[int, int] = {}  # by id: what `arrived` was once it had come
        self.arrived = 0  # how many orders this robot has learnt of, one after another
        self._work_out()

    @property
    def full(self) -> bool:
        return len(self._table) >= MAX_ORDERS

    def find(self, action: OrderAction, robot: str, command_id: str) -> Order | None:
        return self._table.get(number_of(action, robot, command_id))

    def make(self, action: OrderAction, robot: str, command_id: str = "", seconds: float = 0.0) -> Order:
        """Robots that hear a command with an id make the same order. Without one, each counts up its own."""
        undoes = tuple((order.id, order.count) for order in self._undone_by(action, robot))
        if command_id:
            return Order(action, robot, number_of(action, robot, command_id), 1, seconds, undoes)
        own_id = number_of(action, robot, self._name, str(self._boot))
        count = self._table[own_id].count if own_id in self._table else 0
        return Order(action, robot, own_id, count + 1, seconds, undoes)

    def since(self, arrived: int) -> list[Order]:
        """Those that came after the first so many."""
        return [self._table[key] for key, arrival in self._arrivals.items() if arrival > arrived]

    def undoes_news(self, order: Order, arrived: int) -> bool:
        """Whether it would undo an order that came after the first so many."""
        return any(self._arrivals[undone] > arrived for undone, _ in order.undoes)

    def merge(self, orders: Iterable[Order]) -> None:
        news = [order for order in orders if order != self._table.get(order.id)]
        if len(self._table) + len(news) > 4 * MAX_ORDERS and any(order.action not in HALTS for order in news):
            raise MalformedError("more orders than any operator could have given")
        for order in news:
            known = self._table.get(order.id)
            if known is None or order.count > known.count:
                self.arrived += 1
                self._arrivals[order.id] = self.arrived
            self._table[order.id] = _joined(order, known or order)
        if news:
            self._work_out()

    def _stands(self, order: Order, robot: str) -> bool:
        """For one robot, or for the fleet as a whole."""
        undone = max(self._undone.get((order.id, whom), 0) for whom in (FLEET, robot))
        return order.robot in (FLEET, robot) and order.count > undone

    def _undone_by(self, action: OrderAction, robot: str) -> list[Order]:
        actions = set(_UNDOES.get(action, ()))
        if actions and robot != FLEET and robot == self._name:  # only a removed robot itself can tell that it is back
            actions.add("remove")
        if self.fleet_home:
            actions.discard("home")
        return [order for order in self.all if order.action in actions and self._stands(order, robot or order.robot)]

    def _work_out(self) -> None:
        self.all = tuple(self._table[key] for key in sorted(self._table))
        self.checksum = checksum_of(self.all)
        self._undone: dict[tuple[int, str], int] = {}  # by id and for whom: up to which count
        for order in self.all:
            for undone, count in order.undoes:
                self._undone[undone, order.robot] = max(count, self._undone.get((undone, order.robot), 0))
        limits = [order for order in self.all if order.action not in ("resume", "extend")]
        # A `stop` that `home` has undone still says that the mission is over.
        self.standing = tuple(order for order in limits if order.action == "stop" or self._stands(order, order.robot))
        own = {order.action for order in self.standing if self._stands(order, self._name)}
        fleet = {order.action for order in self.standing if order.robot == FLEET}
        self.stopped = "stop" in own
        self.paused = "pause" in own
        self.fleet_paused = "pause" in fleet
        self.fleet_home = "stop" in fleet or "home" in fleet  # which `resume` does not undo
        self.home = self.fleet_home or "home" in own
        self.removed = {order.robot for order in self.standing if order.action == "remove"}
        self.extension_s = extension_s(self.all)

    def times_given(self, action: OrderAction) -> int:
        """To this robot, whether it still stands or not."""
        return sum(order.count for order in self.all if order.action == action and order.robot in (FLEET, self._name))


def checksum_of(orders: tuple[Order, ...]) -> int:
    return zlib.crc32(msgspec.msgpack.encode(orders)) if orders else 0


def _joined(one: Order, other: Order) -> Order:
    """Two robots' records of one order."""
    undoes = dict(sorted((*one.undoes, *other.undoes)))  # the higher count comes last
    return msgspec.structs.replace(one, count=max(one.count, other.count), undoes=tuple(undoes.items()))
