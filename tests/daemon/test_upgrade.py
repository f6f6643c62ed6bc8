"""What the first release stored goes on opening."""

import csv
import json
import shutil
import sqlite3
import struct
from base64 import b64encode
from contextlib import closing

import pytest

from fieldswarm import InputError
from fieldswarm.cli import main
from fieldswarm.core.events import Identity
from fieldswarm.core.robot import Robot
from fieldswarm.daemon.store import Store
from fieldswarm.swarm.start import start_command
from fieldswarm_bridge.protocols import Pose, Sensed
from fleets import finish, running
from missions import scenario

FORMAT_1 = """
CREATE TABLE identity (log INTEGER NOT NULL);
CREATE TABLE missions (number INTEGER PRIMARY KEY, id TEXT NOT NULL UNIQUE, start BLOB NOT NULL);
CREATE TABLE memos (mission TEXT PRIMARY KEY, memo TEXT NOT NULL);
CREATE TABLE chunks (
    mission TEXT, robot TEXT, log INTEGER, start INTEGER, last_s REAL NOT NULL, records BLOB NOT NULL,
    PRIMARY KEY (mission, robot, log, start)
) WITHOUT ROWID;
INSERT INTO identity VALUES (7);
PRAGMA user_version = 1;
"""


def write_format_1(folder, records):
    """A paused mission with one earlier sample and a lost peer."""
    case = scenario()
    start = json.loads(start_command(case.mission, case.area, case.earlier, "old", {}))
    start["earlier"] = {"earlier-0": b64encode(struct.pack("<4dB", 0, 8, 9, 2.5, 0)).decode()}
    stance = [[[11, 12]], 1, 7, 7, 0.6, 0.0, [0, 0], [], 0.0, [[1, 2], "", 0.8, 100.0, 30.0]]
    memo = {"mission": "old", "machine_boot": "", "clock_offset_s": 0, "orders": [True, 4.0, False, False]}
    memo |= {"awaits_resume": False, "finished": False, "home": [2, 2]}
    memo |= {"silent_peers": [[1, "old", "bob", [0, "old", 1, 2, True, 3.0, [], stance]]]}
    with closing(sqlite3.connect(folder / "log.sqlite")) as database, database:
        database.executescript(FORMAT_1)
        database.execute("INSERT INTO missions VALUES (1, 'old', ?)", [json.dumps(start).encode()])
        database.execute("INSERT INTO memos VALUES ('old', ?)", [json.dumps(memo).encode()])
        database.execute("INSERT INTO chunks VALUES ('old', 'ada', 7, 0, 1.5, ?)", [records])


def test_an_unfinished_mission_is_taken_up_with_its_orders_samples_and_lost_peer(tmp_path):
    write_format_1(tmp_path, struct.pack("<4dB", 1.5, 3, 4, 1e9 + 0.25, 0))
    with closing(Store(tmp_path)) as store:
        robot = Robot(Identity("ada", 1, "boot"), store.read(), 0.0)
    mission = robot.mission
    assert mission.orders.paused and mission.home == (2, 2)
    assert robot.membership.peers["bob"].holding.path == ((11, 12),)
    assert mission.replica.log.samples().values.tolist() == [1e9 + 0.25]
    assert mission.start.earlier_samples().points.tolist() == [[8, 9]]
    assert not any(robot.handle(0.1, Sensed(Pose(0.1, 3, 4, 0))).velocity)


@pytest.mark.parametrize(
    ("orders", "expected"),
    [
        ([("pause", "", 5), ("resume", "", 9), ("extend", "", 3)], (False, False, False, 60)),
        ([("resume", "", 5), ("pause", "", 5)], (True, False, False, 0)),
        ([("pause", "", 5), ("resume", "bob", 9), ("home", "bob", 10)], (True, False, False, 0)),
        ([("stop", "", 5), ("home", "ada", 9)], (False, False, True, 0)),
        ([("home", "", 5), ("stop", "", 9)], (False, True, True, 0)),
    ],
)
def test_timed_orders_come_to_the_same_and_an_unreadable_zone_is_mended(tmp_path, orders, expected):
    write_format_1(tmp_path, struct.pack("<4dB", 1.5, 3, 4, 5, 0))
    Store(tmp_path).close()
    timed = [[action, robot, at_s, "", 60 * (action == "extend")] for action, robot, at_s in orders]
    with closing(sqlite3.connect(tmp_path / "log.sqlite")) as database, database:
        checkpoint = json.loads(database.execute("SELECT checkpoint FROM checkpoints").fetchone()[0])
        checkpoint["orders"] = checkpoint["silent_peers"][0][3][10] = timed
        checkpoint["zones"] = [["operator/" + "x" * 100, 1.0, "operator", [[[9, 9]]], 1.0, None]]
        database.execute("UPDATE checkpoints SET checkpoint = ?", [json.dumps(checkpoint).encode()])
        database.execute("PRAGMA user_version = 2")
    with closing(Store(tmp_path)) as store:
        mission = Robot(Identity("ada", 1, "boot"), store.read(), 0.0).mission
    table = mission.orders
    assert (table.paused, table.stopped, table.home, table.extension_s) == expected
    assert [zone.rings for zone in mission.zones.all] == [(((9, 9),),)]


