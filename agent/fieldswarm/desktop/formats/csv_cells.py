"""Numbers, angles and times as people and spreadsheets spell them. What cannot be read is NaN."""

import math
import re
from collections.abc import Iterable
from datetime import UTC, datetime

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.desktop.formats.log import DAY_S

_SIGNS = str.maketrans("−–－．", "---.")
_PLAIN = _SIGNS | str.maketrans("", "", " \u00a0\u202f\u2009'’")
# A mark is surely decimal unless it could be grouping thousands, as in 1,234.
_GROUPED = {mark: re.compile(rf"[-+]?[1-9]\d{{0,2}}([{mark}]\d{{2,3}})*[{mark}]\d{{3}}") for mark in ".,"}
_NUMBER = re.compile(r"([-+]?(?:\d[\d.,]*|[.,]\d+)(?:[eE][-+]?\d+)?)([^\d]{0,6})")
_ANGLE = re.compile(r"([NSEW]?)\s*([-+]?)(\d[\d.]*)[°º:\s]*(?:(\d[\d.]*)['′’:\s]*(?:(\d[\d.]*)[\"″”'\s]*)?)?([NSEW]?)")
_MAX_ANGLE_CHARACTERS = 32
_ENOUGH_VOTES = 200
_CLOCK = re.compile(r"(\d\d?):(\d\d)(?::(\d\d(?:[.,]\d+)?))?\s*([AP]M)?", re.I)


def decimal_mark(cells: Iterable[str]) -> str | None:
    """The mark that most cells prove, or None if none proves either."""
    votes = {".": 0, ",": 0}
    for cell in cells:
        if match := _NUMBER.fullmatch(cell.translate(_PLAIN)):
            digits = match[1]
            mark = max(votes, key=digits.rfind)
            votes[mark] += digits.count(mark) == 1 and not _GROUPED[mark].fullmatch(digits)
            if votes[mark] >= _ENOUGH_VOTES:
                break
    return max(votes, key=votes.__getitem__) if any(votes.values()) else None


def numbers(cells: list[str], mark: str, unit: str = "") -> Floats:
    """A cell may end in the column's unit, or in whatever the first such cell ends in."""
    grouping = "," if mark == "." else "."

    def number(cell: str) -> float:
        nonlocal unit
        if not (match := _NUMBER.fullmatch(cell.translate(_PLAIN))):
            return math.nan
        digits, unit = match[1], unit or match[2]
        if match[2] not in ("", unit):
            return math.nan
        if grouping in digits and _GROUPED[grouping].fullmatch(digits.partition(mark)[0]):
            digits = digits.replace(grouping, "")
        return _float(digits.replace(",", "."))

    try:
        return np.array(cells, float) if mark == "." else np.array([number(cell) for cell in cells])
    except ValueError:
        return np.array([number(cell) for cell in cells])


def angles(cells: list[str]) -> Floats:
    """Decimal degrees, or degrees, minutes and seconds, with a sign or a hemisphere."""

    def angle(cell: str) -> float:
        cell = cell.strip().upper().translate(_SIGNS).replace(",", ".")
        if (
            not math.isnan(plain := _float(cell))
            or len(cell) > _MAX_ANGLE_CHARACTERS
            or not (match := _ANGLE.fullmatch(cell))
        ):
            return plain
        size = sum(_float(part or "0") / 60**power for power, part in enumerate(match.groups()[2:5]))
        return -size if {match[1], match[2], match[6]} & {"-", "S", "W"} else size

    try:
        return np.array(cells, float)
    except ValueError:
        return np.array([angle(cell) for cell in cells])


def clock_times_s(cells: list[str]) -> Floats:
    """ISO 8601 in full. Of any other spelling only the time of day counts, so day and month cannot be confused."""
    times_s = np.array([_iso_s(cell) for cell in cells])
    if np.isnan(times_s).mean() > 0.5:
        times_s = np.array([_time_of_day_s(cell) for cell in cells])
        known = np.isfinite(times_s)
        times_s[known] = np.unwrap(times_s[known], period=DAY_S)
    return times_s


def _float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan


def _iso_s(cell: str) -> float:
    try:
        moment = datetime.fromisoformat(cell.strip())
    except ValueError:
        return math.nan
    return moment.replace(tzinfo=moment.tzinfo or UTC).timestamp()


def _time_of_day_s(cell: str) -> float:
    if not (match := _CLOCK.search(cell)):
        return math.nan
    hour = int(match[1]) % 12 + 12 * (match[4].upper() == "PM") if match[4] else int(match[1])
    return hour * 3600 + int(match[2]) * 60 + float((match[3] or "0").replace(",", "."))
