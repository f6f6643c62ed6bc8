import json
import math
import re
import threading
import warnings
import zipfile
from http.server import BaseHTTPRequestHandler, HTTPServer

import msgspec
import numpy as np
import pytest
import rasterio
import shapely
from PIL import Image
from pyproj import Geod, Transformer

from fieldswarm import Area, InputError
from fieldswarm.area.frame import Frame, utm_crs
from fieldswarm.desktop.formats.areas import read_area, read_grid
from fieldswarm.desktop.formats.boundary import read_keep_out, without
from fieldswarm.desktop.formats.rasters import metric_crs, warn_of_datum
from fieldswarm.errors import InputWarning

GRID = "ncols 3\nnrows 2\nxllcorner 10\nyllcorner 20\ncellsize 0.5\nNODATA_value -9999\n1.5 2 -9999\n4 5 6\n"


def ring(west, south, east, north):
    """In thousandths of a degree from 10 E, 50 N."""
    corners = [(west, south), (east, south), (east, north), (west, north), (west, south)]
    return [[10 + x / 1000, 50 + y / 1000] for x, y in corners]


def is_free(area, x, y):
    return bool(area.contains(area.frame.points(np.array([10 + x / 1000, 50 + y / 1000]))))


def saved(path, text):
    path.write_text(text)
    return path


def geojson(folder, *features):
    features = [
        {"type": "Feature", "properties": properties, "geometry": {"type": "Polygon", "coordinates": rings}}
        for properties, *rings in features
    ]
    return saved(folder / "site.geojson", json.dumps({"type": "FeatureCollection", "features": features}))


def placemark(name, outline):
    vertices = " ".join(f"{x}, {y},0" for x, y in outline)
    polygon = f"<outerBoundaryIs><LinearRing><coordinates>{vertices}</coordinates></LinearRing></outerBoundaryIs>"
    return f"<Placemark><name>{name}</name><Polygon>{polygon}</Polygon></Placemark>"


@pytest.mark.parametrize(
    "text",
    [
        GRID,
        "\ufeff" + GRID.upper().replace("\n", "\r\n\r\n"),
        GRID.replace(".", ","),
        GRID.replace("xllcorner 10", "xllcenter 10.25").replace("yllcorner 20", "yllcenter 20.25"),
        GRID.replace("-9999", "nan"),
    ],
)
def test_an_ascii_grid_in_any_spelling(tmp_path, text):
    grid = read_grid(saved(tmp_path / "GRID.ASC", text))
    np.testing.assert_array_equal(grid.values, [[4, 5, 6], [1.5, 2, np.nan]])
    assert (grid.origin, grid.cell_m) == ((10, 20), 0.5)


@pytest.mark.parametrize(
    ("name", "text", "cause"),
    [
        ("a.asc", GRID[:-3], "cut short"),
        ("a.asc", GRID.replace("cellsize 0.5\n", ""), "cellsize"),
        ("a.asc", GRID.replace("0.5", "0.0001"), "degrees"),
        ("a.asc", GRID.replace("ncols 3", "ncols 3e9"), "crop"),
        ("a.asc", GRID.replace(" 5 ", " five "), "five"),
        ("a.tif", "text", "GeoTIFF"),
        ("a.yaml", "image: a.pgm\norigin: [0, 0, 0]", "resolution"),
        ("a.geojson", '{"type": "Point", "coordinates": [1, 2]}', "no polygon"),
        ("a.geojson", '{"type": "Polygon", "coordinates": [[[5e5, 6e6], [6e5, 6e6], [6e5, 7e6]]]}', "longitude"),
        ("a.geojson", '{"type": "Polygon", "coordinates": [[[null, 1], [2, 1], [2, 2]]]}', "no number"),
        ("a.geojson", '{"type": "Polygon", "coordinates": [[[NaN, 1], [2, 1], [2, 2]]]}', "no number"),
        ("a.geojson", '{"features": [{"type": "feature", "properties": {}, "geometry": null}]}', "must be `Feature`"),
        ("a.geojson", "[" * 100_000, "boundary"),
        ("a.kml", "<kml>", "line 1"),
        ("a.kmz", "text", "zip"),
        ("a.shp", "", "boundary"),
        ("a.doc", "", "geojson"),
        ("a.kml", "<kml><NetworkLink><Link><href>rocks.kml</href></Link></NetworkLink></kml>", "links to `rocks.kml`"),
        ("a.txt", "QGC WPL 110\n0 0 0 5002 3 0 0 0 50 10 0 0", "3 vertices"),
    ],
    ids=lambda value: value[:12],
)
def test_a_bad_file_is_named_with_its_cause(tmp_path, name, text, cause):
    with pytest.raises(InputError, match=f"{name}: .*{cause}"):
        read_area(saved(tmp_path / name, text))


