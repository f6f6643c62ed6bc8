"""The page in Chromium."""

import json
import re
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import HTTPServer, SimpleHTTPRequestHandler
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import msgspec
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

from brokers import wait_for
from fieldswarm.cli import main
from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.daemon.link import Link
from fieldswarm.desktop.operator.console import Console
from fieldswarm.desktop.runs.folder import read_run
from fieldswarm.desktop.viewer.live import serve_live
from fieldswarm.desktop.viewer.server import serve
from fieldswarm.swarm.commands import Status

MARKUP = "<img src=x onerror=alert(1)>"
expect.set_options(timeout=40_000)


@pytest.fixture(scope="module")
def browser(program):
    flags = ["--disable-background-networking", "--disable-component-update", "--disable-quic", "--disable-gpu"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program("chromium"), args=flags)


@pytest.fixture
def page(browser):
    page, mishaps = browser.new_page(), []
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


def scene(url):
    with urlopen(f"{url}scene") as answer:
        return json.load(answer)


def places_after(url, wait_s):
    until_s = scene(url)["time_s"] + wait_s
    wait_for(lambda: scene(url)["time_s"] >= until_s)
    return [robot["place"] for robot in scene(url)["robots"]]


def test_the_buttons_pause_resume_and_stop_a_real_emulation(page, tmp_path):
    with command("emulate", "lab", "--speedup", "4", "--out", tmp_path / "run") as (process, url):
        page.goto(url)
        expect(page.get_by_text("At work")).to_have_count(2)
        expect(page.locator(".legend").first).to_contain_text(re.compile(r"[45]\d\.\d+ µT"))
        wait_for(lambda: all(len(robot["track"]) > 1 and len(robot["route"]) > 1 for robot in scene(url)["robots"]))

        page.get_by_role("button", name="Pause").click()
        expect(page.get_by_text("Paused", exact=True)).to_have_count(2)
        places = places_after(url, 3)
        assert places_after(url, 3) == places

        page.get_by_role("button", name="Resume").click()
        wait_for(lambda: places_after(url, 0) != places)
        pressed_s = scene(url)["time_s"]
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#answer")).to_have_text("Stop: 2 of 2 robots confirmed.")
        assert process.wait(60) == 0
        expect(page.locator("#note")).to_contain_text(re.compile("has ended|lost touch"))
    tracks = read_run(tmp_path / "run").tracks
    assert pressed_s - 2 < tracks.times_s.max() < pressed_s + 60


def test_a_finished_run_plays_back_on_a_phone_and_names_stay_text(page, tmp_path):
    points = np.random.default_rng(0).uniform(0, 10, (200, 2))
    rows = "".join(f"{time},{MARKUP},{x},{y},{x + 10 * y}\n" for time, (x, y) in enumerate(points))
    (tmp_path / "log.csv").write_text(f"time,robot,x,y,<script> (m)\n{rows}")
    assert main(["map", str(tmp_path / "log.csv"), "--out", str(tmp_path / "run")]) == 0
    page.set_viewport_size({"width": 360, "height": 740})
    with command("view", tmp_path / "run") as (_, url):
        page.goto(url)
        expect(page.locator("h1")).to_have_text("Map of <script>")
        expect(page.locator("#robots b")).to_have_text(MARKUP)
        page.locator("canvas").first.hover(position={"x": 90, "y": 70})
        expect(page.locator("output").first).to_contain_text(" at x ")
        value, x, y = map(float, re.findall(r"[\d.]+", page.locator("output").first.inner_text()))
        assert x < 5 < y and value == pytest.approx(x + 10 * y, abs=1.5)
        page.locator("#slider").fill("500")
        expect(page.locator("#note")).to_have_text("1:39 of 3:19 · 100 samples")
        page.get_by_role("button", name="Play").click()
        expect(page.locator("#note")).not_to_contain_text("1:39")
        assert page.evaluate("document.documentElement.scrollWidth") == 360
    page.goto("about:blank")
    page.set_content((tmp_path / "run/report.html").read_text())
    expect(page.locator("td").first).to_have_text(MARKUP)


def test_a_robots_troubles_are_in_plain_words_and_a_missing_answer_is_named(page, mosquitto):
    table = BrokerTable(urls=(mosquitto,))
    status = Status(state="held", reason=f"the pilot {MARKUP}", battery_share=0.42)
    with Console(table) as console, Link(table, "=1+1", ("command",)) as robot, serve_live(console, 0, False) as url:
        robot.await_connection()
        robot.publish("status", msgspec.json.encode(status))
        page.goto(url)
        expect(page.locator(".card")).to_contain_text(f"Battery 42%The pilot {MARKUP}")
        assert robot.take() is None  # looking commands nothing
        page.get_by_role("button", name="Stop").click()
        expect(page.locator("#answer")).to_have_text("Stop: 0 of 1 robots confirmed. No answer from =1+1.")
        expect(page.locator(".card .alarm")).to_have_text("Out of touch")


class Buttons:
    def __init__(self):
        self.pressed = []

    def command(self, action):
        self.pressed.append(action)
        return ""


def test_no_other_site_can_press_a_button(page, tmp_path):
    buttons = Buttons()
    other = HTTPServer(("127.0.0.1", 0), lambda *arguments: SimpleHTTPRequestHandler(*arguments, directory=tmp_path))
    threading.Thread(target=other.serve_forever, args=(0.02,), daemon=True).start()
    with other, serve(buttons, open_browser=False) as url:
        page.goto(f"http://127.0.0.1:{other.server_port}/")
        page.evaluate("url => fetch(url + 'stop', {method: 'POST', mode: 'no-cors'}).then(() => 0)", url)
        other.shutdown()
        for refused in (Request(f"{url.rsplit('/', 2)[0]}/stop", method="POST"), Request(f"{url}stop")):
            with pytest.raises(HTTPError):
                urlopen(refused)
        urlopen(Request(f"{url}pause", method="POST")).close()
    assert url.startswith("http://127.0.0.1:") and buttons.pressed == ["pause"]
