"""Priority inheritance: one decision at a time, and then whole crowds."""

import pytest

from crowds import DRAWN, crowd
from fieldswarm import Area, simulate
from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.grid import NO_GROUND, InflatedGrid
from fieldswarm.navigation.yielding import Neighbour, Traffic
from fieldswarm.swarm.messages import NO_RANK
from missions import area_of
from ordeal import broken_by_driving

REACH_M = 0.3
WEST = (0.5, 0.5)
EAST = (11.5, 0.5)


def neighbour(name, place, rank=NO_RANK, goal=None):
    return Neighbour(rank, name, Ground([place], REACH_M), REACH_M, [place, goal] if goal else [], [place])


def traffic(*neighbours):
    return Traffic("me", neighbours, NO_GROUND, REACH_M)


def corridor(bay_at=None):
    return InflatedGrid.of(area_of("".join("#."[column == bay_at] for column in range(12)), "." * 12), REACH_M)


def test_only_a_senior_that_wants_this_place_can_push():
    senior = neighbour("a", WEST, 10.0, EAST)
    assert traffic(senior).pusher((5, 0.5), 11.0) is senior
    assert traffic(senior).pusher((5, 0.5), 9.0) is None
    assert traffic(senior).pusher((5, 1.5), 11.0) is None


def test_a_junior_keeps_off_a_wanted_route_and_a_senior_does_not():
    around = traffic(neighbour("a", WEST, 10.0, EAST))
    ahead = [(5, 3), (5, -3)]
    assert around.to_keep_off(ahead, 11.0, 10).clear_length(ahead, REACH_M) == pytest.approx(1.9, abs=0.01)
    assert around.to_keep_off(ahead, 9.0, 10).clear_length(ahead, REACH_M) > 6


def test_a_pushed_robot_inherits_the_rank_and_so_moves_the_one_behind_it():
    senior = neighbour("a", WEST, 10.0, EAST)
    behind = neighbour("b", (5, 0.5), 20.0, WEST)
    route, rank = traffic(senior, behind).find_refuge(corridor(bay_at=8), (3, 0.5), senior, 5.0, 0.05)
    assert 8 < route[-1][0] < 9 and route[-1][1] > 1 and senior.rank < rank < behind.rank


def test_a_robot_in_a_dead_end_takes_precedence_until_it_is_out():
    senior = neighbour("a", (5, 0.5), 10.0, EAST)
    route, rank = traffic(senior).find_refuge(corridor(), (8, 0.5), senior, 5.0, 0.05)
    assert route[-1][0] < 5 and rank < senior.rank


@pytest.mark.parametrize(
    ("drive", "method"), [("holonomic", "random"), ("differential", "random"), ("differential", "adaptive")]
)
@pytest.mark.parametrize("site", DRAWN)
def test_robots_keep_moving_through_passages_one_robot_wide(site, drive, method):
    run = simulate(DRAWN[site](drive, method))
    assert broken_by_driving(run) == []
    assert min(robot["distance_m"] for robot in run.robots.values()) > 0.25 * 0.5 * run.mission.mission.duration_s


def test_twenty_robots_leave_and_regain_one_launch_point(shared):
    area = Area.load(shared / "data/maps/warehouse/map.yaml")
    run = simulate(crowd(area, 20, "holonomic", "adaptive", 100))
    assert broken_by_driving(run) == []
    assert min(robot["distance_m"] for robot in run.robots.values()) > 15
