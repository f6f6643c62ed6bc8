"""Instruments' own logs, as plain tables: NMEA 0183, GPX, Lowrance's export, and ArduPilot's .tlog and .BIN."""

import os
from collections import defaultdict
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np

from fieldswarm.arrays import Floats, Ints
from fieldswarm.desktop.formats.clocks import DAY_S
from fieldswarm.desktop.formats.tables import ColumnName, InputTable, LeftOut, matches
from fieldswarm.errors import InputError
from fieldswarm_bridge.sentences import Clock, Depth, Position, Temperature, parse

_MAX_FIX_GAP_S = 15.0
_DOWNWARD = 25  # MAV_SENSOR_ROTATION_PITCH_270
_GOOD_RANGE = 4  # a DataFlash rangefinder's status
_AUTOPILOT = 1  # MAV_COMP_ID_AUTOPILOT1
_COPY_DELAY_S = 1.0  # the longest in which an autopilot repeats a sounder's message
_LOWRANCE_RADIUS_M = 6_356_752.3142  # its Mercator projection is on a sphere of the Earth's polar radius
_FIXES = ("GLOBAL_POSITION_INT", "GPS_RAW_INT", "POS", "GPS")  # the best first, as are these:
_DEPTHS = ("DPTH", "RFND", "DISTANCE_SENSOR", "WATER_DEPTH", "RANGEFINDER")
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


def _table(path: Path, lines: Floats | Ints, rows: Floats, names: list[str], left_out: list[LeftOut]) -> InputTable:
    headings = [ColumnName.of(name) for name in ("time", "longitude", "latitude", *names)]
    return InputTable(path, headings, list(rows.T), lines.astype(np.int64), left_out)


def read_nmea(path: Path, text: str, value: str | None) -> InputTable:
    """A reading carries no time, so it is placed between the fixes around it, by its place in the stream."""
    fixes: list[tuple[float, ...]] = []  # line, clock, longitude, latitude
    readings: dict[str, list[tuple[int, float | None]]] = {"DPT": [], "DBT": [], "MTW": []}
    left_out = []
    clock_s = last = dated = None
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
    lines, values = np.array(readings[kind], float).T
    track = np.array(fixes)
    track[:, 1] = np.unwrap(track[:, 1], period=DAY_S)
    if dated:
        track[:, 1] += round((dated[1] - np.interp(dated[0], track[:, 0], track[:, 1])) / DAY_S) * DAY_S
    return _table(path, lines, np.column_stack([_between_fixes(lines, track), values]), [_HEADINGS[quantity]], left_out)


def read_gpx(path: Path) -> InputTable:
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
    return InputTable(
        path, [ColumnName.of(_HEADINGS.get(name, name)) for name in names], columns, np.arange(len(rows)) + 1
    )


def from_lowrance(table: InputTable) -> InputTable:
    """The table, in degrees if it is a Lowrance sounder's, whose metres are not true ones."""
    x, y, *signs = (matches(table.headings, name) for name in ("PositionX", "PositionY", "PositionValid", "Depth[ft]"))
    if not (x and y and any(signs)):
        return table
    east, north = (table.numbers(axis[0]) / _LOWRANCE_RADIUS_M for axis in (x, y))
    headings = [*table.headings, ColumnName.of("longitude"), ColumnName.of("latitude")]
    for column in matches(headings, "TimeOffset"):
        headings[column] = ColumnName.of("time (ms)")
    return replace(table, headings=headings, columns=[*table.columns, *np.degrees([east, np.arctan(np.sinh(north))])])


