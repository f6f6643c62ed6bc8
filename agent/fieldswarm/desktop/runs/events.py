"""What happened in a run, from the events that its robots logged."""

from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress

import msgspec

from fieldswarm.swarm.log import Log
from fieldswarm.swarm.messages import Zone
from fieldswarm.swarm.records import LoggedEvent, events_in

ENDS = ("done", "stopped")
_ECHO_S = 1.0  # each robot passes on its own copy of an order that has no id


def fleet_events(log: Log, lost: Collection[str] = (), more: Iterable[LoggedEvent] = ()) -> list[LoggedEvent]:
    """In order of time. Every robot logs every order, which is given once, at the time that the first had it."""
    events = list(more)
    orders: dict[tuple[LoggedEvent, int], float] = {}  # by the order, and how often it had been given
    last_s = dict.fromkeys(lost, 0.0)
    for (name, _), stream in sorted(log.streams.items()):
        records = stream.between(stream.first, stream.end)
        last_s[name] = float(records["time_s"].max(initial=last_s.get(name, 0.0)))
        given = Counter[LoggedEvent]()
        for event in events_in(records):
            if event.kind != "order":
                events.append(event._replace(robot=name))
                continue
            order = event._replace(time_s=0.0)
            given[order] += 1
            orders[order, given[order]] = min(event.time_s, orders.get((order, given[order]), event.time_s))
    firsts = [
        order._replace(time_s=time_s)
        for (order, count), time_s in orders.items()
        if count == 1 or time_s - orders[order, count - 1] > _ECHO_S
    ]
    events += [LoggedEvent(last_s[name], name, "state", "lost", "nothing later was heard of it") for name in lost]
    return sorted(firsts + events, key=lambda event: event.time_s)


def latest(events: Iterable[LoggedEvent], kind: str = "state") -> dict[str, LoggedEvent]:
    """Of each robot."""
    return {event.robot: event for event in events if event.kind == kind}


def zones_in(events: Iterable[LoggedEvent]) -> Iterator[Zone]:
    """Each closing, and each lifting, which has no rings."""
    for event in events:
        with suppress(ValueError):
            yield msgspec.json.decode(event.zone, type=Zone)


def endings(log: Log) -> dict[str, LoggedEvent]:
    """Of the robots that have finished, whether they are still switched on or not."""
    return {name: event for name, event in latest(fleet_events(log)).items() if event.event in ENDS}
