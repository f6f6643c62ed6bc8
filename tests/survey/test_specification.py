"""Rehearsals to a specification, and what is said of them."""

import json
from dataclasses import replace

import numpy as np
import pytest
from scipy.spatial import KDTree

from fieldswarm import Area, simulate
from fieldswarm.cli import main
from fieldswarm.desktop.runs.specification import check_specification
from fieldswarm.desktop.viewer.playback import Playback
from iron import buried_iron
from missions import mission_file, scenario

PLACES = np.mgrid[1:29:0.5, 1:29:0.5].reshape(2, -1).T


def with_keys(folder, keys, **options):
    path = mission_file(folder, **options)
    path.write_text(path.read_text().replace("[area]", f"{keys}\n[area]"))
    return str(path)


@pytest.mark.parametrize("method", ["adaptive", "lawnmower"])
def test_the_others_close_the_gaps_that_a_lost_robot_leaves(method):
    asked = {"line_spacing_m": 4, "edge_line": True, "cross_line_spacing_m": 15}
    table = {"method": method, "duration_s": 290, **asked}
    removal = {"at_s": 45, "action": "remove", "robot": 2}
    faults = [{"kind": "loss", "robot": 2, "at_s": 2}]
    run = simulate(scenario(mission=table, faults=faults, commands=[removal], starts=[(2, 2), (15, 15), (8, 2)]))
    wreck = run.robots["robot-2"]
    reachable = PLACES[np.hypot(*(PLACES - (wreck["x_m"], wreck["y_m"])).T) > 2]
    assert KDTree(run.samples.points).query(reachable)[0].max() < 2.3
    assert {key: own["passed"] for key, own in check_specification(run, None).requirements.items()} == dict.fromkeys(
        asked, True
    )


def test_boats_beyond_the_radio_leave_no_gap_and_take_over_from_one_that_is_removed():
    table = {"method": "adaptive", "duration_s": 560, "line_spacing_m": 8}
    fleet = {"drive": "boat", "speed_m_s": 1.5, "radius_m": 0.4, "position_error_m": 0.1}
    loss = {
        "faults": [{"kind": "loss", "robot": 2, "at_s": 8}],
        "commands": [{"at_s": 100, "action": "remove", "robot": 2}],
    }
    world = {"starts": [(4, 15), (4, 25)], "radio_range_m": 25, **loss}
    tables = {"mission": table, "fleet": fleet, "sensor": {"period_s": 2}}
    run = simulate(scenario(Area.rectangle(90, 40), **tables, **world))
    places = np.mgrid[1:89, 1:39].reshape(2, -1).T
    wreck = run.robots["robot-2"]
    places = places[np.hypot(*(places - (wreck["x_m"], wreck["y_m"])).T) > 12]
    assert KDTree(run.samples.points).query(places)[0].max() < np.hypot(4.4, 1.5)


def test_a_search_crosses_each_anomaly_and_places_it():
    field, targets = buried_iron(3, (24, 16), 3)
    table = {"method": "adaptive", "duration_s": 170, "line_spacing_m": 2.5, "anomaly_over": 10}
    tables = {"mission": table, "fleet": {"radius_m": 0.3}, "sensor": {"period_s": 0.25}}
    plain = scenario(Area.rectangle(24, 16), **tables, noise=1.0, starts=[(2, 2), (4, 2)])
    found = check_specification(simulate(replace(plain, fields=(field,))), None).anomalies
    assert len(found) == 3 and min(anomaly.passes for anomaly in found) >= 2
    assert np.abs(np.array([anomaly.place for anomaly in found])[:, None] - targets @ (1, 1j)).min(0).max() < 0.5


def test_the_plan_the_rehearsal_and_the_report_say_that_the_time_is_too_short(tmp_path, capsys):
    path = with_keys(tmp_path, 'line_spacing_m = 1.5\nname = "<Weir>"', duration_s=100)
    assert main(["plan", path, "--out", str(tmp_path / "plan")]) == 0
    assert "The time is too short" in capsys.readouterr().out
    assert json.loads((tmp_path / "plan/plan.json").read_text())["robots_needed"] >= 5
    assert main(["simulate", path, "--out", str(tmp_path / "run")]) == 0
    assert "The time is too short" in capsys.readouterr().err
    outcome = json.loads((tmp_path / "run/summary.json").read_text())["specification"]["line_spacing_m"]
    assert outcome["asked"] == 1.5 and not outcome["passed"] and outcome["gap_share"] > 0.4
    page = (tmp_path / "run/report.html").read_text()
    assert page.index("&lt;Weir&gt;") < page.index("NOT met") < page.index("still to be") < page.index("time is too")


