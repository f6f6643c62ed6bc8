"""Real daemons on a real Mosquitto."""

import json
import os
import subprocess
import time
from contextlib import closing
from datetime import datetime

import numpy as np
import pytest

from brokers import Mosquitto, wait_for
from emulated.fleet import Fleet
from fieldswarm.area.grid import Grid, write_asc
from fieldswarm.cli import main
from fieldswarm.daemon.store import Store
from fieldswarm.desktop.commands.replay import replay
from fieldswarm.swarm.log import Log
from fieldswarm_bridge.protocols import Velocity
from fleets import finish, kill_at_random, lossy_network, over_a_slow_link, running
from manual import blocks
from missions import mission_file, place_at, scenario, track_of
from ordeal import broken_by_driving


def test_kills_lose_nothing_that_was_sent(mosquitto, tmp_path):
    faults, seen = kill_at_random(mosquitto, tmp_path, kills=6)
    assert faults == [] and seen > 100


def test_the_mission_outlives_a_restart_of_its_broker(program, tmp_path):
    with Mosquitto(program("mosquitto"), tmp_path) as broker, running(scenario(), [broker.url], tmp_path, 8) as fleet:
        emulator, daemons, _ = fleet
        wait_for(lambda: daemons.time_s > 15)
        broker.kill()
        wait_for(lambda: daemons.time_s > 35)
        broker.start()
        assert finish(emulator, daemons) == []


def test_with_two_brokers_either_may_die(program, tmp_path):
    with Mosquitto(program("mosquitto"), tmp_path) as first, Mosquitto(program("mosquitto"), tmp_path) as second:
        case = scenario(mission={"duration_s": 120})
        with running(case, [first.url, second.url], tmp_path, 8) as (emulator, daemons, console):
            wait_for(lambda: daemons.time_s > 10)
            first.kill()
            wait_for(lambda: daemons.time_s > 30)

            def all_at_work_and_in_touch():
                statuses = [reply.status for reply in console.command("status").values()]
                return [(status.state, status.peers_heard) for status in statuses] == [("working", 2)] * 3

            wait_for(all_at_work_and_in_touch)
            assert finish(emulator, daemons) == []


def test_packet_loss_and_a_partition_between_network_namespaces(program):
    for name in ("ip", "nft", "unshare", "nsenter"):
        program(name)
    if os.geteuid() != 0:
        pytest.skip("network namespaces need root")
    assert lossy_network(program("mosquitto")) == {"was cut off": True, "faults": []}


def test_a_large_start_and_a_brief_leave_a_slow_link_free(mosquitto, tmp_path):
    assert over_a_slow_link(mosquitto, tmp_path, earlier_samples=1500)["outages"] == 0


