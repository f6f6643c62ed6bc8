"""The layers of GIS files, read without the network.

GDAL chooses its reader by a file's content, whatever the ending, and some readers fetch what a file points to. So it is
handed only a private copy, of content that has been seen to be what its ending says.
"""

import json
import posixpath
import re
import warnings
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any, NamedTuple
from xml.etree import ElementTree

import numpy as np
import pyproj
import shapely

from fieldswarm.desktop.formats.rasters import warn_of_datum
from fieldswarm.desktop.formats.tables import ColumnName, InputTable
from fieldswarm.desktop.formats.text import MAX_LOG_BYTES, read_text
from fieldswarm.errors import InputError

_SIGNATURES = {
    ".shp": rb"\A\0\0\x27\x0a",
    ".gpkg": rb"\ASQLite format 3",
    ".fgb": rb"\Afgb",
    ".gpx": rb"<gpx\b",
    ".gml": rb"[<:](pos|posList|coordinates|coord)\b",
}
_SIDECARS = (".shx", ".dbf", ".prj", ".cpg", ".xsd", ".gpkg-wal")
_JSON = (".geojson", ".json")
_KML = (".kml", ".kmz")


class GisLayer(NamedTuple):
    name: str
    shapes: Any  # an array of shapely's, in longitude and latitude if the file says where they lie
    is_placed: bool
    fields: dict[str, Any]  # an array for each attribute


@contextmanager
def explained(path: Path, kind: str) -> Iterator[None]:
    """Turns whatever the libraries raise for a damaged file into the user's error."""
    try:
        yield
    except InputError:
        raise
    except KeyError as error:
        raise InputError(f"{path}: `{error.args[0]}` is missing; export the file again") from error
    except (
        ValueError, TypeError, LookupError, AttributeError, RuntimeError, OverflowError, EOFError, OSError,
        ElementTree.ParseError, zipfile.BadZipFile, zlib.error, shapely.errors.ShapelyError,
    ) as error:  # fmt: skip
        cause = re.sub(r"; It might help.*|'[^']*[/\\][^']*' ", "", str(error))
        raise InputError(f"{path}: cannot be read as {kind} ({cause}); export the file again") from error


def read_layers(path: Path, max_bytes: int) -> list[GisLayer]:
    suffix = path.suffix.lower()
    if suffix in _JSON:
        return _layers(path, json.dumps(json.loads(read_text(path, max_bytes), object_hook=_checked)).encode())
    if suffix in _KML:
        return _layers(path, _flat_kml(path, max_bytes))
    with TemporaryDirectory() as folder:
        if suffix == ".zip":
            return [
                layer for file in _unpacked(path, Path(folder), max_bytes) for layer in read_layers(file, max_bytes)
            ]
        if not re.search(_SIGNATURES[suffix], path.read_bytes()):
            raise ValueError(f"its content is not that of a {suffix} file")
        for file in path.parent.iterdir():
            if file.stem == path.stem and file.suffix.lower() in (suffix, *_SIDECARS):
                Path(folder, f"copy{file.suffix.lower()}").write_bytes(file.read_bytes())
        layers = _layers(path, Path(folder, f"copy{suffix}"))
    return layers if len(layers) > 1 else [layer._replace(name=path.stem) for layer in layers]


def read_points(path: Path) -> InputTable:
    """A file's one layer of points, as a table whose lines count them."""
    with explained(path, "a layer of points"):
        layers = [
            layer for layer in read_layers(path, MAX_LOG_BYTES) if (shapely.get_dimensions(layer.shapes) == 0).any()
        ]
    if len(layers) != 1:
        found = f"points in the layers {', '.join(layer.name for layer in layers)}" if layers else "no points"
        raise InputError(f"{path}: it holds {found}; export the samples as one layer of points")
    _, shapes, is_placed, fields = layers[0]
    points = np.where(shapely.get_num_coordinates(shapes) == 1, shapely.get_geometry(shapes, 0), None)
    axes = ("longitude", "latitude") if is_placed else ("x", "y")
    # An attribute that repeats the place may be of another system, or from before an edit.
    columns = {name: cells for name, cells in fields.items() if not any(map(ColumnName.of(name).mentions, axes))}
    columns = {
        name: np.array(["" if cell is None or cell != cell else str(cell) for cell in cells], object)
        for name, cells in columns.items()
    }
    columns |= {axes[0]: shapely.get_x(points), axes[1]: shapely.get_y(points)}
    if np.nan_to_num(heights := shapely.get_z(points)).any():
        columns["z"] = heights
    return InputTable(path, list(map(ColumnName.of, columns)), list(columns.values()), np.arange(len(shapes)) + 1)


