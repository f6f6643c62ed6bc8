"""A halt that nobody heard, and the mission after it, on real daemons and real brokers."""

import math
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial

import pytest

from brokers import Relay, wait_for
from fieldswarm.cli import main
from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.daemon.link import Link
from fieldswarm.desktop.emulation.broker import embedded_broker
from fieldswarm.desktop.emulation.daemons import Daemons
from fieldswarm.desktop.emulation.emulator import Emulator
from fieldswarm.desktop.operator.console import Console
from fieldswarm.desktop.simulation.rehearsal import prepare
from fieldswarm.swarm.messages import decode
from fieldswarm.swarm.topics import MAX_BYTES
from missions import mission_file, scenario


@pytest.fixture(params=["mosquitto", "embedded"])
def broker(request):
    if request.param == "mosquitto":
        yield request.getfixturevalue("mosquitto")
    else:
        with embedded_broker() as url:
            yield url


@contextmanager
def behind_a_relay(url, folder, starts, speedup):
    """The robots' link can be cut, while the operator keeps the broker."""
    case = prepare(scenario(mission={"duration_s": 3000}, fleet={"max_silence_s": 3000}, starts=starts), 0)
    with (
        Relay(url) as relay,
        Console(BrokerTable(urls=(url,))) as console,
        Daemons(case, 0, BrokerTable(urls=(relay.url,)), speedup, folder) as daemons,
    ):
        Emulator(case, 0, daemons, console).start()
        yield relay, daemons, console


def await_all(console, state):
    try:
        wait_for(lambda: {status.state for status in list(console.statuses.values())} == {state})
    except AssertionError:
        pytest.fail(f"not all {state}: {[(each.state, each.reason) for each in console.statuses.values()]}")


def run_mission_command(url, capsys, *words):
    return main(["mission", *map(str, words), "--broker", url]), capsys.readouterr().out


def test_a_stop_that_nobody_heard_is_obeyed_and_never_stops_the_next_mission(broker, tmp_path, capsys):
    mission = partial(run_mission_command, broker, capsys)
    with behind_a_relay(broker, tmp_path, [(2, 2), (25, 25)], 3) as (relay, daemons, console):
        await_all(console, "working")
        relay.cut()
        await_all(console, "offline")
        code, said = mission("stop")
        assert code == 1 and "0 of 2 robots answered" in said and "The broker keeps this stop" in said
        relay.mend()
        await_all(console, "stopped")

        assert mission("start", mission_file(tmp_path, duration_s=3000, size_m=[30, 30]))[0] == 0
        await_all(console, "working")
        relay.cut()
        await_all(console, "offline")
        daemons.kill(0)
        daemons.launch(0)
        relay.mend()
        await_all(console, "working")  # a broker hands out what it retains before anything that could answer
        assert {reply.status.state for reply in console.command("status").values()} == {"working"}
        code, said = mission("resume")
        assert code == 1 and "Nothing changed" in said


def test_a_pause_reaches_a_robot_that_lost_messages_and_kept_its_connection(broker, tmp_path):
    with behind_a_relay(broker, tmp_path, [(2, 2)], 3) as (_, daemons, console):
        await_all(console, "working")
        daemons.plant.in_range = lambda _: False
        wait_for(lambda: daemons.time_s > console.statuses["robot-1"].time_s + 5)
        assert console.command("pause", ["robot-1"]) == {}
        daemons.plant.in_range = lambda _: True
        await_all(console, "paused")
        assert console.command("resume")["robot-1"].changed
        await_all(console, "working")


def test_the_broker_keeps_the_ground_of_a_robot_whose_peer_is_out_of_range(broker, tmp_path):
    with behind_a_relay(broker, tmp_path, [(2, 2), (25, 25)], 3) as (_, daemons, console):
        await_all(console, "working")
        daemons.plant.in_range = lambda index: index == 0
        with Link(BrokerTable(urls=(broker,)), "ada", ("last",)) as listener:
            wait_for(listener.take)
        daemons.kill(0)
        with Link(BrokerTable(urls=(broker,)), "bob", ("last",)) as latecomer:
            sender, _, payload, retained = wait_for(latecomer.take)
        ground = decode(payload, MAX_BYTES["last"]).beat.holding
        assert (sender, retained) == ("robot-1", True) and ground.path and ground.spare


def test_a_removal_waits_for_a_robot_in_range(mosquitto, tmp_path, capsys):
    mission = partial(run_mission_command, mosquitto, capsys)
    with (
        behind_a_relay(mosquitto, tmp_path, [(2, 2), (25, 25)], 3) as (relay, _, console),
        ThreadPoolExecutor() as pool,
    ):
        await_all(console, "working")
        relay.cut()
        await_all(console, "offline")
        waiting = pool.submit(main, ["mission", "remove", "robot-2", "--wait", "--broker", mosquitto])
        code, said = mission("remove", "robot-2")
        gave_up = waiting.done()
        relay.mend()
        assert code == 1 and "--wait" in said and not gave_up
        wait_for(lambda: console.statuses["robot-1"].removed == ("robot-2",))


def test_the_next_start_names_the_zones_and_the_launch_that_stay(mosquitto, tmp_path, capsys):
    mission = partial(run_mission_command, mosquitto, capsys)
    path = mission_file(tmp_path, duration_s=3000, size_m=[30, 30])
    zone = tmp_path / "net.geojson"
    zone.write_text('{"type": "Polygon", "coordinates": [[[1, 27], [3, 27], [1, 29], [1, 27]]]}')
    with behind_a_relay(mosquitto, tmp_path, [(2, 2)], 4) as (_, _, console):
        wait_for(lambda: (status := console.statuses["robot-1"]).x_m and math.hypot(status.x_m, status.y_m) > 15)
        assert mission("stop")[0] == mission("keep-out", zone)[0] == 0
        code, said = mission("start", path)
        assert code == 0 and "Still closed: net.geojson" in said and "home is its last launch" in said
        assert mission("stop")[0] == 0
        assert [mission("keep-out", name, "--lift")[0] for name in ("nte.geojson", zone, zone)] == [1, 0, 1]
        code, said = mission("start", path, "--home-here")
        assert code == 0 and "Still closed" not in said and "last launch" not in said
        status = console.command("status")["robot-1"].status
        assert math.dist((status.home_x_m, status.home_y_m), (2, 2)) > 1


def test_robots_that_get_the_link_back_together_are_all_served(broker):
    with Relay(broker) as relay, ExitStack() as stack:
        table = BrokerTable(urls=(relay.url,))
        links = [stack.enter_context(Link(table, f"robot-{number}", ("status", "halt"))) for number in range(8)]
        for _ in range(8):
            wait_for(lambda: all(link.connected for link in links))
            relay.cut()
            wait_for(lambda: not any(link.connected for link in links))
            relay.mend()
