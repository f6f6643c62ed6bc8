"""ROS occupancy maps: a YAML file that places a picture. Unknown cells are not free."""

import math
from pathlib import Path
from typing import Literal

import msgspec
import numpy as np
import yaml
from PIL import Image

from fieldswarm.area.area import Area
from fieldswarm.arrays import Bools
from fieldswarm.config.settings import MAX_FILE_BYTES, Positive, Share, convert_settings
from fieldswarm.desktop.formats.rasters import check_cells
from fieldswarm.desktop.formats.text import read_text
from fieldswarm.errors import InputError

# map_saver paints unknown cells this grey, yet may write a `free_thresh` of 0.25, under which they would be free.
_UNKNOWN_GREY = 205


class _Description(msgspec.Struct):
    image: str
    resolution: Positive
    origin: tuple[float, float, float]
    free_thresh: Share = 0.196
    occupied_thresh: Share = 0.65
    negate: bool = False
    mode: Literal["trinary", "scale", "raw"] = "trinary"

    def __post_init__(self) -> None:
        if not math.isfinite(sum(self.origin)):
            raise ValueError("`origin` must be three finite numbers")


def read_occupancy(path: Path, *, mask: bool = False) -> Area:
    """The free pixels of a map. In a Nav2 keep-out mask they are all but the occupied ones."""
    text = read_text(path, MAX_FILE_BYTES)
    try:
        content = yaml.safe_load(text)
    except (yaml.YAMLError, ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid YAML: {' '.join(str(error).split())}; correct that line") from error
    description = convert_settings(content, _Description, str(path))
    picture = path.parent / description.image
    if not picture.exists():  # an absolute path from the machine that saved it
        picture = path.parent / picture.name
    x, y, yaw_rad = description.origin
    area = Area(_free_pixels(picture, description, mask)[::-1].copy(), (x, y), description.resolution)
    return _turned(path, area, yaw_rad, mask) if yaw_rad else area


def _free_pixels(path: Path, description: _Description, mask: bool) -> Bools:
    try:
        with Image.open(path) as image:
            check_cells(path, image.height, image.width)
            deep = image.mode.startswith("I")
            pixels = np.asarray(image.convert("RGBA"))
            grey = np.asarray(image) / 257 if deep else pixels[..., :3].mean(-1, dtype=np.float32)
    except InputError:
        raise
    except (OSError, ValueError, Image.DecompressionBombError) as error:
        raise InputError(f"{path}: cannot read the map's picture ({error}); check `image`") from error
    lightness = 255 - grey if description.negate else grey
    occupancy, unknown = (
        (grey / 100, grey > 100) if description.mode == "raw" else (1 - lightness / 255, lightness == _UNKNOWN_GREY)
    )
    unknown |= pixels[..., 3] < 255
    if mask:
        return np.asarray((occupancy < min(description.occupied_thresh, 0.99)) | unknown)
    return np.asarray((occupancy < description.free_thresh) & ~unknown)


def _turned(path: Path, area: Area, yaw_rad: float, free_outside: bool) -> Area:
    """The area turned about its origin. A cell is free only if its four quarters are."""
    turn = np.array([[math.cos(yaw_rad), math.sin(yaw_rad)], [-math.sin(yaw_rad), math.cos(yaw_rad)]])
    corners = np.array([(0, 0), (1, 0), (0, 1), (1, 1)])
    outline = corners * area.size_m @ turn + area.origin
    shape = np.ceil(np.ptp(outline, axis=0)[::-1] / area.cell_m - 1e-6).astype(int)
    check_cells(path, *shape)
    turned = Area(np.ones(shape, bool), tuple(outline.min(0).tolist()), area.cell_m)
    blocked = Area(~area.free, area.origin, area.cell_m)
    for row, free in enumerate(turned.free):
        centres = turned.centres(np.column_stack([np.full(len(free), row), np.arange(len(free))]))
        quarters = centres + (corners[:, None] - 0.5) * area.cell_m / 2
        quarters = (quarters - area.origin) @ turn.T + area.origin
        free &= (~blocked.contains(quarters) if free_outside else area.contains(quarters)).all(0)
    return turned