@pytest.mark.parametrize("crs", ["EPSG:32632", "EPSG:4326", "EPSG:3857"])
def test_a_geotiff_in_any_projection_gets_true_metres(tmp_path, crs):
    (west, east), (south, north) = Transformer.from_crs(4326, crs, always_xy=True).transform((10, 10.004), (50, 50.002))
    placing = rasterio.Affine((east - west) / 40, 0, west, 0, (south - north) / 40, north)
    values = np.ones((40, 40), np.int16)
    values[:20, :20] = -1
    with rasterio.open(tmp_path / "a.tif", "w", "GTiff", 40, 40, 1, crs, placing, "int16", nodata=-1) as file:
        file.write(values, 1)
    area = read_area(tmp_path / "a.tif")
    assert area.free_m2 == pytest.approx(0.75 * 286.8 * 222.5, rel=0.04)
    assert [is_free(area, 1, 1.5), is_free(area, 3, 1.5), is_free(area, 1, 0.5)] == [False, True, True]


@pytest.mark.parametrize(("yaw_rad", "free_point"), [(0, (1.5, 3.5)), (math.pi / 2, (-0.5, 2.5))])
def test_an_occupancy_map_is_placed_and_its_unknown_cells_are_not_free(tmp_path, yaw_rad, free_point):
    Image.fromarray(np.array([[254, 205, 0], [0, 0, 205]], np.uint8)).save(tmp_path / "map.pgm")
    text = f"image: /gone/map.pgm\nresolution: 1\norigin: [1, 2, {yaw_rad}]\nfree_thresh: 0.25\nnegate: 0\n"
    area = read_area(saved(tmp_path / "map.yaml", text))
    np.testing.assert_allclose(area.centres(np.argwhere(area.free)), [free_point], atol=1e-9)


@pytest.mark.parametrize("label", [{"name": "Keep-out: rocks"}, {"Exclusion": True}, {"inclusion": False}])
def test_holes_and_exclusion_zones_however_thin(tmp_path, label):
    area = read_area(geojson(tmp_path, ({}, ring(0, 0, 4, 4), ring(1, 1, 2, 2)), (label, ring(3, -1, 3.0001, 2))))
    assert [is_free(area, *place) for place in [(0.5, 0.5), (1.5, 1.5), (3.00005, 1), (3, 3)]] == [1, 0, 0, 1]


def test_an_unlabelled_polygon_inside_another_is_asked_about(tmp_path):
    path = geojson(tmp_path, ({"name": "Lake"}, ring(0, 0, 4, 4)), ({"name": "Island"}, ring(1, 1, 2, 2)))
    with pytest.raises(InputError, match="`Island` lies inside `Lake`"):
        read_area(path)
    assert not is_free(Area.load(f"{path}#island"), 3, 3)


def test_an_outline_that_crosses_itself_is_refused(tmp_path):
    with pytest.raises(InputError, match="crosses itself"):
        read_area(geojson(tmp_path, ({}, [ring(0, 0, 4, 4)[corner] for corner in (0, 2, 1, 3, 0)])))


