import base64
import io
import re

import numpy as np
import pytest
from PIL import Image

from fieldswarm.area.frame import Frame
from fieldswarm.area.grid import Grid
from fieldswarm.desktop.report.plots import chart, line_plot, small_map

pytestmark = pytest.mark.filterwarnings("error")


def labels(figure):
    """Where each level or anchored piece of text stands."""
    return {
        text: (float(x), float(y)) for x, y, text in re.findall(r'<text[^>]* x="(.*?)" y="(.*?)"[^>]*>(.*?)<', figure)
    }


def test_a_chart_has_north_up_and_labelled_contours_between_its_coordinates():
    corner = (450_000.0, 5_504_000.0)
    northward = Grid(np.linspace(0, 10, 100)[:, None].repeat(120, 1), corner, 1.0)
    figure = chart("<b>", northward, "field", Frame.fit("EPSG:32615", corner, (120, 100)), interval=2.5)
    at = labels(figure)
    metre = (at["450040"][0] - at["450020"][0]) / 20
    assert at["2.5"][1] - at["7.5"][1] == pytest.approx(49.5 * metre, rel=0.02)
    assert "N" in at and "20 m" in at and re.search(r"49\.68\d+° N", figure) and re.search(r"93\.69\d+° W", figure)
    picture = Image.open(io.BytesIO(base64.b64decode(re.search(r"base64,([^\"]*)", figure)[1])))
    assert picture.size == (120, 100) and "<b>" not in figure


@pytest.mark.parametrize(
    ("value", "shape"), [(0.0, (1, 1)), (-3.0, (2, 3000)), (1e-20, (3000, 2)), (1e25, (9, 9)), (np.nan, (9, 9))]
)
def test_flat_empty_and_thin_data_are_drawn(value, shape):
    grid = Grid(np.full(shape, value), (5e5, 5e6), 0.1)
    line = line_plot("", {"a": (np.zeros(shape[0]), np.full(shape[0], value))}, "x")
    for figure in (chart("", grid, "water", None, interval=1.0), small_map("", grid, "field"), line):
        assert labels(figure) and not re.search(r'[ "(>]-?(nan|inf)', figure)


def test_a_line_keeps_its_colour_whichever_others_are_drawn():
    line = [0, 1], [1, 2]
    plots = (line_plot("", dict.fromkeys(drawn, line), "x", names=["a", "b", "c"]) for drawn in ("abc", "cb"))
    every, some = ({name: colour for colour, name in re.findall(r'color:(#\w+)">━</b> (\w)', html)} for html in plots)
    assert len(set(every.values())) == 3 and len(some) == 2 and some.items() <= every.items()