@pytest.mark.parametrize("action", ["resume", "home"])
def test_a_stored_order_to_the_fleet_brings_no_removed_robot_back(tmp_path, action):
    write_format_1(tmp_path, struct.pack("<4dB", 1.5, 3, 4, 5, 0))
    Store(tmp_path).close()
    with closing(sqlite3.connect(tmp_path / "log.sqlite")) as database, database:
        checkpoint = json.loads(database.execute("SELECT checkpoint FROM checkpoints").fetchone()[0])
        checkpoint["orders"] = [["remove", "bob", 5, "", 0], [action, "", 9, "", 0]]
        database.execute("UPDATE checkpoints SET checkpoint = ?", [json.dumps(checkpoint).encode()])
        database.execute("PRAGMA user_version = 2")
    with closing(Store(tmp_path)) as store:
        mission = Robot(Identity("ada", 1, "boot"), store.read(), 0.0).mission
    assert mission.orders.removed == {"bob"}


def test_a_store_of_the_second_release_opens_whole(shared):
    folder = shared / "stored/format-2/robot-data"
    with closing(sqlite3.connect(f"file:{folder / 'log.sqlite'}?immutable=1", uri=True)) as database:
        rows = sorted(records for (records,) in database.execute("SELECT records FROM chunks"))
    with closing(Store(folder, create=False)) as store:
        saved = store.read()
    assert rows and sorted(chunk.records for chunk in saved.chunks) == rows
    assert Robot(Identity("ada", 1, "boot"), saved, 0.0).status().samples_held > 0


def test_a_migration_that_fails_leaves_the_file_as_it_was(tmp_path):
    write_format_1(tmp_path, b"cut short")
    with pytest.raises(InputError, match="cannot be read"):
        Store(tmp_path)
    with closing(sqlite3.connect(tmp_path / "log.sqlite")) as database:
        assert database.execute("PRAGMA user_version").fetchone() == (1,)
        assert database.execute("SELECT records FROM chunks, memos").fetchall() == [(b"cut short",)]


def test_a_damaged_start_is_no_traceback(tmp_path, capsys):
    write_format_1(tmp_path, struct.pack("<4dB", 1.5, 3, 4, 5, 0))
    with closing(sqlite3.connect(tmp_path / "log.sqlite")) as database, database:
        database.execute("UPDATE missions SET start = CAST(replace(start, '\"area\":', '\"area\";') AS BLOB)")
    assert main(["mission", "export", "--data", str(tmp_path), "--out", str(tmp_path / "run")]) == 2
    assert "export from another robot" in capsys.readouterr().err
    with closing(Store(tmp_path)) as store:
        status = Robot(Identity("ada", 1, "boot"), store.read(), 0.0).status()
    assert status.state == "idle" and "cannot take up its last mission" in status.problems[0]


def test_a_robot_upgraded_in_place_runs_a_mission_and_keeps_its_old_one(shared, mosquitto, tmp_path):
    old = shared / "stored/format-1/robot-data"
    data = tmp_path / "robot-1"
    shutil.copytree(old, data, copy_function=shutil.copyfile)
    with closing(sqlite3.connect(data / "log.sqlite")) as database:
        rows = b"".join(records for (records,) in database.execute("SELECT records FROM chunks"))
    values = sorted(value for *_, value, kind in struct.iter_unpack("<4dB", rows) if kind == 0)
    with running(scenario(mission={"duration_s": 40}), [mosquitto], tmp_path, 10) as (emulator, daemons, _):
        assert finish(emulator, daemons) == []
    for number, words in enumerate([[old], [data, "--id", "588d6fac7760"]]):  # the first is read-only
        assert main(["mission", "export", "--out", str(tmp_path / str(number)), "--data", *map(str, words)]) == 0
        with (tmp_path / str(number) / "samples.csv").open() as file:
            assert sorted(float(row["value"]) for row in csv.DictReader(file)) == values
    assert (data / "recordings/000001.rec").read_bytes() == (old / "recordings/000001.rec").read_bytes()


@pytest.mark.parametrize(("number", "events", "release"), [(1, 952, "0.1.0"), (2, 1525, "0.2.0")])
def test_an_old_recording_opens_and_names_its_release(shared, capsys, number, events, release):
    assert main(["replay", str(shared / f"stored/format-{number}/robot-data")]) == 0
    said = capsys.readouterr().out
    assert f"{events} events" in said and f"fieldswarm {release}" in said
