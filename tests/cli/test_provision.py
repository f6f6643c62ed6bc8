import pytest
from msgspec.structs import replace

from brokers import Mosquitto, wait_for
from fieldswarm import InputError
from fieldswarm.cli import main
from fieldswarm.daemon.broker_table import read_operator_file
from fieldswarm.daemon.link import Link
from fieldswarm.daemon.robot_file import read_robot_file
from fieldswarm.desktop.emulation.broker import free_port
from fieldswarm.swarm.topics import CHANNELS


@pytest.fixture
def broker(program, tmp_path, capsys):
    port = free_port()
    out = tmp_path / "fleet"
    assert main(["provision", "ada", "=1+1", "--host", "127.0.0.1", "--port", str(port), "--out", str(out)]) == 0
    assert (out / "robots/ada/password").read_text().strip() not in capsys.readouterr().out
    config = out / "broker/mosquitto.conf"
    config.write_text(config.read_text().replace(f"listener {port}", f"listener {port} 127.0.0.1"))
    with Mosquitto(program("mosquitto"), tmp_path, config, port) as running:
        yield running


@pytest.fixture
def fleet(broker, tmp_path):
    out = tmp_path / "fleet"
    robots = [read_robot_file(path) for path in out.glob("robots/*/robot.toml")]
    return {robot.name: robot.broker for robot in robots} | {"": read_operator_file(out / "operator/operator.toml")}


def heard_after(fleet, account, name, channel):
    """What a peer hears when an account writes on a channel under a name, and then says something allowed."""
    with Link(fleet["=1+1"], "=1+1", CHANNELS) as peer, Link(fleet[account], name, ("reply",)) as writer:
        peer.await_connection()
        writer.await_connection()
        writer.publish(channel, b"attempt")
        writer._name = account
        writer.publish("swarm" if account else "command", b"allowed")
        heard = []
        wait_for(lambda: heard.append(peer.take()) or any(d and d.payload == b"allowed" for d in heard))
        return any(delivery and delivery.payload == b"attempt" for delivery in heard)


def test_newer_brokers_get_their_rules_through_plugins(tmp_path):
    assert main(["provision", "ada", "--host", "base", "--out", str(tmp_path), "--plugins", "/usr/lib"]) == 0
    lines = (tmp_path / "broker/mosquitto.conf").read_text().splitlines()
    at = lines.index("plugin /usr/lib/mosquitto_acl_file.so")
    assert lines[at + 1] == f"plugin_opt_acl_file {tmp_path}/broker/acl"
    assert not [line for line in lines if line.startswith(("acl_file", "password_file"))]


def test_each_account_writes_only_its_own_topics(fleet):
    assert heard_after(fleet, "ada", "ada", "swarm")
    assert heard_after(fleet, "=1+1", "=1+1", "swarm")
    assert heard_after(fleet, "", "", "command")
    assert not heard_after(fleet, "ada", "=1+1", "swarm")
    assert not heard_after(fleet, "ada", "ada", "command")
    assert not heard_after(fleet, "", "ada", "swarm")


def test_only_the_operator_leaves_a_halt_and_a_robot_gets_it_on_connecting(fleet):
    with Link(fleet["ada"], "ada", ("swarm",)) as robot, Link(fleet[""], "", ("halt",)) as operator:
        robot.await_connection()
        operator.await_connection()
        robot.leave_halt("stop", "", b"forged")
        robot.publish("swarm", b"after it")
        wait_for(robot.take)
        operator.leave_halt("pause", "=1+1", b"true")
        assert wait_for(operator.take).payload == b"true"
    with Link(fleet["=1+1"], "=1+1", ("halt",)) as late:
        assert wait_for(late.take) == ("", "halt", b"true", True)


def test_a_halt_that_nobody_heard_outlasts_a_kill_of_the_broker(fleet, broker, tmp_path):
    with Link(fleet[""], "", ("halt",)) as operator:
        operator.await_connection()
        operator.leave_halt("stop", "", b"unheard")
        saved = tmp_path / "fleet/broker/mosquitto.db"
        wait_for(lambda: saved.exists() and b"unheard" in saved.read_bytes())
    broker.kill()
    broker.start()
    with Link(fleet["ada"], "ada", ("halt",)) as robot:
        assert wait_for(robot.take) == ("", "halt", b"unheard", True)


def test_strangers_and_impostors_are_turned_away(fleet):
    ada = fleet["ada"]
    for table, why in (
        (replace(ada, username=None), "refused the login"),
        (replace(ada, password_file=fleet[""].password_file), "refused the login"),
        (replace(ada, ca_file=None), "certificate"),
    ):
        with Link(table, "ada", CHANNELS) as link, pytest.raises(InputError, match=why):
            link.await_connection()


def test_secrets_are_private_and_never_overwritten(fleet, tmp_path):
    paths = list((tmp_path / "fleet").rglob("*"))
    assert len(paths) > 12 and not any(path.stat().st_mode & 0o077 for path in paths)
    assert main(["provision", "ada", "--host", "127.0.0.1", "--out", str(tmp_path / "fleet")]) == 2