def _unpacked(path: Path, folder: Path, max_bytes: int) -> list[Path]:
    with zipfile.ZipFile(path) as archive:
        if sum(entry.file_size for entry in archive.infolist()) > max_bytes:
            raise ValueError(f"unpacked, it is larger than {max_bytes // 10**6} MB")
        archive.extractall(folder)
    # macOS adds a hidden file beside each real one.
    files = sorted(file for file in folder.rglob("[!.]*") if file.suffix.lower() in (*_SIGNATURES, ".geojson", *_KML))
    if not files:
        raise ValueError("it holds no shapefile or other GIS file")
    return files


def _layers(path: Path, source: Path | bytes) -> list[GisLayer]:
    import pyogrio.raw

    pyogrio.set_gdal_config_options({"GML_DOWNLOAD_SCHEMA": False, "GML_DOWNLOAD_WFS_SCHEMA": False})
    with warnings.catch_warnings(action="ignore"):
        names = pyogrio.list_layers(source)[:, 0]
        contents = [pyogrio.raw.read(source, layer=at, datetime_as_string=True) for at in range(len(names))]
    layers = []
    for name, (meta, _, geometries, fields) in zip(names, contents, strict=True):
        shapes = shapely.from_wkb([] if geometries is None else geometries, "fix")
        is_placed = bool(meta["crs"]) and not pyproj.CRS(meta["crs"]).is_engineering
        if is_placed and len(places := shapely.get_coordinates(shapes, include_z=True)):
            unproject = pyproj.Transformer.from_crs(meta["crs"], "EPSG:4326", always_xy=True).transform
            places[:, :2] = np.column_stack(unproject(*places.T[:2]))
            shapes = shapely.set_coordinates(shapes, places)
            warn_of_datum(path.name, meta["crs"], *places[0, :2])
        layers.append(GisLayer(name, shapes, is_placed, dict(zip(meta["fields"], fields, strict=True))))
    return layers


def _checked(content: dict[str, Any]) -> dict[str, Any]:
    """GDAL would fetch a linked coordinate system, and silently drop a misspelt feature or a damaged ring."""

    def numbers(part: Any) -> Any:
        if isinstance(part, list):
            return list(map(numbers, part))
        if part is None or not np.isfinite(float(part)):
            raise ValueError("a vertex has no number")
        return float(part)

    if isinstance(crs := content.get("crs"), dict) and str(crs.get("type")).lower().startswith(("link", "url")):
        raise ValueError("its `crs` is a link, which is never followed; use WGS 84, or name the system")
    if {"type", "geometry", "properties"} <= content.keys() and content["type"] != "Feature":
        raise ValueError(f"a feature's type is `{content['type']}`, and must be `Feature`")
    if {"type", "coordinates"} <= content.keys():
        content["coordinates"] = numbers(content["coordinates"])
    return content


def _flat_kml(path: Path, max_bytes: int) -> bytes:
    """Every placemark of a document and of those that it links to, in a layer named after all the folders around it.

    GDAL would forget a folder's parents, skip a link in silence, and misread a space after a comma.
    """
    folder: Any = path.parent
    documents = [path.name]
    if path.suffix.lower() == ".kmz":
        folder = zipfile.Path(path)
        entries = [entry for entry in folder.root.infolist() if entry.filename.lower().endswith(".kml")]
        if not 0 < sum(entry.file_size for entry in entries) <= max_bytes:
            raise ValueError(f"it holds no KML document under {max_bytes // 10**6} MB")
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
        for ring in root.findall(".//Placemark/LinearRing") + root.findall(".//MultiGeometry/LinearRing"):
            ring.tag = "LineString"  # GDAL has no way to hand on a ring that bounds no polygon
        return root

    gather(parsed(documents[0]), "", documents[0])
    return bytes(ElementTree.tostring(flat))
