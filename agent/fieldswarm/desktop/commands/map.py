"""`fieldswarm map`: a map from samples that anything logged."""

import warnings
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import Any, get_args

import numpy as np

from fieldswarm.config.mission import FleetTable, Mission, MissionTable, Quantity
from fieldswarm.config.settings import suggest
from fieldswarm.desktop.commands.terminal import say_if_met
from fieldswarm.desktop.formats.areas import read_area
from fieldswarm.desktop.formats.columns import ROLES, Columns
from fieldswarm.desktop.formats.levels import Level
from fieldswarm.desktop.formats.logs import LoggedSamples, read_logs
from fieldswarm.desktop.formats.rasters import crs_name, warn_of_datum
from fieldswarm.desktop.formats.summaries import Summary, summary_in
from fieldswarm.desktop.formats.tables import METRES_PER, LeftOut
from fieldswarm.desktop.report.writing import write_run
from fieldswarm.desktop.runs.folder import new_run_folder, with_history
from fieldswarm.desktop.runs.gis import MOST_CONTOURS, Wishes
from fieldswarm.desktop.runs.run import Run, robot_figures
from fieldswarm.desktop.runs.sheets import read_rows, write_rows
from fieldswarm.desktop.runs.wording import volume, when, where
from fieldswarm.errors import InputError, InputWarning
from fieldswarm.mapping.model import Known
from fieldswarm.survey.coverage import check_spacing
from fieldswarm.swarm.commands import Status

_CORRECTIONS = ("screening", "lag", "tide", "offset", "heading")
_ASKED = {
    "line_spacing_m": "line_spacing",
    "cross_line_spacing_m": "cross_line_spacing",
    "line_bearing_deg": "line_bearing",
    "edge_line": "edge_line",
    "anomaly_over": "anomaly_over",
}
_LEVEL_NOTE = "Depths are given from level"
_LINES_SHOWN = 6
_MAX_NAME = 100
_MOST_TRACK_POINTS = 50_000  # samples.csv has every place


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("samples", nargs="+", type=Path, metavar="LOG", help="tables, NMEA, GPX, .tlog, .BIN, GIS points, or runs")
    add("--out", type=Path, metavar="RUN", help="the folder to write (default: a new one in runs/)")
    add("--area", type=Path, metavar="FILE", help="the area to map (default: around the samples)")
    add("--crs", metavar="EPSG:N", help="the coordinate system of x and y, in the logs and in the results")
    add = parser.add_argument_group("columns, by name or by number from 1, if they are in doubt").add_argument
    add("--value", action="append", default=[], metavar="COLUMN", help="what to map; repeat it for several channels")
    for role in ROLES:
        add(f"--{role}", metavar="COLUMN")
    add("--time-unit", choices=("s", "ms", "us", "ns", "min"), help="of a time that is a plain count")
    add("--date-order", choices=("dmy", "mdy"), help="of dates such as 6/3/25, in the logs and the gauge's record")
    add = parser.add_argument_group("what the surveyor knows").add_argument
    add("--quantity", action="append", default=[], choices=get_args(Quantity), help="what each --value is, in order")
    add("--level", metavar="FILE|N", help="the water level, as a gauge's record or a number; it is subtracted")
    add("--datum", type=float, default=0.0, metavar="N", help="the level that depths are given from (default 0)")
    add("--shoreline", action="store_true", help="the outline of --area is the water's edge, where the depth is 0")
    add("--trust", action="append", default=[], metavar="LOG", help="a log or robot that the others are levelled to")
    add("--without", action="append", default=[], choices=_CORRECTIONS, help="leave out this step; may be repeated")
    add(
        "--with",
        action="append",
        default=[],
        choices=_CORRECTIONS[1:],
        dest="forced",
        help="make this correction anyway",
    )
    add = parser.add_argument_group("what the client wants").add_argument
    add("--name", default="", help="of the site or the job")
    add("--line-spacing", type=float, metavar="M", help="check that no ground is over half of this from a track")
    add("--cross-line-spacing", type=float, metavar="M", help="check that tracks cross this often")
    add("--line-bearing", type=float, metavar="DEG", help="check that the lines run this way, from true north")
    add("--edge-line", action="store_true", default=None, help="check that a track runs round the edge")
    add("--anomaly-over", type=float, metavar="N", help="list what departs from its surroundings by this much")
    add("--interval", type=float, metavar="N", help="between contours")
    add("--threshold", type=float, action="append", default=[], metavar="N", help="also give the area above this")


