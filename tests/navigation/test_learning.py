"""Robots that are not what their file says find that out, and keep to their ground."""

import re
from statistics import fmean

import pytest

from fieldswarm import Area
from missions import area_of
from ordeal import BOAT, broken_by_driving, unsafe_driving, work_done
from simulated import fleet

RUDDER = BOAT | {"speed_m_s": 1.0, "turn_radius_m": 2.5, "position_error_m": 0.1}
WORSE = {"response_s": 3.0, "turn_radius_m": 4.0, "compass_error_deg": 10}
POND = Area.rectangle(80, 50)


def lessons(run):
    """The figure in each piece of advice, by its key."""
    told = (re.search(r"learnt that (?:its|`)\W*(\w+)\D*([\d.]+)", warning) for warning in run.warnings)
    return {found[1]: float(found[2]) for found in told if found}


def test_a_slow_wide_boat_in_gusts_learns_what_it_is_and_stays_inside():
    weather = {"current_m_s": (0, -0.2), "gust_m_s": 0.2}
    tables = {"fleet": RUDDER, "mission": {"duration_s": 300, "method": "lawnmower"}}
    work = []
    for seed in range(3):  # the gusts of one seed move the distance by a fifth
        simulator = fleet(seed=seed, area=POND, starts=[(25, 12), (55, 12)], vehicle=WORSE, **weather, **tables)
        run = simulator.run()
        assert unsafe_driving(run) == []
        assert lessons(run) == pytest.approx({"response_s": 3.0, "turn_radius_m": 4.0, "compass": 10}, rel=0.2)
        assert simulator.computers[0].robot.mission.vehicle.margin_m > 0.6 * WORSE["turn_radius_m"]
        work.append(work_done(run))
    assert fmean(work) > 0.6 * 2


@pytest.mark.parametrize("error_m", [0.1, 2.5])
def test_a_boat_that_is_as_its_file_says_has_nothing_to_tell(error_m):
    tables = {"fleet": RUDDER | {"position_error_m": error_m}, "mission": {"duration_s": 200}}
    simulator = fleet(area=POND, starts=[(40, 25)], current_m_s=(0.1, 0), **tables)
    assert lessons(simulator.run()) == {}
    assert simulator.computers[0].robot.mission.vehicle.margin_m == 1.5


@pytest.mark.parametrize("drive", ["holonomic", "differential"])
def test_a_slow_rover_with_a_crooked_compass_says_so_and_is_home_in_time(drive):
    run = fleet(fleet={"drive": drive}, starts=[(2, 2)], vehicle={"speed_m_s": 0.6, "compass_error_deg": -12}).run()
    assert lessons(run) == pytest.approx({"speed_m_s": 0.6, "compass": 12}, rel=0.1)
    assert "° clockwise" in run.warnings[-1] and broken_by_driving(run) == []


def test_what_it_learns_does_not_shut_it_out_of_its_way_home():
    """Its margin would grow to more than the channel allows, once it is in the basin beyond."""
    site = area_of(*["#" * 6 + "." * 8] * 3, "." * 14, *["#" * 6 + "." * 8] * 3, cell_m=6.0)
    simulator = fleet(
        area=site, fleet=RUDDER, starts=[(20, 21)], vehicle={"turn_radius_m": 4.5}, mission={"duration_s": 300}
    )
    run = simulator.run()
    assert "turn_radius_m" in lessons(run) and run.tracks.points[:, 0].max() > 50
    assert unsafe_driving(run) == [] and run.robots["robot-1"]["home"]


def test_a_boat_that_cannot_stem_the_current_says_so():
    simulator = fleet(
        area=Area.rectangle(200, 50),
        fleet=BOAT,
        starts=[(20, 25)],
        current_m_s=(1.0, 0),
        vehicle={"speed_m_s": 1.0},
        commands=[{"at_s": 30, "action": "home"}],
    )
    said = set()
    for time_s in range(120):
        simulator.run_until(time_s)
        status = simulator.computers[0].robot.status()
        said.add((status.state, status.reason.rpartition("; ")[2][:-8]))
    assert ("held", "it makes no headway in a current of") in said
