"""What a client reads: the report, its figures, and the change between two surveys."""

import csv
import dataclasses
import html
import json
import re
import subprocess

import numpy as np
import pytest
import rasterio
from playwright.sync_api import sync_playwright
from pyproj import Transformer

from beds import Bed, bowl, silt
from brokers import wait_for
from fieldswarm import Area, simulate
from fieldswarm.area.grid import free_centres
from fieldswarm.cli import main
from fieldswarm.config.mission import SensorTable
from fieldswarm.desktop.formats.areas import read_grid
from fieldswarm.desktop.report.writing import write_run
from fieldswarm.desktop.runs.quantities import measure_map
from fieldswarm.desktop.runs.result import Result
from fieldswarm.mapping.map_estimate import MapEstimate
from fleets import running
from missions import scenario
from surveys import lanes


def words(folder):
    return html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", (folder / "report.html").read_text(), flags=re.S))


def summary(folder):
    return json.loads((folder / "summary.json").read_text())


def mapped(folder, name, header, columns, *options):
    np.savetxt(folder / f"{name}.csv", np.column_stack(columns), "%.12g", ",", header=header, comments="")
    assert main(["map", str(folder / f"{name}.csv"), "--out", str(folder / name), *map(str, options)]) == 0
    return folder / name


@pytest.fixture(scope="module")
def cone(tmp_path_factory):
    """A dated survey of a pond 100 m wide, whose bed falls evenly to 10 ft in the middle."""
    folder = tmp_path_factory.mktemp("cone")
    points = lanes(25, 60)
    points = points[np.hypot(*(points - 50).T) < 45]
    degrees = Transformer.from_crs(32615, 4326, always_xy=True).transform
    shore = 50 + 50j + 50 * np.exp(2j * np.pi * np.arange(201) / 200)
    outline = np.column_stack(degrees(shore.real + 556_000, shore.imag + 5_261_000)).round(9).tolist()
    (folder / "pond.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [outline]}))
    longitude, latitude = degrees(*(points + np.array([556_000, 5_261_000])).T)
    depths = 10 - np.hypot(*(points - 50).T) / 5 + np.random.default_rng(0).normal(0, 0.02, len(points))
    columns = 1748959170 + np.arange(len(points)), latitude, longitude, depths
    options = (
        "--area",
        folder / "pond.geojson",
        "--shoreline",
        "--crs",
        "EPSG:26791",
        "--interval",
        2.5,
        "--threshold",
        5,
    )
    return mapped(folder, "cone", "time,lat,lon,depth_ft", columns, *options)


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory):
    faults = [{"kind": "loss", "robot": 2, "at_s": 20}, {"kind": "offset", "robot": 3, "value": 2.0}]
    folder = tmp_path_factory.mktemp("rehearsal")
    case = scenario(
        mission={"duration_s": 300, "method": "adaptive"}, sensor={"name": "depth", "unit": "m"}, faults=faults
    )
    return simulate(case, out=folder), folder


def test_a_report_opens_with_when_where_and_the_answer(cone):
    text = words(cone)
    deepest = summary(cone)["highest"]
    assert np.hypot(deepest["x_m"] - 556_050, deepest["y_m"] - 5_261_050) < 2 and len(summary(cone)["peaks"]) == 1
    order = [
        "3 June 2025, 13:59",
        "47.500",
        "Volume",
        "Deepest",
        "contours every 2.5 ft",
        "19 in 20",
        "Stage and",
        "Appendix",
    ]
    places = [text.index(phrase) for phrase in order]
    assert places == sorted(places) and "Rehears" not in text
    assert re.search(r"Sensor noise\s+0\.0\d+ ft\s+The scatter", text)


def test_volume_and_storage_are_in_metres_and_within_their_bounds(cone):
    whole = summary(cone)
    assert whole["area_m2"] == pytest.approx(np.pi * 50**2, rel=0.002)
    rows = list(csv.DictReader((cone / "stage_storage.csv").read_text().splitlines()))
    half = {key: float(cell) for key, cell in next(row for row in rows if row["level"] == "5").items()}
    assert half["area_m2"] == pytest.approx(np.pi * 25**2, abs=3 * half["area_deviation_m2"])
    for found, radius_m in ((whole, 50), (half, 25)):
        true_m3 = np.pi * radius_m**2 * (radius_m / 5 * 0.3048) / 3
        assert abs(found["volume_m3"] - true_m3) < 3 * found["volume_deviation_m3"] < 0.03 * true_m3


