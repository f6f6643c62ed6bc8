"""A GNSS receiver and an echo sounder that speak NMEA 0183."""

import math
from collections.abc import Iterator
from contextlib import suppress

from fieldswarm_bridge.feeds import Feed, FeedDriver
from fieldswarm_bridge.protocols import PLAIN_FIX_M, RTK_FIXED_M, RTK_FLOAT_M, Fix, Reading, worst_error_m
from fieldswarm_bridge.sentences import Accuracy, Clock, Depth, Heading, Position, Sentence, Temperature, parse

_MAX_LINE_BYTES = 1024
_MAX_HEADING_AGE_S = 1.5
_MAX_QUALITY_AGE_S = 3.0
_DPT_WAIT_S = 2.5
_HEADINGS = ("THS", "HDT", "HDG", "HDM")  # the best first
_RTK_ERRORS_M = {"4": RTK_FIXED_M, "5": RTK_FLOAT_M}
_METRES_PER_HDOP = 1.5


class NmeaFeed(Feed):
    _unfinished = b""

    def decode(self, now_s: float, data: bytes) -> Iterator[Sentence]:
        *lines, rest = (self._unfinished + data).replace(b"\r", b"\n").split(b"\n")
        self._unfinished = rest[-_MAX_LINE_BYTES:]
        for line in lines:
            with suppress(ValueError):
                if sentence := parse(line.decode("ascii", "replace")):
                    yield sentence


class NmeaSounder(FeedDriver):
    """Many give each echo in both DBT and DPT, and only DPT has the draught. So DBT counts only where DPT is absent."""

    timeout_s = 10.0
    channels = ("depth", "temperature")

    def __init__(self, port: str, baud: int = 4800) -> None:
        self.feed = NmeaFeed.join(self, port, baud)
        self._has_dpt = False
        self._first_dbt_s = math.inf

    def read(self, now_s: float) -> list[Reading]:
        readings = []
        for time_s, sentence in self.feed.take(self, now_s):
            match sentence:
                case Temperature(celsius):
                    readings.append(Reading(time_s, celsius, channel="temperature"))
                case Depth(_, None):
                    readings.append(Reading(time_s, math.nan, channel="depth"))
                case Depth(kind, float(depth_m)):
                    self._has_dpt |= kind == "DPT"
                    self._first_dbt_s = min(self._first_dbt_s, time_s)
                    if kind == "DPT" or (not self._has_dpt and time_s - self._first_dbt_s > _DPT_WAIT_S):
                        readings.append(Reading(time_s, depth_m, channel="depth"))
        return readings


class NmeaPose(FeedDriver):
    """Needs a heading sentence too: the course over ground says nothing at rest."""

    error_m = fix_error_m = PLAIN_FIX_M
    utc_offset_s: float | None = None

    def __init__(self, port: str, baud: int = 9600, declination_deg: float | None = None) -> None:
        self.feed = NmeaFeed.join(self, port, baud)
        self._declination_deg = declination_deg
        self._position = Position(None, None)
        self._position_s = -math.inf
        self._bearings: dict[str, tuple[float, float]] = {}  # for each kind of sentence: when, and degrees
        self._by_quality = self._by_receiver = (-math.inf, 0.0)  # when each was told, and the error

    def locate(self, now_s: float) -> Fix | None:
        for time_s, sentence in self.feed.take(self, now_s):
            self._note(time_s, sentence)
        self.fix_error_m = max(
            error_m if now_s - time_s <= _MAX_QUALITY_AGE_S else otherwise_m
            for (time_s, error_m), otherwise_m in ((self._by_quality, PLAIN_FIX_M), (self._by_receiver, 0.0))
        )
        bearings = (self._bearings[kind] for kind in _HEADINGS if kind in self._bearings)
        bearing_deg = next((degrees for time_s, degrees in bearings if now_s - time_s <= _MAX_HEADING_AGE_S), None)
        if self._position.degrees is None:
            heard = math.isfinite(self._position_s)
            self.fault = "no fix; give the antenna a clear sky" if heard else "no GGA, RMC or GLL; check `baud`"
        elif bearing_deg is None:
            self.fault = "no true heading; have it send HDT, THS, HDG or HDM, and set `declination_deg` for a compass"
        else:
            self.fault = ""
            return Fix(self._position_s, *self._position.degrees, bearing_deg)
        return None

    def _note(self, time_s: float, sentence: Sentence) -> None:
        if isinstance(sentence, Heading) and not (sentence.magnetic and self._declination_deg is None):
            declination_deg = sentence.magnetic * (self._declination_deg or 0)
            self._bearings[sentence.sentence] = time_s, sentence.bearing_deg + declination_deg
        if isinstance(sentence, Position):
            if sentence[:2] != self._position[:2] or sentence.clock_s is None:  # GGA, RMC and GLL repeat a fix
                self._position = sentence
                self._position_s = time_s
            if sentence.quality:
                plain_m = max(PLAIN_FIX_M, math.floor(_METRES_PER_HDOP * sentence.hdop))
                self._by_quality = time_s, _RTK_ERRORS_M.get(sentence.quality, plain_m)
        if isinstance(sentence, Accuracy):
            self._by_receiver = time_s, worst_error_m(sentence.deviation_m)
        # Before its first fix a receiver's clock may be anything.
        if isinstance(sentence, Position | Clock) and self._position.degrees and sentence.day_s and sentence.clock_s:
            self.utc_offset_s = sentence.day_s + sentence.clock_s - time_s
