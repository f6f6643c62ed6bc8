import json

import numpy as np
import pytest

from fieldswarm.cli import main
from fieldswarm.desktop.formats.areas import read_grid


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
