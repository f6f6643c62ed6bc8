"""The operator's orders under losses, repeats, delays and restarts, in small simulated fleets."""

import json
import math
import random

import pytest

from fieldswarm.core.commands import CommandHandler, Counts
from fieldswarm.core.events import Received
from fieldswarm.core.robot import Robot
from fieldswarm.swarm.messages import MAX_ORDERS
from ordeal import broken_by_driving
from simulated import driven_m, fleet, start_again, states, tamper

ENDS = {"pause": ("resume", "home"), "stop": ("home",), "power-cut": ("resume", "home")}
CHAOS_S = 50
STORING_S = 0.5  # a robot that dies sooner after hearing a halt has to hear it again


def tickets(simulator):
    return {name: robot.status().ticket for name, robot in simulator.survivors().items()}


def tell(simulator, **command):
    """Straight to every robot that is up. Returns their replies."""
    replies = []
    for computer in simulator.computers:
        if computer.robot:
            event = Received("", "command", json.dumps(command).encode())
            outputs = computer.robot.handle(simulator.time_s + computer.clock_offset_s, event)
            replies += [json.loads(payload) for channel, payload in outputs.messages if channel == "reply"]
    return replies


def forbidden_motion(seed, monkeypatch):
    """Returns each velocity that a halt forbade, and how many were allowed.

    A halt binds a robot from when it reaches it, until the operator gives a later order that ends it.
    """
    chance = random.Random(seed)
    names = ["robot-1", "robot-2", "robot-3"]
    faults = [{"kind": "packet-loss", "share": chance.uniform(0, 0.3), "for_s": CHAOS_S}]
    for kind in chance.choices(["crash", "power-cut", "partition"], k=5):
        moment = {"at_s": chance.uniform(3, CHAOS_S - 10), "for_s": chance.uniform(1, 8)}
        faults.append({"kind": kind, "robot": chance.randint(1, 3), **moment})
    simulator = fleet(*faults, seed=seed, starts=[(3, 3), (15, 26), (27, 3)], mission={"duration_s": 500})
    given = []  # the time, the action and who is meant
    halts = {}  # by payload, each one's place in `given`
    heard_s = {name: {} for name in names}  # for each robot, by place in `given`
    wrong = []
    allowed = []
    handle = Robot.handle

    def watched(robot, host_now_s, event):
        name = robot.identity.name
        if isinstance(event, Received) and event.payload in halts:
            heard_s[name].setdefault(halts[event.payload], simulator.time_s)
        outputs = handle(robot, host_now_s, event)
        if outputs.velocity is not None and any(outputs.velocity[:3]):
            later = lambda place: {action for _, action, meant in given[place + 1 :] if name in meant}  # noqa: E731
            binding = [given[p] for p in heard_s[name] if name in given[p][2] and not later(p) & {*ENDS[given[p][1]]}]
            (wrong if binding else allowed).append((simulator.time_s, name, binding))
        return outputs

    def give(action, robots):
        command = {"action": action, "id": str(len(given)), "robots": robots}
        raw = action in ENDS and chance.random() < 0.3  # as from a program of the user's, which leaves nothing
        command |= {"standing": not raw} if action in ENDS else {"tickets": tickets(simulator)}
        if action == "extend":
            command["seconds"] = 10
        if action == "resume" and chance.random() < 0.2:
            command["robot"] = command.pop("robots")
            action = "misspelt"
        payload = json.dumps(command).encode()
        if action in ENDS:
            halts[payload] = len(given)
        given.append((simulator.time_s, action, robots or names))
        if action in ENDS and not raw:
            simulator.order(payload)
        for index in range(3):
            for _ in range(chance.randint(0, 3)):
                delay_s = chance.choice([0.01, chance.uniform(0, 3), chance.uniform(0, 20)])
                if simulator.time_s + delay_s < CHAOS_S:
                    simulator._schedule(simulator.time_s + delay_s, [index], None, Received("", "command", payload))

    with monkeypatch.context() as patch:
        patch.setattr(Robot, "handle", watched)
        for step in range(1, 4 * CHAOS_S):
            before = [(computer.robot, computer.machine_boot) for computer in simulator.computers]
            simulator.run_until(step / 4)
            for name, computer, (robot, boot) in zip(names, simulator.computers, before, strict=True):
                if computer.robot is not robot and robot is not None:
                    heard_s[name] = {p: at_s for p, at_s in heard_s[name].items() if at_s < step / 4 - STORING_S}
                if computer.machine_boot != boot:
                    heard_s[name][len(given)] = -math.inf
                    given.append((simulator.time_s, "power-cut", [name]))
            if step > 8 and chance.random() < 0.15:
                action = chance.choices(["pause", "resume", "home", "extend", "stop"], [8, 12, 2, 1, 0.3])[0]
                alone = action == "home" or (action in ("pause", "resume") and chance.random() < 0.4)
                give(action, [chance.choice(names)] * alone)
        simulator.run_until(CHAOS_S + 4)
    if len({robot.mission.orders.all for robot in simulator.survivors().values()}) > 1:
        wrong.append("the robots disagree on their orders")
    return wrong, len(allowed)


