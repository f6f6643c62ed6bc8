"""One daemon in a thread, on devices that only record what they are told."""

import threading
from contextlib import contextmanager

import pytest
from paho.mqtt.client import MQTTMessage

from brokers import wait_for
from fieldswarm import InputError
from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.daemon.link import Link
from fieldswarm.daemon.loop import ROBOT_CHANNELS, Daemon
from fieldswarm.desktop.operator.commander import Commander
from fieldswarm.survey.base import RandomMapping
from fieldswarm.swarm.messages import MethodNote, encode
from fieldswarm.swarm.start import start_command
from fieldswarm_bridge.protocols import Pose, Sensed, Velocity
from missions import scenario


class Treadmill:
    """The robot never gets anywhere, so it never stops of its own accord."""

    def __init__(self):
        self.periods = 0
        self.velocity = Velocity()
        self.closed = False

    def set_channels(self, names):
        pass

    def set_frame(self, project):
        pass

    def sense(self, now_s):
        self.periods += 1
        return Sensed(Pose(now_s, 5.0, 5.0, 0.0))

    def command(self, now_s, velocity):
        self.velocity = velocity

    def close(self):
        self.closed = True


@contextmanager
def daemon_on(url, folder):
    table = BrokerTable(urls=(url,))
    devices = Treadmill()
    link = Link(table, "ada", ROBOT_CHANNELS)
    daemon = Daemon("ada", folder, link, devices)
    thread = threading.Thread(target=daemon.run)
    thread.start()
    try:
        with Commander(table) as commander:
            wait_for(lambda: "ada" in commander.heard_at_s)
            yield devices, link, commander
    finally:
        daemon.stopping.set()
        thread.join()


def start_for(tickets):
    case = scenario()
    return start_command(case.mission, case.area, case.earlier, "m", tickets)


def test_stop_overtakes_a_job_and_a_backlog(mosquitto, tmp_path, monkeypatch):
    with daemon_on(mosquitto, tmp_path) as (devices, link, commander):
        commander.send("m", start_for({"ada": commander.statuses["ada"].ticket}), ["ada"])
        wait_for(lambda: devices.velocity != Velocity())
        over = threading.Event()

        def slow_receive(method, *_):
            method.host.run_job(over.wait, lambda _: None)
            over.wait(0.01)

        monkeypatch.setattr(RandomMapping, "receive", slow_receive)
        with Link(link.table, "bob", ("reply",)) as peer:
            peer.await_connection()
            for _ in range(1000):
                peer.publish("swarm", encode(MethodNote("m", b"")))
        wait_for(lambda: len(link._inbox) > 500)
        moments = []
        message = MQTTMessage(topic=b"fieldswarm/command")
        devices.command = lambda _, velocity: moments.append((velocity, devices.periods, len(link._inbox)))
        message.payload = b'{"action": "stop"}'
        link._received(None, mosquitto, message)
        arrived_in = devices.periods
        _, stopped_in, backlog = wait_for(lambda: next((m for m in moments if m[0] == Velocity()), None))
        assert stopped_in - arrived_in <= 2 and backlog > 100
        over.set()
    assert devices.closed


def test_a_retained_start_moves_nothing(mosquitto, tmp_path):
    with Link(BrokerTable(urls=(mosquitto,)), "", ("reply",)) as operator:
        operator.await_connection()
        payload = start_for({}).replace(b'"tickets":{},', b"")
        operator._clients[0].publish("fieldswarm/command", payload, qos=1, retain=True).wait_for_publish()
    with daemon_on(mosquitto, tmp_path) as (_, _, commander):
        assert commander.command("status")["ada"].status.state == "idle"
        assert commander.send("m", payload, ["ada"])["ada"].status.mission == "m"


def test_a_flood_is_dropped_and_counted(mosquitto, tmp_path):
    with daemon_on(mosquitto, tmp_path) as (_, link, commander), Link(link.table, "bob", ("reply",)) as peer:
        peer.await_connection()
        for _ in range(200):
            if link.dropped:
                break
            for _ in range(500):
                peer.publish("swarm", encode(MethodNote("m", b"")))
            threading.Event().wait(0.02)
        wait_for(lambda: commander.statuses["ada"].messages_dropped > 0)


def test_two_daemons_cannot_share_a_data_folder(mosquitto, tmp_path):
    with daemon_on(mosquitto, tmp_path) as (_, link, _), pytest.raises(InputError, match="another daemon"):
        Daemon("ada", tmp_path, link, Treadmill()).run()