def read_ardupilot(path: Path, value: str | None) -> InputTable:
    """The depth, the water's `temperature`, a named value or any `MESSAGE.field`. Lines count the readings."""
    quantity = (value or "depth").lower()
    kind, _, field = (value or "").partition(".")
    kinds = (kind.upper(),) if field else _DEPTHS if quantity in ("depth", "temperature") else ("NAMED_VALUE_FLOAT",)
    fixes: dict[str, list[tuple[float, ...]]] = defaultdict(list)  # by message: system, time and place
    found: dict[str, list[tuple[float, ...]]] = defaultdict(list)  # and then the value, confidence and device
    heard_s: dict[float, float] = {}  # when a sounder last sent each distance itself
    for message, system, component in _messages(path, [*_FIXES, *kinds]):
        said = message.to_dict()
        name = message.get_type()
        stamped = (system, message._timestamp, *_place(said))
        if name in _FIXES and not said.get("I"):  # the first receiver
            fixes[name].append(stamped)
        if name in kinds and (reading := _reading(said, name, quantity, field)):
            device = 100 * system + said.get("Inst", said.get("Instance", said.get("id", 0)))
            if name == "DISTANCE_SENSOR" and component != _AUTOPILOT:
                heard_s[said["current_distance"]] = message._timestamp
                device += 100_000 * component
            elif message._timestamp - heard_s.get(said.get("current_distance"), -np.inf) < _COPY_DELAY_S:
                continue
            found[name].append((*stamped, *reading, device))
    rows = np.array(next((found[name] for name in kinds if found[name]), []), float)
    if not len(rows):
        raise InputError(f"{path}: no {value or 'depth from a downward rangefinder'} in it; try --value MESSAGE.field")
    # DPTH has each echo once, and good or not. RFND repeats an echo until the next, but says what it is worth.
    verdicts = np.array(found["RFND"]).reshape(-1, 7)
    for device in np.unique(verdicts[:, 6]) if found["DPTH"] else ():
        own = rows[:, 6] == device
        judged = verdicts[verdicts[:, 6] == device]
        nearest = judged[np.interp(rows[own, 1], judged[:, 1], range(len(judged))).round().astype(int)]
        rows[own, 4] = np.where(np.isnan(nearest[:, 4]), np.nan, rows[own, 4])
        rows[own, 5] = nearest[:, 5]
    for system in np.unique(rows[:, 0]):
        own = rows[:, 0] == system
        tracks = ([fix for fix in fixes[name] if fix[0] == system] for name in _FIXES)
        track = next(filter(None, tracks), fixes[_FIXES[0]])  # a sensor may have a system number of its own
        if track and np.isnan(rows[own, 2]).all():
            rows[own, 1:4] = _between_fixes(rows[own, 1], np.array(track)[:, [1, 1, 2, 3]])
    names = [_HEADINGS.get(quantity, value or ""), "confidence (%)"]
    names += ["device"] * (len(set(rows[:, 6])) > 1)
    return _table(path, np.arange(len(rows)) + 1, rows[:, 1 : 4 + len(names)], names, [])


def _place(said: dict[str, Any]) -> tuple[float, float]:
    """The longitude and latitude that a message holds, if it has a fix."""
    scale = 1e-7 if "lat" in said else 1
    longitude = scale * said.get("lon", said.get("lng", said.get("Lng", 0)))
    latitude = scale * said.get("lat", said.get("Lat", 0))
    has_fix = (longitude or latitude) and said.get("fix_type", said.get("Status", 3)) >= 2
    return (longitude, latitude) if has_fix else (np.nan, np.nan)


def _messages(path: Path, kinds: list[str]) -> Any:
    os.environ.setdefault("MAVLINK20", "1")  # which reads the first version too
    from pymavlink import DFReader, mavutil

    telemetry = path.suffix.lower() == ".tlog"
    try:
        with closing((mavutil.mavmmaplog if telemetry else DFReader.DFReader_binary)(str(path))) as log:
            while message := log.recv_match(type=kinds):
                yield (message, message.get_srcSystem(), message.get_srcComponent()) if telemetry else (message, 0, 0)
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
        quality = said.get("signal_quality") or np.nan  # 0 is unknown, and 1 is invalid
        return said["current_distance"] / 100 if good and quality != 1 else np.nan, quality
    depth_m = next(said[key] for key in ("Depth", "Dist", "distance") if key in said)
    quality = said.get("Quality", np.nan)  # -1 is unknown, and 0 is invalid
    good = depth_m > 0 and quality and said.get("healthy", True) and said.get("Stat", _GOOD_RANGE) == _GOOD_RANGE
    return depth_m if good else np.nan, quality
