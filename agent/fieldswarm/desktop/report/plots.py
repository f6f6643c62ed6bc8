"""Charts and line plots, drawn by Matplotlib as SVG for an offline page.

Users' words go in the caption and the key, which are HTML, so no font or markup of a plot can spoil them.
"""

import io
import math
import re
from collections.abc import Mapping, Sequence
from html import escape
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from matplotlib import rc_context
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator
from numpy.typing import ArrayLike

from fieldswarm.area.area import Area
from fieldswarm.area.frame import Frame
from fieldswarm.area.grid import Grid, cropped
from fieldswarm.arrays import Floats, Point
from fieldswarm.desktop.report.colours import LINES, palette, robot_colours
from fieldswarm.desktop.runs.gis import contours
from fieldswarm.desktop.runs.quantities import multiples, round_step
from fieldswarm.swarm.records import Samples

_INK = "#1c2430"
_FAINT = "#5d6878"
_OUTSIDE = "#ecedef"
_GAP = "#c5221f"
_RIM = "#e8590c"
_STYLE: Any = {
    "svg.fonttype": "none", "svg.hashsalt": "fieldswarm", "font.size": 9, "text.color": _INK, "text.parse_math": False,
    "axes.edgecolor": _FAINT, "axes.linewidth": 0.6, "axes.labelcolor": _FAINT, "axes.titley": 1.0,
    "xtick.color": _FAINT, "ytick.color": _FAINT, "hatch.color": "#8a93a0", "hatch.linewidth": 0.5,
    "path.simplify_threshold": 0.3, "image.composite_image": False,
}  # fmt: skip
_WATER = LinearSegmentedColormap.from_list("water", palette("water") / 255)
_COLOURS: Any = {
    "water": _WATER, "water upside down": _WATER.reversed(), "field": "viridis", "safety": "magma", "need": "magma_r",
    "uncertainty": "magma_r", "change": "RdBu_r",
}  # fmt: skip
_MARKERS = {"▼": ("v", 8), "▲": ("^", 8), "✕": ("X", 8), "●": ("o", 8), "◆": ("D", 6), "·": ("o", 2)}  # and sizes
_PIXELS_AN_INCH = 75  # at most, of a map
_MOST_LINE_POINTS = 20_000
_MOST_KEYS = 32


class Mark(NamedTuple):
    """Places that a chart points out."""

    meaning: str
    symbol: str  # one of ▼▲✕●◆·
    colour: str
    points: Sequence[Point]
    labels: Sequence[str] = ()


@rc_context(_STYLE)
def chart(
    caption: str,
    grid: Grid,
    colours: str,
    frame: Frame | None,
    *,
    limits: tuple[float, float] | None = None,
    interval: float | None = None,
    hatched: tuple[str, Grid] | None = None,
    outlined: Grid | None = None,
    zones: Sequence[Floats] = (),
    marks: Sequence[Mark] = (),
    stamp: str = "",
) -> str:
    """A full-width map, with coordinates, north and a scale. `hatched` and `outlined` are 1 where they apply."""
    figure, axes = _map(grid, colours, limits, 9.0, (0.5, 1.3, 0.5, 0.45), 6.8)
    keys = [(mark.symbol, mark.colour, mark.meaning) for mark in marks if len(mark.points)]
    west, east = axes.get_xlim()
    south, north = axes.get_ylim()
    _edge_ticks(axes, frame)
    inside = Grid(
        np.pad(1.0 * np.isfinite(grid.values), 1),
        (grid.origin[0] - grid.cell_m, grid.origin[1] - grid.cell_m),
        grid.cell_m,
    )
    axes.plot(*_joined(contours(inside, 0.5).get(0.5, [])).T, color=_FAINT, lw=0.6)
    if hatched and np.nansum(hatched[1].values) and min(grid.values.shape) > 1:
        y, x = ((np.arange(side) + 0.5) * grid.cell_m for side in grid.values.shape)
        cover = np.ma.masked_invalid(hatched[1].values)
        axes.contourf(x + grid.origin[0], y + grid.origin[1], cover, [0.5, 2], colors="#ffffff99", hatches=["///"])
        grid = Grid(np.where(cover > 0.5, np.nan, grid.values), grid.origin, grid.cell_m)
        keys.append(("▨", _FAINT, hatched[0]))
    if outlined:
        axes.plot(*_joined(contours(outlined, 0.5).get(0.5, [])).T, color=_INK, lw=1.2)
    if zones:
        axes.plot(*_joined(list(zones)).T, "--", color=_GAP, gapcolor="white", lw=1.5)
        keys.append(("╍", _GAP, "closed by the operator, at some time"))
    taken = [point for mark in marks for point in mark.points]
    if interval:
        _contours(axes, contours(grid, interval), taken, max(east - west, north - south))
    for mark in marks:
        marker, size = _MARKERS[mark.symbol]
        axes.plot(
            *np.reshape(mark.points, (-1, 2)).T,
            marker,
            color=mark.colour,
            ms=size,
            mec="white",
            mew=size / 10,
            zorder=5,
            clip_on=False,
        )
        for point, label in zip(mark.points, mark.labels, strict=False):
            way = 1 if point[0] < (west + east) / 2 else -1
            axes.annotate(
                label,
                point,
                (7 * way, 2),
                textcoords="offset points",
                ha="left" if way > 0 else "right",
                weight="bold",
                gid="halo",
            )
    _scale_and_north(figure, axes, frame)
    if stamp:
        axes.text(
            0.015, 0.015, stamp, transform=axes.transAxes, color="#b3261e", weight="bold", va="bottom", gid="halo"
        )
    return _html(figure, caption, keys, "chart")


