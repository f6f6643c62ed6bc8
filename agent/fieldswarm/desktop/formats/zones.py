"""The polygons of GIS files, QGroundControl plans and Mission Planner fences, in longitude and latitude."""

import json
import posixpath
import re
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pyproj
import shapely

from fieldswarm.arrays import Floats
from fieldswarm.desktop.formats.text import check_size, read_text
from fieldswarm.errors import InputError

MAX_BOUNDARY_BYTES = 50_000_000
_EXCLUDING = re.compile(r"exclu(de|sion)|keep[\W_]*out|(?<![a-z])no[\W_]*(go|fly)(?![a-z])|obstacle|forbidden", re.I)
_YES, _NO = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0")
_PROSE = ("description", "desc", "comment", "cmt", "notes", "snippet")
_MAX_GAP = 0.05  # of its length: a line whose ends are this near is an outline
_FENCE_ROLES = {5001: "fence", 5002: "exclusion", 5003: "fence", 5004: "exclusion"}  # MAV_CMD_NAV_FENCE_...


class Zone(NamedTuple):
    name: str
    shape: Any  # a shapely polygon, or a point or line that `reach_m` widens
    role: str  # "survey": map it; "fence": stay inside it; "exclusion": stay out of it
    reach_m: float = 0.0

    def in_metres(self, project: Callable[[Floats], Floats]) -> "Zone":
        shape = shapely.transform(self.shape, project)
        if self.reach_m:  # a circle's polygon errs on the safe side, whatever the projection's scale
            reach_m = self.reach_m * (1.002 if self.role == "exclusion" else 0.999)
            shape = shape.buffer(reach_m, quad_segs=45, cap_style="flat" if shape.length else "round")
        return Zone(self.name, shape, self.role)


def read_zones(path: Path) -> list[Zone]:
    check_size(path, MAX_BOUNDARY_BYTES)
    suffix = path.suffix.lower()
    try:
        if suffix in (".poly", ".fen", ".fence", ".waypoints", ".txt"):
            zones = list(_fence_zones(read_text(path, MAX_BOUNDARY_BYTES), suffix))
        elif suffix in (".plan", ".json", ".geojson"):
            content = json.loads(read_text(path, MAX_BOUNDARY_BYTES), object_hook=_with_numbers)
            is_plan = content.get("fileType") == "Plan"
            zones = list(_plan_zones(content)) if is_plan else _gis_zones(json.dumps(content).encode())
        else:
            zones = _gis_zones(_flat_kml(path) if suffix in (".kml", ".kmz") else path.absolute())
        if not np.isfinite(shapely.get_coordinates([zone.shape for zone in zones])).all():
            raise ValueError("a vertex has no number")
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path}: `{error.args[0]}` is missing; export the file again") from error
    except (
        ValueError, TypeError, LookupError, AttributeError, RuntimeError, OverflowError, EOFError, OSError,
        ElementTree.ParseError, zipfile.BadZipFile, zlib.error, shapely.errors.ShapelyError,
    ) as error:  # fmt: skip
        cause = str(error).partition("; It might help")[0]
        raise InputError(f"{path}: cannot be read as a boundary ({cause}); export the file again") from error
    return zones


def _with_numbers(content: dict[str, Any]) -> dict[str, Any]:
    """GDAL would drop a hole with a vertex that is no number in silence."""

    def numbers(part: Any) -> Any:
        if part is None:
            raise ValueError("a vertex has no number")
        return list(map(numbers, part)) if isinstance(part, list) else float(part)

    return (
        content | {"coordinates": numbers(content["coordinates"])}
        if {"type", "coordinates"} <= content.keys()
        else content
    )


def _gis_zones(source: Path | bytes) -> list[Zone]:
    """A layer's name labels its features, unless it is the only layer and so just the file's title."""
    import pyogrio.raw

    zones: list[Zone] = []
    open_lines: list[Zone] = []
    with warnings.catch_warnings(action="ignore"):
        layers = pyogrio.list_layers(source)
        for at, (layer, _) in enumerate(layers):
            meta, _, geometries, fields = pyogrio.raw.read(source, layer=at, force_2d=True, datetime_as_string=True)
            unproject = pyproj.Transformer.from_crs(meta["crs"] or "EPSG:4326", "EPSG:4326", always_xy=True).transform
            for row, geometry in enumerate(shapely.from_wkb([] if geometries is None else geometries, "fix")):
                said = {key.lower(): cells[row] for key, cells in zip(meta["fields"], fields, strict=True)}
                name, role = str(said.get("name") or ""), _role(said, layer if len(layers) > 1 else "")
                geometry = shapely.transform(geometry, unproject, interleaved=False)
                parts = [part for piece in shapely.get_parts(geometry) for part in shapely.get_parts(piece)]
                outlines = [
                    part
                    for part in parts
                    if part.area or (len(shapely.get_coordinates(part)) > 3 and _gap(part) <= _MAX_GAP)
                ]
                # Beside an outline a point is its label.
                if role == "exclusion" and len(outlines) < max(1, sum(part.length > 0 for part in parts)):
                    raise ValueError(f"the exclusion zone `{name or layer}` must be a polygon, or a line that closes")
                for part in outlines:
                    zone = Zone(name, part if part.geom_type == "Polygon" else shapely.Polygon(part), role)
                    (open_lines if role == "survey" and _gap(part) else zones).append(zone)
    return zones if any(zone.role == "survey" for zone in zones) else zones + open_lines


