"""No message, however damaged, may crash a robot in the middle of a mission."""

import json
import math

import msgspec
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from fieldswarm.core.events import Received
from fieldswarm.desktop.simulation.simulator import MISSION_ID, Simulator
from fieldswarm.swarm import messages
from fieldswarm.swarm.messages import MalformedError, decode, encode
from fieldswarm.swarm.records import RECORD_LAYOUT
from fieldswarm.swarm.start import PackedArea
from fieldswarm.swarm.topics import parse_topic, topic_of
from missions import scenario

HEADER = bytes([messages.VERSION])
ATOMS = st.sampled_from(
    [
        None,
        True,
        0,
        -1,
        3,
        2**40,
        2**63,
        1e10,
        -1e10,
        1e-9,
        math.nan,
        math.inf,
        "",
        "robot-1",
        b"",
        b"\xff" * 33,
        [],
        [[]],
        {},
    ]
)


def running_fleet():
    simulator = Simulator(scenario(faults=[{"kind": "packet-loss", "share": 0.2}]))
    heard = {}
    broadcast = simulator._broadcast
    simulator._broadcast = lambda sender, message: (
        heard.update({type(decode(message.payload)): message}),
        broadcast(sender, message),
    )
    simulator.run_until(8)
    simulator._broadcast = broadcast
    return simulator, [message.payload for message in heard.values()]


def mutate(tree, data):
    if isinstance(tree, list | dict) and tree and data.draw(st.integers(0, 9)):
        key = data.draw(st.sampled_from(range(len(tree)) if isinstance(tree, list) else list(tree)))
        tree[key] = mutate(tree[key], data)
        return tree
    return data.draw(ATOMS)


@given(st.binary(max_size=200))
def test_the_decoder_refuses_noise_in_one_way(payload):
    try:
        message = decode(HEADER + payload)
    except MalformedError:
        return
    assert decode(encode(message)) == message


@settings(max_examples=60)
@given(st.data())
def test_a_damaged_peer_message_never_crashes_a_robot(data):
    simulator, payloads = running_fleet()
    robot = simulator.computers[0].robot
    for payload in payloads * 3:
        damaged = HEADER + msgspec.msgpack.encode(mutate(msgspec.msgpack.decode(payload[1:]), data))
        robot.handle(8.0, Received(data.draw(st.sampled_from(["robot-2", "stranger"])), "swarm", damaged))
    simulator.run_until(16)
    assert robot.status().mission == MISSION_ID and robot.mission.error is None


@settings(max_examples=60)
@given(st.data())
def test_a_damaged_start_is_answered_and_never_crashes_a_robot(data):
    simulator = Simulator(scenario())
    simulator.run_until(0.5)
    robot = simulator.computers[0].robot
    payload = json.loads(simulator.computers[0].robot.mission.payload)
    robot.handle(0.5, Received("", "command", b'{"action": "stop"}'))
    robot.handle(0.6, simulator.plant.sense(0, 0.6))
    start = mutate(payload | {"id": "next", "tickets": None, "robots": []}, data)
    outputs = robot.handle(0.7, Received("", "command", msgspec.json.encode(start)))
    for job in outputs.jobs:
        robot.handle(0.7, job.run())
    assert robot.handle(0.8, simulator.plant.sense(0, 0.8)).velocity == (0, 0, 0)


@pytest.mark.parametrize(
    "payload",
    [
        b"",
        HEADER + b"\x91" * 100_000,
        HEADER + b"\x80\x04cos\nsystem\n",
        encode(messages.MethodNote(MISSION_ID, bytes(300_000))),
        encode(messages.Chunk(MISSION_ID, "x", 1, 0, 0, b"short")),
        encode(messages.Chunk(MISSION_ID, "x", 1, 0, 0, RECORD_LAYOUT.pack(0, math.nan, 0, 0, 1, 0, 0))),
        encode(messages.Chunk(MISSION_ID, "x", 1, 99, 99, b"")),
    ],
    ids=["empty", "nested", "pickle", "oversize", "torn record", "nan place", "forgetting"],
)
def test_a_malformed_message_is_dropped_and_counted(payload):
    robot = running_fleet()[0].computers[0].robot
    held = robot.status().samples_held
    robot.handle(8.0, Received("robot-2", "swarm", payload))
    assert (robot.status().messages_dropped, robot.status().samples_held) == (1, held)


def test_an_oversize_area_is_refused_before_it_is_unpacked():
    with pytest.raises(MalformedError, match="limit"):
        PackedArea(10**6, 10**6, (0, 0), 1.0, b"").unpack()


@pytest.mark.parametrize("name", ["rover-1", "a/b", "#", "+", "=1+1", "<script>", "Båt 2", "%2F"])
def test_a_name_stays_one_topic_level(name):
    topic = topic_of("site/a", name, "status")
    assert topic.count("/") == 4 and not set(topic) & set("+#")
    assert parse_topic("site/a", topic) == (name, "status")
