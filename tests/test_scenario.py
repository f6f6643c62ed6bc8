import pytest

from fieldswarm import InputError
from fieldswarm.cli import main
from fieldswarm.desktop.scenario import load_scenario
from fieldswarm.desktop.simulation.rehearsal import prepare
from missions import area_of, mission_file, scenario


def test_fixed_words_may_be_in_any_case_and_labels_keep_theirs(tmp_path):
    path = mission_file(tmp_path, method="Lawnmower", more='faults = [{kind = "LOSS", robot = 1}]')
    text = path.read_text().replace("[fleet]", '[fleet]\ndrive = "Differential"')
    path.write_text(text.replace("[sensor]", '[sensor]\nunit = "nT"'))
    read = load_scenario(path, rehearsal=False)
    assert (read.mission.fleet.drive, read.world.faults[0].kind) == ("differential", "loss")
    assert read.mission.sensor.unit == "nT"


@pytest.mark.parametrize(
    ("more", "message"),
    [
        ("#" * 1_000_001, "larger than"),
        ("x = " + "[" * 50_000, "not valid TOML"),
        ("x = " + "9" * 5000, "not valid TOML"),
    ],
    ids=["long", "deep", "huge number"],
)
def test_a_file_past_the_limits_is_refused(tmp_path, more, message):
    with pytest.raises(InputError, match=message):
        load_scenario(mission_file(tmp_path, more=more))


@pytest.mark.parametrize(
    ("keys", "message"),
    [({"duration_s": 3}, "leaves no time to survey"), ({"size_m": (4, 30)}, "start 2 in [world] `starts`")],
)
def test_a_rehearsal_that_cannot_work_is_refused_at_once(tmp_path, capsys, keys, message):
    assert main(["simulate", str(mission_file(tmp_path, **keys)), "--out", str(tmp_path / "run")]) == 2
    assert message in capsys.readouterr().err and not (tmp_path / "run").exists()


def test_ground_that_cannot_be_reached_is_named_beforehand():
    rooms = area_of(*["." * 12 + "#" + "." * 12] * 10)
    assert "cannot reach 50%" in prepare(scenario(rooms), 0).warnings[0]
