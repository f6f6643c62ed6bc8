"""The page in Chromium, against real daemons whose links can stall."""

import json
import math
import re
import subprocess
import sys
import threading
from contextlib import ExitStack, closing, contextmanager
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.error import HTTPError
from urllib.parse import urlsplit
from urllib.request import Request, urlopen

import numpy as np
import pytest
import rasterio
from PIL import Image
from playwright.sync_api import expect, sync_playwright

from brokers import Mosquitto, wait_for
from emulated.fleet import Fleet
from emulated.wires import StallingLink
from fieldswarm.cli import main
from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.desktop.operator.console import Console
from fieldswarm.desktop.report.colours import robot_colours
from fieldswarm.desktop.runs.events import endings
from fieldswarm.desktop.runs.folder import read_run
from fieldswarm.desktop.viewer.live import MAX_ORDER_AGE_S, Live
from fieldswarm.desktop.viewer.playback import Playback
from fieldswarm.desktop.viewer.server import serve

MARKUP = "<img src=x onerror=alert(1)>"
SURVEY = {
    "mission": {"duration_s": 3000},
    "area": {"size_m": [30, 20]},
    "fleet": {"speed_m_s": 1.0, "radius_m": 0.2, "run_on_s": 0.1},
    "sensor": [
        {"name": "height", "unit": "m", "period_s": 1.0},
        {"name": "temperature", "unit": "°C", "period_s": 2.0},
    ],
}
STARTS = {"cart-1": [10, 5], "cart-2": [20, 5]}
expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def browser(program):
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=flags)


@pytest.fixture
def page(browser):
    page = browser.new_page()
    mishaps = []
    page.on("pageerror", lambda error: mishaps.append(error))
    page.on("request", lambda request: request.url.startswith("http://127.0.0.1:") or mishaps.append(request.url))
    yield page
    page.close()
    assert not mishaps


@contextmanager
def command(*words):
    """A running command, and the address of its page."""
    with subprocess.Popen(
        [sys.executable, "-m", "fieldswarm", *words, "--no-browser"], stdout=subprocess.PIPE
    ) as process:
        try:
            yield process, re.search(r"http://\S+", process.stdout.readline().decode())[0]
        finally:
            process.terminate()


class Carts(Fleet):
    def __init__(self, broker, folder):
        super().__init__(broker.url, folder, None)
        self.port = broker.port
        self.radios = {}
        self.taps = []  # the orders that a viewer has dealt with

    def add(self, name, start):
        radio = self.radios[name] = self.enter_context(closing(StallingLink(self.port)))
        cart = {"driver": "emulated.devices:Cart"}
        tables = {"sensor": cart, "pose": cart | {"start": start}, "drive": cart}
        self.launch(name, tables | {"broker": {"urls": [f"mqtt://127.0.0.1:{radio.port}"]}})

    @contextmanager
    def cut_off(self, *names):
        try:
            for name in names:
                self.radios[name].up.clear()
            yield
        finally:
            for name in names:
                self.radios[name].up.set()

    @contextmanager
    def viewer(self):
        taps = self.taps

        class Watched(Live):
            def order(self, order):
                refusal = super().order(order)
                taps.append(order.action)
                return refusal

        with Console(BrokerTable(urls=(self.url,))) as console, serve(Watched(console), 0, False) as url:
            yield url

    def switch_off(self):
        for process in self.processes.values():
            process.kill()

    def switch_on(self):
        for name in list(self.processes):
            self.add(name, STARTS[name])

    def order(self, *words):
        return main(["mission", *words, "--broker", self.url])

    def fresh_mission(self, mission):
        self.order("stop")
        last = self.status("cart-1").mission
        self.start(mission, ("idle", "stopped", "done"))
        wait_for(lambda: self.all_in("working") and self.status("cart-1").mission != last)


@pytest.fixture(scope="module")
def idle_carts(program, tmp_path_factory):
    folder = tmp_path_factory.mktemp("carts")
    with Mosquitto(program("mosquitto"), folder) as broker, Carts(broker, folder) as carts, ExitStack() as stack:
        for name, start in STARTS.items():
            carts.add(name, start)
        wait_for(lambda: carts.all_in("idle"), 60)
        carts.page_url = stack.enter_context(carts.viewer())
        yield carts


