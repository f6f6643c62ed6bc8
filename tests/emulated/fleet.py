"""Real daemons, each from a robot.toml, in a world that a thread advances."""

import os
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, suppress
from multiprocessing import Pipe
from pathlib import Path

import tomli_w

from brokers import wait_for
from fieldswarm.cli import main
from fieldswarm.daemon.broker_table import BrokerTable
from fieldswarm.desktop.operator.commander import Commander


class Fleet(ExitStack):
    def __init__(self, url, folder, advance, speedup=1.0):
        super().__init__()
        self.url = url
        self.folder = folder
        self.speedup = speedup
        self.lock = threading.Lock()
        self.processes = {}
        self.commander = self.enter_context(Commander(BrokerTable(urls=(url,))))
        if advance:
            ending = threading.Event()
            world = threading.Thread(target=self._turn, args=(advance, ending), daemon=True)
            world.start()
            self.callback(world.join)
            self.callback(ending.set)

    def launch(self, name, tables, bus=None, environment=(), python=sys.executable, stderr=None):
        path = self.folder / f"robot-{len(list(self.folder.glob('robot-*.toml')))}.toml"
        path.write_text(tomli_w.dumps({"name": name, "data": path.stem, "broker": {"urls": [self.url]}} | tables))
        ours, theirs = Pipe()
        command = [python, "-m", "emulated.agent", path, str(theirs.fileno()), str(self.speedup)]
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])} | dict(environment)
        process = self.processes[name] = subprocess.Popen(
            command, pass_fds=[theirs.fileno()], env=environment, stderr=stderr
        )
        theirs.close()
        self.callback(process.wait)
        self.callback(process.kill)
        threading.Thread(target=self._serve, args=(ours, bus), daemon=True).start()
        return process

    def status(self, name):
        return self.commander.statuses[name]

    def all_in(self, *states):
        return all(name in self.commander.statuses and self.status(name).state in states for name in self.processes)

    def start(self, mission, states=("idle",)):
        wait_for(lambda: self.all_in(*states), 60)
        (self.folder / "mission.toml").write_text(tomli_w.dumps(mission))
        main(["mission", "start", str(self.folder / "mission.toml"), "--broker", self.url])

    def export(self):
        assert main(["mission", "export", "--broker", self.url, "--out", str(self.folder / "run")]) == 0
        return self.folder / "run"

    def _turn(self, advance, ending):
        time_s = 0.0
        last_s = time.monotonic()
        while not ending.wait(0.03 / self.speedup):
            now_s = time.monotonic()
            # On a busy machine the world slows down; it never leaps.
            time_s = time_s + min((now_s - last_s) * self.speedup, 0.1)
            last_s = now_s
            with self.lock:
                advance(time_s)

    def _serve(self, pipe, bus):
        with pipe, suppress(EOFError, OSError):
            while True:
                method, arguments = pipe.recv()
                try:
                    with self.lock:
                        result = getattr(bus, method)(*arguments)
                except OSError as error:
                    result = error
                pipe.send(result)
