"""MQTT to several brokers at once. Nothing is queued offline: peers repair gaps, and an old command is a hazard.

All that a broker keeps for a robot is the latest halt of each kind, and the ground that its peers last took.
"""

import socket
import sys
import threading
import time
from collections import deque
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from paho.mqtt.client import Client, MQTTMessage

from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.errors import InputError
from fieldswarm.swarm.messages import VERSION
from fieldswarm.swarm.topics import (
    MAX_BYTES,
    MAX_BYTES_PER_S,
    MAX_MESSAGES_PER_S,
    RETAINED,
    Channel,
    TokenBucket,
    filters_of,
    halt_topic,
    parse_topic,
    topic_of,
)
from fieldswarm_bridge.brokers import new_client

KEEPALIVE_S = 5
RECONNECT_S = 0.25  # a halt may be waiting
STALLED_S = 3.0  # without an acknowledgement; TCP's next try would be as long again, and a new connection is sooner
MAX_INBOX = 5_000
MAX_SENDERS = 256
_OFFLINE = b'{"version":%d,"state":"offline"}' % VERSION


class Delivery(NamedTuple):
    sender: str
    channel: Channel
    payload: bytes
    retained: bool


class Link:
    """A robot's link, or with no name the operator's. Use it as a context manager."""

    def __init__(self, table: BrokerTable, name: str, channels: Sequence[Channel]) -> None:
        self.table = table
        self._name = name
        self._channels = channels
        self.arrived = threading.Event()
        self.dropped = 0
        self.troubles = dict.fromkeys(table.urls, "no answer")  # for each broker that is not connected, why
        self._halts: deque[Delivery] = deque(maxlen=64)  # they overtake everything else
        self._commands: deque[Delivery] = deque(maxlen=64)  # and these come next
        self._inbox: deque[Delivery] = deque(maxlen=MAX_INBOX)
        self._budgets: dict[tuple[str, str], tuple[TokenBucket, TokenBucket]] = {}
        self._clients = [self._client(url) for url in table.urls]

    def __enter__(self) -> Self:
        for client in self._clients:
            client.loop_start()
        return self

    def __exit__(self, *_: object) -> None:
        if self._name:
            self.publish("status", b"")  # clears the retained one
        for url, client in zip(self.table.urls, self._clients, strict=True):
            connected = url not in self.troubles
            client.disconnect()
            # The thread of an absent broker may be deep in a connection attempt.
            stopper = threading.Thread(target=client.loop_stop, daemon=True)
            stopper.start()
            stopper.join(1.0 if connected else 0.0)

    @property
    def connected(self) -> bool:
        return len(self.troubles) < len(self._clients)

    def await_connection(self, timeout_s: float = 4.0) -> None:
        deadline_s = time.monotonic() + timeout_s
        while not self.connected:
            if time.monotonic() > deadline_s or "no answer" not in self.troubles.values():
                reasons = "; ".join(f"{url}: {trouble}" for url, trouble in self.troubles.items())
                raise InputError(f"cannot reach the broker ({reasons}); check that it runs, its address, and the login")
            time.sleep(0.002)

    def publish(self, channel: Channel, payload: bytes) -> None:
        topic = topic_of(self.table.root, self._name, channel)
        for client in self._clients:
            if client.is_connected():
                client.publish(topic, payload, retain=channel in RETAINED)

    def leave_halt(self, action: str, robot: str, payload: bytes) -> None:
        """For the brokers to keep. A broker need not keep what comes at QoS 0."""
        for client in self._clients:
            if client.is_connected():
                client.publish(halt_topic(self.table.root, action, robot), payload, qos=1, retain=True)

    def fetch_retained(self) -> None:
        """After messages were lost on a connection that lasted. Subscribing again brings what a broker retains."""
        for client in self._clients:
            if client.is_connected():
                self._subscribe(client, [channel for channel in self._channels if channel in RETAINED])

    def take(self) -> Delivery | None:
        queue = self._halts or self._commands or self._inbox
        return queue.popleft() if queue else None

    def _client(self, url: str) -> Client:
        table = self.table
        try:
            client = new_client(url, table.username, table.password_file, table.ca_file, KEEPALIVE_S)
        except ValueError as error:
            raise InputError(str(error)) from error
        client.reconnect_delay_set(RECONNECT_S, RECONNECT_S)  # type: ignore[arg-type]
        if self._name:
            client.will_set(topic_of(table.root, self._name, "status"), _OFFLINE, retain=True)
        client.on_connect = self._joined
        client.on_subscribe = self._subscribed
        client.on_message = self._received
        client.on_connect_fail = self._failed
        client.on_disconnect = self._left
        return client

    def _joined(self, client: Client, url: str, _flags: Any, reason: Any, _properties: Any) -> None:
        if reason.is_failure:
            self.troubles[url] = f"it refused the login: {reason}"
            return
        connection = client.socket()
        if self._name and isinstance(connection, socket.socket) and hasattr(socket, "TCP_USER_TIMEOUT"):
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, round(1000 * STALLED_S))
        self._subscribe(client, self._channels)

    def _subscribe(self, client: Client, channels: Sequence[Channel]) -> None:
        topics = [topic for channel in channels for topic in filters_of(self.table.root, self._name, channel)]
        client.subscribe([(topic, 0) for topic in topics])

    def _subscribed(self, _client: Client, url: str, *_: Any) -> None:
        self.troubles.pop(url, None)

    def _failed(self, _client: Client, url: str) -> None:
        self.troubles[url] = str(sys.exception() or "no connection")

    def _left(self, _client: Client, url: str, *_: Any) -> None:
        self.troubles.setdefault(url, "the connection was lost")

    def _received(self, _client: Client, url: str, message: MQTTMessage) -> None:
        source = parse_topic(self.table.root, message.topic)
        # A retained command was meant for another day.
        if source is None or source[1] not in self._channels or (message.retain and source[1] not in RETAINED):
            return
        sender, channel = source
        size = len(message.payload)
        if size > MAX_BYTES[channel] or not (channel == "halt" or self._allow(url, sender, size)):
            self.dropped += 1
            return
        queue = {"halt": self._halts, "command": self._commands}.get(channel, self._inbox)
        self.dropped += len(queue) == queue.maxlen
        queue.append(Delivery(sender, channel, bytes(message.payload), message.retain))
        self.arrived.set()

    def _allow(self, url: str, sender: str, size: int) -> bool:
        if (url, sender) not in self._budgets:
            if len(self._budgets) >= MAX_SENDERS:
                self._budgets.clear()
            rates = MAX_MESSAGES_PER_S, MAX_BYTES_PER_S
            self._budgets[url, sender] = TokenBucket(rates[0], rates[0]), TokenBucket(rates[1], rates[1])
        messages, volume = self._budgets[url, sender]
        now_s = time.monotonic()
        return messages.spend(now_s, 1) and volume.spend(now_s, size)