@pytest.fixture
def carts(idle_carts):
    """Two robots on the survey. Tests share them, and the mission too while it lasts."""
    wait_for(lambda: all(status.state != "offline" for status in map(idle_carts.status, idle_carts.processes)))
    if not idle_carts.all_in("working"):
        idle_carts.fresh_mission(SURVEY)
    return idle_carts


def scene(url):
    with urlopen(f"{url}scene") as answer:
        return json.load(answer)


def press(page, name, confirm=False):
    page.get_by_role("button", name=name, exact=True).click()
    if confirm:
        page.get_by_role("button", name="Yes").click()


def card(page, name):
    return page.locator(".card", has=page.locator("b", has_text=name))  # a reason may name another robot


def notices(page):
    return page.locator("#notices")


def tap(page, across, down):
    box = page.locator(".leaflet-field-pane img").bounding_box()
    page.mouse.click(box["x"] + across * box["width"], box["y"] + down * box["height"])


def colours(page, selector, style):
    return page.locator(selector).evaluate_all(f"all => all.map(one => getComputedStyle(one).{style})")


def reading(page, across=0.5, down=0.5):
    """The numbers under the pointer."""
    box = page.locator(".leaflet-field-pane img").bounding_box()
    page.mouse.move(box["x"] + across * box["width"], box["y"] + down * box["height"])
    expect(page.locator("#readout")).to_contain_text(re.compile(r"±.*\(95 %\)"))
    text = page.locator("#readout").inner_text()
    return [float(number) for number in re.findall(r"-?\d+\.?\d*", text.replace("(95 %)", ""))]


def test_the_map_has_names_homes_routes_channels_and_zoom_and_fits_a_phone(page, carts):
    page.goto(carts.page_url)
    expect(page.locator(".pin span")).to_have_text(["cart-1", "cart-2"])
    expect(page.get_by_title("Home of cart-2")).to_have_css("opacity", "1")
    assert colours(page, "path.route", "stroke") == colours(page, ".card", "borderLeftColor")
    sampled = carts.status("cart-1")
    wait_for(lambda: carts.status("cart-1").samples_held > max(30, sampled.samples_held + 6))
    page.locator("#channel").select_option(label="temperature")
    expect(page.locator("#high")).to_contain_text("°C")

    def agrees():
        value, deviation, _, y_m = reading(page, sampled.x_m / 30, 1 - sampled.y_m / 20)
        return abs(value - 10 - y_m) < 1 and deviation < 5

    wait_for(agrees)
    press(page, "uncertainty")
    expect(page.locator("#caption")).to_contain_text("less sure")
    width = page.locator(".leaflet-field-pane img").bounding_box()["width"]
    page.get_by_role("button", name="Zoom in").click()
    wait_for(lambda: page.locator(".leaflet-field-pane img").bounding_box()["width"] > 1.9 * width)
    press(page, "Show the whole area")
    wait_for(lambda: page.locator(".leaflet-field-pane img").bounding_box()["width"] < 1.1 * width)
    tap(page, 0.02, 0.98)
    expect(page.locator(".spot")).to_be_visible()
    page.set_viewport_size({"width": 360, "height": 740})
    assert card(page, "cart-1").bounding_box()["y"] < page.locator("#map").bounding_box()["y"]
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_a_newcomer_changes_nobodys_colour():
    names = [f"boat-{number}" for number in range(2, 21)] + ["Ada"]
    before = robot_colours(names)
    after = robot_colours([*names, "boat-1", "Bob"])
    assert before.items() <= after.items() and len(set(after.values())) == 22


def test_a_stalled_page_says_so_and_its_old_tap_moves_nothing(page, carts):
    with closing(StallingLink(urlsplit(carts.page_url).port)) as phone:
        page.goto(re.sub(r":\d+/", f":{phone.port}/", carts.page_url))
        expect(page.get_by_text("At work")).to_have_count(2)
        press(page, "Pause")
        expect(notices(page)).to_have_text("Pause: confirmed by all 2.")
        phone.up.clear()
        press(page, "Resume")
        expect(page.locator("#stalled")).to_contain_text(re.compile("NOT LIVE.* for 2 s"))
        expect(page.locator("#unsent")).to_contain_text("RESUME NOT DELIVERED")
        assert carts.order("pause") == 0
        phone.up.set()
        expect(page.locator("#stalled")).to_be_hidden()
        wait_for(lambda: carts.taps[-1] == "resume")
        wait_for(lambda: "sending" not in str(scene(carts.page_url)["notices"]))
        assert {reply.status.state for reply in carts.commander.command("status").values()} == {"paused"}

        press(page, "Pause")
        expect(notices(page)).to_contain_text("Pause: confirmed")
        assert carts.order("resume") == 0
        wait_for(lambda: carts.all_in("working"))
        assert not scene(carts.page_url)["notices"]


