"""Line plots and maps, each as an HTML figure that needs no other file."""

import base64
import io
import warnings
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from html import escape
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.rcsetup import cycler
from numpy.typing import ArrayLike

from fieldswarm.area.grid import Grid
from fieldswarm.report.grids import cropped
from fieldswarm.swarm.records import Samples

COLOURS = ("#1f5fbf", "#e8590c", "#2b8a3e", "#c2255c", "#7048e8", "#0c8599", "#a87900", "#495057")
_MAX_LINE_POINTS = 3000
_MAX_LEGEND_LINES = 12
_STYLE: Any = {
    "font.family": "sans-serif",
    "font.size": 12,
    "svg.fonttype": "none",  # the browser draws the text, in any script
    "svg.hashsalt": "fieldswarm",
    "text.parse_math": False,
    "axes.edgecolor": "#aab2bd",
    "axes.formatter.useoffset": False,
    "axes.formatter.limits": (-5, 8),
    "axes.prop_cycle": cycler(color=COLOURS),
    "xtick.color": "#5d6878",
    "ytick.color": "#5d6878",
    "legend.frameon": False,
}


def line_plot(
    title: str, lines: Mapping[str, tuple[ArrayLike, ArrayLike]], x_label: str, y_label: str = "", log_y: bool = False
) -> str:
    """`lines` gives the x and y values of each line, by its name."""
    with _axes(3.3) as axes:
        for x, y in lines.values():
            step = np.size(x) // _MAX_LINE_POINTS + 1
            axes.plot(np.asarray(x)[::step], np.asarray(y)[::step], marker="o" if np.size(x) < 15 else "", markersize=3)
        axes.set(xlabel=x_label, ylabel=y_label)
        if log_y:
            axes.set_yscale("log")
            axes.yaxis.set_major_formatter("{x:g}")
            axes.yaxis.set_minor_formatter("")
        elif axes.dataLim.y0 >= 0:
            axes.set_ylim(bottom=0)
        axes.grid(color="#eceff3")
        axes.spines[["top", "right"]].set_visible(False)
        if 1 < len(lines) <= _MAX_LEGEND_LINES:
            axes.legend(axes.lines, list(lines))
        return _embed(title, axes)


def map_plot(
    title: str,
    grid: Grid,
    unit: str = "",
    colours: str = "viridis",
    limits: tuple[float, float] | None = None,
    tracks: Samples | None = None,
) -> str:
    grid = cropped(grid)
    (rows, columns), (west, south) = grid.values.shape, grid.origin
    extent = west, west + columns * grid.cell_m, south, south + rows * grid.cell_m
    with _axes(float(np.clip(4.2 * rows / columns + 0.6, 2.4, 5.0))) as axes:
        image = axes.imshow(grid.values, colours, origin="lower", extent=extent, alpha=0.35 if tracks else 1)
        if limits:
            image.set_clim(*limits)
        if tracks:
            _draw_tracks(axes, tracks)
        else:
            axes.figure.colorbar(image, cax=axes.inset_axes((1.03, 0, 0.04, 1)), label=unit)
        axes.set(xlabel="x (m)", ylabel="y (m)", xlim=extent[:2], ylim=extent[2:], facecolor="#eceff3")
        axes.locator_params(nbins=4)
        return _embed(title, axes)


def _draw_tracks(axes: Axes, tracks: Samples) -> None:
    for index in range(len(tracks.names)):
        points = tracks.points[tracks.robots == index]
        points = points[:: len(tracks) // (10 * _MAX_LINE_POINTS) + 1]
        # A log that jumps between outings was not driven there.
        steps = np.linalg.norm(np.diff(points, axis=0), axis=1)
        jumps = np.flatnonzero(steps > 6 * np.percentile(steps[steps > 0], 90)) if steps.any() else np.empty(0, int)
        axes.plot(*np.insert(points, jumps + 1, np.nan, axis=0).T, linewidth=1, marker="o", markevery=slice(1))
    if len(tracks.names) <= _MAX_LEGEND_LINES:
        names = [name[:16] for name in tracks.names]
        axes.legend(axes.lines, names, loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)


@contextmanager
def _axes(height_in: float) -> Iterator[Axes]:
    with matplotlib.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield Figure(figsize=(5.8, height_in)).add_subplot()


def _embed(title: str, axes: Axes) -> str:
    picture = io.BytesIO()
    figure = axes.get_figure(root=True)
    assert figure is not None
    figure.savefig(picture, format="svg", dpi=130, bbox_inches="tight", metadata={"Date": None, "Creator": None})
    source = f"data:image/svg+xml;base64,{base64.b64encode(picture.getvalue()).decode()}"
    return f'<figure><figcaption>{escape(title)}</figcaption><img alt="{escape(title)}" src="{source}"></figure>'
