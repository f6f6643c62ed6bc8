"""What outlives a mission: zones, home and the samples."""

import json
import math
from contextlib import closing

import numpy as np
import pytest

from fieldswarm import Area
from fieldswarm.area.frame import Frame
from fieldswarm.cli import main
from fieldswarm.core.events import Batch
from fieldswarm.core.site import carried_home, carried_zones
from fieldswarm.daemon.store import Store
from fieldswarm.desktop.simulation.water import Water
from fieldswarm.swarm.messages import MAX_ZONES, Zone
from fieldswarm.swarm.start import start_command
from simulated import fleet, start_again, states, track_so_far

SQUARE = [[[8, 8], [24, 8], [24, 24], [8, 24]]]


def order(simulator, at_s, **command):
    simulator.run_until(at_s)
    simulator.command(json.dumps(command).encode())


def restart(simulator, at_s, mission_id, **keys):
    order(simulator, at_s, action="stop")
    simulator.run_until(at_s + 2)
    simulator.command(start_again(simulator, mission_id, **keys))


def zones(simulator):
    return [robot.status().zones for robot in simulator.survivors().values()]


def test_a_zone_closed_between_missions_stays_until_it_is_lifted():
    simulator = fleet({"kind": "power-cut", "robot": 1, "at_s": 7, "for_s": 1}, starts=[(2, 2), (28, 2)])
    order(simulator, 3, action="stop")
    order(simulator, 5, action="keep-out", zone="net", rings=SQUARE)
    order(simulator, 5, action="keep-out", zone="elsewhere", rings=[[[5e5, 5e6]]], radius_m=9)
    restart(simulator, 10, "second")
    restart(simulator, 15, "third")
    order(simulator, 100, action="keep-out", zone="net")
    assert zones(simulator) == [("elsewhere", "net")] * 2
    restart(simulator, 102, "fourth")
    simulator.run_until(190)
    tracks = np.concatenate([track_so_far(simulator, robot) for robot in (1, 2)])
    inside_s = tracks[np.abs(tracks[:, 1:] - 16).max(axis=1) < 8, 0]
    assert zones(simulator) == [("elsewhere",)] * 2 and inside_s.min() > 100


@pytest.mark.parametrize("closed_again", [False, True])
def test_a_robot_that_missed_a_mission_s_end_brings_back_no_old_word_on_a_zone(closed_again):
    simulator = fleet({"kind": "partition", "robot": 2, "at_s": 32, "for_s": 20}, starts=[(2, 2), (28, 2)])
    order(simulator, 30, action="keep-out", zone="net", rings=SQUARE)
    order(simulator, 31 if closed_again else 35, action="keep-out", zone="net")
    restart(simulator, 40, "second", without="robot-2")
    if closed_again:
        order(simulator, 45, action="keep-out", zone="net", rings=SQUARE)
    simulator.run_until(70)
    assert simulator.computers[1].robot.status().mission == "second"
    assert zones(simulator) == [("net",) * closed_again] * 2


def test_a_robot_that_was_off_for_two_missions_does_not_lift_a_zone_that_was_closed_since():
    simulator = fleet({"kind": "power-cut", "robot": 2, "at_s": 36, "for_s": 28}, starts=[(2, 2), (28, 2)])
    order(simulator, 20, action="keep-out", zone="net", rings=SQUARE)
    order(simulator, 30, action="keep-out", zone="net")
    order(simulator, 33, action="stop")
    restart(simulator, 40, "second")
    restart(simulator, 48, "third")
    order(simulator, 55, action="keep-out", zone="net", rings=SQUARE)
    order(simulator, 60, action="stop")
    restart(simulator, 66, "fourth")
    simulator.run_until(80)
    assert [robot.status().mission for robot in simulator.survivors().values()] == ["fourth"] * 2
    assert zones(simulator) == [("net",)] * 2


@pytest.mark.parametrize("faults", [[], [{"kind": "partition", "robot": 2, "at_s": 9, "for_s": 2}]])
def test_a_lifting_that_was_held_up_does_not_undo_a_later_closing(faults):
    simulator = fleet(*faults, starts=[(2, 2), (28, 2)])
    order(simulator, 5, action="keep-out", zone="net", rings=SQUARE)
    simulator.run_until(8)
    tickets = {name: robot.status().ticket for name, robot in simulator.survivors().items()}
    order(simulator, 10, action="keep-out", zone="net", rings=SQUARE)
    order(simulator, 11, action="keep-out", zone="net", tickets=tickets)
    simulator.run_until(20)
    assert zones(simulator) == [("net",)] * 2


def test_old_liftings_never_crowd_out_new_zones():
    old = [Zone(f"operator/{number}", 1.0, "operator", (), carried=True) for number in range(MAX_ZONES - 2)]
    closed = Zone("operator/net", 1.0, "operator", (((9.0, 9.0),),), carried=True)
    just_lifted = Zone("operator/buoy", 1.0, "operator", ())
    kept = carried_zones([*old, closed, just_lifted], None, None)
    assert [zone.name for zone in kept] == [closed.name, just_lifted.name]


def run_east_of(simulator, x_m):
    while simulator.computers[0].robot.status().x_m < x_m:
        assert simulator.time_s < 800
        simulator.run_until(simulator.time_s + 2)