@rc_context(_STYLE)
def small_map(caption: str, grid: Grid, colours: str, limits: tuple[float, float] | None = None) -> str:
    figure, _ = _map(grid, colours, limits, 4.3, (0.05, 0.55, 0.05, 0.05), 3.2)
    return _html(figure, caption, [])


@rc_context(_STYLE)
def track_map(caption: str, grid: Grid, tracks: Samples) -> str:
    """Each robot's track from a dot."""
    figure, axes = _map(grid, None, None, 4.3, (0.05, 0.05, 0.05, 0.05), 3.2)
    step = len(tracks) // _MOST_LINE_POINTS + 1
    colours = robot_colours(tracks.names)
    for index, colour in enumerate(colours.values()):
        points = tracks.points[tracks.robots == index][::step]
        strides = np.hypot(*np.diff(points, axis=0).T)
        # A log that jumps between outings was not driven there.
        jumps = (
            np.flatnonzero(strides > 6 * np.percentile(strides[strides > 0], 90)) if strides.any() else np.empty(0, int)
        )
        line = np.insert(points, jumps + 1, np.nan, axis=0)
        axes.plot(*line.T, "o-", color=colour, lw=0.7, markevery=[0] if len(line) else None, ms=4)
    return _html(figure, caption, [("━", colour, name) for name, colour in colours.items()])