def run(arguments: Namespace) -> None:
    _check(arguments)
    if (crs := arguments.crs) and not (crs := crs_name("--crs", crs)):
        raise InputError(f"--crs {arguments.crs}: it has no place on the Earth; give one like EPSG:32615")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        logged = _read(arguments, crs)
    doubts = dict.fromkeys(str(each.message) for each in caught if each.category is InputWarning)
    left_out = logged.left_out
    for folder in arguments.samples:
        rows = read_rows(folder / "left_out.csv", tuple[str, int, str])
        left_out += [LeftOut(Path(path), line, reason) for path, line, reason in rows]
    survey = with_history(_as_run(logged, arguments, (*doubts, *_describe(left_out))), arguments.samples)
    print(f"Found {len(logged.samples):,} samples of {', '.join(sensor.name for sensor in logged.channels)}")
    for sensor in logged.channels:
        if not (sensor.is_depth or sensor.quantity) and (sensor.unit or "m") in METRES_PER:
            print(f"`{sensor.name}` is not taken for a depth, and gets no volume. If it is one, add --quantity depth")
    folder = new_run_folder(arguments.out, "map")
    wishes = Wishes(crs, arguments.interval, tuple(arguments.threshold))
    summary = write_run(survey, folder, wishes=wishes, tell=partial(print, flush=True))
    if left_out:
        write_rows(folder / "left_out.csv", ("file", "line", "reason"), ((str(row[0]), *row[1:]) for row in left_out))
    width_m, height_m = logged.area.size_m
    print(f"Where: {width_m:,.0f} x {height_m:,.0f} m {where(logged.area.frame)}\nWhen: {when(summary)}")
    if "volume_m3" in summary:
        print(volume(summary))
    say_if_met(summary)
    if wishes.interval and summary.get("contour_interval") != wishes.interval:
        print(f"Warning: --interval gives over {MOST_CONTOURS} contours, so a wider one was used.")
    for warning in summary["warnings"]:
        print(f"Warning: {warning}")
    print(f"Report: {folder / 'report.html'}")


def _read(arguments: Namespace, crs: str | None) -> LoggedSamples:
    maps = [path / "map.asc" for path in arguments.samples]
    area_path = arguments.area or (maps[0] if len(maps) == 1 and maps[0].exists() else None)
    area = read_area(area_path, 0, crs) if area_path else None
    level = Level(arguments.level, arguments.datum, arguments.date_order) if arguments.level else None
    print(f"Reading {', '.join(map(str, arguments.samples))}", flush=True)
    columns = Columns(*(getattr(arguments, option) for option in Columns._fields))
    logged = read_logs(arguments.samples, area, arguments.value, columns, crs, level, arguments.quantity)
    if crs and not logged.area.frame:
        raise InputError(f"{area_path}: this kind of area has no place on the Earth; leave out --crs")
    if crs and logged.area.frame:
        warn_of_datum("--crs", crs, *logged.area.frame.centre_deg)
    if len(arguments.quantity) > max(len(arguments.value), len(logged.channels)):
        raise InputError("there are more --quantity than values; give one for each --value, in their order")
    return logged


def _check(arguments: Namespace) -> None:
    if arguments.out:
        new_run_folder(arguments.out, "map")
    if not np.isfinite([arguments.datum, *arguments.threshold]).all():
        raise InputError("--datum and --threshold take finite numbers")
    for option in "interval", "line_spacing", "cross_line_spacing", "anomaly_over":
        if (number := getattr(arguments, option)) is not None and not 0 < number <= 1e9:
            raise InputError(f"--{option.replace('_', '-')} is {number:g}; give a number above 0")
    if not abs(arguments.line_bearing or 0) <= 360:
        raise InputError(f"--line-bearing is {arguments.line_bearing:g}; give degrees from 0 to 360")
    if len(arguments.name) > _MAX_NAME:
        raise InputError(f"--name has {len(arguments.name)} characters; give at most {_MAX_NAME}")
    if both := set(arguments.forced) & set(arguments.without):
        raise InputError(f"--with and --without both name `{both.pop()}`; leave out one")
    if arguments.shoreline and not arguments.area:
        raise InputError("--shoreline needs the water's outline; give it with --area")
    if arguments.datum and not arguments.level:
        raise InputError("--datum needs the water level of the survey; give it with --level")


def _trusted(words: list[str], logged: LoggedSamples) -> Iterator[str]:
    """Each word is a source's name, or a log or run folder, which stands for all its sources."""
    for word in words:
        path = Path(word).absolute()
        names = [
            name
            for name, file in logged.files.items()
            if word == name or path in (file, file.parent) or word in (file.name, file.stem)
        ]
        if not names:
            raise InputError(f"--trust {word}: no such log or robot; {suggest(word, logged.samples.names)}")
        yield from names


