"""Robots that are not at work in this mission are obstacles all the same."""

import json

import numpy as np
import pytest

from fieldswarm.navigation._native import Ground
from fieldswarm.navigation.membership import Membership
from fieldswarm.swarm.messages import RelayedHeartbeat
from missions import area_of, place_at
from ordeal import closest_approach_m
from simulated import driven_m, fleet, start_again, states, tamper, track_so_far

# Robot 1 cannot sweep the passage without meeting robot 2.
PASSAGE = {
    "area": area_of("." * 20, cell_m=2.0),
    "starts": [(2, 1), (20, 1)],
    "mission": {"duration_s": 300, "method": "lawnmower", "return_home": False},
}


def gap_m(simulator):
    return closest_approach_m(track_so_far(simulator, 1), track_so_far(simulator, 2))


def status(simulator):
    return simulator.computers[0].robot.status()


def test_a_robot_that_dies_idle_is_kept_clear_of():
    simulator = fleet({"kind": "loss", "robot": 2, "at_s": 0}, **PASSAGE)
    simulator.run_until(100)
    assert gap_m(simulator) > 1 and driven_m(simulator, 1, 0, 100) > 3


def test_one_that_never_said_where_it_is_holds_the_fleet_until_resume():
    simulator = fleet({"kind": "loss", "robot": 2, "at_s": 0})
    tamper(simulator, 2, lambda sensed, _: sensed._replace(pose=None))
    simulator.run_until(20)
    assert "where robot-2 is" in status(simulator).reason and driven_m(simulator, 1, 0, 20) == 0
    simulator.command(b'{"action": "resume"}')
    simulator.run_until(30)
    assert driven_m(simulator, 1, 20, 30) > 3


def test_resume_does_not_let_it_onto_the_ground_of_a_peer_that_fell_silent_while_it_was_cut_off():
    simulator = fleet({"kind": "partition", "at_s": 10, "for_s": 8}, {"kind": "loss", "robot": 2, "at_s": 15})
    simulator.run_until(45)
    assert "until robot-2 is heard or removed" in status(simulator).reason
    simulator.command(b'{"action": "resume"}')
    simulator.run_until(50)
    assert simulator.computers[0].robot.reservation.alone
    simulator.command(b'{"action": "remove", "robots": ["robot-2"]}')
    simulator.run_until(55)
    assert status(simulator).state == "working" and not simulator.computers[0].robot.reservation.alone


def test_a_resume_that_ends_a_pause_gives_up_on_no_peer():
    simulator = fleet({"kind": "loss", "robot": 2, "at_s": 0})
    tamper(simulator, 2, lambda sensed, _: sensed._replace(pose=None))
    for time_s, action in (10, b"pause"), (20, b"resume"):
        simulator.run_until(time_s)
        simulator.command(b'{"action": "%s"}' % action)
    simulator.run_until(30)
    assert "where robot-2 is" in status(simulator).reason and driven_m(simulator, 1, 0, 30) == 0


def test_a_robot_lost_in_one_mission_is_kept_clear_of_in_the_next_until_it_is_removed():
    simulator = fleet({"kind": "loss", "robot": 2, "at_s": 1}, **PASSAGE)
    for time_s, mission_id, removed in ((10, "second", ()), (110, "third", ("robot-2",))):
        simulator.run_until(time_s)
        assert gap_m(simulator) > 1
        simulator.command(b'{"action": "stop"}')
        simulator.run_until(time_s + 1)
        simulator.command(start_again(simulator, mission_id, **({"removed": removed} if removed else {})))
        simulator.run_until(time_s + 10)
        assert any("--removed robot-2" in text for text in status(simulator).problems) != bool(removed)
    simulator.run_until(200)
    assert track_so_far(simulator, 1)[:, 1].max() > 30


def test_ground_already_granted_is_given_up_to_a_robot_that_is_switched_on_there():
    def switched_on_at(at_s):
        simulator = fleet({"kind": "late-join", "robot": 2, "at_s": at_s}, **PASSAGE)
        simulator.run_until(60)
        return simulator

    unaware = switched_on_at(1000)
    times_s = np.arange(0, 60, 0.25)
    nearly_there_s = times_s[place_at(track_so_far(unaware, 1), times_s)[:, 0] > 17].item(0)
    assert gap_m(unaware) < 1 < gap_m(switched_on_at(nearly_there_s))


def test_a_late_joiner_does_not_set_out_while_it_misses_one_of_the_crew():
    simulator = fleet({"kind": "late-join", "robot": 3, "at_s": 30}, {"kind": "loss", "robot": 2, "at_s": 10})
    simulator.run_until(0)
    simulator.computers[0].robot.membership.silent_beats = list  # as if every one were lost on the air
    simulator.run_until(35)
    simulator.command(b'{"action": "resume"}')
    simulator.run_until(60)
    assert driven_m(simulator, 3, 30, 60) == 0
    del simulator.computers[0].robot.membership.silent_beats
    simulator.run_until(70)
    assert driven_m(simulator, 3, 60, 70) > 3