def test_an_order_is_refused_if_it_is_old_or_overtaken_or_for_another_mission(carts):
    def refusal(seen, **changes):
        order = {"action": "resume", "mission": seen["mission"], "stamp_s": seen["stamp_s"]} | changes
        order |= {"tickets": seen["tickets"]}
        with urlopen(f"{carts.page_url}order", json.dumps(order).encode()) as answer:
            return json.load(answer)["refusal"]

    seen = wait_for(lambda: (seen := scene(carts.page_url))["mission"] == carts.status("cart-1").mission and seen)
    assert "too long" in refusal(seen, stamp_s=seen["stamp_s"] - MAX_ORDER_AGE_S)
    assert "another mission" in refusal(seen, action="stop", mission="yesterday")
    with carts.cut_off("cart-2"):
        assert not refusal(seen, action="pause", stamp_s=0)
        assert "still being sent" in refusal(scene(carts.page_url))
    wait_for(lambda: carts.all_in("paused"))
    wait_for(lambda: not refusal(seen, stamp_s=scene(carts.page_url)["stamp_s"]))
    wait_for(lambda: "stale" in str(scene(carts.page_url)["notices"]))
    assert carts.all_in("paused") and carts.order("resume") == 0
    wait_for(lambda: carts.all_in("working"))


def test_one_robot_is_commanded_and_a_zone_is_drawn_and_lifted_and_time_is_added(page, carts):
    page.goto(carts.page_url)
    card(page, "cart-2").click()
    press(page, "Pause")
    expect(notices(page)).to_have_text("Pause: confirmed by cart-2.")
    expect(page.locator(".card span")).to_have_text(["At work", "Paused"])
    press(page, "Resume")
    expect(notices(page)).to_have_text("Resume: confirmed by cart-2.")
    press(page, "+5 min", confirm=True)
    expect(page.locator("#note")).to_contain_text(re.compile(r"of 55:00 · 5\d:\d\d left"))
    expect(notices(page)).to_contain_text("Extend: confirmed")
    page.set_viewport_size({"width": 360, "height": 740})
    card(page, "cart-2").click()
    press(page, "Keep out…")
    home = page.get_by_title("Home of cart-1").bounding_box()
    page.mouse.click(home["x"] + home["width"] / 2, home["y"] + home["height"] / 2)
    expect(page.locator("path.corner")).to_have_count(1)
    expect(page.locator("#target")).to_have_value("")
    press(page, "Undo")
    for across, down in ((0.8, 0.1), (0.9, 0.1), (0.9, 0.3), (0.8, 0.3)):
        tap(page, across, down)
    page.route("**/order", lambda route: route.abort(), times=1)
    press(page, "Close this zone")
    expect(page.locator("#unsent")).to_contain_text("KEEP OUT NOT DELIVERED")
    press(page, "Close this zone")
    expect(page.locator("path.corner")).to_have_count(0)
    expect(page.locator("path.zone")).to_have_count(1)
    (ring,) = scene(carts.page_url)["zones"][0]["rings"]
    assert [*np.min(ring, 0), *np.max(ring, 0)] == pytest.approx([24, 14, 27, 18], abs=0.5)
    page.locator("path.zone").dispatch_event("click")
    press(page, "Yes")
    expect(notices(page)).to_have_text("Open the zone: confirmed by all 2.")
    expect(page.locator("path.zone")).to_have_count(0)