def test_no_robot_moves_against_the_operator_s_latest_order(monkeypatch):
    results = {seed: forbidden_motion(seed, monkeypatch) for seed in range(20)}
    assert {seed: wrong[0] for seed, (wrong, _) in results.items() if wrong} == {}
    assert sum(allowed for _, allowed in results.values()) > 2000


def test_that_check_fails_if_a_delayed_resume_passes_for_fresh(monkeypatch):
    monkeypatch.setattr(CommandHandler, "_quoted", lambda *_: Counts(1, math.inf, 0))
    assert any(forbidden_motion(seed, monkeypatch)[0] for seed in range(20))


def test_a_delayed_resume_that_reaches_a_robot_which_missed_the_pause_moves_nobody():
    simulator = fleet({"kind": "partition", "robot": 2, "at_s": 9, "for_s": 3})
    simulator.run_until(5)
    simulator.command(b"pause")
    simulator.run_until(8)
    late = tickets(simulator)
    simulator.run_until(10)
    simulator.command(b"pause")
    simulator.run_until(11.5)
    assert [reply["ok"] for reply in tell(simulator, action="resume", id="late", tickets=late)] == [False, True, False]
    simulator.run_until(25)
    assert states(simulator) == ["paused"] * 3 and driven_m(simulator, 1, 6, 25) == 0


def test_a_rehearsed_stop_reaches_a_lone_robot_that_was_cut_off():
    cut = {"kind": "partition", "robot": 1, "at_s": 10, "for_s": 10}
    simulator = fleet(cut, starts=[(2, 2)], commands=[{"at_s": 12, "action": "stop"}])
    simulator.run_until(30)
    assert driven_m(simulator, 1, 16, 20) > 1 and driven_m(simulator, 1, 22, 30) == 0
    simulator.command(start_again(simulator, "next"))
    simulator.run_until(40)
    assert states(simulator) == ["working"]


def test_a_full_table_refuses_no_halt_and_no_call_home():
    simulator = fleet(starts=[(2, 2)])
    simulator.run_until(20)
    answers = [tell(simulator, action="extend", id=str(n), seconds=1)[0] for n in range(MAX_ORDERS + 1)]
    assert answers[-2]["ok"] and "still work" in answers[-1]["error"]
    for action, state in (("pause", "paused"), ("home", "homing"), ("stop", "stopped"), ("home", "homing")) * 2:
        (reply,) = tell(simulator, action=action, id=f"{simulator.time_s}", standing=True)
        simulator.run_until(simulator.time_s + 0.5)
        assert reply["ok"] and states(simulator) == [state]


@pytest.mark.parametrize(
    ("command", "error"),
    [
        ({"action": "resume", "robot": "robot-1"}, "did you mean `robots`"),
        ({"action": "resume", "ticket": {}}, "did you mean `tickets`"),
        ({"action": "keep-out", "zone": "net", "ring": [[[1, 1]]]}, "did you mean `rings`"),
        ({"action": "keep-out", "zone": "nte"}, "no zone `nte`; did you mean `net`"),
        ({"action": "keep-out", "id": "x" * 100, "rings": [[[1, 1]]]}, "needs a `zone` name"),
    ],
)
def test_a_mistaken_order_is_refused_and_does_nothing(command, error):
    simulator = fleet()
    simulator.run_until(5)
    tell(simulator, action="keep-out", zone="net", rings=[[[20, 20]]], radius_m=1)
    tell(simulator, action="pause", robot="robot-1")
    assert [error in reply["error"] for reply in tell(simulator, **command)] == [True] * 3
    assert states(simulator) == ["paused"] * 3
    assert [zone.rings for zone in simulator.computers[0].robot.mission.zones.all] == [(((20, 20),),)]


def test_a_resume_without_tickets_counts_once_across_a_restart():
    simulator = fleet({"kind": "crash", "robot": 2, "at_s": 12, "for_s": 1})
    for time_s, action in ((5, "pause"), (7, "resume"), (10, "pause"), (20, "resume")):
        simulator.run_until(time_s)
        simulator.command(json.dumps({"action": action, "id": "button"}).encode())
    simulator.run_until(25)
    assert states(simulator) == ["paused"] * 3 and driven_m(simulator, 2, 7, 10) > 1


def test_an_order_that_finds_nothing_to_do_says_so():
    simulator = fleet()
    simulator.run_until(20)
    changed = lambda **command: any(reply["changed"] for reply in tell(simulator, **command))  # noqa: E731
    assert not changed(action="resume")
    assert changed(action="home") and not changed(action="resume")
    assert "called home" in tell(simulator, action="extend", id="a", seconds=9)[0]["error"]
    assert changed(action="pause") and changed(action="resume", id="b") and changed(action="resume", id="b")
    simulator.run()
    assert not changed(action="home")
    simulator.run_until(simulator.time_s + 5)
    assert states(simulator) == ["done"] * 3 and not changed(action="pause")