def test_the_operator_changes_a_running_mission(mosquitto, tmp_path, capsys):
    def mission(*words):
        return main(["mission", *map(str, words), "--broker", mosquitto]), "".join(capsys.readouterr())

    def await_states(*states):
        wait_for(lambda: [console.statuses[f"robot-{number}"].state for number in (1, 2, 3)] == list(states), 60)

    angles = np.linspace(0, 2 * np.pi, 9000)  # more corners than a message holds
    ring = np.column_stack([20 + 4 * np.cos(angles), 20 + 4 * np.sin(angles)]).round(6).tolist()
    (zone := tmp_path / "net.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    case = scenario(mission={"duration_s": 3000})
    with running(case, [mosquitto], tmp_path, 10) as (_, daemons, console):
        assert mission("keep-out", zone)[0] == mission("extend", 500)[0] == 0
        closed_s = daemons.time_s
        wait_for(lambda: {status.duration_s for status in console.statuses.values()} == {3500}, 10)
        assert "did you mean `robot-" in mission("home", "--robot", "robot2")[1]
        assert mission("pause", "--robot", "robot-2")[0] == 0
        await_states("working", "paused", "working")
        assert mission("resume", "--robot", "robot-2")[0] == 0

        sense = daemons.plant.sense
        charges = [0.05, 1.0, 1.0]
        daemons.plant.sense = lambda index, time_s: sense(index, time_s)._replace(battery_share=charges[index])
        await_states("home", "working", "working")
        with daemons.lock:
            charges[0] = 1.0
        daemons.kill(0)
        daemons.launch(0, machine_boot=1)
        await_states("held", "working", "working")
        assert mission("resume")[0] == 0
        await_states("working", "working", "working")

        daemons.kill(2)
        assert mission("remove", "robot-3")[0] == 0
        wait_for(lambda: not (console.statuses["robot-1"].at_home or console.statuses["robot-2"].at_home))
        code, said = mission("stop")
        assert code == 0 and "NOT HOME" in said
        assert mission("home")[0] == 0
        await_states("done", "done", "offline")
        assert "NOT HOME" not in mission("status")[1]
        with daemons.lock:
            tracks = daemons.plant.tracks(daemons.time_s)
    assert np.linalg.norm(tracks.points[tracks.times_s > closed_s + 15] - (20, 20), axis=1).min() > 4


@pytest.mark.parametrize("starts", [[(2, 2)], [(2, 2), (25, 25)]], ids=["alone", "pair"])
def test_a_patrol_works_on_when_its_broker_dies(starts, program, tmp_path):
    tables = {"mission": {"kind": "patrol", "method": "adaptive"}, "fleet": {"max_silence_s": 120}}
    case = scenario(sensor={"footprint_m": 3}, kind="intruders", starts=starts, **tables)
    with Mosquitto(program("mosquitto"), tmp_path) as broker, running(case, [broker.url], tmp_path, 7) as fleet:
        emulator, daemons, _ = fleet
        wait_for(lambda: daemons.time_s > 25)
        broker.kill()
        wait_for(lambda: daemons.time_s > 125)
        run = emulator.result(set(daemons.processes))
    assert broken_by_driving(run) == []
    for name in run.robots:
        assert np.linalg.norm(np.diff(place_at(track_of(run, name), np.arange(35, 80)), axis=0), axis=1).sum() > 20


USERS_DEVICES = """
from fieldswarm_bridge.protocols import Pose, Reading

class Devices:
    run_on_s, x_m, y_m, at_s = 0.5, 5.0, 5.0, None
    def read(self, now_s): return [Reading(now_s, Devices.x_m)]
    def locate(self, now_s): return Pose(now_s, Devices.x_m, Devices.y_m, 0.0)
    def close(self): pass
    def command(self, now_s, velocity):
        step_s, self.at_s = min(now_s - (self.at_s or now_s), 0.2), now_s
        Devices.x_m += velocity.forward_m_s * step_s
        Devices.y_m += velocity.left_m_s * step_s
"""


def test_an_agent_runs_a_method_that_its_file_allows_and_is_dated_by_the_start(mosquitto, tmp_path, capsys):
    (tmp_path / "curious.py").write_text(blocks("python", "python")[-1])
    (tmp_path / "homemade.py").write_text(USERS_DEVICES)
    devices = {role: {"driver": "homemade:Devices"} for role in ("sensor", "pose", "drive")}
    mission = {
        "mission": {"duration_s": 600, "method": "curious:Curious"},
        "area": {"size_m": [20, 20]},
        "fleet": {"speed_m_s": 1.0, "radius_m": 0.5},
        "sensor": {"period_s": 0.2},
    }
    with Fleet(mosquitto, tmp_path, None) as fleet:
        fleet.launch("ada", devices | {"methods": ["curious"]})
        began_s = time.time()
        fleet.start(mission)
        assert "its own `run_on_s` is 0.5, and the mission was rehearsed with 0" in capsys.readouterr().out
        wait_for(lambda: fleet.status("ada").distance_m > 2 and fleet.status("ada").samples_held > 10)
        summary = json.loads((fleet.export() / "summary.json").read_text())
    assert began_s - 1 < datetime.fromisoformat(summary["started_utc"]).timestamp() < time.time()


def test_start_says_that_the_time_is_too_short_for_the_specification(mosquitto, tmp_path, capsys):
    (tmp_path / "homemade.py").write_text(USERS_DEVICES)
    mission = {
        "mission": {"duration_s": 60, "line_spacing_m": 1.0},
        "area": {"size_m": [20, 20]},
        "fleet": {"speed_m_s": 1.0, "radius_m": 0.5},
        "sensor": {"period_s": 0.2},
    }
    with Fleet(mosquitto, tmp_path, None) as fleet:
        fleet.launch("ada", {role: {"driver": "homemade:Devices"} for role in ("sensor", "pose", "drive")})
        fleet.start(mission)
    assert "The time is too short" in capsys.readouterr().out


def stored_samples(folder):
    with closing(Store(folder)) as store:
        return Log.restore("", store.read().chunks).samples_held


def test_the_operator_s_commands_export_and_replay(program, mosquitto, tmp_path, capsys):
    def mission(*words):
        code = main(["mission", *words, "--broker", mosquitto])
        return code, capsys.readouterr().out

    case = scenario(mission={"duration_s": 3000, "method": "adaptive"})
    with running(case, [mosquitto], tmp_path, 6) as (_, daemons, console):
        wait_for(lambda: console.statuses["robot-1"].samples_held > 40)
        code, said = mission("pause")
        assert code == 0 and said.count("paused") == 3 and "3 of 3 robots answered" in said
        assert mission("start", "lab")[0] == 2  # one is running
        assert mission("resume")[0] == 0
        assert mission("export", "--out", str(tmp_path / "during"))[0] == 0
        port = mosquitto.rpartition(":")[2]
        publish = [program("mosquitto_pub"), "-h", "127.0.0.1", "-p", port, "-t", "fieldswarm/command"]
        subprocess.run([*publish, "-m", '{"action": "stop"}'], check=True)
        wait_for(lambda: {status.state for status in console.statuses.values()} == {"stopped"})
        wait_for(lambda: len({status.samples_held for status in console.statuses.values()}) == 1)
        wait_for(lambda: len({stored_samples(daemons.data(index)) for index in range(3)}) == 1)
        daemons.kill(1)
        daemons.kill(2)
        code, said = mission("status")
        assert code == 1 and "robot-2: NO ANSWER" in said
        assert mission("export", "--out", str(tmp_path / "after"))[0] == 0
        assert mission("export", "--data", str(daemons.data(2)), "--out", str(tmp_path / "disk"))[0] == 0
        assert mission("start", str(mission_file(tmp_path, size_m=[0.9, 0.9])))[0] == 2  # no robot fits
        write_asc(Grid(np.ones((30, 30)), (100.0, 0.0), 1.0), tmp_path / "elsewhere.asc")
        path = mission_file(tmp_path)
        path.write_text(path.read_text().replace("size_m = [30, 20]", 'raster = "elsewhere.asc"'))
        assert "outside the area" in mission("start", str(path))[1]
        mission("stop")
        assert "robot-1: working" in mission("start", str(mission_file(tmp_path, size_m=[30, 30])))[1]
    during, after, disk = ((tmp_path / name / "samples.csv").read_text() for name in ("during", "after", "disk"))
    assert 40 < during.count("\n") <= after.count("\n") and after == disk
    assert all(f"robot-{number}" in after for number in (1, 2, 3))
    recording = daemons.data(2) / "recordings/000001.rec"
    steps = [(outputs.velocity, same) for _, _, outputs, same in replay(recording)]
    assert all(same for _, same in steps) and any(velocity not in (None, Velocity()) for velocity, _ in steps)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("fieldswarm.navigation.navigator.HORIZON_S", 5.0)
        assert main(["replay", str(recording)]) == 1
