"""samples.csv and tracks.csv."""

import csv
import os
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fieldswarm.area.frame import Frame
from fieldswarm.errors import InputError
from fieldswarm.swarm.records import Samples

_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")


def as_text(word: str) -> str:
    """The word as a cell that a spreadsheet will not run as a formula."""
    return f"'{word}" if word.startswith(_FORMULA_STARTS) else word


def write_sheet(path: Path, records: Samples, columns: dict[str, NDArray[Any]], frame: Frame | None) -> None:
    """Time, robot and place, then `columns`, then latitude and longitude. The file appears whole or not at all."""
    names = [as_text(name) for name in records.names]
    x_m, y_m = records.points.round(6).T
    if frame:
        longitude, latitude = frame.degrees(records.points).round(8).T
        columns = columns | {"latitude": latitude, "longitude": longitude}
    draft = path.with_suffix(".part")
    with draft.open("w", newline="", encoding="utf-8") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerow(["time_s", "robot", "x_m", "y_m", *columns])
        robots = map(names.__getitem__, records.robots.tolist())
        numbers = (column.tolist() for column in (x_m, y_m, *columns.values()))
        writer.writerows(zip(records.times_s.round(6).tolist(), robots, *numbers, strict=True))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def read_sheet(path: Path) -> Samples:
    """A sheet as `write_sheet` left it, with its first further column as the values."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            _, *rows = filter(None, csv.reader(file))
        numbers = np.array([(row[0], row[2], row[3], row[4]) for row in rows], float).reshape(-1, 4)
    except (ValueError, IndexError, csv.Error) as error:
        raise InputError(f"{path}: edited or damaged ({error}); `fieldswarm map` reads such files") from error
    names, robots = np.unique(np.array([row[1].removeprefix("'") for row in rows], object), return_inverse=True)
    return Samples(numbers[:, 0], robots, numbers[:, 1:3], numbers[:, 3], tuple(names))