def test_the_geotiff_and_xyz_are_in_the_clients_feet(cone):
    x, y = Transformer.from_crs(32615, 26791, always_xy=True).transform(556_075, 5_261_050)
    with rasterio.open(cone / "map.tif") as file:
        assert file.crs.to_epsg() == 26791 and next(file.sample([(x, y)]))[0] == pytest.approx(5, abs=0.1)
    xyz = np.loadtxt(cone / "map.xyz")
    assert xyz[np.hypot(*(xyz[:, :2] - (x, y)).T).argmin(), 2] == pytest.approx(5, abs=0.1)
    levels = {line["properties"]["value"] for line in json.loads((cone / "contours.geojson").read_text())["features"]}
    assert {2.5, 5, 7.5} <= levels <= {0, 2.5, 5, 7.5, 10}


def test_any_field_has_its_peaks_and_the_area_above_a_threshold(tmp_path):
    points = lanes(30, 60)
    gas = sum(top * np.exp(-((points - at) ** 2).sum(1) / 200) for top, at in ((8, (30, 30)), (4, (70, 70))))
    gas += np.random.default_rng(0).normal(0, 0.03, len(gas))
    folder = mapped(tmp_path, "gas", "x_m,y_m,gas_ppm", [points, gas], "--threshold", 4.4)
    found = summary(folder)
    np.testing.assert_allclose(
        [[peak[key] for key in ("x_m", "y_m", "value")] for peak in found["peaks"][:2]],
        [(30, 30, 8), (70, 70, 4)],
        atol=1,
    )
    (row,) = (row for row in found["areas_above"] if row["level"] == 4.4)
    assert abs(row["area_m2"] - 200 * np.pi * np.log(8 / 4.4)) < 3 * row["area_deviation_m2"] < 30
    assert found["duration_s"] is None and "volume_m3" not in found
    assert re.search(r"Undated.* 1,800 samples from 1 source\.", words(folder))


def test_two_logs_a_week_apart_last_as_long_as_both_and_one_can_be_trusted(tmp_path):
    for day, across in ((0, False), (7, True)):
        points = lanes(10, 30, across)
        rows = np.c_[1748959170 + 86_400 * day + np.arange(300), points, 5 + points[:, 0] / 50 + day / 7]
        rows[:, 3] += np.random.default_rng(day).normal(0, 0.02, 300)
        np.savetxt(tmp_path / f"{day}.csv", rows, "%.3f", ",", header="time,x_m,y_m,depth_m", comments="")
    assert (
        main(["map", str(tmp_path / "0.csv"), str(tmp_path / "7.csv"), "--trust", "7.csv", "--out", str(tmp_path)]) == 0
    )
    assert summary(tmp_path)["duration_s"] == 2 * 299 and "3 June 2025, 13:59 to 10 June 2025" in words(tmp_path)
    assert read_grid(tmp_path / "map.asc").at(np.array([50.0, 50.0])) == pytest.approx(7, abs=0.05)


def test_a_lost_robot_is_named_first_and_an_offset_is_explained(rehearsal):
    text = words(rehearsal[1])
    assert text.index("robot-2 was lost") < text.index("Volume") and "last place of a lost robot" in text
    assert re.search(r"robot-2\s+[12]\d\s", text) and re.search(r"Offset of robot-3\s+\S+ m\s+By this much", text)
    assert [robot["home"] for robot in summary(rehearsal[1])["robots"].values()] == [True, False, True]


def test_a_stranded_robot_is_a_warning_and_a_rehearsals_map_stays_a_rehearsal(rehearsal, tmp_path):
    run, folder = rehearsal
    cut = dataclasses.replace(
        run, tracks=run.tracks.select(run.tracks.times_s < 40), robots={"robot-1": {}}, warnings=()
    )
    assert re.match(
        r"robot-1 did not come home.* m from its start", write_run(cut, tmp_path / "cut", report=False)["warnings"][0]
    )
    assert main(["map", str(folder), "--out", str(tmp_path / "again")]) == 0
    assert "Rehearsal" in words(tmp_path / "again")


def test_a_rehearsal_says_so_on_every_a4_page_and_nothing_is_clipped_on_a_phone(rehearsal, program, tmp_path):
    with sync_playwright() as playwright:
        page = playwright.chromium.launch(
            executable_path=program("chromium"), args=["--disable-background-networking"]
        ).new_page()
        page.goto((rehearsal[1] / "report.html").as_uri())
        assert page.locator(".chart svg").bounding_box()["width"] > 900
        page.pdf(path=tmp_path / "a.pdf", prefer_css_page_size=True)
        page.set_viewport_size({"width": 360, "height": 700})
        assert (
            page.evaluate(
                "Math.max(...[...document.querySelectorAll('td, svg, dd')].map(e => e.getBoundingClientRect().right))"
            )
            <= 360
        )
        headings = page.locator("h2, h3, figcaption").all_inner_texts()
    sheets = subprocess.check_output([program("pdftotext"), "-raw", tmp_path / "a.pdf", "-"], text=True).split("\f")[
        :-1
    ]
    assert 2 <= len(sheets) <= 4 and all("Rehearsal:asimulatedworld" in re.sub(r"\s", "", sheet) for sheet in sheets)
    ends = [[line for line in sheet.splitlines() if not re.match(r"\d of \d|Rehearsal", line)][-1] for sheet in sheets]
    assert not set(ends) & set(headings)


