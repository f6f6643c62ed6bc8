"""The NMEA 0183 sentences that carry a position or its error, a heading, a depth, a temperature or the time."""

import math
import re
from contextlib import suppress
from datetime import UTC, datetime
from functools import reduce
from operator import xor
from typing import NamedTuple

# Loggers put stamps around a sentence, and a lost line end joins it to the stump of another.
_SENTENCE = re.compile(
    r"\$([A-OQ-Z][A-Z0-9](GGA|RMC|GLL|ZDA|HDT|THS|HDG|HDM|GST|DBT|DPT|MTW),[^$*]*)(?:\*([0-9A-Fa-f]{2}))?"
)
_MEASURED_QUALITIES = ("1", "2", "3", "4", "5", "9")  # GGA: not none, dead reckoning, typed in or simulated
_UNMEASURED_MODES = ("N", "E", "M", "S", "V")
_METRES_PER_FOOT = 0.3048
_METRES_PER_FATHOM = 1.8288


class Position(NamedTuple):
    clock_s: float | None  # UTC, since midnight
    degrees: tuple[float, float] | None  # longitude and latitude; None without a fix
    day_s: float | None = None  # the midnight, in seconds since 1970, from an RMC
    quality: str = ""  # of a GGA: "4" is RTK fixed, and "5" RTK float
    hdop: float = 0.0


class Accuracy(NamedTuple):
    deviation_m: float  # the larger of north and east


class Clock(NamedTuple):
    clock_s: float
    day_s: float | None = None


class Heading(NamedTuple):
    sentence: str
    bearing_deg: float
    magnetic: bool


class Depth(NamedTuple):
    sentence: str
    depth_m: float | None  # from the surface if a DPT gives the transducer's draught; None without an echo


class Temperature(NamedTuple):
    celsius: float


Sentence = Position | Accuracy | Clock | Heading | Depth | Temperature


def parse(line: str, needs_checksum: bool = True) -> Sentence | None:
    """None for a line of any other kind. Raises ValueError for a damaged one."""
    matches = list(_SENTENCE.finditer(line))
    if not matches:
        return None
    body, kind, checksum = matches[-1].groups()
    if needs_checksum if checksum is None else reduce(xor, body.encode(), 0) != int(checksum, 16):
        raise ValueError("a wrong or missing checksum")
    fields = [*body.strip().split(",")[1:], *[""] * 12]
    match kind:
        case "GGA":
            position = _position(fields[0], fields[1:5], fields[5] in _MEASURED_QUALITIES)
            return (
                position._replace(quality=fields[5], hdop=_number(fields[7] or "0")) if position.degrees else position
            )
        case "RMC":
            position = _position(fields[0], fields[2:6], fields[1] == "A" and fields[11] not in _UNMEASURED_MODES)
            return position._replace(day_s=_day_s(fields[8], "%d%m%y")) if position.degrees else position
        case "GLL":
            return _position(fields[4], fields[:4], fields[5] != "V" and fields[6] not in _UNMEASURED_MODES)
        case "DBT" | "DPT":
            return Depth(kind, _depth_m(kind, fields))
        case "GST":
            return Accuracy(max(map(_number, fields[5:7]))) if all(fields[5:7]) else None
        case _ if not fields[0]:
            return None
        case "ZDA":
            return Clock(_clock_s(fields[0]), _day_s(" ".join(fields[1:4]), "%d %m %Y"))
        case "MTW":
            return Temperature(_number(fields[0]))
        case "HDG":
            corrections = (_signed(fields[at] or "0", fields[at + 1]) for at in (1, 3))
            return Heading(kind, _number(fields[0]) + sum(corrections), magnetic=not fields[3])
        case "THS" if fields[1] in _UNMEASURED_MODES:
            return None
    return Heading(kind, _number(fields[0]), magnetic=kind == "HDM")


def _number(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"`{text}` is not a number")
    return number


def _signed(text: str, side: str) -> float:
    return -_number(text) if side in ("S", "W") else _number(text)


def _clock_s(text: str) -> float:
    return int(text[:2]) * 3600 + int(text[2:4]) * 60 + _number(text[4:])


def _day_s(text: str, layout: str) -> float | None:
    with suppress(ValueError):
        return datetime.strptime(text, layout).replace(tzinfo=UTC).timestamp()
    return None


def _position(clock: str, place: list[str], measured: bool) -> Position:
    clock_s = _clock_s(clock) if clock else None
    if not (measured and all(place)):
        return Position(clock_s, None)
    packed = _signed(*place[2:]), _signed(*place[:2])  # degrees * 100 + minutes
    longitude, latitude = (math.trunc(angle / 100) + math.fmod(angle, 100) / 60 for angle in packed)
    if abs(longitude) > 180 or abs(latitude) > 90:
        raise ValueError("a position off the Earth")
    return Position(clock_s, (longitude, latitude) if longitude or latitude else None)


def _depth_m(kind: str, fields: list[str]) -> float | None:
    spellings = [(0, 1.0)] if kind == "DPT" else [(2, 1.0), (0, _METRES_PER_FOOT), (4, _METRES_PER_FATHOM)]
    depth_m = next((_number(fields[at]) * unit_m for at, unit_m in spellings if fields[at]), 0.0)
    if depth_m <= 0:  # sounders say 0 when they lose the bottom
        return None
    # A negative offset leads to the keel, which is no part of the water's depth.
    return depth_m + (max(0.0, _number(fields[1] or "0")) if kind == "DPT" else 0.0)
