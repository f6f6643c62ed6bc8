"""Missions on real daemon processes and a real Mosquitto, with real faults."""

import json
import random
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path
from unittest import mock

import numpy as np

from brokers import Mosquitto, Relay, wait_for
from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.daemon.store import Store
from fieldswarm.desktop.emulation.daemons import Daemons
from fieldswarm.desktop.emulation.emulator import Emulator
from fieldswarm.desktop.operator.console import Console
from fieldswarm.desktop.simulation.rehearsal import prepare
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.records import Samples
from fieldswarm.swarm.start import start_command
from missions import scenario
from ordeal import broken_by_driving


@contextmanager
def running(case, urls, folder, speedup):
    case = prepare(case, 0)
    table = BrokerTable(urls=tuple(urls))
    with Console(table) as console, Daemons(case, 0, table, speedup, folder) as daemons:
        emulator = Emulator(case, 0, daemons, console)
        emulator.start()
        yield emulator, daemons, console


def finish(emulator, daemons):
    """What is wrong with the way the mission ends."""
    emulator.watch(lambda *_: None)
    run = emulator.result(set(daemons.processes))
    robots = run.robots.values()
    faults = broken_by_driving(run)
    if {robot["samples_held"] for robot in robots} != {len(run.samples)} or not len(run.samples):
        faults.append(f"samples missing: {run.robots}")
    if any(robot.get("map_difference", 1) > 1e-6 for robot in robots):
        faults.append(f"unequal maps: {run.robots}")
    return faults


def kill_at_random(url, folder, kills, seed=0):
    """Returns what is wrong, and how many records had been seen on the air."""
    chance = random.Random(seed)
    faults = []
    seen = 0
    case = scenario(mission={"duration_s": 10_000}, sensor={"period_s": 0.25})
    with running(case, [url], folder, speedup=6) as (emulator, daemons, console):
        for _ in range(kills):
            index = chance.randrange(3)
            name = daemons.plant.names[index]
            time.sleep(chance.uniform(0, 0.4))
            daemons.kill(index)
            with console.lock:
                sent = console.fleet.log.by_robot().get(name)
            with closing(Store(daemons.data(index))) as store:
                stored = Log.restore("", store.read().chunks).by_robot().get(name)
            if sent is not None:
                seen += len(sent)
                faults += [f"{name} lost what it had sent"] * (not stored.tobytes().startswith(sent.tobytes()))
            daemons.launch(index)
            # Another kill may come during start-up, as long as one robot is left to vouch for the mission.
            if chance.random() < 0.2:
                time.sleep(chance.uniform(0, 0.5))
                daemons.kill(index)
                daemons.launch(index)
            ticket = console.statuses[name].ticket[:8]
            wait_for(lambda: (s := console.statuses[name]).state == "working" and s.ticket[:8] != ticket)  # noqa: B023
        console.command("home")
        return faults + finish(emulator, daemons), seen


def over_a_slow_link(url, folder, earlier_samples):
    """A start with earlier samples and then a late joiner's brief, at 20 kB/s and in real time."""
    chance = np.random.default_rng(0)
    figures = {}
    outages = []
    points = chance.uniform(0, 30, (earlier_samples, 2))
    values = chance.normal(5, 0.1, earlier_samples)
    earlier = Samples(
        np.sort(chance.uniform(0, 1e4, len(values))), np.zeros(len(values), int), points, values, ("old",)
    )
    late = {"kind": "late-join", "robot": 3, "at_s": 1e4}
    case = replace(scenario(mission={"duration_s": 5000}, faults=[late]), earlier=earlier)
    began_s = time.monotonic()
    with Relay(url, 20_000) as slow, running(case, [slow.url], folder, 1) as (_, daemons, console):
        figures["start_s"] = time.monotonic() - began_s
        figures["start_bytes"] = len(start_command(case.mission, case.area, earlier, "", {}))
        wait_for(lambda: [status.state for status in console.statuses.values()] == ["working"] * 2)
        daemons.launch(2)
        wait_for(lambda: "robot-3" in console.heard_at_s)
        began_s = time.monotonic()
        time.sleep(2)
        replies = console.send("halt", b'{"action": "pause", "id": "halt"}', list(console.statuses))
        figures["halt_s"] = time.monotonic() - began_s - 2
        assert [replies[name].status.state for name in sorted(replies)] == ["paused", "paused", "idle"]

        def joined():
            outages.extend(
                name for name, beat in list(console.fleet.beats.items()) if not beat.linked and name < "robot-3"
            )
            outages.extend(name for status in list(console.statuses.values()) for name in status.silent_peers)
            return console.statuses["robot-3"].mission

        wait_for(joined, 30 + figures["start_bytes"] / 4000)
        return figures | {"brief_s": time.monotonic() - began_s, "outages": len(set(outages))}


