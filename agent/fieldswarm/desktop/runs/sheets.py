"""The run folder's tables of samples, tracks and events."""

import csv
import io
import os
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any, TypeVar

import msgspec
import numpy as np
from numpy.typing import NDArray

from fieldswarm.area.frame import Frame
from fieldswarm.desktop.formats.columns import LEVELS, USE
from fieldswarm.errors import InputError
from fieldswarm.survey.anomalies import Anomaly
from fieldswarm.swarm.records import Samples

Row = TypeVar("Row")
_FORMULA_STARTS = ("=", "+", "-", "@", "\t", "\r", "'")
_ROWS_AT_ONCE = 500
# Rows are encoded as JSON, which is several times as fast as `csv`, and its punctuation and `null` are then taken out.
# Meanwhile bytes that UTF-8 never uses stand in for a name's own.
_PUNCTUATION = b'[]"nul'
_UNUSED = bytes(range(0xFA, 0x100))
_HIDE = bytes.maketrans(_PUNCTUATION, _UNUSED)
_RESTORE = bytes.maketrans(_UNUSED, _PUNCTUATION)


def as_text(word: str) -> str:
    """The word as a cell that a spreadsheet will not run as a formula."""
    return f"'{word}" if word.startswith(_FORMULA_STARTS) else word


def write_samples(path: Path, samples: Samples, frame: Frame | None, rejected: NDArray[Any] | None = None) -> None:
    columns = {"value": samples.values} | ({} if rejected is None else {"rejected": rejected.astype(int)})
    columns |= _degrees(samples, frame)
    columns["utc"] = (samples.utc_s * 1000).round().astype("datetime64[ms]")
    if np.isfinite(samples.confidence).any():
        columns["confidence"] = samples.confidence.astype(float).round(3)
    if np.isfinite(samples.use).any():
        columns[USE] = np.select([samples.use == 1, samples.use == 0], [1, 0], np.array(None))
    if samples.levels.any():
        columns[LEVELS] = samples.levels
    write_sheet(path, samples, columns)


def write_tracks(path: Path, tracks: Samples, frame: Frame | None) -> None:
    write_sheet(path, tracks, {"heading_rad": tracks.values.round(4)} | _degrees(tracks, frame))


def write_rows(path: Path, header: Iterable[str], rows: Iterable[Iterable[Any]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        file.writelines(f"{_line(row)}\n" for row in (header, *rows))


def read_rows(path: Path, kind: type[Row]) -> list[Row]:
    """What `write_rows` wrote; nothing if there is no such file."""
    if not path.exists():
        return []
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            rows = [[cell.removeprefix("'") for cell in row] for row in csv.reader(file) if any(row)]
        return [msgspec.convert(row, kind, strict=False) for row in rows[1:]]
    except (ValueError, csv.Error) as error:
        raise InputError(f"{path}: edited or damaged ({error}); restore it, or move it aside") from error


def write_anomalies(path: Path, anomalies: list[Anomaly], frame: Frame | None) -> None:
    rows = []
    for anomaly in anomalies:
        place = np.array([anomaly.place.real, anomaly.place.imag])
        degrees = frame.degrees(place).round(8).tolist()[::-1] if frame else []
        sizes = float(f"{anomaly.size:.5g}"), float(f"{anomaly.deviation_m:.3g}")
        rows.append([*place.round(3), *sizes, anomaly.passes, *degrees])
    write_rows(path, ["x_m", "y_m", "size", "deviation_m", "passes", *["latitude", "longitude"] * bool(frame)], rows)


def _degrees(rows: Samples, frame: Frame | None) -> dict[str, NDArray[Any]]:
    return (
        dict(zip(("latitude", "longitude"), frame.degrees(rows.points).round(8).T[::-1], strict=True)) if frame else {}
    )


def write_sheet(path: Path, rows: Samples, columns: dict[str, NDArray[Any]]) -> None:
    """Time, robot and place, then `columns`. What is unknown is empty. The file appears whole or not at all."""
    names = np.fromiter((msgspec.Raw(_line([name]).encode().translate(_HIDE)) for name in rows.names), object)
    table = [rows.times_s.round(6), names[rows.robots], *rows.points.round(6).T, *columns.values()]
    draft = path.with_suffix(".part")
    encoder = msgspec.json.Encoder()
    with draft.open("wb") as file:
        file.write(",".join(["time_s", "robot", "x_m", "y_m", *columns]).encode() + b"\n")
        for first in range(0, len(rows), _ROWS_AT_ONCE):
            cells = (_cells(column[first : first + _ROWS_AT_ONCE]) for column in table)
            file.write(encoder.encode_lines(zip(*cells, strict=True)).translate(_RESTORE, _PUNCTUATION))
        file.flush()
        os.fsync(file.fileno())
    draft.replace(path)


def _cells(column: NDArray[Any]) -> Any:
    if column.dtype.kind != "M":
        return column.tolist()
    return (
        [None] * len(column)
        if np.isnat(column).all()
        else np.where(np.isnat(column), "", np.datetime_as_string(column, timezone="UTC")).tolist()
    )


def _line(cells: Iterable[Any]) -> str:
    """`csv` quotes a carriage return only if its lines end in one."""
    line = io.StringIO()
    csv.writer(line).writerow(as_text(cell) if isinstance(cell, str) else cell for cell in cells)
    return line.getvalue().removesuffix("\r\n")


def read_sheet(path: Path) -> Samples:
    """A sheet as any release left it, with its fifth column as the values."""
    try:
        with path.open(newline="", encoding="utf-8-sig") as file:
            header, *rows = csv.reader(file)
        columns = dict(zip(header, np.array(rows, object).reshape(len(rows), len(header)).T, strict=True))
        times_s, x_m, y_m, values, confidence, use, levels = (
            np.array([cell or "nan" for cell in columns.get(name, ())], float)
            for name in ("time_s", "x_m", "y_m", header[4], "confidence", USE, LEVELS)
        )
        if not np.isin(use[~np.isnan(use)], (0, 1)).all():
            raise ValueError(f"`{USE}` must be 1, 0 or empty")
        utc = np.array([cell.removesuffix("Z") for cell in columns.get("utc", ())], "datetime64[ms]")
        names, robots = np.unique([name.removeprefix("'") for name in columns["robot"]], return_inverse=True)
        utc_s = (utc - np.datetime64(0, "s")) / np.timedelta64(1, "s")
    except (ValueError, LookupError, csv.Error) as error:
        raise InputError(f"{path}: edited or damaged ({error}); `fieldswarm map` reads such files") from error
    samples = Samples(times_s, robots, np.column_stack([x_m, y_m]), values, tuple(names.tolist()))
    return replace(samples, utc_s=utc_s, confidence=confidence, use=use, levels=np.nan_to_num(levels))