def test_a_kmz_with_a_folder_of_exclusion_zones(tmp_path):
    zones = (
        f"{placemark('Pond', ring(0, 0, 4, 4))}<Folder><name>No-go</name>{placemark('a', ring(1, 1, 2, 2))}</Folder>"
    )
    with zipfile.ZipFile(tmp_path / "a.kmz", "w") as archive:
        archive.writestr("doc.kml", f'<kml xmlns="http://www.opengis.net/kml/2.2"><Document>{zones}</Document></kml>')
    area = read_area(tmp_path / "a.kmz")
    assert is_free(area, 3, 3) and not is_free(area, 1.5, 1.5)


def test_a_plan_is_its_survey_within_its_fences(tmp_path):
    survey, fence = ([vertex[::-1] for vertex in ring(*box)[:4]] for box in [(0, 0, 4, 4), (-1, -1, 3, 5)])
    circle = {"inclusion": False, "circle": {"center": [50.001, 10.001], "radius": 20}}
    plan = {
        "fileType": "Plan",
        "mission": {"items": [{"complexItemType": "survey", "polygon": survey}]},
        "geoFence": {"polygons": [{"inclusion": True, "polygon": fence}], "circles": [circle]},
    }
    area = read_area(saved(tmp_path / "a.plan", json.dumps(plan)))
    assert [is_free(area, *place) for place in [(1, 1.17), (1, 1.22), (3.5, 2), (-0.5, 2)]] == [0, 1, 0, 0]


@pytest.mark.parametrize(("longitude", "latitude"), [(10, 50), (-93.7, -35), (179.999, 70), (0, 0)])
def test_a_frame_agrees_with_the_real_projection(longitude, latitude):
    crs = utm_crs(longitude, latitude)
    project = Transformer.from_crs(4326, crs, always_xy=True).transform
    corner = project(longitude, latitude)
    frame = msgspec.json.decode(msgspec.json.encode(Frame.fit(crs, corner, (20_000, 20_000))), type=Frame)
    points = corner + np.random.default_rng(0).uniform(0, 20_000, (50, 2))
    degrees = np.column_stack(project(*points.T, direction="INVERSE"))
    np.testing.assert_allclose(frame.points(degrees), points, atol=0.002, rtol=0)
    np.testing.assert_allclose(frame.degrees(points), degrees, atol=1e-7, rtol=0)
    east_m, north_m = project(*Geod(ellps="WGS84").fwd(*degrees[0], 30, 1)[:2]) - points[0]
    assert frame.project(*degrees[0], 30)[2] == pytest.approx(math.atan2(north_m, east_m), abs=1e-4)


def test_real_files(shared):
    files = shared / "data/user-files"
    maps = shared / "data/maps"
    assert [Area.load(path).free.sum() for path in sorted(maps.glob("tb3_sandbox/*.yaml"))] == [7903, 7903]
    assert all(Area.load(path).free_m2 > 10 for path in maps.glob("*/*.yaml"))
    tiff = read_grid(files / "lake227_depth.tif")
    grid = read_grid(shared / "data/fields/lake227_depth.asc")
    assert tiff.origin == grid.origin
    np.testing.assert_allclose(tiff.values, grid.values, rtol=1e-6)
    assert Area.load(files / "survey_and_geofence.plan").free_m2 == pytest.approx(150 * 150, rel=0.02)
    assert (
        Area.load(files / "polygon_with_hole.kml").free_m2 == Area.load(files / "kml_samples.kml#The Pentagon").free_m2
    )
    with pytest.raises(InputError, match="separate sites"):
        Area.load(files / "kml_samples.kml")


