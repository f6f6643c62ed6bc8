"""samples.csv and tracks.csv."""

import csv
import io
import os
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldswarm.area.frame import Frame
from fieldswarm.errors import InputError
from fieldswarm.desktop.formats.log import numbered
from fieldswarm.area.numerals import spelt
from fieldswarm.swarm.records import Samples

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_ROWS_AT_ONCE = 2000


def as_text(word: str) -> str:
    """The word as a cell that a spreadsheet will not run as a formula."""
    return f"'{word}" if word.startswith(_FORMULA_STARTS) else word


def write_sheet(path: Path, records: Samples, columns: dict[str, NDArray[Any]], frame: Frame | None) -> None:
    """Time, robot and place, then `columns`, then latitude and longitude. The file appears whole or not at all."""
    names = [_quoted(as_text(name)).encode() for name in records.names]
    x_m, y_m = records.points.round(6).T
    if frame:
        longitude, latitude = frame.degrees(records.points).round(8).T
        columns = columns | {"latitude": latitude, "longitude": longitude}
    draft = path.with_suffix(".part")
    times_s = records.times_s.round(6)
    with draft.open("wb") as file:
        file.write(",".join(["time_s", "robot", "x_m", "y_m", *columns]).encode() + b"\n")
        for first in range(0, len(records), _ROWS_AT_ONCE):
            rows = slice(first, first + _ROWS_AT_ONCE)
            robots = map(names.__getitem__, records.robots[rows].tolist())
            times, *numbers = (spelt(column[rows]) for column in (times_s, x_m, y_m, *columns.values()))
            file.write(b"\n".join(map(b",".join, zip(times, robots, *numbers, strict=True))) + b"\n")
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _quoted(cell: str) -> str:
    line = io.StringIO()
    csv.writer(line).writerow([cell])
    return line.getvalue().removesuffix("\r\n")


def read_sheet(path: Path) -> Samples:
    """A sheet as `write_sheet` left it, with its first further column as the values."""
    fields = [("time_s", float), ("robot", object), ("point", float, 2), ("value", float)]
    try:
        with warnings.catch_warnings(action="ignore"):  # of a sheet without rows
            rows = np.loadtxt(
                path, fields, None, ",", skiprows=1, usecols=range(5), ndmin=1, encoding="utf-8-sig", quotechar='"'
            )
    except ValueError as error:
        raise InputError(f"{path}: edited or damaged ({error}); `fieldswarm map` reads such files") from error
    names, robots = numbered([name.removeprefix("'") for name in rows["robot"].tolist()])
    return Samples(rows["time_s"].copy(), robots, rows["point"].copy(), rows["value"].copy(), names)
