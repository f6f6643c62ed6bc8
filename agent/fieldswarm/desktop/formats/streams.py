"""Logs that are no tables, as tables: NMEA 0183, GPX, and ArduPilot's .tlog and .BIN."""

import os
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.desktop.formats.cells import DAY_S
from fieldswarm.desktop.formats.tables import Heading, LeftOut, Table
from fieldswarm.errors import InputError
from fieldswarm_bridge.sentences import Clock, Depth, Position, Temperature, parse

_MAX_FIX_GAP_S = 15.0
_DOWNWARD = 25  # MAV_SENSOR_ROTATION_PITCH_270
_GOOD_RANGE = 4  # a DataFlash rangefinder's status
_FIXES = ("GLOBAL_POSITION_INT", "GPS_RAW_INT", "POS", "GPS")  # the best first, as are these:
_DEPTHS = ("DPTH", "WATER_DEPTH", "DISTANCE_SENSOR", "RFND", "RANGEFINDER")
_HEADINGS = {"depth": "depth (m)", "ele": "ele (m)", "wtemp": "wtemp (°C)", "temperature": "temperature (°C)"}


def _between_fixes(order: Floats, fixes: Floats) -> Floats:
    """Rows of (time, longitude, latitude) at points in a stream whose fixes are rows of (point, time, ...)."""
    known = np.isfinite(fixes[:, 2])
    fixes[known, 2] = np.unwrap(fixes[known, 2], period=360)
    rows = np.column_stack([np.interp(order, fixes[:, 0], series) for series in fixes.T[1:]])
    slots = np.searchsorted(fixes[:, 0], order)
    # The reading just before the first fix, or just after the last, belongs to that fix.
    at_an_end = ((slots == 0) & (np.append(slots[1:], 1) > 0)) | (
        (slots == len(fixes)) & (np.append(0, slots[:-1]) < len(fixes))
    )
    gaps_s = np.abs(np.diff(fixes[:, 1], prepend=np.inf, append=np.inf))
    rows[(gaps_s[slots] > _MAX_FIX_GAP_S) & ~at_an_end & ~np.isin(order, fixes[:, 0]), 1:] = np.nan
    return rows


def _table(path: Path, lines: Floats | Ints, rows: Floats, names: list[str], left_out: list[LeftOut]) -> Table:
    headings = [Heading.of(name) for name in ("time", "longitude", "latitude", *names)]
    return Table(path, headings, list(rows.T), lines.astype(np.int64), left_out)


def read_nmea(path: Path, text: str, value: str | None) -> Table:
    """A reading carries no time, so it is placed between the fixes around it, by its place in the stream."""
    fixes: list[tuple[float, ...]] = []  # line, clock, longitude, latitude
    readings: dict[str, list[tuple[int, float | None]]] = {"DPT": [], "DBT": [], "MTW": []}
    left_out, clock_s, last, dated = [], None, None, None
    needs_checksum = text.count("*") > text.count("$") / 2  # old instruments send none
    for number, line in enumerate(text.splitlines(), 1):
        try:
            sentence = parse(line, needs_checksum)
        except ValueError:
            left_out.append(LeftOut(path, number, "a damaged sentence"))
            continue
        if isinstance(sentence, Clock | Position) and sentence.day_s and sentence.clock_s is not None:
            dated = number, sentence.day_s + sentence.clock_s
        if isinstance(sentence, Clock):
            clock_s = sentence.clock_s
        elif isinstance(sentence, Depth):
            readings[sentence.sentence].append((number, sentence.depth_m))
        elif isinstance(sentence, Temperature):
            readings["MTW"].append((number, sentence.celsius))
        elif isinstance(sentence, Position):
            time_s = next(time_s for time_s in (sentence.clock_s, clock_s, len(fixes)) if time_s is not None)
            if (fix := (time_s, *(sentence.degrees or (np.nan, np.nan)))) != last:  # GGA, RMC and GLL repeat it
                fixes.append((number, *(last := fix)))
    # A sounder may give each echo in both, and only DPT has the draught.
    counts = {kind: sum(value is not None for _, value in found) for kind, found in readings.items()}
    quantity = "temperature" if (value or "").lower() == "temperature" else "depth"
    kind = "MTW" if quantity != "depth" else "DPT" if 2 * counts["DPT"] >= counts["DBT"] else "DBT"
    if not fixes or not counts[kind]:
        lacking = f"{quantity} (DBT, DPT or MTW)" if fixes else "position (GGA, RMC or GLL)"
        raise InputError(f"{path}: no {lacking} in it; log the receiver and the sounder into one file")
    (lines, values), track = np.array(readings[kind], float).T, np.array(fixes)
    track[:, 1] = np.unwrap(track[:, 1], period=DAY_S)
    if dated:
        track[:, 1] += round((dated[1] - np.interp(dated[0], track[:, 0], track[:, 1])) / DAY_S) * DAY_S
    return _table(path, lines, np.column_stack([_between_fixes(lines, track), values]), [_HEADINGS[quantity]], left_out)