def test_no_later_order_hides_an_unconfirmed_pause(page, carts):
    page.goto(carts.page_url)
    with carts.cut_off("cart-1"):
        for name, notice in (("cart-1", "PAUSE NOT CONFIRMED by cart-1"), ("cart-2", "Pause: confirmed by cart-2")):
            page.locator("#target").select_option(name)
            press(page, "Pause")
            expect(notices(page)).to_contain_text(notice)
        press(page, "Resume")
        expect(notices(page)).to_contain_text("Resume: confirmed by cart-2")
        press(page, "+5 min", confirm=True)
        expect(page.locator("#notices .warning", has_text="Extend")).to_contain_text("confirmed by cart-2 only")
        expect(page.locator("#notices .alarm")).to_contain_text("PAUSE NOT CONFIRMED by cart-1")
    expect(card(page, "cart-1")).to_contain_text("Paused")
    expect(page.locator("#notices .alarm")).to_have_count(0)
    assert carts.order("resume") == 0
    wait_for(lambda: carts.all_in("working"))


def test_a_fleet_out_of_touch_has_not_ended_and_an_unconfirmed_stop_is_unmistakable(page, carts):
    with carts.viewer() as url:
        page.goto(url)
        expect(page.get_by_text("At work")).to_have_count(2)
        with carts.cut_off("cart-1", "cart-2"):
            expect(page.locator("#notices .alarm")).to_contain_text("may well be working on")
            press(page, "Stop all")
            expect(page.locator("#notices .alarm").first).to_contain_text("STOP NOT CONFIRMED by cart-1, cart-2")
            wait_for(lambda: carts.all_in("offline"))
            silent = scene(url)
            assert not silent["ended"] and scene(url)["time_s"] > silent["time_s"]
    expect(page.locator("#stalled")).to_contain_text("may be working on")
    wait_for(lambda: carts.order("stop") == 0 and carts.all_in("stopped"))


