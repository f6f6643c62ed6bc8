"""The manual's commands and examples run, in order, and its links lead somewhere. Missions are cut short."""

import itertools
import json
import math
import re
import shutil
import sys
import tomllib
from pathlib import Path

import pytest
import smbus2
import tomli_w
from msgspec.structs import replace

from brokers import wait_for
from emulated.autopilot import Boat
from emulated.chips import Bus, Rm3100
from emulated.fleet import Fleet
from emulated.rover import Rover, build_firmware
from emulated.wires import free_udp_port, nmea, send_udp, vicon_packet
from fieldswarm.config.settings import read_settings
from fieldswarm.daemon.robot_file import open_rig, read_robot_file, starter
from fieldswarm.desktop import scenario
from manual import PAGES, blocks, commands, type_in

DURATION_S = 30
WITH_A_ROBOT = ("guide", "boat", "rover", "network", "fleet", "safety")
SITE = """<kml><Placemark><Polygon><outerBoundaryIs><LinearRing><coordinates>
12,60 12.002,60 12.002,60.001 12,60.001 12,60
</coordinates></LinearRing></outerBoundaryIs></Polygon></Placemark></kml>"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setattr(sys, "path", [entry for entry in sys.path if entry])


@pytest.fixture
def short_missions(monkeypatch):
    def read_shortened(path, kind):
        file = read_settings(path, kind)
        return replace(file, mission=replace(file.mission, duration_s=DURATION_S, return_home=False))

    monkeypatch.setattr(scenario, "read_settings", read_shortened)


def edit(name, old, new):
    text = Path(name).read_text(encoding="utf-8")
    assert old in text
    Path(name).write_text(text.replace(old, new), encoding="utf-8")


def follow(page, fleet, prepare, bus=None):
    """A page that sets up a robot. Its daemon starts in place of the service."""
    for command in commands(page):
        if command.startswith("fieldswarm mission export"):
            wait_for(lambda: all(status.samples_held > 5 for status in fleet.commander.statuses.values()))
        type_in(command, fleet.url)
        if command.startswith("cd "):
            edit("robot.toml", "mqtt://127.0.0.1:1883", fleet.url)
            prepare()
        if command.startswith("fieldswarm install"):
            tables = tomllib.loads(Path("robot.toml").read_text(encoding="utf-8"))
            fleet.launch(tables["name"], tables, bus)
            wait_for(lambda: fleet.all_in("idle"))


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page) and page not in WITH_A_ROBOT])
def test_commands_that_need_no_robot(page, short_missions):
    rows = [f"{60 + y / 1e4},{12 + x / 1e4},{3 + x / 9 + y / 7}" for x in range(2, 18) for y in range(2, 8)]
    for name in ("soundings.csv", "day1.csv"):
        Path(name).write_text("\n".join(["lat,lon,depth", *rows]))
    fixes = (f"GPGGA,1200{step:02},6000.03,N,01200.{step + 20:03},E,1,9,1,0,M,,,," for step in range(20))
    Path("day2.nmea").write_text("".join(nmea(fix, "SDDPT,4.2,0") for fix in fixes))
    Path("site.kml").write_text(SITE)
    Path("curious.py").write_text(blocks("python", "python")[-1])
    for command in dict.fromkeys(commands(page)):
        type_in(command.replace("--seeds 3", "--seeds 1").replace("--durations 300 600", "--durations 30 40"))


def test_the_rover_page_and_those_that_need_a_fleet(mosquitto, program, tmp_path, monkeypatch, short_missions):
    rover = Rover(build_firmware(program("cc"), tmp_path), 2, 2)
    port = free_udp_port()
    frames = itertools.count()
    angles = itertools.count(step=0.4)  # as if it were turned by hand
    bus = Bus({0x42: rover, 0x20: Rm3100(lambda: (22 * math.cos(angle := next(angles)), 18 * math.sin(angle), -44))})
    monkeypatch.setattr(smbus2, "SMBus", bus)
    program("mosquitto_pub")

    def advance(time_s):
        rover.run_until(time_s)
        send_udp(port, vicon_packet(next(frames), **{"rover-1": (rover.x_m, rover.y_m, rover.heading_rad)}))

    with Fleet(mosquitto, tmp_path, advance) as fleet:
        follow("rover", fleet, lambda: edit("robot.toml", "[pose]", f'[pose]\nport = "udp:127.0.0.1:{port}"'), bus)
        for command in [*commands("fleet"), *commands("network")]:
            type_in(command, mosquitto)
        wait_for(lambda: fleet.all_in("stopped"))
    shutil.copytree(tmp_path / "data", "DATA_FOLDER")
    for command in commands("safety"):
        type_in(command)


def test_the_boat_page_and_the_usual_day(mosquitto, tmp_path, short_missions):
    boat = Boat(12.001, 60.0005, lambda longitude, _: 3 + 2000 * (longitude - 12))

    def prepare():
        edit("robot.toml", '"/dev/serial0"', f'"udp:127.0.0.1:{boat.port}"')
        edit("mission.toml", "size_m = [200, 150]", 'boundary = "lake.kml"')
        Path("lake.kml").write_text(SITE)

    with boat.socket, Fleet(mosquitto, tmp_path, boat.advance) as fleet:
        follow("boat", fleet, prepare)
        follow("guide", fleet, prepare)
    assert Path("RUN/map.tif").exists() and json.loads(Path("RUN/contours.geojson").read_text())


def test_the_usual_day_s_mission_fits_its_time():
    Path("mission.toml").write_text(*blocks("guide", "toml"))
    Path("lake.kml").write_text(SITE)
    type_in(commands("guide")[0])
    assert json.loads(Path("PLAN/plan.json").read_text())["fits"]


def test_the_example_mission_runs():
    mission, script = *blocks("missions", "toml"), *blocks("rehearsals", "toml")
    Path("mission.toml").write_text(mission + script.removeprefix("[world]"))
    type_in("fieldswarm simulate mission.toml --method lawnmower --out run")
    assert json.loads(Path("run/summary.json").read_text())["error"] < 0.5


def test_the_example_driver_is_one_file_beside_the_robots():
    Path("probes.py").write_text(blocks("drivers", "python")[0])
    Path("temp").write_text("21500\n")
    sensor = tomllib.loads(blocks("drivers", "toml")[-1])["sensor"] | {"path": "temp"}
    Path("robot.toml").write_text(tomli_w.dumps(tomllib.loads(starter("robot.toml")) | {"sensor": sensor}))
    sensor = open_rig(read_robot_file(Path("robot.toml"))).sensors[0]
    assert wait_for(lambda: sensor.read(0))[0].value == 21.5


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")])
def test_python_examples(page):
    exec("\n".join(blocks(page, "python")), {})


@pytest.mark.parametrize("page", PAGES.values(), ids=PAGES)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text(encoding="utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]
