import pytest

from crowds import DRAWN, crowd
from fieldswarm import Area, simulate
from ordeal import broken_by_driving


@pytest.mark.parametrize("drive", ["holonomic", "differential"])
@pytest.mark.parametrize("site", DRAWN)
def test_robots_keep_moving_through_passages_one_robot_wide(site, drive):
    run = simulate(DRAWN[site](drive, "random"))
    assert broken_by_driving(run) == []
    assert min(robot["distance_m"] for robot in run.robots.values()) > 0.25 * 0.5 * run.mission.mission.duration_s


def test_twenty_robots_leave_and_regain_one_launch_point(shared):
    area = Area.load(shared / "data/maps/warehouse/map.yaml")
    run = simulate(crowd(area, 20, "holonomic", "random", 260))
    assert broken_by_driving(run) == []
    assert min(robot["distance_m"] for robot in run.robots.values()) > 15