def test_gaps_that_the_header_does_not_name_exactly_are_not_free(tmp_path):
    rounded = GRID.replace("_value -9999", "_value -3.40282e+38").replace("-9999", "-3.4028234663852886e+38")
    profile = {"width": 3, "height": 2, "count": 1, "dtype": "float32", "transform": rasterio.Affine(1, 0, 0, 0, -1, 2)}
    with rasterio.open(tmp_path / "bare.tif", "w", **profile) as file:
        file.write(np.array([[1, 2, -9999], [4, 5, 6]], np.float32), 1)
    for path in (saved(tmp_path / "rounded.asc", rounded), tmp_path / "bare.tif"):
        assert Area.load(path).free.tolist() == [[True, True, True], [True, True, False]]


@pytest.mark.parametrize(
    ("key", "value"), [("Inclusion", 0), ("inclusion", "false"), ("obstacle", "Yes"), ("kind", "no_go_1")]
)
def test_an_attribute_marks_an_exclusion_alike_in_geojson_and_kml(tmp_path, key, value):
    site = ring(0, 0, 4, 4)
    pier = ring(3, 1, 9, 2)
    data = f'<ExtendedData><Data name="{key}"><value>{value}</value></Data></ExtendedData><Polygon>'
    kml = f"<kml>{placemark('lake', site)}{placemark('pier', pier).replace('<Polygon>', data)}</kml>"
    for path in (geojson(tmp_path, ({}, site), ({key: value}, pier)), saved(tmp_path / "site.kml", kml)):
        area = Area.load(path)
        assert [is_free(area, x, 1.5) for x in (1, 3.5, 6)] == [True, False, False]