@pytest.mark.parametrize("widens_first", [False, True])
def test_a_margin_that_it_has_learnt_does_not_bar_the_gap_between_zones(monkeypatch, widens_first):
    boat = {"drive": "boat", "speed_m_s": 1.5, "radius_m": 0.7, "turn_rate_rad_s": 0.6, "response_s": 1.0}
    tables = {"fleet": boat | {"position_error_m": 0.1}, "mission": {"duration_s": 900, "method": "lawnmower"}}
    simulator = fleet(area=Area.rectangle(120, 60), starts=[(38, 30)], **tables)
    nets = [[[45, -5], [50, -5], [50, 27], [45, 27]], [[45, 33], [50, 33], [50, 65], [45, 65]]]
    simulator.run_until(1)
    robot = simulator.computers[0].robot
    if not widens_first:
        order(simulator, 1, action="keep-out", zone="nets", rings=nets)
    run_east_of(simulator, 65)
    monkeypatch.setattr(Water, "flow", lambda *_: 0.8 + 0j)
    simulator.run_until(simulator.time_s + 150)
    run_east_of(simulator, 65)
    if widens_first:
        assert robot.mission.vehicle.reach_m > 3  # half of the gap
        order(simulator, simulator.time_s, action="keep-out", zone="nets", rings=nets)
    order(simulator, simulator.time_s + 1, action="home")
    simulator.run_until(simulator.time_s + 300)
    assert states(simulator) == ["done"] and robot.status().at_home


def test_zones_and_home_move_into_another_frame_of_the_same_site_and_no_other():
    utm = Frame.fit("EPSG:32632", (500_000, 5_200_000), (300, 300))
    neighbour = Frame.fit("EPSG:32633", (44_000, 5_217_000), (300, 300))
    far = Frame.fit("EPSG:32615", (500_000, 5_200_000), (300, 300))
    place = (500_100.0, 5_200_100.0)
    zone = Zone("operator/net", 1.0, "operator", ((place,),), 5.0)
    (moved,) = carried_zones([zone, Zone("rock", 1.0, "obstacle", ((place,),))], utm, neighbour)
    assert neighbour.degrees(np.array(moved.rings[0])) == pytest.approx(utm.degrees(np.array([place])), abs=1e-7)
    assert carried_home(place, utm, neighbour) == moved.rings[0][0] != place
    assert carried_zones([zone], utm, far) == carried_zones([zone], utm, None) == []


@pytest.mark.parametrize("home_here", [False, True])
def test_home_is_the_launch_until_the_operator_says_otherwise(home_here):
    launches = [(2, 2), (28, 2)]
    simulator = fleet({"kind": "partition", "robot": 2, "at_s": 28, "for_s": 12}, starts=launches)
    restart(simulator, 30, "second", without="robot-2", home_here=home_here)
    stood = track_so_far(simulator, 1)[-1, 1:]
    order(simulator, 55, action="home")
    assert min(math.dist(stood, launches[0]), math.dist(track_so_far(simulator, 2)[-1, 1:], launches[1])) > 5
    simulator.run_until(120)
    assert states(simulator) == ["done"] * 2
    assert math.dist(track_so_far(simulator, 1)[-1, 1:], stood if home_here else launches[0]) < 2
    assert math.dist(track_so_far(simulator, 2)[-1, 1:], launches[1]) < 2  # it missed the start


def test_a_launch_outside_the_next_area_is_no_home():
    simulator = fleet(starts=[(2, 2)])
    order(simulator, 30, action="stop")
    simulator.run_until(32)
    x_m, y_m = track_so_far(simulator, 1)[-1, 1:]
    case = simulator.scenario
    around = Area(np.ones((6, 6), bool), (x_m - 3, y_m - 3), 1.0)
    simulator.command(start_command(case.mission, around, case.earlier, "small", {}).replace(b'"tickets":{},', b""))
    simulator.run_until(40)
    status = simulator.computers[0].robot.status()
    assert math.dist((x_m, y_m), (2, 2)) > 9 and math.dist((status.home_x_m, status.home_y_m), (x_m, y_m)) < 0.5


def export_from(disk, folder, mission_id):
    """Returns the summary."""
    saved = disk.read()
    with closing(Store(folder)) as store:
        for earlier, start in disk._starts.items():
            checkpoint = type(saved.checkpoint)(earlier, "", 0.0, (), False, True, None)
            assert store.write(Batch(checkpoint, start, disk.chunks, None)) == ""
        assert {chunk.mission for chunk in store.read().last_chunks} == set(saved.missions_run[-2:-1])
    assert main(["mission", "export", "--data", str(folder), "--id", mission_id, "--out", str(folder / "run")]) == 0
    return json.loads((folder / "run/summary.json").read_text())


def test_the_last_mission_s_samples_reach_every_peer_and_an_export_says_what_it_lacks(tmp_path, capsys):
    cut = {"kind": "partition", "robot": 2, "at_s": 20, "for_s": 40}
    crashes = [{"kind": "crash", "robot": 1, "at_s": 55, "for_s": 1}]
    simulator = fleet(cut, *crashes, starts=[(2, 2), (28, 2)], fleet={"max_silence_s": 100})
    restart(simulator, 50, "second", without="robot-2")
    simulator.run_until(58)
    disks = [computer.disk for computer in simulator.computers]
    early = export_from(disks[0], tmp_path / "early", "simulation")
    assert "lacks the records of robot-2 after 19 s of 50 s" in capsys.readouterr().out
    assert sum("lacks" in warning for warning in early["warnings"]) == 1
    simulator.run_until(85)
    assert "lacks" not in json.dumps(export_from(disks[0], tmp_path / "one", "simulation")["warnings"])
    export_from(disks[1], tmp_path / "other", "simulation")
    early_rows, one, other = ((tmp_path / name / "run/samples.csv").read_text() for name in ("early", "one", "other"))
    assert one == other and one.count("\n") > early_rows.count("\n") + 30