def test_the_report_of_a_fleet_of_real_daemons(mosquitto, tmp_path):
    case = scenario(mission={"duration_s": 3000}, sensor={"name": "depth", "unit": "m", "period_s": 0.1})
    with running(case, [mosquitto], tmp_path, 5) as (_, _, console):
        wait_for(lambda: all(status.samples_held > 150 for status in console.statuses.values()), 60)
        assert main(["mission", "stop", "--broker", mosquitto]) == 0
        assert main(["mission", "export", "--broker", mosquitto, "--out", str(tmp_path / "run")]) == 0
    text = words(tmp_path / "run")
    found = summary(tmp_path / "run")
    assert f"{found['samples']:,} samples from 3 robots" in text and "Volume" in text and "Rehears" not in text
    assert (
        re.search(r"\d+ \w+ 20\d\d, \d\d:\d\d to", text)
        and found["warnings"]
        and all(warning in text for warning in found["warnings"])
    )


def test_without_an_outline_the_volume_is_said_not_to_be_the_lakes(cone, tmp_path, capsys):
    points = lanes(10, 30)
    first = mapped(tmp_path, "open", "x_m,y_m,depth_m", [points, 5 + points[:, 0] / 50], "--name", "<b>Mill Pond")
    assert main(["map", str(first), "--out", str(tmp_path / "again")]) == 0
    said = capsys.readouterr().out
    assert said.count("is not the lake's volume") == 2 and "Volume:" not in said
    for folder in (first, tmp_path / "again"):
        assert not summary(folder)["outline_given"] and summary(folder)["volume_m3"] > 0
        assert re.search(r"<b>Mill Pond: survey of depth.*Volume\s+Not known", words(folder), re.S)
    assert main(["map", str(cone), "--out", str(tmp_path / "cone")]) == 0
    assert "Volume:" in capsys.readouterr().out and summary(tmp_path / "cone")["outline_given"]


def test_every_peak_is_listed_up_to_a_limit_that_is_reported(tmp_path, monkeypatch):
    points = lanes(50, 100)
    places = np.array([(x, y) for x in (15, 38, 62, 85) for y in (20, 50, 80)])
    gas = np.exp(-((points[:, None] - places) ** 2).sum(2) / 40) @ np.linspace(10, 3, len(places))
    gas += np.random.default_rng(0).normal(0, 0.03, len(gas))
    found = summary(mapped(tmp_path, "all", "x_m,y_m,gas_ppm", [points, gas]))
    np.testing.assert_allclose([(peak["x_m"], peak["y_m"]) for peak in found["peaks"][:12]], places, atol=1)
    assert all(peak["value"] < 0.5 for peak in found["peaks"][12:])
    monkeypatch.setattr("fieldswarm.desktop.runs.quantities._MOST_PEAKS", 4)
    cut = summary(mapped(tmp_path, "cut", "x_m,y_m,gas_ppm", [points, gas]))
    assert cut["peaks"] == found["peaks"][:4] and cut["peaks_found"] == len(found["peaks"])
    assert any("only the 4 greatest" in warning for warning in cut["warnings"])


def test_extremes_and_peaks_are_on_surveyed_ground():
    cells = Area(np.ones((20, 20), bool), (0.0, 0.0), 1.0)
    x_m = free_centres(cells)[:, 0]
    estimate = MapEstimate(1 + x_m, np.full(len(x_m), 0.1), surveyed=(x_m > 5) & (x_m < 10))
    found = measure_map(Result(estimate, cells), SensorTable(name="depth", period_s=1), [])
    assert [spot["x_m"] for spot in (found["lowest"], found["highest"], *found["peaks"])] == [5.5, 9.5, 9.5]


@pytest.fixture(scope="module")
def surveys(tmp_path_factory):
    folder = tmp_path_factory.mktemp("surveys")
    bed = Bed(bowl(3))
    silted = Bed(silt(bed.grid, 3))
    for name, run in (
        ("first", bed.survey(0, 24)),
        ("again", bed.survey(1, 24, 0.4)),
        ("silted", silted.survey(2, 24, -0.2)),
        ("sparse", bed.survey(0, 10)),
        ("sparse again", bed.survey(1, 10, 0.4)),
    ):
        write_run(run, folder / name, report=False)
    return folder, bed.volume_m3() - silted.volume_m3()