def test_a_damaged_kmz_is_refused(tmp_path):
    with zipfile.ZipFile(path := tmp_path / "site.kmz", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("doc.kml", f"<kml>{placemark('lake', ring(0, 0, 4, 4))}</kml>")
    whole = path.read_bytes()
    path.write_bytes(whole[:37] + b"\xff" * 8 + whole[45:])
    with pytest.raises(InputError, match="export the file again"):
        Area.load(path)


@pytest.mark.parametrize("size_m", [(0, 5), (-1, 5), (math.nan, 5), (2e5, 2e5), (1e5, 0.01)])
def test_a_rectangle_beyond_the_limits_is_refused(size_m):
    with pytest.raises(InputError, match="an area of"):
        Area.rectangle(*size_m)


def test_exclusion_zones_in_inner_folders_and_linked_files_are_kept_out_of(tmp_path):
    saved(tmp_path / "obstacles.kml", f"<kml><Document>{placemark('pier', ring(3, 1, 9, 2))}</Document></kml>")
    rocks = f"<Folder><name>No-go</name><Folder><name>West</name>{placemark('a', ring(-5, 1, 1, 2))}</Folder></Folder>"
    link = "<NetworkLink><Link><href>obstacles.kml</href></Link></NetworkLink>"
    lake = placemark("lake", ring(0, 0, 4, 4))
    text = f"<kml><Document><name>Lake with exclusions</name>{lake}{rocks}{link}</Document></kml>"
    area = read_area(saved(tmp_path / "site.kml", text))
    assert [is_free(area, x, 1.5) for x in (-2, 0.5, 2, 3.5, 6)] == [0, 0, 1, 0, 0]


@pytest.mark.parametrize("name", ["site.gpkg", "site.shp"])
def test_a_gis_file_in_its_own_projection(tmp_path, name):
    import pyogrio.raw

    project = Transformer.from_crs(4326, 31467, always_xy=True).transform
    shapes = [
        shapely.transform(shapely.Polygon(ring(*box)), project, interleaved=False)
        for box in ((0, 0, 4, 4), (3, 1, 9, 2))
    ]
    kinds = [np.array(["lake", "keep out"], object)]
    pyogrio.raw.write(
        tmp_path / name, shapely.to_wkb(shapes), kinds, ["kind"], geometry_type="Polygon", crs="EPSG:31467"
    )
    area = read_area(tmp_path / name)
    assert [is_free(area, x, 1.5) for x in (-0.1, 0.1, 3.5, 6)] == [0, 1, 0, 0]
    (zone,) = read_keep_out(tmp_path / name, area)
    np.testing.assert_allclose(
        shapely.Polygon(area.frame.degrees(np.array(zone))).bounds, (10.003, 50.001, 10.009, 50.002)
    )


def test_a_walk_round_the_shore_is_an_outline_and_an_open_exclusion_line_is_refused(tmp_path):
    def gpx(*tracks):
        parts = (
            f"<trk><name>{name}</name><trkseg>"
            + "".join(f'<trkpt lat="{y}" lon="{x}"/>' for x, y in points)
            + "</trkseg></trk>"
            for name, points in tracks
        )
        return saved(tmp_path / "a.gpx", f'<gpx version="1.1">{"".join(parts)}</gpx>')

    shore = ("shore", [*ring(0, 0, 4, 4)[:4], [10, 50.0001]])
    assert is_free(read_area(gpx(shore)), 2, 2)
    with pytest.raises(InputError, match="`no-go cable` must be a polygon"):
        read_area(gpx(shore, ("no-go cable", ring(1, 1, 2, 2)[:3])))


def test_a_mission_planner_fence_with_a_circle(tmp_path):
    items = [(5000, 0, 10, 50), *((5001, 4, x, y) for x, y in ring(0, 0, 4, 4)[:4]), (5004, 20, 10.001, 50.001)]
    text = "".join(
        f"{at}\t0\t0\t{kind}\t{size}\t0\t0\t0\t{y}\t{x}\t0\t0\n" for at, (kind, size, x, y) in enumerate(items)
    )
    area = read_area(saved(tmp_path / "fence.txt", "QGC WPL 110\n" + text))
    assert [is_free(area, *place) for place in [(1, 1.17), (1, 1.22), (4.1, 2)]] == [0, 1, 0]


def test_a_nav2_mask_takes_away_its_occupied_pixels_and_not_what_they_enclose(tmp_path):
    pixels = np.full((5, 5), 205, np.uint8)
    pixels[:3, :3] = 0
    pixels[1, 1] = 255
    Image.fromarray(pixels).save(tmp_path / "mask.pgm")
    mask = saved(tmp_path / "mask.yaml", "image: mask.pgm\nresolution: 1\norigin: [1, 2, 0]\n")
    area = Area.rectangle(9, 9)
    rings = read_keep_out(mask, area)
    assert sum(shapely.Polygon(ring).area for ring in rings) == 8
    assert without(area, rings).contains(np.array([(1.5, 6.5), (2.5, 5.5), (5, 3)])).tolist() == [0, 1, 1]
    with pytest.raises(InputError, match="lies in the area"):
        read_keep_out(mask, Area.rectangle(0.5, 0.5))


def test_a_left_handed_grid_is_brought_into_utm(tmp_path):
    x, y = Transformer.from_crs(4326, 5513, always_xy=True).transform(15, 50)
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", 9, 9, 1, "EPSG:5513", rasterio.Affine(5, 0, x, 0, -5, y), "int16"
    ) as file:
        file.write(np.ones((9, 9), np.int16), 1)
    frame = read_area(tmp_path / "a.tif").frame
    assert frame.crs == "EPSG:32633" and frame.centre_deg == pytest.approx((15, 50), abs=0.001)
    assert frame.project(15, 50, 90)[2] == pytest.approx(0, abs=0.01)


def test_an_arc_info_projection_file(tmp_path):
    saved(tmp_path / "a.prj", "Projection UTM\nZone 15\nDatum NAD83\nUnits METERS\nSpheroid GRS80\nParameters\n")
    grid = GRID.replace("10\n", "450000\n").replace("20\n", "5500000\n")
    assert read_area(saved(tmp_path / "a.asc", grid)).frame.crs == "EPSG:26915"


