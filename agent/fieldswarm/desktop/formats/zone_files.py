"""The polygons of GeoJSON, KML, KMZ and QGroundControl files, in longitude and latitude."""

import json
import re
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pyproj
import shapely

from fieldswarm.desktop.formats.text import check_size, read_text
from fieldswarm.errors import InputError

MAX_BOUNDARY_BYTES = 50_000_000
_EXCLUDING = re.compile(r"exclu(de|sion)|keep[\W_]*out|(?<![a-z])no[\W_]*go(?![a-z])|obstacle|forbidden", re.I)
_YES, _NO = ("true", "yes", "1", "1.0"), ("false", "no", "0", "0.0")
_PROSE = ("description", "comment", "notes")


class Zone(NamedTuple):
    name: str
    shape: Any  # a shapely polygon
    role: str  # "survey": map it; "fence": stay inside it; "exclusion": stay out of it


def read_zones(path: Path) -> list[Zone]:
    check_size(path, MAX_BOUNDARY_BYTES)
    try:
        if path.suffix.lower() in (".kml", ".kmz"):
            return list(_kml_zones(ElementTree.fromstring(_kml_bytes(path).lstrip()), False))
        content = json.loads(read_text(path, MAX_BOUNDARY_BYTES))
        return list(_plan_zones(content) if content.get("fileType") == "Plan" else _geojson_zones(content))
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path}: `{error.args[0]}` is missing; export the file again") from error
    except (
        ValueError, TypeError, LookupError, AttributeError, RuntimeError, OverflowError, EOFError,
        ElementTree.ParseError, zipfile.BadZipFile, zlib.error, shapely.errors.ShapelyError,
    ) as error:  # fmt: skip
        raise InputError(f"{path}: cannot be read as a boundary ({error}); export the file again") from error


def _polygon(rings: list[Any]) -> Any:
    shell, *holes = (np.array([vertex[:2] for vertex in ring], float) for ring in rings)
    if not all(np.isfinite(ring).all() for ring in (shell, *holes)):
        raise ValueError("a vertex has no number")
    return shapely.Polygon(shell, holes)


def _role(*labels: object) -> str:
    return "exclusion" if any(isinstance(label, str) and _EXCLUDING.search(label) for label in labels) else "survey"


def _role_by_attributes(attributes: dict[str, Any]) -> str:
    """An attribute may tell by its value, as `kind = obstacle` does, or by its name, as `obstacle = yes` does."""
    said = {key.lower(): str(value).strip().lower() for key, value in attributes.items()}
    if said.get("inclusion") in _NO:
        return "exclusion"
    flagged = [key for key, word in said.items() if word in _YES]
    return _role(*flagged, *(value for key, value in attributes.items() if key.lower() not in _PROSE))


def _geojson_zones(content: dict[str, Any]) -> Iterator[Zone]:
    # QGIS keeps a layer's own projection, and names it in this older member.
    crs = (content.get("crs") or {}).get("properties", {}).get("name", "EPSG:4326")
    unproject = pyproj.Transformer.from_crs(crs, "EPSG:4326", always_xy=True).transform
    for feature in content["features"] if content["type"] == "FeatureCollection" else [content]:
        properties = {key.lower(): value for key, value in (feature.get("properties") or {}).items()}
        name, role = str(properties.get("name") or ""), _role_by_attributes(properties)
        shapes = list(_geojson_polygons(feature.get("geometry", feature)))
        _check_drawn(name, role, shapes)
        for shape in shapes:
            yield Zone(name, shapely.transform(shape, lambda xy: np.column_stack(unproject(*xy.T))), role)


def _geojson_polygons(geometry: dict[str, Any] | None) -> Iterator[Any]:
    match geometry:
        case {"type": "Polygon", "coordinates": [_, *_] as rings}:
            yield _polygon(rings)
        case {"type": "MultiPolygon", "coordinates": polygons}:
            yield from map(_polygon, polygons)
        case {"type": "GeometryCollection", "geometries": parts}:
            for part in parts:
                yield from _geojson_polygons(part)


def _check_drawn(name: str, role: str, shapes: list[Any]) -> None:
    if role == "exclusion" and not shapes:
        raise ValueError(f"the exclusion zone `{name}` is a point or a line, and must be a polygon")


def _kml_bytes(path: Path) -> bytes:
    if path.suffix.lower() == ".kml":
        return path.read_bytes()
    with zipfile.ZipFile(path) as archive:
        documents = [entry for entry in archive.infolist() if entry.filename.lower().endswith(".kml")]
        if not documents or documents[0].file_size > MAX_BOUNDARY_BYTES:
            raise ValueError(f"it holds no KML document under {MAX_BOUNDARY_BYTES // 10**6} MB")
        return archive.read(documents[0])


def _kml_zones(element: ElementTree.Element, in_excluded_folder: bool) -> Iterator[Zone]:
    tag, name = element.tag.rpartition("}")[2], element.findtext("{*}name", "").strip()
    if tag != "Placemark":
        excluded = in_excluded_folder or (tag == "Folder" and _role(name) == "exclusion")
        for child in element:
            yield from _kml_zones(child, excluded)
        return
    data = {node.get("name", ""): node.findtext("{*}value") for node in element.iterfind(".//{*}Data")}
    data |= {node.get("name", ""): node.text for node in element.iterfind(".//{*}SimpleData")}
    role = "exclusion" if in_excluded_folder or _role(name) == "exclusion" else _role_by_attributes(data)
    shapes = [
        _polygon([*_kml_rings(polygon, "outerBoundaryIs"), *_kml_rings(polygon, "innerBoundaryIs")])
        for polygon in element.iterfind(".//{*}Polygon")
    ]
    _check_drawn(name, role, shapes)
    yield from (Zone(name, shape, role) for shape in shapes)


def _kml_rings(polygon: ElementTree.Element, side: str) -> Iterator[list[list[str]]]:
    for ring in polygon.iterfind(f"{{*}}{side}//{{*}}coordinates"):
        vertices = ",".join(part.strip() for part in (ring.text or "").split(",")).split()
        yield [vertex.split(",") for vertex in vertices]


def _plan_zones(plan: dict[str, Any]) -> Iterator[Zone]:
    """A plan's vertices are (latitude, longitude)."""
    for item in plan.get("mission", {}).get("items", []):
        if item.get("complexItemType") == "survey":
            yield Zone("survey", _polygon([[vertex[1::-1] for vertex in item["polygon"]]]), "survey")
    fence = plan.get("geoFence", {})
    for part in [*fence.get("polygons", []), *fence.get("circles", []), *([fence] if fence.get("polygon") else [])]:
        role = "fence" if part.get("inclusion", True) else "exclusion"
        if "circle" in part:
            (latitude, longitude), bearings = part["circle"]["center"][:2], np.arange(0.0, 360, 2)
            # The polygon errs on the safe side of the circle.
            radius_m = part["circle"]["radius"] / (1 if role == "fence" else np.cos(np.radians(1)))
            spokes: Any = np.broadcast_arrays(longitude, latitude, bearings, radius_m)
            yield Zone(role, shapely.Polygon(np.column_stack(pyproj.Geod(ellps="WGS84").fwd(*spokes)[:2])), role)
        else:
            yield Zone(role, _polygon([[vertex[1::-1] for vertex in part["polygon"]]]), role)
