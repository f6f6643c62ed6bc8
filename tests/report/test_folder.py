import csv
import dataclasses
import json
import subprocess

import numpy as np
import pytest
from pyproj import Transformer

from fieldswarm import Area, InputError
from fieldswarm.area.frame import Frame
from fieldswarm.area.grid import Grid, free_centres, write_asc
from fieldswarm.config.mission import FleetTable, Mission, MissionTable, SensorTable
from fieldswarm.desktop.formats.areas import read_area, read_grid
from fieldswarm.desktop.formats.logs import read_earlier
from fieldswarm.desktop.report import writing
from fieldswarm.desktop.report.writing import write_run
from fieldswarm.desktop.runs.folder import new_run_folder, read_run
from fieldswarm.desktop.runs.run import Review, Run
from fieldswarm.desktop.runs.sheets import read_sheet, write_samples
from fieldswarm.desktop.viewer.playback import Playback
from fieldswarm.swarm.records import Samples

CORNER = (450_000.0, 5_504_000.0)
NAMES = ("<script>alert(1)</script>", "=1+1")


def slope(points):
    return (points - CORNER) @ (0.1, 0.03)


@pytest.fixture(scope="module")
def run():
    free = np.ones((20, 30), bool)
    free[:5, :5] = False
    area = Area(free, CORNER, 2.0, Frame.fit("EPSG:32615", CORNER, (60, 40)))
    points = free_centres(area)[::3]
    samples = Samples(np.arange(len(points), dtype=float), np.arange(len(points)) % 2, points, slope(points), NAMES)
    truth = np.full(free.shape, np.nan)
    truth[free] = slope(free_centres(area))
    mission = Mission(
        mission=MissionTable(duration_s=200, method="lawnmower"),
        fleet=FleetTable(speed_m_s=1, radius_m=0.5),
        sensor_tables=SensorTable(name=NAMES[0], unit="$\\bad{$", period_s=1),
    )
    return Run(
        mission, area, samples, samples, {name: {"lost": False} for name in NAMES}, Review(Grid(truth, CORNER, 2))
    )


@pytest.fixture(scope="module")
def folder(run, tmp_path_factory):
    folder = tmp_path_factory.mktemp("run")
    write_run(run, folder)
    return folder


def rows(path):
    with path.open() as file:
        return list(csv.DictReader(file))


def test_the_summary_gives_the_maps_real_error(run, folder):
    points = free_centres(run.area)
    error = np.sqrt(np.mean((read_grid(folder / "map.asc").at(points) - slope(points)) ** 2)) / slope(points).std()
    summary = json.loads((folder / "summary.json").read_text())
    assert summary["error"] == pytest.approx(error, rel=1e-3) and error < 0.05
    assert (summary["format"], summary["samples"]) == (1, len(run.samples))
    assert read_area(folder / "map.asc").frame.crs == "EPSG:32615"


@pytest.mark.parametrize("name", ["map.tif", "map.asc"])
def test_gdal_finds_a_samples_value_at_its_latitude_and_longitude(folder, program, name):
    sample = rows(folder / "samples.csv")[100]
    command = [
        program("gdallocationinfo"),
        "-valonly",
        "-wgs84",
        folder / name,
        sample["longitude"],
        sample["latitude"],
    ]
    assert float(subprocess.check_output(command)) == pytest.approx(float(sample["value"]), abs=0.02)


def test_contours_and_tracks_lie_where_they_belong(run, folder):
    project = Transformer.from_crs(4326, 32615, always_xy=True).transform

    def lines(name):
        for feature in json.loads((folder / name).read_text())["features"]:
            yield feature["properties"], np.column_stack(project(*np.transpose(feature["geometry"]["coordinates"])))

    misses = [np.median(slope(line)) - properties["value"] for properties, line in lines("contours.geojson")]
    assert len(misses) > 5 and np.abs(misses).max() < 0.1
    for index, (properties, line) in enumerate(lines("tracks.geojson")):
        assert properties["robot"] == NAMES[index]
        np.testing.assert_allclose(line, run.tracks.points[index::2], atol=0.005, rtol=0)


def test_names_stay_text_and_come_back_unchanged(run, folder):
    assert "<script" not in (folder / "report.html").read_text()
    assert {row["robot"] for name in ("samples", "tracks") for row in rows(folder / f"{name}.csv")} == {
        NAMES[0],
        "'=1+1",
    }
    for samples in (read_run(folder).samples, read_earlier(folder, run.area, run.mission.channels)):
        assert samples.names == NAMES
        np.testing.assert_array_equal(samples.values, run.samples.values)


def test_a_runs_samples_keep_their_unit(run, folder):
    with pytest.raises(InputError, match="the mission's in m;"):
        read_earlier(folder, run.area, [SensorTable(unit="m", period_s=1)])


