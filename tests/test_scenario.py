import pytest

from fieldswarm import InputError
from fieldswarm.desktop.scenario import load_scenario
from missions import mission_file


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
