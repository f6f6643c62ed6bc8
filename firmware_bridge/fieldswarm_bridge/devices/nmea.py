"""A GNSS receiver and an echo sounder that speak NMEA 0183."""

import math
from collections.abc import Iterator
from contextlib import suppress

from fieldswarm_bridge.feeds import Feed, FeedDriver
from fieldswarm_bridge.protocols import Fix, Reading
from fieldswarm_bridge.sentences import Depth, Heading, Position, Sentence, parse

_MAX_LINE_BYTES = 1024
_MAX_HEADING_AGE_S = 1.5


class NmeaFeed(Feed):
    _unfinished = b""

    def decode(self, now_s: float, data: bytes) -> Iterator[Sentence]:
        *lines, rest = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        self._unfinished = rest[-_MAX_LINE_BYTES:]
        for line in lines:
            with suppress(ValueError):
                if sentence := parse(line.decode("ascii", "replace")):
                    yield sentence


class NmeaDepth(FeedDriver):
    timeout_s = 10.0

    def __init__(self, port: str, baud: int = 4800) -> None:
        self.feed = NmeaFeed.join(self, port, baud)
        self._dbt_in_a_row = 0

    def read(self, now_s: float) -> list[Reading]:
        readings = []
        for time_s, sentence in self.feed.take(self, now_s):
            if not isinstance(sentence, Depth):
                continue
            if sentence.depth_m is None:
                readings.append(Reading(time_s, math.nan))
            else:
                # Many sounders give each echo twice, and only DPT has the draught.
                self._dbt_in_a_row = self._dbt_in_a_row + 1 if sentence.sentence == "DBT" else 0
                if self._dbt_in_a_row not in (1, 2):
                    readings.append(Reading(time_s, sentence.depth_m))
        return readings


class NmeaPose(FeedDriver):
    """Needs a heading sentence too: the course over ground says nothing at rest."""

    error_m = 2.5

    def __init__(self, port: str, baud: int = 9600, declination_deg: float | None = None) -> None:
        self.feed = NmeaFeed.join(self, port, baud)
        self._declination_deg = declination_deg
        self._position, self._position_s = Position(None, None), -math.inf
        self._bearing_deg, self._bearing_s = 0.0, -math.inf

    def locate(self, now_s: float) -> Fix | None:
        for time_s, sentence in self.feed.take(self, now_s):
            if isinstance(sentence, Position) and (sentence != self._position or sentence.clock_s is None):
                self._position, self._position_s = sentence, time_s
            elif isinstance(sentence, Heading) and not (sentence.magnetic and self._declination_deg is None):
                self._bearing_deg = sentence.bearing_deg + sentence.magnetic * (self._declination_deg or 0)
                self._bearing_s = time_s
        if self._position.degrees is None:
            heard = math.isfinite(self._position_s)
            self.fault = "no fix; give the antenna a clear sky" if heard else "no GGA, RMC or GLL; check `baud`"
        elif now_s - self._bearing_s > _MAX_HEADING_AGE_S:
            self.fault = "no true heading; have it send HDT, THS or HDG, and set `declination_deg` for a bare compass"
        else:
            self.fault = ""
            return Fix(self._position_s, *self._position.degrees, self._bearing_deg)
        return None