def test_diff_tells_silt_from_a_change_of_level_and_says_where_and_how_thick(surveys, tmp_path, capsys):
    folder, silt_m3 = surveys
    assert main(["diff", str(folder / "again"), str(folder / "silted"), "--out", str(tmp_path)]) == 0
    found = summary(tmp_path)
    assert found["volume_lost_m3"] == pytest.approx(silt_m3, rel=0.1) and found["volume_gained_m3"] == 0
    assert (
        found["level_change"] == pytest.approx(-0.6, abs=0.02)
        and np.nanmin(read_grid(tmp_path / "significant.asc").values) == -1
    )
    said = capsys.readouterr().out
    assert "of water was lost" in said and "lower the second time" in words(tmp_path)

    (change,) = found["changes"]
    mound = dataclasses.replace(bowl(3), values=silt(bowl(3), 3).values - bowl(3).values)
    thickest = np.nanmin(mound.values)
    assert mound.at(np.array([change["x_m"], change["y_m"]])) < 0.9 * thickest
    assert change["largest_change"] == pytest.approx(thickest, rel=0.15)
    assert change["volume_m3"] == pytest.approx(-found["volume_lost_m3"]) and change["area_m2"] == found["decreased_m2"]
    assert np.nanmedian(read_grid(tmp_path / "detectable.asc").values) == pytest.approx(found["detectable_change"])
    for text in (said, words(tmp_path)):
        assert re.search(r"At x [\d.]+, y [\d.]+, the bed rose by .* over .* m²", text) and "the least that" in text


def test_diff_finds_nothing_between_two_surveys_of_one_bed(surveys, tmp_path):
    assert main(["diff", str(surveys[0] / "first"), str(surveys[0] / "again"), "--out", str(tmp_path)]) == 0
    assert not summary(tmp_path)["significant"] and "No significant change" in words(tmp_path)


def test_diff_refuses_surveys_of_two_sites(surveys, cone, tmp_path, capsys):
    assert main(["diff", str(surveys[0] / "first"), str(cone), "--out", str(tmp_path / "out")]) == 2
    assert "do not overlap" in capsys.readouterr().err and not (tmp_path / "out").exists()


@pytest.mark.parametrize(("level", "warned"), [("0.4", False), ("-0.4", True)])
def test_diff_warns_of_a_level_with_the_wrong_sign(surveys, tmp_path, level, warned):
    folders = [str(surveys[0] / name) for name in ("sparse", "sparse again")]
    assert main(["diff", *folders, "--level", level, "--out", str(tmp_path)]) == 0
    assert ("its sign is wrong" in words(tmp_path)) == summary(tmp_path)["significant"] == warned


def test_diff_warns_of_the_wrong_order_and_gives_degrees(tmp_path, monkeypatch):
    monkeypatch.setattr("fieldswarm.desktop.formats.extent._CELLS", 70)  # a finer map only takes longer
    for name, day, across in (("spring", 0, False), ("autumn", 150, True)):
        points = lanes(12, 60, across)
        depths = 5 + points[:, 0] / 50 - 0.5 * across * (np.hypot(*(points - 40).T) < 15)
        depths += np.random.default_rng(day).normal(0, 0.02, len(points))
        times_s = 1748959170 + 86_400 * day + np.arange(len(points))
        columns = [times_s, 50 + points[:, 1] / 111_200, 10 + points[:, 0] / 71_700, depths]
        mapped(tmp_path, name, "time,lat,lon,depth_m", columns)
    for order in (("spring", "autumn"), ("autumn", "spring")):
        out = tmp_path / f"from {order[0]}"
        assert main(["diff", *(str(tmp_path / name) for name in order), "--out", str(out)]) == 0
        assert ("wrong order" in words(out)) == (order[0] == "autumn")
        (change,) = summary(out)["changes"]
        assert (change["latitude"], change["longitude"]) == pytest.approx((50.00036, 10.00056), abs=4e-5)


def test_the_shallowest_is_at_a_sounding():
    cells = Area.rectangle(100, 100)
    points = free_centres(cells)
    estimate = MapEstimate(1 + points[:, 0] / 10, np.full(len(points), 0.1))
    soundings = np.array([[20.0, 50.0], [70.0, 50.0], [-5.0, 50.0]])  # the last is outside the area
    found = measure_map(Result(estimate, cells), SensorTable(name="depth", period_s=1), [], soundings)
    assert [found[key]["value"] for key in ("lowest", "highest")] == pytest.approx([3, 8], abs=0.1)
    assert found["peaks"] == [found["highest"]]
