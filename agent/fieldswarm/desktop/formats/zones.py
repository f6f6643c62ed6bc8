"""The polygons of GIS files, QGroundControl plans and Mission Planner fences, in longitude and latitude."""

import json
import re
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import shapely

from fieldswarm.arrays import Floats
from fieldswarm.desktop.formats.layers import explained, read_layers
from fieldswarm.desktop.formats.text import check_size, read_text
from fieldswarm.errors import InputWarning

MAX_BOUNDARY_BYTES = 50_000_000
_WORDS = r"exclu(de|sion)|keep[\W_]*out|(?<![a-z])no[\W_]*(go|fly)(?![a-z])|obstacle|forbidden"
_EXCLUDING = re.compile(_WORDS, re.I)
_DENIED = re.compile(rf"(?<![a-z])(no|not|non|without|free of|clear of)[ _-]+({_WORDS})|obstacles?[ _-]free", re.I)
_YES = ("true", "yes", "1", "1.0")
_NO = ("false", "no", "0", "0.0")
_PROSE = ("description", "desc", "comment", "cmt", "notes", "snippet")
_NAMING = re.compile("name|label|title")
_MOST_LABEL_WORDS = 3  # an attribute with more is a sentence
_MAX_GAP = 0.05  # of its length: a line whose ends are this near is an outline
_FENCE_ROLES = {5001: "fence", 5002: "exclusion", 5003: "fence", 5004: "exclusion"}  # MAV_CMD_NAV_FENCE_...


class DrawnShape(NamedTuple):
    name: str
    shape: Any  # a shapely polygon, or a point or line that `reach_m` widens
    role: str  # "survey": map it; "fence": stay inside it; "exclusion": stay out of it
    reach_m: float = 0.0
    attributes: tuple[str, ...] = ()  # any of them picks it, as its name does

    def in_metres(self, project: Callable[[Floats], Floats]) -> "DrawnShape":
        shape = shapely.transform(self.shape, project)
        if self.reach_m:  # a circle's polygon errs on the safe side, whatever the projection's scale
            reach_m = self.reach_m * (1.002 if self.role == "exclusion" else 0.999)
            shape = shape.buffer(reach_m, quad_segs=45, cap_style="flat" if shape.length else "round")
        return DrawnShape(self.name, shape, self.role)


def read_zones(path: Path) -> list[DrawnShape]:
    check_size(path, MAX_BOUNDARY_BYTES)
    suffix = path.suffix.lower()
    with explained(path, "a boundary"):
        content = json.loads(read_text(path, MAX_BOUNDARY_BYTES)) if suffix in (".plan", ".json") else {}
        if suffix in (".poly", ".fen", ".fence", ".waypoints", ".txt"):
            zones = list(_fence_zones(read_text(path, MAX_BOUNDARY_BYTES), suffix))
        elif suffix == ".plan" or content.get("fileType") == "Plan":
            zones = list(_plan_zones(content))
        else:
            zones = _gis_zones(path)
        if not np.isfinite(shapely.get_coordinates([zone.shape for zone in zones])).all():
            raise ValueError("a vertex has no number")
    return zones


def _gis_zones(path: Path) -> list[DrawnShape]:
    """A layer's name labels its features, unless it is the only layer and so just the file's title."""
    zones: list[DrawnShape] = []
    open_lines: list[DrawnShape] = []
    layers = read_layers(path, MAX_BOUNDARY_BYTES)
    for layer in layers:
        for row, geometry in enumerate(shapely.force_2d(layer.shapes)):
            said = {
                key.lower(): str(cells[row]).strip() for key, cells in layer.fields.items() if cells[row] is not None
            }
            name = said.get("name") or next((text for key, text in said.items() if text and _NAMING.search(key)), "")
            role = _role(path, said, layer.name if len(layers) > 1 else "")
            parts = [part for piece in shapely.get_parts(geometry) for part in shapely.get_parts(piece)]
            outlines = [
                part
                for part in parts
                if part.area or (len(shapely.get_coordinates(part)) > 3 and _gap(part) <= _MAX_GAP)
            ]
            # Beside an outline a point is its label.
            if role == "exclusion" and len(outlines) < max(1, sum(part.length > 0 for part in parts)):
                raise ValueError(f"the exclusion zone `{name or layer.name}` must be a polygon, or a line that closes")
            for part in outlines:
                shape = part if part.geom_type == "Polygon" else shapely.Polygon(part)
                zone = DrawnShape(name, shape, role, attributes=tuple(said.values()))
                (open_lines if role == "survey" and _gap(part) else zones).append(zone)
    return zones if any(zone.role == "survey" for zone in zones) else zones + open_lines