def _gap(shape: Any) -> float:
    if shape.geom_type == "Polygon":
        return 0.0
    return float(np.hypot(*np.subtract(shape.coords[0], shape.coords[-1])) / shape.length) if shape.length else 1.0


def _role(attributes: dict[str, Any], layer: str) -> str:
    """An attribute may tell by its value, as `kind = obstacle` does, or by its name, as `obstacle = yes` does."""
    said = {key: str(value).strip().lower() for key, value in attributes.items() if key not in _PROSE}
    labels = layer, *said.values(), *(key for key, word in said.items() if word in _YES)
    return "exclusion" if said.get("inclusion") in _NO or any(map(_EXCLUDING.search, labels)) else "survey"


def _flat_kml(path: Path) -> bytes:
    """Every placemark of a document and of those that it links to, in a layer named after all the folders around it.

    GDAL would forget a folder's parents, skip a link in silence, and misread a space after a comma.
    """
    folder: Any = path.parent
    documents = [path.name]
    if path.suffix.lower() == ".kmz":
        folder = zipfile.Path(path)
        entries = [entry for entry in folder.root.infolist() if entry.filename.lower().endswith(".kml")]
        if not 0 < sum(entry.file_size for entry in entries) <= MAX_BOUNDARY_BYTES:
            raise ValueError(f"it holds no KML document under {MAX_BOUNDARY_BYTES // 10**6} MB")
        documents = [entries[0].filename]
    flat = ElementTree.fromstring("<kml><Document><Folder/><Folder/></Document></kml>")

    def gather(element: ElementTree.Element, labels: str, document: str) -> None:
        ElementTree.SubElement(layer := ElementTree.Element("Folder"), "name").text = labels or "site"
        layer.extend(element.iterfind("Placemark"))
        flat[0].extend([*element.iterfind("Schema"), *[layer] * (len(layer) > 1)])
        for child in element:
            is_title = element.tag == "kml" and document == documents[0]
            names = labels if is_title else f"{labels} {child.findtext('name', '')}".strip()
            if child.tag in ("Folder", "Document"):
                gather(child, names, document)
            elif child.tag == "NetworkLink":
                target = posixpath.normpath(
                    posixpath.join(document, "..", href := child.findtext(".//href", "").strip())
                )
                if not (target.lower().endswith(".kml") and (folder / target).is_file()):
                    raise ValueError(f"it links to `{href}`, which is not with it and may hold exclusion zones")
                if target not in documents:
                    documents.append(target)
                    gather(parsed(target), f"{names} {Path(target).stem}", target)

    def parsed(document: str) -> ElementTree.Element:
        root = ElementTree.fromstring((folder / document).read_bytes().lstrip())
        for element in root.iter():
            element.tag = element.tag.rpartition("}")[2]
            if element.tag == "coordinates":
                element.text = ",".join(part.strip() for part in (element.text or "").split(","))
                np.array(element.text.replace(",", " ").split(), float)  # GDAL would drop a vertex that is no number
        return root

    gather(parsed(documents[0]), "", documents[0])
    return bytes(ElementTree.tostring(flat))


def _outline(vertices: Any) -> Any:
    """Ground stations give (latitude, longitude)."""
    return shapely.Polygon(np.array(vertices, float)[:, 1::-1])


def _plan_zones(plan: dict[str, Any]) -> Iterator[Zone]:
    for item in plan.get("mission", {}).get("items", []):
        match item.get("complexItemType"):
            case "survey":
                yield Zone("survey", _outline(item["polygon"]), "survey")
            case "StructureScan":
                yield Zone("structure", _outline(item["polygon"]), "exclusion")
            case "CorridorScan":
                line = shapely.LineString(np.array(item["polyline"], float)[:, 1::-1])
                yield Zone("corridor", line, "survey", item["CorridorWidth"] / 2 or -1)
    fence = plan.get("geoFence", {})
    for part in [*fence.get("polygons", []), *fence.get("circles", []), *([fence] if fence.get("polygon") else [])]:
        role = "fence" if part.get("inclusion", True) else "exclusion"
        if "circle" in part:
            yield _circle(role, part["circle"]["center"], part["circle"]["radius"])
        else:
            yield Zone(role, _outline(part["polygon"]), role)


def _circle(role: str, centre: Any, radius_m: float) -> Zone:
    if not 0 < radius_m < np.inf:
        raise ValueError(f"a circle has the radius {radius_m}")
    return Zone(role, shapely.Point(centre[1::-1]), role, radius_m)


def _fence_zones(text: str, suffix: str) -> Iterator[Zone]:
    """A list of MAVLink items, or of vertices. A .fen file's first line is the point to return to."""
    lines = [line.replace(",", "." if "." not in line else " ").split() for line in text.splitlines()]
    rows = [[float(word) for word in words] for words in lines if words and not words[0].startswith(("#", "QGC"))]
    if not text.lstrip().startswith("QGC WPL"):
        yield Zone("", _outline(rows[suffix == ".fen" :]), "survey")
        return
    items = [(int(row[3]), row[4], row[8:10]) for row in rows if row[3] in _FENCE_ROLES]
    while items:
        command, size, centre = items[0]
        count, role = int(size) if command <= 5002 else 1, _FENCE_ROLES[command]
        if count < 1 or [item[:2] for item in items[:count]] != [(command, size)] * count:
            raise ValueError(f"a fence of {count} vertices has another number of them")
        yield (
            _circle(role, centre, size)
            if command > 5002
            else Zone(role, _outline([item[2] for item in items[:count]]), role)
        )
        items = items[count:]
