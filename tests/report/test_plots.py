import base64
import io
import re
from xml.etree import ElementTree

import numpy as np
import pytest
from PIL import Image

from fieldswarm.area.grid import Grid
from fieldswarm.desktop.report.colours import palette
from fieldswarm.desktop.report.plots import line_plot, map_plot

pytestmark = pytest.mark.filterwarnings("error")


def labels(figure):
    """Where each piece of text stands."""
    texts = ElementTree.fromstring(figure).iter("text")
    return {text.text: [float(at) for at in re.findall(r"-?[\d.]+", text.get("transform"))[:2]] for text in texts}


def test_a_line_passes_through_its_ticks_and_breaks_at_a_gap():
    figure = line_plot("<b>", {"a": ([100, 200, 300, 400], [2, 4, np.nan, 6])}, "x & y")
    at, path = labels(figure), ElementTree.fromstring(figure).find(".//path[@stroke]").get("d")
    assert re.findall("[ML]", path) == ["M", "L", "M"] and "x & y" in at
    wanted = [place for x, y in (("100", "2"), ("200", "4"), ("400", "6")) for place in (at[x][0], at[y][1])]
    assert [float(place) for place in re.findall(r"[\d.]+", path)] == pytest.approx(wanted, abs=0.11)


def test_a_map_has_north_at_the_top_and_the_colours_of_its_bar():
    figure = map_plot("", Grid(np.array([[0.0, np.nan], [5.0, 10.0]]), (0.0, 0.0), 1.0))
    sources = (image.get("href").partition(",")[2] for image in ElementTree.fromstring(figure).iter("image"))
    cells, bar = (np.array(Image.open(io.BytesIO(base64.b64decode(source))).convert("RGB")) for source in sources)
    assert (cells[1, 0] == bar[-1, 0]).all() and (cells[0, 1] == bar[0, 0]).all()
    assert (bar[0, 0] == palette("viridis")[-1]).all() and cells[1, 1].min() > 230
    assert labels(figure)["10"][1] < labels(figure)["4"][1]


@pytest.mark.parametrize("value", [0.0, -3.0, 1e-20, 1e25, np.nan])
@pytest.mark.parametrize("shape", [(1, 1), (2, 3000), (3000, 2)])
def test_flat_empty_and_thin_data_are_drawn(value, shape):
    line = line_plot("", {"a": (np.zeros(shape[0]), np.full(shape[0], value))}, "x")
    for figure in (map_plot("", Grid(np.full(shape, value), (5e5, 5e6), 0.1)), line):
        assert len(labels(figure)) > 4 and not re.search(r'[ "(]-?(nan|inf)', figure)