def test_any_log_can_be_checked(tmp_path):
    lanes = [(x, y) for n, y in enumerate([2, 6, 10, 18, 22]) for x in np.arange(0, 40.1, 0.5)[:: (-1) ** n]]
    rows = [f"{t},{x},{y},{x / 9 + 30 * np.exp(-((x - 20) ** 2 + (y - 6) ** 2))}" for t, (x, y) in enumerate(lanes)]
    (tmp_path / "log.csv").write_text("\n".join(["time_s,x_m,y_m,level", *rows]))
    options = ["--line-spacing", "4", "--line-bearing", "90", "--anomaly-over", "10", "--out", str(tmp_path / "run")]
    (tmp_path / "site.asc").write_text(
        "ncols 40\nnrows 24\nxllcorner 0\nyllcorner 0\ncellsize 1\n" + ("1 " * 40 + "\n") * 24
    )
    assert main(["map", str(tmp_path / "log.csv"), "--area", str(tmp_path / "site.asc"), *options]) == 0
    outcomes = json.loads((tmp_path / "run/summary.json").read_text())["specification"]
    spacing = outcomes["line_spacing_m"]
    assert not spacing["passed"] and spacing["reached"] == pytest.approx(8, abs=0.5)
    assert [gap["y_m"] for gap in spacing["gaps"]] == [pytest.approx(14, abs=0.5)]
    assert outcomes["line_bearing_deg"]["passed"]
    picture = Playback(tmp_path / "run").picture(np.inf, 0)
    rows = np.nonzero(np.frombuffer(picture.cells, np.uint8).reshape(picture.rows, -1) == 3)[0]
    assert np.percentile(picture.origin[1] + rows * picture.cell_m, [0, 100]) == pytest.approx([12.2, 15.8], abs=0.6)
    (anomaly,) = np.loadtxt(tmp_path / "run/anomalies.csv", delimiter=",", skiprows=1, ndmin=2)
    assert anomaly[:3] == pytest.approx((20, 6, 30), abs=1)


@pytest.mark.parametrize(
    ("keys", "words"),
    [("line_spacing_m = 0.001", "too many for this area"), ("edge_line = true\ntarget_uncertainty = 1", "remove one")],
)
def test_a_specification_that_cannot_be_met_is_refused(tmp_path, capsys, keys, words):
    assert main(["plan", with_keys(tmp_path, keys), "--out", str(tmp_path / "plan")]) == 2
    assert words in capsys.readouterr().err


def test_both_files_for_autopilots_hold_the_route_in_degrees(tmp_path):
    from pymavlink.mavwp import MAVWPLoader

    ring = [[10.0, 50.0], [10.002, 50.0], [10.002, 50.001], [10.0, 50.001], [10.0, 50.0]]
    (tmp_path / "lake.geojson").write_text(json.dumps({"type": "Polygon", "coordinates": [ring]}))
    path = mission_file(tmp_path, duration_s=900)
    path.write_text(path.read_text().replace("size_m = [30, 20]", 'boundary = "lake.geojson"'))
    assert main(["plan", str(path), "--launch", "50.0001", "10.0001", "--out", str(tmp_path / "plan")]) == 0
    (feature,) = json.loads((tmp_path / "plan/routes.geojson").read_text())["features"]
    route = np.array(feature["geometry"]["coordinates"])[:, ::-1]
    assert route[[0, -1]] == pytest.approx(np.array([[50.0001, 10.0001]] * 2), abs=1e-7)
    assert 700 < feature["properties"]["time_s"] <= 900
    (loader := MAVWPLoader()).load(str(tmp_path / "plan/robot-1.waypoints"))
    assert [item.command for item in loader.wpoints] == [16, 16, 178] + [16] * (len(route) - 1)
    assert [[item.x, item.y] for item in loader.wpoints[1:] if item.command == 16] == route.tolist()
    items = json.loads((tmp_path / "plan/robot-1.plan").read_text())["mission"]["items"]
    assert [item["params"][4:6] for item in items if item["command"] == 16] == route.tolist()
