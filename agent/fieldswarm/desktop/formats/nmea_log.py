"""Soundings from an NMEA 0183 log."""

from pathlib import Path

import numpy as np

from fieldswarm.arrays import Floats
from fieldswarm.desktop.formats.log import DAY_S, LeftOut, Log
from fieldswarm.errors import InputError
from fieldswarm_bridge.sentences import Clock, Depth, Position, parse

_MAX_FIX_GAP_S = 15.0


def read_nmea_log(path: Path, text: str) -> Log:
    """A depth carries no time, so it is placed between the fixes around it, by its place in the stream."""
    fixes: list[tuple[float, ...]] = []  # line, clock, longitude, latitude
    soundings: dict[str, list[tuple[int, float | None]]] = {"DPT": [], "DBT": []}
    left_out, clock_s, last = [], None, None
    needs_checksum = text.count("*") > text.count("$") / 2  # old instruments send none
    for number, line in enumerate(text.splitlines(), 1):
        try:
            sentence = parse(line, needs_checksum)
        except ValueError:
            left_out.append(LeftOut(path, number, "a damaged sentence"))
            continue
        if isinstance(sentence, Clock):
            clock_s = sentence.clock_s
        elif isinstance(sentence, Depth):
            soundings[sentence.sentence].append((number, sentence.depth_m))
        elif isinstance(sentence, Position):
            time_s = next(time_s for time_s in (sentence.clock_s, clock_s, len(fixes)) if time_s is not None)
            if (fix := (time_s, *(sentence.degrees or (np.nan, np.nan)))) != last:  # GGA, RMC and GLL repeat it
                fixes.append((number, *(last := fix)))
    # A sounder may give each echo in both, and only DPT has the draught.
    counts = {kind: sum(depth is not None for _, depth in found) for kind, found in soundings.items()}
    kind = "DPT" if 2 * counts["DPT"] >= counts["DBT"] else "DBT"
    if not fixes or not counts[kind]:
        lacking = "depth (DBT or DPT)" if fixes else "position (GGA, RMC or GLL)"
        raise InputError(f"{path}: no {lacking} in it; log the receiver and the sounder into one file")

    table: Floats = np.array(soundings[kind], float)
    lines, depths = table[:, 0], table[:, 1]
    fix_lines, clocks_s, longitudes, latitudes = np.array(fixes).T
    clocks_s = np.unwrap(clocks_s, period=DAY_S)
    known = np.isfinite(longitudes)
    longitudes[known] = np.unwrap(longitudes[known], period=360)
    times_s, *place = (np.interp(lines, fix_lines, series) for series in (clocks_s, longitudes, latitudes))
    gaps_s = np.abs(np.diff(clocks_s, prepend=np.inf, append=np.inf))
    # The sounding just before the first fix, or just after the last, belongs to that fix.
    slots = np.searchsorted(fix_lines, lines)
    at_an_end = ((slots == 0) & (np.append(slots[1:], 1) > 0)) | (
        (slots == len(fixes)) & (np.append(0, slots[:-1]) < len(fixes))
    )
    placed = np.isfinite(place[0]) & ((gaps_s[slots] <= _MAX_FIX_GAP_S) | at_an_end)
    kept = placed & np.isfinite(depths)
    for line_number, depth in zip(lines[~kept], depths[~kept], strict=True):
        left_out.append(LeftOut(path, int(line_number), "no echo" if np.isnan(depth) else "no fix at that time"))
    return Log(
        path, lines[kept].astype(np.int64), times_s[kept] - clocks_s.min(), [path.stem] * int(kept.sum()),
        np.column_stack(place)[kept], True, depths[kept], "depth", "m", left_out,
    )  # fmt: skip
