import csv

import pytest

from fieldswarm.cli import main
from missions import mission_file


def test_methods_are_compared_in_a_table_a_sheet_and_a_page(tmp_path, capsys):
    path, out = mission_file(tmp_path, 60, more="[paper]\nbases = 60\n"), tmp_path / "out"
    command = ["compare", str(path), "--methods", "DRARD-SOE,", "random", "--seeds", "2", "--out", str(out)]
    assert main(command) == 0
    assert [line.split()[0] for line in capsys.readouterr().out.splitlines()] == [
        "method",
        "drard-soe",
        "random",
        "Page:",
    ]
    rows = list(csv.DictReader((out / "compare.csv").read_text().splitlines()))
    finals = {row["method"]: row for row in rows}
    assert len(rows) == 2 * 2 * 8 and float(rows[7]["error"]) < float(rows[0]["error"])
    assert float(finals["drard-soe"]["bytes sent"]) > float(finals["random"]["bytes sent"])
    assert (out / "compare.html").read_text().count("<figure>") == 6
    assert main(command) == 2 and "never overwritten" in capsys.readouterr().err


def test_patrols_are_compared_by_their_worlds_score(tmp_path, capsys):
    path = mission_file(tmp_path, 30, more='kind = "intruders"\n')
    patrol = path.read_text().replace("[mission]", '[mission]\nkind = "patrol"')
    path.write_text(patrol.replace("[sensor]", "[sensor]\nfootprint_m = 3"))
    assert main(["compare", str(path), "--methods", "krls", "--seeds", "1", "--out", str(tmp_path)]) == 0
    assert "weakest cell" in capsys.readouterr().out


@pytest.mark.parametrize(("words", "complaint"), [(["--methods", "drard"], "drard-so"), (["--seeds", "0"], "--seeds")])
def test_bad_arguments_are_refused_before_anything_runs(words, complaint, tmp_path, capsys):
    assert main(["compare", "lab", "--out", str(tmp_path / "out"), *words]) == 2
    assert complaint in capsys.readouterr().err and not (tmp_path / "out").exists()
