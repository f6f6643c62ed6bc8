"""Line plots and maps, each as an HTML figure that needs no other file."""

import base64
import io
from collections.abc import Iterable, Iterator, Mapping
from html import escape
from itertools import cycle

import numpy as np
from numpy.typing import ArrayLike
from PIL import Image

from fieldswarm.area.grid import Grid, cropped
from fieldswarm.arrays import Floats
from fieldswarm.desktop.report.axes import LINE, WIDTH, Axes, Scale, text
from fieldswarm.desktop.report.colours import LINES, palette
from fieldswarm.swarm.records import Samples

_MAX_LINE_POINTS = 3000
_MAX_DOTTED_POINTS = 14
_MAX_LEGEND_LINES = 12
_MAX_PIXELS = 1000  # along a side
_LINE_PLOT_HEIGHT = 190
_MOST_MAP_HEIGHT = 320
_LEAST_BAR_HEIGHT = 90
_BAR_GAP, _BAR_WIDTH = 8, 12
_RIGHT_MARGIN = 24  # for half of the last tick's label
_NO_DATA = 255  # the colour after a palette's last


def line_plot(title: str, lines: Mapping[str, tuple[ArrayLike, ArrayLike]], x_label: str, y_label: str = "") -> str:
    """`lines` gives the x and y values of each line, by its name."""
    curves = [np.column_stack(line)[:: np.size(line[0]) // _MAX_LINE_POINTS + 1] for line in lines.values()]
    every_x, every_y = np.vstack([np.empty((0, 2)), *curves]).T
    y = Scale.over(np.append(every_y, 0), y_label, 0.04)
    if not (every_y < 0).any():
        y = Scale(0.0, y.high, y_label)
    left = y.breadth(_LINE_PLOT_HEIGHT)
    axes = Axes(Scale.over(every_x, x_label, 0.03), y, left, WIDTH - left - _RIGHT_MARGIN, _LINE_PLOT_HEIGHT)
    parts = [axes.frame(ruled=True)]
    for curve, colour in zip(curves, cycle(LINES)):
        parts += [
            axes.line(curve, colour, 1.6),
            axes.dots(curve, colour, 2.2) if len(curve) <= _MAX_DOTTED_POINTS else "",
        ]
    return _figure(title, axes, parts, list(lines) if len(lines) > 1 else [])


def map_plot(
    title: str, grid: Grid, unit: str = "", colours: str = "viridis", limits: tuple[float, float] | None = None
) -> str:
    shades = Scale.over(grid.values if limits is None else np.array(limits), unit)
    axes, picture = _map(grid, shades, colours, _BAR_GAP + _BAR_WIDTH + shades.breadth(_MOST_MAP_HEIGHT))
    return _figure(title, axes, [picture, *_colour_bar(axes, shades, colours)], [])


def track_plot(title: str, grid: Grid, tracks: Samples) -> str:
    """Each robot's track from a dot, on a pale map."""
    axes, picture = _map(grid, Scale.over(grid.values, ""), "pale", _RIGHT_MARGIN)
    step, lines = len(tracks) // (10 * _MAX_LINE_POINTS) + 1, []
    for index, colour in zip(range(len(tracks.names)), cycle(LINES)):
        points = tracks.points[tracks.robots == index][::step]
        lines += [axes.line(_broken_at_jumps(points), colour, 0.9), axes.dots(points[:1], colour, 3.5)]
    return _figure(title, axes, [picture, *lines], list(tracks.names))


def _broken_at_jumps(points: Floats) -> Floats:
    """A log that jumps between outings was not driven there."""
    steps = np.hypot(*np.diff(points, axis=0).T)
    jumps = np.flatnonzero(steps > 6 * np.percentile(steps[steps > 0], 90)) if steps.any() else np.empty(0, int)
    return np.insert(points, jumps + 1, np.nan, axis=0)


def _map(grid: Grid, shades: Scale, colours: str, right_margin: float) -> tuple[Axes, str]:
    grid = cropped(grid)
    (rows, columns), (west, south) = grid.values.shape, grid.origin
    x, y = Scale(west, west + columns * grid.cell_m, "x (m)"), Scale(south, south + rows * grid.cell_m, "y (m)")
    left = y.breadth(_MOST_MAP_HEIGHT)
    room = WIDTH - left - right_margin
    cell = min(room / columns, _MOST_MAP_HEIGHT / rows)
    axes = Axes(x, y, left + (room - cell * columns) / 2, cell * columns, cell * rows)
    step = max(rows, columns) // _MAX_PIXELS + 1
    picture = _picture(
        shades.share(grid.values[::-step, ::step]), colours, axes.left, axes.top, axes.width, axes.height
    )
    return axes, picture + axes.frame(ruled=False)


def _colour_bar(axes: Axes, shades: Scale, colours: str) -> Iterator[str]:
    left, height = axes.left + axes.width + _BAR_GAP, max(axes.height, _LEAST_BAR_HEIGHT)
    yield _picture(np.linspace(1, 0, _NO_DATA)[:, None], colours, left, axes.top, _BAR_WIDTH, height)
    left += _BAR_WIDTH
    for label, share in shades.ticks(height).items():
        y = axes.top + (1 - share) * height
        yield f'<path class="axis" d="M{left:.1f} {y:.1f}h4"/>' + text(left + 7, y, label, "start")
    yield text(left + shades.breadth(height) - LINE / 2, axes.top + height / 2, shades.label, upright=True)


def _picture(shares: Floats, colours: str, left: float, top: float, width: float, height: float) -> str:
    """Values from 0 to 1, row by row from the top."""
    indices = np.where(np.isnan(shares), _NO_DATA, np.clip(shares, 0, 1) * (_NO_DATA - 1) + 0.5)
    image, file = Image.fromarray(indices.astype(np.uint8)), io.BytesIO()
    image.putpalette(palette(colours, _NO_DATA).tobytes() + bytes.fromhex("eceff3"))
    image.save(file, "PNG", compress_level=3)
    return (
        f'<image x="{left:.1f}" y="{top:.1f}" width="{width:.1f}" height="{height:.1f}" preserveAspectRatio="none" '
        f'href="data:image/png;base64,{base64.b64encode(file.getvalue()).decode()}"/>'
    )


def _figure(title: str, axes: Axes, parts: Iterable[str], names: list[str]) -> str:
    height = max(axes.bottom + 2.6 * LINE, _LEAST_BAR_HEIGHT + LINE)
    keys = (f'<li style="--line: {colour}">{escape(name)}</li>' for name, colour in zip(names, cycle(LINES)))
    legend = f'<ul class="legend">{"".join(keys)}</ul>' if 0 < len(names) <= _MAX_LEGEND_LINES else ""
    return (
        f'<figure><figcaption>{escape(title)}</figcaption><svg role="img" aria-label="{escape(title)}" '
        f'viewBox="0 0 {WIDTH} {height:.0f}">{"".join(parts)}</svg>{legend}</figure>'
    )
