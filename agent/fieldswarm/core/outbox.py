"""Collects what a robot's parts want done, until the host takes it."""

from collections.abc import Callable
from typing import Any, TypeVar

from fieldswarm.core.events import Job, Outputs
from fieldswarm.swarm.messages import Brief, Message, encode
from fieldswarm.swarm.topics import Channel

T = TypeVar("T")


class Outbox:
    def __init__(self) -> None:
        self.outputs = Outputs()
        self.bytes_sent = 0
        self.waiting: dict[int, Callable[[Any], None]] = {}  # what to do with each job's result
        self._jobs = 0

    def publish(self, channel: Channel, payload: bytes) -> None:
        self.bytes_sent += len(payload)
        self.outputs.messages.append((channel, payload))

    def send(self, message: Message) -> None:
        self.publish("brief" if isinstance(message, Brief) else "swarm", encode(message))

    def run_job(self, work: Callable[[], T], then: Callable[[T], None]) -> None:
        self._jobs += 1
        self.waiting[self._jobs] = then
        self.outputs.jobs.append(Job(self._jobs, work))

    def take(self) -> Outputs:
        outputs, self.outputs = self.outputs, Outputs()
        return outputs