def _describe(left_out: list[LeftOut]) -> list[str]:
    by_cause = sorted((path, reason, line) for path, line, reason in left_out)
    sentences = []
    for (path, reason), rows in groupby(by_cause, key=lambda row: row[:2]):
        lines = [str(row[2]) for row in rows]
        shown = ", ".join(lines[:_LINES_SHOWN]) + (" and more" if len(lines) > _LINES_SHOWN else "")
        sentences.append(f"Left out {len(lines):,} of {path.name}, for {reason}: line {shown}.")
    return sentences


def _as_run(logged: LoggedSamples, arguments: Namespace, doubts: tuple[str, ...]) -> Run:
    samples = logged.samples
    names = [channel.name.casefold() for channel in logged.channels]
    if len(set(names)) < len(names):
        raise InputError(f"two of the values have one name ({', '.join(names)}); rename a column, or map them apart")
    if not np.bincount(samples.channels, samples.use != 0).all():
        raise InputError("the column `use` leaves out every reading; keep some with 1, or leave their cells empty")
    earlier = list(filter(None, map(summary_in, arguments.samples)))
    redrawn = earlier[0] if len(arguments.samples) == len(earlier) == 1 else None
    site = arguments.name or (redrawn.mission.mission.name if redrawn else "")
    asked: dict[str, Any] = redrawn.mission.mission.specification if redrawn else {}
    asked |= {key: value for key, option in _ASKED.items() if (value := getattr(arguments, option)) is not None}
    if "line_spacing_m" in asked:
        check_spacing(logged.area, asked["line_spacing_m"])
    duration_s = float(np.clip(samples.times_s.max(), 1, 1e9))
    unknown_fleet = FleetTable(speed_m_s=1.0, radius_m=logged.area.cell_m)  # a log does not say
    mission = Mission(
        mission=MissionTable(name=site, duration_s=duration_s, return_home=False, **asked),
        fleet=earlier[0].mission.fleet if earlier and asked else unknown_fleet,
        sensor_tables=tuple(logged.channels) if len(names) > 1 else logged.channels[0],
    )
    tracks = samples.of_channel(0)
    tracks = tracks.select(slice(None, None, len(tracks) // _MOST_TRACK_POINTS + 1))
    tracks = replace(tracks, values=np.full(len(tracks), np.nan))
    counts = np.bincount(samples.robots).tolist()
    robots = {
        name: robot_figures(tracks, name, Status(state="done", samples_held=count), False, None)
        for name, count in zip(samples.names, counts, strict=True)
    }
    known, notes = _known(logged, arguments, redrawn)
    return Run(
        mission, logged.area, samples, tracks, robots, from_logs=True, timed=logged.timed, known=known,
        rehearsal=any(summary.rehearsal for summary in earlier), warnings=doubts, notes=notes,
        outline_given=bool(arguments.area or (redrawn and redrawn.outline_given)),
    )  # fmt: skip


def _known(logged: LoggedSamples, arguments: Namespace, redrawn: Summary | None) -> tuple[Known, tuple[str, ...]]:
    """What the surveyor knows, and the notes that say so. A run that is drawn again keeps what is not said anew."""
    old = (redrawn and redrawn.known) or Known()
    known = Known(
        trusted=tuple(_trusted(arguments.trust, logged)) or old.trusted,
        shoreline=arguments.shoreline if arguments.area else old.shoreline,
        steady_level=bool(arguments.level) or old.steady_level,
        without=tuple(name for name in dict.fromkeys(arguments.without or old.without) if name not in arguments.forced),
        forced=tuple(name for name in dict.fromkeys(arguments.forced or old.forced) if name not in arguments.without),
    )
    notes = [note for note in redrawn.notes if note.startswith(_LEVEL_NOTE)] if redrawn else []
    if arguments.level:
        notes.append(f"{_LEVEL_NOTE} {arguments.datum:g}; the water's level was {Path(arguments.level).name}.")
    if known.shoreline:
        notes.append("The area's outline is the water's edge, at depth 0.")
    if known.trusted:
        notes.append(f"The other sources are levelled to {', '.join(known.trusted)}.")
    if known.without:
        notes.append(f"As the surveyor asked, the map was made without: {', '.join(known.without)}.")
    if known.forced:
        notes.append(
            f"As the surveyor asked, these corrections were made wherever the logs allow: {', '.join(known.forced)}."
        )
    return known, tuple(notes)