@pytest.mark.parametrize(("starts", "state"), [([(2, 2), (5, 2)], "held"), ([(2, 2), (5, 2), (8, 2)], "working")])
def test_back_from_an_outage_it_keeps_to_its_own_ground_until_it_learns_where_a_lost_peer_lies(starts, state):
    outage = {"kind": "partition", "robot": 1, "at_s": 10, "for_s": 30}
    simulator = fleet(outage, {"kind": "loss", "robot": 2, "at_s": 35}, starts=starts, mission={"duration_s": 150})
    simulator.run_until(20)
    own = simulator.computers[0].robot.reservation.held
    simulator.run_until(90)
    track = track_so_far(simulator, 1)
    strayed_m = max(own.gap(Ground([place], 0.0)) for place in track[track[:, 0] > 20, 1:].tolist())
    assert states(simulator)[0] == state and (strayed_m < 0) == (state == "held")
    assert gap_m(simulator) > 1 and ("where robot-2 is" in status(simulator).reason) == (state == "held")


def test_the_broker_tells_it_where_a_peer_died_that_no_robot_heard():
    outage = {"kind": "partition", "robot": 1, "at_s": 10, "for_s": 60}
    loss = {"kind": "loss", "robot": 2, "at_s": 60}
    simulator = fleet(outage, loss, starts=[(2, 2), (5, 2)], mission={"duration_s": 300})
    simulator.run_until(10)
    peer = simulator.computers[0].robot.membership.peers["robot-2"]
    simulator.run_until(69)
    lies = Ground([simulator.plant.bodies[1].pose[1:3]], 0.0)
    assert peer.last_seen.gap(lies) > 0
    simulator.run_until(75)
    assert peer.last_seen.gap(lies) < 0


def test_a_robot_that_is_no_member_does_not_join():
    simulator = fleet({"kind": "late-join", "robot": 3, "at_s": 10})
    simulator.run_until(1)
    simulator.command(b'{"action": "stop"}')
    simulator.run_until(2)
    simulator.command(start_again(simulator, "closed", members=("robot-1", "robot-2")))
    simulator.run_until(30)
    simulator.command(b'{"action": "resume"}')
    simulator.run_until(35)
    assert states(simulator) == ["working", "working", "idle"]


def test_remove_frees_a_lost_robot_s_ground_for_driving():
    simulator = fleet({"kind": "loss", "robot": 2, "at_s": 20}, starts=[(2, 2), (5, 2)], mission={"duration_s": 400})
    simulator.run_until(20)
    spare = simulator.computers[1].last_robot.reservation.spare
    simulator.run_until(100)
    simulator.command(b'{"action": "remove", "robots": ["robot-2"]}')
    simulator.run_until(250)
    track = track_so_far(simulator, 1)
    on_it_s = [time_s for time_s, *place in track.tolist() if spare.gap(Ground([place], 0.0)) < 0]
    assert min(time_s for time_s in on_it_s if time_s > 21) > 100 and gap_m(simulator) > 1
    assert driven_m(simulator, 1, 100, 250) > 130


def test_a_robot_removed_from_one_mission_keeps_its_ground_in_the_next():
    simulator = fleet({"kind": "partition", "robot": 2, "at_s": 40, "for_s": 100}, fleet={"max_silence_s": 120})
    for time_s, command in (5, b'{"action": "remove", "robots": ["robot-2"]}'), (7, b"stop"):
        simulator.run_until(time_s)
        simulator.command(command)
    simulator.run_until(10)
    simulator.command(start_again(simulator, "next"))
    simulator.run_until(45)
    spare = simulator.computers[1].last_robot.reservation.spare
    simulator.run_until(110)
    track = track_so_far(simulator, 1)
    assert driven_m(simulator, 2, 45, 110) > 30
    assert min(spare.gap(Ground([place], 0.0)) for place in track[track[:, 0] > 45, 1:].tolist()) > 0


def waits_in_silence(*later_orders):
    """Whether robot 1 expects robot 2 on the way home, after that was paused and then lost its radio."""
    simulator = fleet({"kind": "partition", "robot": 2, "at_s": 25, "for_s": 1e6})
    simulator.run_until(20)
    simulator.command(b'{"action": "pause", "robots": ["robot-2"]}')
    simulator.run_until(35)
    for order in later_orders:
        simulator.command(json.dumps(order).encode())
    simulator.run_until(37)
    ((name, _, turns),) = simulator.computers[0].robot.mission.timetable.unseen()
    assert name == "robot-2"
    return not turns


def test_nobody_gives_way_to_a_silent_peer_that_only_an_order_could_move():
    assert waits_in_silence()
    assert waits_in_silence({"action": "resume", "robots": ["robot-1"]}, {"action": "extend", "seconds": 30})


@pytest.mark.parametrize("order", [{"action": "resume"}, {"action": "home", "robots": ["robot-2"]}])
def test_a_silent_peer_may_have_heard_an_order_to_move(order):
    assert not waits_in_silence(order)


def test_a_beat_from_before_a_restart_does_not_move_a_peer_that_is_still_unsure_of_the_clock():
    simulator = fleet({"kind": "power-cut", "robot": 2, "at_s": 30, "for_s": 10})
    simulator.run_until(10)
    membership = simulator.computers[0].robot.membership
    early = membership.peers["robot-2"].placed_by
    for tenths in range(400, 430):
        simulator.run_until(tenths / 10)
        restarted = membership.peers["robot-2"].placed_by
        if restarted.boot != early.boot:
            break
    assert restarted.time_s is None and restarted.holding.path[0] != early.holding.path[0]
    for beats in (early, restarted), (restarted, early):
        newcomer = Membership("robot-3", 1)
        newcomer.join(early.mission)
        for beat in beats:
            newcomer.hear_relayed(RelayedHeartbeat(early.mission, "robot-2", beat))
        assert newcomer.peers["robot-2"].holding == restarted.holding
