import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from fieldswarm.cli import main
from fieldswarm.desktop.formats.areas import read_grid
from fieldswarm.desktop.runs.folder import read_run
from fieldswarm.desktop.viewer.playback import Playback
from fieldswarm.errors import InputWarning


def field(points):
    return np.sin(points[:, 0] / 3) + points[:, 1] / 5


def test_two_logs_make_one_map(tmp_path, capsys):
    points = np.random.default_rng(0).uniform(0, 20, (400, 2))
    rows = np.c_[points, field(points)]
    np.savetxt(tmp_path / "a.csv", np.r_[rows[:200], [[5000, 0, 1]]], delimiter=",", header="x,y,gas_ppm", comments="")
    np.savetxt(tmp_path / "b.txt", rows[200:], delimiter="\t", header="Easting\tNorthing\tGas (ppm)", comments="")
    assert main(["map", str(tmp_path / "a.csv"), str(tmp_path / "b.txt"), "--out", str(tmp_path / "run")]) == 0
    assert "Left out 1 of a.csv, for a stray position, far from the rest: line 202" in capsys.readouterr().out
    inner = np.random.default_rng(1).uniform(3, 17, (100, 2))
    assert read_grid(tmp_path / "run/map.asc").at(inner) == pytest.approx(field(inner), abs=0.1)
    assert json.loads((tmp_path / "run/summary.json").read_text())["robots"].keys() == {"a", "b"}
    assert ",202," in (tmp_path / "run/left_out.csv").read_text()


@pytest.mark.parametrize("rows", ["1,2,3\n", "1,2,3\n1,2,4\n", "1,2,3\n2,2,3\n3,2,3\n"])
def test_the_smallest_logs_map(tmp_path, rows):
    (tmp_path / "a.csv").write_text("x_m,y_m,v\n" + rows)
    assert main(["map", str(tmp_path / "a.csv"), "--out", str(tmp_path / "run")]) == 0
    assert np.nanmean(read_grid(tmp_path / "run/map.asc").values) == pytest.approx(3.25, abs=0.5)


def test_doubt_exits_2_and_writes_nothing(tmp_path, capsys):
    (tmp_path / "a.csv").write_text("x,y,a,b\n1,2,3,4\n8,9,3,4\n")
    assert main(["map", str(tmp_path / "a.csv"), "--out", str(tmp_path / "run")]) == 2
    assert "--value" in capsys.readouterr().err and not (tmp_path / "run").exists()


@pytest.fixture
def mapped(tmp_path, monkeypatch):
    """Runs `map` into a folder of that name, without the report, and gives the summary."""
    monkeypatch.setattr("fieldswarm.desktop.report.report.render_report", lambda *_, **__: "")
    monkeypatch.chdir(tmp_path)

    def run(name, *words):
        assert main(["map", *map(str, words), "--out", name]) == 0
        return json.loads((tmp_path / name / "summary.json").read_text())

    return run


def save_soundings(name, header, sign=1):
    points = np.random.default_rng(0).uniform(0, 20, (100, 2))
    np.savetxt(name, np.c_[points, sign * (3 + field(points))], "%.2f", ",", header=header, comments="")


def test_a_depth_gives_one_volume_however_it_is_named_or_signed(mapped, capsys):
    save_soundings("named.csv", "x,y,depth")
    save_soundings("negative.csv", "x,y,depth", -1)
    save_soundings("bare.csv", "", -1)
    volume_m3 = mapped("named", "named.csv")["volume_m3"]
    assert "--quantity" not in capsys.readouterr().out
    assert "volume_m3" not in mapped("bare", "bare.csv")
    assert "add --quantity depth" in capsys.readouterr().out
    turned = mapped("negative", "negative.csv")
    assert turned["volume_m3"] == volume_m3 and "negative downwards" in turned["warnings"][0]
    assert mapped("told", "bare.csv", "--quantity", "depth")["volume_m3"] == volume_m3
    assert mapped("again", "told")["volume_m3"] == pytest.approx(volume_m3, rel=0.01)


def test_a_stored_run_of_negative_depths_opens_as_positive_ones(mapped):
    save_soundings("log.csv", "x,y,depth", -1)
    mapped("old", "log.csv", "--quantity", "other")
    summary = Path("old/summary.json")
    summary.write_text(summary.read_text().replace('"other"', "null"))
    with pytest.warns(InputWarning, match="negative downwards"):
        run = read_run(Path("old"))
        shown = Playback(Path("old")).picture(np.inf, 0).layers[0].limits
    assert run.samples.values == pytest.approx(3 + field(run.samples.points), abs=0.02) and min(shown) > 0


def test_a_run_keeps_what_the_surveyor_said_when_it_is_drawn_again(mapped):
    Path("log.csv").write_text("x_m,y_m,depth,temp,Use\n1,1,5,9,1\n2,8,6,9,\n9,2,7,8,0\n")
    options = "--value depth --value temp --level 0.25 --name Mere --without lag --without tide"
    mapped("first", "log.csv", *options.split())
    assert mapped("second", "first")["mission"]["mission"]["name"] == "Mere"
    run = read_run(Path("second"))
    depths, temperatures = (run.for_channel(index) for index in (0, 1))
    assert depths.samples.values.tolist() == [4.75, 5.75, 6.75] and depths.samples.levels.tolist() == [0.25] * 3
    assert temperatures.samples.levels.tolist() == [0] * 3
    assert depths.known.steady_level and not temperatures.known.steady_level
    for channel in (depths, temperatures):
        np.testing.assert_array_equal(channel.samples.use, [1, np.nan, 0])
        assert channel.known.without == ("lag", "tide")


def test_a_redraw_takes_back_what_the_surveyor_said_before(mapped):
    save_soundings("log.csv", "x,y,depth")
    mapped("first", "log.csv", "--without", "tide", "--without", "lag", "--with", "heading")
    known = mapped("second", "first", "--with", "tide")["known"]
    assert (known["without"], known["forced"]) == (["lag"], ["tide"])
    assert mapped("third", "first", "--without", "heading")["known"]["forced"] == []


def test_samples_have_no_column_that_says_nothing(mapped):
    save_soundings("log.csv", "x,y,depth")
    mapped("run", "log.csv")
    assert Path("run/samples.csv").read_text().startswith("time_s,robot,x_m,y_m,value,rejected,utc\n")


def test_it_runs_in_an_ascii_locale(tmp_path):
    (tmp_path / "a.csv").write_text("lat,lon,depth_m\n50,10,3\n50.001,10.001,4\n50,10.001,5\n")
    ascii_only = os.environ | {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    command = [Path(sys.executable).with_name("fieldswarm"), "map", "a.csv", "--out", "new!/run"]
    done = subprocess.run(command, cwd=tmp_path, env=ascii_only, capture_output=True, text=True)
    assert done.returncode == 0 and "50.000" in done.stdout, done.stderr
    assert np.nanmean(read_grid(tmp_path / "new!/run/map.tif").values) == pytest.approx(4, abs=0.5)
