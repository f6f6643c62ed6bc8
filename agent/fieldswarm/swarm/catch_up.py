"""Fills a log's gaps from whoever has more. Each answer draws the next question, so it paces itself."""

import math

from fieldswarm.swarm.log import Log
from fieldswarm.swarm.messages import AskRecords, Digest

RETRY_S = 0.6
DIGEST_LIFE_S = 8.0


class CatchUp:
    def __init__(self, log: Log) -> None:
        self._log = log
        self._offers: dict[str, tuple[float, Digest]] = {}
        self._asked: AskRecords | None = None
        self._asked_at_s = -math.inf
        self._turn = 0

    def offer(self, now_s: float, helper: str, digest: Digest) -> None:
        if self._log.gaps(helper, digest):
            self._offers[helper] = now_s, digest

    @property
    def behind(self) -> bool:
        return bool(self._offers)

    def next_ask(self, now_s: float) -> AskRecords | None:
        if not self._offers or (now_s - self._asked_at_s < RETRY_S and not self._answered()):
            return None
        asks: list[AskRecords] = []
        for helper, (heard_at_s, digest) in list(self._offers.items()):
            gaps = self._log.gaps(helper, digest) if now_s - heard_at_s < DIGEST_LIFE_S else []
            asks += gaps
            if not gaps:
                del self._offers[helper]
        self._turn += 1  # spreads the load, and moves on from a helper that has gone
        self._asked, self._asked_at_s = asks[self._turn % len(asks)] if asks else None, now_s
        return self._asked

    def _answered(self) -> bool:
        if self._asked is None:
            return True
        stream = self._log.streams.get((self._asked.robot, self._asked.log))
        return stream is not None and stream.end > self._asked.start
