import csv
import json
import re

import pytest

from fieldswarm.cli import main
from missions import mission_file


def sheet(folder):
    return list(csv.DictReader((folder / "compare.csv").read_text().splitlines()))


def test_methods_are_compared_in_a_table_a_sheet_and_a_page(tmp_path, capsys):
    path = mission_file(tmp_path, 60, more="[paper]\nbases = 60\n")
    out = tmp_path / "out"
    command = ["compare", str(path), "--methods", "DRARD-SOE,", "random", "--seeds", "2", "--out", str(out)]
    assert main(command) == 0
    rows = sheet(out)
    page = (out / "compare.html").read_text()
    finals = {row["method"]: row for row in rows}
    assert len(rows) == 2 * 2 * 8 and float(rows[-1]["error"]) < float(rows[-8]["error"])
    assert float(finals["drard-soe"]["bytes sent"]) > float(finals["random"]["bytes sent"])
    winner = min(finals, key=lambda method: sum(float(row["error"]) for row in rows[7::8] if row["method"] == method))
    for text in (capsys.readouterr().out, page):
        assert f"The winner is {winner}" in text and "lower is better" in text and "(58)" in text
    assert main(command) == 2 and "never overwritten" in capsys.readouterr().err


@pytest.mark.parametrize(("world", "best"), [("drifting", min), ("intruders", max)])
def test_patrols_are_ranked_by_their_runs_own_scores(tmp_path, capsys, world, best):
    path = mission_file(tmp_path, 30, more=f'kind = "{world}"\n')
    patrol = path.read_text().replace("[mission]", '[mission]\nkind = "patrol"')
    path.write_text(patrol.replace("[sensor]", "[sensor]\nfootprint_m = 3"))
    assert main(["compare", str(path), "--seeds", "1", "--out", str(tmp_path)]) == 0
    scores = {row["method"]: float(row["score"]) for row in sheet(tmp_path)}
    assert list(scores) == ["adaptive", "lawnmower"]
    assert f"The winner is {best(scores, key=scores.get)}" in capsys.readouterr().out
    assert main(["simulate", str(path), "--out", str(tmp_path / "run")]) == 0
    assert json.loads((tmp_path / "run/summary.json").read_text())["score"] == scores["lawnmower"]
    better = "lower is better" if best is min else "higher is better"
    assert better in capsys.readouterr().out and better in (tmp_path / "run/report.html").read_text()


def test_fleet_size_and_duration_are_answered_in_a_sentence_on_last_years_map(tmp_path, capsys):
    path = mission_file(tmp_path, 40)
    run = tmp_path / "run"
    assert main(["simulate", str(path), "--out", str(run)]) == 0
    options = ["--methods", "lawnmower", "--robots", "1", "3", "--durations", "15", "40", "--seeds", "1"]
    assert main(["compare", str(path), "--field", str(run), *options, "--target", "1000", "--out", str(tmp_path)]) == 0
    said = capsys.readouterr().out
    assert "with 3 robots for 40 s" in said and re.search("To reach 1,000.* use 1 robot for 15 s", said)
    assert main(["compare", str(run), *options[:4], "--seeds", "1", "--target", "0", "--out", str(run / "again")]) == 0
    assert "None of these can reach" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        (["--methods", "drard"], "drard-so"),
        (["--seeds", "0"], "--seeds"),
        (["--robots", "99"], "--robots"),
        (["--durations", "0"], "--durations"),
    ],
)
def test_bad_arguments_are_refused_before_anything_runs(words, complaint, tmp_path, capsys):
    assert main(["compare", "lab", "--out", str(tmp_path / "out"), *words]) == 2
    assert complaint in capsys.readouterr().err and not (tmp_path / "out").exists()