@rc_context(_STYLE)
def gap_map(caption: str, area: Area, samples: Samples, gaps: Area, missed_rim: Floats) -> str:
    figure, axes = _site_with_gaps(area, samples.points, gaps)
    axes.plot(*missed_rim[:: len(missed_rim) // 2000 + 1].T, "o", color=_RIM, ms=1.5, mew=0)
    keys = [("·", _FAINT, "samples"), ("■", _GAP, "too far from a track"), ("·", _RIM, "rim without an edge line")]
    return _html(figure, caption, keys[: 2 + bool(len(missed_rim))], "chart")


@rc_context(_STYLE)
def save_route_picture(
    path: Path, title: str, area: Area, routes: Mapping[str, Floats], gaps: Area, earlier: Floats
) -> None:
    figure, axes = _site_with_gaps(area, earlier, gaps)
    for (name, route), colour in zip(routes.items(), cycle(LINES)):
        axes.plot(*route.T, "o-", color=colour, lw=0.8, markevery=[0], ms=5, label=name)
    if gaps.free.any():
        axes.plot([], [], "s", color=_GAP, label="gap")
    figure.suptitle(title, y=0.995, size=10)
    figure.legend(loc="lower right", ncols=2, frameon=False, fontsize=7 if len(routes) < 10 else 3)
    figure.savefig(path, dpi=150)


def _site_with_gaps(area: Area, points: Floats, gaps: Area) -> tuple[Figure, Axes]:
    """A gap has a thick outline, so that a small one shows."""
    site = Grid(np.where(area.free, 1.0, np.nan), area.origin, area.cell_m)
    figure, axes = _map(site, None, None, 9.0, (0.5, 0.9, 0.5, 0.45), 6.8)
    _edge_ticks(axes, area.frame)
    axes.plot(*points[:: len(points) // 100_000 + 1].T, "o", color=_FAINT, ms=0.8, mew=0, rasterized=True)
    if gaps.free.any():
        y, x = ((np.arange(side + 2) - 0.5) * gaps.cell_m for side in gaps.free.shape)
        axes.contourf(x + gaps.origin[0], y + gaps.origin[1], np.pad(gaps.free, 1), [0.5, 2], colors=_GAP).set(
            edgecolor=_GAP, lw=2, zorder=3
        )
    _scale_and_north(figure, axes, area.frame)
    return figure, axes


@rc_context(_STYLE)
def line_plot(
    caption: str,
    lines: Mapping[str, tuple[ArrayLike, ArrayLike]],
    x_label: str,
    *,
    log_x: bool = False,
    names: Sequence[str] = (),
) -> str:
    """`lines` gives the x and y values of each line, by its name. The caption says what y is.

    Plots that are given the same `names` give each the same colour.
    """
    colours = dict(zip(names or lines, cycle(LINES)))
    figure = Figure((4.3, 2.6))
    axes = figure.add_axes((0.14, 0.18, 0.82, 0.78), xlabel=x_label, xscale="log" if log_x else "linear")
    for name, (x, y) in lines.items():
        axes.plot(x, y, "o-" if np.size(x) < 15 else "-", color=colours[name], lw=1.3, ms=3)
    axes.set_ylim(min(0, axes.dataLim.y0), None)
    axes.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5]))
    axes.yaxis.set_major_formatter("{x:,.6g}")
    axes.xaxis.set_major_formatter("{x:,.6g}")
    axes.minorticks_off()
    axes.xaxis.set_major_locator(LogLocator(numticks=5) if log_x else MaxNLocator(5, steps=[1, 2, 5]))
    axes.grid(axis="y", color="#e4e7ec", lw=0.6)
    axes.spines[["top", "right"]].set_visible(False)
    return _html(figure, caption, [("━", colours[name], name) for name in lines] * (len(lines) > 1))


def _map(
    grid: Grid,
    colours: str | None,
    limits: tuple[float, float] | None,
    width: float,
    margins: tuple[float, ...],
    most_height: float,
) -> tuple[Figure, Axes]:
    """Sizes are inches, and the margins are left, bottom, right and top. The map fills the width, true to scale."""
    grid = cropped(grid)
    left, bottom, right, top = margins
    low = np.array(grid.origin)
    size = np.array(grid.values.shape[::-1]) * grid.cell_m
    room = width - left - right
    inches_a_metre = min(room / size[0], most_height / size[1]) / 1.06
    height = float(np.clip(size[1] * inches_a_metre * 1.06, room / 4, most_height))
    figure = Figure((width, total := bottom + height + top))
    axes = figure.add_axes(
        (left / width, bottom / total, room / width, height / total), facecolor=_OUTSIDE, xticks=[], yticks=[]
    )
    step = max(grid.values.shape) // int(width * _PIXELS_AN_INCH) + 1
    values = grid.values[::step, ::step]
    extent = (low[0], low[0] + size[0], low[1], low[1] + size[1])
    known = values[np.isfinite(values)]
    least, most = limits or ((known.min(), known.max()) if len(known) else (0, 1))
    pad = 0 if most - least > 1e-12 * abs(most) else abs(most) / 100 or 1
    scheme = _COLOURS[colours] if colours else LinearSegmentedColormap.from_list("", ["white"] * 2)
    picture = axes.imshow(
        values,
        scheme,
        vmin=least - pad,
        vmax=most + pad,
        origin="lower",
        extent=extent,
        interpolation="none",
        aspect="auto",
    )
    reach = np.array([room, height]) / inches_a_metre / 2
    axes.set(xlim=low[0] + size[0] / 2 + (-reach[0], reach[0]), ylim=low[1] + size[1] / 2 + (-reach[1], reach[1]))
    if colours:
        share = 0.47 if width > 5 else 0.8
        bar = figure.add_axes(
            (0.92 - share if width > 5 else 0.1, (0.45 if width > 5 else 0.3) / total, share, 0.13 / total), yticks=[]
        )
        bar.imshow(
            picture.to_rgba(np.linspace(least - pad, most + pad, 128)[None]),
            extent=(least - pad, most + pad, 0, 1),
            interpolation="none",
            aspect="auto",
        )
        ticks = multiples(least - pad, most + pad, round_step(most - least + 2 * pad, 7 if abs(most) < 1e4 else 3))
        bar.set_xticks(ticks, [f"{tick:.12g}" for tick in ticks])
        bar.tick_params(pad=6 if width > 5 else 2)
    return figure, axes


def _edge_ticks(axes: Axes, frame: Frame | None) -> None:
    """Metres below and on the left; longitude and latitude above and on the right."""
    west, east = axes.get_xlim()
    south, north = axes.get_ylim()
    span = max(east - west, north - south)
    for axis, low, high in ((axes.xaxis, west, east), (axes.yaxis, south, north)):
        ticks = multiples(low + span / 25, high - span / 25, round_step(span, 7.5))
        axis.set_ticks(ticks, [f"{tick:.10g}" + " m" * (abs(tick) < 1e5) for tick in ticks])
    axes.tick_params("x", pad=7)
    for label in axes.get_yticklabels():
        label.set(rotation=90, rotation_mode="anchor", ha="center", va="bottom")
    for at, start in enumerate(((west, north), (east, south)) if frame else ()):
        assert frame
        edge = np.linspace(start, (east, north), 200)[12:-12]
        degrees = frame.degrees(edge)[:, at]
        step = round_step(np.ptp(degrees) * span / abs(edge[-1, at] - edge[0, at]), 5)
        for tick in multiples(degrees.min(), degrees.max(), step):
            text = f"{abs(tick):.{max(0, -math.floor(math.log10(step)))}f}° {('EW', 'NS')[at][tick < 0]}"
            place = edge[np.abs(degrees - tick).argmin()]
            offset = (7, 0) if at else (0, 7)
            axes.plot(*place, marker=(2, 1)[at], color=_FAINT, mew=0.8, ms=4, clip_on=False)
            axes.annotate(
                text,
                place,
                offset,
                textcoords="offset points",
                color=_FAINT,
                ha="center",
                rotation=-90 * at,
                rotation_mode="anchor",
                annotation_clip=False,
            )


def _contours(axes: Axes, traced: dict[float, list[Floats]], taken: list[Point], span_m: float) -> None:
    """Each long line is labelled where it is farthest from the other labels."""
    lines = [(level, line) for level, found in traced.items() for line in found]
    lengths_m = [np.hypot(*np.diff(line, axis=0).T).sum() for _, line in lines]
    drawn = [line for (_, line), length_m in zip(lines, lengths_m, strict=True) if length_m > span_m / 50]
    axes.plot(*_joined(drawn).T, color=_INK, lw=0.5, alpha=0.7)
    for at in np.argsort(lengths_m)[::-1][:60]:
        level, line = lines[at]
        if lengths_m[at] < span_m / 6 or len(line) < 5:
            break
        room_m = np.linalg.norm(line[2:-2, None] - np.array(taken or [line[0]]), axis=2).min(1)
        central = np.abs(np.linspace(-1, 1, len(room_m))) * span_m / 50
        if room_m[best := int((np.minimum(room_m, span_m / 8) - central).argmax())] > span_m / 18:
            east, north = line[best + 4] - line[best]
            x, y = line[best + 2]
            angle = (math.degrees(math.atan2(north, east)) + 90) % 180 - 90
            angle *= len(f"{level:g}") > 1  # a turned 6 is a 9
            axes.text(
                x,
                y,
                f"{level:.12g}",
                size=8,
                rotation=angle,
                rotation_mode="anchor",
                ha="center",
                va="center",
                gid="halo",
            )
            taken.append((x, y))


def _joined(lines: list[Floats]) -> Floats:
    """As one line with gaps, which is drawn far faster."""
    return np.vstack([np.empty((0, 2)), *(part for line in lines for part in (line, [np.nan] * 2))])


def _scale_and_north(figure: Figure, axes: Axes, frame: Frame | None) -> None:
    box = axes.get_position()
    span_m = np.ptp(axes.get_xlim())
    width, height = figure.get_size_inches()
    length_m = round_step(span_m, 10)
    left = box.x0 + 0.09
    right = box.x0 + 0.09 + box.width * length_m / span_m
    level = 0.5 / height
    axes.plot([left, right], [level] * 2, "|-", color=_INK, lw=1.5, transform=figure.transFigure, clip_on=False)
    figure.text((left + right) / 2, 0.2 / height, f"{length_m:,.10g} m", ha="center")
    bearing = frame.project(*frame.centre_deg, 0)[2] if frame else math.pi / 2
    foot = np.array([(box.x0 + 0.02) * width, 0.42])
    way = 0.22 * np.array([math.cos(bearing), math.sin(bearing)])
    arrow = {"arrowstyle": "-|>", "color": _INK, "lw": 1.2, "shrinkA": 0, "shrinkB": 0}
    axes.annotate("", foot + way, foot - way, figure.dpi_scale_trans, arrowprops=arrow, annotation_clip=False)
    figure.text(box.x0 + 0.032, 0.2 / height, "N" if frame else "y", weight="bold")


def _html(figure: Figure, caption: str, keys: list[tuple[str, str, str]], kind: str = "") -> str:
    FigureCanvasSVG(figure).print_svg(drawn := io.StringIO())  # type: ignore[no-untyped-call]
    svg = drawn.getvalue()
    # The page's style sets the size and the font. Groups lose their ids, which would repeat from figure to figure.
    box = re.findall(r'viewBox="[^"]*"', svg)[0]
    body = re.sub(r'<g id="(?:(halo)|[^"]*)"', r'<g class="\1"', svg[svg.index("</metadata>") + 11 :])
    body = re.sub(r"<style.*?</style>|font(-family)?: [^;\"]*'DejaVu Sans'[^;\"]*;?", "", body)
    items = "".join(
        f'<li><b style="color:{colour}">{sign}</b> {escape(words)}</li>' for sign, colour, words in keys[:_MOST_KEYS]
    )
    return (
        f'<figure class="{kind}"><figcaption>{escape(caption)}</figcaption>'
        f'<svg role="img" aria-label="{escape(caption)}" {box}>{body}<ul class="key">{items}</ul></figure>'
    )