def test_home_asks_first_and_the_end_can_be_saved_with_the_robots_off(page, carts, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    page.goto(carts.page_url)
    wait_for(lambda: carts.status("cart-1").samples_held > 12)
    press(page, "Home")
    expect(page.locator("dialog")).to_contain_text("ends the survey")
    press(page, "Cancel")
    assert carts.all_in("working")
    press(page, "Stop all")
    expect(notices(page)).to_contain_text("The mission has ended. Still out")
    page.get_by_role("button", name="Save the result").dblclick()
    expect(notices(page)).to_contain_text("Saved")
    (early,) = tmp_path.glob("runs/*")
    press(page, "Home", confirm=True)
    expect(notices(page)).to_contain_text("The mission has ended. Every robot is home.", timeout=90_000)
    carts.switch_off()
    expect(page.locator(".card", has_text="No longer heard")).to_have_count(2)
    expect(notices(page)).to_contain_text("The mission has ended. Every robot is home.")
    expect(page.locator("#notices .alarm, #notices .trouble")).to_have_count(0)
    press(page, "Save the result")
    carts.switch_on()
    expect(notices(page)).to_contain_text(re.compile(f"Saved (?!.*{early.name})"))
    with page.expect_popup() as report:
        page.get_by_role("link", name="Open the report").click()
    expect(report.value.locator("h1")).to_contain_text("height")
    run = read_run(max(tmp_path.glob("runs/*")))
    assert len(run.samples) > len(read_run(early).samples) > 12
    assert [(robot["lost"], robot["home"]) for robot in run.robots.values()] == [(False, True)] * 2
    assert [event.event for event in run.events if event.kind == "order"][-2:] == ["stop", "home"]


def test_a_robot_that_finished_and_was_switched_off_is_not_lost_to_a_later_viewer(page, carts, tmp_path):
    assert carts.order("stop") == 0
    with Console(BrokerTable(urls=(carts.url,))) as console:
        wait_for(lambda: len(endings(console.fleet.log)) == 2)
    carts.processes["cart-2"].kill()
    wait_for(lambda: carts.status("cart-2").state == "offline")
    with carts.viewer() as url:
        page.goto(url)
        expect(card(page, "cart-2")).to_contain_text(re.compile("Stopped.*No longer heard", re.S))
        expect(notices(page)).to_contain_text("The mission has ended.")
    assert carts.order("export", "--out", str(tmp_path / "run")) == 0
    assert not any(robot["lost"] for robot in read_run(tmp_path / "run").robots.values())
    carts.add("cart-2", STARTS["cart-2"])


def test_a_lost_robot_is_at_the_top_in_a_later_viewer_and_no_ghost_in_the_next_mission(page, idle_carts):
    carts = idle_carts
    carts.add(MARKUP, [15, 15])
    wait_for(lambda: MARKUP in carts.commander.statuses)
    carts.fresh_mission(SURVEY)
    wait_for(lambda: carts.status(MARKUP).time_s > 8)
    carts.processes.pop(MARKUP).kill()
    last = wait_for(lambda: carts.status(MARKUP).state == "offline" and carts.status(MARKUP))
    with carts.viewer() as url:
        page.goto(url)
        trouble = page.locator("#notices .trouble", has_text=f"{MARKUP} is out of touch. Last heard at 0:")
        seconds, x_m, y_m = map(float, re.search(r"0:(\d+).*x (\S+) m, y (\S+) m", trouble.inner_text()).groups())
        assert abs(seconds - last.time_s) < 4 and math.dist((x_m, y_m), (last.x_m, last.y_m)) < 4
        expect(page.locator(".pin.trouble")).to_have_text(MARKUP)
        assert len(json.load(urlopen(f"{url}tracks"))[MARKUP]) > 1
        press(page, "Stop all")
        expect(notices(page)).to_contain_text(re.compile(f"Still out: .*{re.escape(MARKUP)}"))
        expect(notices(page)).to_contain_text(f"STOP NOT CONFIRMED by {MARKUP}")
        trouble.click()
        press(page, "Pause")
        expect(notices(page)).to_contain_text(re.compile("STOP NOT CONFIRMED.*PAUSE NOT CONFIRMED"))
        press(page, f"Remove {MARKUP}", confirm=True)
        expect(card(page, MARKUP)).to_contain_text("Removed")
        expect(notices(page)).not_to_contain_text("NOT CONFIRMED")
        press(page, "Pause")
        expect(notices(page)).to_contain_text(f"Pause not confirmed. {MARKUP}: no answer")
        card(page, MARKUP).click()
        press(page, "Home", confirm=True)
        expect(notices(page)).to_contain_text(f"The mission has ended. Still out: {MARKUP}.", timeout=90_000)

        patrol = {"mission": {"kind": "patrol", "duration_s": 600}, "patrol": {"readings": "backlog"}}
        carts.fresh_mission(SURVEY | patrol | {"sensor": SURVEY["sensor"][0] | {"footprint_m": 2.0}})
        expect(page.locator(".card b")).to_have_text(["cart-1", "cart-2"])
        expect(page.locator("#caption")).to_have_text("What has piled up; darker needs a visit")
        expect(page.locator("#high")).to_contain_text(" m")
        press(page, "watched")
        expect(page.locator("#caption")).to_contain_text("darker is watched less")
        press(page, "Stop all")
        expect(notices(page)).to_contain_text("Stop: confirmed by all 2.")


def test_an_emulation_shows_its_partition_and_ends_on_stop_and_keeps_its_page_for_the_report(page, tmp_path):
    (tmp_path / "mission.toml").write_text(
        "mission.duration_s = 900\narea.size_m = [9, 9]\nfleet = {speed_m_s = 0.3, radius_m = 0.2}\n"
        'sensor.period_s = 1\nworld = {robots = 2, faults = [{kind = "partition", robot = 2, at_s = 4, for_s = 24}]}'
    )
    with command("emulate", tmp_path / "mission.toml", "--speedup", "3", "--out", tmp_path / "run") as (process, url):
        page.goto(url)
        expect(card(page, "robot-2")).to_contain_text("Out of touch")
        expect(page.locator("h1")).to_contain_text("Rehearsal")
        expect(card(page, "robot-2")).not_to_contain_text("Out of touch")
        press(page, "Stop all")
        with page.expect_popup() as report:
            page.get_by_role("link", name="Open the report").click(timeout=90_000)
        expect(report.value.locator("h1")).to_be_visible()
        assert process.wait(60) == 0
        expect(page.locator("#stalled")).to_contain_text("The rehearsal is over")
    assert read_run(tmp_path / "run").tracks.times_s.max() < 200


def test_a_run_plays_back_on_fixed_scales_over_the_users_image_and_names_stay_text(page, tmp_path):
    points = np.random.default_rng(0).uniform(0, 10, (200, 2))
    rows = "".join(f"{time},{MARKUP},{x},{y},{x + 10 * y}\n" for time, (x, y) in enumerate(points))
    (tmp_path / "log.csv").write_text(f"time,robot,x,y,<script> (m)\n{rows}")
    assert main(["map", str(tmp_path / "log.csv"), "--out", str(tmp_path / "run")]) == 0
    placing = rasterio.transform.from_origin(-10, 20, 15, 15)
    with rasterio.open(tmp_path / "photo.tif", "w", "GTiff", 2, 2, 3, None, placing, "uint8") as photo:
        photo.write(np.array([[[255, 0], [0, 0]]] * 3, np.uint8))  # white in the north-west
    assert main(["view", str(tmp_path / "run"), "--background", str(tmp_path / "log.csv")]) == 2
    page.set_viewport_size({"width": 360, "height": 740})
    with command("view", tmp_path / "run", "--background", tmp_path / "photo.tif") as (_, url):
        held = []  # the first scene comes last, and must clear nothing that came before it
        page.route("**/scene?*", lambda route: held.append(route), times=1)
        page.goto(url)
        expect(page.locator("#stalled")).to_be_visible()
        held[0].continue_()
        expect(page.locator("path.track")).to_have_attribute("d", re.compile("L.*L"))
        expect(page.locator("h1")).to_have_text("Map of <script>")
        expect(page.locator(".card b")).to_have_text(MARKUP)
        value, _, x, y = reading(page, 0.3, 0.3)
        assert x < 5 < y and value == pytest.approx(x + 10 * y, abs=1.5)
        expect(page.locator(".leaflet-photo-pane img")).to_have_js_property("complete", True)
        image = np.array(Image.open(urlopen(f"{url}background")).convert("L"))
        assert image[300, 300] > 240 and max(image[-300, 300], image[300, -300]) < 15
        press(page, "uncertainty")
        scale = page.locator("#scale").inner_text()
        with page.expect_response(re.compile("picture.*time_s")):
            page.locator("#slider").fill("500")
        expect(page.locator("#note")).to_have_text("1:39 of 3:19 · 100 samples")
        press(page, "Play")
        expect(page.locator("#note")).to_contain_text("2:")
        assert page.locator("#scale").inner_text() == scale


def test_playback_has_each_robots_state_at_that_time_and_a_patrols_effort(tmp_path):
    (tmp_path / "mission.toml").write_text(
        'mission = {kind = "patrol", duration_s = 90, method = "lawnmower"}\narea.size_m = [30, 20]\n'
        "fleet = {speed_m_s = 1, radius_m = 0.2}\nsensor = {period_s = 1, footprint_m = 2}\n"
        'world = {kind = "sweeping", robots = 2, faults = [{kind = "loss", robot = 2, at_s = 20}]}'
    )
    assert main(["simulate", str(tmp_path / "mission.toml"), "--out", str(tmp_path / "run")]) == 0
    playback = Playback(tmp_path / "run")
    states = [[robot.state for robot in playback.scene(time_s).robots] for time_s in (15, 30)]
    assert states == [["At work", "At work"], ["At work", "Lost"]]
    assert all(playback.picture(time_s, 0).layers[2].name == "watched" for time_s in (30, math.inf))


class Buttons:
    def __init__(self):
        self.pressed = []

    def order(self, order):
        self.pressed.append(order.action)
        return ""


def test_no_other_site_can_press_a_button(page, tmp_path):
    buttons = Buttons()
    stop = json.dumps({"action": "stop", "mission": "", "stamp_s": 0})
    other = HTTPServer(("127.0.0.1", 0), lambda *arguments: SimpleHTTPRequestHandler(*arguments, directory=tmp_path))
    threading.Thread(target=other.serve_forever, args=(0.02,), daemon=True).start()
    with other, serve(buttons, open_browser=False) as url:
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        post = "([url, body]) => fetch(url + 'order', {method: 'POST', mode: 'no-cors', body}).then(() => 0)"
        page.evaluate(post, [url, stop])
        other.shutdown()
        no_secret = Request(f"{url.rsplit('/', 2)[0]}/order", stop.encode())
        for refused in (no_secret, Request(f"{url}order"), Request(f"{url}order", b"{")):
            with pytest.raises(HTTPError):
                urlopen(refused)
        urlopen(f"{url}order", stop.replace("stop", "pause").encode()).close()
    assert url.startswith("http://127.0.0.1:") and buttons.pressed == ["pause"]