@pytest.mark.parametrize("key", ["label", "LAKE_NAME", "See"])
def test_polygons_are_not_joined_in_silence_and_any_attribute_picks_one(tmp_path, key):
    path = geojson(tmp_path, ({key: "West Mere"}, ring(0, 0, 4, 4)), ({key: "East Mere"}, ring(4, 0, 8, 4)))
    with pytest.warns(InputWarning, match="joined into one site: " + ("1, 2" if key == "See" else "West Mere, East")):
        assert is_free(read_area(path), 6, 2)
    with warnings.catch_warnings(action="error", category=InputWarning):
        west = Area.load(f"{path}#west mere")
    assert is_free(west, 2, 2) and not is_free(west, 6, 2)


def test_of_nested_contours_the_outermost_is_advised(tmp_path):
    contours = "".join(placemark(f"{depth} m", ring(depth, depth, 9 - depth, 9 - depth)) for depth in (3, 1, 0))
    with pytest.raises(InputError, match=r"a\.kml#0 m'"):
        read_area(saved(tmp_path / "a.kml", f"<kml>{contours}</kml>"))


def test_a_placemark_that_is_a_bare_ring(tmp_path):
    text = re.sub("</?(Polygon|outerBoundaryIs)>", "", placemark("pond", ring(0, 0, 4, 4)))
    assert is_free(read_area(saved(tmp_path / "a.kml", f"<kml>{text}</kml>")), 2, 2)


def write_layer(path, box):
    import pyogrio.raw

    shapes = shapely.to_wkb([shapely.Polygon(ring(*box))])
    pyogrio.raw.write(path, shapes, [], [], geometry_type="Polygon", crs="EPSG:4326")


def test_a_zip_of_a_folder_as_a_mac_makes_it(tmp_path):
    write_layer(tmp_path / "lake.shp", (0, 0, 4, 4))
    write_layer(tmp_path / "obstacles.shp", (1, 1, 2, 2))
    files = list(tmp_path.iterdir())
    with zipfile.ZipFile(tmp_path / "SITE.ZIP", "w") as archive:
        for file in files:
            archive.write(file, f"site/GIS/{file.name.upper()}")
            archive.writestr(f"__MACOSX/site/GIS/._{file.name}", "resources")
    area = read_area(tmp_path / "SITE.ZIP")
    assert is_free(area, 3, 3) and not is_free(area, 1.5, 1.5)


@pytest.mark.parametrize("name", ["lake.shp", "lake.gpkg", "lake.gml", "lake.fgb"])
def test_a_path_with_an_exclamation_mark(tmp_path, name):
    (tmp_path / "new").mkdir()
    write_layer(tmp_path / "new" / name, (0, 0, 4, 4))
    assert is_free(read_area((tmp_path / "new").rename(tmp_path / "new!") / name), 2, 2)


@pytest.mark.parametrize("remark", ["no obstacles seen", "Obstacle-free", "not excluded", "clear of obstacles"])
def test_a_remark_that_denies_an_obstacle_makes_none(tmp_path, remark):
    assert is_free(read_area(geojson(tmp_path, ({"remark": remark}, ring(0, 0, 4, 4)))), 2, 2)


def test_a_sentence_that_may_mean_an_obstacle_is_obeyed_and_quoted(tmp_path):
    path = geojson(tmp_path, ({}, ring(0, 0, 4, 4)), ({"remark": "no buoy, but an obstacle"}, ring(3, 1, 9, 2)))
    with pytest.warns(InputWarning, match="kept out of, since it says `no buoy, but an obstacle`"):
        assert not is_free(read_area(path), 3.5, 1.5)


@pytest.fixture
def server():
    """The address of a web server of the test's own, and the requests that it has had."""
    requests = []

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            requests.append(self.path)
            self.send_error(404)

        do_HEAD = do_GET

    with HTTPServer(("127.0.0.1", 0), Handler) as listener:
        threading.Thread(target=listener.serve_forever, args=[0.01]).start()
        yield f"http://127.0.0.1:{listener.server_port}", requests
        listener.shutdown()


