"""events.csv, and the one story that the report and playback tell from it."""

import json
import math
import shutil
from contextlib import closing

import numpy as np
import pytest

from fieldswarm.cli import main
from fieldswarm.core.events import Batch
from fieldswarm.core.method import Method
from fieldswarm.daemon.store import Store
from fieldswarm.desktop.operator.console import FleetView
from fieldswarm.desktop.report.writing import write_run
from fieldswarm.desktop.runs.events import fleet_events
from fieldswarm.desktop.runs.folder import read_run
from fieldswarm.desktop.runs.sheets import read_rows, write_rows
from fieldswarm.desktop.simulation.simulator import Simulator
from fieldswarm.desktop.viewer.playback import Playback
from fieldswarm.swarm.commands import Status
from fieldswarm.swarm.log import Log
from fieldswarm.swarm.messages import Beat, Chunk
from fieldswarm.swarm.records import Kind, LoggedEvent
from missions import scenario
from simulated import start_again

FAULTS = [
    {"kind": "loss", "robot": 2, "at_s": 30},
    {"kind": "crash", "robot": 1, "at_s": 35, "for_s": 3},
    {"kind": "partition", "robot": 3, "at_s": 45, "for_s": 8},
    {"kind": "stuck", "robot": 3, "share": 0.4},
]
COMMANDS = [
    {"at_s": 10, "action": "pause", "robot": 2},
    {"at_s": 20, "action": "keep-out", "zone": "<rock>", "at": [1, 1], "radius_m": 0.5},
    {"at_s": 70, "action": "stop"},
]


@pytest.fixture(scope="module")
def rehearsal(tmp_path_factory):
    folder = tmp_path_factory.mktemp("events")
    case = scenario(mission={"duration_s": 300, "name": "West Mere"}, faults=FAULTS, commands=COMMANDS)
    simulator = Simulator(case)
    write_run(simulator.run(), folder)
    return simulator, folder


def warnings_of(folder):
    return json.loads((folder / "summary.json").read_text())["warnings"]


def states(folder, time_s):
    return [robot.state for robot in Playback(folder).scene(time_s).robots]


def test_each_order_is_given_once_and_each_trouble_has_its_time(rehearsal):
    events = read_run(rehearsal[1]).events
    orders = [(round(event.time_s), event.event, event.robot) for event in events if event.kind == "order"]
    assert orders == [(0, "start", ""), (10, "pause", "robot-2"), (20, "keep-out", ""), (70, "stop", "")]
    troubles = [event for event in events if event.event in ("lost", "offline", "unlinked", "linked")]
    assert [event.robot for event in troubles] == ["robot-2", "robot-1", "robot-3", "robot-3"]
    assert [event.time_s for event in troubles] == pytest.approx([30, 35, 48, 53], abs=1.5)


def test_playback_and_the_report_tell_the_same(rehearsal):
    folder = rehearsal[1]
    assert states(folder, 20) == ["At work", "Paused", "At work"]
    assert states(folder, 36) == ["Down", "Lost", "At work"]
    assert states(folder, math.inf) == ["Stopped", "Lost", "Stopped"]
    assert Playback(folder).scene(0).title.startswith("West Mere: ")
    report = (folder / "report.html").read_text()
    told = "robot-2 was lost at 0:29", "restarted: robot-1 at 0:3", "be heard: robot-3 at 0:4", "stop at 1:10"
    assert [words for words in (*told, "`&lt;rock&gt;` is closed", " of robot-3, from") if words not in report] == []


def test_a_zone_is_drawn_from_its_closing(rehearsal):
    playback = Playback(rehearsal[1])
    assert playback.scene(19).zones == []
    (zone,) = playback.scene(21).zones
    assert np.linalg.norm(np.subtract(zone.rings[0], 1), axis=1) == pytest.approx(0.5, abs=0.01)
    assert "closed by the operator" in (rehearsal[1] / "report.html").read_text()


def test_a_redrawn_run_keeps_its_story(rehearsal, tmp_path):
    folder = rehearsal[1]
    for source, out in ((folder, "again"), (tmp_path / "again", "third")):
        assert main(["map", str(source), "--out", str(tmp_path / out)]) == 0
    story = 1 + next(at for at, warning in enumerate(warnings_of(folder)) if "stop at" in warning)  # the map's follow
    assert story > 3 and warnings_of(tmp_path / "third")[:story] == warnings_of(folder)[:story]
    first = read_run(folder)
    third = read_run(tmp_path / "third")
    assert third.events == first.events and third.samples.times_s == pytest.approx(first.samples.times_s)
    assert states(tmp_path / "third", 36) == states(folder, 36)


def export_the_first_disk(simulator, folder):
    saved = simulator.computers[0].disk.read()
    with closing(Store(folder / "data")) as store:
        store.write(Batch(saved.checkpoint, saved.start, list(saved.chunks), None))
    assert main(["mission", "export", "--data", str(folder / "data"), "--out", str(folder / "run")]) == 0