def _gap(shape: Any) -> float:
    if shape.geom_type == "Polygon":
        return 0.0
    return float(np.hypot(*np.subtract(shape.coords[0], shape.coords[-1])) / shape.length) if shape.length else 1.0


def _role(path: Path, attributes: dict[str, str], layer: str) -> str:
    """An attribute may tell by its value, as `kind = obstacle` does, or by its name, as `obstacle = yes` does."""
    said = {key: text.lower() for key, text in attributes.items() if key not in _PROSE}
    labels = layer, *said.values(), *(key for key, word in said.items() if word in _YES)
    marks = [label for label in labels if _EXCLUDING.search(_DENIED.sub("", label))]
    if marks and all(len(label.split()) > _MOST_LABEL_WORDS for label in marks):
        warnings.warn(f"In {path.name}, a polygon is kept out of, since it says `{marks[0]}`.", InputWarning, 1)
    return "exclusion" if marks or said.get("inclusion") in _NO else "survey"


def _outline(vertices: Any) -> Any:
    """Ground stations give (latitude, longitude)."""
    return shapely.Polygon(np.array(vertices, float)[:, 1::-1])


def _plan_zones(plan: dict[str, Any]) -> Iterator[DrawnShape]:
    for item in plan.get("mission", {}).get("items", []):
        match item.get("complexItemType"):
            case "survey":
                yield DrawnShape("survey", _outline(item["polygon"]), "survey")
            case "StructureScan":
                yield DrawnShape("structure", _outline(item["polygon"]), "exclusion")
            case "CorridorScan":
                line = shapely.LineString(np.array(item["polyline"], float)[:, 1::-1])
                yield DrawnShape("corridor", line, "survey", item["CorridorWidth"] / 2 or -1)
    fence = plan.get("geoFence", {})
    for part in [*fence.get("polygons", []), *fence.get("circles", []), *([fence] if fence.get("polygon") else [])]:
        role = "fence" if part.get("inclusion", True) else "exclusion"
        if "circle" in part:
            yield _circle(role, part["circle"]["center"], part["circle"]["radius"])
        else:
            yield DrawnShape(role, _outline(part["polygon"]), role)


def _circle(role: str, centre: Any, radius_m: float) -> DrawnShape:
    if not 0 < radius_m < np.inf:
        raise ValueError(f"a circle has the radius {radius_m}")
    return DrawnShape(role, shapely.Point(centre[1::-1]), role, radius_m)


def _fence_zones(text: str, suffix: str) -> Iterator[DrawnShape]:
    """A list of MAVLink items, or of vertices. A .fen file's first line is the point to return to."""
    lines = [line.replace(",", "." if "." not in line else " ").split() for line in text.splitlines()]
    rows = [[float(word) for word in words] for words in lines if words and not words[0].startswith(("#", "QGC"))]
    if not text.lstrip().startswith("QGC WPL"):
        yield DrawnShape("", _outline(rows[suffix == ".fen" :]), "survey")
        return
    items = [(int(row[3]), row[4], row[8:10]) for row in rows if row[3] in _FENCE_ROLES]
    while items:
        command, size, centre = items[0]
        count = int(size) if command <= 5002 else 1
        role = _FENCE_ROLES[command]
        if count < 1 or [item[:2] for item in items[:count]] != [(command, size)] * count:
            raise ValueError(f"a fence of {count} vertices has another number of them")
        yield (
            _circle(role, centre, size)
            if command > 5002
            else DrawnShape(role, _outline([item[2] for item in items[:count]]), role)
        )
        items = items[count:]