def read_gpx(path: Path) -> Table:
    """Each innermost element of a point is a column. GDAL would leave out the extensions that hold the depth."""
    try:
        root = ElementTree.fromstring(path.read_bytes().lstrip())
    except (ElementTree.ParseError, LookupError) as error:
        raise InputError(f"{path}: cannot be read as GPX ({error}); export it again") from error
    rows = [
        point.attrib | {leaf.tag.rpartition("}")[2].lower(): leaf.text or "" for leaf in point.iter() if not len(leaf)}
        for point in root.findall(".//{*}trkpt") or root.findall(".//{*}wpt")
    ]
    names = list(dict.fromkeys(["lat", "lon", *(name for row in rows for name in row)]))
    columns = [np.array([row.get(name, "").strip() for row in rows], object) for name in names]
    return Table(path, [Heading.of(_HEADINGS.get(name, name)) for name in names], columns, np.arange(len(rows)) + 1)


def read_ardupilot(path: Path, value: str | None) -> Table:
    """The depth, the water's `temperature`, a named value or any `MESSAGE.field`. Lines count the readings."""
    quantity = (value or "depth").lower()
    kind, _, field = (value or "").partition(".")
    kinds = (kind.upper(),) if field else _DEPTHS if quantity in ("depth", "temperature") else ("NAMED_VALUE_FLOAT",)
    found: dict[str, list[tuple[float, ...]]] = defaultdict(list)  # by message: system, time, and what it says
    for message, system in _messages(path, [*_FIXES, *kinds]):
        said, name = message.to_dict(), message.get_type()
        if name in _FIXES and not said.get("I"):  # the first receiver
            scale = 1e-7 if "lat" in said else 1
            place = scale * said.get("lon", said.get("Lng")), scale * said.get("lat", said.get("Lat"))
            valid = any(place) and said.get("fix_type", said.get("Status", 3)) >= 2
            found[f"fix {name}"].append((system, message._timestamp, *(place if valid else (np.nan, np.nan))))
        if name in kinds and (reading := _reading(said, name, quantity, field)):
            source = 100 * system + said.get("Inst", said.get("Instance", said.get("id", 0)))
            place = (said["Lng"], said["Lat"]) if name == "DPTH" else (np.nan, np.nan)
            place = (said["lng"] / 1e7, said["lat"] / 1e7) if name == "WATER_DEPTH" else place
            found[name].append((system, message._timestamp, *place, *reading, source))
    rows = np.array(next((found[name] for name in kinds if found[name]), []), float)
    if not len(rows):
        raise InputError(f"{path}: no {value or 'depth from a downward rangefinder'} in it; try --value MESSAGE.field")
    for system in np.unique(rows[np.isnan(rows[:, 2]), 0]):
        tracks = ([fix[1:] for fix in found[f"fix {name}"] if fix[0] == system] for name in _FIXES)
        # A sensor may have a system number of its own.
        if track := next(filter(None, tracks), None) or [fix[1:] for fix in found[f"fix {_FIXES[0]}"]]:
            own = rows[:, 0] == system
            rows[own, 1:4] = _between_fixes(rows[own, 1], np.array(track)[:, [0, 0, 1, 2]])
    names = [_HEADINGS.get(quantity, value or ""), "confidence (%)"]
    names += ["device"] * (len(set(rows[:, -1])) > 1)
    return _table(path, np.arange(len(rows)) + 1, rows[:, 1 : 4 + len(names)], names, [])


def _messages(path: Path, kinds: list[str]) -> Any:
    os.environ.setdefault("MAVLINK20", "1")  # which reads the first version too
    from pymavlink import DFReader, mavutil

    telemetry = path.suffix.lower() == ".tlog"
    try:
        with closing((mavutil.mavmmaplog if telemetry else DFReader.DFReader_binary)(str(path))) as log:
            while message := log.recv_match(type=kinds):
                yield message, message.get_srcSystem() if telemetry else 0
    except Exception as error:  # pymavlink has no error class of its own for a damaged file
        raise InputError(f"{path}: cannot be read as an ArduPilot log ({error}); download it again") from error


def _reading(said: dict[str, Any], name: str, quantity: str, field: str) -> tuple[float, float] | None:
    """The value and the sensor's confidence in percent. None is another sensor's message, and NaN a bad reading."""
    if field or quantity == "temperature":
        value = next((said[key] for key in ([field] if field else ["Temp", "temperature"]) if key in said), None)
        # A sounder without a thermometer logs 0 °C.
        return (value, np.nan) if isinstance(value, int | float) and (field or value) else None
    if name == "NAMED_VALUE_FLOAT":
        return (said["value"], np.nan) if said["name"].lower() == quantity else None
    if said.get("orientation", said.get("Orient", _DOWNWARD)) != _DOWNWARD:
        return None
    if name == "DISTANCE_SENSOR":
        good = said["min_distance"] <= said["current_distance"] <= (said["max_distance"] or np.inf)
        return said["current_distance"] / 100 if good else np.nan, said.get("signal_quality") or np.nan
    depth_m = next(said[key] for key in ("Depth", "Dist", "distance") if key in said)
    good = depth_m > 0 and said.get("healthy", True) and said.get("Stat", _GOOD_RANGE) == _GOOD_RANGE
    return depth_m if good else np.nan, said.get("Quality", np.nan)
