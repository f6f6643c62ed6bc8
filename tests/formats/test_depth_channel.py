import msgspec
import pytest

from fieldswarm import InputError
from fieldswarm.config.mission import Mission
from fieldswarm.desktop.scenario import load_scenario
from fieldswarm.errors import InputWarning

MISSION = """
[mission]
name = "West Mere"
duration_s = 60
[area]
size_m = [50, 50]
[fleet]
speed_m_s = 1
radius_m = 0.5
min_depth_m = 1
"""


def mission_with(folder, *sensors):
    path = folder / "mission.toml"
    path.write_text(MISSION + "".join(f"[[sensor]]\nperiod_s = 1\n{keys}\n" for keys in sensors))
    return load_scenario(path, rehearsal=False).mission


@pytest.mark.parametrize(
    ("other", "sounder"),
    [
        ('name = "temperature"', 'name = "sonar"'),
        ('name = "temperature"', 'name = "Tiefe"\nquantity = "depth"'),
        ('name = "sonar_temperature"', 'name = "sonar"\nquantity = "depth"'),
        ('name = "distance"\nquantity = "other"', 'name = "depth"'),
    ],
)
def test_boats_steer_by_the_depth_wherever_it_stands(tmp_path, other, sounder):
    mission = mission_with(tmp_path, other, sounder)
    assert mission.depth_channel == 1
    assert mission.for_channel(0).mission.name == "West Mere"


@pytest.mark.parametrize(
    ("sensors", "cause"),
    [
        (['name = "temperature"'], "no channel is one.*quantity"),
        (['name = "sonar_temperature"', 'name = "sonar"'], "`sonar_temperature` or `sonar`.*quantity"),
        (['name = "depth"\nunit = "ft"'], "`depth` in the unit `m`"),
    ],
)
def test_a_least_depth_without_one_clear_depth_in_metres_is_refused(tmp_path, sensors, cause):
    with pytest.raises(InputError, match=cause):
        mission_with(tmp_path, *sensors)


def test_a_stored_mission_that_steered_by_its_only_channel_still_opens():
    stored = {
        "mission": {"duration_s": 60},
        "fleet": {"speed_m_s": 1, "radius_m": 0.5, "min_depth_m": 1},
        "sensor": {"name": "Tiefe", "period_s": 1},
    }
    assert msgspec.convert(stored, Mission).depth_channel == 0


def test_a_rehearsal_on_a_bed_of_negative_depths_reads_positive_ones(tmp_path):
    (tmp_path / "bed.asc").write_text("ncols 2\nnrows 1\nxllcorner 0\nyllcorner 0\ncellsize 50\n-2 -3\n")
    (tmp_path / "mission.toml").write_text(
        MISSION + '[sensor]\nname = "depth"\nperiod_s = 1\n[world]\nfield = "bed.asc"'
    )
    with pytest.warns(InputWarning, match=r"bed\.asc are negative downwards"):
        assert load_scenario(tmp_path / "mission.toml").fields[0].values.tolist() == [[2, 3]]