def _in_private_network(mosquitto):
    """Runs in a network namespace of its own, and gives each robot another, joined to it by a lossy link."""

    def sh(command):
        subprocess.run(command.split(), check=True)

    sh("ip link set lo up")
    sh("ip address add 10.77.0.1/32 dev lo")
    holders = [
        subprocess.Popen(["unshare", "--net", "sh", "-c", "echo; read line"], stdin=-1, stdout=-1) for _ in range(3)
    ]
    for number, holder in enumerate(holders, 1):
        holder.stdout.readline()
        sh(f"ip link add hub{number} type veth peer name radio netns {holder.pid}")
        sh(f"ip address add 10.77.{number}.1/24 dev hub{number}")
        sh(f"ip link set hub{number} up")
        for step in (
            "link set lo up",
            f"address add 10.77.{number}.2/24 dev radio",
            "link set radio up",
            f"route add default via 10.77.{number}.1",
        ):
            sh(f"nsenter -t {holder.pid} -n ip {step}")
    popen = subprocess.Popen
    pids = iter(holder.pid for holder in holders)

    def in_namespace(command, **options):
        prefix = ["nsenter", "-t", str(next(pids)), "-n"] if "pass_fds" in options else []
        return popen([*prefix, *command], **options)

    with tempfile.TemporaryDirectory() as name, mock.patch("subprocess.Popen", in_namespace):
        folder = Path(name)
        (folder / "conf").write_text("listener 1883\nallow_anonymous true\nset_tcp_nodelay true\n")
        case = scenario(mission={"duration_s": 1000})
        with (
            Mosquitto(mosquitto, folder, folder / "conf", 1883),
            running(case, ["mqtt://10.77.0.1"], folder, 3) as fleet,
        ):
            emulator, daemons, console = fleet
            sh("nft add table ip radio")
            for hook, side in (("input", "iifname"), ("output", "oifname")):
                sh(f"nft add chain ip radio {hook} {{ type filter hook {hook} priority 0 ; }}")
                sh(f"nft add rule ip radio {hook} {side} hub* numgen random mod 100 < 30 counter drop")
            wait_for(lambda: daemons.time_s > 20)
            sh("nft add rule ip radio input iifname hub2 drop")
            wait_for(lambda: daemons.time_s > 45)
            behind = console.statuses["robot-2"].time_s < 30
            sh("nft flush ruleset")
            # TCP's back-off and the keepalive run in real time, so rejoining can take a minute of this faster clock.
            wait_for(lambda: all(s.time_s > 50 and s.peers_heard == 2 for s in list(console.statuses.values())), 60)
            console.command("home")
            print(json.dumps({"was cut off": behind, "faults": finish(emulator, daemons)}))


def lossy_network(mosquitto):
    result = subprocess.run(
        ["unshare", "--net", sys.executable, __file__, mosquitto], stdout=subprocess.PIPE, check=True, timeout=200
    )
    return json.loads(result.stdout)


if __name__ == "__main__":
    _in_private_network(sys.argv[1])