def test_a_linked_coordinate_system_is_not_fetched(tmp_path, server):
    address, requests = server
    link = {"type": "link", "properties": {"href": f"{address}/crs", "type": "proj4"}}
    text = json.dumps({"type": "Polygon", "coordinates": [ring(0, 0, 4, 4)], "crs": link})
    with pytest.raises(InputError, match="`crs` is a link"):
        read_area(saved(tmp_path / "a.geojson", text))
    assert requests == []


def test_a_gml_from_a_web_service_is_read_without_its_schema(tmp_path, server):
    address, requests = server
    schema = f"{address}/wfs?SERVICE=WFS&amp;VERSION=1.0.0&amp;REQUEST=DescribeFeatureType&amp;TYPENAME=a:lake"
    vertices = " ".join(f"{x},{y}" for x, y in ring(0, 0, 4, 4))
    text = f"""<wfs:FeatureCollection xmlns:wfs="http://www.opengis.net/wfs" xmlns:gml="http://www.opengis.net/gml"
        xmlns:a="urn:a" xmlns:xsi="http://www.w3.org/2001/XMLSchema-instance" xsi:schemaLocation="urn:a {schema}">
      <gml:featureMember><a:lake><a:shape><gml:Polygon srsName="EPSG:4326"><gml:outerBoundaryIs><gml:LinearRing>
        <gml:coordinates>{vertices}</gml:coordinates>
      </gml:LinearRing></gml:outerBoundaryIs></gml:Polygon></a:shape></a:lake></gml:featureMember>
    </wfs:FeatureCollection>"""
    assert is_free(read_area(saved(tmp_path / "a.gml", text)), 2, 2)
    assert requests == [] and [file.name for file in tmp_path.iterdir()] == ["a.gml"]


@pytest.mark.parametrize("ending", ["gml", "gpx", "shp", "gpkg", "fgb", "geojson", "kml", "zip", "tif"])
def test_a_virtual_layer_under_another_ending_is_not_followed(tmp_path, server, ending):
    address, requests = server
    layer = f'<OGRVRTLayer name="lake"><SrcDataSource>{address}/lake.geojson</SrcDataSource></OGRVRTLayer>'
    with pytest.raises(InputError, match=f"a.{ending}"):
        read_area(saved(tmp_path / f"a.{ending}", f"<OGRVRTDataSource>{layer}</OGRVRTDataSource>"))
    assert requests == []


def write_square(path, crs, longitude, latitude):
    x, y = Transformer.from_crs(4326, crs, always_xy=True).transform(longitude, latitude)
    with rasterio.open(path, "w", "GTiff", 9, 9, 1, crs, rasterio.Affine(5, 0, x, 0, -5, y), "int16") as file:
        file.write(np.ones((9, 9), np.int16), 1)
    return path


def test_a_projection_that_is_half_a_percent_off_is_avoided_or_named(tmp_path):
    assert [metric_crs("EPSG:25832", longitude, 50) for longitude in (12, 17)] == ["EPSG:25832", "EPSG:32633"]
    with pytest.warns(InputWarning, match=r"0\.7 % too large.*EPSG:32633"):
        assert read_area(write_square(tmp_path / "a.tif", "EPSG:25832", 17, 50)).frame.crs == "EPSG:25832"


def test_a_rough_datum_shift_is_named_and_a_close_one_is_not(tmp_path):
    with pytest.warns(InputWarning, match=r"a\.tif \(OSGB.* known only to 2 m"):
        read_area(write_square(tmp_path / "a.tif", "EPSG:27700", -2, 53))
    with warnings.catch_warnings(action="error", category=InputWarning):
        for crs in ("EPSG:25832", "EPSG:32632", "EPSG:4326", "EPSG:3857"):
            warn_of_datum("a.tif", crs, 9, 50)
