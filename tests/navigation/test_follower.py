import math

import pytest

from fieldswarm import Area
from fieldswarm.config.mission import FleetTable
from fieldswarm.navigation.follower import Follower
from fieldswarm.navigation.grid import InflatedGrid
from fieldswarm.navigation.paths import project, split
from fieldswarm.navigation.vehicle import PoseBuffer, Vehicle, advance
from fieldswarm_bridge.protocols import Pose


@pytest.mark.parametrize(("turn_radius_m", "heading_deg"), [(2.5, 70), (2.5, 88), (1.0, 100), (1.0, 150)])
def test_a_rudder_boat_with_room_to_swing_turns_under_way(turn_radius_m, heading_deg):
    fleet = FleetTable(
        drive="boat", speed_m_s=1.0, radius_m=0.7, turn_rate_rad_s=0.5, response_s=1.5, turn_radius_m=turn_radius_m
    )
    vehicle = Vehicle(fleet, 0.1, loiter_m=3.5)
    poses = PoseBuffer()
    path = [(0.0, 0.0), (50.0, 0.0)]
    follower = Follower(vehicle, poses)
    pose = Pose(0.0, 0.0, 0.0, math.radians(heading_deg))
    while pose.time_s < 25:
        poses.update(pose.time_s, pose)
        path = split(path, project(path, pose[1:3], 5))[1]
        poses.command(pose.time_s, follower.follow(path, pose, math.inf), vehicle)
        pose = advance(pose, poses.motion, (0.0, 0.0), 0.1)
        assert math.dist(path[0], pose[1:3]) < vehicle.margin_m
    assert pose.x_m > 10


@pytest.mark.parametrize("guarded", [True, False])
def test_a_boat_whose_computer_died_in_a_turn_by_the_shore_would_stay_inside(guarded):
    fleet = FleetTable(drive="boat", speed_m_s=1.5, radius_m=0.7, turn_rate_rad_s=0.5, response_s=1.5, run_on_s=5.0)
    vehicle = Vehicle(fleet, 0.1)
    poses = PoseBuffer()
    corner_m = 60 - vehicle.reach_m - 0.5
    path = [(20.0, 10.0), (corner_m, 10.0), (corner_m, 50.0)]
    follower = Follower(vehicle, poses)
    follower.bounds = InflatedGrid.of(Area.rectangle(60, 60), vehicle.reach_m) if guarded else None
    pose = Pose(0.0, *path[0], 0.0)
    furthest_m = 0.0
    while pose.time_s < 50:
        poses.update(pose.time_s, pose)
        path = split(path, project(path, pose[1:3], 5))[1]
        command = follower.follow(path, pose, math.inf)
        poses.command(pose.time_s, command, vehicle)
        pose = advance(pose, poses.motion, (0.0, 0.0), 0.1)
        gliding = advance(pose, poses.motion, (0.0, 0.0), fleet.response_s)
        furthest_m = max(furthest_m, advance(gliding, command, (0.0, 0.0), fleet.run_on_s - fleet.response_s).x_m)
    assert pose.y_m > 25
    assert (furthest_m < 60 - fleet.radius_m) == guarded