def test_a_sheet_keeps_every_digit_and_any_name(tmp_path):
    values = np.array([1 / 3, -1e-300, 1e22, np.nan, 0] * 500)
    names = ('"null",\n],[', "é")
    records = Samples(
        np.arange(2500) / 8, np.arange(2500) % 2, np.ones((2500, 2)), values, names, utc_s=1.7e9 + values % 2
    )
    write_samples(tmp_path / "sheet.csv", records, None)
    back = read_sheet(tmp_path / "sheet.csv")
    assert back.names == names and (back.robots == records.robots).all() and (back.times_s == records.times_s).all()
    np.testing.assert_array_equal(back.values, values)
    np.testing.assert_allclose(back.utc_s, records.utc_s, rtol=0, atol=1e-3)
    assert [row["utc"] for row in rows(tmp_path / "sheet.csv")[2:4]] == ["2023-11-14T22:13:20.000Z", ""]


@pytest.mark.parametrize("scale", [0, 1e-15, 1, -1e6, 1e25])
def test_a_grid_of_any_size_of_value_is_read_back(tmp_path, scale):
    values = scale * np.array([[1 / 3, np.nan, 1], [2 / 7, 0.5, 0]])
    write_asc(Grid(values, CORNER, 0.5), tmp_path / "grid.asc")
    np.testing.assert_allclose(read_grid(tmp_path / "grid.asc").values, values, rtol=1e-8)


def test_a_grid_keeps_small_differences_between_large_values(tmp_path):
    values = 1e9 + np.array([[0.001, 0.25, 0.7]])
    write_asc(Grid(values, CORNER, 0.5), tmp_path / "grid.asc")
    np.testing.assert_allclose(read_grid(tmp_path / "grid.asc").values, values, rtol=0, atol=1e-6)


def test_a_run_is_never_overwritten(run, folder, tmp_path, monkeypatch):
    for attempt in (lambda: write_run(run, folder), lambda: new_run_folder(folder, "lab")):
        with pytest.raises(InputError, match="never overwritten"):
            attempt()
    with pytest.raises(InputError, match="not a folder"):
        new_run_folder(folder / "map.asc" / "run", "lab")
    monkeypatch.chdir(tmp_path)
    assert new_run_folder(None, "lab") != new_run_folder(None, "lab")


def test_the_records_survive_a_failure_to_map(run, tmp_path, monkeypatch):
    monkeypatch.setattr(writing, "result_on", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        write_run(run, tmp_path)
    assert len(rows(tmp_path / "samples.csv")) == len(rows(tmp_path / "tracks.csv")) == len(run.samples)


def test_earlier_samples_count_in_the_map_alone(run, tmp_path):
    later = dataclasses.replace(run, samples=run.samples.select(slice(5)), earlier=run.samples.select(slice(5, None)))
    summary = write_run(later, tmp_path, report=False)
    assert summary["error"] < 0.05 and len(rows(tmp_path / "samples.csv")) == 5
    assert len(read_earlier(tmp_path, run.area, run.mission.channels)) == len(run.samples)


def test_a_run_without_samples_has_no_made_up_map(run, tmp_path):
    write_run(dataclasses.replace(run, samples=Samples(), tracks=Samples()), tmp_path)
    assert "No sample" in (tmp_path / "report.html").read_text() and not (tmp_path / "map.asc").exists()


def test_playback_shows_only_what_was_known_then(folder):
    playback = Playback(folder)
    assert playback.scene(9.5).note == "10 samples"
    layers = (playback.picture(time_s, 0).layers[1] for time_s in (30, 999))
    early, late = (layer.low + layer.step * np.median(np.frombuffer(layer.counts, "<u2")) for layer in layers)
    assert early > 2 * late


def test_each_further_channel_has_a_folder_that_its_name_cannot_leave(run, tmp_path):
    names = ["depth", "../up", "..?up", "silent"]
    mission = run.mission.with_channels(*(SensorTable(name=name, period_s=1) for name in names))
    channels = np.arange(len(run.samples)) % 3
    samples = dataclasses.replace(run.samples, channels=channels, values=run.samples.values + 100 * channels)
    several = dataclasses.replace(run, mission=mission, samples=samples, warnings=("A <boat> was lost.",))
    summary = write_run(several, tmp_path)
    assert summary["warnings"][0] == "A <boat> was lost." and summary["warnings"][-1].startswith("silent: No sample")
    assert "A &lt;boat&gt; was lost." in (tmp_path / "report.html").read_text()
    points = free_centres(run.area)
    for index, place in enumerate(["", "channels/_._up", "channels/_._up_"]):
        assert np.abs(read_grid(tmp_path / place / "map.asc").at(points) - slope(points) - 100 * index).mean() < 0.2
        assert read_run(tmp_path / place).mission.sensor.name == names[index]
    back = read_run(tmp_path)
    assert (back.samples.channels == channels).all() and (back.samples.values == samples.values).all()


def test_a_run_folder_of_the_first_release_opens_whole(shared):
    folder = shared / "stored/format-1/run"
    run = read_run(folder)
    written = rows(folder / "samples.csv")
    assert run.samples.values.tolist() == [float(row["value"]) for row in written] and len(written) == 158
    assert len(run.tracks) == len(rows(folder / "tracks.csv")) and list(run.robots) == ["robot-1", "robot-2"]
    assert (run.mission.sensor.name, run.mission.sensor.unit) == ("depth", "m") and np.isnan(run.samples.utc_s).all()
    assert len(read_earlier(folder, run.area, run.mission.channels)) == 158
