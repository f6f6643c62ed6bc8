"""Every MQTT topic, and the limits on what it carries."""

from typing import Annotated, Literal, get_args
from urllib.parse import quote, unquote

from msgspec import Meta

DEFAULT_ROOT = "fieldswarm"
Name = Annotated[str, Meta(min_length=1, max_length=40, pattern=r"^[^\x00-\x1f\x7f]+\Z")]

# The operator writes `command`, and the retained topics under halt/. A robot writes the rest, under robot/<name>/.
Channel = Literal["command", "halt", "reply", "status", "swarm", "brief", "last"]
CHANNELS: tuple[Channel, ...] = get_args(Channel)
RETAINED: tuple[Channel, ...] = ("halt", "status", "last")
BETWEEN_ROBOTS: tuple[Channel, ...] = ("swarm", "brief", "last")
MAX_BYTES: dict[Channel, int] = {
    "command": 8_000_000,  # `start` carries the area and any earlier samples
    "brief": 16_000,  # a piece of that, passed on to a late joiner
    "halt": 16_000,
    "swarm": 270_000,
    "last": 270_000,  # a robot's ground, for the peers that are out of range
    "reply": 8_000,
    "status": 16_000,
}
MAX_MESSAGES_PER_S = 2_000  # from one sender
MAX_BYTES_PER_S = 16_000_000


def is_name(text: str) -> bool:
    return 0 < len(text) <= 40 and text.isprintable()


def account(name: str) -> str:
    """A name as one topic level and as a broker account: `/`, `+` and `#` stay text."""
    return quote(name, safe="")


def topic_of(root: str, sender: str, channel: Channel) -> str:
    return f"{root}/command" if channel == "command" else f"{root}/robot/{account(sender)}/{channel}"


def halt_topic(root: str, action: str, robot: str = "") -> str:
    """A broker retains one message a topic, so each halt that must not replace another has its own."""
    return f"{root}/halt/{action}/{account(robot)}" if robot else f"{root}/halt/{action}"


def filters_of(root: str, name: str, channel: Channel) -> list[str]:
    """What a robot subscribes to for a channel, or with no name the operator."""
    if channel == "command":
        return [f"{root}/command"]
    if channel != "halt":
        return [f"{root}/robot/+/{channel}"]
    if not name:
        return [f"{root}/halt/#"]
    return [halt_topic(root, "stop"), halt_topic(root, "pause"), halt_topic(root, "pause", name)]


def parse_topic(root: str, topic: str) -> tuple[str, Channel] | None:
    """The sender (empty for the operator) and the channel; None for a topic that is not ours."""
    if topic == f"{root}/command":
        return "", "command"
    if topic.startswith(f"{root}/halt/"):
        return "", "halt"
    head, _, tail = topic.rpartition("/")
    prefix, _, level = head.rpartition("/")
    name = unquote(level)
    if prefix != f"{root}/robot" or account(name) != level or not is_name(name):
        return None
    return next(((name, channel) for channel in CHANNELS[2:] if channel == tail), None)


class TokenBucket:
    def __init__(self, per_s: float, burst: float) -> None:
        self._per_s = per_s
        self._burst = burst
        self._left = burst
        self._at_s = 0.0

    def spend(self, now_s: float, amount: float) -> bool:
        self._left = min(self._burst, self._left + max(0.0, now_s - self._at_s) * self._per_s)
        self._at_s = now_s
        if amount > self._left:
            return False
        self._left -= amount
        return True
