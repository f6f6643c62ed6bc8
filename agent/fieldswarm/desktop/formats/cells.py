"""Numbers and angles as instruments and spreadsheets write them. What cannot be read is NaN."""

import math
import re
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldswarm.arrays import Floats

Cells = NDArray[Any]  # of text, or of floats where they are known to be plain numbers
NUMBER = re.compile(r"([-+]?[.,]?\d[\d.,]*(?:[eE][-+]?\d+)?) ?((?:[^\W\d]|[°%])\D{0,5})?")  # and its unit

_PLAIN = str.maketrans("−", "-", " \u00a0\u202f'’")
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}([.,])\d{3}(\1\d{3})*(?!\d)")
_ANGLE = re.compile(r"([NSEW]?)\s*([-+]?)(\d[\d.]*)(?:[^\d.]+(\d[\d.]*)(?:[^\d.]+(\d[\d.]*))?)?[^-\dNSEW]*([NSEW]?)")


def decimal_mark(cells: Iterable[Any]) -> str | None:
    """The mark that most cells prove. `1,234` proves nothing, since its comma may group thousands."""
    digits = (match[1] for cell in cells if (match := NUMBER.fullmatch(str(cell).translate(_PLAIN))))
    signs = (re.sub(r"[^.,]", "", text) for text in digits if not _GROUPED.fullmatch(text))
    marks = Counter(found[-1:] for found in signs if found.count(found[-1:]) == 1)  # two make a date, as in 3.6.25
    return max(".,", key=marks.__getitem__) if marks["."] or marks[","] else None


def numbers(cells: Cells, mark: str | None, unit: str = "") -> Floats:
    """A cell may end in the column's unit."""

    def number(cell: str) -> float:
        cell = cell.translate(_PLAIN).removesuffix(unit)
        if (grouped := _GROUPED.match(cell)) and grouped[1] != mark:
            cell = cell.replace(grouped[1], "")
        return _float(cell.replace(",", "."))

    if mark == "," and cells.dtype == object:  # `1.234` is then no plain number
        return np.array([number(cell) for cell in cells])
    return _each(cells, number)


def angles(cells: Cells) -> Floats:
    """Decimal degrees, or degrees, minutes and seconds, with a sign or a hemisphere."""

    def angle(cell: str) -> float:
        cell = cell[:40].strip().upper().replace("−", "-").replace(",", ".")
        if not math.isnan(plain := _float(cell)) or not (match := _ANGLE.fullmatch(cell)):
            return plain
        size = sum(_float(part or "0") / 60**power for power, part in enumerate(match.groups()[2:5]))
        return -size if {match[1], match[2], match[6]} & {"-", "S", "W"} else size

    return _each(cells, angle)


def _each(cells: Cells, read: Callable[[str], float]) -> Floats:
    """`read` gets the cells that are not plain numbers."""
    with suppress(ValueError):
        return cells.astype(float)
    values = np.array([_float(cell) for cell in cells])
    values[np.isnan(values)] = [read(cell) for cell in cells[np.isnan(values)]]
    return values


def _float(text: str) -> float:
    try:
        return float(text)
    except ValueError:
        return math.nan