def test_a_robot_that_began_and_ended_far_from_its_launch_is_not_called_home(tmp_path):
    simulator = Simulator(scenario(starts=[(2, 2)]))
    simulator.run_until(20)
    simulator.command(b'{"action": "stop"}')
    simulator.run_until(22)
    simulator.command(start_again(simulator, "second"))
    simulator.run_until(24)
    simulator.command(b'{"action": "stop"}')
    simulator.run_until(27)
    export_the_first_disk(simulator, tmp_path)
    robot = read_run(tmp_path / "run").robots["robot-1"]
    assert math.dist((robot["x_m"], robot["y_m"]), (2, 2)) > 5 and robot["from_home_m"] < 2
    assert robot["home"] is False and "robot-1 did not come home" in str(warnings_of(tmp_path / "run"))


def test_a_robots_disk_has_the_events_of_its_peers(rehearsal, tmp_path):
    export_the_first_disk(rehearsal[0], tmp_path)
    assert read_run(tmp_path / "run").events == [own for own in read_run(rehearsal[1]).events if own.event != "lost"]
    assert states(tmp_path / "run", 60)[1] == "No record"


def test_a_run_without_events_shows_no_state_and_its_loss_only_at_the_end(rehearsal, tmp_path):
    folder = shutil.copytree(rehearsal[1], tmp_path / "run", ignore=shutil.ignore_patterns("events.csv"))
    assert states(folder, 50) == ["", "", ""] and states(folder, math.inf) == ["", "Lost", ""]


def test_any_name_stays_one_cell_of_text(tmp_path):
    events = [LoggedEvent(0, name, "order", "keep-out", f"`{name}`") for name in ("=1", "a\r=1", "a\n=1", "'a,\"", "")]
    write_rows(tmp_path / "events.csv", LoggedEvent._fields, events)
    assert read_rows(tmp_path / "events.csv", LoggedEvent) == events
    assert "\n0,'=1," in (tmp_path / "events.csv").read_text()


def test_a_method_observes_no_events(monkeypatch):
    kinds = set()

    class Watcher(Method):
        def steer(self, situation):
            pass

        def observe(self, robot, records):
            kinds.update(records["kind"].tolist())

    monkeypatch.setitem(globals(), "Watcher", Watcher)
    run = Simulator(scenario(mission={"duration_s": 20, "method": f"{__name__}:Watcher"})).run()
    assert run.events and kinds == {Kind.SAMPLE, Kind.TRACK}


def test_copies_of_an_order_are_one_and_a_forgotten_beginning_spoils_no_other_event():
    log = Log("m")
    for name, times_s in (("a", (5, 5.2, 60)), ("b", (5.1, 5.3, 90))):
        records = [raw for time_s in times_s for raw in LoggedEvent(time_s, "", "order", "pause").as_records()]
        tail = LoggedEvent(0, "", "state", "held", "é" * 40).as_records()[1:]
        log.add(Chunk("m", name, 0, 0, 0, b"".join(tail + records)))
    assert [(event.time_s, event.event) for event in fleet_events(log)] == [(5, "pause"), (60, "pause")]


def test_logs_a_week_apart_play_without_the_week_and_keep_their_left_out_rows(tmp_path):
    times_s = 1748959170 + np.r_[0:100, 604_800:604_900]
    points = np.random.default_rng(0).uniform(0, 50, (200, 2))
    rows = "".join(f"{time_s},{x},{y},{x / 10}\n" for time_s, (x, y) in zip(times_s, points, strict=True))
    (tmp_path / "log.csv").write_text(f"time,x_m,y_m,value\n{rows}{times_s[-1]},1,1,\n")
    for source, out in (("log.csv", "run"), ("run", "again")):
        assert main(["map", str(tmp_path / source), "--out", str(tmp_path / out)]) == 0
    assert "Left out 1 of log.csv, for no value: line 202." in warnings_of(tmp_path / "again")
    assert (tmp_path / "again/left_out.csv").read_text() == (tmp_path / "run/left_out.csv").read_text()
    scene = Playback(tmp_path / "again").scene(148.5)
    assert (scene.duration_s, scene.note) == (198, "150 samples")


def test_an_ended_mission_stays_in_view_when_only_a_spare_robot_is_left_on():
    fleet = FleetView()
    statuses = {"boat": Status(state="done", mission="today")}
    fleet.requests(0, statuses)
    fleet.hear(0, "boat", Beat("today", 1, 1, True))
    statuses = {"boat": Status(state="offline", mission="today"), "spare": Status(state="done", mission="old")}
    fleet.requests(1, statuses)
    assert fleet.mission_id == "today"
    fleet.requests(2, statuses | {"spare": Status(state="working", mission="next")})
    assert fleet.mission_id == "next"


def test_view_says_that_a_diff_is_no_run(tmp_path, capsys):
    (tmp_path / "summary.json").write_text('{"format": 1, "before": "A", "after": "B"}')
    assert main(["view", str(tmp_path), "--no-browser"]) == 2
    assert "the result of `diff`" in capsys.readouterr().err