@pytest.mark.parametrize("faults", [[], [{"kind": "crash", "robot": 1, "at_s": 100, "for_s": 1}]])
def test_neither_more_time_nor_a_restart_sends_out_a_robot_with_a_low_battery(faults):
    simulator = fleet(*faults, starts=[(2, 2), (20, 2)], mission={"duration_s": 300})
    charge = lambda time_s: max(0.2, 1 - time_s / 100)  # noqa: E731
    tamper(simulator, 1, lambda sensed, time_s: sensed._replace(battery_share=charge(time_s)))
    simulator.run_until(99)
    assert states(simulator)[0] == "home"
    simulator.run_until(105)
    simulator.command(b'{"action": "extend", "id": "more", "seconds": 100}')
    simulator.run_until(125)
    assert simulator.computers[0].robot.status().duration_s == 400 and driven_m(simulator, 1, 99, 125) == 0


def test_the_limit_on_silence_holds_in_an_extension():
    cut = {"kind": "partition", "robot": 1, "at_s": 20, "for_s": 500}
    more = [{"at_s": 5, "action": "extend", "seconds": 400}]
    simulator = fleet(cut, commands=more, starts=[(2, 2)], mission={"duration_s": 60}, fleet={"max_silence_s": 60})
    simulator.run_until(70)
    assert states(simulator) == ["working"]
    simulator.run_until(90)
    assert states(simulator) == ["held"]


@pytest.mark.parametrize(("action", "state"), [("home", "home"), ("resume", "working")])
def test_a_removed_robot_that_turns_up_comes_back_when_it_is_named(action, state):
    cut = {"kind": "partition", "robot": 2, "at_s": 20, "for_s": 20}
    # It has come to rest by the time that it is removed, or its peers could cross its way by the operator's fault.
    tables = {"mission": {"duration_s": 200}, "fleet": {"max_silence_s": 3}}
    simulator = fleet(cut, commands=[{"at_s": 32, "action": "remove", "robot": 2}], **tables)
    simulator.run_until(50)
    assert driven_m(simulator, 2, 32, 40) == 0
    assert states(simulator)[1] == "stopped" and simulator.computers[1].robot.mission.finished
    assert "--robot robot-2" in tell(simulator, action="resume", id="all")[1]["error"]
    assert tell(simulator, action=action, id="one", robots=["robot-2"], tickets=tickets(simulator))[1]["changed"]
    simulator.run_until(100)
    assert driven_m(simulator, 2, 42, 50) == 0 and driven_m(simulator, 2, 50, 100) > 3
    assert [robot.status().removed for robot in simulator.survivors().values()] == [()] * 3
    assert states(simulator)[1] == state
    assert broken_by_driving(simulator.run()) == [] and simulator.overlaps == []


def hand_out(simulator, robot, payload):
    """As a broker does with a retained halt, when one robot connects."""
    simulator._handle(robot - 1, Received("", "halt", payload))


@pytest.mark.parametrize("halt", [{"action": "stop"}, {"action": "pause"}, {"action": "pause", "robots": ["robot-2"]}])
def test_a_halt_that_a_peer_passed_on_does_not_halt_the_next_mission(halt):
    simulator = fleet({"kind": "crash", "robot": 2, "at_s": 10, "for_s": 1}, starts=[(2, 2), (28, 2)])
    halted = "stopped" if halt["action"] == "stop" else "paused"
    payload = json.dumps(halt | {"id": "old"}).encode()
    simulator.run_until(5)
    hand_out(simulator, 1, payload)
    simulator.run_until(8)
    assert states(simulator)[1] == halted
    tell(simulator, action="stop")
    simulator.run_until(14)
    simulator.command(start_again(simulator, "second"))
    simulator.run_until(20)
    hand_out(simulator, 2, payload)
    simulator.run_until(22)
    assert states(simulator) == ["working"] * 2
    hand_out(simulator, 2, json.dumps(halt | {"id": "new"}).encode())
    assert states(simulator)[1] == halted


@pytest.mark.parametrize(
    ("payload", "state"),
    [
        (b'{"action":"stop","id":1798892625}', "working"),
        (b'{"action":"STOP","id":"a"}', "working"),
        (b'{"action":"STOP","id":""}', "stopped"),
        (b'{"action":"stop","id":null}', "stopped"),
        (b"stop", "stopped"),
    ],
)
def test_a_loosely_written_retained_halt_counts_once_if_it_has_an_id(payload, state):
    simulator = fleet(starts=[(2, 2)])
    simulator.run_until(3)
    hand_out(simulator, 1, payload)
    assert states(simulator) == ["stopped"]
    simulator.run_until(5)
    simulator.command(start_again(simulator, "second"))
    simulator.run_until(9)
    hand_out(simulator, 1, payload)
    assert states(simulator) == [state]


def test_a_repeated_halt_counts_as_a_change_except_a_pause_after_the_end():
    simulator = fleet(starts=[(2, 2)])
    changed = []
    for at_s, action in enumerate(["pause", "pause", "stop", "stop", "pause"], 3):
        simulator.run_until(at_s)
        changed += [reply["changed"] for reply in tell(simulator, action=action, id=str(at_s), standing=True)]
    assert changed == [True, True, True, True, False]
